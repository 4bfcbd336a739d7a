"""Buffers, and the strided views of them that a plan's instructions read and write."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from pyort.graph.dims import Dim, Expr, Shape, example_of, identical, typical_of
from pyort.graph.facts import Fact
from pyort.graph.ir import Value
from pyort.memory.element_types import Array, DType

Order = tuple[int, ...]  # the axes as they lie in memory, outermost first


class Buffer:
    """A block of memory that a plan's tensors look at. It has no address until the plan runs."""

    def __init__(self, size: Dim) -> None:
        self.size = size  # in bytes


class Scratch(Buffer):
    """Written by the plan. It lies in the workspace, unless it is handed on as a result."""


class Table(Scratch):
    """Holds the result of shape arithmetic. Its elements are stored only if something reads them from memory."""

    def __init__(self, dtype: DType, elements: Sequence[Dim]) -> None:
        super().__init__(len(elements) * dtype.itemsize)
        self.dtype = dtype
        self.elements = elements


class Incoming(Buffer):
    """The contiguous tensor that a value holds when the plan starts."""

    def __init__(self, size: Dim, value: Value) -> None:
        super().__init__(size)
        self.value = value


class Fixed(Buffer):
    """A weight, or another array that is the same in every run."""

    def __init__(self, array: Array) -> None:
        super().__init__(array.nbytes)
        self.array = array


class Term(Fact):
    """What a graph's value stands for while it is lowered: a tensor, a packed weight, or work that is still to do."""

    order: Order


def is_plain(dtype: DType) -> bool:
    """Whether kernels can at least move elements of this type."""
    return dtype.isbuiltin != 2 and dtype.kind in "biuf" and dtype.itemsize <= 8 and dtype.isnative


def has_known_sizes(fact: Fact) -> bool:
    """Whether the sizes follow from what a plan knows when it starts, and not from the data."""
    shape = fact.known_shape
    return shape is not None and not any(isinstance(dim, Expr) and dim.example is None for dim in shape)


def is_one(dim: Dim) -> bool:
    """Whether it is 1 in every run. It records no guard."""
    return type(dim) is int and dim == 1


def channels_last(rank: int) -> Order:
    """The order of an image whose axis 1 is innermost."""
    return (0, *range(2, rank), 1)


def _outermost_first(stride: Dim) -> tuple[int, bool]:
    """A key that sorts strides. Of two that tie, the symbolic one is larger in other runs."""
    return -abs(typical_of(stride)), isinstance(stride, int)


def dense_strides(shape: Shape, order: Order | None = None) -> Shape:
    """The strides of a contiguous tensor, by default in row-major order."""
    strides: list[Dim] = [0] * len(shape)
    step: Dim = 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step = step * shape[axis]
    return tuple(strides)


def merged_axes(shape: Shape, order: Sequence[int], *strides: Shape) -> tuple[list[Dim], ...]:
    """The fewest axes that walk several tensors in step: their sizes, and then each one's strides, innermost first."""
    sizes: list[Dim] = []
    merged: list[list[Dim]] = [[] for _ in strides]
    for axis in reversed(order):
        if is_one(shape[axis]):
            continue
        if sizes and all(identical(own[axis], steps[-1] * sizes[-1]) for own, steps in zip(strides, merged)):
            sizes[-1] = sizes[-1] * shape[axis]
        else:
            sizes.append(shape[axis])
            for own, steps in zip(strides, merged):
                steps.append(own[axis])
    return sizes, *merged


class Tensor(Term):
    """A strided view of a buffer. The offset and the strides count elements."""

    def __init__(
        self, buffer: Buffer, dtype: DType, shape: Shape, strides: Shape | None = None, offset: Dim = 0
    ) -> None:
        super().__init__(dtype, tuple(shape))
        self.buffer = buffer
        self.strides = dense_strides(shape) if strides is None else tuple(strides)
        self.offset = offset

    def view(self, shape: Sequence[Any], strides: Sequence[Any], offset: Dim = 0) -> Tensor:
        """Another view of the same buffer, which starts `offset` elements further on."""
        return Tensor(self.buffer, self.dtype, tuple(shape), tuple(strides), self.offset + offset)

    @property
    def order(self) -> Order:  # type: ignore[override]
        """Axes whose strides say nothing keep their places."""
        moving = [axis for axis, step in enumerate(self.strides) if typical_of(step) and not is_one(self.shape[axis])]
        by_stride = iter(sorted(moving, key=lambda axis: _outermost_first(self.strides[axis])))
        return tuple(next(by_stride) if axis in moving else axis for axis in range(self.ndim))

    def step_along(self, axes: Sequence[int]) -> Dim | None:
        """The one stride that walks these axes, outermost first, if there is one. It is 0 for a single element."""
        _, strides = merged_axes(self.shape, axes, self.strides)
        return None if len(strides) > 1 else strides[0] if strides else 0

    def is_dense(self, axes: Sequence[int] | None = None) -> bool:
        """Whether the elements along these axes, by default all in their own order, are contiguous."""
        _, strides = merged_axes(self.shape, range(self.ndim) if axes is None else axes, self.strides)
        return not strides or (len(strides) == 1 and is_one(strides[0]))

    def permuted(self, axes: Sequence[int]) -> Tensor:
        """Like `numpy.transpose`. An axis that is left out stays at its first index."""
        return self.view([self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes])

    def sliced(self, axis: int, first: Dim, count: Dim, step: int = 1) -> Tensor:
        """The `count` indices from `first` on along one axis."""
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, strides[axis] * step
        return self.view(shape, strides, first * self.strides[axis])

    def element(self, index: int) -> Tensor:
        """One element of a contiguous tensor, as a scalar."""
        return self.view((), (), index)

    def broadcast_to(self, shape: Shape) -> Tensor:
        """Like `numpy.broadcast_to`."""
        added = len(shape) - self.ndim
        own = zip(self.shape, self.strides, shape[added:], strict=True)
        return self.view(shape, [0] * added + [0 if is_one(n) or n != wanted else step for n, step, wanted in own])

    def reshaped(self, shape: Shape) -> Tensor | None:
        """The same elements in another shape, if a view can do that."""
        strides: list[Dim] = [0] * len(shape)
        axes = [axis for axis, dim in enumerate(shape) if not is_one(dim)]
        sizes, steps = merged_axes(self.shape, range(self.ndim), self.strides)
        for index, (size, step) in enumerate(zip(sizes, steps)):
            is_last = index == len(sizes) - 1
            covered: list[Dim] = []
            while axes and (is_last or prod(map(typical_of, covered)) < typical_of(size)):
                strides[axes[-1]] = step * prod(covered)
                covered.append(shape[axes.pop()])
            if not is_last and prod(covered) != size:
                return None
        view = self.view(shape, strides)
        if self.constant is not None:
            view.known_content = self.constant.reshape([example_of(dim) for dim in shape])
        return view
