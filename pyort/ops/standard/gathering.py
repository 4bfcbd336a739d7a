"""Operators that read a tensor's elements at given indices."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape, Undecided, surely
from pyort.graph.facts import Fact
from pyort.ops.operands import Array, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, require_equal, require_rank, resolve_axis


def checked_indices(indices: Array, size: int, axis: int) -> Array:
    """Indices along an axis of this size, counted from the front."""
    lowest, highest = (int(indices.min()), int(indices.max())) if indices.size else (0, -1)
    if lowest < -size or highest >= size:
        raise InvalidArgument(
            f"an index is out of bounds: expected {-size} to {size - 1} on axis {axis}, "
            f"got {highest if highest >= size else lowest}"
        )
    indices = indices.astype(np.intp, copy=False)
    return np.where(indices < 0, indices + size, indices) if lowest < 0 else indices


def gathered(data: Operand, indices: Operand, *, axis: int) -> Shape:
    axis = resolve_axis(axis, data.ndim)
    return (*data.shape[:axis], *indices.shape, *data.shape[axis + 1 :])


def _gathered_dimensions(data: Fact, indices: Fact, *, axis: int) -> Array:
    if indices.constant is None:
        raise Undecided
    return gather(data.content, indices.constant, axis=axis)


@op("Gather", shape=gathered, content=_gathered_dimensions)
def gather(data: Array, indices: Integer, *, axis: int = 0) -> Array:
    shape = gathered(data, indices, axis=axis)
    axis = resolve_axis(axis, data.ndim)
    positions = checked_indices(indices, data.shape[axis], axis).reshape(-1)
    if data.flags.c_contiguous and data.flags.aligned:  # `take` is faster, but would first copy any other table whole
        return data.take(positions, axis).reshape(shape)
    index: Any = (*[slice(None)] * axis, positions)
    return data[index].reshape(shape)


def elements_shape(data: Operand, indices: Operand, *, axis: int) -> Shape:
    require_rank(indices, data.ndim, "indices")
    axis = resolve_axis(axis, data.ndim)
    if any(i != axis and surely(lambda: indices.shape[i] > data.shape[i]) for i in range(data.ndim)):
        raise InvalidArgument(
            f"expected indices no larger than the data's shape {list(data.shape)} except on axis {axis}, "
            f"got the shape {list(indices.shape)}"
        )
    return indices.shape


def element_coordinates(data: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    """For each axis, an array that broadcasts to the indices' shape."""
    coordinates: list[Array] = list(np.indices(elements_shape(data, indices, axis=axis), sparse=True))
    axis = resolve_axis(axis, data.ndim)
    coordinates[axis] = checked_indices(indices, data.shape[axis], axis)
    return tuple(coordinates)


@op("GatherElements", since=11, shape=elements_shape)
def gather_elements(data: Array, indices: Integer, *, axis: int = 0) -> Array:
    return data[element_coordinates(data, indices, axis)]


def slices_shape(data: Operand, indices: Operand, *, batch_dims: int) -> Shape:
    """The shape of the slices that the tuples along the last axis of `indices` select."""
    if not 0 <= batch_dims < min(data.ndim, indices.ndim):
        raise InvalidArgument(
            f"expected data and indices with more than {batch_dims} axes, and 'batch_dims' of 0 or more; "
            f"got the shapes {list(data.shape)} and {list(indices.shape)}"
        )
    most = data.ndim - batch_dims
    depth = next((depth for depth in range(most + 1) if indices.shape[-1] == depth), None)
    if depth is None:
        raise InvalidArgument(f"expected at most {most} indices in a tuple, got {indices.shape[-1]}")
    batch = [require_equal(data.shape[i], indices.shape[i], "the batch dimensions") for i in range(batch_dims)]
    return (*batch, *indices.shape[batch_dims:-1], *data.shape[batch_dims + depth :])


def tuple_coordinates(data: Array, indices: Array, batch_dims: int = 0) -> tuple[Any, ...]:
    """For each batch axis and each indexed axis, an array that broadcasts to the shape of `indices[..., 0]`."""
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    axes = range(batch_dims, batch_dims + indices.shape[-1])
    return (*batch, *(checked_indices(indices[..., axis - batch_dims], data.shape[axis], axis) for axis in axes))


@op("GatherND", since=11, shape=slices_shape)
def gather_slices(data: Array, indices: Integer, *, batch_dims: int = 0) -> Array:
    shape = slices_shape(data, indices, batch_dims=batch_dims)
    return np.broadcast_to(data[(*tuple_coordinates(data, indices, batch_dims), ...)], shape)
