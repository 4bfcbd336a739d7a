"""Softmax and its relatives. Called directly, they take float32 or float64."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pyort.ops.operands import Array, Floating
from pyort.ops.registry import op
from pyort.ops.rules import resolve_axis
from pyort.ops.standard.reductions import maximum_along, same_shape_with_axis, sum_along
from pyort.ops.standard.reshaping import flattened


@op("Softmax", since=13, shape=same_shape_with_axis, widen=True)
def softmax(x: Floating, *, axis: int = -1) -> Array:
    axes = (resolve_axis(axis, x.ndim),)
    weights = x - maximum_along(x, axes)
    np.exp(weights, out=weights)
    weights /= sum_along(weights, axes).astype(x.dtype)
    return weights


@op("LogSoftmax", since=13, shape=same_shape_with_axis, widen=True)
def log_softmax(x: Floating, *, axis: int = -1) -> Array:
    axes = (resolve_axis(axis, x.ndim),)
    shifted = x - maximum_along(x, axes)
    # Leaving out the maximum's weight of 1 keeps the digits of a logarithm that is close to 0.
    is_largest = shifted == 0
    others = sum_along(np.exp(shifted) - is_largest, axes) + (is_largest.sum(axes, keepdims=True) - 1)
    return shifted - np.log1p(others).astype(x.dtype)


@op("Hardmax", since=13, shape=same_shape_with_axis, widen=True)
def hardmax(x: Floating, *, axis: int = -1) -> Array:
    axis = resolve_axis(axis, x.ndim)
    result = np.zeros(x.shape, x.dtype)
    if x.size:
        np.put_along_axis(result, x.argmax(axis, keepdims=True), 1, axis)
    return result


def _register_flattening(name: str, along_axis: Callable[..., Array]) -> None:
    """Before opset 13, all the axes from `axis` on count as one."""

    @op(name, shape=same_shape_with_axis, widen=True)
    def over_trailing_axes(x: Floating, *, axis: int = 1) -> Array:
        return along_axis(x.reshape(flattened(x, resolve_axis(axis, x.ndim)))).reshape(x.shape)


_register_flattening("Softmax", softmax)
_register_flattening("LogSoftmax", log_softmax)
_register_flattening("Hardmax", hardmax)
