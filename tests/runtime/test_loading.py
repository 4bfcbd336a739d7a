"""What a user is told about models and inputs that don't fit, and the odd inputs that do."""

import subprocess
import sys

import numpy as np
import pytest
from onnx import helper

import pyort
from pyort.base.errors import Fail, InvalidArgument, InvalidGraph, NotImplementedFeature
from pyort.runtime.options import SessionOptions
from pyort.runtime.session import Session
from support.models import assert_same, make_model, node_model, open_session, run_all, run_model, tensor_info

X = np.array([[-2, 1, 3]], np.float32)


@pytest.mark.parametrize(
    ("op_type", "inputs", "arguments", "error", "message"),
    [
        ("Wobble", [X], {}, InvalidGraph, r"'Wobble' of ai.onnx \(opset 21\) is not a registered"),
        ("Wobble", [X], {"domain": "com.example"}, Fail, "'Wobble' of com.example"),
        ("Wobble", [X], {"domain": "com.microsoft"}, NotImplementedFeature, "'Wobble' of com.microsoft"),
        ("Gelu", [X], {"opset": 19}, InvalidGraph, "from opset 20, and the model uses 19"),
        ("Add", [X], {}, InvalidGraph, "expected 2 inputs, got 1"),
        ("Clip", [X] * 4, {}, InvalidGraph, "expected 1 to 3 inputs, got 4"),
        ("Add", [None, X], {}, InvalidGraph, "input 0 .* is required"),
        ("Cast", [X], {}, InvalidGraph, "required attribute 'to' is missing"),
        ("Elu", [X], {"beta": 1.0}, InvalidGraph, "'beta' is unknown in opset 21, which has: alpha"),
        ("Elu", [X], {"alpha": "big"}, InvalidGraph, "'alpha' to be float, got str"),
        ("Transpose", [X], {"perm": ["a", "b"]}, InvalidGraph, r"'perm' to be tuple\[int, ...\], got a list of str"),
        ("Add", [X, X.astype(int)], {}, InvalidGraph, r"one type, got tensor\(float\) and tensor\(int64\)"),
        ("Sqrt", [X.astype(int)], {}, InvalidGraph, r"floating-point tensor as input 'x0', got tensor\(int64\)"),
        ("Add", [X, X[:, :2]], {}, Fail, r"broadcast the shapes \[1, 3\] and \[1, 2\]"),
        ("Softmax", [X], {"axis": 2}, Fail, "axis from -2 to 1, got 2"),
    ],
)
def test_a_bad_node_is_named_at_load(op_type, inputs, arguments, error, message):
    with pytest.raises(error, match=f"{op_type} node 'tested': .*{message}"):
        open_session(node_model(op_type, inputs, **arguments)[0])


def test_a_node_that_fails_in_a_run_is_named_and_the_session_goes_on():
    inputs = [tensor_info(name, np.float32, [None, None]) for name in "ab"]
    session = open_session(make_model([helper.make_node("MatMul", ["a", "b"], ["y"], "product")], inputs, ["y"]))
    with pytest.raises(InvalidArgument, match=r"MatMul node 'product'.*\[1, 3\].*\[1, 3\]"):
        run_all(session, {"a": X, "b": X})
    assert_same(run_all(session, {"a": X, "b": X.T}), [X @ X.T])


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, r"Missing Input: x0, a tensor\(float\)"),
        ({"x": X}, r"Invalid input name: x \(the model's inputs are: x0\)"),
        ({"x0": X.astype(float)}, r"Actual: \(tensor\(double\)\) , expected: \(tensor\(float\)\) for input 'x0'"),
        ({"x0": X[0]}, "x0 Got: 1 Expected: 2"),
        ({"x0": X[:, :2]}, "x0 for the following indices index: 1 Got: 2 Expected: 3"),
        ({"x0": [X]}, r"Actual: \(a sequence\).*'x0'"),
    ],
)
def test_a_wrong_input_is_named(feeds, message):
    with pytest.raises(InvalidArgument, match=message):
        run_all(open_session(node_model("Relu", [X])[0]), feeds)


