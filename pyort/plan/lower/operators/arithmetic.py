"""Elementwise arithmetic, logic, comparisons and casts, as fused expressions of any plain element type."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from pyort.kernels._native import lib
from pyort.memory.element_types import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64, DType, name_of
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder, Deferred
from pyort.plan.lower.expression_code import ELEMENTS
from pyort.plan.lower.fused import (
    FusedExpression,
    apply,
    exact_register_type,
    is_minus_zero,
    number_in,
    register_type_of,
)
from pyort.plan.select.registry import ANY_NUMBER, Declined, lowering, require_type

FLOATS: tuple[DType, ...] = (FLOAT32, FLOAT64)
INTEGERS = tuple(dtype for dtype in ELEMENTS if dtype.kind in "iu")
_NUMBERS = (*FLOATS, *INTEGERS)
FLOAT_CASES = "float, double"
_INTEGER_CASES = "integers of 8 to 64 bits"
NUMBER_CASES = f"{FLOAT_CASES}, {_INTEGER_CASES}"


def elementwise(*op_types: str, cases: str, **traits: Any) -> Callable[[Callable[..., Term]], Callable[..., Term]]:
    """Registers a lowering that gives a fused expression. Its result is empty if any operand is."""
    return lowering(*op_types, cases=cases, elementwise=True, takes_empty=True, **traits)


def number(plan: Builder, value: float, dtype: DType = FLOAT32) -> Tensor:
    """Gives a constant scalar."""
    return plan.constant(np.array(value, dtype))


def in_own_type(plan: Builder, operation: int, *operands: Term, p: float = 0.0, q: float = 0.0) -> FusedExpression:
    """Records an operation whose result has the type of its last operand."""
    dtype = operands[-1].dtype
    register_type = exact_register_type(*operands) if dtype == BOOL else register_type_of(dtype)
    return apply(plan, operation, *operands, p=p, q=q, dtype=dtype, register_type=register_type)


def converted(plan: Builder, x: Term, dtype: DType) -> Term:
    """Gives `x` in a type of numbers other than float16, as Cast does."""
    return x if x.dtype == dtype else apply(plan, lib.OP_COPY, x, dtype=dtype, register_type=dtype)


def _in_wider_type(plan: Builder, operation: int, wide: DType, a: Term, b: Term) -> Term:
    """Records an operation that the type of `a` lacks, and wraps the result around to that type."""
    return converted(plan, apply(plan, operation, a, b, dtype=wide, register_type=wide), a.dtype)


def _float_type_for(x: Term) -> dict[str, Any]:
    dtype = FLOAT64 if x.dtype == FLOAT64 else FLOAT32
    return {"dtype": dtype, "register_type": dtype}


def truth(plan: Builder, operation: int, *operands: Term) -> FusedExpression:
    """Records an operation that gives truth values."""
    return apply(plan, operation, *operands, dtype=BOOL, register_type=exact_register_type(*operands))


def affine(plan: Builder, x: Term, factor: float, term: float = -0.0) -> Term:
    """Gives x * factor + term, with two roundings. It is float32 unless `x` is float64."""
    if factor == 1 and is_minus_zero(term):
        return x
    is_product = isinstance(x, FusedExpression) and not x.result and x.operation == lib.OP_AFFINE and is_minus_zero(x.q)
    if isinstance(x, FusedExpression) and is_product and factor == 1:
        factor, x = x.p, x.operands[0]
    return apply(plan, lib.OP_AFFINE, x, p=factor, q=term, **_float_type_for(x))


def clamp(plan: Builder, x: Term, lowest: float = -math.inf, highest: float = math.inf) -> Term:
    """Limits a float term to a range. NaN stays NaN."""
    return apply(plan, lib.OP_CLAMP, x, p=lowest, q=highest, **_float_type_for(x))


def _number_beside(operand: Term, other: Term) -> float | None:
    """Gives the operand's value if it is one constant, which is not NaN and adds no axis to the other's shape."""
    value = number_in(operand) if operand.ndim <= other.ndim else None
    return None if value is None or math.isnan(value) else value


def combine(plan: Builder, operation: int, a: Term, b: Term) -> Term:
    """Records an operation on two numbers of one type. A float constant goes into the instruction where it can."""
    require_type(_NUMBERS, a, b)
    if operation == lib.OP_MUL and isinstance(a, Deferred) and (scaled := a.scaled(plan, b)):
        return scaled
    if a.dtype in INTEGERS and operation in (lib.OP_DIV, lib.OP_MOD, lib.OP_REMAINDER):
        return _divided(plan, operation, a, b)
    if a.dtype in INTEGERS:
        return in_own_type(plan, operation, a, b)
    if _number_beside(b, a) is None and operation in (lib.OP_ADD, lib.OP_MUL, lib.OP_MIN, lib.OP_MAX):
        a, b = (b, a) if _number_beside(a, b) is not None else (a, b)
    left, right = _number_beside(a, b), _number_beside(b, a)
    if right is not None:
        if operation in (lib.OP_ADD, lib.OP_SUB):
            return affine(plan, a, 1, right if operation == lib.OP_ADD else -right)
        if operation == lib.OP_MUL:
            return affine(plan, a, right)
        if operation == lib.OP_DIV and abs(math.frexp(right)[0]) == 0.5 and 2**-100 < abs(right) < 2**100:
            return affine(plan, a, 1 / right)  # The inverse of a power of two is exact.
        if operation == lib.OP_DIV and a.dtype == FLOAT32 and 2**-30 <= right <= 2**30:
            return apply(plan, lib.OP_DIV_BY_NUMBER, a, p=right)
        if operation in (lib.OP_MIN, lib.OP_MAX):
            return clamp(plan, a, highest=right) if operation == lib.OP_MIN else clamp(plan, a, right)
    if left is not None and operation == lib.OP_SUB:
        return affine(plan, b, -1, left)
    return in_own_type(plan, operation, a, b)


def _divided(plan: Builder, operation: int, a: Term, b: Term) -> Term:
    """Divides integers. If a divisor may be 0, the division gets a call of its own, so that a refusal is its node's."""
    wide = INT32 if a.dtype.itemsize < INT32.itemsize else INT64 if a.dtype == UINT32 else a.dtype
    if b.constant is not None and b.constant.all():
        return _in_wider_type(plan, operation, wide, a, b)
    return plan.tensor(_in_wider_type(plan, operation, wide, plan.tensor(a), plan.tensor(b)))


