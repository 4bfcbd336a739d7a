"""The object behind `OrtPrepackedWeightsContainer`: one copy of each weight, for any number of sessions."""

from __future__ import annotations

from collections.abc import Hashable
from weakref import WeakValueDictionary

from pyort.base.fork import ForkSafeLock
from pyort.memory.allocators import CpuAllocator, Reserving
from pyort.memory.element_types import Array


class SharedWeights:
    """Weights are found by their content and layout, so any models may meet here. It keeps none of them alive.

    It has an allocator of its own, since a weight outlives the session that brought it.
    """

    def __init__(self) -> None:
        self.allocator = Reserving(CpuAllocator())
        self.arrays: WeakValueDictionary[Hashable, Array] = WeakValueDictionary()
        self.lock = ForkSafeLock()  # held while a session fills its part, so that another doesn't pack the same


# For the initializers that callers add to sessions which have no container.
process_weights = SharedWeights()
