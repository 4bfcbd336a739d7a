"""What stands for an operator on a sequence that is never built. `pyort.optimize.sequences` makes these nodes."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.graph.dims import Dim, Shape, identical, minimum, or_unknown
from pyort.graph.ir import INTERNAL_DOMAIN
from pyort.memory.element_types import INT64
from pyort.ops.inference import dimensions_array
from pyort.ops.operands import Array, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, fixed_type, integers, resolve_axis
from pyort.ops.standard.sequences import drops_axis, index_in_sequence, part_size, require_items
from pyort.ops.standard.slicing import checked_sizes, parts_of, with_dim


def part_count(x: Operand, split: Operand | None = None, *, axis: int, **_: Any) -> Dim:
    """Gives the length of the sequence that SplitToSequence makes."""
    size = x.shape[resolve_axis(axis, x.ndim)]
    if split is not None and split.ndim:
        return len(checked_sizes(integers(split), size))
    return (size + part_size(split) - 1) // part_size(split)


def part_bounds(x: Operand, position: Operand, split: Operand | None, axis: int) -> tuple[Dim, Dim]:
    """Gives where one part of that sequence starts along the axis, and its size."""
    count, size = part_count(x, split, axis=axis), x.shape[axis]
    index = index_in_sequence(position, count, count - 1)
    if split is not None and split.ndim:
        return sum(integers(split)[:index]), integers(split)[index]
    step = part_size(split)
    return index * step, step if identical(size % step, 0) else minimum(step, size - index * step)


def _part_shape(x: Operand, position: Operand, split: Operand | None = None, *, axis: int, keepdims: int) -> Shape:
    axis = resolve_axis(axis, x.ndim)
    size = or_unknown(lambda: part_bounds(x, position, split, axis)[1])
    return (*x.shape[:axis], *x.shape[axis + 1 :]) if drops_axis(split, keepdims) else with_dim(x.shape, axis, size)


@op("SplitPart", domain=INTERNAL_DOMAIN, shape=_part_shape, shaped_by=("position", "split"))
def split_part(x: Array, position: Integer, split: Integer | None = None, *, axis: int, keepdims: int) -> Array:
    """SequenceAt of a SplitToSequence."""
    part = parts_of(x, part_bounds(x, position, split, axis), axis)[1]
    return part.squeeze(axis) if drops_axis(split, keepdims) else part


@op(
    "SplitCount",
    domain=INTERNAL_DOMAIN,
    dtype=fixed_type(INT64),
    shape=lambda *_, **__: (),
    content=lambda *inputs, **attributes: dimensions_array([part_count(*inputs, **attributes)]).reshape(()),
    shaped_by=("split",),
)
def split_count(x: Array, split: Integer | None = None, *, axis: int, keepdims: int) -> Array:
    """SequenceLength of a SplitToSequence."""
    return np.array(part_count(x, split, axis=axis), INT64)


def joining_order(rank: int, axis: int, new_axis: int) -> list[int]:
    """Gives the transposition that moves the first axis to the new one, or else in front of the one that it joins."""
    axes = list(range(1, rank))
    axes.insert(resolve_axis(axis, rank if new_axis else rank - 1), 0)
    return axes


def _joined_shape(rows: Operand, *, axis: int, new_axis: int) -> Shape:
    if new_axis:
        return tuple(rows.shape[own] for own in joining_order(rows.ndim, axis, new_axis))
    count, *shape = rows.shape
    axis = resolve_axis(axis, len(shape))
    return with_dim(tuple(shape), axis, count * shape[axis])


@op("JoinRows", domain=INTERNAL_DOMAIN, shape=_joined_shape)
def join_rows(rows: Array, *, axis: int, new_axis: int) -> Array:
    """ConcatFromSequence of the items that a Loop has collected along the first axis."""
    require_items(len(rows))
    return rows.transpose(joining_order(rows.ndim, axis, new_axis)).reshape(
        _joined_shape(rows, axis=axis, new_axis=new_axis)
    )
