"""Windows over planes: images whose rows are contiguous, and which have too few channels to fill a vector with them."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd, prod
from typing import Any, NamedTuple

from pyort.graph.dims import Dim, Shape, identical, minimum
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, INT64
from pyort.ops.standard.windows import Window
from pyort.plan.ir.terms import Tensor, Term, dense_strides, is_one
from pyort.plan.lower.builder import Builder
from pyort.plan.select.registry import Declined, require_float32

FEW_CHANNELS = 4
_LONGEST_STEP = 1 << 24  # The kernels hold a few such steps along a row in 32 bits.
_LINE_FLOATS = 2048  # A pool's line stays in the nearest cache.


class Axis(NamedTuple):
    """One axis of a window, as in `struct window_axis`. An average counts the taps within the range `counted`."""

    inputs: Dim = 1
    outputs: Dim = 1
    kernel: Dim = 1
    stride: int = 1
    dilation: int = 1
    begin: Dim = 0
    counted: tuple[Dim, Dim] = (0, 0)

    @property
    def extent(self) -> Dim:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def is_idle(self) -> bool:
        return all(map(is_one, (self.inputs, self.outputs, self.kernel))) and identical(self.begin, 0)


def axes_of(window: Window) -> list[Axis]:
    fields = window.inputs, window.outputs, window.kernel, window.strides, window.dilations, window.begins
    return [Axis(*values) for values in zip(*fields)]


def axis_arguments(axes: Sequence[Axis], *, is_transposed: bool = False, **strides: Shape) -> list[dict[str, Any]]:
    """Gives the `struct window_axis` of each of the kernels' axes. `strides` has some of its fields, for each axis."""
    if len(axes) > lib.WINDOW_AXES:
        raise Declined(f"its kernel takes at most {lib.WINDOW_AXES} spatial axes")
    if any(dim > _LONGEST_STEP for axis in axes for dim in (axis.extent, axis.stride, axis.dilation, axis.begin)):
        raise Declined("its window is too large")
    arguments = []
    for index, axis in enumerate([*axes[::-1], *[Axis()] * (lib.WINDOW_AXES - len(axes))]):
        shared = gcd(axis.stride, axis.dilation)
        steps = (axis.stride // shared, -axis.dilation // shared) if is_transposed else (1, axis.dilation)
        fields = dict(zip(("tap_step", "input_step", *Axis._fields[:-1]), (*steps, *axis)))
        arguments.append(fields | {name: own[-1 - index] for name, own in strides.items() if index < len(axes)})
    return arguments


def _moving(axes: Sequence[Axis]) -> list[int]:
    """Gives the positions of the axes that are not idle, so that a last one of size 1 doesn't stand for the rows."""
    return [index for index, axis in enumerate(axes) if not axis.is_idle] or [len(axes) - 1]


def row_axis(axes: Sequence[Axis]) -> int:
    """Gives the image's axis along which the kernels take vectors."""
    return 2 + _moving(axes)[-1]


def planes_arguments(
    image: Tensor, axes: Sequence[Axis], *, group: Dim = 1, is_transposed: bool = False, **strides: Shape
) -> dict[str, Any]:
    """Gives the `struct planes` of an image that is contiguous along its `row_axis`."""
    moving = _moving(axes)
    if axes[moving[-1]].inputs >= 2**30 or axes[moving[-1]].outputs >= 2**30:
        raise Declined("its rows are too long")
    kept = {name: tuple(own[i] for i in moving) for name, own in (strides | {"x_stride": image.strides[2:]}).items()}
    return {
        "x": image,
        "batches": image.shape[0],
        "channels": image.shape[1] // group,
        "batch_stride": image.strides[0],
        "channel_stride": image.strides[1],
        "axes": axis_arguments([axes[index] for index in moving], is_transposed=is_transposed, **kept),
    }


def pooled_planes(plan: Builder, x: Term, axes: Sequence[Axis], *, sums: bool) -> Tensor:
    """Takes the maximum under a window, or the sum over the number of taps that are counted."""
    inner_first = [axes[index] for index in reversed(_moving(axes))]
    across, spare = inner_first[0], 2 * plan.kernels.lanes
    if across.extent > _LINE_FLOATS and across.extent > 2 * across.inputs:
        raise Declined("its window is much wider than its image")
    block = minimum(across.outputs, max(_LINE_FLOATS // across.stride, 1))
    line_size = (block - 1) * across.stride + across.extent + spare
    out = plan.allocate(FLOAT32, (*x.shape[:2], *(axis.outputs for axis in axes)))
    plan.call(
        "pool_planes",
        planes=planes_arguments(plan.with_dense_axis(x, row_axis(axes)), axes),
        out=out,
        scratch=plan.allocate(FLOAT32, (plan.threads, line_size + block + spare)),
        sums=sums,
        block=block,
        line_size=line_size,
        counted_from=[axis.counted[0] for axis in inner_first],
        counted_to=[axis.counted[1] for axis in inner_first],
    )
    return out


def located_maxima(plan: Builder, x: Term, axes: Sequence[Axis], *, is_column_major: bool) -> tuple[Tensor, Tensor]:
    """Gives the maxima under a window, and their flat indices."""
    if prod(x.shape[2:]) >= 2**31:
        raise Declined("its planes are too large")
    strides = dense_strides(x.shape[2:], tuple(range(len(axes)))[:: -1 if is_column_major else 1])
    maxima, places = plan.allocate(FLOAT32, plan.shape), plan.allocate(INT64, plan.shape)
    planes = planes_arguments(plan.with_dense_axis(x, row_axis(axes)), axes)
    place_strides = [strides[index] for index in reversed(_moving(axes))]
    plan.call("locate_maxima", planes=planes, out=maxima, out_places=places, place_strides=place_strides)
    return maxima, places


def suits_planes(rank: int, group: int, channels: Dim, filters: Dim) -> bool:
    """Tells whether so many channels and filters in each group would leave most lanes of `gemm` empty."""
    if rank > lib.WINDOW_AXES or not isinstance(channels, int) or not isinstance(filters, int):
        return False
    # Groups of a few channels are common in two axes, where moving the channels out and back costs more than it saves.
    is_thin = filters <= FEW_CHANNELS and channels * filters > 1 and (channels <= 2 or rank > 2)
    return group * filters <= FEW_CHANNELS or is_thin


def filtered_planes(
    plan: Builder, x: Term, weight: Term, bias: Term | None, window: Window, group: int, *, is_transposed: bool = False
) -> Tensor:
    """Convolves with vectors along the rows."""
    require_float32(x, weight, bias)
    axes, weights, out = axes_of(window), plan.tensor(weight), plan.allocate(FLOAT32, plan.shape)
    image, (outer, inner) = plan.with_dense_axis(x, row_axis(axes)), weights.strides[:2]
    plan.call(
        "filter_planes",
        planes=planes_arguments(
            image, axes, group=group, is_transposed=is_transposed, weight_stride=weights.strides[2:]
        ),
        weights=weights,
        bias=bias and plan.dense(bias),
        out=out,
        is_transposed=is_transposed,
        groups=group,
        filters=plan.shape[1] // group,
        weight_group_stride=weight.shape[0] // group * outer,
        weight_channel_stride=outer if is_transposed else inner,
        weight_filter_stride=inner if is_transposed else outer,
    )
    return out
