"""Keeps one copy of each weight for any number of sessions. It is the object behind `OrtPrepackedWeightsContainer`."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from weakref import ref

from pyort.base.fork import fork_safe_lock
from pyort.memory.allocators import CpuAllocator, Reserving
from pyort.memory.element_types import Array


class SharedWeights:
    """Weights are found by their content and layout, so any models may meet here. It keeps none of them alive.

    It has an allocator of its own, since a weight outlives the session that brought it.
    """

    def __init__(self) -> None:
        self.allocator = Reserving(CpuAllocator())
        # This is not a WeakValueDictionary, whose callbacks would swallow a Ctrl-C.
        self._arrays: dict[Hashable, ref[Array]] = {}
        self._size_after_sweep = 0
        # A session holds this while it fills its part, so that another doesn't pack the same weights.
        self.lock = fork_safe_lock()

    def find(self, key: Hashable) -> Array | None:
        reference = self._arrays.get(key)
        return None if reference is None else reference()

    def add(self, arrays: Mapping[Hashable, Array]) -> None:
        """Remembers the arrays weakly, and from time to time sweeps out the entries of those that have died."""
        if len(self._arrays) > 2 * self._size_after_sweep:
            self._arrays = {key: reference for key, reference in self._arrays.items() if reference() is not None}
            self._size_after_sweep = len(self._arrays)
        self._arrays.update({key: ref(array) for key, array in arrays.items()})


# This serves the initializers that callers add to sessions which have no container.
process_weights = SharedWeights()
