"""Slips of old converters that ONNX Runtime accepts give its results."""

import numpy as np
import onnxruntime
import onnxruntime.datasets
import pytest

import pyort
from pyort.base.errors import InvalidGraph, InvalidProtobuf
from pyort.runtime.session import Session
from support.models import assert_same
from support.saved import parsed

X = np.float32([[1, -2, 3], [0, 5, 0.5]])
NEGATE = "(float[2,3] x) => (float[2,3] y) { y = Neg(x) }"


def assert_gives_the_same(content, feeds):
    assert_same(*(ort.InferenceSession(content).run(None, feeds) for ort in (pyort, onnxruntime)))


@pytest.mark.parametrize(
    "extra",
    [
        b"\xf3\x07\x08\x01\x13\x1a\x02ab\x0d1234\x14\xf4\x07",  # A group holds a number and another group.
        b"\xf3\x07\xf4\x07" * 60,
        b"\x10\x05",  # The producer's name is a number.
        b"\x2a\x01A",  # The model's version is a text.
        b"\xa2\x06\x03new\xa9\x0612345678",
    ],
)
def test_unknown_fields_and_groups(extra):
    assert_gives_the_same(parsed(NEGATE).SerializeToString() + extra, {"x": X})


@pytest.mark.parametrize("extra", [b"\xf3\x07", b"\xf3\x07\x14", b"\xf4\x07", b"\x0b" * 200 + b"\x0c" * 200])
def test_a_broken_group(extra):
    with pytest.raises(InvalidProtobuf):
        Session(parsed(NEGATE).SerializeToString() + extra)


def test_a_damaged_initializer_matters_only_if_it_is_read():
    model = parsed(NEGATE)
    model.graph.initializer.add(name="short", data_type=1, dims=[3])
    model.graph.initializer.add(name="lost", data_type=1, data_location=1).external_data.add(key="location", value="a")
    assert_gives_the_same(model.SerializeToString(), {"x": X})
    model.graph.node[0].input[0] = "short"
    with pytest.raises(InvalidGraph, match="tensor 'short'"):
        Session(model.SerializeToString())


TREE = """n_targets = 1, nodes_treeids = [0,0,0], nodes_nodeids = [0,1,2], nodes_featureids = [0,0,0],
    nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_values = [0.5,0.0,0.0], nodes_truenodeids = [1,0,0],
    nodes_falsenodeids = [2,0,0], target_treeids = [0,0], target_nodeids = [1,2], target_ids = [0,0],
    target_weights = [1.0,2.0]"""


@pytest.mark.parametrize(
    "nodes",
    [
        "w = Constant<value = float[2] {3, 4}>() y = MatMul(w, x)",
        "c = Constant<value = float {3}>() c = Constant<value = float {3}>() y = Add(x, c)",
        'y = Resize<mode = "linear", nearest_mode = "any">(x, "", w)',
        'y = ScatterND<reduction = "">(x, place, w)',
        "y = ai.onnx.ml.LinearRegressor<coefficients = [1.0, 2.0, 3.0, 4.0]>(x)",
        f"y = ai.onnx.ml.TreeEnsembleRegressor<{TREE}, nodes_missing_value_tracks_true = [1]>(x)",
    ],
)
def test_slips_in_nodes(nodes):
    model = parsed(
        f"(float[2,3] x) => (float[] y) {{ {nodes} }}", w=np.float32([1, 2]), place=np.eye(2, dtype=np.int64)
    )
    assert_gives_the_same(model.SerializeToString(), {"x": X})


def test_a_classifier_with_more_coefficients_than_its_input_has_features():
    assert_gives_the_same(onnxruntime.datasets.get_example("logreg_iris.onnx"), {"float_input": X.reshape(3, 2)})
