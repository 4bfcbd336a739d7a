"""Support vector machines, laid out as libsvm trains them."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from pyort.base.errors import InvalidGraph
from pyort.graph.dims import Shape
from pyort.memory.element_types import FLOAT32, INT64
from pyort.ops.ml.linear import class_labels, matrix
from pyort.ops.ml.scores import (
    CLASSIFIER,
    FLOAT64,
    REGRESSOR,
    Predictor,
    as_rows,
    batches,
    both_classes,
    logistic,
)
from pyort.ops.operands import Array, Numeric
from pyort.ops.registry import op
from pyort.ops.rules import Operand
from pyort.ops.standard.lookup import column, require_choice

# libsvm's constants. Its probabilities are those of an iteration that stops early, so they are part of the meaning.
_LEAST_PROBABILITY = 1e-7
_COUPLING_TOLERANCE = 0.005
_COUPLING_ROUNDS = 100
# Terms of this size leave float64 ten digits when they cancel. Past it, near points are subtracted one by one.
_LARGEST_SAFE_EXPONENT = 1e6
_LEAST_ROWS_PER_BATCH = 16  # or else the products are too thin for BLAS


class Kernel:
    """The similarity of rows to each of the vectors."""

    def __init__(self, vectors: Array, kind: str = "LINEAR", parameters: tuple[float, ...] = ()) -> None:
        require_choice("kernel_type", kind, ("LINEAR", "POLY", "RBF", "SIGMOID"))
        if len(parameters) not in (0, 3):
            raise InvalidGraph(f"expected kernel_params to be gamma, coef0 and degree, got {len(parameters)} numbers")
        self.kind = kind
        self.gamma, self.offset, self.degree = column(parameters or (0, 0, 0), FLOAT64)
        self.count, self.features = vectors.shape
        self.points = vectors

    @cached_property
    def origin(self) -> Array:
        """Distances come from products, which cancel badly far from the origin."""
        return np.median(self.points, 0).astype(FLOAT64) if self.kind == "RBF" else np.zeros(self.features)

    @cached_property
    def vectors(self) -> Array:
        return self.points - self.origin

    @cached_property
    def squared_norms(self) -> Array:
        return np.square(self.vectors).sum(1)

    def of(self, x: Array) -> Array:
        x = x - self.origin
        products = x @ self.vectors.T
        if self.kind == "RBF":
            return np.exp(-self.gamma * self._squared_distances(x, products))
        if self.kind == "LINEAR":
            return products
        products = self.gamma * products + self.offset
        return products**self.degree if self.kind == "POLY" else np.tanh(products)

    def _squared_distances(self, x: Array, products: Array) -> Array:
        norms = np.square(x).sum(1, keepdims=True)
        distances = norms + self.squared_norms - 2 * products
        if (self.gamma * norms > _LARGEST_SAFE_EXPONENT).any():
            rows, vectors = np.nonzero(distances * _LARGEST_SAFE_EXPONENT < norms)
            distances[rows, vectors] = sum(np.square(a[rows] - b[vectors]) for a, b in zip(x.T, self.vectors.T))
        distances[np.isinf(x).any(1) & ~np.isnan(x).any(1)] = np.inf
        return np.maximum(distances, 0)

    def batches(self, x: Array) -> list[Array]:
        as_rows(x, self.features)
        x = np.atleast_2d(x)
        return [x[batch] for batch in batches(len(x), self.count // _LEAST_ROWS_PER_BATCH)] or [x]


def _require_length(name: str, values: tuple[float, ...], length: int) -> Array:
    if len(values) != length:
        raise InvalidGraph(f"expected {length} numbers in {name}, got {len(values)}")
    return column(values, FLOAT64)


class SupportVectorRegressor(Predictor):
    def __init__(
        self,
        *,
        coefficients: tuple[float, ...] = (),
        support_vectors: tuple[float, ...] = (),
        n_supports: int = 0,
        rho: tuple[float, ...] = (),
        kernel_type: str = "LINEAR",
        kernel_params: tuple[float, ...] = (),
        one_class: int = 0,
        post_transform: str = "NONE",
    ) -> None:
        if n_supports:
            self.kernel = Kernel(matrix("support_vectors", support_vectors, n_supports), kernel_type, kernel_params)
            self.weights = _require_length("coefficients", coefficients, n_supports)
        else:
            self.kernel, self.weights = Kernel(matrix("coefficients", coefficients, 1)), np.ones(1)
        self.rho = _require_length("rho", rho or (0.0,), 1)
        self.one_class = one_class
        super().__init__(post_transform)

    def shape_of_scores(self, x: Operand) -> Shape:
        return as_rows(x, self.kernel.features)[0], 1


@op("SVMRegressor", prepare=SupportVectorRegressor, **REGRESSOR)
def svm_regressor(x: Numeric, *, model: SupportVectorRegressor) -> Array:
    sums = [model.kernel.of(rows) @ model.weights for rows in model.kernel.batches(x)]
    scores = np.concatenate(sums).reshape(-1, 1) + model.rho
    return model.transform(np.where(scores > 0, 1.0, -1.0) if model.one_class else scores).astype(FLOAT32)


class SupportVectorClassifier(Predictor):
    """A contest for each pair of classes; or, without support vectors, a linear score for each class."""

    def __init__(
        self,
        *,
        coefficients: tuple[float, ...] = (),
        support_vectors: tuple[float, ...] = (),
        vectors_per_class: tuple[int, ...] = (),
        rho: tuple[float, ...] = (),
        prob_a: tuple[float, ...] = (),
        prob_b: tuple[float, ...] = (),
        kernel_type: str = "LINEAR",
        kernel_params: tuple[float, ...] = (),
        classlabels_ints: tuple[int, ...] | None = None,
        classlabels_strings: tuple[str, ...] | None = None,
        post_transform: str = "NONE",
    ) -> None:
        self.labels = class_labels(classlabels_ints, classlabels_strings)
        super().__init__(post_transform)
        self.columns = classes = self.labels.size
        self.is_pairwise = any(vectors_per_class)
        if not self.is_pairwise:
            self.kernel = Kernel(matrix("coefficients", coefficients, classes))
            self.rho = _require_length("rho", rho or (0.0,), classes if len(rho) > 1 else 1)
            return
        if classes < 2 or len(vectors_per_class) != classes or min(vectors_per_class) < 0:
            raise InvalidGraph(
                f"expected two or more labels and a count for each in vectors_per_class, "
                f"got {classes} labels and {list(vectors_per_class)}"
            )
        vectors, pairs = sum(vectors_per_class), classes * (classes - 1) // 2
        self.kernel = Kernel(matrix("support_vectors", support_vectors, vectors), kernel_type, kernel_params)
        self.rho = _require_length("rho", rho, pairs)
        self.weights = _require_length("coefficients", coefficients, (classes - 1) * vectors).reshape(-1, vectors)
        ends = np.cumsum(vectors_per_class).tolist()
        self.spans = [slice(end - count, end) for end, count in zip(ends, vectors_per_class)]
        self.first, self.second = np.triu_indices(classes, 1)
        self.slopes = _require_length("prob_a", prob_a, pairs if prob_a else 0)
        self.offsets = _require_length("prob_b", prob_b, len(prob_a))
        if not prob_a:
            self.columns = max(pairs, 2)

    def shape_of_scores(self, x: Operand) -> Shape:
        return as_rows(x, self.kernel.features)[0], self.columns

    def classify(self, x: Array) -> tuple[Array, Array]:
        """The winning class of each row, and the scores."""
        similarities, rows, classes = self.kernel.of(x), len(x), self.labels.size
        if not self.is_pairwise:
            scores = similarities + self.rho
            return scores.argmax(1), scores
        # [row, class, opponent], where the opponents are numbered without the class itself.
        shares = np.stack([similarities[:, span] @ self.weights[:, span].T for span in self.spans], 1)
        margins = shares[:, self.first, self.second - 1] + shares[:, self.second, self.first] + self.rho
        cells = np.where(margins > 0, self.first, self.second) + np.arange(rows).reshape(-1, 1) * classes
        winners = np.bincount(cells.reshape(-1), minlength=rows * classes).reshape(rows, classes).argmax(1)
        if not self.slopes.size:
            return winners, both_classes(margins, complement=False) if classes == 2 else margins
        chances = logistic(-(margins * self.slopes + self.offsets)).clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        beats = np.zeros((rows, classes, classes))
        beats[:, self.first, self.second], beats[:, self.second, self.first] = chances, 1 - chances
        return winners, _couple(beats)


def _couple(beats: Array) -> Array:
    """Class probabilities from the chance that each class beats each other: Wu, Lin and Weng's second method."""
    rows, classes, _ = beats.shape
    diagonal = np.square(beats).sum(1)
    form = -beats * beats.transpose(0, 2, 1)
    form[:, range(classes), range(classes)] = diagonal
    result = np.full((rows, classes), 1 / classes)
    result[np.isnan(diagonal).any(1)] = np.nan
    for _ in range(max(_COUPLING_ROUNDS, classes)):
        gradient = np.einsum("rij,rj->ri", form, result)
        value = (gradient * result).sum(1)
        unsettled = np.abs(gradient - value[:, None]).max(1) >= _COUPLING_TOLERANCE / classes
        if not unsettled.any():
            break
        for index in range(classes):
            gradient = np.einsum("rij,rj->ri", form, result)
            step = ((gradient * result).sum(1) - gradient[:, index]) / diagonal[:, index] * unsettled
            result[:, index] += step
            result /= 1 + step[:, None]
    return result


@op("SVMClassifier", prepare=SupportVectorClassifier, **CLASSIFIER)
def svm_classifier(x: Numeric, *, model: SupportVectorClassifier) -> tuple[Array, Array]:
    winners, scores = zip(*map(model.classify, model.kernel.batches(x)))
    return model.labels[np.concatenate(winners, dtype=INT64)], model.transform(np.concatenate(scores)).astype(FLOAT32)
