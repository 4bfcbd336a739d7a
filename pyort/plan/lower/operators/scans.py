"""Operators that keep a running total along an axis."""

from __future__ import annotations

from math import prod

from pyort.graph.dims import Dim
from pyort.kernels._native import lib
from pyort.memory.element_types import name_of
from pyort.ops.rules import resolve_axis
from pyort.plan.ir.terms import Order, Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.select.registry import Declined, lowering


def around_axis(x: Term, axis: int, order: Order) -> dict[str, Dim]:
    """Gives the sizes [outer, length, inner] of a tensor that lies in this order, with `axis` in the middle."""
    place = order.index(axis)
    outer, inner = (prod(x.shape[own] for own in axes) for axes in (order[:place], order[place + 1 :]))
    return {"outer": outer, "length": x.shape[axis], "inner": inner}


@lowering("CumSum", "CumProd", cases="numbers of 32 or 64 bits")
def accumulate(plan: Builder, x: Term, axis: Term, *, exclusive: int, reverse: int) -> Tensor:
    """Floats are totalled in float64 and in order, so the bits are the definition's."""
    if x.dtype.itemsize < 4:
        raise Declined(f"its kernel doesn't take {name_of(x.dtype)}")
    order = x.order
    out = plan.allocate(x.dtype, x.shape, order)
    plan.call(
        "accumulate",
        x=plan.dense(x, order),
        out=out,
        item_size=x.dtype.itemsize,
        is_float=x.dtype.kind == "f",
        operation=lib.OP_ADD if plan.node.op_type == "CumSum" else lib.OP_MUL,
        is_exclusive=bool(exclusive),
        is_reversed=bool(reverse),
        **around_axis(x, resolve_axis(plan.pinned(axis.item()), x.ndim), order),
    )
    return out
