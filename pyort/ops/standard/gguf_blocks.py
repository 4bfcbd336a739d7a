"""DequantizePacked, which decodes the quantized blocks of GGUF files.

The layouts are the ggml project's, as ONNX specifies them in its docs/DequantizePacked.md. A decoder gets the fields of
a block, each as an array with one row for each block, and gives a row of float32 for each block.

That page also lists the codebooks of the IQ formats, which come from ggml's src/ggml-common.h (by the ggml authors,
under the MIT license). They are selections of lattice points that no formula gives, so gguf_codebooks.npz stores them:
one array for each codebook, with a row for each entry. The tests compare every entry with those that onnx ships.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache
from math import prod
from typing import Any, TypeAlias

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape
from pyort.memory.element_types import FLOAT32, UINT8, dtype_of, is_floating, name_of
from pyort.ops.operands import Array, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, require_equal, require_rank
from pyort.ops.standard.casting import convert

_Decoder: TypeAlias = Callable[..., Array]
_NONLINEAR_LEVELS = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_TWICE_FLOAT4 = (0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)

# Name -> the elements in a block, its fields in numpy's notation, and its decoder.
FORMATS: dict[str, tuple[int, str, _Decoder]] = {}


def _format(name: str, elements: int, layout: str) -> Callable[[_Decoder], _Decoder]:
    return lambda decode: FORMATS.setdefault(f"gguf:{name}", (elements, layout, decode))[2]


def _rows(x: Array) -> Array:
    return x.reshape(len(x), -1)


def _fields(words: Array, bits: int, run: int = 1, count: int | None = None) -> Array:
    """Splits words into fields, lowest first. Each `run` of words gives all its first fields, then all its second..."""
    shifts = bits * np.arange(count or 8 * words.itemsize // bits, dtype=words.dtype)
    return _rows(words.reshape(len(words), -1, 1, run) >> shifts[:, None] & (1 << bits) - 1).astype(np.int16)


def _each(factors: Array, values: Array) -> Array:
    """Each factor times its share of the row of values."""
    return _rows(factors[:, :, None] * values.astype(FLOAT32, copy=False).reshape(*factors.shape, -1))


def _look_up(table: Any, codes: Array) -> Array:
    return _rows(np.asarray(table, FLOAT32)[codes])


@cache
def _codebook(name: str) -> Array:
    with np.load(os.path.join(os.path.dirname(__file__), "gguf_codebooks.npz")) as codebooks:
        return codebooks[name]


def levels_of(name: str) -> Array | None:
    """Gives, as int8, the table that the codes of an IQ format with this short name select from."""
    if name.startswith("iq4"):
        return np.array(_NONLINEAR_LEVELS, np.int8)
    return _codebook(name) if name.startswith("iq") else None


@_format("q1_0", 128, "f2, 16u1")
def _q1_0(scale: Array, codes: Array) -> Array:
    return scale * (2 * _fields(codes, 1) - 1)


@_format("q2_0", 64, "f2, 16u1")
def _q2_0(scale: Array, codes: Array) -> Array:
    return scale * (_fields(codes, 2) - 1)


@_format("q4_0", 32, "f2, 16u1")
def _q4_0(scale: Array, codes: Array) -> Array:
    return scale * (_fields(codes, 4, 16) - 8)


@_format("q4_1", 32, "f2, f2, 16u1")
def _q4_1(scale: Array, minimum: Array, codes: Array) -> Array:
    return scale * _fields(codes, 4, 16) + minimum


@_format("q5_0", 32, "f2, 4u1, 16u1")
def _q5_0(scale: Array, high: Array, low: Array) -> Array:
    return scale * (_fields(low, 4, 16) + 16 * _fields(high, 1) - 16)


@_format("q5_1", 32, "f2, f2, 4u1, 16u1")
def _q5_1(scale: Array, minimum: Array, high: Array, low: Array) -> Array:
    return scale * (_fields(low, 4, 16) + 16 * _fields(high, 1)) + minimum


@_format("q8_0", 32, "f2, 32i1")
@_format("q8_k", 256, "f4, 256i1, 16i2")
def _q8_0(scale: Array, codes: Array, *_sums: Array) -> Array:
    return scale * codes


@_format("q8_1", 32, "f2, f2, 32i1")
def _q8_1(scale: Array, _sum: Array, codes: Array) -> Array:
    return scale * codes


def _less_minima(values: Array, minima: Array) -> Array:
    return _rows(values.reshape(*minima.shape, -1) - minima[:, :, None])


@_format("q2_k", 256, "16u1, 64u1, f2, f2")
def _q2_k(groups: Array, codes: Array, scale: Array, minimum: Array) -> Array:
    return _less_minima(_each(scale * (groups & 15), _fields(codes, 2, 32)), minimum * (groups >> 4))


@_format("q3_k", 256, "32u1, 64u1, 8u1, 4u1, f2")
def _q3_k(high: Array, low: Array, scales_low: Array, scales_high: Array, scale: Array) -> Array:
    scales = _fields(scales_low, 4, 8) + 16 * _fields(scales_high, 2, 4) - 32
    return _each(scale * scales, _fields(low, 2, 32) + 4 * _fields(high, 1, 32) - 4)


def _with_six_bit_groups(scale: Array, minimum: Array, groups: Array, codes: Array) -> Array:
    """The first four groups have a byte each for scale and minimum, whose spare bits help the last four."""
    first_scales, first_minima, last = np.split(groups, 3, axis=1)
    scales = np.hstack([first_scales & 63, last & 15 | first_scales >> 6 << 4])
    minima = np.hstack([first_minima & 63, last >> 4 | first_minima >> 6 << 4])
    return _less_minima(_each(scale * scales, codes), minimum * minima)


@_format("q4_k", 256, "f2, f2, 12u1, 128u1")
def _q4_k(scale: Array, minimum: Array, groups: Array, codes: Array) -> Array:
    return _with_six_bit_groups(scale, minimum, groups, _fields(codes, 4, 32))


@_format("q5_k", 256, "f2, f2, 12u1, 32u1, 128u1")
def _q5_k(scale: Array, minimum: Array, groups: Array, high: Array, low: Array) -> Array:
    return _with_six_bit_groups(scale, minimum, groups, _fields(low, 4, 32) + 16 * _fields(high, 1, 32))


@_format("q6_k", 256, "128u1, 64u1, 16i1, f2")
def _q6_k(low: Array, high: Array, scales: Array, scale: Array) -> Array:
    return _each(scale * scales, _fields(low, 4, 64) + 16 * _fields(high, 2, 32) - 32)


@_format("tq1_0", 256, "32u1, 16u1, 4u1, f2")
def _tq1_0(first: Array, second: Array, third: Array, scale: Array) -> Array:
    """A byte is a fraction of 256 written in base 3, so multiplying by 3 brings the next digit to the top."""
    runs = ((first, 5), (second, 5), (third, 4))
    fractions = np.hstack([octets * 3**place for octets, digits in runs for place in range(digits)])
    return scale * ((fractions.astype(np.int16) * 3 >> 8) - 1)


@_format("tq2_0", 256, "64u1, f2")
def _tq2_0(codes: Array, scale: Array) -> Array:
    return scale * (_fields(codes, 2, 32) - 1)


@_format("mxfp4", 32, "u1, 16u1")
def _mxfp4(exponent: Array, codes: Array) -> Array:
    return np.ldexp(np.float32(0.5), exponent.astype(np.int16) - 127) * _look_up(_TWICE_FLOAT4, _fields(codes, 4, 16))


@_format("nvfp4", 64, "4u1, 32u1")
def _nvfp4(scales: Array, codes: Array) -> Array:
    """The scales are float8e4m3 without a sign."""
    exponent, mantissa = (scales >> 3 & 15).astype(np.int16), (scales & 7).astype(FLOAT32)
    halves = np.ldexp(np.where(exponent, mantissa + 8, mantissa), np.maximum(exponent, 1) - 11)
    return _each(np.where(scales == 127, 0, halves), _look_up(_TWICE_FLOAT4, _fields(codes, 4, 8)))


@_format("iq4_nl", 32, "f2, 16u1")
def _iq4_nl(scale: Array, codes: Array) -> Array:
    return _each(scale, _look_up(_NONLINEAR_LEVELS, _fields(codes, 4, 16)))


@_format("iq4_xs", 256, "f2, 2u1, 4u1, 128u1")
def _iq4_xs(scale: Array, scales_high: Array, scales_low: Array, codes: Array) -> Array:
    return _iq4_nl(scale * (_fields(scales_low, 4) + 16 * _fields(scales_high, 2) - 32), codes)


def _signed_entries(codebook: str, indices: Array, scales: Array, sign_bits: Array) -> Array:
    return _each(scales, _look_up(_codebook(codebook), indices)) * (1 - 2 * _fields(sign_bits, 1))


def _with_parity(seven_bits: Array) -> Array:
    """The eighth sign is not stored, since the number of minus signs is even."""
    signs = seven_bits.astype(UINT8)
    return signs | np.unpackbits(signs[..., None], axis=-1).sum(-1, UINT8) << 7


def _half_steps(scale: Array, steps: Array, unit: float) -> Array:
    return scale * (steps.astype(FLOAT32) + 0.5) * unit


@_format("iq2_xxs", 256, "f2, 16u4")
def _iq2_xxs(scale: Array, words: Array) -> Array:
    indices, extras = _fields(words[:, ::2], 8), words[:, 1::2]
    return _signed_entries("iq2_xxs", indices, _half_steps(scale, extras >> 28, 0.25), _with_parity(_fields(extras, 7)))


@_format("iq2_xs", 256, "f2, 32u2, 8u1")
def _iq2_xs(scale: Array, words: Array, steps: Array) -> Array:
    return _signed_entries("iq2_xs", words & 511, _half_steps(scale, _fields(steps, 4), 0.25), _with_parity(words >> 9))


@_format("iq2_s", 256, "f2, 32u1, 32u1, 8u1, 8u1")
def _iq2_s(scale: Array, low: Array, signs: Array, high: Array, steps: Array) -> Array:
    return _signed_entries("iq2_s", low + 256 * _fields(high, 2), _half_steps(scale, _fields(steps, 4), 0.25), signs)


@_format("iq3_xxs", 256, "f2, 64u1, 8u4")
def _iq3_xxs(scale: Array, indices: Array, extras: Array) -> Array:
    return _signed_entries("iq3_xxs", indices, _half_steps(scale, extras >> 28, 0.5), _with_parity(_fields(extras, 7)))


@_format("iq3_s", 256, "f2, 64u1, 8u1, 32u1, 4u1")
def _iq3_s(scale: Array, low: Array, high: Array, signs: Array, steps: Array) -> Array:
    return _signed_entries("iq3_s", low + 256 * _fields(high, 1), _half_steps(scale, _fields(steps, 4), 2), signs)


def _shifted_ternary(indices: Array, scale: Array, steps: Array, shifted_down: Array) -> Array:
    shifts = _look_up((-0.125, 0.125), shifted_down)
    return _each(_half_steps(scale, steps, 2), _less_minima(_look_up(_codebook("iq1_s"), indices), shifts))


@_format("iq1_s", 256, "f2, 32u1, 8u2")
def _iq1_s(scale: Array, low: Array, extras: Array) -> Array:
    return _shifted_ternary(low + 256 * _fields(extras, 3, count=4), scale, extras >> 12 & 7, extras >> 15)


@_format("iq1_m", 256, "32u1, 16u1, 4u2")
def _iq1_m(low: Array, high: Array, words: Array) -> Array:
    """The block's float16 scale is spread over the top four bits of the words."""
    scale = np.bitwise_or.reduce(words >> 12 << np.arange(0, 16, 4, dtype=np.uint16), 1, keepdims=True)
    extras, steps = _fields(high, 4), _fields(words, 3, count=4)
    return _shifted_ternary(low + 256 * (extras & 7), scale.view(np.float16).astype(FLOAT32), steps, extras >> 3)


