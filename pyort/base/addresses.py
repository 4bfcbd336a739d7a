"""Converts between Python buffers and raw addresses."""

from __future__ import annotations

from typing import Any

import _cffi_backend

# Only the backend is used, because `cffi.FFI` would import a C parser, which start-up can't afford.
ffi: Any = _cffi_backend.FFI()
BYTE_POINTER = ffi.typeof("char *")
_ADDRESS = ffi.typeof("uintptr_t")


def address_of_pointer(pointer: Any) -> int:
    return int(ffi.cast(_ADDRESS, pointer))


def address_of(buffer: Any) -> int:
    """Returns the address of a contiguous buffer or array."""
    try:
        return int(ffi.cast(_ADDRESS, ffi.from_buffer(buffer)))
    except (TypeError, ValueError):  # The types of ml_dtypes have no buffer format.
        return int(buffer.__array_interface__["data"][0])


def c_function(name: str, kind: str) -> Any:
    """Returns a function of the C library, or of whatever replaces it in this process. `kind` is its pointer's type."""
    return _cffi_backend.load_library(None, 0).load_function(ffi.typeof(kind), name)


def buffer_at(address: int, size: int) -> Any:
    """Returns a writable view of memory that somebody else owns."""
    return ffi.buffer(ffi.cast(BYTE_POINTER, address), size)
