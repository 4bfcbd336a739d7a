"""Convolutions by Winograd's method, which takes fewer multiplications."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from pyort.graph.ir import Node
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, Array
from pyort.ops.standard.windows import Window
from pyort.plan.ir.terms import Term, channels_last
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import Producer
from pyort.plan.packing.layouts import Bfloat16Panels, WholePanels
from pyort.plan.packing.winograd import LEAST_CHANNELS, Survey, Threes, WinogradPanels

_BLOCK_FLOATS = 48 << 10  # a block's transformed tiles stay in the second-level cache
_LEAST_POSITIONS = 160  # fewer don't repay reading, and keeping, twice the weights
_MOST_DEPTH = 4096  # of a sum that has only one level


def _block_tiles(floats_per_tile: int) -> int:
    return min(max(_BLOCK_FLOATS // floats_per_tile // 6 * 6, 18), 48)


def _producer(
    plan: Builder, kernel: str, x: Term, weight: WholePanels, window: Window, panels: Array, survey: Survey, **own: Any
) -> Producer:
    """Calls either kernel with the transformed `panels`, and with the arguments that are its `own`."""
    image = plan.with_dense_axis(x, 1)
    pairs = {"inputs": window.inputs, "positions": window.outputs, "taps": window.kernel, "dilations": window.dilations}
    arguments = {name: [*reversed(values), 1][:2] for name, values in pairs.items()} | {
        "x": image,
        "weights": plan.constant(panels),
        "direct": weight.tensor(),
        "is_bfloat16": isinstance(weight, Bfloat16Panels),
        "gains": plan.constant(survey.rows),
        "x_strides": [*[*image.strides[:1:-1], 0][:2], image.strides[0]],
        "begins": window.begins[::-1],
        "batches": x.shape[0],
        "channels": weight.shape[1],
        "columns": weight.columns,
    }

    def emit(nodes: Sequence[Node], **result: Any) -> None:
        plan.call(kernel, nodes, convolution=arguments | result, **own)

    return Producer(plan, (x.shape[0], weight.columns, *window.outputs), channels_last(x.ndim), emit)


def by_winograd(plan: Builder, x: Term, weight: Term, window: Window) -> Producer | None:
    """None if the direct product is faster, or if the weights don't suit the method."""
    if isinstance(weight, WinogradPanels):
        return _along_both_axes(plan, x, weight, window) if weight.survey.suits else None
    return _along_lines(plan, x, weight, window)


def _along_both_axes(plan: Builder, x: Term, weight: WinogradPanels, window: Window) -> Producer:
    points, depth = (weight.tile_size + 2) ** 2, plan.kernels.whole_vectors(weight.channels)
    block = _block_tiles(points * depth)
    own, shared = (points * (tiles * depth + lib.WINOGRAD_GAP) for tiles in (block, lib.WINOGRAD_SHARED_TILES))
    all_points = max(own * plan.threads, shared)
    products = points * (lib.WINOGRAD_SHARED_TILES * plan.kernels.panel_width + lib.WINOGRAD_GAP)
    arguments = {
        "scratch": plan.allocate(FLOAT32, (2 * all_points + products * plan.threads,)),
        "size": weight.tile_size,
        "block_tiles": block,
        "points": own,
        "products_start": all_points,
        "products": products,
        "patches_start": all_points + products * plan.threads,
    }
    return _producer(plan, "winograd", x, weight, window, weight.transformed, weight.survey, **arguments)


def _along_lines(plan: Builder, x: Term, weight: Term, window: Window) -> Producer | None:
    if not plan.target.winograd or not isinstance(weight, WholePanels) or weight.batches > 1 or x.ndim > 4:
        return None
    threes, dilation = Threes(weight), window.dilations[-1]
    is_wide = min(threes.channels, weight.columns) >= LEAST_CHANNELS and threes.channels % plan.kernels.lanes == 0
    if threes.x_taps < 3 or window.strides[-1] != 1 or not is_wide or max(threes.depths) > _MOST_DEPTH:
        return None
    if not (window.outputs[-1] >= 12 * dilation and x.shape[0] * prod(window.outputs) >= _LEAST_POSITIONS):
        return None
    transformed = threes.transformed(weight, plan.target)
    if transformed is None:
        return None
    depth = max(threes.depths) + lib.WINOGRAD_GAP
    block = _block_tiles(6 * depth)
    scratch_size = 6 * (block * (depth + plan.kernels.panel_width) + 2 * lib.WINOGRAD_GAP)
    arguments = {
        "scratch": plan.allocate(FLOAT32, (plan.threads, scratch_size)),
        "y_stride": window.strides[0],
        "threes": threes.count,
        "last_start": threes.last_start,
        "depths": threes.depths,
        "block_tiles": block,
        "scratch_size": scratch_size,
    }
    return _producer(plan, "line_winograd", x, weight, window, *transformed, **arguments)
