"""Operators that read an image at coordinates that come as data, by the kernel `sample`."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from pyort.graph.dims import Dim, identical, typical_of
from pyort.graph.facts import Fact
from pyort.graph.ir import Node
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32
from pyort.ops.rules import resolve_axis
from pyort.ops.standard.convolution import conv_window
from pyort.ops.standard.reductions import reduced_axes
from pyort.ops.standard.windows import Window
from pyort.plan.ir.terms import Tensor, Term, channels_last, is_one
from pyort.plan.lower.builder import Builder, Deferred, all_axes
from pyort.plan.lower.operators.arithmetic import add
from pyort.plan.lower.operators.convolution import filtered, gemm_arguments
from pyort.plan.lower.operators.planes import FEW_CHANNELS
from pyort.plan.lower.operators.statistics import by_channel
from pyort.plan.packing.layouts import Layout, Panels
from pyort.plan.packing.winograd import by_filters
from pyort.plan.select.products import product_layout
from pyort.plan.select.registry import Choice, Declined, lowering, require_float32
from pyort.plan.target import Target

_TAPS = {"nearest": 1, "linear": 2, "bilinear": 2, "cubic": 4, "bicubic": 4}
_PADDINGS = {"zeros": lib.PADDING_ZEROS, "border": lib.PADDING_BORDER, "reflection": lib.PADDING_REFLECTION}
_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze")
_LONGEST_AXIS = 1 << 24  # Up to here float32 has every index.


def is_read_by_planes(x: Term, reads: Dim) -> bool:
    """Tells whether moving the channels innermost would not pay, for so many reads of a pixel. No bit depends on it."""
    if isinstance(x.shape[1], int) and x.shape[1] <= FEW_CHANNELS:
        return True
    return x.order[-1] != 1 and 2 * typical_of(reads) < typical_of(x.shape[0] * prod(x.shape[2:]))


def _require_addressable(image: Tensor) -> None:
    """The kernel holds the offsets of pixels in 32 bits."""
    sizes, strides = image.shape[2:], image.strides[2:]
    if len(sizes) > lib.SPATIAL_AXES:
        raise Declined(f"its kernel takes at most {lib.SPATIAL_AXES} spatial axes")
    if any(size > _LONGEST_AXIS for size in sizes) or sum(n * abs(step) for n, step in zip(sizes, strides)) >= 2**31:
        raise Declined("its image is too large")


def _sampled_axes(image: Tensor, grid_offsets: Sequence[Dim]) -> list[dict[str, Dim]]:
    """Describes the spatial axes, innermost first, with where a point has its coordinate for each."""
    axes = zip(image.shape[:1:-1], image.strides[:1:-1], grid_offsets)
    return [{"size": size, "x_stride": step, "grid_offset": offset} for size, step, offset in axes]


def _point_strides(tensor: Tensor | None) -> list[Dim]:
    """Gives the strides of [batch, points, repeats, ...] in the kernel's order, which also has groups."""
    return [*tensor.strides[1:3], 0, tensor.strides[0]] if tensor else []


class _Part(NamedTuple):
    """The samples of one GridSample. Its grid is [batch, points, repeats, axes], and `factors` lack the last axis."""

    image: Tensor
    grid: Tensor
    settings: dict[str, Any]
    factors: Tensor | None = None

    def flattened(self, plan: Builder) -> _Part:
        """The same samples, as points without repeats."""
        shape = (self.grid.shape[0], prod(self.grid.shape[1:3]), 1)
        grid = plan.reshape(self.grid, (*shape, self.grid.shape[3]))
        return self._replace(grid=grid, factors=self.factors and plan.reshape(self.factors, shape))

    def emit(self, plan: Builder, nodes: Sequence[Node], out: Tensor, **arguments: Any) -> None:
        """`out` is [batch, points, repeats, channels]."""
        image, grid = self.image, self.grid
        plan.call(
            "sample",
            nodes,
            x=image,
            grid=grid,
            factors=self.factors,
            out=out,
            rank=grid.shape[3],
            channels=image.shape[1],
            channel_stride=image.strides[1],
            result_channel_stride=out.strides[3],
            sizes=all_axes([*grid.shape[1:3], 1, grid.shape[0]]),
            x_strides=[0, 0, 0, image.strides[0]],
            grid_strides=_point_strides(grid),
            factor_strides=_point_strides(self.factors),
            result_strides=_point_strides(out),
            axes=_sampled_axes(image, [axis * grid.strides[3] for axis in range(grid.shape[3])]),
            **self.settings,
            **arguments,
        )


