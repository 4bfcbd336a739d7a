"""Lowers nodes one after another, with the tensors of a real run as examples of their inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pyort.base.interrupts import pass_on_interrupt
from pyort.graph.dims import Expr, Undecided, example_of, key_of
from pyort.graph.facts import Fact
from pyort.graph.ir import Node, Value
from pyort.kernels._native import lib
from pyort.memory.allocators import MAX_ALLOCATION
from pyort.memory.element_types import FLOAT32, FLOAT64
from pyort.memory.values import Data
from pyort.ops.binding import check_operand_types
from pyort.ops.inference import infer
from pyort.plan.ir.terms import Term, has_known_sizes, is_one, is_plain
from pyort.plan.lower.builder import Builder, Deferred
from pyort.plan.lower.entry import Entry, History
from pyort.plan.lower.schedule import Schedule, fits_in_slot
from pyort.plan.packing.layouts import Packed
from pyort.plan.select.registry import Declined, Lowering, lowering_of
from pyort.plan.target import Target

_MAX_FOLDED_SIZE = 4096  # elements that numpy may compute while planning


class Context(NamedTuple):
    """What all the plans of one graph are made from. `pyort.plan.lower.analysis` explains the two sets."""

    target: Target
    schedule: Schedule
    deferrable: set[Value]
    shaping: set[Value]
    history: History
    final: set[Value]  # the outputs that go to the session's caller


def may_be_planned(node: Node) -> bool:
    """Whether the node has a kernel, or a rule for shape arithmetic."""
    return bool(lowering_of(node) or node.operator.content)


class Trace:
    """The terms of one plan's values. `data_of` gives what a value holds in the run that asked for the plan."""

    def __init__(self, context: Context, entry: Entry, data_of: Callable[[Value], Data]) -> None:
        self.context = context
        self.plan = Builder(context.target, entry.new_symbol, context.deferrable)
        self.terms: dict[Value, Term] = {}
        self.operands: dict[Node, list[Term | None]] = {}
        self.forwarded: dict[Value, Value] = {}  # Each holds whatever another value does, which need not be a tensor.
        # The results whose size a kernel counts can't lie in the workspace, which is laid out before any kernel runs.
        self.counted: list[Value] = []
        self._entry = entry
        self._data_of = data_of
        self._counters: dict[Value, Expr] = {}

    def follow(self, node: Node) -> None:
        """Lowers a node. After any exception, the plan may hold part of its work, and is of no further use."""
        try:
            results = self._lower(node)
        except Undecided:
            raise Declined("a shape or a setting depends on the data") from None
        for value, term in zip(node.outputs, results):
            if value is not None:
                if term is None:
                    raise RuntimeError(f"{node} gave no term for {value.name!r}")
                self.terms[value] = term if value in self.context.deferrable else self.plan.tensor(term)

    def source_of(self, value: Value) -> Value:
        """The value that really holds what this one stands for."""
        value = self.context.schedule.resolved(value)
        return self.forwarded.get(value, value)

    def forward(self, value: Value, source: Value) -> None:
        self.forwarded[value] = self.source_of(source)

    def term_of(self, value: Value) -> Term:
        """A value that is neither a constant nor made by this plan becomes one of the plan's inputs."""
        source = self.source_of(value)
        if source not in self.terms:
            if isinstance(source.fact, Packed):
                return source.fact
            constant = source.constant
            if constant is None:
                with_content = not self.context.shaping.isdisjoint((value, source))
                self.terms[source] = self._entry.admit(source, self._data_of(source), with_content=with_content)
            elif fits_in_slot(constant):
                self.terms[source] = self.plan.constant(constant)
            else:
                raise Declined(
                    f"kernels don't take {f'{constant.ndim} axes' if is_plain(constant.dtype) else constant.dtype}"
                )
        return self.terms[source]

    def counter(self, value: Value) -> Expr:
        """The number of a loop's current iteration."""
        if value not in self._counters:
            self._counters[value] = self._entry.admit_counter(value, self._data_of(value))
        return self._counters[value]

    def inferred(self, node: Node) -> list[Fact]:
        """What the operator's rules say of the node's outputs."""
        found = lowering_of(node)
        read = node.inputs[: found.reads] if found else node.inputs
        inputs = self.operands[node] = [self.term_of(value) if value else None for value in read]
        check_operand_types(node, inputs)
        return infer(node, inputs)

    def _lower(self, node: Node) -> Sequence[Term | None]:
        """A term for each output: by shape arithmetic, by folding, or else by the node's lowering."""
        plan, found = self.plan, lowering_of(node)
        plan.node, plan.results = node, self.inferred(node)
        inputs = self.operands[node]
        wanted = [fact for value, fact in zip(node.outputs, plan.results) if value is not None]
        if found and found.counts and not all(map(has_known_sizes, wanted)):
            self.counted = node.writes()
            return _listed(found.lower(plan, *inputs, **node.attributes))
        for fact in wanted:
            _require_plannable(fact, inputs)
        if len(plan.results) == 1 and plan.results[0].known_content is not None:
            return [self._known(plan.results[0])]
        if _is_foldable(node, found, inputs, wanted):
            return self._folded(node, inputs)
        if not found:
            raise Declined("it has no kernel")
        if not found.takes_empty:
            if wanted and all(any(type(dim) is int and not dim for dim in fact.shape) for fact in wanted):
                return [
                    plan.allocate(x.dtype, x.shape) if value else None for value, x in zip(node.outputs, plan.results)
                ]
            _require_elements(inputs, wanted)
        for term in inputs:
            if isinstance(term, Deferred) and not term.result and (result := term.take_over(plan, inputs)):
                return self._checked(node, result)
        return self._checked(node, found.lower(plan, *inputs, **node.attributes))

    def _checked(self, node: Node, lowered: Any) -> list[Term | None]:
        """A lowering's results, which must be what the operator's rules say."""
        results: list[Any] = _listed(lowered)
        for value, term, fact in zip(node.outputs, results + [None] * len(node.outputs), self.plan.results):
            if value is not None:
                if term is None:
                    raise Declined(f"its kernel doesn't give the output {value.name!r}")
                if not (term.dtype == fact.dtype and term.shape == fact.shape):  # Comparing symbols records guards.
                    raise RuntimeError(f"{node} is lowered to another type or shape than its rules give")
        return [term.result or term if isinstance(term, Deferred) else term for term in results]

    def _known(self, fact: Fact) -> Term:
        """The result of shape arithmetic, which takes memory only if a kernel reads it."""
        if fact.constant is not None:
            return self.plan.constant(fact.constant)
        return self.plan.table(fact.dtype, fact.shape, fact.content.reshape(-1).tolist())

    def _folded(self, node: Node, inputs: list[Term | None]) -> list[Term | None]:
        """The results of a node whose inputs are all constants in this plan."""
        try:
            results = node.operator.run([term and term.constant for term in inputs], node.attributes)
        except Exception as error:
            pass_on_interrupt(error)
            raise Declined(str(error)) from error
        if len(results) < len(node.outputs):
            raise Declined("it lists too many outputs")
        return [self.plan.constant(result) if value else None for value, result in zip(node.outputs, results)]


