"""Rotary position embedding as a node of its own, by fused expressions on views of the heads."""

from __future__ import annotations

from typing import Any

from pyort.graph.dims import Dim
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, INT32, INT64
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.microsoft.rotary import rotary_layout
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.operators.arithmetic import add, combine, multiply
from pyort.plan.lower.operators.attention import HEADS_INSIDE, by_heads
from pyort.plan.lower.operators.copies import counted
from pyort.plan.lower.operators.embeddings import rows_at
from pyort.plan.select.registry import lowering, require_float32, require_type


def _for_every_head(plan: Builder, angles: Term, pairs: Dim) -> Tensor:
    """Views the first `pairs` angles of [batch, position, angle] so that they broadcast over the heads."""
    rows = plan.tensor(angles).sliced(2, 0, pairs)
    return rows.view((rows.shape[0], 1, *rows.shape[1:]), (rows.strides[0], 0, *rows.strides[1:]))


def _rotated(plan: Builder, x: Term, heads: int | None, cos: Term, sin: Term, pairs: Dim, interleaved: int) -> Tensor:
    """Turns the leading pairs of channels of each head, and copies the other channels."""
    require_float32(x, cos, sin)
    source = by_heads(plan, x, heads)
    cos, sin = _for_every_head(plan, cos, pairs), _for_every_head(plan, sin, pairs)
    out = plan.allocate(FLOAT32, source.shape, source.order)
    second_start, step = (1, 2) if interleaved else (pairs, 1)
    first, second = source.sliced(3, 0, pairs, step), source.sliced(3, second_start, pairs, step)
    new_first = combine(plan, lib.OP_SUB, multiply(plan, first, cos), multiply(plan, second, sin))
    plan.write(new_first, out.sliced(3, 0, pairs, step))
    new_second = add(plan, multiply(plan, first, sin), multiply(plan, second, cos))
    plan.write(new_second, out.sliced(3, second_start, pairs, step))
    unturned = 3, 2 * pairs, source.shape[3] - 2 * pairs
    plan.write(source.sliced(*unturned), out.sliced(*unturned))
    return out if x.ndim == 4 else plan.reshape(out.permuted(HEADS_INSIDE), plan.shape)


@lowering("RotaryEmbedding")
def rotary_embedding(
    plan: Builder,
    x: Term,
    cos: Term,
    sin: Term,
    positions: Term | None = None,
    *,
    interleaved: int,
    num_heads: int | None,
    rotary_embedding_dim: int,
) -> Tensor:
    """Without `positions`, the angles are given for each token."""
    if positions:
        cos, sin = rows_at(plan, cos, positions), rows_at(plan, sin, positions)
    width = rotary_embedding_dim or (x.shape[3] if x.ndim == 4 else x.shape[2] // num_heads)
    return _rotated(plan, x, num_heads, cos, sin, width // 2, interleaved)


@lowering("RotaryEmbedding", domain=MICROSOFT)
def microsoft_rotary_embedding(
    plan: Builder, x: Term, positions: Term, cos: Term, sin: Term, *, interleaved: int, **attributes: Any
) -> Tensor:
    """`positions` has one position for each token, or only that of the first token."""
    require_type((INT32, INT64), positions)
    (_, heads, length, _), pairs = rotary_layout(x, cos, sin, **attributes)
    if positions.ndim < 2:
        positions = add(plan, plan.reshape(positions, (1, 1)), counted(plan, positions.dtype, length))
    cos, sin = rows_at(plan, cos, positions), rows_at(plan, sin, positions)
    return _rotated(plan, x, heads, cos, sin, pairs, interleaved)
