"""Takes and describes native backtraces of the code that has called the library."""

from __future__ import annotations

import ctypes
import os
import shutil
import subprocess
from functools import cache
from itertools import dropwhile

MAX_FRAMES, _DEEPEST = 12, 256

Frame = tuple[str, int, str]  # A frame is a file, an offset in it, and the exported symbol before that offset.
Frames = tuple[Frame, ...]

_libc = ctypes.CDLL(None)
_HAS_BACKTRACES = hasattr(_libc, "dladdr1")  # musl has neither this nor `backtrace`.


class _Place(ctypes.Structure):
    """The `Dl_info` struct that `dladdr1` fills."""

    _fields_ = (("file", ctypes.c_char_p), ("base", ctypes.c_size_t), ("name", ctypes.c_char_p), ("_", ctypes.c_void_p))


@cache
def _frame(address: int) -> Frame:
    """Finds the file, the offset and the symbol of a return address."""
    place, link_map = _Place(), ctypes.POINTER(ctypes.c_size_t)()
    if not _libc.dladdr1(ctypes.c_void_p(address), ctypes.byref(place), ctypes.byref(link_map), 2):
        return "", address, ""
    is_program = not ctypes.cast(link_map[1], ctypes.c_char_p).value
    path = os.path.realpath("/proc/self/exe" if is_program else os.fsdecode(place.file))
    return path, address - link_map[0] - 1, os.fsdecode(place.name or b"")  # A return address is past its call.


def _is_ours(frame: Frame) -> bool:
    """Tells whether the frame is inside pyort's `libonnxruntime`."""
    return os.path.basename(frame[0]).startswith("libonnxruntime")


def callers_frames() -> Frames:
    """Returns the native frames that led to the slot that is running, innermost first."""
    if not _HAS_BACKTRACES:
        return ()
    addresses = (ctypes.c_size_t * _DEEPEST)()
    count = _libc.backtrace(addresses, _DEEPEST)
    from_slot = dropwhile(lambda frame: not _is_ours(frame), map(_frame, addresses[:count]))
    return tuple(dropwhile(_is_ours, from_slot))[:MAX_FRAMES]


@cache
def _source_of(path: str, offset: int) -> str:
    """Returns the function and line, where binutils and the file's symbols tell them."""
    if not (tool := shutil.which("addr2line")) or not os.path.isfile(path):
        return ""
    command = [tool, "--functions", "--demangle", "--exe", path, hex(offset)]
    lines = subprocess.run(command, capture_output=True, errors="replace", env={}).stdout.splitlines()
    return " ".join(line for line in lines if not line.startswith("?") and not line.endswith("?"))


def described(frames: Frames) -> str:
    """Formats the frames as indented lines, one for each."""
    lines = (f"    {_source_of(path, offset) or name or '?'} ({path}+{offset:#x})" for path, offset, name in frames)
    return "\n".join(lines) or ("    (in Python)" if _HAS_BACKTRACES else "    (a backtrace needs glibc)")
