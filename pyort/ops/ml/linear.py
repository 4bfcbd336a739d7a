"""Linear classifiers and regressors."""

from __future__ import annotations

import numpy as np

from pyort.base.errors import InvalidGraph
from pyort.graph.dims import Shape
from pyort.memory.element_types import FLOAT32, INT64, STRING
from pyort.ops.ml.scores import CLASSIFIER, FLOAT64, REGRESSOR, Predictor, as_rows, both_classes
from pyort.ops.operands import Array, Numeric
from pyort.ops.registry import op
from pyort.ops.rules import Operand
from pyort.ops.standard.lookup import column, the_one_of


def matrix(name: str, values: tuple[float, ...], rows: int) -> Array:
    if rows < 1 or not values or len(values) % rows:
        raise InvalidGraph(f"expected {name} to fill {rows} rows of equal length, got {len(values)} numbers")
    return column(values, FLOAT32).reshape(rows, -1)


def class_labels(integers: tuple[int, ...] | None, strings: tuple[str, ...] | None) -> Array:
    return the_one_of(classlabels_ints=(integers, INT64), classlabels_strings=(strings, STRING))


class LinearModel(Predictor):
    def __init__(
        self,
        *,
        coefficients: tuple[float, ...] = (),
        intercepts: tuple[float, ...] = (),
        targets: int = 1,
        post_transform: str = "NONE",
    ) -> None:
        self.weights = matrix("coefficients", coefficients, targets)
        if len(intercepts) not in (0, targets):
            raise InvalidGraph(f"expected {targets} intercepts or none, got {len(intercepts)}")
        self.intercepts = column(intercepts or (0.0,), FLOAT64)
        super().__init__(post_transform)
        self.columns = targets

    def shape_of_scores(self, x: Operand) -> Shape:
        return as_rows(x, self.weights.shape[1])[0], self.columns

    def scores(self, x: Array) -> Array:
        self.shape_of_scores(x)
        return np.atleast_2d(x).astype(FLOAT64) @ self.weights.T + self.intercepts


@op("LinearRegressor", prepare=LinearModel, **REGRESSOR)
def linear_regressor(x: Numeric, *, model: LinearModel) -> Array:
    return model.transform(model.scores(x)).astype(FLOAT32)


class LinearClassifier(LinearModel):
    """With two labels there may be one row of coefficients, for the score of the second label."""

    def __init__(
        self,
        *,
        coefficients: tuple[float, ...],
        intercepts: tuple[float, ...] = (),
        classlabels_ints: tuple[int, ...] | None = None,
        classlabels_strings: tuple[str, ...] | None = None,
        multi_class: int = 0,  # how the model was trained, which post_transform already reflects
        post_transform: str = "NONE",
    ) -> None:
        self.labels = class_labels(classlabels_ints, classlabels_strings)
        rows = len(intercepts) or self.labels.size
        if rows != self.labels.size and (rows, self.labels.size) != (1, 2):
            raise InvalidGraph(f"expected an intercept for each of the {self.labels.size} labels, got {rows}")
        super().__init__(coefficients=coefficients, intercepts=intercepts, targets=rows, post_transform=post_transform)
        self.columns = self.labels.size
        self.complement = post_transform in ("NONE", "PROBIT")


@op("LinearClassifier", prepare=LinearClassifier, **CLASSIFIER)
def linear_classifier(x: Numeric, *, model: LinearClassifier) -> tuple[Array, Array]:
    scores = model.scores(x)
    if scores.shape[1] < model.columns:
        winners, scores = (scores[:, 0] > 0).astype(INT64), both_classes(scores, complement=model.complement)
    else:
        winners = scores.argmax(1)
    return model.labels[winners], model.transform(scores).astype(FLOAT32)
