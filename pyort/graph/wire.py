"""Protocol Buffers' wire format, read in place.

The `onnx` package would take longer to import than a model takes to load, and would copy every weight.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from pyort.graph.wire_runs import (
    FIXED32,
    FIXED64,
    LENGTH_DELIMITED,
    MAX_VARINT_BYTES,
    VARINT,
    Blobs,
    NumberList,
    damaged,
    leading_run,
    packed_varints,
)
from pyort.memory.element_types import Array, decode_text

_LONG_RUN = 12  # From this many fields on, C reads the rest of a run.
_LONG_LIST = 48  # From this many numbers on, an array is quicker than a loop.
_IS_SHORT_TAG = [8 <= tag < 0x80 and tag & 7 in (VARINT, LENGTH_DELIMITED) for tag in range(256)]
_GROUP_START, _MAX_GROUP_DEPTH = 3, 100
_SKIPPED = 0  # This is the tag of no field, and stands for a group.
_EMPTY = memoryview(b"")


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    first = data[position]
    if first < 0x80:
        return first, position + 1
    if data[position + 1] < 0x80:
        return first & 0x7F | data[position + 1] << 7, position + 2
    value = 0
    for shift in range(0, 7 * MAX_VARINT_BYTES, 7):
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value & 0xFFFF_FFFF_FFFF_FFFF, position
    raise damaged("a number is longer than 64 bits")


def _signed(value: int) -> int:
    return value - (1 << 64) if value >> 63 else value


def _long_start(data: memoryview, position: int) -> tuple[int, int, int]:
    """A field's tag, its number or its size, and what follows that."""
    tag, position = _varint(data, position)
    if tag < 8:
        raise damaged("a field has the number 0")
    if tag & 7 in (VARINT, LENGTH_DELIMITED):
        return tag, *_varint(data, position)
    if tag & 7 == _GROUP_START:
        return _SKIPPED, 0, _end_of_group(data, position, tag)
    return tag, _fixed_size(tag), position


def _fixed_size(tag: int) -> int:
    if tag & 7 not in (FIXED32, FIXED64):
        raise damaged(f"wire type {tag & 7} is unknown")
    return 4 if tag & 7 == FIXED32 else 8


def _end_of_group(data: memoryview, position: int, tag: int) -> int:
    """Skips a group, an old form of message that ONNX never uses."""
    open_groups = [tag]
    while open_groups:
        tag, position = _varint(data, position)
        if tag & 7 == _GROUP_START:
            open_groups.append(tag)
            if len(open_groups) > _MAX_GROUP_DEPTH:
                raise damaged(f"groups are nested more than {_MAX_GROUP_DEPTH} deep")
        elif tag == open_groups[-1] + 1:
            open_groups.pop()
        elif tag & 7 in (VARINT, LENGTH_DELIMITED):
            size, position = _varint(data, position)
            position += size if tag & 7 == LENGTH_DELIMITED else 0
        else:
            position += _fixed_size(tag)
    return position


def _extend_by_run(values: list[Any], tag: int, rest: memoryview) -> int:
    """Gives the number of bytes that it took."""
    if tag >= 0x80 or tag & 7 == FIXED64 or tag == _SKIPPED:
        return 0
    run, size = leading_run(rest, tag)
    values += [run] if size else []
    return size


