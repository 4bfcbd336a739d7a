"""Projects a model's time on more threads than the machine has.

A session with that many threads runs on one processor, and its pool records the time of every task. The pool's way of
sharing tasks out is then simulated, job by job.
"""

import heapq
import math
import subprocess
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.models import Feeds
from pyort.kernels._native import ffi, lib
from pyort.runtime.options import SessionOptions
from pyort.runtime.session import Session

_MOST_WORDS = 1 << 22


class Job(NamedTuple):
    threads: int
    tasks: list[float]  # the seconds of each


class Call(NamedTuple):
    """One call of a kernel. Its seconds are those of one processor that does all its work."""

    name: str
    seconds: float
    jobs: list[Job]

    @property
    def serial_seconds(self) -> float:
        return self.seconds - sum(sum(job.tasks) for job in self.jobs)

    def projected(self, job_cost: float) -> float:
        """`job_cost` is what sharing a job between two threads costs. Each doubling of the threads adds as much."""
        return self.serial_seconds + sum(span_of(job) + job_cost * math.log2(job.threads) for job in self.jobs)


def span_of(job: Job) -> float:
    """How long a job takes if each thread does its own share, and then helps with the following ones."""
    starts = [-(-len(job.tasks) * share // job.threads) for share in range(job.threads + 1)]
    shares = [job.tasks[start:end][::-1] for start, end in pairwise(starts)]
    threads = [(0.0, share) for share in range(job.threads)]  # when each is free, and where it works
    for _ in job.tasks:
        free, share = threads[0]
        while not shares[share]:
            share = (share + 1) % job.threads
        heapq.heapreplace(threads, (free + shares[share].pop(), share))
    return max(threads)[0]


def job_cost() -> float:
    """The seconds that it costs here to share a job between two threads."""
    kernels = Path(__file__).parents[2] / "pyort/kernels"
    sources = [Path(__file__).with_name("job_cost.c"), *kernels.glob("pool/*.c")]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "job_cost")
        subprocess.run(["cc", "-O2", "-D_GNU_SOURCE", f"-I{kernels}", "-pthread", *sources, "-o", program], check=True)
        return max(float(np.median([int(subprocess.check_output([program, "2"])) for _ in range(3)])), 0) / 1e9


def _jobs_by_call(words: list[int]) -> Iterator[list[Job]]:
    jobs, at = [], 0
    while at < len(words):
        if words[at] == lib.END_OF_CALL:
            yield jobs
            jobs, at = [], at + 1
        else:
            count, threads = words[at : at + 2]
            jobs.append(Job(threads, [nanoseconds / 1e9 for nanoseconds in words[at + 2 : at + 2 + count]]))
            at += 2 + count


class Trial:
    """A session with so many threads. Unless it `uses_threads`, one processor does their work and records it."""

    def __init__(self, model: Path | bytes, feeds: Feeds, threads: int, *, uses_threads: bool) -> None:
        options = SessionOptions()
        options.intra_op_num_threads = threads
        self._session, self._feeds = Session(str(model) if isinstance(model, Path) else model, options), feeds
        self._words = ffi.new("int64_t[]", _MOST_WORDS)
        self._recording = ffi.new("struct recording*", (self._words, _MOST_WORDS, 0))
        self._runs: list[list[Call]] = []
        if not uses_threads:
            lib.record_jobs(self._session.provider.target.pool.pointer, self._recording)
        self._session.run(feeds, [port.name for port in self._session.outputs])

    def run(self) -> None:
        timings, self._recording.count = [], 0
        self._session.run(self._feeds, [port.name for port in self._session.outputs], None, timings)
        if self._recording.count > _MOST_WORDS:
            raise RuntimeError(f"a run has {self._recording.count} tasks, which are too many to record")
        jobs = _jobs_by_call(ffi.unpack(self._words, self._recording.count))
        self._runs.append([Call(x.op_type, x.seconds, [] if x.fallback else next(jobs, [])) for x in timings])

    def calls(self) -> list[Call]:
        """Each call as it went in the run in which it was fastest, and so least disturbed."""
        return [min(tries, key=lambda call: call.seconds) for tries in zip(*self._runs, strict=True)]
