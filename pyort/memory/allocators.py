"""Allocators: the one source of tensors, workspaces and weights, for C and Python alike."""

from __future__ import annotations

import contextlib
import mmap
from math import prod
from typing import Any

import numpy as np

from pyort.base.addresses import BYTE_POINTER, address_of, address_of_pointer, ffi
from pyort.base.errors import Fail, InvalidArgument
from pyort.memory.devices import CPU_MEMORY, MemoryInfo
from pyort.memory.element_types import STRING, Array, DType

KERNEL_ALIGNMENT = 64
MAX_ALLOCATION = 1 << 46
_HUGE_PAGE = 2 << 20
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

    def statistics(self) -> dict[str, int]:
        """The figures of `AllocatorGetStats`; empty if this allocator keeps none."""
        return {}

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
        pointer = ffi.gc(ffi.cast(BYTE_POINTER, address), lambda _: self.free(address))
        return np.ndarray(shape, dtype, ffi.buffer(pointer, size)), address

    def copy_of(self, array: Array) -> Array:
        copy = self.empty(array.shape, array.dtype)
        copy[...] = array
        return copy


class CpuAllocator(Allocator):
    """Small blocks come from the C heap. Large ones are mapped, so that freeing returns them to the system.

    It takes no lock, because the garbage collector may call `free` in the middle of `allocate`.
    """

    def __init__(self, info: MemoryInfo = CPU_MEMORY) -> None:
        super().__init__(info)
        self._alignment = max(KERNEL_ALIGNMENT, info.device.alignment)
        self._blocks: dict[int, tuple[Any, int]] = {}
        self._in_use = self._max_in_use = self._allocations = self._max_size = 0

    def allocate(self, size: int) -> int:
        if size == 0:
            return 0
        try:
            owner, address = self._obtain(size)
        except (MemoryError, OSError):
            raise Fail(f"out of memory: can't allocate {size} bytes") from None
        self._blocks[address] = (owner, size)
        self._allocations += 1
        self._in_use += size
        if self._in_use > self._max_in_use:
            self._max_in_use = self._in_use
        if size > self._max_size:
            self._max_size = size
        return address

    def _obtain(self, size: int) -> tuple[Any, int]:
        if not 0 < size <= MAX_ALLOCATION:
            raise MemoryError
        if size < _HUGE_PAGE:
            block = _heap_block(_BYTES, size + self._alignment)
            start = address_of_pointer(block)
            return block, start + -start % self._alignment
        alignment = max(_HUGE_PAGE, self._alignment)
        mapping = mmap.mmap(-1, size + alignment, flags=mmap.MAP_PRIVATE)
        start = address_of(mapping)
        skipped = -start % alignment
        with contextlib.suppress(OSError):  # a kernel without huge pages
            mapping.madvise(mmap.MADV_HUGEPAGE, skipped, size)
        return mapping, start + skipped

    def free(self, address: int) -> None:
        if address:
            block = self._blocks.pop(address, None)
            if block is None:
                raise InvalidArgument(f"address {address:#x} is not from this allocator, or was already freed")
            self._in_use -= block[1]

    def statistics(self) -> dict[str, int]:
        return {
            "Limit": -1,
            "InUse": self._in_use,
            "TotalAllocated": self._in_use,
            "MaxInUse": self._max_in_use,
            "NumAllocs": self._allocations,
            "NumReserves": 0,
            "NumArenaExtensions": 0,
            "NumArenaShrinkages": 0,
            "MaxAllocSize": self._max_size,
        }


default_allocator = CpuAllocator()
