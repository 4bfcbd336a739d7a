"""Rotary position embedding."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape, surely
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, require_rank
from pyort.ops.standard.attention_core import (
    merge_heads,
    require_broadcast,
    require_shape,
    shape_by_heads,
    split_heads,
)


def rotate(x: Array, cos: Array, sin: Array, interleaved: int) -> Array:
    """Turns the leading pairs of channels of each head, one pair for each angle in [batch, position, angle]."""
    pairs = cos.shape[-1]
    first = slice(0, 2 * pairs, 2) if interleaved else slice(0, pairs)
    second = slice(1, 2 * pairs, 2) if interleaved else slice(pairs, 2 * pairs)
    cos, sin = np.expand_dims(cos, -3), np.expand_dims(sin, -3)
    y = x.copy()
    y[..., first] = x[..., first] * cos - x[..., second] * sin
    y[..., second] = x[..., first] * sin + x[..., second] * cos
    return y


def rows_at(table: Array, positions: Array, what: str) -> Array:
    if positions.size and (positions.min() < 0 or positions.max() >= len(table)):
        raise InvalidArgument(
            f"expected {what} from 0 to {len(table) - 1}, got values from {positions.min()} to {positions.max()}"
        )
    return table[positions]


def rotated_pairs(channels: Dim, rotary_embedding_dim: int, cos: Operand, sin: Operand) -> Dim:
    """How many pairs of channels are turned. The caches must have an angle for each."""
    width = rotary_embedding_dim or channels
    if surely(lambda: width < 0 or width > channels or width % 2 != 0):
        raise InvalidArgument(f"expected to rotate an even number of a head's {channels} channels, got {width}")
    require_shape(sin, cos.shape, "sin_cache")
    if cos.ndim == 0 or surely(lambda: cos.shape[-1] < width // 2):
        raise InvalidArgument(
            f"expected cos_cache with {width // 2} angles a position, got the shape {list(cos.shape)}"
        )
    return width // 2


def _rotary_shape(
    x: Operand,
    cos: Operand,
    sin: Operand,
    positions: Operand | None = None,
    *,
    num_heads: int | None,
    rotary_embedding_dim: int,
    **_: Any,
) -> Shape:
    batch, _heads, length, channels = shape_by_heads(x, num_heads, "X")
    pairs = rotated_pairs(channels, rotary_embedding_dim, cos, sin)
    if positions is None:
        require_rank(cos, 3, "cos_cache, without position_ids,")
        require_broadcast(cos, (batch, length, pairs), "cos_cache")
    else:
        require_shape(cos, (None, pairs), "cos_cache")
        require_rank(positions, 2, "position_ids")
        require_broadcast(positions, (batch, length), "position_ids")
    return x.shape


@op("RotaryEmbedding", since=23, shape=_rotary_shape, widen=True)
def rotary_embedding(
    x: Floating,
    cos: Floating,
    sin: Floating,
    positions: Integer | None = None,
    *,
    interleaved: int = 0,
    num_heads: int | None = None,
    rotary_embedding_dim: int = 0,
) -> Array:
    _rotary_shape(x, cos, sin, positions, num_heads=num_heads, rotary_embedding_dim=rotary_embedding_dim)
    if positions is not None:
        cos, sin = rows_at(cos, positions, "position_ids"), rows_at(sin, positions, "position_ids")
    y = rotate(split_heads(x, num_heads), cos, sin, interleaved)
    return y if x.ndim == 4 else merge_heads(y)
