"""The part of a session that runs its program, with whatever the run's options and the providers put around that."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from pyort.base.errors import Fail, OrtError
from pyort.base.logging import INFO, VERBOSE, Logger
from pyort.graph.types import SparseTensorType
from pyort.memory.sparse import sparse_of
from pyort.memory.values import Data, Tensor
from pyort.plan.replay.run_state import RunState
from pyort.providers.cpu import CPU_PROVIDER
from pyort.runtime.assignment import RECORD_KEY, AssignedSubgraph
from pyort.runtime.capture import Captures, graph_id_of
from pyort.runtime.loading import LoadedModel
from pyort.runtime.options import SessionOptions
from pyort.runtime.provisioning import SHRINK_KEY, arenas_to_shrink
from pyort.runtime.run_options import RunOptions

if TYPE_CHECKING:
    from pyort.runtime.profiling import Profile

_NO_OPTIONS = RunOptions()


class RunningModel(LoadedModel):
    def execute(
        self,
        inputs: list[Data],
        run: RunState,
        options: RunOptions | None,
        targets: Mapping[int, Tensor | None] | None = None,
    ) -> list[Data]:
        """Computes every output of the graph from every input, both in the graph's order.

        With other providers than the CPU's, an input may be a `Tensor` on a device. So may an output that has an entry
        in `targets`: the tensor that a provider may write, or None.
        """
        for regions in self._regions:
            if regions.idle:
                regions.count_run()
        if self._is_plain and (options is None or options.is_plain()):
            return self.program.run(inputs, run)
        options = options or _NO_OPTIONS
        log_id = ":".join(filter(None, (self.logger.log_id, options.tag)))
        logger = self.logger.derive(log_id, options.log_severity_level)
        with ExitStack() as ending:
            profile = self._start_profile(run, options, logger, ending)
            logger.log(VERBOSE, "a run begins")
            try:
                results = self._execute(inputs, run, options, targets or {}, logger, profile)
            except OrtError as error:
                logger.log(INFO, f"a run failed: {error}")
                raise
            logger.log(VERBOSE, "a run has ended")
        are_sparse = (isinstance(port.type, SparseTensorType) for port in self.outputs)
        return [sparse_of(data) if is_sparse else data for data, is_sparse in zip(results, are_sparse)]

    def _start_profile(self, run: RunState, options: RunOptions, logger: Logger, ending: ExitStack) -> Profile | None:
        profile = self.profile
        if profile is None and options.enable_profiling:
            from pyort.runtime.profiling import Profile

            profile = Profile(options.profile_file_prefix, logger)
            profile.include(self.providers)
            ending.callback(profile.end)
        if profile:
            run.timings = [] if run.timings is None else run.timings
            ending.callback(profile.add_nodes, run.timings)
            ending.enter_context(profile.span("model_run"))
        return profile

    def _execute(
        self,
        inputs: list[Data],
        run: RunState,
        options: RunOptions,
        targets: Mapping[int, Tensor | None],
        logger: Logger,
        profile: Profile | None,
    ) -> list[Data]:
        graph_id = graph_id_of(options.config)
        run.workspaces = self.captures.workspaces_for(graph_id)
        shrinking = arenas_to_shrink(self.allocators, options.config.get(SHRINK_KEY, ""))
        try:
            if self._provider_runs is None:
                return self.program.run(inputs, run)
            from pyort.providers.steps import CurrentRun

            streams: dict[Any, Any] = {None: options.stream} if options.stream else {}
            current = CurrentRun(run, options.config, streams, targets, logger, profile and profile.observe)  # type: ignore[arg-type]
            return self._provider_runs.run(self.program, inputs, current, graph_id)
        finally:
            if shrinking:
                self.captures.empty_pool()
                self.provider.target.workspaces.drop_idle()
            for arena in shrinking:
                arena.shrink()

    def end_profiling(self) -> str:
        """The name of the profile's file, or "" if there is no profile in progress."""
        self.profile = None
        return (self._profile_writer and self._profile_writer()) or ""

    def recorded_assignment(self) -> list[AssignedSubgraph]:
        if self.assignment is None:
            raise Fail(f"the session did not record who runs which node; set {RECORD_KEY} to 1")
        return self.assignment

    def release_captured_graph(self, graph_id: int) -> None:
        self.captures.release(graph_id)
        if self._provider_runs:
            self._provider_runs.release_captured_graph(graph_id)

    def set_dynamic_options(self, options: Mapping[str, str]) -> None:
        for active in self.providers:
            active.call("take its options", "set_dynamic_options", options)

    def synchronize(self) -> None:
        for active in self.providers:
            active.call("wait for its device", "synchronize")

    def set_cpu_options(self, options: SessionOptions) -> None:
        """Takes options that differ only in those of the CPU provider, which need no new load."""
        self.captures = Captures(self.allocator, options.provider_options(CPU_PROVIDER))
        self.options = options
        self._is_plain = self._is_plain and not self.captures.enabled