@pytest.mark.parametrize(
    ("opset", "ir_version", "notice"),
    [
        (99, 10, "opset 99 of ai.onnx (the newest supported is 29)"),
        (21, 99, "IR version 99 (the newest supported is 14)"),
    ],
)
def test_a_model_from_the_future(opset, ir_version, notice):
    def load(op_type, **attributes):
        model, _ = node_model(op_type, [X], opset=opset, **attributes)
        model.ir_version = ir_version
        return Session(model.SerializeToString(), options)

    options, lines = SessionOptions(), []
    options.log_sink = lambda *parts: lines.append(str(parts))
    assert_same(run_all(load("Neg"), {"x0": X}), [-X])
    assert len(lines) == 1 and notice in lines[0]
    for op_type, attributes, unknown in [("Wobble", {}, "'Wobble'"), ("Neg", {"twice": 1}, "'twice'")]:
        with pytest.raises(InvalidGraph, match=unknown) as caught:
            load(op_type, **attributes)
        assert notice in str(caught.value)


def test_a_detector_that_finds_nothing():
    nodes = [
        helper.make_node("NonMaxSuppression", ["boxes", "scores", "most", "limit", "limit"], ["found"]),
        helper.make_node("Gather", ["found", "two"], ["indices"], axis=1),
        helper.make_node("Gather", ["boxes", "indices"], ["kept"], axis=1),
        helper.make_node("Transpose", ["kept"], ["columns"], perm=[0, 2, 1]),
        helper.make_node("MatMul", ["columns", "kept"], ["moments"]),
        helper.make_node("ReduceMax", ["kept"], ["largest"], keepdims=0),
    ]
    feeds = {"boxes": np.float32([[[0, 0, 1, 1]]]), "scores": np.float32([[[0.9]]])}
    constants = {"most": np.int64([5]), "limit": np.float32([0.5]), "two": np.int64(2)}
    session = open_session(make_model(nodes, feeds, ["kept", "moments", "largest"], constants))
    assert run_all(session, feeds)[1].sum() == 4
    expected = [np.zeros((1, 0, 4), np.float32), np.zeros((1, 4, 4), np.float32), np.float32(-np.inf)]
    assert_same(run_all(session, feeds | {"scores": np.float32([[[0.1]]])}), expected)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", "i8"])
def test_the_other_byte_order(dtype):
    native = X.astype(dtype)
    session = pyort.InferenceSession(node_model("Neg", [native])[0].SerializeToString())
    assert_same(session.run(None, {"x0": native.astype(native.dtype.newbyteorder())}), [-native])


TEXTS = ["full", "a\0b", "", "é"]
ENCODED = [text.encode() for text in TEXTS]


@pytest.mark.parametrize(
    "array",
    [
        np.array(TEXTS),
        np.array(TEXTS, ">U4"),
        np.array(TEXTS, object),
        np.array(TEXTS, np.dtypes.StringDType()),
        np.array(ENCODED),
        np.array(ENCODED, object),
        np.array(TEXTS[::-1])[::-1],
    ],
    ids=lambda array: str(array.dtype),
)
def test_each_string_arrives_whole_and_alone(array):
    texts = np.array(TEXTS, object)
    model, feeds = node_model("Concat", [texts, texts], constant=[1], axis=0)
    assert run_model(model, feeds)[0].tolist() == TEXTS * 2
    assert pyort.InferenceSession(model.SerializeToString()).run(None, {"x0": array})[0].tolist() == TEXTS * 2


def test_an_ordinary_model_loads_without_the_slow_imports(tmp_path):
    (tmp_path / "model.onnx").write_bytes(node_model("MatMul", [X, X.T], constant=[1])[0].SerializeToString())
    program = (
        "import sys, numpy, pyort;"
        "pyort.InferenceSession('model.onnx').run(None, {'x0': numpy.ones((1, 3), 'f')});"
        "print({'onnx', 'ml_dtypes', 'google.protobuf'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "set()\n"
