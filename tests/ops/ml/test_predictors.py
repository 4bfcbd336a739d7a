"""Trees, linear models and support vector machines against ONNX Runtime, over their attributes."""

from functools import partial

import numpy as np
import pytest
from onnx import numpy_helper

from pyort.base.errors import InvalidGraph, OrtError
from support.microsoft import Draw
from support.models import (
    assert_agrees_with_onnxruntime,
    assert_same,
    node_model,
    run_model,
    run_node,
    run_on_onnxruntime,
)

agrees = partial(assert_agrees_with_onnxruntime, domain="ai.onnx.ml", opset=3)
run = partial(run_node, domain="ai.onnx.ml", opset=3)

TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
TREES, BRANCHES, LEAVES = 4, 7, 8  # full trees, with node n above 2n + 1 and 2n + 2


def numbers(draw, count):
    return draw.floats(count).tolist()


def rows(draw, dtype=np.float32):
    """Small whole numbers, which often equal a threshold."""
    x = draw.integers(-2, 3, 50, 5, dtype=dtype)
    return np.where(draw.floats(50, 5) > 1, np.nan, x) if x.dtype.kind == "f" else x


def trees(draw, prefix, targets, positive=False):
    ids = np.tile(np.arange(BRANCHES + LEAVES), TREES)
    tree_ids, is_leaf = np.repeat(np.arange(TREES), BRANCHES + LEAVES), ids >= BRANCHES
    weights = draw.floats(TREES * LEAVES * len(targets))
    lists = {
        "nodes_treeids": tree_ids,
        "nodes_nodeids": ids,
        "nodes_featureids": draw.integers(0, 5, ids.size),
        "nodes_modes": np.where(is_leaf, "LEAF", [draw.choice(*MODES) for _ in ids]),
        "nodes_values": draw.integers(-1, 2, ids.size, dtype=np.float32),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * ids + 1),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * ids + 2),
        "nodes_missing_value_tracks_true": draw.integers(0, 2, ids.size),
        f"{prefix}_treeids": tree_ids[is_leaf].repeat(len(targets)),
        f"{prefix}_nodeids": ids[is_leaf].repeat(len(targets)),
        f"{prefix}_ids": np.tile(targets, TREES * LEAVES),
        f"{prefix}_weights": np.abs(weights) / 4 / TREES * 1.5 if positive else weights,
    }
    return {name: values.tolist() for name, values in lists.items()}


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize(("targets", "transform"), [(1, "NONE"), *((3, name) for name in TRANSFORMS)])
def test_tree_regressor(aggregate, targets, transform):
    for seed in range(4):
        draw = Draw(seed)
        attributes = trees(draw, "target", range(targets)) | {"base_values": draw.maybe(numbers(draw, targets))}
        x = rows(draw, draw.choice(np.float32, np.float64))
        agrees(
            "TreeEnsembleRegressor",
            x,
            n_targets=targets,
            aggregate_function=aggregate,
            post_transform=transform,
            **attributes,
        )


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("labels", [{"classlabels_int64s": [5, 3, 9]}, {"classlabels_strings": ["b", "a", "c"]}])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_tree_classifier(transform, labels, dtype):
    draw = Draw(len(transform))
    attributes = trees(draw, "class", range(3)) | labels | {"base_values": draw.maybe(numbers(draw, 3))}
    agrees("TreeEnsembleClassifier", rows(draw, dtype), outputs=2, post_transform=transform, **attributes)


@pytest.mark.parametrize(
    ("targets", "positive", "transform", "base"),
    [
        ([0], True, "NONE", None),  # scikit-learn's forests
        ([0], False, "LOGISTIC", None),  # LightGBM
        ([0], False, "LOGISTIC", [0.3]),  # XGBoost, and scikit-learn's boosting
        ([0], False, "NONE", [0.3]),
        ([0], False, "NONE", None),
    ],
)
def test_tree_classifier_with_one_score_for_two_classes(targets, positive, transform, base):
    draw = Draw()
    attributes = trees(draw, "class", targets, positive) | {"base_values": base, "post_transform": transform}
    agrees("TreeEnsembleClassifier", rows(draw), outputs=2, classlabels_int64s=[0, 1], **attributes)


