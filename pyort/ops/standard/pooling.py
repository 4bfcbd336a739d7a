"""Pools over sliding windows and over whole images, and the inverse of MaxPool."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from pyort.base.cancellation import obey_termination
from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape
from pyort.memory.element_types import INT64
from pyort.ops.operands import Array, Floating, Integer, Numeric
from pyort.ops.registry import op
from pyort.ops.rules import Operand, require_equal, require_rank
from pyort.ops.standard.reshaping import requested_shape
from pyort.ops.standard.windows import (
    Window,
    reduce_windows,
    sliding_window,
    spatial_sizes,
    taps_within,
    transposed_window,
    unfold,
)


def pool_window(x: Operand, *, kernel_shape: tuple[int, ...], **attributes: Any) -> Window:
    """Attributes that don't concern the window are ignored."""
    # ONNX Runtime pools an image that is smaller than the kernel, and models that shrink an axis to 1 rely on it.
    return sliding_window(spatial_sizes(x), kernel_shape, may_overhang=True, **attributes)


def pool_shape(x: Operand, **attributes: Any) -> Shape:
    return x.shape[:2] + pool_window(x, **attributes).outputs


def _lowest(x: Array) -> Any:
    return -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min


def _places_of_maxima(x: Array, maxima: Array, window: Window, storage_order: int) -> Array:
    """The flat index of the first maximum in each window; -1 for a window that holds only padding."""
    if storage_order not in (0, 1):
        raise InvalidArgument(f"expected 0 or 1 as storage_order, got {storage_order}")
    area, planes = prod(window.inputs), np.arange(prod(x.shape[:2])).reshape(x.shape[:2] + (1,) * (x.ndim - 2))
    numbering = np.arange(area).reshape((1, 1, *window.inputs), order="F" if storage_order else "C")
    places, seen, chosen = unfold(numbering, window, -1), unfold(x, window), np.full(maxima.shape, -1)
    for tap in np.ndindex(window.kernel) if chosen.size else ():
        obey_termination()
        values, place = seen[:, :, *tap], places[:, :, *tap]
        np.copyto(chosen, place, where=(chosen < 0) & ((values == maxima) | (values != values)))
    return np.where(chosen < 0, -1, chosen + planes * area)


@op("MaxPool", shape=pool_shape, dtype=lambda x, **_: [x.dtype, INT64], widen=True)
def max_pool(
    x: Numeric,
    *,
    kernel_shape: tuple[int, ...],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: tuple[int, ...] | None = None,
    pads: tuple[int, ...] | None = None,
    storage_order: int = 0,
    strides: tuple[int, ...] | None = None,
    output_count: int = 1,
) -> Array | tuple[Array, Array]:
    geometry = {"auto_pad": auto_pad, "ceil_mode": ceil_mode, "dilations": dilations, "pads": pads, "strides": strides}
    window = pool_window(x, kernel_shape=kernel_shape, **geometry)
    maxima = reduce_windows(np.maximum, x, window, _lowest(x))
    return maxima if output_count < 2 else (maxima, _places_of_maxima(x, maxima, window, storage_order))


def average_divisors(window: Window, count_include_pad: int) -> Array:
    """How many taps count at each position. Those past the end padding never do."""
    divisors = np.ones(())
    for axis, (size, begin, end) in enumerate(zip(window.inputs, window.begins, window.ends)):
        start, stop = (-begin, size + end) if count_include_pad else (0, size)
        divisors = np.multiply.outer(divisors, taps_within(window, axis, start, stop)[2])
    return np.maximum(divisors, 1)


@op("AveragePool", shape=pool_shape, widen=True)
def average_pool(
    x: Floating,
    *,
    kernel_shape: tuple[int, ...],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: tuple[int, ...] | None = None,
    pads: tuple[int, ...] | None = None,
    strides: tuple[int, ...] | None = None,
) -> Array:
    geometry = {"auto_pad": auto_pad, "ceil_mode": ceil_mode, "dilations": dilations, "pads": pads, "strides": strides}
    window = pool_window(x, kernel_shape=kernel_shape, **geometry)
    sums = reduce_windows(np.add, x.astype(np.float64, copy=False), window, 0)
    return (sums / average_divisors(window, count_include_pad)).astype(x.dtype)


def _powers(x: Array, p: float) -> Array:
    if not p > 0:
        raise InvalidArgument(f"expected a positive p, got {p}")
    return np.abs(x, dtype=np.float64) ** p


@op("LpPool", shape=pool_shape, widen=True)
def lp_pool(
    x: Floating,
    *,
    kernel_shape: tuple[int, ...],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: tuple[int, ...] | None = None,
    p: float = 2,
    pads: tuple[int, ...] | None = None,
    strides: tuple[int, ...] | None = None,
) -> Array:
    geometry = {"auto_pad": auto_pad, "ceil_mode": ceil_mode, "dilations": dilations, "pads": pads, "strides": strides}
    window = pool_window(x, kernel_shape=kernel_shape, **geometry)
    return (reduce_windows(np.add, _powers(x, p), window, 0) ** (1 / p)).astype(x.dtype)


def _spatial_axes(x: Operand) -> tuple[int, ...]:
    if x.ndim < 2:
        raise InvalidArgument(f"expected an input with a batch and channels, got the shape {list(x.shape)}")
    return tuple(range(2, x.ndim))


def global_pool_shape(x: Operand, **_: Any) -> Shape:
    return x.shape[:2] + (1,) * len(_spatial_axes(x))


@op("GlobalMaxPool", shape=global_pool_shape, widen=True)
def global_max_pool(x: Floating) -> Array:
    return x.max(_spatial_axes(x), keepdims=True, initial=-np.inf)


@op("GlobalAveragePool", shape=global_pool_shape, widen=True)
def global_average_pool(x: Floating) -> Array:
    return (x.sum(_spatial_axes(x), np.float64, keepdims=True) / prod(x.shape[2:])).astype(x.dtype)


@op("GlobalLpPool", shape=global_pool_shape, widen=True)
def global_lp_pool(x: Floating, *, p: float = 2) -> Array:
    return (_powers(x, p).sum(_spatial_axes(x), keepdims=True) ** (1 / p)).astype(x.dtype)


def _unpooled_shape(
    x: Operand,
    indices: Operand,
    output_shape: Operand | None = None,
    *,
    kernel_shape: tuple[int, ...],
    **geometry: Any,
) -> Shape:
    require_rank(indices, x.ndim, "indices")
    for ours, theirs in zip(x.shape, indices.shape):
        require_equal(ours, theirs, "the sizes of the input and of its indices")
    if output_shape is None:
        return x.shape[:2] + transposed_window(spatial_sizes(x), kernel_shape, **geometry).outputs
    require_equal(output_shape.size, x.ndim, "the length of output_shape and the input's rank")
    return requested_shape(output_shape)


@op("MaxUnpool", since=9, shape=_unpooled_shape, shaped_by=("output_shape",))
def max_unpool(
    x: Floating,
    indices: Integer,
    output_shape: Integer | None = None,
    *,
    kernel_shape: tuple[int, ...],
    pads: tuple[int, ...] | None = None,
    strides: tuple[int, ...] | None = None,
) -> Array:
    shape = _unpooled_shape(x, indices, output_shape, kernel_shape=kernel_shape, pads=pads, strides=strides)
    y = np.zeros(shape, x.dtype)
    outside = indices[(indices < 0) | (indices >= y.size)]
    if outside.size:
        raise InvalidArgument(f"expected indices from 0 to {y.size - 1} for the shape {list(shape)}, got {outside[0]}")
    y.reshape(-1)[indices] = x
    return y
