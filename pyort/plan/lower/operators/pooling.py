"""Pools over sliding windows, their inverses, and LRN, which pools over the channels."""

from __future__ import annotations

from math import prod
from typing import Any

from pyort.graph.dims import typical_of
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, INT64
from pyort.ops.standard.convolution import col2im_geometry
from pyort.ops.standard.pooling import pool_window
from pyort.ops.standard.windows import Window, sliding_window
from pyort.plan.ir.terms import Tensor, Term, dense_strides
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import apply
from pyort.plan.lower.operators.arithmetic import affine, multiply, number
from pyort.plan.lower.operators.byte_windows import max_pool_of_bytes
from pyort.plan.lower.operators.convolution import windowed
from pyort.plan.lower.operators.planes import (
    FEW_CHANNELS,
    Axis,
    axes_of,
    located_maxima,
    planes_arguments,
    pooled_planes,
    row_axis,
)
from pyort.plan.lower.operators.quantization import BYTES, quantized
from pyort.plan.lower.operators.reductions import reduced
from pyort.plan.select.registry import Declined, lowering, require_float32, require_type


def _goes_by_planes(plan: Builder, x: Term, axes: list[Axis]) -> bool:
    """Vectors go along the rows if the channels are few, or if the rows are contiguous and fill a few vectors."""
    channels, rows = x.shape[1], row_axis(axes)
    if isinstance(channels, int) and channels <= FEW_CHANNELS:
        return True
    # The two kernels add in different orders, so equal bits rule out going by sizes that vary.
    width = x.shape[rows]
    is_wide = typical_of(width) >= 3 * plan.kernels.lanes or (
        plan.target.batch_invariant and not isinstance(width, int)
    )
    return x.order.index(rows) > x.order.index(1) and is_wide


def _pooled_along(plan: Builder, x: Term, along: int, axis: Axis, *, sums: bool) -> Tensor:
    """Pools along any one axis. The result keeps the input's layout."""
    order = x.order
    place, dense = order.index(along), plan.dense(x, order)
    outer, inner = (prod(x.shape[own] for own in part) for part in (order[:place], order[place + 1 :]))
    planes = (outer, 1, axis.inputs, inner)
    y = pooled_planes(plan, dense.view(planes, dense_strides(planes)), [axis, Axis(inner, inner)], sums=sums)
    shape = (*x.shape[:along], axis.outputs, *x.shape[along + 1 :])
    return y.view(shape, dense_strides(shape, order))


def _along_one(window: Window, x: Term, index: int) -> Window:
    """Gives the window without its other axes."""
    rank = len(window.kernel)
    kernel = tuple(size if axis == index else 1 for axis, size in enumerate(window.kernel))
    pads = [width if axis % rank == index else 0 for axis, width in enumerate((*window.begins, *window.ends))]
    return sliding_window(x.shape[2:], kernel, pads=pads, dilations=window.dilations)


def _pooled(plan: Builder, x: Term, window: Window, axes: list[Axis], *, sums: bool) -> Term:
    """Takes the maximum under a window, or the sum over the number of taps that the `axes` count."""
    if len(axes) > lib.WINDOW_AXES:
        for along, axis in enumerate(axes, 2):
            x = _pooled_along(plan, x, along, axis, sums=sums)
        return x
    if _goes_by_planes(plan, x, axes):
        return pooled_planes(plan, x, axes, sums=sums)
    if not sums and max(window.strides) == 1 and prod(window.kernel) > 2 * sum(window.kernel):
        for index in range(len(axes)):  # The maximum under a large window is cheaper one axis at a time.
            x = windowed(plan, x, _along_one(window, x, index), lib.WINDOW_MAXIMUM)
        return x
    starts, stops = zip(*(axis.counted for axis in reversed(axes)))
    kind = lib.WINDOW_AVERAGE if sums else lib.WINDOW_MAXIMUM
    return windowed(plan, x, window, kind, counted_from=starts, counted_to=stops)


@lowering("MaxPool", cases="float and 8 bits; indices for up to three spatial axes")
def max_pool(plan: Builder, x: Term, *, storage_order: int = 0, **attributes: Any) -> Any:
    """Bytes that their own kernel doesn't suit are pooled as floats."""
    require_type((FLOAT32, *BYTES), x)
    window, has_indices = pool_window(x, **attributes), len(plan.results) > 1
    axes, is_bytes = axes_of(window), x.dtype in BYTES
    if storage_order not in (0, 1):
        raise Declined("its storage order is neither 0 nor 1")
    is_usual = x.ndim <= 4 and prod(window.kernel) <= lib.MOST_BYTE_WINDOW_TAPS and not has_indices
    if is_bytes and is_usual and typical_of(x.shape[1]) > FEW_CHANNELS:
        return max_pool_of_bytes(plan, x, window)
    reals = apply(plan, lib.OP_COPY, x) if is_bytes else x
    maxima: Term
    if has_indices:
        maxima, *places = located_maxima(plan, reals, axes, is_column_major=bool(storage_order))
    else:
        maxima, places = _pooled(plan, reals, window, axes, sums=False), []
    return [quantized(plan, maxima, None) if is_bytes else maxima, *places]


