"""Attention."""

from __future__ import annotations

from typing import Any

from pyort.graph.dims import Dim, identical
from pyort.graph.ir import INTERNAL_DOMAIN
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32
from pyort.plan.builder import Plan
from pyort.plan.lowering import lowering, require_float32
from pyort.plan.lowerings.arithmetic import add, affine
from pyort.plan.lowerings.copies import padded
from pyort.plan.lowerings.products import multiplied, transposed
from pyort.plan.lowerings.statistics import softmax_along
from pyort.plan.terms import Tensor, Term

HEADS_INSIDE = (0, 2, 1, 3)  # so that joining the heads is a view


def _heads(x: Tensor) -> dict[str, Any]:
    return dict(zip(("data", "batch_stride", "head_stride", "row_stride"), (x, *x.strides)))


def attended(
    plan: Plan,
    queries: Term,
    keys: Term,
    values: Term,
    mask: Term | None,
    scale: float,
    *,
    causal_offset: Dim | None = None,
    zeroes_masked_rows: bool = False,
) -> Tensor:
    """Each operand is [batch, heads, rows, depth]. Keys and values may have fewer heads, and the mask is added."""
    require_float32(queries, keys, values, mask)
    batches, heads, query_count, depth = queries.shape
    _, key_heads, key_count, value_depth = values.shape
    spare = plan.kernels.whole_vectors(value_depth) - value_depth
    if spare != 0:
        values = padded(plan, values, [(0, 0), (0, 0), (0, 0), (0, spare)], (0, 1, 2, 3))
    operands = {"queries": queries, "keys": keys, "values": values}
    arguments: dict[str, Any] = {name: _heads(plan.with_dense_axis(x, 3)) for name, x in operands.items()}
    if mask:
        spread = plan.tensor(mask).broadcast_to((batches, heads, query_count, key_count))
        if not identical(spread.strides[2], 0) and not spread.is_dense([3]):
            spread = plan.dense(plan.tensor(mask).broadcast_to((*mask.shape[:-1], key_count))).broadcast_to(
                spread.shape
            )
        arguments |= {"mask": _heads(spread), "mask_key_stride": spread.strides[3]}
    out = plan.allocate(FLOAT32, (batches, heads, query_count, value_depth), HEADS_INSIDE)
    scratch_size = (lib.ATTENTION_KEYS + depth) * plan.kernels.panel_width
    plan.call(
        "attention",
        out=out,
        scratch=plan.allocate(FLOAT32, (plan.threads, scratch_size)),
        scratch_size=scratch_size,
        batches=batches,
        heads=heads,
        heads_per_key=heads // key_heads,
        query_count=query_count,
        key_count=key_count,
        depth=depth,
        value_depth=value_depth,
        is_causal=causal_offset is not None,
        causal_offset=causal_offset,
        zeroes_masked_rows=zeroes_masked_rows,
        scale=scale,
        **dict(zip(("result_batch_stride", "result_head_stride", "result_row_stride"), out.strides)),
        **arguments,
    )
    return out


@lowering("ScaledAttention", domain=INTERNAL_DOMAIN)
def scaled_attention(
    plan: Plan, queries: Term, keys: Term, values: Term, mask: Term | None = None, *, scale: float
) -> Term:
    operands = (queries, keys, values)
    are_matrices = min(x.ndim for x in operands) >= 2 and len(plan.shape) <= 4
    if not are_matrices or queries.shape[-2] != plan.shape[-2] or keys.shape[-1] != values.shape[-2]:
        scores = add(plan, affine(plan, multiplied(plan, queries, keys), scale), mask)
        return multiplied(plan, softmax_along(plan, scores, [scores.ndim - 1]), values)
    batch = (1, 1, *plan.shape[:-2])[-2:]
    stacks = [plan.tensor(x).broadcast_to((*batch, *x.shape[-2:])) for x in (queries, transposed(plan, keys), values)]
    return plan.reshape(attended(plan, stacks[0], stacks[1], stacks[2], mask, scale), plan.shape)
