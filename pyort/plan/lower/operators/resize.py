"""Resize and Upsample, as a repetition, or as a gather or an interpolation along each axis that changes."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from pyort.graph.dims import example_of, identical
from pyort.graph.ir import Node
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, INT64
from pyort.ops.standard.resize import Resampling, early_resampling
from pyort.plan.ir.terms import Tensor, Term, is_one
from pyort.plan.lower.builder import Builder, Deferred, all_axes
from pyort.plan.lower.fused import apply, is_always_empty
from pyort.plan.lower.operators.byte_maps import Quantizable
from pyort.plan.lower.operators.copies import taken
from pyort.plan.lower.operators.quantization import BYTES
from pyort.plan.select.registry import Declined, lowering, require_type

_TAP_COUNTS = {"nearest": 1, "linear": 2, "cubic": 4}
_TRANSFORMS = {
    "half_pixel": lib.TRANSFORM_HALF_PIXEL,
    "half_pixel_symmetric": lib.TRANSFORM_HALF_PIXEL_SYMMETRIC,
    "pytorch_half_pixel": lib.TRANSFORM_PYTORCH_HALF_PIXEL,
    "align_corners": lib.TRANSFORM_ALIGN_CORNERS,
    "asymmetric": lib.TRANSFORM_ASYMMETRIC,
    "tf_half_pixel_for_nn": lib.TRANSFORM_TF_HALF_PIXEL_FOR_NN,
}
_ROUNDINGS = {
    "round_prefer_floor": lib.ROUNDING_PREFER_FLOOR,
    "round_prefer_ceil": lib.ROUNDING_PREFER_CEIL,
    "floor": lib.ROUNDING_FLOOR,
    "ceil": lib.ROUNDING_CEIL,
    "": lib.ROUNDING_BY_SCALE,
}
# Under these transforms and roundings, enlarging by a whole number just repeats each element.
_REPEATING = {("asymmetric", "floor"), ("asymmetric", "")} | {
    (transform, f"round_prefer_{side}")
    for transform in ("half_pixel", "pytorch_half_pixel")
    for side in ("floor", "ceil")
}


class Repeated(Deferred):
    """A tensor in which each element is repeated along each axis by that axis's factor. It takes one strided copy."""

    def __init__(self, plan: Builder, x: Term, factors: list[int]) -> None:
        super().__init__(x.dtype, plan.shape, x.order, plan.node)
        self._x, self._factors = plan.tensor(x), factors
        self._split = [dim for pair in zip(x.shape, factors) for dim in pair]
        all_axes([dim for dim in self._split if not is_one(dim)])

    def write(self, plan: Builder, out: Tensor) -> None:
        source = self._x.view(self._split, [step for own in self._x.strides for step in (own, 0)])
        strides = [step for own, factor in zip(out.strides, self._factors) for step in (own * factor, own)]
        plan.copy(source, out.view(self._split, strides), [self.node])


def _whole_factor(resampling: Resampling, axis: int) -> int:
    """Gives the axis's scale if that is the same whole number in every run, and otherwise 0. It records no guard."""
    top, bottom = resampling.scale(axis)
    if isinstance(top, float):
        return int(top) if top.is_integer() else 0
    factor = example_of(top) // max(example_of(bottom), 1)
    return factor if identical(bottom * factor, top) else 0


def taps_arguments(resampling: Resampling, axis: int) -> dict[str, Any]:
    """Gives what the kernel `resize_taps` must know of an axis."""
    top, bottom = resampling.scale(axis)
    factor, numerator = (top, 1) if isinstance(top, float) else (1.0, top)
    return {
        "size": resampling.inputs[axis],
        "count": resampling.outputs[axis],
        "taps": _TAP_COUNTS[resampling.mode],
        "transform": _TRANSFORMS[resampling.transform],
        "rounding": _ROUNDINGS[resampling.nearest_mode],
        "excludes_outside": resampling.exclude_outside,
        "longest_in_float32": resampling.longest_in_float32,
        "numerator": numerator,
        "denominator": bottom,
        "factor": factor,
        "coefficient": resampling.coefficient,
    }


