"""The attention of language model decoders: shared key heads, rotary positions, and a cache written in place."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.cancellation import obey_termination
from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape, or_unknown, surely
from pyort.graph.facts import Fact
from pyort.memory.element_types import INT8, UINT8, DType, is_integer, name_of
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.microsoft.packed_weights import unpack_fields
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, integers, require_rank
from pyort.ops.standard.attention_core import (
    MASKED,
    NORMALIZED,
    attend,
    attended_shape,
    head_size,
    merge_heads,
    require_both_or_neither,
    require_broadcast,
    require_shape,
    shape_by_heads,
    split_heads,
    window,
)
from pyort.ops.standard.elementwise import require_one_element
from pyort.ops.standard.normalization import rms_normalization
from pyort.ops.standard.rotary import rotate, rotated_pairs, rows_at

_KEPT_SCORES = {0: None, 1: MASKED, 2: NORMALIZED}


def _total_length(total_length: Operand) -> Dim:
    require_one_element(total_length, "total_sequence_length")
    (total,) = integers(total_length)
    if surely(lambda: total < 0):
        raise InvalidArgument(f"expected a total_sequence_length that is not negative, got {total}")
    return total


def group_query_shapes(
    query: Operand,
    key: Operand | None,
    value: Operand | None,
    past_key: Operand | None,
    past_value: Operand | None,
    last_positions: Operand,
    total_length: Operand,
    cos: Operand | None = None,
    sin: Operand | None = None,
    *_: Operand | None,
    num_heads: int,
    kv_num_heads: int,
    do_rotary: int,
    sliding_window_cache: int,
    kv_cache_bit_width: int,
    **__: Any,
) -> list[Shape]:
    require_rank(query, 3, "query")
    require_both_or_neither(key, value, "key and value")
    require_both_or_neither(past_key, past_value, "past_key and past_value")
    batch, length, width = query.shape
    if min(num_heads, kv_num_heads) <= 0:
        raise InvalidArgument(f"expected positive num_heads and kv_num_heads, got {num_heads} and {kv_num_heads}")
    channels = head_size(width, num_heads + (2 * kv_num_heads if key is None else 0), "query")
    new = (batch, kv_num_heads, length, channels)
    if key is not None:
        require_shape(key, (batch, None, kv_num_heads * channels), "key")
        require_shape(value, key.shape, "value")
        new = shape_by_heads(key, kv_num_heads, "key")
        if surely(lambda: new[2] not in (length, 0)):
            raise InvalidArgument(f"expected as many new keys as the {length} queries, or none, got {new[2]}")
    attended_shape((batch, num_heads, length, channels), new, new)
    if surely(lambda: last_positions.size != batch):
        raise InvalidArgument(f"expected seqlens_k of shape [{batch}], got {list(last_positions.shape)}")
    if do_rotary:
        if cos is None or sin is None:
            raise InvalidArgument("do_rotary needs the inputs cos_cache and sin_cache")
        require_rank(cos, 2, "cos_cache")
        rotated_pairs(channels, 2 * cos.shape[1], cos, sin)

    stored = (channels + 1) // 2 if kv_cache_bit_width == 4 else channels
    total = capacity = or_unknown(lambda: _total_length(total_length))
    if past_key is not None:
        require_shape(past_key, (batch, kv_num_heads, None, stored), "past_key")
        require_shape(past_value, past_key.shape, "past_value")
        capacity = past_key.shape[2] if sliding_window_cache else or_unknown(lambda: max(past_key.shape[2], total))
    present = (batch, kv_num_heads, capacity, stored)
    return [(batch, length, num_heads * channels), present, present, (batch, num_heads, length, total)]


def _quantized_type(bits: int) -> DType:
    return UINT8 if bits == 4 else INT8


def _group_query_types(query: Fact, *others: Fact | None, k_quant_type: str, kv_cache_bit_width: int, **_: Any) -> Any:
    past = others[2]
    cache = past.dtype if past else query.dtype if k_quant_type == "NONE" else _quantized_type(kv_cache_bit_width)
    return [query.dtype, cache, cache, query.dtype]


class _Cache:
    """The keys or the values of all the sequences, perhaps quantized."""

    def __init__(self, past: Array | None, new: Array, shape: Shape, kind: str, scale: Array | None, bits: int) -> None:
        _, heads, _, self.channels = new.shape
        self.scale, self.bits = None, bits
        if kind not in ("NONE", "PER_TENSOR", "PER_CHANNEL") or bits not in (0, 4, 8):
            raise InvalidArgument(f"expected a cache of 4 or 8 bits, PER_TENSOR or PER_CHANNEL, got {bits} and {kind}")
        if kind != "NONE":
            scales = (1, 1, 1) if kind == "PER_TENSOR" else (heads, 1, self.channels)
            if scale is None or scale.size != np.prod(scales):
                raise InvalidArgument(f"a cache that is quantized {kind} needs a scale of {np.prod(scales)} elements")
            self.scale = scale.reshape(scales)
            new = self._quantized(new / np.where(self.scale == 0, 1, self.scale), past)
        elif bits == 4 or (past is not None and is_integer(past.dtype)):
            raise InvalidArgument("a cache of integers needs k_quant_type and v_quant_type")
        self.new = new
        self.past: Array = new[:, :, :0] if past is None else past
        if self.past.dtype != new.dtype:
            raise InvalidArgument(f"expected a past of {name_of(new.dtype)}, got {name_of(self.past.dtype)}")
        self.present: Array = np.zeros(shape, new.dtype)

    def _quantized(self, x: Array, past: Array | None) -> Array:
        if self.bits == 4:
            fields = np.pad(np.rint(x).clip(-8, 7) + 8, [(0, 0)] * 3 + [(0, self.channels % 2)]).astype(UINT8)
            return fields[..., 0::2] | fields[..., 1::2] << 4
        return np.rint(x).clip(-128, 127).astype(INT8)

    def extend(self, sequence: int, held: int, added: int, kept: int) -> Array:
        """Appends to the `held` entries of a sequence, keeps the last ones, and gives them all in floating point."""
        if held > self.past.shape[2] or kept > self.present.shape[2]:
            raise InvalidArgument(
                f"seqlens_k asks for {held} past and {kept} present positions of sequence {sequence}, "
                f"and the caches have room for {self.past.shape[2]} and {self.present.shape[2]}"
            )
        entries = np.concatenate([self.past[sequence, :, :held], self.new[sequence, :, :added]], 1)
        self.present[sequence, :, :kept] = entries[:, held + added - kept :]
        if self.bits == 4:
            entries = unpack_fields(entries, 4)[..., : self.channels].astype(INT8) - 8
        return (entries if self.scale is None else entries * self.scale)[None]


def _resident(total: int, capacity: int, window_size: int) -> int:
    """How many of `total` positions a windowed cache holds. When full, it drops all that the window has left behind."""
    dropped_at_once = capacity - window_size + 1
    return total if total <= capacity else total + (capacity - total) // dropped_at_once * dropped_at_once


def _valid_counts(totals: Array, length: int, total: int, query_counts: Array | None) -> Array:
    """How many of each sequence's queries are not padding."""
    if totals.size and (totals.min() < 1 or totals.max() > total):
        raise InvalidArgument(f"expected seqlens_k from 0 to {total - 1}, got {(totals - 1).tolist()}")
    most = np.minimum(totals, length)
    if query_counts is None:
        return most
    require_shape(query_counts, totals.shape, "query_seqlens")
    if ((query_counts < 0) | (query_counts > most)).any():
        raise InvalidArgument(f"expected query_seqlens from 0 to {most.tolist()}, got {query_counts.tolist()}")
    return query_counts


