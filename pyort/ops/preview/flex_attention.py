"""Attention whose scores and weights pass through subgraphs."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape
from pyort.memory.element_types import FLOAT32, DType, dtype_of, name_of
from pyort.ops.operands import Array, Body, Floating
from pyort.ops.registry import op
from pyort.ops.rules import Operand, require_rank
from pyort.ops.standard.attention_core import attended_shape, grouped_product, normalize_scores, scaled_scores


def _flex_shape(q: Operand, k: Operand, v: Operand, **_: Any) -> Shape:
    for x, name in ((q, "Q"), (k, "K"), (v, "V")):
        require_rank(x, 4, name)
    return attended_shape(q.shape, k.shape, v.shape)


def _modified(x: Array, body: Body | None, dtype: DType, name: str) -> Array:
    if body is None:
        return x
    results = body(x.astype(dtype, copy=False))
    if len(results) != 1 or not isinstance(results[0], np.ndarray) or results[0].shape != x.shape:
        got = [list(np.shape(result)) for result in results]
        raise InvalidArgument(f"expected {name} to give one {name_of(dtype)}{list(x.shape)}, got the shapes {got}")
    return results[0].astype(x.dtype, copy=False)


@op("FlexAttention", domain="ai.onnx.preview", shape=_flex_shape, widen=True)
def flex_attention(
    q: Floating,
    k: Floating,
    v: Floating,
    *,
    scale: float | None = None,
    softmax_precision: int | None = None,
    score_mod: Body | None = None,
    prob_mod: Body | None = None,
) -> Array:
    _flex_shape(q, k, v)
    precision = dtype_of(softmax_precision) if softmax_precision else q.dtype
    scores = scaled_scores(q, k, scale).astype(np.float64 if max(precision.itemsize, q.itemsize) > 4 else FLOAT32)
    weights = normalize_scores(_modified(scores, score_mod, precision, "score_mod"))
    return grouped_product(_modified(weights, prob_mod, precision, "prob_mod").astype(v.dtype, copy=False), v)
