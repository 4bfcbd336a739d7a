"""Elementwise arithmetic, comparisons and casts: expressions for floats, and a kernel of their own for integers."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import numpy as np

from pyort.kernels._native import lib
from pyort.memory.element_types import BOOL, FLOAT16, FLOAT32, INT8, INT32, INT64, UINT8, DType
from pyort.ops.rules import broadcast_shapes
from pyort.plan.ir.terms import Tensor, Term, merged_axes
from pyort.plan.lower.builder import Builder, Deferred, all_axes
from pyort.plan.lower.fused import ELEMENTS, FusedExpression, apply, is_minus_zero, number_in, operand_arguments
from pyort.plan.select.registry import Declined, lowering, require_float32, require_type

NUMBERS = "float, int8, uint8, int32, int64"
_NUMERIC = (FLOAT32, INT8, UINT8, INT32, INT64)


def number(plan: Builder, value: float, dtype: DType = FLOAT32) -> Tensor:
    return plan.constant(np.array(value, dtype))


def affine(plan: Builder, x: Term, factor: float, term: float = -0.0) -> Term:
    """x * factor + term, with two roundings."""
    if factor == 1 and is_minus_zero(term):
        return x
    is_product = isinstance(x, FusedExpression) and not x.result and x.operation == lib.OP_AFFINE and is_minus_zero(x.q)
    if isinstance(x, FusedExpression) and is_product and factor == 1:
        factor, x = x.p, x.operands[0]
    return apply(plan, lib.OP_AFFINE, x, p=factor, q=term)


def clamp(plan: Builder, x: Term, lowest: float = -math.inf, highest: float = math.inf) -> Term:
    return apply(plan, lib.OP_CLAMP, x, p=lowest, q=highest)


def _number_beside(operand: Term, other: Term) -> float | None:
    value = number_in(operand) if operand.ndim <= other.ndim else None
    return None if value is None or math.isnan(value) else value


def combine(plan: Builder, operation: int, a: Term, b: Term) -> Term:
    """An operation whose result has its operands' type."""
    require_type(_NUMERIC, a, b)
    if a.dtype != FLOAT32:
        return on_integers(plan, operation, a.dtype, a, b)
    if _number_beside(b, a) is None and operation in (lib.OP_ADD, lib.OP_MUL, lib.OP_MIN, lib.OP_MAX):
        a, b = (b, a) if _number_beside(a, b) is not None else (a, b)
    left, right = _number_beside(a, b), _number_beside(b, a)
    if right is not None:
        if operation in (lib.OP_ADD, lib.OP_SUB):
            return affine(plan, a, 1, right if operation == lib.OP_ADD else -right)
        if operation == lib.OP_MUL:
            return affine(plan, a, right)
        if operation == lib.OP_DIV and abs(math.frexp(right)[0]) == 0.5 and 2**-100 < abs(right) < 2**100:
            return affine(plan, a, 1 / right)  # exact only for a power of two
        if operation == lib.OP_DIV and 2**-30 <= right <= 2**30:
            return apply(plan, lib.OP_DIV_BY_NUMBER, a, p=right)
        if operation in (lib.OP_MIN, lib.OP_MAX):
            return clamp(plan, a, highest=right) if operation == lib.OP_MIN else clamp(plan, a, right)
    if left is not None and operation == lib.OP_SUB:
        return affine(plan, b, -1, left)
    return apply(plan, operation, a, b)


def add(plan: Builder, a: Term, b: Term | None) -> Term:
    return combine(plan, lib.OP_ADD, a, b) if b else a


def multiply(plan: Builder, a: Term, b: Term) -> Term:
    return combine(plan, lib.OP_MUL, a, b)


def on_integers(plan: Builder, operation: int, dtype: DType, *operands: Term) -> Tensor:
    require_type((dtype, *ELEMENTS), *operands)
    out = plan.allocate(dtype, broadcast_shapes(*(operand.shape for operand in operands)))
    tensors = [plan.tensor(operand).broadcast_to(out.shape) for operand in operands]
    sizes, strides, *operand_strides = merged_axes(out.shape, out.order, out.strides, *(x.strides for x in tensors))
    plan.call(
        "integer_elementwise",
        out=out,
        element=ELEMENTS[dtype],
        operation=operation,
        operand_count=len(tensors),
        sizes=all_axes(sizes),
        result_strides=strides,
        operands=operand_arguments(tensors, operand_strides),
    )
    return out


def _require_numpy_broadcasting(attributes: dict[str, Any]) -> None:
    if attributes.get("broadcast") and attributes.get("axis") is not None:
        raise Declined("its kernel doesn't broadcast from an axis, as opsets before 7 do")


_ARITHMETIC = {"Add": lib.OP_ADD, "Sub": lib.OP_SUB, "Mul": lib.OP_MUL, "Div": lib.OP_DIV}
_ARITHMETIC |= {"Min": lib.OP_MIN, "Max": lib.OP_MAX, "Sum": lib.OP_ADD}
_LONGEST_SUM = 16  # beyond it, the definition's float64 is more accurate


