"""What the classifiers and regressors share: rows of features, class labels, and transforms of scores."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any, Self

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape
from pyort.graph.facts import Fact
from pyort.graph.ir import Value
from pyort.memory.element_types import FLOAT32, Array, DType
from pyort.ops.rules import Operand, fixed_type, require_equal
from pyort.ops.standard.lookup import Encode, require_choice

ML = "ai.onnx.ml"
FLOAT64 = np.dtype(np.float64)
_ELEMENTS_PER_BATCH = 1 << 16  # keeps the temporaries in the cache
_ZERO = 1e-7  # SOFTMAX_ZERO leaves out scores no larger than this


def as_rows(x: Operand, features: int | None = None) -> tuple[Dim, Dim]:
    """The input's shape as [rows, features]. A vector is one row."""
    if x.ndim not in (1, 2):
        raise InvalidArgument(f"expected an input of shape [rows, features] or [features], got {list(x.shape)}")
    if features is not None:
        require_equal(x.shape[-1], features, "the input's and the model's numbers of features")
    return x.shape[0] if x.ndim == 2 else 1, x.shape[-1]


def batches(rows: int, elements_per_row: int) -> Iterator[slice]:
    step = max(_ELEMENTS_PER_BATCH // max(elements_per_row, 1), 1)
    return (slice(start, start + step) for start in range(0, rows, step))


def logistic(scores: Array) -> Array:
    return 1 / (1 + np.exp(-scores))


def _softmax(scores: Array) -> Array:
    weights = np.exp(scores - scores.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def _softmax_of_nonzero(scores: Array) -> Array:
    zero = np.abs(scores) <= _ZERO
    return np.where(zero, 0, _softmax(np.where(zero, -np.inf, scores)))


def _probit(scores: Array) -> Array:
    """Winitzki's approximation of the inverse error function, as models expect: its relative error is about 2e-3."""
    centered, a = 2 * scores - 1, 0.147
    # Each choice avoids a difference of nearly equal numbers, in the tails or around one half.
    logarithm = np.where(np.abs(centered) < 0.5, np.log1p(-centered * centered), np.log(4 * scores * (1 - scores)))
    middle = 2 / (np.pi * a) + logarithm / 2
    root = np.sqrt(middle * middle - logarithm / a)
    return np.sign(centered) * np.sqrt(2 * np.where(middle > 0, -logarithm / a / (root + middle), root - middle))


# In the order in which TreeEnsemble numbers them.
TRANSFORMS: dict[str, Callable[[Array], Array]] = {
    "NONE": lambda scores: scores,
    "SOFTMAX": _softmax,
    "LOGISTIC": logistic,
    "SOFTMAX_ZERO": _softmax_of_nonzero,
    "PROBIT": _probit,
}


class Predictor:
    """A model whose scores go through a `post_transform`. A classifier also has `labels`."""

    labels: Array

    def __init__(self, post_transform: str) -> None:
        require_choice("post_transform", post_transform, TRANSFORMS)
        self.post_transform = post_transform
        self.transform = TRANSFORMS[post_transform]

    def shape_of_scores(self, x: Operand) -> Shape:
        """Refuses an input that doesn't fit."""
        raise NotImplementedError

    def coded(self, x: Value, encode: Encode) -> Self:
        """Gives the classifier with integer codes for labels."""
        coded = copy(self)
        coded.labels = encode(self.labels)
        return coded


def both_classes(scores: Array, *, complement: bool) -> Array:
    """Two columns from the second class's one, which is a probability (`complement`) or else a margin."""
    return np.hstack([1 - scores if complement else -scores, scores])


def _classifier_types(x: Fact, *, model: Any) -> list[DType]:
    return [model.labels.dtype, FLOAT32]


def _classifier_shapes(x: Fact, *, model: Predictor) -> list[Shape]:
    shape = model.shape_of_scores(x)
    return [shape[:1], shape]


def shape_of_scores(x: Fact, *, model: Predictor) -> Shape:
    return model.shape_of_scores(x)


CLASSIFIER: dict[str, Any] = {"domain": ML, "dtype": _classifier_types, "shape": _classifier_shapes}
REGRESSOR: dict[str, Any] = {"domain": ML, "dtype": fixed_type(FLOAT32), "shape": shape_of_scores}
