"""Finds a plugin or a library of custom operators that a program names by a relative path."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator

from pyort.abi.library import attached

_RTLD_DI_SERINFO, _RTLD_DI_SERINFOSIZE = 4, 5
_process = ctypes.CDLL(None)


class _SymbolInfo(ctypes.Structure):
    """The loader's `Dl_info`."""

    _fields_ = (("path", ctypes.c_char_p), ("others", ctypes.c_void_p * 3))


class _SearchedFolder(ctypes.Structure):
    """The loader's `Dl_serpath`."""

    _fields_ = (("path", ctypes.c_char_p), ("flags", ctypes.c_uint))


class _SearchInfo(ctypes.Structure):
    """The start of the loader's `Dl_serinfo`. The folders follow it."""

    _fields_ = (("size", ctypes.c_size_t), ("count", ctypes.c_uint))


def located(path: str) -> str:
    """Returns the path to load. It is `path` itself if that is absolute, names a file from here, or is not found.

    ONNX Runtime looks beside its own library. pyort's lies elsewhere, so this looks where the program's own would be.
    """
    if os.path.isabs(path) or ("/" in path and os.path.exists(path)):
        return path
    candidates = (os.path.join(folder, path) for folder in _folders())
    return next((os.path.abspath(candidate) for candidate in candidates if os.path.isfile(candidate)), path)


def _folders() -> Iterator[str]:
    """Yields the folder from which the program loaded pyort, the program's own, and those that it has for libraries."""
    for shim in attached:
        info = _SymbolInfo()
        if _process.dladdr(ctypes.c_void_p(shim.api_base), ctypes.byref(info)):
            yield os.path.dirname(os.fsdecode(info.path))
    yield os.path.dirname(os.path.realpath("/proc/self/exe"))
    program, search = ctypes.c_void_p(_process._handle), _SearchInfo()
    if _process.dlinfo(program, _RTLD_DI_SERINFOSIZE, ctypes.byref(search)):
        return  # musl doesn't list them, but its loader still searches them for a plain name.
    filled = ctypes.create_string_buffer(bytes(search), search.size)
    _process.dlinfo(program, _RTLD_DI_SERINFO, filled)
    for folder in (_SearchedFolder * search.count).from_buffer(filled, ctypes.sizeof(search)):
        yield os.fsdecode(folder.path)
