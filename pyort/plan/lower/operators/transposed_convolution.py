"""ConvTranspose: chooses among the ways to compute it, and has those that need no module of their own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from pyort.graph.dims import Shape
from pyort.graph.facts import Fact
from pyort.graph.ir import Node
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, Array
from pyort.ops.rules import integers
from pyort.ops.standard.convolution import conv_transpose_window
from pyort.ops.standard.windows import Window, sliding_window
from pyort.plan.ir.terms import Tensor, Term, channels_last, dense_strides
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import Producer
from pyort.plan.lower.operators.arithmetic import add
from pyort.plan.lower.operators.convolution import filtered, gemm_arguments, is_depthwise, padded_image, window_product
from pyort.plan.lower.operators.phases import by_phases, phase_layout
from pyort.plan.lower.operators.planes import FEW_CHANNELS, axes_of, axis_arguments, filtered_planes, suits_planes
from pyort.plan.lower.operators.products import call_gemm, packed_now
from pyort.plan.lower.operators.statistics import by_channel
from pyort.plan.packing.layouts import Layout, Packed, Panels
from pyort.plan.packing.winograd import by_filters
from pyort.plan.select.products import product_layout
from pyort.plan.select.registry import Choice, lowering, require_float32
from pyort.plan.target import Target

_CASES = "float; with strides, up to three spatial axes"
_DEEP_CHANNELS = 32
# It takes the plan, the image, the weight, the bias, the window and the number of groups.
Algorithm = Callable[[Builder, Term, Any, Term | None, Window, int], Term]


def _folded(plan: Builder, image: Tensor, bias: Term | None, window: Window, strides: Shape, **arguments: Any) -> Term:
    """Adds up the window over an image whose channels are contiguous. `strides` are those of the taps."""
    by_tap = {"weight_stride" if "weights" in arguments else "tap_stride": strides}
    axes = axis_arguments(axes_of(window), is_transposed=True, x_stride=image.strides[2:], **by_tap)
    arguments |= {"x": image, "batches": image.shape[0], "batch_stride": image.strides[0], "axes": axes}

    def emit(nodes: Sequence[Node], **result: Any) -> None:
        plan.call("fold", nodes, **arguments, **result)

    y = Producer(plan, plan.shape, channels_last(image.ndim), emit)
    return add(plan, y, bias and by_channel(plan, bias, image.ndim))


def _depthwise(plan: Builder, x: Term, weight: Term, bias: Term | None, window: Window, group: int) -> Term:
    order = (*range(1, x.ndim), 0)
    constant = weight.constant
    weights = plan.dense(weight, order) if constant is None else plan.constant(constant.transpose(order))
    strides = dense_strides(weight.shape, order)[2:]
    return _folded(plan, plan.with_dense_axis(x, 1), bias, window, strides, weights=weights, groups=1, channels=group)


def _by_taps(weight: Array, group: int) -> Array:
    """Gives each group's matrix. Its depth goes by channel, and its columns by tap and filter."""
    return np.moveaxis(weight, 1, -1).reshape(group, len(weight) // group, -1)


def _by_columns(plan: Builder, x: Term, weight: Term, bias: Term | None, window: Window, group: int) -> Term:
    """Multiplies each pixel with all the taps, and then adds those up in their places."""
    filters, width = weight.shape[1], prod(weight.shape[1:])
    if isinstance(weight, Packed):
        panels = weight.panel_arguments()
    else:
        by_tap = plan.tensor(weight).permuted(channels_last(x.ndim))
        panels = packed_now(plan, plan.reshape(by_tap, (group, weight.shape[0] // group, width)))
    pixel = Window(window.inputs, (1,) * len(window.inputs), None, None)
    arguments = gemm_arguments(plan.with_dense_axis(x, 1), window.inputs, pixel, group) | panels
    columns = plan.allocate(FLOAT32, (x.shape[0], group * width, *window.inputs), channels_last(x.ndim))
    call_gemm(
        plan, (), weight, out=columns, result_stride=group * width, columns=width, batch_columns=width, **arguments
    )
    strides = dense_strides((*window.kernel, filters))[:-1]
    return _folded(plan, columns, bias, window, strides, groups=group, group_stride=width, channels=filters)


def _reversed_filters(weight: Array, group: int) -> Array:
    """Gives the matrices of the convolution that equals a transposed one without strides."""
    by_group = np.flip(weight, tuple(range(2, weight.ndim))).reshape(group, len(weight) // group, *weight.shape[1:])
    return by_filters(by_group.swapaxes(1, 2).reshape(-1, len(weight) // group, *weight.shape[2:]), group)


def _as_convolution(plan: Builder, x: Term, weight: Term, bias: Term | None, window: Window, group: int) -> Term:
    """Pads the input for every tap to reach it, and crops off what the node's own padding removes."""
    margins = tuple(extent - 1 for extent in window.extents)
    begins, ends = ([margin - pad for margin, pad in zip(margins, pads)] for pads in (window.begins, window.ends))
    before, after = (tuple(max(width, 0) for width in widths) for widths in (begins, ends))
    image = padded_image(plan, x, before, after)
    for axis, (begin, count, margin) in enumerate(zip(begins, window.outputs, margins), 2):
        image = image.sliced(axis, max(-begin, 0), count + margin)
    forward = sliding_window(image.shape[2:], window.kernel, dilations=window.dilations)
    y = filtered(plan, weight, plan.shape, window_product(plan, image, forward, group))
    return add(plan, y, bias and by_channel(plan, bias, x.ndim))


def _unpacked_algorithm(weight: Fact, group: int, strides: Sequence[int] | None) -> Algorithm:
    """A product needs some depth and some columns. A long stride gives it those, in the phases of a single filter."""
    channels, filters = weight.shape[0] // group, weight.shape[1]
    is_shallow = isinstance(channels, int) and channels <= FEW_CHANNELS
    is_deep = isinstance(channels, int) and channels >= _DEEP_CHANNELS
    has_no_phases = prod(strides or ()) == 1 and not is_deep
    if suits_planes(weight.ndim - 2, group, channels, filters) and (is_shallow or has_no_phases):
        return partial(filtered_planes, is_transposed=True)
    return _depthwise if is_depthwise(weight, group, lib.WINDOW_AXES) else _by_columns


def _select_algorithm(
    target: Target, x: Fact, weight: Fact, *_: Fact | None, group: int, **steps: Any
) -> Choice | None:
    """Packs the weight for a product. The padding of a convolution would turn one that is not finite into NaN."""
    strides = steps["strides"] or (1,) * (weight.ndim - 2)
    fits = weight.ndim > 2 and len(strides) == weight.ndim - 2 and min(strides) > 0
    if not fits or weight.dtype != FLOAT32 or group < 1 or weight.shape[0] % group:
        return None
    if _unpacked_algorithm(weight, group, strides) is not _by_columns:
        return None
    # A few filters are too few columns, unless several phases share their taps. A product with all the taps has more.
    shares_taps = max(strides) > 1 and all(taps % stride == 0 for taps, stride in zip(weight.shape[2:], strides))
    may_pad = (weight.shape[1] > FEW_CHANNELS or shares_taps) and np.isfinite(weight.content).all()
    # Where taps don't overlap, adding them up costs no more than placing the phases, and takes an epilogue.
    tiles = weight.shape[2:] == tuple(strides) and max(strides) > 1 and weight.shape[1] >= target.kernels.lanes
    if may_pad and not tiles and group == 1 and weight.ndim <= 4 and set(steps["dilations"] or (1,)) == {1}:
        return Choice({"weight": phase_layout(target, strides)}, partial(_transposed, by_phases))
    algorithm, arrange = (
        (_as_convolution, _reversed_filters) if may_pad and max(strides) == 1 else (_by_columns, _by_taps)
    )
    layout = product_layout(target, weight, Layout(Panels, arrange, (group,)), may_round=False)
    return Choice({"weight": layout}, partial(_transposed, algorithm))


def _transposed(
    algorithm: Algorithm, plan: Builder, x: Term, weight: Term, *others: Term | None, **attributes: Any
) -> Term:
    """The last of the `others` is the bias. A node without the attribute `pads` has them as an input before that."""
    if "pads" not in attributes:
        pads, others = (*others, None)[0], others[1:]
        attributes["pads"] = pads and tuple(map(plan.pinned, integers(pads)))
    bias = (*others, None)[0]
    require_float32(x, weight, bias)
    return algorithm(plan, x, weight, bias, conv_transpose_window(x, weight, bias, **attributes), attributes["group"])


@lowering(
    "ConvTransposeWithDynamicPads", domain="com.microsoft", cases=_CASES, approximate=True, select=_select_algorithm
)
@lowering("ConvTranspose", cases=_CASES, approximate=True, select=_select_algorithm)
def conv_transpose(plan: Builder, x: Term, weight: Term, *others: Term | None, **attributes: Any) -> Term:
    """Lowers a node whose weight was not packed."""
    algorithm = _unpacked_algorithm(weight, attributes["group"], attributes["strides"])
    return _transposed(algorithm, plan, x, weight, *others, **attributes)
