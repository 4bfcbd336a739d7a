"""Tests the kernels of Resize: its taps, its filters in each layout, and scales that change."""

import tracemalloc
from itertools import product
from unittest import mock

import numpy as np
import pytest
from onnx.helper import make_node

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Symbols, evaluate
from pyort.graph.facts import Fact
from pyort.kernels._native import ffi
from pyort.kernels.binding import chosen_kernels
from pyort.ops.standard.resize import Resampling, early_resampling, scaled_size
from pyort.plan.lower.operators import resize
from support.engine import assert_native, assert_native_node, counted_plans, dynamic_model, fenced, int64, normal, whole
from support.models import make_model, open_reference, open_session, run_all

TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
TRANSFORMS += ["tf_half_pixel_for_nn"]
FILTERS = [{"nearest_mode": mode} for mode in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")]
FILTERS += [{"mode": mode, "exclude_outside": excludes} for mode in ("linear", "cubic") for excludes in (0, 1)]
FILTERS += [{"mode": "cubic", "cubic_coeff_a": -0.5}]


def assert_same_taps(resampling):
    arguments = resize.taps_arguments(resampling, 0)
    indices, weights = (fenced((arguments["taps"], arguments["count"]), dtype) for dtype in (np.int32, np.float32))
    chosen_kernels().call(
        "resize_taps", ffi.NULL, out=indices.ctypes.data, out_weights=weights.ctypes.data, **arguments
    )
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


@pytest.mark.parametrize(
    ("shape", "sizes", "attributes"),
    [
        ((1, 3, 21, 70), (1, 3, 9, 33), {"mode": "cubic", "antialias": 1}),
        ((2, 40, 600), (2, 17, 31), {"mode": "linear", "antialias": 1, "exclude_outside": 1}),
        ((1, 9, 11, 3), (1, 19, 25, 3), {"mode": "linear"}),
        ((1, 5, 4, 75), (1, 3, 9, 75), {"mode": "cubic"}),
        ((1, 2, 3, 5, 9), (1, 2, 7, 9, 20), {"mode": "linear", "coordinate_transformation_mode": "align_corners"}),
        ((2, 900), (2, 2500), {"mode": "linear"}),
        ((3, 6, 37), (3, 14, 90), {}),
        ((2, 9, 100), (2, 4, 21), {}),
    ],
)
def test_filters_with_free_sizes(shape, sizes, attributes):
    nodes = [make_node("Resize", ["x", "", "", "sizes"], ["y"], **attributes)]
    runs = [{"x": normal(*shape)}, {"x": normal(*(old + (old != new) for old, new in zip(shape, sizes)))}]
    assert_native(dynamic_model(nodes, runs[0], ["y"], {"sizes": int64(*sizes)}), *runs)


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int16, np.float32, np.int64])
def test_nearest_takes_elements_of_any_size(dtype):
    for shape, scales in (((2, 5, 11), [1, 2, 3]), ((4, 7, 3), [1.5, 0.6, 1])):
        x = whole(np.int8, *shape, within=(0, 1 if dtype == np.bool_ else 99)).astype(dtype)
        assert_native_node("Resize", x, None, np.float32(scales), constant=[2])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_bytes_are_interpolated_without_a_copy_in_floats(dtype):
    for shape, scales in (((2, 9, 37), [1, 2, 0.5]), ((3, 4, 40), [2, 2, 1])):
        assert (
            len(
                assert_native_node(
                    "Resize", whole(dtype, *shape), None, np.float32(scales), mode="linear", constant=[2]
                )
            )
            == 1
        )


@pytest.mark.parametrize(("dtype", "mode"), [(np.float64, "cubic"), (np.int32, "linear"), (np.int16, "cubic")])
def test_wide_types_are_interpolated_in_float64(dtype, mode):
    nodes = [make_node("Resize", ["x", "", "scales"], ["y"], mode=mode)]
    feeds = {"x": normal(2, 5, 7).astype(dtype) if dtype == np.float64 else whole(dtype, 2, 5, 7)}
    assert_native(dynamic_model(nodes, feeds, ["y"], {"scales": np.float32([1, 2, 4])}), feeds, rtol=1e-14, atol=1e-14)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_crop_whose_region_changes(mode):
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0, "axes": [2, 1]}
    nodes = [make_node("Resize", ["x", "roi", "", "sizes"], ["y"], mode=mode, **crop)]
    regions = [0.1, 0.2, 0.7, 0.9], [-0.3, 0.5, 1.2, 1.4], [0.9, 1, 0.1, 0], [np.nan, 0, 1, 1]
    runs = [{"x": normal(2, 9, 14), "roi": np.float32(region)} for region in regions]
    assert_native(make_model(nodes, runs[0], ["y"], {"sizes": int64(19, 6)}), *runs)


def test_an_interpolation_is_written_into_its_place_in_a_concatenation():
    nodes = [
        make_node("Resize", ["x", "", "scales"], ["large"], mode="linear"),
        make_node("Concat", ["large", "skip"], ["y"], axis=3),
    ]
    feeds = {"x": normal(2, 3, 4, 20), "skip": normal(2, 6, 8, 5)}
    calls = assert_native(make_model(nodes, feeds, ["y"], {"scales": np.float32([1, 2, 2, 1])}), feeds)
    assert calls == ["Resize", "Concat (copy)"]


@pytest.mark.parametrize(("op_type", "opset", "attributes"), [("Resize", 21, {"antialias": 1}), ("Upsample", 9, {})])
def test_scales_that_change_need_no_plan_each(op_type, opset, attributes):
    nodes = [make_node(op_type, ["x", *[""] * (opset > 10), "scales"], ["y"], mode="linear", **attributes)]
    scales = np.float32(np.random.default_rng(0).uniform(0.3 if opset > 10 else 1.2, 3, (16, 2)))
    runs = [{"x": normal(2, 20 + run % 3, 31), "scales": np.float32([1, *pair])} for run, pair in enumerate(scales)]
    model = dynamic_model(nodes, runs[0], ["y"], opset=opset)
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_value = 3
    assert_native(model, *runs)
    session = open_session(model)
    with counted_plans() as sites:
        for feeds in runs:
            run_all(session, feeds)
    assert len(sites) <= 8
    with pytest.raises(InvalidArgument, match="positive, finite scales"):
        run_all(session, runs[0] | {"scales": np.float32([1, -1, 2])})


@pytest.mark.parametrize("scale", [0.3, 0.7, 1 / 3, 0.9, 1.3, 2.1, 0.52])
def test_a_free_size_is_scaled_as_a_number_is(scale):
    scale, guards = float(np.float32(scale)), set()
    for size in range(2, 200):
        symbols = Symbols()
        scaled = scaled_size(symbols.symbol("n", size), scale)
        guards.add(tuple(symbols.guards))
        assert evaluate(scaled, {"n": size}) == int(np.float32(size * scale))
    assert len(guards) <= 8


def test_the_definition_takes_little_memory_to_antialias():
    feeds = {"x": normal(3, 540, 960)}
    nodes = [make_node("Resize", ["x", "", "", "sizes"], ["y"], mode="cubic", antialias=1)]
    session = open_reference(make_model(nodes, feeds, ["y"], {"sizes": int64(3, 56, 56)}))
    tracemalloc.start()
    run_all(session, feeds)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < feeds["x"].nbytes
