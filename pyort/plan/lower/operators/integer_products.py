"""Products of 8-bit matrices. Their sums are exact, and their epilogues scale them, and may quantize them again."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from pyort.graph.dims import Dim, Shape, identical
from pyort.graph.facts import Fact
from pyort.graph.ir import Node
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, INT32, UINT8
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.standard.products import product_shape
from pyort.plan.ir.terms import Order, Tensor, Term, is_one
from pyort.plan.lower.builder import Builder, Deferred
from pyort.plan.lower.fused import Producer, apply
from pyort.plan.lower.operators.arithmetic import add, affine, combine, multiply
from pyort.plan.lower.operators.products import (
    as_matrices,
    has_regular_batch,
    matrices_of,
    matrix_arguments,
    transposed,
    with_shortcut,
)
from pyort.plan.lower.operators.quantization import BYTES, dynamic_quantize, quantized, unsigned
from pyort.plan.packing.integers import IntegerPanels, IntegerStorage
from pyort.plan.packing.layouts import Layout
from pyort.plan.select.registry import Choice, Declined, lowering, require_float32, require_type
from pyort.plan.target import Target

_BY_SPANS = "int8 by spans"
_SPANNED_DEPTHS = range(64, lib.MOST_SPANNED_DEPTH + 1)
_LEAST_SPANNED_PANELS = 4  # Finding the spans takes about as long as one panel's product.
_SPANNED_BLOCK_BYTES = 160 << 10  # A block stays in the second-level cache.


class IntegerSums(Deferred):
    """The int32 result of a `gemm` with these arguments. As float32, it takes an epilogue.

    `around` names a kernel that takes them as its `product`, with its own.
    """

    def __init__(
        self,
        plan: Builder,
        shape: Shape,
        order: Order,
        arguments: dict[str, Any],
        column_axes: int = 1,
        around: tuple[str, dict[str, Any]] | None = None,
    ) -> None:
        super().__init__(INT32, shape, order, plan.node)

        self._nodes = [self.node]

        def emit(nodes: Sequence[Node], **result: Any) -> None:
            kernel, given = (
                (around[0], around[1] | {"product": arguments | result}) if around else ("gemm", arguments | result)
            )
            plan.call(kernel, list(dict.fromkeys([*self._nodes, *nodes])), **given)

        self._floats = Producer(plan, shape, order, emit, column_axes=column_axes, quantizes=True)

    def accepts(self, out: Tensor) -> bool:
        return self._floats.accepts(out)

    def write(self, plan: Builder, out: Tensor) -> None:
        self._floats.write(plan, out, {"element": lib.ELEMENT_INT32})

    def as_float32(self, plan: Builder) -> Producer:
        self._nodes.append(plan.node)
        return self._floats


def as_floats(plan: Builder, sums: Term) -> Term:
    """Converts int32 sums, inside their own kernel if that can do it."""
    return (isinstance(sums, Deferred) and sums.as_float32(plan)) or apply(plan, lib.OP_COPY, sums)


def for_each_column(plan: Builder, parameter: Term | None, columns: Any, offset: int = 0) -> Tensor | None:
    """Gives one or `columns` integers, plus the offset, as int32 for each column. Gives None if they are all 0."""
    parameter = parameter or plan.constant(np.zeros((), INT32))
    if parameter.size != 1 and (parameter.size != columns or parameter.shape[-1] != columns):
        raise Declined("its kernel takes one zero point or bias for all columns, or one for each")
    if parameter.constant is not None:
        numbers = parameter.constant.astype(INT32).reshape(-1) + offset
        if not numbers.any():
            return None
        if isinstance(columns, int):
            return plan.constant(np.broadcast_to(numbers, columns))
    wide = apply(plan, lib.OP_COPY, plan.reshape(parameter, (parameter.size,)), dtype=INT32, register_type=INT32)
    return plan.write(add(plan, wide, plan.constant(np.array(offset, INT32))), plan.allocate(INT32, (columns,)))


def unsigned_with_zero(plan: Builder, a: Term, a_zero: Term | None) -> tuple[Term, Tensor]:
    """Gives a first factor and its zero point as uint8, which is what the kernels take."""
    require_type(BYTES, a)
    require_type((a.dtype,), a_zero)
    if a_zero and a_zero.size != 1:
        raise Declined("its kernel takes one zero point for the first factor")
    return unsigned(plan, a), plan.reshape(unsigned(plan, a_zero or plan.constant(np.zeros((), a.dtype))), ())


def factor_arguments(
    plan: Builder,
    parts: IntegerStorage,
    storage: Tensor,
    a_zero: Tensor | None,
    weight_zeros: Tensor | None,
    bias: Tensor | None,
    rows: Dim,
) -> dict[str, Any]:
    """Gives the arguments of `gemm` that describe packed weights of 8 bits, and the zero points.

    `rows` counts those of all the batches.
    """
    panels, sums, schedules = parts.parts_of(storage)
    integers = {"a_zero": a_zero, "column_sums": sums, "schedules": schedules, "weight_zeros": weight_zeros}
    integers |= {"bias": bias, "scratch": weight_zeros and plan.allocate(INT32, (rows,))}
    return {"panels": panels, "micro_kernel": parts.micro_kernel.number, "integers": integers}


def by_spans(plan: Builder, weight: Term, arguments: dict[str, Any], least_scratches: int = 1) -> dict[str, Any]:
    """Adds the shortcut for rows that lie near their zero point, where the processor and the weight's size repay it."""
    if not isinstance(weight, IntegerPanels) or not weight.parts.micro_kernel.has_schedules:
        return arguments
    depth = 4 * weight.parts.runs * int(weight.parts.steps)
    is_suited = depth in _SPANNED_DEPTHS and weight.columns >= _LEAST_SPANNED_PANELS * plan.kernels.panel_width
    if not is_suited or _BY_SPANS not in plan.kernels.micro_kernels:
        return arguments
    line = depth + -depth % 64
    block_rows = min(max(_SPANNED_BLOCK_BYTES // line // 4, 12), 48) * 4
    copied = line + block_rows * (lib.SPAN_ROW_LINES * line + lib.SPAN_ROW_SLACK)
    return with_shortcut(
        plan, arguments, _BY_SPANS, weight.range_tensor(), block_rows, copied // FLOAT32.itemsize, least_scratches
    )


def slack_after(parts: IntegerStorage) -> int:
    """Gives how many bytes past the first factor's end the kernel may read, in a last step that is not whole."""
    step = parts.micro_kernel.step_depth
    return 0 if identical(parts.run_depth % step, 0) else step


def _packed_now(plan: Builder, b: Term, batch: Shape) -> tuple[IntegerStorage, Tensor]:
    """Packs a second factor in each run."""
    matrices = matrices_of(plan, b, batch)
    parts = IntegerStorage(plan.kernels, b.dtype, matrices.shape)
    storage = plan.allocate(UINT8, (parts.size,))
    places = dict(zip(("out", "out_sums", "out_schedules"), parts.parts_of(storage)))
    plan.call("integer_pack", x=matrices, **places, **parts.packing_arguments(matrices.strides))
    return parts, storage


def integer_product(
    plan: Builder, a: Term, b: Term, a_zero: Term | None, b_zero: Term | None, bias: Term | None = None
) -> IntegerSums:
    """Gives (a - a_zero) @ (b - b_zero) + bias. A packed `b` counts as the matrices that were packed."""
    require_type(BYTES, b)
    a, zero = unsigned_with_zero(plan, a, a_zero)
    shape = product_shape(a, b.as_factor() if isinstance(b, IntegerPanels) else b)
    batch = shape[: max(len(shape) - (a.ndim > 1) - 1, 0)]
    parts, storage = (b.parts, b.tensor()) if isinstance(b, IntegerPanels) else _packed_now(plan, b, batch)
    slack = slack_after(parts)
    rows = plan.write(a, plan.allocate(UINT8, a.shape, slack=slack)) if slack else plan.with_dense_axis(a, -1)
    weight_zeros = for_each_column(plan, b_zero, parts.columns, -parts.flips)
    biases, arguments = for_each_column(plan, bias, parts.columns), matrix_arguments(plan, rows, b, shape, slack)
    arguments |= factor_arguments(
        plan, parts, storage, zero, weight_zeros, biases, arguments["batches"] * arguments["rows"]
    )
    return IntegerSums(plan, shape, tuple(range(len(shape))), by_spans(plan, b, arguments), int(b.ndim > 1))


def select_integers(target: Target, a: Fact, b: Fact, *_: Fact | None, transB: int = 0, **__: Any) -> Choice | None:
    """Packs the second factor, if it holds matrices of 8 bits."""
    is_suited = b.dtype in BYTES and has_regular_batch(b)
    return Choice({"b": Layout(IntegerPanels, as_matrices, (bool(transB),))}) if is_suited else None


def _select_after_parameters(
    target: Target, a: Fact, a_scale: Fact, a_zero: Fact, b: Fact, *_: Fact | None, **attributes: Any
) -> Choice | None:
    return select_integers(target, a, b, **attributes)


_CASES = "8 bits, with one zero point for the first factor"


@lowering("MatMulInteger", select=select_integers, cases=_CASES)
def matmul_integer(plan: Builder, a: Term, b: Term, a_zero: Term | None = None, b_zero: Term | None = None) -> Term:
    return integer_product(plan, a, b, a_zero, b_zero)


def scalar_if_single(plan: Builder, parameter: Term) -> Term:
    """Drops the axes of a parameter that has one element, so that it adds none to a result."""
    return plan.reshape(parameter, ()) if is_one(parameter.size) else parameter


def combined_scale(plan: Builder, a_scale: Term, b_scale: Term, y_scale: Term | None = None) -> Term:
    """Gives a_scale * b_scale / y_scale, while planning if they are constants."""
    require_float32(a_scale, b_scale, y_scale)
    a, b = scalar_if_single(plan, a_scale), scalar_if_single(plan, b_scale)
    y = y_scale and scalar_if_single(plan, y_scale)
    if any(scale and scale.constant is None for scale in (a, b, y)):
        return combine(plan, lib.OP_DIV, multiply(plan, a, b), y) if y else multiply(plan, a, b)
    with np.errstate(all="ignore"):
        return plan.constant(np.asarray(a.content * b.content / (y.content if y else FLOAT32.type(1))))


def requantized(plan: Builder, sums: Term, scale: Term, y_zero: Term | None) -> Term:
    """Scales int32 sums, and quantizes them to the type of the node's result."""
    return quantized(plan, multiply(plan, as_floats(plan, sums), scale), y_zero and scalar_if_single(plan, y_zero))


@lowering("MatMulIntegerToFloat", domain=MICROSOFT, select=select_integers, cases=_CASES)
def matmul_integer_to_float(
    plan: Builder,
    a: Term,
    b: Term,
    a_scale: Term,
    b_scale: Term,
    a_zero: Term | None = None,
    b_zero: Term | None = None,
    bias: Term | None = None,
) -> Term:
    scale = combined_scale(plan, a_scale, b_scale)
    return add(plan, multiply(plan, as_floats(plan, integer_product(plan, a, b, a_zero, b_zero)), scale), bias)


@lowering("DynamicQuantizeMatMul", domain=MICROSOFT, select=select_integers, cases="float, with weights of 8 bits")
def dynamic_quantize_matmul(
    plan: Builder, a: Term, b: Term, b_scale: Term, b_zero: Term | None = None, bias: Term | None = None
) -> Term:
    if (a, "quantized") not in plan.shared:
        plan.shared[a, "quantized"] = dynamic_quantize(plan, a)
    steps, a_scale, a_zero = plan.shared[a, "quantized"]
    return matmul_integer_to_float(plan, steps, b, a_scale, b_scale, a_zero, b_zero, bias)


@lowering("QLinearMatMul", select=_select_after_parameters, cases=f"{_CASES}, and one scale")
def quantized_matmul(
    plan: Builder,
    a: Term,
    a_scale: Term,
    a_zero: Term,
    b: Term,
    b_scale: Term,
    b_zero: Term,
    y_scale: Term,
    y_zero: Term,
) -> Term:
    if a_scale.size != 1 or (b_scale.ndim > 1 and a.ndim == 1):
        raise Declined("its kernel takes one scale for the first factor")
    scale = combined_scale(plan, a_scale, b_scale, y_scale)
    return requantized(plan, integer_product(plan, a, b, a_zero, b_zero), scale, y_zero)


@lowering("QGemm", domain=MICROSOFT, select=_select_after_parameters, cases="8 bits, with one row as the bias")
def quantized_gemm(
    plan: Builder,
    a: Term,
    a_scale: Term,
    a_zero: Term,
    b: Term,
    b_scale: Term,
    b_zero: Term,
    c: Term | None = None,
    y_scale: Term | None = None,
    y_zero: Term | None = None,
    *,
    alpha: float,
    transA: int,
    transB: int,
) -> Term:
    require_float32(a_scale)
    require_type((INT32,), c)
    if c and prod(c.shape[:-1]) != 1:
        raise Declined("its kernel takes one row as the bias")
    if a_scale.constant is None:
        a_scale = affine(plan, a_scale, alpha)
    else:
        a_scale = plan.constant(FLOAT32.type(alpha) * a_scale.content)
    scale = combined_scale(plan, a_scale, b_scale, y_scale)
    a, b = transposed(plan, a) if transA else a, transposed(plan, b) if transB else b
    sums = integer_product(plan, a, b, a_zero, b_zero, c)
    return requantized(plan, sums, scale, y_zero) if y_zero else multiply(plan, as_floats(plan, sums), scale)
