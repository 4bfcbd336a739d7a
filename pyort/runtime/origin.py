"""Gives a session's model again, byte for byte, though the file may be gone and no second copy was kept.

What the session stores as weights is read back from there. The rest is small, and is copied.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from pyort.base.addresses import address_of
from pyort.base.errors import NoModel
from pyort.base.interrupts import pass_on_interrupt
from pyort.base.snapshots import Snapshot, stamp_of
from pyort.graph.files import ModelFiles, SourceFile
from pyort.graph.ir import Value
from pyort.memory.element_types import Array
from pyort.plan.packing.layouts import Packed

# This is the most that is copied of one file. With more, as when a provider has the weights, it is read again.
MAX_COPIED_BYTES = 4 << 20


class _File(NamedTuple):
    """A file that is too large to copy, and the stamp that shows whether it has changed."""

    path: str
    stamp: tuple[int, ...]

    def read(self) -> bytes:
        """Reads the file again, or raises if it has changed or is gone."""
        try:
            with open(self.path, "rb") as file:
                snapshot = Snapshot(file)
                if stamp_of(snapshot.status) == self.stamp:
                    snapshot.fetch(file)
                    return bytes(snapshot.data)
        except OSError as error:
            pass_on_interrupt(error)
        raise NoModel(f"this needs the model again, and {self.path!r} has changed since the session read it")


_Content = _File | list[bytes | Value]


class Origin:
    """What it takes to give the model's files again.

    `stored` pairs arrays, which may be views of the files, with the values that the session keeps them in.
    """

    def __init__(self, files: ModelFiles, stored: Sequence[tuple[Array, Value]]) -> None:
        whole = (pair for pair in stored if pair[0].nbytes > 256 and pair[0].flags.c_contiguous)
        spans = sorted(((address_of(array), array.nbytes, kept) for array, kept in whole), key=lambda span: span[:2])
        self._model = _content(files.sources.get(None), files.model, spans)
        self._external = {
            name: _content(files.sources.get(name), data, spans) for name, data in files.external_data.items()
        }

    def read(self) -> tuple[bytes, dict[str, bytes]]:
        """Returns the model, and its external data files by location."""
        return _joined(self._model), {name: _joined(content) for name, content in self._external.items()}


def _content(source: SourceFile | None, data: memoryview, spans: list[tuple[int, int, Value]]) -> _Content:
    """Cuts a file into the weights that the session stores and copies of what lies between them.

    Each span has a weight's address, size and value. If too much would be copied, only the file's path is kept.
    """
    pieces: list[memoryview | Value] = []
    base, done = address_of(data), 0
    for address, size, value in spans:
        if base + done <= address <= base + len(data) - size:
            pieces += [data[done : address - base], value]
            done = address - base + size
    pieces.append(data[done:])
    rest = sum(len(piece) for piece in pieces if isinstance(piece, memoryview))
    if source and source.snapshot.is_regular and rest > MAX_COPIED_BYTES:
        return _File(os.path.abspath(source.path), stamp_of(source.snapshot.status))
    return [bytes(piece) if isinstance(piece, memoryview) else piece for piece in pieces]


def _joined(content: _Content) -> bytes:
    """Puts the bytes of a file together again."""
    if isinstance(content, _File):
        return content.read()
    return b"".join(_original(piece).tobytes() if isinstance(piece, Value) else piece for piece in content)


def _original(value: Value) -> Array:
    """Returns a stored weight as it was in the file, before any packing."""
    return value.fact.unpacked() if isinstance(value.fact, Packed) else value.fact.content
