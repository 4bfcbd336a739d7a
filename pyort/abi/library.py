"""Shows the shim to Python: where it is installed, its tables, and the statuses that it keeps."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from pyort.abi import _cffi, _declarations
from pyort.base.errors import Fail, as_status_error, error_with_code

ffi: Any = _cffi.ffi
lib: Any = _cffi.lib


class Shim(NamedTuple):
    """The addresses of a loaded library's `OrtApiBase`, and of the `OrtAllocator` that ours are copies of."""

    api_base: int
    allocator: int


# A process may load several copies. They all call the same Python, and the first keeps the statuses.
attached: list[Shim] = []


def installed_path(*parts: str) -> str:
    """Returns a path among the files that the build made, which an editable install keeps apart from the sources."""
    return os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(_cffi.__file__))), *parts)


def library_path() -> str:
    return installed_path("lib", "libonnxruntime.so")


def api_base_address() -> int:
    """Returns what `OrtGetApiBase()` returns, and loads the library if need be."""
    if not attached:
        import ctypes

        get_api_base = ctypes.CDLL(library_path()).OrtGetApiBase
        get_api_base.restype = ctypes.c_void_p
        api = ffi.cast("OrtApiBase*", get_api_base()).GetApi(_declarations.API_VERSION)
        if api.GetAllocatorWithDefaultOptions(ffi.new("uintptr_t*")):  # Any slot in Python attaches it.
            raise Fail(f"{library_path()} can't reach this Python")
    return attached[0].api_base


def _api() -> Any:
    return ffi.cast("OrtApiBase*", api_base_address()).GetApi(_declarations.API_VERSION)


def api_address() -> int:
    return int(ffi.cast("uintptr_t", _api()))


def status_of(error: BaseException) -> int:
    """Makes a new `OrtStatus*`. Its message is valid UTF-8, whatever bytes a path or a model held."""
    known = as_status_error(error)
    _drop_tracebacks(error)
    return _api().CreateStatus(known.code, str(known).replace("\0", "\\0").encode("utf-8", "backslashreplace"))


def _drop_tracebacks(error: BaseException | None) -> None:
    """Frees the frames that an error has passed through.

    One that names the error forms a cycle with it. That would keep a caller's kernels and allocators alive after their
    session was released, and the collector would then call into objects that the caller has destroyed.
    """
    while error is not None and error.__traceback__ is not None:
        error.__traceback__ = None
        _drop_tracebacks(error.__cause__)
        error = error.__context__


def raise_for_status(status: int) -> None:
    """Releases the status that a caller's function returned, and raises it unless it is NULL."""
    if status:
        api = _api()
        message = ffi.string(api.GetErrorMessage(status)).decode("utf-8", "replace")
        code = api.GetErrorCode(status)
        api.ReleaseStatus(status)
        raise error_with_code(code, message)  # A name for the error would tie this frame into a cycle.
