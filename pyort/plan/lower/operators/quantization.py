"""Quantizing, and products of 8-bit matrices."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from pyort.graph.facts import Fact
from pyort.graph.ir import Node
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, INT8, INT32, UINT8
from pyort.ops.rules import resolve_axis
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder, Deferred
from pyort.plan.lower.fused import Producer, apply
from pyort.plan.lower.operators.arithmetic import add, combine, multiply
from pyort.plan.lower.operators.products import as_matrix
from pyort.plan.packing.layouts import IntegerPanels, Layout
from pyort.plan.select.registry import Choice, Declined, lowering, require_float32, require_type
from pyort.plan.target import Target

_BYTES = (UINT8, INT8)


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


def quantized(plan: Builder, steps: Term, zero: Term | None) -> Term:
    """Rounds, adds the zero point and saturates, to the type of the node's result."""
    require_type(_BYTES, plan.results[0])
    return apply(plan, lib.OP_COPY, add(plan, apply(plan, lib.OP_ROUND, steps), zero), dtype=plan.results[0].dtype)


@lowering("QuantizeLinear", cases="float to 8 bits, by tensor or by axis", elementwise=True)
def quantize(
    plan: Builder, x: Term, scale: Term, zero: Term | None = None, *, axis: int, block_size: int, **attributes: Any
) -> Term:
    require_float32(x, scale)
    require_type(_BYTES, zero)
    if attributes.get("precision", 0) > 1:
        raise Declined("its kernel divides in float32")
    steps = combine(plan, lib.OP_DIV, x, _spread(plan, scale, x, axis, block_size))
    return quantized(plan, steps, zero and _spread(plan, zero, x, axis, block_size))


@lowering("DequantizeLinear", cases="8 bits to float, by tensor or by axis", elementwise=True)
def dequantize(
    plan: Builder, x: Term, scale: Term, zero: Term | None = None, *, axis: int, block_size: int, **_: Any
) -> Term:
    require_type(_BYTES, x)
    require_float32(scale, plan.results[0])
    steps: Term = apply(plan, lib.OP_COPY, x)
    if zero:
        steps = combine(plan, lib.OP_SUB, steps, _spread(plan, zero, x, axis, block_size))
    return multiply(plan, steps, _spread(plan, scale, x, axis, block_size))


@lowering("DynamicQuantizeLinear")
def dynamic_quantize(plan: Builder, x: Term) -> tuple[Tensor, Tensor, Tensor]:
    require_float32(x)
    steps, scale, zero = plan.allocate(UINT8, x.shape), plan.allocate(FLOAT32, ()), plan.allocate(UINT8, ())
    plan.call("dynamic_quantize", x=plan.dense(x), out=steps, out_scale=scale, out_zero=zero, count=x.size)
    return steps, scale, zero