def test_a_lone_score_may_be_filed_under_either_class():
    first, second = (
        run(
            "TreeEnsembleClassifier",
            rows(Draw()),
            outputs=2,
            classlabels_int64s=[0, 1],
            **trees(Draw(), "class", [target]),
        )
        for target in (0, 1)
    )
    assert_same(first, second)


@pytest.mark.parametrize("seed", range(12))
def test_tree_ensemble(seed):
    draw = Draw(seed)
    dtype = draw.choice(np.float32, np.float64)
    ids, tops = np.tile(np.arange(BRANCHES), TREES), np.repeat(np.arange(TREES), BRANCHES)
    links = {}
    for side, child in (("true", 2 * ids + 1), ("false", 2 * ids + 2)):
        is_leaf = child >= BRANCHES
        links[f"nodes_{side}leafs"] = is_leaf.astype(int).tolist()
        links[f"nodes_{side}nodeids"] = np.where(
            is_leaf, tops * LEAVES + child - BRANCHES, tops * BRANCHES + child
        ).tolist()
    modes = draw.integers(0, 7, ids.size, dtype=np.uint8)
    sets = [value for _ in range((modes == 6).sum()) for value in (draw.choice(-2, -1, 0), draw.choice(1, 2), np.nan)]
    build = partial(
        node_model,
        "TreeEnsemble",
        [rows(draw, dtype)],
        domain="ai.onnx.ml",
        tree_roots=list(range(0, ids.size, BRANCHES)),
        nodes_featureids=draw.integers(0, 5, ids.size).tolist(),
        nodes_modes=numpy_helper.from_array(modes),
        nodes_splits=numpy_helper.from_array(draw.integers(-1, 2, ids.size, dtype=dtype)),
        nodes_missing_value_tracks_true=draw.maybe(draw.integers(0, 2, ids.size).tolist()),
        membership_values=numpy_helper.from_array(np.array(sets, dtype)) if sets else None,
        leaf_targetids=draw.integers(0, 2, TREES * LEAVES).tolist(),
        leaf_weights=numpy_helper.from_array(draw.floats(TREES * LEAVES, dtype=dtype)),
        n_targets=2,
        aggregate_function=seed % 4,
        **links,
    )
    for ours, theirs in enumerate([0, 2, 1, 3]):  # ONNX Runtime mixes up the numbers of SOFTMAX and LOGISTIC
        assert_same(run_model(*build(post_transform=ours)), run_on_onnxruntime(*build(post_transform=theirs)))


def test_thresholds_given_as_doubles_are_not_rounded():
    attributes = trees(Draw(), "target", [0])
    del attributes["nodes_values"]
    thresholds = numpy_helper.from_array(np.full(TREES * (BRANCHES + LEAVES), 1 + 1e-12))
    x = 1 + Draw().integers(0, 3, 50, 5, dtype=np.float64) * 1e-12
    agrees("TreeEnsembleRegressor", x, n_targets=1, nodes_values_as_tensor=thresholds, **attributes)


@pytest.mark.parametrize(
    ("name", "index", "value", "message"),
    [
        ("nodes_truenodeids", 1, 0, "cycle"),
        ("nodes_truenodeids", 0, 99, "no node with the id 99"),
        ("nodes_nodeids", 1, 0, "two nodes with the id 0"),
        ("nodes_featureids", 0, -1, "feature ids"),
        ("nodes_featureids", 0, 5, "read 6 features"),
        ("nodes_modes", 0, "BRANCH_MAYBE", "BRANCH_MAYBE"),
        ("target_ids", 0, 1, "target or class ids"),
    ],
)
def test_a_malformed_tree_is_refused(name, index, value, message):
    attributes = trees(Draw(), "target", [0])
    attributes[name][index] = value
    with pytest.raises(OrtError, match=message):
        run("TreeEnsembleRegressor", rows(Draw()), n_targets=1, **attributes)