@lowering(*_ARITHMETIC, "Mean", cases=NUMBERS, elementwise=True)
def arithmetic(plan: Builder, *operands: Term, **attributes: Any) -> Term:
    _require_numpy_broadcasting(attributes)
    operation = _ARITHMETIC.get(plan.node.op_type, lib.OP_ADD)
    if operation == lib.OP_ADD and len(operands) > _LONGEST_SUM:
        raise Declined(f"it adds more than {_LONGEST_SUM} tensors")
    result = reduce(lambda a, b: combine(plan, operation, a, b), operands)
    if plan.node.op_type == "Mean":
        require_float32(result)
        return combine(plan, lib.OP_DIV, result, number(plan, len(operands)))
    return result


@lowering("Pow", elementwise=True)
def power(plan: Builder, x: Term, exponent: Term, **attributes: Any) -> Term:
    _require_numpy_broadcasting(attributes)
    require_float32(x)
    whole = _number_beside(exponent, x)
    if whole in (1, 2, 3):
        return reduce(lambda product, _: apply(plan, lib.OP_MUL, product, x), range(int(whole) - 1), x)
    require_float32(exponent)
    return apply(plan, lib.OP_POW, x, exponent)


@lowering("Neg", cases=NUMBERS, elementwise=True)
def negate(plan: Builder, x: Term) -> Term:
    require_type(_NUMERIC, x)
    return multiply(plan, x, number(plan, -1, x.dtype if x.dtype != UINT8 else INT8))


@lowering("Abs", cases=NUMBERS, elementwise=True)
def absolute(plan: Builder, x: Term) -> Term:
    require_type(_NUMERIC, x)
    return apply(plan, lib.OP_ABS, x) if x.dtype == FLOAT32 else on_integers(plan, lib.OP_ABS, x.dtype, x)


@lowering("Clip", cases=NUMBERS, elementwise=True)
def clip(plan: Builder, x: Term, *bounds: Term | None, **limits: float | None) -> Term:
    if limits:
        bounds = tuple(None if limits[name] is None else number(plan, limits[name] or 0) for name in ("min", "max"))
    numbers = [bound and number_in(bound) for bound in bounds]
    if x.dtype == FLOAT32 and len(bounds) == 2 and all(value is not None and value == value for value in numbers):
        return clamp(plan, x, *numbers)  # type: ignore[arg-type]
    for operation, bound in zip((lib.OP_MAX, lib.OP_MIN), bounds):
        x = combine(plan, operation, x, plan.reshape(bound, ())) if bound else x
    return x


# The operation, and whether it takes its operands the other way round.
_COMPARISONS = {
    "Equal": (lib.OP_EQUAL, False),
    "Less": (lib.OP_LESS, False),
    "LessOrEqual": (lib.OP_LESS_OR_EQUAL, False),
    "Greater": (lib.OP_LESS, True),
    "GreaterOrEqual": (lib.OP_LESS_OR_EQUAL, True),
    "And": (lib.OP_MUL, False),
    "Or": (lib.OP_MAX, False),
    "Xor": (lib.OP_UNEQUAL, False),
}


@lowering(*_COMPARISONS, cases=f"bool, {NUMBERS}", elementwise=True)
def compare(plan: Builder, a: Term, b: Term, **attributes: Any) -> Term:
    _require_numpy_broadcasting(attributes)
    require_type(tuple(ELEMENTS), a, b)
    operation, swaps = _COMPARISONS[plan.node.op_type]
    operands = (b, a) if swaps else (a, b)
    if a.dtype in (INT32, INT64):
        return on_integers(plan, operation, BOOL, *operands)
    return apply(plan, operation, *operands, dtype=BOOL)


@lowering("Not", cases="bool", elementwise=True)
def logical_not(plan: Builder, x: Term) -> Term:
    return apply(plan, lib.OP_AFFINE, x, p=-1, q=1, dtype=BOOL)


@lowering("IsNaN", elementwise=True)
def is_nan(plan: Builder, x: Term) -> Term:
    require_float32(x)
    return apply(plan, lib.OP_UNEQUAL, x, x, dtype=BOOL)


@lowering("Where", cases=f"bool, {NUMBERS}", elementwise=True)
def where(plan: Builder, condition: Term, a: Term, b: Term) -> Term:
    require_type(tuple(ELEMENTS), a, b)
    if a.dtype in (FLOAT32, BOOL):
        return apply(plan, lib.OP_WHERE, condition, a, b, dtype=a.dtype)
    return on_integers(plan, lib.OP_WHERE, a.dtype, condition, a, b)


@lowering("Cast", "CastLike", cases=f"between bool, float16, {NUMBERS}", elementwise=True)
def cast(plan: Builder, x: Term, like: Term | None = None, **attributes: Any) -> Term:
    dtype = plan.results[0].dtype
    if attributes.get("round_mode", "up") not in ("up", "down", "nearest"):
        raise Declined("its rounding mode is unknown")
    if dtype == x.dtype:
        return x
    require_type((FLOAT16, *ELEMENTS), x, plan.results[0])
    if dtype == FLOAT16:
        return apply(plan, lib.OP_ROUND_TO_FLOAT16, x, dtype=FLOAT16)
    if x.dtype == FLOAT16 and dtype != FLOAT32:
        x = apply(plan, lib.OP_COPY, x)
    if dtype == BOOL:
        return apply(plan, lib.OP_UNEQUAL, x, number(plan, 0), dtype=BOOL)
    if dtype != FLOAT32:
        return on_integers(plan, lib.OP_COPY, dtype, x)
    return (x.as_float32(plan) if isinstance(x, Deferred) and not x.result else None) or apply(plan, lib.OP_COPY, x)
