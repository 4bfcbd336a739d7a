"""What a run does before and after its program when the session has other providers than the CPU's."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from contextlib import ExitStack

from pyort.memory.allocator_tables import SessionAllocators
from pyort.memory.streams import SyncStream
from pyort.memory.transfers import Transfers
from pyort.memory.values import Data, Tensor
from pyort.plan.program import Program
from pyort.plan.run_state import RunState
from pyort.providers.active import HOST, ActiveProvider, Place, side_of
from pyort.providers.factories import guarded
from pyort.providers.steps import CurrentRun, current_run, mark_fresh, moved


class ProviderRuns:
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

    def placed_defaults(self, defaults: list[Data]) -> list[Data]:
        """The initializers that a caller may override go to their devices once, and not in each run."""
        return [
            data if device == HOST else moved(data, self._allocators.for_weights(device), self._transfers)
            for data, device in zip(defaults, self._input_devices, strict=True)
        ]

    def run(
        self,
        program: Program,
        inputs: list[Data],
        run: RunState,
        config: Mapping[str, str],
        stream: SyncStream | None,
        left_on_device: Container[int],
    ) -> list[Data]:
        with ExitStack() as ending:
            ending.callback(current_run.reset, current_run.set(CurrentRun(run, config, stream)))
            for active in self._providers:
                guarded(active.name, "start a run", active.provider.on_run_start, config)
                ending.callback(guarded, active.name, "end a run", active.provider.on_run_end, config)
            results = program.run([self._brought(data, index, stream) for index, data in enumerate(inputs)], run)
            host = self._allocators.require(HOST)
            return [
                mark_fresh(moved(data, host, self._transfers, stream))
                if isinstance(data, Tensor) and index not in left_on_device
                else data
                for index, data in enumerate(results)
            ]

    def _brought(self, data: Data, index: int, stream: SyncStream | None) -> Data:
        """A feed, on the side where it is read."""
        device = self._input_devices[index]
        side = side_of(data.info.device) if isinstance(data, Tensor) else HOST
        if side == side_of(device):
            return data
        if HOST not in (side, side_of(device)):
            data = moved(data, self._allocators.require(HOST), self._transfers, stream)
        return moved(data, self._allocators.require(device), self._transfers, stream)
