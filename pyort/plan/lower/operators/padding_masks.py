"""Turns the padding mask of a `com.microsoft` attention operator into numbers that are added to the scores.

A key that is masked still takes part, with a penalty. So a query whose keys are all masked gets a mean of the values,
as it does by the definition, and not zeros.
"""

from __future__ import annotations

from pyort.graph.dims import Dim
from pyort.kernels._native import lib
from pyort.memory.element_types import INT32, INT64
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.operators.arithmetic import number, truth, where
from pyort.plan.lower.operators.ranges import counted
from pyort.plan.select.registry import Declined, require_type


def _within_bounds(plan: Builder, bounds: Tensor, batches: Dim, key_count: Dim) -> Term:
    """Tells which keys count, from each sequence's end. Its start may follow, or running sums that are ignored."""
    keys = counted(plan, bounds.dtype, key_count).broadcast_to((1, 1, 1, key_count))

    def by_sequence(first: Dim) -> Tensor:
        return plan.reshape(bounds.sliced(0, first, batches), (batches, 1, 1, 1))

    has_only_ends = bounds.size in (batches, 3 * batches + 2)
    if not has_only_ends and bounds.size != 2 * batches:
        raise Declined("its mask doesn't have a length for each sequence")
    is_before_end = truth(plan, lib.OP_LESS, keys, by_sequence(0))
    if has_only_ends:
        return is_before_end
    return truth(plan, lib.OP_AND, is_before_end, truth(plan, lib.OP_LESS_OR_EQUAL, by_sequence(batches), keys))


def _flags_by_score(plan: Builder, mask: Tensor, batches: Dim, query_count: Dim, key_count: Dim, past: Dim) -> Tensor:
    """Views a mask that has a flag for each key, or for each query and key, with the axes of the scores."""
    if mask.ndim == 2 and mask.shape[0] in (batches, 1) and mask.shape[1] in (key_count, 1):
        return plan.reshape(mask, (mask.shape[0], 1, 1, mask.shape[1]))
    if mask.ndim == 3 and mask.shape == (batches, query_count, key_count):
        return plan.reshape(mask, (batches, 1, query_count, key_count))
    is_square = mask.ndim == 4 and mask.shape[:2] == (batches, 1) and all(dim >= key_count for dim in mask.shape[2:])
    if is_square and mask.shape[2] >= past + query_count:
        return mask.sliced(2, past, query_count).sliced(3, 0, key_count)
    raise Declined("its mask doesn't fit the queries and the keys")


def penalties(
    plan: Builder, mask: Term, penalty: float, *, batches: Dim, query_count: Dim, key_count: Dim, past: Dim
) -> Term:
    """Gives 0 for a key that counts and `penalty` for any other, shaped to broadcast to [batch, head, query, key].

    `past` is the number of keys that come from a cache.
    """
    require_type((INT32, INT64), mask)
    if mask.ndim == 1:
        counts = _within_bounds(plan, plan.tensor(mask), batches, key_count)
    else:
        flags = _flags_by_score(plan, plan.tensor(mask), batches, query_count, key_count, past)
        counts = truth(plan, lib.OP_LESS, number(plan, 0, mask.dtype), flags)
    return where(plan, counts, number(plan, 0), number(plan, penalty))