class Samples(Deferred):
    """Samples [batch, channels, points, ...] that are still to be taken. The trailing axes hold all the parts' repeats.

    Deformable attention samples several images, joins the results, weighs them and sums them for each point. Taking
    those nodes over means that the samples, which are many times the size of anything else there, are never stored.
    """

    def __init__(self, plan: Builder, parts: Sequence[_Part], earlier: Sequence[Node] = ()) -> None:
        super().__init__(FLOAT32, plan.shape, channels_last(len(plan.shape)), plan.node)
        self._parts, self._nodes = parts, [*earlier, plan.node]

    def _spans(self, tensor: Tensor) -> list[Tensor]:
        """Gives each part's share of [batch, points, repeats, ...]."""
        spans, start = [], 0
        for part in self._parts:
            spans.append(tensor.sliced(2, start, part.grid.shape[2]))
            start += part.grid.shape[2]
        return spans

    def accepts(self, out: Tensor) -> bool:
        return out.is_dense(self.order)

    def write(self, plan: Builder, out: Tensor) -> None:
        (batch, channels, points), parts = self.shape[:3], self._parts
        pixels = out.permuted(self.order)
        if len(parts) == 1:
            part = parts[0].flattened(plan)
            part.emit(plan, self._nodes, plan.reshape(pixels, (*part.grid.shape[:3], channels)))
            return
        places = self._spans(plan.reshape(pixels, (batch, points, prod(self.shape[3:]), channels)))
        for part, place in zip(parts, places):
            part.emit(plan, self._nodes, place)

    def take_over(self, plan: Builder, inputs: Sequence[Term | None]) -> Term | None:
        node, shape = plan.node, plan.shape
        if node.domain or len(shape) < 3 or not all(map(identical, shape[:3], self.shape)):
            return None
        if node.op_type in _RESHAPES:
            return Samples(plan, self._parts, self._nodes)
        if node.op_type == "Concat":
            return self._joined(plan, inputs, resolve_axis(node.attributes["axis"], self.ndim))
        if node.op_type == "Mul" and not node.attributes.get("broadcast"):
            return self._weighted(plan, inputs[inputs[0] is self])
        if node.op_type == "ReduceSum":
            axes = (*inputs, None)[1] or node.attributes.get("axes")
            along = reduced_axes(self, axes, node.attributes.get("noop_with_empty_axes", 0))
            is_by_point = sorted(along) == [*range(3, self.ndim)]
            return self._summed(plan) if is_by_point and self._parts[0].grid.shape[2] > 0 else None
        return None

    def _joined(self, plan: Builder, inputs: Sequence[Term | None], axis: int) -> Term | None:
        waiting = [x for x in inputs if isinstance(x, Samples) and not x.result]
        if len(waiting) < len(inputs) or axis < 3 or not all(map(is_one, self.shape[3:axis])):
            return None
        return Samples(plan, [part for x in waiting for part in x._parts], [node for x in waiting for node in x._nodes])

    def _weighted(self, plan: Builder, other: Any) -> Term | None:
        """The other factor must be the same for all the channels."""
        has_channels = other.ndim >= self.ndim - 1 and not is_one(other.shape[1 - self.ndim])
        is_whole = len(plan.shape) == self.ndim and all(map(identical, plan.shape, self.shape))
        if has_channels or not is_whole or any(part.factors for part in self._parts):
            return None
        spread = plan.tensor(other).broadcast_to(self.shape).permuted([0, *range(2, self.ndim)])
        factors = self._spans(plan.reshape(spread, (self.shape[0], self.shape[2], prod(self.shape[3:]))))
        return Samples(plan, [part._replace(factors=own) for part, own in zip(self._parts, factors)], self._nodes)

    def _summed(self, plan: Builder) -> Tensor:
        sums = plan.allocate(FLOAT32, self.shape[:3], channels_last(3))
        batch_stride, channel_stride, point_stride = sums.strides
        out = sums.view(
            (self.shape[0], self.shape[2], 1, self.shape[1]), (batch_stride, point_stride, 0, channel_stride)
        )
        for index, part in enumerate(self._parts):
            part.emit(plan, [*self._nodes, plan.node], out, sums=True, accumulates=index > 0)
        return plan.reshape(sums, plan.shape)


