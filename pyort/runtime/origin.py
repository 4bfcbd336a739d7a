"""Gives a session's model again, byte for byte, though the file may be gone and no second copy was kept.

What the session stores as weights is read back from there. The rest is small, and is copied.
"""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping, Sequence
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


_Pieces = list[bytes | Value]


class Origin:
    """What it takes to give the model's files again. They go by location, and the model's own is None.

    `stored` pairs arrays, which may be views of the files, with the values that the session keeps them in.
    """

    def __init__(self, files: ModelFiles, stored: Sequence[tuple[Array, Value]]) -> None:
        whole = (pair for pair in stored if pair[0].nbytes > 256 and pair[0].flags.c_contiguous)
        spans = sorted(((address_of(array), array.nbytes, kept) for array, kept in whole), key=lambda span: span[:2])
        contents: dict[str | None, memoryview] = {None: files.model} | files.external_data
        self._pieces = {name: _cut(files.sources.get(name), data, spans) for name, data in contents.items()}
        self.find_files({name: (source.path, source.snapshot.status) for name, source in files.sources.items()})

    @property
    def external_paths(self) -> list[str]:
        return [file.path for name, file in self._files.items() if name is not None]

    def find_files(self, files: Mapping[str | None, tuple[str, os.stat_result]]) -> None:
        """Notes the path and the status of each file, for those that are too large to copy."""
        self._files = {name: _File(os.path.abspath(path), stamp_of(status)) for name, (path, status) in files.items()}

    def without_files(self) -> Origin:
        """A copy for a cache, whose reader finds the files where they are then."""
        bare = copy.copy(self)
        bare.find_files({})
        return bare

    def read(self) -> tuple[bytes, dict[str, bytes]]:
        """Returns the model, and its external data files by location."""
        return self._joined(None), {name: self._joined(name) for name in self._pieces if name is not None}

    def _joined(self, name: str | None) -> bytes:
        """Puts the bytes of a file together again."""
        pieces = self._pieces[name]
        if pieces is None:
            return self._files[name].read()
        return b"".join(_original(piece).tobytes() if isinstance(piece, Value) else piece for piece in pieces)


def _cut(source: SourceFile | None, data: memoryview, spans: list[tuple[int, int, Value]]) -> _Pieces | None:
    """Cuts a file into the weights that the session stores and copies of what lies between them.

    Each span has a weight's address, size and value. If too much would be copied, it gives None.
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
        return None
    return [bytes(piece) if isinstance(piece, memoryview) else piece for piece in pieces]


def _original(value: Value) -> Array:
    """Returns a stored weight as it was in the file, before any packing."""
    return value.fact.unpacked() if isinstance(value.fact, Packed) else value.fact.content
