"""Executes a session's program, with the logging, profiling, captures and providers that a run may need around it."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from pyort.base.errors import OrtError
from pyort.base.finalizers import when_gone
from pyort.base.logging import INFO, VERBOSE, Logger
from pyort.kernels.frames import Runner
from pyort.memory.sparse import sparse_of
from pyort.memory.values import Data, Tensor
from pyort.plan.program import DirectInput, Program
from pyort.plan.replay.run_state import RunState
from pyort.runtime.capture import Captures, graph_id_of
from pyort.runtime.provisioning import SHRINK_KEY, Provisions, arenas_of, arenas_to_shrink
from pyort.runtime.results import detach
from pyort.runtime.run_options import RunOptions

if TYPE_CHECKING:
    from pyort.providers.running import ProviderRuns
    from pyort.runtime.profiling import Profile
    from pyort.runtime.shadowing import Shadow

_NO_OPTIONS = RunOptions()


class Executor:
    """Computes a graph's outputs from its inputs. Any number of threads may use it at once.

    `provider_runs` is None if the CPU runs every node. `sparse_outputs` holds the indices of the sparse results.
    """

    def __init__(
        self,
        program: Program,
        provisions: Provisions,
        provider_runs: ProviderRuns | None,
        captures: Captures,
        sparse_outputs: Sequence[int],
    ) -> None:
        self.captures = captures
        self.profile_start_ns = 0
        self._program = program
        self._provisions = provisions
        self._provider_runs = provider_runs
        self._sparse_outputs = frozenset(sparse_outputs)
        self._regions = [arena.regions for arena in arenas_of(provisions.allocators)]
        self._profile: Profile | None = None
        self._shadow: Shadow | None = None
        self._write_profile: Callable[[], str | None] | None = None
        # A plain run has nothing to do but to call the program.
        self._is_plain = not (provider_runs or captures.enabled or sparse_outputs or provisions.logger.severity <= INFO)

    def make_runner(self, inputs: Sequence[DirectInput], output_names: Sequence[str]) -> Runner:
        """Makes what carries plain runs out natively. It leaves them to `execute` while a region must age."""
        copy = partial(detach, allocator=self._provisions.allocator, fresh={})
        runner = self._program.runner(inputs, output_names, copy, [regions.idle for regions in self._regions])
        if not self._is_plain:
            runner.disable()
        return runner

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
            return self._program.run(inputs, run)
        return self._execute_observed(inputs, run, options or _NO_OPTIONS, targets or {})

    def _execute_observed(
        self, inputs: list[Data], run: RunState, options: RunOptions, targets: Mapping[int, Tensor | None]
    ) -> list[Data]:
        """Executes a run that is not plain, under its own logger and within a profile if one is being taken."""
        session_logger = self._provisions.logger
        log_id = ":".join(filter(None, (session_logger.log_id, options.tag)))
        logger = session_logger.derive(log_id, options.log_severity_level)
        send_results = self._shadow.begin(inputs, options) if self._shadow else None
        with ExitStack() as ending:
            profile = self._profile_run(run, options, logger, ending)
            logger.log(VERBOSE, "a run begins")
            try:
                results = self._execute_configured(inputs, run, options, targets, logger, profile)
            except OrtError as error:
                logger.log(INFO, f"a run failed: {error}")
                raise
            logger.log(VERBOSE, "a run has ended")
        if send_results:
            send_results(results)
        return [sparse_of(data) if index in self._sparse_outputs else data for index, data in enumerate(results)]

    def _profile_run(self, run: RunState, options: RunOptions, logger: Logger, ending: ExitStack) -> Profile | None:
        """Records the run until `ending` closes: in the session's profile, or else in its own if it asks for one."""
        profile = self._profile
        if profile is None and options.enable_profiling:
            from pyort.runtime.profiling import Profile

            profile = Profile(options.profile_file_prefix, logger)
            profile.include(self._provisions.providers)
            ending.callback(profile.end)
        if profile:
            run.timings = [] if run.timings is None else run.timings
            ending.callback(profile.add_nodes, run.timings)
            ending.enter_context(profile.span("model_run"))
        return profile

    def _execute_configured(
        self,
        inputs: list[Data],
        run: RunState,
        options: RunOptions,
        targets: Mapping[int, Tensor | None],
        logger: Logger,
        profile: Profile | None,
    ) -> list[Data]:
        """Runs the program as the captured graph that the options name, and then shrinks the arenas that they list."""
        graph_id = graph_id_of(options.config)
        run.frames = self.captures.frames_for(graph_id)
        shrinking = arenas_to_shrink(self._provisions.allocators, options.config.get(SHRINK_KEY, ""))
        try:
            if self._provider_runs is None:
                return self._program.run(inputs, run)
            from pyort.providers.steps import CurrentRun

            streams: dict[Any, Any] = {None: options.stream} if options.stream else {}
            current = CurrentRun(run, options.config, streams, targets, logger, profile.observe if profile else None)
            return self._provider_runs.run(self._program, inputs, current, graph_id)
        finally:
            if shrinking:
                self.captures.empty_pool()
                self._program.frames.drop_idle()
            for arena in shrinking:
                arena.shrink()

    def continue_profile(self, profile: Profile) -> None:
        """Adds every run to the profile of the load.

        Its file is written once: by `end_profiling`, when the program dies, or at the latest when the process exits.
        """
        profile.include(self._provisions.providers)
        self._profile, self.profile_start_ns, self._is_plain = profile, profile.start_time_ns, False
        self._write_profile = weakref.finalize(profile, profile.end)
        when_gone(self._program, self._write_profile)

    def show_runs_to(self, shadow: Shadow) -> None:
        """Offers every run to `pyort exec --shadow`. This must come before `make_runner`."""
        self._shadow, self._is_plain = shadow, False

    def end_profiling(self) -> str:
        """Writes the session's profile and returns its file's name, or "" if there is no profile in progress."""
        self._profile = None
        return (self._write_profile and self._write_profile()) or ""

    def replace_captures(self, captures: Captures) -> None:
        """Forgets the graphs that the CPU has captured, and captures from now on as `captures` is set up to."""
        self.captures = captures
        self._is_plain = self._is_plain and not captures.enabled

    def release_captured_graph(self, graph_id: int) -> None:
        self.captures.release(graph_id)
        if self._provider_runs:
            self._provider_runs.release_captured_graph(graph_id)