class IntegerProduct(Deferred):
    """The product of (a - a_zero) and (b - b_zero), as int32 or, with an epilogue, as float32."""

    def __init__(self, plan: Builder, a: Term, b: IntegerPanels, a_zero: Term | None, b_zero: Term | None) -> None:
        require_type(_BYTES, a)
        require_type((a.dtype,), a_zero)
        if (a_zero and a_zero.size != 1) or (b_zero and b_zero.constant is None):
            raise Declined("its kernel takes one zero point for the first factor, and constant ones for the second")
        super().__init__(INT32, (*a.shape[:-1], b.columns), tuple(range(a.ndim)), plan.node)
        if a.dtype == INT8:
            a, a_zero = _unsigned(plan, a), _unsigned(plan, a_zero or plan.constant(np.zeros((), INT8)))
        depth = -(-b.depth // 4) * 4  # The kernel reads four bytes at a time, and the extra weights are 0.
        rows = (
            plan.dense(a)
            if depth == b.depth
            else plan.write(a, plan.allocate(UINT8, (*a.shape[:-1], depth)).sliced(a.ndim - 1, 0, b.depth))
        )
        zeros = np.zeros(b.columns, INT32) - 128 * (b.dtype == UINT8)
        if b_zero:
            zeros += b_zero.content.reshape(-1)
        self._arguments = {
            "a": rows,
            "a_zero": a_zero and plan.tensor(a_zero),
            "column_sums": b.tensor(),
            "schedules": b.tensor().sliced(0, b.schedules_offset, 1),
            "panels": b.tensor().sliced(0, b.panels_offset, 1),
            "weight_zeros": plan.constant(zeros) if zeros.any() else None,
            "rows": prod(a.shape[:-1]),
            "columns": b.columns,
            "depth": b.depth,
            "a_stride": depth,
            "has_vnni": plan.kernels.has_vnni,
        }

    def accepts(self, out: Tensor) -> bool:
        return out.is_dense()

    def write(self, plan: Builder, out: Tensor) -> None:
        plan.call("integer_gemm", [self.node], out=out, result_stride=self.shape[-1], **self._arguments)

    def as_float32(self, plan: Builder) -> Producer:
        def emit(nodes: Sequence[Node], **result: Any) -> None:
            plan.call(
                "integer_gemm", list(dict.fromkeys([self.node, *nodes])), gives_float=1, **self._arguments, **result
            )

        return Producer(plan, self.shape, self.order, emit)


def _unsigned(plan: Builder, x: Term) -> Term:
    """Shifts int8 to uint8 by adding 128."""
    return apply(plan, lib.OP_AFFINE, x, p=1, q=128, dtype=UINT8)


def select_integers(target: Target, a: Fact, b: Fact, *_: Fact | None) -> Choice | None:
    """Packs the second factor, if it is a matrix of 8 bits."""
    return Choice({"b": Layout(IntegerPanels, as_matrix)}) if b.dtype in _BYTES and b.ndim == 2 else None


_CONSTANT_WEIGHTS: dict[str, Any] = {
    "cases": "8 bits, with a constant matrix as the second factor",
    "requires": "a prepacked matrix of 8 bits as the second factor",
}


@lowering("MatMulInteger", select=select_integers, **_CONSTANT_WEIGHTS)
def matmul_integer(
    plan: Builder, a: Term, b: IntegerPanels, a_zero: Term | None = None, b_zero: Term | None = None
) -> Term:
    return IntegerProduct(plan, a, b, a_zero, b_zero)


@lowering("MatMulIntegerToFloat", domain="com.microsoft", select=select_integers, **_CONSTANT_WEIGHTS)
def matmul_integer_to_float(
    plan: Builder,
    a: Term,
    b: IntegerPanels,
    a_scale: Term,
    b_scale: Term,
    a_zero: Term | None = None,
    b_zero: Term | None = None,
    bias: Term | None = None,
) -> Term:
    require_float32(a_scale, b_scale)
    if a_scale.size != 1 or b_scale.ndim > 1:
        raise Declined("its kernel takes one scale for the first factor, and one for each column of the second")
    scale = multiply(plan, plan.reshape(a_scale, ()), b_scale)
    return add(plan, multiply(plan, IntegerProduct(plan, a, b, a_zero, b_zero).as_float32(plan), scale), bias)


@lowering("DynamicQuantizeMatMul", domain="com.microsoft", select=select_integers, **_CONSTANT_WEIGHTS)
def dynamic_quantize_matmul(
    plan: Builder, a: Term, b: IntegerPanels, b_scale: Term, b_zero: Term | None = None, bias: Term | None = None
) -> Term:
    steps, a_scale, a_zero = dynamic_quantize(plan, a)
    return matmul_integer_to_float(plan, steps, b, a_scale, b_scale, a_zero, b_zero, bias)


@lowering(
    "QLinearMatMul",
    select=lambda target, a, a_scale, a_zero, b, *_: select_integers(target, a, b),
    **_CONSTANT_WEIGHTS,
)
def quantized_matmul(
    plan: Builder,
    a: Term,
    a_scale: Term,
    a_zero: Term,
    b: IntegerPanels,
    b_scale: Term,
    b_zero: Term,
    y_scale: Term,
    y_zero: Term,
) -> Term:
    """The integer product's epilogue rescales, rounds and saturates it."""
    scales = [scale.constant for scale in (a_scale, b_scale, y_scale)]
    require_float32(a_scale, b_scale, y_scale)
    if any(scale is None for scale in scales) or a_scale.size * y_scale.size * y_zero.size != 1 or b_scale.ndim > 1:
        raise Declined("its kernel takes constant scales, for whole tensors or for the columns of the second factor")
    multiplier = a_scale.content.reshape(()) * b_scale.content / y_scale.content.reshape(())
    product = IntegerProduct(plan, a, b, a_zero, b_zero).as_float32(plan)
    steps = multiply(plan, product, plan.constant(np.asarray(multiplier)))
    return quantized(plan, steps, plan.reshape(_as_floats(plan, y_zero), ()))
