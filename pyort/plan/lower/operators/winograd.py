"""Convolutions by Winograd's method, which takes fewer multiplications.

It works on square tiles for a dense 3 by 3 kernel, and along the rows of the image for others of 3 taps or more.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from pyort.graph.dims import Dim
from pyort.graph.facts import Fact
from pyort.graph.ir import Node
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32
from pyort.ops.standard.windows import Window
from pyort.plan.ir.terms import Tensor, Term, channels_last
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import Producer
from pyort.plan.packing.layouts import Panels
from pyort.plan.packing.winograd import Survey, Threes, WinogradPanels, line_evaluation
from pyort.plan.target import Target

_BLOCK_FLOATS = 48 << 10  # A block's transformed tiles stay in the second-level cache.
_MOST_BLOCK_TILES = 48
_MOST_KEPT_FLOATS = 640 << 10  # More weights are transformed a part at a time, which then stays cached.
_LEAST_POSITIONS = 160  # Fewer don't repay transforming the weights, and reading twice as many.
_LEAST_CHANNELS = 16
_MOST_CHANNELS = 2048  # Each point is one long sum, whose error the method magnifies.
_MOST_DEPTH = 4096  # A deeper sum would need more than the one level that the kernel gives it.


def best_tile_size(x: Fact, weight: Fact) -> int:
    """Gives the side of the fastest tile for a dense 3 by 3 kernel, or 0 if the direct product is faster.

    Fetching a weight costs about as much as using it for eight tiles, and so does transforming it.
    """
    filters, channels = map(int, weight.shape[:2])
    if min(filters, channels) < _LEAST_CHANNELS or channels > _MOST_CHANNELS:
        return 0
    guess = 56 if filters * channels <= 128 * 128 else 14  # Networks have their wide layers at low resolutions.
    batch, _, *sides = (x.known_shape or ()) if len(x.known_shape or ()) == 4 else (1, 1, None, None)
    sides = [side if isinstance(side, int) else guess for side in sides]
    images = batch if isinstance(batch, int) else 1

    def cost(size: int) -> float:
        tiles = images * prod(-(-side // size) for side in sides)
        return (tiles + 8) * 9 if size == 1 else (tiles * (1 + 8 / channels + 8 / filters) + 8) * (size + 2) ** 2

    return {1: 0}.get(best := min((1, 2, 4), key=cost), best)


def suits_lines(target: Target, weight: Fact, x_stride: int) -> bool:
    """Tells whether the method along rows suits a convolution of one group, whose stride along them is `x_stride`."""
    if not target.winograd or weight.ndim > 4 or x_stride != 1:
        return False
    threes = Threes(weight)
    is_wide = min(threes.channels, weight.shape[0]) >= _LEAST_CHANNELS and threes.channels % target.kernels.lanes == 0
    return threes.x_taps >= 3 and is_wide and max(threes.depths) <= _MOST_DEPTH


def _block_tiles(floats_per_tile: int) -> int:
    """Gives how many tiles a thread transforms at a time."""
    return min(max(_BLOCK_FLOATS // floats_per_tile // 6 * 6, 18), _MOST_BLOCK_TILES)


def _producer(
    plan: Builder,
    kernel: str,
    x: Term,
    weight: Panels,
    window: Window,
    panels: Tensor | None,
    survey: Survey,
    **own: Any,
) -> Producer:
    """Calls either kernel with any transformed `panels`, and with the arguments that are its `own`."""
    image = plan.with_dense_axis(x, 1)
    pairs = {"inputs": window.inputs, "positions": window.outputs, "taps": window.kernel, "dilations": window.dilations}
    arguments = {name: [*reversed(values), 1][:2] for name, values in pairs.items()} | {
        "x": image,
        "weights": panels,
        "direct": weight.tensor(),
        "micro_kernel": weight.micro_kernel.number,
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


def by_tiles(plan: Builder, x: Term, weight: WinogradPanels, window: Window) -> Producer | None:
    """Convolves by square tiles. Gives None if the survey found that the weights don't suit the method."""
    if not weight.survey.suits:
        return None
    points, depth = (weight.tile_size + 2) ** 2, plan.kernels.whole_vectors(weight.channels)
    pass_depth, passes = min(depth, lib.WINOGRAD_PASS), -(-depth // lib.WINOGRAD_PASS)
    pass_floats = points * (pass_depth * plan.kernels.panel_width + lib.WINOGRAD_GAP)
    all_passes = passes * -(-weight.columns // plan.kernels.panel_width)
    keeps_weights = all_passes * pass_floats <= _MOST_KEPT_FLOATS
    block = _block_tiles(points * depth) if keeps_weights else _MOST_BLOCK_TILES
    own, shared = (
        passes * points * (tiles * pass_depth + blocks * lib.WINOGRAD_GAP)
        for tiles, blocks in ((block, 1), (lib.WINOGRAD_SHARED_TILES, lib.WINOGRAD_SHARED_BLOCKS))
    )
    all_points = max(own * plan.threads, shared)
    products = points * (lib.WINOGRAD_SHARED_TILES * plan.kernels.panel_width + lib.WINOGRAD_GAP)
    weights_start = 2 * all_points + products * plan.threads
    arguments = {
        "scratch": plan.allocate(
            FLOAT32, (weights_start + max(all_passes * keeps_weights, plan.threads) * pass_floats,)
        ),
        "evaluation": plan.constant(line_evaluation(weight.tile_size)),
        "weights_start": weights_start,
        "keeps_weights": keeps_weights,
        "size": weight.tile_size,
        "block_tiles": block,
        "points": own,
        "products_start": all_points,
        "products": products,
        "patches_start": all_points + products * plan.threads,
    }
    return _producer(plan, "winograd", x, weight, window, None, weight.survey, **arguments)


def margins_for_lines(x: Term, window: Window) -> tuple[Dim, Dim]:
    """An input is long enough to repay `by_lines` if neither of these is negative."""
    return window.outputs[-1] - 12 * window.dilations[-1], x.shape[0] * prod(window.outputs) - _LEAST_POSITIONS


def by_lines(plan: Builder, x: Term, weight: Panels, window: Window) -> Producer | None:
    """Convolves along rows. Gives None if the weights don't suit the method."""
    threes = Threes(weight)
    survey = threes.survey_of(weight)
    if not survey.suits:
        return None
    panels = plan.allocate(FLOAT32, (plan.kernels.whole_vectors(weight.columns), sum(threes.depths)))
    cut = {"threes": threes.count, "last_start": threes.last_start, "depths": threes.depths}
    depth = max(threes.depths) + lib.WINOGRAD_GAP
    block = _block_tiles(6 * depth)
    scratch_size = 6 * (block * (depth + plan.kernels.panel_width) + 2 * lib.WINOGRAD_GAP)
    arguments = {
        "scratch": plan.allocate(FLOAT32, (plan.threads, scratch_size)),
        "y_stride": window.strides[0],
        "block_tiles": block,
        "scratch_size": scratch_size,
    }
    convolution = _producer(plan, "line_winograd", x, weight, window, panels, survey, **cut, **arguments)

    def emit(nodes: Sequence[Node], **result: Any) -> None:
        sizes = {"channels": threes.channels, "columns": weight.columns, "taps": (threes.x_taps, threes.y_taps)}
        given = {"panels": weight.tensor(), "element": weight.element, "evaluation": plan.constant(line_evaluation(4))}
        plan.call("line_weights", nodes[:1], out=panels, **given, **sizes, **cut)
        convolution.emit(nodes, **result)

    return Producer(plan, convolution.shape, convolution.order, emit)
