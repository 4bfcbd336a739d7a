"""What lies between the products of a statically quantized model, in the QOperator and in the QDQ format."""

import numpy as np
import pytest

from support.engine import (
    assert_native,
    assert_native_node,
    dynamic_model,
    fenced_copy,
    fenced_memory,
    int64,
    normal,
    profiled,
    whole,
)
from support.models import open_reference, open_session, run_all
from support.quantized import Net, assert_within_a_rare_step

MICROSOFT = {"domain": "com.microsoft"}
EXACTLY = {"rtol": 0, "atol": 0}
FIRST, LAST = [0, 3, 1, 2], [0, 2, 3, 1]  # These move the channels.


@pytest.fixture(params=[np.uint8, np.int8])
def net(request):
    return Net(request.param)


def steps(net, *shape):
    """Gives an input of random bytes, with a run of the lowest and one of the highest."""
    x, limits = whole(net.dtype, len(net.feeds) + 1, *shape)[-1, ...], np.iinfo(net.dtype)
    x.reshape(-1)[5:9], x.reshape(-1)[9:14] = limits.min, limits.max
    return net.fed(x)


def image(net, batch, channels, *sizes):
    """Gives an input whose channels are innermost, as a convolution leaves them."""
    return net.op("Transpose", steps(net, batch, *sizes, channels), perm=FIRST)


def assert_exact(net, *outputs):
    return assert_native(net.model(*outputs), net.feeds, **EXACTLY)


def assert_nearly_exact(net, y):
    """Sums and approximated functions may fall on the other side of a tie."""
    model = net.model(y)
    with fenced_memory():
        actual, timings = profiled(open_session(model), {name: fenced_copy(x) for name, x in net.feeds.items()})
    assert not any(timing.fallback for timing in timings)
    assert_within_a_rare_step(actual, run_all(open_reference(model), net.feeds))


@pytest.mark.parametrize("op_type", ["QLinearAdd", "QLinearMul"])
@pytest.mark.parametrize("scales", [(0.5, 0.25, 1), (0.031, 0.017, 0.043), (1, 1, 1e-30), (3e37, 3e37, 1)])
def test_arithmetic_on_every_pair_of_bytes(net, op_type, scales):
    a, b = (net.fed(x.astype(net.dtype)) for x in np.indices((256, 256)))
    grids = [net.grid(scale, zero) for scale, zero in zip(scales, (-100, 7, 20))]
    with np.errstate(all="ignore"):
        assert_exact(net, net.op(op_type, a, *grids[0], b, *grids[1], *grids[2], **MICROSOFT))


@pytest.mark.parametrize("op_type", ["Add", "Mul", "Sub"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        *(((size,), (size,)) for size in (1, 7, 33, 4097, 70000)),
        *(((2, 9, width), (2, 1, width)) for width in (3, 24, 96, 700)),
        ((2, 1, 40), (2, 130, 40)),
        ((2, 5, 77), (5, 1)),
        ((6, 1), (1, 50)),
        ((), ()),
        ((0, 3), (3,)),
    ],
)
def test_arithmetic_broadcasts(net, op_type, first, second):
    a, b = net.dequantize(steps(net, *first), 0.03, -9), net.dequantize(steps(net, *second), 0.02, 30)
    assert len(assert_exact(net, net.quantize(net.op(op_type, a, b)))) <= 3


@pytest.mark.parametrize("shape", [(45,), (7, 1), (7, 45)])
def test_arithmetic_with_floats(net, shape):
    floats = normal(*shape)
    floats.reshape(-1)[:5] = np.nan, np.inf, -np.inf, 1e30, 0
    with np.errstate(all="ignore"):
        operands = net.fed(floats), net.dequantize(steps(net, 7, 45))
        results = [net.op(op_type, *operands[::order]) for op_type in ("Add", "Sub", "Mul") for order in (1, -1)]
        assert_exact(net, *map(net.quantize, results))


