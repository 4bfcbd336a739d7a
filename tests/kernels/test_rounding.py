"""Fused work gives the bits of its steps, and small results survive."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node

from support.engine import assert_native, assert_native_node, normal
from support.models import make_model, open_session, run_all, run_model, run_node
from support.numerics.elementwise import FUNCTIONS, operator_of
from support.ulps import BEFORE_THE_TAIL, ulps_from

EVERY_SIZE = np.arange(0, 1 << 32, 214_747).astype(np.uint32).view(np.float32)
NUMBERS = np.concatenate([np.float32([0, -0.0, np.inf, -np.inf]), EVERY_SIZE, normal(5000, scale=3)])


def graph_of(text, feeds, outputs=("y",), **constants):
    """Statements such as `y Add a 2`, between semicolons."""
    statements = [statement.split() for statement in text.split(";")]
    numbers = {word: np.float32(word) for words in statements for word in words if word[-1].isdigit()}
    nodes = [make_node(op_type, inputs, [result]) for result, op_type, *inputs in statements]
    return make_model(nodes, feeds, list(outputs), numbers | constants)


def run(text, x, **constants):
    return run_model(graph_of(text, {"x": x}, **constants), {"x": x})[0]


def assert_same_bits(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual) & (actual == 0), np.signbit(expected) & (expected == 0))


def test_pixel_scaling_ends_at_one():
    x = np.arange(256, dtype=np.float32)
    assert_same_bits(run(f"m Mul x {2 / 255}; y Add m -1", x), x * np.float32(2 / 255) - 1)


@pytest.mark.parametrize("divisor", [3, 6, 255, 0.1, 1.9999999, 1e-9, 1e9, -7])
def test_division_by_a_number_is_exact(divisor):
    with np.errstate(all="ignore"):
        assert_same_bits(run(f"y Div x {divisor}", NUMBERS), NUMBERS / np.float32(divisor))


@pytest.mark.parametrize(
    "text",
    [
        "a Div x 1.4142135; b Erf a; c Add b 1; d Mul x c; y Mul d 0.5",
        "a Mul x 0.70710677; b Erf a; c Add b 1; d Mul x 0.5; y Mul d c",
        "a Div x 1.4142135; b Erf a; c Add b 1; d Mul 0.5 c; y Mul x d",
        "a Mul x 1.702; b Sigmoid a; y Mul x b",
        "a Add x 3; b Clip a 0 6; c Mul x b; y Div c 6",
        "a Add x 3; b Clip a 0 6; c Div b 6; y Mul x c",
        "a Mul x 3; b Add a 0; y Sub b 0.1",
    ],
)
def test_a_spelled_out_function_keeps_its_roundings(text):
    feeds, every_value = {"x": NUMBERS}, [statement.split()[0] for statement in text.split(";")]
    assert_same_bits(run(text, NUMBERS), run_model(graph_of(text, feeds, every_value), feeds)[-1])


def test_casts_of_float16_are_exact():
    halves = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        wide = halves.astype(np.float32)
        ties = (wide[:-1] + wide[1:]) / 2
        x = np.concatenate([NUMBERS, wide, ties, np.nextafter(ties, 0), np.float32([65519.996, 65520])])
        assert_same_bits(run_node("Cast", x, to=TensorProto.FLOAT16), x.astype(np.float16))
    assert_same_bits(run_node("Cast", halves, to=TensorProto.FLOAT), wide)
    assert_native_node("Cast", normal(3, 7), to=TensorProto.FLOAT16)
    for to in (TensorProto.FLOAT, TensorProto.BOOL, TensorProto.INT32):
        assert_native_node("Cast", normal(3, 7, scale=9).astype(np.float16), to=to)


def test_an_offset_after_a_product_is_subtracted_before_scaling():
    x, weight = np.float32(1e6) + normal(8, 16).round(), np.eye(16, dtype=np.float32)
    y = run("p MatMul x w; d Sub p 1e6; m Mul d 333.3; a Add m 0.1; b Mul a 3; c Add b 7; y Mul c 0.7", x, w=weight)
    assert_same_bits(y, (((x - 1e6) * np.float32(333.3) + np.float32(0.1)) * 3 + 7) * np.float32(0.7))


def test_an_exact_zero_after_a_product_stays_zero():
    ones = np.ones((3, 2), np.float32)
    assert not run("p MatMul x w; d Sub p 3; m Mul d 0.1; y Sqrt m", ones.T.copy(), w=ones).any()


def test_batch_normalization_of_the_mean_is_the_bias():
    mean, bias, ones = normal(20, scale=5), normal(20, scale=1e-3), np.ones(20, np.float32)
    y = run_node("BatchNormalization", mean[None], ones * 3, bias, mean, ones, constant=[1, 2, 3, 4])
    assert_same_bits(y[0], bias)


def test_batch_normalization_overflows_only_where_its_result_does():
    x, (scale, zero, variance) = np.float32([[0], [1e-3]]), np.float32([[3e38], [0], [0.01]])
    y = run_node("BatchNormalization", x, scale, zero, zero, variance, epsilon=0.0, constant=[1, 2, 3, 4])
    np.testing.assert_allclose(y, [[0], [3e36]], rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_power_of_a_half_is_that_of_pow(dtype):
    y = run_node("Pow", dtype([-np.inf, -0.0, 4]), dtype(0.5), constant=[1])
    assert y.tobytes() == dtype([np.inf, 0, 2]).tobytes()


@pytest.mark.parametrize("width", [3, 7, 41, 47])
def test_the_average_of_ones_is_one(width):
    assert (run_node("AveragePool", np.ones((1, 3, 50), np.float32), kernel_shape=[width]) == 1).all()


@pytest.mark.parametrize("function", BEFORE_THE_TAIL)
def test_gated_functions_are_closer_before_their_tails(function):
    (start, most), (op_type, attributes) = BEFORE_THE_TAIL[function], operator_of(function)
    x = np.linspace(start, 30, 100_003, dtype=np.float32)
    exact = FUNCTIONS[function](x.astype(np.float64))
    assert ulps_from(run_node(op_type, x, opset=24, **attributes), exact).max() <= most


@pytest.mark.parametrize("op_type", ["Sin", "Cos"])
def test_a_huge_angle_changes_no_neighbour(op_type):
    x = normal(64, scale=10)
    assert_same_bits(run_node(op_type, np.where(np.arange(64) % 4, x, 1e9))[1::4], run_node(op_type, x)[1::4])


def test_softmax_keeps_small_probabilities():
    scores = np.float32([[0, -72, -80, -95, -np.inf]])
    np.testing.assert_allclose(run("p Softmax x; y Log p", scores), scores, atol=1e-3)


@pytest.mark.parametrize("queries", [1, 20])
@pytest.mark.parametrize("size", [1, 1e36])
def test_attention_keeps_small_weights_and_huge_values(queries, size):
    scores = np.float32([0, -30, -72, -80, -np.inf])
    constants = {"keys": scores[None], "values": np.eye(5, dtype=np.float32) * np.float32(size)}
    y = run("s MatMul x keys; p Softmax s; y MatMul p values", np.ones((queries, 1), np.float32), **constants)
    np.testing.assert_allclose(y, np.tile(np.exp(scores.astype(float)) * size, (queries, 1)), rtol=2**-16)


@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (5, 3), (4, 2), (1, 2), (2, 5)])
def test_a_transposed_convolution_keeps_nan_local(kernel, stride):
    x, weight = normal(1, 16, 8, 8), normal(16, 5, kernel, kernel)
    x[0, 0, 4, 4] = np.nan
    assert np.isnan(run_node("ConvTranspose", x, weight, constant=[1], strides=[stride] * 2)[0, 0]).sum() == kernel**2
    assert_native_node("ConvTranspose", x, weight, normal(5), constant=[1, 2], strides=[stride] * 2)


@pytest.mark.parametrize(
    "joined", [make_node("Concat", ["m", "x"], ["y"], axis=2), make_node("Pad", ["m", "p"], ["y"])]
)
def test_a_product_of_one_column_is_written_into_a_strided_place(joined):
    nodes, feeds = [make_node("MatMul", ["x", "w"], ["g"]), make_node("Add", ["g", "c"], ["m"]), joined], {}
    feeds["x"] = normal(2, 5, 8)
    constants = {"w": normal(8, 1), "c": normal(5, 1), "p": np.int64([0, 0, 1, 0, 0, 2])}
    assert_native(make_model(nodes, feeds, ["y"], constants), feeds)


@pytest.mark.parametrize("rows", [1, 2, 7, 14, 50, 103])
@pytest.mark.parametrize(("depth", "columns"), [(2000, 64), (300, 4), (256, 130)])
def test_bits_do_not_depend_on_how_threads_share_a_product(rows, depth, columns):
    """A run that finds the thread pool taken works alone, as with one thread."""
    feeds = {"x": normal(rows, depth)}
    model = graph_of("y MatMul x w", feeds, w=normal(depth, columns))
    direct = {"pyort.paired_products": "0"}
    assert len({run_all(open_session(model, threads=n, config=direct), feeds)[0].tobytes() for n in (1, 2, 3, 5)}) == 1
