"""Mathematical functions of one tensor."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import cache

import numpy as np

from pyort.memory.element_types import DType, is_integer
from pyort.ops.operands import Array, Floating, Numeric
from pyort.ops.registry import op
from pyort.ops.rules import same_shape
from pyort.ops.standard.elementwise import on_dimensions

# The operator, its first opset, and the function.
_FLOATING_FUNCTIONS: list[tuple[str, int, Callable[[Array], Array]]] = [
    ("Acos", 7, np.arccos),
    ("Acosh", 9, np.arccosh),
    ("Asin", 7, np.arcsin),
    ("Asinh", 9, np.arcsinh),
    ("Atan", 7, np.arctan),
    ("Atanh", 9, np.arctanh),
    ("Ceil", 1, np.ceil),
    ("Cos", 7, np.cos),
    ("Cosh", 9, np.cosh),
    ("Exp", 1, np.exp),
    ("Expm1", 29, np.expm1),
    ("Floor", 1, np.floor),
    ("Log", 1, np.log),
    ("Log1p", 29, np.log1p),
    ("Reciprocal", 1, np.reciprocal),
    ("Round", 11, np.rint),
    ("Sin", 7, np.sin),
    ("Sinh", 9, np.sinh),
    ("Sqrt", 1, np.sqrt),
    ("Tan", 7, np.tan),
    ("Tanh", 1, np.tanh),
]


def _register(name: str, since: int, function: Callable[[Array], Array]) -> None:
    @op(name, since=since, shape=same_shape, widen=True)
    def apply(x: Floating) -> Array:
        return function(x)


for _row in _FLOATING_FUNCTIONS:
    _register(*_row)


@op("Abs", shape=same_shape, content=on_dimensions(abs))
def absolute(x: Numeric) -> Array:
    return np.abs(x)


@op("Neg", shape=same_shape, content=on_dimensions(operator.neg))
def negate(x: Numeric) -> Array:
    return np.negative(x)


@op("Sign", since=9, shape=same_shape, widen=True)
def sign(x: Numeric) -> Array:
    return np.sign(x)


_ERF_LIMIT = 6  # from here on, erf rounds to 1 in float64
_ERF_STEPS = 256  # points per unit at which the series is known


@cache
def _erf_series(dtype: DType) -> Array:
    """Row n holds the coefficient of degree n in erf's Taylor series around each point."""
    points = np.arange(_ERF_LIMIT * _ERF_STEPS + 1) / _ERF_STEPS
    rows = [np.array([math.erf(point) for point in points.tolist()]), 2 / math.sqrt(math.pi) * np.exp(-(points**2))]
    for n in range(2, 7 if dtype == np.float64 else 4):  # follows from erf'' = -2x erf'
        rows.append(-2 * (points * (n - 1) * rows[n - 1] + (n - 2) * rows[n - 2]) / (n * (n - 1)))
    return np.array(rows, dtype)


@op("Erf", since=9, shape=same_shape, widen=True)
def erf(x: Numeric) -> Array:
    """Within 2 units in the last place of float32 or float64."""
    if is_integer(x.dtype):  # opset 9 allows them
        return erf(x.astype(np.float64)).astype(x.dtype)
    magnitude = np.minimum(np.abs(x), _ERF_LIMIT)
    steps = np.rint(np.fmin(magnitude, _ERF_LIMIT) * _ERF_STEPS)  # fmin gives NaN a place in the table
    offset, nearest = magnitude - steps / _ERF_STEPS, steps.astype(np.intp)
    return np.copysign(_from_series(_erf_series(x.dtype), nearest, offset), x)


def _from_series(series: Array, points: Array, offset: Array) -> Array:
    *lower, highest = series
    total = highest.take(points)
    for row in reversed(lower):
        total *= offset
        total += row.take(points)
    return total


_NORMAL_RANGE = (-39, 9)  # outside it, the normal distribution rounds to 0 or 1 in float64


@cache
def _normal_series(dtype: DType) -> Array:
    """Like `_erf_series`. The tail falls steeply, so it takes more terms."""
    points = np.arange(_NORMAL_RANGE[0] * _ERF_STEPS, _NORMAL_RANGE[1] * _ERF_STEPS + 1) / _ERF_STEPS
    values = np.array([math.erfc(-point * math.sqrt(0.5)) / 2 for point in points.tolist()])
    rows = [values, np.exp(-(points**2) / 2) / math.sqrt(2 * math.pi)]
    for n in range(2, 9 if dtype == np.float64 else 5):  # follows from Φ'' = -x Φ'
        rows.append(-(points * (n - 1) * rows[n - 1] + (n - 2) * rows[n - 2]) / (n * (n - 1)))
    return np.array(rows, dtype)


def normal_distribution(x: Array) -> Array:
    """(1 + erf(x / √2)) / 2, within 2 units in the last place of float32, and to 12 digits in float64."""
    bounded = np.clip(x, *_NORMAL_RANGE)
    steps = np.rint(np.fmax(bounded, _NORMAL_RANGE[0]) * _ERF_STEPS)  # fmax gives NaN a place in the table
    points = steps.astype(np.intp) - _NORMAL_RANGE[0] * _ERF_STEPS
    return _from_series(_normal_series(x.dtype), points, bounded - steps / _ERF_STEPS)