class Message:
    """One level of a message, by field number. A varint is an int, and any other field a view of its bytes.

    As in protobuf itself, a number in place of bytes, or the reverse, is some other field, and is ignored.
    """

    __slots__ = ("fields",)

    def __init__(self, data: memoryview) -> None:
        fields: dict[int, list[Any]] = {}
        position, end = 0, len(data)
        value: Any
        try:
            while position < end:
                tag = data[position]
                if _IS_SHORT_TAG[tag] and (value := data[position + 1]) < 0x80:
                    position += 2
                else:
                    tag, value, position = _long_start(data, position)
                if tag & 7:
                    start, position = position, position + value
                    if position > end:
                        raise damaged(f"a field needs {value} bytes, and only {end - start} are left")
                    value = data[start:position]
                if tag >> 3 not in fields:
                    fields[tag >> 3] = [value]
                    continue
                values = fields[tag >> 3]
                values.append(value)
                if len(values) == _LONG_RUN:
                    position += _extend_by_run(values, tag, data[position:])
        except IndexError:
            raise damaged("the data ends inside a field") from None
        self.fields = fields

    def __contains__(self, number: int) -> bool:
        return number in self.fields

    def integer(self, number: int) -> int:
        value = self.fields.get(number, (0,))[-1]
        if type(value) is not int:
            value = next((other for other in reversed(self.fields[number]) if type(other) is int), 0)
        return _signed(value)

    def blobs(self, number: int) -> list[memoryview]:
        values = self.fields.get(number, [])
        for value in values:
            if type(value) is not memoryview:
                return self._spread(number, as_texts=False)
        return values

    def _spread(self, number: int, *, as_texts: bool) -> list[Any]:
        items: list[Any] = []
        for value in self.fields[number]:
            if type(value) is Blobs:
                items += value.texts() if as_texts else value.views()
            elif type(value) is not int:
                items.append(decode_text(value) if as_texts else value)
        return items

    def blob(self, number: int) -> memoryview:
        return (self.blobs(number) or [_EMPTY])[-1]

    def text(self, number: int) -> str:
        if number not in self.fields:
            return ""
        values = self.fields[number]
        if len(values) == 1 and type(values[0]) is not int:
            return decode_text(values[0])
        return (self.texts(number) or [""])[-1]

    def texts(self, number: int) -> list[str]:
        try:
            return [*map(decode_text, self.fields.get(number, ()))]
        except TypeError:
            return self._spread(number, as_texts=True)

    def joined(self, number: int) -> memoryview:
        """Every occurrence of a field, end to end: a list of fixed-size numbers, or a message in several parts."""
        blobs = self.blobs(number)
        return blobs[0] if len(blobs) == 1 else memoryview(b"".join(blobs))

    def message(self, number: int) -> Message:
        return Message(self.joined(number))

    def messages(self, number: int) -> list[Message]:
        return [Message(blob) for blob in self.blobs(number)]

    def parts(self, number: int) -> Sequence[memoryview | Message]:
        """The messages of a field, not yet parsed if that can be put off."""
        return self.blobs(number)

    def integers(self, number: int) -> list[int]:
        """A repeated integer field, packed or not."""
        numbers: list[int] = []
        for value in self.fields.get(number, ()):
            if type(value) is int:
                numbers.append(_signed(value))
            elif type(value) is Blobs:
                numbers += [x for part in value.views() for x in packed_varints(part).tolist()]
            elif len(value) < _LONG_LIST and max(value, default=0) < 0x80:
                numbers += value
            else:
                numbers += packed_varints(value).tolist()
        return numbers

    def integer_array(self, number: int) -> Array:
        values = self.fields.get(number, ())
        if any(type(value) is Blobs for value in values) or len(values) > 2 * _LONG_LIST:
            return np.array(self.integers(number), np.int64)
        singles = [*map(_signed, takewhile(lambda value: type(value) is int, values))]
        parts = [[_signed(value)] if type(value) is int else packed_varints(value) for value in values[len(singles) :]]
        return np.concatenate([np.array(singles, np.int64), *parts])

    def integer_list(self, number: int) -> tuple[int, ...]:
        if len(self.fields.get(number, ())) <= _LONG_RUN:
            return tuple(self.integers(number))
        array = self.integer_array(number)
        return tuple(array.tolist()) if array.size < _LONG_LIST else NumberList.of(array)

    def float_list(self, number: int) -> tuple[float, ...]:
        data = self.joined(number)
        if len(data) % 4:
            raise damaged("a list of numbers is cut short")
        array = np.frombuffer(data, np.float32)
        return tuple(array.tolist()) if array.size < _LONG_LIST else NumberList.of(array.copy())

    def string_map(self, number: int) -> dict[str, str]:
        return {entry.text(1): entry.text(2) for entry in self.messages(number)}
