"""The tables that kernels read in place of a node's attributes. They are made when a plan first needs them."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from pyort.kernels._native import lib
from pyort.memory.allocators import KERNEL_ALIGNMENT
from pyort.memory.element_types import FLOAT64, INT32, INT64, UINT8, UINT64, Array, DType

_Function = TypeVar("_Function", bound=Callable[..., Any])
_HASH_ENTRY = [("key", INT64), ("parent", INT32), ("value", INT32)]
_MOST_SPARSE_KEYS = 1 << 12  # A table that stays in the cache can afford to have few collisions.


def made_once(make: _Function) -> _Function:
    """Keeps a function's result in its first argument, a prepared attribute, for all the plans of a session."""

    @wraps(make)
    def kept(owner: Any, *arguments: Any) -> Any:
        tables, key = vars(owner).setdefault("kernel_tables", {}), (make.__name__, *arguments)
        if key not in tables:
            tables[key] = make(owner, *arguments)
        return tables[key]

    return cast(_Function, kept)


def aligned_empty(count: int, dtype: DType) -> Array:
    """Gives a flat array in which no vector straddles two lines of the cache."""
    octets = np.empty(count * dtype.itemsize + KERNEL_ALIGNMENT, UINT8)
    start = -octets.__array_interface__["data"][0] % KERNEL_ALIGNMENT
    return octets[start : start + count * dtype.itemsize].view(dtype)


def point_panels(points: Array, width: int) -> Array:
    """Arranges points [count, depth] as panels [count / width, depth, width], and pads the last with zeros."""
    count, depth = points.shape
    padded = np.zeros((count + -count % width, depth), points.dtype)
    padded[:count] = points
    return padded.reshape(len(padded) // width, width, depth).swapaxes(1, 2)


class HashTable(NamedTuple):
    """A `struct hash_table`."""

    entries: Array
    shift: int


def hash_table(keys: Array, parents: Array, values: Array) -> HashTable:
    """No two entries may have the same key and the same parent."""
    bits = max((keys.size * (2 if keys.size > _MOST_SPARSE_KEYS else 8)).bit_length(), 1)
    hashes = (keys.view(UINT64) + parents.astype(UINT64) * np.uint64(lib.PARENT_FACTOR)) * np.uint64(lib.KEY_FACTOR)
    homes, steps = (hashes >> np.uint64(64 - bits)).view(INT64), np.arange(keys.size)
    homes, order = np.divmod(np.sort(homes * keys.size + steps), max(keys.size, 1))  # This is a quicker argsort.
    # In the order of their homes, each entry lies there or else right after the one before it.
    places = np.maximum.accumulate(homes - steps) + steps
    entries = np.full(2 * (max(1 << bits, places.max(initial=0) + 1) + 1), -1, INT64)
    for field, column in zip(("key", "parent", "value"), (keys, parents, values)):
        entries.view(_HASH_ENTRY)[field][places] = column[order]
    return HashTable(entries, 64 - bits)


@made_once
def position_table(lookup: Any, dtype: DType) -> HashTable:
    """Gives the table of a `Lookup`, for searches by int64 or by float64."""
    keys, last_ones = np.unique(lookup.array[::-1].astype(dtype), return_index=True)
    if dtype == FLOAT64:
        keys = np.where(np.isnan(keys), -1, (keys + 0.0).view(INT64))
    return hash_table(keys, np.zeros(keys.size, INT32), lookup.size - 1 - last_ones)


@made_once
def ngram_table(vocabulary: Any) -> tuple[HashTable, Array]:
    """Gives the tree of a vocabulary's n-grams, whose nodes are numbered level by level, and each node's column."""
    pool = vocabulary.tokens.array
    tokens, parents, columns = [np.empty(0, INT64)], [np.empty(0, INT64)], [np.full(1, -1, INT64)]
    first_parent = 0
    for keys, outputs in vocabulary.levels:
        above, positions = np.divmod(keys, pool.size)
        tokens.append(pool[positions])
        parents.append(above + first_parent)
        first_parent += columns[-1].size
        columns.append(outputs[:-1])
    all_tokens = np.concatenate(tokens)
    table = hash_table(all_tokens, np.concatenate(parents), np.arange(1, all_tokens.size + 1))
    return table, np.concatenate([[-1], *columns], dtype=INT32)
