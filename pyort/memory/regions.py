"""The bookkeeping of an arena: large regions from another allocator, cut into chunks by best fit."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Callable
from typing import NamedTuple

from pyort.base.errors import Fail, InvalidArgument
from pyort.base.fork import fork_barrier
from pyort.memory.allocators import Allocator, CountingAllocator

UNIT = 256
NEXT_POWER_OF_TWO, SAME_AS_REQUESTED = 0, 1

# An empty region goes back to the system after this many runs, or this many allocations, that did without it.
# Each time that proves too early, the wait doubles.
IDLE_RUNS, IDLE_ALLOCATIONS = 4, 1024
_LONGEST_WAIT = 64 * IDLE_ALLOCATIONS
_SMALL_REGION = 2 << 20  # keeping one of these is cheaper than asking for it again
_WIDEST_MISFIT = 8

# One lock for all arenas, which a fork waits for: a child never inherits a free list that is half changed.
_lock = fork_barrier


class ArenaConfig(NamedTuple):
    """The settings of an `OrtArenaCfg`, with their defaults."""

    max_mem: int = 0  # no limit
    arena_extend_strategy: int = NEXT_POWER_OF_TWO
    initial_chunk_size_bytes: int = 1 << 20
    max_dead_bytes_per_chunk: int = 128 << 20
    initial_growth_chunk_size_bytes: int = 2 << 20
    max_power_of_two_extend_bytes: int = 1 << 30


def arena_config(settings: dict[str, int]) -> ArenaConfig:
    """A value of -1 stands for the default."""
    given = {key: value for key, value in settings.items() if value != -1 or key not in ArenaConfig._fields}
    for key, value in given.items():
        if key not in ArenaConfig._fields:
            raise InvalidArgument(f"Invalid key found: {key} (an arena has: {', '.join(ArenaConfig._fields)})")
        least = 1 if key.startswith(("initial_", "max_power_")) else 0
        if value < least:
            raise InvalidArgument(f"the arena setting {key} is {value}; give at least {least}, or -1 for the default")
    config = ArenaConfig(**given)
    if config.arena_extend_strategy > SAME_AS_REQUESTED:
        raise InvalidArgument(
            f"arena_extend_strategy is 0 (powers of two) or 1 (as requested), not {config.arena_extend_strategy}"
        )
    return config


class Region:
    """`least` is the smallest request that it serves, so that small blocks never pin what one huge block needed."""

    __slots__ = ("end", "least", "start")

    def __init__(self, start: int, size: int, least: int) -> None:
        self.start = start
        self.end = start + size
        self.least = least


def _in_units(size: int) -> int:
    return size + -size % UNIT


class Regions(CountingAllocator):
    def __init__(self, backing: Allocator, config: ArenaConfig) -> None:
        super().__init__(backing.info)
        self.config = config
        self.idle: dict[Region, int] = {}  # the large empty regions, and since when they are
        self._backing = backing
        self._chunks: dict[int, tuple[int, Region | None]] = {}  # those in use; a reserved block has no region
        self._free: list[tuple[int, int]] = []  # sizes and addresses, sorted
        self._free_at: dict[int, tuple[int, Region]] = {}
        self._free_until: dict[int, int] = {}
        self._next_size = _in_units(config.initial_chunk_size_bytes)
        self._total = self._used = self._max_used = self._max_chunk = self._extensions = self._shrinkages = 0
        self._clock = self._last_expired_size = 0
        self._wait = IDLE_ALLOCATIONS
        self._closed = False
        # The garbage collector may free a block, or run a finalizer that allocates, in the middle of a change.
        self._changing = False
        self._postponed: list[tuple[Callable[..., None], tuple[int, ...]]] = []

    def obtain(self, size: int, lasting: bool) -> int:
        with _lock:
            if self._changing:
                return self._use(self._take_from_backing(size), size, None)
            self._changing = True
            try:
                if lasting:
                    self._make_room(size)
                    return self._use(self._take_from_backing(size), size, None)
                address = self._cut(_in_units(size))
                self._age(1)
                return address
            finally:
                self._finish_change()

    def release(self, address: int) -> None:
        self._change(self._put_back, address)

    def shrink(self) -> None:
        self._change(self._shrink)

    def count_run(self) -> None:
        self._change(self._age, IDLE_ALLOCATIONS // IDLE_RUNS)

    def close(self) -> None:
        """Nothing more will be allocated, so from now on whatever is freed goes back at once."""
        self._closed = True
        self.shrink()

    def _change(self, action: Callable[..., None], *arguments: int) -> None:
        with _lock:
            self._postponed.append((action, arguments))
            if not self._changing:
                self._changing = True
                self._finish_change()

    def _finish_change(self) -> None:
        try:
            while self._postponed:
                action, arguments = self._postponed.pop()
                action(*arguments)
        finally:
            self._changing = False

    def _cut(self, size: int) -> int:
        for place in range(bisect_left(self._free, (size, 0)), len(self._free)):
            address = self._free[place][1]
            if self._free_at[address][1].least <= size:
                break
        else:
            address = self._extend(size)
        room, region = self._unlist(address)
        self.idle.pop(region, None)
        spare = room - size
        if spare and (spare >= size or spare >= self.config.max_dead_bytes_per_chunk):
            self._list(address + size, spare, region)
            room = size
        return self._use(address, room, region)

    def _use(self, address: int, size: int, region: Region | None) -> int:
        self._chunks[address] = (size, region)
        self._used += size
        if self._used > self._max_used:
            self._max_used = self._used
        if size > self._max_chunk:
            self._max_chunk = size
        return address

    def _extend(self, size: int) -> int:
        """The address of a free chunk that fits."""
        config = self.config
        room = self._make_room(size)
        if room < size:  # under a limit, a chunk of an outsize region is better than none
            place = bisect_left(self._free, (size, 0))
            if place < len(self._free):
                return self._free[place][1]
        wanted, ceiling = size, _in_units(config.max_power_of_two_extend_bytes)
        ordinary = config.arena_extend_strategy == NEXT_POWER_OF_TWO and size <= self._next_size
        if ordinary:
            wanted = self._next_size
        elif config.arena_extend_strategy == NEXT_POWER_OF_TWO:
            wanted = max(size, min(self._next_size << ((size - 1) // self._next_size).bit_length(), ceiling))
        wanted = max(size, min(wanted, room - room % UNIT))
        try:
            start = self._take_from_backing(wanted)
        except Fail:
            self._shrink()
            start = self._take_from_backing(wanted := size)
        if ordinary:
            self._next_size = min(2 * self._next_size, ceiling)
        if _SMALL_REGION < wanted <= self._last_expired_size:
            self._wait, self._last_expired_size = min(2 * self._wait, _LONGEST_WAIT), 0
        self._extensions += 1
        least = 0 if ordinary or wanted <= _SMALL_REGION else wanted // _WIDEST_MISFIT
        self._list(start, wanted, Region(start, wanted, least))
        return start

    def _make_room(self, size: int) -> int:
        """What the limit leaves, after giving up empty regions if that is less than `size`."""
        limit = self.config.max_mem or 1 << 63
        if limit - self._total < size:
            self._shrink()
        return limit - self._total

    def _take_from_backing(self, size: int) -> int:
        limit = self.config.max_mem
        if limit and self._total + size > limit:
            raise Fail(
                f"out of memory: the {self.info.name} arena needs {size} more bytes, "
                f"and holds {self._total} of the {limit} that max_mem allows"
            )
        address = self._backing.reserve(size)
        self._total += size
        return address

    def _put_back(self, address: int) -> None:
        size, region = self._chunks.pop(address)
        self._used -= size
        if region is None:
            self._total -= size
            self._backing.free(address)
            return
        if address + size < region.end and address + size in self._free_at:
            size += self._unlist(address + size)[0]
        if address > region.start and address in self._free_until:
            address = self._free_until[address]
            size += self._unlist(address)[0]
        self._list(address, size, region)
        if self._closed:
            self._give_up(address)
        elif size == region.end - region.start > _SMALL_REGION:
            self.idle[region] = self._clock

    def _list(self, address: int, size: int, region: Region) -> None:
        self._free_at[address] = (size, region)
        self._free_until[address + size] = address
        insort(self._free, (size, address))

    def _unlist(self, address: int) -> tuple[int, Region]:
        size, region = self._free_at[address]
        del self._free[bisect_left(self._free, (size, address))], self._free_until[address + size]
        del self._free_at[address]
        return size, region

    def _age(self, ticks: int) -> None:
        self._clock += ticks
        while self.idle:
            region, since = next(iter(self.idle.items()))  # the oldest
            if self._clock - since <= self._wait:
                return
            self._last_expired_size = region.end - region.start
            self._give_up(region.start)

    def _shrink(self) -> None:
        for address in list(self._free_at):
            self._give_up(address)

    def _give_up(self, address: int) -> None:
        """Returns a free chunk's region if that is all there is to it, and otherwise the chunk's pages."""
        size, region = self._free_at[address]
        if size < region.end - region.start:
            self._backing.discard(region.start, address, address + size)
            return
        self._unlist(address)
        self.idle.pop(region, None)
        self._total -= size
        self._shrinkages += 1
        self._next_size = _in_units(self.config.initial_growth_chunk_size_bytes)
        self._backing.free(address)

    def statistics(self) -> dict[str, int]:
        with _lock:
            return super().statistics() | {
                "Limit": self.config.max_mem or -1,
                "InUse": self._used,
                "TotalAllocated": self._total,
                "MaxInUse": self._max_used,
                "NumArenaExtensions": self._extensions,
                "NumArenaShrinkages": self._shrinkages,
                "MaxAllocSize": self._max_chunk,
            }