def add(plan: Builder, a: Term, b: Term | None) -> Term:
    """Gives the sum, or `a` if there is no `b`."""
    return combine(plan, lib.OP_ADD, a, b) if b else a


def multiply(plan: Builder, a: Term, b: Term) -> Term:
    return combine(plan, lib.OP_MUL, a, b)


def _require_numpy_broadcasting(attributes: dict[str, Any]) -> None:
    if attributes.get("broadcast") and attributes.get("axis") is not None:
        raise Declined("its kernel doesn't broadcast from an axis, as opsets before 7 do")


_ARITHMETIC = {"Add": lib.OP_ADD, "Sub": lib.OP_SUB, "Mul": lib.OP_MUL, "Div": lib.OP_DIV}
_ARITHMETIC |= {"Min": lib.OP_MIN, "Max": lib.OP_MAX}
_LONGEST_SUM = 16  # More terms are added in float64, as in the definition.


@elementwise(*_ARITHMETIC, cases=NUMBER_CASES)
def arithmetic(plan: Builder, *operands: Term, **attributes: Any) -> Term:
    """Combines the operands from left to right."""
    _require_numpy_broadcasting(attributes)
    operation = _ARITHMETIC[plan.node.op_type]
    return reduce(lambda a, b: combine(plan, operation, a, b), operands)


@elementwise("Sum", "Mean", cases=FLOAT_CASES)
def sum_or_mean(plan: Builder, *operands: Term, **_: Any) -> Term:
    require_type(FLOATS, *operands)
    dtype = operands[0].dtype
    if len(operands) > _LONGEST_SUM:
        operands = tuple(converted(plan, operand, FLOAT64) for operand in operands)
    total = reduce(lambda a, b: add(plan, a, b), operands)
    if plan.node.op_type == "Mean":
        total = combine(plan, lib.OP_DIV, total, number(plan, len(operands), total.dtype))
    return converted(plan, total, dtype)


