"""Attention with as many key heads as query heads, as ONNX Runtime's transformer optimizer writes it."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument, NotImplementedFeature
from pyort.graph.dims import Dim, Shape, surely
from pyort.graph.facts import Fact
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, require_rank
from pyort.ops.standard.attention_core import (
    MASKED,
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
from pyort.ops.standard.products import matmul

MASK_FILTER_VALUE = -10000.0


def _unpadded(mask: Array, batch: int, length: int, total: int, past: int) -> Array:
    """Which keys count, from any of the forms that a padding mask takes."""
    keys = np.arange(total)
    if mask.shape in ((batch,), (3 * batch + 2,)):  # each sequence's length, perhaps followed by running sums
        return keys < mask[:batch, None, None, None]
    if mask.shape == (2 * batch,):
        ends, starts = mask.reshape(2, batch, 1, 1, 1)
        return (starts <= keys) & (keys < ends)
    if mask.ndim == 2 and mask.shape[0] in (1, batch) and mask.shape[1] in (1, total):
        return mask[:, None, None] > 0
    if mask.shape == (batch, length, total):
        return mask[:, None] > 0
    if mask.ndim == 4 and mask.shape[:2] == (batch, 1) and min(mask.shape[2:]) >= total:
        return mask[:, :, past : past + length, :total] > 0
    raise InvalidArgument(
        f"expected a mask of shape [{batch}], [{2 * batch}], [{3 * batch + 2}], [{batch}, {total}] or "
        f"[{batch}, {length}, {total}], got {list(mask.shape)}"
    )


def _attend_padded(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    bias: Array | None,
    *,
    past: int,
    unidirectional: int,
    mask_filter_value: float,
    scale: float,
    keep: int | None = None,
) -> tuple[Array, Array]:
    batch, heads, length, _ = query.shape
    total = key.shape[2]
    require_broadcast(bias, (batch, heads, length, total), "attention_bias")
    if mask is not None:
        penalty = np.where(_unpadded(mask, batch, length, total, past), 0, query.dtype.type(mask_filter_value))
        bias = penalty if bias is None else bias + penalty
    visible = window(past + np.arange(length), total, None, 0) if unidirectional and length > 1 else None
    if visible is not None:
        visible[-1] = True  # The last query sees every key, even if there are more new keys than queries.
    y, scores = attend(query, key, value, scale=scale or None, bias=bias, visible=visible, keep=keep)
    return merge_heads(y), scores


def _appended(past: Array | None, new: Array, used: Array | None) -> tuple[Array, int]:
    """The cache with the new positions in it, and where they start. With `used`, the cache has a fixed size."""
    if past is None:
        return new, 0
    if used is None:
        return np.concatenate([past, new], -2), past.shape[-2]
    room = past.shape[-2] - new.shape[-2]
    if used.size != 1 or not 0 <= used.item() <= room:
        raise InvalidArgument(f"expected one past_sequence_length from 0 to {room}, got {used.tolist()}")
    start, present = used.item(), past.copy()
    present[..., start : start + new.shape[-2], :] = new
    return present, start


def _follow_beams(cache: Array, indirection: Array, past: int) -> Array:
    """Takes each earlier position from the beam that it was generated in."""
    require_rank(indirection, 3, "cache_indirection")
    batch, beams, reach = indirection.shape
    sources = indirection[:, :, :past]
    if batch * beams != len(cache) or reach < past or ((sources < 0) | (sources >= beams)).any():
        raise InvalidArgument(
            f"expected cache_indirection to name a beam for {past} positions of {len(cache)} sequences, "
            f"got the shape {list(indirection.shape)} and beams up to {sources.max(initial=0)}"
        )
    rows = (sources + beams * np.arange(batch)[:, None, None]).reshape(len(cache), past)
    return np.concatenate([cache[rows, :, np.arange(past)].swapaxes(1, 2), cache[:, :, past:]], 2)


def _head_shapes(query: Operand, key: Operand | None, value: Operand | None, heads: int) -> list[Shape]:
    if key is not None and value is not None:
        require_rank(query, 3, "query")
        shapes = [shape_by_heads(x, heads, name) for x, name in ((query, "query"), (key, "key"), (value, "value"))]
        if key.ndim == 4:
            require_shape(key, (None, heads, None, None), "key")
        return shapes
    require_both_or_neither(value, None, "key and value")
    packed, count = (query, 3) if key is None else (key, 2)
    require_shape(packed, (None, None, heads, count, None), "a packed query" if key is None else "a packed key")
    batch, length, _, _, channels = packed.shape
    shape = (batch, heads, length, channels)
    return [shape if key is None else shape_by_heads(query, heads, "query"), shape, shape]


def _multi_head_shapes(
    query: Operand,
    key: Operand | None = None,
    value: Operand | None = None,
    bias: Operand | None = None,
    mask: Operand | None = None,
    attention_bias: Operand | None = None,
    past_key: Operand | None = None,
    past_value: Operand | None = None,
    past_length: Operand | None = None,
    indirection: Operand | None = None,
    *,
    num_heads: int,
    **_: Any,
) -> list[Shape]:
    q, k, v = _head_shapes(query, key, value, num_heads)
    batch, heads, length, width = attended_shape(q, k, v)
    require_shape(bias, (heads * (2 * q[3] + width),), "a bias")
    require_both_or_neither(past_key, past_value, "past_key and past_value")
    kept = k[2]
    if past_key is not None:
        require_shape(past_key, (batch, heads, None, k[3]), "past_key")
        require_shape(past_value, (batch, heads, past_key.shape[2], width), "past_value")
        kept = past_key.shape[2] + (kept if past_length is None else 0)
    shapes = [(batch, length, heads * width), (batch, heads, kept, k[3]), (batch, heads, kept, width)]
    if past_key is not None and past_length is not None:
        return shapes  # the scores are as wide as the part of the cache that is in use
    require_broadcast(attention_bias, (batch, heads, length, kept), "attention_bias")
    return [*shapes, (batch, heads, length, kept)]


@op("MultiHeadAttention", domain=MICROSOFT, shape=_multi_head_shapes, widen=True)
def multi_head_attention(
    query: Floating,
    key: Floating | None = None,
    value: Floating | None = None,
    bias: Floating | None = None,
    mask: Integer | None = None,
    attention_bias: Floating | None = None,
    past_key: Floating | None = None,
    past_value: Floating | None = None,
    past_length: Integer | None = None,
    indirection: Integer | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = MASK_FILTER_VALUE,
    output_count: int,
) -> tuple[Array, ...]:
    _multi_head_shapes(
        query, key, value, bias, mask, attention_bias, past_key, past_value, past_length, num_heads=num_heads
    )
    if key is None:
        q, k, v = query.transpose(3, 0, 2, 1, 4)
    elif value is None:
        q, (k, v) = split_heads(query, num_heads), key.transpose(3, 0, 2, 1, 4)
    else:
        q, k, v = (split_heads(x, num_heads) for x in (query, key, value))
    if bias is not None:
        width = num_heads * q.shape[3]
        q_bias, k_bias, v_bias = (part.reshape(num_heads, 1, -1) for part in np.split(bias, [width, 2 * width]))
        q = q + q_bias
        if key is None or key.ndim != 4:  # keys that come by head are a cache, and have had their bias
            k, v = k + k_bias, v + v_bias
    (present_key, past), (present_value, _) = _appended(past_key, k, past_length), _appended(past_value, v, past_length)
    k, v = (cache[:, :, : past + k.shape[2]] for cache in (present_key, present_value))
    if indirection is not None:
        k, v = _follow_beams(k, indirection, past), _follow_beams(v, indirection, past)
    y, scores = _attend_padded(
        q,
        k,
        v,
        mask,
        attention_bias,
        past=past,
        unidirectional=unidirectional,
        mask_filter_value=mask_filter_value,
        scale=scale,
        keep=MASKED if output_count > 3 else None,
    )
    return (y, present_key, present_value, scores)[:output_count]


def _decoder_operands(*operands: Any) -> list[Any]:
    """In MultiHeadAttention's order."""
    query, key, value, mask, attention_bias, *cache, _beams, indirection, bias = operands + (None,) * (
        11 - len(operands)
    )
    return [query, key, value, bias, mask, attention_bias, *cache, indirection]


