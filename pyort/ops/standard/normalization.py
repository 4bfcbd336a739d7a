"""Operators that scale a tensor by its own statistics. Called directly, they take float32 or float64.

Statistics are gathered in float64, which is at least what any `stash_type` asks for.
"""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape, surely
from pyort.graph.facts import Fact
from pyort.memory.element_types import DType, dtype_of
from pyort.ops.operands import Array, Floating
from pyort.ops.registry import op
from pyort.ops.rules import Operand, common_type, require_equal, require_rank, resolve_axis, type_of_input
from pyort.ops.standard.elementwise import require_broadcasts_to
from pyort.ops.standard.reductions import (
    Axes,
    l1_norm_along,
    l2_norm_along,
    mean_along,
    reduced_axes,
    reduced_shape,
    same_shape_with_axis,
)

EPSILON = 9.999999747378752e-06
MOMENTUM = 0.8999999761581421


def _mean_square(x: Array, axes: Axes) -> Array:
    return mean_along(np.square(x, dtype=np.float64), axes)


def _moments(x: Array, axes: Axes) -> tuple[Array, Array, Array]:
    """The input less its mean, the mean, and the variance."""
    mean = mean_along(x, axes)
    rounded = mean.astype(x.dtype)
    centered = x - rounded
    centered -= (mean - rounded).astype(x.dtype)  # matters when the spread is small beside the mean
    return centered, mean, _mean_square(centered, axes)


def standardize(x: Array, axes: Axes, epsilon: float) -> tuple[Array, Array, Array]:
    """The input with mean 0 and variance 1 along the axes; its mean; and the inverse of its standard deviation."""
    centered, mean, variance = _moments(x, axes)
    inverse_deviation = 1 / np.sqrt(variance + epsilon)
    centered *= inverse_deviation.astype(x.dtype)
    return centered, mean, inverse_deviation


def _trailing_axes(x: Operand, axis: int) -> Axes:
    return tuple(range(resolve_axis(axis, x.ndim), x.ndim))


def _layer_shapes(x: Operand, scale: Operand, bias: Operand | None = None, *, axis: int, **_: Any) -> list[Shape]:
    statistics = reduced_shape(x, _trailing_axes(x, axis), keepdims=1)
    require_broadcasts_to(scale.shape, x.shape, "the scale")
    if bias is not None:
        require_broadcasts_to(bias.shape, x.shape, "the bias")
    return [x.shape, statistics, statistics]


def _stash(stash_type: int) -> DType:
    """Some converters write 0, the undefined type, and ONNX Runtime takes it for the default."""
    return dtype_of(stash_type or 1)


def _layer_types(x: Fact, scale: Fact, bias: Fact | None = None, *, stash_type: int, **_: Any) -> list[DType]:
    return [scale.dtype, _stash(stash_type), _stash(stash_type)]


# ONNX has it from opset 17, but ONNX Runtime's optimizers write it into older models too.
@op("LayerNormalization", dtype=_layer_types, shape=_layer_shapes, widen=True)
def layer_normalization(
    x: Floating,
    scale: Floating,
    bias: Floating | None = None,
    *,
    axis: int = -1,
    epsilon: float = EPSILON,
    stash_type: int = 1,
) -> tuple[Array, Array, Array]:
    _layer_shapes(x, scale, bias, axis=axis)
    y, mean, inverse_deviation = standardize(x, _trailing_axes(x, axis), epsilon)
    y *= scale
    if bias is not None:
        y += bias
    stash = _stash(stash_type)
    return y.astype(scale.dtype, copy=False), mean.astype(stash), inverse_deviation.astype(stash)


@op("SimplifiedLayerNormalization", dtype=_layer_types, shape=_layer_shapes, widen=True)
def simplified_layer_normalization(
    x: Floating, scale: Floating, *, axis: int = -1, epsilon: float = EPSILON, stash_type: int = 1
) -> tuple[Array, Array]:
    """ONNX Runtime's forerunner of RMSNormalization, which also gives the inverse of the root mean square."""
    _layer_shapes(x, scale, axis=axis)
    inverse_root = 1 / np.sqrt(_mean_square(x, _trailing_axes(x, axis)) + epsilon)
    y = x * inverse_root.astype(x.dtype) * scale
    return y.astype(scale.dtype, copy=False), inverse_root.astype(_stash(stash_type))