@lowering("AveragePool", approximate=True)
def average_pool(plan: Builder, x: Term, *, count_include_pad: int, **attributes: Any) -> Term:
    require_float32(x)
    window, counts = pool_window(x, **attributes), bool(count_include_pad)
    axes = [
        axis._replace(counted=(-axis.begin * counts, axis.inputs + end * counts))
        for axis, end in zip(axes_of(window), window.ends)
    ]
    return _pooled(plan, x, window, axes, sums=True)


def _power(plan: Builder, x: Term, exponent: float) -> Term:
    """Raises numbers that are not negative to a power."""
    if exponent in (0.5, 1):
        return x if exponent == 1 else apply(plan, lib.OP_SQRT, x)
    return multiply(plan, x, x) if exponent == 2 else apply(plan, lib.OP_POW, x, number(plan, exponent))


@lowering("LpPool", "GlobalLpPool", approximate=True)
def lp_pool(plan: Builder, x: Term, *, p: float, **attributes: Any) -> Term:
    require_float32(x)
    is_global, spatial = "kernel_shape" not in attributes, range(2, x.ndim)
    if not p > 0:
        raise Declined("its p is not positive")
    if is_global and p == 2:
        return reduced(plan, x, spatial, lib.OP_SQRT)
    powers = _power(plan, x if p == 2 else apply(plan, lib.OP_ABS, x), p)
    if is_global:
        return _power(plan, reduced(plan, powers, spatial, lib.OP_ADD), 1 / p)
    window = pool_window(x, **attributes)
    return _power(plan, _pooled(plan, powers, window, axes_of(window), sums=True), 1 / p)


@lowering("LRN", approximate=True)
def local_response_normalization(plan: Builder, x: Term, *, size: int, alpha: float, beta: float, bias: float) -> Term:
    """Nearly every model has the power 3/4, which takes two square roots."""
    require_float32(x)
    x, channels = plan.tensor(x), x.shape[1]
    sums = _pooled_along(
        plan, multiply(plan, x, x), 1, Axis(channels, channels, size, begin=(size - 1) // 2), sums=True
    )
    base = affine(plan, sums, alpha / size, bias)
    if beta != 0.75:
        return apply(plan, lib.OP_DIV, x, _power(plan, base, beta))
    root = _power(plan, base, 0.5)
    return apply(plan, lib.OP_DIV, x, multiply(plan, root, _power(plan, root, 0.5)))


@lowering("MaxUnpool")
def max_unpool(plan: Builder, x: Term, indices: Term, output_shape: Term | None = None, **_: Any) -> Tensor:
    require_float32(x)
    require_type((INT64,), indices)
    out = plan.allocate(FLOAT32, plan.shape)
    outer = 2 if x.shape[:2] == plan.shape[:2] else 0
    sizes = {"plane_size": prod(x.shape[outer:]), "result_plane_size": prod(plan.shape[outer:])}
    plan.call("unpool", x=plan.dense(x), places=plan.dense(indices), out=out, planes=prod(x.shape[:outer]), **sizes)
    return out


@lowering("Col2Im", cases="float, up to three spatial axes", approximate=True)
def col2im(plan: Builder, columns: Term, image_shape: Term, block_shape: Term, **geometry: Any) -> Tensor:
    """It is a transposed convolution by ones, in which each tap has inputs of its own."""
    require_float32(columns)
    window, shape = col2im_geometry(columns, image_shape, block_shape, **geometry)
    axes = [axis._replace(inputs=axis.outputs, outputs=axis.inputs) for axis in axes_of(window)]
    blocks = plan.reshape(plan.with_dense_axis(columns, 2), (*shape[:2], *window.kernel, *window.outputs))
    if all(axis.kernel == axis.stride and axis.dilation == 1 for axis in axes) and not any(geometry["pads"] or ()):
        woven = (own for axis in range(2, 2 + len(axes)) for own in (axis + len(axes), axis))
        if all(axis.inputs * axis.stride == axis.outputs for axis in axes):  # The blocks tile the image.
            return plan.reshape(blocks.permuted([0, 1, *woven]), shape)
    image = blocks.permuted([0, 1, *range(2 + len(axes), blocks.ndim)])
    tap_strides = blocks.strides[2 : 2 + len(axes)]
    planes = planes_arguments(image, axes, group=shape[1], is_transposed=True, tap_stride=tap_strides)
    out = plan.allocate(FLOAT32, shape)
    plan.call(
        "filter_planes", planes=planes, weights=number(plan, 1), out=out, is_transposed=True, groups=shape[1], filters=1
    )
    return out
