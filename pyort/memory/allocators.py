"""Allocators are the one source of tensors, workspaces and weights, for C and Python alike."""

from __future__ import annotations

import mmap
import weakref
from bisect import bisect_right
from collections.abc import Callable
from math import lcm, prod
from typing import Any, NamedTuple

import numpy as np

from pyort.base.addresses import BYTE_POINTER, address_of, address_of_pointer, c_function, ffi
from pyort.base.errors import Fail, InvalidArgument
from pyort.base.finalizers import finalizer
from pyort.base.fork import fork_safe_lock
from pyort.base.interrupts import pass_on_interrupt
from pyort.base.snapshots import advise
from pyort.memory._arrays import data_address
from pyort.memory.devices import CPU_MEMORY, MemoryInfo
from pyort.memory.element_types import STRING, Array, DType

KERNEL_ALIGNMENT = 64
MAX_ALLOCATION = 1 << 46
_HUGE_PAGE = 2 << 20
_LEAST_MAPPED_RESERVE = 32 << 10
_heap_block = ffi.new_allocator(should_clear_after_alloc=False)
_BYTES = ffi.typeof("char[]")
_aligned_alloc = c_function("aligned_alloc", "uintptr_t(*)(size_t, size_t)")
_free = c_function("free", "void(*)(uintptr_t)")
_C_HEAP = object()  # It stands as the owner of a block that `_free` must end.


class Allocator:
    """The base class of allocators. A subclass needs to give only `allocate` and `free`."""

    def __init__(self, info: MemoryInfo) -> None:
        self.info = info

    def allocate(self, size: int) -> int:
        """Returns the address of `size` new bytes, or 0 for size 0. It raises `Fail` if there is no memory."""
        raise NotImplementedError

    def free(self, address: int) -> None:
        raise NotImplementedError

    def reserve(self, size: int) -> int:
        """Allocates a block that will live long. It is not pooled, and freeing gives it to the system."""
        return self.allocate(size)

    def shrink(self) -> None:
        """Gives the memory that is kept for later back to the system."""

    def discard(self, block: int, start: int, end: int) -> None:
        """Hints that the addresses `start` to `end` of a block hold nothing of value."""

    def statistics(self) -> dict[str, int]:
        """Returns the figures of `AllocatorGetStats`, or none if this allocator doesn't keep them."""
        return {}

    def locate(self, address: int) -> Allocation | None:
        """Finds the live block that `address` lies in, if it is this allocator's and the allocator keeps count."""
        return None

    def lease(self, size: int, lasting: bool = False) -> tuple[Any, int]:
        """Returns a pointer that owns `size` new bytes, and its address.

        The size must be above 0. The pointer keeps this allocator alive. A `lasting` block is obtained as by `reserve`.
        """
        address = self.reserve(size) if lasting else self.allocate(size)
        return _owning_pointer(address, self.free), address

    def result(self, shape: tuple[int, ...], dtype: DType) -> Array:
        """Works like `empty`, for what a run computes. Small results that the caller collects may share a block."""
        return self.empty(shape, dtype)

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array:
        """Makes an array that keeps this allocator alive, and gives its memory back when its last view is gone."""
        size = prod(shape) * dtype.itemsize
        if size == 0:
            return np.empty(shape, dtype)
        if dtype is STRING:
            return np.full(shape, "", STRING)
        return np.ndarray(shape, dtype, ffi.buffer(self.lease(size)[0], size))

    def empty_with_address(self, shape: tuple[int, ...], dtype: DType) -> tuple[Array, int]:
        """Works like `empty`, and also returns the address, which is 0 for strings and for empty arrays."""
        array = self.empty(shape, dtype)
        return array, 0 if dtype is STRING else data_address(array)

    def copy_of(self, array: Array) -> Array:
        copy = self.empty(array.shape, array.dtype)
        copy[...] = array
        return copy


def owning_array(address: int, size: int, shape: tuple[int, ...], dtype: DType, free: Callable[[int], None]) -> Array:
    """Makes an array over existing memory. When its last view is gone, `free` is called with the address."""
    return np.ndarray(shape, dtype, ffi.buffer(_owning_pointer(address, free), size))


