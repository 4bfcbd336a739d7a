"""Classification losses."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand
from pyort.ops.standard.attention_core import require_shape
from pyort.ops.standard.interpolation import require_one_of
from pyort.ops.standard.softmax import log_softmax


def _loss_shape(scores: Operand, labels: Operand, weights: Operand | None = None, *, reduction: str, **_: Any) -> Shape:
    require_one_of(reduction, ("none", "sum", "mean"), "reduction")
    if scores.ndim < 2:
        raise InvalidArgument(f"expected scores with a batch and classes, got the shape {list(scores.shape)}")
    require_shape(labels, scores.shape[:1] + scores.shape[2:], "the labels")
    require_shape(weights, scores.shape[1:2], "the weights")
    return labels.shape if reduction == "none" else ()


@op("NegativeLogLikelihoodLoss", since=12, shape=_loss_shape, widen=True)
def negative_log_likelihood(
    scores: Floating,
    labels: Integer,
    weights: Floating | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Array:
    _loss_shape(scores, labels, weights, reduction=reduction)
    counts = np.ones(labels.shape, bool) if ignore_index is None else labels != ignore_index
    classes = labels[counts]
    unknown = classes[(classes < 0) | (classes >= scores.shape[1])]
    if unknown.size:
        raise InvalidArgument(f"expected labels from 0 to {scores.shape[1] - 1}, got {unknown[0]}")
    images, *places = counts.nonzero()
    factors = np.ones(len(classes)) if weights is None else weights[classes].astype(np.float64)
    losses = np.zeros(labels.shape)
    losses[counts] = -scores[(images, classes, *places)] * factors
    if reduction == "none":
        return losses.astype(scores.dtype)
    return np.array(losses.sum() / (factors.sum() if reduction == "mean" else 1), scores.dtype)


@op(
    "SoftmaxCrossEntropyLoss",
    since=12,
    shape=lambda scores, *others, **attributes: [_loss_shape(scores, *others, **attributes), scores.shape],
    widen=True,
)
def softmax_cross_entropy(
    scores: Floating,
    labels: Integer,
    weights: Floating | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> tuple[Array, Array]:
    _loss_shape(scores, labels, weights, reduction=reduction)
    logs = log_softmax(scores, axis=1)
    return negative_log_likelihood(logs, labels, weights, ignore_index=ignore_index, reduction=reduction), logs
