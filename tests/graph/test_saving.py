"""What a saved optimized model holds, in either format."""

import numpy as np
import onnx
import onnxruntime
import pytest

import pyort
from pyort.capi import onnxruntime_pybind11_state as state
from support.ort_files import CASES, floats
from support.saved import parsed

IMAGE, MATRIX = "(float[1,2,4,4] x)", "(float[2,3] x)"
WEIGHTS = {"w": floats(3, 2, 3, 3), "c": floats(3), "v": floats(3) ** 2, "each": floats(3, 1, 1), "row": floats(2)}
WEIGHTS["m"] = floats(3, 3)


def saved(model, path, level=pyort.GraphOptimizationLevel.ORT_ENABLE_BASIC):
    options = pyort.SessionOptions()
    options.optimized_model_filepath, options.graph_optimization_level = str(path), level
    return pyort.InferenceSession(model.SerializeToString(), options)


def assert_both_load_the_same(path, session, feeds):
    for ort in (pyort, onnxruntime):
        for got, expected in zip(ort.InferenceSession(path).run(None, feeds), session.run(None, feeds), strict=True):
            if isinstance(got, np.ndarray) and got.dtype.kind == "f":
                np.testing.assert_allclose(got, expected, 1e-5, 1e-5)
            else:
                np.testing.assert_equal(got, expected)


@pytest.mark.parametrize(
    ("inputs", "nodes", "remaining"),
    [
        (IMAGE, "a = Conv(x, w, c) y = BatchNormalization<epsilon = 0.5>(a, c, c, c, v)", "Conv"),
        (IMAGE, "a = Conv(x, w) b = Mul(each, a) y = Add(b, each)", "Conv"),
        (IMAGE, "a = Conv(x, w) y = Mul(a, row)", "Conv Mul"),
        (IMAGE, "a = Conv(x, w) b = Mul(a, each) y = Add(a, b)", "Conv Mul Add"),
        (IMAGE, "a = Conv(x, w) y = Div(each, a)", "Conv Div"),
        ("(float[1,2,4,4] x, float[3,1,1] each)", "a = Conv(x, w) y = Mul(a, each)", "Conv Mul"),
        (MATRIX, "a = MatMul(x, m) b = Add(c, a) y = Add(b, v)", "Gemm Add"),
        ("(float[1,2,3] x)", "a = MatMul(x, m) y = Add(a, c)", "MatMul Add"),
    ],
)
def test_factors_and_shifts_are_merged_into_their_layer(inputs, nodes, remaining, tmp_path):
    session = saved(parsed(f"{inputs} => (float[] y) {{ {nodes} }}", **WEIGHTS), path := tmp_path / "saved.onnx")
    assert [node.op_type for node in onnx.load(path).graph.node] == remaining.split()
    assert_both_load_the_same(path, session, {"x": floats(*session.get_inputs()[0].shape)})


def test_nothing_is_merged_without_optimization(tmp_path):
    model = parsed(f"{MATRIX} => (float[] y) {{ a = MatMul(x, m) y = Add(a, c) }}", **WEIGHTS)
    saved(model, path := tmp_path / "saved.onnx", pyort.GraphOptimizationLevel.ORT_DISABLE_ALL)
    assert len(onnx.load(path).graph.node) == 2


@pytest.mark.parametrize("name", CASES)
def test_an_ort_file_loads_in_both(name, tmp_path):
    model, feeds = CASES[name]
    session = saved(model, path := tmp_path / "saved.ort")
    assert path.read_bytes()[4:8] == b"ORTM"
    assert_both_load_the_same(path, session, feeds)
    assert (
        pyort.InferenceSession(path).get_modelmeta().custom_metadata_map == session.get_modelmeta().custom_metadata_map
    )


def test_what_the_ort_format_cannot_hold_leaves_no_file(tmp_path):
    with pytest.raises(state.NotImplemented, match="can't hold 'x'"):
        saved(parsed("(optional(float[1]) x) => (bool y) { y = OptionalHasElement(x) }"), tmp_path / "saved.ort")
    assert not list(tmp_path.iterdir())
