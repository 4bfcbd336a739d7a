"""The fused operators that language models are exported with."""

from __future__ import annotations

from typing import Any

from pyort.graph.dims import Dim
from pyort.memory.element_types import FLOAT16, FLOAT32, INT32
from pyort.plan.ir.terms import Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.operators.arithmetic import add, multiply
from pyort.plan.lower.operators.attention import HEADS_INSIDE, attended, by_heads, heads_argument
from pyort.plan.lower.operators.statistics import standardized
from pyort.plan.select.registry import Declined, lowering, require_float32, require_type

MICROSOFT = "com.microsoft"


@lowering("SkipLayerNormalization", domain=MICROSOFT, cases="float, without statistics")
def skip_normalization(
    plan: Builder,
    x: Term,
    skip: Term,
    gamma: Term,
    beta: Term | None = None,
    bias: Term | None = None,
    *,
    epsilon: float,
    centers: bool = True,
) -> list[Any]:
    """Gives the normalized sum of `x`, `skip` and `bias`, no statistics, and the sum itself."""
    require_float32(x, skip, gamma, beta, bias)
    total = plan.tensor(add(plan, add(plan, x, bias), skip))
    y = add(plan, multiply(plan, standardized(plan, total, [x.ndim - 1], epsilon, centers=centers), gamma), beta)
    return [y, None, None, total]


@lowering("SkipSimplifiedLayerNormalization", domain=MICROSOFT, cases="float, without statistics")
def skip_simplified_normalization(
    plan: Builder, x: Term, skip: Term, gamma: Term, bias: Term | None = None, *, epsilon: float
) -> list[Any]:
    return skip_normalization(plan, x, skip, gamma, None, bias, epsilon=epsilon, centers=False)


_PLAIN_ATTENTION = {"softcap": 0, "causal": 1, "sliding_window_cache": 0, "qk_output": 0, "kv_cache_bit_width": 0}
_PLAIN_ATTENTION |= {"k_quant_type": "NONE", "v_quant_type": "NONE"}  # type: ignore[dict-item]


@lowering(
    "GroupQueryAttention",
    domain=MICROSOFT,
    cases="float, causal, with rotation and a window; no soft cap, sink, bias, norm or quantized cache",
    takes_empty=True,
    updates={1: "past_key", 2: "past_value"},
)
def group_query_attention(
    plan: Builder,
    query: Term,
    key: Any,
    value: Any,
    past_key: Term | None,
    past_value: Term | None,
    last_positions: Term,
    total_length: Term,
    cos: Term | None = None,
    sin: Term | None = None,
    *others: Term | None,
    num_heads: int,
    kv_num_heads: int,
    **attributes: Any,
) -> list[Term]:
    """Appends the new keys and values to the cache, in place where it can, and then attends to the cache."""
    is_plain = all(attributes[name] == usual for name, usual in _PLAIN_ATTENTION.items())
    if any(others) or not is_plain or attributes["smooth_softmax"] == 1:
        raise Declined("its kernel takes only the cache, the rotation and a window")
    cos, sin = (cos, sin) if attributes["do_rotary"] else (None, None)
    require_float32(query, key, value, cos, sin)
    cache_type = FLOAT16 if past_key and past_key.dtype == FLOAT16 else FLOAT32
    require_type((cache_type,), past_key, past_value)
    require_type((INT32,), last_positions)
    batches, _, capacity, depth = cache_shape = plan.results[1].shape if len(plan.results) > 1 else (0, 0, 0, 0)
    length: Dim = query.shape[1]
    total = total_length.item()
    if not all(dim > 0 for dim in (*query.shape, *cache_shape, total)) or (key and key.shape[1] != length):
        raise Declined("a tensor is empty, or it keeps no cache")
    if key:
        new = [
            by_heads(plan, x, heads) for x, heads in ((query, num_heads), (key, kv_num_heads), (value, kv_num_heads))
        ]
    else:
        packed = by_heads(plan, query, num_heads + 2 * kv_num_heads)
        parts = (0, num_heads), (num_heads, kv_num_heads), (num_heads + kv_num_heads, kv_num_heads)
        new = [packed.sliced(1, *part) for part in parts]
    queries, last_keys = plan.allocate(FLOAT32, new[0].shape, HEADS_INSIDE), plan.dense(last_positions)
    caches = [plan.allocate(cache_type, cache_shape) for _ in range(2)]
    used_shape = batches, kv_num_heads, total, depth
    wide = [plan.allocate(FLOAT32, used_shape) for _ in caches if cache_type == FLOAT16]
    keys, values = wide or caches
    past_capacity = past_key.shape[2] if past_key else 0
    pasts = {"past_keys": past_key, "past_values": past_value} if past_capacity > 0 else {}
    plan.call(
        "extend_cache",
        **{name: heads_argument(x) for name, x in zip(("queries", "keys", "values"), new)},
        **{name: x and plan.dense(x) for name, x in (pasts | {"cos": cos, "sin": sin}).items()},
        last_keys=last_keys,
        out=queries,
        **dict(zip(("out_keys", "out_values", "out_wide_keys", "out_wide_values"), caches + wide)),
        batches=batches,
        heads=num_heads,
        key_heads=kv_num_heads,
        length=length,
        depth=depth,
        total=total,
        past_capacity=past_capacity,
        capacity=capacity,
        angle_rows=cos and cos.shape[0],
        pairs=cos and cos.shape[1],
        is_interleaved=attributes["rotary_interleaved"],
    )
    scale = attributes["scale"] or plan.pinned(depth) ** -0.5
    limits = {"last_keys": last_keys, "window": max(attributes["local_window_size"], 0)}
    y = attended(plan, queries, keys, values, None, scale, causal_offset=0, zeroes_masked_rows=True, **limits)
    return [plan.reshape(y.permuted(HEADS_INSIDE), plan.shape), *caches]