@lowering("GridSample", domain="com.microsoft", approximate=True)
@lowering("GridSample", approximate=True)
def grid_sample(plan: Builder, x: Term, grid: Term, *, align_corners: int, mode: str, padding_mode: str) -> Term:
    require_float32(x, grid)
    rank = x.ndim - 2
    is_planar = is_read_by_planes(x, prod(grid.shape[:-1]) * _TAPS[mode] ** rank)
    image = plan.tensor(x) if is_planar else plan.with_dense_axis(x, 1)
    points = plan.reshape(grid, (*grid.shape[:2], prod(grid.shape[2:-1]), rank))
    settings = {
        "taps": _TAPS[mode],
        "padding": _PADDINGS[padding_mode],
        "coordinates": lib.COORDINATES_CORNERS if align_corners else lib.COORDINATES_EDGES,
    }
    part = _Part(image, points, settings)
    _require_addressable(image)
    if not is_planar:
        return Samples(plan, [part])
    part, out = part.flattened(plan), plan.allocate(FLOAT32, plan.shape)
    part.emit(plan, (), plan.reshape(out, (*x.shape[:2], *part.grid.shape[1:3])).permuted((0, 2, 3, 1)), is_planar=True)
    return out


@lowering("AffineGrid", cases="float, two or three spatial axes", approximate=True)
def affine_grid(plan: Builder, theta: Term, size: Term, *, align_corners: int) -> Tensor:
    require_float32(theta)
    batches, *sizes, rank = plan.shape
    if rank not in (2, 3) or any(size > _LONGEST_AXIS for size in sizes):
        raise Declined("its kernel takes two or three spatial axes of moderate size")
    out = plan.allocate(FLOAT32, plan.shape)
    arguments = {"rank": rank, "aligns_corners": bool(align_corners), "batches": batches}
    plan.call("affine_grid", theta=plan.dense(theta), out=out, sizes=[*sizes[::-1], 1][:3], **arguments)
    return out


def _select_filters(target: Target, x: Fact, weight: Fact, *_: Fact | None, group: int, **__: Any) -> Choice | None:
    if weight.dtype != FLOAT32 or weight.ndim < 3 or group < 1 or weight.shape[0] % group:
        return None
    return Choice({"weight": product_layout(target, weight, Layout(Panels, by_filters, (group,)), may_round=False)})


@lowering("DeformConv", approximate=True, select=_select_filters)
def deform_conv(
    plan: Builder,
    x: Term,
    weight: Term,
    offset: Term,
    bias: Term | None = None,
    mask: Term | None = None,
    *,
    group: int,
    offset_group: int,
    **geometry: Any,
) -> Term:
    """Samples what each tap sees at each position, and multiplies that with the weight."""
    require_float32(x, weight, offset, bias, mask)
    window, image = conv_window(x, weight, group=group, **geometry), plan.with_dense_axis(x, 1)
    (batch, channels), rank, taps, positions = x.shape[:2], x.ndim - 2, prod(window.kernel), prod(window.outputs)
    _require_addressable(image)
    if any(dim > _LONGEST_AXIS for dim in (*window.begins, *window.ends, *window.extents)):
        raise Declined("its window is too large")
    shifts = plan.reshape(offset, (batch, offset_group, taps, rank, positions))
    factors = plan.reshape(mask, (batch, offset_group, taps, positions)) if mask else None
    axes = _sampled_axes(image, [axis * shifts.strides[3] for axis in reversed(range(rank))])
    fields = {"outputs": window.outputs, "kernel": window.kernel, "stride": window.strides}
    for name, values in (fields | {"dilation": window.dilations, "begin": window.begins}).items():
        axes = [axis | {name: value} for axis, value in zip(axes, reversed(values))]
    columns, share = plan.allocate(FLOAT32, (batch, positions, taps, channels)), channels // offset_group
    plan.call(
        "sample",
        x=image,
        grid=shifts,
        factors=factors,
        out=columns,
        rank=rank,
        taps=2,
        coordinates=lib.COORDINATES_OFFSETS,
        channels=share,
        sizes=all_axes([positions, taps, offset_group, batch]),
        x_strides=[0, 0, share, image.strides[0]],
        grid_strides=[shifts.strides[axis] for axis in (4, 2, 1, 0)],
        factor_strides=factors and factors.strides[::-1],
        result_strides=[*columns.strides[1:3], share, columns.strides[0]],
        axes=axes,
    )
    # The samples are an image with a row of taps for each position, and one window covers such a row.
    rows = Window((positions, taps), (1, taps), None, None)
    arguments = gemm_arguments(columns.permuted((0, 3, 1, 2)), (positions, 1), rows, group)
    return add(plan, filtered(plan, weight, plan.shape, arguments), bias and by_channel(plan, bias, x.ndim))
