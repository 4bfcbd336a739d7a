"""Convolutions much of whose window lies in the padding, by a kernel that leaves those taps out."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from pyort.base.errors import InvalidArgument
from pyort.graph.facts import Fact
from pyort.graph.ir import Node
from pyort.ops.standard.convolution import conv_window
from pyort.ops.standard.windows import Window
from pyort.plan.ir.terms import Term, channels_last
from pyort.plan.lower.alternatives import Alternative, is_never_met
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import Producer
from pyort.plan.lower.operators.byte_windows import window_arguments
from pyort.plan.packing.layouts import Panels

# Tuned on Zen 3. With less padding or fewer channels, adding up the taps' products costs more than is saved.
_POSITIONS_PER_PADDED_ONE, _LEAST_CHANNELS = 6, 48
LEAST_PADDED_SHARE = 1 / _POSITIONS_PER_PADDED_ONE
_USUAL_SIDE = 16  # An image of unknown size is taken for one of the last, small ones of a network.


def _padded_taps(window: Window) -> list[int]:
    """For each axis, how many of its positions' taps lie in the padding, if the image is not smaller than that."""
    return [
        sum(max(-((tap * dilation - pad) // stride), 0) for pad in (int(begin), int(end)) for tap in range(taps))
        for begin, end, taps, stride, dilation in zip(
            window.begins, window.ends, window.kernel, window.strides, window.dilations
        )
    ]


def padded_share(x: Fact, weight: Fact, **attributes: Any) -> float:
    """Estimates at load which share of all taps the kernel would leave out. It is 0 if the kernel doesn't suit."""
    if weight.ndim > 4 or weight.shape[1] < _LEAST_CHANNELS or all(size == 1 for size in weight.shape[2:]):
        return 0
    sides = (x.known_shape or [None] * weight.ndim)[2:]
    image = Fact(weight.dtype, (1, weight.shape[1] * attributes["group"], *(_side(size) for size in sides)))
    try:
        window = conv_window(image, weight, None, **attributes)
    except InvalidArgument:
        return 0
    return sum(
        lost / max(taps * size, 1) for lost, taps, size in zip(_padded_taps(window), window.kernel, window.outputs)
    )


def _side(size: Any) -> int:
    return size if isinstance(size, int) else _USUAL_SIDE


def clipped(plan: Builder, x: Term, weight: Panels, window: Window) -> Alternative:
    """It suits the sizes at which enough of the taps lie in the padding."""
    if not all(isinstance(pad, int) for pad in (*window.begins, *window.ends)):
        return -1, None
    sizes = [taps * size for taps, size in zip(window.kernel, window.outputs)]
    lost = sum(own * prod(sizes[:axis] + sizes[axis + 1 :]) for axis, own in enumerate(_padded_taps(window)))
    margin = _POSITIONS_PER_PADDED_ONE * lost - prod(sizes)
    if is_never_met(margin):
        return margin, None
    geometry = window_arguments(plan.with_dense_axis(x, 1), window)
    product = weight.panel_arguments() | {
        "a": geometry.pop("x"),
        "rows": geometry.pop("batches") * prod(window.outputs),
        "depth": geometry.pop("channels"),
        "tap_counts": geometry.pop("kernel"),
        "columns": weight.columns,
        "batch_invariant": plan.target.batch_invariant,
    }

    def emit(nodes: Sequence[Node], **result: Any) -> None:
        plan.call("clipped_convolution", nodes, product=product | result, **geometry)

    return margin, Producer(plan, (x.shape[0], weight.columns, *window.outputs), channels_last(x.ndim), emit)
