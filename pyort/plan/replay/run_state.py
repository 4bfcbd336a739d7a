"""What belongs to one run, so that one program serves many threads."""

from __future__ import annotations

from typing import NamedTuple

from pyort.base.cancellation import CancellationFlag
from pyort.graph.ir import Value
from pyort.memory.element_types import Array
from pyort.plan.replay.frames import Frames


class Timing(NamedTuple):
    """One node of a profiled run. `fallback` says why numpy computed it, and is empty on the fast path."""

    node: str
    op_type: str
    shapes: str
    seconds: float
    fallback: str
    start: float = 0.0  # by `time.perf_counter`
    provider: str = ""  # if it is not the CPU's


class RunState:
    """What a run's caller asks for, and what the run notes for it. If `timings` is a list, the run is profiled."""

    __slots__ = ("cancellation", "destinations", "frames", "fresh", "timings")

    def __init__(self, cancellation: CancellationFlag, timings: list[Timing] | None = None) -> None:
        self.cancellation = cancellation
        self.timings = timings
        self.frames: Frames | None = None  # in place of the session's
        self.destinations: dict[Value, Array] = {}  # Kernels may write these buffers of the caller's directly.
        self.fresh: dict[int, Array] = {}  # by id: results that kernels wrote into new memory from the allocator

    def obey_cancellation(self) -> None:
        self.cancellation.obey()