@op("RMSNormalization", since=23, dtype=type_of_input("scale"), shape=_layer_shapes, widen=True)
def rms_normalization(
    x: Floating, scale: Floating, *, axis: int = -1, epsilon: float = EPSILON, stash_type: int = 1
) -> Array:
    return simplified_layer_normalization(x, scale, axis=axis, epsilon=epsilon)[0]


def _channels(x: Operand) -> Dim:
    if x.ndim < 2:
        raise InvalidArgument(f"expected an input with batch and channel axes, got the shape {list(x.shape)}")
    return x.shape[1]


def _require_parameters(shape: Shape, *parameters: Operand) -> None:
    for parameter in parameters:
        require_rank(parameter, len(shape), "parameters")
        for size, wanted in zip(parameter.shape, shape, strict=True):
            require_equal(size, wanted, "the sizes of a parameter and of what it applies to")


def _from_axis_1(parameter: Array, x: Array) -> Array:
    """A parameter shaped to broadcast against `x`, with its first axis along the channels."""
    return parameter.reshape(*parameter.shape, *[1] * (x.ndim - 1 - parameter.ndim))


def _batch_shapes(x: Operand, *parameters: Operand, spatial: int = 1, **_: Any) -> list[Shape]:
    statistics = (1,) if x.ndim == 1 else (_channels(x),) if spatial else x.shape[1:]
    _require_parameters(statistics, *parameters)
    return [x.shape, *[statistics] * 4]


def _batch_types(x: Fact, scale: Fact, bias: Fact, mean: Fact, variance: Fact, **_: Any) -> list[DType]:
    return [x.dtype, *[mean.dtype, variance.dtype] * 2]


def _normalize_batch(
    x: Array, parameters: list[Array], *, training: bool, epsilon: float, momentum: float, spatial: int = 1
) -> tuple[Array, ...]:
    """In training, the running mean and variance follow the result, and then the batch's own."""
    _batch_shapes(x, *parameters, spatial=spatial)
    scale, bias, mean, variance = (_from_axis_1(parameter, x).astype(np.float64) for parameter in parameters)
    statistics = []
    if training:
        centered, own_mean, own_variance = _moments(x, (0, *range(2, x.ndim)) if spatial else (0,))
        running = [old * momentum + new * (1 - momentum) for old, new in ((mean, own_mean), (variance, own_variance))]
        for values, like in zip([*running, own_mean, own_variance], parameters[2:] * 2, strict=True):
            statistics.append(values.reshape(like.shape).astype(like.dtype))
        variance = own_variance
    else:
        centered = x - mean.astype(x.dtype)
    factor = scale / np.sqrt(variance + epsilon)
    narrow = factor.astype(x.dtype)
    centered *= factor if np.isinf(narrow).any() else narrow
    centered += bias.astype(x.dtype)
    return centered, *statistics


@op("BatchNormalization", since=14, dtype=_batch_types, shape=_batch_shapes, widen=True)
def batch_normalization(
    x: Floating,
    scale: Floating,
    bias: Floating,
    mean: Floating,
    variance: Floating,
    *,
    epsilon: float = EPSILON,
    momentum: float = MOMENTUM,
    training_mode: int = 0,
) -> tuple[Array, ...]:
    parameters = [scale, bias, mean, variance]
    return _normalize_batch(x, parameters, training=bool(training_mode), epsilon=epsilon, momentum=momentum)[:3]


@op("BatchNormalization", dtype=_batch_types, shape=_batch_shapes, widen=True)
def batch_normalization_by_output_count(
    x: Floating,
    scale: Floating,
    bias: Floating,
    mean: Floating,
    variance: Floating,
    *,
    epsilon: float = EPSILON,
    momentum: float = MOMENTUM,
    spatial: int = 1,
    is_test: int = 0,
    output_count: int,
) -> tuple[Array, ...]:
    """Before opset 14, a node trains if it asks for statistics."""
    parameters = [scale, bias, mean, variance]
    training = output_count > 1 and not is_test
    results = _normalize_batch(x, parameters, training=training, epsilon=epsilon, momentum=momentum, spatial=spatial)
    return results if training else (*results, mean, variance, mean, variance)[:output_count]


