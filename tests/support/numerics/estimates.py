"""Numbers in float64, each with the error that the rules of numerics allow a float32 result to have."""

from itertools import product

import numpy as np

from support.ulps import LARGEST, SMALLEST, ulp_of

SUM_ERROR = 2.0**-16


class Estimate:
    """An infinite `error` admits anything, even NaN: float32 may overflow there, or the definition leaves it open."""

    def __init__(self, value, error=0.0):
        self.value = np.asarray(value, np.float64)
        self.error = np.broadcast_to(np.where(np.isnan(error), np.inf, error), self.value.shape)

    @property
    def shape(self):
        return self.value.shape

    def moved(self, move):
        """After a function that only rearranges elements."""
        return Estimate(move(self.value), move(self.error))

    def open_where(self, condition):
        return Estimate(self.value, np.where(condition, np.inf, self.error))

    def __getitem__(self, index):
        return self.moved(lambda x: x[index])

    def __add__(self, other):
        return through(np.add, self, other)

    def __sub__(self, other):
        return through(np.subtract, self, other)

    def __mul__(self, other):
        return through(np.multiply, self, other)

    def __truediv__(self, other):
        return through(np.divide, self, other)


def estimate_of(x):
    return x if isinstance(x, Estimate) else Estimate(x)


def chosen(condition, a, b):
    a, b = estimate_of(a), estimate_of(b)
    return Estimate(np.where(condition, a.value, b.value), np.where(condition, a.error, b.error))


def through(function, *operands, ulps=1):
    """Applies a function that is monotonic in each operand. With 1 ULP, what float32 can hold exactly stays exact."""
    operands = [estimate_of(x) for x in operands]
    value = function(*(x.value for x in operands))
    error = np.zeros(value.shape)
    for corner in product(*((x.value - x.error, x.value + x.error) if x.error.any() else [x.value] for x in operands)):
        other = function(*corner)
        error = np.maximum(error, np.where((other == value) | np.isnan(other) & np.isnan(value), 0, abs(other - value)))
    is_open = np.isfinite(value) & (np.abs(value) + error > LARGEST)
    for x in operands:
        is_open = is_open | np.isinf(x.error)
    is_exact = (error == 0) & (value.astype(np.float32) == value) & (ulps == 1)
    return Estimate(value, error + np.where(is_exact, 0, ulps * ulp_of(np.abs(value) + error))).open_where(is_open)


def finite_size(x):
    return np.where(np.isfinite(x), np.abs(x), 0)


def _indicator(condition):
    return condition.astype(np.float32)


def sum_of_products(combine, a, b, bias=0.0):
    """Rule 1 for `combine(a, b) + bias`, where `combine` adds products of an element of `a` and one of `b`."""
    a, b, bias = estimate_of(a), estimate_of(b), np.asarray(bias, np.float64)
    value = combine(a.value, b.value) + bias
    size_a, size_b = finite_size(a.value), finite_size(b.value)
    used_a, used_b = (_indicator((x.value != 0) | (x.error != 0)) for x in (a, b))
    inherited = np.zeros(value.shape)
    if a.error.any() or b.error.any():
        inherited = combine(a.error, size_b + b.error) + combine(size_a, b.error)
        # An infinity times a number that may have either sign, or be zero, could give anything.
        doubts = [_indicator((x.error > 0) & (x.error >= np.abs(x.value))) for x in (a, b)]
        clashes = combine(doubts[0], _indicator(np.isinf(b.value))) + combine(_indicator(np.isinf(a.value)), doubts[1])
        inherited = np.where((clashes > 0) | np.isnan(inherited), np.inf, inherited)
    magnitude = combine(size_a, size_b) + finite_size(bias) + inherited
    terms = combine(used_a, used_b) + (bias != 0)
    fractions = combine(_indicator(size_a % 1 != 0), used_b) + combine(used_a, _indicator(size_b % 1 != 0))
    is_whole = (fractions == 0) & (bias % 1 == 0) & (magnitude < 2**24)
    is_exact = (inherited == 0) & (is_whole | (terms <= 1))
    # Each product that underflows loses up to half of the smallest subnormal.
    error = inherited + SUM_ERROR * magnitude + (2 + terms.astype(np.float64) / 2) * SMALLEST
    may_overflow = (magnitude * (1 + SUM_ERROR) > LARGEST) & ~np.isnan(value)
    exact_or_not = Estimate(np.where(is_exact, value.astype(np.float32), value), np.where(is_exact, 0, error))
    return exact_or_not.open_where(may_overflow)


def matmul(a, b, bias=0.0):
    return sum_of_products(np.matmul, a, b, bias)


def total(x, axes, weights=1.0):
    """The sum of `x * weights`, which keeps the axes."""
    return sum_of_products(lambda a, b: (a * b).sum(axes, keepdims=True), x, weights)


def mean(x, axes, weights=1.0):
    return total(x, axes, weights) / np.prod([x.shape[axis] for axis in axes])
