"""Matrix products and determinants."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape
from pyort.memory.element_types import FLOAT32, INT64, is_integer
from pyort.ops.operands import Array, Floating, Integer, Numeric
from pyort.ops.registry import op
from pyort.ops.rules import Operand, broadcast_shapes, common_type, require_equal, require_rank
from pyort.ops.standard.elementwise import require_broadcasts_to

_LONGEST_FLOAT32_SUM = 8192  # longer sums are added up in float64, from parts of this length


def product_shape(a: Operand, b: Operand) -> Shape:
    if a.ndim == 0 or b.ndim == 0:
        raise InvalidArgument(f"expected factors of rank 1 or more, got the shapes {list(a.shape)} and {list(b.shape)}")
    require_equal(a.shape[-1], b.shape[-2 if b.ndim > 1 else 0], "the factors' inner dimensions")
    columns = b.shape[-1:] if b.ndim > 1 else ()
    return *broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *columns


def _for_blas(x: Array) -> Array:
    """On other layouts numpy may use a plain loop, which is slow and drifts."""
    if x.flags.aligned and x.itemsize in x.strides[-2:] and min(x.strides[-2:]) > 0:
        return x
    return x.copy()


def _floating_product(a: Array, b: Array) -> Array:
    a, b, depth = _for_blas(a), _for_blas(b), a.shape[-1]
    if a.dtype != FLOAT32 or depth <= _LONGEST_FLOAT32_SUM:
        return np.matmul(a, b)
    total: Any = 0
    for start in range(0, depth, _LONGEST_FLOAT32_SUM):
        part = slice(start, start + _LONGEST_FLOAT32_SUM)
        total += np.matmul(a[..., part], b[..., part, :] if b.ndim > 1 else b[part]).astype(np.float64)
    return total.astype(FLOAT32)


def masked_product(a: Array, b: Array, counted: Array, product: Callable[[Array, Array], Array] = np.matmul) -> Array:
    """The product without the terms where `counted` is false. There `a` is zero, which would not stop a NaN in `b`."""
    y = product(a, b)
    if np.isfinite(y).all():
        return y
    y = product(a, np.where(np.isfinite(b), b, 0))
    positive, negative = (counted & ~(a < 0)).astype(b.dtype), (counted & (a < 0)).astype(b.dtype)
    for special, places in ((np.inf, b == np.inf), (-np.inf, b == -np.inf), (np.nan, np.isnan(b))):
        for factors, term in ((positive, special), (negative, -special)) if places.any() else ():
            y = np.where(product(factors, places.astype(b.dtype)) > 0, y + term, y)
    return y


def _largest_magnitude(x: Array) -> int:
    return max(-int(x.min(initial=0)), int(x.max(initial=0)))


def integer_product(a: Array, b: Array) -> Array:
    """The exact product of integers of any types, as int64, wrapping around if it must."""
    bound = _largest_magnitude(a) * _largest_magnitude(b) * a.shape[-1]
    if bound > 2**53:
        return np.matmul(a.astype(INT64), b.astype(INT64))
    exact = FLOAT32 if bound <= 2**24 else np.float64  # BLAS is much faster, and has nothing to round
    return matmul(a.astype(exact), b.astype(exact)).astype(INT64)


@op("MatMul", dtype=common_type, shape=product_shape, widen=True)
def matmul(a: Numeric, b: Numeric) -> Array:
    shape = product_shape(a, b)
    if a.size == 0 or b.size == 0:
        return np.zeros(shape, a.dtype)
    if is_integer(a.dtype):
        return integer_product(a, b).astype(a.dtype)
    if b.ndim == 2:  # one large product is faster than a stack of small ones
        a = a.reshape(prod(a.shape[:-1]), a.shape[-1])
    return _floating_product(a, b).reshape(shape)


def gemm_shape(a: Operand, b: Operand, c: Operand | None = None, *, transA: int, transB: int, **_: Any) -> Shape:
    """Since opset 29, A may be a vector or a stack of matrices."""
    if a.ndim == 0:
        raise InvalidArgument("expected A of rank 1 or more, got a scalar")
    require_rank(b, 2, "B")
    *rows, a_depth = (*a.shape[:-2], *a.shape[:-3:-1]) if transA else a.shape
    b_depth, columns = b.shape[::-1] if transB else b.shape
    require_equal(a_depth, b_depth, "the factors' inner dimensions")
    if c is not None:
        require_broadcasts_to(c.shape, (*rows, columns), "C")
    return *rows, columns


def _scaled(x: Array, factor: float) -> Array:
    if factor == 1:
        return x
    if is_integer(x.dtype) and float(factor).is_integer():
        return x * np.array(int(factor) % 2**64, np.uint64).astype(x.dtype)
    return x * factor


@op("Gemm", since=7, dtype=common_type, shape=gemm_shape, widen=True)
def gemm(
    a: Numeric,
    b: Numeric,
    c: Numeric | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    gemm_shape(a, b, c, transA=transA, transB=transB)
    result = _scaled(matmul(a.swapaxes(-1, -2) if transA and a.ndim > 1 else a, b.T if transB else b), alpha)
    if c is not None and beta != 0:
        result = result + _scaled(c, beta)
    return result.astype(a.dtype, copy=False)


@op("Gemm", dtype=common_type, shape=gemm_shape, widen=True)
def gemm_with_broadcast_attribute(
    a: Floating,
    b: Floating,
    c: Floating,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 0,
) -> Array:
    """Exporters of the time often left `broadcast` out and relied on it, so C broadcasts either way."""
    return gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)


def _grouped_shape(x: Operand, weights: Operand, groups: Operand, bias: Operand | None = None, *, transB: int) -> Shape:
    require_rank(x, 2, "an input")
    require_rank(weights, 3, "weights")
    require_rank(groups, 2, "group indices")
    depth, columns = weights.shape[:0:-1] if transB else weights.shape[1:]
    require_equal(x.shape[1], depth, "the factors' inner dimensions")
    if bias is not None:
        require_rank(bias, 2, "a bias")
        require_equal(bias.shape[0], weights.shape[0], "the numbers of groups in the bias and the weights")
        require_equal(bias.shape[1], columns, "the numbers of columns in the bias and the weights")
    rows = require_equal(x.shape[0], groups.shape[0], "the numbers of rows in the input and the group indices")
    return rows, groups.shape[1], columns


@op(
    "GroupedMatMul",
    since=29,
    dtype=lambda x, weights, groups, bias=None, **_: common_type(x, weights, bias),
    shape=_grouped_shape,
    widen=True,
)
def grouped_matmul(
    x: Floating, weights: Floating, groups: Integer, bias: Floating | None = None, *, transB: int = 0
) -> Array:
    result = np.empty(_grouped_shape(x, weights, groups, bias, transB=transB), x.dtype)
    for group in np.unique(groups).tolist():
        if not 0 <= group < len(weights):
            raise InvalidArgument(f"expected group indices from 0 to {len(weights) - 1}, got {group}")
        rows, places = np.nonzero(groups == group)
        result[rows, places] = gemm(x[rows], weights[group], None if bias is None else bias[group], transB=transB)
    return result


def _determinant_shape(x: Operand) -> Shape:
    if x.ndim < 2:
        raise InvalidArgument(f"expected matrices, got the shape {list(x.shape)}")
    require_equal(x.shape[-2], x.shape[-1], "the numbers of rows and columns")
    return x.shape[:-2]


@op("Det", since=11, shape=_determinant_shape, widen=True)
def determinant(x: Floating) -> Array:
    _determinant_shape(x)
    return np.linalg.det(x.astype(np.float64)).astype(x.dtype)
