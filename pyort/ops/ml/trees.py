"""The tree operators: two ways of writing down a `Forest`, and what becomes of its scores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyort.base.errors import InvalidGraph
from pyort.graph.dims import Shape
from pyort.memory.element_types import FLOAT32, INT64, STRING, UINT8
from pyort.ops.ml.forest import (
    AGGREGATES,
    EQUAL,
    GREATER,
    LESS,
    MEMBER,
    MISSING,
    Forest,
    as_pairs,
    require_range,
)
from pyort.ops.ml.scores import (
    CLASSIFIER,
    FLOAT64,
    ML,
    REGRESSOR,
    TRANSFORMS,
    Predictor,
    both_classes,
    shape_of_scores,
)
from pyort.ops.operands import Array, Floating, Numeric
from pyort.ops.registry import op
from pyort.ops.rules import Operand
from pyort.ops.standard.lookup import Lookup, column, require_choice, the_one_of

# In the order in which TreeEnsemble numbers them.
_CONDITIONS = {
    "BRANCH_LEQ": LESS | EQUAL,
    "BRANCH_LT": LESS,
    "BRANCH_GTE": GREATER | EQUAL,
    "BRANCH_GT": GREATER,
    "BRANCH_EQ": EQUAL,
    "BRANCH_NEQ": LESS | GREATER | MISSING,  # NaN differs from everything
}
_LEAF = 0
_CONDITIONS_BY_NAME = _CONDITIONS | {"LEAF": _LEAF}
_CONDITIONS_BY_NUMBER = (*_CONDITIONS.values(), MEMBER)


class TreeModel(Predictor):
    """A forest's scores, plus `base` (float64 [targets]), through the `post_transform`."""

    def __init__(self, forest: Forest, base: Array, post_transform: str) -> None:
        if base.size not in (0, forest.target_count):
            raise InvalidGraph(f"expected {forest.target_count} base values or none, got {base.size}")
        self.forest = forest
        self.base = base.astype(FLOAT64) if base.size else np.zeros(forest.target_count)
        super().__init__(post_transform)

    def shape_of_scores(self, x: Operand) -> Shape:
        return self.forest.shape_of_scores(x)

    def finish(self, scores: Array) -> Array:
        return self.transform(scores + self.base)


class TreeClassifier(TreeModel):
    """With two labels the forest may have one target, the score of the second label."""

    def __init__(self, forest: Forest, base: Array, post_transform: str, labels: Array) -> None:
        super().__init__(forest, base, post_transform)
        self.labels = labels
        # Nothing in the model says whether a lone score is a probability or a margin, so the weights have to.
        self.is_probability = post_transform in ("NONE", "PROBIT") and bool((forest.vote_weights >= 0).all())

    def shape_of_scores(self, x: Operand) -> Shape:
        return self.forest.shape_of_scores(x)[0], self.labels.size

    def classify(self, scores: Array) -> tuple[Array, Array]:
        # Rounding first lets equal votes tie, whatever error their float32 weights carry.
        scores = (scores + self.base).astype(FLOAT32).astype(FLOAT64)
        if self.forest.target_count < self.labels.size:
            scores = both_classes(scores, complement=self.is_probability)
        return self.labels[scores.argmax(1)], self.transform(scores).astype(FLOAT32)


def _require_same_length(**lists: Any) -> None:
    lengths = {name: len(values) for name, values in lists.items()}
    if len(set(lengths.values())) > 1:
        raise InvalidGraph(f"expected attributes of one length, got {lengths}")


def _floats(values: Sequence[float], tensor: Array | None) -> Array:
    if tensor is not None and tensor.size and values:
        raise InvalidGraph("a list of floats is given twice, also in the attribute that ends in _as_tensor")
    return column(values, FLOAT32) if tensor is None or not tensor.size else tensor.reshape(-1)


