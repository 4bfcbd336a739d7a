"""Conversions between element types."""

from __future__ import annotations

import platform
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim
from pyort.graph.facts import Fact
from pyort.kernels.objects import objects
from pyort.memory.element_types import (
    BOOL,
    FLOAT32,
    INT8,
    INT32,
    INT64,
    STRING,
    UINT8,
    DType,
    bits_of,
    dtype_of,
    is_floating,
    is_integer,
    name_of,
)
from pyort.ops.operands import Array
from pyort.ops.registry import op
from pyort.ops.rules import Operand, same_shape, type_of_input
from pyort.ops.standard.elementwise import on_dimensions

_TYPES_OF_OPSET_1 = range(1, 14)
_E8M0_BIAS, _E8M0_NAN = 127, 255
_LONGEST_QUOTE = 40
_IS_X86 = platform.machine() == "x86_64"


def _is_from_ml_dtypes(dtype: DType) -> bool:
    return dtype.type.__module__ != "numpy"


def convert(x: Array, dtype: DType, *, saturate: int = 1, round_mode: str = "up") -> Array:
    """ONNX's conversion between any two element types, rounding once."""
    if x.dtype == dtype:
        return x
    if x.dtype == STRING:
        x = _parsed(x, dtype)
    elif _is_from_ml_dtypes(x.dtype):
        x = x.astype(FLOAT32 if is_floating(x.dtype) else INT8)
    if dtype == STRING:
        return _formatted(x)
    if x.dtype.kind == "f" and dtype.kind in "iu" and dtype.itemsize < 4:
        x = _truncated(x, INT32)  # so that what is out of range wraps around on every processor
    elif x.dtype.kind == "f" and dtype.kind == "i":
        return _truncated(x, dtype)
    elif x.dtype.kind == "f" and dtype.kind == "u":  # What numpy makes of a negative float varies.
        is_high = (x >= np.float64(2**63)) & (x < np.float64(2**64)) & (dtype.itemsize == 8)
        return np.where(is_high, x.astype(dtype), _truncated(x, INT64).astype(dtype))
    if x.dtype.kind != "f" and is_integer(dtype) and bits_of(dtype) < 8:
        return _lowest_bits(x.astype(UINT8), dtype)
    if is_integer(dtype) or not _is_from_ml_dtypes(dtype):
        return x.astype(dtype, copy=False)
    if name_of(dtype) == "float8e8m0":
        return _powers_of_two(x.astype(np.float64), saturate, round_mode).view(dtype)
    x = _rounded_to_odd(x)
    if saturate and bits_of(dtype) == 8:
        import ml_dtypes

        largest = float(ml_dtypes.finfo(dtype).max)
        x = np.clip(x, -largest, largest)
    return x.astype(dtype)


def _truncated(x: Array, dtype: DType) -> Array:
    """Gives the lowest integer for a float that the signed type can't hold. x86 does so itself, and Arm saturates."""
    if _IS_X86:
        return x.astype(dtype)
    limit = np.float64(2 ** (bits_of(dtype) - 1))
    return np.where(np.abs(x) < limit, x, -limit).astype(dtype)


def _lowest_bits(octets: Array, dtype: DType) -> Array:
    """Elements of a type narrower than a byte."""
    return np.asarray(octets & (2 ** bits_of(dtype) - 1)).view(dtype)


def _rounded_to_odd(x: Array) -> Array:
    """A float32 from which rounding to a narrower type gives the same as rounding `x` itself."""
    if np.can_cast(x.dtype, FLOAT32):
        return x.astype(FLOAT32, copy=False)
    nearest = x.astype(FLOAT32)
    truncated = np.where(np.abs(nearest) > np.abs(x.astype(np.float64)), np.nextafter(nearest, 0), nearest)
    return np.asarray(truncated.view(np.uint32) | (nearest != x)).view(FLOAT32)


def _powers_of_two(x: Array, saturate: int, round_mode: str) -> Array:
    """The bytes of float8e8m0, which has only an exponent."""
    magnitude = np.abs(x)
    bounded = np.clip(magnitude, 2.0**-_E8M0_BIAS, 2.0**_E8M0_BIAS)
    fraction, exponent = np.frexp(bounded)
    rounds_up = {"up": fraction > 0.5, "nearest": fraction >= 0.75, "down": False}
    if round_mode not in rounds_up:
        raise InvalidArgument(f"expected the round_mode 'up', 'down' or 'nearest', got {round_mode!r}")
    invalid = np.isnan(x) if saturate else bounded != magnitude
    return np.where(invalid, _E8M0_NAN, exponent - 1 + _E8M0_BIAS + rounds_up[round_mode]).astype(UINT8)


