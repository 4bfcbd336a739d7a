"""Quantizing and dequantizing, as steps of fused expressions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pyort.graph.ir import INTERNAL_DOMAIN
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT16, FLOAT32, INT8, INT32, INT64, UINT8, DType, dtype_of
from pyort.ops.rules import resolve_axis
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import FusedExpression, apply, host_of, number_in
from pyort.plan.lower.operators.arithmetic import affine, cast_to, clamp, combine, converted, multiply, number
from pyort.plan.lower.operators.byte_maps import Dequantized, Quantizable, with_byte_arithmetic
from pyort.plan.select.registry import Declined, lowering, require_float32, require_type

QUANTIZE_CASES, DEQUANTIZE_CASES = "float16 or float, to 8 or 16 bits", "8 to 32 bits, to float16 or float"
BYTES = (UINT8, INT8)
_CODES = (*BYTES, np.dtype(np.uint16), np.dtype(np.int16))
_REALS = (FLOAT32, FLOAT16)
_MOST_CONVERTED_AHEAD = 1 << 16  # Each plan keeps its own copy of these numbers.


def _as_floats(plan: Builder, x: Term) -> Term:
    """Converts a scale or a zero point to float32, while planning if it is a constant."""
    if x.dtype == FLOAT32:
        return x
    if x.constant is not None and x.size <= _MOST_CONVERTED_AHEAD:
        return plan.constant(x.constant.astype(FLOAT32))
    return apply(plan, lib.OP_COPY, x)


def _spread(plan: Builder, parameter: Term, x: Term, axis: int) -> Term:
    """Shapes a scale or a zero point for the whole tensor, or for each slice, to broadcast against `x`."""
    if parameter.size == 1:
        return plan.reshape(parameter, ())
    return plan.reshape(parameter, (parameter.size, *[1] * (x.ndim - 1 - axis)))


def _with_parameters(
    plan: Builder, function: Callable[..., Term], x: Term, scale: Term, zero: Term | None, axis: int, block_size: int
) -> Term:
    """Calls the function with the plan, `x`, and a scale and a zero point that broadcast against it."""
    if scale.size == 1 and (not zero or zero.size == 1):
        return function(plan, x, _spread(plan, scale, x, 0), zero and _spread(plan, zero, x, 0))
    axis = resolve_axis(axis, x.ndim) if x.ndim != 1 else 0
    if not block_size:
        return function(plan, x, _spread(plan, scale, x, axis), zero and _spread(plan, zero, x, axis))
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    blocks = (length + block_size - 1) // block_size
    split, is_whole = (*before, blocks, block_size, *after), length % block_size == 0

    def by_block(parameter: Term) -> Term:
        if parameter.size == 1:
            return plan.reshape(parameter, ())
        column = plan.reshape(parameter, (*before, blocks, 1, *after))
        if is_whole:
            return column
        return plan.reshape(column.broadcast_to(split), (*before, blocks * block_size, *after)).sliced(axis, 0, length)

    y = function(plan, plan.reshape(x, split) if is_whole else x, by_block(scale), zero and by_block(zero))
    return plan.reshape(y, x.shape)


def _saturated(plan: Builder, steps: Term, zero: float, dtype: DType) -> Term:
    return apply(plan, lib.OP_QUANTIZE, steps, p=np.iinfo(dtype).min, q=zero, dtype=dtype)


def quantized(plan: Builder, steps: Term, zero: Term | None) -> Term:
    """Rounds, adds the zero point and saturates, to the type of the node's result."""
    require_type(_CODES, plan.results[0])
    dtype, offset = plan.results[0].dtype, number_in(zero) if zero else 0
    if dtype in BYTES and offset is not None and not (zero and zero.ndim > steps.ndim):
        return _saturated(plan, steps, offset, dtype)
    limits = np.iinfo(dtype)
    # A producer can store the bytes of OP_QUANTIZE itself.
    if dtype in BYTES and zero and host_of(steps):
        return _saturated(plan, apply(plan, lib.OP_ADD, apply(plan, lib.OP_ROUND, steps), zero), 0, dtype)
    return apply(plan, lib.OP_SATURATE, steps, zero or number(plan, 0), p=limits.min, q=limits.max, dtype=dtype)


def unsigned(plan: Builder, x: Term) -> Term:
    """Shifts int8 to uint8 by adding 128. What is still to be quantized is quantized straight to that."""
    if x.dtype == UINT8:
        return x
    if x.constant is not None and x.size == 1:
        return plan.constant(np.asarray(x.constant.view(UINT8) ^ UINT8.type(0x80)))
    if isinstance(x, FusedExpression) and not x.result and x.operation == lib.OP_QUANTIZE:
        return _saturated(plan, x.operands[0], x.q + 128, UINT8)
    return _saturated(plan, x, 128, UINT8)