def _with_missing(conditions: Array, tracks_true: Sequence[int]) -> Array:
    if not tracks_true:
        return conditions
    _require_same_length(nodes_modes=conditions, nodes_missing_value_tracks_true=tracks_true)
    return conditions | (column(tracks_true, INT64) != 0).view(UINT8) * MISSING


class _NodeNames:
    """Converters number trees, and each tree's nodes, in order from 0. That needs no search."""

    def __init__(self, trees: Array, ids: Array) -> None:
        self._starts = np.append(np.flatnonzero(ids == 0), ids.size)
        is_plain = np.array_equal(self._counted(trees, ids), np.arange(ids.size))
        self._lookup = None if is_plain else Lookup(as_pairs(trees, ids))

    def _counted(self, trees: Array, ids: Array) -> Array:
        starts, ends = (self._starts.take(trees + side, mode="clip") for side in (0, 1))
        return np.where((trees >= 0) & (ids >= 0) & (ids < ends - starts), starts + ids, -1)

    def positions(self, trees: Array, ids: Array) -> Array:
        return self._lookup.positions(as_pairs(trees, ids)) if self._lookup else self._counted(trees, ids)


class NodeTable:
    """The `nodes_*` attributes of opsets 1 and 3, where a node is named by its tree's id and its own."""

    def __init__(
        self,
        *,
        nodes_treeids: tuple[int, ...] = (),
        nodes_nodeids: tuple[int, ...] = (),
        nodes_featureids: tuple[int, ...] = (),
        nodes_modes: tuple[str, ...] = (),
        nodes_values: tuple[float, ...] = (),
        nodes_values_as_tensor: Array | None = None,
        nodes_truenodeids: tuple[int, ...] = (),
        nodes_falsenodeids: tuple[int, ...] = (),
        nodes_missing_value_tracks_true: tuple[int, ...] = (),
        nodes_hitrates: tuple[float, ...] = (),
        nodes_hitrates_as_tensor: Array | None = None,
    ) -> None:
        thresholds = _floats(nodes_values, nodes_values_as_tensor)
        _require_same_length(
            nodes_treeids=nodes_treeids,
            nodes_nodeids=nodes_nodeids,
            nodes_featureids=nodes_featureids,
            nodes_modes=nodes_modes,
            nodes_values=thresholds,
            nodes_truenodeids=nodes_truenodeids,
            nodes_falsenodeids=nodes_falsenodeids,
        )
        for mode in set(nodes_modes):
            require_choice("each of nodes_modes", mode, _CONDITIONS_BY_NAME)
        conditions = np.fromiter(map(_CONDITIONS_BY_NAME.get, nodes_modes), UINT8, len(nodes_modes))
        trees, ids = column(nodes_treeids, INT64), column(nodes_nodeids, INT64)
        self._names = _NodeNames(trees, ids)
        repeated = np.flatnonzero(self._find(trees, ids) != np.arange(ids.size))
        if repeated.size:
            raise InvalidGraph(f"tree {trees[repeated[0]]} has two nodes with the id {ids[repeated[0]]}")
        is_leaf = conditions == _LEAF
        branches = np.flatnonzero(~is_leaf)
        self._links = np.where(is_leaf, -np.cumsum(is_leaf), np.cumsum(~is_leaf) - 1)
        sides = [column(side, INT64)[branches] for side in (nodes_falsenodeids, nodes_truenodeids)]
        children = np.stack([self._find(trees[branches], side) for side in sides], 1)
        tops = np.flatnonzero(np.bincount(children.reshape(-1), minlength=ids.size) == 0)
        self._structure: dict[str, Any] = {
            "roots": self._links[tops[np.unique(trees[tops], return_index=True)[1]]],
            "features": column(nodes_featureids, INT64)[branches],
            "thresholds": thresholds[branches],
            "conditions": _with_missing(conditions, nodes_missing_value_tracks_true)[branches],
            "children": self._links[children],
            "leaf_count": ids.size - branches.size,
        }

    def _find(self, trees: Array, ids: Array) -> Array:
        places = self._names.positions(trees, ids)
        if (places < 0).any():
            raise InvalidGraph(f"tree {trees[places.argmin()]} has no node with the id {ids[places.argmin()]}")
        return places

    def with_votes(
        self, trees: Sequence[int], nodes: Sequence[int], targets: Array, weights: Array, count: int, aggregate: str
    ) -> Forest:
        _require_same_length(treeids=trees, nodeids=nodes, ids=targets, weights=weights)
        links = self._links[self._find(column(trees, INT64), column(nodes, INT64))]
        cast = links < 0  # old converters also give weights to branches
        votes: dict[str, Any] = {
            "vote_leaves": ~links[cast],
            "vote_targets": targets[cast],
            "vote_weights": weights[cast],
        }
        return Forest(**self._structure, **votes, target_count=count, aggregate=aggregate)