def _taps(plan: Builder, resampling: Resampling, axis: int) -> tuple[Tensor, Tensor | None]:
    """Gives an axis's indices and, unless there is only one tap, their weights. Both have a row for each tap.

    They are constants if the axis's sizes are. Otherwise a kernel computes them in each run.
    """
    arguments = taps_arguments(resampling, axis)
    shape, has_weights = (arguments["taps"], arguments["count"]), arguments["taps"] > 1
    if all(isinstance(value, (int, float)) for value in arguments.values()):
        taps = resampling.taps(axis)
        weights = plan.constant(np.ascontiguousarray(taps.weights.T, FLOAT32)) if has_weights else None
        return plan.constant(np.ascontiguousarray(taps.indices.T, INT64)), weights
    indices, weights = plan.allocate(INT64, shape), plan.allocate(FLOAT32, shape) if has_weights else None
    plan.call("resize_taps", out=indices, out_weights=weights, **arguments)
    return indices, weights


class Interpolated(Quantizable):
    """A float tensor that is resampled along one axis."""

    def __init__(self, plan: Builder, x: Term, axis: int, indices: Tensor, weights: Tensor) -> None:
        taps, count = indices.shape
        super().__init__(FLOAT32, (*x.shape[:axis], count, *x.shape[axis + 1 :]), x.order, plan.node)
        place = self.order.index(axis)
        self._arguments = {
            "x": plan.dense(x, self.order),
            "indices": indices,
            "weights": weights,
            "outer": prod(x.shape[own] for own in self.order[:place]),
            "length": x.shape[axis],
            "inner": prod(x.shape[own] for own in self.order[place + 1 :]),
            "count": count,
            "taps": taps,
        }

    def accepts(self, out: Tensor) -> bool:
        return out.is_dense(self.order)

    def write(self, plan: Builder, out: Tensor, *nodes: Node, **storing: Any) -> None:
        plan.call("interpolate", [self.node, *nodes], out=out, **self._arguments, **storing)


def _resampled_along(plan: Builder, x: Term, resampling: Resampling, axis: int) -> Term:
    """Gathers the nearest elements, or sums those of all taps in float32."""
    indices, weights = _taps(plan, resampling, axis)
    if not weights:
        return taken(plan, x, plan.reshape(indices, indices.shape[1:]), axis)
    return Interpolated(plan, x if x.dtype == FLOAT32 else apply(plan, lib.OP_COPY, x), axis, indices, weights)


def _resampling_of(plan: Builder, x: Term, operands: tuple[Term | None, ...], attributes: dict[str, Any]) -> Resampling:
    """Reads the node's inputs and attributes as its opset means them."""
    if plan.node.op_type == "Upsample" or plan.node.version < 11:
        factors = attributes.get("scales") or operands[0].tolist()  # type: ignore[union-attr]
        return early_resampling(x, [float(factor) for factor in factors], mode=attributes["mode"])
    _, scales, sizes = (*operands, None, None, None)[:3]
    if scales and scales.size != 0:
        return Resampling(x, None, [float(factor) for factor in scales.content.flat], **attributes)
    return Resampling(x, None, None, sizes, **attributes)


@lowering("Resize", "Upsample", cases="float, 8 bits, or nearest; without antialias or cropping", takes_empty=True)
def resize(plan: Builder, x: Term, *operands: Term | None, **attributes: Any) -> Term:
    """Resamples one axis at a time, from the innermost outwards."""
    if "height_scale" in attributes:
        raise Declined("its kernel doesn't take opset 1's form")
    if is_always_empty(plan.results[0]):
        return plan.allocate(x.dtype, plan.shape)
    resampling = _resampling_of(plan, x, operands, attributes)
    if resampling.antialias or resampling.transform not in _TRANSFORMS:
        raise Declined("its kernel neither crops nor filters")
    axes = [axis for axis in reversed(x.order) if resampling.changes(axis)]
    if axes and resampling.mode == "nearest" and (resampling.transform, resampling.nearest_mode) in _REPEATING:
        factors = [_whole_factor(resampling, axis) if axis in axes else 1 for axis in range(x.ndim)]
        if all(identical(old * factor, new) for old, factor, new in zip(x.shape, factors, plan.shape)):
            return Repeated(plan, x, factors)
    if resampling.mode != "nearest":
        require_type((FLOAT32, *BYTES), x)
    y = x
    for axis in axes:
        y = _resampled_along(plan, y, resampling, axis)
    if isinstance(y, Interpolated) and x.dtype in BYTES:
        return y.quantized(plan, x.dtype, scale=1.0, truncates=resampling.mode == "linear")
    return y
