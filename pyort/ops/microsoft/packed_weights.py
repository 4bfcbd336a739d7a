"""Products and lookups whose weights are quantized in blocks, and packed several to a byte."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from pyort.base.cancellation import obey_termination
from pyort.base.errors import InvalidArgument, NotImplementedFeature
from pyort.graph.dims import Dim, Shape, surely
from pyort.memory.element_types import FLOAT32, UINT8, is_integer
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, require_rank, resolve_axis, type_of_input
from pyort.ops.standard.attention_core import require_shape
from pyort.ops.standard.products import matmul

INT8_ACCURACY = 4  # the accuracy_level that lets activations be rounded to 8 bits
_WEIGHTS_AT_ONCE = 2**20  # a matrix is unpacked a few columns at a time, so it never exists whole as floats


def divide_up(count: Dim, size: Dim) -> Dim:
    return (count + size - 1) // size


def unpack_fields(packed: Array, bits: int) -> Array:
    """Each row of bytes as its unsigned fields, lowest bits first."""
    if bits == 8:
        return packed
    count = packed.shape[-1] * 8 // bits
    if 8 % bits == 0:
        fields = np.empty((*packed.shape, 8 // bits), UINT8)
        for index in range(8 // bits):
            fields[..., index] = (packed >> index * bits) & (2**bits - 1)
        return fields.reshape(*packed.shape[:-1], count)
    stream = np.unpackbits(packed, axis=-1, count=count * bits, bitorder="little")
    return np.packbits(stream.reshape(*packed.shape[:-1], count, bits), axis=-1, bitorder="little")[..., 0]


def dequantize_blocks(codes: Array, scales: Array, zeros: Array | int, block_size: int) -> Array:
    """Each row of `codes` is whole blocks, and each block has a scale and a zero point."""
    weights = codes.reshape(*scales.shape, block_size).astype(FLOAT32)
    weights -= np.expand_dims(zeros, -1).astype(FLOAT32)
    weights *= scales[..., None]
    return weights.reshape(codes.shape)


def round_blocks_to_int8(a: Array, block_size: int) -> Array:
    """Rounds each block of each row to 127 steps either side of zero."""
    rows, depth = a.shape
    count = divide_up(depth, block_size)
    blocks = np.pad(a, [(0, 0), (0, -depth % block_size)]).reshape(rows, count, block_size)
    largest = np.abs(blocks).max(2, keepdims=True)
    steps = np.rint(blocks * (127 / np.where(largest > 2.0**-120, largest, np.inf)))
    return (steps * (largest / 127)).reshape(rows, count * block_size)[:, :depth]


def _multiply_by_parts(a: Array, columns: int, weights_of: Callable[[slice], Array]) -> Array:
    y = np.empty((len(a), columns), a.dtype)
    step = max(_WEIGHTS_AT_ONCE // max(a.shape[1], 1), 1)
    for start in range(0, columns if len(a) else 0, step):
        obey_termination()
        part = slice(start, start + step)
        y[:, part] = matmul(a, weights_of(part).T)
    return y


def require_size(x: Operand | None, size: Dim, what: str) -> None:
    """Exporters disagree about the shapes of these inputs, though not about the order of their elements."""
    if x is not None and surely(lambda: x.size != size):
        raise InvalidArgument(f"expected {size} elements in {what}, got the shape {list(x.shape)}")


def _product_shape(a: Operand, depth: int, columns: int, block_size: int) -> Shape:
    if block_size < 1 or block_size & (block_size - 1) or min(depth, columns) < 0:
        raise InvalidArgument(
            f"expected a block_size that is a power of 2 and sizes that aren't negative, "
            f"got {block_size}, {depth} and {columns}"
        )
    require_shape(a, (*[None] * (a.ndim - 1), depth), "A")
    return (*a.shape[:-1], columns)


def matmul_nbits_shape(
    a: Operand,
    b: Operand,
    scales: Operand,
    zero_points: Operand | None = None,
    groups: Operand | None = None,
    bias: Operand | None = None,
    *,
    K: int,
    N: int,
    bits: int,
    block_size: int,
    weight_prepacked: int = 0,
    **_: Any,
) -> Shape:
    if weight_prepacked:
        raise NotImplementedFeature("the weights are prepacked for CUDA: export the model for the CPU")
    shape = _product_shape(a, K, N, block_size)
    if not 2 <= bits <= 8 or block_size * bits % 8:
        raise InvalidArgument(f"expected blocks of whole bytes and 2 to 8 bits, got {block_size} times {bits} bits")
    require_size(bias, N, "the bias")
    if surely(lambda: b.size != 0):  # empty weights stand for a projection that is left out
        blocks = divide_up(K, block_size)
        require_size(b, N * blocks * block_size * bits // 8, "B")
        require_size(scales, N * blocks, "the scales")
        if zero_points is not None:
            row = divide_up(blocks * bits, 8) if zero_points.dtype == UINT8 else blocks
            require_size(zero_points, N * row, "the zero points")
        if groups is not None and surely(lambda: groups.size != K):
            require_size(groups, blocks * block_size, "g_idx")
    return shape


@op("MatMulNBits", domain=MICROSOFT, shape=matmul_nbits_shape, widen=True)
def matmul_nbits(
    a: Floating,
    b: Integer,
    scales: Floating,
    zero_points: Array | None = None,
    groups: Integer | None = None,
    bias: Floating | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Array:
    layout = {"K": K, "N": N, "bits": bits, "block_size": block_size, "weight_prepacked": weight_prepacked}
    shape = matmul_nbits_shape(a, b, scales, zero_points, groups, bias, **layout)
    if b.size == 0:
        return np.zeros(shape, a.dtype) + (0 if bias is None else bias.reshape(N))
    blocks = divide_up(K, block_size)
    b, scales = b.reshape(N, -1).view(UINT8), scales.reshape(N, blocks)
    if zero_points is None:
        zeros = np.broadcast_to(np.uint8(2 ** (bits - 1)), scales.shape)
    elif zero_points.dtype == UINT8:
        zeros = unpack_fields(zero_points.reshape(N, -1), bits)[:, :blocks]
    else:
        zeros = zero_points.reshape(N, blocks)
    block_of = None if groups is None else groups.reshape(-1)[:K]
    if block_of is not None and (block_of.min() < 0 or block_of.max() >= blocks):
        raise InvalidArgument(f"expected g_idx from 0 to {blocks - 1}, got {block_of.min()} to {block_of.max()}")

    def weights_of(part: slice) -> Array:
        codes = unpack_fields(b[part], bits)
        if block_of is None:
            return dequantize_blocks(codes, scales[part], zeros[part], block_size)[:, :K]
        return dequantize_blocks(codes[:, :K], scales[part, block_of], zeros[part, block_of], 1)

    rows = a.reshape(prod(a.shape[:-1]), K)
    # Models are tuned and judged with this rounding, so it is kept wherever ONNX Runtime applies it.
    if accuracy_level == INT8_ACCURACY and groups is None and zeros.dtype == UINT8:
        rows = round_blocks_to_int8(rows, block_size)
    y = _multiply_by_parts(rows, N, weights_of).reshape(shape)
    return y if bias is None else y + bias.reshape(N)


# The values of the 16 codes of bitsandbytes, by quant_type: FP4, then NF4.
_FP4_TWELFTHS = (0, 1 / 16, 8, 12, 4, 6, 2, 3)
CODE_BOOKS = (
    [sign * twelfths / 12 for sign in (1, -1) for twelfths in _FP4_TWELFTHS],
    [
        *(-1.0, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0.0),
        *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
    ],
)


def _bnb4_shape(
    a: Operand, b: Operand, absmax: Operand, *, K: int, N: int, block_size: int, transB: int, **_: Any
) -> Shape:
    shape = _product_shape(a, *((K, N) if transB else (N, K)), block_size)
    require_size(b, divide_up(N * K, 2), "B")
    require_size(absmax, divide_up(N * K, block_size), "absmax")
    return shape


@op("MatMulBnb4", domain=MICROSOFT, shape=_bnb4_shape, widen=True)
def matmul_bnb4(
    a: Floating,
    b: Integer,
    absmax: Floating,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: int,
    transB: int = 1,
    training_mode: int = 0,
) -> Array:
    _bnb4_shape(a, b, absmax, K=K, N=N, block_size=block_size, transB=transB)
    if quant_type not in (0, 1):
        raise InvalidArgument(f"expected quant_type 0 (FP4) or 1 (NF4), got {quant_type}")
    codes = unpack_fields(b.reshape(-1, 1), 4)[:, ::-1].reshape(-1)[: N * K]  # here the high half comes first
    weights = np.array(CODE_BOOKS[quant_type], a.dtype)[codes] * absmax.reshape(-1)[np.arange(N * K) // block_size]
    return matmul(a, weights.reshape(N, K).T if transB else weights.reshape(N, K))


def _unpacked_shape(data: Operand, bits: int) -> Shape:
    if data.ndim == 0 or (data.dtype == UINT8 and bits not in (2, 4, 8)):
        raise InvalidArgument(f"expected data of rank 1 or more in 2, 4 or 8 bits, got {list(data.shape)} and {bits}")
    return (*data.shape[:-1], data.shape[-1] * (8 // bits)) if data.dtype == UINT8 else data.shape


def gathered_blocks_shape(
    data: Operand,
    indices: Operand,
    scales: Operand,
    zero_points: Operand | None = None,
    *,
    bits: int,
    block_size: int,
    gather_axis: int,
    quantize_axis: int,
) -> Shape:
    shape = _unpacked_shape(data, bits)
    gather_axis, quantize_axis = resolve_axis(gather_axis, data.ndim), resolve_axis(quantize_axis, data.ndim)
    if block_size < 0:
        raise InvalidArgument(f"expected a block_size that is not negative, got {block_size}")
    require_rank(scales, data.ndim, "scales")
    expected = list(shape)
    expected[quantize_axis] = divide_up(shape[quantize_axis], block_size) if block_size else 1
    if not is_integer(data.dtype):  # one scale may serve a whole axis
        for axis, dim in enumerate(scales.shape):
            expected[axis] = dim if axis != quantize_axis and not surely(lambda: dim != 1) else expected[axis]
    require_shape(scales, tuple(expected), "scales")
    if data.dtype == UINT8:
        expected[-1] = divide_up(expected[-1] * bits, 8)
    require_shape(zero_points, tuple(expected), "zero points")
    return (*shape[:gather_axis], *indices.shape, *shape[gather_axis + 1 :])


@op("GatherBlockQuantized", domain=MICROSOFT, shape=gathered_blocks_shape, dtype=type_of_input("scales"))
def gather_block_quantized(
    data: Array,
    indices: Integer,
    scales: Floating,
    zero_points: Array | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Array:
    axes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis}
    shape = gathered_blocks_shape(data, indices, scales, zero_points, bits=bits, block_size=block_size, **axes)
    full = _unpacked_shape(data, bits)
    axis, blocked = gather_axis % data.ndim, quantize_axis % data.ndim
    if 0 in full:
        return np.zeros(shape, scales.dtype)
    picks = indices.reshape(-1).astype(np.int64)
    inside = (-full[axis] <= picks) & (picks < full[axis])
    picks = picks % full[axis]
    block_size = block_size or full[blocked]

    def gathered(table: Array, rows: Array, packed: bool) -> Array:
        if packed and axis == data.ndim - 1:
            table, packed = unpack_fields(table, bits), False
        part = table.take(rows, axis, mode="clip")  # "clip" lets a single scale serve every row
        return (unpack_fields(part, bits) if packed else part).astype(FLOAT32)

    def per_element(table: Array, packed: bool) -> Array:
        part = gathered(table, picks // block_size if axis == blocked else picks, packed)
        if axis != blocked:
            part = part.take(np.arange(full[blocked]) // block_size, blocked)
        return part if axis == data.ndim - 1 else part[..., : full[-1]]

    is_packed = data.dtype == UINT8
    zeros = per_element(zero_points, is_packed) if zero_points is not None else 2 ** (bits - 1) if is_packed else 0
    y = (gathered(data, picks, is_packed) - zeros) * per_element(scales, False)
    y[(slice(None),) * axis + (~inside,)] = 0
    return y.reshape(shape).astype(scales.dtype, copy=False)
