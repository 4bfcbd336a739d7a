"""Convolutions. Most give their results with the channels innermost, and later layers keep that layout."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

from pyort.graph.dims import Dim, Shape, identical, minimum
from pyort.graph.facts import Fact
from pyort.graph.ir import Node
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, Array
from pyort.ops.standard.convolution import conv_window
from pyort.ops.standard.windows import Window
from pyort.plan.ir.terms import Tensor, Term, channels_last, is_one, merged_axes
from pyort.plan.lower.alternatives import Alternative, first_that_suits, is_never_met
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import Producer
from pyort.plan.lower.operators.arithmetic import add
from pyort.plan.lower.operators.byte_windows import window_arguments
from pyort.plan.lower.operators.clipped_convolution import LEAST_PADDED_SHARE, clipped, padded_share
from pyort.plan.lower.operators.copies import padded
from pyort.plan.lower.operators.planes import FEW_CHANNELS, filtered_planes, suits_planes
from pyort.plan.lower.operators.products import as_factor, call_gemm, packed_now, row_arguments
from pyort.plan.lower.operators.statistics import by_channel
from pyort.plan.lower.operators.winograd import best_tile_size, by_lines, by_tiles, margins_for_lines, suits_lines
from pyort.plan.packing.layouts import Layout, Packed, Panels, Rows
from pyort.plan.packing.winograd import WinogradPanels, by_filters, by_taps
from pyort.plan.select.products import product_layout
from pyort.plan.select.registry import Choice, Declined, lowering, require_float32
from pyort.plan.target import Target

Algorithm = Callable[
    [Builder, Term, Any, Window], Alternative
]  # It takes the plan, the image, the weight and the window.

_MOST_PADDING_IN_TILES = 0.5  # With a larger share, leaving the padding out saves more than Winograd's method does.


def is_depthwise(weight: Fact, group: int, rank: int = 2) -> bool:
    """Tells whether each channel has one filter of its own, in at most so many spatial axes."""
    return group > 1 and weight.ndim <= rank + 2 and weight.shape[:2] == (group, 1)


def _has_few_filters(weight: Fact, group: int, strides: Sequence[int] | None) -> bool:
    """Tells whether vectors had better go along the rows. For one tap, moving the channels out would not pay."""
    (filters, channels), stride = weight.shape[:2], max(strides or (1,))
    if stride > 2 or (channels > FEW_CHANNELS and prod(weight.shape[2:]) < 3):
        return False
    # A small bank of image filters has one vector of columns, which can't keep the multipliers of `gemm` busy.
    is_bank = group == stride == 1 and channels <= FEW_CHANNELS and filters <= 2 * FEW_CHANNELS
    return (is_bank and weight.ndim <= 4) or suits_planes(weight.ndim - 2, group, channels, filters // group)


def _by_channels(weight: Array) -> Array:
    """Arranges a depthwise weight as one row of channels for each tap."""
    return weight.reshape(len(weight), -1).T[None]


def select_algorithm(
    target: Target, x: Fact, weight: Fact, bias: Fact | None = None, *, group: int, **steps: Any
) -> Choice | None:
    """Chooses among the depthwise kernel, Winograd's method on tiles or along lines, and the direct products."""

    def choice(layout: Layout, *algorithms: Algorithm) -> Choice:
        return Choice({"weight": layout}, partial(_convolved, algorithms))

    if weight.dtype != FLOAT32 or weight.ndim < 3 or group < 1 or weight.shape[0] % group:
        return None
    if _has_few_filters(weight, group, steps["strides"]):
        return None
    if is_depthwise(weight, group, lib.WINDOW_AXES):
        return choice(Layout(Rows, _by_channels), _depthwise)
    strides, plain = steps["strides"] or (1,), Layout(Panels, by_filters, (group,), has_columns_first=group == 1)
    is_dense = {group, *strides, *(steps["dilations"] or ())} == {1}
    share = padded_share(x, weight, group=group, **steps)
    if (
        is_dense
        and weight.shape[2:] == (3, 3)
        and share < _MOST_PADDING_IN_TILES
        and (size := best_tile_size(x, weight))
    ):
        # Without the method, the bits are those of the tiles that it computes directly.
        return choice(Layout(WinogradPanels, by_taps, (size,)), _by_tiles) if target.winograd else choice(plain)
    layout = product_layout(target, weight, plain, may_round=weight.shape[1] % 2 == 0)
    if group > 1 or not issubclass(layout.kind, Panels):
        return choice(layout)
    lines = [_by_lines] if suits_lines(target, weight, strides[-1]) else []
    return choice(layout, *lines, *[clipped] if share >= LEAST_PADDED_SHARE else [])


