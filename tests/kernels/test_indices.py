"""Tests the kernels that make indices from sizes or data: Range and NonZero."""

from itertools import product

import numpy as np
import pytest
from onnx.helper import make_node

from pyort.base.errors import OrtError
from pyort.kernels._native import ffi
from pyort.kernels.binding import chosen_kernels
from support.engine import assert_native, dynamic_model, fenced, fenced_copy, normal
from support.models import run_model

TYPES = [np.bool_, np.int8, np.uint16, np.int32, np.int64, np.uint64, np.float16, np.float32, np.float64]


def call(kernel, **arguments):
    words = {name: x.ctypes.data if isinstance(x, np.ndarray) else x for name, x in arguments.items()}
    chosen_kernels().call(kernel, ffi.NULL, **words)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_range_whose_bounds_follow_from_a_length(dtype):
    nodes = [
        make_node("Size", ["x"], ["size"]),
        make_node("CastLike", ["size", "step"], ["length"]),
        make_node("Neg", ["length"], ["limit"]),
        make_node("Range", ["length", "limit", "step"], ["y"]),
    ]
    runs = [{"x": normal(length)} for length in (100, 1, 2, 1001)]
    assert_native(dynamic_model(nodes, runs[0], ["y"], {"step": np.array(-3, dtype)}), *runs)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_range_over_the_whole_type(dtype):
    lowest, highest = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    expected = range(lowest, highest, highest // 18)
    out = fenced((len(expected),), dtype)
    start, step = np.array(lowest, dtype), np.array(expected.step, dtype)
    call("progression", out=out, item_size=out.itemsize, start=start, step=step, count=out.size)
    assert out.tolist() == list(expected)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64, np.float32, np.float64])
def test_a_range_whose_bounds_are_computed_from_data(dtype):
    nodes = [*(make_node("Neg", [name], [name.upper()]) for name in "abc"), make_node("Range", list("ABC"), ["y"])]
    bounds = [(0, 9, 1), (1.5, 30000, 3.1), (7, -8, -2), (5, 5, 1), (5, 9, -1), (-30000, 30000, 29999)]
    runs = [{name: np.array(-number).astype(dtype) for name, number in zip("abc", three)} for three in bounds]
    model = dynamic_model(nodes, runs[0], ["y"])
    assert_native(model, *runs, rtol=0, atol=0)
    with pytest.raises(OrtError, match="delta"):
        run_model(model, runs[0] | {"c": np.zeros((), dtype)})


def nonzero(x, found=None):
    x, count = fenced_copy(x), fenced((1,), np.int64)
    elements = {"x": x, "count": x.size, "item_size": x.itemsize, "is_float": int(x.dtype.kind == "f")}
    call("count_nonzero", out=count, **elements)
    out = fenced((x.ndim, int(count[0]) if found is None else found), np.int64)
    call("nonzero", out=out, rank=x.ndim, found=out.shape[1], sizes=x.shape[::-1], **elements)
    return out


@pytest.mark.parametrize("dtype", TYPES)
def test_nonzero(dtype):
    shapes = [(0,), (3, 0, 2), (1,), (64,), (1000,), (300, 1), (7, 130), (2, 3, 1, 5, 2, 7)]
    for shape, threshold in product(shapes, (-9, 0, 2.5, 9)):
        x = (normal(*shape) > threshold).astype(dtype)
        np.testing.assert_array_equal(nonzero(x), np.nonzero(x))


@pytest.mark.parametrize("dtype", TYPES[1:])
def test_nonzero_sees_every_bit_but_the_sign_of_a_float(dtype):
    size = np.dtype(dtype).itemsize
    x = np.array([0, *(1 << bit for bit in range(8 * size)), 2 ** (8 * size) - 1] * 9, f"u{size}").view(dtype)
    np.testing.assert_array_equal(nonzero(x), np.nonzero(x))


def test_nonzero_fills_exactly_its_result_when_the_input_has_changed():
    x = normal(9, 31) > 0
    expected = np.array(np.nonzero(x))
    for found in (0, 1, 70, expected.shape[1] + 5):
        np.testing.assert_array_equal(nonzero(x, found), np.pad(expected, [(0, 0), (0, 5)])[:, :found])
