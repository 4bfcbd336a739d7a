"""Comparisons, and operators on truth values and bits."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.facts import Fact
from pyort.memory.element_types import BOOL, DType
from pyort.ops.operands import Array, Boolean, Floating, Integer, Numeric
from pyort.ops.registry import op
from pyort.ops.rules import broadcast_inputs, common_type, fixed_type, same_shape
from pyort.ops.standard.elementwise import binary_op, on_dimensions


def _comparison_type(a: Fact, b: Fact, **_: Any) -> DType:
    if a.known_dtype is not None:
        common_type(a, b)
    return BOOL


@binary_op("Equal", dtype=_comparison_type, content=on_dimensions(operator.eq))
def equal(a: Array, b: Array) -> Array:
    return np.equal(a, b)


@binary_op("Less", dtype=_comparison_type, content=on_dimensions(operator.lt))
def less(a: Numeric, b: Numeric) -> Array:
    return np.less(a, b)


@binary_op("Greater", dtype=_comparison_type, content=on_dimensions(operator.gt))
def greater(a: Numeric, b: Numeric) -> Array:
    return np.greater(a, b)


@op("LessOrEqual", since=12, dtype=_comparison_type, shape=broadcast_inputs, content=on_dimensions(operator.le))
def less_or_equal(a: Numeric, b: Numeric) -> Array:
    return np.less_equal(a, b)


@op("GreaterOrEqual", since=12, dtype=_comparison_type, shape=broadcast_inputs, content=on_dimensions(operator.ge))
def greater_or_equal(a: Numeric, b: Numeric) -> Array:
    return np.greater_equal(a, b)


@binary_op("And", content=on_dimensions(operator.and_))
def logical_and(a: Boolean, b: Boolean) -> Array:
    return np.logical_and(a, b)


@binary_op("Or", content=on_dimensions(operator.or_))
def logical_or(a: Boolean, b: Boolean) -> Array:
    return np.logical_or(a, b)


@binary_op("Xor", content=on_dimensions(operator.xor))
def logical_xor(a: Boolean, b: Boolean) -> Array:
    return np.logical_xor(a, b)


@op("Not", shape=same_shape, content=on_dimensions(operator.not_))
def logical_not(x: Boolean) -> Array:
    return np.logical_not(x)


@op(
    "Where",
    since=9,
    dtype=lambda condition, x, y: common_type(x, y),
    shape=broadcast_inputs,
    content=on_dimensions(lambda condition, x, y: x if condition else y),
)
def where(condition: Boolean, x: Array, y: Array) -> Array:
    return np.where(condition, x, y)


@op("IsNaN", since=9, dtype=fixed_type(BOOL), shape=same_shape, widen=True)
def is_nan(x: Floating) -> Array:
    return np.isnan(x)


@op("IsInf", since=10, dtype=fixed_type(BOOL), shape=same_shape, widen=True)
def is_infinite(x: Floating, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    return ((x == np.inf) & bool(detect_positive)) | ((x == -np.inf) & bool(detect_negative))


@op("BitwiseAnd", since=18, dtype=common_type, shape=broadcast_inputs)
def bitwise_and(a: Integer, b: Integer) -> Array:
    return np.bitwise_and(a, b)


@op("BitwiseOr", since=18, dtype=common_type, shape=broadcast_inputs)
def bitwise_or(a: Integer, b: Integer) -> Array:
    return np.bitwise_or(a, b)


@op("BitwiseXor", since=18, dtype=common_type, shape=broadcast_inputs)
def bitwise_xor(a: Integer, b: Integer) -> Array:
    return np.bitwise_xor(a, b)


@op("BitwiseNot", since=18, shape=same_shape)
def bitwise_not(x: Integer) -> Array:
    return np.invert(x)


@op("BitShift", since=11, dtype=common_type, shape=broadcast_inputs)
def bit_shift(x: Integer, amount: Integer, *, direction: str) -> Array:
    """As ONNX asks, numpy shifts every bit out when the amount is negative or too large."""
    if direction not in ("LEFT", "RIGHT"):
        raise InvalidArgument(f"expected the direction 'LEFT' or 'RIGHT', got {direction!r}")
    return np.left_shift(x, amount) if direction == "LEFT" else np.right_shift(x, amount)
