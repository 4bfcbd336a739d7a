"""MurmurHash3, which skl2onnx writes for scikit-learn's FeatureHasher."""

from __future__ import annotations

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.kernels.objects import objects
from pyort.memory.element_types import INT32, DType, name_of
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.operands import Array
from pyort.ops.registry import op
from pyort.ops.rules import Operand, same_shape

_UINT32 = np.dtype(np.uint32)


def _hash_type(x: Operand, *, positive: int, **_: int) -> DType:
    return _UINT32 if positive else INT32


@op("MurmurHash3", domain=MICROSOFT, shape=same_shape, dtype=_hash_type, on_objects=True)
def murmur_hash(x: Array, *, positive: int = 1, seed: int = 0) -> Array:
    if x.itemsize < 4 or x.dtype.kind == "c":
        raise InvalidArgument(f"expected strings, or numbers of 32 or 64 bits, got {name_of(x.dtype)}")
    return objects.murmur_hash(x, seed).view(_hash_type(x, positive=positive))
