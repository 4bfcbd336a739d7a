"""Layer normalization, fused with the sums that come before it in a transformer."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.graph.dims import Shape
from pyort.graph.facts import Fact
from pyort.memory.element_types import FLOAT32, INT32, DType
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.microsoft.packed_weights import require_size
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, common_type, require_rank, resolve_axis
from pyort.ops.standard.attention_core import require_both_or_neither, require_broadcast, require_shape
from pyort.ops.standard.normalization import layer_normalization, simplified_layer_normalization
from pyort.ops.standard.quantization import dequantize
from pyort.ops.standard.rotary import rows_at

EPSILON = 9.999999960041972e-13


def skip_shapes(x: Operand, skip: Operand, *parameters: Operand | None, **_: Any) -> list[Shape]:
    width = x.shape[resolve_axis(-1, x.ndim)]
    require_broadcast(skip, x.shape, "skip")
    for parameter in parameters:
        require_shape(parameter, (width,), "gamma, beta and bias")
    statistics = (*x.shape[:-1], 1)
    return [x.shape, statistics, statistics, x.shape]


def _skip_types(*operands: Fact | None, **_: Any) -> list[DType]:
    dtype = common_type(*operands)
    return [dtype, FLOAT32, FLOAT32, dtype]


def _summed(x: Array, skip: Array, bias: Array | None) -> Array:
    return x + skip if bias is None else x + skip + bias


@op("SkipLayerNormalization", domain=MICROSOFT, shape=skip_shapes, dtype=_skip_types, widen=True)
def skip_layer_normalization(
    x: Floating,
    skip: Floating,
    gamma: Floating,
    beta: Floating | None = None,
    bias: Floating | None = None,
    *,
    epsilon: float = EPSILON,
) -> tuple[Array, ...]:
    skip_shapes(x, skip, gamma, beta, bias)
    total = _summed(x, skip, bias)
    return *layer_normalization(total, gamma, beta, epsilon=epsilon), total


@op("SkipSimplifiedLayerNormalization", domain=MICROSOFT, shape=skip_shapes, dtype=_skip_types, widen=True)
def skip_simplified_layer_normalization(
    x: Floating, skip: Floating, gamma: Floating, bias: Floating | None = None, *, epsilon: float = EPSILON
) -> tuple[Array, ...]:
    skip_shapes(x, skip, gamma, bias)
    total = _summed(x, skip, bias)
    y, inverse_root = simplified_layer_normalization(total, gamma, epsilon=epsilon)
    return y, np.zeros_like(inverse_root), inverse_root, total


def embed_shapes(
    words: Operand,
    segments: Operand | None,
    word_table: Operand,
    position_table: Operand,
    segment_table: Operand | None,
    gamma: Operand,
    beta: Operand,
    mask: Operand | None = None,
    positions: Operand | None = None,
    **_: Any,
) -> list[Shape]:
    require_rank(words, 2, "input_ids")
    if segments is not None:  # Without them, every token is of segment 0.
        require_both_or_neither(segments, segment_table, "segment_ids and segment_embedding")
    require_shape(segments, words.shape, "segment_ids")
    require_shape(mask, words.shape, "a mask")
    require_broadcast(positions, words.shape, "position_ids")
    require_rank(gamma, 1, "gamma")
    require_shape(beta, gamma.shape, "beta")
    for table in (word_table, position_table, segment_table):
        require_shape(table, (None, *gamma.shape), "embeddings")
    shape = (*words.shape, *gamma.shape)
    return [shape, words.shape[:1], shape]


def _looked_up(tables: list[Any], words: Array, positions: Array | None, segments: Array | None) -> list[Array]:
    positions = np.arange(words.shape[1]) if positions is None else positions
    segments = np.zeros((1, 1), INT32) if segments is None and tables[2] is not None else segments
    indices = {"input_ids": words, "position_ids": positions, "segment_ids": segments}
    return [rows_at(table, ids, name) for table, (name, ids) in zip(tables, indices.items()) if ids is not None]


def _token_counts(words: Array, mask: Array | None) -> Array:
    return np.zeros(len(words), INT32) if mask is None else (mask == 1).sum(1, INT32)


def _embed_types(words: Fact, segments: Fact | None, word_table: Fact, *_: Fact | None, **__: Any) -> list[DType]:
    return [word_table.dtype, INT32, word_table.dtype]


@op("EmbedLayerNormalization", domain=MICROSOFT, shape=embed_shapes, dtype=_embed_types)
def embed_layer_normalization(
    words: Integer,
    segments: Integer | None,
    word_table: Floating,
    position_table: Floating,
    segment_table: Floating | None,
    gamma: Floating,
    beta: Floating,
    mask: Integer | None = None,
    positions: Integer | None = None,
    *,
    epsilon: float = EPSILON,
    mask_index_type: int = 1,
) -> tuple[Array, ...]:
    embed_shapes(words, segments, word_table, position_table, segment_table, gamma, beta, mask, positions)
    # Widening after the lookup spares converting the whole vocabulary.
    first, *rest = _looked_up([word_table, position_table, segment_table], words, positions, segments)
    total = sum(rest, first.astype(FLOAT32))
    y = layer_normalization(total, gamma.astype(FLOAT32), beta, epsilon=epsilon)[0]
    return y.astype(first.dtype), _token_counts(words, mask), total.astype(first.dtype)


def _quantized_embed_shapes(*operands: Any, **_: Any) -> list[Shape]:
    words, segments, word_table, position_table, segment_table, gamma, beta, mask, *parameters = operands
    for parameter in parameters:
        require_size(parameter, 1, "a scale or zero point")
    _word_scale, _position_scale, segment_scale, *_others = parameters
    require_both_or_neither(segment_table, segment_scale, "segment_embedding and its scale")
    return embed_shapes(words, segments, word_table, position_table, segment_table, gamma, beta, mask)[:2]


@op(
    "QEmbedLayerNormalization", domain=MICROSOFT, shape=_quantized_embed_shapes, dtype=lambda *_, **__: [FLOAT32, INT32]
)
def quantized_embed_layer_normalization(
    words: Integer,
    segments: Integer | None,
    word_table: Integer,
    position_table: Integer,
    segment_table: Integer | None,
    gamma: Integer,
    beta: Integer,
    mask: Integer | None,
    word_scale: Floating,
    position_scale: Floating,
    segment_scale: Floating | None,
    gamma_scale: Floating,
    beta_scale: Floating,
    word_zero: Integer,
    position_zero: Integer,
    segment_zero: Integer | None,
    gamma_zero: Integer,
    beta_zero: Integer,
    *,
    epsilon: float = EPSILON,
) -> tuple[Array, Array]:
    tables = [word_table, position_table, segment_table]
    scales: list[Any] = [word_scale, position_scale, segment_scale]
    zeros = [word_zero, position_zero, segment_zero]
    _quantized_embed_shapes(words, segments, *tables, gamma, beta, mask, *scales, gamma_scale, beta_scale, *zeros)
    first, *rest = map(dequantize, _looked_up(tables, words, None, segments), scales, zeros)
    gamma, beta = dequantize(gamma, gamma_scale, gamma_zero), dequantize(beta, beta_scale, beta_zero)
    return layer_normalization(sum(rest, first), gamma, beta, epsilon=epsilon)[0], _token_counts(words, mask)
