"""The types that a model declares for its values. `str()` gives ONNX's spelling, such as `seq(tensor(float))`."""

from __future__ import annotations

from pyort.memory.element_types import DType, name_of


class ValueType:
    denotation = ""


class TensorType(ValueType):
    """A dimension is a number, a name, or None if the model says nothing. The shape is None if the rank is open."""

    def __init__(
        self,
        dtype: DType | None,
        shape: tuple[int | str | None, ...] | None = None,
        dimension_denotations: tuple[str, ...] = (),
    ) -> None:
        self.dtype = dtype
        self.shape = shape
        self.dimension_denotations = dimension_denotations

    def __str__(self) -> str:
        return f"tensor({'undefined' if self.dtype is None else name_of(self.dtype)})"


class SparseTensorType(TensorType):
    def __str__(self) -> str:
        return f"sparse_{super().__str__()}"


class SequenceType(ValueType):
    def __init__(self, element: ValueType | None) -> None:
        self.element = element

    def __str__(self) -> str:
        return f"seq({self.element})"


class MapType(ValueType):
    def __init__(self, key: DType, value: ValueType | None) -> None:
        self.key = key
        self.value = value

    def __str__(self) -> str:
        return f"map({name_of(self.key)},{self.value})"


class OptionalType(ValueType):
    def __init__(self, element: ValueType | None) -> None:
        self.element = element

    def __str__(self) -> str:
        return f"optional({self.element})"


class OpaqueType(ValueType):
    def __init__(self, domain: str, name: str) -> None:
        self.domain = domain
        self.name = name

    def __str__(self) -> str:
        return f"opaque({self.domain},{self.name})"
