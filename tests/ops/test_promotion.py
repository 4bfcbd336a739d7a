"""Types and rounding are the same on numpy 1 as on numpy 2. tests/packaging/test_wheel.py runs this file on numpy 1."""

import operator
from itertools import product

import numpy as np
import pytest

import pyort
from pyort.base.float_errors import ignoring_float_errors
from pyort.base.numpy_versions import IS_NUMPY_1
from pyort.ops.promotion import with_new_promotion
from pyort.ops.registry import find_operator
from pyort.ops.standard.products import matmul
from support.models import assert_same

ARRAYS = [np.full(shape, 3, dtype) for shape in ((), (2,)) for dtype in ("?", "u1", "i4", "u8", "f2", "f4", "f8")]
FUNCTIONS = [operator.add, operator.truediv, operator.lt, np.maximum, lambda a, b: np.where(a, a, b)]


def defined(name, *inputs, **attributes):
    return find_operator("", name, 21).run(inputs, attributes)


@pytest.mark.skipif(IS_NUMPY_1, reason="numpy 2 is the reference")
@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_rules_are_those_of_numpy_2(function):
    for a, b in product(ARRAYS, [*ARRAYS, True, 2, 0.1, np.float64(0.1)]):
        assert_same(np.asarray(with_new_promotion(function, None)(a, b)), np.asarray(function(a, b)), 0, 0)


@pytest.mark.parametrize(
    ("function", "inputs", "expected"),
    [
        (lambda x: x * 0.1, [np.array(3, "f4")], np.float32(3) * np.float32(0.1)),
        (lambda x: x.sum() / 3 + x[0] * 2, [np.ones(3, "f4")], np.float32(3)),
        (lambda x: x / 100_000, [np.array([50_000], "f4")], np.array([0.5], "f4")),
        (operator.sub, [np.array([1], "u1"), np.array(3, "i4")], np.array([-2], "i4")),
        (lambda x: x + 1, [np.array(2**63, "u8")], np.uint64(2**63 + 1)),
        (lambda x: x < 300, [np.array([255], "u1")], np.array([True])),
        (lambda x: np.where(x < 0, 0, np.clip(x, 0, 1)), [np.array(2, "f2")], np.float16(1)),
    ],
)
def test_values_play_no_part_in_types(function, inputs, expected):
    result = with_new_promotion(function, None)(*inputs)
    assert (type(result), result.dtype, result.tolist()) == (np.ndarray, expected.dtype, expected.tolist())


@pytest.mark.parametrize("name", ["Celu", "Elu", "Gelu", "HardSwish", "Mish", "Selu", "Sigmoid", "Softsign", "Shrink"])
def test_a_scalar_gets_the_bits_of_an_element(name):
    x = np.linspace(-4, 4, 23, dtype=np.float32)
    assert_same(np.stack([defined(name, np.asarray(element))[0] for element in x]), defined(name, x)[0], 0, 0)


def test_a_long_product_is_summed_in_doubles():
    a = np.zeros((1, 2**17), np.float32)
    a[0, [0, 2**16, -1]] = 2**30, 1, -(2**30)
    assert matmul(a, np.ones((2**17, 1), np.float32)).item() == 1


def test_the_callers_warnings_stay_on():
    before = np.geterr()
    assert ignoring_float_errors(np.geterr)["over"] == "ignore"
    assert np.geterr() == before


def test_a_value_converts_to_an_array_in_every_way():
    x = np.arange(3, dtype=np.float32)
    value = pyort.OrtValue.ortvalue_from_numpy(x)
    for shared in (np.asarray(value), np.from_dlpack(value), pyort.OrtValue.from_dlpack(value).numpy()):
        assert np.shares_memory(shared, x)
