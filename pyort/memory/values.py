"""Defines the objects behind `OrtValue`.

The engine computes on plain data: an array is a tensor, a list a sequence, a dict a map, and None an empty optional.
A value adds what callers can ask about: where the memory lives, and its address.
"""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from pyort.base.addresses import buffer_at
from pyort.base.errors import InvalidArgument
from pyort.memory._arrays import array_at, data_address
from pyort.memory.allocators import MAX_ALLOCATION, Allocator
from pyort.memory.devices import CPU_MEMORY, MemoryInfo
from pyort.memory.element_types import (
    STRING,
    UINT8,
    Array,
    DType,
    bits_of,
    code_of,
    decode_text,
    name_of,
    pack_bits,
    packed_size,
    unpack_bits,
)

MAX_RANK = 64
Data = Any  # It is an array, a list of data, a dict with integers or strings as keys, or None.


def check_shape(shape: tuple[int, ...]) -> None:
    """Raises if the shape has too many dimensions, a negative one, or too many elements."""
    if len(shape) > MAX_RANK:
        raise InvalidArgument(f"a tensor has at most {MAX_RANK} dimensions, and this one has {len(shape)}")
    if shape and min(shape) < 0:
        raise InvalidArgument(f"a tensor's dimensions can't be negative: negative value in shape {list(shape)}")
    if prod(size or 1 for size in shape) > MAX_ALLOCATION:
        raise InvalidArgument(f"the shape {list(shape)} is too large: the limit is {MAX_ALLOCATION} elements")


def as_tensor_data(array: Array) -> Array:
    """Returns a caller's array in the engine's form: native byte order, and strings as `str` objects."""
    if array.dtype.kind in "OSUT" or (array.dtype.type is np.void and not array.dtype.names):
        items = array.reshape(-1).tolist()
        is_plain = array.dtype.kind == "U" or set(map(type, items)) <= {str}
        return np.fromiter(items if is_plain else map(_as_text, items), STRING, array.size).reshape(array.shape)
    code_of(array.dtype)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _as_text(item: object) -> str:
    """Converts one element of an array of strings or objects to a `str`."""
    if isinstance(item, bytes):
        return decode_text(item)
    if isinstance(item, (list, tuple, dict, np.ndarray)):
        raise InvalidArgument(f"an array of objects must hold str or bytes, and this one holds {type(item).__name__}")
    return str(item)  # A data frame's text column may hold numbers and NaN, which ONNX Runtime spells out too.


def is_packed(dtype: DType) -> bool:
    """Tells whether the type is narrower than a byte, so that a `Tensor` holds its elements packed."""
    return dtype.isbuiltin != 1 and bits_of(dtype) < 8


class Value:
    """The base class of what an `OrtValue` holds."""

    def data(self) -> Data:
        """Returns the plain data that the engine computes on."""
        raise NotImplementedError


