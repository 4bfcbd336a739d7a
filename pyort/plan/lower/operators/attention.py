"""Attention, by one kernel that computes the scores, their softmax and the weighted values a tile at a time."""

from __future__ import annotations

import math
from typing import Any

from pyort.graph.dims import Dim, identical, maximum, minimum
from pyort.graph.ir import INTERNAL_DOMAIN
from pyort.kernels._native import lib
from pyort.memory.element_types import BOOL, FLOAT32
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import apply
from pyort.plan.lower.operators.arithmetic import add, affine, number
from pyort.plan.lower.operators.copies import padded
from pyort.plan.lower.operators.products import multiplied, transposed
from pyort.plan.lower.operators.statistics import softmax_along
from pyort.plan.select.registry import Declined, lowering, require_float32

HEADS_INSIDE = (0, 2, 1, 3)  # In this order, joining the heads is a view.
_MOST_COPIED_FLOATS = 1 << 19


def heads_argument(x: Tensor) -> dict[str, Any]:
    """Describes [batch, heads, rows, depth] to a kernel. The depth must be contiguous."""
    return dict(zip(("data", "batch_stride", "head_stride", "row_stride"), (x, *x.strides)))


def by_heads(plan: Builder, x: Term, heads: int | None) -> Tensor:
    """Gives [batch, heads, rows, depth], from that or from [batch, rows, heads * depth]."""
    rows = plan.with_dense_axis(x, -1)
    if x.ndim == 4 or not heads:
        return rows
    return plan.reshape(rows, (*x.shape[:2], heads, x.shape[2] // heads)).permuted(HEADS_INSIDE)


def attended(
    plan: Builder,
    queries: Term,
    keys: Term,
    values: Term,
    mask: Term | None,
    scale: float,
    *,
    causal_offset: Dim | None = None,
    zeroes_masked_rows: bool = False,
    **limits: Any,
) -> Tensor:
    """Calls the kernel `attention`, which also gets `limits` as they are.

    Each operand is [batch, heads, rows, depth]. Keys and values may have fewer heads, and the mask is added.
    """
    require_float32(queries, keys, values, mask)
    batches, heads, query_count, depth = queries.shape
    _, key_heads, key_count, value_depth = values.shape
    spare = plan.kernels.whole_vectors(value_depth) - value_depth
    if spare != 0:
        values = padded(plan, values, [(0, 0), (0, 0), (0, 0), (0, spare)], (0, 1, 2, 3))
    operands = {"queries": queries, "keys": keys, "values": values}
    arguments: dict[str, Any] = {name: heads_argument(plan.with_dense_axis(x, 3)) for name, x in operands.items()}
    if mask:
        spread = plan.tensor(mask).broadcast_to((batches, heads, query_count, key_count))
        if not identical(spread.strides[2], 0) and not spread.is_dense([3]):
            spread = plan.dense(plan.tensor(mask).broadcast_to((*mask.shape[:-1], key_count))).broadcast_to(
                spread.shape
            )
        arguments |= {"mask": heads_argument(spread), "mask_key_stride": spread.strides[3]}
    out = plan.allocate(FLOAT32, (batches, heads, query_count, value_depth), HEADS_INSIDE)
    scratch_size = (lib.ATTENTION_KEYS + depth) * plan.kernels.panel_width
    # Rows that lie far apart share a few sets of the cache, and each tile of queries reads all of them.
    head_size = key_count * (plan.kernels.whole_vectors(depth) + plan.kernels.whole_vectors(value_depth))
    are_apart = any(not identical(arguments[name]["row_stride"], depth) for name in ("keys", "values"))
    head_room = minimum(head_size, _MOST_COPIED_FLOATS) if are_apart else 0
    scratch_size += (lib.ATTENTION_HEADER + head_room) * are_apart
    plan.call(
        "attention",
        head_room=head_room,
        batch_invariant=plan.target.batch_invariant,
        out=out,
        scratch=plan.allocate(FLOAT32, (plan.threads, scratch_size)),
        scratch_size=scratch_size,
        batches=batches,
        heads=heads,
        heads_per_key=heads // maximum(key_heads, 1),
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
        **limits,
    )
    return out


@lowering("ScaledAttention", domain=INTERNAL_DOMAIN)
def scaled_attention(
    plan: Builder, queries: Term, keys: Term, values: Term, mask: Term | None = None, *, scale: float, zeroes_nan: int
) -> Term:
    """Uses the kernel where the operands are stacks of matrices, and otherwise two products and a softmax."""
    operands = (queries, keys, values)
    are_matrices = min(x.ndim for x in operands) >= 2 and len(plan.shape) <= 4
    if not are_matrices or queries.shape[-2] != plan.shape[-2] or keys.shape[-1] != values.shape[-2]:
        scores = add(plan, affine(plan, multiplied(plan, queries, keys), scale), mask)
        weights: Term = softmax_along(plan, scores, [scores.ndim - 1])
        if zeroes_nan:
            weights = plan.tensor(weights)
            weights = apply(
                plan, lib.OP_WHERE, apply(plan, lib.OP_EQUAL, weights, weights, dtype=BOOL), weights, number(plan, 0)
            )
        return multiplied(plan, weights, values)
    batch = (1, 1, *plan.shape[:-2])[-2:]
    stacks = [plan.tensor(x).broadcast_to((*batch, *x.shape[-2:])) for x in (queries, transposed(plan, keys), values)]
    y = attended(
        plan, stacks[0], stacks[1], stacks[2], mask, scale, zeroes_masked_rows=bool(zeroes_nan), zeroes_nan=zeroes_nan
    )
    return plan.reshape(y, plan.shape)


@lowering("Attention", cases="float, with a mask or causal; no cache, soft cap or window")
def attention(
    plan: Builder, q: Term, k: Term, v: Term, mask: Term | None = None, *others: Term | None, **attributes: Any
) -> Term:
    has_window = (attributes["left_window_size"], attributes["right_window_size"]) != (-1, -1)
    if any(others) or attributes["softcap"] or has_window or attributes["softmax_precision"] not in (None, 1):
        raise Declined("its kernel takes no cache, soft cap, window or other precision")
    queries = by_heads(plan, q, attributes["q_num_heads"])
    keys, values = (by_heads(plan, x, attributes["kv_num_heads"]) for x in (k, v))
    if (mask and (not mask.ndim or mask.shape[-1] != keys.shape[2])) or not 0 <= attributes[
        "qk_matmul_output_mode"
    ] <= 3:
        raise Declined("its mask doesn't reach all the keys")
    hides = mask is not None and mask.dtype == BOOL
    if mask and hides:
        mask = apply(plan, lib.OP_WHERE, mask, number(plan, 0), number(plan, -math.inf))
    scale = plan.pinned(queries.shape[3]) ** -0.5 if attributes["scale"] is None else attributes["scale"]
    offset = 0 if attributes["is_causal"] else None
    y = attended(
        plan, queries, keys, values, mask, scale, causal_offset=offset, zeroes_masked_rows=True, mask_hides=hides
    )
    return y if q.ndim == 4 else plan.reshape(y.permuted(HEADS_INSIDE), plan.shape)
