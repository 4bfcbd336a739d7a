"""A Resize whose scales are not constants, in two steps. Only integers pass between them, which plans can follow."""

from __future__ import annotations

from typing import Any

from pyort.graph.dims import Dim, Shape
from pyort.graph.ir import INTERNAL_DOMAIN
from pyort.memory.element_types import INT64
from pyort.ops.inference import dimensions_array
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, integers, require_equal, resolve_axes
from pyort.ops.standard.resize import Resampling, Scaling, resample, scaled_size

_LEAST_SCALE = 2.0**-38  # Below this a denominator needs more than 64 bits, and every axis shrinks to nothing.


def named_sizes(shape: Operand, axes: tuple[int, ...] | None) -> list[Dim]:
    """Gives the sizes of the axes that a Resize names."""
    sizes = integers(shape)
    return [sizes[axis] for axis in resolve_axes(axes, len(sizes))] if axes else sizes


def _scaling_shape(shape: Operand, scales: Operand, *, axes: tuple[int, ...] | None) -> Shape:
    return 3, require_equal(scales.size, len(axes or ()) or shape.size, "the numbers of scales and of axes")


def _scaling(shape: Operand, scales: Operand, *, axes: tuple[int, ...] | None) -> Array:
    _scaling_shape(shape, scales, axes=axes)
    pairs = zip(named_sizes(shape, axes), integers(scales))
    columns = [(scaled_size(size, scale), *max(scale, _LEAST_SCALE).as_integer_ratio()) for size, scale in pairs]
    return dimensions_array([dim for column in columns for dim in column]).reshape(-1, 3).T


@op("ScaleSizes", domain=INTERNAL_DOMAIN, shape=_scaling_shape, content=_scaling)
def scale_sizes(shape: Integer, scales: Floating, *, axes: tuple[int, ...] | None = None) -> Array:
    """Gives three rows: the new sizes, and the scales' numerators and denominators."""
    return _scaling(shape, scales, axes=axes).astype(INT64, order="C")


def resampling_by(x: Operand, roi: Operand | None, scaling: Operand, *, settings: dict[str, Any]) -> Resampling:
    return Resampling(x, roi, Scaling(*scaling.tolist()), **settings)


@op(
    "ResizeBy",
    domain=INTERNAL_DOMAIN,
    shape=lambda *inputs, settings: resampling_by(*inputs, settings=settings).outputs,
    shaped_by=("scaling",),
    widen=True,
)
def resize_by(x: Array, roi: Floating | None, scaling: Integer, *, settings: Any) -> Array:
    """`scaling` is the result of ScaleSizes, and `settings` has the attributes of Resize."""
    return resample(x, resampling_by(x, roi, scaling, settings=settings))
