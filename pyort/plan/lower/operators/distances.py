"""Operators that compare rows with many points: CDist, and support vector machines."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.graph.facts import Fact
from pyort.kernels._native import lib
from pyort.kernels.binding import Kernels
from pyort.memory.element_types import FLOAT32, FLOAT64, INT64, Array, DType
from pyort.ops.microsoft import MICROSOFT
from pyort.plan.ir.terms import Tensor, Term, is_one
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.expression_code import ELEMENTS
from pyort.plan.lower.operators.arithmetic import FLOAT_CASES, FLOATS, NUMBER_CASES, number, truth, where
from pyort.plan.lower.operators.copies import padded
from pyort.plan.lower.operators.scores import ML, as_rows, classified, linear_scores, transformed
from pyort.plan.packing.layouts import Layout, Packed, Rows
from pyort.plan.packing.tables import aligned_empty, made_once, point_panels
from pyort.plan.select.registry import Choice, lowering, require_type
from pyort.plan.target import Target


def _panel_width(kernels: Kernels, dtype: DType) -> int:
    return lib.POINT_PANEL_VECS * kernels.lanes * FLOAT32.itemsize // dtype.itemsize


def _select_distances(target: Target, a: Fact, b: Fact, **_: Any) -> Choice | None:
    if b.dtype not in FLOATS:
        return None
    return Choice({"b": Layout(Rows, point_panels, (_panel_width(target.kernels, b.dtype),))})


@lowering("CDist", domain=MICROSOFT, cases=FLOAT_CASES, approximate=True, select=_select_distances)
def distances(plan: Builder, a: Term, b: Term, *, metric: str) -> Tensor:
    require_type(FLOATS, a, b)
    (count, depth), width = b.shape, _panel_width(plan.kernels, b.dtype)
    if isinstance(b, Packed):
        panels = b.tensor()
    else:
        panel_count = (count + width - 1) // width
        points = padded(plan, b, [(0, panel_count * width - count), (0, 0)], (0, 1))
        panels = plan.dense(points.view((panel_count, depth, width), (width * depth, 1, depth)))
    out = plan.allocate(a.dtype, plan.shape)
    sizes = {"rows": a.shape[0], "count": count, "depth": depth, "element": ELEMENTS[a.dtype]}
    plan.call("distances", x=plan.dense(a), panels=panels, out=out, takes_root=metric == "euclidean", **sizes)
    return out


@made_once
def _support_panels(model: Any, width: int) -> Array:
    arranged = point_panels(model.kernel.points, width)
    panels = aligned_empty(arranged.size, FLOAT32).reshape(arranged.shape)
    panels[...] = arranged
    return panels


@made_once
def _spans(model: Any) -> Array:
    """Gives the two `struct vector_span` of each margin. A pair has one for each class, and a regressor one."""
    count = model.kernel.count
    if not hasattr(model, "spans"):
        return np.array([[[0, count, 0], [0, 0, 0]]], INT64)
    firsts, counts = np.array([(span.start, span.stop - span.start) for span in model.spans], INT64).T
    classes, weight_rows = np.stack([model.first, model.second], 1), np.stack([model.second - 1, model.first], 1)
    return np.stack([firsts[classes], counts[classes], weight_rows * count + firsts[classes]], 2)


def _hyperplanes(model: Any) -> Array:
    """With a linear kernel, the support vectors of each margin add up to one."""
    points = model.kernel.points
    if not hasattr(model, "weights"):
        return points
    weights = model.weights.reshape(-1)
    planes = [sum(weights[at : at + n] @ points[first : first + n] for first, n, at in two) for two in _spans(model)]
    return np.array(planes, FLOAT32)


def _margins(plan: Builder, x: Term, model: Any) -> Term:
    kernel = model.kernel
    if kernel.kind == "LINEAR":
        return linear_scores(plan, x, model, _hyperplanes, model.rho)
    x = plan.dense(as_rows(plan, x))
    panels, spans, rows = _support_panels(model, _panel_width(plan.kernels, FLOAT32)), _spans(model), x.shape[0]
    threads, block_rows = (1, 1) if is_one(rows) else (plan.threads, lib.POINT_BLOCK_ROWS)
    out = plan.allocate(FLOAT32, (rows, len(spans)))
    plan.call(
        "svm_margins",
        x=x,
        panels=plan.constant(panels),
        weights=plan.constant(model.weights.astype(FLOAT32)),
        spans=plan.constant(spans),
        rho=plan.constant(model.rho),
        out=out,
        scratch=plan.allocate(FLOAT32, (threads, block_rows, len(panels), panels.shape[2])),
        rows=rows,
        count=kernel.count,
        depth=kernel.features,
        margins=len(spans),
        similarity=getattr(lib, f"SIMILARITY_{kernel.kind}"),
        block_rows=block_rows,
        gamma=kernel.gamma,
        offset=kernel.offset,
        degree=kernel.degree,
    )
    return out


@lowering("SVMRegressor", domain=ML, cases=NUMBER_CASES, approximate=True)
def svm_regressor(plan: Builder, x: Term, *, model: Any) -> Term:
    scores = _margins(plan, x, model)
    if model.one_class:
        scores = where(plan, truth(plan, lib.OP_LESS, number(plan, 0), scores), number(plan, 1), number(plan, -1))
    return transformed(plan, scores, model.post_transform)


def _voted(plan: Builder, margins: Tensor, model: Any) -> tuple[Tensor, Tensor]:
    """Gives the label that wins most pairs, and the probabilities if the model has them, or else the margins."""
    rows, classes = margins.shape[0], model.labels.size
    best, calibration = plan.allocate(INT64, (rows,)), {}
    if model.slopes.size:
        calibration = {name: plan.constant(getattr(model, name).astype(FLOAT32)) for name in ("slopes", "offsets")}
        calibration["out_probabilities"] = plan.allocate(FLOAT32, (rows, classes))
    scratch = plan.allocate(FLOAT64, (plan.threads, classes * (2 * classes + 2)))
    labels, sizes = plan.constant(model.labels), {"rows": rows, "classes": classes}
    plan.call("vote_pairs", x=margins, labels=labels, out=best, scratch=scratch, **sizes, **calibration)
    return best, calibration.get("out_probabilities", margins)


@lowering("SVMClassifier", domain=ML, cases=NUMBER_CASES, approximate=True)
def svm_classifier(plan: Builder, x: Term, *, model: Any) -> list[Term]:
    margins = plan.dense(_margins(plan, x, model))
    if not model.is_pairwise:
        best, scores = classified(plan, margins, model.labels)
    elif model.labels.size == 2 and not model.slopes.size:
        best, scores = classified(plan, margins, model.labels[::-1])  # A positive margin is the first class's.
    else:
        best, scores = _voted(plan, margins, model)
    return [best, transformed(plan, scores, model.post_transform)]
