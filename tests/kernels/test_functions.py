"""The approximated functions of doubles, and what the test of float32's ULPs leaves out."""

import ml_dtypes
import numpy as np
import pytest
from onnx.helper import make_node, np_dtype_to_tensor_dtype

from support.engine import assert_native, assert_native_node, normal, whole
from support.models import make_model, run_node
from support.numerics.elementwise import FUNCTIONS, operator_of

SPECIAL = [0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, np.inf, -np.inf, np.nan]
FLOAT8 = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2, ml_dtypes.float8_e5m2fnuz]
EXACTLY = {"rtol": 0, "atol": 0}


@pytest.mark.parametrize("function", sorted(FUNCTIONS.keys() - {"Pow"}))
def test_doubles_are_within_a_few_ulps(function):
    """The reference is in long doubles, where numpy has those. Gates magnify the rounding of their arguments."""
    every_size = np.arange(0, 1 << 64, (1 << 64) // 997, np.uint64).view(np.float64)
    x = np.concatenate(
        [SPECIAL, every_size, np.arange(99) * np.pi / 2, *(np.linspace(-n, n, 999) for n in (2, 30, 750))]
    )
    x = x[~(x < -3)] if function.startswith("Gelu") else x[~(x < -700)] if function in ("Swish", "Mish") else x
    op_type, attributes = operator_of(function)
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[function](x.astype(np.longdouble)).astype(np.float64)
    ulps = {"Gelu": 16, "Gelu (tanh)": 16, "Mish": 8}.get(function, 4)
    np.testing.assert_allclose(run_node(op_type, x, opset=29, **attributes), exact, ulps * 2.0**-53, 2.0**-1073)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_odd_functions_keep_the_sign_of_zero(dtype):
    for op_type in ("Expm1", "Log1p", "Asin", "Atan", "Sinh", "Tanh", "Asinh", "Atanh"):
        assert np.signbit(run_node(op_type, np.array([0, -0.0], dtype), opset=29)).tolist() == [False, True]


def test_powers_follow_the_c_library_in_special_cases_and_are_exact_where_they_can_be():
    x = np.float32([*SPECIAL, 1e-40, 3e38, -1e10, 7])
    assert_native_node("Pow", x[:, None], x, rtol=2e-7, atol=0)
    bases, exponents = np.float32([[3], [-5], [7], [10]]), np.arange(9, dtype=np.float32)
    np.testing.assert_array_equal(run_node("Pow", bases, exponents), bases.astype(int) ** np.arange(9))
    assert_native_node("Pow", normal(50), whole(np.int64, 50, within=(-3, 9)), rtol=2e-7, atol=0)


def test_activations_that_are_made_of_others():
    x = normal(3, 37, scale=3)
    for op_type in ("GeGLU", "SwiGLU"):
        assert_native_node(op_type, x, x[::-1].copy(), opset=29)
    for op_type in ("ScaledTanh", "ParametricSoftplus"):
        assert_native_node(op_type, x, alpha=0.7, beta=1.3, opset=9)
    assert_native_node("Celu", x, alpha=0.3)


def there_and_back(x, there, back, **constants):
    return assert_native(make_model([there, back], {"x": x}, ["y"], constants), {"x": x}, **EXACTLY)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, *FLOAT8])
def test_a_trip_through_narrow_floats_is_one_rounding(dtype):
    ties = (np.arange(0, 1 << 32, 1 << 19) + [[0], [1], [1 << 15]]).astype(np.uint32).view(np.float32)
    to = np_dtype_to_tensor_dtype(np.dtype(dtype))
    assert len(there_and_back(ties, make_node("Cast", ["x"], ["n"], to=to), make_node("Cast", ["n"], ["y"], to=1))) == 1


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, FLOAT8[0], FLOAT8[3]])
def test_quantizing_to_narrow_types_and_back(dtype):
    x = np.float32([*SPECIAL, *normal(99, scale=3)])
    nodes = make_node("QuantizeLinear", ["x", "s", "z"], ["n"]), make_node("DequantizeLinear", ["n", "s", "z"], ["y"])
    there_and_back(x, *nodes, s=np.float32(0.3), z=np.array(3 * (dtype not in FLOAT8)).astype(dtype))


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int16])
@pytest.mark.parametrize("real", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("shape", "layout"),
    [((), {}), ((12,), {}), ((3, 3, 7), {"block_size": 4}), ((3, 12, 2), {"block_size": 4, "axis": -1})],
)
def test_quantization_by_tensor_axis_and_block(dtype, real, shape, layout):
    x, scale = normal(3, 12, 7, scale=300).astype(real), np.asarray(np.abs(normal(*shape)) / 50 + 0.01, real)
    x.flat[:3], zero = (np.nan, np.inf, -np.inf), whole(dtype, *shape)
    for opset, constant in [(21, [1, 2]), (23, [])]:
        settings = {"opset": opset, "constant": constant, **layout, **EXACTLY}
        assert_native_node("QuantizeLinear", x, scale, zero, **settings)
        assert_native_node("DequantizeLinear", whole(dtype, *x.shape), scale, zero, **settings)


def test_dequantizing_int32_subtracts_before_it_rounds():
    x = whole(np.int32, 5, 9)
    assert_native_node("DequantizeLinear", x, np.float32(0.1), constant=[1], **EXACTLY)
    assert_native_node("DequantizeLinear", x, normal(9), x[0] - 1, **EXACTLY)
