"""Hands sessions and values to C code in this process, and takes them from it. Nothing is copied."""

from __future__ import annotations

from operator import index
from types import ModuleType

from pyort.api.errors import runtime_errors
from pyort.api.session import InferenceSession
from pyort.api.values import OrtValue, core_value
from pyort.memory.allocators import default_allocator


def _exchange() -> ModuleType:
    """Imports the module that holds the handles, on first use."""
    from pyort.abi import exchange  # A program without C never pays for the C face.

    return exchange


def _number(handle: int | None) -> int:
    return 0 if handle is None else index(handle)  # ctypes gives None for NULL.


def get_library_path() -> str:
    """Returns the path of pyort's `libonnxruntime.so`.

    C code must use this library for the handles to mean anything.
    """
    return _exchange().library_path()


def get_c_api_base() -> int:
    """Returns the address that `OrtGetApiBase()` returns, for C code that is not linked with the library."""
    return _exchange().api_base_address()


def to_c_handle(target: InferenceSession | OrtValue, /) -> int:
    """Makes a new `OrtSession*` or `OrtValue*`, which keeps `target` alive until it is released, by C or by Python."""
    if isinstance(target, InferenceSession):
        return _exchange().handle_of(target._session)
    if isinstance(target, OrtValue):
        return _exchange().handle_of(core_value(target, "the value"))
    raise TypeError(f"expected an InferenceSession or an OrtValue, and got {type(target).__name__}")


@runtime_errors()
def session_from_c_handle(handle: int | None, /) -> InferenceSession:
    """Returns the session behind an `OrtSession*`.

    The handle is still its owner's to release; the result outlives it.
    """
    return InferenceSession._wrap(_exchange().session_from_handle(_number(handle)))


@runtime_errors()
def value_from_c_handle(handle: int | None, /) -> OrtValue:
    """Returns the value behind an `OrtValue*`. If it wraps a buffer that C owns, C must keep that buffer alive."""
    return OrtValue(_exchange().value_from_handle(_number(handle)))


def release_c_handle(handle: int | None, /) -> None:
    """Does from Python what `ReleaseSession` or `ReleaseValue` does."""
    _exchange().release(_number(handle))


def get_allocator_statistics(session: InferenceSession | None = None) -> dict[str, int]:
    """Returns the figures of `AllocatorGetStats`, for a session's allocator or for the default one."""
    return (default_allocator if session is None else session._session.allocator).statistics()
