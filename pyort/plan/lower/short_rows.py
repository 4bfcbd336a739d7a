"""Lengthens the rows of elementwise work whose innermost axis is short, as that of coordinates is."""

from __future__ import annotations

from math import prod

from pyort.graph.dims import identical, typical_of
from pyort.plan.ir.terms import Tensor, Term, merged_axes
from pyort.plan.lower.builder import Builder

_LEAST_SIZE = 4096  # For fewer elements, another call costs more than the short rows do.
_LEAST_REUSE = 4


def with_longer_rows(plan: Builder, operands: list[Tensor], result: Term) -> list[Tensor]:
    """Repeats broadcast operands along a few inner axes, so that those merge, if the copies are small enough.

    The operands have been broadcast to the result's shape.
    """
    shape, order, lanes = result.shape, result.order, plan.kernels.lanes
    sizes = merged_axes(shape, order, *(x.strides for x in operands))[0]
    if len(sizes) < 2 or not isinstance(sizes[0], int) or sizes[0] >= lanes or typical_of(result.size) < _LEAST_SIZE:
        return operands
    inner: list[int] = []
    for axis in reversed(order):
        if not isinstance(shape[axis], int) or prod(shape[own] for own in inner) >= 4 * lanes:
            break
        inner.insert(0, axis)
    copies = {
        x: tuple(1 if axis not in inner and identical(x.strides[axis], 0) else dim for axis, dim in enumerate(shape))
        for x in operands
        if x.step_along(inner) is None
    }
    is_cheap = _LEAST_REUSE * sum(typical_of(prod(own)) for own in copies.values()) <= typical_of(result.size)
    if not is_cheap or prod(shape[axis] for axis in inner) < 2 * lanes:
        return operands
    return [plan.dense(x.view(copies[x], x.strides), order).broadcast_to(shape) if x in copies else x for x in operands]