def _owning_pointer(address: int, free: Callable[[int], None]) -> Any:
    return ffi.gc(ffi.cast(BYTE_POINTER, address), finalizer(free, address))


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


class Block:
    """The record of one allocation. It is made first, so that an interrupt always finds something to undo."""

    __slots__ = ("address", "owner", "room", "size")

    def __init__(self, size: int) -> None:
        self.size = size  # This is the size that was asked for.
        self.address = 0
        self.room = 0  # An arena has set this many bytes aside for the block.
        self.owner: Any = None  # This object holds the block's memory.


class CountingAllocator(Allocator):
    """Keeps statistics and a record of each block. Subclasses give `obtain`.

    Its lock is reentrant, because the garbage collector may call `free` in the middle of `allocate`.
    """

    def __init__(self, info: MemoryInfo) -> None:
        super().__init__(info)
        self._blocks: dict[int, Block] = {}
        self._records_lock = fork_safe_lock()
        self._sorted_addresses: list[int] = []  # This list may be out of date.
        self._in_use = self._max_in_use = self._allocations = self._reserves = self._max_size = 0
        _counting.add(weakref.ref(self, _counting.discard))

    def obtain(self, block: Block, lasting: bool) -> None:
        """Gives the block an owner, whose end frees the memory, and an address; or neither, if there is no memory."""
        raise NotImplementedError

    def allocate(self, size: int, lasting: bool = False) -> int:
        if size == 0:
            return 0
        block = Block(size)
        try:
            self._fill(block, lasting)
        except BaseException:
            self._release(block)
            raise
        return block.address

    def lease(self, size: int, lasting: bool = False) -> tuple[Any, int]:
        block = Block(size)
        # The finalizer also undoes what an exception leaves.
        release = finalizer(self._release, block, is_repeatable=True)
        self._fill(block, lasting)
        return ffi.gc(ffi.cast(BYTE_POINTER, block.address), release), block.address

    def reserve(self, size: int) -> int:
        return self.allocate(size, lasting=True)

    def free(self, address: int) -> None:
        if address:
            block = self._blocks.get(address)
            if block is None:
                raise InvalidArgument(f"address {address:#x} is not from this allocator, or was already freed")
            try:
                self._release(block)
            except BaseException:
                self._release(block)
                raise

    def _fill(self, block: Block, lasting: bool) -> None:
        """Gives the block its memory, or raises if there is none."""
        if 0 < block.size <= MAX_ALLOCATION:
            self._take(block, lasting)
        if not block.address:
            raise Fail(f"out of memory: can't allocate {block.size} bytes of {self.info.name} memory")

    def _take(self, block: Block, lasting: bool) -> None:
        """Tries to obtain the block's memory, and records the block if that succeeds."""
        self.obtain(block, lasting)
        if block.address:
            self._record(block, lasting)

    def _release(self, block: Block) -> None:
        """Frees a block. The call may be repeated, and may be given a block that was never filled."""
        self._forget(block)
        block.owner = None

    # Neither of these calls anything while the records and the counts disagree, so no signal handler runs then.

    def _record(self, block: Block, lasting: bool) -> None:
        """Adds the block to the records and the statistics."""
        size = block.size
        with self._records_lock:
            self._blocks[block.address] = block
            self._allocations += 1
            self._reserves += lasting
            self._in_use += size
            if self._in_use > self._max_in_use:
                self._max_in_use = self._in_use
            if size > self._max_size:
                self._max_size = size

    def _forget(self, block: Block) -> bool:
        """Takes the block out of the records, and tells whether it was in them."""
        address = block.address
        with self._records_lock:
            if address not in self._blocks or self._blocks[address] is not block:
                return False
            del self._blocks[address]
            self._in_use -= block.size
        return True

    def locate(self, address: int) -> Allocation | None:
        found = self._search(address)
        if found is None:
            self._sorted_addresses = sorted(self._blocks)
            found = self._search(address)
        return found

    def _search(self, address: int) -> Allocation | None:
        """Looks the address up among the sorted addresses, which may lack the newest blocks."""
        addresses = self._sorted_addresses
        place = bisect_right(addresses, address)
        start = addresses[place - 1] if place else 0
        block = self._blocks.get(start)
        size = block.size if block else 0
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
    """Small blocks come from the C heap. Large and lasting ones are mapped, so that freeing returns them for good.

    Providers may make and call one, but `obtain` is internal: an allocator of their own subclasses `Allocator`.
    """

    def __init__(self, info: MemoryInfo = CPU_MEMORY) -> None:
        super().__init__(info)
        self._alignment = lcm(KERNEL_ALIGNMENT, info.device.alignment or 1)

    def obtain(self, block: Block, lasting: bool) -> None:
        try:
            if block.size < (_LEAST_MAPPED_RESERVE if lasting else _HUGE_PAGE):
                block.owner = _heap_block(_BYTES, block.size + self._alignment)
                start = address_of_pointer(block.owner)
                block.address = start + -start % self._alignment
            else:
                block.owner, block.address = self._map(block.size)
        except (MemoryError, OSError, OverflowError) as error:
            pass_on_interrupt(error)

    def _map(self, size: int) -> tuple[mmap.mmap, int]:
        """Maps `size` bytes, on huge pages if they fill one, and returns the mapping and the aligned address."""
        alignment = lcm(_HUGE_PAGE if size >= _HUGE_PAGE else mmap.PAGESIZE, self._alignment)
        mapping = mmap.mmap(-1, size + alignment, flags=mmap.MAP_PRIVATE)
        start = address_of(mapping)
        skipped = -start % alignment
        if size >= _HUGE_PAGE:
            advise(mapping, mmap.MADV_HUGEPAGE, skipped, size)
        return mapping, start + skipped

    def discard(self, block: int, start: int, end: int) -> None:
        mapping = self._blocks[block].owner
        first, last = start + -start % mmap.PAGESIZE, end - end % mmap.PAGESIZE
        if isinstance(mapping, mmap.mmap) and first < last:
            advise(mapping, mmap.MADV_DONTNEED, first - address_of(mapping), last - first)


