"""Reading a tensor between its elements: the filters, and what resizing and sampling do with their weights."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from pyort.base.cancellation import obey_termination
from pyort.base.errors import InvalidArgument
from pyort.memory.element_types import BOOL, STRING, DType, name_of
from pyort.ops.operands import Array

CUBIC_COEFFICIENT = -0.75
ROUNDING_ERROR = 1e-5  # Interpolating integers in float64 misses a whole number by less than this.
_FEW_TAPS = 4
_BLOCK_SIZE = 1 << 18  # elements gathered at a time; all at once they would be many times the input


def require_one_of(value: str, choices: Iterable[str], what: str) -> None:
    if value not in choices:
        raise InvalidArgument(f"expected one of {', '.join(choices)} as {what}, got {value!r}")


def filter_taps(
    coordinates: Array, mode: str, *, coefficient: float = CUBIC_COEFFICIENT, stretch: float = 1
) -> tuple[Array, Array]:
    """The indices around each coordinate, which may lie outside the tensor, and their weights, on a new last axis."""
    radius = int(np.ceil((2 if mode == "cubic" else 1) * stretch))
    coordinates = coordinates.astype(np.float64)[..., None]
    indices = np.floor(np.nan_to_num(coordinates)) + np.arange(1 - radius, 1 + radius)
    distance = np.abs(indices - coordinates) / stretch
    if mode == "cubic":  # Keys' cubic convolution
        near = ((coefficient + 2) * distance - (coefficient + 3)) * distance * distance + 1
        far = coefficient * (distance - 1) * np.minimum(distance - 2, 0) ** 2
        return indices.astype(np.intp), np.where(distance < 1, near, far)
    return indices.astype(np.intp), np.maximum(1 - distance, 0)


def combine_taps(x: Array, axis: int, indices: Array, weights: Array, combine: np.ufunc = np.add) -> Array:
    """Replaces an axis by weighted elements of it. `indices` and `weights` have a row for each new element."""
    weights = weights.reshape(weights.shape + (1,) * (x.ndim - axis - 1))
    if indices.shape[1] > _FEW_TAPS:
        x = np.ascontiguousarray(x)  # Each `take` would otherwise copy it.
        y = np.empty((*x.shape[:axis], len(indices), *x.shape[axis + 1 :]), x.dtype)
        at_once = max(_BLOCK_SIZE * len(indices) // max(y.size * indices.shape[1], 1), 1)
        for first in range(0, len(indices), at_once):
            obey_termination()
            part = slice(first, first + at_once)
            y[(*[slice(None)] * axis, part)] = combine.reduce(x.take(indices[part], axis) * weights[part], axis + 1)
        return y
    weights = weights.astype(x.dtype)
    y = x.take(indices[:, 0], axis) * weights[:, 0]
    for tap in range(1, indices.shape[1]):
        combine(y, x.take(indices[:, tap], axis) * weights[:, tap], out=y)
    return y


def as_interpolable(x: Array) -> Array:
    if x.dtype == STRING:
        raise InvalidArgument(
            f"expected numbers to interpolate, got tensor({name_of(x.dtype)}); the mode nearest works"
        )
    return x if x.dtype.kind in "fc" else x.astype(np.float64)


def from_interpolated(y: Array, dtype: DType, *, truncate: bool = False) -> Array:
    """Back to the input's type. Integers are rounded, or else truncated, and saturate."""
    if dtype == BOOL:
        return y >= 0.5
    if dtype.kind not in "iu":
        return y.astype(dtype, copy=False)
    whole = np.rint(y)
    if truncate:  # a result that misses a whole number only by rounding keeps it
        whole = np.where(np.abs(y - whole) < ROUNDING_ERROR, whole, np.trunc(y))
    limits = np.iinfo(dtype)
    return np.where(whole >= limits.max, dtype.type(limits.max), np.maximum(whole, limits.min).astype(dtype))
