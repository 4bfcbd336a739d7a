"""Tests windows of every rank and layout: pools, convolutions of few filters, and transposed convolutions."""

import numpy as np
import pytest
from onnx.helper import make_node

from pyort.base.errors import InvalidArgument
from support.engine import assert_native, assert_native_node, dynamic_model, int64, normal, whole
from support.models import run_node

POOLS = [
    ((1, 1, 9, 83), {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}),
    ((2, 9, 8, 101), {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1}),
    ((1, 2, 11, 60), {"kernel_shape": [2, 3], "strides": [1, 3], "dilations": [3, 2], "pads": [1, 2, 0, 2]}),
    ((1, 2, 5000), {"kernel_shape": [21], "strides": [9], "pads": [10, 4]}),
    ((2, 3, 30, 1), {"kernel_shape": [4, 1], "auto_pad": "SAME_UPPER"}),
    ((1, 3, 4, 5, 19), {"kernel_shape": [2, 3, 2], "strides": [2, 1, 2], "pads": [1, 1, 0, 0, 1, 1]}),
    ((2, 19, 5, 4, 6), {"kernel_shape": [3, 2, 3], "strides": [2, 2, 1], "pads": [1, 0, 1, 1, 0, 1]}),
]


def with_specials(x):
    """It has ties, which decide the indices of maxima."""
    x = np.round(x * 2)
    x.flat[:3], x.flat[40::97] = -np.inf, np.nan
    return x


@pytest.mark.parametrize(("shape", "attributes"), POOLS)
def test_pools(shape, attributes):
    x, parity = with_specials(normal(*shape)), len(shape) % 2
    assert_native_node("MaxPool", x, **attributes)
    assert_native_node("MaxPool", x, outputs=2, storage_order=parity, **attributes)
    assert_native_node("AveragePool", x, count_include_pad=shape[0] - 1, **attributes)
    assert_native_node("LpPool", normal(*shape), p=2 + parity, **attributes)


def test_pools_that_take_several_passes():
    window = {"kernel_shape": [2, 1, 3, 2], "pads": [1, 0, 1, 0, 0, 0, 1, 0]}
    for op_type in ("MaxPool", "AveragePool"):
        assert_native_node(op_type, normal(2, 2, 3, 4, 5, 6), **window)
    assert_native_node("MaxPool", with_specials(normal(1, 9, 6, 7)), kernel_shape=[5, 5], pads=[2, 1, 2, 3])
    assert_native_node("MaxPool", whole(np.int8, 1, 5, 4, 4, 9), kernel_shape=[2, 2, 2], outputs=2)
    assert_native_node("MaxPool", whole(np.uint8, 1, 1, 7, 40), kernel_shape=[3, 3], pads=[1, 1, 1, 1])


def test_a_pool_with_free_sizes():
    nodes = [make_node("AveragePool", ["x"], ["y"], kernel_shape=[3, 5], pads=[1, 2, 1, 2])]
    runs = [{"x": normal(*shape)} for shape in ((2, 3, 40, 70), (2, 5, 2, 3), (0, 2, 4, 4), (1, 1, 1, 2100))]
    assert_native(dynamic_model(nodes, runs[0], ["y"]), *runs)


@pytest.mark.parametrize("p", [1, 2, 3])
def test_global_norms(p):
    assert_native_node("GlobalLpPool", normal(2, 5, 7, 3), p=p)


@pytest.mark.parametrize(
    ("shape", "size", "beta"), [((2, 20, 5, 7), 5, 0.75), ((1, 9, 1, 1), 12, 0.5), ((1, 30, 4), 9, 1.2)]
)
def test_local_responses(shape, size, beta):
    assert_native_node("LRN", normal(*shape), size=size, alpha=0.5, beta=beta)


def test_unpooling():
    x, window = normal(2, 3, 4, 5), {"kernel_shape": [2, 2], "strides": [2, 2]}
    _, places = run_node("MaxPool", normal(2, 3, 8, 10), outputs=2, **window)
    assert_native_node("MaxUnpool", x, places, **window)
    assert_native_node("MaxUnpool", x, whole(np.int64, *x.shape, within=(0, 50)), int64(2, 3, 9, 11), **window)
    with pytest.raises(InvalidArgument, match="expected indices"):
        run_node("MaxUnpool", x, places - 400, **window)


