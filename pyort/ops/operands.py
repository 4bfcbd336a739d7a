"""Annotations for the inputs of definitions. The names are checked against element types when a model loads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from pyort.graph.ir import Graph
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

    captured: list[Data]  # in the order of the graph's captures

    @property
    def graph(self) -> Graph: ...

    @property
    def pool(self) -> Any:
        """The session's native thread pool, for kernels that the definition calls between two runs."""

    def __call__(self, *inputs: Data) -> list[Data]: ...
