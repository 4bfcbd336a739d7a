"""Saved models and providers get quantized weights, and the CPU still dequantizes its own only once."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import pyort as ort
from support.models import assert_same, open_reference, open_session, run_all, run_on_onnxruntime
from support.providers import REMOTE, NumpyFactory, registered

WEIGHT = np.random.default_rng(0).integers(-7, 8, (128, 128), np.int8)
FEEDS = {"x": np.random.default_rng(1).integers(-9, 9, (1, 128)).astype(np.float32), "c": np.array(True)}
CONSTANTS = {"w": WEIGHT, "s": np.float32(0.5), "z": np.int8(0), "f": np.float32(WEIGHT), "rows": np.arange(128)}
CONSTANTS |= {"nibbles": WEIGHT.astype(ml_dtypes.int4), "scales": np.ones((128, 1), np.float32)}
SHARED = "v = DequantizeLinear(w, s, z)  h = MatMul(x, v)  y = MatMul(h, v)"
PROGRAMS = [
    SHARED,
    "v = com.microsoft.DequantizeLinear(w, s, z)  y = MatMul(x, v)",
    "v = DequantizeLinear(w, s, z)  t = Transpose(v)  y = MatMul(x, t)",
    "q = QuantizeLinear(f, s, z)  v = DequantizeLinear(q, s, z)  y = MatMul(x, v)",
    "v = com.microsoft.GatherBlockQuantized<block_size = 128>(nibbles, rows, scales)  y = MatMul(x, v)",
    """v = DequantizeLinear(w, s, z)  y = If(c) <
        then_branch = t () => (float[1, 128] a) { r = Transpose(v)  a = MatMul(x, r) },
        else_branch = e () => (float[1, 128] b) { b = MatMul(x, v) }>""",
    """y = If(c) <else_branch = e () => (float[1, 128] b) { b = Identity(x) },
        then_branch = t () => (float[1, 128] a) <int8[128, 1] own = {NUMBERS}, float half = {0.5}> {
            u = DequantizeLinear(own, half)  p = MatMul(x, u)  a = Add(x, p)
        }>""".replace("NUMBERS", ", ".join("3" * 128)),
]


def model_of(program):
    header = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} g (float[1, 128] x, bool c) => (float[1, 128] y) {{ {program} }}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in CONSTANTS.items())
    return model


def save_optimized(model, path, **config):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(path)
    for key, value in config.items():
        options.add_session_config_entry(key, value)
    ort.InferenceSession(model.SerializeToString(), options)


def save_compiled(model, path):
    level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    compiler = ort.ModelCompiler(ort.SessionOptions(), model.SerializeToString(), graph_optimization_level=level)
    compiler.compile_to_file(str(path))


@pytest.mark.parametrize("save", [save_optimized, save_compiled])
@pytest.mark.parametrize("program", PROGRAMS, ids=range(len(PROGRAMS)))
def test_a_saved_model_keeps_its_weights_small(program, save, tmp_path):
    model, path = model_of(program), tmp_path / "saved.onnx"
    save(model, path)
    assert path.stat().st_size < 1.2 * WEIGHT.nbytes
    assert_same(run_on_onnxruntime(onnx.load(path), FEEDS), run_on_onnxruntime(model, FEEDS))
    assert_same(ort.InferenceSession(str(path)).run(None, FEEDS), run_all(open_reference(model), FEEDS))


@pytest.mark.parametrize("save", [save_optimized, save_compiled])
@pytest.mark.parametrize("values", [[1.5, -0.0, np.nan], []])
def test_a_sparse_weight_is_saved_sparse(values, save, tmp_path):
    model, path = model_of("y = MatMul(x, v)"), tmp_path / "saved.onnx"
    parts = np.float32(values), np.int64([1, 700, 16383][: len(values)])
    parts = [onnx.numpy_helper.from_array(part, name) for part, name in zip(parts, ("v", ""))]
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [128, 128]))
    save(model, path)
    (saved,) = onnx.load(path).graph.sparse_initializer
    assert (saved.values.raw_data, saved.indices.raw_data) == (parts[0].raw_data, parts[1].raw_data)
    assert_same(run_on_onnxruntime(onnx.load(path), FEEDS), ort.InferenceSession(str(path)).run(None, FEEDS))


def test_a_setting_dequantizes_them_first(tmp_path):
    save_optimized(model_of(SHARED), tmp_path / "saved.onnx", **{"session.disable_quant_qdq": "1"})
    assert [node.op_type for node in onnx.load(tmp_path / "saved.onnx").graph.node] == ["MatMul"] * 2


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_cpu_folds_or_packs_them_for_itself(program):
    graph = open_session(model_of(program)).program.graph
    operators = {node.op_type for each in graph.with_subgraphs() for node in each.nodes}
    assert operators <= {"MatMul", "MatMulNBits", "Add", "If"}


def run_with(factory, program):
    model = model_of(program)
    with registered(factory) as names:
        session = ort.InferenceSession(model.SerializeToString(), None, names)
    assert_same(session.run(None, FEEDS), run_all(open_reference(model), FEEDS))


def test_a_provider_sees_integers_and_a_dequantizer_for_each_reader():
    factory = NumpyFactory("Npu", "DequantizeLinear MatMul", [REMOTE])
    run_with(factory, SHARED)
    (partition,) = factory.partitions
    assert sorted(node.op_type for node in partition.nodes) == ["DequantizeLinear"] * 2 + ["MatMul"] * 2
    assert len({node.outputs[0].name for node in partition.nodes}) == 4
    assert [value.fact.dtype for value in partition.inputs if value.name == "w"] == [np.int8]


@pytest.mark.parametrize("claimed", ["DequantizeLinear", "MatMul", "Transpose", "Neg"])
@pytest.mark.parametrize("program", [*PROGRAMS, "v = DequantizeLinear(w, s, z)  m = Mul(v, v)  y = MatMul(x, m)"])
def test_a_provider_may_take_any_part(program, claimed):
    run_with(NumpyFactory("Npu", claimed, [REMOTE]), program)
