"""Weights that come as plain bytes, in which each block holds its own scale."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape
from pyort.graph.facts import Fact
from pyort.memory.element_types import FLOAT32, UINT8, dtype_of
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, integers, require_rank
from pyort.ops.standard.attention_core import require_shape
from pyort.ops.standard.casting import convert
from pyort.ops.standard.gguf_blocks import FORMATS, dequantize_packed
from pyort.ops.standard.products import matmul, product_shape

# These are by ggml's numbers. The plain floats have their numbers in ONNX.
_FLOATS = {0: 1, 1: 10, 30: 16}
_BLOCKS = {2: "q4_0", 6: "q5_0", 8: "q8_0", 13: "q5_k", 14: "q6_k", 16: "iq2_xxs", 17: "iq2_xs", 18: "iq3_xxs"}
_BLOCKS |= {20: "iq4_nl", 22: "iq2_s", 23: "iq4_xs", 42: "q2_0"}
# By `blk_quant_type`, this has the weights in a block, and whether the block has a zero point.
_FOUR_BIT_BLOCKS = {0: (32, False), 1: (32, True), 2: (64, False)}


def packing_name(packed_type: int) -> str:
    return _BLOCKS.get(packed_type) or dtype_of(_FLOATS[packed_type]).name


def _gathered_shape(table: Operand, indices: Operand, *, K: int, packed_type: int, **_: Any) -> Shape:
    if packed_type in _FLOATS:
        elements, size = 1, dtype_of(_FLOATS[packed_type]).itemsize
    elif packed_type in _BLOCKS:
        elements, layout, _decode = FORMATS[f"gguf:{_BLOCKS[packed_type]}"]
        size = np.dtype(layout).itemsize
    else:
        raise InvalidArgument(f"expected a packed_type among {sorted(_FLOATS | _BLOCKS)}, got {packed_type}")
    if K < 1 or K % elements or table.dtype != UINT8:
        raise InvalidArgument(f"expected a table of uint8, and a K that is a positive multiple of {elements}, got {K}")
    require_shape(table, (None, K // elements * size), "a table")
    return *indices.shape, K


@op(
    "GatherPacked", domain=MICROSOFT, shape=_gathered_shape, dtype=lambda *_, output_dtype, **__: dtype_of(output_dtype)
)
def gather_packed(table: Integer, indices: Integer, *, K: int, packed_type: int, output_dtype: int = 16) -> Array:
    """An index outside the table selects its first row."""
    shape = _gathered_shape(table, indices, K=K, packed_type=packed_type)
    rows = table[np.where((indices < 0) | (indices >= len(table)), 0, indices)].reshape(-1)
    if packed_type in _FLOATS:
        return convert(rows.view(dtype_of(_FLOATS[packed_type])).reshape(shape), dtype_of(output_dtype))
    return dequantize_packed(rows, format=f"gguf:{_BLOCKS[packed_type]}", shape=shape, output_dtype=output_dtype)


def _four_bit_shape(a: Operand, b: Operand, b_shape: Operand, **_: Any) -> Shape:
    require_rank(b, 1, "the bytes of B")
    require_shape(b_shape, (2,), "B_shape")
    return product_shape(a, Fact(shape=tuple(integers(b_shape))))


def four_bit_blocks(b: Array, b_shape: Array, *, blk_quant_type: int) -> tuple[Array, Array, Array]:
    """Gives the codes as [column, block, weight], and each block's scale and zero point.

    Each column is a row of blocks. In each run of 32 weights, a byte holds weights that are 16 apart.
    """
    if blk_quant_type not in _FOUR_BIT_BLOCKS:
        raise InvalidArgument(f"expected 0, 1 or 2 as blk_quant_type, got {blk_quant_type}")
    (depth, columns), (size, has_zero) = b_shape.tolist(), _FOUR_BIT_BLOCKS[blk_quant_type]
    layout = np.dtype([("scale", "<f4"), ("zero", "u1", (int(has_zero),)), ("codes", "u1", (size // 32, 1, 16))])
    count = -(-depth // size)
    require_shape(b, (columns * count * layout.itemsize,), "the bytes of B")
    blocks = np.ascontiguousarray(b, UINT8).view(layout).reshape(columns, count)
    codes = (blocks["codes"] >> np.array([[0], [4]], UINT8) & 15).reshape(columns, count, size)
    return codes, blocks["scale"], blocks["zero"][..., 0] if has_zero else np.full(blocks.shape, 8, UINT8)


@op("MatMulFpQ4", domain=MICROSOFT, shape=_four_bit_shape, shaped_by=("b_shape",), widen=True)
def matmul_four_bits(a: Floating, b: Integer, b_shape: Integer, *, blk_quant_type: int = 1) -> Array:
    _four_bit_shape(a, b, b_shape)
    codes, scales, zeros = four_bit_blocks(b, b_shape, blk_quant_type=blk_quant_type)
    columns, count, size = codes.shape
    weights = (codes.astype(FLOAT32) - zeros[..., None]) * scales[..., None]
    return matmul(a, weights.reshape(columns, count * size)[:, : b_shape[0]].T.astype(a.dtype))
