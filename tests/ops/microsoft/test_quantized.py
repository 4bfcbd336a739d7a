import numpy as np
import pytest

from pyort.base.errors import OrtError
from support.microsoft import Draw, agrees, run
from support.models import assert_same, node_model, run_model, run_on_onnxruntime, tensor_info

pytestmark = pytest.mark.parametrize("dtype", [np.uint8, np.int8])


def parameters(draw, dtype, *shape):
    return draw.scales(*shape), (draw.integers(-20, 20, *shape) + (128 if dtype == np.uint8 else 0)).astype(dtype)


def quantized(draw, dtype, *shape):
    return draw.octets(*shape, dtype=dtype), *parameters(draw, dtype)


def weights(draw, dtype, *shape):
    """Of 7 bits, since with more, ONNX Runtime's sums saturate on some processors."""
    return (draw.integers(-64, 64, *shape) + (64 if dtype == np.uint8 else 0)).astype(dtype)


def agrees_but_for_ties(name, *inputs, **attributes):
    model, feeds = node_model(name, inputs, domain="com.microsoft", **attributes)
    (ours,) = run_model(model, feeds)
    model.graph.output[0].CopyFrom(tensor_info("y0", ours.dtype))
    (theirs,) = run_on_onnxruntime(model, feeds)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    steps_apart = np.abs(ours.astype(int) - theirs)
    assert steps_apart.max() <= 1
    assert steps_apart.sum() <= 1 + ours.size // 50


@pytest.mark.parametrize("name", ["QLinearAdd", "QLinearMul"])
@pytest.mark.parametrize("shape", [(3, 4, 5), (4, 1), ()])
def test_binary(name, shape, dtype):
    draw = Draw()
    a, b, y = quantized(draw, dtype, 3, 4, 5), quantized(draw, dtype, *shape), parameters(draw, dtype)
    agrees_but_for_ties(name, *a, *b, *y)
    assert_same(run(name, *b[:2], None, *a, y[0]), run(name, *b[:2], dtype(0), *a, y[0], dtype(0)))


def test_unary(dtype):
    draw = Draw()
    x, y = (np.arange(256).astype(dtype), *parameters(draw, dtype)), parameters(draw, dtype)
    agrees_but_for_ties("QLinearSigmoid", *x, y[0] / 4, y[1])
    agrees_but_for_ties("QLinearLeakyRelu", *x, *y, alpha=0.3)
    agrees_but_for_ties("QLinearLeakyRelu", *x[:2], None, *y)


@pytest.mark.parametrize("opset", [12, 13])
@pytest.mark.parametrize("axis", [1, -1])
def test_softmax(opset, axis, dtype):
    inputs = *quantized(Draw(), dtype, 3, 4, 5), np.float32(1 / 256), dtype(np.iinfo(dtype).min)
    model, feeds = node_model("QLinearSoftmax", inputs, domain="com.microsoft", axis=axis)
    model.graph.node[0].attribute.add(name="opset", type="INT", i=opset)
    np.testing.assert_allclose(run_model(model, feeds)[0], run_on_onnxruntime(model, feeds)[0].astype(int), atol=1)


def test_where_and_concat(dtype):
    draw = Draw()
    a, b, y = quantized(draw, dtype, 3, 4), quantized(draw, dtype, 1, 4), parameters(draw, dtype)
    agrees_but_for_ties("QLinearWhere", draw.floats(2, 3, 1) > 0, *a, *b, *y)
    agrees_but_for_ties("QLinearConcat", *y, *a, *b, a[0], *y, axis=-2)


def test_reduce_mean(dtype):
    x = np.array([[1, 2, 6], [10, 20, 60]], dtype)
    y = run("QLinearReduceMean", x, np.float32(2), dtype(1), np.float32(0.5), dtype(3), axes=[-1], keepdims=0)
    assert_same(y, np.array([11, 119], dtype))


@pytest.mark.parametrize("seed", range(10))
def test_pools(seed, dtype):
    draw = Draw(seed)
    x, y = quantized(draw, dtype, 2, 7, 6, 5), parameters(draw, dtype)
    window = {"kernel_shape": [3, 2], "strides": draw.maybe([2, 1]), "ceil_mode": draw.choice(0, 1)}
    window |= draw.choice({}, {"pads": [1, 0, 1, 1]}, {"auto_pad": "SAME_UPPER"})
    layout = {"channels_last": draw.choice(0, 1)}
    padding = 0 if window["ceil_mode"] else draw.choice(0, 1)
    agrees_but_for_ties("QLinearAveragePool", *x, *y, count_include_pad=padding, **window, **layout)
    agrees_but_for_ties("QLinearGlobalAveragePool", *x, *y, **layout)
    agrees("NhwcMaxPool", x[0], **window)
    agrees("NhwcMaxPool", x[0], kernel_shape=[2, 2], dilations=[3, 2])


