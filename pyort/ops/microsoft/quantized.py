"""Operators from 8-bit tensors to 8-bit tensors: each dequantizes, does what its namesake does, and quantizes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape
from pyort.graph.facts import Fact
from pyort.memory.element_types import DType
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.operands import Array, Boolean, Floating, Integer, Numeric
from pyort.ops.registry import op
from pyort.ops.rules import (
    OnInputs,
    Operand,
    Rule,
    broadcast_inputs,
    broadcast_shapes,
    resolve_axis,
    same_shape,
    type_of_input,
)
from pyort.ops.standard.activations import leaky_relu, sigmoid
from pyort.ops.standard.convolution import quantized_conv, quantized_conv_shape
from pyort.ops.standard.elementwise import require_one_element
from pyort.ops.standard.joining import concat, concatenated
from pyort.ops.standard.pooling import (
    average_pool,
    global_average_pool,
    global_pool_shape,
    max_pool,
    pool_shape,
    pool_window,
)
from pyort.ops.standard.quantization import dequantize, quantize
from pyort.ops.standard.reductions import mean_along, reduced_axes, reduced_shape, same_shape_with_axis
from pyort.ops.standard.reshaping import flattened
from pyort.ops.standard.softmax import softmax


def _scalars(*parameters: Array | None) -> list[Any]:
    for parameter in parameters:
        require_one_element(parameter, "a scale or zero point")
    return [None if parameter is None else parameter.reshape(()) for parameter in parameters]


def _real(x: Array, scale: Array, zero: Array | None) -> Array:
    return dequantize(x, *_scalars(scale, zero))


def _quantized(y: Array, scale: Array, zero: Array | None, dtype: DType) -> Array:
    scale, zero = _scalars(scale, zero)
    return quantize(np.asarray(y), scale, zero, dtype)


def _register_binary(name: str, combine: np.ufunc) -> None:
    @op(name, domain=MICROSOFT, shape=lambda a, a_scale, a_zero, b, *_: broadcast_shapes(a.shape, b.shape))
    def binary(
        a: Integer,
        a_scale: Floating,
        a_zero: Integer | None,
        b: Integer,
        b_scale: Floating,
        b_zero: Integer | None,
        y_scale: Floating,
        y_zero: Integer | None = None,
    ) -> Array:
        broadcast_shapes(a.shape, b.shape)
        return _quantized(combine(_real(a, a_scale, a_zero), _real(b, b_scale, b_zero)), y_scale, y_zero, a.dtype)


_register_binary("QLinearAdd", np.add)
_register_binary("QLinearMul", np.multiply)


@op("QLinearSigmoid", domain=MICROSOFT, shape=same_shape)
def quantized_sigmoid(
    x: Integer, x_scale: Floating, x_zero: Integer | None, y_scale: Floating, y_zero: Integer | None = None
) -> Array:
    return _quantized(sigmoid(_real(x, x_scale, x_zero)), y_scale, y_zero, x.dtype)


@op("QLinearLeakyRelu", domain=MICROSOFT, shape=same_shape)
def quantized_leaky_relu(
    x: Integer,
    x_scale: Floating,
    x_zero: Integer | None,
    y_scale: Floating,
    y_zero: Integer | None = None,
    *,
    alpha: float = 0.009999999776482582,
) -> Array:
    return _quantized(leaky_relu(_real(x, x_scale, x_zero), alpha=alpha), y_scale, y_zero, x.dtype)


@op("QLinearSoftmax", domain=MICROSOFT, shape=lambda x, *_, axis, opset: same_shape_with_axis(x, axis=axis))
def quantized_softmax(
    x: Integer,
    x_scale: Floating,
    x_zero: Integer | None,
    y_scale: Floating,
    y_zero: Integer,
    *,
    opset: int,
    axis: int = -1,
) -> Array:
    real = _real(x, x_scale, x_zero)
    y = softmax(real, axis=axis) if opset >= 13 else softmax(real.reshape(flattened(x, resolve_axis(axis, x.ndim))))
    return _quantized(y.reshape(x.shape), y_scale, y_zero, x.dtype)


@op(
    "QLinearReduceMean", domain=MICROSOFT, shape=lambda x, *_, axes, keepdims: reduced_shape(x, axes, keepdims=keepdims)
)
def quantized_mean(
    x: Integer,
    x_scale: Floating,
    x_zero: Integer | None,
    y_scale: Floating,
    y_zero: Integer | None = None,
    *,
    axes: tuple[int, ...],
    keepdims: int,
) -> Array:
    mean = mean_along(_real(x, x_scale, x_zero), reduced_axes(x, axes))
    return _quantized(mean.reshape(reduced_shape(x, axes, keepdims=keepdims)), y_scale, y_zero, x.dtype)


@op(
    "QLinearWhere",
    domain=MICROSOFT,
    shape=OnInputs(("condition", "a", "b"), broadcast_inputs),
    dtype=type_of_input("a"),
)
def quantized_where(
    condition: Boolean,
    a: Integer,
    a_scale: Floating,
    a_zero: Integer,
    b: Integer,
    b_scale: Floating,
    b_zero: Integer,
    y_scale: Floating,
    y_zero: Integer,
) -> Array:
    broadcast_shapes(condition.shape, a.shape, b.shape)
    y = np.where(condition, _real(a, a_scale, a_zero), _real(b, b_scale, b_zero))
    return _quantized(y, y_scale, y_zero, a.dtype)


def _joined_shape(y_scale: Operand, y_zero: Operand, *triples: Operand, axis: int) -> Shape:
    if not triples or len(triples) % 3:
        raise InvalidArgument(f"expected a tensor, a scale and a zero point for each part, got {len(triples)} inputs")
    return concatenated(*triples[::3], axis=axis)


@op("QLinearConcat", domain=MICROSOFT, shape=_joined_shape, dtype=type_of_input("y_zero"))
def quantized_concat(y_scale: Floating, y_zero: Integer, *triples: Numeric, axis: int) -> Array:
    _joined_shape(y_scale, y_zero, *triples, axis=axis)
    parts = map(_real, triples[0::3], triples[1::3], triples[2::3])
    return _quantized(concat(*parts, axis=axis), y_scale, y_zero, y_zero.dtype)


def _in_either_layout(rule: Rule) -> Rule:
    """The shape rule of an operator that has the attribute `channels_last`, from one that expects channels first."""

    def shape_of(x: Fact, *others: Fact | None, channels_last: int = 1, **attributes: Any) -> Shape:
        if not channels_last or x.ndim < 2:
            return rule(x, *others, **attributes)
        batch, channels, *sizes = rule(Fact(shape=(x.shape[0], x.shape[-1], *x.shape[1:-1])), *others, **attributes)
        return batch, *sizes, channels

    return shape_of


def _with_channels_first(
    function: Callable[..., Any], x: Array, channels_last: int, *others: Any, **options: Any
) -> Array:
    if not channels_last or x.ndim < 2:
        return function(x, *others, **options)
    return np.moveaxis(function(np.moveaxis(x, -1, 1), *others, **options), 1, -1)


_pooled_shape = _in_either_layout(lambda x, *_, **attributes: pool_shape(x, **attributes))


def with_whole_windows(x: Operand, **attributes: Any) -> dict[str, Any]:
    """Gives the attributes of the AveragePool that divides as QLinearAveragePool does.

    If padding counts, so do the taps past it that `ceil_mode` adds. They become padding too.
    """
    if not (attributes["ceil_mode"] and attributes["count_include_pad"]):
        return attributes
    window = pool_window(x, **attributes)
    axes = zip(window.outputs, window.strides, window.extents, window.inputs, window.begins)
    ends = [max((count - 1) * stride + extent - size - begin, 0) for count, stride, extent, size, begin in axes]
    return attributes | {"pads": (*window.begins, *ends), "auto_pad": "NOTSET", "ceil_mode": 0}


@op("QLinearAveragePool", domain=MICROSOFT, shape=_pooled_shape)
def quantized_average_pool(
    x: Integer,
    x_scale: Floating,
    x_zero: Integer | None,
    y_scale: Floating,
    y_zero: Integer | None = None,
    *,
    kernel_shape: tuple[int, ...],
    strides: tuple[int, ...] | None = None,
    pads: tuple[int, ...] | None = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    channels_last: int = 0,
) -> Array:
    window = {"kernel_shape": kernel_shape, "strides": strides, "pads": pads, "auto_pad": auto_pad}
    edges = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}

    def pool(image: Array) -> Array:
        return average_pool(image, **with_whole_windows(image, **window, **edges))

    y = _with_channels_first(pool, _real(x, x_scale, x_zero), channels_last)
    return _quantized(y, y_scale, y_zero, x.dtype)


@op("QLinearGlobalAveragePool", domain=MICROSOFT, shape=_in_either_layout(lambda x, *_: global_pool_shape(x)))
def quantized_global_average_pool(
    x: Integer, x_scale: Floating, x_zero: Integer, y_scale: Floating, y_zero: Integer, *, channels_last: int = 0
) -> Array:
    y = _with_channels_first(global_average_pool, _real(x, x_scale, x_zero), channels_last)
    return _quantized(y, y_scale, y_zero, x.dtype)


@op("NhwcMaxPool", domain=MICROSOFT, shape=_pooled_shape)
def max_pool_with_channels_last(
    x: Integer,
    *,
    kernel_shape: tuple[int, ...],
    strides: tuple[int, ...] | None = None,
    dilations: tuple[int, ...] | None = None,
    pads: tuple[int, ...] | None = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> Array:
    window = {"kernel_shape": kernel_shape, "strides": strides, "dilations": dilations, "pads": pads}
    return _with_channels_first(max_pool, x, 1, **window, auto_pad=auto_pad, ceil_mode=ceil_mode)


@op("QLinearConv", domain=MICROSOFT, shape=_in_either_layout(quantized_conv_shape), dtype=type_of_input("y_zero"))
def quantized_conv_in_either_layout(
    x: Integer,
    x_scale: Floating,
    x_zero: Integer,
    weight: Integer,
    weight_scale: Floating,
    weight_zero: Integer,
    y_scale: Floating,
    y_zero: Integer,
    bias: Integer | None = None,
    *,
    channels_last: int = 0,
    **attributes: Any,
) -> Array:
    """The standard operator, with one more attribute."""
    operands = x_scale, x_zero, weight, weight_scale, weight_zero, y_scale, y_zero, bias
    return _with_channels_first(quantized_conv, x, channels_last, *operands, **attributes)
