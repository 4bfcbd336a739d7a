"""Allocators: the one source of tensors, workspaces and weights, for C and Python alike."""

from __future__ import annotations

import contextlib
import mmap
import weakref
from bisect import bisect_right
from collections.abc import Callable
from math import lcm, prod
from typing import Any, NamedTuple

import numpy as np

from pyort.base.addresses import BYTE_POINTER, address_of, address_of_pointer, ffi
from pyort.base.errors import Fail, InvalidArgument
from pyort.memory.devices import CPU_MEMORY, MemoryInfo
from pyort.memory.element_types import STRING, Array, DType

KERNEL_ALIGNMENT = 64
MAX_ALLOCATION = 1 << 46
_HUGE_PAGE = 2 << 20
_LEAST_MAPPED_RESERVE = 32 << 10
_heap_block = ffi.new_allocator(should_clear_after_alloc=False)
_BYTES = ffi.typeof("char[]")


class Allocator:
    """Subclasses give `allocate` and `free`."""

    def __init__(self, info: MemoryInfo) -> None:
        self.info = info

    def allocate(self, size: int) -> int:
        """The address of `size` new bytes; 0 for size 0. Raises `Fail` if there is no memory."""
        raise NotImplementedError

    def free(self, address: int) -> None:
        raise NotImplementedError

    def reserve(self, size: int) -> int:
        """Like `allocate`, for a block that will live long: it is not pooled, and freeing gives it to the system."""
        return self.allocate(size)

    def shrink(self) -> None:
        """Gives the memory that is kept for later back to the system."""

    def discard(self, block: int, start: int, end: int) -> None:
        """Hints that the addresses `start` to `end` of a block hold nothing of value."""

    def statistics(self) -> dict[str, int]:
        """The figures of `AllocatorGetStats`; empty if this allocator keeps none."""
        return {}

    def locate(self, address: int) -> Allocation | None:
        """The live block that `address` lies in, if it is this allocator's and the allocator keeps count."""
        return None

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array:
        """An array that keeps this allocator alive, and gives its memory back when its last view is gone."""
        return self.empty_with_address(shape, dtype)[0]

    def empty_with_address(self, shape: tuple[int, ...], dtype: DType) -> tuple[Array, int]:
        size = prod(shape) * dtype.itemsize
        if size == 0:
            return np.empty(shape, dtype), 0
        if dtype is STRING:
            return np.full(shape, "", STRING), 0
        address = self.allocate(size)
        return owning_array(address, size, shape, dtype, self.free), address

    def copy_of(self, array: Array) -> Array:
        copy = self.empty(array.shape, array.dtype)
        copy[...] = array
        return copy


def owning_array(address: int, size: int, shape: tuple[int, ...], dtype: DType, free: Callable[[int], None]) -> Array:
    pointer = ffi.gc(ffi.cast(BYTE_POINTER, address), lambda _: free(address))
    return np.ndarray(shape, dtype, ffi.buffer(pointer, size))


class Allocation(NamedTuple):
    """A live block, and where in it an address lies."""

    info: MemoryInfo
    address: int
    size: int
    offset: int


_counting: set[weakref.ref[CountingAllocator]] = set()


def find_allocation(address: int) -> Allocation | None:
    """Traces any address to its block. The records are kept apart, so a block has no header."""
    for reference in list(_counting):
        allocator = reference()
        if allocator and (allocation := allocator.locate(address)):
            return allocation
    return None


class CountingAllocator(Allocator):
    """Keeps statistics and a record of each block. Subclasses give `obtain` and `release`.

    It takes no lock, because the garbage collector may call `free` in the middle of `allocate`.
    """

    def __init__(self, info: MemoryInfo) -> None:
        super().__init__(info)
        self._sizes: dict[int, int] = {}
        self._sorted_addresses: list[int] = []  # may be out of date
        self._in_use = self._max_in_use = self._allocations = self._reserves = self._max_size = 0
        _counting.add(weakref.ref(self, _counting.discard))

    def obtain(self, size: int, lasting: bool) -> int:
        """The address of `size` bytes, which is more than 0; or 0 if there is no memory."""
        raise NotImplementedError

    def release(self, address: int) -> None:
        raise NotImplementedError

    def allocate(self, size: int, lasting: bool = False) -> int:
        if size == 0:
            return 0
        address = self.obtain(size, lasting) if 0 < size <= MAX_ALLOCATION else 0
        if not address:
            raise Fail(f"out of memory: can't allocate {size} bytes of {self.info.name} memory")
        self._sizes[address] = size
        self._allocations += 1
        self._reserves += lasting
        self._in_use += size
        if self._in_use > self._max_in_use:
            self._max_in_use = self._in_use
        if size > self._max_size:
            self._max_size = size
        return address

    def reserve(self, size: int) -> int:
        return self.allocate(size, lasting=True)

    def free(self, address: int) -> None:
        if address:
            size = self._sizes.pop(address, 0)
            if not size:
                raise InvalidArgument(f"address {address:#x} is not from this allocator, or was already freed")
            self._in_use -= size
            self.release(address)

    def locate(self, address: int) -> Allocation | None:
        found = self._search(address)
        if found is None:
            self._sorted_addresses = sorted(self._sizes)
            found = self._search(address)
        return found

    def _search(self, address: int) -> Allocation | None:
        addresses = self._sorted_addresses
        place = bisect_right(addresses, address)
        start = addresses[place - 1] if place else 0
        size = self._sizes.get(start, 0)
        return Allocation(self.info, start, size, address - start) if start <= address < start + size else None

    def statistics(self) -> dict[str, int]:
        return {
            "Limit": -1,
            "InUse": self._in_use,
            "RequestedInUse": self._in_use,
            "TotalAllocated": self._in_use,
            "MaxInUse": self._max_in_use,
            "NumAllocs": self._allocations,
            "NumReserves": self._reserves,
            "NumArenaExtensions": 0,
            "NumArenaShrinkages": 0,
            "MaxAllocSize": self._max_size,
        }

    def hide(self) -> None:
        """Leaves this allocator out of `find_allocation`, because its blocks are only another's raw material."""
        _counting.discard(weakref.ref(self))