def _node_table(attributes: dict[str, Any]) -> NodeTable:
    known = NodeTable.__init__.__kwdefaults__ or {}
    for name in attributes.keys() - known.keys():
        raise InvalidGraph(f"the attribute {name!r} is unknown")
    for name, value in attributes.items():
        if not isinstance(value, np.ndarray if known[name] is None else tuple):
            raise InvalidGraph(f"expected the attribute {name!r} to be a {'tensor' if known[name] is None else 'list'}")
    return NodeTable(**attributes)


def _regressor(
    *,
    target_treeids: tuple[int, ...] = (),
    target_nodeids: tuple[int, ...] = (),
    target_ids: tuple[int, ...] = (),
    target_weights: tuple[float, ...] = (),
    target_weights_as_tensor: Array | None = None,
    n_targets: int | None = None,
    aggregate_function: str = "SUM",
    base_values: tuple[float, ...] = (),
    base_values_as_tensor: Array | None = None,
    post_transform: str = "NONE",
    **nodes: Any,
) -> TreeModel:
    targets, weights = column(target_ids, INT64), _floats(target_weights, target_weights_as_tensor)
    count = int(targets.max(initial=0)) + 1 if n_targets is None else n_targets
    forest = _node_table(nodes).with_votes(target_treeids, target_nodeids, targets, weights, count, aggregate_function)
    return TreeModel(forest, _floats(base_values, base_values_as_tensor), post_transform)


@op("TreeEnsembleRegressor", prepare=_regressor, **REGRESSOR)
def tree_ensemble_regressor(x: Numeric, *, model: TreeModel) -> Array:
    return model.finish(model.forest.scores(x)).astype(FLOAT32)


def _classifier(
    *,
    class_treeids: tuple[int, ...] = (),
    class_nodeids: tuple[int, ...] = (),
    class_ids: tuple[int, ...] = (),
    class_weights: tuple[float, ...] = (),
    class_weights_as_tensor: Array | None = None,
    classlabels_int64s: tuple[int, ...] | None = None,
    classlabels_strings: tuple[str, ...] | None = None,
    base_values: tuple[float, ...] = (),
    base_values_as_tensor: Array | None = None,
    post_transform: str = "NONE",
    **nodes: Any,
) -> TreeClassifier:
    labels = the_one_of(
        classlabels_int64s=(classlabels_int64s, INT64), classlabels_strings=(classlabels_strings, STRING)
    )
    classes, weights = column(class_ids, INT64), _floats(class_weights, class_weights_as_tensor)
    require_range("class_ids", classes, labels.size)
    base, count = _floats(base_values, base_values_as_tensor), labels.size
    if count == 2 and classes.size and classes.min() == classes.max():
        classes, count, base = np.zeros_like(classes), 1, base[1:] if base.size == 2 else base
    elif count == 2 and base.size == 1:
        base = np.append(base, 0)
    forest = _node_table(nodes).with_votes(class_treeids, class_nodeids, classes, weights, count, "SUM")
    return TreeClassifier(forest, base, post_transform, labels)


