"""Softmax, the losses that follow it, and normalizations."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from pyort.graph.dims import typical_of
from pyort.graph.ir import INTERNAL_DOMAIN, Node
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, FLOAT64, INT32, INT64
from pyort.ops.rules import resolve_axis
from pyort.ops.standard.reductions import reduced_axes
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import Producer
from pyort.plan.lower.operators.arithmetic import (
    FLOAT_CASES,
    FLOATS,
    add,
    affine,
    cast_to,
    combine,
    converted,
    in_own_type,
    multiply,
    number,
    truth,
)
from pyort.plan.lower.operators.reductions import as_lines, reduced, runs_of
from pyort.plan.select.registry import Declined, lowering, require_float32, require_type


def _trailing_axes(x: Term, axis: int) -> range:
    return range(resolve_axis(axis, x.ndim), x.ndim)


def _less(plan: Builder, a: Term, b: Term) -> Term:
    return combine(plan, lib.OP_SUB, a, b)


def _over(plan: Builder, a: Term, b: Term) -> Term:
    return combine(plan, lib.OP_DIV, a, b)


def softmax_along(plan: Builder, x: Term, axes: Sequence[int], *, logarithm: bool = False) -> Tensor:
    """Takes the softmax, or its logarithm, over these axes together."""
    require_type(FLOATS, x)
    if x.dtype == FLOAT64:
        return plan.tensor(_softmax_in_steps(plan, plan.tensor(x), axes, logarithm))
    runs = runs_of(x, axes)
    inner = x.order[x.order.index(runs[-1][-1]) + 1 :] if runs else ()
    is_narrow = typical_of(prod(x.shape[axis] for axis in inner)) < plan.kernels.lanes
    # Whoever reads a softmax over the last axis is likely to want it in rows, so an input is transposed early.
    source, order, sizes = as_lines(plan, x, axes, as_rows=is_narrow or x.ndim - 1 in axes)
    out = plan.allocate(FLOAT32, x.shape, order)
    plan.call("softmax", x=source, out=out, gives_logarithm=logarithm, **sizes)
    return out


def _softmax_in_steps(plan: Builder, x: Tensor, axes: Sequence[int], logarithm: bool) -> Term:
    """Follows the definitions, with reductions and fused expressions."""
    shifted = _less(plan, x, reduced(plan, x, axes, lib.OP_MAX))
    weights = in_own_type(plan, lib.OP_EXP, shifted)
    if not logarithm:
        return _over(plan, weights, reduced(plan, weights, axes, lib.OP_ADD))
    is_largest = converted(plan, truth(plan, lib.OP_IS_ZERO, shifted), x.dtype)
    others = reduced(plan, _less(plan, weights, is_largest), axes, lib.OP_ADD)
    ties = affine(plan, reduced(plan, is_largest, axes, lib.OP_ADD), 1, -1)
    return _less(plan, shifted, in_own_type(plan, lib.OP_LOG1P, add(plan, others, ties)))


@lowering("Softmax", "LogSoftmax", cases=FLOAT_CASES, approximate=True, takes_empty=True)
def softmax(plan: Builder, x: Term, *, axis: int) -> Tensor:
    """Before opset 13, it works on all the axes from `axis` on."""
    axes = _trailing_axes(x, axis)
    return softmax_along(
        plan, x, axes[:1] if plan.node.version >= 13 else axes, logarithm=plan.node.op_type != "Softmax"
    )


@lowering("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss", approximate=True)
def loss(
    plan: Builder, scores: Term, labels: Term, weights: Term | None = None, *, ignore_index: int | None, reduction: str
) -> list[Term]:
    require_float32(scores, weights)
    require_type((INT32, INT64), labels)
    if plan.node.op_type == "SoftmaxCrossEntropyLoss":
        scores = softmax_along(plan, scores, [1], logarithm=True)
    out = plan.allocate(FLOAT32, plan.shape)
    plan.call(
        "likelihood_loss",
        scores=plan.dense(scores),
        labels=plan.dense(converted(plan, labels, INT64)),
        weights=weights and plan.dense(weights),
        out=out,
        batch=scores.shape[0],
        classes=scores.shape[1],
        places=prod(scores.shape[2:]),
        ignores=ignore_index is not None,
        ignored=ignore_index,
        reduction={"none": lib.LOSS_OF_EACH, "sum": lib.LOSS_SUM, "mean": lib.LOSS_MEAN}[reduction],
    )
    return [out, scores][: len(plan.node.outputs)]


class _Moments(NamedTuple):
    """A tensor less its mean, that mean, and the root of the mean square of what is left."""

    centered: Tensor
    mean: Tensor | None
    deviation: Tensor


def _moments(plan: Builder, x: Term, axes: Sequence[int], *, centers: bool = True) -> _Moments:
    x = plan.tensor(x)
    mean = reduced(plan, x, axes, lib.OP_ADD, averages=True) if centers else None
    centered = plan.tensor(_less(plan, x, mean)) if mean else x
    return _Moments(centered, mean, reduced(plan, centered, axes, lib.OP_SQRT, averages=True))


def _inverse_root(plan: Builder, variance: Term, epsilon: float) -> Term:
    return _over(
        plan, number(plan, 1, variance.dtype), in_own_type(plan, lib.OP_SQRT, affine(plan, variance, 1, epsilon))
    )


def standardized(
    plan: Builder, x: Term, axes: Sequence[int], epsilon: float, *, centers: bool = True, **statistics: Tensor
) -> Term:
    """Scales to a variance of 1 over these axes, and to a mean of 0 if it `centers`.

    The `statistics` are the kernel's `out_means` and `out_inverses`, which are filled only once the result is computed.
    """
    require_type(FLOATS, x)
    if x.dtype == FLOAT64:
        centered, mean, deviation = _moments(plan, x, axes, centers=centers)
        inverse = plan.tensor(_inverse_root(plan, multiply(plan, deviation, deviation), epsilon))
        for name, out in statistics.items():
            plan.write(converted(plan, mean if mean and name == "out_means" else inverse, out.dtype), out)
        return multiply(plan, centered, inverse)
    rows, order, sizes = as_lines(plan, x, axes, as_rows=True)
    arguments = {"x": rows, "rows": sizes["outer"], "width": sizes["length"], "centers": centers, "epsilon": epsilon}

    def emit(nodes: Sequence[Node], **result: Any) -> None:
        plan.call("normalize", nodes, **arguments, **statistics, **result)

    return Producer(plan, x.shape, order, emit, column_axes=len(axes), adds_and_clamps=False)


@lowering("Standardize", domain=INTERNAL_DOMAIN, approximate=True, takes_empty=True)
def standardize(plan: Builder, x: Term, *, axes: tuple[int, ...], epsilon: float, centers: int) -> Term:
    return standardized(plan, x, reduced_axes(x, axes), epsilon, centers=bool(centers))


def statistics_for(plan: Builder, x: Term, axes: Sequence[int], places: dict[str, int]) -> dict[str, Tensor]:
    """Makes room for those of the kernel's statistics that the node gives at these places among its outputs."""
    wanted = [name for name, place in places.items() if any(plan.node.outputs[place : place + 1])]
    if wanted and not all(x.shape[axis] > 0 for axis in axes):
        raise Declined("it has no elements to take statistics of")
    shape = tuple(1 if axis in axes else dim for axis, dim in enumerate(x.shape))
    return {name: plan.allocate(x.dtype, shape, x.order) for name in wanted}


