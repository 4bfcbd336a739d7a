"""Reads `TensorProto`, `SparseTensorProto` and `TypeProto`."""

from __future__ import annotations

from math import prod

import numpy as np

from pyort.base.errors import Fail, InvalidGraph, OrtError
from pyort.graph.files import ModelFiles
from pyort.graph.types import MapType, OpaqueType, OptionalType, SequenceType, SparseTensorType, TensorType, ValueType
from pyort.graph.wire import Message
from pyort.memory.element_types import (
    BOOL,
    FLOAT32,
    INT64,
    STRING,
    Array,
    DType,
    bits_of,
    dtype_of,
    name_of,
    packed_size,
    unpack_bits,
)
from pyort.memory.values import check_shape

MAX_TYPE_DEPTH = 32
MAX_DENSIFIED_BYTES = 1 << 33

# The fields of TensorProto.
_DIMS, _TYPE, _FLOATS, _INT32S, _STRINGS, _INT64S, NAME, _RAW, _DOUBLES, _UINT64S = 1, 2, 4, 5, 6, 7, 8, 9, 10, 11
_EXTERNAL_DATA, _DATA_LOCATION = 13, 14


def read_tensor(tensor: Message, files: ModelFiles) -> Array:
    """A read-only array, which may be a view of the file's snapshot."""
    try:
        shape = tuple(tensor.integers(_DIMS))
        check_shape(shape)
        array = _elements(tensor, dtype_of(tensor.integer(_TYPE)), prod(shape), files)
        if array.size != prod(shape):
            raise InvalidGraph(f"its shape {list(shape)} needs {prod(shape)} elements, and it has {array.size}")
    except OrtError as error:
        raise error.within(f"tensor {tensor.text(NAME)!r}") from None
    array = array.reshape(shape)
    array.flags.writeable = False
    return array


def declared_type(tensor: Message) -> TensorType:
    return TensorType(dtype_of(tensor.integer(_TYPE)), tuple(tensor.integers(_DIMS)))


def _elements(tensor: Message, dtype: DType, count: int, files: ModelFiles) -> Array:
    if dtype == STRING:
        return np.array(tensor.texts(_STRINGS), STRING)
    if place := external_place(tensor):
        return _from_bytes(files.external(*place), dtype, count)
    if _RAW in tensor:
        return _from_bytes(tensor.blob(_RAW), dtype, count)
    if dtype == FLOAT32 or dtype.name == "complex64":
        return _from_bytes(tensor.joined(_FLOATS), dtype, count)
    if dtype.name in ("float64", "complex128"):
        return _from_bytes(tensor.joined(_DOUBLES), dtype, count)
    wide_unsigned = dtype.kind == "u" and dtype.itemsize >= 4
    numbers = tensor.integer_array(_INT64S if dtype == INT64 else _UINT64S if wide_unsigned else _INT32S)
    if dtype == BOOL:
        return numbers != 0
    patterns = numbers.astype(f"u{dtype.itemsize}")
    return _from_bytes(patterns.tobytes(), dtype, count) if bits_of(dtype) in (2, 4) else patterns.view(dtype)


def _from_bytes(data: memoryview | bytes, dtype: DType, count: int) -> Array:
    if len(data) != packed_size(count, dtype):
        raise InvalidGraph(
            f"{count} elements of {name_of(dtype)} take {packed_size(count, dtype)} bytes, and it has {len(data)}"
        )
    if bits_of(dtype) < 8:
        return unpack_bits(np.frombuffer(data, np.uint8), count, dtype)
    return np.frombuffer(data, np.uint8) != 0 if dtype == BOOL else np.frombuffer(data, dtype)


def external_place(tensor: Message) -> tuple[str, int, int] | None:
    """The location, offset and size of a tensor's bytes, if they are in another file."""
    if tensor.integer(_DATA_LOCATION) != 1:
        return None
    entries = tensor.string_map(_EXTERNAL_DATA)
    size = packed_size(prod(tensor.integers(_DIMS)), dtype_of(tensor.integer(_TYPE)))
    try:
        offset, length = int(entries.get("offset") or 0), int(entries.get("length") or 0) or size
    except ValueError:
        raise InvalidGraph(f"the offset and length of external data must be integers, and are {entries}") from None
    if length != size:
        sizes = f"its shape needs {size} bytes, and its external data has the length {length}"
        raise InvalidGraph(f"external data size mismatch: {sizes}").known_as(Fail)
    return entries.get("location", ""), offset, length


def read_sparse_tensor(sparse: Message, files: ModelFiles) -> Array:
    """The dense form."""
    values, indices = read_tensor(sparse.message(1), files), read_tensor(sparse.message(2), files)
    shape = tuple(sparse.integers(3))
    check_shape(shape)
    place = f"sparse tensor {sparse.message(1).text(NAME)!r} of shape {list(shape)}"
    if prod(shape) * values.itemsize > MAX_DENSIFIED_BYTES:
        raise InvalidGraph(f"{place} is too large: the limit for its dense form is {MAX_DENSIFIED_BYTES} bytes")
    if indices.dtype.kind != "i" or indices.shape not in ((values.size,), (values.size, len(shape))):
        raise InvalidGraph(f"{place} has {values.size} values, but indices of shape {list(indices.shape)}")
    if ((indices < 0) | (indices >= np.array(prod(shape) if indices.ndim == 1 else shape))).any():
        raise InvalidGraph(f"{place} has an index outside its shape")
    dense = np.full(shape, "", STRING) if values.dtype == STRING else np.zeros(shape, values.dtype)
    if values.size:
        positions = indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)
        dense.reshape(-1)[positions] = values.reshape(-1)
    dense.flags.writeable = False
    return dense


def read_type(message: Message, depth: int = 0) -> ValueType | None:
    if depth > MAX_TYPE_DEPTH:
        raise InvalidGraph(f"a type is nested more than {MAX_TYPE_DEPTH} deep")
    result: ValueType
    if 1 in message:
        result = _tensor_type(TensorType, message.message(1))
    elif 4 in message:
        result = SequenceType(read_type(message.message(4).message(1), depth + 1))
    elif 5 in message:
        result = MapType(dtype_of(message.message(5).integer(1)), read_type(message.message(5).message(2), depth + 1))
    elif 9 in message:
        result = OptionalType(read_type(message.message(9).message(1), depth + 1))
    elif 8 in message:
        result = _tensor_type(SparseTensorType, message.message(8))
    elif 7 in message:
        result = OpaqueType(message.message(7).text(1), message.message(7).text(2))
    else:
        return None
    result.denotation = message.text(6)
    return result


def _tensor_type(kind: type[TensorType], message: Message) -> TensorType:
    dtype = dtype_of(message.integer(1)) if message.integer(1) else None
    if 2 not in message:
        return kind(dtype)
    dims = message.message(2).messages(1)
    shape = tuple(dim.integer(1) if 1 in dim and dim.integer(1) >= 0 else dim.text(2) or None for dim in dims)
    return kind(dtype, shape, tuple(dim.text(3) for dim in dims))