@pytest.mark.parametrize(("targets", "transform"), [(1, "NONE"), *((3, name) for name in TRANSFORMS)])
@pytest.mark.parametrize("shape", [(7, 4), (4,)])
def test_linear_regressor(targets, transform, shape):
    draw = Draw()
    attributes = {"coefficients": numbers(draw, 4 * targets), "intercepts": numbers(draw, targets), "targets": targets}
    agrees("LinearRegressor", draw.floats(*shape), post_transform=transform, **attributes)


def test_probit():
    x = np.linspace(0.01, 0.99, 30, dtype=np.float32).reshape(-1, 1)
    agrees("LinearRegressor", x, coefficients=[1.0], intercepts=[0.0], post_transform="PROBIT", atol=1e-3)


@pytest.mark.parametrize(
    ("scores", "transform"), [(1, "NONE"), (1, "LOGISTIC"), *((count, name) for count in (2, 3) for name in TRANSFORMS)]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_linear_classifier(scores, transform, dtype):
    draw = Draw(scores)
    kind, labels = ("classlabels_ints", [4, 2, 8]) if dtype == np.float32 else ("classlabels_strings", ["y", "x", "z"])
    attributes = {"coefficients": numbers(draw, 4 * scores), "intercepts": numbers(draw, scores)}
    attributes |= {kind: labels[: max(scores, 2)], "post_transform": transform}
    agrees("LinearClassifier", draw.floats(20, 4, dtype=dtype), outputs=2, **attributes)


KERNELS = pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])


@KERNELS
@pytest.mark.parametrize("one_class", [0, 1])
@pytest.mark.parametrize("vectors", [0, 6])
def test_svm_regressor(kernel, one_class, vectors):
    draw = Draw()
    attributes = {"coefficients": numbers(draw, vectors or 4), "support_vectors": numbers(draw, vectors * 4) or None}
    attributes |= {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 2.0], "n_supports": vectors}
    agrees("SVMRegressor", draw.floats(20, 4), rho=[0.2], one_class=one_class, **attributes)


@KERNELS
@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize(("probabilities", "transform"), [(True, "NONE"), (False, "NONE"), (False, "LOGISTIC")])
def test_svm_classifier(kernel, classes, probabilities, transform):
    draw, counts, pairs = Draw(classes), [2, 3, 1, 2][:classes], classes * (classes - 1) // 2
    agrees(
        "SVMClassifier",
        draw.floats(20, 4),
        outputs=2,
        kernel_type=kernel,
        kernel_params=[0.3, 0.5, 3.0],
        vectors_per_class=counts,
        support_vectors=numbers(draw, sum(counts) * 4),
        coefficients=numbers(draw, sum(counts) * (classes - 1)),
        rho=numbers(draw, pairs),
        prob_a=numbers(draw, pairs) if probabilities else None,
        prob_b=numbers(draw, pairs) if probabilities else None,
        classlabels_ints=[7, 1, 4, 3][:classes],
        post_transform=transform,
    )


def test_svm_classifier_without_support_vectors():
    draw = Draw()
    attributes = {"coefficients": numbers(draw, 12), "rho": [0.4], "kernel_params": [0.0, 0.0, 0.0]}
    agrees("SVMClassifier", draw.floats(20, 4), outputs=2, classlabels_strings=["a", "b", "c"], **attributes)


def test_no_rows_give_no_predictions():
    draw, x = Draw(), np.empty((0, 5), np.float32)
    linear = {"coefficients": numbers(draw, 15), "classlabels_ints": [1, 2, 3]}
    forest = trees(draw, "class", range(3)) | {"classlabels_int64s": [1, 2, 3]}
    for name, attributes in (
        ("LinearClassifier", linear),
        ("SVMClassifier", linear),
        ("TreeEnsembleClassifier", forest),
    ):
        assert [y.shape for y in run(name, x, outputs=2, **attributes)] == [(0,), (0, 3)]


def test_coefficients_must_fill_their_rows():
    with pytest.raises(InvalidGraph, match="fill 2 rows"):
        run("LinearRegressor", Draw().floats(1, 2), coefficients=[1.0, 2.0, 3.0], targets=2)
