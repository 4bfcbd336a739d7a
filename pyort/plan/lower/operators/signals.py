"""Fourier transforms, their windows, the mel filter bank and dynamic time warping."""

from __future__ import annotations

import math
from math import prod
from typing import Any

from pyort.graph.dims import Dim, minimum
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, FLOAT64, INT32, INT64
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.standard.signals import axis_and_length, frame_length_of, named_axis, window_coefficients
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.expression_code import ELEMENTS
from pyort.plan.lower.operators.arithmetic import (
    FLOAT_CASES,
    FLOATS,
    add,
    affine,
    combine,
    converted,
    in_own_type,
)
from pyort.plan.lower.operators.ranges import counted, scalar
from pyort.plan.select.registry import Declined, lowering, require_float32, require_type

_MOST_BESIDE_ONE_SIGNAL = 1 << 16  # A thread's buffers hold one signal, and at most so many points of others.


def _room_for(length: Dim) -> Dim:
    """Gives a bound of the length that the kernel really transforms."""
    if not isinstance(length, int):
        return 4 * length
    rest = length
    while rest > 1 and (divisor := math.gcd(rest, math.factorial(lib.LARGEST_RADIX))) > 1:
        rest //= divisor
    return length if rest == 1 else 4 * length


def _transform(plan: Builder, x: Tensor, length: Dim, sizes: list[Dim], **arguments: Any) -> Tensor:
    """Calls the kernel for the node's result."""
    out, room, workers = plan.allocate(x.dtype, plan.shape), _room_for(length), minimum(prod(sizes), plan.threads)
    capacity = room + minimum(minimum(prod(sizes), 2 * plan.kernels.lanes) * room, _MOST_BESIDE_ONE_SIGNAL)
    scratch = plan.allocate(x.dtype, (6 * room + workers * 4 * capacity,))
    buffers = {"scratch": scratch, "room": room, "capacity": capacity, "workers": workers}
    plan.call("fourier", x=x, out=out, element=ELEMENTS[x.dtype], length=length, sizes=sizes, **buffers, **arguments)
    return out


@lowering("DFT", cases=FLOAT_CASES, approximate=True)
def fourier_transform(
    plan: Builder, x: Term, dft_length: Term | None = None, named: Term | None = None, **attributes: int
) -> Tensor:
    """From opset 20 on, the axis is an input."""
    require_type(FLOATS, x)
    inverse, onesided = attributes["inverse"], attributes["onesided"]
    axis = attributes["axis"] if "axis" in attributes else named_axis(named)
    axis, length = axis_and_length(x, dft_length, axis, inverse, onesided)
    inner, given, kept = prod(x.shape[axis + 1 : -1]), x.shape[axis], plan.shape[axis]
    x_parts, parts = x.shape[-1], plan.shape[-1]
    return _transform(
        plan,
        plan.dense(x),
        length,
        [inner, prod(x.shape[:axis])],
        given=given,
        kept=kept,
        x_parts=x_parts,
        x_step=inner * x_parts,
        result_step=inner * parts,
        x_strides=[x_parts, given * inner * x_parts],
        result_strides=[parts, kept * inner * parts],
        is_inverse=bool(inverse),
        is_half=bool(inverse and onesided),
    )


@lowering("STFT", cases=FLOAT_CASES, approximate=True)
def short_time_transform(
    plan: Builder, signal: Term, step: Term, window: Term | None = None, frame_length: Term | None = None, **_: int
) -> Tensor:
    require_type(FLOATS, signal, window)
    (batch, frames, bins, _two), parts = plan.shape, prod(signal.shape[2:])
    length = frame_length_of(signal, window, frame_length)
    return _transform(
        plan,
        plan.dense(signal),
        length,
        [frames, batch],
        window=window and plan.dense(converted(plan, window, signal.dtype)),
        given=length,
        kept=bins,
        x_parts=parts,
        x_step=parts,
        result_step=2,
        x_strides=[step.item() * parts, signal.shape[1] * parts],
        result_strides=[2 * bins, 2 * bins * frames],
    )


@lowering("HannWindow", "HammingWindow", "BlackmanWindow", cases=f"to {FLOAT_CASES}")
def cosine_window(plan: Builder, size: Term, *, periodic: int, output_datatype: int, **shaping: float) -> Term:
    require_type(FLOATS, plan.results[0])
    (count,) = plan.shape
    if not periodic and count == 1:
        raise Declined("its formula doesn't hold for one point")
    places = affine(plan, converted(plan, counted(plan, INT64, count), FLOAT64), 2 * math.pi)
    angles = combine(plan, lib.OP_DIV, places, converted(plan, scalar(plan, count if periodic else count - 1), FLOAT64))
    level, *coefficients = window_coefficients(plan.node.op_type, **shaping)
    total: Term | None = None
    for order, coefficient in enumerate(coefficients, 1):
        wave = in_own_type(plan, lib.OP_COS, affine(plan, angles, order))
        total = add(plan, affine(plan, wave, coefficient, -0.0 if total else level), total)
    assert total
    return converted(plan, total, plan.results[0].dtype)


@lowering("MelWeightMatrix", cases="to float")
def mel_filter_bank(plan: Builder, bands: Term, dft_length: Term, *settings: Term, **_: int) -> Tensor:
    require_float32(plan.results[0])
    if any(setting.size != 1 for setting in settings):
        raise Declined("a setting is not one number")
    numbers = (plan.tensor(converted(plan, setting, FLOAT64)) for setting in settings)
    out = plan.allocate(FLOAT32, plan.shape)
    sizes = {"bins": plan.shape[0], "bands": plan.shape[1], "points": dft_length.item() + 1}
    plan.call("mel_filters", out=out, **dict(zip(("sample_rate", "lower_edge", "upper_edge"), numbers)), **sizes)
    return out


@lowering("DynamicTimeWarping", domain=MICROSOFT, counts=True)
def cheapest_path(plan: Builder, costs: Term) -> Tensor:
    require_float32(costs)
    if costs.ndim < 2 or costs.shape[:-2] not in ((), (1,)) or not all(dim > 0 for dim in costs.shape):
        raise Declined("its costs are not one matrix with elements")
    height, width = costs.shape[-2:]
    paths, total = plan.allocate(INT32, (2, height + width)), plan.allocate(INT64, ())
    scratch = plan.allocate(
        FLOAT32, (2 * (width + 1) + (height * width + 3) // 4,)
    )  # two rows, and a byte for each move
    plan.call(
        "time_warp", costs=plan.dense(costs), out=paths, out_count=total, scratch=scratch, height=height, width=width
    )
    count = minimum(plan.read(total, never_negative=True), height + width)
    return plan.dense(paths.sliced(1, height + width - count, count))
