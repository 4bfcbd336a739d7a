"""Gives a session's model again, byte for byte, though the file may be gone and no second copy was kept.

What the session stores as weights is read back from there. The rest is small, and is copied.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyort.base.addresses import address_of
from pyort.base.errors import NoModel
from pyort.graph.facts import Fact
from pyort.graph.files import ModelFiles
from pyort.memory.element_types import Array
from pyort.plan.packing import Packed

MAX_COPIED_BYTES = 4 << 20  # of one file. With more, as when a provider has the weights, the file is read again.


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns


class _File(NamedTuple):
    path: str
    stamp: tuple[int, ...]

    def read(self) -> bytes:
        try:
            with open(self.path, "rb") as file:
                if _stamp(os.fstat(file.fileno())) == self.stamp:
                    return file.read()
        except OSError:
            pass
        raise NoModel(f"this needs the model again, and {self.path!r} has changed since the session read it")


_Content = _File | list[bytes | Fact]


class Origin:
    """`stored` pairs arrays, which may be views of the files, with what the session made of them."""

    def __init__(self, files: ModelFiles, stored: Sequence[tuple[Array, Fact]]) -> None:
        whole = (pair for pair in stored if pair[0].nbytes > 256 and pair[0].flags.c_contiguous)
        spans = sorted(((address_of(array), array.nbytes, fact) for array, fact in whole), key=lambda span: span[:2])
        self._model = _content(files, files.model, spans)
        self._external = {name: _content(files, data, spans) for name, data in files.external_data.items()}

    def read(self) -> tuple[bytes, dict[str, bytes]]:
        """The model, and its external data files by location."""
        return _joined(self._model), {name: _joined(content) for name, content in self._external.items()}


def _content(files: ModelFiles, data: memoryview, spans: list[tuple[int, int, Fact]]) -> _Content:
    pieces: list[memoryview | Fact] = []
    base, done = address_of(data), 0
    for address, size, fact in spans:
        if base + done <= address <= base + len(data) - size:
            pieces += [data[done : address - base], fact]
            done = address - base + size
    pieces.append(data[done:])
    mapped = files.mapped.get(base)
    if mapped and sum(len(piece) for piece in pieces if isinstance(piece, memoryview)) > MAX_COPIED_BYTES:
        return _File(os.path.abspath(mapped[0]), _stamp(mapped[1]))
    return [bytes(piece) if isinstance(piece, memoryview) else piece for piece in pieces]


def _joined(content: _Content) -> bytes:
    if isinstance(content, _File):
        return content.read()
    arrays = (x.unpacked() if isinstance(x, Packed) else x.content if isinstance(x, Fact) else x for x in content)
    return b"".join(x.tobytes() if isinstance(x, np.ndarray) else x for x in arrays)