def _parse_float(text: str) -> float:
    try:
        if text.isascii() and "_" not in text:  # Python reads more notations than ONNX has
            return float(text)
    except ValueError:
        pass
    raise InvalidArgument(f"expected a number, got the string {text[:_LONGEST_QUOTE]!r}")


def _parse_integer(text: str) -> int:
    approximate = _parse_float(text)
    if not -(2.0**63) <= approximate <= 2.0**64:
        raise InvalidArgument(f"expected an integer of up to 64 bits, got the string {text[:_LONGEST_QUOTE]!r}")
    whole, _, fraction = text.strip().partition(".")
    is_plain = whole.lstrip("+-").isdigit() and "e" not in fraction.lower()
    return int(whole if is_plain else approximate) % 2**64


def _parsed(x: Array, dtype: DType) -> Array:
    """Ordinary numbers are read all at once. If one is not, each gets a closer look."""
    try:
        if not is_integer(dtype):
            return objects.doubles_in(x)
        if (joined := "".join(texts := x.ravel().tolist())).isascii() and "_" not in joined:
            return np.fromiter(map(int, texts), INT64, x.size).view(np.uint64).reshape(x.shape)
    except (ValueError, OverflowError):
        pass
    if is_integer(dtype):
        return np.fromiter(map(_parse_integer, x.flat), np.uint64, x.size).reshape(x.shape)
    return np.fromiter(map(_parse_float, x.flat), np.float64, x.size).reshape(x.shape)


def _formatted(x: Array) -> Array:
    """Floats get eight digits, as ONNX Runtime writes them. Formatting all at once spares a call for each."""
    if np.can_cast(x.dtype, INT64):
        return objects.decimals_of(x)
    joined = ("%.8g " if x.dtype.kind == "f" else "%d ") * x.size % tuple(x.ravel().tolist())
    return np.array(joined.replace("inf", "INF").replace("nan", "NaN").split(), STRING).reshape(x.shape)


def _convert_dimension(dim: Dim, *, dtype: DType) -> Dim:
    return dim != 0 if dtype == BOOL else dim


_convert_dimensions = on_dimensions(_convert_dimension)


@op(
    "Cast",
    since=6,
    dtype=lambda x, *, to, **_: dtype_of(to),
    shape=same_shape,
    content=lambda x, *, to, **_: _convert_dimensions(x, dtype=dtype_of(to)),
)
def cast(x: Array, *, to: int, saturate: int = 1, round_mode: str = "up") -> Array:
    return convert(x, dtype_of(to), saturate=saturate, round_mode=round_mode)


def _named_type(_: Operand, *, to: str) -> DType:
    dtypes = {name_of(dtype).upper(): dtype for dtype in map(dtype_of, _TYPES_OF_OPSET_1)}
    if to not in dtypes:
        raise InvalidArgument(f"expected one of {', '.join(dtypes)} as the attribute 'to', got {to!r}")
    return dtypes[to]


@op("Cast", dtype=_named_type, shape=same_shape)
def cast_by_name(x: Array, *, to: str) -> Array:
    return convert(x, _named_type(x, to=to))


def _dimensions_like(x: Fact, like: Fact, **_: Any) -> Array:
    return _convert_dimensions(x, dtype=like.dtype)


@op("CastLike", since=15, dtype=type_of_input("like"), shape=same_shape, content=_dimensions_like)
def cast_like(x: Array, like: Array, *, saturate: int = 1, round_mode: str = "up") -> Array:
    return convert(x, like.dtype, saturate=saturate, round_mode=round_mode)


def _reinterpreted_type(x: Operand, *, to: int) -> DType:
    dtype = dtype_of(to)
    if STRING in (x.dtype, dtype) or bits_of(x.dtype) != bits_of(dtype):
        raise InvalidArgument(f"expected numeric types of one width, got {name_of(x.dtype)} and {name_of(dtype)}")
    return dtype


@op("BitCast", since=26, dtype=_reinterpreted_type, shape=same_shape)
def bit_cast(x: Array, *, to: int) -> Array:
    dtype = _reinterpreted_type(x, to=to)
    return _lowest_bits(x.view(UINT8), dtype) if bits_of(dtype) < 8 else x.view(dtype)
