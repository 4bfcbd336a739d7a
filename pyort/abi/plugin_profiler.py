"""Wraps a plugin's `OrtEpProfilerImpl`. An `OrtProfilingEvent` is a dict in Chrome's trace format."""

from __future__ import annotations

from typing import Any

from pyort.abi import foreign, handles
from pyort.abi.foreign import Struct
from pyort.providers.interface import Profiler

CATEGORIES = ("Session", "Node", "Kernel", "Api")  # They are in the order of `OrtProfilingEventCategory`.
Event = dict[str, Any]


class PluginProfiler(Profiler):
    def __init__(self, address: int, owner: object) -> None:
        self._struct = Struct("OrtEpProfilerImpl", address)
        foreign.release_with(self, self._struct, owner)

    def start(self, elapsed_ns: int) -> None:
        self._struct.do_if_present("StartProfiling", elapsed_ns)

    def before(self, event_id: int) -> None:
        self._struct.do_if_present("StartEvent", event_id)

    def after(self, event_id: int, event: Event) -> None:
        with handles.Scope() as scope:
            self._struct.do_if_present("StopEvent", event_id, scope.lend("OrtProfilingEvent", event))

    def end(self) -> list[Event]:
        events: list[Event] = []
        with handles.Scope() as scope:
            self._struct.do_if_present("EndProfiling", scope.lend("OrtProfilingEventsContainer", events))
        return events