@elementwise("Mod", cases=NUMBER_CASES)
def modulo(plan: Builder, a: Term, b: Term, *, fmod: int) -> Term:
    """The remainder has the sign of `b`, or with `fmod` that of `a`."""
    if fmod not in (0, 1):
        raise Declined("its attribute 'fmod' is neither 0 nor 1")
    return combine(plan, lib.OP_REMAINDER if fmod else lib.OP_MOD, a, b)


@elementwise("Pow", cases="float, double; integers, to integers or to a constant")
def power(plan: Builder, x: Term, exponent: Term, **attributes: Any) -> Term:
    """Squares and cubes are products, and the power of a half is a root, as in the definition."""
    _require_numpy_broadcasting(attributes)
    require_type(_NUMBERS, x, exponent)
    constant = _number_beside(exponent, x)
    if constant in (1, 2, 3):
        return reduce(lambda product, _: in_own_type(plan, lib.OP_MUL, product, x), range(int(constant) - 1), x)
    if x.dtype in INTEGERS:
        if exponent.dtype == UINT64 or (exponent.dtype in FLOATS and constant is None):
            raise Declined("its exponent is uint64, or a float that may or may not be whole")
        is_whole = constant is None or (constant.is_integer() and abs(constant) < 2**63)
        return _in_wider_type(plan, lib.OP_POW, INT64 if is_whole else FLOAT64, x, exponent)
    if constant == 0.5:
        is_lowest = truth(plan, lib.OP_EQUAL, x, number(plan, -math.inf, x.dtype))
        root = affine(plan, in_own_type(plan, lib.OP_SQRT, x), 1, 0.0)
        return in_own_type(plan, lib.OP_WHERE, is_lowest, number(plan, math.inf, x.dtype), root)
    is_exact = exponent.dtype == x.dtype or (
        constant is not None and (constant * 256).is_integer() and abs(constant) < 256
    )
    return _in_wider_type(plan, lib.OP_POW, x.dtype if is_exact else FLOAT64, x, exponent)


@elementwise("Neg", cases=NUMBER_CASES)
def negate(plan: Builder, x: Term) -> Term:
    """Floats are multiplied by -1, since subtracting them from 0 would lose the sign of a zero."""
    require_type(_NUMBERS, x)
    if x.dtype in FLOATS:
        return multiply(plan, x, number(plan, -1, x.dtype))
    return combine(plan, lib.OP_SUB, number(plan, 0, x.dtype), x)


@elementwise("Abs", "Sign", cases=NUMBER_CASES)
def size_or_sign(plan: Builder, x: Term) -> Term:
    require_type(_NUMBERS, x)
    return in_own_type(plan, lib.OP_ABS if plan.node.op_type == "Abs" else lib.OP_SIGN, x)


@elementwise("Clip", cases=NUMBER_CASES)
def clip(plan: Builder, x: Term, *bounds: Term | None, **limits: float | None) -> Term:
    """The bounds are inputs, or before opset 11 the attributes in `limits`."""
    if limits:
        require_type(FLOATS, x)
        bounds = tuple(
            None if limit is None else number(plan, limit, x.dtype) for limit in map(limits.get, ("min", "max"))
        )
    numbers = [bound and number_in(bound) for bound in bounds]
    if x.dtype in FLOATS and len(bounds) == 2 and all(value is not None and value == value for value in numbers):
        return clamp(plan, x, *numbers)  # type: ignore[arg-type]
    for operation, bound in zip((lib.OP_MAX, lib.OP_MIN), bounds):
        x = combine(plan, operation, x, plan.reshape(bound, ())) if bound else x
    return x


_COMPARISONS = {"Equal": lib.OP_EQUAL, "Less": lib.OP_LESS, "LessOrEqual": lib.OP_LESS_OR_EQUAL}
_SWAPPED_COMPARISONS = {"Greater": lib.OP_LESS, "GreaterOrEqual": lib.OP_LESS_OR_EQUAL}
_LOGIC = {"And": lib.OP_AND, "Or": lib.OP_OR, "Xor": lib.OP_XOR}


@elementwise(*_COMPARISONS, *_SWAPPED_COMPARISONS, cases=f"bool, {NUMBER_CASES}")
def compare(plan: Builder, a: Term, b: Term, **attributes: Any) -> Term:
    _require_numpy_broadcasting(attributes)
    require_type((BOOL, *_NUMBERS), a, b)
    op_type = plan.node.op_type
    if op_type in _SWAPPED_COMPARISONS:
        return truth(plan, _SWAPPED_COMPARISONS[op_type], b, a)
    return truth(plan, _COMPARISONS[op_type], a, b)


