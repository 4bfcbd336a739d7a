"""Tests the kernels of object detectors."""

import numpy as np
import pytest
from onnx.helper import make_node

from pyort.base.errors import InvalidArgument
from support.engine import assert_native, assert_native_node, dynamic_model, int64, normal, whole
from support.models import run_node

F = np.float32
# Boxes of a 12 by 20 image: usual ones, and some that are empty, reversed, outside and far too large.
BOXES = F([[1, 2, 15.5, 9], [0, 0, 19, 11], [3.3, 4.1, 4, 5], [5, 5, 5, 5], [9, 8, 2, 1], [30, 30, 40, 40]])
BOXES = np.concatenate([BOXES, F([[-3, -2.5, 6, 30], [-200, -90, 300, 150]])])
IMAGES = int64(0, 1, 1, 0, 1, 0, 0, 1)


@pytest.mark.parametrize("channels", [3, 75])
@pytest.mark.parametrize(("mode", "ratio", "opset"), [("avg", 0, 21), ("avg", 2, 10), ("max", 0, 10), ("max", 3, 21)])
def test_aligned_regions(mode, ratio, opset, channels):
    settings = {"mode": mode, "sampling_ratio": ratio, "output_height": 3, "output_width": 5, "spatial_scale": 0.9}
    assert_native_node("RoiAlign", normal(2, channels, 12, 20), BOXES, IMAGES, opset=opset, **settings)


@pytest.mark.parametrize("channels", [2, 41])
def test_maxima_and_crops_of_regions(channels):
    x = normal(2, channels, 12, 20)
    x[0, 1, 3, 4] = np.nan
    assert_native_node("MaxRoiPool", x, np.column_stack([F(IMAGES), BOXES]), pooled_shape=[3, 4], rtol=0, atol=0)
    boxes = np.where(np.arange(32).reshape(8, 4) == 13, np.nan, BOXES / 19)
    for mode, size in (("bilinear", [5, 7]), ("nearest", [1, 30])):
        settings = {"domain": "com.microsoft", "mode": mode, "extrapolation_value": 2.5}
        assert_native_node("CropAndResize", x, boxes, np.int32(IMAGES), np.int32(size), **settings)


def test_any_number_of_regions():
    nodes = [make_node("RoiAlign", ["x", "boxes", "images"], ["y"], output_height=7, output_width=7)]
    runs = [
        {"x": normal(2, 64, 12, 20 + count), "boxes": BOXES[:count], "images": IMAGES[:count]} for count in (3, 0, 1, 8)
    ]
    assert_native(dynamic_model(nodes, runs[0], ["y"]), *runs)


@pytest.mark.parametrize(
    ("box", "image", "message"),
    [([0, 0, 1, 1], 2, "batch indices"), ([0, np.nan, 1, 1], 0, "finite"), ([0, 0, 1e9, 1], 0, "samples a side")],
)
def test_a_bad_region_is_an_error(box, image, message):
    with pytest.raises(InvalidArgument, match=message):
        run_node("RoiAlign", normal(2, 8, 5, 5), F([box]), int64(image))


def candidates(batches, classes, count):
    """Scores have many ties, both zeros, NaN and infinities. Some boxes are reversed, empty or NaN."""
    corners = whole(np.int8, batches, count, 2, within=(0, 40))
    boxes = F(np.concatenate([corners, corners + whole(np.int8, batches, count, 2, within=(-3, 14))], 2))
    scores = normal(batches, classes, count)
    scores[:, ::2] = np.round(scores[:, ::2] * 2)
    scores[..., 5::50], scores[..., 7::60], boxes[:, 3::70, 1] = np.nan, -np.inf, np.nan
    return {"boxes": boxes, "scores": scores}


@pytest.mark.parametrize("is_centered", [0, 1])
@pytest.mark.parametrize("limits", [(int64(2**63 - 1), F([0.3])), (int64(20), F(0.5), F([0])), (int64(3),), ()])
def test_suppression(limits, is_centered):
    constants = {f"limit{index}": limit for index, limit in enumerate(limits)}
    nodes = [make_node("NonMaxSuppression", ["boxes", "scores", *constants], ["y"], center_point_box=is_centered)]
    runs = [candidates(*sizes) for sizes in ((2, 2, 200), (2, 3, 0), (1, 1, 1), (0, 2, 5))]
    assert_native(dynamic_model(nodes, runs[0], ["y"], constants), *runs)


def test_limits_that_are_fed():
    nodes = [make_node("NonMaxSuppression", ["boxes", "scores", "most", "overlap"], ["y"])]
    runs = [candidates(1, 4, 700) | {"most": int64(most), "overlap": F([0.1 * most])} for most in (4, 0, 10)]
    assert_native(dynamic_model(nodes, runs[0], ["y"]), *runs)
    with pytest.raises(InvalidArgument, match="iou_threshold"):
        run_node("NonMaxSuppression", *candidates(1, 1, 9).values(), int64(2), F([1.5]))
