"""Pack and Unpack, which store small unsigned codes densely in words."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape, or_unknown, surely
from pyort.memory.element_types import UINT8, DType, dtype_of, name_of
from pyort.ops.operands import Array, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, fixed_type, require_equal, resolve_axis
from pyort.ops.standard.elementwise import require_one_element


class _Grouping:
    """`size` codes are the digits of one number in base `radix`, which takes `width` bits."""

    def __init__(self, bits: int | None, radix: int | None, size: int | None) -> None:
        if bits is not None and radix is None and size is None and 1 <= bits <= 8:
            radix, size = 2**bits, 1
        elif bits is not None or radix is None or size is None:
            raise InvalidArgument(
                f"expected either bits from 1 to 8, or radix and group_size, got {bits}, {radix} and {size}"
            )
        if not (2 <= radix <= 256 and 1 <= size < 63 and radix**size < 2**63):
            raise InvalidArgument(
                f"expected a radix from 2 to 256 whose power of group_size is from 2 to 2^63 - 1, got {radix}^{size}"
            )
        self.radix, self.size = radix, size
        self.width: int = (radix**size - 1).bit_length()
        self.number_type = np.min_scalar_type(radix**size).newbyteorder("<")
        self.place_values = np.array([radix**place for place in range(size)], self.number_type)

    def groups(self, count: Any) -> Any:
        return (count + self.size - 1) // self.size

    def words(self, count: Dim, storage: DType) -> Any:
        word_bits = 8 * storage.itemsize
        return (self.groups(count) * self.width + word_bits - 1) // word_bits


def _storage_type(dtype: DType) -> DType:
    if dtype not in (UINT8, np.uint32):
        raise InvalidArgument(f"expected words of uint8 or uint32, got {name_of(dtype)}")
    return dtype


def _with_dim(x: Operand, axis: int, dim: Dim) -> Shape:
    axis = resolve_axis(axis, x.ndim)
    return *x.shape[:axis], dim, *x.shape[axis + 1 :]


def _padded_rows(rows: Array, length: int) -> Array:
    return np.pad(rows, ((0, 0), (0, length - rows.shape[1])))


def _packed_shape(
    x: Operand, *, axis: int, bits: int | None, radix: int | None, group_size: int | None, output_type: int
) -> Shape:
    count = x.shape[resolve_axis(axis, x.ndim)]
    return _with_dim(x, axis, _Grouping(bits, radix, group_size).words(count, _storage_type(dtype_of(output_type))))


@op("Pack", since=29, dtype=lambda x, *, output_type, **_: dtype_of(output_type), shape=_packed_shape)
def pack(
    x: Integer,
    *,
    axis: int = -1,
    bits: int | None = None,
    radix: int | None = None,
    group_size: int | None = None,
    output_type: int = 2,
) -> Array:
    shape = _packed_shape(x, axis=axis, bits=bits, radix=radix, group_size=group_size, output_type=output_type)
    grouping, storage = _Grouping(bits, radix, group_size), dtype_of(output_type)
    if x.size == 0:
        return np.zeros(shape, storage)
    if int(x.max()) >= grouping.radix:
        raise InvalidArgument(f"expected codes below {grouping.radix}, got {x.max()}")
    x = np.moveaxis(x, axis, -1)
    rows = _padded_rows(x.reshape(-1, x.shape[-1]), grouping.groups(x.shape[-1]) * grouping.size)
    numbers = rows.reshape(-1, grouping.size).astype(grouping.number_type) @ grouping.place_values
    stream = np.unpackbits(numbers.reshape(-1, 1).view(UINT8), 1, grouping.width, "little").reshape(len(rows), -1)
    octets = _padded_rows(np.packbits(stream, 1, "little"), shape[axis] * storage.itemsize)
    return np.moveaxis(np.ascontiguousarray(octets).view(storage).reshape(*x.shape[:-1], -1), -1, axis)


def _unpacked_shape(
    x: Operand, count: Operand, *, axis: int, bits: int | None, radix: int | None, group_size: int | None
) -> Shape:
    require_one_element(count, "the count")
    length = or_unknown(count.item)
    if surely(lambda: length < 0):
        raise InvalidArgument(f"expected a count of 0 or more, got {length}")
    words = _Grouping(bits, radix, group_size).words(length, _storage_type(x.dtype))
    require_equal(
        x.shape[resolve_axis(axis, x.ndim)], words, f"the numbers of words given and needed for {length} codes"
    )
    return _with_dim(x, axis, length)


@op("Unpack", since=29, dtype=fixed_type(UINT8), shape=_unpacked_shape, shaped_by=("count",))
def unpack(
    x: Integer,
    count: Integer,
    *,
    axis: int = -1,
    bits: int | None = None,
    radix: int | None = None,
    group_size: int | None = None,
) -> Array:
    shape = _unpacked_shape(x, count, axis=axis, bits=bits, radix=radix, group_size=group_size)
    if x.size == 0:
        return np.zeros(shape, UINT8)
    grouping, length = _Grouping(bits, radix, group_size), shape[axis]
    octets = np.ascontiguousarray(np.moveaxis(x, axis, -1)).view(UINT8)
    stream = np.unpackbits(octets, -1, grouping.groups(length) * grouping.width, "little").reshape(-1, grouping.width)
    numbers = _padded_rows(np.packbits(stream, 1, "little"), grouping.number_type.itemsize)
    digits = np.ascontiguousarray(numbers).view(grouping.number_type) // grouping.place_values % grouping.radix
    return np.moveaxis(digits.astype(UINT8).reshape(*octets.shape[:-1], -1)[..., :length], -1, axis)
