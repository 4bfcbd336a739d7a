"""Makes the plan that a run needs at a site: the longest segment that can be lowered, or else one node in Python."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from pyort.base.errors import OrtError
from pyort.base.faults import MODEL_ERRORS
from pyort.base.interrupts import pass_on_interrupt
from pyort.graph.dims import Undecided
from pyort.graph.ir import Graph, Node, Value
from pyort.memory.values import Data
from pyort.plan.ir.instructions import Call, Host, Plan, Release, Site
from pyort.plan.lower.analysis import deferrable_values, shaping_values, updatable_inputs
from pyort.plan.lower.entry import Entry, History, SiteHistory
from pyort.plan.lower.schedule import Kind, Schedule
from pyort.plan.lower.segment import Segment, going_on, is_plannable
from pyort.plan.lower.tracing import Context, Trace
from pyort.plan.place.regions import placed
from pyort.plan.replay.encoding import Linker, Variant
from pyort.plan.replay.timings import label_of
from pyort.plan.select.registry import Declined
from pyort.plan.stock import Stock
from pyort.plan.target import Target

_Subject = TypeVar("_Subject")
_Finding = TypeVar("_Finding")


class Doubt(NamedTuple):
    """An exception in planning that is the model's error if the definitions fail too, and ours if they don't."""

    doing: str
    error: Exception


class Request(NamedTuple):
    """The run that asks for a plan. `checkpoint` may raise to end it, and it reports its `doubts` if it succeeds."""

    data_of: Callable[[Value], Data]
    checkpoint: Callable[[], None]
    doubts: list[Doubt]


def analyzed(
    target: Target, analysis: Callable[[_Subject], _Finding], subject: _Subject, nothing: _Finding
) -> _Finding:
    """What an analysis finds, or `nothing` if it fails. Plans are right without it, if slower."""
    try:
        return analysis(subject)
    except Exception as error:
        pass_on_interrupt(error)
        target.faults.report("analyzing a graph", error)
        return nothing


def empty_stock(graph: Graph, target: Target, *, is_main: bool) -> Stock:
    """The stock of a graph for which no plan has been made."""
    updatable = analyzed(target, updatable_inputs, graph, dict[int, int]()) if is_main else {}
    return Stock(Schedule(graph, inlines=target.native), History(), updatable)


class Planner:
    """Plans one graph. Only one thread at a time may use it."""

    def __init__(self, graph: Graph, target: Target, linker: Linker, stock: Stock, *, is_main: bool) -> None:
        self.schedule = schedule = stock.schedule
        deferrable = analyzed(target, deferrable_values, schedule, set[Value]()) if target.fuse else set()
        shaping = analyzed(target, shaping_values, schedule, set[Value]())
        final = set(graph.outputs if is_main else ())
        self._context = Context(target, schedule, deferrable, shaping, stock.history, final)
        self._target = target
        self._linker = linker
        self._site_histories: defaultdict[Site, SiteHistory] = defaultdict(SiteHistory)
        self._positions: dict[Node, int] = {}
        for value in graph.inputs if is_main else ():
            self._context.history.learn(value, value.fact)

    def variant_for(self, site: Site, request: Request) -> Variant:
        """A plan that fits the run."""
        step = self.schedule.steps[site.position] if site.position < len(self.schedule.steps) else None
        if step and site.barrier == site.position:
            reason = (
                "a kernel refused the data"
                if step.kind is Kind.NODE
                else "it has no steps, or a collected shape varies"
            )
            return self._by_definition(site, reason, request)
        if step and not is_plannable(self._context, step):
            return self._by_definition(site, "it has no kernel", request)
        variant = self._longest_segment(site, request)
        self._site_histories[site].plan_count += 1
        return variant

    def host_variant(self, site: Site, reason: str, entry: Entry | None = None) -> Variant:
        """Runs the step by its definition. A step of control flow stands for its whole node."""
        step = self.schedule.steps[site.position]
        last = step.block.join if step.block else site.position
        body = [
            Host(step.node, reason),
            *map(Release, self.schedule.dying.get(last, ())),
            going_on(self._context, last + 1),
        ]
        expectations, guards = (entry.expectations, list(entry.symbols.guards.values())) if entry else ([], [])
        return self._encoded(Plan(site, expectations, guards, body, {}))

    def site_after_refusal(self, site: Site, call: Call) -> Site:
        """Where a plan starts again, so that only the node whose kernel has refused its data runs in numpy."""
        if not self._positions:
            self._positions = {step.node: at for at, step in enumerate(self.schedule.steps)}
        return Site(site.position, max(self._positions[node] for node in call.nodes))

    def _longest_segment(self, site: Site, request: Request) -> Variant:
        """A step that declines leaves half its work and its guards behind, so the segment is then lowered again."""
        steps = self.schedule.steps
        stop = end = len(steps) if site.barrier is None else site.barrier
        guesses = True
        while True:
            entry = Entry(self._context.history, self._site_histories[site], guesses=guesses)
            segment, is_followed = Segment(self._context, site, entry, request.data_of), False
            try:
                segment.follow(stop, request.checkpoint)
                is_followed = True
                request.checkpoint()
                return self._encoded(placed(segment.plan()))
            except Exception as error:
                pass_on_interrupt(error)
                request.checkpoint()
                node = steps[site.position if is_followed else segment.position].node
                doing = f"assembling the nodes from {node} on" if is_followed else f"planning {node}"
                reason = self._blame(doing, error, request.doubts)
                # Assembling is done for all the steps together, so halving the segment is what finds the one at fault.
                stop = (site.position + min(segment.position, stop)) // 2 if is_followed else segment.position
                if stop == site.position and entry.has_guessed:
                    stop, guesses = end, False
                elif stop == site.position:
                    return self._by_definition(site, reason, request, entry)

    def _by_definition(self, site: Site, reason: str, request: Request, entry: Entry | None = None) -> Variant:
        """With an `entry`, it is for inputs like these only, so that others may still get kernels."""
        self._learn_from_rules(site, request)
        try:
            return self.host_variant(site, reason, entry)
        except Exception as error:
            pass_on_interrupt(error)
            self._target.faults.report(f"guarding {self.schedule.steps[site.position].node}", error)
            return self.host_variant(site, reason)

    def _learn_from_rules(self, site: Site, request: Request) -> None:
        """Notes which sizes of a node's results will change, so that the next segment's first plan has symbols."""
        step, history = self.schedule.steps[site.position], self._context.history
        if step.kind is Kind.NODE and self._target.native:
            trace = Trace(self._context, Entry(history, SiteHistory(), guesses=True), request.data_of)
            try:
                facts = trace.inferred(step.node)
            except (Declined, Undecided, *MODEL_ERRORS) as error:  # The definition gives the error, if there is one.
                pass_on_interrupt(error)
                return
            for value, fact in zip(step.node.outputs, facts):
                if value:
                    history.learn(value, fact)

    def _encoded(self, plan: Plan) -> Variant:
        """Verifies the plan if that is asked for, and makes it ready to run."""
        if self._target.verifies_plans:
            from pyort.plan.ir.verifier import verify

            verify(plan)
        variant = Variant(plan, self._linker)
        self._note_fusions([instruction for instruction in plan.body if type(instruction) is Call])
        return variant

    def _note_fusions(self, calls: Sequence[Call]) -> None:
        for call in calls:
            if len(call.nodes) > 1:
                self._target.fusions[f"one kernel: {label_of(call)}", str(call.nodes[0]), ""] = None

    def _blame(self, doing: str, error: Exception, doubts: list[Doubt]) -> str:
        """Reports the error if it is ours, now or once that is known. Gives the reason that a profile shows."""
        if isinstance(error, (Declined, OrtError, MemoryError)):
            return str(error)
        if isinstance(error, MODEL_ERRORS):
            doubts.append(Doubt(doing, error))
        else:
            self._target.faults.report(doing, error)
        return f"planning it failed: {type(error).__name__}: {error}"
