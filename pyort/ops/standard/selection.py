"""Operators that choose elements by their values."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape, or_unknown, surely, unknown_dim
from pyort.memory.element_types import INT64, DType
from pyort.ops.operands import Array, Boolean, Integer, Numeric
from pyort.ops.registry import op
from pyort.ops.rules import Operand, fixed_type, require_rank, resolve_axis
from pyort.ops.standard.patterns import only_element, zero_of
from pyort.ops.standard.slicing import with_dim


def _shape_with_choice(x: Operand, axis: int | None, count: Dim) -> Shape:
    return (count,) if axis is None else with_dim(x.shape, resolve_axis(axis, x.ndim), count)


@op("Compress", since=9, shape=lambda x, condition, *, axis: _shape_with_choice(x, axis, unknown_dim()))
def compress(x: Array, condition: Boolean, *, axis: int | None = None) -> Array:
    require_rank(condition, 1, "a condition")
    x, axis = (x.reshape(-1), 0) if axis is None else (x, resolve_axis(axis, x.ndim))
    return x.take(np.flatnonzero(condition[: x.shape[axis]]), axis)


@op("NonZero", since=9, dtype=fixed_type(INT64), shape=lambda x: (x.ndim, unknown_dim()))
def nonzero(x: Array) -> Array:
    return np.ascontiguousarray(np.argwhere(x != zero_of(x.dtype)).T, INT64)


def _top_count(x: Operand, k: Operand | int, axis: int) -> Dim:
    count, size = k if isinstance(k, int) else only_element(k, "'k'"), x.shape[resolve_axis(axis, x.ndim)]
    if surely(lambda: count < 0) or surely(lambda: count > size):
        raise InvalidArgument(f"expected k from 0 to {size}, the size of axis {axis}, got {count}")
    return count


def _top_shape(x: Operand, k: Operand | int, *, axis: int, **_: Any) -> Shape:
    return _shape_with_choice(x, axis, or_unknown(lambda: _top_count(x, k, axis)))


def _values_and_indices(x: Operand, *_: Any, **__: Any) -> list[DType]:
    return [x.dtype, INT64, INT64, INT64]


def _best_columns(rows: Array, count: int, largest: int) -> Array:
    """Where each row's best elements are, in the row's order. A NaN is the largest, and the first of equals wins."""
    rank = rows.shape[1] - count if largest else count - 1
    worst = np.partition(rows, rank)[:, rank : rank + 1]
    is_nan, worst_is_nan = rows != rows, worst != worst
    better = (rows > worst) | (is_nan & ~worst_is_nan) if largest else (rows < worst) | (worst_is_nan & ~is_nan)
    tied = (rows == worst) | (is_nan & worst_is_nan)
    room = count - np.count_nonzero(better, axis=1, keepdims=True)
    if np.count_nonzero(tied) > room.sum():
        tied &= tied.cumsum(axis=1) <= room
    return np.flatnonzero(better | tied).reshape(-1, count) % rows.shape[1]


@op("TopK", since=10, dtype=_values_and_indices, shape=_top_shape, shaped_by=("k",), widen=True)
def top_k(x: Numeric, k: Integer, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Array, Array]:
    """The result is always sorted, which `sorted=0` allows."""
    shape = _top_shape(x, k, axis=axis)
    if not prod(shape):
        return np.empty(shape, x.dtype), np.empty(shape, INT64)
    moved = np.moveaxis(x, axis, -1)
    rows = moved.reshape(-1, moved.shape[-1])
    # Sorting the reversed row and reversing the result gives a descending order in which equals keep theirs.
    direction = slice(None, None, -1 if largest else 1)
    columns = _best_columns(rows, shape[axis], largest)[:, direction]
    order = np.argsort(np.take_along_axis(rows, columns, 1), kind="stable")[:, direction]
    indices = np.take_along_axis(columns, order, 1).reshape(*moved.shape[:-1], -1)
    return np.moveaxis(np.take_along_axis(moved, indices, -1), -1, axis), np.moveaxis(indices, -1, axis)


@op("TopK", dtype=_values_and_indices, shape=_top_shape, widen=True)
def top_k_by_attribute(x: Numeric, *, k: int, axis: int = -1) -> tuple[Array, Array]:
    return top_k(x, np.array(k), axis=axis)


def _unique_shapes(x: Operand, *, axis: int | None, **_: Any) -> list[Shape]:
    count = unknown_dim()
    total = or_unknown(lambda: x.size if axis is None else x.shape[resolve_axis(axis, x.ndim)])
    return [_shape_with_choice(x, axis, count), (count,), (total,), (count,)]


@op("Unique", since=11, dtype=_values_and_indices, shape=_unique_shapes, widen=True)
def unique(x: Array, *, axis: int | None = None, sorted: int = 1) -> tuple[Array, Array, Array, Array]:
    if axis is None:
        x = keys = x.reshape(-1)
    else:
        slices = np.moveaxis(x, resolve_axis(axis, x.ndim), 0)
        # Slices are compared by their elements' ranks, which exist for strings and for NaN as well.
        ranks = np.unique(slices.reshape(-1), return_inverse=True)[1]
        keys = np.zeros(len(slices), INT64)
        if ranks.size:
            keys = np.unique(ranks.reshape(len(slices), -1), return_inverse=True, axis=0)[1].reshape(-1)
    _, firsts, inverse, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    if not sorted:
        order = np.argsort(firsts)
        firsts, inverse, counts = firsts[order], np.argsort(order)[inverse], counts[order]
    return x.take(firsts, axis), firsts, inverse, counts
