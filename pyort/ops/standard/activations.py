"""Activation functions. Called directly, they take float32 or float64."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape
from pyort.memory.element_types import is_integer
from pyort.ops.operands import Array, Floating, Numeric
from pyort.ops.registry import op
from pyort.ops.rules import Operand, broadcast_inputs, common_type, require_equal, require_rank, same_shape
from pyort.ops.standard.elementwise import require_broadcasts_to, require_one_element
from pyort.ops.standard.unary import normal_distribution

FLOAT32_MAX = 3.4028234663852886e38


def _clipped_shape(x: Operand, lowest: Operand | None = None, highest: Operand | None = None) -> Shape:
    require_one_element(lowest, "min")
    require_one_element(highest, "max")
    return x.shape


@op("Clip", since=11, dtype=common_type, shape=_clipped_shape, widen=True)
def clip(x: Numeric, lowest: Numeric | None = None, highest: Numeric | None = None) -> Array:
    _clipped_shape(x, lowest, highest)
    if lowest is not None:
        x = np.maximum(x, lowest.reshape(()))
    return x if highest is None else np.minimum(x, highest.reshape(()))


@op("Clip", shape=same_shape, widen=True)
def clip_by_optional_attributes(x: Floating, *, min: float | None = None, max: float | None = None) -> Array:
    return clip(x, *(None if bound is None else np.array(bound, x.dtype) for bound in (min, max)))


@op("Clip", since=6, shape=same_shape, widen=True)
def clip_by_attributes(x: Floating, *, min: float = -FLOAT32_MAX, max: float = FLOAT32_MAX) -> Array:
    return clip_by_optional_attributes(x, min=min, max=max)


@op("Relu", shape=same_shape, widen=True)
def relu(x: Numeric) -> Array:
    return np.maximum(x, 0)


@op("LeakyRelu", shape=same_shape, widen=True)
def leaky_relu(x: Floating, *, alpha: float = 0.009999999776482582) -> Array:
    return np.where(x < 0, x * alpha, x)


@op("PRelu", since=7, dtype=common_type, shape=broadcast_inputs)
def parametric_relu(x: Numeric, slope: Numeric) -> Array:
    return np.where(x < 0, x * slope, x)


def _slope_by_channel(x: Operand, slope: Operand) -> Shape:
    shape = (*slope.shape, *[1] * (x.ndim - 2)) if slope.ndim == 1 else slope.shape
    require_broadcasts_to(shape, x.shape, "the slope")
    return shape


def _shape_with_slope_by_channel(x: Operand, slope: Operand) -> Shape:
    _slope_by_channel(x, slope)
    return x.shape


@op("PRelu", dtype=common_type, shape=_shape_with_slope_by_channel)
def parametric_relu_by_channel(x: Floating, slope: Floating) -> Array:
    return parametric_relu(x, slope.reshape(_slope_by_channel(x, slope)))


@op("ThresholdedRelu", since=10, shape=same_shape, widen=True)
def thresholded_relu(x: Floating, *, alpha: float = 1.0) -> Array:
    return np.where(x > alpha, x, 0)


@op("Elu", shape=same_shape, widen=True)
def elu(x: Floating, *, alpha: float = 1.0) -> Array:
    return np.where(x < 0, alpha * np.expm1(x), x)


@op("Selu", since=6, shape=same_shape, widen=True)
def selu(x: Floating, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Array:
    return gamma * elu(x, alpha=alpha)


@op("Selu", shape=same_shape, widen=True)
def selu_with_short_defaults(
    x: Floating, *, alpha: float = 1.673200011253357, gamma: float = 1.0506999492645264
) -> Array:
    return selu(x, alpha=alpha, gamma=gamma)


@op("Celu", since=12, shape=same_shape, widen=True)
def celu(x: Floating, *, alpha: float = 1.0) -> Array:
    return np.where(x < 0, alpha * np.expm1(x / alpha), x)


@op("Sigmoid", shape=same_shape, widen=True)
def sigmoid(x: Floating) -> Array:
    decay = np.exp(-np.abs(x))  # exp(-x) would overflow while the result is still above zero
    return np.where(x < 0, decay, 1) / (1 + decay)


@op("HardSigmoid", shape=same_shape, widen=True)
def hard_sigmoid(x: Floating, *, alpha: float = 0.20000000298023224, beta: float = 0.5) -> Array:
    return np.clip(x * alpha + beta, 0, 1)


@op("Swish", since=24, shape=same_shape, widen=True)
def swish(x: Floating, *, alpha: float = 1.0) -> Array:
    return x * sigmoid(x * alpha)


@op("HardSwish", since=14, shape=same_shape, widen=True)
def hard_swish(x: Floating) -> Array:
    return x * hard_sigmoid(x, alpha=1 / 6)


@op("Softplus", shape=same_shape, widen=True)
def softplus(x: Floating) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


@op("Softsign", shape=same_shape, widen=True)
def softsign(x: Floating) -> Array:
    return x / (1 + np.abs(x))


@op("Mish", since=18, shape=same_shape, widen=True)
def mish(x: Floating) -> Array:
    return x * np.tanh(softplus(x))


@op("Gelu", since=20, shape=same_shape, widen=True)
def gelu(x: Floating, *, approximate: str = "none") -> Array:
    """Both forms avoid adding 1 to a number near -1, which would lose the negative tail."""
    if approximate == "none":
        return x * normal_distribution(x)
    if approximate == "tanh":
        wide = x.astype(np.float64)  # the exponent reaches 100 in the tail, and multiplies its own error by that
        return (wide * sigmoid(math.sqrt(8 / math.pi) * wide * (1 + 0.044715 * wide * wide))).astype(x.dtype)
    raise InvalidArgument(f"expected 'none' or 'tanh' as the attribute 'approximate', got {approximate!r}")


def _gated_shape(gate: Operand, value: Operand, **_: Any) -> Shape:
    require_rank(value, gate.ndim, "a second input")
    return tuple(require_equal(a, b, "the inputs' dimensions") for a, b in zip(gate.shape, value.shape, strict=True))


@op("GeGLU", since=29, dtype=common_type, shape=_gated_shape, widen=True)
def gelu_gated(gate: Floating, value: Floating, *, approximate: str = "none") -> Array:
    _gated_shape(gate, value)
    return gelu(gate, approximate=approximate) * value


@op("SwiGLU", since=28, dtype=common_type, shape=_gated_shape, widen=True)
def swish_gated(gate: Floating, value: Floating, *, alpha: float = 1.0) -> Array:
    _gated_shape(gate, value)
    return swish(gate, alpha=alpha) * value


@op("Shrink", since=9, shape=same_shape, widen=True)
def shrink(x: Numeric, *, bias: float = 0.0, lambd: float = 0.5) -> Array:
    exact = is_integer(x.dtype) and float(bias).is_integer()
    step = np.array(bias).astype(np.int64).astype(x.dtype) if exact else bias
    return np.where(x < -lambd, x + step, np.where(x > lambd, x - step, 0)).astype(x.dtype, copy=False)
