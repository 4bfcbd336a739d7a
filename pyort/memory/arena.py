"""An arena is an allocator that keeps freed memory for the next request."""

from __future__ import annotations

from collections import Counter
from math import prod
from sys import getrefcount
from typing import Any

import numpy as np

from pyort.base.finalizers import finalizer
from pyort.memory.allocators import KERNEL_ALIGNMENT, Allocation, Allocator, CountingAllocator
from pyort.memory.devices import ARENA_ALLOCATOR
from pyort.memory.element_types import STRING, UINT8, Array, DType
from pyort.memory.regions import UNIT, ArenaConfig, Regions

_LARGEST_RECYCLED = 1 << 20  # From this size on, filling an array costs far more than making it.
_MOST_RECYCLED = 16
# Results of up to `_LARGEST_BATCHED` bytes come in batches once the caller holds `_LEAST_COLLECTED` of about one size.
# After `_BATCHES_IN_A_ROW`, single arrays are tried again, which shows whether they are still being kept.
_LARGEST_BATCHED, _LEAST_COLLECTED, _BATCHES_IN_A_ROW = 16 << 10, 4, 32
_LEAST_BATCH_BYTES, _LEAST_BATCH_COUNT = 4096, 16

_Kind = tuple[tuple[int, ...], DType]


def _references_with_one_view() -> int:
    """Measures the reference count of a kept array that has one view.

    It counts as `Arena.empty_with_address` does, since interpreters differ in what they borrow.
    """
    for entry in [(np.empty(1), 0)]:
        view = entry[0].view()
        count = getrefcount(entry[0])
    del view
    return count


_ONE_VIEW = _references_with_one_view()


def _room_for(size: int) -> int:
    """The place that a result takes in a batch. Results of many shapes share a power of two."""
    return 1 << (size - 1).bit_length() if size > KERNEL_ALIGNMENT else KERNEL_ALIGNMENT


class Arena(Allocator):
    """Arrays refer to the regions and not to this object, so its end tells that the last user is gone.

    Making an array costs more than a small model's arithmetic. So the latest small arrays are kept, and callers get
    views of them; an array that has no view left is handed out again. Every other operation first frees those, which
    keeps the statistics exact. Small results that the caller collects can't be reused, so those are cut from a common
    block instead.
    """

    def __init__(self, backing: Allocator, config: ArenaConfig | None = None) -> None:
        super().__init__(backing.info)
        self._recycled: dict[_Kind, list[tuple[Array, int]]] = {}
        self._batches: dict[int, list[tuple[Any, int]]] = {}  # By room, these are the blocks and offsets not yet used.
        self._batches_due: dict[int, int] = {}
        self._reuses = 0
        self.regions = Regions(backing, config or ArenaConfig())
        if isinstance(backing, CountingAllocator):
            backing.hide()
        self._closing = finalizer(self.regions.close, is_repeatable=True)

    def result(self, shape: tuple[int, ...], dtype: DType) -> Array:
        """Reuses a kept array that has no view left, or else takes one from a batch, or else allocates."""
        for entry in self._recycled.get((shape, dtype), ()):
            # The view is made before counting, so that two threads can't both find the array unused.
            view = entry[0].view()
            if getrefcount(entry[0]) == _ONE_VIEW:
                self._reuses += 1
                return view
        size = prod(shape) * dtype.itemsize
        room = _room_for(size)
        if room not in self._batches_due or not size or dtype is STRING:
            return self._new_array(shape, dtype)[0]
        try:
            memory, offset = self._batches[room].pop()
        except (KeyError, IndexError):
            if not self._batches_due.get(room):
                return self._new_array(shape, dtype)[0]
            memory, offset = self._new_batch(room)
        return np.ndarray(shape, dtype, memory, offset)

    def _new_batch(self, room: int) -> tuple[Any, int]:
        """Cuts a block into places of one size, returns the first, and keeps the others for later."""
        size = max(_LEAST_BATCH_BYTES, _LEAST_BATCH_COUNT * room)
        memory = self.regions.empty((size,), UINT8).base
        self._batches[room] = [(memory, offset) for offset in range(room, size, room)]
        self._batches_due[room] = self._batches_due.get(room, 1) - 1
        return memory, 0

    def empty_with_address(self, shape: tuple[int, ...], dtype: DType) -> tuple[Array, int]:
        # This repeats the loop of `result`, which can't afford a call.
        for entry in self._recycled.get((shape, dtype), ()):
            view = entry[0].view()
            if getrefcount(entry[0]) == _ONE_VIEW:
                self._reuses += 1
                return view, entry[1]
        return self._new_array(shape, dtype)

    def _new_array(self, shape: tuple[int, ...], dtype: DType) -> tuple[Array, int]:
        """Allocates from the regions. A small array is kept for reuse, and the caller gets a view of it."""
        size = prod(shape) * dtype.itemsize
        if size == 0 or dtype is STRING:
            return super().empty_with_address(shape, dtype)
        self._free_unused()
        array, address = self.regions.empty_with_address(shape, dtype)
        if size > _LARGEST_RECYCLED:
            return array, address
        view = array.view()
        self._recycled.setdefault((shape, dtype), []).append((array, address))
        return view, address

    def _free_unused(self) -> None:
        """Drops the kept arrays that have no view, and the oldest of the others.

        Dropping an array frees it, at once or when its last view is gone.
        """
        if self._recycled:
            used = [
                (key, entry)
                for key, entries in list(self._recycled.items())
                for entry in entries
                if getrefcount(entry[0]) >= _ONE_VIEW
            ]
            kept: dict[_Kind, list[tuple[Array, int]]] = {}
            for key, entry in used[1 - _MOST_RECYCLED :]:
                kept.setdefault(key, []).append(entry)
            if len(used) >= _MOST_RECYCLED:
                self._start_batches(kept)
            self._recycled = kept

    def _start_batches(self, held: dict[_Kind, list[tuple[Array, int]]]) -> None:
        """Has the sizes of results that the caller collects come in batches, and takes them out of `held`."""
        rooms = {kind: _room_for(entries[0][0].nbytes) for kind, entries in held.items()}
        counts = Counter(rooms[kind] for kind, entries in held.items() for _ in entries)
        for kind, room in rooms.items():
            if counts[room] >= _LEAST_COLLECTED and room <= _LARGEST_BATCHED:
                self._batches_due[room] = _BATCHES_IN_A_ROW
                del held[kind]

    def _end_batches(self) -> None:
        self._batches, self._batches_due = {}, {}

    def lease(self, size: int, lasting: bool = False) -> tuple[Any, int]:
        self._free_unused()
        return self.regions.lease(size, lasting)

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
        self._end_batches()
        self.regions.shrink()

    def locate(self, address: int) -> Allocation | None:
        return self.regions.locate(address)

    def statistics(self) -> dict[str, int]:
        self._free_unused()
        self._end_batches()
        figures = self.regions.statistics()
        figures["NumAllocs"] += self._reuses
        return figures


def pooled_if_asked(allocator: Allocator, config: ArenaConfig | None = None) -> Allocator:
    """Puts an arena in front if the memory info asks for one, unless that would lose the device's alignment."""
    info = allocator.info
    if info.allocator_type != ARENA_ALLOCATOR or UNIT % (info.device.alignment or 1):
        return allocator
    return Arena(allocator, config)
