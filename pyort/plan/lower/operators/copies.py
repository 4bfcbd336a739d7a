"""Operators that move elements. Where they can, they have each part computed straight into its place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyort.graph.dims import Dim, identical, maximum, typical_of
from pyort.kernels._native import lib
from pyort.memory.element_types import INT64
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.rules import integers, resolve_axis
from pyort.ops.standard.padding import centering_widths, pad_widths
from pyort.ops.standard.slicing import with_dim
from pyort.plan.ir.terms import Order, Tensor, Term, is_one, merged_axes
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import is_always_empty
from pyort.plan.lower.operators.arithmetic import in_own_type
from pyort.plan.lower.operators.gathering import taken
from pyort.plan.lower.operators.ranges import counted, scalar
from pyort.plan.select.registry import ANY_NUMBER, Declined, lowering


@lowering("Concat", cases=ANY_NUMBER, takes_empty=True)
def concat(plan: Builder, *parts: Term, axis: int) -> Tensor:
    """Has each part written into its place. The result takes the layout of the largest part."""
    axis = resolve_axis(axis, len(plan.shape))
    out = plan.allocate(parts[0].dtype, plan.shape, max(parts, key=lambda part: typical_of(part.size)).order)
    start: Dim = 0
    for part in parts:
        place = out.sliced(axis, start, part.shape[axis])
        # A part with nothing along the axis may have any other sizes.
        if not is_always_empty(part) and part.shape == place.shape:
            plan.write(part, place)
        start += part.shape[axis]
    return out


def padded(
    plan: Builder,
    x: Term,
    widths: Sequence[tuple[Dim, Dim]],
    order: Order,
    mode: str = "constant",
    fill: Term | None = None,
    slack: int = 0,
) -> Tensor:
    """Gives `x` in the layout `order`, with (before, after) more elements on each axis.

    No width may be negative, nor reflect or wrap more elements than the axis has.
    """
    out = plan.allocate(x.dtype, tuple(size + sum(pair) for size, pair in zip(x.shape, widths)), order, slack)
    fill = plan.reshape(fill, ()) if fill else plan.constant(np.zeros((), x.dtype))

    def region(grown: Sequence[int]) -> Tensor:
        """Gives the part of the result that is complete once these axes are padded."""
        view = out
        for axis, (before, _) in enumerate(widths):
            view = view if axis in grown else view.sliced(axis, before, x.shape[axis])
        return view

    plan.write(x, region(()))
    for index in reversed(range(x.ndim)):
        axis, band = order[index], region(order[index:])
        (before, after), size = widths[axis], x.shape[axis]
        # For each mode and side, these are the first position that is repeated and the step to the next one.
        sources = {
            "edge": ((before, 0), (before + size - 1, 0)),
            "reflect": ((2 * before, -1), (before + size - 2, -1)),
            "wrap": ((size, 1), (before, 1)),
        }
        for side, (start, count) in enumerate(((0, before), (before + size, after))):
            if identical(count, 0):
                continue
            source = (
                fill if mode == "constant" else band.sliced(axis, sources[mode][side][0], count, sources[mode][side][1])
            )
            plan.write(source, band.sliced(axis, start, count))
    return out


def _repeated_far(plan: Builder, x: Term, axis: int, before: Dim, after: Dim, mode: str) -> Tensor:
    """Reflects or wraps an axis by more than its size, by gathering at the positions that the mode repeats."""
    size = x.shape[axis]
    period = maximum(2 * size - 2, 1) if mode == "reflect" else size
    count, divisor = before + size + after, scalar(plan, period)
    sources: Term = in_own_type(plan, lib.OP_MOD, counted(plan, INT64, count, -before), divisor)
    if mode == "reflect":
        sources = in_own_type(plan, lib.OP_MIN, sources, in_own_type(plan, lib.OP_SUB, divisor, sources))
    return taken(plan, x, sources, axis)


def _cropped_and_padded(
    plan: Builder, x: Term, widths: Sequence[tuple[Dim, Dim]], mode: str = "constant", fill: Term | None = None
) -> Term:
    """Crops by the negative widths, and then pads by the others."""
    for axis, (before, after) in enumerate(widths):
        if before < 0 or after < 0:
            x = plan.tensor(x).sliced(axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
    if not all(dim >= (0 if mode == "constant" else 1) for dim in x.shape):
        raise Declined("it crops more than there is, or has no elements to repeat")
    widths = [(max(before, 0), max(after, 0)) for before, after in widths]
    for axis, (before, after) in enumerate(widths if mode in ("reflect", "wrap") else ()):
        if any(width > x.shape[axis] - (mode == "reflect") for width in (before, after)):
            x, widths[axis] = _repeated_far(plan, x, axis, before, after, mode), (0, 0)
    return x if all(identical(sum(pair), 0) for pair in widths) else padded(plan, x, widths, x.order, mode, fill)


@lowering("Pad", domain=MICROSOFT, cases=ANY_NUMBER, takes_empty=True)
@lowering("Pad", cases=ANY_NUMBER, takes_empty=True)
def pad(
    plan: Builder,
    x: Term,
    pads: Any = None,
    fill: Term | None = None,
    axes: Term | None = None,
    *,
    mode: str,
    **old: Any,
) -> Term:
    """`old` has the attributes of early opsets."""
    widths = pad_widths(x, pads or old.get("pads") or old.get("paddings") or (), axes)
    if "value" in old:
        fill = plan.constant(np.array(old["value"]).astype(x.dtype))
    elif mode != "constant" or (fill and is_always_empty(fill)):
        fill = None
    if fill and (fill.size != 1 or fill.dtype != x.dtype):
        raise Declined("its constant is not one element of the input's type")
    return _cropped_and_padded(plan, x, widths, mode, fill)


@lowering("CenterCropPad", cases=ANY_NUMBER, takes_empty=True)
def center_crop_pad(plan: Builder, x: Term, shape: Term, *, axes: tuple[int, ...] | None) -> Term:
    return _cropped_and_padded(plan, x, centering_widths(x, shape, axes))


def _tiled(plan: Builder, x: Tensor, counts: Sequence[Dim]) -> Tensor:
    """Reshapes a view that has an axis of stride 0 before each of the input's axes."""
    shape = [dim for pair in zip(counts, x.shape) for dim in pair]
    repeated = x.view(shape, [step for own in x.strides for step in (0, own)])
    axis_count = len(merged_axes(repeated.shape, range(repeated.ndim), repeated.strides)[0])
    if axis_count <= lib.MAX_AXES:
        return plan.reshape(repeated, tuple(count * size for count, size in zip(counts, x.shape)))
    # No kernel walks that many axes, so the innermost repetition is made first.
    last = max(axis for axis, count in enumerate(counts) if not is_one(count))
    inner = plan.allocate(x.dtype, with_dim(x.shape, last, counts[last] * x.shape[last]))
    split = (*x.shape[:last], counts[last], *x.shape[last:])
    plan.write(plan.reshape(plan.dense(x), with_dim(split, last, 1)), plan.reshape(inner, split))
    return _tiled(plan, inner, with_dim(tuple(counts), last, 1))


@lowering("Tile", cases=ANY_NUMBER, takes_empty=True)
def tile(plan: Builder, x: Term, repeats: Term, axis: Term | None = None) -> Tensor:
    """Opset 1 has one count and its axis."""
    if is_always_empty(plan.results[0]):
        return plan.allocate(x.dtype, plan.shape)
    counts = with_dim((1,) * x.ndim, resolve_axis(int(axis.item()), x.ndim), int(repeats.item())) if axis else None
    return _tiled(plan, plan.tensor(x), counts or integers(repeats))
