"""Rotary position embedding, with one position for each token, or three: in time, height and width."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape, surely
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, require_rank
from pyort.ops.standard.attention_core import merge_heads, require_broadcast, require_shape, shape_by_heads, split_heads
from pyort.ops.standard.rotary import rotate, rotated_pairs, rows_at


def rotary_layout(
    x: Operand, cos: Operand, sin: Operand, *, num_heads: int, rotary_embedding_dim: int, **_: Any
) -> tuple[Shape, Dim]:
    """The input's shape by heads, and the number of pairs that are turned. By default a head is all pairs."""
    require_rank(cos, 2, "cos_cache")
    heads = num_heads
    if x.ndim == 3 and not num_heads:
        if rotary_embedding_dim or surely(lambda: cos.shape[1] == 0):
            raise InvalidArgument("num_heads is needed, since cos_cache doesn't give the size of a head")
        heads = x.shape[2] // (2 * cos.shape[1])
    shape = shape_by_heads(x, heads, "the input")
    return shape, rotated_pairs(shape[3], rotary_embedding_dim, cos, sin)


def angle_row_length(cache: Operand, channels: Dim, pairs: Dim) -> Dim:
    """How far apart the angles of two positions lie in a cache.

    A cache with room for a whole head holds the rows of a partial rotation end to end, as ONNX Runtime reads it.
    """
    return pairs if 2 * cache.shape[1] == channels else cache.shape[1]


def _angles(cache: Array, channels: Dim, pairs: Dim, positions: Array) -> Array:
    length = angle_row_length(cache, channels, pairs)
    rows = cache.reshape(-1)[: len(cache) * length].reshape(len(cache), length)
    return rows_at(rows[:, :pairs], positions, "position_ids")


def _rotary_shape(x: Operand, positions: Operand, cos: Operand, sin: Operand, **attributes: Any) -> Shape:
    (batch, _, length, _), _ = rotary_layout(x, cos, sin, **attributes)
    require_broadcast(positions, (batch, length) if positions.ndim == 2 else (1,), "position_ids")
    return x.shape


def _rotated(x: Array, heads: int, cos: Array, sin: Array, interleaved: int) -> Array:
    y = rotate(split_heads(x, heads), cos, sin, interleaved)
    return y if x.ndim == 4 else merge_heads(y)


@op("RotaryEmbedding", domain=MICROSOFT, shape=_rotary_shape, widen=True)
def rotary_embedding(
    x: Floating,
    positions: Integer,
    cos: Floating,
    sin: Floating,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1.0,  # has no effect in ONNX Runtime either
) -> Array:
    layout = {"num_heads": num_heads, "rotary_embedding_dim": rotary_embedding_dim}
    _rotary_shape(x, positions, cos, sin, **layout)
    (_, heads, length, channels), pairs = rotary_layout(x, cos, sin, **layout)
    if positions.ndim < 2:  # just the first token's position
        positions = positions.reshape(1, 1) + np.arange(length)
    cos, sin = (_angles(table, channels, pairs, positions) for table in (cos, sin))
    return _rotated(x, heads, cos, sin, interleaved)


def _multimodal_shape(x: Operand, positions: Operand, cos: Operand, sin: Operand, **attributes: Any) -> Shape:
    (batch, _, length, _), _ = rotary_layout(x, cos, sin, **attributes)
    require_shape(positions, (3, batch, length), "position_ids")
    return x.shape


def position_of_each_angle(pairs: int, sections: tuple[int, ...], layout: int) -> Array:
    """Which of a token's three positions each angle follows."""
    if len(sections) != 3 or min(sections) < 0 or sum(sections) != pairs:
        raise InvalidArgument(f"expected three sizes that add up to {pairs} as mrope_section, got {list(sections)}")
    if not layout:
        return np.repeat(np.arange(3), sections)
    angles = np.arange(pairs)
    return np.where(angles // 3 < np.array(sections)[angles % 3], angles % 3, 0)


@op("MRotaryEmbedding", domain=MICROSOFT, shape=_multimodal_shape, widen=True)
def multimodal_rotary_embedding(
    x: Floating,
    positions: Integer,
    cos: Floating,
    sin: Floating,
    *,
    mrope_section: tuple[int, ...],
    mrope_layout: int = 0,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1.0,
) -> Array:
    layout = {"num_heads": num_heads, "rotary_embedding_dim": rotary_embedding_dim}
    _multimodal_shape(x, positions, cos, sin, **layout)
    (_, heads, _, _), pairs = rotary_layout(x, cos, sin, **layout)
    source = position_of_each_angle(int(pairs), mrope_section, mrope_layout)
    cos, sin = (np.choose(source, rows_at(table[:, :pairs], positions, "position_ids")) * scale for table in (cos, sin))
    return _rotated(x, heads, cos, sin, interleaved)
