"""Operators whose result has as many elements as the data selects.

A kernel counts, the plan reads the count and makes room, and further kernels fill the result. Only results can have a
size that a kernel has counted, so anything else has room for the most that there can be.
"""

from __future__ import annotations

from math import prod
from typing import Any

from pyort.graph.dims import Dim, minimum
from pyort.kernels._native import lib
from pyort.memory.element_types import INT64
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.rules import resolve_axis
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder, all_axes
from pyort.plan.lower.operators.gathering import Gathered, lookup_of_slices
from pyort.plan.lower.operators.ranking import key_type_for, ranking_of
from pyort.plan.select.registry import ANY_NUMBER, Declined, lowering


def _nonzero_count(plan: Builder, x: Term) -> tuple[Dim, dict[str, Any]]:
    """Gives the number of elements that are not zero, and the arguments with which `nonzero` lists them."""
    elements = {"x": plan.dense(x), "count": x.size, "item_size": x.dtype.itemsize, "is_float": x.dtype.kind == "f"}
    total = plan.allocate(INT64, ())
    plan.call("count_nonzero", out=total, **elements)
    found = plan.read(total, never_negative=True)
    return found, elements | {"rank": x.ndim, "found": found, "sizes": all_axes(x.shape[::-1])}


@lowering("NonZero", cases=ANY_NUMBER, counts=True)
def nonzero(plan: Builder, x: Term) -> Tensor:
    found, arguments = _nonzero_count(plan, x)
    indices = plan.allocate(INT64, (x.ndim, found))
    plan.call("nonzero", out=indices, **arguments)
    return indices


def _with_axis(plan: Builder, x: Term, axis: int | None) -> tuple[Tensor, int]:
    """Without an axis, an operator works on the flattened input."""
    return (plan.reshape(x, (x.size,)), 0) if axis is None else (plan.tensor(x), resolve_axis(axis, x.ndim))


def _chosen(plan: Builder, x: Tensor, places: Tensor, axis: int) -> Tensor:
    """Gathers slices straight into row-major order, as a result must lie."""
    slices = Gathered(plan, lookup_of_slices(plan, x, places, axis)._replace(order=tuple(range(x.ndim))))
    return plan.tensor(slices)


@lowering("Compress", cases=ANY_NUMBER, counts=True)
def compress(plan: Builder, x: Term, condition: Term, *, axis: int | None) -> Tensor:
    """A condition counts only as far as the axis reaches."""
    if condition.ndim != 1:
        raise Declined("its condition is not a vector")
    table, axis = _with_axis(plan, x, axis)
    length = minimum(condition.shape[0], table.shape[axis])
    found, arguments = _nonzero_count(plan, plan.tensor(condition).sliced(0, 0, length))
    places = plan.allocate(INT64, (length,)).sliced(0, 0, minimum(found, length))
    plan.call("nonzero", out=places, **arguments)
    return _chosen(plan, table, places, axis)


def _distinct(plan: Builder, x: Term, axis: int | None, *, sorts: bool) -> list[Tensor]:
    """Gives the distinct slices, where each first appears, which of them each slice is, and how often each appears."""
    table, axis = _with_axis(plan, x, axis)
    length, others = table.shape[axis], [own for own in range(table.ndim) if own != axis]
    lists = plan.allocate(INT64, (3 * length + 1,))
    plan.call(
        "unique",
        x=plan.dense(table, (axis, *others)),
        out=lists,
        scratch=plan.allocate(key_type_for(x, length), (8, length + lib.KEY_SLACK)),
        length=length,
        width=prod(table.shape[own] for own in others),
        sorts=sorts,
        ranking=ranking_of(x),
    )
    found = minimum(plan.read(lists.sliced(0, 3 * length, 1), never_negative=True), length)
    firsts, inverse, counts = (lists.sliced(0, at * length, size) for at, size in enumerate((found, length, found)))
    return [_chosen(plan, table, firsts, axis), firsts, inverse, counts]


@lowering("Unique", cases=ANY_NUMBER, counts=True)
def unique(plan: Builder, x: Term, *, axis: int | None, sorted: int) -> list[Tensor]:
    return _distinct(plan, x, axis, sorts=bool(sorted))


@lowering("Unique", domain=MICROSOFT, cases=ANY_NUMBER, counts=True)
def unique_in_order(plan: Builder, x: Term) -> list[Tensor]:
    if x.ndim != 1:
        raise Declined("its input is not a vector")
    values, _, inverse, counts = _distinct(plan, x, None, sorts=False)
    return [values, inverse, counts]