@lowering(
    "LayerNormalization",
    "SimplifiedLayerNormalization",
    "RMSNormalization",
    cases=FLOAT_CASES,
    approximate=True,
    takes_empty=True,
)
def layer_normalization(
    plan: Builder, x: Term, scale: Term, bias: Term | None = None, *, axis: int, epsilon: float, **_: Any
) -> list[Term | None]:
    require_type((x.dtype,), scale, bias)
    axes, centers = _trailing_axes(x, axis), plan.node.op_type == "LayerNormalization"
    places = {"out_means": 1, "out_inverses": 2} if centers else {"out_inverses": 1}
    statistics = statistics_for(plan, x, axes, places)
    y = add(plan, multiply(plan, standardized(plan, x, axes, epsilon, centers=centers, **statistics), scale), bias)
    if not statistics:
        return [y]
    y = plan.tensor(y)
    return [
        y,
        *(
            statistics.get(name) and cast_to(plan, statistics[name], plan.results[at].dtype)
            for name, at in places.items()
        ),
    ]


def by_channel(plan: Builder, parameter: Term, rank: int) -> Tensor:
    """Reshapes a parameter so that it broadcasts along axis 1 of a tensor of this rank."""
    return plan.reshape(parameter, (parameter.size, *[1] * (rank - 2)))


@lowering("InstanceNormalization", cases=FLOAT_CASES)
def instance_normalization(plan: Builder, x: Term, scale: Term, bias: Term, *, epsilon: float) -> Term:
    y = standardized(plan, x, range(2, x.ndim), epsilon)
    return add(plan, multiply(plan, y, by_channel(plan, scale, x.ndim)), by_channel(plan, bias, x.ndim))