def test_arithmetic_on_two_layouts_writes_into_a_concatenation(net):
    a, b = image(net, 2, 20, 9, 7), steps(net, 2, 20, 9, 7)
    total = net.op("QLinearAdd", a, *net.grid(), b, *net.grid(0.02), *net.grid(0.07), **MICROSOFT)
    assert_exact(net, net.op("Concat", total, image(net, 2, 3, 9, 7), axis=1))


def test_parameters_may_be_inputs_or_be_left_out(net):
    scale, zero = (net.fed(np.asarray(x)) for x in net.grid())
    a, b = steps(net, 5, 37), steps(net, 37)
    total = net.op("QLinearAdd", a, scale, zero, b, np.float32(0.01), None, scale, **MICROSOFT)
    leaky = net.op("QLinearLeakyRelu", a, scale, zero, np.float32(0.03), zero, alpha=0.2, **MICROSOFT)
    assert_exact(net, total, leaky)
    assert_nearly_exact(net, net.op("QLinearSigmoid", a, scale, zero, *net.grid(1 / 256, -128), **MICROSOFT))


def gated(net, x):
    return net.op("Mul", x, net.pair(net.op("Sigmoid", x), 1 / 256, -128))


def spelled_gelu(net, x):
    gate = net.pair(net.op("Erf", net.pair(net.op("Div", x, np.float32(2**0.5)))), 1 / 128, 0)
    one = net.dequantize(net.dtype(net.grid(1, 100)[1]), 0.01, 0)
    return net.op("Mul", net.pair(net.op("Mul", x, net.pair(net.op("Add", gate, one), 0.01))), np.float32([0.5]))


@pytest.mark.parametrize("function", ["HardSwish", "Tanh", "Gelu", "Relu", "Log", "Identity", gated, spelled_gelu])
def test_a_function_of_one_tensor_is_one_call(net, function):
    x = net.dequantize(net.fed(np.arange(777).astype(net.dtype)))
    y = net.quantize(function(net, x) if callable(function) else net.op(function, x), 0.03, -50)
    with np.errstate(all="ignore"):
        assert assert_exact(net, y) == ["LookUp"]


def test_operators_of_one_tensor_are_one_call(net):
    x, gate_grid = steps(net, 3, 500), net.grid(1 / 256, -128)
    gate = net.op("QLinearSigmoid", x, *net.grid(), *gate_grid, **MICROSOFT)
    y = net.op("QLinearMul", x, *net.grid(), gate, *gate_grid, *net.grid(0.03), **MICROSOFT)
    y = net.op("QLinearLeakyRelu", y, *net.grid(0.03), *net.grid(0.02), alpha=0.3, **MICROSOFT)
    assert assert_exact(net, y) == ["LookUp"]
    assert assert_exact(net, y, gate) == ["LookUp"] * 2


@pytest.mark.parametrize("other", [np.float32([1, 2, 3]), np.float32([[[2]]])], ids=["a row", "more axes"])
def test_a_table_takes_only_numbers(net, other):
    y = net.quantize(net.op("Mul", net.dequantize(steps(net, 5, 3)), other))
    assert "LookUp" not in assert_exact(net, y)


def test_a_table_takes_any_size(net):
    y = net.quantize(net.op("Abs", net.dequantize(steps(net, 1, 1))))
    runs = [{"v0": whole(net.dtype, *shape)} for shape in ((2, 9), (1, 1), (0, 5), (1, 31), (5, 13), (300, 301))]
    assert_native(dynamic_model(net.nodes, net.feeds, [y], net.constants), *runs, **EXACTLY)


@pytest.mark.parametrize("step", [1, 2, -1])
def test_a_table_reads_any_view(net, step):
    bounds = int64(3), int64(-99 if step < 0 else 99), int64(1), int64(step)
    x = net.op("Slice", steps(net, 90, 70), *bounds)
    assert_exact(net, net.op("QLinearLeakyRelu", x, *net.grid(), *net.grid(0.04), **MICROSOFT))


