"""Keeps the captured graphs of the CPU provider, and the pool through which they hand their buffers on."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Mapping
from contextlib import suppress

from pyort.base.errors import InvalidArgument
from pyort.base.fork import fork_safe_lock
from pyort.kernels.frames import Frame
from pyort.memory.allocators import Allocator
from pyort.memory.element_types import Array
from pyort.plan.replay.frames import Frames

CAPTURE_KEY, GENERATIONS_KEY = "enableGraphCapture", "sessionBufferPoolGenerations"
GRAPH_ID_KEY = "gpu_graph_id"
NO_CAPTURE = -1


def whole_number(key: str, text: str, least: int) -> int:
    """Parses the text of the setting `key` as a 32-bit integer of at least `least`."""
    digits = text.removeprefix("-")
    if not (digits.isascii() and digits.isdigit() and len(digits) <= 10 and least <= int(text) < 1 << 31):
        raise InvalidArgument(f"{key} must be a whole number from {least} to {(1 << 31) - 1}, not {text!r}")
    return int(text)


def graph_id_of(config: Mapping[str, str]) -> int:
    """Returns the `gpu_graph_id` of a run's config, which is 0 by default."""
    return whole_number(GRAPH_ID_KEY, config.get(GRAPH_ID_KEY) or "0", -(1 << 31))


class _CapturedFrames(Frames):
    """The buffers of one graph. It never gives up a large one, since a replay must not allocate."""

    keeps_oversized = True

    def __init__(self, allocator: Allocator, inherited: list[Array], counts: Counter[str]) -> None:
        super().__init__(allocator)
        self._inherited = inherited
        self._counts = counts

    def grow_workspace(self, frame: Frame, size: int) -> None:
        """Takes a buffer of the inherited generation if one is large enough, and frees those that are not."""
        frame.set_workspace(None)
        with suppress(IndexError):
            while (workspace := self._inherited.pop()).size < size:
                pass
            self._counts["Hits"] += 1
            return frame.set_workspace(workspace)
        self._counts["Misses"] += 1
        return frame.set_workspace(self.memory(size))

    def generation(self) -> list[Array]:
        """Takes the graph's idle buffers away, for a later graph to inherit.

        A buffer that a run is using at this moment is not in it, and is freed when that run ends.
        """
        taken = []
        with suppress(IndexError):
            while True:
                taken.append(self.idle.pop().workspace)
        return [workspace for workspace in taken if workspace is not None]


class Captures:
    """One session's captured graphs by id, set up by the CPU provider's options."""

    def __init__(self, allocator: Allocator, options: Mapping[str, str]) -> None:
        self._allocator = allocator
        switch = options.get(CAPTURE_KEY, "0").lower()
        if switch not in ("0", "1", "false", "true"):
            raise InvalidArgument(f"{CAPTURE_KEY} must be 0 or 1, not {options[CAPTURE_KEY]!r}")
        self.enabled = switch in ("1", "true")
        generations = whole_number(GENERATIONS_KEY, options.get(GENERATIONS_KEY, "1"), 0)
        self._pool: deque[list[Array]] = deque(maxlen=generations)
        self._graphs: dict[int, _CapturedFrames] = {}
        self._counts: Counter[str] = Counter()
        self._lock = fork_safe_lock()

    def frames_for(self, graph_id: int) -> Frames | None:
        """Returns the buffers of a graph, which its first run captures, or None if the run captures nothing."""
        if not self.enabled or graph_id == NO_CAPTURE:
            return None
        with self._lock:
            if graph_id in self._graphs:
                self._counts["Replays"] += 1
            else:
                inherited = self._pool.pop() if self._pool else []
                self._graphs[graph_id] = _CapturedFrames(self._allocator, inherited, self._counts)
            return self._graphs[graph_id]

    def release(self, graph_id: int) -> None:
        """Forgets a graph, and puts its buffers in the pool."""
        with self._lock:
            graph = self._graphs.pop(graph_id, None)
            if graph and (generation := graph.generation()):
                self._pool.append(generation)

    def empty_pool(self) -> None:
        with self._lock:
            self._pool.clear()

    def statistics(self) -> dict[str, int]:
        with self._lock:
            return {name: self._counts[name] for name in ("Hits", "Misses", "Replays")} | {
                "Generations": len(self._pool),
                "PooledBytes": sum(workspace.size for generation in self._pool for workspace in generation),
                "CapturedGraphs": len(self._graphs),
            }