class CpuAllocator(CountingAllocator):
    """Small blocks come from the C heap. Large and lasting ones are mapped, so that freeing returns them for good."""

    def __init__(self, info: MemoryInfo = CPU_MEMORY) -> None:
        super().__init__(info)
        self._alignment = lcm(KERNEL_ALIGNMENT, info.device.alignment or 1)
        self._owners: dict[int, Any] = {}

    def obtain(self, size: int, lasting: bool) -> int:
        try:
            if size < (_LEAST_MAPPED_RESERVE if lasting else _HUGE_PAGE):
                owner = _heap_block(_BYTES, size + self._alignment)
                start = address_of_pointer(owner)
                address = start + -start % self._alignment
            else:
                owner, address = self._map(size)
        except (MemoryError, OSError, OverflowError):
            return 0
        self._owners[address] = owner
        return address

    def _map(self, size: int) -> tuple[mmap.mmap, int]:
        alignment = lcm(_HUGE_PAGE if size >= _HUGE_PAGE else mmap.PAGESIZE, self._alignment)
        mapping = mmap.mmap(-1, size + alignment, flags=mmap.MAP_PRIVATE)
        start = address_of(mapping)
        skipped = -start % alignment
        if size >= _HUGE_PAGE:
            with contextlib.suppress(OSError):  # a kernel without huge pages
                mapping.madvise(mmap.MADV_HUGEPAGE, skipped, size)
        return mapping, start + skipped

    def release(self, address: int) -> None:
        del self._owners[address]

    def discard(self, block: int, start: int, end: int) -> None:
        mapping = self._owners[block]
        first, last = start + -start % mmap.PAGESIZE, end - end % mmap.PAGESIZE
        if isinstance(mapping, mmap.mmap) and first < last:
            with contextlib.suppress(OSError):  # locked pages
                mapping.madvise(mmap.MADV_DONTNEED, first - address_of(mapping), last - first)


class GuestAllocator(CountingAllocator):
    """Somebody else's allocator, made to keep count and to give the alignment that kernels rely on."""

    def __init__(self, guest: Allocator) -> None:
        super().__init__(guest.info)
        self.guest = guest
        device = guest.info.device
        self._alignment = lcm(KERNEL_ALIGNMENT, device.alignment or 1) if device.is_cpu_accessible else 1
        self._padding = 0  # until the guest has given a block that is not aligned
        self._starts: dict[int, int] = {}

    def obtain(self, size: int, lasting: bool) -> int:
        padding = self._padding
        start = (self.guest.reserve if lasting else self.guest.allocate)(size + padding)
        skipped = -start % self._alignment
        if skipped > padding:
            self._padding = self._alignment
            self.guest.free(start)
            return self.obtain(size, lasting)
        self._starts[start + skipped] = start
        return start + skipped

    def release(self, address: int) -> None:
        self.guest.free(self._starts.pop(address))

    def shrink(self) -> None:
        self.guest.shrink()

    def statistics(self) -> dict[str, int]:
        return self.guest.statistics() or super().statistics()


class Reserving(Allocator):
    """Makes every allocation a lasting one. Weights come through this, so that they never pin an arena's regions."""

    def __init__(self, allocator: Allocator) -> None:
        super().__init__(allocator.info)
        self._allocator = allocator

    def allocate(self, size: int) -> int:
        return self._allocator.reserve(size)

    def free(self, address: int) -> None:
        self._allocator.free(address)

    def statistics(self) -> dict[str, int]:
        return self._allocator.statistics()


default_allocator = CpuAllocator()