@pytest.mark.parametrize(
    ("image", "block", "positions", "attributes"),
    [
        ([7, 50], [3, 3], 7 * 50, {"pads": [1, 1, 1, 1]}),
        ([9, 40], [2, 4], 7 * 12, {"strides": [1, 3], "dilations": [2, 2]}),
        ([5, 3, 6], [2, 1, 2], 2 * 3 * 3, {"strides": [2, 1, 2]}),
        ([4, 3, 6], [2, 1, 2], 2 * 3 * 3, {"strides": [2, 1, 2]}),
    ],
)
def test_columns_to_images(image, block, positions, attributes):
    columns = with_specials(normal(2, 3 * np.prod(block), positions))
    assert_native_node("Col2Im", columns, int64(*image), int64(*block), **attributes)


@pytest.mark.parametrize(
    ("image", "weight", "attributes"),
    [
        ((1, 1, 9, 83), (1, 1, 5, 5), {"pads": [2, 2, 2, 2]}),
        ((2, 3, 7, 150), (3, 1, 3, 3), {"group": 3, "strides": [2, 2], "pads": [1, 1, 1, 1]}),
        ((1, 20, 5, 30), (4, 20, 3, 2), {"dilations": [1, 3]}),
        ((1, 6, 1100), (12, 1, 9), {"group": 6, "pads": [8, 0]}),
        ((2, 19, 4, 5, 9), (19, 1, 3, 3, 3), {"group": 19, "pads": [1, 1, 1, 1, 1, 1], "strides": [2, 1, 1]}),
        ((2, 12, 4, 5, 6), (10, 6, 2, 3, 2), {"group": 2, "pads": [1, 0, 1, 0, 1, 1]}),
        ((1, 5, 6, 7, 8), (7, 5, 2, 2, 3), {"dilations": [2, 1, 2], "strides": [1, 2, 2]}),
        ((1, 3, 3, 4, 4, 5), (6, 3, 2, 2, 2, 2), {}),
    ],
)
def test_convolutions(image, weight, attributes):
    for constant in ((), (1, 2)):
        assert_native_node(
            "Conv", normal(*image), normal(*weight, scale=0.2), normal(weight[0]), constant=constant, **attributes
        )


@pytest.mark.parametrize(
    ("image", "weight", "attributes"),
    [
        ((1, 75, 3, 70), (75, 1, 4, 4), {"group": 75, "strides": [2, 2], "pads": [1, 1, 1, 1]}),
        ((2, 2, 4, 50), (2, 1, 4, 5), {"group": 2, "strides": [2, 3], "pads": [0, 1, 2, 3], "output_padding": [1, 2]}),
        ((1, 2, 45), (2, 3, 3), {"strides": [4], "dilations": [6]}),
        ((2, 12, 4, 5), (12, 5, 3, 2), {"group": 2, "strides": [2, 3], "dilations": [2, 2], "pads": [1, 0, 0, 1]}),
        ((1, 9, 2, 3, 4), (9, 35, 2, 2, 2), {"strides": [2, 2, 2]}),
        ((1, 10, 3, 4, 5), (10, 3, 2, 3, 2), {"group": 2, "dilations": [2, 1, 1], "pads": [0, 3, 1, 1, 0, 2]}),
        ((1, 8, 70), (8, 6, 5), {"strides": [2], "output_shape": [146]}),
    ],
)
def test_transposed_convolutions(image, weight, attributes):
    operands = normal(*image), normal(*weight, scale=0.3), normal(weight[1] * attributes.get("group", 1))
    for constant in ((), (1, 2)):
        assert_native_node("ConvTranspose", *operands, constant=constant, **attributes)


def test_an_activation_joins_a_transposed_convolution_of_free_size():
    nodes = [make_node("ConvTranspose", ["x", "w"], ["a"], group=2, strides=[2, 2]), make_node("Sigmoid", ["a"], ["y"])]
    runs = [{"x": normal(batch, 10, side, 2 * side)} for batch, side in ((2, 3), (1, 1), (3, 17))]
    calls = assert_native(dynamic_model(nodes, runs[0], ["y"], {"w": normal(10, 9, 3, 3, scale=0.3)}), *runs)
    assert "ConvTranspose+Sigmoid" in calls


def test_pads_that_are_an_input():
    inputs = normal(1, 8, 4, 5), normal(8, 6, 4, 4), int64(1, 0, 2, 1), normal(6)
    assert_native_node("ConvTransposeWithDynamicPads", *inputs, domain="com.microsoft", strides=[2, 2], constant=[1])
