"""Fused expressions of truth values, integers and doubles give the definitions' bits, in as few calls as floats do."""

import numpy as np
import pytest
from onnx.helper import np_dtype_to_tensor_dtype

from pyort.base.errors import InvalidArgument
from support.engine import assert_native, assert_native_node, normal, whole
from support.models import make_model, node_model, open_reference, open_session, run_all, run_model, run_node
from support.text_models import parsed

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
FLOATS = [np.float16, np.float32, np.float64]
BINARY = ["Add", "Sub", "Mul", "Min", "Max", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]
EXACTLY = {"rtol": 0, "atol": 0}


def extremes(dtype):
    """Gives the numbers at which arithmetic or a conversion is likeliest to go wrong."""
    if dtype is np.bool_:
        return normal(19) > 0
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        numbers = [0, 1, 2, 7, -1, -2, -7, 2**24 + 1, 2**53 + 1, 2**60 + 2**36 + 1, limits.min, limits.max]
        edges = np.array([number for number in numbers if limits.min <= number <= limits.max], dtype)
        return np.concatenate([edges, whole(dtype, 11)])
    sizes = [
        0,
        5e-324,
        0.3,
        0.5,
        0.7,
        1,
        1.5,
        2.5,
        300.7,
        70_000,
        2**31 - 0.5,
        2**31,
        2**52 + 1,
        2**63,
        1e19,
        1e300,
        np.inf,
    ]
    with np.errstate(over="ignore"):
        return np.array([np.nan, *sizes, *np.negative(sizes)]).astype(dtype)


def pairs(a, b):
    return np.repeat(a, len(b)), np.tile(b, len(a))


@pytest.mark.parametrize("dtype", [*INTEGERS, np.float64])
def test_every_pair_of_extreme_numbers(dtype):
    x = extremes(dtype)
    for op_type in BINARY:
        assert_native_node(op_type, *pairs(x, x), **EXACTLY)
    assert_native_node("Div", x[:, None], x[x != 0], **EXACTLY)
    assert_native_node("Where", normal(3, len(x)) > 0, x, x[:3, None], **EXACTLY)
    for op_type in ("Neg", "Abs", "Relu", "Sign"):
        assert_native_node(op_type, x, **EXACTLY)
    assert_native_node("Clip", x, dtype(2), dtype(100), **EXACTLY)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_remainders_and_bits(dtype):
    x = extremes(dtype)
    for fmod in (0, 1):
        assert_native_node("Mod", *pairs(x, x[x != 0]), fmod=fmod)
    for op_type in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
        assert_native_node(op_type, *pairs(x, x))
    assert_native_node("BitwiseNot", x)
    for direction in ("LEFT", "RIGHT"):
        assert_native_node("BitShift", *pairs(x, np.arange(-2, 67).astype(dtype)), direction=direction)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64])
