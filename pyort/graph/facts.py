"""What is known about a tensor before it is computed."""

from __future__ import annotations

from math import prod

from pyort.graph.dims import Dim, Shape, Undecided
from pyort.memory.element_types import FLOAT32, Array, DType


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

    @property
    def stored(self) -> Array | None:
        """A constant's elements as they are held, which may be in a narrower type than its own."""
        return self.constant

    def tolist(self) -> list:
        return self.content.tolist()

    def item(self) -> Dim:
        return self.content.item()


class NarrowWeight(Fact):
    """A float32 weight that stays in half precision until it is packed, so that no float32 copy of it need exist.

    Nothing can be folded with it. The weight store widens it for a kernel that doesn't pack it.
    """

    def __init__(self, narrow: Array) -> None:
        super().__init__(FLOAT32, narrow.shape)
        self._narrow = narrow

    @property
    def stored(self) -> Array:
        return self._narrow
