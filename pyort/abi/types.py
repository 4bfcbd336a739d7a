"""Describes types as C sees them: the numbers of its enumerations, and the objects behind the type-info handles."""

from __future__ import annotations

from functools import cache

from pyort.abi._declarations import ENUMS
from pyort.base.errors import NotImplementedFeature
from pyort.graph.types import (
    MapType,
    OpaqueType,
    OptionalType,
    SequenceType,
    SparseTensorType,
    TensorType,
    ValueType,
)
from pyort.memory.element_types import DType, code_of, dtype_of

UNDEFINED_ELEMENT = 0
SYMBOLIC = -1

# UINT2, INT2 and FLOAT8E8M0 come in another order in ONNX files.
_FILE_CODES = {number: number for number in ENUMS["ONNXTensorElementDataType"].values()} | {24: 25, 25: 26, 26: 24}
_ELEMENT_NUMBERS = {code: number for number, code in _FILE_CODES.items()}

ONNX_TYPES: dict[type, int] = {
    kind: ENUMS["ONNXType"][f"ONNX_TYPE_{name}"]
    for kind, name in {
        type(None): "UNKNOWN",
        TensorType: "TENSOR",
        SequenceType: "SEQUENCE",
        MapType: "MAP",
        OpaqueType: "OPAQUE",
        SparseTensorType: "SPARSETENSOR",
        OptionalType: "OPTIONAL",
    }.items()
}


def element_number(dtype: DType | None) -> int:
    """Returns the `ONNXTensorElementDataType`, which is undefined for a type that the C API has no number for."""
    return UNDEFINED_ELEMENT if dtype is None else _ELEMENT_NUMBERS.get(code_of(dtype), UNDEFINED_ELEMENT)


@cache
def element_dtype(number: int) -> DType:
    """Returns the dtype of an `ONNXTensorElementDataType`."""
    if number == UNDEFINED_ELEMENT:
        raise NotImplementedFeature("a tensor's element type can't be ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED")
    return dtype_of(_FILE_CODES[number])


class ShapeInfo:
    """An `OrtTensorTypeAndShapeInfo`. `names` may be shorter than `dims`: the other dimensions have no name."""

    __slots__ = ("dims", "element_type", "has_shape", "names")

    def __init__(self, element_type: int, dims: tuple[int, ...] | None, names: tuple[str, ...] = ()) -> None:
        self.element_type = element_type
        self.has_shape = dims is not None
        self.dims = dims or ()
        self.names = names

    @classmethod
    def declared_by(cls, declared: TensorType) -> ShapeInfo:
        """Describes a declared tensor type. A dimension that is not a number becomes `SYMBOLIC`."""
        if declared.shape is None:
            return cls(element_number(declared.dtype), None)
        dims = tuple([dim if isinstance(dim, int) else SYMBOLIC for dim in declared.shape])
        names = tuple([dim if isinstance(dim, str) else "" for dim in declared.shape]) if SYMBOLIC in dims else ()
        return cls(element_number(declared.dtype), dims, names)


class TypeInfo:
    """An `OrtTypeInfo`. The handles of sequence, map and optional types hold the declared type itself."""

    __slots__ = ("declared", "shape_info")

    def __init__(self, declared: ValueType | None) -> None:
        self.declared = declared
        self.shape_info = ShapeInfo.declared_by(declared) if isinstance(declared, TensorType) else None
