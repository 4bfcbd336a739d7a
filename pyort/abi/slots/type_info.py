"""These slots read and set types and shapes."""

from __future__ import annotations

from math import prod

from pyort.abi import handles
from pyort.abi.slots import Borrowed, Handle, OrtApi, Owned, Pointer, slot
from pyort.abi.types import ONNX_TYPES, SYMBOLIC, ShapeInfo, TypeInfo, element_number
from pyort.base.errors import Fail, InvalidArgument
from pyort.graph.types import MapType, OptionalType, SequenceType
from pyort.memory.element_types import FLOAT32, encode_text
from pyort.memory.sparse import SparseTensor
from pyort.memory.values import Tensor, Value
from pyort.runtime.results import type_of


@slot(OrtApi)
def GetTypeInfo(value: Value) -> Owned[TypeInfo | None]:
    declared = type_of(value)
    return TypeInfo(declared) if declared else None


@slot(OrtApi)
def GetTensorTypeAndShape(tensor: Value) -> Owned[ShapeInfo]:
    if not isinstance(tensor, (Tensor, SparseTensor)):
        raise InvalidArgument(f"the value must hold a Tensor, but it holds a {type(tensor).__name__}")
    return ShapeInfo(element_number(tensor.dtype), tensor.shape)


@slot(OrtApi)
def GetTensorElementTypeAndShapeDataReference(tensor: Tensor) -> tuple[int, Borrowed[tuple[int, ...]], int]:
    return element_number(tensor.dtype), tensor.shape, len(tensor.shape)


@slot(OrtApi)
def GetOnnxTypeFromTypeInfo(info: TypeInfo) -> int:
    return ONNX_TYPES[type(info.declared)]


@slot(OrtApi)
def GetDenotationFromTypeInfo(info: TypeInfo) -> tuple[Borrowed[str], int]:
    denotation = info.declared.denotation if info.declared else ""
    return denotation, len(encode_text(denotation))


@slot(OrtApi)
def CastTypeInfoToTensorInfo(info: TypeInfo) -> Borrowed[ShapeInfo | None]:
    return info.shape_info


@slot(OrtApi)
def CastTypeInfoToSequenceTypeInfo(info: TypeInfo) -> Borrowed[SequenceType | None]:
    return info.declared if isinstance(info.declared, SequenceType) else None


@slot(OrtApi)
def CastTypeInfoToMapTypeInfo(info: TypeInfo) -> Borrowed[MapType | None]:
    return info.declared if isinstance(info.declared, MapType) else None


@slot(OrtApi)
def CastTypeInfoToOptionalTypeInfo(info: TypeInfo) -> Borrowed[OptionalType | None]:
    return info.declared if isinstance(info.declared, OptionalType) else None


@slot(OrtApi)
def GetSequenceElementType(sequence: SequenceType) -> Owned[TypeInfo]:
    return TypeInfo(sequence.element)


@slot(OrtApi)
def GetMapKeyType(mapping: MapType) -> int:
    return element_number(mapping.key)


@slot(OrtApi)
def GetMapValueType(mapping: MapType) -> Owned[TypeInfo]:
    return TypeInfo(mapping.value)


@slot(OrtApi)
def GetOptionalContainedTypeInfo(optional: OptionalType) -> Owned[TypeInfo]:
    return TypeInfo(optional.element)


@slot(OrtApi)
def CreateTensorTypeAndShapeInfo() -> Owned[ShapeInfo]:
    return ShapeInfo(element_number(FLOAT32), None)


@slot(OrtApi)
def GetTensorElementType(info: ShapeInfo) -> int:
    return info.element_type


@slot(OrtApi)
def SetTensorElementType(info: ShapeInfo, element_type: int) -> None:
    info.element_type = element_type


@slot(OrtApi)
def TensorTypeAndShape_HasShape(info: ShapeInfo) -> bool:
    return info.has_shape


@slot(OrtApi)
def GetDimensionsCount(info: ShapeInfo) -> int:
    return len(info.dims)


@slot(OrtApi)
def GetDimensions(info: ShapeInfo, dims: Pointer, room: int) -> None:
    for axis, size in enumerate(info.dims[:room]):
        dims[axis] = size


@slot(OrtApi)
def GetSymbolicDimensions(handle: Handle, names: Pointer, room: int) -> None:
    info = handles.kinds["OrtTensorTypeAndShapeInfo"].resolve(handle, "GetSymbolicDimensions: `info`")
    for axis in range(min(room, len(info.dims))):
        names[axis] = handles.lend_text(handle, info.names[axis] if axis < len(info.names) else "")


@slot(OrtApi)
def GetTensorShapeElementCount(info: ShapeInfo) -> int:
    count = prod(info.dims) if info.has_shape else 0
    if SYMBOLIC in info.dims or not 0 <= count < 1 << 63:
        raise Fail(f"the shape {list(info.dims)} has no definite number of elements")
    return count


def _set_shape(info: ShapeInfo, dims: tuple[int, ...], names: tuple[str, ...]) -> None:
    """Sets the dimensions and their names. The longer of the two gives the rank."""
    info.dims, info.names, info.has_shape = dims + (SYMBOLIC,) * (len(names) - len(dims)), names, True


@slot(OrtApi)
def SetDimensions(info: ShapeInfo, dims: tuple[int, ...]) -> None:
    if dims and min(dims) < SYMBOLIC:
        raise InvalidArgument(f"dim_values must be -1 (symbolic dimension) or larger, and are {list(dims)}")
    _set_shape(info, dims, info.names)


@slot(OrtApi)
def SetSymbolicDimensions(info: ShapeInfo, names: tuple[str, ...]) -> None:
    _set_shape(info, info.dims, names)
