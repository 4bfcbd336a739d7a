"""These slots make and read sequences and maps. Parts go in and come out as copies."""

from __future__ import annotations

import numpy as np

from pyort.abi.slots import OrtApi, Owned, slot
from pyort.abi.types import ONNX_TYPES
from pyort.base.errors import Fail
from pyort.graph.types import MapType, SequenceType
from pyort.memory.allocators import Allocator, default_allocator
from pyort.memory.element_types import STRING
from pyort.memory.values import Map, Sequence, Tensor, Value
from pyort.runtime.results import type_of


def _sorted_map(keys: Tensor, values: Tensor) -> Map:
    """Makes a map as a C caller expects it: ordered by key, with the first value of a repeated key."""
    unique, first = np.unique(keys.data(), return_index=True)
    columns = (unique, values.data().reshape(-1)[first])
    return Map(*(Tensor.from_array(default_allocator.copy_of(column)) for column in columns))


def _parts(value: Value) -> list[Value]:
    """Returns the items of a sequence, or the keys and the values of a map."""
    if isinstance(value, Sequence):
        return value.items
    if isinstance(value, Map):
        ordered = _sorted_map(value.keys, value.values)
        return [ordered.keys, ordered.values]
    raise Fail(f"expected a sequence or a map, and this is a {type_of(value) or 'value that holds nothing'}")


def _copy(value: Value, allocator: Allocator) -> Value:
    """Copies a tensor. C has no way to change a sequence or a map, so those are shared."""
    return value.copy(allocator) if isinstance(value, Tensor) else value


@slot(OrtApi)
def GetValueCount(value: Value) -> int:
    return len(_parts(value))


@slot(OrtApi)
def GetValue(value: Value, index: int, allocator: Allocator) -> Owned[Value]:
    parts = _parts(value)
    if not 0 <= index < len(parts):
        raise Fail(f"index {index} is out of range: the value has {len(parts)} parts")
    return _copy(parts[index], allocator)


@slot(OrtApi)
def CreateValue(parts: tuple[Value, ...], onnx_type: int) -> Owned[Value]:
    types = [str(type_of(part)) for part in parts]
    if onnx_type == ONNX_TYPES[SequenceType]:
        if len(set(types)) != 1 or not isinstance(parts[0], (Tensor, Map)):
            raise Fail(f"a sequence takes one or more tensors or maps of one type, and got {sorted(set(types))}")
        return Sequence([_copy(part, default_allocator) for part in parts])
    if onnx_type != ONNX_TYPES[MapType]:
        raise Fail(f"CreateValue makes sequences and maps, not values of ONNXType {onnx_type}")
    match parts:
        case (Tensor() as keys, Tensor() as values) if keys.dtype in (STRING, np.int64):
            if keys.storage.size != values.storage.size:
                raise Fail(f"a map has {keys.storage.size} keys but {values.storage.size} values")
            return _sorted_map(keys, values)
    raise Fail(f"a map takes a tensor of int64 or string keys and a tensor of values, and got {types[:3]}")
