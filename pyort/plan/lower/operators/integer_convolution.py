"""Convolutions of 8-bit images. Like those of floats, they give their results with the channels innermost."""

from __future__ import annotations

from math import prod
from typing import Any

from pyort.graph.facts import Fact
from pyort.kernels._native import lib
from pyort.memory.element_types import INT32
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.standard.convolution import conv_window
from pyort.ops.standard.windows import Window
from pyort.plan.ir.terms import Tensor, Term, channels_last
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.operators.byte_windows import integer_depthwise
from pyort.plan.lower.operators.convolution import gemm_arguments, is_depthwise, padded_image
from pyort.plan.lower.operators.copies import padded
from pyort.plan.lower.operators.integer_products import (
    IntegerSums,
    by_spans,
    combined_scale,
    factor_arguments,
    for_each_column,
    requantized,
    slack_after,
    unsigned_with_zero,
)
from pyort.plan.lower.operators.quantization import BYTES
from pyort.plan.lower.operators.statistics import by_channel
from pyort.plan.packing.integers import IntegerPanels
from pyort.plan.packing.layouts import Layout
from pyort.plan.packing.winograd import by_filters
from pyort.plan.select.registry import Choice, Declined, lowering, require_type
from pyort.plan.target import Target

_CASES = "8 bits, constant weights; with three spatial axes, one group and no dilation"
_WINOGRAD_CHANNELS = range(16, 2049)
_WINOGRAD_BLOCK_WORDS = 80 << 10  # A block and the transformed weights stay in the second-level cache.


def _select(target: Target, x: Fact, weight: Fact, *_: Fact | None, **attributes: Any) -> Choice | None:
    """Packs the weights of any but a depthwise convolution. A row of the window is one run where it is contiguous."""
    group, dilations = attributes.get("group", 1), attributes.get("dilations") or (1,)
    if weight.dtype not in BYTES or weight.ndim < 3 or group < 1 or weight.shape[0] % group:
        return None
    runs = int(prod(weight.shape[2 : -1 if group == 1 and dilations[-1] == 1 else None]))
    if is_depthwise(weight, group) or runs > lib.MOST_INTEGER_TAPS:
        return None
    return Choice({"weight": Layout(IntegerPanels, by_filters, (group,), runs=runs)})


def _select_after_parameters(
    target: Target, x: Fact, x_scale: Fact, x_zero: Fact, weight: Fact, *_: Fact | None, **attributes: Any
) -> Choice | None:
    return _select(target, x, weight, **attributes)


def _direct(
    plan: Builder,
    x: Term,
    x_zero: Tensor,
    weight: IntegerPanels,
    weight_zero: Term | None,
    bias: Term | None,
    window: Window,
) -> IntegerSums:
    """Convolves by one product for each group. The padding holds the zero point, which stands for 0."""
    parts, order, filters = weight.parts, channels_last(x.ndim), weight.shape[0]
    if slack := slack_after(parts):
        image = padded(plan, x, [(0, 0), (0, 0), *zip(window.begins, window.ends)], order, fill=x_zero, slack=slack)
    else:
        image = padded_image(plan, x, window.begins, window.ends, x_zero)
        image = image if parts.run_depth == weight.shape[1] or image.is_dense(order[-2:]) else plan.dense(image, order)
    arguments = gemm_arguments(image, window.outputs, window, weight.batches, parts.run_depth)
    zeros, biases = for_each_column(plan, weight_zero, filters, -parts.flips), for_each_column(plan, bias, filters)
    arguments |= factor_arguments(
        plan, parts, weight.tensor(), x_zero, zeros, biases, weight.batches * arguments["rows"]
    )
    arguments |= {"columns": weight.columns, "batch_columns": weight.columns}
    shape = (x.shape[0], filters, *window.outputs)
    if _suits_winograd(weight, window):
        sizes = {"batches": x.shape[0], "channels": weight.shape[1], "positions": window.outputs[::-1]}
        sizes["x_strides"] = image.strides[3], image.strides[2], image.strides[0]
        arguments["shortcut"] = _room_for_winograd(plan, plan.pinned(weight.shape[1]))
        return IntegerSums(plan, shape, order, arguments, around=("integer_winograd", sizes))
    return IntegerSums(plan, shape, order, by_spans(plan, weight, arguments))


