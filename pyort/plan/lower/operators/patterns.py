"""Operators that make regular patterns: diagonals, triangles and one-hot rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.graph.dims import Dim, Shape
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, INT32, INT64
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.rules import resolve_axis
from pyort.ops.standard.slicing import with_dim
from pyort.plan.ir.terms import Tensor, Term, merged_axes
from pyort.plan.lower.builder import Builder, all_axes
from pyort.plan.lower.fused import apply
from pyort.plan.lower.operators.arithmetic import number, truth, where
from pyort.plan.lower.operators.gathering import lookup_of_elements, taken
from pyort.plan.lower.operators.ranges import scalar
from pyort.plan.lower.operators.scattering import scatter
from pyort.plan.select.registry import ANY_NUMBER, Declined, lowering, require_type

_BEYOND_ANY_DIAGONAL = 2**62
_SMALL_AREA = 1024  # The rows of such a matrix are so short that a mask is faster than copying parts of them.


def _band(plan: Builder, x: Tensor, lowest: Dim, highest: Dim) -> Tensor:
    """Keeps the elements of each matrix whose column minus their row is from `lowest` to `highest`."""
    out = plan.allocate(x.dtype, x.shape)
    batches = merged_axes(x.shape, range(x.ndim - 2), x.strides, out.strides)
    sizes, x_strides, strides = (
        [own[-1], own[-2], *rest] for own, rest in zip((x.shape, x.strides, out.strides), batches)
    )
    layout = {"sizes": all_axes(sizes), "x_strides": x_strides, "result_strides": strides}
    plan.call("band", x=x, out=out, item_size=x.dtype.itemsize, lowest=lowest, highest=highest, **layout)
    return out


@lowering("Trilu", domain=MICROSOFT, cases=ANY_NUMBER)
@lowering("Trilu", cases=ANY_NUMBER)
def triangle(plan: Builder, x: Term, k: Term | None = None, *, upper: int) -> Term:
    require_type((INT32, INT64), k)
    if k and k.size != 1:
        raise Declined("its diagonal is not one number")
    edge = plan.read(plan.tensor(k), never_negative=False) if k else 0
    area = x.shape[-2] * x.shape[-1]
    if x.dtype == FLOAT32 and isinstance(area, int) and isinstance(edge, int) and max(area, abs(edge)) <= _SMALL_AREA:
        kept = (np.triu if upper else np.tril)(np.ones(x.shape[-2:], FLOAT32), edge)
        return where(plan, plan.constant(kept), x, number(plan, 0))
    return _band(plan, plan.tensor(x), *((edge, _BEYOND_ANY_DIAGONAL) if upper else (-_BEYOND_ANY_DIAGONAL, edge)))


@lowering("EyeLike", cases=ANY_NUMBER)
def eye_like(plan: Builder, x: Term, *, k: int, **_: Any) -> Tensor:
    return _band(plan, plan.constant(np.ones((), plan.results[0].dtype)).broadcast_to(x.shape), k, k)


def marked(plan: Builder, background: Term, places: Tensor, marks: Term, axis: int, shape: Shape) -> Tensor:
    """Fills a tensor with one number, and marks some `places` in each line along an axis."""
    out = plan.write(background, plan.allocate(background.dtype, shape, places.order))
    return scatter(plan, lookup_of_elements(plan, out, places, axis, places.order), marks)


@lowering("OneHot", cases=ANY_NUMBER)
def one_hot(plan: Builder, indices: Term, depth: Term, values: Term, *, axis: int) -> Tensor:
    """An index that is out of range marks its line's first place with the value for "off"."""
    axis, pair = resolve_axis(axis, indices.ndim + 1), plan.tensor(values)
    count = plan.shape[axis]
    lines = plan.reshape(indices, with_dim(plan.shape, axis, 1))
    places = apply(plan, lib.OP_COPY, lines, dtype=INT64, register_type=INT64)
    lowest = scalar(plan, 0 if indices.dtype.kind == "u" else -count)
    bounds = truth(plan, lib.OP_LESS_OR_EQUAL, lowest, places), truth(plan, lib.OP_LESS, places, scalar(plan, count))
    is_on = plan.tensor(apply(plan, lib.OP_AND, *bounds, dtype=INT64, register_type=INT64))
    safe = plan.tensor(where(plan, is_on, places, scalar(plan, 0)))
    return marked(plan, pair.view((), ()), safe, taken(plan, pair, is_on, 0), axis, plan.shape)