def _listed(lowered: Any) -> list[Any]:
    return [*lowered] if isinstance(lowered, (list, tuple)) else [lowered]


def _is_foldable(node: Node, found: Lowering | None, inputs: list[Term | None], wanted: list[Fact]) -> bool:
    """Whether numpy may compute the node now, because its inputs are constants and its results are small."""
    return (
        all(term is None or term.constant is not None for term in inputs)
        and node.operator.pure
        and not (found and found.is_approximate and all(fact.dtype in (FLOAT32, FLOAT64) for fact in wanted))
        and all(isinstance(fact.size, int) and fact.size <= _MAX_FOLDED_SIZE for fact in wanted)
    )


def _require_elements(inputs: list[Term | None], wanted: list[Fact]) -> None:
    """A size may be 0 only if every result has it too, since all the kernels that write those are then skipped."""
    harmless = set.intersection(*({key_of(dim) for dim in fact.shape} for fact in wanted)) if wanted else set()
    for fact in (*inputs, *wanted):
        if fact is not None and not all(key_of(dim) in harmless or dim > 0 for dim in fact.shape):
            raise Declined("a tensor is empty")


def _require_plannable(fact: Fact, inputs: list[Term | None]) -> None:
    """Declines a result that a plan can't hold."""
    if not is_plain(fact.dtype):
        raise Declined(f"kernels don't give {fact.dtype}")
    if not has_known_sizes(fact):
        raise Undecided
    if fact.ndim > lib.MAX_RANK or sum(not is_one(dim) for dim in fact.shape) > lib.MAX_AXES:
        raise Declined(f"its result has more than {lib.MAX_AXES} axes")
    if inputs and inputs[0] and [*map(key_of, inputs[0].shape)] == [*map(key_of, fact.shape)]:
        return
    if not all(dim >= 0 for dim in fact.shape):
        raise Declined("its result has a negative size")
    if example_of(fact.size) > MAX_ALLOCATION or not fact.size <= MAX_ALLOCATION:
        raise Declined("its result is too large")
