"""Operators that copy a tensor and write updates into the copy at given indices."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape, surely
from pyort.memory.element_types import INT64, DType, is_floating, is_integer, name_of
from pyort.ops.operands import Array, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, common_type, resolve_axis
from pyort.ops.standard.gathering import element_coordinates, elements_shape, slices_shape, tuple_coordinates
from pyort.ops.standard.slicing import with_dim

_REDUCTIONS: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def require_shape(x: Operand, shape: Shape, what: str) -> None:
    if x.ndim != len(shape) or any(surely(lambda: ours != theirs) for ours, theirs in zip(x.shape, shape)):
        raise InvalidArgument(f"expected {what} of shape {list(shape)}, got {list(x.shape)}")


def _check_reduction(reduction: str, dtype: DType) -> None:
    if reduction not in ("none", "mean", *_REDUCTIONS):
        raise InvalidArgument(f"expected the reduction none, add, mul, max, min or mean, got {reduction!r}")
    undefined = {"O": ("mul", "mean"), "b": ("mean",), "c": ("max", "min", "mean")}
    if reduction in undefined.get(dtype.kind, ()):
        raise InvalidArgument(f"the reduction {reduction!r} has no meaning for tensor({name_of(dtype)})")


def _group_means(values: Array, starts: Array) -> Array:
    sizes = np.diff(starts, append=len(values))
    divisors = sizes.astype(values.dtype).reshape(-1, 1)
    divisor_of_each = np.repeat(divisors, sizes, axis=0)
    # Dividing before adding keeps a sum from overflowing when its mean doesn't.
    if is_integer(values.dtype):
        quotients, remainders = np.divmod(values, divisor_of_each)
        return np.add.reduceat(quotients, starts) + np.add.reduceat(remainders, starts) // divisors
    means = np.add.reduceat(values, starts) / divisors
    return np.where(np.isfinite(means), means, np.add.reduceat(values / divisor_of_each, starts))


def _accumulator_type(dtype: DType) -> DType:
    if dtype.kind == "c" or is_floating(dtype):
        return np.dtype(np.complex128 if dtype.kind == "c" else np.float64)
    return INT64 if is_integer(dtype) and dtype.itemsize < 8 else dtype


def _scatter(data: Array, coordinates: tuple[Array, ...], grid: Shape, updates: Array, reduction: str) -> Array:
    """The coordinates broadcast to `grid`, and address the leading axes of the data."""
    _check_reduction(reduction, data.dtype)
    y = data.copy()
    if not updates.size:
        return y
    table = y.reshape(-1, prod(data.shape[len(coordinates) :]))
    rows: Array = np.zeros(grid, np.intp)
    for size, coordinate in zip(data.shape, coordinates):
        rows *= size
        rows += coordinate
    rows, updates = rows.reshape(-1), updates.reshape(rows.size, -1)
    if reduction == "none":
        table[rows] = updates
        return y
    # Each touched row forms a group: its own value first, and then its updates in their order.
    touched = np.unique(rows)
    rows = np.concatenate((touched, rows))
    order = np.argsort(rows, kind="stable")
    values = np.concatenate((table[touched], updates))[order].astype(_accumulator_type(data.dtype), copy=False)
    starts = np.searchsorted(rows[order], touched)
    if reduction == "mean":
        table[touched] = _group_means(values, starts)
    else:
        table[touched] = _REDUCTIONS[reduction].reduceat(values, starts, dtype=values.dtype)
    return y


def _updated_type(data: Any, indices: Any, updates: Any, **_: Any) -> DType:
    return common_type(data, updates)


def _shape_with_elements(data: Operand, indices: Operand, updates: Operand, *, axis: int, **_: Any) -> Shape:
    require_shape(updates, elements_shape(data, indices, axis=axis), "updates")
    return data.shape


@op("Scatter", since=9, shape=_shape_with_elements, dtype=_updated_type)
@op("ScatterElements", since=11, shape=_shape_with_elements, dtype=_updated_type)
def scatter_elements(data: Array, indices: Integer, updates: Array, *, axis: int = 0, reduction: str = "none") -> Array:
    _shape_with_elements(data, indices, updates, axis=axis)
    return _scatter(data, element_coordinates(data, indices, axis), indices.shape, updates, reduction)


def _shape_with_slices(data: Operand, indices: Operand, updates: Operand, **_: Any) -> Shape:
    require_shape(updates, slices_shape(data, indices, batch_dims=0), "updates")
    return data.shape


@op("ScatterND", since=11, shape=_shape_with_slices, dtype=_updated_type)
def scatter_slices(data: Array, indices: Integer, updates: Array, *, reduction: str = "none") -> Array:
    _shape_with_slices(data, indices, updates)
    return _scatter(data, tuple_coordinates(data, indices), indices.shape[:-1], updates, reduction)


def _cache_shape(
    past_cache: Operand, update: Operand, write_indices: Operand | None = None, *, axis: int, mode: str
) -> Shape:
    if mode not in ("linear", "circular"):
        raise InvalidArgument(f"expected the mode linear or circular, got {mode!r}")
    axis = resolve_axis(axis, past_cache.ndim)
    if axis == 0:
        raise InvalidArgument("the sequence axis can't be 0, which is the batch's")
    if update.ndim != past_cache.ndim or surely(lambda: update.shape[axis] > past_cache.shape[axis]):
        raise InvalidArgument(f"an update of shape {list(update.shape)} doesn't fit a cache {list(past_cache.shape)}")
    require_shape(update, with_dim(past_cache.shape, axis, update.shape[axis]), "an update")
    if write_indices is not None:
        require_shape(write_indices, past_cache.shape[:1], "write indices")
    return past_cache.shape


@op("TensorScatter", since=24, shape=_cache_shape, dtype=lambda cache, update, *_, **__: common_type(cache, update))
def update_cache(
    past_cache: Array, update: Array, write_indices: Integer | None = None, *, axis: int = -2, mode: str = "linear"
) -> Array:
    capacity = _cache_shape(past_cache, update, write_indices, axis=axis, mode=mode)[axis]
    batch, length = len(update), update.shape[axis]
    starts = np.zeros(batch, INT64) if write_indices is None else write_indices.astype(INT64)
    if mode == "linear" and ((starts < 0) | (starts > capacity - length)).any():
        raise InvalidArgument(f"expected write indices from 0 to {capacity - length}, got {starts.tolist()}")
    present = past_cache.copy()
    if update.size:
        positions = (starts.reshape(-1, 1) % capacity + np.arange(length)) % capacity
        np.moveaxis(present, axis, 1)[np.arange(batch).reshape(-1, 1), positions] = np.moveaxis(update, axis, 1)
    return present
