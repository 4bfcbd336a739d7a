import gc
import itertools
import os
import random
import threading

import numpy as np
import pytest

from pyort.base.errors import Fail, InvalidArgument
from pyort.memory.allocators import CpuAllocator, find_allocation
from pyort.memory.arena import Arena, pooled_if_asked
from pyort.memory.devices import ARENA_ALLOCATOR, named_memory_info
from pyort.memory.element_types import FLOAT32, UINT8
from pyort.memory.regions import IDLE_ALLOCATIONS, arena_config

KB, MB = 1 << 10, 1 << 20


def new_arena(**settings):
    backing = CpuAllocator()
    return Arena(backing, arena_config(settings)), backing


def held(backing):
    return backing.statistics()["InUse"]


def growth(arena, backing, *sizes):
    """What the arena takes from the system for each request."""
    steps = []
    for size in sizes:
        before = held(backing)
        arena.allocate(size)
        steps.append(held(backing) - before)
    return steps


def test_regions_double_from_the_initial_size_up_to_the_ceiling():
    arena, backing = new_arena(initial_chunk_size_bytes=4 * KB, max_power_of_two_extend_bytes=16 * KB)
    steps = growth(arena, backing, *[4 * KB] * 8, 100 * KB)
    assert [step // KB for step in steps] == [4, 8, 0, 16, 0, 0, 0, 16, 100]


def test_a_large_request_gets_the_next_power_of_two():
    assert growth(*new_arena(), 3 * MB) == [4 * MB]


def test_regions_can_be_as_large_as_requested():
    assert growth(*new_arena(arena_extend_strategy=1), 1000, 5000) == [1024, 5120]


def test_growth_starts_anew_after_shrinking():
    arena, backing = new_arena(initial_growth_chunk_size_bytes=8 * KB)
    arena.free(arena.allocate(1))
    arena.shrink()
    assert held(backing) == 0
    assert growth(arena, backing, 1) == [8 * KB]


@pytest.mark.parametrize(("dead", "in_use"), [(-1, MB), (KB, 600 * KB)])
def test_a_chunk_is_split_if_too_much_of_it_would_be_dead(dead, in_use):
    arena, _ = new_arena(max_dead_bytes_per_chunk=dead)
    arena.allocate(600 * KB)
    assert (arena.statistics()["InUse"], arena.statistics()["RequestedInUse"]) == (in_use, 600 * KB)


def test_the_limit_holds_and_empty_regions_make_way():
    arena, backing = new_arena(max_mem=100 * KB, arena_extend_strategy=1)
    first = arena.allocate(60 * KB)
    for take in (arena.allocate, arena.reserve):
        with pytest.raises(Fail, match="max_mem"):
            take(50 * KB)
    arena.free(first)
    arena.allocate(90 * KB)
    assert (held(backing), arena.statistics()["Limit"]) == (90 * KB, 100 * KB)


@pytest.mark.parametrize(
    "settings",
    [{"size": 1}, {"size": -1}, {"arena_extend_strategy": 2}, {"initial_chunk_size_bytes": 0}, {"max_mem": -2}],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(InvalidArgument, match=next(iter(settings))):
        arena_config(settings)


@pytest.mark.parametrize("strategy", [0, 1])
def test_random_traffic_never_overlaps_and_is_counted_exactly(strategy):
    arena, backing = new_arena(arena_extend_strategy=strategy, initial_chunk_size_bytes=16 * KB)
    chance, live, most, count = random.Random(strategy), [], 0, 0
    for step in range(1500):
        if live and chance.random() < 0.48:
            array, mark = live.pop(chance.randrange(len(live)))
            assert (array == mark).all()
            del array
        else:
            live.append((arena.empty((chance.choice([1, 256, 257, 5000, 70_000]),), UINT8), step % 251))
            live[-1][0].fill(step % 251)
            count += 1
        if step % 97 == 0:
            arena.shrink()
        if step % 7 == 0:
            figures = arena.statistics()
            most = max(most, figures["InUse"])
            assert figures["RequestedInUse"] == sum(array.nbytes for array, _ in live)
            assert (figures["TotalAllocated"], figures["NumAllocs"]) == (held(backing), count)
            assert figures["MaxInUse"] >= most
    live.clear()
    arena.shrink()
    figures = arena.statistics()
    assert (figures["InUse"], held(backing)) == (0, 0)
    assert figures["NumArenaShrinkages"] == figures["NumArenaExtensions"]


def test_a_small_array_is_reused_only_when_no_view_of_it_is_left():
    arena, _ = new_arena()
    first = arena.empty((2, 3), FLOAT32)
    for keep in (lambda a: a[1:], lambda a: a.T.reshape(3, 2), memoryview, lambda a: a.base, np.from_dlpack):
        kept, address = keep(first), first.ctypes.data
        del first
        first = arena.empty((2, 3), FLOAT32)
        assert first.ctypes.data != address
        del kept
    address = first.ctypes.data
    first.flags.writeable = False
    del first
    again = arena.empty((3, 2), FLOAT32)
    assert (again.ctypes.data, again.shape, again.flags.writeable) == (address, (3, 2), True)
    again.setflags(write=True)


def test_results_of_changing_sizes_reuse_a_few_blocks():
    arena, _ = new_arena()
    for size in [*range(1, 300_000, 997)] * 2:
        array = arena.result((size,), UINT8)
        assert size <= find_allocation(array.ctypes.data).size <= max(2 * size, 64)
        del array
    assert len(arena.regions._blocks) < 50
    assert arena.statistics()["InUse"] == 0


@pytest.mark.parametrize(("one_in", "most_bytes_each"), [(1, 80), (2, 160), (64, 256)])
def test_a_kept_result_pins_little(one_in, most_bytes_each):
    arena, _ = new_arena()
    results = (arena.result((4,), FLOAT32) for _ in range(1000 * one_in))
    kept = list(itertools.islice(results, 0, None, one_in))
    assert arena.statistics()["InUse"] <= most_bytes_each * len(kept)


def test_idle_blocks_of_results_make_way_under_a_limit():
    arena, _ = new_arena(max_mem=MB)
    for size in (600 * KB, 700 * KB, 900 * KB):
        assert arena.result((size,), UINT8).size == size


def test_arrays_that_were_never_live_together_are_no_peak():
    arena, _ = new_arena()
    for _ in range(3):
        for size in (256, 512):
            arena.empty((size,), UINT8)
    assert (arena.statistics()["MaxInUse"], arena.statistics()["NumAllocs"]) == (512, 6)


def test_a_one_off_peak_is_not_kept_or_pinned():
    arena, backing = new_arena(max_dead_bytes_per_chunk=KB)
    huge = arena.allocate(40 * MB)
    arena.allocate(100)
    arena.free(huge)
    for _ in range(IDLE_ALLOCATIONS + 1):
        arena.free(arena.allocate(100))
    assert held(backing) == MB


@pytest.mark.parametrize(("runs_between", "extensions"), [(1, 1), (10, 3)])
def test_a_peak_that_recurs_is_kept(runs_between, extensions):
    arena, _ = new_arena()
    for _ in range(20):
        arena.free(arena.allocate(5 * MB))
        for _ in range(runs_between):
            arena.regions.count_run()
    assert arena.statistics()["NumArenaExtensions"] == extensions


def test_memory_goes_back_with_the_last_user_and_needs_no_collector():
    arena, backing = new_arena()
    gc.disable()
    try:
        small, large = arena.empty((8,), FLOAT32), arena.empty((3 * MB,), UINT8)
        arena.empty((5 * MB,), UINT8)
        small.fill(7)
        del arena
        assert held(backing) == 5 * MB
        del large
        assert (held(backing), small.sum()) == (MB, 56)
        del small
        assert held(backing) == 0
    finally:
        gc.enable()


def test_a_wrong_or_second_free_is_refused():
    arena, _ = new_arena()
    address = arena.allocate(1000)
    arena.free(address)
    for wrong in (address, address + 256):
        with pytest.raises(InvalidArgument, match="already freed"):
            arena.free(wrong)


def test_a_finalizer_may_free_and_allocate_in_the_middle_of_an_allocation():
    class Interrupted(CpuAllocator):
        def obtain(self, block, lasting):
            while doomed:
                arena.free(doomed.pop())
                extra.append(arena.allocate(10))
            super().obtain(block, lasting)

    doomed, extra = [], []
    arena = Arena(Interrupted())
    doomed.append(arena.allocate(100))
    for address in (arena.allocate(2 * MB), *extra):
        arena.free(address)
    arena.shrink()
    assert (len(extra), arena.statistics()["TotalAllocated"]) == (1, 0)


def test_threads_never_share_a_block_and_a_forked_child_can_go_on():
    arena, _ = new_arena()
    faults = []

    def work(mark):
        for step in range(2000):
            array = arena.empty((64 if step % 5 else 100_000,), UINT8)
            array.fill(mark)
            os.sched_yield()
            faults.extend([] if (array == mark).all() else [mark])

    threads = [threading.Thread(target=work, args=(mark,)) for mark in range(4)]
    for thread in threads:
        thread.start()
    child = os.fork()
    if child == 0:
        os._exit(0 if arena.allocate(300_000) else 1)
    for thread in threads:
        thread.join()
    assert (os.waitpid(child, 0)[1], faults, arena.statistics()["InUse"]) == (0, [], 0)


def test_a_4k_allocator_gets_no_arena_and_keeps_its_info():
    info = named_memory_info("CpuAligned4K", ARENA_ALLOCATOR, 0, 0)
    allocator = pooled_if_asked(CpuAllocator(info))
    assert allocator.info == info
    assert [allocator.allocate(size) % 4096 for size in (1, 300, 5000, 3 * MB)] == [0] * 4
    assert allocator.statistics()["NumArenaExtensions"] == 0


def test_an_address_is_traced_to_the_block_and_not_to_its_region():
    arena, _ = new_arena()
    first, second = arena.allocate(1000), arena.allocate(1000)
    assert find_allocation(second + 999)[1:] == (second, 1000, 999)
    assert find_allocation(second + 1000) is None
    arena.free(second)
    arena.free(first)
    assert find_allocation(second) is None
    merged = arena.allocate(3000)
    assert find_allocation(second)[1:] == (merged, 3000, 1024)
