"""Operators that read a tensor's shape, or give its elements another one."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape, Undecided, identical, or_unknown, surely, unknown_dim
from pyort.graph.facts import Fact
from pyort.memory.element_types import INT64
from pyort.ops.inference import dimensions_array
from pyort.ops.operands import Array, Data, Integer
from pyort.ops.registry import op
from pyort.ops.rules import (
    Operand,
    broadcast_shapes,
    fixed_type,
    integers,
    integers_or_unknown,
    resolve_axes,
    resolve_axis,
    same_shape,
)


@op("Identity", shape=same_shape, content=True)
def identity(x: Data) -> Data:
    return x


@op(
    "Shape",
    dtype=fixed_type(INT64),
    shape=lambda x, *, start, end: (len(x.shape[start:end]),),
    content=lambda x, *, start, end: dimensions_array(x.shape[start:end]),
)
def shape_of(x: Array, *, start: int = 0, end: int | None = None) -> Array:
    return np.array(x.shape[start:end], INT64)


@op("Size", dtype=fixed_type(INT64), shape=lambda x: (), content=lambda x: x.size)
def size_of(x: Array) -> Array:
    return np.array(x.size, INT64)


def reshaped(x: Operand, shape: Operand | Sequence[int], allowzero: int = 0) -> Shape:
    requested = integers_or_unknown(shape)

    def resolve(axis: int, dim: Dim | None) -> Dim:
        if dim is None:
            raise Undecided
        if allowzero or (isinstance(dim, int) and dim):
            return dim
        # 0 copies the input's dimension, so if that is what was asked for, it doesn't matter whether it is 0.
        if (axis < x.ndim and identical(dim, x.shape[axis])) or dim != 0:
            return dim
        if axis >= x.ndim:
            raise InvalidArgument(f"the shape {requested} copies axis {axis} of an input of shape {list(x.shape)}")
        return x.shape[axis]

    dims = [or_unknown(lambda: resolve(axis, dim)) for axis, dim in enumerate(requested)]
    open_axes = [axis for axis, dim in enumerate(dims) if not surely(lambda: dim >= 0)]
    if any(not surely(lambda: dims[axis] < 0) for axis in open_axes):
        return tuple(unknown_dim() if axis in open_axes else dim for axis, dim in enumerate(dims))
    if len(open_axes) > 1 or any(surely(lambda: dims[axis] != -1) for axis in open_axes):
        raise InvalidArgument(f"a shape may have one -1 and no other negative dimension, and this one is {requested}")
    if open_axes:
        dims[open_axes[0]] = 1
        dims[open_axes[0]] = or_unknown(lambda: _remaining(x, dims, requested))
    if surely(lambda: prod(dims) != x.size):
        raise InvalidArgument(f"can't reshape an input of shape {list(x.shape)} to {requested}")
    return tuple(dims)


def _remaining(x: Operand, dims: list[Any], requested: list[Any]) -> Dim:
    if not surely(lambda: prod(dims) == 0):
        return x.size // prod(dims)
    # An empty tensor fits any size, so keep the one that it would have if it weren't empty.
    if x.size != 0:
        raise InvalidArgument(f"can't reshape an input of shape {list(x.shape)} to {requested}")
    return prod(dim for dim in x.shape if dim != 0) // prod(dim for dim in dims if dim != 0)


@op("Reshape", shape=reshaped, content=True)
def reshape_by_attribute(x: Array, *, shape: tuple[int, ...]) -> Array:
    return x.reshape(reshaped(x, shape))


@op("Reshape", since=5, shape=reshaped, content=True, shaped_by=("shape",))
def reshape(x: Array, shape: Integer, *, allowzero: int = 0) -> Array:
    return x.reshape(reshaped(x, shape, allowzero))


def flattened(x: Operand, axis: int) -> Shape:
    axis = axis if axis == x.ndim else resolve_axis(axis, x.ndim)
    return prod(x.shape[:axis]), prod(x.shape[axis:])


@op("Flatten", shape=flattened)
def flatten(x: Array, *, axis: int = 1) -> Array:
    return x.reshape(flattened(x, axis))


def squeezed(x: Operand, axes: Operand | Sequence[int] | None = None) -> Shape:
    named = [] if axes is None else integers(axes)
    if not named:
        return tuple(dim for dim in x.shape if dim != 1)
    dropped = {resolve_axis(axis, x.ndim) for axis in named}
    if any(surely(lambda: x.shape[axis] != 1) for axis in dropped):
        raise InvalidArgument(f"expected the size 1 on the axes {named}, got the shape {list(x.shape)}")
    return tuple(dim for axis, dim in enumerate(x.shape) if axis not in dropped)


@op("Squeeze", shape=squeezed, content=True)
def squeeze_by_attribute(x: Array, *, axes: tuple[int, ...] | None = None) -> Array:
    return x.reshape(squeezed(x, axes))


@op("Squeeze", since=13, shape=squeezed, content=True, shaped_by=("axes",))
def squeeze(x: Array, axes: Integer | None = None) -> Array:
    return x.reshape(squeezed(x, axes))


def unsqueezed(x: Operand, axes: Operand | Sequence[int]) -> Shape:
    named = integers(axes)
    dims: list[Dim] = list(x.shape)
    for axis in sorted(resolve_axes(named, x.ndim + len(named))):
        dims.insert(axis, 1)
    return tuple(dims)


@op("Unsqueeze", shape=unsqueezed, content=True)
def unsqueeze_by_attribute(x: Array, *, axes: tuple[int, ...]) -> Array:
    return x.reshape(unsqueezed(x, axes))


@op("Unsqueeze", since=13, shape=unsqueezed, content=True, shaped_by=("axes",))
def unsqueeze(x: Array, axes: Integer) -> Array:
    return x.reshape(unsqueezed(x, axes))


def permutation(rank: int, perm: Sequence[int] | None) -> tuple[int, ...]:
    if perm is None:
        return tuple(reversed(range(rank)))
    if sorted(perm) != list(range(rank)):
        raise InvalidArgument(f"expected a permutation of the input's {rank} axes, got {list(perm)}")
    return tuple(perm)


@op("Transpose", shape=lambda x, *, perm: tuple(x.shape[axis] for axis in permutation(x.ndim, perm)), content=True)
def transpose(x: Array, *, perm: tuple[int, ...] | None = None) -> Array:
    return x.transpose(permutation(x.ndim, perm))


def requested_shape(shape: Operand) -> Shape:
    """The elements of an input that gives a shape."""
    dims = [unknown_dim() if dim is None else dim for dim in integers_or_unknown(shape)]
    if any(surely(lambda: dim < 0) for dim in dims):
        raise InvalidArgument(f"a shape can't have negative dimensions, and this one is {dims}")
    return tuple(dims)


def expanded(x: Operand, shape: Operand) -> Shape:
    return broadcast_shapes(x.shape, requested_shape(shape))


@op("Expand", since=8, shape=expanded, content=True, shaped_by=("shape",))
def expand(x: Array, shape: Integer) -> Array:
    return np.broadcast_to(x, expanded(x, shape))


def _fill_type(shape: Fact, *, value: Array | None) -> Any:
    return np.dtype(np.float32) if value is None else value.dtype


@op(
    "ConstantOfShape",
    since=9,
    dtype=_fill_type,
    shape=lambda shape, *, value: requested_shape(shape),
    content=True,
    shaped_by=("shape",),
)
def constant_of_shape(shape: Integer, *, value: Array | None = None) -> Array:
    if value is not None and value.size != 1:
        raise InvalidArgument(f"expected one element in the attribute 'value', got {value.size}")
    return np.broadcast_to(np.float32(0) if value is None else value.reshape(()), requested_shape(shape))
