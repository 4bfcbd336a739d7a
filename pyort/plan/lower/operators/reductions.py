"""Operators that combine the elements along axes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from math import prod
from typing import Any

from pyort.graph.dims import Dim
from pyort.kernels._native import lib
from pyort.memory.element_types import BOOL, FLOAT64, INT32
from pyort.ops.standard.reductions import reduced_axes
from pyort.plan.ir.terms import Order, Tensor, Term, is_one
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.expression_code import ELEMENTS
from pyort.plan.lower.operators.arithmetic import (
    FLOAT_CASES,
    FLOATS,
    INTEGERS,
    NUMBER_CASES,
    add,
    combine,
    converted,
    in_own_type,
    multiply,
    number,
    truth,
)
from pyort.plan.lower.operators.byte_maps import dequantized_steps
from pyort.plan.select.registry import lowering, require_type


def runs_of(x: Term, axes: Sequence[int]) -> list[list[int]]:
    """Groups those of the axes that may be longer than 1 into runs that are adjacent in memory, outermost first."""
    moving = (axis for axis in x.order if not is_one(x.shape[axis]))
    return [list(run) for is_chosen, run in groupby(moving, lambda axis: axis in axes) if is_chosen]


def as_lines(plan: Builder, x: Term, axes: Sequence[int], *, as_rows: bool) -> tuple[Tensor, Order, dict[str, Dim]]:
    """Gives `x` as [outer, length, inner], with these axes in the middle: the tensor, its order and those sizes.

    Adjacent axes need no transposition, unless they are wanted `as_rows`.
    """
    runs = runs_of(x, axes)
    inner: Order = ()
    # Kernels sum along rows in another order than down columns, and a last axis of size 1 turns one into the other.
    if as_rows or len(runs) > 1 or plan.target.batch_invariant:
        source, order = plan.dense_ending_with(x, axes)
    else:
        order = x.order
        source, inner = plan.dense(x, order), order[order.index(runs[0][-1]) + 1 :] if runs else ()
    outer = [axis for axis in order if axis not in axes and axis not in inner]
    groups = {"outer": outer, "length": axes, "inner": inner}
    return source, order, {name: prod(x.shape[axis] for axis in group) for name, group in groups.items()}


def reduced(plan: Builder, x: Term, axes: Sequence[int], operation: int, *, averages: bool = False) -> Tensor:
    """Combines the elements along these axes, which stay with a size of 1. The kernel `reduce` lists the operations."""
    dtype, count = x.dtype, prod(x.shape[axis] for axis in axes)
    if dtype.itemsize == 2 or (dtype.itemsize == 1 and operation not in (lib.OP_MIN, lib.OP_MAX)):
        wide = reduced(plan, converted(plan, x, INT32), axes, operation, averages=averages)
        return plan.tensor(converted(plan, wide, dtype))
    steps, runs = dequantized_steps(x) if operation == lib.OP_ADD else None, runs_of(x, axes)
    # Taking the runs one by one spares a transposition, but a partial result must be as good as its terms.
    is_divisible = not averages or dtype in FLOATS if operation != lib.OP_MUL else dtype in INTEGERS
    if len(runs) > 1 and is_divisible and not steps and not plan.target.batch_invariant:
        x = reduced(plan, x, [axis for run in runs[1:] for axis in run], operation)
    source, order, sizes = as_lines(plan, steps.term if steps else x, axes, as_rows=False)
    out = plan.allocate(dtype, tuple(1 if axis in axes else dim for axis, dim in enumerate(x.shape)), order)
    if steps:
        plan.call("byte_sums", x=source, out=out, averages=averages, **steps.grid(), **sizes)
    else:
        arithmetic = {"element": ELEMENTS[dtype], "operation": operation, "averages": averages}
        plan.call("reduce", x=source, out=out, count=count if averages else 0, **arithmetic, **sizes)
    return out


def _log_sum_exp(plan: Builder, x: Term, axes: Sequence[int]) -> Term:
    x = plan.tensor(x)
    largest = reduced(plan, x, axes, lib.OP_MAX)
    is_finite = truth(plan, lib.OP_IS_ZERO, combine(plan, lib.OP_SUB, largest, largest))
    shift = plan.tensor(in_own_type(plan, lib.OP_WHERE, is_finite, largest, number(plan, 0, x.dtype)))
    total = reduced(plan, in_own_type(plan, lib.OP_EXP, combine(plan, lib.OP_SUB, x, shift)), axes, lib.OP_ADD)
    return add(plan, in_own_type(plan, lib.OP_LOG, total), shift)


_EXTREMES = {"ReduceMax": lib.OP_MAX, "ReduceMin": lib.OP_MIN}
_OPERATIONS = {**_EXTREMES, "ReduceProd": lib.OP_MUL, "ReduceL2": lib.OP_SQRT}
_OF_REALS = ("ReduceL2", "ReduceLogSum", "ReduceLogSumExp")  # Integers go through float64.
_OTHERS = ("ReduceSum", "ReduceMean", "ReduceProd", "ReduceL1", "ReduceSumSquare", *_OF_REALS)


@lowering(*_EXTREMES, cases=f"bool, {NUMBER_CASES}", approximate=True, takes_empty=True)
@lowering(*_OTHERS, cases=NUMBER_CASES, approximate=True, takes_empty=True)
def reduce(plan: Builder, x: Term, axes: Any = None, /, *, noop_with_empty_axes: int = 0, **attributes: Any) -> Term:
    """The axes are an input or an attribute, depending on the opset."""
    kind, dtype = plan.node.op_type, x.dtype
    require_type((*FLOATS, *INTEGERS, *[BOOL] * (kind in _EXTREMES)), x)
    along = reduced_axes(x, axes or attributes.get("axes"), noop_with_empty_axes)
    if kind in _OF_REALS and dtype in INTEGERS:
        x = converted(plan, x, FLOAT64)
    if kind in ("ReduceL1", "ReduceSumSquare"):
        x = in_own_type(plan, lib.OP_ABS, x) if kind == "ReduceL1" else multiply(plan, x, x)
    if kind == "ReduceLogSumExp":
        y = _log_sum_exp(plan, x, along)
    else:
        y = reduced(plan, x, along, _OPERATIONS.get(kind, lib.OP_ADD), averages=kind == "ReduceMean")
    if kind == "ReduceLogSum":
        y = in_own_type(plan, lib.OP_LOG, y)
    return plan.reshape(converted(plan, y, dtype), plan.shape)


@lowering("GlobalAveragePool", "GlobalMaxPool", cases=FLOAT_CASES, takes_empty=True)
def global_pool(plan: Builder, x: Term) -> Term:
    require_type(FLOATS, x)
    averages = plan.node.op_type == "GlobalAveragePool"
    return reduced(plan, x, range(2, x.ndim), lib.OP_ADD if averages else lib.OP_MAX, averages=averages)
