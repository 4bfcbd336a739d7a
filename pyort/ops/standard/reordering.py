"""Operators that keep every element and move it: between depth and space, or backward in time."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape, surely
from pyort.ops.operands import Array, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, require_rank
from pyort.ops.standard.scattering import require_shape


def _check_blocks(x: Operand, blocksize: int, mode: str) -> None:
    require_rank(x, 4, "an input")
    if blocksize < 1:
        raise InvalidArgument(f"expected a block size of 1 or more, got {blocksize}")
    if mode not in ("DCR", "CRD"):
        raise InvalidArgument(f"expected the mode DCR or CRD, got {mode!r}")


def _spread_shape(x: Operand, *, blocksize: int, mode: str) -> Shape:
    _check_blocks(x, blocksize, mode)
    batch, depth, height, width = x.shape
    if surely(lambda: depth % blocksize**2 != 0):
        raise InvalidArgument(f"expected a depth that is a multiple of {blocksize**2}, got the shape {list(x.shape)}")
    return batch, depth // blocksize**2, height * blocksize, width * blocksize


@op("DepthToSpace", shape=_spread_shape)
def depth_to_space(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    batch, depth, _, _ = shape = _spread_shape(x, blocksize=blocksize, mode=mode)
    if mode == "DCR":
        return x.reshape(batch, blocksize, blocksize, depth, *x.shape[2:]).transpose(0, 3, 4, 1, 5, 2).reshape(shape)
    return x.reshape(batch, depth, blocksize, blocksize, *x.shape[2:]).transpose(0, 1, 4, 2, 5, 3).reshape(shape)


def _stacked_shape(x: Operand, *, blocksize: int, mode: str) -> Shape:
    _check_blocks(x, blocksize, mode)
    batch, depth, height, width = x.shape
    if any(surely(lambda: size % blocksize != 0) for size in (height, width)):
        raise InvalidArgument(f"expected a height and width that {blocksize} divides, got the shape {list(x.shape)}")
    return batch, depth * blocksize**2, height // blocksize, width // blocksize


@op("SpaceToDepth", shape=_stacked_shape)
def space_to_depth(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    _, _, height, width = shape = _stacked_shape(x, blocksize=blocksize, mode=mode)
    blocks = x.reshape(*x.shape[:2], height, blocksize, width, blocksize)
    return blocks.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)).reshape(shape)


def checked_lengths(lengths: Array, longest: int) -> Array:
    if ((lengths < 0) | (lengths > longest)).any():
        raise InvalidArgument(f"expected sequence lengths from 0 to {longest}, got {lengths.min()} to {lengths.max()}")
    return lengths


def _sequences_shape(x: Operand, sequence_lens: Any, *, batch_axis: int, time_axis: int) -> Shape:
    if {batch_axis, time_axis} != {0, 1}:
        raise InvalidArgument(f"the batch and time axes must be 0 and 1 in some order, got {batch_axis}, {time_axis}")
    if x.ndim < 2:
        raise InvalidArgument(f"expected an input of rank 2 or more, got the shape {list(x.shape)}")
    require_shape(sequence_lens, (x.shape[batch_axis],), "sequence lengths")
    return x.shape


@op("ReverseSequence", since=10, shape=_sequences_shape)
def reverse_sequence(x: Array, sequence_lens: Integer, *, batch_axis: int = 1, time_axis: int = 0) -> Array:
    shape = _sequences_shape(x, sequence_lens, batch_axis=batch_axis, time_axis=time_axis)
    grid: list[Array] = list(np.indices(shape[:2], sparse=True))
    lengths = checked_lengths(sequence_lens, shape[time_axis]).reshape(grid[batch_axis].shape)
    times = grid[time_axis]
    grid[time_axis] = np.where(times < lengths, lengths - 1 - times, times)
    return x[tuple(grid)]
