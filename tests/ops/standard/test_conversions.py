"""Casts and quantization, between all the types that the schemas allow."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, defs, helper

from pyort.base.errors import InvalidArgument
from pyort.memory.element_types import STRING, bits_of, code_of, dtype_of, is_integer
from support.models import assert_same, make_model, run_model, run_node
from support.schemas import allowed_types

NAN, INF = np.nan, np.inf
NEWEST = {"opset": defs.onnx_opset_version()}


@np.errstate(all="ignore")
def exactly(values, dtype):
    return np.array([str(value) for value in values], STRING) if dtype == STRING else np.float32(values).astype(dtype)


def limits_of(dtype):
    limits = (ml_dtypes.iinfo if is_integer(dtype) else ml_dtypes.finfo)(dtype)
    return float(limits.min), float(limits.max)


@pytest.mark.parametrize("source", allowed_types("Cast", "T1"), ids=str)
def test_every_type_to_every_type(source):
    for values in ([1], [0, 1], [1, 2, 4], [-2, -1]):
        targets = [
            target
            for target in allowed_types("Cast", "T2")
            if all(t == STRING or exactly(values, t).astype(float).tolist() == values for t in (source, target))
        ]
        nodes = [helper.make_node("Cast", ["x"], [f"y{code_of(t)}"], to=code_of(t)) for t in targets]
        nodes += [helper.make_node("CastLike", ["x", node.output[0]], [f"like_{node.output[0]}"]) for node in nodes]
        feeds = {"x": exactly(values, source)}
        assert targets or values != [1]
        if targets:
            model = make_model(nodes, feeds, [node.output[0] for node in nodes], **NEWEST)
            assert_same(run_model(model, feeds), [exactly(values, target) for target in targets] * 2, 0, 0)


def texts(*items):
    return np.array(items, STRING)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (np.float32([1.9, -1.9]), np.int64([1, -1])),
        (np.int64([2**53 + 1, -1]), np.uint64([2**53 + 1, 2**64 - 1])),
        (np.int64([200, 2**32 + 5]), np.int8([-56, 5])),
        (np.float32([NAN, -0.0, 0.1]), np.bool_([1, 0, 1])),
        (np.float64([1e300, -1e300, NAN]), np.float32([INF, -INF, NAN])),
        (np.float32([65519, 65520, 2049]), np.float16([65504, INF, 2048])),
        # Rounding to float32 first would make these ties, which go down to 1 and 2**32.
        (np.float64([1 + 2**-8 + 2**-40]), np.array([1 + 2**-7], ml_dtypes.bfloat16)),
        (np.int64([2**32 + 2**24 + 1]), np.array([2.0**32 + 2**25], ml_dtypes.bfloat16)),
        (texts("9007199254740993", "-7", "100.5"), np.int64([2**53 + 1, -7, 100])),
        (texts("+INF", "-inf", "NaN", "1e-5"), np.float32([INF, -INF, NAN, 1e-5])),
        (np.float32([0.5, 1e20, -INF, NAN]), texts("0.5", "1e+20", "-INF", "NaN")),
        (np.int64([2**53 + 1]), texts("9007199254740993")),
    ],
)
def test_the_edges_of_cast(x, expected):
    assert_same(run_node("Cast", x, to=code_of(expected.dtype)), expected, 0, 0)


@pytest.mark.parametrize("text", ["", "one", "1,5", "1_0", "٣"])
def test_text_that_is_not_a_number(text):
    with pytest.raises(InvalidArgument, match=f"expected a number, got the string '{text}'"):
        run_node("Cast", texts(text), to=TensorProto.FLOAT)


@pytest.mark.parametrize("source", [t for t in allowed_types("BitCast", "T1") if t.kind != "b"], ids=str)
def test_bit_cast_keeps_the_bits(source):
    x = np.frombuffer(bytes([1, 0, 1, 1] * source.itemsize), source)
    for target in allowed_types("BitCast", "T2"):
        if bits_of(target) == bits_of(source):
            y = run_node("BitCast", x, to=code_of(target), **NEWEST)
            assert (y.dtype, y.tobytes()) == (target, x.tobytes())


@pytest.mark.parametrize("dtype", allowed_types("QuantizeLinear", "T3"), ids=str)
def test_quantizing_saturates_and_dequantizing_undoes_it(dtype):
    lowest, highest = limits_of(dtype)
    quantized = np.float64([lowest, 0, 1, highest]).astype(dtype)
    for real in map(dtype_of, (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16)):
        x, scale, zero = exactly([-INF, 0, 0.5, INF], real), exactly(0.5, real), np.zeros((), dtype)
        assert_same(run_node("QuantizeLinear", x, scale, zero, **NEWEST), quantized, 0, 0)
        expected = (quantized.astype(float) / 2).astype(real)
        assert_same(run_node("DequantizeLinear", quantized, scale, zero, **NEWEST), expected, 0, 0)


def test_quantizing_rounds_ties_to_even_before_adding_the_zero_point():
    assert_same(run_node("QuantizeLinear", np.float32([1, 3, -1]), np.float32(2), np.uint8(5)), np.uint8([5, 7, 5]))


@pytest.mark.parametrize("result", ["i1", "u1"])
@pytest.mark.parametrize("weight", ["i1", "u1"])
@pytest.mark.parametrize("data", ["i1", "u1"])
def test_quantized_products_in_every_mix_of_signs(data, weight, result):
    x, w = np.array([[[7, 127], [3, 127]]], data), np.array([[4, 2]], weight)
    half, one = np.float32(0.5), np.float32(1)
    for_x, for_w, for_y = (half, np.array(1, data)), (one * 2, np.array(1, weight)), (one, np.array(9, result))
    expected = np.array([[[6 * 3 + 2 * 1 + 9, np.iinfo(result).max]]], result)
    assert_same(run_node("QLinearMatMul", x.swapaxes(-1, -2), *for_x, w.T, *for_w, *for_y), expected.swapaxes(-1, -2))
    assert_same(run_node("QLinearConv", x, *for_x, w[..., None], *for_w, *for_y), expected)
