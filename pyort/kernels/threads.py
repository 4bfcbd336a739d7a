"""A session's thread pool, and how many threads it gets by default."""

from __future__ import annotations

import math
import os
from functools import cache

from pyort.base.errors import InvalidArgument
from pyort.kernels._native import ffi, lib

MAX_THREADS = 1024


class Team:
    """Its threads start with the first kernel that is worth sharing, and end when the team is dropped."""

    def __init__(self, size: int = 0, *, spins: bool = True) -> None:
        if size > MAX_THREADS:
            raise InvalidArgument(f"a session may have up to {MAX_THREADS} threads, and {size} were asked for")
        self.size = size if size > 0 else default_thread_count()
        self.pointer = ffi.gc(lib.team_create(self.size, spins), lib.team_destroy)


def default_thread_count() -> int:
    """One for each physical core that the process may use, within its CPU quota."""
    cores = len({_core_of(processor) for processor in os.sched_getaffinity(0)})
    return max(min(cores, cpu_quota() or cores, MAX_THREADS), 1)


def _read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""


@cache
def _core_of(processor: int) -> str:
    return _read(f"/sys/devices/system/cpu/cpu{processor}/topology/thread_siblings_list") or str(processor)


def cpu_quota(membership: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> int | None:
    """The tightest limit, in cores, of the process's control group and those above it."""
    limits = []
    for line in _read(membership).splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = [name for name in group.split("/") if name]
        for depth in range(len(names) + 1):
            folder = os.path.join(root, controllers, *names[:depth])
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            numbers = " ".join(_read(os.path.join(folder, file)) for file in files).split()
            if len(numbers) == 2 and all(number.isdecimal() and int(number) for number in numbers):
                limits.append(math.ceil(int(numbers[0]) / int(numbers[1])))
    return min(limits, default=None)