def padded_image(plan: Builder, x: Term, begins: Shape, ends: Shape, fill: Term | None = None) -> Tensor:
    """Gives the image with its channels innermost, and with `fill`, by default zeros, around its spatial axes."""
    if all(identical(width, 0) for width in (*begins, *ends)):
        return plan.with_dense_axis(x, 1)
    return padded(plan, x, [(0, 0), (0, 0), *zip(begins, ends)], channels_last(x.ndim), fill=fill)


def gemm_arguments(image: Tensor, positions: Shape, window: Window, group: int, run: Dim = 0) -> dict[str, Any]:
    """Gives the arguments of a direct product. Each position is a row, which is read straight from the padded image.

    A row has runs of contiguous elements, which are as long as they can be, unless the weights were packed for a `run`.
    """
    channels, steps = image.shape[1] // group, image.strides[2:]
    tap_strides = (*(step * dilation for step, dilation in zip(steps, window.dilations)), 1)
    outer_axes = len(tap_strides) if identical(run, 0) else len(steps) - (run != channels)
    counts, strides = merged_axes((*window.kernel, channels), range(outer_axes), tap_strides)
    depth = run
    if identical(run, 0):
        depth = 1
        if counts and is_one(strides[0]):
            depth, _ = counts.pop(0), strides.pop(0)
    row_strides = (image.strides[0], *(step * stride for step, stride in zip(steps, window.strides)))
    rows = merged_axes((image.shape[0], *positions), range(len(row_strides)), row_strides)
    if len(counts) > 2 or len(rows[0]) > lib.ROW_AXES:
        raise Declined("its window has too many axes")
    return {
        "a": image,
        "rows": image.shape[0] * prod(positions),
        "depth": depth,
        "tap_counts": [*counts, 1, 1][:2],
        "tap_strides": strides,
        "batches": group,
        "a_batch_stride": channels,
        **row_arguments(*rows),
    }


def windowed(plan: Builder, x: Term, window: Window, kind: int, **arguments: Any) -> Producer:
    """Slides a window over each channel on its own. `kind` says how the kernel `window` combines what is under it."""
    arguments |= window_arguments(plan.with_dense_axis(x, 1), window, lib.WINDOW_AXES)

    def emit(nodes: Sequence[Node], **result: Any) -> None:
        plan.call("window", nodes, kind=kind, **arguments, **result)

    return Producer(plan, (*x.shape[:2], *window.outputs), channels_last(x.ndim), emit)


def _depthwise(plan: Builder, x: Term, weight: Term, window: Window) -> Alternative:
    """Convolves each channel with a filter of its own."""
    taps = weight.tensor() if isinstance(weight, Packed) else plan.dense(weight, (*range(1, x.ndim), 0))
    return 0, windowed(plan, x, window, lib.WINDOW_WEIGHTED, weights=taps)


