"""Checks what a caller feeds against what the model declares."""

from __future__ import annotations

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.types import MapType, OptionalType, SequenceType, SparseTensorType, TensorType, ValueType
from pyort.memory.element_types import STRING, name_of
from pyort.memory.sparse import SparseTensor
from pyort.memory.values import Data, Tensor, Value


def feedable(value: Value) -> Data:
    """The value's plain data, or the tensor itself if the CPU can't read it."""
    return value if isinstance(value, Tensor) and not value.info.device.is_cpu_accessible else value.data()


def _type_name(data: Data) -> str:
    if isinstance(data, (np.ndarray, Tensor)):
        return f"tensor({name_of(data.dtype)})"
    if isinstance(data, SparseTensor):
        return f"sparse_tensor({name_of(data.dtype)})"
    return "a sequence" if isinstance(data, list) else "a map" if isinstance(data, dict) else "no value"


def _wrong_type(name: str, declared: object, actual: str) -> InvalidArgument:
    return InvalidArgument(
        f"Unexpected input data type for input {name!r}. Actual: ({actual}) , expected: ({declared})"
    )


def check_feed(name: str, declared: ValueType | None, data: Data) -> None:
    if isinstance(declared, TensorType):
        _check_tensor_type(name, declared, data)
        if declared.shape is not None:
            _check_shape(name, declared.shape, data.shape)
    elif isinstance(declared, OptionalType):
        if data is not None:
            check_feed(name, declared.element, data)
    elif isinstance(declared, SequenceType):
        if not isinstance(data, list):
            raise _wrong_type(name, declared, _type_name(data))
        for item in data:  # exporters declare one element's shape for sequences whose shapes differ
            if isinstance(declared.element, TensorType):
                _check_tensor_type(name, declared.element, item)
            else:
                check_feed(name, declared.element, item)
    elif isinstance(declared, MapType):
        if not isinstance(data, dict):
            raise _wrong_type(name, declared, _type_name(data))
        for key in data:
            if isinstance(key, str) != (declared.key == STRING):
                raise _wrong_type(name, declared, f"a map with the key {key!r}")


def _check_tensor_type(name: str, declared: TensorType, data: Data) -> None:
    kinds = SparseTensor if isinstance(declared, SparseTensorType) else (np.ndarray, Tensor)
    if not isinstance(data, kinds) or (declared.dtype is not None and data.dtype != declared.dtype):
        raise _wrong_type(name, declared, _type_name(data))


def _check_shape(name: str, declared: tuple[int | str | None, ...], actual: tuple[int, ...]) -> None:
    if len(actual) != len(declared):
        raise InvalidArgument(
            f"Invalid rank for input: {name} Got: {len(actual)} Expected: {len(declared)} "
            f"(the shape is {list(actual)}, and the model declares {list(declared)})"
        )
    for axis, expected in enumerate(declared):
        if expected != actual[axis] and type(expected) is int:
            raise InvalidArgument(
                f"Got invalid dimensions for input: {name}, index: {axis} Got: {actual[axis]} Expected: {expected} "
                f"(the shape is {list(actual)}, and the model declares {list(declared)})"
            )