def _instance_shape(x: Operand, scale: Operand, bias: Operand, **_: Any) -> Shape:
    _require_parameters((_channels(x),), scale, bias)
    return x.shape


@op("InstanceNormalization", dtype=common_type, shape=_instance_shape, widen=True)
def instance_normalization(x: Floating, scale: Floating, bias: Floating, *, epsilon: float = EPSILON) -> Array:
    _instance_shape(x, scale, bias)
    return standardize(x, tuple(range(2, x.ndim)), epsilon)[0] * _from_axis_1(scale, x) + _from_axis_1(bias, x)


def _in_groups(x: Operand, num_groups: int) -> Shape:
    channels = _channels(x)
    if num_groups < 1 or surely(lambda: channels % num_groups != 0):
        raise InvalidArgument(f"expected a number of groups that divides the {channels} channels, got {num_groups}")
    return x.shape[0], num_groups, channels // num_groups * prod(x.shape[2:])


def _shape_scaled_by_channel(x: Operand, scale: Operand, bias: Operand, *, num_groups: int, **_: Any) -> Shape:
    _in_groups(x, num_groups)
    return _instance_shape(x, scale, bias)


@op("GroupNormalization", since=21, dtype=common_type, shape=_shape_scaled_by_channel, widen=True)
def group_normalization(
    x: Floating, scale: Floating, bias: Floating, *, num_groups: int, epsilon: float = EPSILON, stash_type: int = 1
) -> Array:
    _instance_shape(x, scale, bias)
    y = standardize(x.reshape(_in_groups(x, num_groups)), (2,), epsilon)[0].reshape(x.shape)
    return y * _from_axis_1(scale, x) + _from_axis_1(bias, x)


def _shape_scaled_by_group(x: Operand, scale: Operand, bias: Operand, *, num_groups: int, **_: Any) -> Shape:
    _require_parameters(_in_groups(x, num_groups)[1:2], scale, bias)
    return x.shape


@op("GroupNormalization", since=18, dtype=common_type, shape=_shape_scaled_by_group, widen=True)
def group_normalization_scaled_by_group(
    x: Floating, scale: Floating, bias: Floating, *, num_groups: int, epsilon: float = EPSILON
) -> Array:
    return instance_normalization(x.reshape(_in_groups(x, num_groups)), scale, bias, epsilon=epsilon).reshape(x.shape)


@op("LpNormalization", shape=same_shape_with_axis, widen=True)
def lp_normalization(x: Floating, *, axis: int = -1, p: int = 2) -> Array:
    if p not in (1, 2):
        raise InvalidArgument(f"expected 1 or 2 as the attribute 'p', got {p}")
    norm = (l1_norm_along if p == 1 else l2_norm_along)(x, (resolve_axis(axis, x.ndim),))
    return (x / np.where(norm == 0, 1, norm)).astype(x.dtype, copy=False)


def _same_shape_with_axes(x: Operand, *, axes: Axes, **_: Any) -> Shape:
    reduced_axes(x, axes)
    return x.shape


@op("MeanVarianceNormalization", since=9, shape=_same_shape_with_axes, widen=True)
def mean_variance_normalization(
    x: Floating, *, axes: tuple[int, ...] = (0, 2, 3), epsilon: float = 9.999999717180685e-10
) -> Array:
    centered, _, variance = _moments(x, reduced_axes(x, axes))
    return centered / (np.sqrt(variance) + epsilon).astype(x.dtype)


def _local_response_shape(x: Operand, *, size: int, **_: Any) -> Shape:
    _channels(x)
    if size < 1:
        raise InvalidArgument(f"expected a positive size, got {size}")
    return x.shape


@op("LRN", shape=_local_response_shape, widen=True)
def local_response_normalization(
    x: Floating, *, size: int, alpha: float = 9.999999747378752e-05, beta: float = 0.75, bias: float = 1.0
) -> Array:
    if prod(_local_response_shape(x, size=size)) == 0:
        return x
    squares = np.square(x, dtype=np.float64)
    sums = squares.copy()
    for distance in range(1, min(size // 2 + 1, x.shape[1])):
        sums[:, :-distance] += squares[:, distance:]
        if distance <= (size - 1) // 2:  # a window of even size reaches further up than down
            sums[:, distance:] += squares[:, :-distance]
    return (x / (bias + alpha / size * sums) ** beta).astype(x.dtype)
