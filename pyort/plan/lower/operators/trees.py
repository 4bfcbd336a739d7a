"""Tree ensembles. The kernel `forest` walks one table of all the trees' nodes, and adds up the leaves' votes."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, INT64, Array
from pyort.plan.ir.terms import Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import apply
from pyort.plan.lower.operators.statistics import softmax_along
from pyort.plan.select.registry import Declined, lowering, require_float32

_MOST_FEATURES, _MOST_TARGETS = 1 << 27, 1 << 14


def _numbered(forest: Any, links: Array) -> Array:
    """Turns links into rows of the table of nodes, in which the leaves follow the branches."""
    return np.where(links < 0, len(forest.features) + ~links, links).astype(np.uint32)


def _nodes_of(forest: Any) -> Array:
    """Gives the table of nodes, which is made once for all the plans of a session.

    A row holds a threshold, a feature with its condition, and two children. A leaf is its own child.
    """
    if "kernel_nodes" not in vars(forest):
        branches = len(forest.features)
        nodes = np.zeros((branches + len(forest.vote_starts) - 1, 4), np.uint32)
        nodes[:branches, 0] = forest.thresholds.view(np.uint32)
        nodes[:branches, 1] = forest.features.astype(np.uint32) << 5 | forest.conditions
        nodes[:branches, 2:] = _numbered(forest, forest.children)
        nodes[branches:, 2:] = np.arange(branches, len(nodes))[:, None]
        forest.kernel_nodes = nodes
    return forest.kernel_nodes


@lowering(
    "TreeEnsembleClassifier",
    "TreeEnsembleRegressor",
    "TreeEnsemble",
    domain="ai.onnx.ml",
    cases="float; sums and averages; integer labels; no sets of values",
)
def tree_ensemble(plan: Builder, x: Term, *, model: Any) -> Any:
    """One kernel walks all the trees and sums their votes. A transform of the scores follows it."""
    forest, labels = model.forest, getattr(model, "labels", None)
    require_float32(x, plan.results[-1] if labels is None else None)
    if forest.thresholds.dtype != FLOAT32 or forest.members.size or forest.aggregate not in ("SUM", "AVERAGE"):
        raise Declined("its kernel sums or averages, and compares with single float thresholds")
    if not forest.roots.size or forest.feature_count > _MOST_FEATURES or forest.target_count > _MOST_TARGETS:
        raise Declined("it has no trees, or too many features or targets")
    if model.post_transform not in ("NONE", "SOFTMAX", "LOGISTIC"):
        raise Declined(f"its kernel has no {model.post_transform}")
    rows, columns = shape = model.shape_of_scores(x)
    scores, best = plan.allocate(FLOAT32, shape), None if labels is None else plan.allocate(INT64, (rows,))
    plan.call(
        "forest",
        x=plan.dense(x),
        nodes=plan.constant(_nodes_of(forest)),
        roots=plan.constant(_numbered(forest, forest.roots)),
        **{name: plan.constant(getattr(forest, name)) for name in ("vote_starts", "vote_targets", "vote_weights")},
        base=plan.constant(model.base),
        labels=None if labels is None else plan.constant(labels),
        out=scores,
        out_labels=best,
        scratch=plan.allocate(model.base.dtype, (plan.threads, lib.FOREST_ROWS, forest.target_count)),
        rows=rows,
        features=x.shape[-1],
        trees=forest.roots.size,
        branches=len(forest.features),
        targets=forest.target_count,
        columns=columns,
        only_less_or_equal=forest.only_less_or_equal,
        share=1 / forest.roots.size if forest.aggregate == "AVERAGE" else 1.0,
        origin=float(getattr(model, "is_probability", False)),
    )
    result: Term = scores
    if model.post_transform != "NONE":
        result = (
            softmax_along(plan, scores, [1])
            if model.post_transform == "SOFTMAX"
            else apply(plan, lib.OP_SIGMOID, scores)
        )
    return [best, result] if best else result
