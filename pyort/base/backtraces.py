"""Native backtraces of the code that has called the library."""

from __future__ import annotations

import ctypes
import os
import shutil
import subprocess
from functools import cache
from itertools import dropwhile

MAX_FRAMES, _DEEPEST = 12, 256

Frame = tuple[str, int, str]  # a file, an offset in it, and the exported symbol before that
Frames = tuple[Frame, ...]

_libc = ctypes.CDLL(None)


class _Place(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("base", ctypes.c_size_t), ("name", ctypes.c_char_p), ("_", ctypes.c_void_p))


@cache
def _frame(address: int) -> Frame:
    place, link_map = _Place(), ctypes.POINTER(ctypes.c_size_t)()
    if not _libc.dladdr1(ctypes.c_void_p(address), ctypes.byref(place), ctypes.byref(link_map), 2):
        return "", address, ""
    is_program = not ctypes.cast(link_map[1], ctypes.c_char_p).value
    path = os.path.realpath("/proc/self/exe" if is_program else os.fsdecode(place.file))
    return path, address - link_map[0] - 1, os.fsdecode(place.name or b"")  # a return address is past its call


def _is_ours(frame: Frame) -> bool:
    return os.path.basename(frame[0]).startswith("libonnxruntime")


def callers_frames() -> Frames:
    """Innermost first, from the call of the slot that is running."""
    addresses = (ctypes.c_size_t * _DEEPEST)()
    count = _libc.backtrace(addresses, _DEEPEST)
    from_slot = dropwhile(lambda frame: not _is_ours(frame), map(_frame, addresses[:count]))
    return tuple(dropwhile(_is_ours, from_slot))[:MAX_FRAMES]


@cache
def _source_of(path: str, offset: int) -> str:
    """The function and line, where binutils and the file's symbols tell them."""
    if not (tool := shutil.which("addr2line")) or not os.path.isfile(path):
        return ""
    command = [tool, "--functions", "--demangle", "--exe", path, hex(offset)]
    lines = subprocess.run(command, capture_output=True, errors="replace", env={}).stdout.splitlines()
    return " ".join(line for line in lines if not line.startswith("?") and not line.endswith("?"))


def described(frames: Frames) -> str:
    lines = (f"    {_source_of(path, offset) or name or '?'} ({path}+{offset:#x})" for path, offset, name in frames)
    return "\n".join(lines) or "    (in Python)"
