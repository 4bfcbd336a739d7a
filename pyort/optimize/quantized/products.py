"""Makes integer operators of the convolutions and matrix products whose two factors are dequantized."""

from __future__ import annotations

import numpy as np

from pyort.graph.ir import Node, Value
from pyort.memory.element_types import FLOAT32, FLOAT64, INT32, Array, code_of
from pyort.ops.microsoft import MICROSOFT
from pyort.optimize.matcher import Op, Pattern, Unsuited, computed, rewrite
from pyort.optimize.quantized.forms import STANDARD, Dequantized, Quantized, in_bytes, quantized_by, real_constant

_LARGEST_BIAS = 2**30  # This leaves the other half of int32 to the sum.
# A quantized bias is rescaled only if rounding it again moves a result by less than this share of a step.
_NEGLIGIBLE = 2.0**-8

_NOT_PLAIN = Unsuited("an activation has more than one scale, or other types than 8 bits and float32")
_NOT_BY_CHANNEL = Unsuited("its weight is not a constant of at most 8 bits with one scale for each output channel")
_ODD_BIAS = Unsuited("its bias is not a constant that the integer sum can start from")


def _product(op_type: str) -> Pattern:
    return Op(op_type, Dequantized("x"), Dequantized("weight"), name="product")


def _requantized(op_type: str) -> Pattern:
    return Op("QuantizeLinear", _product(op_type), name="quantizer")


def _obstacle(product: Node, x: Quantized, weight: Quantized, channel_axis: int) -> Unsuited | None:
    """Says why an integer kernel can't take these factors."""
    if not x.is_plain or weight.scale.dtype != FLOAT32 or product.writes()[0].fact.known_dtype is None:
        return _NOT_PLAIN
    is_matrix_or_filter = product.op_type == "Conv" or len(weight.steps.fact.known_shape or ()) == 2
    return None if weight.is_weight(channel_axis) and is_matrix_or_filter else _NOT_BY_CHANNEL


def _bias_of(product: Node) -> Value | None:
    return product.inputs[2] if len(product.inputs) > 2 else None


def _integer_bias(bias: Value, unit: Array, y: Quantized, channels: int, factor: float = 1.0) -> Value | None:
    """Gives `factor` times a bias as a row of int32, in the unit of the integer sum.

    ONNX Runtime rounds a float bias in the same way.
    """
    real = real_constant(bias)
    if real is None or real.shape not in ((), (1,), (1, 1), (channels,), (1, channels)):
        return None
    exact = real.reshape(-1).astype(FLOAT64) * factor / unit
    steps = np.rint(exact)
    is_faithful = bias.constant is not None or (abs((steps - exact) * unit) <= _NEGLIGIBLE * y.scale).all()
    if not is_faithful or not (abs(steps) <= _LARGEST_BIAS).all():
        return None
    return Value(bias.name, np.broadcast_to(steps, (channels,)).astype(INT32))


@rewrite(_requantized("Conv"))
def quantized_convolution(x: Quantized, weight: Quantized, product: Node, quantizer: Node) -> Node | Unsuited:
    y, bias = quantized_by(quantizer), _bias_of(product)
    if y is None:
        return _NOT_PLAIN
    if obstacle := _obstacle(product, x, weight, 0):
        return obstacle
    start = bias and _integer_bias(bias, x.scale * weight.scale, y, len(weight.steps.fact.content))
    if bias and not start:
        return _ODD_BIAS
    inputs = [*x.operands(), *in_bytes(weight).operands(), *y.parameters(), start]
    return Node("QLinearConv", inputs, [], dict(product.attributes), name=product.name, **STANDARD)


