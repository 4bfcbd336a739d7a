"""Compares a runtime's outputs with those of the reference."""

from collections.abc import Callable
from typing import Any

import numpy as np

Measure = Callable[[np.ndarray, np.ndarray], float]  # It takes the differences and the expected values.


class Mismatch(Exception):
    """The outputs differ in a way that no rounding explains."""


def by_largest_value(differences: np.ndarray, expected: np.ndarray) -> float:
    return np.abs(differences).max(initial=0) / (np.abs(expected).max(initial=0) or 1)


def by_norm(differences: np.ndarray, expected: np.ndarray) -> float:
    return np.linalg.norm(differences) / (np.linalg.norm(expected) or 1)


def largest_error(actual: Any, expected: Any, measure: Measure) -> float:
    """The largest error of any float tensor or map in the nested lists. Everything else must be equal."""
    if isinstance(expected, list):
        if not isinstance(actual, list) or len(actual) != len(expected):
            raise Mismatch(f"expected a list of {len(expected)} values")
        return max((largest_error(mine, theirs, measure) for mine, theirs in zip(actual, expected)), default=0.0)
    if isinstance(expected, dict):
        if not isinstance(actual, dict) or actual.keys() != expected.keys():
            raise Mismatch(f"expected a map with the keys {list(expected)}")
        actual, expected = [actual[key] for key in expected], list(expected.values())
    return _tensor_error(np.asarray(actual), np.asarray(expected), measure)


def _tensor_error(actual: np.ndarray, expected: np.ndarray, measure: Measure) -> float:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        raise Mismatch(f"expected {expected.dtype}{list(expected.shape)}, got {actual.dtype}{list(actual.shape)}")
    if expected.dtype.kind != "f":
        if count := np.count_nonzero(actual != expected):
            raise Mismatch(f"{count} of {expected.size} elements of type {expected.dtype} differ")
        return 0.0
    finite = np.isfinite(expected)
    if not (np.isfinite(actual[finite]).all() and np.array_equal(actual[~finite], expected[~finite], equal_nan=True)):
        raise Mismatch("the NaNs or infinities differ")
    reference = expected[finite].astype(np.float64)
    return float(measure(actual[finite] - reference, reference))