def test_division_in_doubles_is_exact_up_to_its_limit(dtype):
    limit = min(np.iinfo(dtype).max, 2**50 - 9)
    b = np.maximum(whole(dtype, 999, within=(1, limit)) >> whole(dtype, 999, within=(0, 30)), 1)
    a = limit // b * b
    for dividend, divisor in [(a, b), (a - 1, b), (1 - a, b), (a, 0 - b)]:
        assert_native_node("Div", dividend, divisor)
        assert_native_node("Mod", dividend, divisor)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_powers_of_integers(dtype):
    assert_native_node("Pow", *pairs(extremes(dtype), np.int64([0, 1, 2, 5, 40, 2**40, -1, -2])))
    for exponent in (np.float32(2), np.float32(5), np.float64(0.5), np.int32(-1)):
        assert_native_node("Pow", whole(dtype, 50, within=(-9, 99)), exponent, constant=[1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exact_functions_of_extreme_floats(dtype):
    x = np.concatenate([extremes(dtype), normal(16, scale=1000).astype(dtype)])
    for fmod in (0, 1):
        assert_native_node("Mod", *pairs(x, x), fmod=fmod, **EXACTLY)
        assert_native_node("Mod", x[-16:] * 1e4, dtype(-0.37), fmod=fmod, **EXACTLY)
    for negative, positive in [(0, 0), (0, 1), (1, 0), (1, 1)]:
        assert_native_node("IsInf", x, detect_negative=negative, detect_positive=positive)
    assert_native_node("Pow", x, dtype(0.5), constant=[1], **EXACTLY)
    assert_native_node("PRelu", *pairs(x, x), **EXACTLY)
    assert_native_node("Shrink", x, bias=0.25, lambd=0.7, **EXACTLY)
    assert_native_node("Affine", x, alpha=0.3, beta=7.0, opset=9, **EXACTLY)
    assert_native_node("ImageScaler", x[:48].reshape(2, 2, 3, 4), scale=0.3, bias=[1.0, 2.0], opset=9, **EXACTLY)
    for op_type in ("Sign", "Softsign", "ThresholdedRelu", "LeakyRelu", "HardSigmoid", "HardSwish"):
        assert_native_node(op_type, x, **EXACTLY)
    assert check("p = Mul(x, x)  y = Add(z, p)", {"x": x, "z": x[::-1].copy()}) == ["Mul+Add"]


@pytest.mark.parametrize("dtype", [np.int8, np.uint16])
@pytest.mark.parametrize("shape", [(300, 3), (70, 33), (2, 9001)])
def test_narrow_lanes_with_operands_that_repeat(dtype, shape):
    feeds = {"x": whole(dtype, *shape), "row": whole(dtype, shape[1]), "column": whole(dtype, shape[0], 1)}
    check("a = Add(x, row)  b = Max(a, column)  c = Less(b, x)  y = Where(c, a, b)", feeds)


@pytest.mark.parametrize("op_type", ["Sqrt", "Floor", "Ceil", "Round", "Reciprocal", "Neg", "Abs", "IsNaN"])
def test_functions_of_doubles_keep_the_sign_of_zero(op_type):
    model, feeds = node_model(op_type, [extremes(np.float64)])
    assert_native(model, feeds, **EXACTLY)
    (actual,), (expected,) = run_model(model, feeds), run_all(open_reference(model), feeds)
    np.testing.assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("source", [np.bool_, *INTEGERS, *FLOATS])
def test_casts_of_loaded_and_of_computed_values(source):
    x, computed = extremes(source), "Not" if source is np.bool_ else "Neg"
    targets = [target for target in (np.bool_, *INTEGERS, *FLOATS) if (source, target) != (np.float64, np.float16)]
    for target in targets:
        to = np_dtype_to_tensor_dtype(np.dtype(target))
        assert_native_node("Cast", x, to=to, **EXACTLY)
        # The last cast shows what the first one left in its register.
        check(f"a = {computed}(x)  b = Cast<to = {to}>(a)  y = Cast<to = 11>(b)", {"x": x})


def model_of(text, feeds, outputs=("y",), **constants):
    return make_model(parsed(f"g () => () {{ {text} }}").graph.node, feeds, list(outputs), constants)


def check(text, feeds, **constants):
    """Compares the bits with those of the definitions, and gives the calls."""
    return assert_native(model_of(text, feeds, **constants), feeds, **EXACTLY)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_each_step_of_a_chain_wraps_around(dtype):
    text = "a = Mul(x, x)  b = Add(a, z)  c = Div(b, k)  d = Sub(c, x)  e = Max(d, z)  y = Less(e, a)"
    feeds = {"x": whole(dtype, 9, 301), "z": whole(dtype, 301)}
    assert check(text, feeds, k=dtype(3)) == ["Mul+Add+Div+Sub+Max+Less"]


@pytest.mark.parametrize("shape", [(), (1,), (5, 1), (33,), (256,), (257,), (17, 16), (3, 2, 700), (70_001,)])
def test_a_chain_through_every_type_is_one_call(shape):
    text = """next = Add(i, one)  below = Less(next, n)  positive = Greater(x, zero)  both = And(below, positive)
        neither = Not(both)  wide = Cast<to = 11>(x)  count = Cast<to = 11>(next)  sum = Add(wide, count)
        chosen = Where(neither, sum, d)  small = Less(chosen, d)  either = Xor(small, both)
        narrow = Cast<to = 1>(chosen)  y = Where(either, narrow, x)"""
    feeds = {"i": whole(np.int64, *shape, within=(-5, 5)), "n": np.array(1), "x": normal(*shape)}
    feeds["d"] = normal(*shape, scale=2).astype(np.float64)
    feeds = {name: np.asarray(array) for name, array in feeds.items()}
    assert len(check(text, feeds, one=np.int64(1), zero=np.float32(0))) == 1


def test_operands_in_other_layouts():
    feeds = {"x": whole(np.int64, 7, 40), "z": whole(np.int64, 40, 7), "w": whole(np.int16, 40, 1)}
    check("t = Transpose(x)  a = Add(t, z)  c = Cast<to = 7>(w)  y = Sub(a, c)", feeds)
    spread = "e = Expand(w, shape)  c = Cast<to = 7>(e)  d = Cast<to = 11>(c)  y = Neg(d)"
    check(spread, {"w": feeds["w"]}, shape=np.int64([40, 21]))


@pytest.mark.parametrize(("rows", "columns"), [(1, 700), (50, 5), (33, 70)])
def test_an_epilogue_may_leave_float32(rows, columns):
    text = """p = MatMul(x, w)  whole = Cast<to = 6>(p)  rest = Mod(whole, k)  odd = Less(rest, ids)
        wide = Cast<to = 11>(p)  scaled = Mul(wide, third)  back = Cast<to = 1>(scaled)  y = Where(odd, back, p)"""
    feeds = {"x": normal(rows, 8, scale=5).round(), "ids": whole(np.int32, columns, within=(0, 5))}
    constants = {"w": normal(8, columns, scale=5).round(), "k": np.int32(5), "third": np.float64(1 / 3)}
    check(text, feeds, **constants)
    text = "p = MatMul(x, w)  whole = Cast<to = 3>(p)  y = Cast<to = 1>(whole)"
    assert check(text, {"x": feeds["x"]}, w=constants["w"]) == ["MatMul+Cast+Cast"]


def test_more_live_values_than_registers():
    values = " ".join(f"v{index + 1} = Neg(v{index})" for index in range(19))
    sums = " ".join(f"s{index} = Sub(v{index}, s{index + 1})" for index in reversed(range(19)))
    check(f"v0 = Abs(x) {values} s19 = Abs(v19) {sums} y = Identity(s0)", {"x": whole(np.int32, 50)})


@pytest.mark.parametrize("op_type", ["Div", "Mod"])
def test_a_division_by_zero_is_refused_in_a_call_of_its_own(op_type):
    text, x = f"a = Neg(x)  b = Abs(z)  c = {op_type}(a, b)  y = Add(c, x)", whole(np.int32, 3, 200)
    feeds = {"x": x, "z": x | 1}
    assert check(text, feeds) == ["Neg", "Abs", op_type, "Add"]
    feeds["z"][2, 199] = 0
    with pytest.raises(InvalidArgument, match=f"{op_type}.*division by zero"):
        run_all(open_session(model_of(text, feeds)), feeds)
    with pytest.raises(InvalidArgument, match="division by zero"):
        run_node(op_type, x, np.int32(0), constant=[1])


def test_a_truth_value_is_any_byte_but_zero():
    x = np.uint8([0, 1, 2, 255]).view(np.bool_)
    assert run_node("And", x, x[::-1].copy()).view(np.uint8).tolist() == [0, 1, 1, 0]


def test_a_chain_that_is_deeper_than_the_stack_of_python():
    """Each step reads a constant, so a call's eight operands serve seven steps."""
    text = " ".join(f"v{index + 1} = {('Neg', 'BitwiseNot')[index % 2]}(v{index})" for index in range(2000))
    assert len(check(f"{text} y = Abs(v2000)", {"v0": whole(np.int16, 8)})) < 300


def test_bits_are_reinterpreted_and_small_longs_become_floats():
    assert_native_node("BitCast", normal(3, 5), to=6, opset=26)
    assert_native_node("Cast", whole(np.int64, 99, within=(-(2**31), 2**31 + 2**27)), to=1, **EXACTLY)
