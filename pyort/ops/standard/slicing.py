"""Operators that cut evenly spaced elements out of a tensor. Their results are views."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape, Undecided, or_unknown, surely, unknown_dim
from pyort.ops.operands import Array, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, integers, integers_or_unknown, resolve_axes, resolve_axis

Integers: TypeAlias = Operand | Sequence[int]

_PAST_ANY_SIZE = 2**62
_INT32_MAX = 2**31 - 1


def with_dim(shape: Shape, axis: int, dim: Dim) -> Shape:
    return (*shape[:axis], dim, *shape[axis + 1 :])


def step_count(distance: Dim, step: Dim) -> Dim:
    """How many steps, of either sign, start before the distance is covered."""
    if step < 0:
        distance, step = -distance, -step
    return max((distance + step - 1) // step, 0)


def _clamped(index: Dim, size: Dim, lowest: int, highest: Dim) -> Dim:
    if isinstance(index, int) and abs(index) >= _PAST_ANY_SIZE:
        return highest if index > 0 else lowest
    if index < 0:
        return max(index + size, lowest)
    # On a tie `min` keeps its first argument, and the symbolic one serves more runs.
    return min(highest, index) if isinstance(index, int) and index else min(index, highest)


def _axis_range(size: Dim, start: Dim | None, end: Dim | None, step: Dim | None) -> tuple[Dim, Dim, Dim]:
    if start is None or end is None or step is None:
        raise Undecided
    if step == 0:
        raise InvalidArgument("a slice's step can't be 0")
    if step > 0:
        first, stop = _clamped(start, size, 0, size), _clamped(end, size, 0, size)
    elif size == 0:
        first = stop = 0
    else:
        # Converters write the largest integer for an open end whatever the direction, and ONNX Runtime reads it so.
        is_open = isinstance(end, int) and (end >= _PAST_ANY_SIZE or end == _INT32_MAX)
        first, stop = _clamped(start, size, 0, size - 1), -1 if is_open else _clamped(end, size, -1, size - 1)
    return first, step, step_count(stop - first, step)


def _bounds_by_axis(
    x: Operand, starts: Integers, ends: Integers, axes: Integers | None, steps: Integers | None
) -> dict[int, tuple[Any, Any, Any]]:
    firsts, stops = integers_or_unknown(starts), integers_or_unknown(ends)
    named = ([] if axes is None else integers(axes)) or list(range(len(firsts)))
    strides = ([] if steps is None else integers_or_unknown(steps)) or [1] * len(firsts)
    if not len(firsts) == len(stops) == len(named) == len(strides):
        lengths = [len(firsts), len(stops), len(named), len(strides)]
        raise InvalidArgument(f"expected starts, ends, axes and steps of one length, got the lengths {lengths}")
    return dict(zip(resolve_axes(named, x.ndim), zip(firsts, stops, strides, strict=True), strict=True))


def slice_ranges(
    x: Operand, starts: Integers, ends: Integers, axes: Integers | None = None, steps: Integers | None = None
) -> list[tuple[Dim, int, Dim]]:
    """The first index, the step and the number of elements, for every axis of `x`."""
    ranges: list[tuple[Dim, int, Dim]] = [(0, 1, size) for size in x.shape]
    for axis, bounds in _bounds_by_axis(x, starts, ends, axes, steps).items():
        first, step, count = _axis_range(x.shape[axis], *bounds)
        # A step that is never taken may be large enough to overflow a stride.
        is_never_taken = isinstance(step, int) and abs(step) >= _INT32_MAX and count <= 1
        ranges[axis] = first, 1 if is_never_taken else int(step), count
    return ranges


def sliced(
    x: Operand, starts: Integers, ends: Integers, axes: Integers | None = None, steps: Integers | None = None
) -> Shape:
    dims = list(x.shape)
    for axis, bounds in _bounds_by_axis(x, starts, ends, axes, steps).items():
        dims[axis] = or_unknown(lambda: _axis_range(x.shape[axis], *bounds)[2])
    return tuple(dims)


def _view(x: Array, ranges: list[tuple[Any, int, Any]]) -> Array:
    stops = [first + step * count for first, step, count in ranges]
    cuts = [slice(first, stop if stop >= 0 else None, step) for (first, step, _), stop in zip(ranges, stops)]
    return x[(*cuts, ...)]


@op("Slice", shape=sliced, content=True)
def slice_by_attributes(
    x: Array, *, starts: tuple[int, ...], ends: tuple[int, ...], axes: tuple[int, ...] | None = None
) -> Array:
    return _view(x, slice_ranges(x, starts, ends, axes))


@op("Slice", since=10, shape=sliced, content=True, shaped_by=("starts", "ends", "axes", "steps"))
def slice_by_inputs(
    x: Array, starts: Integer, ends: Integer, axes: Integer | None = None, steps: Integer | None = None
) -> Array:
    return _view(x, slice_ranges(x, starts, ends, axes, steps))


def split_sizes(
    x: Operand, split: Integers | None = None, *, axis: int, output_count: int, num_outputs: int | None = None
) -> list[Dim]:
    """The size of each output along the axis."""
    size = x.shape[resolve_axis(axis, x.ndim)]
    given = [] if split is None else integers_or_unknown(split)
    if given:
        # Opset 1 gives the sizes in the input's own type.
        sizes = [unknown_dim() if part is None else int(part) if isinstance(part, float) else part for part in given]
        if num_outputs is not None:
            raise InvalidArgument("expected either the input 'split' or the attribute 'num_outputs', got both")
        if len(sizes) != output_count:
            raise InvalidArgument(f"expected a size for each of the {output_count} outputs, got {sizes}")
        return checked_sizes(sizes, size)
    if num_outputs is None:
        if surely(lambda: size % output_count != 0):
            raise InvalidArgument(f"can't split an axis of size {size} into {output_count} equal parts")
        return [size // output_count] * output_count
    if num_outputs != output_count:
        raise InvalidArgument(f"'num_outputs' is {num_outputs}, and the node has {output_count} outputs")
    part = (size + num_outputs - 1) // num_outputs
    last = size - part * (num_outputs - 1)
    if surely(lambda: last < 0):
        raise InvalidArgument(f"can't split an axis of size {size} into {num_outputs - 1} parts of {part} and a rest")
    return [part] * (num_outputs - 1) + [last]


def checked_sizes(sizes: list[Any], total: Dim) -> list[Dim]:
    if any(surely(lambda: part < 0) for part in sizes) or surely(lambda: sum(sizes) != total):
        raise InvalidArgument(f"expected sizes that are not negative and add up to {total}, got {sizes}")
    return sizes


def parts_of(x: Array, sizes: Sequence[Any], axis: int) -> list[Array]:
    leading = (slice(None),) * resolve_axis(axis, x.ndim)
    parts, start = [], 0
    for size in sizes:
        parts.append(x[(*leading, slice(start, start + size))])
        start += size
    return parts


def _split_shapes(x: Operand, sizes: Integers | None = None, *, split: Integers | None = None, **rest: Any) -> Any:
    axis = resolve_axis(rest["axis"], x.ndim)
    return [with_dim(x.shape, axis, size) for size in split_sizes(x, split if sizes is None else sizes, **rest)]


@op("Split", shape=_split_shapes, shaped_by=("sizes",))
def split_by_attribute(
    x: Array, sizes: Array | None = None, *, axis: int = 0, split: tuple[int, ...] | None = None, output_count: int
) -> tuple[Array, ...]:
    given = split if sizes is None else sizes
    return tuple(parts_of(x, split_sizes(x, given, axis=axis, output_count=output_count), axis))


@op("Split", since=13, shape=_split_shapes, shaped_by=("split",))
def split_by_input(
    x: Array, split: Integer | None = None, *, axis: int = 0, num_outputs: int | None = None, output_count: int
) -> tuple[Array, ...]:
    sizes = split_sizes(x, split, axis=axis, output_count=output_count, num_outputs=num_outputs)
    return tuple(parts_of(x, sizes, axis))
