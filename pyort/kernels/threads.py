"""A session's thread pool, and how many threads it gets by default."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import NamedTuple

from pyort.base.errors import InvalidArgument
from pyort.base.files import text_or_nothing
from pyort.base.finalizers import exactly_once, finalizer
from pyort.kernels._native import ffi, lib

MAX_THREADS = 1024


class ThreadHooks(NamedTuple):
    """The addresses of a caller's `OrtCustomCreateThreadFn` and `OrtCustomJoinThreadFn`, and what the first takes."""

    create: int = 0
    join: int = 0
    options: int = 0


class ThreadPoolSettings(NamedTuple):
    size: int = 0
    spins: bool = True
    flushes_denormals: bool = False
    affinities: str = ""  # such as "1,2;3-4": the processors of each thread but the caller's, counted from 1
    hooks: ThreadHooks = ThreadHooks()


class ThreadPool:
    """Its threads start with the first kernel that is worth sharing, and end when the pool is dropped."""

    def __init__(self, settings: ThreadPoolSettings) -> None:
        size, spins, flushes_denormals, affinities, hooks = settings
        if size > MAX_THREADS:
            raise InvalidArgument(f"a session may have up to {MAX_THREADS} threads, and {size} were asked for")
        if hooks.create and not hooks.join:
            raise InvalidArgument("a custom function that creates threads needs one that joins them")
        self.size = size if size > 0 else default_thread_count()
        masks = processor_masks(affinities) if affinities else None
        if masks and len(masks) != self.size - 1:
            raise InvalidArgument(f"{self.size} threads need {self.size - 1} affinities, and there are {len(masks)}")
        processors = ffi.new("uint8_t[]", b"".join(masks)) if masks else ffi.NULL
        described = ffi.new("struct pool_settings*", (self.size, spins, flushes_denormals, *hooks, processors))
        pointer = lib.pool_create(described)
        if not pointer:
            raise MemoryError
        destroy = exactly_once(lib.pool_destroy, pointer)
        self.pointer = ffi.gc(pointer, finalizer(_end_pool, destroy, processors, is_repeatable=True))


def _end_pool(destroy: Callable[[], object], _processors: object) -> None:
    """The pool reads the processors' masks for as long as it lives."""
    destroy()


def processor_masks(affinities: str) -> list[bytes]:
    """Turns affinities such as '1,2;3-4' into a bit mask of processors for each thread."""
    masks, most = [], lib.MAX_PROCESSORS
    for group in affinities.split(";"):
        mask = 0
        for entry in group.split(","):
            ends = [int(end) if end.isascii() and end.isdigit() and len(end) < 9 else 0 for end in entry.split("-", 1)]
            if not 0 < ends[0] <= ends[-1] <= most:
                raise InvalidArgument(f"affinities are processors from 1 to {most}, as in '1,2;3-4', not {entry!r}")
            mask |= (1 << ends[-1]) - (1 << ends[0] - 1)
        masks.append(mask.to_bytes(most // 8, "little"))
    return masks


def default_thread_count() -> int:
    """One for each physical core that the process may use, within its CPU quota."""
    cores = len({_core_of(processor) for processor in os.sched_getaffinity(0)})
    return max(min(cores, cpu_quota() or cores, MAX_THREADS), 1)


@cache
def _core_of(processor: int) -> str:
    return text_or_nothing(f"/sys/devices/system/cpu/cpu{processor}/topology/thread_siblings_list") or str(processor)


def cpu_quota(membership: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> int | None:
    """The tightest limit, in cores, of the process's control group and those above it."""
    limits = []
    for line in text_or_nothing(membership).splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = [name for name in group.split("/") if name]
        # Version 1 mounts the controller under the names of its group, in any order, and links its own name to that.
        mounts = (controllers, "cpu") if controllers else ("",)
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        for mount, depth in product(dict.fromkeys(mounts), range(len(names) + 1)):
            folder = os.path.join(root, mount, *names[:depth])
            numbers = " ".join(text_or_nothing(os.path.join(folder, file)) for file in files).split()
            if len(numbers) == 2 and all(number.isdecimal() and int(number) for number in numbers):
                limits.append(math.ceil(int(numbers[0]) / int(numbers[1])))
    return min(limits, default=None)