class GuestAllocator(CountingAllocator):
    """Somebody else's allocator, made to keep count and to give the alignment that kernels rely on.

    With `pads`, it asks for room to align from the start, so that the guest sees one call for each block.
    """

    def __init__(self, guest: Allocator, *, pads: bool = False) -> None:
        super().__init__(guest.info)
        self.guest = guest
        device = guest.info.device
        self._alignment = lcm(KERNEL_ALIGNMENT, device.alignment or 1) if device.is_cpu_accessible else 1
        # Otherwise it stays 0 until the guest has given a block that is not aligned.
        self._padding = self._alignment if pads and self._alignment > 1 else 0

    def obtain(self, block: Block, lasting: bool) -> None:
        padding = self._padding
        block.owner = start = (self.guest.reserve if lasting else self.guest.allocate)(block.size + padding)
        skipped = -start % self._alignment
        if skipped > padding:
            self._padding = self._alignment
            self._release(block)
            self.obtain(block, lasting)
        else:
            block.address = start + skipped

    def _release(self, block: Block) -> None:
        """Only this frees a block, never the end of its record: its user may have given it to the guest directly."""
        self._forget(block)
        start, block.owner = block.owner, None
        if start:
            self.guest.free(start)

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

    def lease(self, size: int, lasting: bool = False) -> tuple[Any, int]:
        return self._allocator.lease(size, lasting=True)

    def statistics(self) -> dict[str, int]:
        return self._allocator.statistics()


class DefaultAllocator(CpuAllocator):
    """What it gives out by address is a block of the C heap, since many programs pass such a block to `free`.

    So only this allocator's own `free` ends one: the record of a block that the caller has freed is merely forgotten.
    """

    def allocate(self, size: int, lasting: bool = False) -> int:
        block = Block(size)
        if 0 < size <= MAX_ALLOCATION:
            block.address, block.owner = _aligned_alloc(KERNEL_ALIGNMENT, size + -size % KERNEL_ALIGNMENT), _C_HEAP
        if not block.address:
            return super().allocate(size, lasting)
        if stale := self._blocks.get(block.address):
            self._forget(stale)
        self._record(block, lasting)
        return block.address

    def free(self, address: int) -> None:
        block = self._blocks.get(address)
        if block is None or block.owner is not _C_HEAP:
            super().free(address)
        elif self._forget(block):
            _free(address)


default_allocator = DefaultAllocator()
