"""Resize and Upsample: as a repetition, or by taps along the axes that change, two at a time if they are adjacent."""

from __future__ import annotations

from functools import partial
from math import ceil, prod
from typing import Any, NamedTuple

import numpy as np

from pyort.graph.dims import Dim, example_of, identical, maximum, minimum, typical_of
from pyort.graph.ir import INTERNAL_DOMAIN, Node
from pyort.kernels._native import lib
from pyort.memory.element_types import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType
from pyort.ops.standard.interpolation import ROUNDING_ERROR
from pyort.ops.standard.resize import Resampling, early_resampling, image_resampling
from pyort.plan.ir.terms import Tensor, Term, is_one
from pyort.plan.lower.builder import Builder, Deferred, all_axes
from pyort.plan.lower.expression_code import ELEMENTS
from pyort.plan.lower.fused import apply, is_always_empty
from pyort.plan.lower.operators.arithmetic import cast, number, truth, where
from pyort.plan.lower.operators.byte_maps import Quantizable
from pyort.plan.lower.operators.quantization import BYTES
from pyort.plan.select.registry import Declined, lowering, require_float32, require_type

_CASES = "float, double, 8 and 16 bits, and int32; nearest for any number"
_WIDE_TYPES = (FLOAT64, INT32, np.dtype(np.int16), np.dtype(np.uint16))
_RADII = {"nearest": 0, "linear": 1, "cubic": 2}
_TRANSFORMS = {
    "half_pixel": lib.TRANSFORM_HALF_PIXEL,
    "half_pixel_symmetric": lib.TRANSFORM_HALF_PIXEL_SYMMETRIC,
    "pytorch_half_pixel": lib.TRANSFORM_PYTORCH_HALF_PIXEL,
    "align_corners": lib.TRANSFORM_ALIGN_CORNERS,
    "asymmetric": lib.TRANSFORM_ASYMMETRIC,
    "tf_half_pixel_for_nn": lib.TRANSFORM_TF_HALF_PIXEL_FOR_NN,
    "tf_crop_and_resize": lib.TRANSFORM_TF_CROP_AND_RESIZE,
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


def _tap_count(resampling: Resampling, axis: int) -> Dim:
    """A filter that antialiases is stretched as much as the axis shrinks."""
    radius, (top, bottom) = _RADII[resampling.mode], resampling.scale(axis)
    if not radius or not resampling.antialias:
        return 2 * radius or 1
    return 2 * maximum(ceil(radius / top) if isinstance(top, float) else -(-radius * bottom // maximum(top, 1)), radius)


def taps_arguments(resampling: Resampling, axis: int) -> dict[str, Any]:
    """Gives what the kernel `resize_taps` must know of an axis."""
    top, bottom = resampling.scale(axis)
    factor, numerator = (top, 1) if isinstance(top, float) else (1.0, top)
    return {
        "size": resampling.inputs[axis],
        "count": resampling.outputs[axis],
        "taps": _tap_count(resampling, axis),
        "radius": _RADII[resampling.mode],
        "antialiases": resampling.antialias,
        "transform": _TRANSFORMS[resampling.transform],
        "rounding": _ROUNDINGS[resampling.nearest_mode],
        "excludes_outside": resampling.exclude_outside,
        "longest_in_float32": resampling.longest_in_float32,
        "numerator": numerator,
        "denominator": bottom,
        "factor": factor,
        "coefficient": resampling.coefficient,
    }


class _Taps(NamedTuple):
    """The `indices` and `weights` have a row for each tap. `outside` tells which outputs a crop has no input for."""

    axis: int
    indices: Tensor
    weights: Tensor | None
    outside: Tensor | None


def _taps(plan: Builder, resampling: Resampling, axis: int, dtype: DType) -> _Taps:
    """They are constants if the axis's sizes and its region are. Otherwise a kernel computes them in each run."""
    arguments, roi = taps_arguments(resampling, axis), resampling.roi
    shape, has_weights = (arguments["taps"], arguments["count"]), resampling.mode != "nearest"
    if arguments["size"] >= 2**31:
        raise Declined("an axis is too long")
    if roi is not None:
        assert isinstance(roi, Term)
    if all(isinstance(value, (int, float)) for value in arguments.values()) and not (roi and roi.constant is None):
        taps = resampling.taps(axis)
        return _Taps(
            axis,
            plan.constant(np.ascontiguousarray(taps.indices.T, INT32)),
            plan.constant(np.ascontiguousarray(taps.weights.T, dtype)) if has_weights else None,
            plan.constant(taps.outside) if taps.outside.any() else None,
        )
    if roi:
        bounds = plan.dense(apply(plan, lib.OP_COPY, roi, dtype=FLOAT64, register_type=FLOAT64))
        arguments |= {"region": bounds.element(resampling.axes.index(axis)), "region_stride": len(resampling.axes)}
    indices, weights = plan.allocate(INT32, shape), plan.allocate(dtype, shape) if has_weights else None
    outside = plan.allocate(BOOL, shape[1:]) if resampling.crops else None
    arguments["has_double_weights"] = dtype == FLOAT64
    plan.call("resize_taps", out=indices, out_weights=weights, out_outside=outside, **arguments)
    return _Taps(axis, indices, weights, outside)


class _Pass:
    """Views a tensor as [outer, down, across, inner], for the taps of one axis or of two adjacent ones."""

    def __init__(self, plan: Builder, x: Term, steps: list[_Taps]) -> None:
        self.order, counts = x.order, {taps.axis: taps.indices.shape[1] for taps in steps}
        self.shape = tuple(counts.get(axis, size) for axis, size in enumerate(x.shape))
        self.inner_axes = self.order[self.order.index(steps[-1].axis) + 1 :]
        self.inner = prod(x.shape[axis] for axis in self.inner_axes)
        axes: list[dict[str, Any]] = [{"length": 1, "count": 1}]
        for axis, indices, weights, _ in steps:
            sizes = {"length": x.shape[axis], "taps": indices.shape[0], "count": indices.shape[1]}
            axes.append(sizes | {"indices": indices, "weights": weights})
        self.down, self.across = axes[-2:]
        self.outer = prod(x.shape[axis] for axis in self.order[: self.order.index(steps[0].axis)])
        self.arguments = {"x": plan.dense(x, self.order), "outer": self.outer, "down": self.down, "across": self.across}


class Interpolated(Quantizable):
    """A tensor that is resampled in float32."""

    def __init__(self, plan: Builder, x: Term, steps: list[_Taps]) -> None:
        if x.dtype != FLOAT32 and len(steps) == 1:
            x = apply(plan, lib.OP_COPY, x)
        self._pass = step = _Pass(plan, x, steps)
        super().__init__(FLOAT32, step.shape, step.order, plan.node)
        lanes, across = plan.kernels.lanes, step.across
        # Transposing a whole row doesn't pay if the taps skip most of it.
        is_read = typical_of(2 * across["taps"] * across["count"]) >= typical_of(across["length"])
        self._by_lanes = typical_of(step.inner) < lanes and is_read
        lines = len(steps) - 1 + self._by_lanes * lanes * minimum(step.outer * step.down["count"] // lanes, 1)
        self._scratch_size, self._element = lines * (across["length"] * step.inner + lanes), ELEMENTS[x.dtype]

    def _stride_in(self, out: Tensor) -> Dim | None:
        """Gives the one step from place to place, if there is one."""
        inner_axes = self._pass.inner_axes
        if out.is_dense(self.order):
            return self._pass.inner
        if self._by_lanes or not out.is_dense(inner_axes):
            return None
        return out.step_along(self.order[: self.ndim - len(inner_axes)])

    def accepts(self, out: Tensor) -> bool:
        return self._stride_in(out) is not None

    def write(self, plan: Builder, out: Tensor, *nodes: Node, **storing: Any) -> None:
        plan.call(
            "interpolate",
            [self.node, *nodes],
            out=out,
            scratch=plan.allocate(FLOAT32, (plan.threads, self._scratch_size)),
            scratch_size=self._scratch_size,
            inner=self._pass.inner,
            result_stride=self._stride_in(out),
            by_lanes=self._by_lanes,
            x_element=self._element,
            **self._pass.arguments,
            **storing,
        )


def _nearest(plan: Builder, x: Term, steps: list[_Taps]) -> Tensor:
    step, dtype = _Pass(plan, x, steps), x.dtype
    out = plan.allocate(dtype, step.shape, step.order)
    plan.call("take_nearest", out=out, slice_bytes=step.inner * dtype.itemsize, **step.arguments)
    return out


def _interpolated_in_float64(plan: Builder, x: Term, steps: list[_Taps], *, truncates: bool) -> Term:
    """It serves doubles, and integers that float32 can't interpolate exactly. Those end as in `from_interpolated`."""
    compute = partial(apply, plan, dtype=FLOAT64, register_type=FLOAT64)
    y = x if x.dtype == FLOAT64 else compute(lib.OP_COPY, x)
    for taps in steps:
        step = _Pass(plan, y, [taps])
        y = plan.allocate(FLOAT64, step.shape, step.order)
        plan.call("interpolate", out=y, inner=step.inner, x_element=lib.ELEMENT_FLOAT64, **step.arguments)
    if x.dtype == FLOAT64:
        return y
    whole: Term = compute(lib.OP_ROUND, y)
    if truncates:
        distance = compute(lib.OP_ABS, compute(lib.OP_SUB, y, whole))
        whole = where(plan, truth(plan, lib.OP_LESS, distance, number(plan, ROUNDING_ERROR, FLOAT64)), whole, y)
    for operation, limit in ((lib.OP_MAX, np.iinfo(x.dtype).min), (lib.OP_MIN, np.iinfo(x.dtype).max)):
        whole = compute(operation, whole, number(plan, limit, FLOAT64))
    return cast(plan, whole)


def _in_passes(x: Term, axes: list[int]) -> list[list[int]]:
    """Pairs the last axes first, since they are resampled last, when an enlarged tensor is at its largest."""
    order = [axis for axis in x.order if axis in axes or not is_one(x.shape[axis])]
    passes: list[list[int]] = []
    for axis in reversed(axes):
        if passes and len(passes[0]) == 1 and order.index(passes[0][0]) == order.index(axis) + 1:
            passes[0].insert(0, axis)
        else:
            passes.insert(0, [axis])
    return passes


def _repeated(plan: Builder, x: Term, resampling: Resampling, axes: list[int]) -> Term | None:
    """Gives the result if it repeats long runs of the input."""
    if resampling.mode != "nearest" or (resampling.transform, resampling.nearest_mode) not in _REPEATING:
        return None
    run = prod(typical_of(x.shape[axis]) for axis in x.order[max(map(x.order.index, axes)) + 1 :])
    factors = [_whole_factor(resampling, axis) if axis in axes else 1 for axis in range(x.ndim)]
    repeats = all(identical(old * factor, new) for old, factor, new in zip(x.shape, factors, plan.shape))
    return Repeated(plan, x, factors) if repeats and run >= plan.kernels.lanes else None


def _resampled(plan: Builder, x: Term, resampling: Resampling) -> Term:
    """Takes the axes in their own order, so that the bits don't depend on the layout."""
    axes, is_nearest = [axis for axis in range(x.ndim) if resampling.changes(axis)], resampling.mode == "nearest"
    if not axes:
        return x
    if repeated := _repeated(plan, x, resampling, axes):
        return repeated
    is_wide = not is_nearest and x.dtype not in (FLOAT32, *BYTES)
    y, taps = x, {axis: _taps(plan, resampling, axis, FLOAT64 if is_wide else FLOAT32) for axis in axes}
    if is_wide:
        require_type(_WIDE_TYPES, x)
        y = _interpolated_in_float64(plan, x, [*taps.values()], truncates=resampling.truncates)
    for together in () if is_wide else _in_passes(x, axes):
        y = (_nearest if is_nearest else Interpolated)(plan, y, [taps[axis] for axis in together])
    if isinstance(y, Interpolated) and x.dtype in BYTES:
        y = y.quantized(plan, x.dtype, scale=1.0, truncates=resampling.truncates)
    for axis, _, _, outside in taps.values():
        if outside:
            mask = plan.reshape(outside, (outside.size, *[1] * (x.ndim - 1 - axis)))
            y = where(plan, mask, plan.constant(np.asarray(resampling.fill())), y)
    return y


def _resampling_of(plan: Builder, x: Term, operands: tuple[Term | None, ...], attributes: dict[str, Any]) -> Resampling:
    """Reads the node's inputs and attributes as its opset means them."""
    if plan.node.op_type == "ResizeBy":
        from pyort.ops.fused.resizing import resampling_by  # Other models load without that domain's operators.

        return resampling_by(x, *operands, **attributes)  # type: ignore[arg-type]
    if "height_scale" in attributes:
        return image_resampling(x, **attributes)
    if plan.node.op_type == "Upsample" or plan.node.version < 11:
        factors = attributes.get("scales") or operands[0].tolist()  # type: ignore[union-attr]
        return early_resampling(x, [float(factor) for factor in factors], mode=attributes["mode"])
    roi, scales, sizes = (*operands, None, None, None)[:3]
    if scales and scales.size != 0:
        return Resampling(x, roi, [float(factor) for factor in scales.content.flat], **attributes)
    return Resampling(x, roi, None, sizes, **attributes)


@lowering("ResizeBy", domain=INTERNAL_DOMAIN, cases=_CASES, approximate=True, takes_empty=True)
@lowering("Resize", "Upsample", cases=_CASES, approximate=True, takes_empty=True)
def resize(plan: Builder, x: Term, *operands: Term | None, **attributes: Any) -> Term:
    if is_always_empty(plan.results[0]):
        return plan.allocate(x.dtype, plan.shape)
    return _resampled(plan, x, _resampling_of(plan, x, operands, attributes))


@lowering("ScaleSizes", domain=INTERNAL_DOMAIN)
def scale_sizes(plan: Builder, shape: Term, scales: Term, *, axes: tuple[int, ...] | None) -> Tensor:
    """No plan can know the result, so the Resize that reads it starts the next one."""
    from pyort.ops.fused.resizing import named_sizes

    require_float32(scales)
    dims, out = named_sizes(shape, axes), plan.allocate(INT64, plan.shape)
    is_fixed = all(isinstance(dim, int) for dim in dims)
    sizes = plan.constant(np.array(dims, INT64)) if is_fixed else plan.table(INT64, (len(dims),), dims)
    plan.call("scale_sizes", sizes=sizes, scales=plan.dense(scales), out=out, count=len(dims))
    return out
