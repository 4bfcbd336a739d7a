"""Names and converts element types. Inside pyort a type is a numpy dtype; the numbers here are those of ONNX files.

Strings are object arrays of `str`; bytes that are not UTF-8 survive as surrogate escapes. Types narrower than a
byte take one byte per element in arrays, and are packed only in files and in memory that C callers see.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument

Array = np.ndarray[Any, np.dtype[Any]]
DType = np.dtype[Any]

BOOL = np.dtype(np.bool_)
FLOAT16 = np.dtype(np.float16)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
INT8 = np.dtype(np.int8)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)
STRING = np.dtype(object)
UINT8 = np.dtype(np.uint8)
UINT32 = np.dtype(np.uint32)
UINT64 = np.dtype(np.uint64)

# For each number, this gives the name in ONNX, the name in numpy or ml_dtypes, and the bits per element.
_TYPES = {
    1: ("float", "float32", 32),
    2: ("uint8", "uint8", 8),
    3: ("int8", "int8", 8),
    4: ("uint16", "uint16", 16),
    5: ("int16", "int16", 16),
    6: ("int32", "int32", 32),
    7: ("int64", "int64", 64),
    8: ("string", "object", 64),
    9: ("bool", "bool", 8),
    10: ("float16", "float16", 16),
    11: ("double", "float64", 64),
    12: ("uint32", "uint32", 32),
    13: ("uint64", "uint64", 64),
    14: ("complex64", "complex64", 64),
    15: ("complex128", "complex128", 128),
    16: ("bfloat16", "bfloat16", 16),
    17: ("float8e4m3fn", "float8_e4m3fn", 8),
    18: ("float8e4m3fnuz", "float8_e4m3fnuz", 8),
    19: ("float8e5m2", "float8_e5m2", 8),
    20: ("float8e5m2fnuz", "float8_e5m2fnuz", 8),
    21: ("uint4", "uint4", 4),
    22: ("int4", "int4", 4),
    23: ("float4e2m1", "float4_e2m1fn", 4),
    24: ("float8e8m0", "float8_e8m0fnu", 8),
    25: ("uint2", "uint2", 2),
    26: ("int2", "int2", 2),
    27: ("float6e2m3", "float6_e2m3fn", 6),
    28: ("float6e3m2", "float6_e3m2fn", 6),
}
_FIRST_FROM_ML_DTYPES = 16
_dtypes = {code: np.dtype(_TYPES[code][1]) for code in range(1, _FIRST_FROM_ML_DTYPES)}
_codes = {dtype: code for code, dtype in _dtypes.items()}
_CODES_BY_NUMPY_NAME = {names[1]: code for code, names in _TYPES.items()}


def dtype_of(code: int) -> DType:
    """Returns the dtype for an element type's number in ONNX."""
    if code not in _dtypes:
        if code not in _TYPES:
            raise InvalidArgument(f"element type {code} is unknown; the known ones are 1 to {max(_TYPES)}")
        import ml_dtypes  # This is slow to import, and ordinary models never get here.

        _dtypes[code] = np.dtype(getattr(ml_dtypes, _TYPES[code][1]))
    return _dtypes[code]


def code_of(dtype: DType) -> int:
    """Returns the number that ONNX has for a dtype."""
    code = _codes.get(dtype) or _CODES_BY_NUMPY_NAME.get(dtype.name)
    if code is None:
        raise InvalidArgument(f"ONNX has no element type for numpy's {dtype}")
    return code


def name_of(dtype: DType) -> str:
    """Returns the name in ONNX, such as `float` or `int64`."""
    return _TYPES[code_of(dtype)][0]


def dtype_named(name: str) -> DType | None:
    """Reverses `name_of`."""
    return next((dtype_of(code) for code, names in _TYPES.items() if names[0] == name), None)


def bits_of(dtype: DType) -> int:
    return _TYPES[code_of(dtype)][2]


def is_floating(dtype: DType) -> bool:
    return dtype.kind == "f" or (dtype not in _codes and "float" in dtype.name)


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu" or (dtype not in _codes and "int" in dtype.name)


def packed_size(count: int, dtype: DType) -> int:
    """Returns the bytes that `count` elements take in a file or in a C caller's memory."""
    return (count * bits_of(dtype) + 7) // 8


def pack_bits(array: Array) -> Array:
    """Returns the bytes of an array of a type narrower than a byte, lowest bits first."""
    octets = np.ascontiguousarray(array).reshape(-1, 1).view(np.uint8)
    return np.packbits(np.unpackbits(octets, axis=1, count=bits_of(array.dtype), bitorder="little"), bitorder="little")


def unpack_bits(packed: Array, count: int, dtype: DType) -> Array:
    """Reverses `pack_bits`, and returns a flat array."""
    bits = bits_of(dtype)
    if 8 % bits == 0:
        fields = (packed.reshape(-1, 1) >> np.arange(0, 8, bits, dtype=np.uint8)) & np.uint8((1 << bits) - 1)
        return fields.reshape(-1)[:count].view(dtype)
    stream = np.unpackbits(packed, count=count * bits, bitorder="little").reshape(count, bits)
    return np.packbits(stream, axis=1, bitorder="little").reshape(count).view(dtype)


def decode_text(data: bytes | memoryview) -> str:
    return str(data, "utf-8", "surrogateescape")


def encode_text(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