@elementwise(*_LOGIC, cases="bool")
def logic(plan: Builder, a: Term, b: Term, **attributes: Any) -> Term:
    """And, Or and Xor of truth values."""
    _require_numpy_broadcasting(attributes)
    require_type((BOOL,), a, b)
    return truth(plan, _LOGIC[plan.node.op_type], a, b)


@elementwise(*(f"Bitwise{name}" for name in (*_LOGIC, "Not")), cases=_INTEGER_CASES)
def bitwise(plan: Builder, a: Term, b: Term | None = None) -> Term:
    """BitwiseNot is an exclusive or with all bits set."""
    require_type(INTEGERS, a, b)
    if b is None:
        return in_own_type(plan, lib.OP_XOR, a, plan.constant(np.array(-1).astype(a.dtype)))
    return in_own_type(plan, _LOGIC[plan.node.op_type.removeprefix("Bitwise")], a, b)


@elementwise("BitShift", cases=_INTEGER_CASES)
def bit_shift(plan: Builder, x: Term, amount: Term, *, direction: str) -> Term:
    require_type(INTEGERS, x, amount)
    if direction not in ("LEFT", "RIGHT"):
        raise Declined("its direction is unknown")
    operation = lib.OP_SHIFT_LEFT if direction == "LEFT" else lib.OP_SHIFT_RIGHT
    return _in_wider_type(plan, operation, INT32 if x.dtype.itemsize < INT32.itemsize else x.dtype, x, amount)


@elementwise("Not", cases="bool")
def logical_not(plan: Builder, x: Term) -> Term:
    return truth(plan, lib.OP_IS_ZERO, x)


@elementwise("IsNaN", cases=FLOAT_CASES)
def is_nan(plan: Builder, x: Term) -> Term:
    require_type(FLOATS, x)
    return truth(plan, lib.OP_UNEQUAL, x, x)


@elementwise("IsInf", cases="float16, float, double")
def is_infinite(plan: Builder, x: Term, *, detect_negative: int, detect_positive: int) -> Term:
    require_type((FLOAT16, *FLOATS), x)
    x = converted(plan, x, register_type_of(x.dtype))
    if detect_negative and detect_positive:
        x = in_own_type(plan, lib.OP_ABS, x)
    wanted = math.inf if detect_positive else -math.inf if detect_negative else math.nan
    return truth(plan, lib.OP_EQUAL, x, number(plan, wanted, x.dtype))


@elementwise("Where", cases=f"bool, {NUMBER_CASES}")
def where(plan: Builder, condition: Term, a: Term, b: Term) -> Term:
    require_type((BOOL, *_NUMBERS), a, b)
    return in_own_type(plan, lib.OP_WHERE, condition, a, b)


@elementwise("Cast", "CastLike", cases=f"{ANY_NUMBER}; not double to float16")
def cast(plan: Builder, x: Term, like: Term | None = None, **attributes: Any) -> Term:
    if attributes.get("round_mode", "up") not in ("up", "down", "nearest"):
        raise Declined("its rounding mode is unknown")
    return cast_to(plan, x, plan.results[0].dtype)


def cast_to(plan: Builder, x: Term, dtype: DType) -> Term:
    """Converts with one rounding. Integers wrap around, and a float that is out of range does as on x86."""
    if dtype == x.dtype:
        return x
    # Through float32, a double would round twice.
    if x.dtype not in ELEMENTS or dtype not in ELEMENTS or (x.dtype, dtype) == (FLOAT64, FLOAT16):
        raise Declined(f"its kernel doesn't convert {name_of(x.dtype)} to {name_of(dtype)}")
    if dtype == FLOAT16:
        return apply(plan, lib.OP_ROUND_TO_FLOAT16, x, dtype=FLOAT16)
    if dtype == BOOL:
        return truth(plan, lib.OP_IS_NOT_ZERO, x)
    if dtype == FLOAT32 and isinstance(x, Deferred) and not x.result and (floats := x.as_float32(plan)):
        return floats
    return converted(plan, x, dtype)