def _rotary_positions(starts: Array, counts: Array, length: int, given: Array | None, is_prompt: bool) -> Array:
    steps = np.arange(length)
    if given is not None and is_prompt and given.size:
        return given.reshape(-1)[0] + steps[None]
    if given is not None:
        require_rank(given, 2, "position_ids")
        given = given[:, :length]
        require_broadcast(given, (len(starts), length), "position_ids")
    positions = starts[:, None] + steps if given is None else given
    return positions if is_prompt else np.where(steps < counts[:, None], positions, 0)  # padding may pass the end


@op(
    "GroupQueryAttention",
    domain=MICROSOFT,
    shape=group_query_shapes,
    dtype=_group_query_types,
    shaped_by=("total_length",),
    widen=True,
)
def group_query_attention(
    query: Floating,
    key: Floating | None,
    value: Floating | None,
    past_key: Array | None,
    past_value: Array | None,
    last_positions: Integer,
    total_length: Integer,
    cos: Floating | None = None,
    sin: Floating | None = None,
    position_ids: Integer | None = None,
    attention_bias: Floating | None = None,
    head_sink: Floating | None = None,
    k_scale: Floating | None = None,
    v_scale: Floating | None = None,
    q_norm_weight: Floating | None = None,
    k_norm_weight: Floating | None = None,
    query_counts: Integer | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: int = 1,
    local_window_size: int = -1,
    sliding_window_cache: int = 0,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = -1,
    qk_output: int = 0,
    qk_norm_epsilon: float = 1e-6,
    q_norm_epsilon: float | None = None,
    k_norm_epsilon: float | None = None,
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
) -> tuple[Array, ...]:
    _, cache_shape, _, scores_shape = group_query_shapes(
        *(query, key, value, past_key, past_value, last_positions, total_length, cos, sin),
        num_heads=num_heads,
        kv_num_heads=kv_num_heads,
        do_rotary=do_rotary,
        sliding_window_cache=sliding_window_cache,
        kv_cache_bit_width=kv_cache_bit_width,
    )
    (_, _, length, total), capacity = scores_shape, cache_shape[2]
    if qk_output not in _KEPT_SCORES:
        raise InvalidArgument(f"expected qk_output to be 0, 1 or 2, got {qk_output}")
    if sliding_window_cache and not 0 < local_window_size <= capacity:
        raise InvalidArgument(f"expected a window from 1 to the cache's {capacity} positions, got {local_window_size}")
    totals = last_positions.reshape(-1).astype(np.int64) + 1
    counts = _valid_counts(totals, length, total, query_counts)
    starts = totals - counts
    is_prompt = length == total and query_counts is None

    if key is None or value is None:
        packed = split_heads(query, num_heads + 2 * kv_num_heads)
        q, k, v = np.split(packed, [num_heads, num_heads + kv_num_heads], 1)
    else:
        q, k, v = split_heads(query, num_heads), split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    require_both_or_neither(q_norm_weight, k_norm_weight, "q_norm_weight and k_norm_weight")
    if q_norm_weight is not None and k_norm_weight is not None:
        q = rms_normalization(q, q_norm_weight, epsilon=q_norm_epsilon or qk_norm_epsilon)
        k = rms_normalization(k, k_norm_weight, epsilon=k_norm_epsilon or qk_norm_epsilon)
    if do_rotary and cos is not None and sin is not None:
        positions = _rotary_positions(starts, counts, length, position_ids, is_prompt)
        cos, sin = rows_at(cos, positions, "positions"), rows_at(sin, positions, "positions")
        q = rotate(q, cos, sin, rotary_interleaved)
        k = rotate(k, cos, sin, rotary_interleaved) if k.shape[2] else k
    keys = _Cache(past_key, k, cache_shape, k_quant_type, k_scale, kv_cache_bit_width)
    values = _Cache(past_value, v, cache_shape, v_quant_type, v_scale, kv_cache_bit_width)

    require_shape(head_sink, (num_heads,), "head_sink")
    sink = head_sink[:, None, None] if head_sink is not None else np.zeros(1, q.dtype) if smooth_softmax == 1 else None
    if attention_bias is not None:
        require_rank(attention_bias, 4, "attention_bias")
        attention_bias = attention_bias[:, :, :length, :total]
        require_broadcast(attention_bias, scores_shape, "attention_bias")
        attention_bias = np.broadcast_to(attention_bias, scores_shape)

    y = np.empty(q.shape, q.dtype)
    scores = np.zeros(scores_shape, q.dtype) if qk_output else None
    for sequence, (start, end) in enumerate(zip(starts.tolist(), totals.tolist(), strict=True)):
        obey_termination()
        added = end - start if k.shape[2] else 0  # a layer with no keys of its own reads another layer's cache
        held, kept = end - added, end
        if sliding_window_cache:
            held, kept = (_resident(count, capacity, local_window_size) for count in (held, kept))
        first = end - added - held
        if is_prompt and not sliding_window_cache:  # a prompt is stored whole, with its padding
            added = k.shape[2]
            kept = held + added
        seen_keys, seen_values = (
            cache.extend(sequence, held, added, kept)[:, :, : end - first] for cache in (keys, values)
        )
        before = local_window_size - 1 if local_window_size >= 0 else None  # A window of 0 holds no key.
        visible = window(start - first + np.arange(length), end - first, before, 0 if causal else None)
        y[sequence : sequence + 1], kept_scores = attend(
            q[sequence : sequence + 1],
            seen_keys,
            seen_values,
            scale=scale or None,
            softcap=softcap,
            bias=None if attention_bias is None else attention_bias[sequence, :, :, first:end],
            visible=visible,
            sink=sink,
            keep=_KEPT_SCORES[qk_output],
        )
        if scores is not None:
            scores[sequence, :, :, first:end] = np.where(visible, kept_scores[0], 0)
    outputs = (merge_heads(y), keys.present, values.present)
    return outputs if scores is None else (*outputs, scores)
