"""Makes a model's plans ahead of time, by running it on inputs like those that it will get."""

from __future__ import annotations

import copy
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from typing import NamedTuple

from pyort.base.cancellation import CancellationFlag
from pyort.base.errors import OrtError
from pyort.graph.ir import Port
from pyort.graph.types import TensorType
from pyort.kernels.threads import ThreadPool, ThreadPoolSettings
from pyort.memory.element_types import STRING
from pyort.memory.values import Data
from pyort.plan.ir.instructions import Plan
from pyort.plan.ir.verifier import MalformedPlan, verify
from pyort.plan.numpy_share import NumpyShare
from pyort.plan.program import Program
from pyort.plan.replay.run_state import RunState
from pyort.plan.stock import StockPlan
from pyort.plan.target import Target
from pyort.runtime.invention import OPEN_SIZE, Inventor
from pyort.runtime.options import SessionOptions
from pyort.runtime.parts import SessionParts

MOST_INVENTED_SECONDS = 20  # Runs on invented inputs end after so long in all, since one may never end by itself.
_WATCHING_INTERVAL = 0.02
_SECOND_OF_AUDIO = 16000
_HEAD_SIZES = (64, 128)  # Nearly all language models have one of these, and some leave it open in their caches' shapes.


class _Sizes(NamedTuple):
    """The open dimensions of one trial. A size of 1 gets plans of its own, and so may an empty past."""

    batch: int
    length: int
    past: int
    words: int  # in each string
    samples: int = OPEN_SIZE  # the length of a signal
    capacity: int = 0  # the length of a key/value cache that is updated in place, and so is longer than the past

    def by_name(self, head_size: int, port: Port) -> Iterator[tuple[str, int]]:
        """Sizes for the dimensions whose names tell their meaning. The inventor chooses the others."""
        for name in getattr(port.type, "shape", None) or ():
            if isinstance(name, str) and (size := self._size(name.lower(), head_size)) is not None:
                yield name, size

    def signals(self, inputs: Sequence[Port]) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Shapes for inputs that look like audio: floats whose last axis is open, and whose others are a batch or 1."""
        for name, kind in inputs:
            if isinstance(kind, TensorType) and kind.dtype is not None and kind.dtype.kind == "f" and kind.shape:
                first, *others = kind.shape
                if others and not isinstance(others[-1], int) and all(dim == 1 for dim in others[:-1]):
                    yield name, (first if isinstance(first, int) else self.batch, *[1] * len(others[:-1]), self.samples)

    def _size(self, name: str, head_size: int) -> int | None:
        if "+" in name:
            terms = [term.strip() for term in name.split("+")]
            return sum(int(x) if x.isdecimal() else self.past if "past" in x else self.length for x in terms)
        meanings = {"total": self.past + self.length, "past": self.capacity or self.past, "batch": self.batch}
        meanings |= dict.fromkeys(("seq", "new"), self.length) | dict.fromkeys(("head_", "cache_dim"), head_size)
        return next((size for word, size in meanings.items() if word in name), None)


# The likeliest come first, in case the time runs out: one sample, a batch, a decoder's step, and rarer mixtures.
_TRIALS = (
    _Sizes(batch=1, length=OPEN_SIZE, past=0, words=1, samples=_SECOND_OF_AUDIO),
    _Sizes(batch=2, length=OPEN_SIZE, past=0, words=3, samples=_SECOND_OF_AUDIO),
    _Sizes(batch=1, length=1, past=19, words=5),
    _Sizes(batch=1, length=OPEN_SIZE, past=0, words=5, capacity=96),
    _Sizes(batch=1, length=1, past=19, words=5, capacity=96),
    _Sizes(batch=1, length=8, past=19, words=5),
    _Sizes(batch=2, length=1, past=19, words=1),
)


def invented_feeds(inputs: Sequence[Port]) -> list[dict[str, Data]]:
    """Feeds of different shapes, for what a model declares. There are none if it declares too little."""
    feeds: dict[tuple[object, ...], dict[str, Data]] = {}
    has_text = any(getattr(kind, "dtype", None) is STRING for _, kind in inputs)
    for sizes, head_size in product(_TRIALS, _HEAD_SIZES):
        named = {name: size for port in inputs for name, size in sizes.by_name(head_size, port)}
        inventor = Inventor(named, dict(sizes.signals(inputs)), seed=0, batch=sizes.batch, words=sizes.words)
        try:
            shapes = tuple(inventor.shape_of(name, kind) for name, kind in inputs if isinstance(kind, TensorType))
            if (key := (shapes, has_text and sizes.words)) not in feeds:
                feeds[key] = {name: inventor.restarted().invent(name, kind) for name, kind in inputs}
        except (OrtError, MemoryError):
            continue
    return list(feeds.values())


def stock_plans(
    parts: SessionParts,
    options: SessionOptions,
    thread_counts: Sequence[int],
    given: Sequence[Mapping[str, Data]],
    report: Callable[[str], None],
) -> None:
    """Fills the program's stock, from runs on the `given` feeds and then on invented ones."""
    targets = [_for_trials(parts.provisions.cpu.target, count, options) for count in thread_counts]
    invented = invented_feeds(parts.description.inputs)
    for kind, feeds, seconds in ("given", given, math.inf), ("invented", invented, MOST_INVENTED_SECONDS):
        with _raised_after(seconds, options.load_cancellation) as flag:
            for (number, feed), target in product(enumerate(feeds, 1), targets):
                report(f"planning for {kind} inputs {number} of {len(feeds)}, on {target.pool.size} threads")
                if not flag.raised:
                    _run_trial(parts, target, feed, flag)
        # An invented element that differs from a real one must not count as one that changes from run to run.
        parts.program.stock.history.forget_examples()


@contextmanager
def _raised_after(seconds: float, cancellation: CancellationFlag) -> Iterator[CancellationFlag]:
    """Gives a flag that is raised once the time is up, or the load is canceled."""
    flag, ended, deadline = CancellationFlag(), threading.Event(), time.monotonic() + seconds

    def watch() -> None:
        while not ended.wait(_WATCHING_INTERVAL):
            flag.raised = cancellation.raised or time.monotonic() > deadline

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield flag
    finally:
        ended.set()
        watcher.join()


def _for_trials(target: Target, threads: int, options: SessionOptions) -> Target:
    other = copy.copy(target)
    other.numpy_share = NumpyShare(is_silent=True)  # A trial's times say little about those of real runs.
    if threads != target.pool.size:
        other.pool = ThreadPool(ThreadPoolSettings(threads, spins=False, hooks=options.thread_hooks))
    return other


def _run_trial(parts: SessionParts, target: Target, feed: Mapping[str, Data], flag: CancellationFlag) -> None:
    """Keeps the plans that a run has made, unless it fails: the model then doesn't take inputs like these."""
    stock = parts.program.stock
    program = Program(parts.program.graph, target, stock=stock)
    try:
        program.run(parts.feeds.arrange(feed, None), RunState(flag))
    except (OrtError, MemoryError):
        return
    by_site = stock.plans.setdefault(target.pool.size, {})
    for plan in program.plans():
        if all(other.plan is not plan for other in by_site.get(plan.site, ())) and _passes_verifier(plan, target):
            by_site.setdefault(plan.site, []).append(StockPlan(plan))


def _passes_verifier(plan: Plan, target: Target) -> bool:
    """A plan that fails is left out, so that the model still gets its weights and its other plans."""
    try:
        verify(plan)
    except MalformedPlan as error:
        target.faults.report("verifying a plan for the cache", error)
        return False
    return True
