"""The views that stand for operators on sequences. Their definitions are imported only for a model that has them."""

from __future__ import annotations

from pyort.graph.ir import INTERNAL_DOMAIN
from pyort.ops.rules import resolve_axis
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.select.registry import ANY_NUMBER, Declined, lowering


@lowering("SplitPart", domain=INTERNAL_DOMAIN, cases=ANY_NUMBER, takes_empty=True)
def split_part(
    plan: Builder, x: Term, position: Term, split: Term | None = None, *, axis: int, keepdims: int
) -> Tensor:
    from pyort.ops.fused.sequence_parts import part_bounds

    axis = resolve_axis(axis, x.ndim)
    part = plan.tensor(x).sliced(axis, *part_bounds(x, position, split, axis))
    return part if len(plan.shape) == x.ndim else part.permuted([own for own in range(x.ndim) if own != axis])


@lowering("JoinRows", domain=INTERNAL_DOMAIN, cases=ANY_NUMBER, takes_empty=True)
def join_rows(plan: Builder, rows: Term, *, axis: int, new_axis: int) -> Tensor:
    from pyort.ops.fused.sequence_parts import joining_order

    if rows.shape[0] == 0:
        raise Declined("there is nothing to join")
    return plan.reshape(plan.tensor(rows).permuted(joining_order(rows.ndim, axis, new_axis)), plan.shape)
