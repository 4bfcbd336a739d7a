"""Operators that read an image at coordinates that come as data."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape, surely
from pyort.memory.element_types import STRING
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, common_type, require_equal, require_rank
from pyort.ops.standard.attention_core import require_shape
from pyort.ops.standard.convolution import apply_filters, conv_shape, conv_window, per_channel
from pyort.ops.standard.interpolation import as_interpolable, filter_taps, from_interpolated, require_one_of
from pyort.ops.standard.reshaping import requested_shape
from pyort.ops.standard.windows import spatial_sizes

_FAR_OUTSIDE = 2.0**40  # coordinates are clipped to this, so that they can be indices
_GRID_MODES = {"nearest": "nearest", "linear": "linear", "cubic": "cubic", "bilinear": "linear", "bicubic": "cubic"}


def _brought_inside(indices: Array, size: int, padding_mode: str, align_corners: int) -> Array:
    if padding_mode == "zeros" or size == 0:
        return indices
    if padding_mode == "border":
        return indices.clip(0, size - 1)
    # The mirrors stand on the centers of the outer elements, or else on their edges.
    period = max(2 * size - 2, 1) if align_corners else 2 * size
    indices = indices % period
    return np.where(indices < size, indices, period - indices - (not align_corners))


def sample(
    x: Array, coordinates: Sequence[Array], mode: str, padding_mode: str = "zeros", align_corners: int = 0
) -> Array:
    """Reads [batch, channels, *sizes] at points, given for each axis as [batch, points]: [batch, channels, points]."""
    batch, channels, *sizes = x.shape
    area = prod(sizes)
    # A row holds one element of every channel. Each image gets one more, for the points that lie outside.
    rows = np.full((batch, area + 1, channels), "" if x.dtype == STRING else 0, x.dtype)
    rows[:, :area] = x.reshape(batch, channels, area).swapaxes(1, 2)
    rows = rows.reshape(batch * (area + 1), channels)
    taps_by_axis = []
    for axis, (along, size) in enumerate(zip(coordinates, sizes)):
        along = along.clip(-_FAR_OUTSIDE, _FAR_OUTSIDE)
        if mode == "nearest":
            indices = np.rint(np.nan_to_num(along, nan=-1)).astype(np.intp)[..., None]
            weights = np.ones(indices.shape)
        else:
            indices, weights = filter_taps(along, mode)
        indices = _brought_inside(indices, size, padding_mode, align_corners)
        offsets = np.where((indices >= 0) & (indices < size), indices * prod(sizes[axis + 1 :]), area)
        taps_by_axis.append(list(zip(np.moveaxis(offsets, 2, 0), np.moveaxis(weights, 2, 0))))
    y: Any = 0
    for corner in itertools.product(*taps_by_axis):
        places = np.minimum(sum(offset for offset, _ in corner), area) + np.arange(batch)[:, None] * (area + 1)
        values = rows.take(places, 0)
        y = values if mode == "nearest" else y + values * np.asarray(prod(w for _, w in corner), x.dtype)[..., None]
    return y.swapaxes(1, 2)


def _grid_sample_shape(x: Operand, grid: Operand, *, mode: str, padding_mode: str, **_: Any) -> Shape:
    require_one_of(mode, _GRID_MODES, "mode")
    require_one_of(padding_mode, ("zeros", "border", "reflection"), "padding_mode")
    rank = len(spatial_sizes(x))
    require_rank(grid, rank + 2, "a grid")
    require_equal(grid.shape[-1], rank, "the grid's last size and the input's number of spatial axes")
    batch = require_equal(x.shape[0], grid.shape[0], "the batch sizes of the input and the grid")
    return (batch, x.shape[1], *grid.shape[1:-1])


@op("GridSample", since=16, shape=_grid_sample_shape, widen=True)
def grid_sample(
    x: Array, grid: Floating, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Array:
    shape = _grid_sample_shape(x, grid, mode=mode, padding_mode=padding_mode)
    points = grid.reshape(len(x), prod(shape[2:]), x.ndim - 2) + 1
    coordinates = [
        points[..., -1 - axis] / 2 * (size - 1) if align_corners else (points[..., -1 - axis] * size - 1) / 2
        for axis, size in enumerate(x.shape[2:])
    ]
    if mode == "nearest":
        return sample(x, coordinates, mode, padding_mode, align_corners).reshape(shape)
    y = sample(as_interpolable(x), coordinates, _GRID_MODES[mode], padding_mode, align_corners)
    return from_interpolated(y, x.dtype, truncate=True).reshape(shape)


def _affine_grid_shape(theta: Operand, size: Operand, **_: Any) -> Shape:
    shape = requested_shape(size)
    if len(shape) < 3:
        raise InvalidArgument(f"expected a batch, channels and spatial sizes in the input 'size', got {list(shape)}")
    rank = len(shape) - 2
    require_shape(theta, (shape[0], rank, rank + 1), "theta")
    return (theta.shape[0], *shape[2:], rank)


@op("AffineGrid", since=20, shape=_affine_grid_shape, shaped_by=("size",), widen=True)
def affine_grid(theta: Floating, size: Integer, *, align_corners: int = 0) -> Array:
    shape = _affine_grid_shape(theta, size)
    rank = shape[-1]
    columns = np.moveaxis(theta, 2, 0).reshape((rank + 1, len(theta)) + (1,) * rank + (rank,))
    grid = np.empty(shape)
    grid[...] = columns[rank]
    for axis, count in enumerate(shape[1:-1] if grid.size else ()):
        places = np.linspace(-1, 1, count) if align_corners else (2 * np.arange(count) + 1) / count - 1
        grid += places.reshape((count,) + (1,) * (rank - axis)) * columns[rank - 1 - axis]
    return grid.astype(theta.dtype)


def _deform_conv_shape(
    x: Operand,
    weight: Operand,
    offset: Operand,
    bias: Operand | None = None,
    mask: Operand | None = None,
    *,
    offset_group: int,
    **attributes: Any,
) -> Shape:
    shape = conv_shape(x, weight, bias, **attributes)
    if offset_group < 1 or surely(lambda: x.shape[1] % offset_group != 0):
        raise InvalidArgument(f"expected an offset_group that divides the {x.shape[1]} channels, got {offset_group}")
    taps = offset_group * prod(weight.shape[2:])
    require_shape(offset, (shape[0], taps * (x.ndim - 2), *shape[2:]), "offset")
    require_shape(mask, (shape[0], taps, *shape[2:]), "mask")
    return shape


@op("DeformConv", since=19, shape=_deform_conv_shape, dtype=common_type, widen=True)
def deform_conv(
    x: Floating,
    weight: Floating,
    offset: Floating,
    bias: Floating | None = None,
    mask: Floating | None = None,
    *,
    dilations: tuple[int, ...] | None = None,
    group: int = 1,
    kernel_shape: tuple[int, ...] | None = None,
    offset_group: int = 1,
    pads: tuple[int, ...] | None = None,
    strides: tuple[int, ...] | None = None,
) -> Array:
    geometry: dict[str, Any] = {"dilations": dilations, "kernel_shape": kernel_shape, "pads": pads, "strides": strides}
    _deform_conv_shape(x, weight, offset, bias, mask, offset_group=offset_group, group=group, **geometry)
    window = conv_window(x, weight, group=group, **geometry)
    rank, images, taps, positions = x.ndim - 2, len(x) * offset_group, prod(window.kernel), prod(window.outputs)
    shifts = offset.reshape(images, taps, rank, positions)
    tap_indices = np.indices(window.kernel).reshape(rank, taps, 1)
    position_indices = np.indices(window.outputs).reshape(rank, 1, positions)
    coordinates = []
    for axis, (dilation, stride, begin) in enumerate(zip(window.dilations, window.strides, window.begins)):
        regular = tap_indices[axis] * dilation + position_indices[axis] * stride - begin
        coordinates.append((regular + shifts[:, :, axis]).reshape(images, taps * positions))
    columns = sample(x.reshape(images, x.shape[1] // offset_group, *window.inputs), coordinates, "linear")
    if mask is not None:
        columns *= mask.reshape(images, 1, taps * positions)
    y = apply_filters(weight, columns.reshape(x.shape[:2] + window.kernel + window.outputs), group)
    return y if bias is None else y + per_channel(bias, y.ndim)
