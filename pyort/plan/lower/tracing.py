"""Follows a graph from some node on, with the arrays of a real run as examples, for as long as nodes have kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyort.base.interrupts import pass_on_interrupt
from pyort.graph.dims import Expr, Undecided, example_of
from pyort.graph.facts import Fact
from pyort.graph.ir import Graph, Node, Value
from pyort.kernels._native import lib
from pyort.memory.allocators import MAX_ALLOCATION
from pyort.memory.element_types import FLOAT32, Array
from pyort.ops.binding import check_operand_types
from pyort.ops.inference import infer
from pyort.plan.ir.terms import Term, is_one
from pyort.plan.lower.analysis import is_branch
from pyort.plan.lower.builder import Builder, Deferred
from pyort.plan.lower.entry import is_plain
from pyort.plan.packing.layouts import Packed
from pyort.plan.select.registry import Declined, lowering_of

_MAX_FOLDED_SIZE = 4096  # elements that numpy may compute while planning


def may_be_planned(node: Node) -> bool:
    return bool(lowering_of(node) or node.operator.content or is_branch(node))


class Trace:
    """`admit` gives the term for a value that was made before the stretch. `checkpoint` may raise to end the run."""

    def __init__(
        self, plan: Builder, admit: Callable[[Value], Term], deferrable: set[Value], checkpoint: Callable[[], None]
    ) -> None:
        self.plan = plan
        self.terms: dict[Value, Term] = {}
        self.operands: dict[Node, list[Term | None]] = {}
        self.makers: dict[Value, Node] = {}
        self._admit = admit
        self._deferrable = deferrable
        self._checkpoint = checkpoint

    def follow(self, node: Node) -> None:
        """After any exception, the plan may hold part of the node's work, and is of no further use."""
        self._checkpoint()
        try:
            results = self._inline(node) if is_branch(node) else self._lower(node)
        except Undecided:
            raise Declined("a shape or a setting depends on the data") from None
        for value, term in zip(node.outputs, results):
            if value is not None:
                if term is None:
                    raise RuntimeError(f"{node} gave no term for {value.name!r}")
                self.makers[value] = node
                self.terms[value] = term if value in self._deferrable else self.plan.tensor(term)

    def term_of(self, value: Value) -> Term:
        if value not in self.terms:
            constant = value.constant
            if constant is not None and not is_plain(constant.dtype):
                raise Declined(f"kernels don't take {constant.dtype}")
            if isinstance(value.fact, Packed):
                return value.fact
            self.terms[value] = self._admit(value) if constant is None else self.plan.constant(constant)
        return self.terms[value]

    def _inline(self, node: Node) -> list[Term | None]:
        condition = self.term_of(node.reads()[0])
        self.operands[node] = [condition]
        if condition.size != 1 or condition.known_content is None:
            raise Declined("its condition depends on the data")
        branch: Graph = node.attributes["then_branch" if condition.item() else "else_branch"]
        if len(branch.outputs) < len(node.outputs) or branch.inputs:
            raise Declined("its branch is malformed")
        for inner, outer in branch.captures.items():
            self.terms[inner] = self.term_of(outer)
        for inner_node in branch.nodes:
            try:
                self.follow(inner_node)
            except Declined as reason:
                raise Declined(f"in its branch, {inner_node}: {reason}") from None
        return [self.term_of(value) for value in branch.outputs]

    def _lower(self, node: Node) -> Sequence[Term | None]:
        if not may_be_planned(node) and (node.subgraphs() or not node.operator.pure):
            raise Declined("it has no kernel")
        plan = self.plan
        inputs = self.operands[node] = [self.term_of(value) if value else None for value in node.inputs]
        check_operand_types(node, inputs)
        plan.node, plan.results = node, infer(node, inputs)
        wanted = [fact for value, fact in zip(node.outputs, plan.results) if value is not None]
        for fact in wanted:
            _require_plannable(fact)
        if len(plan.results) == 1 and plan.results[0].known_content is not None:
            return [self._known(plan.results[0])]
        if self._is_foldable(node, inputs, wanted):
            return self._folded(node, inputs)
        found = lowering_of(node)
        if not found:
            raise Declined("it has no kernel")
        if not found.takes_empty and any(fact is not None and _is_empty(fact) for fact in (*inputs, *wanted)):
            raise Declined("a tensor is empty")
        lowered = found.lower(plan, *inputs, **node.attributes)
        results: list[Any] = [*lowered] if isinstance(lowered, (list, tuple)) else [lowered]
        for value, term, fact in zip(node.outputs, results + [None] * len(node.outputs), plan.results):
            if value is not None:
                if term is None:
                    raise Declined(f"its kernel doesn't give the output {value.name!r}")
                if not (term.dtype == fact.dtype and term.shape == fact.shape):  # comparing symbols records guards
                    raise RuntimeError(f"{node} is lowered to another type or shape than its rules give")
        return [term.result or term if isinstance(term, Deferred) else term for term in results]

    def _known(self, fact: Fact) -> Term:
        """The result of shape arithmetic, which takes memory only if a kernel reads it."""
        if fact.constant is not None:
            return self.plan.constant(fact.constant)
        shape, elements = fact.shape, fact.content.reshape(-1).tolist()
        tensor = self.plan.table(fact.dtype, shape, lambda *numbers: _wrapped(numbers).reshape(shape), *elements)
        tensor.known_content = fact.content
        return tensor

    def _is_foldable(self, node: Node, inputs: list[Term | None], wanted: list[Fact]) -> bool:
        found = lowering_of(node)
        return (
            node.operator.pure
            and not (found and found.is_approximate and all(fact.dtype == FLOAT32 for fact in wanted))
            and all(term is None or term.constant is not None for term in inputs)
            and all(isinstance(fact.size, int) and fact.size <= _MAX_FOLDED_SIZE for fact in wanted)
        )

    def _folded(self, node: Node, inputs: list[Term | None]) -> list[Term | None]:
        try:
            results = node.operator.run([term and term.constant for term in inputs], node.attributes)
        except Exception as error:
            pass_on_interrupt(error)
            raise Declined(str(error)) from error
        if len(results) < len(node.outputs):
            raise Declined("it lists too many outputs")
        return [self.plan.constant(result) if value else None for value, result in zip(node.outputs, results)]


def _wrapped(numbers: Sequence[int]) -> Array:
    return np.array([number % 2**64 for number in numbers], np.uint64)


def _is_empty(fact: Fact) -> bool:
    return not all(dim > 0 for dim in fact.shape)


def _require_plannable(fact: Fact) -> None:
    if not is_plain(fact.dtype):
        raise Declined(f"kernels don't give {fact.dtype}")
    if any(isinstance(dim, Expr) and dim.example is None for dim in fact.shape):
        raise Undecided
    if sum(not is_one(dim) for dim in fact.shape) > lib.MAX_AXES:
        raise Declined(f"its result has more than {lib.MAX_AXES} axes")
    if example_of(fact.size) > MAX_ALLOCATION or not fact.size <= MAX_ALLOCATION:
        raise Declined("its result is too large")
