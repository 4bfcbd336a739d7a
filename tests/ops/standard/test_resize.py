"""Resize picks ONNX Runtime's pixels where float32 rounding decides, and reads no pixel that has no weight."""

import numpy as np
import onnxruntime
import pytest

from support.models import assert_agrees_with_onnxruntime, assert_same, open_reference, open_session, run_all
from support.text_models import parsed, run

F = np.float32
TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
TRANSFORMS += ["tf_half_pixel_for_nn", "tf_crop_and_resize"]
# Sizes at which some coordinate is a rounding error away from a half or from a whole number.
TIES = [(14, 19), (18, 21), (14, 1), (20, 6), (22, 29), (3, 11), (11, 29), (35, 9), (7, 38), (7, 2), (2, 5), (6, 6)]
TIES += [(5, 15), (100003, 220500)]


def numbered(*shape):
    return np.arange(np.prod(shape), dtype=F).reshape(shape)


def assert_same_pixels(text, runs, opset=21):
    model = parsed(text, opset)
    peer = onnxruntime.InferenceSession(model.SerializeToString())
    for session in (open_reference(model), open_session(model)):
        for feeds in runs:
            assert_same(run_all(session, feeds), peer.run(None, feeds), 0, 0)


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_nearest_by_sizes_and_by_scales(transform, rounding):
    text = f"""g (float[2, W] x, {{}}[2] s) => (y) <float[4] roi = {{{{0, 0.1, 1, 0.9}}}}> {{{{
        y = Resize<coordinate_transformation_mode = "{transform}", nearest_mode = "{rounding}">(x, roi, {{}})
    }}}}"""
    by_sizes = [{"x": numbered(2, old), "s": np.array([2, new])} for old, new in TIES]
    assert_same_pixels(text.format("int64", '"", s'), by_sizes)
    scales = [*((old, new / old) for old, new in TIES), (4, 1.2), (10, 0.7)]
    assert_same_pixels(text.format("float", "s"), [{"x": numbered(2, old), "s": F([1, s])} for old, s in scales])


@pytest.mark.parametrize(("op_type", "opset", "least"), [("Upsample", 9, 10), ("Resize", 10, 3)])
def test_nearest_in_early_opsets(op_type, opset, least):
    runs = [{"x": numbered(2, old), "s": F([1, tenths / 10])} for old in (4, 21) for tenths in range(least, 30)]
    assert_same_pixels(f"g (float[2, W] x, float[2] s) => (y) {{ y = {op_type}(x, s) }}", runs, opset)


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_a_kept_aspect_ratio_is_rounded_in_float32(policy):
    text = f'g (float[H, W] x, int64[2] s) => (y) {{ y = Resize<keep_aspect_ratio_policy = "{policy}">(x, "", "", s) }}'
    sizes = [(10, 20, 7, 9), (11, 23, 8, 10), (12, 27, 14, 33), (19, 38, 32, 27), (14, 28, 2, 31)]
    assert_same_pixels(text, [{"x": numbered(*row[:2]), "s": np.array(row[2:])} for row in sizes])


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_a_crop_ends_exactly_at_its_box(mode):
    boxes = F(np.random.default_rng(0).integers(-1, 22, (500, 4)) / 20)
    inputs = numbered(1, 1, 11, 31), boxes, np.zeros(500, np.int32), np.int32([7, 11])
    assert_agrees_with_onnxruntime("CropAndResize", *inputs, domain="com.microsoft", mode=mode, atol=1e-3)


@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [0, 1])
def test_a_grid_of_ties_picks_the_same_pixels(align_corners, padding_mode):
    places, sizes = np.random.default_rng(0).integers(-40, 60, (1, 20, 20, 2)) / 2, np.array([14, 11])
    grid = F(places / (sizes - 1) * 2 - 1 if align_corners else (2 * places + 1) / sizes - 1)
    settings = {"mode": "nearest", "align_corners": align_corners, "padding_mode": padding_mode}
    assert_agrees_with_onnxruntime("GridSample", numbered(1, 1, 11, 14) + 1, grid, **settings)


def interpolated(x, size, attributes):
    text = f'g (float[] x, int64[4] s) => (y) {{ y = Resize<{attributes}>(x, "", "", s) }}'
    return run(text, x=x[None, None], s=np.array([1, 1, size, size]))[0][0, 0]


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_a_pixel_of_no_weight_is_not_read(mode, value):
    x = numbered(5, 5)
    x[2, 2] = x[4, 4] = value
    y = interpolated(x, 9, f'mode = "{mode}", coordinate_transformation_mode = "align_corners"')
    np.testing.assert_array_equal(y[::2, ::2], x)


@pytest.mark.parametrize("size", [3, 7, 10, 13, 15])
@pytest.mark.parametrize("value", [1, 255, -np.inf])
def test_linear_keeps_a_mask_whole(value, size):
    assert (interpolated(np.full((5, 5), value, F), size, 'mode = "linear"') == value).all()
