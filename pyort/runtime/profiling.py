"""Records where time goes, and writes it in Chrome's trace format, with the names that ONNX Runtime's tools read."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING, Any

from pyort.base.files import replacing
from pyort.base.logging import Logger
from pyort.plan.replay.run_state import Timing
from pyort.providers.cpu import CPU_PROVIDER
from pyort.providers.factories import guarded

if TYPE_CHECKING:
    from pyort.providers.active import ActiveProvider

MAX_EVENTS = 1_000_000


class Profile:
    """The events of one session or one run. The name of its file starts with `prefix`."""

    def __init__(self, prefix: str, logger: Logger) -> None:
        self.start_time_ns = time.time_ns()
        self._started = time.perf_counter()
        self._prefix = os.path.join(os.getcwd(), prefix), prefix  # The process may change its folder meanwhile.
        self._logger = logger
        self._events: list[dict[str, Any]] = []
        self._profilers: dict[str, Any] = {}
        self._event_ids = count(1)

    def include(self, providers: Sequence[ActiveProvider]) -> None:
        """Starts the profilers of the providers that have one."""
        made = {active.name: active.call("start profiling", "create_profiler") for active in providers}
        self._profilers = {name: profiler for name, profiler in made.items() if profiler}
        for name, profiler in self._profilers.items():
            guarded(name, "start profiling", profiler.start, int((time.perf_counter() - self._started) * 1e9))

    def _event(self, category: str, name: str, start: float, seconds: float, **details: str) -> dict[str, Any]:
        """Makes one event of the trace. `start` is a time from `time.perf_counter`."""
        times = {"ts": int((start - self._started) * 1e6), "dur": int(seconds * 1e6)}
        thread = {"pid": os.getpid(), "tid": threading.get_native_id()}
        return {"cat": category, "name": name, "ph": "X", **times, **thread, "args": details}

    def _add(self, events: list[dict[str, Any]]) -> None:
        """Keeps as many of the events as there is room for, and warns once when the profile is full."""
        room = MAX_EVENTS - len(self._events)
        if 0 < room <= len(events):
            self._logger.warning(f"the profile is full: it keeps only its first {MAX_EVENTS} events")
        self._events += events[: max(room, 0)]

    @contextmanager
    def span(self, name: str) -> Iterator[None]:
        """Records the time that the `with` block takes, also if it fails."""
        start = time.perf_counter()
        try:
            yield
        finally:
            self._add([self._event("Session", name, start, time.perf_counter() - start)])

    def observe(self, provider: str, kernel: Callable[[], None]) -> None:
        """Runs a provider's kernel, and tells the provider's profiler before and after."""
        profiler, event_id, start = self._profilers.get(provider), next(self._event_ids), time.perf_counter()
        if profiler:
            profiler.before(event_id)
        try:
            kernel()
        finally:
            if profiler:
                profiler.after(event_id, self._event("Node", provider, start, time.perf_counter() - start))

    def add_nodes(self, timings: Sequence[Timing]) -> None:
        """Records an event for each node of a run."""
        self._add(
            [
                self._event(
                    "Node",
                    f"{timing.node or timing.op_type}_kernel_time",
                    timing.start,
                    timing.seconds,
                    op_name=timing.op_type,
                    provider=timing.provider or CPU_PROVIDER,
                    inputs=timing.shapes,
                    **({"fallback": timing.fallback} if timing.fallback else {}),
                )
                for timing in timings
            ]
        )

    def end(self) -> str:
        """Writes the file, and gives its name."""
        profilers, self._profilers = self._profilers, {}
        for name, profiler in profilers.items():
            self._add(guarded(name, "end profiling", profiler.end))
        seconds, nanoseconds = divmod(self.start_time_ns, 10**9)
        stamp = time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(seconds))
        names = (f"_{stamp}_{number:03}.json" for number in count(nanoseconds // 10**6))
        ending = next(name for name in names if not os.path.exists(self._prefix[0] + name))
        with replacing(self._prefix[0] + ending) as file:
            file.write(("[\n" + ",\n".join(map(json.dumps, self._events)) + "\n]\n").encode())
        return self._prefix[1] + ending
