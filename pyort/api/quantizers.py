"""Quantizes weights in blocks. `onnxruntime.quantization` calls these, with the arrays that they are to fill."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from pyort.memory.element_types import FLOAT16, FLOAT32, UINT8, Array

_WEIGHTS_AT_ONCE = 1 << 18  # The temporaries of a few columns stay in the cache.


def _rounded(values: Array) -> Array:
    """Rounds halves away from zero, as C does."""
    whole = np.trunc(values)
    return whole + np.trunc(2 * (values - whole))


def _ratio(numerator: Any, denominator: Array) -> Array:
    """Gives 0 where the denominator is 0, which is the scale of a block of zeros."""
    return np.divide(numerator, denominator, out=np.zeros_like(denominator), where=denominator != 0)


def _packed(codes: Array, bits: int, filler: Any = 0) -> Array:
    """Packs the last axis into bytes, lowest bits first. `filler` completes the last byte."""
    per_byte = 8 // bits
    missing = np.broadcast_to(filler, (*codes.shape[:-1], -codes.shape[-1] % per_byte)).astype(UINT8)
    fields = np.concatenate([codes, missing], axis=-1) & (2**bits - 1)
    return np.bitwise_or.reduce([fields[..., index::per_byte] << index * bits for index in range(per_byte)])


def _flat(array: Array, size: int, what: str, *dtypes: Any) -> Array:
    """Gives the first `size` elements as a view."""
    if not isinstance(array, np.ndarray) or array.dtype not in dtypes or not array.flags.c_contiguous:
        raise TypeError(f"{what} must be a contiguous array of {' or '.join(map(str, dtypes))}")
    if array.size < size:
        raise ValueError(f"{what} must have at least {size} elements, and has {array.size}")
    return array.reshape(-1)[:size]


def _weights(weights: Array, depth: int, columns: int, block_size: int) -> Array:
    if min(depth, columns) < 0 or block_size < 1:
        raise ValueError(f"can't quantize {depth} by {columns} weights in blocks of {block_size}")
    weights = np.ascontiguousarray(weights, FLOAT16 if np.asarray(weights).dtype == FLOAT16 else FLOAT32)
    return _flat(weights, depth * columns, "the weights", FLOAT32, FLOAT16).reshape(depth, columns)


def _column_blocks(weights: Array, block_size: int) -> Iterator[tuple[slice, Array]]:
    """Yields a few columns at a time, as float32 of the shape [blocks, block size, columns], padded with zeros."""
    depth, columns = weights.shape
    step = max(_WEIGHTS_AT_ONCE // max(depth, 1), 16)
    for start in range(0, columns, step):
        part = np.pad(weights[:, start : start + step].astype(FLOAT32), ((0, -depth % block_size), (0, 0)))
        yield slice(start, start + step), part.reshape(-1, block_size, part.shape[1])


def _scales_and_zeros(blocks: Array, bits: int, is_symmetric: bool, dtype: Any) -> tuple[Array, Array]:
    """Gives each block's scale, rounded to `dtype`, and its unsigned zero point."""
    low, high = np.minimum(blocks.min(1, keepdims=True), 0), np.maximum(blocks.max(1, keepdims=True), 0)
    if is_symmetric:  # The weight of the largest magnitude gets the lowest code, which has no opposite.
        scales = np.where(high > -low, high, low) / -(2 ** (bits - 1))
        return scales.astype(dtype), np.full_like(scales, 2 ** (bits - 1))
    scales = (high - low) / (2**bits - 1)
    return scales.astype(dtype), _rounded(np.clip(_ratio(-low, scales), 0, 2**bits - 1))


