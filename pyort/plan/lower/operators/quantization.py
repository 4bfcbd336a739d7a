"""Quantizing and dequantizing, as steps of fused expressions."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, INT8, UINT8, DType
from pyort.ops.rules import resolve_axis
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import FusedExpression, apply, number_in
from pyort.plan.lower.operators.arithmetic import combine, multiply
from pyort.plan.lower.operators.byte_maps import Dequantized, Quantizable, with_byte_arithmetic
from pyort.plan.select.registry import Declined, lowering, require_float32, require_type

BYTES = (UINT8, INT8)


def _as_floats(plan: Builder, x: Term) -> Term:
    """Converts a scale or a zero point to float32, while planning if it is a constant."""
    if x.constant is not None and x.ndim <= 1:
        return plan.constant(x.constant.astype(FLOAT32))
    return x if x.dtype == FLOAT32 else apply(plan, lib.OP_COPY, x)


def _spread(plan: Builder, parameter: Term, x: Term, axis: int, block_size: int) -> Term:
    """Gives a scale or a zero point as float32, shaped to broadcast along the axis of `x`."""
    if parameter.size == 1:
        return plan.reshape(_as_floats(plan, parameter), ())
    if block_size:
        raise Declined("its kernel doesn't take blocks")
    trailing = x.ndim - 1 - resolve_axis(axis, x.ndim) if x.ndim != 1 else 0
    return plan.reshape(_as_floats(plan, parameter), (parameter.size, *[1] * trailing))


def _saturated(plan: Builder, steps: Term, zero: float, dtype: DType) -> Term:
    return apply(plan, lib.OP_QUANTIZE, steps, p=np.iinfo(dtype).min, q=zero, dtype=dtype)


def quantized(plan: Builder, steps: Term, zero: Term | None) -> Term:
    """Rounds, adds the zero point and saturates, to the type of the node's result."""
    require_type(BYTES, plan.results[0])
    number = number_in(zero) if zero else 0
    if zero and (number is None or zero.ndim > steps.ndim):
        steps, number = apply(plan, lib.OP_ADD, apply(plan, lib.OP_ROUND, steps), zero), 0
    return _saturated(plan, steps, number or 0, plan.results[0].dtype)


def unsigned(plan: Builder, x: Term) -> Term:
    """Shifts int8 to uint8 by adding 128. What is still to be quantized is quantized straight to that."""
    if x.dtype == UINT8:
        return x
    if x.constant is not None and x.size == 1:
        return plan.constant(np.asarray(x.constant.view(UINT8) ^ 0x80))
    if isinstance(x, FusedExpression) and not x.result and x.operation == lib.OP_QUANTIZE:
        return _saturated(plan, x.operands[0], x.q + 128, UINT8)
    return _saturated(plan, x, 128, UINT8)


@lowering("QuantizeLinear", cases="float to 8 bits, by tensor or by axis", elementwise=True)
def quantize(
    plan: Builder, x: Term, scale: Term, zero: Term | None = None, *, axis: int, block_size: int, **attributes: Any
) -> Term:
    require_float32(x, scale)
    require_type(BYTES, zero)
    if attributes.get("precision", 0) > 1:
        raise Declined("its kernel divides in float32")
    divisor, offset = number_in(scale), number_in(zero) if zero else 0
    if divisor is not None and offset is not None and isinstance(x, Quantizable) and not x.result:
        require_type(BYTES, plan.results[0])
        return x.quantized(plan, plan.results[0].dtype, scale=divisor, zero_point=int(offset))
    steps = combine(plan, lib.OP_DIV, x, _spread(plan, scale, x, axis, block_size))
    y = quantized(plan, steps, zero and _spread(plan, zero, x, axis, block_size))
    return y if divisor is None or offset is None else with_byte_arithmetic(plan, y, x, divisor)


@lowering("DequantizeLinear", cases="8 bits to float, by tensor or by axis", elementwise=True)
def dequantize(
    plan: Builder, x: Term, scale: Term, zero: Term | None = None, *, axis: int, block_size: int, **_: Any
) -> Term:
    require_type(BYTES, x)
    require_float32(scale, plan.results[0])
    factor, offset = number_in(scale), number_in(zero) if zero else 0
    if factor is not None and offset is not None:
        return Dequantized(plan, x, factor, offset)
    steps: Term = apply(plan, lib.OP_COPY, x)
    if zero:
        steps = combine(plan, lib.OP_SUB, steps, _spread(plan, zero, x, axis, block_size))
    return multiply(plan, steps, _spread(plan, scale, x, axis, block_size))


@lowering("DynamicQuantizeLinear")
def dynamic_quantize(plan: Builder, x: Term) -> tuple[Tensor, Tensor, Tensor]:
    require_float32(x)
    steps, scale, zero = plan.allocate(UINT8, x.shape, x.order), plan.allocate(FLOAT32, ()), plan.allocate(UINT8, ())
    plan.call("dynamic_quantize", x=plan.dense(x, x.order), out=steps, out_scale=scale, out_zero=zero, count=x.size)
    return steps, scale, zero
