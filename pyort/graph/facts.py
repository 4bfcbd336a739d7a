"""What is known about a tensor before it is computed."""

from __future__ import annotations

from math import prod

from pyort.graph.dims import Dim, Shape, Undecided
from pyort.memory.element_types import Array, DType


class Fact:
    """Reads like an array, so a shape rule and a definition can share code. What is not known raises `Undecided`.

    `known_content` is the array of a constant, or an object array of dimensions for the result of shape arithmetic.
    """

    def __init__(self, dtype: DType | None = None, shape: Shape | None = None, content: Array | None = None) -> None:
        self.known_dtype = dtype
        self.known_shape = shape
        self.known_content = content

    @classmethod
    def of(cls, array: Array) -> Fact:
        return cls(array.dtype, array.shape, array)

    @property
    def dtype(self) -> DType:
        if self.known_dtype is None:
            raise Undecided
        return self.known_dtype

    @property
    def shape(self) -> Shape:
        if self.known_shape is None:
            raise Undecided
        return self.known_shape

    @property
    def content(self) -> Array:
        if self.known_content is None:
            raise Undecided
        return self.known_content

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return prod(self.shape)

    @property
    def constant(self) -> Array | None:
        """The content, if it has no symbols in it."""
        content = self.known_content
        return content if content is not None and content.dtype == self.known_dtype else None

    def tolist(self) -> list:
        return self.content.tolist()

    def item(self) -> Dim:
        return self.content.item()
