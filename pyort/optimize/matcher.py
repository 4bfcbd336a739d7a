"""Finds subgraphs that look like a pattern, and replaces each with one node or a few.

A pattern is written as the expression that the subgraph computes, from `Op`, `Input`, `Number` and `|`. A rule has one
pattern for each result. The matcher tries both orders of commutative operands, and refuses a match whose inner values
are needed elsewhere. It visits each node once, so a pass takes time in proportion to the size of the graph.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from pyort.base.faults import Faults
from pyort.graph.ir import Graph, Node, Value
from pyort.memory.element_types import DType, is_floating, is_integer
from pyort.ops.binding import bind
from pyort.ops.external import OpaqueOperator
from pyort.ops.inference import infer

# A name stands for a value, for a number, or for the node of a named `Op`. Matched nodes are keys too.
Bindings = dict[Any, Any]
OperatorName = tuple[str, str]  # It holds the domain and the name.

_COMMUTATIVE = frozenset(("Add", "Mul", "And", "Or", "Xor", "Equal", "BitwiseAnd", "BitwiseOr", "BitwiseXor"))
# Only so many values are tried as a further result, or else a value with very many readers would cost their square.
_MOST_CANDIDATES = 256


class Pattern:
    """Describes how a value is computed. `a | b` matches what either does, and tries `a` first."""

    depth = 0  # This is the longest chain of nodes in it.

    def match(self, value: Value, reader: Node | None, bound: Bindings) -> Iterator[Bindings]:
        """Yields `bound` extended, once for each way in which the value fits. `reader` is the node that takes it."""
        raise NotImplementedError

    def may_match(self, value: Value | None) -> bool:
        """Takes a quick look at the operators alone, which rules out most candidates."""
        return value is not None

    def __or__(self, other: Pattern) -> Pattern:
        return _Either(self, other)

    def root_operators(self) -> set[OperatorName]:
        """Gives the operators that may produce a matching value."""
        return set()

    def input_names(self) -> set[str]:
        """Gives the names of the `Input` patterns in it."""
        return set()


def _binding(bound: Bindings, name: str, item: object) -> Iterator[Bindings]:
    """Yields `bound` with the name standing for the item, unless it already stands for something else."""
    if name and name not in bound:
        yield bound | {name: item}
    elif not name or bound[name] == item:
        yield bound


def _has_type(value: Value, dtype: DType | None) -> bool:
    """Tells whether the value is known to have the type. Every value has the type None."""
    return dtype is None or (value.fact.known_dtype is not None and value.fact.known_dtype == dtype)


class Input(Pattern):
    """Any value, or any of one element type. Its name gives the `Value`."""

    def __init__(self, name: str, dtype: DType | None = None) -> None:
        self.name = name
        self.dtype = dtype

    def input_names(self) -> set[str]:
        return {self.name}

    def match(self, value: Value, reader: Node | None, bound: Bindings) -> Iterator[Bindings]:
        return _binding(bound, self.name, value) if _has_type(value, self.dtype) else iter(())


class Number(Pattern):
    """A constant of one element, which doesn't raise the rank of what it is combined with.

    Its name gives a float, or an int if its type is an integer's.
    """

    def __init__(self, equal_to: float | None = None, name: str = "") -> None:
        self.equal_to = equal_to
        self.name = name

    def may_match(self, value: Value | None) -> bool:
        return value is not None and value.fact.known_content is not None

    def match(self, value: Value, reader: Node | None, bound: Bindings) -> Iterator[Bindings]:
        constant = value.constant
        if constant is None or constant.size != 1 or reader is None:
            return
        if not is_floating(constant.dtype) and not is_integer(constant.dtype):
            return
        rank = max((len(other.fact.known_shape or ()) for other in reader.reads() if other is not value), default=0)
        number = constant.item()
        if constant.ndim <= rank and self.equal_to in (None, number):
            yield from _binding(bound, self.name, number)


class Op(Pattern):
    """An output of a node, by default its first. Its name gives the `Node`.

    Attributes, and inputs beyond those listed, are for the rule to look at. A caller's operator never matches, even
    under a standard name.
    """

    def __init__(self, op_type: str, *inputs: Pattern, domain: str = "", output: int = 0, name: str = "") -> None:
        self.op_type = op_type
        self.inputs = inputs
        self.domain = domain
        self.output = output
        self.name = name
        self.commutes = not domain and op_type in _COMMUTATIVE
        self.depth = 1 + max((pattern.depth for pattern in inputs), default=0)

    def root_operators(self) -> set[OperatorName]:
        return {(self.domain, self.op_type)}

    def input_names(self) -> set[str]:
        return {name for pattern in self.inputs for name in pattern.input_names()}

    def may_match(self, value: Value | None) -> bool:
        node = value and value.producer
        if not node or node.op_type != self.op_type:
            return False
        return self._may_take(node.inputs) or (self.commutes and self._may_take(node.inputs[::-1]))

    def _may_take(self, values: Sequence[Value | None]) -> bool:
        for pattern, value in zip(self.inputs, values):  # noqa: SIM110 (A generator takes twice as long.)
            if not pattern.may_match(value):
                return False
        return True

    def match(self, value: Value, reader: Node | None, bound: Bindings) -> Iterator[Bindings]:
        node = value.producer
        if node is None or node.op_type != self.op_type or node.domain != self.domain:
            return
        if len(node.inputs) < len(self.inputs) or node.outputs.index(value) != self.output:
            return
        # Before opset 7, the attribute `broadcast` aligns operands from an axis, and not as numpy does.
        if isinstance(node.operator, OpaqueOperator) or node.attributes.get("broadcast"):
            return
        for named in _binding(bound | {node: None}, self.name, node):
            yield from self._match_inputs(node, node.inputs, self.inputs, named)
            if self.commutes:
                yield from self._match_inputs(node, node.inputs[::-1], self.inputs, named)

    def _match_inputs(
        self, node: Node, values: Sequence[Value | None], patterns: Sequence[Pattern], bound: Bindings
    ) -> Iterator[Bindings]:
        """Yields each way in which the first values fit the patterns, one by one."""
        if not patterns:
            yield bound
        elif values[0] is not None:
            for extended in patterns[0].match(values[0], node, bound):
                yield from self._match_inputs(node, values[1:], patterns[1:], extended)


class _Either(Pattern):
    """What `|` gives."""

    def __init__(self, *choices: Pattern) -> None:
        self.choices = choices
        self.depth = max(choice.depth for choice in choices)

    def root_operators(self) -> set[OperatorName]:
        return {operator for choice in self.choices for operator in choice.root_operators()}

    def input_names(self) -> set[str]:
        return {name for choice in self.choices for name in choice.input_names()}

    def may_match(self, value: Value | None) -> bool:
        for choice in self.choices:  # noqa: SIM110
            if choice.may_match(value):
                return True
        return False

    def match(self, value: Value, reader: Node | None, bound: Bindings) -> Iterator[Bindings]:
        for choice in self.choices:
            yield from choice.match(value, reader, bound)


class Unsuited(NamedTuple):
    """A rule's answer to a match that it won't replace. `pyort inspect` shows the reason."""

    reason: str


class Rewrite(NamedTuple):
    """A rule, as `rewrite` describes it."""

    patterns: tuple[Pattern, ...]
    dtype: DType | None
    replace: Callable[..., Node | Unsuited]


def rewrite(*patterns: Pattern, dtype: DType | None = None) -> Callable[[Callable[..., Node | Unsuited]], Rewrite]:
    """Makes a rule from a pattern for each result, and a function that gets the patterns' names as keywords.

    Each pattern after the first must share an `Input` with an earlier one. With `dtype`, the first result must have
    that type. The function gives `Unsuited`, or a new node. If that lists no outputs, they become the results, in the
    order of the patterns. To leave gaps between them, it lists the outputs of the named nodes itself. The node
    may read the results of further new nodes, which `computed` gives.
    """
    shared: set[str] = set()
    for index, pattern in enumerate(patterns):
        if not pattern.root_operators() or (index and shared.isdisjoint(pattern.input_names())):
            raise ValueError(f"pattern {index} must be an Op, and share an Input with any that come before it")
        shared |= pattern.input_names()
    return lambda replace: Rewrite(patterns, dtype, replace)


def computed(node: Node) -> Value:
    """Gives the one result of a new node, for another new node of the same rule to read."""
    result = Value(node.name or node.reads()[0].name)
    node.outputs, result.producer = [result], node
    (result.fact,) = infer(bind(node), [value.fact if value else None for value in node.inputs])
    return result


def apply_rewrites(graph: Graph, rewrites: Sequence[Rewrite], faults: Faults) -> list[tuple[str, str, str]]:
    """Applies to each node the first rule that takes it, in a graph whose values have their facts.

    Gives, for each match, the rule's name, the node of its first result, and why the rule declined, or "" if it didn't.
    """
    by_root: dict[OperatorName, list[Rewrite]] = {}
    for rule in rewrites:
        for operator in rule.patterns[0].root_operators():
            by_root.setdefault(operator, []).append(rule)
    report = []
    rewriter = _Rewriter(graph, faults)
    for node in list(graph.nodes):
        for rule in by_root.get((node.domain, node.op_type), ()):
            reason = rewriter.apply(rule, node) if node in graph.nodes else None
            if reason is not None:
                report.append((rule.replace.__name__.replace("_", " "), str(node), reason))
    rewriter.restore_order()
    return report


def _matches(
    patterns: Sequence[Pattern], results: list[Value], bound: Bindings
) -> Iterator[tuple[list[Value], Bindings]]:
    """Completes a match that has its first results, in each way that gives one distinct result for every pattern."""
    if len(results) == len(patterns):
        yield results, bound
        return
    pattern = patterns[len(results)]
    inside = [value for node in bound if isinstance(node, Node) for value in node.writes()]
    shared = [bound[name] for name in sorted(pattern.input_names()) if name in bound]
    nearby = islice((value for start in shared for value in _downstream(start, pattern.depth)), _MOST_CANDIDATES)
    for values in (inside, nearby):
        for value in values:
            if value not in results and pattern.may_match(value):
                for extended in pattern.match(value, None, bound):
                    yield from _matches(patterns, [*results, value], extended)


def _downstream(value: Value, depth: int) -> Iterator[Value]:
    """Yields the values that are computed from this one by at most `depth` nodes."""
    for reader in value.readers if depth else ():
        for result in reader.writes():
            yield result
            yield from _downstream(result, depth - 1)


class _Replacement(NamedTuple):
    """Bound nodes in their order, the nodes that they stand for, and their position among the others."""

    nodes: list[Node]
    replaced: list[Node]
    position: float


class _Rewriter:
    """Replaces matches in one graph.

    The graph appends each new node, so the executable order is kept aside, as a position for each node.
    """

    def __init__(self, graph: Graph, faults: Faults) -> None:
        self._graph = graph
        self._faults = faults
        self._outputs = set(graph.outputs)
        self._positions: dict[Node, float] = {node: index for index, node in enumerate(graph.nodes)}

    def apply(self, rule: Rewrite, root: Node) -> str | None:
        """Gives None if the rule doesn't match at the node, "" once it has been applied, or else why it was not."""
        try:
            found = self._find(rule, root)
        except Exception as error:
            self._faults.report(f"rewriting {root}", error)
            return f"the rule failed: {type(error).__name__}: {error}"
        if not isinstance(found, _Replacement):
            return found and found.reason
        for node in found.replaced:
            self._graph.remove(node)
        for node in found.nodes:
            self._positions[self._graph.add(node)] = found.position
        return ""

    def restore_order(self) -> None:
        """Moves the new nodes to their positions."""
        self._graph.nodes = dict.fromkeys(sorted(self._graph.nodes, key=self._positions.__getitem__))

    def _find(self, rule: Rewrite, root: Node) -> _Replacement | Unsuited | None:
        """Gives the first match that can be replaced, or else why the last one can't. The graph is left as it is."""
        first, outcome = rule.patterns[0], None
        for result in root.writes():
            if _has_type(result, rule.dtype) and first.may_match(result):
                for started in first.match(result, None, {}):
                    for results, bound in _matches(rule.patterns, [result], started):
                        outcome = self._replacement(rule, root, results, bound)
                        if isinstance(outcome, _Replacement):
                            return outcome
        return outcome

    def _replacement(self, rule: Rewrite, root: Node, results: list[Value], bound: Bindings) -> _Replacement | Unsuited:
        """Asks the rule for its node, and checks that this can stand for the matched ones."""
        node = rule.replace(**{key: item for key, item in bound.items() if isinstance(key, str)})
        if isinstance(node, Unsuited):
            return node
        node.name, node.outputs = node.name or root.name, node.outputs or [*results]
        if set(node.writes()) != set(results):
            raise RuntimeError(f"the outputs of {node} are not the results of its patterns")
        replaced = [key for key in bound if isinstance(key, Node)]
        nodes = list(dict.fromkeys(self._with_new_producers(node)))
        reads = [value for new in nodes for value in new.reads() if value.producer not in nodes]
        for value in (value for old in replaced for value in old.writes()):
            is_lost = value not in results and (value in self._outputs or not value.readers.keys() <= bound.keys())
            if is_lost or value in reads:
                return Unsuited("a value inside the pattern is needed elsewhere")
        position = self._position_for(node, reads, replaced)
        if position is None:
            return Unsuited("one of its results is read before all of its inputs are computed")
        bind(node)
        return _Replacement(nodes, replaced, position)

    def _with_new_producers(self, node: Node) -> Iterator[Node]:
        """Yields the nodes that a rule has made for this one to read, and then the node itself."""
        for value in node.reads():
            if value.producer and value.producer not in self._positions:
                yield from self._with_new_producers(value.producer)
        yield node

    def _position_for(self, node: Node, reads: list[Value], replaced: list[Node]) -> float | None:
        """Finds a position after the producers of `reads` and before the readers of the node's results.

        There is none if an input depends on a result, so no rule makes a cycle. With one result, the root's will do.
        """
        positions = self._positions
        last = max(positions[old] for old in replaced)
        if len(node.writes()) == 1:
            return last
        readers = (reader for value in node.writes() for reader in value.readers if reader not in replaced)
        needed = min((positions[reader] for reader in readers), default=last + 1)
        ready = max((positions[value.producer] for value in reads if value.producer), default=-1)
        position = last if last < needed else (ready + needed) / 2
        return position if ready < position < needed else None