@pytest.mark.parametrize("channels", [(1, 2, 3), (16, 32, 47), (600, 64, 8)])
@pytest.mark.parametrize("is_spelled_out", [False, True])
def test_parts_are_requantized_into_their_places(net, channels, is_spelled_out):
    parts, grids = [image(net, 2, count, 5, 9) for count in channels], [(0.05, 3), (0.02, -40), (0.11, 3)]
    if is_spelled_out:
        y = net.quantize(net.op("Concat", *(net.dequantize(x, *grid) for x, grid in zip(parts, grids)), axis=1))
    else:
        triples = [operand for x, grid in zip(parts, grids) for operand in (x, *net.grid(*grid))]
        y = net.op("QLinearConcat", *net.grid(), *triples, axis=1, **MICROSOFT)
    assert len(assert_exact(net, net.op("Transpose", y, perm=LAST))) == 3


def test_an_activation_is_requantized_by_its_own_table(net):
    gate = net.op("QLinearSigmoid", steps(net, 4, 99), *net.grid(), *net.grid(0.004), **MICROSOFT)
    y = net.op("QLinearConcat", *net.grid(), gate, *net.grid(0.004), steps(net, 4, 5), *net.grid(), axis=1, **MICROSOFT)
    assert len(assert_exact(net, y)) == 2


def test_bytes_are_transposed_before_they_are_dequantized(net):
    y = net.op("Softmax", net.dequantize(image(net, 2, 20, 9, 7)), axis=3)
    assert assert_native(net.model(y), net.feeds)[:3] == ["DequantizeLinear (copy)", "DequantizeLinear", "Softmax"]


def test_concatenation_with_a_scale_that_is_an_input(net):
    triples = steps(net, 4, 9), net.fed(np.array(0.02, np.float32)), net.dtype(3), steps(net, 4, 30), *net.grid()
    assert_exact(net, net.op("QLinearConcat", *net.grid(), *triples, axis=-1, **MICROSOFT))


def test_where(net):
    a, b, condition = steps(net, 6, 35), steps(net, 35), net.fed(normal(6, 1) > 0)
    assert_exact(
        net, net.op("QLinearWhere", condition, a, *net.grid(), b, *net.grid(0.1), *net.grid(0.07), **MICROSOFT)
    )


@pytest.mark.parametrize(("opset", "axis"), [(13, -1), (13, 1), (11, 1)])
def test_softmax(net, opset, axis):
    grids = *net.grid(), *net.grid(1 / 256, -128)
    assert_nearly_exact(
        net, net.op("QLinearSoftmax", steps(net, 3, 9, 41), *grids, opset=opset, axis=axis, **MICROSOFT)
    )


@pytest.mark.parametrize("axes", [[0], [1], [2], [1, 2], [0, 2]])
@pytest.mark.parametrize("shape", [(2, 700, 3), (3, 5, 64), (2, 257, 131), (1, 1, 1)])
@pytest.mark.parametrize("fill", [None, "min", "max"])
def test_sums_of_steps_are_exact(net, shape, axes, fill):
    x = net.fed(np.full(shape, getattr(np.iinfo(net.dtype), fill), net.dtype)) if fill else steps(net, *shape)
    assert_exact(net, net.op("ReduceSum", net.dequantize(x, 0.25), int64(*axes)))


def test_a_sum_of_no_steps(net):
    x = net.dequantize(steps(net, 3, 0, 5))
    assert_exact(net, net.op("ReduceSum", x, int64(1)), net.op("ReduceSum", x, int64(1, 2)))


@pytest.mark.parametrize("keepdims", [0, 1])
def test_means(net, keepdims):
    grids = *net.grid(), *net.grid(0.0071)
    y = net.op("QLinearReduceMean", steps(net, 5, 23, 70), *grids, axes=[1], keepdims=keepdims, **MICROSOFT)
    assert_nearly_exact(net, y)


@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize(
    "window",
    [
        {},
        {"kernel_shape": [2, 2], "strides": [2, 2]},
        {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]},
        {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 2], "count_include_pad": 1, "ceil_mode": 1},
    ],
)
def test_average_pools(net, window, channels_last):
    op_type, grids = "QLinearAveragePool" if window else "QLinearGlobalAveragePool", (*net.grid(), *net.grid(0.0271))
    x = steps(net, 2, 19, 14, 37)
    assert_nearly_exact(net, net.op(op_type, x, *grids, channels_last=channels_last, **window, **MICROSOFT))


