"""Depthwise convolution and max pooling of 8-bit images, by the kernel `byte_window`."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, INT8, INT32, Array, DType
from pyort.ops.standard.windows import Window
from pyort.plan.ir.terms import Tensor, Term, channels_last
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.expression_code import ELEMENTS
from pyort.plan.lower.fused import apply
from pyort.plan.lower.operators.arithmetic import add, multiply
from pyort.plan.select.registry import Declined


def window_arguments(image: Tensor, window: Window, rank: int = 2) -> dict[str, Any]:
    """Gives the arguments by which a kernel of this rank slides a window over an image with contiguous channels."""
    if image.ndim > rank + 2:
        raise Declined(f"its kernel takes at most {rank} spatial axes")
    lists = {name: getattr(window, name) for name in ("inputs", "kernel", "strides", "dilations")}
    arguments = {name: [*reversed(x), 1, 1][:rank] for name, x in (lists | {"positions": window.outputs}).items()}
    steps = image.strides[:1:-1]
    strides = [*[*steps, 0][:2], image.strides[0], *steps[2:]]
    sizes = {"batches": image.shape[0], "channels": image.shape[1]}
    return arguments | sizes | {"x": image, "begins": window.begins[::-1], "x_strides": strides}


def _slid(plan: Builder, x: Term, window: Window, padding: Tensor, dtype: DType, **arguments: Any) -> Tensor:
    """Calls the kernel. `padding` is the one byte that lies all around the image."""
    if prod(window.kernel) > lib.MOST_BYTE_WINDOW_TAPS:
        raise Declined(f"its kernel takes at most {lib.MOST_BYTE_WINDOW_TAPS} taps")
    arguments |= window_arguments(plan.with_dense_axis(x, 1), window)
    room = x.shape[1] + 4 * plan.kernels.lanes
    if padding.constant is not None and isinstance(room, int):
        pixel = plan.constant(np.full(room, padding.constant))
    else:
        pixel = plan.write(padding, plan.allocate(x.dtype, (room,)))
    out = plan.allocate(dtype, (*x.shape[:2], *window.outputs), channels_last(x.ndim))
    plan.call("byte_window", out=out, padding=pixel, element=ELEMENTS[dtype], **arguments)
    return out


def max_pool_of_bytes(plan: Builder, x: Term, window: Window) -> Tensor:
    lowest = plan.constant(np.array(np.iinfo(x.dtype).min, x.dtype))
    return _slid(plan, x, window, lowest, x.dtype, kind=lib.BYTES_MAXIMUM)


def _by_lanes(plan: Builder, values: Array) -> Array:
    """Gives values [channels, ...] as [groups, a group's channels in the kernel's order, ...]."""
    lanes, rest = plan.kernels.lanes, values.shape[1:]
    whole = np.zeros((len(values) + -len(values) % (4 * lanes), *rest), values.dtype)
    whole[: len(values)] = values
    return whole.reshape(-1, lanes // 4, 4, 4, *rest).swapaxes(1, 2).reshape(-1, 4 * lanes, *rest)


def integer_depthwise(
    plan: Builder,
    x: Term,
    x_zero: Tensor,
    weights: Array,
    window: Window,
    bias: Array | None,
    quantization: tuple[Array, Array] | None,
) -> Tensor:
    """Convolves uint8 with weights [channels, taps], which are integers without their zero points.

    It gives int32, or with the scales and the zero point of a `quantization`, the type of that zero point.
    """
    has_dot_products = plan.kernels.features & (lib.FEATURE_AVX_VNNI | lib.FEATURE_AVX512_VNNI | lib.FEATURE_DOTPROD)
    by_fours = has_dot_products and weights.min() >= -128 and weights.max() <= 127
    together, (channels, taps) = 4 if by_fours else 2, weights.shape
    words = np.zeros((channels, taps + -taps % together), INT8 if by_fours else np.int16)
    words[:, :taps] = weights
    sums = _by_lanes(plan, -weights.sum(1, INT32))
    biases = np.zeros_like(sums) if bias is None else _by_lanes(plan, bias)
    if by_fours and plan.kernels.features & lib.FEATURE_DOTPROD:
        biases = biases - 128 * sums  # Arm's dot product is signed, so the kernel takes 128 off each byte.
    if x_zero.constant is not None:
        starts: Term = plan.constant(sums * x_zero.constant.astype(INT32) + biases)
    else:
        zero = apply(plan, lib.OP_COPY, x_zero, dtype=INT32, register_type=INT32)
        starts = add(plan, multiply(plan, plan.constant(sums), zero), plan.constant(biases))
    arguments = {
        "kind": lib.BYTES_BY_FOURS if by_fours else lib.BYTES_BY_TWOS,
        "weights": plan.constant(_by_lanes(plan, words.view(INT32)).swapaxes(1, 2)),
        "starts": plan.dense(starts),
    }
    if not quantization:
        return _slid(plan, x, window, x_zero, INT32, **arguments)
    scales, y_zero = quantization
    arguments["scales"] = plan.constant(_by_lanes(plan, np.broadcast_to(scales.reshape(-1), channels).astype(FLOAT32)))
    return _slid(plan, x, window, x_zero, y_zero.dtype, zero_point=y_zero.item(), **arguments)
