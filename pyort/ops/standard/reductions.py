"""Operators that combine the elements along axes, or accumulate them along one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, TypeAlias

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape, surely, unknown_dim
from pyort.graph.facts import Fact
from pyort.memory.element_types import BOOL, INT64, DType, is_floating, is_integer
from pyort.ops.operands import Array, Floating, Integer, Numeric
from pyort.ops.registry import op
from pyort.ops.rules import Operand, Rule, fixed_type, integers, integers_or_unknown, resolve_axis
from pyort.ops.standard.elementwise import dimensions_in, require_one_element

Axes: TypeAlias = tuple[int, ...]
Reduction: TypeAlias = Callable[[Array, Axes], Array]  # keeps the axes, and may give a wider type


def reduced_axes(x: Operand, axes: Operand | Sequence[int] | None, noop_with_empty_axes: int = 0) -> Axes:
    named = [] if axes is None else integers(axes)
    if not named:
        return () if noop_with_empty_axes else tuple(range(x.ndim))
    # As in PyTorch, whose exports rely on it, a scalar takes the axis 0 or -1.
    return tuple(sorted({resolve_axis(axis, max(x.ndim, 1)) for axis in named}))[: x.ndim]


def reduced_shape(
    x: Operand, axes: Operand | Sequence[int] | None = None, *, keepdims: int, noop_with_empty_axes: int = 0
) -> Shape:
    if isinstance(axes, Fact) and axes.constant is None:
        if not integers_or_unknown(axes):
            axes = None
        elif keepdims and axes.known_content is None:
            return tuple(unknown_dim() for _ in x.shape)
    reduced = reduced_axes(x, axes, noop_with_empty_axes)
    return tuple(1 if axis in reduced else dim for axis, dim in enumerate(x.shape) if keepdims or axis not in reduced)


def _reduction(
    name: str, *, axes_input_since: int = 18, operand: str = "Numeric", content: Rule | bool = False
) -> Callable[[Reduction], Reduction]:
    """Registers the operator twice: with its axes as an attribute, and as an input."""

    def register(combine: Reduction) -> Reduction:
        def by_input(x: Array, axes: Integer | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
            reduced = reduced_axes(x, axes, noop_with_empty_axes)
            result = np.asarray(combine(x, reduced), x.dtype)
            return result if keepdims else result.squeeze(reduced)

        def by_attribute(x: Array, *, axes: tuple[int, ...] | None = None, keepdims: int = 1) -> Any:
            return by_input(x, None if axes is None else np.array(axes, INT64), keepdims=keepdims)

        by_input.__annotations__["x"] = by_attribute.__annotations__["x"] = operand
        op(name, shape=reduced_shape, content=content, widen=True)(by_attribute)
        op(name, since=axes_input_since, shape=reduced_shape, shaped_by=("axes",), content=content, widen=True)(
            by_input
        )
        return combine

    return register


def _accumulator(dtype: DType) -> DType:
    """numpy adds pairwise only along contiguous memory, so float32 would drift on every other axis."""
    return np.dtype(np.float64) if is_floating(dtype) else dtype


@_reduction("ReduceSum", axes_input_since=13)
def sum_along(x: Array, axes: Axes) -> Array:
    return x.sum(axes, _accumulator(x.dtype), keepdims=True)


@_reduction("ReduceMean")
def mean_along(x: Array, axes: Axes) -> Array:
    count = prod(x.shape[axis] for axis in axes)
    if not is_integer(x.dtype):
        return sum_along(x, axes) / count
    # Dividing first keeps the sum from overflowing. The mean is truncated towards zero.
    count = max(count, 1)
    quotients, remainders = np.divmod(x.astype(np.uint64 if x.dtype.kind == "u" else INT64), count)
    carried, left = np.divmod(sum_along(remainders, axes), count)
    floor = sum_along(quotients, axes) + carried
    return floor + ((floor < 0) & (left != 0))


def _product_of_dimensions(x: Fact, axes: Any = None, *, keepdims: int, noop_with_empty_axes: int = 0) -> Array:
    reduced = reduced_axes(x, axes, noop_with_empty_axes)
    return np.prod(dimensions_in(x), reduced, keepdims=bool(keepdims), initial=1)


@_reduction("ReduceProd", content=_product_of_dimensions)
def product_along(x: Array, axes: Axes) -> Array:
    return x.prod(axes, _accumulator(x.dtype), keepdims=True)


def _extremes(dtype: DType) -> tuple[Any, Any]:
    if is_integer(dtype):
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype == BOOL else (-np.inf, np.inf)


@_reduction("ReduceMax", operand="Array")
def maximum_along(x: Array, axes: Axes) -> Array:
    return x.max(axes, keepdims=True, initial=_extremes(x.dtype)[0])


@_reduction("ReduceMin", operand="Array")
def minimum_along(x: Array, axes: Axes) -> Array:
    return x.min(axes, keepdims=True, initial=_extremes(x.dtype)[1])


@_reduction("ReduceSumSquare")
def sum_of_squares_along(x: Array, axes: Axes) -> Array:
    return sum_along(np.square(x, dtype=_accumulator(x.dtype)), axes)


@_reduction("ReduceL1")
def l1_norm_along(x: Array, axes: Axes) -> Array:
    return sum_along(np.abs(x), axes)


@_reduction("ReduceL2")
def l2_norm_along(x: Array, axes: Axes) -> Array:
    return np.sqrt(sum_along(np.square(x, dtype=np.float64), axes))


@_reduction("ReduceLogSum")
def log_of_sum_along(x: Array, axes: Axes) -> Array:
    return np.log(x.sum(axes, np.float64, keepdims=True))


@_reduction("ReduceLogSumExp")
def log_sum_exp_along(x: Array, axes: Axes) -> Array:
    x = x.astype(np.float64) if is_integer(x.dtype) else x
    largest = maximum_along(x, axes)
    shift = np.where(np.isfinite(largest), largest, 0)
    return log_of_sum_along(np.exp(x - shift), axes) + shift


def _position_shape(x: Operand, *, axis: int, keepdims: int, **_: Any) -> Shape:
    if surely(lambda: x.shape[resolve_axis(axis, x.ndim)] == 0 and prod(reduced_shape(x, [axis], keepdims=0)) != 0):
        raise InvalidArgument(f"expected elements to choose from on axis {axis}, got the shape {list(x.shape)}")
    return reduced_shape(x, [axis], keepdims=keepdims)


def _position(find: Callable[..., Array], x: Array, axis: int, keepdims: int, last: int) -> Array:
    shape = _position_shape(x, axis=axis, keepdims=keepdims)
    if x.size == 0:
        return np.zeros(shape, INT64)
    found = x.shape[axis] - 1 - find(np.flip(x, axis), axis) if last else find(x, axis)
    return np.asarray(found, INT64).reshape(shape)


@op("ArgMax", dtype=fixed_type(INT64), shape=_position_shape, widen=True)
def position_of_maximum(x: Numeric, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Array:
    return _position(np.argmax, x, axis, keepdims, select_last_index)


@op("ArgMin", dtype=fixed_type(INT64), shape=_position_shape, widen=True)
def position_of_minimum(x: Numeric, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Array:
    return _position(np.argmin, x, axis, keepdims, select_last_index)


def _accumulated_shape(x: Operand, axis: Operand, **_: Any) -> Shape:
    require_one_element(axis, "the axis")
    return x.shape


def _accumulate(combine: np.ufunc, x: Array, axis_input: Array, exclusive: int, reverse: int) -> Array:
    result = np.full(_accumulated_shape(x, axis_input), combine.identity, x.dtype)
    axis = resolve_axis(axis_input.item(), x.ndim)
    source, target = (np.moveaxis(array, axis, -1)[..., :: -1 if reverse else 1] for array in (x, result))
    if exclusive:
        source, target = source[..., :-1], target[..., 1:]
    target[...] = combine.accumulate(source, -1, _accumulator(x.dtype))
    return result


@op("CumSum", since=11, shape=_accumulated_shape, shaped_by=("axis",), widen=True)
def cumulative_sum(x: Numeric, axis: Integer, *, exclusive: int = 0, reverse: int = 0) -> Array:
    return _accumulate(np.add, x, axis, exclusive, reverse)


@op("CumProd", since=26, shape=_accumulated_shape, shaped_by=("axis",), widen=True)
def cumulative_product(x: Numeric, axis: Integer, *, exclusive: int = 0, reverse: int = 0) -> Array:
    return _accumulate(np.multiply, x, axis, exclusive, reverse)


def same_shape_with_axis(x: Operand, *, axis: int, **_: Any) -> Shape:
    resolve_axis(axis, x.ndim)
    return x.shape


@op("LogCumSumExp", since=29, shape=same_shape_with_axis, widen=True)
def cumulative_log_sum_exp(x: Floating, *, axis: int = 0) -> Array:
    return np.logaddexp.accumulate(x, resolve_axis(axis, x.ndim), np.float64).astype(x.dtype)
