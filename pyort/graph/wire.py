"""Protocol Buffers' wire format, read in place.

The `onnx` package would take longer to import than a model takes to load, and would copy every weight.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from pyort.base.errors import InvalidProtobuf
from pyort.memory.element_types import Array, decode_text

_VARINT, _FIXED64, _LENGTH_DELIMITED, _FIXED32 = 0, 1, 2, 5
_MAX_VARINT_BYTES = 10
_LONG_LIST = 48  # from this many numbers on, numpy is quicker than a loop
_MAX_RUN_BYTES = 1 << 24
_FEW_SIZES = 4
_EMPTY = memoryview(b"")


def _damaged(reason: str) -> InvalidProtobuf:
    return InvalidProtobuf(f"Protobuf parsing failed, so this is not an ONNX model or it is damaged: {reason}")


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 7 * _MAX_VARINT_BYTES, 7):
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value & 0xFFFF_FFFF_FFFF_FFFF, position
    raise _damaged("a number is longer than 64 bits")


def _signed(value: int) -> int:
    return value - (1 << 64) if value >> 63 else value


def _packed_varints(data: memoryview) -> Array:
    octets = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(octets < 0x80)
    if octets.size and (not ends.size or ends[-1] != octets.size - 1):
        raise _damaged("a list of numbers is cut short")
    lengths = np.diff(ends, prepend=-1)
    if lengths.max(initial=0) > _MAX_VARINT_BYTES:
        raise _damaged("a number is longer than 64 bits")
    values = octets[ends].astype(np.uint64)
    for back in range(1, lengths.max(initial=0)):
        longer = np.flatnonzero(lengths > back)
        values[longer] = values[longer] << np.uint64(7) | octets[ends[longer] - back] & np.uint8(0x7F)
    return values.view(np.int64)


def _unpacked_run(data: memoryview, tag: int) -> tuple[list[memoryview], int]:
    """The numbers with this tag at the start of `data`, in packed form, and how many bytes they took.

    Attributes write a tag before each number, and a forest has millions.
    """
    octets = np.frombuffer(data, np.uint8)
    if tag & 7 == _FIXED32:
        starts = np.arange(0, octets.size + 1, 5)
    else:  # tags are varints too, so every second one starts a field
        starts = np.concatenate(([0], np.flatnonzero(octets < 0x80)[1::2] + 1))
    count = int(np.argmin(np.append(octets[starts[:-1]] == tag, False)))
    size = int(starts[count])
    return [memoryview(np.delete(octets[:size], starts[:count]).tobytes())], size


def _short_blobs(data: memoryview, tag: int, sizes: set[int]) -> tuple[list[memoryview], int]:
    """Likewise for strings of a few short sizes, such as a forest's modes. Equal ones become one object."""
    if len(sizes) > _FEW_SIZES or max(sizes) >= 0x80:
        return [], 0
    field = b"|".join(rb"\x%02x\x%02x.{%d}" % (tag, size, size) for size in sorted(sizes))
    fields = re.findall(b"(?s)(%b)|.*" % field, data)  # at anything else, the rest goes in one empty match
    del fields[fields.index(b"") :]
    distinct = {field: memoryview(field)[2:] for field in set(fields)}
    return list(map(distinct.__getitem__, fields)), sum(map(len, fields))


class Message:
    """One level of a message, by field number. A varint is an int, and any other field a view of its bytes."""

    __slots__ = ("fields",)

    def __init__(self, data: memoryview) -> None:
        fields: dict[int, list[Any]] = {}
        position, end = 0, len(data)
        try:
            while position < end:
                tag = data[position]
                position += 1
                if tag >= 0x80:
                    tag, position = _varint(data, position - 1)
                if tag < 8:
                    raise _damaged("a field has the number 0")
                kind = tag & 7
                if kind == _LENGTH_DELIMITED or not kind:
                    value: Any = data[position]
                    position += 1
                    if value >= 0x80:
                        value, position = _varint(data, position - 1)
                elif kind in (_FIXED32, _FIXED64):
                    value = 4 if kind == _FIXED32 else 8
                else:
                    raise _damaged(f"wire type {kind} is unknown")
                if kind != _VARINT:
                    if value > end - position:
                        raise _damaged(f"a field needs {value} bytes, and only {end - position} are left")
                    value, position = data[position : position + value], position + value
                values = fields.get(tag >> 3)
                if values is None:
                    fields[tag >> 3] = [value]
                    continue
                values.append(value)
                if len(values) == _LONG_LIST and kind != _FIXED64 and tag < 0x80:
                    rest = data[position : position + _MAX_RUN_BYTES]
                    if kind == _LENGTH_DELIMITED:
                        more, size = _short_blobs(rest, tag, {len(x) for x in values if type(x) is not int})
                    else:
                        more, size = _unpacked_run(rest, tag)
                    values += more
                    position += size
        except IndexError:
            raise _damaged("the data ends inside a field") from None
        self.fields = fields

    def __contains__(self, number: int) -> bool:
        return number in self.fields

    def integer(self, number: int) -> int:
        value = self.fields.get(number, (0,))[-1]
        if type(value) is not int:
            raise _damaged(f"field {number} should be a number")
        return _signed(value)

    def blobs(self, number: int) -> list[memoryview]:
        values = self.fields.get(number, [])
        if int in map(type, values):
            raise _damaged(f"field {number} should not be a number")
        return values

    def blob(self, number: int) -> memoryview:
        return self.blobs(number)[-1] if number in self.fields else _EMPTY

    def text(self, number: int) -> str:
        return decode_text(self.blobs(number)[-1]) if number in self.fields else ""

    def texts(self, number: int) -> list[str]:
        blobs = self.blobs(number)
        if len(blobs) < _LONG_LIST:
            return [decode_text(blob) for blob in blobs]
        decoded = {identity: decode_text(blob) for identity, blob in dict(zip(map(id, blobs), blobs)).items()}
        return list(map(decoded.__getitem__, map(id, blobs)))

    def joined(self, number: int) -> memoryview:
        """Every occurrence of a field, end to end: a list of fixed-size numbers, or a message in several parts."""
        blobs = self.blobs(number)
        return blobs[0] if len(blobs) == 1 else memoryview(b"".join(blobs))

    def message(self, number: int) -> Message:
        return Message(self.joined(number))

    def messages(self, number: int) -> list[Message]:
        return [Message(blob) for blob in self.blobs(number)]

    def integers(self, number: int) -> list[int]:
        """A repeated integer field, packed or not."""
        numbers: list[int] = []
        for value in self.fields.get(number, ()):
            if type(value) is int:
                numbers.append(_signed(value))
            elif len(value) < _LONG_LIST and max(value, default=0) < 0x80:
                numbers += value
            else:
                numbers += _packed_varints(value).tolist()
        return numbers

    def integer_array(self, number: int) -> Array:
        values = self.fields.get(number, ())
        if len(values) == 1 and type(values[0]) is not int:
            return _packed_varints(values[0])
        return np.array(self.integers(number), np.int64)

    def floats(self, number: int) -> list[float]:
        data = self.joined(number)
        if len(data) % 4:
            raise _damaged("a list of numbers is cut short")
        return np.frombuffer(data, np.float32).tolist()

    def string_map(self, number: int) -> dict[str, str]:
        return {entry.text(1): entry.text(2) for entry in self.messages(number)}