@op("TreeEnsembleClassifier", prepare=_classifier, **CLASSIFIER)
def tree_ensemble_classifier(x: Numeric, *, model: TreeClassifier) -> tuple[Array, Array]:
    return model.classify(model.forest.scores(x))


def _links(name: str, indices: Sequence[int], are_leaves: Sequence[int]) -> Array:
    links = column(indices, INT64)
    require_range(name, links, 2**31)
    return np.where(column(are_leaves, INT64) != 0, ~links, links)


def _members(conditions: Array, values: Array | None) -> Array:
    """`values` holds a set for each branch that needs one, and a NaN after each set."""
    branches = np.flatnonzero(conditions == MEMBER)
    values = np.empty(0) if values is None else values.reshape(-1)
    ends = np.isnan(values)
    count = int(ends.sum()) + int(values.size > 0 and not ends[-1])
    if count != branches.size:
        raise InvalidGraph(f"expected {branches.size} sets in membership_values, got {count}")
    return as_pairs(branches[np.cumsum(ends)[~ends]], values[~ends])


def _ensemble(
    *,
    tree_roots: tuple[int, ...],
    nodes_featureids: tuple[int, ...],
    nodes_modes: Array,
    nodes_splits: Array,
    nodes_truenodeids: tuple[int, ...],
    nodes_trueleafs: tuple[int, ...],
    nodes_falsenodeids: tuple[int, ...],
    nodes_falseleafs: tuple[int, ...],
    leaf_targetids: tuple[int, ...],
    leaf_weights: Array,
    nodes_missing_value_tracks_true: tuple[int, ...] = (),
    nodes_hitrates: Array | None = None,
    membership_values: Array | None = None,
    n_targets: int | None = None,
    aggregate_function: int = 1,
    post_transform: int = 0,
) -> TreeModel:
    modes, thresholds, weights = nodes_modes.reshape(-1), nodes_splits.reshape(-1), leaf_weights.reshape(-1)
    _require_same_length(
        nodes_featureids=nodes_featureids,
        nodes_modes=modes,
        nodes_splits=thresholds,
        nodes_truenodeids=nodes_truenodeids,
        nodes_trueleafs=nodes_trueleafs,
        nodes_falsenodeids=nodes_falsenodeids,
        nodes_falseleafs=nodes_falseleafs,
    )
    _require_same_length(leaf_targetids=leaf_targetids, leaf_weights=weights)
    require_choice("aggregate_function", aggregate_function, range(len(AGGREGATES)))
    require_choice("post_transform", post_transform, range(len(TRANSFORMS)))
    require_range("nodes_modes", modes, len(_CONDITIONS_BY_NUMBER))
    roots, targets = column(tree_roots, INT64), column(leaf_targetids, INT64)
    require_range("tree_roots", roots, modes.size)
    conditions = np.array(_CONDITIONS_BY_NUMBER, UINT8)[modes]
    if_false = _links("nodes_falsenodeids", nodes_falsenodeids, nodes_falseleafs)
    if_true = _links("nodes_truenodeids", nodes_truenodeids, nodes_trueleafs)
    forest = Forest(
        roots=roots,
        features=column(nodes_featureids, INT64),
        thresholds=thresholds,
        conditions=_with_missing(conditions, nodes_missing_value_tracks_true),
        children=np.stack([if_false, if_true], 1),
        members=_members(conditions, membership_values),
        leaf_count=weights.size,
        vote_leaves=np.arange(weights.size),
        vote_targets=targets,
        vote_weights=weights,
        target_count=int(targets.max(initial=0)) + 1 if n_targets is None else n_targets,
        aggregate=AGGREGATES[aggregate_function],
    )
    return TreeModel(forest, np.empty(0), list(TRANSFORMS)[post_transform])


@op("TreeEnsemble", since=5, domain=ML, shape=shape_of_scores, prepare=_ensemble, widen=True)
def tree_ensemble(x: Floating, *, model: TreeModel) -> Array:
    return model.finish(model.forest.scores(x)).astype(x.dtype)
