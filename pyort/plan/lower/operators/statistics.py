"""Softmax, normalizations and reductions."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from pyort.graph.ir import INTERNAL_DOMAIN, Node
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32
from pyort.ops.rules import resolve_axis
from pyort.ops.standard.reductions import reduced_axes
from pyort.plan.ir.terms import Tensor, Term, is_one
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import Producer, apply
from pyort.plan.lower.operators.arithmetic import add, multiply
from pyort.plan.lower.operators.byte_maps import dequantized_steps
from pyort.plan.select.registry import Declined, lowering, require_float32


def _rows_and_width(x: Term, axes: Sequence[int]) -> dict[str, Any]:
    """Gives the sizes of `x` as a matrix whose rows span these axes."""
    rows = prod(dim for axis, dim in enumerate(x.shape) if axis not in axes)
    return {"rows": rows, "width": prod(x.shape[axis] for axis in axes)}


def _trailing_axes(x: Term, axis: int) -> range:
    return range(resolve_axis(axis, x.ndim), x.ndim)


def softmax_along(plan: Builder, x: Term, axes: Sequence[int], *, logarithm: bool = False) -> Tensor:
    """Takes the softmax, or its logarithm, over these axes together."""
    require_float32(x)
    rows, order = plan.dense_ending_with(x, axes)
    out = plan.allocate(FLOAT32, x.shape, order)
    plan.call("softmax", x=rows, out=out, gives_logarithm=logarithm, **_rows_and_width(x, axes))
    return out


@lowering("Softmax", "LogSoftmax", approximate=True, takes_empty=True)
def softmax(plan: Builder, x: Term, *, axis: int) -> Tensor:
    """Before opset 13, it works on all the axes from `axis` on."""
    axes = _trailing_axes(x, axis)
    return softmax_along(
        plan, x, axes[:1] if plan.node.version >= 13 else axes, logarithm=plan.node.op_type != "Softmax"
    )


def standardized(plan: Builder, x: Term, axes: Sequence[int], epsilon: float, *, centers: bool = True) -> Producer:
    """Scales to a variance of 1 over these axes, and to a mean of 0 if it `centers`."""
    require_float32(x)
    rows, order = plan.dense_ending_with(x, axes)

    def emit(nodes: Sequence[Node], **result: Any) -> None:
        plan.call("normalize", nodes, x=rows, centers=centers, epsilon=epsilon, **_rows_and_width(x, axes), **result)

    return Producer(plan, x.shape, order, emit, column_axes=len(axes), adds_and_clamps=False)


@lowering("Standardize", domain=INTERNAL_DOMAIN, approximate=True, takes_empty=True)
def standardize(plan: Builder, x: Term, *, axes: tuple[int, ...], epsilon: float, centers: int) -> Term:
    return standardized(plan, x, reduced_axes(x, axes), epsilon, centers=bool(centers))


@lowering(
    "LayerNormalization",
    "SimplifiedLayerNormalization",
    "RMSNormalization",
    cases="float, without statistics",
    approximate=True,
    takes_empty=True,
)
def layer_normalization(
    plan: Builder, x: Term, scale: Term, bias: Term | None = None, *, axis: int, epsilon: float, **_: Any
) -> Term:
    require_float32(scale, bias)
    y = standardized(plan, x, _trailing_axes(x, axis), epsilon, centers=plan.node.op_type == "LayerNormalization")
    return add(plan, multiply(plan, y, scale), bias)


def by_channel(plan: Builder, parameter: Term, rank: int) -> Tensor:
    """Reshapes a parameter so that it broadcasts along axis 1 of a tensor of this rank."""
    return plan.reshape(parameter, (parameter.size, *[1] * (rank - 2)))


@lowering("InstanceNormalization")
def instance_normalization(plan: Builder, x: Term, scale: Term, bias: Term, *, epsilon: float) -> Term:
    y = standardized(plan, x, range(2, x.ndim), epsilon)
    return add(plan, multiply(plan, y, by_channel(plan, scale, x.ndim)), by_channel(plan, bias, x.ndim))


@lowering("GroupNormalization")
def group_normalization(
    plan: Builder, x: Term, scale: Term, bias: Term, *, num_groups: int, epsilon: float, **_: Any
) -> Term:
    if plan.node.version < 21:
        raise Declined("its kernel takes a scale for each channel, as from opset 21")
    groups = plan.reshape(x, (x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:]))
    y = plan.reshape(standardized(plan, plan.dense(groups), range(2, groups.ndim), epsilon), x.shape)
    return add(plan, multiply(plan, y, by_channel(plan, scale, x.ndim)), by_channel(plan, bias, x.ndim))


@lowering("BatchNormalization", cases="float, inference, constant parameters", elementwise=True)
def batch_normalization(plan: Builder, x: Term, *parameters: Term, epsilon: float, **attributes: Any) -> Term:
    """Shifts, scales and shifts again, by constants that are worked out in float64."""
    require_float32(x)
    trains = attributes.get("training_mode") or attributes.get("output_count", 1) > 1
    if trains or not attributes.get("spatial", 1) or any(parameter.constant is None for parameter in parameters):
        raise Declined("it is training, or its parameters are not constants for each channel")
    scale, bias, mean, variance = (parameter.content.astype(np.float64) for parameter in parameters)
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + epsilon)
        if (np.isinf(factor.astype(FLOAT32)) & np.isfinite(factor)).any():
            raise Declined("its scale over its deviation is too large for float32")
        steps = [-mean, factor, bias]  # Folding the mean into the bias would cancel digits.
        shift, scaling, term = (by_channel(plan, plan.constant(step.astype(FLOAT32)), x.ndim) for step in steps)
    return add(plan, multiply(plan, add(plan, x, shift), scaling), term)


def reduced(plan: Builder, x: Term, axes: Sequence[int], operation: int, *, averages: bool = False) -> Tensor:
    """Combines the elements along these axes, which stay with a size of 1. Adjacent axes need no transposition."""
    order = [axis for axis in x.order if not is_one(x.shape[axis])]
    places = [place for place, axis in enumerate(order) if axis in axes]
    are_adjacent = not places or places[-1] - places[0] < len(places)
    # The kernel sums along rows in another order than down columns, and a last axis of size 1 turns one into the other.
    are_adjacent &= not plan.target.batch_invariant
    steps = dequantized_steps(x) if operation == lib.OP_ADD else None
    x = steps.term if steps else x
    source, full_order = (plan.dense(x, x.order), x.order) if are_adjacent else plan.dense_ending_with(x, axes)
    inner = prod(x.shape[axis] for axis in order[places[-1] + 1 :]) if places and are_adjacent else 1
    outer = [axis for axis in (order[: places[0]] if places and are_adjacent else order) if axis not in axes]
    out = plan.allocate(FLOAT32, tuple(1 if axis in axes else dim for axis, dim in enumerate(x.shape)), full_order)
    sizes = {
        "outer": prod(x.shape[axis] for axis in outer),
        "length": prod(x.shape[axis] for axis in axes),
        "inner": inner,
    }
    if steps:
        plan.call("byte_sums", x=source, out=out, averages=averages, **steps.grid(), **sizes)
    else:
        plan.call("reduce", x=source, out=out, operation=operation, averages=averages, **sizes)
    return out


_COMBINING = {"ReduceMax": lib.OP_MAX, "ReduceMin": lib.OP_MIN, "ReduceL2": lib.OP_SQRT}


@lowering("ReduceSum", "ReduceMean", "ReduceL1", "ReduceSumSquare", *_COMBINING, approximate=True, takes_empty=True)
def reduce(plan: Builder, x: Term, axes: Any = None, /, *, noop_with_empty_axes: int = 0, **attributes: Any) -> Term:
    """The axes are an input or an attribute, depending on the opset."""
    require_float32(x)
    kind, along = plan.node.op_type, reduced_axes(x, axes or attributes.get("axes"), noop_with_empty_axes)
    if kind in ("ReduceL1", "ReduceSumSquare"):
        x = apply(plan, lib.OP_ABS, x) if kind == "ReduceL1" else multiply(plan, x, x)
    return plan.reshape(
        reduced(plan, x, along, _COMBINING.get(kind, lib.OP_ADD), averages=kind == "ReduceMean"), plan.shape
    )


@lowering("GlobalAveragePool", "GlobalMaxPool", takes_empty=True)
def global_pool(plan: Builder, x: Term) -> Term:
    require_float32(x)
    averages = plan.node.op_type == "GlobalAveragePool"
    return reduced(plan, x, range(2, x.ndim), lib.OP_ADD if averages else lib.OP_MAX, averages=averages)
