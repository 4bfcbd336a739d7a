"""Small operators of general use. Most of them, ONNX Runtime had before ONNX did."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape, or_unknown, surely
from pyort.memory.element_types import INT64
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.operands import Array, Floating, Integer, Numeric
from pyort.ops.registry import find_operator, op
from pyort.ops.rules import Operand, common_type, require_equal, require_rank, resolve_axis
from pyort.ops.standard.attention_core import require_shape
from pyort.ops.standard.patterns import progression, range_length
from pyort.ops.standard.products import integer_product, masked_product, product_shape
from pyort.ops.standard.selection import unique
from pyort.ops.standard.slicing import with_dim

# The name here -> the standard operator and its opset.
_SAME_AS = {
    "DequantizeLinear": ("DequantizeLinear", 21),
    "ExpandDims": ("Unsqueeze", 13),
    "GatherND": ("GatherND", 11),
    "GridSample": ("GridSample", 16),
    "Pad": ("Pad", 11),
    "QuantizeLinear": ("QuantizeLinear", 21),
    "Trilu": ("Trilu", 14),
}


def _register_alias(name: str, standard_name: str, opset: int) -> None:
    standard = find_operator("", standard_name, opset)
    assert standard is not None
    traits: dict[str, Any] = {trait: getattr(standard, trait) for trait in ("shape", "dtype", "widen")}
    shaped_by = tuple(standard.input_names[position] for position in standard.shaped_by)
    op(name, domain=MICROSOFT, shaped_by=shaped_by, **traits)(standard.define)


for _name, _standard in _SAME_AS.items():
    _register_alias(_name, *_standard)


def _sparse_product_shape(a: Operand, b: Operand, *, transA: int, transB: int, **_: Any) -> Shape:
    require_rank(a, 2, "A")
    require_rank(b, 2, "B")
    (rows, depth), (b_depth, columns) = a.shape[:: -1 if transA else 1], b.shape[:: -1 if transB else 1]
    require_equal(depth, b_depth, "the inner dimensions")
    return rows, columns


@op("SparseToDenseMatMul", domain=MICROSOFT, shape=_sparse_product_shape, dtype=lambda a, b, **_: b.dtype)
def sparse_product(a: Numeric, b: Numeric, *, alpha: float = 1.0, transA: int = 0, transB: int = 0) -> Array:
    """A sparse input is dense by the time a node reads it, so its zeros stand for the terms that are left out."""
    _sparse_product_shape(a, b, transA=transA, transB=transB)
    a, b = a.T if transA else a, b.T if transB else b
    return masked_product(a, b, a != 0) * b.dtype.type(alpha) if b.dtype.kind == "f" else a @ b


@op("Unique", domain=MICROSOFT, dtype=lambda x: [x.dtype, INT64, INT64])
def unique_in_order(x: Array) -> tuple[Array, Array, Array]:
    require_rank(x, 1, "an input")
    values, _, places, counts = unique(x, sorted=0)
    return values, places, counts


def _unfolded_shape(x: Operand, *, size: int, dim: int, step: int) -> Shape:
    axis = resolve_axis(dim, x.ndim)
    if size < 1 or step < 1 or surely(lambda: size > x.shape[axis]):
        raise InvalidArgument(f"can't take slices of {size} in steps of {step} from an axis of {x.shape[axis]}")
    return *with_dim(x.shape, axis, (x.shape[axis] - size) // step + 1), size


@op("UnfoldTensor", domain=MICROSOFT, shape=_unfolded_shape)
def unfold_tensor(x: Array, *, size: int, dim: int = -1, step: int = 1) -> Array:
    _unfolded_shape(x, size=size, dim=dim, step=step)
    slices = np.lib.stride_tricks.sliding_window_view(x, size, dim)
    return slices[(slice(None),) * (dim % x.ndim) + (slice(None, None, step),)]


def _step_or_one(start: Operand, delta: Any) -> Any:
    return np.ones((), start.dtype) if delta is None else delta


@op(
    "Range",
    domain=MICROSOFT,
    dtype=common_type,
    shape=lambda start, limit, delta=None: (
        or_unknown(lambda: range_length(start, limit, _step_or_one(start, delta))),
    ),
    shaped_by=("start", "limit", "delta"),
)
def progression_by_ones(start: Numeric, limit: Numeric, delta: Numeric | None = None) -> Array:
    return progression(start, limit, _step_or_one(start, delta))


def _wide_product_type(a: Operand, b: Operand) -> Any:
    return np.dtype(np.uint32 if a.dtype.kind == b.dtype.kind == "u" else np.int32)


@op("MatMulInteger16", domain=MICROSOFT, shape=product_shape, dtype=_wide_product_type)
def matmul_integer16(a: Integer, b: Integer) -> Array:
    return integer_product(a, b).astype(_wide_product_type(a, b))


def _square_shape(x: Operand) -> Shape:
    require_shape(x, (*x.shape[:-2], *x.shape[-1:] * 2) or (None, None), "square matrices")
    return x.shape


@op("Inverse", domain=MICROSOFT, shape=_square_shape, widen=True)
def inverse(x: Floating) -> Array:
    """A singular matrix gives NaN."""
    wide = x.astype(np.float64).reshape(_square_shape(x))
    is_singular = (np.linalg.slogdet(wide)[0] == 0)[..., None, None]
    return np.where(is_singular, np.nan, np.linalg.inv(np.where(is_singular, np.eye(x.shape[-1]), wide))).astype(
        x.dtype
    )


def _distances_shape(a: Operand, b: Operand, *, metric: str) -> Shape:
    if metric not in ("sqeuclidean", "euclidean"):
        raise InvalidArgument(f"expected the metric sqeuclidean or euclidean, got {metric!r}")
    require_rank(a, 2, "A")
    require_rank(b, 2, "B")
    require_equal(a.shape[1], b.shape[1], "the dimensions of the points")
    return a.shape[0], b.shape[0]


@op("CDist", domain=MICROSOFT, shape=_distances_shape, dtype=common_type)
def distances(a: Floating, b: Floating, *, metric: str = "sqeuclidean") -> Array:
    squares = np.zeros(_distances_shape(a, b, metric=metric))
    for left, right in zip(a.T, b.T, strict=True):  # expanding the square would be faster, but cancels for near points
        squares += np.square(np.subtract.outer(left, right, dtype=np.float64))
    return (squares if metric == "sqeuclidean" else np.sqrt(squares)).astype(a.dtype)
