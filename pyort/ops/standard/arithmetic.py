"""Arithmetic on two or more tensors, element by element."""

from __future__ import annotations

import operator
from functools import reduce

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Undecided
from pyort.memory.element_types import is_integer
from pyort.ops.operands import Array, Floating, Numeric
from pyort.ops.registry import op
from pyort.ops.rules import broadcast_inputs, common_type, first_type
from pyort.ops.standard.casting import convert
from pyort.ops.standard.elementwise import binary_op, on_dimensions


@binary_op("Add", content=on_dimensions(operator.add))
def add(a: Numeric, b: Numeric) -> Array:
    return np.add(a, b)


@binary_op("Sub", content=on_dimensions(operator.sub))
def subtract(a: Numeric, b: Numeric) -> Array:
    return np.subtract(a, b)


@binary_op("Mul", content=on_dimensions(operator.mul))
def multiply(a: Numeric, b: Numeric) -> Array:
    return np.multiply(a, b)


def _refuse_integer_division_by_zero(a: Array, b: Array) -> None:
    if is_integer(b.dtype) and a.size and not b.all():
        raise InvalidArgument("integer division by zero")


def _truncated_quotient(a: Dim, b: Dim) -> Dim:
    if b == 0:
        raise Undecided  # an error only if the node ever runs
    quotient = abs(a) // abs(b)
    return quotient if (a >= 0) == (b >= 0) else -quotient


@binary_op("Div", content=on_dimensions(_truncated_quotient))
def divide(a: Numeric, b: Numeric) -> Array:
    if not is_integer(a.dtype):
        return np.divide(a, b)
    _refuse_integer_division_by_zero(a, b)
    return np.floor_divide(a - np.fmod(a, b), b)


def _remainder(a: Dim, b: Dim, *, fmod: int) -> Dim:
    if b == 0 or fmod not in (0, 1):
        raise Undecided
    return a - _truncated_quotient(a, b) * b if fmod else a % b


@op("Mod", since=10, dtype=common_type, shape=broadcast_inputs, content=on_dimensions(_remainder), widen=True)
def modulo(a: Numeric, b: Numeric, *, fmod: int = 0) -> Array:
    if fmod not in (0, 1):
        raise InvalidArgument(f"expected 0 or 1 as the attribute 'fmod', got {fmod}")
    _refuse_integer_division_by_zero(a, b)
    return np.fmod(a, b) if fmod else np.mod(a, b)


def _integer_power(base: Array, exponent: Array) -> Array:
    """Wraps around like repeated multiplication. A negative power is a fraction, which truncates to 0."""
    negative = exponent < 0
    powers = np.power(base.astype(np.uint64), np.where(negative, exponent & 1, exponent).astype(np.uint64))
    return np.where(negative & (np.abs(base) != 1), 0, powers).astype(base.dtype)


@binary_op("Pow", dtype=first_type, widen=True)
def power(a: Numeric, b: Numeric) -> Array:
    if is_integer(a.dtype):
        whole = is_integer(b.dtype) or np.all((b == np.trunc(b)) & (np.abs(b) < 2.0**63))
        if whole:
            return _integer_power(a, b if is_integer(b.dtype) else b.astype(np.int64))
    elif b.size == 1 and b.ndim <= a.ndim and b.item() in (2, 3):  # many times faster than pow()
        return a * a if b.item() == 2 else a * a * a
    elif b.size == 1 and b.ndim <= a.ndim and b.item() == 0.5:  # numpy's shortcut differs from pow() at -inf and -0.
        return np.where(a == -np.inf, -a, np.sqrt(a) + 0)
    if a.dtype == b.dtype:
        return np.power(a, b)
    return convert(np.power(a, b, dtype=np.float64), a.dtype)


@op("Min", dtype=common_type, shape=broadcast_inputs, content=on_dimensions(lambda *dims: min(dims)), widen=True)
def minimum(first: Numeric, *others: Numeric) -> Array:
    return reduce(np.minimum, others, first)


@op("Max", dtype=common_type, shape=broadcast_inputs, content=on_dimensions(lambda *dims: max(dims)), widen=True)
def maximum(first: Numeric, *others: Numeric) -> Array:
    return reduce(np.maximum, others, first)


@op("Sum", dtype=common_type, shape=broadcast_inputs, widen=True)
def sum_of(first: Floating, *others: Floating) -> Array:
    if len(others) < 2:
        return reduce(np.add, others, first)
    return reduce(np.add, others, first.astype(np.float64)).astype(first.dtype)


@op("Mean", dtype=common_type, shape=broadcast_inputs, widen=True)
def mean_of(first: Floating, *others: Floating) -> Array:
    return (reduce(np.add, others, first.astype(np.float64)) / (1 + len(others))).astype(first.dtype)