def _suits_winograd(weight: IntegerPanels, window: Window) -> bool:
    """With a dot product of bytes, which needs no schedules, the direct product is faster."""
    is_dense = weight.shape[2:] == (3, 3) and {weight.batches, *window.strides, *window.dilations} == {1}
    if not is_dense or not weight.parts.micro_kernel.has_schedules:
        return False
    channels = weight.shape[1]
    is_wide = channels % 4 == 0 and channels in _WINOGRAD_CHANNELS and weight.columns >= _WINOGRAD_CHANNELS[0]
    return is_wide and weight.reach.item() <= lib.INTEGER_WINOGRAD_REACH


def _room_for_winograd(plan: Builder, channels: int) -> dict[str, Any]:
    panel = plan.kernels.panel_width
    tile_words = 52 * panel + 36 * (channels // 2 + 16)
    block_tiles = min(max(_WINOGRAD_BLOCK_WORDS // tile_words // 6, 4), 8) * 6
    scratch_size = (
        lib.SHORTCUT_HEADER + 36 * (lib.INTEGER_WINOGRAD_PASS // 2 + 1) * panel + (block_tiles + 1) * tile_words
    )
    scratch_size += -scratch_size % 16
    return {
        "scratch": plan.allocate(INT32, (plan.threads, scratch_size)),
        "direct": plan.kernels.micro_kernels["int8 sums"].number,
        "block_rows": block_tiles,
        "scratch_size": scratch_size,
    }


def _convolved(
    plan: Builder,
    x: Term,
    weight: Term,
    zeros: tuple[Term | None, Term | None],
    bias: Term | None,
    quantization: tuple[Term, Term] | None,
    attributes: dict[str, Any],
) -> Term:
    """Gives the int32 sums, or with the scale and the zero point of a `quantization`, the node's 8-bit result."""
    require_type(BYTES, weight, quantization and quantization[1])
    require_type((INT32,), bias)
    window = conv_window(x, weight, **attributes)
    x, x_zero = unsigned_with_zero(plan, x, zeros[0])
    if isinstance(weight, IntegerPanels):
        sums: Term = _direct(plan, x, x_zero, weight, zeros[1], bias, window)
    elif is_depthwise(weight, attributes.get("group", 1)):
        if any(term and term.constant is None for term in (weight, zeros[1], bias)):
            raise Declined("its kernel takes constant weights, with constant zero points and biases")
        weights = weight.content.reshape(weight.shape[0], -1).astype(INT32)
        weights -= zeros[1].content.reshape(-1, 1) if zeros[1] else 0
        biases = bias.content if bias else None
        if quantization and all(term.constant is not None for term in quantization):
            constants = quantization[0].content, quantization[1].content
            return integer_depthwise(plan, x, x_zero, weights, window, biases, constants)
        sums = integer_depthwise(plan, x, x_zero, weights, window, biases, None)
    else:
        raise Declined(f"its kernel takes prepacked weights, with at most {lib.MOST_INTEGER_TAPS} taps")
    return requantized(plan, sums, by_channel(plan, quantization[0], x.ndim), quantization[1]) if quantization else sums


@lowering("ConvInteger", cases=_CASES, select=_select)
def conv_integer(
    plan: Builder, x: Term, weight: Term, x_zero: Term | None = None, weight_zero: Term | None = None, **attributes: Any
) -> Term:
    return _convolved(plan, x, weight, (x_zero, weight_zero), None, None, attributes)


@lowering("QLinearConv", cases=_CASES, select=_select_after_parameters)
@lowering("QLinearConv", domain=MICROSOFT, cases=_CASES, select=_select_after_parameters)
def quantized_conv(
    plan: Builder,
    x: Term,
    x_scale: Term,
    x_zero: Term,
    weight: Term,
    weight_scale: Term,
    weight_zero: Term,
    y_scale: Term,
    y_zero: Term,
    bias: Term | None = None,
    **attributes: Any,
) -> Term:
    """The operator of com.microsoft may have its channels last."""
    is_turned = attributes.pop("channels_last", 0)
    image = plan.tensor(x).permuted((0, x.ndim - 1, *range(1, x.ndim - 1))) if is_turned else x
    quantization = combined_scale(plan, x_scale, weight_scale, y_scale), y_zero
    y = _convolved(plan, image, weight, (x_zero, weight_zero), bias, quantization, attributes)
    return plan.tensor(y).permuted(channels_last(x.ndim)) if is_turned else y