def _for_matmul_nbits(
    bits: int,
    out: Array,
    weights: Array,
    out_scales: Array,
    out_zeros: Array,
    block_size: int,
    columns: int,
    depth: int,
    is_symmetric: bool,
) -> None:
    """Writes each column's blocks in a row. Symmetric weights have no zero points."""
    weights = _weights(weights, depth, columns, block_size)
    if block_size < 16 or block_size & (block_size - 1):
        raise ValueError(f"a block's size is a power of two from 16 on, not {block_size}")
    count = -(-depth // block_size)
    row_bytes, zero_bytes = count * block_size * bits // 8, 0 if is_symmetric else -(-count * bits // 8)
    out = _flat(out, columns * row_bytes, "the quantized weights", UINT8).reshape(columns, row_bytes)
    out_scales = _flat(out_scales, columns * count, "the scales", FLOAT32, FLOAT16).reshape(columns, count)
    out_zeros = _flat(out_zeros, columns * zero_bytes, "the zero points", UINT8).reshape(columns, zero_bytes)
    for part, blocks in _column_blocks(weights, block_size):
        scales, zeros = _scales_and_zeros(blocks, bits, is_symmetric, out_scales.dtype)
        codes = np.clip(_rounded(blocks * _ratio(1, scales.astype(FLOAT32)) + zeros), 0, 2**bits - 1).astype(UINT8)
        packed = _packed(codes.reshape(-1, codes.shape[2]).T, bits)[:, : -(-depth * bits // 8)]
        out[part, : packed.shape[1]], out_scales[part] = packed, scales[:, 0].T
        if not is_symmetric:
            out_zeros[part] = _packed(zeros[:, 0].T.astype(UINT8), bits, 2 ** (bits - 1))


def _for_dequantize_linear(
    bits: int,
    out: Array,
    weights: Array,
    out_scales: Array,
    out_zeros: Array,
    block_size: int,
    columns: int,
    depth: int,
    is_symmetric: bool,
) -> bool:
    """Keeps the layout of the weights. Tells whether the codes are signed, which symmetric ones are."""
    weights = _weights(weights, depth, columns, block_size)
    count = -(-depth // block_size)
    out = _flat(out, -(-weights.size * bits // 8), "the quantized weights", UINT8)
    out_scales = _flat(out_scales, count * columns, "the scales", FLOAT32, FLOAT16).reshape(count, columns)
    out_zeros = _flat(out_zeros, 0 if is_symmetric else -(-count * columns * bits // 8), "the zero points", UINT8)
    all_codes, all_zeros = np.empty((depth, columns), UINT8), np.empty((count, columns), UINT8)
    for part, blocks in _column_blocks(weights, block_size):
        scales, zeros = _scales_and_zeros(blocks, bits, is_symmetric, out_scales.dtype)
        codes = np.clip(_rounded(blocks * _ratio(1, scales.astype(FLOAT32))) + zeros, 0, 2**bits - 1).astype(UINT8)
        all_codes[:, part] = codes.reshape(-1, codes.shape[2])[:depth]
        out_scales[:, part], all_zeros[:, part] = scales[:, 0], zeros[:, 0]
    sign_bit = 2 ** (bits - 1) if is_symmetric else 0
    out[:] = _packed(all_codes.reshape(-1) ^ sign_bit, bits)
    if not is_symmetric:
        out_zeros[:] = _packed(all_zeros.reshape(-1), bits)
    return bool(is_symmetric)


def quantize_matmul_2bits(*arguments: Any) -> None:
    """Takes `(out, weights, out_scales, out_zero_points, block_size, N, K, is_symmetric)`, for weights of K by N."""
    _for_matmul_nbits(2, *arguments)


def quantize_matmul_4bits(*arguments: Any) -> None:
    _for_matmul_nbits(4, *arguments)


def quantize_matmul_8bits(*arguments: Any) -> None:
    _for_matmul_nbits(8, *arguments)


def quantize_qdq_matmul_2bits(*arguments: Any) -> bool:
    return _for_dequantize_linear(2, *arguments)


def quantize_qdq_matmul_4bits(*arguments: Any) -> bool:
    return _for_dequantize_linear(4, *arguments)


def quantize_matmul_bnb4(
    out: Array, weights: Array, out_absmax: Array, block_size: int, quant_type: int, columns: int, depth: int, /
) -> None:
    """Gives each weight the nearest of bitsandbytes' 16 codes: FP4 for a `quant_type` of 0, and NF4 for 1."""
    from pyort.ops.microsoft.packed_weights import CODE_BOOKS

    if quant_type not in (0, 1):
        raise ValueError(f"expected quant_type 0 (FP4) or 1 (NF4), got {quant_type}")
    flat = _weights(weights, columns, depth, block_size).reshape(-1)
    out = _flat(out, -(-flat.size // 2), "the quantized weights", UINT8)
    out_absmax = _flat(out_absmax, -(-flat.size // block_size), "absmax", FLOAT32, FLOAT16)
    blocks = np.pad(flat.astype(FLOAT32), (0, -flat.size % block_size)).reshape(-1, block_size)
    out_absmax[:] = largest = np.abs(blocks).max(1)
    values = np.append(blocks * _ratio(1, largest)[:, None], FLOAT32.type(0))[: 2 * out.size]
    has_sign_bit = quant_type == 0
    book = np.array(CODE_BOOKS[quant_type][: 8 if has_sign_bit else 16])
    order = np.argsort(book).astype(UINT8)
    middles = ((book[order][1:] + book[order][:-1]) / 2).astype(FLOAT32)
    codes = order[np.searchsorted(middles, np.abs(values) if has_sign_bit else values)]
    if has_sign_bit:
        codes[values < 0] += 8
    out[:] = codes[::2] << 4 | codes[1::2]


def pack_fp4_weights_for_cuda_moe_gemm(q_weights: Array, N: int, K: int) -> Array:
    """Transposes N by K codes of 4 bits, which are packed two to a byte."""
    from pyort.ops.microsoft.packed_weights import unpack_fields

    if N <= 0 or K <= 0 or N % 2 or K % 2:
        raise ValueError(f"N and K must be positive and even, and are {N} and {K}")
    rows = _flat(np.ascontiguousarray(q_weights), N * K // 2, "the weights", UINT8).reshape(N, K // 2)
    return _packed(unpack_fields(rows, 4).T, 4).reshape(-1)
