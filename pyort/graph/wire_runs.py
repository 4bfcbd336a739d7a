"""Long runs of one repeated field, read in C. Attributes write a tag before each item, and a forest has millions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pyort.base.errors import InvalidProtobuf
from pyort.base.libraries import module_in_library
from pyort.memory import _arrays
from pyort.memory.element_types import Array

if TYPE_CHECKING:
    from pyort.graph import _runs
else:
    _runs = module_in_library("pyort.graph._runs", _arrays)

VARINT, FIXED64, LENGTH_DELIMITED, FIXED32 = 0, 1, 2, 5
MAX_VARINT_BYTES = 10


def damaged(reason: str) -> InvalidProtobuf:
    return InvalidProtobuf(f"Protobuf parsing failed, so this is not an ONNX model or it is damaged: {reason}")


class NumberList(tuple[Any, ...]):
    """A long attribute, with the array that it was made from."""

    array: Array

    @classmethod
    def of(cls, array: Array) -> NumberList:
        array = np.require(array, requirements=("C", "A"))
        numbers = cls(_runs.numbers_in(array))
        numbers.array = array
        return numbers


class Blobs(NamedTuple):
    """A run of length-delimited fields, with their tags."""

    data: memoryview
    length: int

    def views(self) -> list[memoryview]:
        return _runs.contents(self.data, self.length, False)

    def texts(self) -> list[str]:
        return _runs.contents(self.data, self.length, True)


def packed_varints(data: memoryview) -> Array:
    try:
        return _runs.varints(data)
    except ValueError as error:
        raise damaged(str(error)) from None


def leading_run(data: memoryview, tag: int) -> tuple[memoryview | Blobs, int]:
    """Gives the fields with this tag at the start of `data`, and how many bytes they take. Numbers come packed."""
    size, count, packed = _runs.leading_run(data, tag)
    return Blobs(data[:size], count) if packed is None else memoryview(packed), size
