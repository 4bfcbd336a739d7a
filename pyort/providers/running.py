"""Does what a run needs before and after its program when the session has other providers than the CPU's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from contextvars import copy_context
from typing import NamedTuple

from pyort.base.errors import Fail
from pyort.base.fork import fork_safe_lock
from pyort.memory.allocator_tables import SessionAllocators
from pyort.memory.devices import HOST, Device, side_of
from pyort.memory.streams import SyncStream
from pyort.memory.transfers import Transfers
from pyort.memory.values import Data, Tensor
from pyort.plan.program import Program
from pyort.providers.active import ActiveProvider, Place
from pyort.providers.factories import guarded
from pyort.providers.steps import CurrentRun, as_data, current_run, mark_fresh, moved

MAX_CAPTURE_RUNS = 8
NO_CAPTURE = -1


class _Recording(NamedTuple):
    """What a replay reads and writes."""

    brought: dict[int, Tensor]  # For each feed that was elsewhere, this holds the device's copy, by input.
    results: list[Data]
    bound: dict[int, int]  # For each output that the caller had supplied, this holds its address.

    def results_for(self, targets: Mapping[int, Tensor | None]) -> list[Data]:
        """Returns a replay's results. A buffer that was bound in place of the captured one stays as it is."""
        results = self.results.copy()
        for index, address in self.bound.items():
            if (target := targets.get(index)) and target.address != address:
                results[index] = as_data(target)
        return results


def _belongs_on_device(targets: Mapping[int, Tensor | None], index: int) -> bool:
    """Tells whether the caller wants this output to stay out of the CPU's reach."""
    target = targets.get(index)
    return not target.info.device.is_cpu_accessible if target else index in targets


class ProviderRuns:
    """Brings feeds to their devices and results back, lends streams, and replays captured graphs."""

    def __init__(
        self,
        providers: Sequence[ActiveProvider],
        allocators: SessionAllocators,
        transfers: Transfers,
        inputs: Sequence[Place],
    ) -> None:
        self._providers = providers
        self._allocators = allocators
        self._transfers = transfers
        self._input_devices = [place.device for place in inputs]
        self.capturing = next((active for active in providers if active.provider.captures), None)
        self._recordings: dict[int, _Recording] = {}
        takes_turns = self.capturing or not all(active.provider.is_concurrent for active in providers)
        self._turn = fork_safe_lock() if takes_turns else nullcontext()
        self._idle_streams: list[dict[Device, SyncStream]] = []

    def placed_defaults(self, defaults: list[Data]) -> list[Data]:
        """Moves the initializers that a caller may override to their devices, once for all runs."""
        return [
            data if device == HOST else moved(data, self._allocators.for_weights(device), self._transfers)
            for data, device in zip(defaults, self._input_devices, strict=True)
        ]

    def run(self, program: Program, inputs: list[Data], run: CurrentRun, graph_id: int) -> list[Data]:
        """Runs the program with its providers. A result stays on its device if `run.targets` asks for that."""
        with self._turn:
            own = self._give_streams(run)
            try:  # The run gets a context that ends with it, so that no interrupt can leave it as the current run.
                return copy_context().run(self._as_current, program, inputs, run, graph_id)
            finally:
                for stream in dict.fromkeys(run.streams.values()):
                    guarded("a provider", "finish its stream", stream.on_run_end)
                self._idle_streams.append(own)

    def _as_current(self, program: Program, inputs: list[Data], run: CurrentRun, graph_id: int) -> list[Data]:
        """Makes `run` the one that kernels see, executes or replays it, and brings its results to the CPU."""
        current_run.set(run)
        if self.capturing and graph_id != NO_CAPTURE:
            results = self._replayed(self.capturing, program, inputs, run, graph_id)
        else:
            results = self._executed(program, inputs, run).results
        host = self._allocators.require(HOST)
        return [
            mark_fresh(moved(data, host, self._transfers, run.streams))
            if isinstance(data, Tensor) and not _belongs_on_device(run.targets, index)
            else data
            for index, data in enumerate(results)
        ]

    def _give_streams(self, run: CurrentRun) -> dict[Device, SyncStream]:
        """Fills `run.streams`, where the caller's stream wins on its device.

        Returns the streams that are the session's own, which go back when the run ends.
        """
        try:
            own = self._idle_streams.pop()
        except IndexError:
            made = {side_of(p.device): p.call("make a stream", "create_stream") for p in self._providers}
            own = {side: stream for side, stream in made.items() if stream}
        given = run.streams.pop(None, None)
        sides = dict.fromkeys(side_of(active.device) for active in self._providers)
        for side in sides:
            stream = given if given and side_of(given.device or side) == side else own.get(side)
            if stream:
                run.streams[side] = stream
        return own

    def _executed(self, program: Program, inputs: list[Data], run: CurrentRun) -> _Recording:
        """Brings the feeds to their devices, and runs the program between the providers' two notices."""
        placed = [self._brought(data, index, run.streams) for index, data in enumerate(inputs)]
        with ExitStack() as ending:
            for active in self._providers:
                active.call("start a run", "on_run_start", run.config)
                ending.callback(active.call, "end a run", "on_run_end", run.config)
            results = program.run(placed, run.state)
        copies = {i: data for i, data in enumerate(placed) if data is not inputs[i] and isinstance(data, Tensor)}
        bound = {index: x.address for index, x in run.targets.items() if x} if self.capturing else {}
        return _Recording(copies, results, bound)

    def _replayed(
        self, active: ActiveProvider, program: Program, inputs: list[Data], run: CurrentRun, graph_id: int
    ) -> list[Data]:
        """Replays a captured graph on the new feeds, or else executes until the provider has captured it."""
        recording = self._recordings.get(graph_id)
        if recording and active.call("find a graph", "is_captured", graph_id):
            for index, tensor in recording.brought.items():
                fed = inputs[index]
                if fed.shape != tensor.shape:
                    raise Fail(f"graph {graph_id} was captured with {tensor} as input {index}, not {list(fed.shape)}")
                self._transfers.copy(fed if isinstance(fed, Tensor) else Tensor.from_array(fed), tensor)
            run.state.obey_cancellation()
            active.call(f"replay graph {graph_id}", "replay", graph_id)
            return recording.results_for(run.targets)
        for _ in range(MAX_CAPTURE_RUNS):  # A provider may need runs to warm up.
            recording = self._executed(program, inputs, run)
            if active.call("find a graph", "is_captured", graph_id):
                self._recordings[graph_id] = recording
                run.state.fresh.clear()  # Replays give the same arrays again, so the caller gets copies.
                return recording.results
        raise Fail(f"{active.name} has not captured graph {graph_id} after {MAX_CAPTURE_RUNS} runs")

    def release_captured_graph(self, graph_id: int) -> None:
        with self._turn:
            for active in self._providers:
                active.call(f"release graph {graph_id}", "release_captured_graph", graph_id)
            self._recordings.pop(graph_id, None)

    def _brought(self, data: Data, index: int, streams: Mapping[Device | None, SyncStream]) -> Data:
        """Returns a feed on the side where it is read. Between two devices, it travels through the host."""
        device = self._input_devices[index]
        side = side_of(data.info.device) if isinstance(data, Tensor) else HOST
        if side == side_of(device):
            return data
        if HOST not in (side, side_of(device)):
            data = moved(data, self._allocators.require(HOST), self._transfers, streams)
        return moved(data, self._allocators.require(device), self._transfers, streams)
