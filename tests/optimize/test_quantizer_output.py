"""What ONNX Runtime's quantizers write runs on integers, and gives ONNX Runtime's results."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static

from support.engine import int64
from support.models import open_session, run_all, run_on_onnxruntime
from support.quantized import Net, nodes_of


class Samples(CalibrationDataReader):
    def __init__(self, feeds):
        self._feeds = iter([feeds])

    def get_next(self):
        return next(self._feeds, None)


def image_model():
    """Gives a little of each kind of convolutional network, and its feeds."""
    net = Net(opset=17)

    def weight(*shape):
        return np.float32(net.random.standard_normal(shape) / np.sqrt(np.prod(shape[1:])))

    def conv(x, *shape, **attributes):
        return net.op("Conv", x, weight(*shape), weight(shape[0]) / 4, pads=[shape[2] // 2] * 4, **attributes)

    stem = net.op("Relu", conv(net.input(2, 3, 16, 16), 16, 3, 3, 3))
    x = net.op("MaxPool", stem, kernel_shape=[2, 2], strides=[2, 2])
    wide = net.op("Clip", conv(x, 16, 1, 3, 3, group=16), np.float32(0), np.float32(6))
    gate = net.op("Sigmoid", conv(net.op("GlobalAveragePool", wide), 16, 16, 1, 1))
    x = net.op("Add", x, conv(net.op("Mul", wide, gate), 16, 8, 1, 1, group=2))
    x = net.op("Concat", net.op("Resize", net.op("LeakyRelu", x), None, np.float32([1, 1, 2, 2])), stem, axis=1)
    x = net.op("AveragePool", x, kernel_shape=[4, 4], strides=[4, 4])
    x = net.op("MatMul", net.op("Transpose", net.op("Reshape", x, int64(0, 32, -1)), perm=[0, 2, 1]), weight(8, 32).T)
    y = net.op("Gemm", net.op("Flatten", x), weight(100, 128), weight(100), transB=1)
    return onnx.shape_inference.infer_shapes(net.model(y)), net.feeds


@pytest.mark.parametrize("quant_format", [QuantFormat.QDQ, QuantFormat.QOperator])
@pytest.mark.parametrize("activation_type", [QuantType.QInt8, QuantType.QUInt8])
@pytest.mark.parametrize(
    "options",
    [{}, {"per_channel": True}, {"extra_options": {"ActivationSymmetric": True, "AddQDQPairToWeight": True}}],
    ids=["by tensor", "by channel", "symmetric"],
)
def test_a_statically_quantized_network(quant_format, activation_type, options, tmp_path):
    (original, feeds), path = image_model(), tmp_path / "quantized.onnx"
    settings = {"quant_format": quant_format, "activation_type": activation_type, "reduce_range": True}
    onnx.save(original, path)
    quantize_static(path, path, Samples(feeds), **settings, **options)
    model = onnx.load(path)
    session = open_session(model)
    nodes = nodes_of(session)
    assert not {"Conv", "MatMul", "Gemm"} & {node.op_type for node in nodes}
    assert np.int8 not in [value.fact.dtype for node in nodes for value in node.writes()]
    (actual,), (expected,) = run_all(session, feeds), run_on_onnxruntime(model, feeds)
    (real,) = run_on_onnxruntime(original, feeds)
    # One step of rounding in an early layer reaches many outputs, but by far less than quantizing does.
    assert abs(actual - expected).mean() < 0.5 * abs(expected - real).mean()