@lowering("QuantizeLinear", cases=QUANTIZE_CASES, elementwise=True)
def quantize(
    plan: Builder, x: Term, scale: Term, zero: Term | None = None, *, axis: int, block_size: int, **attributes: Any
) -> Term:
    """From opset 23 on, which has the attribute `precision`, the division may round to float16."""
    require_type(_REALS, x, scale)
    require_type(_CODES, zero)
    precision = attributes.get("precision")
    division = FLOAT32 if precision is None else dtype_of(precision) if precision else scale.dtype
    if division not in _REALS:
        raise Declined("its kernel divides in float16 or float")
    divisor, offset = number_in(scale), number_in(zero) if zero else 0
    is_plain = divisor is not None and offset is not None and division == FLOAT32 and plan.results[0].dtype in BYTES
    if is_plain and isinstance(x, Quantizable) and not x.result:
        return x.quantized(plan, plan.results[0].dtype, scale=divisor, zero_point=int(offset or 0))

    def rounded(real: Term) -> Term:
        return _as_floats(plan, real if division == FLOAT32 else cast_to(plan, real, FLOAT16))

    def in_steps(plan: Builder, x: Term, scale: Term, zero: Term | None) -> Term:
        steps = rounded(combine(plan, lib.OP_DIV, rounded(x), rounded(scale)))
        return quantized(plan, steps, zero and _as_floats(plan, zero))

    y = _with_parameters(plan, in_steps, x, scale, zero, axis, block_size)
    return with_byte_arithmetic(plan, y, x, divisor) if is_plain and divisor is not None else y


def _dequantized(plan: Builder, x: Term, scale: Term, zero: Term | None) -> Term:
    factor, offset = number_in(scale), number_in(zero) if zero else 0
    if zero and x.dtype == INT32 and offset != 0:  # The difference must be exact before it is rounded.
        x, zero, offset = combine(plan, lib.OP_SUB, converted(plan, x, INT64), converted(plan, zero, INT64)), None, 0
    if factor is None or offset is None:
        steps: Term = apply(plan, lib.OP_COPY, x)
        if zero and (zero.constant is None or zero.constant.any()):
            steps = combine(plan, lib.OP_SUB, steps, _as_floats(plan, zero))
        real = multiply(plan, steps, _as_floats(plan, scale))
    elif x.dtype in BYTES:
        real = Dequantized(plan, x, factor, offset)
    else:
        real = apply(plan, lib.OP_DEQUANTIZE, x, p=factor, q=offset)
    return cast_to(plan, real, plan.results[0].dtype)


@lowering("DequantizeLinear", cases=DEQUANTIZE_CASES, elementwise=True)
def dequantize(
    plan: Builder, x: Term, scale: Term, zero: Term | None = None, *, axis: int, block_size: int, **_: Any
) -> Term:
    require_type((*_CODES, INT32), x)
    require_type(_REALS, scale, plan.results[0])
    return _with_parameters(plan, _dequantized, x, scale, zero, axis, block_size)


@lowering("RoundTo", domain=INTERNAL_DOMAIN, elementwise=True, takes_empty=True)
def round_to(plan: Builder, x: Term, *, to: int) -> Term:
    """Gives the float32 numbers that come back from bfloat16, or from a saturating cast to 8 bits."""
    import ml_dtypes

    dtype = dtype_of(to)
    if dtype.itemsize == 2:
        return apply(plan, lib.OP_ROUND_TO_BFLOAT16, x)
    limits = ml_dtypes.finfo(dtype)
    bounded = clamp(plan, x, float(limits.min), float(limits.max))
    y = apply(plan, lib.OP_ROUND_TO_BITS, bounded, p=limits.nmant, q=float(limits.smallest_normal))
    return affine(plan, y, 1, 0.0) if dtype.name.endswith("uz") else y  # Those types have no negative zero.


@lowering("DynamicQuantizeLinear")
def dynamic_quantize(plan: Builder, x: Term) -> tuple[Tensor, Tensor, Tensor]:
    require_float32(x)
    steps, scale, zero = plan.allocate(UINT8, x.shape, x.order), plan.allocate(FLOAT32, ()), plan.allocate(UINT8, ())
    if x.size < 1:  # A run would skip the call, and leave the scale and the zero point unwritten.
        return steps, plan.constant(np.ones((), FLOAT32)), plan.constant(np.zeros((), UINT8))
    plan.call("dynamic_quantize", x=plan.dense(x, x.order), out=steps, out_scale=scale, out_zero=zero, count=x.size)
    return steps, scale, zero
