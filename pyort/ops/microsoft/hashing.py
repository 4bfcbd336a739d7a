"""MurmurHash3, which skl2onnx writes for scikit-learn's FeatureHasher."""

from __future__ import annotations

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.memory.element_types import INT32, STRING, UINT8, DType, encode_text, name_of
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.operands import Array
from pyort.ops.registry import op
from pyort.ops.rules import Operand, same_shape


def _rotated(words: Array, bits: int) -> Array:
    return words << bits | words >> 32 - bits


def _hashes(keys: Array, seed: int) -> Array:
    """Austin Appleby's x86_32 variant, for rows of bytes of one length."""
    length = keys.shape[1]
    words = np.zeros((len(keys), -(-length // 4)), "<u4")
    words.view(UINT8)[:, :length] = keys
    state = np.full(len(keys), seed % 2**32, np.uint32)
    for index, word in enumerate((_rotated(words * 0xCC9E2D51, 15) * 0x1B873593).T):
        state ^= word
        if index < length // 4:  # a last word that is not full is not stirred in
            state = _rotated(state, 13) * 5 + 0xE6546B64
    state ^= length % 2**32
    state = (state ^ state >> 16) * 0x85EBCA6B
    state = (state ^ state >> 13) * 0xC2B2AE35
    return state ^ state >> 16


def _hash_type(x: Operand, *, positive: int, **_: int) -> DType:
    return np.dtype(np.uint32) if positive else INT32


@op("MurmurHash3", domain=MICROSOFT, shape=same_shape, dtype=_hash_type)
def murmur_hash(x: Array, *, positive: int = 1, seed: int = 0) -> Array:
    if x.dtype == STRING:
        keys = [encode_text(text) for text in x.flat]
        lengths, y = np.array([len(key) for key in keys]), np.empty(x.size, np.uint32)
        for length in set(lengths.tolist()):
            chosen = np.flatnonzero(lengths == length)
            joined = np.frombuffer(b"".join(keys[index] for index in chosen), UINT8)
            y[chosen] = _hashes(joined.reshape(chosen.size, length), seed)
    elif x.itemsize >= 4:
        y = _hashes(np.ascontiguousarray(x).reshape(-1, 1).view(UINT8), seed)
    else:
        raise InvalidArgument(f"expected strings, or numbers of 32 or 64 bits, got {name_of(x.dtype)}")
    return y.view(_hash_type(x, positive=positive)).reshape(x.shape)
