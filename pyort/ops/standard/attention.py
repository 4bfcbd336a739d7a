"""Scaled dot-product attention."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape, surely
from pyort.graph.facts import Fact
from pyort.memory.element_types import BOOL, DType, dtype_of, is_floating, name_of
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand
from pyort.ops.standard.attention_core import (
    NORMALIZED,
    SCALED,
    attend,
    attended_shape,
    merge_heads,
    require_both_or_neither,
    require_broadcast,
    require_shape,
    shape_by_heads,
    split_heads,
    window,
)


def attention_shapes(
    q: Operand,
    k: Operand,
    v: Operand,
    mask: Operand | None = None,
    past_key: Operand | None = None,
    past_value: Operand | None = None,
    key_counts: Operand | None = None,
    *,
    q_num_heads: int | None,
    kv_num_heads: int | None,
    **_: Any,
) -> list[Shape]:
    query = shape_by_heads(q, q_num_heads, "Q")
    key, value = shape_by_heads(k, kv_num_heads, "K"), shape_by_heads(v, kv_num_heads, "V")
    batch, heads, length, width = attended_shape(query, key, value)
    require_both_or_neither(past_key, past_value, "past_key and past_value")
    require_shape(key_counts, (batch,), "nonpad_kv_seqlen")
    total = key[2]
    if past_key is not None:
        require_shape(past_key, (batch, key[1], None, key[3]), "past_key")
        require_shape(past_value, (batch, key[1], past_key.shape[2], width), "past_value")
        total = total + past_key.shape[2]
    if mask is not None and mask.ndim:
        covered = total if surely(lambda: mask.shape[-1] > total) else mask.shape[-1]
        require_broadcast(mask, (batch, heads, length, covered), "attn_mask")
    return [
        (batch, heads, length, width) if q.ndim == 4 else (batch, length, heads * width),
        (batch, key[1], total, key[3]),
        (batch, key[1], total, width),
        (batch, heads, length, total),
    ]


def _attention_types(q: Fact, k: Fact, v: Fact, *_: Fact | None, **__: Any) -> list[DType]:
    return [q.dtype, k.dtype, v.dtype, q.dtype]


def _extended(mask: Array, total: int, hidden: Any) -> Array:
    """A mask that is too short hides the keys that it doesn't reach."""
    if mask.ndim == 0 or mask.shape[-1] >= total:
        return mask
    return np.concatenate([mask, np.full((*mask.shape[:-1], total - mask.shape[-1]), hidden, mask.dtype)], -1)


def _window_side(size: int, name: str) -> int | None:
    if size < -1:
        raise InvalidArgument(f"expected {name} to be -1 or more, got {size}")
    return None if size == -1 else size


def _float_type(number: int) -> DType:
    if not is_floating(dtype := dtype_of(number)):
        raise InvalidArgument(f"expected softmax_precision to be a floating-point type, got {name_of(dtype)}")
    return dtype


@op("Attention", since=23, shape=attention_shapes, dtype=_attention_types, widen=True)
def attention(
    q: Floating,
    k: Floating,
    v: Floating,
    mask: Array | None = None,
    past_key: Floating | None = None,
    past_value: Floating | None = None,
    key_counts: Integer | None = None,
    *,
    is_causal: int = 0,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int | None = None,
    qk_matmul_output_mode: int = SCALED,
    left_window_size: int = -1,
    right_window_size: int = -1,
    output_count: int,
) -> tuple[Array, ...]:
    heads = {"q_num_heads": q_num_heads, "kv_num_heads": kv_num_heads}
    attention_shapes(q, k, v, mask, past_key, past_value, key_counts, **heads)
    if not SCALED <= qk_matmul_output_mode <= NORMALIZED:
        raise InvalidArgument(f"expected qk_matmul_output_mode from 0 to 3, got {qk_matmul_output_mode}")
    query, key, value = split_heads(q, q_num_heads), split_heads(k, kv_num_heads), split_heads(v, kv_num_heads)
    if past_key is not None and past_value is not None:
        key, value = np.concatenate([past_key, key], 2), np.concatenate([past_value, value], 2)
    length, total = query.shape[2], key.shape[2]

    offset: Any = 0
    conditions, bias = [], None
    if key_counts is not None:
        if key_counts.size and (key_counts.min() < 0 or key_counts.max() > total):
            raise InvalidArgument(f"expected nonpad_kv_seqlen from 0 to {total}, got {key_counts.tolist()}")
        conditions.append(np.arange(total) < key_counts[:, None, None, None])
    if past_key is not None:
        offset = past_key.shape[2]
    elif key_counts is not None:
        offset = key_counts.reshape(-1, 1, 1) - length
    before, after = (
        _window_side(left_window_size, "left_window_size"),
        _window_side(right_window_size, "right_window_size"),
    )
    if is_causal or before is not None or after is not None:
        conditions.append(window(offset + np.arange(length), total, before, 0 if is_causal else after))
    if mask is not None and mask.dtype == BOOL:
        conditions.append(_extended(mask, total, False))
    elif mask is not None:
        bias = _extended(mask.astype(query.dtype, copy=False), total, -np.inf)

    y, scores = attend(
        query,
        key,
        value,
        scale=scale,
        softcap=softcap,
        bias=bias,
        visible=reduce(np.logical_and, conditions) if conditions else None,
        softmax_type=_float_type(softmax_precision) if softmax_precision else None,
        keep=qk_matmul_output_mode if output_count > 3 else None,
    )
    outputs = ((y if q.ndim == 4 else merge_heads(y)).astype(q.dtype, copy=False), key, value)
    return outputs[:output_count] if scores is None else (*outputs, scores.astype(q.dtype, copy=False))
