"""Makes a MatMulNBits of a product whose weight is quantized and whose activations are real."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pyort.graph.ir import Node, Value
from pyort.memory.element_types import UINT8, Array, bits_of
from pyort.ops.microsoft import MICROSOFT
from pyort.optimize.matcher import Input, Op, Rewrite, Unsuited, computed, rewrite
from pyort.optimize.quantized.forms import Dequantized, Quantized, is_signed
from pyort.optimize.quantized.products import plus_bias_of, times

# The kernels of MatMulNBits take the powers of two between these sizes.
_SMALLEST_BLOCK, _LARGEST_BLOCK = 16, 256
_COLUMNS_AT_ONCE = 128  # So many columns are transposed together, which keeps them in the cache.


class _Blocks(NamedTuple):
    """A matrix as MatMulNBits takes it."""

    codes: Array
    scales: Array
    zeros: Array | None
    attributes: dict[str, int]


def weight_only_rewrite() -> Rewrite:
    """Makes the rule for one model. It remembers what it has packed, so a shared weight stays one array."""
    packed: dict[Any, tuple[Quantized, _Blocks | None]] = {}

    def product_of(op_type: str) -> Op:
        return Op(op_type, Input("x"), Dequantized("weight"), name="product")

    @rewrite(product_of("MatMul") | product_of("Gemm"))
    def product_with_quantized_weight(x: Value, weight: Quantized, product: Node) -> Node | Unsuited:
        steps, attributes = weight.steps.constant, product.attributes
        if steps is None or steps.ndim != 2 or not steps.size or bits_of(steps.dtype) > 8:
            return Unsuited("its weight is not a constant matrix of at most 8 bits")
        if attributes.get("transA") or product.writes()[0].fact.known_dtype is None:
            return Unsuited("its first factor is transposed, or of no known type")
        depth_axis = 1 if attributes.get("transB") else 0
        arrays = steps, weight.scale, weight.zero
        key = *map(_identity_of, arrays), weight.axis, weight.block_size, depth_axis
        if key not in packed:
            packed[key] = weight, _in_blocks(weight, steps, depth_axis)  # The form keeps the addresses from reuse.
        blocks = packed[key][1]
        if blocks is None:
            return Unsuited("its weight has a scale neither for each column nor for each block of 16 rows or more")
        inputs = [x, *(None if array is None else Value(weight.steps.name, array) for array in blocks[:3])]
        node = Node("MatMulNBits", inputs, [], dict(blocks.attributes), domain=MICROSOFT, name=product.name)
        alpha = attributes.get("alpha", 1)
        return plus_bias_of(product, node if alpha == 1 else times(computed(node), alpha))

    return product_with_quantized_weight


def _identity_of(array: Array) -> Any:
    """Gives a key that is equal for views of the same elements, and for equal scalars."""
    return (array.dtype, array.shape, array.strides, array.ctypes.data) if array.ndim else (array.dtype, array.item())


def _in_blocks(weight: Quantized, steps: Array, depth_axis: int) -> _Blocks | None:
    """Packs a matrix column by column. A scale that serves more than the largest block is repeated."""
    depth, columns, bits = steps.shape[depth_axis], steps.shape[1 - depth_axis], bits_of(steps.dtype)
    if weight.scale.ndim and (weight.axis == depth_axis) != bool(weight.block_size):
        return None
    span = min(weight.block_size or depth, depth) if weight.scale.ndim else depth
    size = min(span & -span, _LARGEST_BLOCK)
    if span == depth:  # With one scale for each column, the last block may be partial.
        size = max(size, 2 * _SMALLEST_BLOCK)
    if size < _SMALLEST_BLOCK:
        return None
    count = -(-depth // size)

    def by_block(parameter: Array) -> Array:
        """Gives a scale or a zero point for each block and column."""
        rows = parameter.reshape(1, -1) if parameter.ndim < 2 else parameter.T if depth_axis else parameter
        return np.broadcast_to(rows[np.minimum(np.arange(count) * size // span, len(rows) - 1)], (count, columns))

    is_centered = (weight.zero.astype(np.int16) == (0 if is_signed(steps) else 1 << bits - 1)).all()
    codes = packed_columns(steps.T if depth_axis else steps, count * size * bits // 8).reshape(columns, count, -1)
    zeros = None if is_centered else packed_columns(by_block(weight.zero), -(-count * bits // 8))
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": size}
    return _Blocks(codes, np.ascontiguousarray(by_block(weight.scale).T), zeros, attributes)


def packed_columns(matrix: Array, width: int) -> Array:
    """Gives each column as a row of `width` bytes of unsigned fields, lowest bits first."""
    bits = bits_of(matrix.dtype)
    each, sign = 8 // bits, (1 << bits - 1) * is_signed(matrix)
    packed = np.zeros((matrix.shape[1], width), UINT8)
    for start in range(0, len(packed), _COLUMNS_AT_ONCE):
        fields = (matrix[:, start : start + _COLUMNS_AT_ONCE].view(UINT8) ^ sign) & ((1 << bits) - 1)
        joined = fields[::each]
        for index in range(1, each):
            later = fields[index::each]
            joined[: len(later)] |= later * (1 << index * bits)
        packed[start : start + _COLUMNS_AT_ONCE, : len(joined)] = joined.T
    return packed
