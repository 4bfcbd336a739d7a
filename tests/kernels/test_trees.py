import numpy as np
import pytest
from onnx.helper import make_node
from onnx.numpy_helper import from_array
from skl2onnx import to_onnx
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor

from support.engine import assert_native, dynamic_model, normal

X = normal(200, 6)


@pytest.mark.parametrize(
    ("kind", "classes"),
    [
        (RandomForestClassifier, 2),
        (RandomForestRegressor, 5),
        *((GradientBoostingClassifier, count) for count in (2, 3)),
    ],
)
def test_ensembles(kind, classes):
    fitted = kind(n_estimators=5, random_state=0).fit(X, (X[:, :3].sum(1) * 2).astype(int) % classes)
    model = to_onnx(fitted, X[:1], options=None if kind is RandomForestRegressor else {"zipmap": False})
    rows = normal(333, 6)
    rows[::7, 1] = np.nan
    assert_native(model, *({"X": rows[:count]} for count in (1, 333, 3)))


# Both zeros, neighbours of one another, and doubles that lie between floats or beyond them.
EDGES = np.array(
    [0, -0.0, 1e-45, -1e-45, 1, np.nextafter(np.float32(1), 2), 1 + 1e-9, 2, -3, 1e300, np.inf, -np.inf, np.nan]
)


def random_ensemble(seed, dtype, thresholds, *, targets, **attributes):
    """Trees of every mode and of uneven depth, which share some branches and leaves."""
    random = np.random.default_rng(seed)
    trees, size = 14, (3, 40, 200)[seed % 3]
    count, places = trees * size, np.arange(size)
    modes = random.integers(0, 7 if seed % 4 else 4, count).astype(np.uint8)
    sets = [[*random.choice(EDGES[:-1], random.integers(6)), np.nan] for _ in range(np.count_nonzero(modes == 6))]
    for side, offset in (("true", 1), ("false", 2)):
        children = 2 * places + offset + (random.random((trees, size)) < 0.1)
        is_leaf = (children >= size) | (random.random((trees, size)) < 0.1)
        links = np.where(is_leaf, children % size, children) + np.arange(trees)[:, None] * size
        attributes |= {f"nodes_{side}nodeids": links.ravel(), f"nodes_{side}leafs": is_leaf.ravel().astype(int)}
    with np.errstate(over="ignore"):
        node = make_node(
            "TreeEnsemble",
            ["x"],
            ["y"],
            domain="ai.onnx.ml",
            tree_roots=np.arange(trees) * size,
            nodes_featureids=random.integers(0, 5, count),
            nodes_modes=from_array(modes),
            nodes_splits=from_array(random.choice(EDGES, count).astype(thresholds)),
            nodes_missing_value_tracks_true=random.integers(0, 2, count),
            membership_values=from_array(np.concatenate([[], *sets]).astype(thresholds)),
            leaf_targetids=random.integers(0, targets, count if seed % 2 else trees).repeat(1 if seed % 2 else size),
            leaf_weights=from_array((random.random(count) / trees * random.integers(0, 2, count)).astype(thresholds)),
            n_targets=targets,
            **attributes,
        )
        x = random.choice(EDGES, (150, 5)).astype(dtype)
    return dynamic_model([node], {"x": x}, ["y"], domains={"ai.onnx.ml": 5}), x


@pytest.mark.parametrize("seed", range(12))
def test_every_mode_aggregate_and_transform_at_the_edges_of_its_thresholds(seed):
    dtype, thresholds = [(np.float32, np.float32), (np.float64, np.float64), (np.float32, np.float64)][seed // 4]
    settings = {"aggregate_function": (1, 0, 1, 2, 3)[seed % 5], "post_transform": max(seed % 7 - 2, 0)}
    model, x = random_ensemble(seed, dtype, thresholds, targets=(1, 3, 4)[seed // 2 % 3], **settings)
    tolerance = 1e-12 if dtype == np.float64 else 1e-5
    assert_native(model, *({"x": x[:count]} for count in (1, 150, 4, 0, 17)), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("labels", [{"classlabels_int64s": [7, 3]}, {"classlabels_strings": ["no", "yes"]}])
def test_integers_and_a_tree_that_is_one_leaf(labels):
    nodes = {"treeids": [0, 0, 0, 1], "nodeids": [0, 1, 2, 0], "featureids": [1, 0, 0, 0], "values": [2.0**24, 0, 0, 0]}
    nodes |= {
        "modes": ["BRANCH_LEQ", "LEAF", "LEAF", "LEAF"],
        "truenodeids": [1, 0, 0, 0],
        "falsenodeids": [2, 0, 0, 0],
    }
    votes = {"treeids": [0, 0, 1], "nodeids": [1, 2, 0], "ids": [0, 0, 0], "weights": [0.25, 0.5, 0.25]}
    attributes = {
        f"{kind}_{name}": x for kind, lists in (("nodes", nodes), ("class", votes)) for name, x in lists.items()
    }
    node = make_node("TreeEnsembleClassifier", ["x"], ["label", "y"], domain="ai.onnx.ml", **attributes, **labels)
    x = np.arange(20).reshape(10, 2) + (2**24 - 9)
    assert_native(dynamic_model([node], {"x": x}, ["label", "y"]), {"x": x}, {"x": x[5:6]})
