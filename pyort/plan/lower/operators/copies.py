"""Operators that move elements. Where they can, they have each part computed straight into its place."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from pyort.graph.dims import Dim, identical, typical_of
from pyort.memory.element_types import INT32, INT64, DType
from pyort.ops.rules import integers, resolve_axis
from pyort.ops.standard.padding import pad_widths
from pyort.plan.ir.terms import Order, Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.expression_code import ELEMENTS
from pyort.plan.lower.fused import is_always_empty
from pyort.plan.select.registry import ANY_NUMBER, Declined, lowering, require_type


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
    """Gives `x` in the layout `order`, with (before, after) more elements on each axis. No width may be negative."""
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
            if mode in ("reflect", "wrap") and count > size - (mode == "reflect"):
                raise Declined("it pads by more than the input's size")
            source = (
                fill if mode == "constant" else band.sliced(axis, sources[mode][side][0], count, sources[mode][side][1])
            )
            plan.write(source, band.sliced(axis, start, count))
    return out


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
    """Crops by the negative widths, and then pads by the others. `old` has the attributes of early opsets."""
    widths = pad_widths(x, pads or old.get("pads") or old.get("paddings") or (), axes)
    if "value" in old:
        fill = plan.constant(np.array(old["value"]).astype(x.dtype))
    if fill and (fill.size != 1 or fill.dtype != x.dtype):
        raise Declined("its constant is not one element of the input's type")
    for axis, (before, after) in enumerate(widths):
        if before < 0 or after < 0:
            x = plan.tensor(x).sliced(axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
    if not all(dim >= (0 if mode == "constant" else 1) for dim in x.shape):
        raise Declined("it crops more than there is, or has no elements to repeat")
    widths = [(max(before, 0), max(after, 0)) for before, after in widths]
    return x if all(identical(sum(pair), 0) for pair in widths) else padded(plan, x, widths, x.order, mode, fill)


@lowering("Tile", cases=ANY_NUMBER)
def tile(plan: Builder, x: Term, repeats: Term, axis: Term | None = None) -> Tensor:
    """Reshapes a view that has an axis of stride 0 before each of the input's axes."""
    if axis:
        raise Declined("its kernel doesn't take opset 1's form")
    source = plan.tensor(x)
    shape = [dim for pair in zip(integers(repeats), x.shape) for dim in pair]
    return plan.reshape(source.view(shape, [step for own in source.strides for step in (0, own)]), plan.shape)


def taken(plan: Builder, x: Term, indices: Term, axis: int) -> Tensor:
    """Gathers slices along an axis. The result keeps the input's order of axes."""
    order = x.order
    table, place, added = plan.dense(x, order), order.index(axis), indices.ndim - 1
    axes = [range(axis, axis + indices.ndim) if own == axis else [own + added * (own > axis)] for own in order]
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    out = plan.allocate(x.dtype, shape, tuple(own for group in axes for own in group))
    plan.call(
        "gather",
        table=table,
        indices=plan.dense(indices),
        out=out,
        index_element=ELEMENTS[indices.dtype],
        outer=prod(x.shape[own] for own in order[:place]),
        length=x.shape[axis],
        count=indices.size,
        slice_bytes=prod(x.shape[own] for own in order[place + 1 :]) * x.dtype.itemsize,
    )
    return out


@lowering("Gather", cases=ANY_NUMBER, takes_empty=True)
def gather(plan: Builder, x: Term, indices: Term, *, axis: int) -> Tensor:
    """Gives a view for one index that is known, and otherwise calls the kernel."""
    if is_always_empty(x):
        raise Declined("a tensor is empty")
    require_type((INT32, INT64), indices)
    axis = resolve_axis(axis, x.ndim)
    if indices.known_content is None or indices.size != 1:
        return taken(plan, x, indices, axis)
    index, size = indices.item(), x.shape[axis]
    if not -size <= index < size:
        raise Declined("its index is out of bounds")
    return plan.reshape(plan.tensor(x).sliced(axis, index + size if index < 0 else index, 1), plan.shape)


def counted(plan: Builder, dtype: DType, count: Dim, start: Dim = 0, step: Dim = 1) -> Tensor:
    """Has a kernel count from `start` in each run, in int32 or int64."""
    out = plan.allocate(dtype, (count,))
    plan.call("range", out=out, item_size=dtype.itemsize, start=start, step=step, count=count)
    return out


@lowering("Range", cases="integers that follow from shapes", takes_empty=True)
def progression(plan: Builder, start: Term, limit: Term, delta: Term, **_: Any) -> Tensor:
    require_type((INT32, INT64), start)
    return counted(plan, start.dtype, plan.shape[0], start.item(), delta.item())
