"""The fused operators that language models are exported with."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.graph.dims import Dim, Shape
from pyort.memory.element_types import FLOAT16, FLOAT32, INT32
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.operators.arithmetic import add, multiply
from pyort.plan.lower.operators.attention import HEADS_INSIDE, attended, by_heads, heads_argument
from pyort.plan.lower.operators.statistics import standardized, statistics_for
from pyort.plan.select.registry import Declined, lowering, require_float32, require_type

MICROSOFT = "com.microsoft"


@lowering("SkipLayerNormalization", domain=MICROSOFT)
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
    """Gives the normalized sum of `x`, `skip` and `bias`, its statistics, and the sum itself."""
    require_float32(x, skip, gamma, beta, bias)
    total = plan.tensor(add(plan, add(plan, x, bias), skip))
    places = {"out_means": 1, "out_inverses": 2} if centers else {"out_inverses": 2}
    statistics = statistics_for(plan, total, [x.ndim - 1], places)
    y = standardized(plan, total, [x.ndim - 1], epsilon, centers=centers, **statistics)
    y = add(plan, multiply(plan, y, gamma), beta)
    return [plan.tensor(y) if statistics else y, statistics.get("out_means"), statistics.get("out_inverses"), total]


@lowering("SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_simplified_normalization(
    plan: Builder, x: Term, skip: Term, gamma: Term, bias: Term | None = None, *, epsilon: float
) -> list[Any]:
    return skip_normalization(plan, x, skip, gamma, None, bias, epsilon=epsilon, centers=False)


_PLAIN_ATTENTION = {"sliding_window_cache": 0, "qk_output": 0, "kv_cache_bit_width": 0}
_PLAIN_ATTENTION |= {"k_quant_type": "NONE", "v_quant_type": "NONE"}  # type: ignore[dict-item]


def _used_part(plan: Builder, bias: Term, scores: Shape) -> Tensor:
    """Cuts a bias down to the queries and keys of the scores, which it must broadcast to."""
    is_long = bias.ndim == 4 and bias.shape[2] >= scores[2] and bias.shape[3] >= scores[3]
    if not is_long or not all(own == size or own == 1 for own, size in zip(bias.shape[:2], scores)):
        raise Declined("its kernel takes a bias for each query and key")
    return plan.tensor(bias).sliced(2, 0, scores[2]).sliced(3, 0, scores[3])


@lowering(
    "GroupQueryAttention",
    domain=MICROSOFT,
    cases="float; no position ids, query lengths, scores, or quantized or sliding cache",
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
    position_ids: Term | None = None,
    attention_bias: Term | None = None,
    head_sink: Term | None = None,
    k_scale: Term | None = None,
    v_scale: Term | None = None,
    q_norm_weight: Term | None = None,
    k_norm_weight: Term | None = None,
    query_counts: Term | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    keeps_rest: bool = False,
    **attributes: Any,
) -> list[Term]:
    """Appends the new keys and values to the cache, in place where it can, and then attends to the cache.

    If it `keeps_rest`, the cache's unused positions stay as the past has them, and are not zeroed.
    """
    is_plain = all(attributes[name] == usual for name, usual in _PLAIN_ATTENTION.items())
    window = max(attributes["local_window_size"], 0)
    if position_ids or k_scale or v_scale or query_counts or not is_plain or (window and not attributes["causal"]):
        raise Declined("its kernel takes no position ids, query lengths, scores, or quantized or sliding cache")
    if attributes["local_window_size"] == 0:
        raise Declined("its window holds no key")
    cos, sin = (cos, sin) if attributes["do_rotary"] else (None, None)
    require_float32(query, key, value, cos, sin, attention_bias, head_sink, q_norm_weight, k_norm_weight)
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
    if q_norm_weight or k_norm_weight:
        for index, (weight, name) in enumerate([(q_norm_weight, "q_norm_epsilon"), (k_norm_weight, "k_norm_epsilon")]):
            if not weight or weight.shape != (depth,):
                raise Declined("its kernel takes a norm's weight for each channel of a query's head and of a key's")
            normal = standardized(
                plan, new[index], [3], attributes[name] or attributes["qk_norm_epsilon"], centers=False
            )
            new[index] = plan.with_dense_axis(multiply(plan, normal, weight), 3)
    if head_sink and head_sink.shape != (num_heads,):
        raise Declined("its kernel takes a sink for each head")
    if not head_sink and attributes["smooth_softmax"] == 1:
        head_sink = plan.constant(np.zeros(num_heads, FLOAT32))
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
        keeps_rest=keeps_rest,
        angle_rows=cos and cos.shape[0],
        pairs=cos and cos.shape[1],
        is_interleaved=attributes["rotary_interleaved"],
    )
    scale = attributes["scale"] or plan.pinned(depth) ** -0.5
    if attention_bias:
        attention_bias = _used_part(plan, attention_bias, (batches, num_heads, length, total))
        keys, values = (x.sliced(2, 0, total) for x in (keys, values))
    y = attended(
        plan,
        queries,
        keys,
        values,
        attention_bias,
        scale,
        causal_offset=0 if attributes["causal"] else None,
        zeroes_masked_rows=True,
        last_keys=last_keys,
        window=window,
        sinks=head_sink and plan.dense(head_sink),
        soft_cap=attributes["softcap"],
    )
    return [plan.reshape(y.permuted(HEADS_INSIDE), plan.shape), *caches]