def _unfolded(plan: Builder, image: Tensor, window: Window, group: int) -> dict[str, Any]:
    """Gives `gemm_arguments` for a window of many axes. The taps along all but two are copied side by side."""
    channels, steps = image.shape[1] // group, image.strides[4:]
    outer = (image.shape[0], *image.shape[2:4])
    positions = (step * stride for step, stride in zip(steps, window.strides[2:]))
    taps = (step * dilation for step, dilation in zip(steps, window.dilations[2:]))
    seen = image.view(
        (*outer, *window.outputs[2:], group, *window.kernel[2:], channels),
        (image.strides[0], *image.strides[2:4], *positions, channels, *taps, 1),
    )
    sizes = prod(window.outputs[2:]), prod(window.kernel[2:]) * image.shape[1]
    wide = plan.reshape(plan.dense(seen), (*outer, *sizes)).permuted((0, 4, 1, 2, 3))
    rest = Window(wide.shape[2:], *((*own[:2], 1) for own in (window.kernel, window.strides, window.dilations)))
    return gemm_arguments(wide, (*window.outputs[:2], sizes[0]), rest, group)


def window_product(plan: Builder, image: Tensor, window: Window, group: int) -> dict[str, Any]:
    """Gives the arguments of a direct product of any rank, over a padded image."""
    try:
        return gemm_arguments(image, window.outputs, window, group)
    except Declined:
        return _unfolded(plan, image, window, group)


def filtered(plan: Builder, weight: Term, shape: Shape, arguments: dict[str, Any]) -> Producer:
    """Multiplies the rows that `gemm_arguments` describe with the filters of each group, for a result of this shape."""
    group = arguments["batches"]
    filters = shape[1] // group
    if isinstance(weight, Packed):
        panels = weight.panel_arguments()
    else:
        by_tap = plan.tensor(weight).permuted(channels_last(weight.ndim))
        panels = packed_now(plan, plan.reshape(by_tap, (group, filters, prod(weight.shape[1:]))).permuted((0, 2, 1)))

    def emit(nodes: Sequence[Node], **result: Any) -> None:
        call_gemm(plan, nodes, weight, columns=filters, batch_columns=filters, **arguments, **panels, **result)

    return Producer(plan, shape, channels_last(len(shape)), emit)


def _direct(plan: Builder, x: Term, weight: Term, window: Window, group: int) -> Producer:
    """Convolves by one matrix product for each group."""
    image = as_factor(plan, padded_image(plan, x, window.begins, window.ends), weight, channels_last(x.ndim))
    shape = (x.shape[0], weight.shape[0], *window.outputs)
    return filtered(plan, weight, shape, window_product(plan, image, window, group))


def _by_lines(plan: Builder, x: Term, weight: Panels, window: Window) -> Alternative:
    """Winograd's method along rows suits an input that is long enough to repay it."""
    margin = minimum(*margins_for_lines(x, window))
    return margin, None if is_never_met(margin) else by_lines(plan, x, weight, window)


def _by_tiles(plan: Builder, x: Term, weight: WinogradPanels, window: Window) -> Alternative:
    return 0, by_tiles(plan, x, weight, window)


def _convolved(
    algorithms: Sequence[Algorithm], plan: Builder, x: Term, weight: Term, bias: Term | None = None, **attributes: Any
) -> Term:
    """Lowers a Conv by the first algorithm that suits it, or else by the direct product."""
    require_float32(x, weight)
    window = conv_window(x, weight, bias, **attributes)
    alternatives = [algorithm(plan, x, weight, window) for algorithm in algorithms]
    y = first_that_suits(plan, alternatives, lambda: _direct(plan, x, weight, window, attributes["group"]))
    return add(plan, y, bias and by_channel(plan, bias, x.ndim))


@lowering("Conv", approximate=True, select=select_algorithm)
def conv(plan: Builder, x: Term, weight: Term, bias: Term | None = None, **attributes: Any) -> Term:
    """Lowers a Conv whose weight was not packed, and whose shape may have been unknown while the model loaded."""
    group = attributes["group"]
    if _has_few_filters(weight, group, attributes["strides"]):
        return filtered_planes(plan, x, weight, bias, conv_window(x, weight, bias, **attributes), group)
    algorithms = [_depthwise] if is_depthwise(weight, group, lib.WINDOW_AXES) else []
    return _convolved(algorithms, plan, x, weight, bias, **attributes)
