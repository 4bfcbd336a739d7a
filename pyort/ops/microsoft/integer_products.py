"""Products of 8-bit matrices with the scaling that follows them, as ONNX Runtime's quantizers write them."""

from __future__ import annotations

from typing import Any

from pyort.graph.dims import Shape, surely
from pyort.graph.facts import Fact
from pyort.memory.element_types import FLOAT32, DType
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.microsoft.attention import MASK_FILTER_VALUE, attend_projected, projected_attention_shapes
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import OnInputs, Operand, type_of_input
from pyort.ops.standard.attention_core import require_broadcast
from pyort.ops.standard.elementwise import require_one_element
from pyort.ops.standard.products import gemm_shape, product_shape
from pyort.ops.standard.quantization import dynamic_quantize_linear, for_factor, matmul_integer, saturate_to


def _scaled_product_shape(a: Operand, b: Operand, bias: Operand | None, *parameters: Operand | None) -> Shape:
    """`parameters` are the scales and zero points, each of which has one value, or one for each row or column."""
    shape = product_shape(a, b)
    require_broadcast(bias, shape, "the bias")
    for parameter in parameters:
        if parameter is not None and surely(lambda: parameter.size != 1):
            require_broadcast(parameter, (*shape[:-2], 1, *shape[-1:]), "B's scale or zero point")
    return shape


def _integer_to_float_shape(
    a: Operand,
    b: Operand,
    a_scale: Operand,
    b_scale: Operand,
    a_zero: Operand | None = None,
    b_zero: Operand | None = None,
    bias: Operand | None = None,
) -> Shape:
    return _scaled_product_shape(a, b, bias, b_zero)


@op("MatMulIntegerToFloat", domain=MICROSOFT, shape=_integer_to_float_shape, dtype=type_of_input("a_scale"), widen=True)
def matmul_integer_to_float(
    a: Integer,
    b: Integer,
    a_scale: Floating,
    b_scale: Floating,
    a_zero: Integer | None = None,
    b_zero: Integer | None = None,
    bias: Floating | None = None,
) -> Array:
    shape = _scaled_product_shape(a, b, bias, b_zero)
    # The optimizer takes the scales from a Mul, so they come in either order, shaped to broadcast over the product.
    scales = [scale.reshape(()) if scale.size == 1 else scale for scale in (a_scale, b_scale)]
    for scale in scales:
        require_broadcast(scale, shape, "a scale")
    y = matmul_integer(a, b, a_zero, b_zero).astype(FLOAT32) * (scales[0] * scales[1])
    return y if bias is None else y + bias


def _dynamic_product_shape(
    a: Operand, b: Operand, b_scale: Operand, b_zero: Operand | None = None, bias: Operand | None = None
) -> Shape:
    return _scaled_product_shape(a, b, bias, b_scale, b_zero)


@op("DynamicQuantizeMatMul", domain=MICROSOFT, shape=_dynamic_product_shape)
def dynamic_quantize_matmul(
    a: Floating, b: Integer, b_scale: Floating, b_zero: Integer | None = None, bias: Floating | None = None
) -> Array:
    a, a_scale, a_zero = dynamic_quantize_linear(a)
    return matmul_integer_to_float(a, b, a_scale, for_factor(b_scale, b, by_row=False), a_zero, b_zero, bias)


def _filled(operands: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    return operands + (None,) * (count - len(operands))


def _quantized_gemm_shape(*operands: Any, transA: int, transB: int, **_: Any) -> Shape:
    a, a_scale, a_zero, b, b_scale, b_zero, c, y_scale, y_zero = _filled(operands, 9)
    shape = gemm_shape(a, b, c, transA=transA, transB=transB)
    for parameter in (a_scale, a_zero, y_scale, y_zero):
        require_one_element(parameter, "the scales and zero points of A and Y")
    for parameter in (b_scale, b_zero):
        require_broadcast(parameter, (1, shape[1]), "B's scale or zero point")
    return shape


def _quantized_gemm_type(y_scale: Fact | None, y_zero: Fact | None, **_: Any) -> DType:
    return y_zero.dtype if y_zero else FLOAT32


@op("QGemm", domain=MICROSOFT, shape=_quantized_gemm_shape, dtype=OnInputs(("y_scale", "y_zero"), _quantized_gemm_type))
def quantized_gemm(
    a: Integer,
    a_scale: Floating,
    a_zero: Integer,
    b: Integer,
    b_scale: Floating,
    b_zero: Integer,
    c: Integer | None = None,
    y_scale: Floating | None = None,
    y_zero: Integer | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    _quantized_gemm_shape(a, a_scale, a_zero, b, b_scale, b_zero, c, y_scale, y_zero, transA=transA, transB=transB)
    sums = matmul_integer(a.T if transA else a, b.T if transB else b, a_zero, b_zero)
    sums, scale = (sums if c is None else sums + c).astype(FLOAT32), alpha * a_scale.reshape(()) * b_scale
    steps = sums * (scale if y_scale is None else scale / y_scale.reshape(()))
    return steps if y_zero is None else saturate_to(steps, y_zero.reshape(()), y_zero.dtype)


def _quantized_attention_shapes(*operands: Any, **attributes: Any) -> list[Shape]:
    x, weights, bias, _x_scale, _weight_scale, mask, _x_zero, _weight_zero, past = _filled(operands, 9)
    return projected_attention_shapes(x, weights, bias, mask, past, **attributes)


@op("QAttention", domain=MICROSOFT, shape=_quantized_attention_shapes, dtype=type_of_input("bias"), widen=True)
def quantized_attention(
    x: Integer,
    weights: Integer,
    bias: Floating,
    x_scale: Floating,
    weight_scale: Floating,
    mask: Integer | None = None,
    x_zero: Integer | None = None,
    weight_zero: Integer | None = None,
    past: Floating | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = MASK_FILTER_VALUE,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
    output_count: int,
) -> tuple[Array, ...]:
    flags: dict[str, Any] = {"do_rotary": do_rotary, "past_present_share_buffer": past_present_share_buffer}
    projected_attention_shapes(x, weights, bias, mask, past, num_heads=num_heads, **flags)
    projected = matmul_integer_to_float(x, weights, x_scale, weight_scale, x_zero, weight_zero, bias)
    options: dict[str, Any] = {"unidirectional": unidirectional, "scale": scale, "mask_filter_value": mask_filter_value}
    return attend_projected(projected, mask, past, num_heads=num_heads, output_count=output_count, **options)
