"""The error that each approximated function may have, over the whole range of float32, and how it is measured."""

import numpy as np

ULPS = {
    **dict.fromkeys(("Acos", "Asin", "Atan", "Cosh", "Expm1", "Sinh"), 3),
    **dict.fromkeys(("Acosh", "Asinh", "Atanh", "Celu", "Log1p"), 4),
    "Tan": 5,
    "Cos": 3,
    "Elu": 4,
    "Erf": 3,
    "Exp": 2,
    "Gelu": 12,
    "Gelu (tanh)": 256,
    "Log": 3,
    "Mish": 56,
    "Pow": 2,
    "Selu": 4,
    "Sigmoid": 3,
    "Sin": 3,
    "Softplus": 5,
    "Swish": 56,
    "Tanh": 2,
}
# These are x times a gate, as their definitions spell them, and the gate is rounded first. Far below zero the gate is
# subnormal, or magnifies the rounding of its argument. Each has a place where that begins, and its error above it.
BEFORE_THE_TAIL = {"Gelu (tanh)": (-3, 16), "Mish": (-87, 8), "Swish": (-87, 4)}
LARGEST = float(np.finfo(np.float32).max)
SMALLEST = 2.0**-149


def allowed_ulps(function, x):
    """The error that a function may have at each of its arguments."""
    start, before = BEFORE_THE_TAIL.get(function, (-np.inf, ULPS[function]))
    return np.where(x > start, before, ULPS[function])


def ulp_of(exact):
    """The spacing of float32 at each float64 number. Among the subnormals it is the smallest of them."""
    size = np.clip(np.nan_to_num(np.abs(exact)), SMALLEST, LARGEST)
    return np.maximum(np.ldexp(1.0, np.frexp(size)[1] - 24), SMALLEST)


def distance(actual, exact):
    """How far each result lies from a float64 number. A NaN or an infinity that doesn't belong is infinitely far.

    An infinite result stands for all the numbers beyond the largest float32.
    """
    actual, exact = np.asarray(actual, np.float64), np.asarray(exact, np.float64)
    with np.errstate(invalid="ignore"):
        gap = np.where(np.isinf(actual), np.maximum(LARGEST - np.sign(actual) * exact, 0), np.abs(actual - exact))
    return np.where(np.isnan(actual) & np.isnan(exact), 0, np.where(np.isnan(gap), np.inf, gap))


def ulps_from(actual, exact):
    """The error of each float32 result, in units in the last place of the float64 number that it approximates."""
    with np.errstate(over="ignore"):
        return distance(actual, exact) / ulp_of(exact)
