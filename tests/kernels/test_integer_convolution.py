import numpy as np
import pytest

from support.convolutions import CONVOLUTIONS
from support.engine import assert_native_node, whole
from support.models import run_node

pytestmark = pytest.mark.by_feature


@pytest.mark.parametrize("types", [(np.uint8, np.int8), (np.int8, np.uint8)])
@pytest.mark.parametrize(("image", "weight", "attributes"), CONVOLUTIONS)
def test_sums_are_exact(image, weight, attributes, types):
    operands = whole(types[0], *image), whole(types[1], *weight), types[0](7), types[1](3)
    assert_native_node("ConvInteger", *operands, constant=[1, 3], **attributes)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(("image", "weight", "attributes"), CONVOLUTIONS)
def test_each_channel_is_quantized_by_its_own_scale(image, weight, attributes, dtype):
    scales = np.float32(2.0) ** whole(np.int8, weight[0], within=(-10, -7))
    weights = whole(np.int8, *weight), scales, np.zeros(weight[0], np.int8)
    result = np.float32(1), dtype(60), whole(np.int32, weight[0], within=(-9999, 9999))
    inputs = whole(dtype, *image), np.float32(0.5), dtype(90), *weights, *result
    assert_native_node("QLinearConv", *inputs, constant=range(1, 9), **attributes)


@pytest.mark.parametrize("group", [1, 40])
def test_channels_may_come_last(group):
    weights = whole(np.int8, 40, 40 // group, 3, 3), np.float32(2**-9), np.int8(0)
    inputs = whole(np.uint8, 2, 7, 9, 40), np.float32(0.5), np.uint8(90), *weights, np.float32(1), np.uint8(128)
    settings = {"channels_last": 1, "group": group, "pads": [1, 1, 1, 1], "domain": "com.microsoft"}
    assert_native_node("QLinearConv", *inputs, constant=range(1, 8), **settings)


@pytest.mark.parametrize("group", [1, 32])
@pytest.mark.parametrize("weight", [-128, 127])
def test_the_largest_bytes_do_not_saturate(weight, group):
    x, weights = np.full((1, 32, 5, 5), 255, np.uint8), np.full((32, 32 // group, 3, 3), weight, np.int8)
    assert (run_node("ConvInteger", x, weights, constant=[1], group=group) == 255 * weight * weights[0].size).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("channels", [1, 37, 128])
def test_max_pools(channels, dtype):
    x = whole(dtype, 2, channels, 11, 14)
    assert_native_node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])
    assert_native_node("MaxPool", x, kernel_shape=[2, 3], strides=[2, 2], dilations=[2, 1], ceil_mode=1)


@pytest.mark.parametrize(
    ("image", "filters"), [((1, 16, 12, 12), 16), ((2, 44, 13, 22), 35), ((1, 164, 7, 150), 17), ((1, 32, 2, 3), 40)]
)
def test_three_by_three_kernels_are_exact_in_tiles(image, filters):
    x, weight = whole(np.uint8, *image), whole(np.uint8, filters, image[1], 3, 3)
    assert_native_node(
        "ConvInteger", x, weight, np.uint8(9), whole(np.uint8, filters), constant=[1, 3], pads=[1, 0, 1, 2]
    )


@pytest.mark.parametrize("channels", [112, 116])
def test_the_largest_sums_of_tiles_do_not_overflow(channels):
    """Winograd's method holds the sums of the fewer channels only. The checkers have the largest points."""
    x = np.full((2, channels, 12, 12), 255, np.uint8)
    x[1] *= np.indices((12, 12), np.uint8).sum(0, np.uint8) % 2
    weight = np.int8([127, -128] * 8).repeat(channels * 9).reshape(16, channels, 3, 3)
    assert_native_node("ConvInteger", x, weight, constant=[1])
