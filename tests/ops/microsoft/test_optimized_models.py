"""MiniLM after ONNX Runtime's optimizers and quantizers, which write operators of com.microsoft into it."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import onnx
import onnxruntime
import pytest

from benchmarks.models import minilm, minilm_feeds
from support.models import run_model, run_on_onnxruntime, tensor_info

pytestmark = pytest.mark.real

FEEDS = minilm_feeds(np.random.default_rng(0), batch=3, tokens=24)


@pytest.fixture(scope="module", autouse=True)
def what_the_tools_import():
    missing = [name for name in ("onnx_ir", "sympy") if not find_spec(name)]
    if missing:
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *missing], check=True)


def optimized(source, target):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options)


def fused(source, target, multi_head=False, half=False):
    from onnxruntime.transformers import fusion_options, optimizer

    options = fusion_options.FusionOptions("bert")
    options.use_multi_head_attention = multi_head
    model = optimizer.optimize_model(str(source), "bert", 12, 384, options, opt_level=0)
    if half:
        model.convert_float_to_float16(keep_io_types=True)
    model.save_model_to_file(str(target))


def fused_by_heads(source, target):
    fused(source, target, multi_head=True)


def fused_in_float16(source, target):
    fused(source, target, half=True)


def dynamically_quantized(source, target):
    """Weights of 7 bits keep ONNX Runtime's sums from saturating on processors without VNNI."""
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(source, target, reduce_range=True, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})


def statically_quantized(source, target, form="QOperator"):
    from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

    class Examples:
        remaining = iter([FEEDS])

        def get_next(self):
            return next(self.remaining, None)

    # The sums that carry the mask's huge negative numbers would lose everything else.
    model = onnx.load(source)
    scores = {node.input[0] for node in model.graph.node if node.op_type == "Softmax"}
    masks = {node.input[1] for node in model.graph.node if node.output[0] in scores}
    excluded = [node.name for node in model.graph.node if node.output[0] in scores | masks]
    types = {"activation_type": QuantType.QUInt8, "op_types_to_quantize": ["MatMul", "Add", "Mul"]}
    quantize_static(
        source, target, Examples(), QuantFormat[form], reduce_range=True, nodes_to_exclude=excluded, **types
    )


def with_quantize_pairs(source, target):
    statically_quantized(source, target, "QDQ")


def in_four_bits(source, target):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model = onnx.version_converter.convert_version(onnx.load(source), 21)  # the first opset with 4-bit types
    quantizer = MatMulNBitsQuantizer(model, block_size=32, op_types_to_quantize=("MatMul", "Gather"))
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def made_by(steps, folder):
    path = minilm()
    for step in steps:
        source, path = path, folder / f"{step.__name__}.onnx"
        step(source, path)
    model = onnx.load(path)
    for file in folder.iterdir():
        file.unlink()
    return model


def operators_of(model):
    return {node.op_type for node in model.graph.node}


def embeddings(run, model):
    return run(model, FEEDS)[0][FEEDS["attention_mask"] == 1]


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("step", "operators", "tolerance"),
    [
        (optimized, {"BiasGelu", "FusedMatMul"}, 1e-5),
        (fused, {"Attention", "EmbedLayerNormalization", "SkipLayerNormalization", "BiasGelu"}, 1e-5),
        (fused_by_heads, {"MultiHeadAttention"}, 1e-5),
        (fused_in_float16, {"Attention"}, 5e-3),
        (in_four_bits, {"MatMulNBits", "GatherBlockQuantized"}, 1e-5),
    ],
)
def test_floating_point_activations(step, operators, tolerance, tmp_path):
    model = made_by([step], tmp_path)
    assert operators <= operators_of(model)
    assert distance(embeddings(run_model, model), embeddings(run_on_onnxruntime, model)) < tolerance


def assert_each_node_agrees(model):
    """Every node gets the inputs that it had in ONNX Runtime, so that differences can't add up."""
    graph = model.graph
    names = [name for node in graph.node for name in node.output if name]
    graph.ClearField("output")
    graph.ClearField("value_info")
    graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    expected = dict(zip(names, onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, FEEDS)))
    for node in graph.node:
        node.input[:] = [f"given {name}" if name in expected else name for name in node.input]
    given = {f"given {name}": value for name, value in expected.items()}
    graph.input.extend(tensor_info(name, value.dtype, value.shape) for name, value in given.items())
    for (name, theirs), ours in zip(expected.items(), run_model(model, FEEDS | given), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), name
        if theirs.itemsize == 1:
            steps = np.abs(ours.astype(int) - theirs)
            assert steps.max() <= 1, name
            # A tie may round either way. Ties are rare, except where Gelu adds 1, which is 127.5 steps.
            assert steps.mean() < 1e-3 or "act_fn/Add" in name, name
        else:
            np.testing.assert_allclose(ours, theirs, atol=1e-5 * float(np.abs(theirs).max()), err_msg=name)


@pytest.mark.parametrize(
    ("steps", "operators"),
    [
        ([dynamically_quantized, optimized], {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"}),
        ([fused, dynamically_quantized], {"QAttention", "QEmbedLayerNormalization"}),
        ([statically_quantized], {"QLinearAdd", "QLinearMul", "QLinearMatMul"}),
        ([with_quantize_pairs, optimized], {"QLinearAdd"}),
    ],
)
def test_quantized_activations(steps, operators, tmp_path):
    """One activation rounded the other way changes all later ones, so the final outputs can only be equally good."""
    model = made_by(steps, tmp_path)
    assert operators <= operators_of(model)
    exact = embeddings(run_on_onnxruntime, onnx.load(minilm()))
    ours, theirs = (distance(embeddings(run, model), exact) for run in (run_model, run_on_onnxruntime))
    assert ours < 1.1 * theirs
    assert_each_node_agrees(model)
