"""Tests the kernels that read an image at coordinates that come as data."""

import numpy as np
import pytest
from onnx.helper import make_node

from support.engine import assert_native, assert_native_node, dynamic_model, int64, normal
from support.models import make_model


@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grids(mode, padding_mode):
    for corners, image, points in (
        (0, (2, 3, 5, 7), (3, 7)),
        (1, (1, 75, 4, 1), (2, 5)),
        (1, (2, 6, 2, 3, 4), (2, 3, 3)),
    ):
        x, grid = normal(*image), normal(image[0], *points, len(points), scale=1.5)
        grid.flat[:12:2] = np.nan, np.inf, -1e30, 3e9, -77.3, -1
        x.flat[0] = np.inf if padding_mode == "zeros" else 3  # Points outside must not read it.
        assert_native_node("GridSample", x, grid, mode=mode, padding_mode=padding_mode, align_corners=corners)


def deformable_attention(stacks, weights, last):
    """The samples of two levels are joined, weighed and given to the node `last`."""
    nodes = [make_node("GridSample", [f"x{level}", f"grid{level}"], [f"s{level}"]) for level in range(2)]
    if stacks:
        nodes += [make_node("Unsqueeze", [f"s{level}", "before_last"], [f"u{level}"]) for level in range(2)]
        nodes += [make_node("Concat", ["u0", "u1"], ["c"], axis=-2), make_node("Reshape", ["c", "merged"], ["all"])]
    else:
        nodes += [make_node("Concat", ["s0", "s1"], ["all"], axis=-1)]
    nodes += [make_node("Mul", ["weights", "all"], ["weighed"]), last]
    constants = {"before_last": int64(-2), "merged": int64(0, 0, 0, 6), "last": int64(-1), "queries": int64(2)}
    runs = []
    for queries in (11, 1, 40):
        feeds = {"x0": normal(2, 40, 5, 6), "x1": normal(2, 40, 3, 2), "weights": normal(2, weights, queries, 6)}
        runs.append(feeds | {"grid0": normal(2, queries, 3, 2), "grid1": normal(2, queries, 3, 2, scale=0.5)})
    model = make_model(nodes, runs[0], ["y"], constants)
    for port in model.graph.input[2:]:
        port.type.tensor_type.shape.dim[2 if port.name == "weights" else 1].dim_param = "queries"
    return assert_native(model, *runs)


@pytest.mark.parametrize("stacks", [False, True])
def test_deformable_attention_never_stores_its_samples(stacks):
    calls = deformable_attention(stacks, 1, make_node("ReduceSum", ["weighed", "last"], ["y"], keepdims=0))
    computing = [call for call in calls if "copy" not in call]
    assert len(computing) == 2
    assert all("GridSample" in call and "ReduceSum" in call for call in computing)


@pytest.mark.parametrize(("weights", "axis"), [(40, "last"), (1, "queries")])
def test_other_sums_of_samples_are_not_fused(weights, axis):
    assert "ReduceSum" in deformable_attention(True, weights, make_node("ReduceSum", ["weighed", axis], ["y"]))


@pytest.mark.parametrize("align_corners", [0, 1])
def test_affine_grids(align_corners):
    for size in ((2, 3, 5, 1100), (1, 1, 1, 7), (2, 1, 3, 1, 9)):
        theta = normal(size[0], len(size) - 2, len(size) - 1)
        assert_native_node("AffineGrid", theta, int64(*size), align_corners=align_corners, rtol=2e-7, atol=1e-12)


@pytest.mark.parametrize(
    ("image", "weight", "attributes"),
    [
        ((2, 40, 6, 7), (9, 40, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((1, 12, 9, 8), (4, 6, 2, 3), {"group": 2, "offset_group": 3, "strides": [2, 1], "dilations": [1, 2]}),
        ((1, 2, 4, 4, 5), (3, 2, 3, 3, 2), {"pads": [1, 0, 1, 0, 1, 0]}),
    ],
)
def test_deformable_convolutions(image, weight, attributes):
    rank, taps = len(image) - 2, np.prod(weight[2:]) * attributes.get("offset_group", 1)
    pads, strides, dilations = (
        attributes.get(name, [int(name != "pads")] * 6) for name in ("pads", "strides", "dilations")
    )
    spans = zip(image[2:], weight[2:], pads, pads[rank:], strides, dilations)
    outputs = [(size + begin + end - (k - 1) * gap - 1) // step + 1 for size, k, begin, end, step, gap in spans]
    inputs = [normal(*image), normal(*weight, scale=0.2), normal(image[0], taps * rank, *outputs, scale=2)]
    assert_native_node("DeformConv", *inputs, **attributes)
    inputs += [normal(weight[0]), normal(image[0], taps, *outputs)]
    assert_native_node("DeformConv", *inputs, constant=[1, 3], **attributes)


def test_a_warp_with_free_sizes():
    nodes = [make_node("GridSample", ["x", "grid"], ["warped"]), make_node("Mul", ["warped", "mask"], ["y"])]
    runs = [
        {"x": normal(batch, 9, 5, side), "grid": normal(batch, side, 3, 2), "mask": normal(batch, 1, side, 3)}
        for batch, side in ((2, 7), (3, 20), (0, 4), (1, 1))
    ]
    assert_native(dynamic_model(nodes, runs[0], ["y"]), *runs)


def test_coordinates_are_computed_in_rows_longer_than_a_point():
    nodes = [make_node("Div", ["offsets", "sizes"], ["steps"]), make_node("Add", ["centers", "steps"], ["y"])]
    feeds = {"offsets": normal(20, 8, 4, 8, 2), "centers": normal(20, 1, 4, 1, 2)}
    calls = assert_native(make_model(nodes, feeds, ["y"], {"sizes": normal(4, 1, 2)}), feeds, rtol=0, atol=0)
    assert calls == ["Add (copy)", "Add (copy)", "Div+Add"]
