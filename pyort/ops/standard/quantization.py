"""Linear quantization, and products of quantized matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument, InvalidGraph
from pyort.graph.dims import Shape, surely
from pyort.memory.element_types import FLOAT32, INT32, UINT8, DType, bits_of, dtype_of, is_integer, name_of
from pyort.ops.operands import Array, Floating, Integer, Numeric
from pyort.ops.registry import op
from pyort.ops.rules import Operand, fixed_type, require_equal, require_rank, resolve_axis, type_of_input
from pyort.ops.standard.casting import convert
from pyort.ops.standard.elementwise import require_broadcasts_to
from pyort.ops.standard.products import integer_product, matmul, product_shape


def saturate_to(steps: Array, zero_point: Array | None, dtype: DType, saturate: int = 1) -> Array:
    """Quantizes values that are already divided by their scale. NaN becomes the lowest integer."""
    offset = 0 if zero_point is None else zero_point.astype(FLOAT32)
    if not is_integer(dtype):  # subtracting keeps the sign of a zero
        return convert(np.asarray(steps - (0 - offset)), dtype, saturate=saturate)
    count = 2 ** bits_of(dtype)
    lowest = 0 if name_of(dtype).startswith("u") else -count // 2
    steps = steps.astype(np.float64) if count > 2**24 else steps
    return convert(np.asarray(np.fmin(np.fmax(np.rint(steps) + offset, lowest), lowest + count - 1)), dtype)


def quantize(x: Array, scale: Array, zero_point: Array | None, dtype: DType) -> Array:
    """With a scale and a zero point that broadcast against `x`."""
    return saturate_to(convert(x, FLOAT32) / convert(scale, FLOAT32), zero_point, dtype)


def less_zero_point(x: Array, zero_point: Array | None) -> Array:
    """The exact difference, in a signed type that numpy can compute in."""
    bits = bits_of(x.dtype)
    wide = np.dtype(
        FLOAT32 if not is_integer(x.dtype) else np.int16 if bits <= 8 else INT32 if bits <= 16 else np.int64
    )
    return x.astype(wide) if zero_point is None else x.astype(wide) - zero_point.astype(wide)


def dequantize(x: Array, scale: Array, zero_point: Array | None = None) -> Array:
    """To float32, with a scale and a zero point that broadcast against `x`."""
    return np.asarray(less_zero_point(x, zero_point).astype(FLOAT32) * convert(scale, FLOAT32))


def _check_parameter(parameter: Operand, x: Operand, axis: int, block_size: int, what: str) -> None:
    if block_size < 0:
        raise InvalidArgument(f"expected a block size of 0 or more, got {block_size}")
    if not surely(lambda: parameter.size != 1):
        return
    axis = resolve_axis(axis, x.ndim) if x.ndim != 1 else 0
    expected = [x.shape[axis]]
    if block_size:
        expected = [*x.shape[:axis], (x.shape[axis] + block_size - 1) // block_size, *x.shape[axis + 1 :]]
    require_rank(parameter, len(expected), what)
    for size, wanted in zip(parameter.shape, expected, strict=True):
        require_equal(size, wanted, f"the size of {what} and the number of slices or blocks that it applies to")


def spread(parameter: Array, x: Array, axis: int, block_size: int = 0) -> Array:
    """A scale or zero point for the whole tensor, for each slice or for each block, made to broadcast against `x`."""
    _check_parameter(parameter, x, axis, block_size, "a scale or zero point")
    if parameter.size == 1:
        return parameter.reshape(())
    axis = resolve_axis(axis, x.ndim) if x.ndim != 1 else 0
    if block_size:
        return parameter.take(np.arange(x.shape[axis]) // block_size, axis)
    return parameter.reshape(parameter.size, *[1] * (x.ndim - 1 - axis))


def _linear_shape(
    x: Operand, scale: Operand, zero_point: Operand | None = None, *, axis: int, block_size: int, **_: Any
) -> Shape:
    _check_parameter(scale, x, axis, block_size, "a scale")
    if zero_point is not None:
        _check_parameter(zero_point, x, axis, block_size, "a zero point")
    return x.shape


def _require_zero_point_type(zero_point: Operand | None, dtype: DType) -> None:
    if zero_point is not None and surely(lambda: zero_point.dtype != dtype):
        raise InvalidGraph(f"expected a zero point of type {name_of(dtype)}, got {name_of(zero_point.dtype)}")


def _quantized_type(
    x: Operand, scale: Operand, zero_point: Operand | None = None, *, output_dtype: int, **_: Any
) -> DType:
    dtype = dtype_of(output_dtype) if output_dtype else UINT8 if zero_point is None else zero_point.dtype
    _require_zero_point_type(zero_point, dtype)
    return dtype


@op("QuantizeLinear", since=23, dtype=_quantized_type, shape=_linear_shape)
def quantize_linear(
    x: Numeric,
    scale: Numeric,
    zero_point: Numeric | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
    precision: int = 0,
) -> Array:
    dtype = _quantized_type(x, scale, zero_point, output_dtype=output_dtype)
    division = dtype_of(precision) if precision else scale.dtype
    if is_integer(division) or bits_of(division) < 16:  # no quotient can be held in these
        division = np.dtype(np.float64) if is_integer(division) else FLOAT32
    steps = np.asarray(convert(x, division) / spread(convert(scale, division), x, axis, block_size))
    offset = None if zero_point is None else spread(zero_point, x, axis, block_size)
    return saturate_to(steps.astype(FLOAT32) if steps.itemsize < 4 else steps, offset, dtype, saturate)


@op("QuantizeLinear", since=10, dtype=_quantized_type, shape=_linear_shape)
def quantize_linear_in_float32(
    x: Numeric,
    scale: Numeric,
    zero_point: Numeric | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
) -> Array:
    """Before opset 23 the precision of the division is left open, and this is ONNX Runtime's choice."""
    scale = convert(scale, FLOAT32)
    return quantize_linear(
        x, scale, zero_point, axis=axis, block_size=block_size, output_dtype=output_dtype, saturate=saturate
    )


