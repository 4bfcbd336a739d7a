"""Operators whose result has as many elements as the data selects."""

from __future__ import annotations

from pyort.memory.element_types import INT64
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder, all_axes
from pyort.plan.select.registry import ANY_NUMBER, lowering


@lowering("NonZero", cases=ANY_NUMBER, counts=True)
def nonzero(plan: Builder, x: Term) -> Tensor:
    """One kernel counts, the plan reads the count and makes room, and a second kernel lists the indices."""
    elements = {"x": plan.dense(x), "count": x.size, "item_size": x.dtype.itemsize, "is_float": x.dtype.kind == "f"}
    total = plan.allocate(INT64, ())
    plan.call("count_nonzero", out=total, **elements)
    found = plan.read(total, never_negative=True)
    indices = plan.allocate(INT64, (x.ndim, found))
    plan.call("nonzero", out=indices, rank=x.ndim, found=found, sizes=all_axes(x.shape[::-1]), **elements)
    return indices
