"""A graph made ready to run. Its plans are made when a run first needs them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from pyort.base.errors import OrtError
from pyort.base.faults import MODEL_ERRORS
from pyort.base.float_errors import ignoring_float_errors
from pyort.base.fork import fork_safe_lock
from pyort.base.interrupts import pass_on_interrupt
from pyort.graph.ir import Graph, Value
from pyort.memory.values import Data
from pyort.plan.ir.terms import Term
from pyort.plan.lower.analysis import deferrable_values, shaping_values, updatable_inputs
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.entry import Entry, History
from pyort.plan.lower.tracing import Trace, may_be_planned
from pyort.plan.packing.layouts import Packed
from pyort.plan.replay.python_step import PythonStep
from pyort.plan.replay.run_state import RunState
from pyort.plan.replay.stretch import DONE, MISFIT, Guarded, LayoutFailed, Stretch
from pyort.plan.select.registry import Declined
from pyort.plan.target import Target

MAX_VARIANTS = 32  # of the stretch that starts at one node; a new one replaces the oldest

_Finding = TypeVar("_Finding")


class Variant(NamedTuple):
    """One way to run some nodes. It serves every input for which its guards hold."""

    stretch: Guarded
    next_node: int
    dead_slots: list[int]


class _Doubt(NamedTuple):
    """An exception in planning that is the model's error if the definitions fail too, and ours if they don't."""

    doing: str
    error: Exception


class Program:
    """Values live in numbered slots. At each position, a run takes the first variant whose guards hold."""

    def __init__(self, graph: Graph, target: Target, *, is_main: bool = False) -> None:
        self.graph = graph
        self._target = target
        self._nodes = list(graph.nodes)
        self._slots: dict[Value | None, int] = {}
        self._initial: list[Data] = []
        self._input_count = len([self._slot_of(value) for value in (*graph.inputs, *graph.captures)])
        self._steps = [PythonStep(node, self._slot_of, lambda body: Program(body, target)) for node in self._nodes]
        self._outputs = [self._slot_of(value) for value in graph.outputs]
        self._last_use = {value: at for at, node in enumerate(self._nodes) for value in (*node.writes(), *node.reads())}
        self._last_use.update(dict.fromkeys(graph.outputs, len(self._nodes)))
        self._dying: list[list[int]] = [[] for _ in range(len(self._nodes) + 1)]
        for node in self._nodes:
            for value in node.writes():
                self._dying[self._last_use[value]].append(self._slots[value])
        self._is_plannable = [target.native and may_be_planned(node) for node in self._nodes]
        self._variants: list[list[Variant]] = [[] for _ in self._nodes]
        self._deferrable = self._analyzed(deferrable_values, set[Value]()) if target.fuse else set()
        self._shaping = self._analyzed(shaping_values, set[Value]())
        self._final = graph.outputs if is_main else []
        self.updatable = self._analyzed(updatable_inputs, dict[int, int]()) if is_main else {}
        self._history = History()
        self._lock = fork_safe_lock()
        for slot, value in enumerate(graph.inputs if is_main else ()):
            shape = value.fact.known_shape or ()
            self._history.varying.update((slot, axis) for axis, dim in enumerate(shape) if not isinstance(dim, int))

    def _analyzed(self, analysis: Callable[[Graph], _Finding], nothing: _Finding) -> _Finding:
        try:
            return analysis(self.graph)
        except Exception as error:
            self._target.faults.report(f"analyzing the graph {self.graph.name!r}", error)
            return nothing

    def _slot_of(self, value: Value | None) -> int:
        if value not in self._slots:
            self._slots[value] = len(self._initial)
            self._initial.append(value and (value.fact if isinstance(value.fact, Packed) else value.constant))
        return self._slots[value]

    def run(self, inputs: list[Data], run: RunState) -> list[Data]:
        slots = self._initial.copy()
        slots[: self._input_count] = inputs
        position, end = 0, len(self._nodes)
        doubts: list[_Doubt] = []
        while position < end:
            for stretch, stop, dead in self._variants[position]:
                try:
                    outcome = stretch.run(slots, run)
                except LayoutFailed as error:
                    self._blame(f"laying out the nodes from {self._nodes[position]} on", error, doubts)
                    continue
                if outcome != MISFIT:
                    if outcome != DONE:  # also after a kernel's refusal, to which the definition gives a meaning
                        self._run_in_python(position, stop, slots, run, stretch.reason)
                    for slot in dead:
                        slots[slot] = None
                    position = stop
                    break
            else:
                if self._is_plannable[position]:
                    self._add_variant(position, slots, run, doubts)
                else:
                    self._run_in_python(position, position + 1, slots, run, "it has no kernel")
                    position += 1
        for doubt in doubts:
            self._target.faults.report(*doubt)
        return [slots[slot] for slot in self._outputs]

    def _run_in_python(self, start: int, stop: int, slots: list[Data], run: RunState, reason: str) -> None:
        for position in range(start, stop):
            run.obey_cancellation()
            self._steps[position].run(slots, run, reason)
            for slot in self._dying[position]:
                slots[slot] = None

    def _add_variant(self, start: int, slots: list[Data], run: RunState, doubts: list[_Doubt]) -> None:
        before = self._variants[start]
        with self._lock:
            if self._variants[start] is before:  # or else another thread has just added one, which may fit
                variant = ignoring_float_errors(self._plan, start, slots, run, doubts)
                self._variants[start] = [variant, *before[: MAX_VARIANTS - 1]]

    def _plan(self, start: int, slots: list[Data], run: RunState, doubts: list[_Doubt]) -> Variant:
        """The longest stretch from `start` that can be planned, or else that one node by its definition."""
        stop = len(self._nodes)
        while True:  # a node that declines leaves half its work and its guards behind, so the trace starts again
            entry = Entry(self._history)
            trace = self._new_trace(entry, slots, run)
            position = start
            try:
                while position < stop and self._is_plannable[position]:
                    trace.follow(self._nodes[position])
                    position += 1
                stop = position
                run.obey_cancellation()
                return _checked(self._assemble(start, stop, entry, trace), slots)
            except Exception as error:
                pass_on_interrupt(error)
                run.obey_cancellation()
                is_traced = position == stop
                if is_traced and isinstance(error, OrtError):  # sizes that no memory can hold
                    raise
                node = self._nodes[start if is_traced else position]
                doing = f"assembling the nodes from {node} on" if is_traced else f"planning {node}"
                reason = self._blame(doing, error, doubts)
                # Assembling is done for all the nodes together, so halving the stretch is what finds the one at fault.
                stop = (start + stop) // 2 if is_traced else position
                if stop == start:
                    return self._by_definition(start, entry, reason, slots)

    def _assemble(self, start: int, stop: int, entry: Entry, trace: Trace) -> Variant:
        made = [value for node in self._nodes[start:stop] for value in node.writes()]
        exports = [(self._slots[value], value) for value in made if self._last_use[value] >= stop]
        dying = {slot for position in range(start, stop) for slot in self._dying[position]}
        dead = list(dying.difference(self._slots[value] for value in made))
        return Variant(Stretch(self._target, entry, trace, exports, self._final), stop, dead)

    def _by_definition(self, position: int, entry: Entry, reason: str, slots: list[Data]) -> Variant:
        """For inputs like these; or for all, if the guards that tell them apart are themselves at fault."""
        try:
            return _checked(Variant(Guarded(entry, reason=reason), position + 1, []), slots)
        except Exception as error:
            self._target.faults.report(f"guarding {self._nodes[position]}", error)
            return Variant(Guarded(Entry(self._history), reason=reason), position + 1, [])

    def _blame(self, doing: str, error: Exception, doubts: list[_Doubt]) -> str:
        """Reports the error if it is ours, now or once that is known. Gives the reason that a profile shows."""
        if isinstance(error, LayoutFailed):
            error = error.error
        if isinstance(error, (Declined, OrtError, MemoryError)):
            return str(error)
        if isinstance(error, MODEL_ERRORS):
            doubts.append(_Doubt(doing, error))
        else:
            self._target.faults.report(doing, error)
        return f"planning it failed: {type(error).__name__}: {error}"

    def _new_trace(self, entry: Entry, slots: list[Data], run: RunState) -> Trace:
        def admit(value: Value) -> Term:
            return entry.admit(self._slots[value], slots[self._slots[value]], with_content=value in self._shaping)

        return Trace(Builder(self._target), admit, self._deferrable, run.obey_cancellation)


def _checked(variant: Variant, slots: list[Data]) -> Variant:
    """A variant that didn't serve the run that it was made for would be made again without end."""
    if not variant.stretch.fits(slots):
        raise RuntimeError("a plan's guards refuse the inputs that it was made for")
    return variant
