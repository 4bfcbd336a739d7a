"""Grouped attention in which each block of queries sees only some blocks of keys."""

from __future__ import annotations

from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape, Undecided, minimum
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.microsoft.group_query_attention import group_query_attention, group_query_shapes
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, require_rank
from pyort.ops.standard.attention_core import require_shape
from pyort.ops.standard.patterns import only_element


def _sparse_shapes(
    query: Operand, key: Any, value: Any, past_key: Operand, past_value: Any, *others: Any, **attributes: Any
) -> list[Shape]:
    require_rank(query, 3, "query")
    require_rank(past_key, 4, "past_key")
    _row_starts, _columns, total_length, key_lengths, cos, sin = (*others, None, None)[:6]
    require_shape(key_lengths, query.shape[:1], "key_total_sequence_lengths")
    with suppress(Undecided):  # The shapes are known even while the total length is not.
        operands: Any = query, key, value, past_key, past_value, key_lengths, total_length, cos, sin
        group_query_shapes(*operands, **dense_attributes(attributes))
    return [(*query.shape[:2], attributes["num_heads"] * past_key.shape[3]), past_key.shape, past_key.shape]


def dense_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """Gives all the attributes of the GroupQueryAttention that does the work."""
    own = {name: value for name, value in attributes.items() if name != "sparse_block_size"}
    return (group_query_attention.__kwdefaults__ or {}) | own


def require_layouts(
    row_starts: Operand, columns: Operand, heads: int, block_size: int, length: Dim, total: Dim, capacity: Dim
) -> None:
    require_rank(row_starts, 2, "block_row_indices")
    layouts, most = row_starts.shape[0], minimum((row_starts.shape[1] - 1) * block_size, capacity)
    require_shape(columns, (layouts, None), "block_col_indices")
    if layouts == 0 or heads % layouts != 0 or block_size < 1 or not 0 < length <= total <= most:
        raise InvalidArgument(f"expected layouts that divide the heads, and {length} to {most} positions, got {total}")


def _block_masks(row_starts: Array, columns: Array) -> Array:
    """Gives [layout, block of queries, block of keys], from each layout's compressed rows."""
    blocks = row_starts.shape[1] - 1
    masks = np.zeros((len(row_starts), blocks, blocks), bool)
    for mask, starts, listed in zip(masks, row_starts.tolist(), columns):
        for row, (start, stop) in zip(mask, pairwise(starts)):
            seen = listed[start:stop]
            if not 0 <= start <= stop <= len(listed) or ((seen < 0) | (seen >= blocks)).any():
                raise InvalidArgument(f"expected rising block_row_indices, and block_col_indices below {blocks}")
            row[seen] = True
    return masks


@op("SparseAttention", domain=MICROSOFT, shape=_sparse_shapes, shaped_by=("total_length",), widen=True)
def sparse_attention(
    query: Floating,
    key: Floating | None,
    value: Floating | None,
    past_key: Floating,
    past_value: Floating,
    row_starts: Integer,
    columns: Integer,
    total_length: Integer,
    key_lengths: Integer,
    cos: Floating | None = None,
    sin: Floating | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    sparse_block_size: int,
    scale: float = 0.0,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
) -> tuple[Array, ...]:
    """The heads take the layouts in turn. The caches keep their size."""
    require_rank(query, 3, "query")
    require_rank(past_key, 4, "past_key")
    require_shape(key_lengths, query.shape[:1], "key_total_sequence_lengths")
    length, total = query.shape[1], only_element(total_length, "total_sequence_length")
    require_layouts(row_starts, columns, num_heads, sparse_block_size, length, total, past_key.shape[2])
    masks = _block_masks(row_starts, columns)
    starts = np.clip(key_lengths - length, 0, total - length)
    rows, keys = (starts[:, None] + np.arange(length)) // sparse_block_size, np.arange(total) // sparse_block_size
    bias = np.where(masks[:, rows[:, :, None], keys], query.dtype.type(0), -np.inf).swapaxes(0, 1)
    y, *presents = group_query_attention(
        *(query, key, value, past_key, past_value, key_lengths - 1, total_length, cos, sin, None),
        np.tile(bias, (1, num_heads // len(masks), 1, 1)),
        num_heads=num_heads,
        kv_num_heads=kv_num_heads,
        scale=scale,
        do_rotary=do_rotary,
        rotary_interleaved=rotary_interleaved,
    )
    is_written = (np.arange(past_key.shape[2]) < (starts + length)[:, None])[:, None, :, None]
    return y, *(np.where(is_written, new, old) for new, old in zip(presents, (past_key, past_value)))
