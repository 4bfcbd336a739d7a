"""Each is defined by the standard operators that it replaces."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.graph.dims import Shape
from pyort.graph.facts import Fact
from pyort.graph.ir import INTERNAL_DOMAIN
from pyort.memory.element_types import dtype_of
from pyort.ops.operands import Array, Floating, Numeric
from pyort.ops.registry import op
from pyort.ops.rules import Operand, broadcast_shapes, common_type, same_shape, type_of_input
from pyort.ops.standard.casting import convert
from pyort.ops.standard.einsum import einsum, result_shape
from pyort.ops.standard.normalization import standardize
from pyort.ops.standard.products import matmul, product_shape
from pyort.ops.standard.reductions import mean_along, reduced_axes
from pyort.ops.standard.softmax import softmax
from pyort.ops.standard.unary import erf


@op("ErfGelu", domain=INTERNAL_DOMAIN, shape=same_shape)
def erf_gelu(x: Floating, *, root: float, divides: int, halved: str) -> Array:
    """Gelu with the roundings of its spelling. `halved` names the factor that is multiplied by 0.5."""
    gate = erf(x / root if divides else x * root) + 1
    return x * 0.5 * gate if halved == "input" else x * (gate * 0.5) if halved == "gate" else x * gate * 0.5


@op("Relu6Swish", domain=INTERNAL_DOMAIN, shape=same_shape)
def relu6_swish(x: Floating) -> Array:
    return x * np.clip(x + 3, 0, 6) / 6


@op("RoundTo", domain=INTERNAL_DOMAIN, shape=same_shape)
def round_to(x: Floating, *, to: int) -> Array:
    """A saturating cast to a narrower type of floats, and back."""
    return convert(convert(x, dtype_of(to)), x.dtype)


@op("WeightedEinsum", domain=INTERNAL_DOMAIN, shape=result_shape, dtype=common_type, widen=True)
def weighted_einsum(x: Numeric, weight: Numeric, *, equation: str) -> Array:
    """An Einsum whose second operand is a constant, which has a name so that it can be packed."""
    return einsum(x, weight, equation=equation)


@op("LookUp", domain=INTERNAL_DOMAIN, shape=same_shape, dtype=type_of_input("table"))
def look_up(x: Array, table: Array) -> Array:
    """The table has an entry for each of the 256 patterns of bits that an element of `x` may have."""
    return np.asarray(table[x.view(np.uint8)])


def _same_shape_with_axes(x: Operand, *, axes: tuple[int, ...], **_: Any) -> Shape:
    reduced_axes(x, axes)
    return x.shape


@op("Standardize", domain=INTERNAL_DOMAIN, shape=_same_shape_with_axes)
def standardized(x: Floating, *, axes: tuple[int, ...], epsilon: float, centers: int) -> Array:
    along = reduced_axes(x, axes)
    if centers:
        return standardize(x, along, epsilon)[0]
    return (x / np.sqrt(mean_along(np.square(x, dtype=np.float64), along) + epsilon)).astype(x.dtype)


def _attention_shape(queries: Operand, keys: Operand, values: Operand, mask: Operand | None = None, **_: Any) -> Shape:
    scores = broadcast_shapes(product_shape(queries, keys), () if mask is None else mask.shape)
    return product_shape(Fact(None, scores), values)


@op("ScaledAttention", domain=INTERNAL_DOMAIN, shape=_attention_shape, dtype=common_type)
def scaled_attention(
    queries: Floating, keys: Floating, values: Floating, mask: Floating | None = None, *, scale: float, zeroes_nan: int
) -> Array:
    """`keys` is already transposed. PyTorch zeroes NaN weights, which a query that sees no key gets."""
    scores = matmul(queries, keys) * scale
    weights = softmax(scores if mask is None else scores + mask)
    return matmul(np.where(np.isnan(weights), 0, weights) if zeroes_nan else weights, values)
