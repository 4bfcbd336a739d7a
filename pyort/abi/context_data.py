"""Wraps Python functions as the C callbacks through which a plugin reads and writes a context model's data."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pyort.abi import handles
from pyort.abi.allocators import allocated_bytes
from pyort.abi.foreign import text_of
from pyort.abi.library import ffi, status_of
from pyort.base.addresses import buffer_at


def _callback(kind: str, function: Callable[..., None]) -> tuple[Any, int]:
    """Returns a C function that turns exceptions into statuses, and its state, which is NULL."""

    def with_status(*arguments: Any) -> int:
        try:
            function(*arguments)
        except BaseException as error:
            return status_of(error)
        return 0

    return ffi.callback(kind, with_status), 0


def reader(read: Callable[[str], bytes]) -> tuple[Any, int]:
    """Wraps a function from a name to bytes as an `OrtReadNamedBufferFunc`."""

    def fill(state: int, name: Any, allocator: int, buffer: Any, size: Any) -> None:
        content, home = read(text_of(name)), handles.kinds["OrtAllocator"].resolve(allocator, "the allocator")
        buffer[0], size[0] = allocated_bytes(home, content) if content else 0, len(content)

    return _callback("OrtReadNamedBufferFunc", fill)


def writer(write: Callable[[str, bytes], object]) -> tuple[Any, int]:
    """Wraps a function of a name and bytes as an `OrtWriteNamedBufferFunc`."""

    def give(state: int, name: Any, buffer: int, size: int) -> None:
        write(text_of(name), buffer_at(buffer, size)[:] if size else b"")

    return _callback("OrtWriteNamedBufferFunc", give)