@lowering("GroupNormalization", cases=FLOAT_CASES)
def group_normalization(
    plan: Builder, x: Term, scale: Term, bias: Term, *, num_groups: int, epsilon: float, **_: Any
) -> Term:
    """Before opset 21, the scale and the bias are by group."""
    groups = plan.dense(plan.reshape(x, (x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:])))
    if plan.node.version < 21:
        return plan.reshape(instance_normalization(plan, groups, scale, bias, epsilon=epsilon), x.shape)
    y = plan.reshape(standardized(plan, groups, range(2, groups.ndim), epsilon), x.shape)
    return add(plan, multiply(plan, y, by_channel(plan, scale, x.ndim)), by_channel(plan, bias, x.ndim))


@lowering("BatchNormalization", cases=FLOAT_CASES, elementwise=True)
def batch_normalization(plan: Builder, x: Term, *parameters: Term, epsilon: float, **attributes: Any) -> Any:
    """Shifts, scales and shifts again, by factors that are worked out in float64."""
    require_type(FLOATS, x, *parameters)
    if not attributes.get("spatial", 1) or (attributes.get("is_test") and len(plan.node.outputs) > 1):
        raise Declined("its parameters are not for each channel, or it only repeats them as its statistics")
    if attributes.get("training_mode") or attributes.get("output_count", 1) > 1:
        return _trained(plan, x, parameters, epsilon, attributes["momentum"])
    if any(parameter.constant is None for parameter in parameters):
        scale, bias, mean, variance = (by_channel(plan, parameter, x.ndim) for parameter in parameters)
        return _rescaled(plan, _less(plan, x, converted(plan, mean, x.dtype)), scale, bias, variance, epsilon)
    scales, biases, means, variances = (parameter.content.astype(np.float64) for parameter in parameters)
    with np.errstate(all="ignore"):
        factor = scales / np.sqrt(variances + epsilon)
        if (np.isinf(factor.astype(x.dtype)) & np.isfinite(factor)).any():
            raise Declined("its scale over its deviation is too large for float32")
        steps = [-means, factor, biases]  # Folding the mean into the bias would cancel digits.
        shift, scaling, term = (by_channel(plan, plan.constant(step.astype(x.dtype)), x.ndim) for step in steps)
    return add(plan, multiply(plan, add(plan, x, shift), scaling), term)


def _rescaled(plan: Builder, centered: Term, scale: Term, bias: Term, variance: Term, epsilon: float) -> Term:
    inverse = _inverse_root(plan, converted(plan, variance, FLOAT64), epsilon)
    factor = converted(plan, multiply(plan, converted(plan, scale, FLOAT64), inverse), centered.dtype)
    return add(plan, multiply(plan, centered, factor), converted(plan, bias, centered.dtype))


def _trained(plan: Builder, x: Term, parameters: Sequence[Term], epsilon: float, momentum: float) -> list[Term]:
    """Gives the result, the running mean and variance, and then the batch's own."""
    scale, bias, *running = (by_channel(plan, parameter, x.ndim) for parameter in parameters)
    centered, mean, deviation = _moments(plan, x, (0, *range(2, x.ndim)))
    assert mean
    wide = converted(plan, deviation, FLOAT64)
    own = [converted(plan, mean, FLOAT64), plan.tensor(multiply(plan, wide, wide))]
    blends = [
        add(plan, affine(plan, converted(plan, old, FLOAT64), momentum), affine(plan, new, 1 - momentum))
        for old, new in zip(running, own)
    ]
    listed = zip([*blends, *own][: len(plan.node.outputs) - 1], [*parameters[2:]] * 2)
    statistics = [plan.reshape(converted(plan, values, like.dtype), like.shape) for values, like in listed]
    return [_rescaled(plan, centered, scale, bias, own[1], epsilon), *statistics]


@lowering("LpNormalization", cases=FLOAT_CASES, approximate=True)
def lp_normalization(plan: Builder, x: Term, *, axis: int, p: int) -> Term:
    require_type(FLOATS, x)
    if p not in (1, 2):
        raise Declined("its attribute 'p' is neither 1 nor 2")
    x, axes = plan.tensor(x), [resolve_axis(axis, x.ndim)]
    terms, operation = (in_own_type(plan, lib.OP_ABS, x), lib.OP_ADD) if p == 1 else (x, lib.OP_SQRT)
    norm = reduced(plan, terms, axes, operation)
    return _over(
        plan, x, in_own_type(plan, lib.OP_WHERE, truth(plan, lib.OP_IS_ZERO, norm), number(plan, 1, x.dtype), norm)
    )


@lowering("MeanVarianceNormalization", cases=FLOAT_CASES, approximate=True)
def mean_variance_normalization(plan: Builder, x: Term, **attributes: Any) -> Term:
    require_type(FLOATS, x)
    if plan.node.version < 9:
        raise Declined("its kernel takes the attributes of opset 9")
    centered, _, deviation = _moments(plan, x, reduced_axes(x, attributes["axes"]))
    return _over(plan, centered, affine(plan, deviation, 1, attributes["epsilon"]))
