"""A graph made ready to run. A run is one native call, which returns early only for what needs Python.

The planner is imported when a run first needs it, since a compiled model brings its plans along.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pyort.base.addresses import address_of_pointer
from pyort.base.cancellation import NEVER_RAISED, CancellationFlag
from pyort.base.errors import as_ort_error
from pyort.base.float_errors import ignoring_float_errors
from pyort.base.fork import fork_safe_lock
from pyort.base.interrupts import pass_on_interrupt
from pyort.graph.ir import Graph, Node, Value
from pyort.kernels._native import lib
from pyort.kernels.frames import Frame, Runner
from pyort.memory.element_types import DType
from pyort.memory.values import Data
from pyort.plan.ir.instructions import Allocate, Host, Plan, Site
from pyort.plan.replay.encoding import Linker, Variant
from pyort.plan.replay.frames import Frames
from pyort.plan.replay.python_step import DirectStep, PythonStep
from pyort.plan.replay.run_state import RunState
from pyort.plan.replay.sites import Chain, Sites
from pyort.plan.replay.timings import timings_of
from pyort.plan.stock import Stock
from pyort.plan.target import Target

if TYPE_CHECKING:
    from pyort.plan.planner import Doubt, Planner

_IS_PROFILED, _HAS_DESTINATIONS = lib.RUN_IS_PROFILED, lib.RUN_HAS_DESTINATIONS
_FINISHED, _HOST, _ALLOCATE = lib.EVENT_FINISHED, lib.EVENT_HOST, lib.EVENT_ALLOCATE


class DirectInput(NamedTuple):
    """What a `Runner` puts into one of the first slots: the array that is fed under this name, or else the default."""

    name: str | None = None
    dtype: DType | None = None  # With None, no array is accepted.
    shape: tuple[int, ...] | None = None  # A size of -1 is free. With None, so is the rank.
    is_required: bool = False
    default: Data = None
    key_type: type | None = None  # With one, the input is a map whose values have the `dtype`.


class _Slots(dict[Value, int]):
    """Numbers the values that pass from plan to plan, as they are first asked for."""

    def __missing__(self, value: Value) -> int:
        return self.setdefault(value, len(self))


class Program:
    """Plans are made when a run first needs them. Any number of threads may run a program at once.

    The session's program is given no `frames`, and shares its own with those of the subgraphs that definitions run.
    A run looks for its plans in the `stock` before it makes any.
    """

    def __init__(self, graph: Graph, target: Target, frames: Frames | None = None, stock: Stock | None = None) -> None:
        if stock is None:
            from pyort.plan.planner import empty_stock

            stock = empty_stock(graph, target, is_main=frames is None)
        self.stock = stock
        self.graph = graph
        self.frames = frames or Frames(target.allocator)
        self._is_main = frames is None
        self._target = target
        self.pool = target.pool.pointer
        self._pool = address_of_pointer(self.pool)
        self._sites, self._slots = Sites(), _Slots()
        self._linker = Linker(target.kernels, self._slots.__getitem__, self._sites.address_of)
        self._made_planner: Planner | None = None
        self._untried = {site: list(plans) for site, plans in stock.plans.get(target.pool.size, {}).items()}
        # A value that is listed twice among the inputs takes up two slots, since a run is given both.
        for value in stock.entering:
            self._slots[Value() if value in self._slots else value]
        self._presets = stock.presets
        self._outputs = [self._slots[value] for value in graph.outputs]
        self._start = self._sites.address_of(Site(0))
        self._python_steps: dict[Node, PythonStep] = {}
        self._direct_steps: dict[Node, DirectStep] = {}
        self._lock = fork_safe_lock()
        self.updatable = stock.updatable

    @property
    def _planner(self) -> Planner:
        from pyort.plan.planner import Planner

        with self._lock:
            if self._made_planner is None:
                self._made_planner = Planner(self.graph, self._target, self._linker, self.stock, is_main=self._is_main)
            return self._made_planner

    def plans(self) -> list[Plan]:
        """Those that runs have made so far, in the order of the graph."""
        chains = sorted(self._sites.chains.values(), key=lambda chain: chain.site.position)
        return [variant.plan for chain in chains for variant in chain.variants]

    def run(self, inputs: list[Data], run: RunState) -> list[Data]:
        """The graph's outputs. A run that fails drops its frame, and all that is in it."""
        frames = run.frames or self.frames
        try:
            frame = frames.idle.pop()
        except IndexError:
            frame = frames.new()
        _epoch = self._sites.epoch  # It keeps the plans alive that this run may be in.
        flags = run.timings is not None and _IS_PROFILED
        if run.destinations:
            flags |= _HAS_DESTINATIONS
            for value, array in run.destinations.items() if self._is_main else ():
                frame.offer(self._slots[value], array)
        event = frame.start(self._start, inputs + self._presets, self._pool, run.cancellation.address, flags)
        if event != _FINISHED:
            self._serve(event, frame, run)
        results = frame.finish(self._outputs, run.fresh if self._is_main else None)
        if not frame.is_oversized or frames.keeps_oversized:
            frames.idle.append(frame)
        return results

    def runner(
        self,
        inputs: Sequence[DirectInput],
        output_names: Sequence[str],
        detach: Callable[[Data], Data],
        obstacles: Sequence[dict[Any, Any]],
    ) -> Runner:
        """Makes the native form of `run`, for runs that have no profile, no frames of their own and no destinations."""
        return Runner(
            site=self._start,
            pool=self._pool,
            epoch=self._sites.anchored_epoch,
            idle_frames=self.frames.idle,
            new_array=self._target.allocator.result,
            serve=self._serve_runner,
            direct_steps=self._direct_steps,
            inputs=(*inputs, *(DirectInput(default=constant) for constant in self._presets)),
            outputs=tuple(self._outputs),
            output_slots=dict(zip(output_names, self._outputs, strict=True)),
            detach=detach,
            obstacles=tuple(obstacles),
        )

    def _serve_runner(self, event: int, frame: Frame, cancellation: CancellationFlag | None) -> None:
        self._serve(event, frame, RunState(cancellation or NEVER_RAISED))

    def _serve(self, event: int, frame: Frame, run: RunState) -> None:
        """Does what the interpreter asks for, until the run has finished."""
        doubts: list[Doubt] = []
        newest: tuple[int | None, int] | None = None
        while event != _FINISHED:
            if event == _HOST:
                self._run_in_python(frame.subject(), frame, run)
            elif event == _ALLOCATE:
                self._allocate(frame.subject(), frame, run)
            elif event == lib.EVENT_NO_PLAN:
                # The newest plan has refused the very run that it was made for if no other has run since.
                is_misfit = newest == (frame.number, frame.jumps)
                newest = self._plan(frame.subject(), frame, run, doubts, is_misfit=is_misfit), frame.jumps
            else:
                self._provide(event, frame, run)
            event = frame.resume()
        if self._is_main and self._python_steps and self._target.native:
            self._target.numpy_share.total_seconds += frame.nanoseconds_without_python * 1e-9
            self._target.numpy_share.warn_if_large(self._target.faults.logger)
        for doubt in doubts:
            self._target.faults.report(*doubt)

    def _provide(self, event: int, frame: Frame, run: RunState) -> None:
        """Handles the events that a warm run rarely has."""
        frames = run.frames or self.frames
        match event:
            case lib.EVENT_NEEDS_WORKSPACE:
                frames.grow_workspace(frame, frame.number)
            case lib.EVENT_NEEDS_HEAP:
                frame.add_to_heap(frames.memory(frame.number))
            case lib.EVENT_NEEDS_DENSE:
                frame.put(frame.number, frame.get(frame.number).copy(), False)
            case lib.EVENT_REFUSED:
                site = self._planner.site_after_refusal(frame.plan().plan.site, frame.subject())
                frame.jump(self._sites.address_of(site))
            case lib.EVENT_REPORT if run.timings is not None:
                run.timings += timings_of(frame)
            case lib.EVENT_OUT_OF_MEMORY:
                raise as_ort_error(MemoryError())
        run.obey_cancellation()

    def _allocate(self, instruction: Allocate, frame: Frame, run: RunState) -> None:
        """Gives a value the caller's own buffer if that fits, and otherwise a new one."""
        value, shape, dtype = instruction.value, frame.requested_shape(), instruction.tensor.dtype
        array = run.destinations.get(value)
        is_new = array is None or array.shape != shape or array.dtype != dtype
        if is_new:
            array = self._target.placements.get(value, self._target.allocator).result(shape, dtype)
        frame.put(self._slots[value], array, is_new)

    def _run_in_python(self, instruction: Host, frame: Frame, run: RunState) -> None:
        run.obey_cancellation()
        step = self._python_steps.get(instruction.node) or self._new_python_step(instruction.node)
        seconds = step.run(frame, run, instruction.reason)
        if self._is_main:  # The time of a subgraph is part of its node's.
            self._target.numpy_share.total_seconds += seconds
        if step.direct:  # A run in Python has shown that the definition gives all the outputs.
            self._direct_steps[instruction.node] = step.direct
        if step.is_fallback:
            self._target.numpy_share.note(instruction.node.op_type, instruction.reason, seconds)

    def _new_python_step(self, node: Node) -> PythonStep:
        """A node's subgraphs get programs of their own only now, since most never run by a definition."""

        def build(body: Graph) -> Program:
            return Program(body, self._target, self.frames)

        with self._lock:
            step = PythonStep(
                node, lambda x: self.stock.outer.get(x, x), self._slots.__getitem__, build, self._target.pool.size
            )
            return self._python_steps.setdefault(node, step)

    def _plan(self, chain: Chain, frame: Frame, run: RunState, doubts: list[Doubt], *, is_misfit: bool) -> int | None:
        """Adds a plan to a site at which none fits the run, and gives its address."""
        site = chain.site
        if frame.has_overflowed and (is_misfit or frame.number == chain.overflowing):
            # No register holds these sizes, so another plan would not help. The definition gives them a meaning.
            chain.overflowing = frame.number
            frame.jump(self._sites.address_of(Site(site.position, site.position)))
            return None
        with self._lock:
            if chain.last_address != frame.number:  # Another thread has just added a plan, which may fit.
                chain.link()
                return None

            def data_of(value: Value) -> Data:
                return frame.peek(self._slots[value])

            if stocked := self._from_stock(site, data_of):
                self._sites.add(chain, stocked)
                return None
            from pyort.plan.planner import Request

            request = Request(data_of, run.obey_cancellation, doubts)
            variant = (
                self._after_misfit(site)
                if is_misfit
                else ignoring_float_errors(self._planner.variant_for, site, request)
            )
            self._sites.add(chain, variant)
        return variant.address

    def _from_stock(self, site: Site, data_of: Callable[[Value], Data]) -> Variant | None:
        """The next stocked plan that may fit the run, verified. One that is malformed rules out all the others."""
        untried = self._untried.get(site)
        if not untried:
            return None
        from pyort.plan.ir.verifier import verify

        try:
            for stocked in untried:
                if stocked.may_fit(data_of):
                    verify(stocked.plan)
                    variant = Variant(stocked.plan, self._linker)
                    untried.remove(stocked)
                    return variant
        except Exception as error:
            pass_on_interrupt(error)
            self._untried = {}
            self._target.faults.logger.warning(f"the compiled plans are ignored, since one is malformed: {error}")
        return None

    def _after_misfit(self, site: Site) -> Variant:
        """A plan that doesn't serve the run that it was made for would be made again without end."""
        error = RuntimeError("a plan's guards refuse the inputs that it was made for")
        self._target.faults.report(f"guarding {self._planner.schedule.steps[site.position].node}", error)
        return self._planner.host_variant(site, f"planning it failed: {error}")
