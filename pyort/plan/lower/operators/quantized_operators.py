"""com.microsoft's operators from 8 bits to 8 bits. Each dequantizes, is lowered as its namesake, and quantizes.

The three steps fuse where the namesake is elementwise, so only bytes are then read and written.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pyort.graph.facts import Fact
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, UINT8
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.microsoft.quantized import with_whole_windows
from pyort.ops.rules import resolve_axis
from pyort.ops.standard import quantization as definitions
from pyort.ops.standard.reductions import reduced_axes
from pyort.plan.ir.terms import Term, channels_last
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import apply, number_in
from pyort.plan.lower.operators.activations import leaky_relu
from pyort.plan.lower.operators.arithmetic import combine, where
from pyort.plan.lower.operators.byte_maps import LookedUp
from pyort.plan.lower.operators.copies import concat
from pyort.plan.lower.operators.pooling import average_pool, max_pool
from pyort.plan.lower.operators.quantization import BYTES, DEQUANTIZE_CASES, QUANTIZE_CASES, dequantize, quantize
from pyort.plan.lower.operators.reductions import reduced
from pyort.plan.lower.operators.statistics import softmax_along
from pyort.plan.select.registry import Declined, lowering, require_type

_BYTES: dict[str, Any] = {"domain": MICROSOFT, "cases": "8 bits"}
_POOLS: dict[str, Any] = {"domain": MICROSOFT, "cases": "8 bits, one or two spatial axes"}
_FUSED: dict[str, Any] = {"domain": MICROSOFT, "elementwise": True}

lowering("QuantizeLinear", cases=QUANTIZE_CASES, **_FUSED)(quantize)
lowering("DequantizeLinear", cases=DEQUANTIZE_CASES, **_FUSED)(dequantize)


def _require_scalars(scale: Term, zero: Term | None) -> None:
    if scale.size != 1 or (zero and zero.size != 1):
        raise Declined("a scale or a zero point is not one number")


def _real(plan: Builder, x: Term, scale: Term, zero: Term | None) -> Term:
    """Lowers the DequantizeLinear that the node starts with."""
    _require_scalars(scale, zero)
    results, plan.results = plan.results, [Fact(FLOAT32, x.shape)]
    real = dequantize(plan, x, scale, zero, axis=0, block_size=0)
    plan.results = results
    return real


def _steps(plan: Builder, real: Term, scale: Term, zero: Term | None = None) -> Term:
    """Lowers the QuantizeLinear that the node ends with."""
    _require_scalars(scale, zero)
    return quantize(plan, real, scale, zero, axis=0, block_size=0)


@lowering("QLinearAdd", "QLinearMul", elementwise=True, **_BYTES)
def quantized_arithmetic(plan: Builder, *operands: Any) -> Term:
    """Each of the two operands has a scale and a zero point, and those of the result follow."""
    operation = lib.OP_ADD if plan.node.op_type == "QLinearAdd" else lib.OP_MUL
    real = combine(plan, operation, _real(plan, *operands[:3]), _real(plan, *operands[3:6]))
    return _steps(plan, real, *operands[6:])


@lowering("QLinearWhere", elementwise=True, **_BYTES)
def quantized_where(plan: Builder, condition: Term, *operands: Any) -> Term:
    real = where(plan, condition, _real(plan, *operands[:3]), _real(plan, *operands[3:6]))
    return _steps(plan, real, *operands[6:])


@lowering("QLinearSigmoid", elementwise=True, approximate=True, **_BYTES)
def quantized_sigmoid(plan: Builder, *operands: Any) -> Term:
    return _steps(plan, apply(plan, lib.OP_SIGMOID, _real(plan, *operands[:3])), *operands[3:])


@lowering("QLinearLeakyRelu", elementwise=True, **_BYTES)
def quantized_leaky_relu(plan: Builder, *operands: Any, alpha: float) -> Term:
    return _steps(plan, leaky_relu(plan, _real(plan, *operands[:3]), alpha=alpha), *operands[3:])


@lowering("QLinearSoftmax", approximate=True, **_BYTES)
def quantized_softmax(plan: Builder, x: Term, *parameters: Any, opset: int, axis: int) -> Term:
    """Before opset 13, it works on all the axes from `axis` on."""
    axes = range(resolve_axis(axis, x.ndim), x.ndim)
    shares = softmax_along(plan, _real(plan, x, *parameters[:2]), axes[:1] if opset >= 13 else axes)
    return _steps(plan, shares, *parameters[2:])


def _mean(plan: Builder, x: Term, parameters: tuple[Any, ...], axes: Any) -> Term:
    mean = reduced(plan, _real(plan, x, *parameters[:2]), axes, lib.OP_ADD, averages=True)
    return _steps(plan, plan.reshape(mean, plan.shape), *parameters[2:])


@lowering("QLinearReduceMean", approximate=True, **_BYTES)
def quantized_mean(plan: Builder, x: Term, *parameters: Any, axes: tuple[int, ...], keepdims: int) -> Term:
    return _mean(plan, x, parameters, reduced_axes(x, axes))


@lowering("QLinearGlobalAveragePool", approximate=True, **_BYTES)
def quantized_global_average_pool(plan: Builder, x: Term, *parameters: Any, channels_last: int) -> Term:
    return _mean(plan, x, parameters, range(1, x.ndim - 1) if channels_last else range(2, x.ndim))


def _with_channels_first(plan: Builder, x: Term, pool: Callable[[Term], Term]) -> Term:
    """Pools an image whose last axis is the channels. Both transpositions are views."""
    image = plan.tensor(x).permuted((0, x.ndim - 1, *range(1, x.ndim - 1)))
    return plan.tensor(pool(image)).permuted(channels_last(x.ndim))


@lowering("QLinearAveragePool", approximate=True, **_POOLS)
def quantized_average_pool(plan: Builder, x: Term, *parameters: Any, channels_last: int, **window: Any) -> Term:
    def pool(image: Term) -> Term:
        means = average_pool(plan, _real(plan, image, *parameters[:2]), **with_whole_windows(image, **window))
        return _steps(plan, means, *parameters[2:])

    return _with_channels_first(plan, x, pool) if channels_last else pool(x)


@lowering("NhwcMaxPool", **_POOLS)
def max_pool_with_channels_last(plan: Builder, x: Term, **window: Any) -> Term:
    return _with_channels_first(plan, x, lambda image: max_pool(plan, image, **window))


def _requantized(plan: Builder, x: Term, *parameters: Term) -> Term:
    """Changes the scale and the zero point, by a table if the old and the new ones are constants."""
    require_type(BYTES, x, plan.results[0])
    if any(number_in(parameter) is None for parameter in parameters) or parameters[1].dtype != x.dtype:
        return _steps(plan, _real(plan, x, *parameters[:2]), *parameters[2:])
    scale, zero, new_scale, new_zero = (parameter.content.reshape(()) for parameter in parameters)
    every_byte = np.arange(256, dtype=UINT8).view(x.dtype)
    with np.errstate(all="ignore"):
        real = definitions.dequantize(every_byte, scale, zero)
        table = definitions.quantize(real, new_scale, new_zero, new_zero.dtype)
    return x if np.array_equal(table, every_byte) else LookedUp(plan, x, table)


@lowering("QLinearConcat", **_BYTES)
def quantized_concat(plan: Builder, y_scale: Term, y_zero: Term, *triples: Term, axis: int) -> Term:
    """Each part is requantized straight into its place."""
    parts = zip(triples[0::3], triples[1::3], triples[2::3])
    return concat(plan, *(_requantized(plan, *part, y_scale, y_zero) for part in parts), axis=axis)
