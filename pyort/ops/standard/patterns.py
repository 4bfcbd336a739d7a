"""Operators that make regular patterns: progressions, diagonals, triangles and one-hot rows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape, or_unknown, surely
from pyort.graph.facts import Fact
from pyort.memory.element_types import INT64, STRING, DType, dtype_of
from pyort.ops.inference import dimensions_array
from pyort.ops.operands import Array, Integer, Numeric
from pyort.ops.registry import op
from pyort.ops.rules import Operand, common_type, require_rank, resolve_axis, type_of_input
from pyort.ops.standard.slicing import step_count


def only_element(x: Operand, what: str) -> Any:
    """The Python number, or the dimension, in an input that must hold exactly one."""
    if surely(lambda: x.size != 1):
        raise InvalidArgument(f"expected one element in {what}, got the shape {list(x.shape)}")
    return x.item()


def zero_of(dtype: DType) -> Array:
    return np.array("", STRING) if dtype == STRING else np.zeros((), dtype)


def _range_arguments(start: Operand, limit: Operand, delta: Operand) -> tuple[Any, Any, Any]:
    return only_element(start, "'start'"), only_element(limit, "'limit'"), only_element(delta, "'delta'")


def range_length(start: Operand, limit: Operand, delta: Operand) -> Dim:
    first, stop, step = _range_arguments(start, limit, delta)
    if step == 0:
        raise InvalidArgument("'delta' can't be 0")
    if not isinstance(step, float):
        return step_count(stop - first, step)
    steps = (stop - first) / step
    if not steps < 2**63:
        raise InvalidArgument(f"the range from {first} to {stop} in steps of {step} has no length that can be held")
    return math.ceil(max(steps, 0))


def _range_dimensions(start: Fact, limit: Fact, delta: Fact, **_: Any) -> Array:
    first, _stop, step = _range_arguments(start, limit, delta)
    return dimensions_array([first + index * step for index in range(range_length(start, limit, delta))])


@op(
    "Range",
    since=11,
    dtype=common_type,
    shape=lambda start, limit, delta, **_: (or_unknown(lambda: range_length(start, limit, delta)),),
    content=_range_dimensions,
    shaped_by=("start", "limit", "delta"),
)
def progression(start: Numeric, limit: Numeric, delta: Numeric, *, stash_type: int = 1) -> Array:
    """Each element is computed on its own in 64 bits, which is at least as precise as any `stash_type` asks."""
    first, _, step = _range_arguments(start, limit, delta)
    elements = np.empty(range_length(start, limit, delta), np.float64 if isinstance(step, float) else INT64)
    np.multiply(np.arange(elements.size), step, out=elements)
    elements += first
    return elements.astype(start.dtype, copy=False)


def _eye_type(x: Operand, *, dtype: int | None, **_: Any) -> DType:
    return x.dtype if dtype is None else dtype_of(dtype)


def _eye_shape(x: Operand, **_: Any) -> Shape:
    require_rank(x, 2, "an input")
    return x.shape


@op("EyeLike", since=9, dtype=_eye_type, shape=_eye_shape)
def eye_like(x: Array, *, dtype: int | None = None, k: int = 0) -> Array:
    rows, columns = _eye_shape(x)
    return np.eye(rows, columns, min(max(k, -rows), columns), _eye_type(x, dtype=dtype))


def _matrices_shape(x: Operand, *_: Any, **__: Any) -> Shape:
    if x.ndim < 2:
        raise InvalidArgument(f"expected an input of rank 2 or more, got the shape {list(x.shape)}")
    return x.shape


@op("Trilu", since=14, shape=_matrices_shape)
def triangle(x: Array, k: Integer | None = None, *, upper: int = 1) -> Array:
    rows, columns = _matrices_shape(x)[-2:]
    if not x.size:
        return x
    offset = 0 if k is None else min(max(only_element(k, "'k'"), -rows), columns)
    diagonal = np.arange(rows).reshape(-1, 1) + offset
    kept = np.arange(columns) >= diagonal if upper else np.arange(columns) <= diagonal
    return np.where(kept, x, zero_of(x.dtype))


def _class_count(depth: Operand) -> Dim:
    count = only_element(depth, "'depth'")
    if count < 1 or (isinstance(count, float) and not count < 2**63):
        raise InvalidArgument(f"expected a 'depth' of 1 or more, got {count}")
    return int(count) if isinstance(count, float) else count


def _one_hot_shape(indices: Operand, depth: Operand, values: Operand, *, axis: int) -> Shape:
    if surely(lambda: values.shape != (2,)):
        raise InvalidArgument(f"expected 'values' to be [off, on], got the shape {list(values.shape)}")
    axis = resolve_axis(axis, indices.ndim + 1)
    return (*indices.shape[:axis], or_unknown(lambda: _class_count(depth)), *indices.shape[axis:])


@op("OneHot", since=9, dtype=type_of_input("values"), shape=_one_hot_shape, shaped_by=("depth",))
def one_hot(indices: Numeric, depth: Numeric, values: Array, *, axis: int = -1) -> Array:
    y = np.empty(_one_hot_shape(indices, depth, values, axis=axis), values.dtype)
    y[...] = values[:1].reshape(())
    count: int = y.shape[axis]
    flat = indices.reshape(-1)
    flat = flat if flat.dtype.kind in "iu" else np.trunc(flat.astype(np.float64))
    hits = np.flatnonzero((flat >= -count) & (flat < count))
    if hits.size:
        rows = np.unravel_index(hits, (1, *indices.shape))  # the extra axis gives a scalar a position too
        np.moveaxis(y, axis, -1)[None][(*rows, flat[hits].astype(np.intp))] = values[1:]
    return y