@pytest.mark.parametrize("channels_last", [0, 1])
def test_conv(channels_last, dtype):
    draw = Draw()
    filters = weights(draw, np.int8, 6, 2, 3, 2), draw.scales(6) / 8, np.int8(0)
    inputs = *quantized(draw, dtype, 2, 4, 5, 4), *filters, *parameters(draw, dtype), draw.integers(-999, 999, 6)
    agrees_but_for_ties("QLinearConv", *inputs, group=2, pads=[1, 0, 1, 1], channels_last=channels_last)
    for geometry in ({"strides": [2, 1], "auto_pad": "SAME_LOWER"}, {"dilations": [1, 2], "kernel_shape": [3, 2]}):
        agrees_but_for_ties("QLinearConv", *inputs, group=2, channels_last=channels_last, **geometry)


def weight_parameters(draw, dtype, *shape):
    return draw.scales(*shape) / 8, weights(draw, dtype, *shape)


@pytest.mark.parametrize("seed", range(10))
def test_gemm(seed, dtype):
    draw = Draw(seed)
    flags = {"transA": draw.choice(0, 1), "transB": draw.choice(0, 1), "alpha": draw.maybe(0.5)}
    a = quantized(draw, draw.choice(np.uint8, dtype), *(3, 8)[:: -1 if flags["transA"] else 1])
    b = (
        weights(draw, dtype, *(8, 5)[:: -1 if flags["transB"] else 1]),
        *weight_parameters(draw, dtype, *draw.choice((), (5,))),
    )
    c = draw.maybe(draw.integers(-999, 999, *draw.choice((5,), (3, 1), (3, 5))))
    agrees("QGemm", *a, *b, c, **flags)
    agrees_but_for_ties("QGemm", *a, *b, c, *parameters(draw, a[0].dtype), **flags)


@pytest.mark.parametrize("seed", range(10))
def test_products_in_floating_point(seed, dtype):
    draw = Draw(seed)
    batch = draw.choice((), (), (2,))
    b = weights(draw, dtype, *batch, 8, 5)
    b_scale, b_zero = weight_parameters(draw, dtype, *draw.choice((), (1,), (2, 1, 5) if batch else (5,)))
    b_zero, bias = draw.maybe(b_zero), draw.maybe(draw.floats(5))
    a, a_scale, a_zero = quantized(draw, np.uint8, 2, 3, 8)
    agrees("MatMulIntegerToFloat", a, b, a_scale, b_scale, draw.maybe(a_zero), b_zero, bias)
    agrees("DynamicQuantizeMatMul", draw.floats(2, 3, 8), b, b_scale, b_zero, bias)


@pytest.mark.parametrize("seed", range(8))
def test_attention(seed, dtype):
    draw = Draw(seed)
    x, x_scale, x_zero = quantized(draw, np.uint8, 2, 3, 8)
    scale, zero = weight_parameters(draw, dtype, *draw.choice((), (24,)))
    past = draw.maybe(draw.floats(2, 2, 2, 4, 4))
    inputs = x, weights(draw, dtype, 8, 24), draw.floats(24), x_scale, scale, draw.maybe(np.int32([3, 2])), x_zero, zero
    options = {"unidirectional": draw.choice(0, 1), "scale": draw.maybe(0.3), "mask_filter_value": draw.maybe(-2.0)}
    agrees("QAttention", *inputs, past, outputs=2, num_heads=2, atol=1e-4, **options)


@pytest.mark.parametrize("seed", range(20))
def test_lstm(seed, dtype):
    draw = Draw(seed)
    direction = draw.choice("forward", "reverse", "bidirectional")
    sides, lengths = 1 + (direction == "bidirectional"), draw.choice(None, None, np.int32([4, 2]))
    shape = draw.choice((sides,), (sides, 12))
    custom = {"activations": ["HardSigmoid", "Tanh", "Tanh"] * sides}
    custom |= {"activation_alpha": [0.3] * sides, "activation_beta": [0.4] * sides}
    zero = np.full(shape, 64 if dtype == np.uint8 else 0, dtype)
    agrees(
        "DynamicQuantizeLSTM",
        *(draw.floats(4, 2, 5), weights(draw, dtype, sides, 5, 12), weights(draw, dtype, sides, 3, 12)),
        *(draw.maybe(draw.floats(sides, 24)), lengths, *draw.floats(2, sides, 2, 3), draw.maybe(draw.floats(sides, 9))),
        *(draw.scales(*shape) / 4, zero, draw.scales(*shape) / 4, zero),
        outputs=3,
        direction=direction,
        hidden_size=3,
        **draw.choice({}, {"clip": 0.5}, {"input_forget": 1}, custom),
        atol=1e-4 if lengths is None else 1e-2,  # there, sequences that have ended still affect the scale
    )


def test_quantize_and_dequantize(dtype):
    draw = Draw()
    for kind in (dtype, np.dtype(f"{np.dtype(dtype).kind}2")):
        for shape, axis in (((), None), ((4,), -1), ((3,), 1)):
            scale, zero = parameters(draw, dtype, *shape)
            agrees("QuantizeLinear", draw.floats(2, 3, 4) * 3, scale, zero.astype(kind), axis=axis)
            agrees("DequantizeLinear", draw.octets(2, 3, 4).astype(kind), scale, zero.astype(kind), axis=axis)


def test_a_scale_must_be_one_number(dtype):
    x, scale, zero = quantized(Draw(), dtype, 2)
    with pytest.raises(OrtError, match=r"expected one element in a scale or zero point, got the shape \[2\]"):
        run("QLinearSigmoid", x, Draw().scales(2), zero, scale)
