"""An arena is an allocator that keeps freed memory for the next request."""

from __future__ import annotations

from typing import Any

from pyort.base.finalizers import finalizer
from pyort.memory._arrays import Recycler
from pyort.memory.allocators import Allocation, Allocator, CountingAllocator
from pyort.memory.devices import ARENA_ALLOCATOR
from pyort.memory.regions import UNIT, ArenaConfig, Regions


class Arena(Allocator):
    """Arrays refer to the regions and not to this object, so its end tells that the last user is gone.

    Arrays come through a recycler, which keeps the blocks of small ones. Every other operation first frees those, which
    keeps the statistics exact.
    """

    def __init__(self, backing: Allocator, config: ArenaConfig | None = None) -> None:
        super().__init__(backing.info)
        self.regions = Regions(backing, config or ArenaConfig())
        self._recycler = Recycler(self.regions.empty, bool(self.regions.config.max_mem))
        # With the native methods in place of the class's, a run gets its results without running any Python.
        self.empty, self.result = self._recycler.empty, self._recycler.result  # type: ignore[method-assign, assignment]
        if isinstance(backing, CountingAllocator):
            backing.hide()
        self._closing = finalizer(self.regions.close, is_repeatable=True)

    def lease(self, size: int, lasting: bool = False) -> tuple[Any, int]:
        self._recycler.drop_idle()
        return self.regions.lease(size, lasting)

    def allocate(self, size: int) -> int:
        self._recycler.drop_idle()
        return self.regions.allocate(size)

    def reserve(self, size: int) -> int:
        self._recycler.drop_idle()
        return self.regions.reserve(size)

    def free(self, address: int) -> None:
        self.regions.free(address)

    def shrink(self) -> None:
        self._recycler.drop_all()
        self.regions.shrink()

    def locate(self, address: int) -> Allocation | None:
        return self.regions.locate(address)

    def statistics(self) -> dict[str, int]:
        self._recycler.drop_all()
        figures = self.regions.statistics()
        figures["NumAllocs"] += self._recycler.reuses()
        return figures


def pooled_if_asked(allocator: Allocator, config: ArenaConfig | None = None) -> Allocator:
    """Puts an arena in front if the memory info asks for one, unless that would lose the device's alignment."""
    info = allocator.info
    if info.allocator_type != ARENA_ALLOCATOR or UNIT % (info.device.alignment or 1):
        return allocator
    return Arena(allocator, config)
