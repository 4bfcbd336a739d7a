"""Hands a run's results to the caller, in memory of the session's allocator that nothing else refers to."""

from __future__ import annotations

import numpy as np

from pyort.graph.types import MapType, OptionalType, SequenceType, SparseTensorType, TensorType, ValueType
from pyort.memory.allocators import Allocator
from pyort.memory.element_types import FLOAT32, INT64, STRING, Array, DType
from pyort.memory.sparse import SparseTensor
from pyort.memory.values import Data, Map, NoValue, Sequence, Tensor, Value


def detach(data: Data, allocator: Allocator, fresh: dict[int, Array]) -> Data:
    """Returns data that the caller may keep and change.

    A definition may return a view of an input or a weight, so only what a kernel just wrote goes out uncopied. `fresh`
    holds those arrays by id, and gives each away once.
    """
    if fresh.pop(id(data), None) is data:
        return data
    if isinstance(data, np.ndarray):
        if data.dtype is STRING:
            return data.copy()
        copy = allocator.result(data.shape, data.dtype)
        copy[...] = data
        return copy
    if isinstance(data, list):
        return [detach(item, allocator, fresh) for item in data]
    return dict(data) if isinstance(data, dict) else data


def as_value(data: Data, declared: ValueType | None, allocator: Allocator) -> Value:
    """Wraps data without copying tensors. The declared type supplies what an empty sequence or map can't tell."""
    if isinstance(data, np.ndarray):
        return Tensor.from_array(data, allocator.info)
    if isinstance(data, SparseTensor):
        return data
    if isinstance(declared, OptionalType):
        declared = declared.element
    if isinstance(data, list):
        element = declared.element if isinstance(declared, SequenceType) else None
        return Sequence([as_value(item, element, allocator) for item in data], _dtype_of(element))
    if isinstance(data, dict):
        keys, values = list(data), list(data.values())
        key_type, value_type = (
            (declared.key, _dtype_of(declared.value)) if isinstance(declared, MapType) else (None, None)
        )
        return Map(_column(keys, key_type, allocator), _column(values, value_type, allocator))
    return NoValue()


def type_of(value: Value) -> ValueType | None:
    """Returns the type that a value has now, or None for an empty optional."""
    if isinstance(value, Tensor):
        return TensorType(value.dtype, value.shape)
    if isinstance(value, SparseTensor):
        return SparseTensorType(value.dtype, value.shape)
    if isinstance(value, Sequence):
        of_tensors = value.dtype is not None or not value.items
        return SequenceType(TensorType(value.dtype) if of_tensors else type_of(value.items[0]))
    if isinstance(value, Map):
        return MapType(value.keys.dtype, TensorType(value.values.dtype))
    return None


def _dtype_of(declared: ValueType | None) -> DType | None:
    return declared.dtype if isinstance(declared, TensorType) else None


def _column(items: list[Data], dtype: DType | None, allocator: Allocator) -> Tensor:
    """Makes a tensor of a map's keys or values. Without a declared type, the first item decides."""
    if dtype is None:
        first = items[0] if items else 0
        dtype = STRING if isinstance(first, str) else INT64 if isinstance(first, int) else FLOAT32
    return Tensor.from_array(allocator.copy_of(np.array(items, dtype)), allocator.info)
