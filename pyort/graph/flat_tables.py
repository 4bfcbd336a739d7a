"""FlatBuffers' tables, read in place. The flatbuffers package has no verifier, so every bound is checked here."""

from __future__ import annotations

import struct
from typing import Any

from pyort.base.errors import Fail


def _read(layout: str, image: Any, position: int) -> Any:
    if not 0 <= position <= len(image) - struct.calcsize(layout):
        raise Fail("it is damaged or cut short: an offset in it points outside it")
    return struct.unpack_from(layout, image, position)


class FlatTable:
    """The table that the offset at `reference` points to. Fields are numbered in the order of the schema."""

    __slots__ = ("_image", "_offsets", "_start")

    def __init__(self, image: Any, reference: int, field_count: int) -> None:
        self._image = image
        self._start = start = reference + _read("<I", image, reference)[0]
        vtable = start - _read("<i", image, start)[0]
        present = min(max(_read("<H", image, vtable)[0] - 4, 0) // 2, field_count)
        self._offsets = _read(f"<{present}H", image, vtable + 4) + (0,) * (field_count - present)

    def position(self, field: int) -> int:
        """Says where the field is in the file, or gives 0 if it is absent."""
        return self._offsets[field] and self._start + self._offsets[field]

    def number(self, field: int, layout: str = "<i") -> Any:
        """Reads a scalar, which is 0 if it is absent."""
        position = self.position(field)
        return position and _read(layout, self._image, position)[0]

    def vector(self, field: int, item_size: int) -> range | None:
        """Returns the positions of a vector's items in the file, or None if the field is absent."""
        position = self.position(field)
        return vector_at(self._image, position, item_size) if position else None


def vector_at(image: Any, reference: int, item_size: int) -> range:
    """Returns the positions of the items of the vector, or of the string, that an offset points to."""
    start = reference + _read("<I", image, reference)[0] + 4
    end = start + item_size * _read("<I", image, start - 4)[0]
    if end > len(image):
        raise Fail(f"it is cut short: it has {len(image)} bytes, and a part of it ends at {end}")
    return range(start, end, item_size)
