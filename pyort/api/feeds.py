"""Turns what a Python caller feeds into the engine's plain data. The core then checks it against the model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from pyort.api.sparse import SparseTensor
from pyort.api.values import OrtValue
from pyort.base.errors import OrtError
from pyort.graph.types import MapType, OptionalType, SequenceType, TensorType, ValueType
from pyort.memory.element_types import STRING, Array, DType
from pyort.memory.values import Data, Tensor, as_tensor_data
from pyort.runtime.copies import on_host
from pyort.runtime.feeds import feedable

# An ndarray of one of these is plain data already.
PLAIN_DTYPES = frozenset(map(np.dtype, "?bBhHiIlLefdFD"))


def plain_feeds(feeds: Mapping[str, Any], types: Mapping[str, ValueType | None]) -> dict[str, Data]:
    """Converts each feed to plain data.

    None is the empty value of an optional input. For any other name, it counts as not fed.
    """
    plain = {}
    for name, item in feeds.items():
        declared = types.get(name)
        if item is not None or isinstance(declared, OptionalType):
            try:
                plain[name] = _plain(item, declared)
            except (OrtError, ValueError, TypeError, OverflowError) as error:
                raise RuntimeError(f"can't use what was fed to input {name!r} as {declared}: {error}") from None
    return plain


def _plain(item: Any, declared: ValueType | None) -> Data:
    """Converts one feed. The declared type says what a Python list or number stands for."""
    if isinstance(declared, OptionalType):
        return None if item is None else _plain(item, declared.element)
    if isinstance(item, (np.ndarray, np.generic)):
        return as_tensor_data(np.asarray(item))
    if isinstance(item, OrtValue):
        return feedable(item._value)
    if isinstance(item, SparseTensor):
        return item._tensor
    if isinstance(item, Mapping):
        return _plain_map(item, declared)
    if isinstance(item, (list, tuple)) and _is_sequence(item, declared):
        element = declared.element if isinstance(declared, SequenceType) else None
        parts = [_plain(part, element) for part in item]
        return [on_host(part).data() if isinstance(part, Tensor) else part for part in parts]
    if isinstance(item, (list, tuple, int, float, complex, str, bytes)):
        return _tensor(item, declared.dtype if isinstance(declared, TensorType) else None)
    raise TypeError(f"expected a numpy array, a list, a dict or an OrtValue, and got {type(item).__name__}")


def _is_sequence(items: list[Any] | tuple[Any, ...], declared: ValueType | None) -> bool:
    """Tells whether a list stands for a sequence, and not for the elements of a tensor."""
    if declared is None:
        return all(isinstance(item, (np.ndarray, Mapping)) for item in items)
    return isinstance(declared, SequenceType)


def _tensor(items: Any, dtype: DType | None) -> Array:
    return as_tensor_data(np.array(items, dtype))


def _plain_map(items: Mapping[Any, Any], declared: ValueType | None) -> dict[Any, Any]:
    """Converts a mapping to a dict with integers or strings as keys, and values of the declared type."""
    value_type = declared.value if isinstance(declared, MapType) else None
    values = _tensor(list(items.values()), value_type.dtype if isinstance(value_type, TensorType) else None)
    if values.size != len(items):
        raise ValueError(f"a map has one number or string for each key, and its values have the shape {values.shape}")
    keys = [int(key) if isinstance(key, (int, np.integer)) else _text_key(key) for key in items]
    for key in keys:
        if type(key) is not type(keys[0]):
            wanted = "int64_t" if isinstance(keys[0], int) else "std::string"
            # Programs search for these words, with their two spaces.
            verdict = f"Unexpected key type  {type(key)}, it cannot be linked to C type {wanted}"
            raise TypeError(f"{verdict}: {key!r} follows {keys[0]!r}")
    return dict(zip(keys, values.reshape(-1).tolist(), strict=True))


def _text_key(key: object) -> str:
    if not isinstance(key, (str, bytes)):
        raise TypeError(f"Unexpected key type {type(key)}: a map's keys are integers or strings, and one is {key!r}")
    return _tensor(key, STRING).item()
