"""The geometry of a window that slides over spatial axes, and the ways to move elements along it."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from pyort.base.cancellation import obey_termination
from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape, or_unknown, surely
from pyort.ops.operands import Array
from pyort.ops.rules import Operand

_SAME_MODES = ("SAME_UPPER", "SAME_LOWER")
_AUTO_PAD_MODES = ("NOTSET", "VALID", *_SAME_MODES)


class Window:
    """Every field has one entry per spatial axis. All but `strides` and `dilations` may be symbolic.

    Tap `t` of position `p` lies at `p * stride + t * dilation - begin` in the image. The image has the sizes `inputs`
    and the positions are the `outputs`; in a transposed window it is the other way round.

    `begins` and `ends` are the padding that the node asks for. In a pool the last position may reach past the
    end padding, and in a transposed window a negative end stands for output elements that no tap reaches.
    """

    def __init__(
        self, inputs: Shape, kernel: Shape, strides: Sequence[int] | None, dilations: Sequence[int] | None
    ) -> None:
        rank = len(inputs)
        self.inputs: Shape = tuple(inputs)
        self.kernel: Shape = per_axis(kernel, rank, "the kernel's shape", least=1)
        self.strides: tuple[int, ...] = per_axis(strides or (1,) * rank, rank, "strides", least=1)
        self.dilations: tuple[int, ...] = per_axis(dilations or (1,) * rank, rank, "dilations", least=1)
        self.extents: Shape = tuple((size - 1) * dilation + 1 for size, dilation in zip(self.kernel, self.dilations))
        self.begins: Shape = ()
        self.ends: Shape = ()
        self.outputs: Shape = ()

    def _add_axis(self, begin: Dim, end: Dim, output: Dim) -> None:
        axis = len(self.outputs)
        if output is not self.inputs[axis] and surely(lambda: output < 0):
            raise InvalidArgument(
                f"the spatial sizes {list(self.inputs)} are too small for the kernel {list(self.kernel)}: "
                f"with the pads {begin} and {end}, spatial axis {axis} would get the size {output}"
            )
        self.begins += (begin,)
        self.ends += (end,)
        self.outputs += (output,)


def per_axis(values: Sequence[Any], count: int, what: str, *, least: int) -> Shape:
    fits = len(values) == count
    for value in values:
        fits = fits and not (value < least if type(value) is int else surely(lambda: value < least))
    if not fits:
        raise InvalidArgument(f"expected {count} values of at least {least} as {what}, got {list(values)}")
    return tuple(values)


def spatial_sizes(x: Operand) -> Shape:
    if x.ndim < 3:
        raise InvalidArgument(f"expected an input with a batch, channels and spatial axes, got {list(x.shape)}")
    return x.shape[2:]


def _explicit_pads(auto_pad: str, pads: Sequence[int] | None, rank: int) -> Shape:
    if auto_pad and auto_pad not in _AUTO_PAD_MODES:
        raise InvalidArgument(f"expected one of {', '.join(_AUTO_PAD_MODES)} as auto_pad, got {auto_pad!r}")
    if not pads or auto_pad not in ("", "NOTSET"):
        return (0,) * 2 * rank
    return per_axis(pads, 2 * rank, "pads", least=0)


def _begin_of(total: Dim, auto_pad: str, *, may_be_negative: bool) -> Dim:
    """The share of automatic padding that comes first."""
    padding = max(total, 0) if may_be_negative else total
    return padding // 2 if auto_pad == "SAME_UPPER" else padding - padding // 2


def sliding_window(
    inputs: Shape,
    kernel: Shape,
    *,
    auto_pad: str = "NOTSET",
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    ceil_mode: int = 0,
    may_overhang: bool = False,
    **_: Any,
) -> Window:
    """The window of a convolution or a pool. It takes all of a node's attributes, and reads those that concern it.

    With `may_overhang`, an image that falls short of the kernel by less than a stride still gets one position.
    """
    window = Window(inputs, kernel, strides, dilations)
    pads = _explicit_pads(auto_pad, pads, len(inputs))
    for size, stride, extent, begin, end in zip(inputs, window.strides, window.extents, pads, pads[len(inputs) :]):
        if auto_pad in _SAME_MODES:
            output = (size + stride - 1) // stride
            total = (output - 1) * stride + extent - size
            if not surely(lambda: extent >= stride):
                total = or_unknown(lambda: max(total, 0))
            begin = _begin_of(total, auto_pad, may_be_negative=False)
            end = total - begin
        elif ceil_mode:  # rounds up, unless that adds a position that starts in the end padding
            output = (size + begin + min(end - extent + stride - 1, -1)) // stride + 1
        else:
            slack = size + (begin + end - extent)
            output = slack // stride + 1 if stride > 1 else size + (begin + end - extent + 1)
            if may_overhang and stride > 1:
                output = or_unknown(lambda: 1 if slack < 0 < size and slack > -stride else output)
        window._add_axis(begin, end, output)
    return window


def transposed_window(
    inputs: Shape,
    kernel: Shape,
    *,
    auto_pad: str = "NOTSET",
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    output_padding: Sequence[int] | None = None,
    output_shape: Sequence[int] | None = None,
    **_: Any,
) -> Window:
    """The window of a transposed convolution. `output_padding` is taken off the `ends`."""
    rank = len(inputs)
    window = Window(inputs, kernel, strides, dilations)
    pads = _explicit_pads(auto_pad, pads, rank)
    extras = per_axis(output_padding or (0,) * rank, rank, "output_padding", least=0)
    if output_shape:  # some exporters include the batch and the channels
        spatial = output_shape[2:] if len(output_shape) == rank + 2 else output_shape
        output_shape = per_axis(spatial, rank, "output_shape", least=0)
    for axis, (size, stride, extent, extra) in enumerate(zip(inputs, window.strides, window.extents, extras)):
        reached = (size - 1) * stride + extent
        if output_shape or auto_pad in _SAME_MODES:
            output = output_shape[axis] if output_shape else size * stride
            begin = or_unknown(lambda: _begin_of(reached + extra - output, auto_pad, may_be_negative=True))
        else:
            begin = pads[axis]
            output = reached + extra - begin - pads[rank + axis]
        window._add_axis(begin, reached - begin - output, output)
    return window


def _padded_image(
    leading: Shape, sizes: Shape, positions: Shape, window: Window, dtype: Any
) -> tuple[Array, Array, Array]:
    """Zeros with room for every tap: all of them, the image within them, and the taps as [..., *kernel, *positions]."""
    reach = [
        max(count - 1, 0) * step + extent for count, step, extent in zip(positions, window.strides, window.extents)
    ]
    padded = np.zeros(leading + tuple(map(max, reach, map(sum, zip(window.begins, sizes)))), dtype)
    inside: Any = (..., *(slice(begin, begin + size) for begin, size in zip(window.begins, sizes)))
    return padded, padded[inside], _taps_of(padded, positions, window)


def _taps_of(padded: Array, positions: Shape, window: Window) -> Array:
    steps = padded.strides[2:]
    # An axis with one entry never steps, and its attribute may be too large for a stride in bytes.
    strides = [
        step * factor * (count > 1)
        for step, factor, count in zip(steps * 2, window.dilations + window.strides, window.kernel + positions)
    ]
    shape = padded.shape[:2] + window.kernel + positions
    return np.lib.stride_tricks.as_strided(padded, shape, (*padded.strides[:2], *strides))


def unfold(x: Array, window: Window, fill: Any = 0) -> Array:
    """What each tap sees at each position, as a view of the shape [batch, channels, *kernel, *outputs]."""
    axes = zip(window.outputs, window.strides, window.extents, window.inputs)
    if not any(window.begins) and all((count - 1) * step + extent <= size for count, step, extent, size in axes):
        return _taps_of(x, window.outputs, window)
    padded, image, taps = _padded_image(x.shape[:2], window.inputs, window.outputs, window, x.dtype)
    if fill:
        padded.fill(fill)
    image[...] = x
    return taps


def folding_image(leading: Shape, window: Window, positions: Shape, sizes: Shape, dtype: Any) -> tuple[Array, Array]:
    """An image of zeros, and a view [batch, channels, *kernel, *positions] of it, by which `add_taps` adds to it."""
    padded, image, taps = _padded_image(leading, sizes, positions, window, dtype)
    if padded.dtype == object:
        padded.fill("")
    return image, taps


def add_taps(taps: Array, columns: Array) -> None:
    """Elements of one tap never overlap, nor do those of one position, so the shorter loop will do."""
    kernel, positions = taps.shape[2 : 1 + taps.ndim // 2], taps.shape[1 + taps.ndim // 2 :]
    by_tap = prod(kernel) <= prod(positions)
    for index in np.ndindex(kernel if by_tap else positions) if columns.size else ():
        obey_termination()
        part = (slice(None), slice(None), *index) if by_tap else (..., *index)
        taps[part] += columns[part]


def taps_within(window: Window, axis: int, start: int, stop: int) -> tuple[Array, Array, Array]:
    """For each position: where tap 0 lies, the first tap that lies from `start` to `stop`, and how many do."""
    origins = np.arange(window.outputs[axis]) * window.strides[axis] - window.begins[axis]
    first = np.maximum(-((origins - start) // window.dilations[axis]), 0)
    end = np.minimum(-((origins - stop) // window.dilations[axis]), window.kernel[axis])
    return origins, first, np.maximum(end - first, 0)


def reduce_windows(combine: np.ufunc, x: Array, window: Window, neutral: Any) -> Array:
    """Combines the taps of each position, one axis at a time and leaving out the padding."""
    for axis in range(len(window.inputs)):
        shape = x.shape[: axis + 2] + (window.outputs[axis],) + x.shape[axis + 3 :]
        reduced = np.full(shape, neutral, x.dtype)
        if reduced.size and x.size:
            _reduce_axis(combine, np.moveaxis(x, axis + 2, 0), np.moveaxis(reduced, axis + 2, 0), window, axis)
        x = reduced
    return x


def _reduce_axis(combine: np.ufunc, source: Array, target: Array, window: Window, axis: int) -> None:
    stride, dilation = window.strides[axis], window.dilations[axis]
    if window.kernel[axis] > len(target):
        for position, (origin, first, count) in enumerate(zip(*taps_within(window, axis, 0, len(source)))):
            if count:
                target[position] = combine.reduce(source[origin + first * dilation :: dilation][:count])
        return
    for tap in range(window.kernel[axis]):
        offset = tap * dilation - window.begins[axis]
        first = max(-(offset // stride), 0)
        seen = source[first * stride + offset :: stride][: max(len(target) - first, 0)]
        part = target[first : first + len(seen)]
        combine(part, seen, out=part)
