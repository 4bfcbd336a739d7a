"""Attention, by one kernel that computes the scores, their softmax and the weighted values a tile at a time."""

from __future__ import annotations

import math
from typing import Any

from pyort.graph.dims import Dim, identical, maximum, minimum
from pyort.graph.ir import INTERNAL_DOMAIN
from pyort.kernels._native import lib
from pyort.memory.element_types import BOOL, FLOAT32, INT64
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import apply, is_always_empty
from pyort.plan.lower.operators.arithmetic import add, affine, number
from pyort.plan.lower.operators.copies import padded
from pyort.plan.lower.operators.products import multiplied, transposed
from pyort.plan.lower.operators.statistics import softmax_along
from pyort.plan.select.registry import Declined, lowering, require_float32, require_type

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


def appended(plan: Builder, past: Term | None, new: Term, cache: Tensor | None = None) -> Tensor:
    """Fills a cache of [batch, heads, rows, depth], by default a new one, with the past rows and then the new ones."""
    start = past.shape[2] if past else 0
    cache = cache or plan.allocate(FLOAT32, (*new.shape[:2], start + new.shape[2], new.shape[3]))
    if past:
        plan.write(past, cache.sliced(2, 0, start))
    plan.write(new, cache.sliced(2, start, new.shape[2]))
    return cache


def require_elements(*operands: Term | None) -> None:
    """Declines empty operands. The batch may be empty in some runs, since every result then is too."""
    if any(is_always_empty(x) or not all(dim > 0 for dim in x.shape[1:]) for x in operands if x):
        raise Declined("a tensor is empty")


def _additive(plan: Builder, mask: Term, key_count: Dim) -> Term:
    """Gives a mask of truth values or floats as the floats to add. One that is too short hides the last keys."""
    if mask.dtype == BOOL:
        mask = apply(plan, lib.OP_WHERE, mask, number(plan, 0), number(plan, -math.inf))
    if not mask.ndim or mask.shape[-1] == key_count:
        return mask
    require_float32(mask)
    if mask.shape[-1] > key_count:
        raise Declined("its mask reaches past the keys")
    widths = [*[(0, 0)] * (mask.ndim - 1), (0, key_count - mask.shape[-1])]
    return padded(plan, mask, widths, tuple(range(mask.ndim)), fill=number(plan, -math.inf))


@lowering("Attention", cases="float, without the scores as an output", takes_empty=True)
def attention(
    plan: Builder,
    q: Term,
    k: Term,
    v: Term,
    mask: Term | None = None,
    past_key: Term | None = None,
    past_value: Term | None = None,
    key_counts: Term | None = None,
    *,
    left_window_size: int,
    right_window_size: int,
    **attributes: Any,
) -> list[Term]:
    """Gives the result, and all the keys and values by heads."""
    is_valid = min(left_window_size, right_window_size) >= -1 and 0 <= attributes["qk_matmul_output_mode"] <= 3
    if not is_valid or attributes["softmax_precision"] not in (None, 1):
        raise Declined("its kernel takes only valid windows and modes, and no other precision")
    require_elements(q, k, v)
    require_float32(q, k, v, past_key, past_value)
    require_type((INT64,), key_counts)
    queries = by_heads(plan, q, attributes["q_num_heads"])
    keys, values = (by_heads(plan, x, attributes["kv_num_heads"]) for x in (k, v))
    past = past_key.shape[2] if past_key else 0
    if past_key:
        keys, values = appended(plan, past_key, keys), appended(plan, past_value, values)
    ahead: Dim | None = 0 if attributes["is_causal"] else None if right_window_size < 0 else right_window_size
    if ahead is None and left_window_size >= 0:
        ahead = keys.shape[2] + queries.shape[2]
    y = attended(
        plan,
        queries,
        keys,
        values,
        mask and _additive(plan, mask, keys.shape[2]),
        plan.pinned(queries.shape[3]) ** -0.5 if attributes["scale"] is None else attributes["scale"],
        causal_offset=None if ahead is None else past + ahead,
        window=0 if ahead is None or left_window_size < 0 else left_window_size + ahead + 1,
        zeroes_masked_rows=True,
        mask_hides=mask is not None and mask.dtype == BOOL,
        key_counts=key_counts and plan.dense(key_counts),
        counts_move_queries=bool(key_counts and not past_key),
        soft_cap=attributes["softcap"],
    )
    return [y if q.ndim == 4 else plan.reshape(y.permuted(HEADS_INSIDE), plan.shape), keys, values]
