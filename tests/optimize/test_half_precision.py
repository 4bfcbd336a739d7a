"""Half-precision models compute in float32 between nodes, and round where ONNX Runtime does."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import pyort
from pyort.ops.external import python_functions
from pyort.runtime.options import DISABLE_ALL, ENABLE_ALL, ENABLE_BASIC
from support.engine import assert_native, normal, profiled
from support.models import assert_same, open_session, run_all, run_on_onnxruntime
from support.providers import REMOTE, NumpyFactory, registered

SINGLES = np.float32([1.0001, 70000, 0.1, 300])  # float16 holds only the last of them
HALVES = np.float16([1.001, 3, 0.1, 300])  # the square of the last is too large for float16
CONSTANTS = {
    "two": np.float16(2),
    "k": HALVES,
    "order": np.int64([3, 2, 1, 0]),
    "four": np.int64([4]),
    "steps": np.array(3000),
    "yes": np.array(True),
    "zero": np.uint8(0),
}
each_level = pytest.mark.parametrize("level", [DISABLE_ALL, ENABLE_BASIC, ENABLE_ALL])


def parse(text, opset=21, **constants):
    imports = f'"": {opset}, "com.microsoft": 1, "tests": 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> g {text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items())
    return model


def run(model, level=ENABLE_ALL, **feeds):
    return run_all(open_session(model, level=level), feeds)


@each_level
@pytest.mark.parametrize(("code", "dtype", "large"), [(10, np.float16, 800), (16, ml_dtypes.bfloat16, 1e15)])
def test_a_spelled_out_norm_survives_a_large_activation(level, code, dtype, large):
    text = f"""(float[1,64] x) => (float[1,64] y) {{ h = Cast<to = {code}>(x) m = ReduceMean<axes = [-1]>(h)
        d = Sub(h, m) s = Pow(d, two) v = ReduceMean<axes = [-1]>(s) e = Add(v, epsilon) r = Sqrt(e) n = Div(d, r)
        y = Cast<to = 1>(n) }}"""
    x = normal(1, 64)
    x[0, 5] = large
    (y,) = run(parse(text, 14, two=dtype(2), epsilon=dtype(1e-5)), level, x=x)
    assert_same(y, (x - x.mean()) / x.std())


@each_level
@pytest.mark.parametrize(
    "nodes",
    [
        # A cast there and back rounds, also around nodes that only move elements.
        "a = Cast<to = 10>(x) y = Cast<to = 1>(a)",
        "a = Cast<to = 16>(x) y = Cast<to = 1>(a)",
        "a = CastLike(x, h) y = CastLike(a, x)",
        "a = Cast<to = 10>(x) b = Gather(a, order) c = Reshape(b, four) y = Cast<to = 1>(c)",
        "a = Cast<to = 10>(x) b = Cast<to = 1>(a) c = Abs(a) d = Cast<to = 1>(c) y = Min(b, d)",
        "a = Mul(h, h) b = Cast<to = 1>(a) c = Cast<to = 16>(b) y = Cast<to = 1>(c)",
        "a = Mul(h, h) b = Cast<to = 1>(a) c = Neg(b) d = Cast<to = 10>(c) y = Cast<to = 1>(d)",
        # Nothing is rounded next to arithmetic.
        "a = Cast<to = 10>(x) b = Neg(a) y = Cast<to = 1>(b)",
        "a = CastLike(x, h) b = Mul(a, two) y = CastLike(b, x)",
        "a = Cast<to = 7>(x) b = Cast<to = 10>(a) c = Neg(b) y = Cast<to = 1>(c)",
        "a = Mul(h, h) b = Cast<to = 6>(a) y = Cast<to = 1>(b)",
        "a = Mul(h, h) b = Cast<to = 1>(a) c = Cast<to = 10>(b) d = Cast<to = 1>(c) y = Neg(d)",
        "a = Mul(h, h) b = Cast<to = 10>(a) c = Sqrt(b) d = Neg(c) y = Cast<to = 1>(d)",
        "a = Mul(h, h) b = Gather(a, order) c = Sqrt(b) d = Neg(c) y = Cast<to = 1>(d)",
        "a = Mul(h, h) b = com.microsoft.QuickGelu<alpha = 2.0>(a) y = Cast<to = 1>(b)",
        "a = Mul(k, k) b = Div(a, h) y = Cast<to = 1>(b)",
        "s = Shape(h) a = ConstantOfShape<value = float16[1] {23728}>(s) b = Mul(a, h) y = Cast<to = 1>(b)",
        """a = Mul(h, h) y = If(yes) <then_branch = t () => (float[4] r) { r = Cast<to = 1>(a) },
        else_branch = e () => (float[4] r) { r = Neg(x) }>""",
        # These depend on the type.
        "a = Mul(h, h) b = IsInf(a) y = Cast<to = 1>(b)",
        "a = Mul(h, h) s = Cast<to = 10>(thousand) b = QuantizeLinear(a, s, zero) y = Cast<to = 1>(b)",
        "a = Cast<to = 2>(h) s = Cast<to = 10>(thousand) b = DequantizeLinear(a, s, zero) y = Cast<to = 1>(b)",
        # A body computes in float32, and its state is rounded after each step.
        """a = Loop(steps, , h) <body = b (int64 i, bool c, float16[4] s) => (bool d, float16[4] t)
        { d = Identity(c) u = Mul(s, s) v = Div(u, s) t = Add(v, two) }> y = Cast<to = 1>(a)""",
    ],
)
def test_rounding_is_where_onnxruntime_has_it(nodes, level):
    model = parse(f"(float[4] x, float16[4] h) => (float[4] y) {{ {nodes} }}", thousand=np.float32(1001), **CONSTANTS)
    feeds = {"x": SINGLES, "h": HALVES if "Cast<to = 2>" not in nodes else np.float16([1, 3, 77, 255])}
    assert_same(run(model, level, **feeds), run_on_onnxruntime(model, feeds), rtol=1e-6)


@each_level
def test_an_output_is_rounded_and_its_readers_are_not(level):
    model = parse("(float16[4] h) => (float16[4] a, float16[4] y, float16[4] h) { a = Mul(h, h) y = Sqrt(a) }")
    squares = np.float16([1.002, 9, 0.009995, np.inf])
    assert_same(run(model, level, h=HALVES), [squares, HALVES, HALVES], 0, 0)


@each_level
@pytest.mark.parametrize("condition", [True, False])
def test_branches_compute_in_float32_and_share_a_weight(level, condition):
    branch = "() => (float16[4] r) { a = Mul(h, k) r = Div(a, k) }"
    text = (
        f"(float16[4] h, bool c) => (float16[4] y) {{ y = If(c) <then_branch = t {branch}, else_branch = e {branch}> }}"
    )
    assert_same(run(parse(text, k=HALVES), level, h=HALVES, c=np.array(condition)), [HALVES], 0, 0)


@each_level
def test_bits_and_sequences_keep_the_models_type(level):
    text = """(float16[4] h) => (uint16[4] bits, float16[4] y) { a = Add(h, h) bits = BitCast<to = 4>(a)
        s = SequenceConstruct(a) b = SequenceAt(s, first) y = Sub(b, h) }"""
    assert_same(run(parse(text, 26, first=np.array(0)), level, h=HALVES), [(2 * HALVES).view(np.uint16), HALVES], 0, 0)


def test_an_overridable_initializer_and_a_bound_output():
    model = parse("(float16[4] h, float16[4] k) => (float16[4] y) { a = Mul(h, k) y = Div(a, h) }", k=HALVES)
    session = pyort.InferenceSession(model.SerializeToString())
    assert [each.type for each in session.get_overridable_initializers()] == ["tensor(float16)"]
    assert_same(session.run(None, {"h": HALVES}), [HALVES], 0, 0)
    y, binding = np.zeros(4, np.float16), session.io_binding()
    binding.bind_cpu_input("h", HALVES)
    binding.bind_cpu_input("k", 2 * HALVES)
    binding.bind_output("y", "cpu", 0, np.float16, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    assert_same(y, 2 * HALVES, 0, 0)


def test_a_custom_operator_gets_halves(monkeypatch):
    seen = []
    monkeypatch.setitem(python_functions, ("tests", "Spy"), None)
    pyort.custom_op("tests", "Spy", output_types=[np.float16])(lambda x: seen.append(x.dtype) or x)
    model = parse("(float16[4] h) => (float16[4] y) { a = Neg(h) b = tests.Spy(a) c = Mul(b, b) y = Sqrt(c) }")
    assert_same(run(model, h=HALVES), [HALVES], 0, 0)
    assert seen == [np.float16]


CHAIN = "(float16[4] h) => (float16[4] y) { a = Neg(h) b = Abs(a) c = Mul(b, k) d = Mul(k, k) y = Div(c, d) }"


@pytest.mark.parametrize("memory", [(), (REMOTE,)])
def test_a_provider_gets_halves(memory):
    factory = NumpyFactory("HalvesProvider", "Abs", memory=memory)
    with registered(factory) as names:
        session = pyort.InferenceSession(parse(CHAIN, k=HALVES).SerializeToString(), None, names)
    assert [value.fact.dtype for partition in factory.partitions for value in partition.inputs] == [np.float16]
    assert_same(session.run(None, {"h": HALVES}), [np.ones(4, np.float16)], 0, 0)


def test_a_saved_model_keeps_its_types_and_its_results(tmp_path):
    options = pyort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    pyort.InferenceSession(parse(CHAIN, k=HALVES).SerializeToString(), options)
    saved = onnx.load(options.optimized_model_filepath)
    assert {tensor.data_type for tensor in saved.graph.initializer} == {onnx.TensorProto.FLOAT16}
    assert_same(run(saved, h=HALVES), [np.ones(4, np.float16)], 0, 0)


def test_a_converted_model_runs_on_the_float32_kernels():
    text = """(float[N,32] x) => (float[N,32] y) { h = Cast<to = 10>(x) t = Add(w, w) p = MatMul(h, t) s = Shape(p)
        z = ConstantOfShape<value = float16[1] {15360}>(s) a = Add(p, z) m = Softmax(a) y = Cast<to = 1>(m) }"""
    calls = assert_native(parse(text, w=np.float16(normal(32, 32, scale=0.1))), {"x": normal(5, 32)})
    assert not any("Cast" in call for call in calls)


def test_only_the_gathered_rows_of_a_large_table_are_widened():
    table, ids = np.float16(normal(20_000, 32)), np.int64([7, 19_999])
    model = parse(
        "(int64[N] ids) => (float[N,32] y) { r = Gather(table, ids) n = Neg(r) y = Cast<to = 1>(n) }", table=table
    )
    (y,), timings = profiled(open_session(model), {"ids": ids})
    assert_same(y, -np.float32(table[ids]), 0, 0)
    assert [timing.shapes for timing in timings if "Cast" in timing.op_type] == ["float16[2, 32]"]


def test_a_cast_to_float16_and_back_is_exact_on_the_kernels():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves + np.append(halves[1:], np.float32(65536))) / 2
    edges = np.concatenate([halves, ties]).view(np.uint32)
    anything = np.random.default_rng(0).integers(0, 2**31, 200_000, np.uint32)
    bits = np.concatenate([edges, edges + 1, edges[1:] - 1, anything, np.uint32([0x7F800000])])
    x = np.concatenate([bits, bits | 2**31]).view(np.float32)
    model = parse("(float[N] x) => (float[N] y) { h = Cast<to = 10>(x) y = Cast<to = 1>(h) }")
    with np.errstate(all="ignore"):
        expected = x.astype(np.float16).astype(np.float32)
    for level in (DISABLE_ALL, ENABLE_ALL):
        (y,), timings = profiled(open_session(model, level=level), {"x": x})
        assert not any(timing.fallback for timing in timings)
        np.testing.assert_array_equal(y, expected)
        assert (np.signbit(y) == np.signbit(expected))[~np.isnan(x)].all()
