"""Operators that add or remove elements at the ends of axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape, Undecided, surely, unknown_dim
from pyort.ops.operands import Array, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, integers, integers_or_unknown, resolve_axes
from pyort.ops.standard.patterns import only_element, zero_of
from pyort.ops.standard.reshaping import requested_shape
from pyort.ops.standard.slicing import Integers


def _reflect(positions: Array, size: int) -> Array:
    period = max(2 * size - 2, 1)
    return np.minimum(positions % period, -positions % period)


# For positions outside an axis of some size, the positions inside it that they repeat.
_SOURCES: dict[str, Callable[[Array, int], Array]] = {
    "edge": lambda positions, size: positions.clip(0, size - 1),
    "reflect": _reflect,
    "wrap": lambda positions, size: positions % size,
}


def _widths_or_unknown(x: Operand, pads: Integers, axes: Integers | None) -> list[tuple[Any, Any]]:
    amounts = integers_or_unknown(pads)
    named = range(x.ndim) if axes is None else resolve_axes(integers(axes), x.ndim)
    if len(amounts) != 2 * len(named):
        raise InvalidArgument(f"expected 2 pads for each of {len(named)} axes, got {len(amounts)}")
    widths = dict(zip(named, zip(amounts, amounts[len(named) :]), strict=True))
    for axis, (before, after) in widths.items():
        if before is not None and surely(lambda: x.shape[axis] + before + after < 0):
            raise InvalidArgument(f"the pads {amounts} remove more than axis {axis} of the shape {list(x.shape)} has")
    return [widths.get(axis, (0, 0)) for axis in range(x.ndim)]


def pad_widths(x: Operand, pads: Integers, axes: Integers | None = None) -> list[tuple[Dim, Dim]]:
    """How many elements are added before and after, for every axis of `x`. A negative number removes elements."""
    widths = _widths_or_unknown(x, pads, axes)
    if any(before is None for before, _ in widths):
        raise Undecided
    return widths


def padded(
    x: Operand, pads: Integers, constant_value: Any = None, axes: Integers | None = None, *, mode: str, **_: Any
) -> Shape:
    if mode != "constant" and mode not in _SOURCES:
        raise InvalidArgument(f"expected the mode constant, reflect, edge or wrap, got {mode!r}")
    return tuple(
        unknown_dim() if before is None else size + before + after
        for size, (before, after) in zip(x.shape, _widths_or_unknown(x, pads, axes), strict=True)
    )


def _pad(x: Array, widths: Sequence[tuple[Any, Any]], mode: str, fill: Array) -> Array:
    """Removes first, so what is removed is never repeated."""
    y = np.empty([size + before + after for size, (before, after) in zip(x.shape, widths, strict=True)], x.dtype)
    kept = x[(*(slice(max(-before, 0), after if after < 0 else None) for before, after in widths), ...)]
    if mode == "constant":
        y[...] = fill
    elif y.size and not kept.size:
        raise InvalidArgument(f"the mode {mode!r} needs elements to repeat, and the shape is {list(kept.shape)}")
    if not kept.size:
        return y
    region: list[Any] = [slice(max(before, 0), max(before, 0) + size) for size, (before, _) in zip(kept.shape, widths)]
    y[(*region, ...)] = kept
    if mode != "constant":
        for axis, inner in enumerate(region):
            outer = np.concatenate((np.arange(inner.start), np.arange(inner.stop, y.shape[axis])))
            sources = _SOURCES[mode](outer - inner.start, kept.shape[axis]) + inner.start
            grown = np.moveaxis(y[(..., *region[axis + 1 :])], axis, 0)
            grown[outer] = grown[sources]
    return y


@op("Pad", shape=lambda x, *, paddings, **rest: padded(x, paddings, **rest))
def pad_by_paddings(x: Array, *, paddings: tuple[int, ...], mode: str = "constant", value: float = 0.0) -> Array:
    return pad_by_attribute(x, pads=paddings, mode=mode, value=value)


@op("Pad", since=2, shape=padded)
def pad_by_attribute(x: Array, *, pads: tuple[int, ...], mode: str = "constant", value: float = 0.0) -> Array:
    return pad(x, np.array(pads, np.int64), np.array(value).astype(x.dtype), mode=mode)


@op("Pad", since=11, shape=padded, shaped_by=("pads", "axes"))
def pad(
    x: Array, pads: Integer, constant_value: Array | None = None, axes: Integer | None = None, *, mode: str = "constant"
) -> Array:
    padded(x, pads, None, axes, mode=mode)
    fill = zero_of(x.dtype)
    if mode == "constant" and constant_value is not None and constant_value.size:
        only_element(constant_value, "'constant_value'")
        fill = constant_value.reshape(())
    return _pad(x, pad_widths(x, pads, axes), mode, fill)


def _centered_shape(x: Operand, shape: Operand, *, axes: tuple[int, ...] | None) -> Shape:
    named = range(x.ndim) if axes is None else resolve_axes(axes, x.ndim)
    sizes = requested_shape(shape)
    if len(sizes) != len(named):
        raise InvalidArgument(f"expected a size for each of {len(named)} axes, got {list(sizes)}")
    by_axis = dict(zip(named, sizes, strict=True))
    return tuple(by_axis.get(axis, size) for axis, size in enumerate(x.shape))


def centering_widths(x: Operand, shape: Operand, axes: tuple[int, ...] | None) -> list[tuple[Dim, Dim]]:
    """Gives the widths of the Pad that has the same effect as a CenterCropPad."""
    changes = [new - old for new, old in zip(_centered_shape(x, shape, axes=axes), x.shape, strict=True)]
    befores = [change // 2 if change > 0 else -(-change // 2) for change in changes]  # the odd element goes last
    return [(before, change - before) for before, change in zip(befores, changes, strict=True)]


@op("CenterCropPad", since=18, shape=_centered_shape, shaped_by=("shape",))
def center_crop_pad(x: Array, shape: Integer, *, axes: tuple[int, ...] | None = None) -> Array:
    return _pad(x, centering_widths(x, shape, axes), "constant", zero_of(x.dtype))
