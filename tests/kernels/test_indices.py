"""Tests the kernels that make indices from sizes or data: Range, NonZero and the taps of Resize."""

from itertools import product
from unittest import mock

import numpy as np
import pytest
from onnx.helper import make_node

from pyort.base.errors import OrtError
from pyort.graph.facts import Fact
from pyort.kernels._native import ffi
from pyort.kernels.binding import chosen_kernels
from pyort.ops.standard.resize import Resampling, early_resampling
from pyort.plan.lower.operators import resize
from support.engine import assert_native, assert_native_node, dynamic_model, fenced, fenced_copy, int64, normal
from support.models import run_model

TYPES = [np.bool_, np.int8, np.uint16, np.int32, np.int64, np.uint64, np.float16, np.float32, np.float64]
TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
TRANSFORMS += ["tf_half_pixel_for_nn"]
FILTERS = [{"nearest_mode": mode} for mode in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")]
FILTERS += [{"mode": mode, "exclude_outside": excludes} for mode in ("linear", "cubic") for excludes in (0, 1)]
FILTERS += [{"mode": "cubic", "cubic_coeff_a": -0.5}]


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
    call("range", out=out, item_size=out.itemsize, start=lowest, step=expected.step, count=out.size)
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


def assert_same_taps(resampling):
    arguments = resize.taps_arguments(resampling, 0)
    indices, weights = (fenced((arguments["taps"], arguments["count"]), dtype) for dtype in (np.int64, np.float32))
    call("resize_taps", out=indices, out_weights=weights, **arguments)
    with np.errstate(invalid="ignore"):
        expected = resampling.taps(0)
    assert np.array_equal(indices.T, expected.indices), arguments
    assert len(weights) == 1 or np.array_equal(weights.T, np.float32(expected.weights), equal_nan=True), arguments


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_taps_are_those_of_the_definition(transform):
    for attributes in FILTERS:
        attributes = attributes | {"coordinate_transformation_mode": transform}
        for size, count in [*product((1, 2, 3, 7, 20, 333), (1, 2, 5, 14, 60, 1001)), (70_001, 999), (2**22 + 1, 77)]:
            x = Fact(np.dtype(np.float32), (size,))
            assert_same_taps(Resampling(x, None, None, int64(count), **attributes))
            assert_same_taps(Resampling(x, None, [float(np.float32((count + 0.4) / size))], **attributes))


@pytest.mark.parametrize("scale", [0.3, 0.75, 1.5, 2.6])
def test_taps_of_early_opsets(scale):
    assert_same_taps(early_resampling(Fact(np.dtype(np.float32), (37,)), [scale], mode="nearest"))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resizing_fixed_sizes_needs_no_kernel_for_taps(mode):
    calls = assert_native_node("Resize", normal(2, 5, 7), None, None, int64(2, 5, 9), mode=mode, constant=[3])
    assert len(calls) == 1


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resizing_to_the_size_of_another_tensor_is_not_lowered_for_each_size(mode):
    nodes = [make_node("Shape", ["like"], ["sizes"]), make_node("Resize", ["x", "", "", "sizes"], ["y"], mode=mode)]
    pairs = [(5, 10), (6, 11), (7, 21), (30, 4), (2, 9), (9, 2), (4, 8), (3, 50)]
    runs = [{"x": normal(old, old + 1), "like": normal(new, 2 * new + 2)} for old, new in pairs]
    with mock.patch.object(resize, "_resampling_of", wraps=resize._resampling_of) as lowered:
        assert_native(dynamic_model(nodes, runs[0], ["y"]), *runs)
    assert lowered.call_count <= 2


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_later_length_may_shrink_to_nothing(mode):
    nodes = [make_node("Resize", ["x", "", "scales"], ["y"], mode=mode)]
    runs = [{"x": normal(*shape)} for shape in ((8, 9), (1, 9), (8, 1), (5, 3))]
    assert_native(dynamic_model(nodes, runs[0], ["y"], {"scales": np.float32([0.5, 0.5])}), *runs)
