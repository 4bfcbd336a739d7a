"""Models that ONNX Runtime saved at its highest level, for this processor and for another."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from pyort.base.errors import InvalidGraph
from pyort.optimize.nchwc_blocks import BLOCK_SIZE_KEY, DOMAIN, local_block_size
from pyort.runtime.options import SessionOptions
from pyort.runtime.session import Session
from support.models import assert_same, open_session, run_all, run_on_onnxruntime
from support.saved import parsed, saved_by_onnxruntime

RANDOM = np.random.default_rng(0)
LOCAL = local_block_size()
OTHER = 24 - LOCAL


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def trained(*shape):
    """Each output channel has its own magnitude, as after a batch normalization is folded in."""
    return floats(*shape) * np.exp(floats(shape[0], 1, 1, 1) / 2) / np.float32(np.prod(shape[1:]) ** 0.5)


def network(width, weights=trained):
    text = f"""(float[batch,3,12,12] x) => (float[] y, float[] last, float[] pooled) {{
        c = Conv<pads = [1,1,1,1]>(x, first, bias)
        r = Relu(c)
        d = Conv<group = {width}, pads = [1,1,1,1]>(r, depthwise)
        clipped = Clip(d, low, high)
        p = Conv(clipped, pointwise, bias)
        residual = Add(p, r)
        squeezed = GlobalAveragePool(residual)
        excited = Conv(squeezed, pointwise)
        gate = Sigmoid(excited)
        shifted = Add(residual, gate)
        small = MaxPool<kernel_shape = [2,2], strides = [2,2]>(shifted)
        normal = BatchNormalization(small, bias, bias, bias, variance)
        large = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(normal, "", scales)
        smooth = Resize<mode = "linear">(normal, "", scales)
        joined = Concat<axis = 1>(large, smooth)
        y = Conv<strides = [2,2]>(joined, final)
        last = Transpose<perm = [0,2,3,1]>(large)
        averaged = AveragePool<kernel_shape = [3,3], pads = [1,1,1,1]>(joined)
        pooled = GlobalMaxPool(averaged)
    }}"""
    constants = {"first": weights(width, 3, 3, 3), "depthwise": weights(width, 1, 3, 3), "bias": floats(width)}
    constants |= {"pointwise": weights(width, width, 1, 1), "final": weights(width, 2 * width, 3, 3)}
    constants |= {"low": np.float32(0), "high": np.float32(6), "variance": np.ones(width, np.float32)}
    return parsed(text, scales=np.float32([1, 1, 2, 2]), **constants), {"x": floats(2, 3, 12, 12)}


def blocked(model, tmp_path):
    saved = onnx.load(saved_by_onnxruntime(model, tmp_path / "saved.onnx"))
    if not any(node.domain == DOMAIN for node in saved.graph.node):
        pytest.skip("ONNX Runtime has no blocked layout for this processor")
    return saved


def for_the_other_processor(saved):
    """It takes a model whose channels fill whole blocks of either size."""
    weights = {node.input[1] for node in saved.graph.node if (node.domain, node.op_type) == (DOMAIN, "Conv")}
    for tensor in saved.graph.initializer:
        array = numpy_helper.to_array(tensor)
        if tensor.name in weights:
            outputs, inputs, *taps = array.shape
            inner, other_inner = (block if inputs >= 16 else 1 for block in (LOCAL, OTHER))
            plain = array.reshape(-1, inputs // inner, *taps, inner, LOCAL).transpose(0, 5, 1, 4, 2, 3)
            again = plain.reshape(outputs // OTHER, OTHER, -1, other_inner, *taps).transpose(0, 2, 4, 5, 3, 1)
            tensor.CopyFrom(numpy_helper.from_array(again.reshape(array.shape), tensor.name))
        elif array.shape == (5,):
            tensor.CopyFrom(numpy_helper.from_array(np.array([0, array[1] * LOCAL // OTHER, 0, 0, OTHER]), tensor.name))
    return saved


@pytest.mark.parametrize("width", [32, 24, 20])
def test_every_kind_of_node_with_whole_and_padded_blocks(width, tmp_path):
    model, feeds = network(width)
    saved = blocked(model, tmp_path)
    assert_same(run_all(open_session(saved), feeds), run_on_onnxruntime(model, feeds), 1e-4, 1e-4)
    from_ort_file = Session(str(saved_by_onnxruntime(model, tmp_path / "saved.ort")))
    assert_same(run_all(from_ort_file, feeds), run_on_onnxruntime(model, feeds), 1e-4, 1e-4)


def test_nothing_is_left_of_the_layout(tmp_path):
    model, _ = network(32)
    options = SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "again.onnx")
    saved = blocked(model, tmp_path)
    assert len({node.op_type for node in saved.graph.node if node.domain == DOMAIN}) >= 7
    saved.opset_import[0].version = 19
    Session(saved.SerializeToString(), options)
    kinds = [node.op_type for node in onnx.load(tmp_path / "again.onnx").graph.node]
    assert ({"Reshape", "Pad", "Slice", "Shape"} & set(kinds), kinds.count("Transpose")) == (set(), 1)


def chain(weights):
    text = """(float[1,5,5,32] x) => (float[] y) {
        t = Transpose<perm = [0,3,1,2]>(x) a = Conv(t, u) b = Relu(a) y = Conv(b, v)
    }"""
    return parsed(text, u=weights(64, 32, 3, 3), v=weights(32, 64, 1, 1)), {"x": floats(1, 5, 5, 32)}


@pytest.mark.parametrize("make", [lambda: network(32, lambda *shape: floats(*shape) / 8), lambda: chain(trained)])
def test_the_other_block_size_shows_in_a_reshape_or_in_trained_weights(make, tmp_path, capfd):
    model, feeds = make()
    saved = for_the_other_processor(blocked(model, tmp_path))
    assert_same(run_all(open_session(saved), feeds), run_on_onnxruntime(model, feeds), 1e-4, 1e-4)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("weights", [floats, lambda *shape: np.resize(np.eye(shape[1], dtype=np.float32), shape)])
def test_a_model_that_does_not_show_it_gets_the_local_size_unless_one_is_set(weights, tmp_path, capfd):
    model, feeds = chain(weights)
    saved, expected = blocked(model, tmp_path), run_on_onnxruntime(model, feeds)
    assert_same(run_all(open_session(saved), feeds), expected, 1e-4, 1e-3)
    assert BLOCK_SIZE_KEY in capfd.readouterr().err
    other = open_session(for_the_other_processor(saved), config={BLOCK_SIZE_KEY: str(OTHER)})
    assert_same(run_all(other, feeds), expected, 1e-4, 1e-3)
    with pytest.raises(InvalidGraph, match="blocks of 8 or 16"):
        open_session(saved, config={BLOCK_SIZE_KEY: "7"})


def test_blocked_values_as_inputs_and_outputs(tmp_path):
    model, _ = chain(trained)
    saved = blocked(model, tmp_path)
    first, *middle, last = saved.graph.node
    saved.graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info(first.output[0], 1, [1, 32, 5, 5]))
    saved.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info(last.input[0], 1, None))
    del saved.graph.node[:]
    saved.graph.node.extend(middle)
    feeds = {first.output[0]: floats(1, 32, 5, 5)}
    assert_same(run_all(open_session(saved), feeds), run_on_onnxruntime(saved, feeds), 1e-4, 1e-4)
