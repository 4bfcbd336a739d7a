import numpy as np
import pytest
from onnx.helper import make_node

from support.convolutions import CONVOLUTIONS
from support.engine import assert_native, assert_native_node, dynamic_model, int64, normal
from support.models import assert_same, make_model, open_reference, open_session, run_all


@pytest.mark.parametrize("constant", [(), (1, 2)])
@pytest.mark.parametrize(("image", "weight", "attributes"), CONVOLUTIONS)
def test_convolutions(image, weight, attributes, constant):
    operands = normal(*image), normal(*weight, scale=0.2), normal(weight[0])
    assert_native_node("Conv", *operands, constant=constant, **attributes)


@pytest.mark.parametrize(("image", "weight", "attributes"), CONVOLUTIONS)
def test_an_activation_is_applied_once_where_tiles_overlap(image, weight, attributes):
    nodes = [make_node("Conv", ["x", "weight"], ["a"], **attributes), make_node("Sigmoid", ["a"], ["y"])]
    feeds = {"x": normal(*image)}
    assert_native(make_model(nodes, feeds, ["y"], {"weight": normal(*weight, scale=0.2)}), feeds)


@pytest.mark.parametrize(
    ("image", "weight", "attributes"),
    [
        ((1, 9, 20), (9, 5, 16), {"strides": [8], "pads": [4, 4]}),
        ((2, 5, 6, 7), (5, 19, 2, 2), {"strides": [2, 2]}),
        ((1, 3, 5, 4), (3, 2, 3, 3), {"strides": [2, 2], "pads": [1, 0, 1, 1], "output_padding": [1, 1]}),
        ((1, 3, 5, 4), (3, 1, 3, 2), {}),
    ],
)
def test_transposed_convolutions(image, weight, attributes):
    operands = normal(*image), normal(*weight), normal(weight[1])
    assert_native_node("ConvTranspose", *operands, constant=[1, 2], **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1},
        {"kernel_shape": [2, 5], "pads": [1, 2, 1, 2]},
        {"kernel_shape": [2, 2], "dilations": [2, 3], "auto_pad": "VALID"},
    ],
)
def test_pools(attributes):
    x = normal(2, 19, 10, 23)
    x[0, 3, 4, 5], x[1, 0, 0, 0] = np.nan, -np.inf
    assert_native_node("MaxPool", x, **attributes)
    for counts in (0, 1):
        assert_native_node("AveragePool", x, count_include_pad=counts, **attributes)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resizing(mode):
    x = normal(1, 5, 6, 7)
    assert_native_node("Resize", x, None, np.float32([1, 1, 2, 3]), mode=mode, constant=[2])
    assert_native_node("Resize", x, None, None, int64(1, 5, 4, 11), mode=mode, constant=[3])


def test_a_residual_block_keeps_its_layout_and_fuses_each_layer():
    nodes = [
        make_node("Conv", ["x", "first"], ["a"]),
        make_node("BatchNormalization", ["a", "scale", "bias", "bias", "scale"], ["b"]),
        make_node("Relu", ["b"], ["c"]),
        make_node("Conv", ["c", "second", "bias"], ["d"], group=20, pads=[1, 1, 1, 1]),
        make_node("Add", ["d", "c"], ["e"]),
        make_node("HardSwish", ["e"], ["f"]),
        make_node("GlobalAveragePool", ["f"], ["y"]),
    ]
    constants = {"first": normal(20, 3, 1, 1), "second": normal(20, 1, 3, 3), "bias": normal(20)}
    runs = [{"x": normal(*shape)} for shape in ((1, 3, 9, 9), (2, 3, 5, 14), (3, 3, 20, 7))]
    model = dynamic_model(nodes, runs[0], ["y"], constants | {"scale": np.abs(normal(20)) + 1})
    calls = assert_native(model, *runs)
    assert calls == ["Conv (copy)", "Conv+BatchNormalization+Relu", "Conv+Add+HardSwish", "GlobalAveragePool"]


@pytest.mark.parametrize(
    ("image", "filters", "pads"),
    [((1, 16, 41, 38), 24, [1, 1, 1, 1]), ((2, 21, 13, 14), 150, [0, 2, 1, 0]), ((1, 96, 7, 7), 130, [1, 1, 1, 1])],
)
def test_winograd_is_accurate_with_any_epilogue(image, filters, pads):
    nodes = [
        make_node("Conv", ["x", "weight", "bias"], ["a"], pads=pads),
        make_node("Add", ["a", "residual"], ["b"]),
        make_node("HardSwish", ["b"], ["y"]),
    ]
    weight = normal(filters, image[1], 3, 3, scale=(9 * image[1]) ** -0.5)
    sides = [size - 2 + pads[axis] + pads[axis + 2] for axis, size in enumerate(image[2:])]
    feeds = {"x": normal(*image), "residual": normal(image[0], filters, *sides)}
    model = make_model(nodes, feeds, ["y"], {"weight": weight, "bias": normal(filters)})
    assert_native(model, feeds, atol=2e-5)
    transformed, direct = (run_all(open_session(model, config={"pyort.winograd": on}), feeds)[0] for on in "10")
    assert 0 < np.abs(transformed - direct).max() < 2e-5
    feeds["x"][0, 0, 3, 3] = np.inf  # it must reach only its own neighbours
    assert_same(run_all(open_session(model), feeds), run_all(open_reference(model), feeds), atol=2e-5)


@pytest.mark.parametrize(
    ("image", "kernel", "attributes"),
    [
        *(((1, 32, 203), (taps,), {"pads": [taps // 2, taps - 1]}) for taps in (3, 4, 5, 7, 11)),
        ((3, 16, 331), (7,), {"dilations": [12], "pads": [36, 36]}),
        ((2, 16, 170), (3,), {"dilations": [5]}),
        ((2, 16, 15, 14), (5, 5), {"pads": [2, 2, 2, 2]}),
        ((1, 48, 21, 27), (3, 3), {"pads": [2, 2, 2, 2], "dilations": [2, 2], "strides": [2, 1]}),
    ],
)
def test_winograd_along_lines_is_accurate_with_any_epilogue(image, kernel, attributes):
    convolution = make_node("Conv", ["x", "weight", "bias"], ["a"], **attributes)
    nodes = [convolution, make_node("Add", ["a", "residual"], ["b"]), make_node("HardSwish", ["b"], ["y"])]
    weight = normal(83, image[1], *kernel, scale=(np.prod(kernel) * image[1]) ** -0.5)
    constants, runs = {"weight": weight, "bias": normal(83)}, []
    for x in (normal(*image), normal(*image[:-1], image[-1] // 3), normal(*image[:-1], image[-1] + 37)):
        (a,) = run_all(open_reference(make_model([convolution], {"x": x}, ["a"], constants)), {"x": x})
        runs.append({"x": x, "residual": normal(*a.shape)})
    model, feeds = dynamic_model(nodes, runs[0], ["y"], constants), runs[0]
    assert_native(model, *runs, atol=2e-5)
    transformed, direct = (run_all(open_session(model, config={"pyort.winograd": on}), feeds)[0] for on in "10")
    assert 0 < np.abs(transformed - direct).max() < 2e-5
    feeds["x"].flat[5] = np.inf
    assert_same(run_all(open_session(model), feeds), run_all(open_reference(model), feeds), atol=2e-5)


def test_a_large_weight_is_packed_in_slices():
    weight = normal(150, 300, 4, 4, scale=0.02)
    assert_native_node("Conv", normal(1, 300, 5, 6), weight, constant=[1], atol=1e-4)
