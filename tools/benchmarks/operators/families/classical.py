"""Trees, linear models, support vector machines, and what prepares their features."""

from typing import Any

import numpy as np

from benchmarks.operators.cases import Map, between, choices, distinct, floats, integers, node

ROWS, FEATURES, TREES, DEPTH = (1, 1000), 20, 50, 6
X, CODES = floats(ROWS, FEATURES), integers(0, 30, ROWS, 1)
NAMES = [f"name {index}" for index in range(30)]
LABELS = choices(NAMES, ROWS, 1)
_BRANCHES, _LEAVES = 2**DEPTH - 1, 2**DEPTH


def forest(prefix: str, targets: int) -> dict[str, Any]:
    """The attributes of complete trees, whose nodes are numbered level by level."""
    places = np.arange(_BRANCHES + _LEAVES)
    is_branch, count = places < _BRANCHES, TREES * len(places)
    leaves = np.indices((TREES, _LEAVES, targets)).reshape(3, -1)
    return {
        "nodes_treeids": np.arange(TREES).repeat(len(places)).tolist(),
        "nodes_nodeids": places.tolist() * TREES,
        "nodes_modes": np.where(is_branch, "BRANCH_LEQ", "LEAF").tolist() * TREES,
        "nodes_truenodeids": ((2 * places + 1) * is_branch).tolist() * TREES,
        "nodes_falsenodeids": ((2 * places + 2) * is_branch).tolist() * TREES,
        "nodes_featureids": integers(0, FEATURES, count),
        "nodes_values": floats(count),
        f"{prefix}_treeids": leaves[0].tolist(),
        f"{prefix}_nodeids": (leaves[1] + _BRANCHES).tolist(),
        f"{prefix}_ids": leaves[2].tolist(),
        f"{prefix}_weights": between(0, 1 / TREES, leaves.shape[1]),
    }


def ensemble() -> dict[str, Any]:
    """The same trees as `TreeEnsemble` writes them, with the branches and the leaves in lists of their own."""
    random, trees = np.random.default_rng(0), np.arange(TREES)[:, None]
    attributes = {"tree_roots": (trees.ravel() * _BRANCHES).tolist(), "leaf_targetids": [0] * (TREES * _LEAVES)}
    for side, offset in [("true", 1), ("false", 2)]:
        children = 2 * np.arange(_BRANCHES) + offset
        is_leaf = children >= _BRANCHES
        ids = np.where(is_leaf, trees * _LEAVES + children - _BRANCHES, trees * _BRANCHES + children)
        attributes[f"nodes_{side}nodeids"] = ids.ravel().tolist()
        attributes[f"nodes_{side}leafs"] = is_leaf.astype(int).tolist() * TREES
    return attributes | {
        "nodes_featureids": integers(0, FEATURES, TREES * _BRANCHES),
        "nodes_modes": np.zeros(TREES * _BRANCHES, np.uint8),
        "nodes_splits": random.standard_normal(TREES * _BRANCHES, np.float32),
        "leaf_weights": random.standard_normal(TREES * _LEAVES, np.float32),
    }


LINEAR = {"coefficients": floats(3 * FEATURES), "intercepts": floats(3)}
VECTORS = {"kernel_type": "RBF", "kernel_params": [0.05, 0.0, 3.0], "support_vectors": floats(300 * FEATURES)}
CLASSES = {"coefficients": floats(600), "rho": floats(3), "vectors_per_class": [100] * 3, "classlabels_ints": [0, 1, 2]}

CASES = [
    node("ml.TreeEnsembleRegressor", X, n_targets=1, **forest("target", 1)),
    node("ml.TreeEnsembleRegressor", X.of("float64"), n_targets=1, **forest("target", 1)),
    node("ml.TreeEnsembleClassifier", X, classlabels_int64s=[0, 1, 2], outputs=2, **forest("class", 3)),
    node(
        "ml.TreeEnsembleClassifier",
        X,
        classlabels_strings=NAMES[:3],
        post_transform="SOFTMAX",
        outputs=2,
        **forest("class", 3),
    ),
    node("ml.TreeEnsemble", X, n_targets=1, opset=5, **ensemble()),
    node("ml.LinearClassifier", X, classlabels_ints=[0, 1, 2], post_transform="SOFTMAX", outputs=2, **LINEAR),
    node("ml.LinearClassifier", X, classlabels_strings=NAMES[:3], post_transform="LOGISTIC", outputs=2, **LINEAR),
    node("ml.LinearRegressor", X, targets=3, **LINEAR),
    node("ml.SVMClassifier", X, outputs=2, **VECTORS, **CLASSES),
    node("ml.SVMClassifier", X, prob_a=[-1.0] * 3, prob_b=[0.1] * 3, outputs=2, tolerance=1e-3, **VECTORS, **CLASSES),
    node("ml.SVMRegressor", X, coefficients=floats(300), rho=[0.5], n_supports=300, **VECTORS),
    node("ml.Scaler", X, offset=floats(FEATURES), scale=floats(FEATURES)),
    *(node("ml.Normalizer", X, norm=norm) for norm in ("L1", "L2")),
    node("ml.Binarizer", X, threshold=0.5),
    node(
        "ml.Imputer",
        choices(np.float32([1, 2, np.nan]), ROWS, FEATURES),
        imputed_value_floats=floats(FEATURES),
        replaced_value_float=np.nan,
    ),
    node("ml.ArrayFeatureExtractor", X, [3, 1, 7, 12]),
    node("ml.FeatureVectorizer", X, X, inputdimensions=[FEATURES] * 2),
    node("ml.OneHotEncoder", CODES, cats_int64s=list(range(30))),
    node("ml.OneHotEncoder", LABELS, cats_strings=NAMES),
    node("ml.LabelEncoder", LABELS, keys_strings=NAMES, values_int64s=list(range(30))),
    node("ml.LabelEncoder", CODES, keys_int64s=list(range(30)), values_floats=floats(30)),
    node("ml.LabelEncoder", CODES, keys_int64s=list(range(30)), values_strings=NAMES),
    node("ml.CategoryMapper", LABELS, cats_strings=NAMES, cats_int64s=list(range(30))),
    node("ml.ZipMap", floats(ROWS, 3), classlabels_int64s=[0, 1, 2]),
    node("ml.ZipMap", floats(ROWS, 10), classlabels_strings=NAMES[:10]),
    node("ml.DictVectorizer", Map(choices(NAMES, (4, 30))), string_vocabulary=NAMES),
    node("ml.CastMap", Map(distinct(1000, (4, 500))), map_form="SPARSE", max_map=1000),
]