def test_max_pool_with_channels_last(net):
    y = net.op("NhwcMaxPool", steps(net, 2, 9, 11, 37), kernel_shape=[3, 3], pads=[1, 1, 1, 1], **MICROSOFT)
    assert assert_exact(net, y) == ["NhwcMaxPool"]


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("scales", [(2, 2), (0.5, 4), (1, 2)])
def test_resizing_by_powers_of_two_is_exact(net, mode, scales):
    y = net.op("Resize", image(net, 2, 19, 6, 7), None, np.float32([1, 1, *scales]), mode=mode)
    (assert_nearly_exact if mode == "cubic" else assert_exact)(net, y)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("shape", [(2, 3, 5, 37), (1, 1, 3, 700), (1, 1100, 2, 3)])
@pytest.mark.parametrize("factor", [2, 3, 4, 8])
@pytest.mark.parametrize("layout", [steps, image])
def test_resizing_between_pairs(net, mode, shape, factor, layout):
    y = net.op("Resize", net.dequantize(layout(net, *shape)), None, np.float32([1, 1, 2, factor]), mode=mode)
    assert_nearly_exact(net, net.quantize(y, 0.0371))


@pytest.mark.parametrize("transform", ["half_pixel", "align_corners"])
def test_linear_resizing_keeps_flat_regions(net, transform):
    flat = np.broadcast_to(np.arange(256).astype(net.dtype)[:, None, None], (1, 256, 5, 7)).copy()
    settings = {"mode": "linear", "coordinate_transformation_mode": transform}
    assert_exact(net, net.op("Resize", net.fed(flat), None, None, int64(1, 256, 13, 23), **settings))
    assert_nearly_exact(net, net.op("Resize", image(net, 1, 8, 11, 7), None, None, int64(1, 8, 37, 23), **settings))


@pytest.mark.parametrize("channels", [2, 3, 4, 5, 8, 15, 16, 40, 300])
@pytest.mark.parametrize("pixels", [3, 9, 16, 77, 9000])
def test_transposing_bytes(channels, pixels):
    for shape in ((2, channels, pixels), (2, pixels, channels)):
        assert_native_node("Transpose", whole(np.uint8, *shape), perm=[0, 2, 1], **EXACTLY)


@pytest.mark.parametrize("op_type", ["Add", "Mul"])
@pytest.mark.parametrize("shape", [(40,), (9, 40)])
def test_arithmetic_after_a_product(net, op_type, shape):
    weight = net.dequantize(whole(net.dtype, 16, 40), 2**-7)
    product = net.pair(net.op("MatMul", net.dequantize(steps(net, 9, 16), 2**-5), weight), 2**-3)
    assert_exact(net, net.quantize(net.op(op_type, product, net.dequantize(steps(net, *shape))), 0.3))


def test_channels_stay_last_between_convolutions(net):
    def conv(x, channels):
        return net.pair(net.op("Conv", x, net.weight(32, channels, 1, 1)))

    x = net.pair(gated(net, conv(net.pair(net.op("Transpose", net.input(1, 6, 6, 32), perm=FIRST)), 32)), 0.03)
    x = net.pair(net.op("Mul", x, net.pair(net.op("GlobalAveragePool", x), 0.01)), 0.02)
    small = net.pair(net.op("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2]), 0.02)
    large = net.pair(net.op("Resize", small, None, np.float32([1, 1, 2, 2]), mode="linear"), 0.02)
    x = net.pair(net.op("Pad", net.pair(net.op("Concat", x, large, axis=1)), int64(0, 0, 1, 1, 0, 0, 1, 1)))
    _, timings = profiled(open_session(net.model(net.op("Transpose", conv(x, 64), perm=LAST))), net.feeds)
    assert not any(timing.fallback or "Transpose" in timing.op_type for timing in timings)
    assert sum("QLinearConv" in timing.op_type for timing in timings) == 2