def _dequantized_type(
    x: Operand, scale: Operand, zero_point: Operand | None = None, *, output_dtype: int, **_: Any
) -> DType:
    if surely(lambda: x.dtype is not None):
        _require_zero_point_type(zero_point, x.dtype)
    return dtype_of(output_dtype) if output_dtype else scale.dtype if bits_of(scale.dtype) > 8 else FLOAT32


@op("DequantizeLinear", since=10, dtype=_dequantized_type, shape=_linear_shape)
def dequantize_linear(
    x: Numeric,
    scale: Floating,
    zero_point: Numeric | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Array:
    dtype = _dequantized_type(x, scale, zero_point, output_dtype=output_dtype)
    offset = None if zero_point is None else spread(zero_point, x, axis, block_size)
    return convert(dequantize(x, spread(scale, x, axis, block_size), offset), dtype)


@op(
    "DynamicQuantizeLinear",
    since=11,
    dtype=lambda x: [UINT8, FLOAT32, UINT8],
    shape=lambda x: [x.shape, (), ()],
)
def dynamic_quantize_linear(x: Floating) -> tuple[Array, Array, Array]:
    x = convert(x, FLOAT32)
    lowest, highest = np.fmin.reduce(x, None, initial=0), np.fmax.reduce(x, None, initial=0)
    scale = np.array(1 if lowest == highest else (highest - lowest) / FLOAT32.type(255), FLOAT32)
    zero_point = saturate_to(-lowest / scale, None, UINT8)
    return quantize(x, scale, zero_point, UINT8), scale, zero_point


def _factor_parameter_shape(parameter: Operand, factor: Operand, *, by_row: bool) -> Shape:
    """A scale or zero point holds for the whole factor, for each row of the left one, or each column of the right."""
    if not surely(lambda: parameter.size != 1):
        return ()
    shape = (*parameter.shape, 1) if by_row and parameter.ndim == 1 else parameter.shape
    target = [*factor.shape]
    if target:
        target[-1 if by_row or factor.ndim == 1 else -2] = 1
    require_broadcasts_to(shape, tuple(target), "a scale or zero point")
    return shape


def for_factor(parameter: Array, factor: Array, *, by_row: bool) -> Array:
    """A matrix's scale or zero point, made to broadcast against the matrix."""
    return parameter.reshape(_factor_parameter_shape(parameter, factor, by_row=by_row))


def _centered_factor(factor: Array, zero_point: Array | None, *, by_row: bool) -> Array:
    return less_zero_point(factor, None if zero_point is None else for_factor(zero_point, factor, by_row=by_row))


def _integer_product_shape(
    a: Operand, b: Operand, a_parameter: Operand | None = None, b_parameter: Operand | None = None
) -> Shape:
    for parameter, factor, by_row in ((a_parameter, a, True), (b_parameter, b, False)):
        if parameter is not None:
            _factor_parameter_shape(parameter, factor, by_row=by_row)
    return product_shape(a, b)


@op("MatMulInteger", since=10, dtype=fixed_type(INT32), shape=_integer_product_shape)
def matmul_integer(
    a: Integer, b: Integer, a_zero_point: Integer | None = None, b_zero_point: Integer | None = None
) -> Array:
    product_shape(a, b)
    a, b = _centered_factor(a, a_zero_point, by_row=True), _centered_factor(b, b_zero_point, by_row=False)
    return integer_product(a, b).astype(INT32)


def _quantized_product_shape(*operands: Operand) -> Shape:
    a, a_scale, a_zero_point, b, b_scale, b_zero_point, y_scale, y_zero_point = operands
    _integer_product_shape(a, b, a_scale, b_scale)
    shape = _integer_product_shape(a, b, a_zero_point, b_zero_point)
    for parameter in (y_scale, y_zero_point):
        if surely(lambda: parameter.size != 1):
            require_broadcasts_to(parameter.shape, shape, "the output's scale or zero point")
    return shape


@op("QLinearMatMul", since=10, dtype=type_of_input("y_zero_point"), shape=_quantized_product_shape)
def quantized_matmul(
    a: Numeric,
    a_scale: Floating,
    a_zero_point: Numeric,
    b: Numeric,
    b_scale: Floating,
    b_zero_point: Numeric,
    y_scale: Floating,
    y_zero_point: Numeric,
) -> Array:
    _quantized_product_shape(a, a_scale, a_zero_point, b, b_scale, b_zero_point, y_scale, y_zero_point)
    left, right = _centered_factor(a, a_zero_point, by_row=True), _centered_factor(b, b_zero_point, by_row=False)
    if is_integer(a.dtype) and is_integer(b.dtype):
        product = integer_product(left, right)
    else:
        product = matmul(left.astype(FLOAT32), right.astype(FLOAT32))
    a_scale, b_scale = for_factor(a_scale, a, by_row=True), for_factor(b_scale, b, by_row=False)
    # The product with a vector lacks the vector's axis, and so must the other factor's scale.
    a_scale = a_scale[..., 0] if b.ndim == 1 and a_scale.ndim else a_scale
    b_scale = b_scale[..., 0, :] if a.ndim == 1 and b_scale.ndim > 1 else b_scale
    y_scale, y_zero_point = (p.reshape(()) if p.size == 1 else p for p in (y_scale, y_zero_point))
    multiplier = convert(a_scale, FLOAT32) * convert(b_scale, FLOAT32) / convert(y_scale, FLOAT32)
    return saturate_to(product.astype(FLOAT32) * multiplier, y_zero_point, y_zero_point.dtype)
