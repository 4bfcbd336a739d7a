"""These helpers fill a caller's buffer for the slots. They are no family."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyort.abi.slots import Pointer
from pyort.base.errors import InvalidArgument
from pyort.memory.element_types import encode_text


def fill(buffer: Pointer, room: int, items: Sequence[Any]) -> None:
    """Writes the items to a buffer, or raises if it has too little room."""
    if room < len(items):
        raise InvalidArgument(f"the buffer has room for {room} elements, and there are {len(items)}")
    if items:
        buffer[0 : len(items)] = items


def fill_sized(buffer: Pointer, size: Pointer, items: Sequence[Any]) -> None:
    """Writes the items to a buffer.

    `size` holds the room, and becomes the length. Without a buffer, the caller only asks for that.
    """
    room, size[0] = size[0], len(items)
    if buffer:
        fill(buffer, room, items)


def fill_text(buffer: Pointer, size: Pointer, text: str) -> None:
    """Works like `fill_sized`, for a string with its NUL."""
    fill_sized(buffer, size, encode_text(text) + b"\0")
