"""Rotary position embedding as a node of its own. One kernel looks up the angles and turns the heads."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.graph.dims import Dim, Shape
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, INT32, INT64
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.microsoft.rotary import angle_row_length, position_of_each_angle, rotary_layout
from pyort.plan.ir.terms import Tensor, Term, merged_axes
from pyort.plan.lower.builder import Builder, all_axes
from pyort.plan.lower.expression_code import ELEMENTS
from pyort.plan.lower.operators.arithmetic import affine, in_own_type, number, truth
from pyort.plan.lower.operators.attention import HEADS_INSIDE, by_heads
from pyort.plan.lower.operators.gathering import taken
from pyort.plan.select.registry import Declined, lowering, require_float32, require_type


def _strides_by_token(x: Tensor, rows: Shape, *trailing: Dim) -> Shape:
    """Gives the strides over [batch, head, token] of a tensor that has [batch, token] and then `trailing`."""
    batch_stride, token_stride = x.broadcast_to((rows[0], rows[2], *trailing)).strides[:2]
    return batch_stride, 0, token_stride


def _rotated(
    plan: Builder, x: Term, heads: int | None, cos: Term, sin: Term, positions: Term | None, **settings: Any
) -> Tensor:
    """Without `positions`, the angles are given for each token. Positions of a rank under 2 are the first token's."""
    require_float32(x, cos, sin)
    require_type((INT32, INT64), positions)
    if cos.ndim != (2 if positions else 3):
        raise Declined("its angles have another rank than its kernel takes")
    source, angles = by_heads(plan, x, heads), plan.dense(cos)
    rows, order = source.shape[:3], [axis for axis in source.order if axis != 3]
    out = plan.allocate(FLOAT32, source.shape, (*order, 3))
    strides = {"x_strides": source.strides[:3], "result_strides": out.strides[:3]}
    if positions:
        positions = plan.tensor(positions)
        settings = {"position_element": ELEMENTS[positions.dtype], "angle_row_stride": angles.strides[0]} | settings
        strides["position_strides"] = _strides_by_token(positions, rows)
        strides["counting_strides"] = 0, 0, int(positions.ndim < 2)
    else:
        strides["angle_strides"] = _strides_by_token(angles, rows, angles.shape[2])
    sizes, *merged = merged_axes(rows, order, *strides.values())
    plan.call(
        "rotate",
        x=source,
        cos=angles,
        sin=plan.dense(sin),
        positions=positions,
        out=out,
        sizes=all_axes(sizes),
        angle_rows=angles.shape[0] if positions else 1,
        depth=source.shape[3],
        **dict(zip(strides, merged)),
        **settings,
    )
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
    if positions and positions.ndim != 2:
        raise Declined("its kernel takes a matrix of positions")
    width = rotary_embedding_dim or (x.shape[3] if x.ndim == 4 else x.shape[2] // num_heads)
    return _rotated(plan, x, num_heads, cos, sin, positions, pairs=width // 2, is_interleaved=interleaved)


@lowering("RotaryEmbedding", domain=MICROSOFT)
def microsoft_rotary_embedding(
    plan: Builder, x: Term, positions: Term, cos: Term, sin: Term, *, interleaved: int, **attributes: Any
) -> Tensor:
    (_, heads, _, channels), pairs = rotary_layout(x, cos, sin, **attributes)
    layout = {"pairs": pairs, "angle_row_stride": angle_row_length(cos, channels, pairs)}
    return _rotated(plan, x, heads, cos, sin, positions, is_interleaved=interleaved, **layout)


@lowering("MRotaryEmbedding", domain=MICROSOFT)
def multimodal_rotary_embedding(
    plan: Builder, x: Term, positions: Term, cos: Term, sin: Term, *, interleaved: int, scale: float, **attributes: Any
) -> Tensor:
    """Looks up the angles of all three positions, and chooses among them."""
    require_float32(cos, sin)
    require_type((INT32, INT64), positions)
    (_, heads, _, _), pairs = rotary_layout(x, cos, sin, **attributes)
    source = position_of_each_angle(plan.pinned(pairs), attributes["mrope_section"], attributes["mrope_layout"])
    # A gather would count a negative position from the end, so that becomes one which it refuses.
    is_negative = truth(plan, lib.OP_LESS, plan.tensor(positions), number(plan, 0, positions.dtype))
    refused = number(plan, np.iinfo(positions.dtype).max, positions.dtype)
    rows = plan.dense(in_own_type(plan, lib.OP_WHERE, is_negative, refused, plan.tensor(positions)))

    def chosen(table: Term) -> Term:
        angles = plan.tensor(taken(plan, table, rows, 0)).sliced(3, 0, pairs)
        first, *others = (angles.sliced(0, index, 1).permuted((1, 2, 3)) for index in range(3))
        result: Term = first
        for index, other in enumerate(others, 1):
            result = in_own_type(plan, lib.OP_WHERE, plan.constant(source == index), other, result)
        return affine(plan, result, scale)

    return _rotated(plan, x, heads, chosen(cos), chosen(sin), None, pairs=pairs, is_interleaved=interleaved)
