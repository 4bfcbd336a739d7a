"""An allocator that keeps freed memory for the next request."""

from __future__ import annotations

from math import prod
from sys import getrefcount

import numpy as np

from pyort.memory.allocators import Allocation, Allocator, CountingAllocator, owning_array
from pyort.memory.devices import ARENA_ALLOCATOR
from pyort.memory.element_types import STRING, Array, DType
from pyort.memory.regions import UNIT, ArenaConfig, Regions

_LARGEST_RECYCLED = 64 << 10
_MOST_RECYCLED = 16


def _references_with_one_view() -> int:
    """Measured as `Arena.empty_with_address` counts, since interpreters differ in what they borrow."""
    for entry in [(np.empty(1), 0)]:
        view = entry[0].view()
        count = getrefcount(entry[0])
    del view
    return count


_ONE_VIEW = _references_with_one_view()


class Arena(Allocator):
    """Arrays refer to the regions and not to this object, so its end tells that the last user is gone.

    Making an array costs more than a small model's arithmetic. So the latest small arrays are kept, and callers get
    views of them; an array that has no view left is handed out again. Every other operation first frees those, which
    keeps the statistics exact.
    """

    def __init__(self, backing: Allocator, config: ArenaConfig | None = None) -> None:
        super().__init__(backing.info)
        self._recycled: dict[tuple[tuple[int, ...], DType], list[tuple[Array, int]]] = {}
        self._reuses = 0
        self.regions = Regions(backing, config or ArenaConfig())
        if isinstance(backing, CountingAllocator):
            backing.hide()

    def __del__(self) -> None:
        self._recycled = {}
        self.regions.close()

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array:
        for entry in self._recycled.get((shape, dtype), ()):
            view = entry[0].view()  # before counting, so that two threads can't both find it unused
            if getrefcount(entry[0]) == _ONE_VIEW:
                self._reuses += 1
                return view
        return self._new_array(shape, dtype)[0]

    def empty_with_address(self, shape: tuple[int, ...], dtype: DType) -> tuple[Array, int]:
        for entry in self._recycled.get((shape, dtype), ()):  # as in `empty`, which can't afford a call
            view = entry[0].view()
            if getrefcount(entry[0]) == _ONE_VIEW:
                self._reuses += 1
                return view, entry[1]
        return self._new_array(shape, dtype)

    def _new_array(self, shape: tuple[int, ...], dtype: DType) -> tuple[Array, int]:
        size = prod(shape) * dtype.itemsize
        if size == 0 or dtype is STRING:
            return super().empty_with_address(shape, dtype)
        address = self.allocate(size)
        array = owning_array(address, size, shape, dtype, self.regions.free)
        if size > _LARGEST_RECYCLED:
            return array, address
        view = array.view()
        self._recycled.setdefault((shape, dtype), []).append((array, address))
        return view, address

    def _free_unused(self) -> None:
        """Dropping an array frees it, at once or when its last view is gone."""
        if self._recycled:
            used = [
                (key, entry)
                for key, entries in list(self._recycled.items())
                for entry in entries
                if getrefcount(entry[0]) >= _ONE_VIEW
            ]
            kept: dict[tuple[tuple[int, ...], DType], list[tuple[Array, int]]] = {}
            for key, entry in used[1 - _MOST_RECYCLED :]:
                kept.setdefault(key, []).append(entry)
            self._recycled = kept

    def allocate(self, size: int) -> int:
        self._free_unused()
        return self.regions.allocate(size)

    def reserve(self, size: int) -> int:
        self._free_unused()
        return self.regions.reserve(size)

    def free(self, address: int) -> None:
        self.regions.free(address)

    def shrink(self) -> None:
        self._free_unused()
        self.regions.shrink()

    def locate(self, address: int) -> Allocation | None:
        return self.regions.locate(address)

    def statistics(self) -> dict[str, int]:
        self._free_unused()
        figures = self.regions.statistics()
        figures["NumAllocs"] += self._reuses
        return figures


def pooled_if_asked(allocator: Allocator, config: ArenaConfig | None = None) -> Allocator:
    """Puts an arena in front if the memory info asks for one, unless that would lose the device's alignment."""
    info = allocator.info
    if info.allocator_type != ARENA_ALLOCATOR or UNIT % (info.device.alignment or 1):
        return allocator
    return Arena(allocator, config)
