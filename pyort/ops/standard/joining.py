"""Operators that lay tensors end to end."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape, surely, unknown_dim
from pyort.graph.facts import Fact
from pyort.ops.operands import Array, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, common_type, integers, integers_or_unknown, resolve_axis
from pyort.ops.standard.slicing import with_dim


def concatenated(*parts: Operand, axis: int) -> Shape:
    """A part with nothing along the axis may have any other sizes: exporters stand one in for an empty cache."""
    shapes = [part.known_shape if isinstance(part, Fact) else part.shape for part in parts]
    known = [shape for shape in shapes if shape is not None] or [parts[0].shape]
    axis = resolve_axis(axis, len(known[0]))
    dims = None
    if all(len(shape) == len(known[0]) for shape in known):
        dims = _shared_dims(known, axis) or _shared_dims(
            [shape for shape in known if not surely(lambda: shape[axis] == 0)] or known[:1], axis
        )
    if dims is None:
        got = " and ".join(dict.fromkeys(str(list(shape)) for shape in known))
        raise InvalidArgument(f"expected shapes that differ only on axis {axis}, got {got}")
    return with_dim(dims, axis, _total([unknown_dim() if shape is None else shape[axis] for shape in shapes]))


def _total(sizes: list[Dim]) -> Dim:
    """Adds the sizes by halves. Each symbolic sum copies its terms, so a running total would cost their square."""
    half = len(sizes) // 2
    return sum(sizes) if half < 4 else _total(sizes[:half]) + _total(sizes[half:])


def _shared_dims(shapes: list[Shape], axis: int) -> Shape | None:
    dims = shapes[0]
    for shape in shapes[1:]:
        if any(index != axis and surely(lambda: dim != dims[index]) for index, dim in enumerate(shape)):
            return None
        dims = tuple(theirs if isinstance(theirs, int) else ours for ours, theirs in zip(dims, shape, strict=True))
    return dims


def _joined(parts: list[Array], axis: int) -> Array:
    return np.concatenate([part for part in parts if part.shape[axis]] or parts[:1], axis)


def _joined_dimensions(*parts: Fact, axis: int) -> Array:
    return _joined([part.content for part in parts], axis)


@op("Concat", since=4, shape=concatenated, dtype=common_type, content=_joined_dimensions)
def concat(first: Array, *rest: Array, axis: int) -> Array:
    concatenated(first, *rest, axis=axis)
    if any(part.dtype != first.dtype for part in rest):
        common_type(*map(Fact.of, (first, *rest)))
    return _joined([first, *rest], axis)


@op("Concat", shape=concatenated, dtype=common_type, content=_joined_dimensions)
def concat_with_default_axis(first: Array, *rest: Array, axis: int = 1) -> Array:
    return concat(first, *rest, axis=axis)


def _repeat_counts(x: Operand, repeats: Operand | list[Any]) -> list[Any]:
    counts = [unknown_dim() if count is None else count for count in integers_or_unknown(repeats)]
    if len(counts) != x.ndim or any(surely(lambda: count < 0) for count in counts):
        raise InvalidArgument(f"expected a count of 0 or more for each axis of the shape {list(x.shape)}, got {counts}")
    return counts


def tiled(x: Operand, repeats: Operand | list[Any]) -> Shape:
    return tuple(size * count for size, count in zip(x.shape, _repeat_counts(x, repeats), strict=True))


@op("Tile", since=6, shape=tiled, content=True, shaped_by=("repeats",))
def tile(x: Array, repeats: Integer) -> Array:
    # Allocating first makes an absurd size fail before any work is done.
    y = np.empty(tiled(x, repeats), x.dtype)
    if y.size:
        pairs = [pair for pair in zip(integers(repeats), x.shape, strict=True) if pair != (1, 1)]
        copies = y.reshape([size for pair in pairs for size in pair])
        copies[...] = x.reshape([size for _, length in pairs for size in (1, length)])
    return y


def _repeats_on_axis(x: Operand, tiles: Operand, axis: Operand) -> list[Any]:
    if tiles.size != 1 or axis.size != 1:
        raise InvalidArgument(f"expected one count and one axis, got {tiles.size} and {axis.size}")
    return list(with_dim((1,) * x.ndim, resolve_axis(int(axis.item()), x.ndim), int(tiles.item())))


@op("Tile", shape=lambda x, tiles, axis: tiled(x, _repeats_on_axis(x, tiles, axis)), shaped_by=("tiles", "axis"))
def tile_one_axis(x: Array, tiles: Array, axis: Array) -> Array:
    return tile(x, np.array(_repeats_on_axis(x, tiles, axis)))
