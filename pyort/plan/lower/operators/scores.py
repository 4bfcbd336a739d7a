"""Linear models, and what all classical models do with their scores: choose a label, and apply a transform."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pyort.graph.facts import Fact
from pyort.kernels._native import ffi, lib
from pyort.kernels.binding import Kernels
from pyort.memory.element_types import FLOAT32, INT64, UINT8, Array, DType
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder, Deferred
from pyort.plan.lower.expression_code import ELEMENTS
from pyort.plan.lower.fused import apply
from pyort.plan.lower.operators.arithmetic import NUMBER_CASES, add, converted
from pyort.plan.lower.operators.products import as_matrices, multiplied
from pyort.plan.lower.operators.statistics import softmax_along
from pyort.plan.packing.layouts import Layout, Panels
from pyort.plan.packing.tables import aligned_empty, made_once
from pyort.plan.select.registry import lowering

ML = "ai.onnx.ml"


def as_rows(plan: Builder, x: Term, dtype: DType = FLOAT32) -> Term:
    """Gives a model's input as a matrix of this type. A vector is one row."""
    return converted(plan, x if x.ndim == 2 else plan.reshape(x, (1, *x.shape)), dtype)


def transformed(plan: Builder, scores: Term, transform: str) -> Term:
    """Applies a `post_transform` to each row."""
    if transform == "NONE":
        return scores
    if scores.dtype == FLOAT32 and transform == "SOFTMAX":
        return softmax_along(plan, scores, [1])
    if scores.dtype == FLOAT32 and transform == "LOGISTIC":
        return apply(plan, lib.OP_SIGMOID, scores)
    out, (rows, width) = plan.allocate(scores.dtype, scores.shape), scores.shape
    kinds = {"element": ELEMENTS[scores.dtype], "transform": getattr(lib, f"TRANSFORM_{transform}")}
    plan.call("transform_scores", x=plan.dense(scores), out=out, rows=rows, width=width, **kinds)
    return out


def classified(
    plan: Builder, scores: Term, labels: Array, *, complement: bool = False, threshold: float = 0.0
) -> tuple[Tensor, Tensor]:
    """Gives each row's label, and a score for every label.

    With two labels a lone score is the second's, which wins above the threshold. The first's is its negative, or its
    `complement` to 1.
    """
    x, (rows, width) = plan.dense(scores), scores.shape
    best = plan.allocate(INT64, (rows,))
    pairs = plan.allocate(FLOAT32, (rows, 2)) if width < labels.size else None
    lone = {"out_pairs": pairs, "threshold": threshold, "origin": 1.0 if complement else -0.0}
    plan.call("classify", x=x, labels=plan.constant(labels), out=best, rows=rows, width=width, **lone)
    return best, pairs or x


@made_once
def _weight_panels(model: Any, weights_of: Callable[[Any], Array], kernels: Kernels) -> Panels:
    weights = weights_of(model)
    panels = Panels(Fact(FLOAT32, weights.shape), Layout(Panels, as_matrices, (True,)), kernels)
    panels.storage = aligned_empty(panels.size_in_bytes, UINT8)
    panels.fill(weights, ffi.NULL)
    return panels


@made_once
def _weight_matrix(model: Any, weights_of: Callable[[Any], Array]) -> Array:
    return np.ascontiguousarray(weights_of(model).T)


def linear_scores(plan: Builder, x: Term, model: Any, weights_of: Callable[[Any], Array], intercepts: Array) -> Term:
    """Multiplies rows by the weights [targets, features] that a function of the model gives, and adds intercepts."""
    rows = as_rows(plan, x)
    weights: Term
    if isinstance(rows, Deferred) and rows.is_sparse:
        weights = plan.constant(_weight_matrix(model, weights_of))
    else:
        weights = _weight_panels(model, weights_of, plan.kernels)
    return add(plan, multiplied(plan, rows, weights), plan.constant(intercepts.astype(FLOAT32)))


def _coefficients(model: Any) -> Array:
    return model.weights


@lowering("LinearRegressor", domain=ML, cases=NUMBER_CASES, approximate=True)
def linear_regressor(plan: Builder, x: Term, *, model: Any) -> Term:
    return transformed(plan, linear_scores(plan, x, model, _coefficients, model.intercepts), model.post_transform)


@lowering("LinearClassifier", domain=ML, cases=NUMBER_CASES, approximate=True)
def linear_classifier(plan: Builder, x: Term, *, model: Any) -> list[Term]:
    scores = linear_scores(plan, x, model, _coefficients, model.intercepts)
    best, scores = classified(plan, scores, model.labels, complement=model.complement)
    return [best, transformed(plan, scores, model.post_transform)]
