"""The fused operators that language models are exported with."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from pyort.graph.dims import Dim
from pyort.graph.facts import Fact
from pyort.graph.ir import Node
from pyort.kernels._native import ffi, lib
from pyort.memory.element_types import FLOAT32, INT32, UINT8, Array
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import Producer
from pyort.plan.lower.operators.arithmetic import add, multiply
from pyort.plan.lower.operators.attention import HEADS_INSIDE, attended, by_heads, heads_argument
from pyort.plan.lower.operators.statistics import standardized
from pyort.plan.packing.layouts import Int4Panels, Layout, Panels
from pyort.plan.select.registry import Choice, Declined, lowering, require_float32, require_type
from pyort.plan.target import Target

MICROSOFT = "com.microsoft"
INT8_ACCURACY = 4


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


def by_columns(weight: Array, columns: int) -> Array:
    """Arranges a weight that lies column after column as one matrix."""
    return weight.reshape(columns, -1).T[None]


def _select_int4(
    target: Target,
    a: Fact,
    b: Fact,
    scales: Fact,
    zeros: Fact | None = None,
    groups: Fact | None = None,
    bias: Fact | None = None,
    *,
    K: int,
    N: int,
    bits: int,
    block_size: int,
    **_: Any,
) -> Choice | None:
    """Packs the weights and their scales, if they are 4 bits wide and come in whole blocks."""
    is_regular = bits == 4 and block_size % lib.INT4_DEPTH == 0 and K % block_size == 0 and b.dtype == UINT8
    if not is_regular or groups or scales.dtype != FLOAT32:
        return None
    if zeros and (zeros.constant is None or zeros.dtype not in (UINT8, FLOAT32)):
        return None
    if 2 * b.content.size != N * K or scales.content.size * block_size != N * K:  # The operator's rule will say so.
        return None
    return Choice({"b": Layout(Int4Panels, by_columns, (N,)), "scales": Layout(Panels, by_columns, (N,))})


def zero_points_of(plan: Builder, scales: Panels, zeros: Array) -> Tensor:
    """Gives the zero points as floats, laid out like the scales. They are made once for all the plans of a session."""
    made = scales.derived
    if id(zeros) not in made:
        points = zeros.reshape(scales.columns, -1)
        if zeros.dtype == UINT8:
            points = np.stack([points & 15, points >> 4], 2).reshape(scales.columns, -1)[:, : scales.depth]
        packed = Panels(scales, scales.layout, plan.kernels)
        packed.storage = np.empty(packed.size_in_bytes, UINT8)
        packed.fill(np.ascontiguousarray(points, FLOAT32), ffi.NULL)
        made[id(zeros)] = packed
    return made[id(zeros)].tensor()


@lowering(
    "MatMulNBits",
    domain=MICROSOFT,
    cases="float, 4 bits, whole blocks of 32 or more",
    select=_select_int4,
    requires="prepacked weights of 4 bits, in whole blocks of 32 or more",
)
def matmul_nbits(
    plan: Builder,
    a: Term,
    b: Int4Panels,
    scales: Panels,
    zeros: Term | None = None,
    groups: None = None,
    bias: Term | None = None,
    *,
    K: int,
    N: int,
    **attributes: Any,
) -> Term:
    """Multiplies by int4 weights. With `accuracy_level` 4, the kernel first rounds the input to 8 bits."""
    require_float32(a, bias)
    rows = prod(a.shape[:-1])
    rounds = attributes["accuracy_level"] == INT8_ACCURACY and (zeros is None or zeros.dtype == UINT8)
    runs = rows * (K // lib.INT4_DEPTH), ffi.sizeof("struct rounded_run")
    arguments = {
        "a": plan.dense(a),
        "panels": b.tensor(),
        "scales": scales.tensor(),
        "zeros": zeros and zero_points_of(plan, scales, zeros.content),
        "scratch": plan.allocate(UINT8, runs) if rounds else None,
        "block": attributes["block_size"],
        "has_vnni": plan.kernels.has_vnni,
        "batch_invariant": plan.target.batch_invariant,
    }

    def emit(nodes: Sequence[Node], **result: Any) -> None:
        plan.call("int4_gemm", nodes, rows=rows, columns=N, depth=K, **arguments, **result)

    return add(plan, Producer(plan, plan.shape, tuple(range(a.ndim)), emit), bias and plan.reshape(bias, (N,)))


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
    require_float32(query, key, value, past_key, past_value, cos, sin)
    require_type((INT32,), last_positions)
    batches, _, capacity, depth = cache_shape = plan.results[1].shape if len(plan.results) > 1 else (0, 0, 0, 0)
    length: Dim = query.shape[1]
    if not all(dim > 0 for dim in (*query.shape, *cache_shape)) or (key and key.shape[1] != length):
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
    keys, values = (plan.allocate(FLOAT32, cache_shape) for _ in range(2))
    past_capacity = past_key.shape[2] if past_key else 0
    pasts = {"past_keys": past_key, "past_values": past_value} if past_capacity > 0 else {}
    plan.call(
        "extend_cache",
        **{name: heads_argument(x) for name, x in zip(("queries", "keys", "values"), new)},
        **{name: x and plan.dense(x) for name, x in (pasts | {"cos": cos, "sin": sin}).items()},
        last_keys=last_keys,
        out=queries,
        out_keys=keys,
        out_values=values,
        batches=batches,
        heads=num_heads,
        key_heads=kv_num_heads,
        length=length,
        depth=depth,
        total=total_length.item(),
        past_capacity=past_capacity,
        capacity=capacity,
        angle_rows=cos and cos.shape[0],
        pairs=cos and cos.shape[1],
        is_interleaved=attributes["rotary_interleaved"],
    )
    scale = attributes["scale"] or plan.pinned(depth) ** -0.5
    limits = {"last_keys": last_keys, "window": max(attributes["local_window_size"], 0)}
    y = attended(plan, queries, keys, values, None, scale, causal_offset=0, zeroes_masked_rows=True, **limits)
    return [plan.reshape(y.permuted(HEADS_INSIDE), plan.shape), keys, values]
