"""Annotations for the inputs of definitions. The names are checked against element types when a model loads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, TypeAlias

from pyort.graph.types import ValueType
from pyort.memory.element_types import BOOL, STRING, Array, DType, is_floating, is_integer
from pyort.memory.values import Data

__all__ = ["Array", "Body", "Boolean", "Data", "Floating", "Integer", "Numeric", "Text"]

Floating: TypeAlias = Array
Integer: TypeAlias = Array
Numeric: TypeAlias = Array
Boolean: TypeAlias = Array
Text: TypeAlias = Array

OPERAND_KINDS: dict[str, tuple[str, Callable[[DType], bool]]] = {
    "Floating": ("a floating-point tensor", is_floating),
    "Integer": ("an integer tensor", is_integer),
    "Numeric": ("a numeric tensor", lambda dtype: dtype not in (BOOL, STRING)),
    "Boolean": ("a tensor(bool)", lambda dtype: dtype == BOOL),
    "Text": ("a tensor(string)", lambda dtype: dtype == STRING),
}


class Body(Protocol):
    """A graph attribute as a definition gets it, with outer values already bound. Rules get the `Graph`."""

    @property
    def output_types(self) -> list[ValueType | None]:
        """As declared, completed by inference: for the outputs of a loop that never runs."""

    def __call__(self, *inputs: Data) -> list[Data]: ...