def _decoder_shapes(
    query: Operand, key: Operand | None = None, *others: Operand | None, **attributes: Any
) -> list[Shape]:
    if key is None:
        require_rank(query, 3, "a packed query")
        query = key = Fact(shape=(*query.shape[:2], query.shape[2] // 3))
        others = (key, *others[1:])
    return _multi_head_shapes(*_decoder_operands(query, key, *others), **attributes)


@op("DecoderMaskedMultiHeadAttention", domain=MICROSOFT, shape=_decoder_shapes, widen=True)
def decoder_attention(
    query: Floating,
    key: Floating | None = None,
    value: Floating | None = None,
    mask: Integer | None = None,
    attention_bias: Floating | None = None,
    past_key: Floating | None = None,
    past_value: Floating | None = None,
    past_length: Integer | None = None,
    beam_width: Integer | None = None,
    indirection: Integer | None = None,
    bias: Floating | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    mask_filter_value: float = MASK_FILTER_VALUE,
    past_present_share_buffer: int = 0,
    output_qk: int = 0,
    output_count: int,
) -> tuple[Array, ...]:
    """MultiHeadAttention for one step of decoding, with its inputs in another order."""
    if key is None:
        query, key, value = np.split(query, 3, -1)
    if past_key is None or (beam_width is not None and beam_width.max(initial=1) == 1):
        indirection = None
    options: dict[str, Any] = {"scale": scale, "mask_filter_value": mask_filter_value, "output_count": output_count}
    cache = past_key, past_value, past_length, indirection
    return multi_head_attention(query, key, value, bias, mask, attention_bias, *cache, num_heads=num_heads, **options)


def _projection_widths(width: Dim, qkv_hidden_sizes: tuple[int, ...] | None) -> Shape:
    widths = qkv_hidden_sizes or (width // 3,) * 3
    if len(widths) != 3 or surely(lambda: min(widths) < 0 or widths[0] != widths[1] or sum(widths) != width):
        raise InvalidArgument(f"can't divide {width} columns of weights into query, key and value of {list(widths)}")
    return widths


def projected_attention_shapes(
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    mask: Operand | None = None,
    past: Operand | None = None,
    attention_bias: Operand | None = None,
    past_length: Operand | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: tuple[int, ...] | None = None,
    past_present_share_buffer: int = 0,
    do_rotary: int = 0,
    **_: Any,
) -> list[Shape]:
    if do_rotary:
        raise NotImplementedFeature("do_rotary is not supported here: use RotaryEmbedding and MultiHeadAttention")
    require_rank(x, 3, "an input")
    batch, length, depth = x.shape
    require_shape(weights, (depth, None), "weights")
    require_shape(bias, weights.shape[1:], "a bias")
    _q, key_width, value_width = _projection_widths(weights.shape[1], qkv_hidden_sizes)
    key_size, value_size = head_size(key_width, num_heads, "key"), head_size(value_width, num_heads, "value")
    kept = length
    if past is not None:
        for size in (key_size, value_size):
            require_shape(past, (2, batch, num_heads, None, size), "past")
        if past_present_share_buffer and past_length is None:
            raise InvalidArgument("past_present_share_buffer needs the input past_sequence_length")
        kept = past.shape[3] + (0 if past_present_share_buffer else length)
    if not past_present_share_buffer:
        require_broadcast(attention_bias, (batch, num_heads, length, kept), "attention_bias")
    return [(batch, length, value_width), (2, batch, num_heads, kept, key_size)]


def attend_projected(
    projected: Array,
    mask: Array | None,
    past: Array | None,
    attention_bias: Array | None = None,
    past_length: Array | None = None,
    *,
    num_heads: int,
    output_count: int,
    qkv_hidden_sizes: tuple[int, ...] | None = None,
    **options: Any,
) -> tuple[Array, ...]:
    """Attention over query, key and value that lie side by side in `projected`."""
    width = _projection_widths(projected.shape[2], qkv_hidden_sizes)[0]
    q, k, v = (split_heads(part, num_heads) for part in np.split(projected, [width, 2 * width], 2))
    if past is None and output_count < 2:
        return _attend_padded(q, k, v, mask, attention_bias, past=0, **options)[:1]
    require_shape(v, k.shape, "values, to share a cache with the keys,")
    present, start = _appended(past, np.stack([k, v]), past_length)
    k, v = present[:, :, :, : start + k.shape[2]]
    return _attend_padded(q, k, v, mask, attention_bias, past=start, **options)[0], present


@op("Attention", domain=MICROSOFT, shape=projected_attention_shapes, widen=True)
def projected_attention(
    x: Floating,
    weights: Floating,
    bias: Floating | None = None,
    mask: Integer | None = None,
    past: Floating | None = None,
    attention_bias: Floating | None = None,
    past_length: Integer | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: tuple[int, ...] | None = None,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = MASK_FILTER_VALUE,
    past_present_share_buffer: int = 0,
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    output_count: int,
) -> tuple[Array, ...]:
    layout: dict[str, Any] = {"num_heads": num_heads, "qkv_hidden_sizes": qkv_hidden_sizes}
    flags: dict[str, Any] = {"past_present_share_buffer": past_present_share_buffer, "do_rotary": do_rotary}
    projected_attention_shapes(x, weights, bias, mask, past, attention_bias, past_length, **layout, **flags)
    return attend_projected(
        matmul(x, weights) + (0 if bias is None else bias),
        mask,
        past,
        attention_bias,
        past_length if past_present_share_buffer else None,
        unidirectional=unidirectional,
        scale=scale,
        mask_filter_value=mask_filter_value,
        output_count=output_count,
        **layout,
    )