def _decoded_shape(x: Operand, *, format: str, shape: tuple[int, ...], output_dtype: int) -> Shape:
    if format not in FORMATS:
        raise InvalidArgument(f"expected one of the formats {', '.join(FORMATS)}, got {format!r}")
    elements, layout, _ = FORMATS[format]
    if not shape or min(shape) < 0 or shape[-1] % elements:
        raise InvalidArgument(f"expected a shape whose last dimension is a multiple of {elements}, got {list(shape)}")
    if x.dtype != UINT8 or not is_floating(dtype_of(output_dtype)):
        raise InvalidArgument(
            f"expected uint8 in and floats out, got {name_of(x.dtype)} and {name_of(dtype_of(output_dtype))}"
        )
    require_rank(x, 1, "bytes")
    needed = prod(shape) // elements * np.dtype(layout).itemsize
    require_equal(x.shape[0], needed, f"the numbers of bytes given and needed for {format} of shape {list(shape)}")
    return shape


@op("DequantizePacked", since=29, dtype=lambda x, *, output_dtype, **_: dtype_of(output_dtype), shape=_decoded_shape)
def dequantize_packed(x: Integer, *, format: str, shape: tuple[int, ...], output_dtype: int = 1) -> Array:
    _decoded_shape(x, format=format, shape=shape, output_dtype=output_dtype)
    if x.size == 0:
        return np.zeros(shape, dtype_of(output_dtype))
    _, layout, decode = FORMATS[format]
    blocks = np.ascontiguousarray(x).view(layout)
    fields = [_rows(blocks[name]) for name in blocks.dtype.names or ()]
    values = decode(*(field.astype(FLOAT32) if field.dtype.kind == "f" else field for field in fields))
    return convert(values.reshape(shape), dtype_of(output_dtype))