@rewrite(_product("Conv"), dtype=FLOAT32)
def integer_convolution(x: Quantized, weight: Quantized, product: Node) -> Node | Unsuited:
    """Gives a convolution whose result stays real. Its scale, its bias and what follows fuse into its epilogue."""
    if obstacle := _obstacle(product, x, weight, 0):
        return obstacle
    bias, by_channel = _bias_of(product), (-1, *[1] * (weight.steps.fact.ndim - 2))
    (steps, _, zero), (filters, _, filter_zero) = x.operands(), in_bytes(weight).operands()
    inputs = [steps, filters, zero, filter_zero]
    sums = computed(Node("ConvInteger", inputs, [], dict(product.attributes), name=product.name, **STANDARD))
    real = computed(Node("Cast", [sums], [], {"to": code_of(FLOAT32)}, **STANDARD))
    scaled = Node("Mul", [real, Value("scale", np.reshape(x.scale * weight.scale, by_channel))], [], **STANDARD)
    if not bias:
        return scaled
    if bias.constant is not None:
        return Node("Add", [computed(scaled), Value(bias.name, bias.constant.reshape(by_channel))], [], **STANDARD)
    column = computed(Node("Reshape", [bias, Value("shape", np.array(by_channel, np.int64))], [], **STANDARD))
    return Node("Add", [computed(scaled), column], [], **STANDARD)


@rewrite(_requantized("MatMul"))
def quantized_product(x: Quantized, weight: Quantized, product: Node, quantizer: Node) -> Node | Unsuited:
    """The second factor may also be an activation, as in attention."""
    y = quantized_by(quantizer)
    if y is None:
        return _NOT_PLAIN
    if not (x.is_plain and weight.is_plain) and (obstacle := _obstacle(product, x, weight, 1)):
        return obstacle
    inputs = [*x.operands(), *in_bytes(weight).operands(), *y.parameters()]
    return Node("QLinearMatMul", inputs, [], name=product.name, **STANDARD)


@rewrite(_product("MatMul"), dtype=FLOAT32)
def integer_product(x: Quantized, weight: Quantized, product: Node) -> Node | Unsuited:
    """Gives a product whose result stays real."""
    if obstacle := _obstacle(product, x, weight, 1):
        return obstacle
    inputs = [value for pair in zip(x.operands(), in_bytes(weight).operands()) for value in pair]
    return Node("MatMulIntegerToFloat", inputs, [], domain=MICROSOFT)


def _integer_gemm(product: Node, x: Quantized, weight: Quantized, *others: Value | None) -> Node:
    attributes = {name: product.attributes[name] for name in ("alpha", "transA", "transB")}
    inputs = [*x.operands(), *in_bytes(weight).operands(), *others]
    return Node("QGemm", inputs, [], attributes, domain=MICROSOFT, name=product.name)


@rewrite(_requantized("Gemm"))
def quantized_gemm(x: Quantized, weight: Quantized, product: Node, quantizer: Node) -> Node | Unsuited:
    y, bias, axis = quantized_by(quantizer), _bias_of(product), 0 if product.attributes["transB"] else 1
    if y is None:
        return _NOT_PLAIN
    if obstacle := _obstacle(product, x, weight, axis):
        return obstacle
    unit = np.float32(product.attributes["alpha"]) * x.scale * weight.scale
    channels = weight.steps.fact.content.shape[axis]
    start = bias and _integer_bias(bias, unit, y, channels, product.attributes["beta"])
    return _ODD_BIAS if bias and not start else _integer_gemm(product, x, weight, start, *y.parameters())


@rewrite(_product("Gemm"), dtype=FLOAT32)
def integer_gemm(x: Quantized, weight: Quantized, product: Node) -> Node | Unsuited:
    """Gives a Gemm whose result stays real."""
    obstacle = _obstacle(product, x, weight, 0 if product.attributes["transB"] else 1)
    return obstacle or plus_bias_of(product, _integer_gemm(product, x, weight))


def times(value: Value, factor: float) -> Node:
    return Node("Mul", [value, Value("factor", np.array(factor, value.fact.dtype))], [], **STANDARD)


def plus_bias_of(gemm: Node, product: Node) -> Node:
    """Adds to a new product the third operand of the Gemm that it stands for."""
    bias, beta = _bias_of(gemm), gemm.attributes.get("beta")
    if not bias or not beta:
        return product
    return Node("Add", [computed(product), bias if beta == 1 else computed(times(bias, beta))], [], **STANDARD)


REQUANTIZING = (quantized_convolution, quantized_product, quantized_gemm)
GIVING_REALS = (integer_convolution, integer_product, integer_gemm)
