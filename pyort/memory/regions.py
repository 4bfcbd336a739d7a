"""Does the bookkeeping of an arena, which cuts large regions from another allocator into chunks by best fit."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from pyort.base.errors import Fail, InvalidArgument
from pyort.base.fork import fork_barrier
from pyort.memory.allocators import Allocator, Block, CountingAllocator

UNIT = 256
NEXT_POWER_OF_TWO, SAME_AS_REQUESTED = 0, 1

# An empty region goes back to the system after this many runs, or this many allocations, that did without it.
# Each time that proves too early, the wait doubles.
IDLE_RUNS, IDLE_ALLOCATIONS = 4, 1024
_LONGEST_WAIT = 64 * IDLE_ALLOCATIONS
_SMALL_REGION = 2 << 20  # Keeping one of these is cheaper than asking for it again.
_WIDEST_MISFIT = 8

# All arenas share one lock, which a fork waits for, so a child never inherits a free list that is half changed.
_lock = fork_barrier


class ArenaConfig(NamedTuple):
    """The settings of an `OrtArenaCfg`, with their defaults."""

    max_mem: int = 0  # A value of 0 means no limit.
    arena_extend_strategy: int = NEXT_POWER_OF_TWO
    initial_chunk_size_bytes: int = 1 << 20
    max_dead_bytes_per_chunk: int = 128 << 20
    initial_growth_chunk_size_bytes: int = 2 << 20
    max_power_of_two_extend_bytes: int = 1 << 30


def arena_config(settings: dict[str, int]) -> ArenaConfig:
    """Checks the settings and makes a config of them. A value of -1 stands for the default."""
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
    """A block from the backing allocator.

    `least` is the smallest request that it serves, so that small blocks never pin what one huge block needed.
    """

    __slots__ = ("end", "least", "pointer", "start")

    def __init__(self, pointer: Any, start: int, size: int, least: int) -> None:
        self.pointer = pointer  # The pointer owns the memory.
        self.start = start
        self.end = start + size
        self.least = least


def _in_units(size: int) -> int:
    """Rounds the size up to a multiple of `UNIT`."""
    return size + -size % UNIT


class Regions(CountingAllocator):
    """A best-fit allocator.

    The regions and the blocks in use are the whole truth, and each enters or leaves it in one step.

    The free lists and the totals follow from those, and are worked out anew if an interrupt has cut a change short.
    """

    def __init__(self, backing: Allocator, config: ArenaConfig) -> None:
        super().__init__(backing.info)
        self.config = config
        self.idle: dict[Region, int] = {}  # This holds the large empty regions, and the time since which each is empty.
        self._backing = backing
        self._regions: dict[int, Region] = {}  # The keys are the regions' starts.
        self._free: list[tuple[int, int]] = []  # The entries are sizes with addresses, in sorted order.
        self._free_at: dict[int, tuple[int, Region]] = {}
        self._free_until: dict[int, int] = {}
        self._next_size = _in_units(config.initial_chunk_size_bytes)
        self._total = self._used = self._max_used = self._max_chunk = self._extensions = self._shrinkages = 0
        self._clock = self._last_expired_size = 0
        self._wait = IDLE_ALLOCATIONS
        self._closed = False
        # The garbage collector may free a block, or run a finalizer that allocates, in the middle of a change.
        self._changing = False
        self._postponed: deque[tuple[Callable[..., None], tuple[Any, ...]]] = deque()
        self._is_torn = False

    def obtain(self, block: Block, lasting: bool) -> None:
        if lasting:
            self._make_room(block.size)
            self._reserve(block)
        else:
            self._cut(block)

    def _take(self, block: Block, lasting: bool) -> None:
        with _lock:
            if self._changing:
                self._reserve(block)
                self._use(block, lasting)
            else:
                self._carry_out(self._hand_out, (block, lasting))

    def _hand_out(self, block: Block, lasting: bool) -> None:
        """Gives a block its memory and counts it as in use."""
        self.obtain(block, lasting)
        self._use(block, lasting)
        self._age(0 if lasting else 1)

    def _release(self, block: Block) -> None:
        self._change(self._put_back, block)

    def shrink(self) -> None:
        self._change(self._shrink)

    def count_run(self) -> None:
        """Ages the empty regions by one run, and gives back those that have been idle for too long."""
        self._change(self._age, IDLE_ALLOCATIONS // IDLE_RUNS)

    def close(self) -> None:
        """Says that nothing more will be allocated, so from now on whatever is freed goes back at once."""
        self._closed = True
        self.shrink()

    def _change(self, action: Callable[..., None], *arguments: Any) -> None:
        """Carries an action out under the lock, or postpones it if a change is under way. It must be repeatable."""
        with _lock:
            if self._changing:
                self._postponed.append((action, arguments))
            else:
                self._carry_out(action, arguments)

    def _carry_out(self, action: Callable[..., None], arguments: tuple[Any, ...]) -> None:
        """Runs an action and then the postponed ones, after repairing whatever an interrupt has left."""
        try:
            self._changing = True
            if self._is_torn:
                self._rebuild()
            self._is_torn = True
            action(*arguments)
            while self._postponed:
                action, arguments = self._postponed[0]
                action(*arguments)
                self._postponed.popleft()
            self._is_torn = False
        finally:
            self._changing = False

    def _rebuild(self) -> None:
        """Works the free lists and the totals out anew from the regions and the blocks in use."""
        blocks = sorted(self._blocks.values(), key=lambda block: block.address)
        self._used = sum(block.room for block in blocks)
        self._total = sum(region.end - region.start for region in self._regions.values())
        self._free, self._free_at, self._free_until = [], {}, {}
        reached = {region: region.start for region in self._regions.values()}
        for block in blocks:
            region = block.owner
            if not isinstance(region, Region):
                self._total += block.room
                continue
            if reached[region] < block.address:
                self._list(reached[region], block.address - reached[region], region)
            reached[region] = block.address + block.room
        for region, address in reached.items():
            if address < region.end:
                self._list(address, region.end - address, region)
        empty = (region for region, address in reached.items() if address == region.start < region.end - _SMALL_REGION)
        ages = {region: self.idle.get(region, self._clock) for region in empty}
        self.idle.clear()  # Sessions watch this very dict.
        self.idle.update(sorted(ages.items(), key=lambda pair: pair[1]))
        if self._closed:
            self._shrink()

    def _reserve(self, block: Block) -> None:
        """Gives the block memory of its own, outside every region."""
        block.owner, block.address = self._take_from_backing(block.size)
        block.room = block.size

    def _cut(self, block: Block) -> None:
        """Gives the block the smallest free chunk that fits, and splits off the rest if that is large."""
        size = _in_units(block.size)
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
        block.owner, block.address, block.room = region, address, room

    def _use(self, block: Block, lasting: bool) -> None:
        """Records the block as in use."""
        self._record(block, lasting)
        self._used += block.room
        if self._used > self._max_used:
            self._max_used = self._used
        if block.room > self._max_chunk:
            self._max_chunk = block.room

    def _extend(self, size: int) -> int:
        """Returns the address of a free chunk that fits, which is usually a new region."""
        config = self.config
        room = self._make_room(size)
        if room < size:  # Under a limit, a chunk of an outsize region is better than none.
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
            pointer, start = self._take_from_backing(wanted)
        except Fail:
            self._shrink()
            pointer, start = self._take_from_backing(wanted := size)
        if ordinary:
            self._next_size = min(2 * self._next_size, ceiling)
        if _SMALL_REGION < wanted <= self._last_expired_size:
            self._wait, self._last_expired_size = min(2 * self._wait, _LONGEST_WAIT), 0
        self._extensions += 1
        least = 0 if ordinary or wanted <= _SMALL_REGION else wanted // _WIDEST_MISFIT
        region = self._regions[start] = Region(pointer, start, wanted, least)
        self._list(start, wanted, region)
        return start

    def _make_room(self, size: int) -> int:
        """Returns what the limit leaves, after giving up empty regions if that is less than `size`."""
        limit = self.config.max_mem or 1 << 63
        if limit - self._total < size:
            self._shrink()
        return limit - self._total

    def _take_from_backing(self, size: int) -> tuple[Any, int]:
        """Leases memory from the backing allocator, or raises if that would pass the limit."""
        limit = self.config.max_mem
        if limit and self._total + size > limit:
            raise Fail(
                f"out of memory: the {self.info.name} arena needs {size} more bytes, "
                f"and holds {self._total} of the {limit} that max_mem allows"
            )
        leased = self._backing.lease(size, lasting=True)
        self._total += size
        return leased

    def _put_back(self, block: Block) -> None:
        """Frees a block, and merges its chunk with the free chunks beside it."""
        was_in_use = self._forget(block)
        address, size, region = block.address, block.room, block.owner
        block.owner = None
        if not was_in_use:
            return
        self._used -= size
        if not isinstance(region, Region):
            self._total -= size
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
        """Adds a chunk to the free lists."""
        self._free_at[address] = (size, region)
        self._free_until[address + size] = address
        insort(self._free, (size, address))

    def _unlist(self, address: int) -> tuple[int, Region]:
        """Takes a chunk off the free lists, and returns its size and region."""
        size, region = self._free_at[address]
        del self._free[bisect_left(self._free, (size, address))], self._free_until[address + size]
        del self._free_at[address]
        return size, region

    def _age(self, ticks: int) -> None:
        """Advances the clock, and gives back the regions that have been empty for too long."""
        self._clock += ticks
        while self.idle:
            region, since = next(iter(self.idle.items()))  # The first is the oldest.
            if self._clock - since <= self._wait:
                return
            self._last_expired_size = region.end - region.start
            self._give_up(region.start)

    def _shrink(self) -> None:
        for address in list(self._free_at):
            self._give_up(address)

    def _give_up(self, address: int) -> None:
        """Gives back a free chunk's region if the chunk is all of it, and otherwise the chunk's pages."""
        size, region = self._free_at[address]
        if size < region.end - region.start:
            self._backing.discard(region.start, address, address + size)
            return
        self._unlist(address)
        self.idle.pop(region, None)
        self._total -= size
        self._shrinkages += 1
        self._next_size = _in_units(self.config.initial_growth_chunk_size_bytes)
        del self._regions[address]
        region.pointer = None

    def statistics(self) -> dict[str, int]:
        with _lock:
            self._change(self._age, 0)  # This completes what an interrupt has left.
            return super().statistics() | {
                "Limit": self.config.max_mem or -1,
                "InUse": self._used,
                "TotalAllocated": self._total,
                "MaxInUse": self._max_used,
                "NumArenaExtensions": self._extensions,
                "NumArenaShrinkages": self._shrinkages,
                "MaxAllocSize": self._max_chunk,
            }
