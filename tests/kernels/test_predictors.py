"""Linear models, support vector machines and CDist."""

import numpy as np
import pytest
from onnx.helper import make_node

from support.engine import assert_native, dynamic_model, normal

ML = "ai.onnx.ml"


def numbers(*shape, scale=1.0):
    return normal(*shape, scale=scale).ravel().tolist()


def assert_predicts(op_type, x, counts=(1, 67, 4, 0), **attributes):
    outputs = ["label", "scores"] if op_type.endswith("Classifier") else ["scores"]
    model = dynamic_model([make_node(op_type, ["x"], outputs, domain=ML, **attributes)], {"x": x}, outputs)
    assert_native(model, *([{"x": x[:count]} for count in counts] or [{"x": x}]), rtol=1e-4)


@pytest.mark.parametrize(
    ("transform", "rows", "labels"),
    [
        ("NONE", 1, {"classlabels_ints": [5, 2]}),
        ("LOGISTIC", 1, {"classlabels_strings": ["b", "a"]}),
        ("SOFTMAX", 19, {"classlabels_ints": range(19)}),
        ("SOFTMAX_ZERO", 3, {"classlabels_strings": ["c", "a", "é"]}),
        ("PROBIT", 2, {"classlabels_ints": [0, 1]}),
    ],
)
def test_linear_classifiers(transform, rows, labels):
    x = normal(67, 9)
    x[1], x[2, 3] = 0, np.nan
    weights = {"coefficients": numbers(rows, 9, scale=0.03), "intercepts": [0.5 * (transform == "PROBIT")] * rows}
    assert_predicts("LinearClassifier", x, post_transform=transform, **weights, **labels)


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_a_linear_regressor_of_other_types_and_of_one_vector(dtype):
    x, weights = (normal(67, 9) * 4).astype(dtype), {"coefficients": numbers(2, 9), "intercepts": numbers(2)}
    assert_predicts("LinearRegressor", x, targets=2, **weights)
    assert_predicts("LinearRegressor", x[0], counts=(), targets=2, **weights)


KERNELS = [("LINEAR", 3.0), ("RBF", 3.0), ("SIGMOID", 3.0), ("POLY", 3.0), ("POLY", 1.5)]


def support_vectors(count, kind, degree):
    return {"support_vectors": numbers(count, 7), "kernel_type": kind, "kernel_params": [0.05, 1.5, degree]}


@pytest.mark.parametrize(("kind", "degree"), KERNELS)
def test_svm_regressors(kind, degree):
    weights = {"coefficients": numbers(75, scale=0.1), "rho": [0.25], "n_supports": 75, "one_class": int(kind == "RBF")}
    assert_predicts("SVMRegressor", normal(67, 7), **weights, **support_vectors(75, kind, degree))


@pytest.mark.parametrize("has_probabilities", [False, True])
@pytest.mark.parametrize(("kind", "counts"), [("RBF", [9, 30]), ("LINEAR", [3, 0, 17]), ("POLY", [8, 1, 20, 5, 40])])
def test_svm_classifiers(kind, counts, has_probabilities):
    classes, x = len(counts), normal(67, 7)
    pairs, x[2, 1] = classes * (classes - 1) // 2, np.nan
    weights = {"coefficients": numbers(classes - 1, sum(counts), scale=0.2), "rho": numbers(pairs, scale=0.1)}
    if has_probabilities:
        weights |= {"prob_a": [-2.0] * pairs, "prob_b": numbers(pairs)}
    weights |= {"vectors_per_class": counts, "classlabels_strings": list("edcba"[:classes])}
    assert_predicts("SVMClassifier", x, **weights, **support_vectors(sum(counts), kind, 2.0))


def test_svms_without_support_vectors():
    x = normal(67, 7)
    assert_predicts("SVMClassifier", x, coefficients=numbers(3, 7), rho=[0.5], classlabels_ints=[4, 5, 6])
    assert_predicts("SVMRegressor", x, coefficients=numbers(7), rho=[0.5])


@pytest.mark.parametrize("is_fed", [False, True])
@pytest.mark.parametrize(("dtype", "metric"), [(np.float32, "euclidean"), (np.float64, "sqeuclidean")])
def test_distances_keep_the_digits_of_near_points_far_from_the_origin(dtype, metric, is_fed):
    a, b = (normal(count, 70).astype(dtype) + 1000 for count in (36, 301))
    a[1], a[2, 0] = b[300], np.inf
    fed, constants = ({"b": b}, {}) if is_fed else ({}, {"b": b})
    node = make_node("CDist", ["a", "b"], ["y"], domain="com.microsoft", metric=metric)
    runs = [{"a": a[:count], **fed} for count in (36, 1, 7)] + [{"a": a, "b": b[:3]}] * is_fed
    assert_native(dynamic_model([node], runs[0], ["y"], constants), *runs, rtol=20 * np.finfo(dtype).eps, atol=0)