class Tensor(Value):
    """A tensor on any device.

    `storage` is the memory as C sees it: a contiguous array, or flat bytes for types narrower than a byte.
    """

    def __init__(self, storage: Array, shape: tuple[int, ...], dtype: DType, info: MemoryInfo) -> None:
        self.storage = storage
        self.shape = shape
        self.dtype = dtype
        self.info = info

    @classmethod
    def allocate(cls, allocator: Allocator, shape: tuple[int, ...], dtype: DType) -> Tensor:
        check_shape(shape)
        if is_packed(dtype):
            return cls(allocator.empty((packed_size(prod(shape), dtype),), UINT8), shape, dtype, allocator.info)
        return cls(allocator.empty(shape, dtype), shape, dtype, allocator.info)

    @classmethod
    def from_array(cls, array: Array, info: MemoryInfo = CPU_MEMORY) -> Tensor:
        """Shares the array's memory if it is contiguous and its elements are whole bytes."""
        storage = pack_bits(array) if is_packed(array.dtype) else np.asarray(array, order="C")
        return cls(storage, array.shape, array.dtype, info)

    @classmethod
    def from_address(cls, address: int, size: int, shape: tuple[int, ...], dtype: DType, info: MemoryInfo) -> Tensor:
        """Wraps `size` bytes of a caller's memory without copying."""
        if (array := array_at(address, size, shape, dtype)) is not None:
            return cls(array, shape, dtype, info)
        check_shape(shape)
        if dtype == STRING:
            raise InvalidArgument("a string tensor can't wrap a caller's memory; create it with an allocator")
        needed = packed_size(prod(shape), dtype)
        if size < needed:
            raise InvalidArgument(
                f"not enough space: a tensor({name_of(dtype)}) of shape {list(shape)} needs {needed} bytes, "
                f"and the buffer has {size}"
            )
        if needed and not address:
            raise InvalidArgument(f"the data pointer is NULL, and the shape {list(shape)} needs {needed} bytes")
        return cls.from_buffer(buffer_at(address, needed) if needed else None, shape, dtype, info)

    @classmethod
    def from_buffer(cls, buffer: Any, shape: tuple[int, ...], dtype: DType, info: MemoryInfo) -> Tensor:
        """Wraps the start of a buffer that is large enough, and keeps it alive through every view."""
        if is_packed(dtype):
            return cls(np.ndarray((packed_size(prod(shape), dtype),), UINT8, buffer), shape, dtype, info)
        return cls(np.ndarray(shape, dtype, buffer), shape, dtype, info)

    def __str__(self) -> str:
        return f"a tensor({name_of(self.dtype)}) of shape {list(self.shape)}"

    @property
    def address(self) -> int:
        return data_address(self.storage)

    @property
    def size_in_bytes(self) -> int:
        return self.storage.nbytes

    def data(self) -> Array:
        """Returns a view of the memory. Only types narrower than a byte are copied."""
        self._require_host_memory()
        if self.storage.dtype is self.dtype or not is_packed(self.dtype):
            return self.storage
        return unpack_bits(self.storage, prod(self.shape), self.dtype).reshape(self.shape)

    def copy(self, allocator: Allocator) -> Tensor:
        copy = Tensor.allocate(allocator, self.shape, self.dtype)
        copy.assign(self.data())
        return copy

    def check_assignment(self, data: Data) -> None:
        """Raises unless the data is a tensor of this type and shape, and this tensor can be written."""
        is_tensor = isinstance(data, (np.ndarray, Tensor))
        if not is_tensor or data.shape != self.shape or data.dtype != self.dtype:
            given = f"a tensor({name_of(data.dtype)}) of shape {list(data.shape)}" if is_tensor else "not a tensor"
            raise InvalidArgument(f"the buffer is {self}, and the data is {given}")
        if not self.storage.flags.writeable:
            raise InvalidArgument("the buffer is read-only")

    def assign(self, array: Array) -> None:
        """Overwrites the tensor with an array of the same type and shape."""
        self._require_host_memory()
        self.check_assignment(array)
        if array is not self.storage:
            self.storage[...] = pack_bits(array) if is_packed(self.dtype) else array

    def _require_host_memory(self) -> None:
        if not self.info.device.is_cpu_accessible:
            raise InvalidArgument(f"the tensor is in {self.info.name} memory, which the CPU can't read")


class Sequence(Value):
    """A sequence of values.

    `dtype` is the element type of the tensors, which an empty sequence could not tell otherwise.
    """

    def __init__(self, items: list[Value], dtype: DType | None = None) -> None:
        self.items = items
        self.dtype = items[0].dtype if items and isinstance(items[0], Tensor) else dtype

    def data(self) -> list[Data]:
        return [item.data() for item in self.items]


class Map(Value):
    """A map, as a tensor of keys and a tensor of values."""

    def __init__(self, keys: Tensor, values: Tensor) -> None:
        if keys.storage.size != values.storage.size:
            raise InvalidArgument(f"a map has {keys.storage.size} keys but {values.storage.size} values")
        self.keys = keys
        self.values = values

    def data(self) -> dict[Any, Any]:
        return dict(zip(self.keys.data().reshape(-1).tolist(), self.values.data().reshape(-1).tolist(), strict=True))


class NoValue(Value):
    """An optional that holds nothing."""

    def data(self) -> None:
        return None
