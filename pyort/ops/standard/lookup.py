"""Finding the elements of a tensor in a table that a node's attributes hold."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, TypeGuard

import numpy as np

from pyort.base.errors import InvalidGraph
from pyort.graph.wire_runs import NumberList
from pyort.memory.element_types import INT64, STRING, Array, DType, name_of
from pyort.ops.rules import Operand

Encode = Callable[[Array], Array]  # It gives the integer codes of strings, and leaves numbers as they are.


def _holds(values: Any, dtype: DType) -> TypeGuard[NumberList]:
    return isinstance(values, NumberList) and values.array.dtype == dtype


def column(values: Sequence[Any] | Array, dtype: DType) -> Array:
    """A list attribute as a flat array that runs can share."""
    if dtype == STRING and not all(issubclass(kind, str) for kind in set(map(type, values))):
        raise InvalidGraph("expected a list of strings, got one of another type")
    array = (values.array if _holds(values, dtype) else np.array(values, dtype)).reshape(-1)
    array.flags.writeable = False
    return array


def the_one_of(**tables: tuple[Sequence[Any] | Array | None, DType | None]) -> Array:
    """ONNX spells a list of any type as several attributes, one for each type. A tensor brings its own type."""
    given = [name for name, (values, _) in tables.items() if values is not None and len(values)]
    given = given or [name for name, (values, _) in tables.items() if values is not None][:1]
    if len(given) != 1:
        raise InvalidGraph(f"expected one of the attributes {', '.join(tables)}, got {' and '.join(given) or 'none'}")
    values, dtype = tables[given[0]]
    return np.asarray(values).reshape(-1) if dtype is None or values is None else column(values, dtype)


def require_choice(name: str, value: Any, choices: Any) -> None:
    if value not in choices:
        raise InvalidGraph(f"expected {name} to be one of {', '.join(map(str, choices))}, got {value!r}")


def positions_in_sorted(keys: Array, x: Array) -> Array:
    """Where each element is among the sorted keys (the last of equal ones), or -1. NaN finds NaN."""
    if not keys.size:
        return np.full(x.shape, -1, INT64)
    places = np.searchsorted(keys, x, side="right") - 1
    found = keys[places]
    return np.where((found == x) | ((found != found) & (x != x)), places, -1)


class Lookup:
    """Strings or numbers to search among. Of equal keys, the last one counts. The first search makes the index."""

    def __init__(self, keys: Array) -> None:
        self.array = keys
        self.dtype = keys.dtype
        self.size = keys.size

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return dict(zip(self.array.tolist(), range(self.size)))

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        """The keys in order, and their positions with a last -1 for no key."""
        order = np.argsort(self.array, kind="stable")
        return self.array[order], np.append(order, -1)

    @cached_property
    def _by_number(self) -> Array | None:
        """The position of each whole number from 0 on, and a last -1, if the keys are few enough such numbers."""
        if self.dtype != INT64 or not self.size or self.array.min() < 0 or self.array.max() > 4 * self.size:
            return None
        positions = np.full(self.array.max() + 2, -1)
        positions[self.array] = np.arange(self.size)
        return positions

    def check(self, x: Operand) -> None:
        if (x.dtype == STRING) != (self.dtype == STRING):
            raise InvalidGraph(f"its keys are of type {name_of(self.dtype)}, and its input is of {name_of(x.dtype)}")

    def positions(self, x: Array) -> Array:
        """The index of each element's key, or -1."""
        self.check(x)
        if self.dtype == STRING:
            found = map(self._by_text.get, x.reshape(-1).tolist(), repeat(-1))
            return np.fromiter(found, INT64, x.size).reshape(x.shape)
        if x.dtype == INT64 and self._by_number is not None:
            return np.asarray(self._by_number[x.clip(-1, self._by_number.size - 1)])
        keys, order = self._sorted
        return np.asarray(order[positions_in_sorted(keys, x)])
