"""Finds subgraphs that look like a pattern, and replaces each with one node."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from pyort.base.faults import Faults
from pyort.graph.ir import Graph, Node, Value
from pyort.memory.element_types import FLOAT32
from pyort.ops.binding import bind

# A name stands for a value, or for the node of a named `Op`. Matched nodes are keys too.
Bindings = dict[Any, Any]
_COMMUTATIVE = ("Add", "Mul")


class Pattern:
    def match(self, value: Value, reader: Node | None, bound: Bindings) -> Iterator[Bindings]:
        raise NotImplementedError

    def may_match(self, value: Value | None) -> bool:
        """A quick look at the operators alone, which rules out most candidates."""
        return value is not None

    def __or__(self, other: Pattern) -> Pattern:
        return _Either(self, other)

    def root_types(self) -> set[str]:
        return set()


def _binding(bound: Bindings, name: str, item: object) -> Iterator[Bindings]:
    """A name that appears twice in a pattern must stand for one thing."""
    if not name:
        yield bound
    elif bound.get(name, item) is item:
        yield bound | {name: item}


class Input(Pattern):
    def __init__(self, name: str) -> None:
        self.name = name

    def match(self, value: Value, reader: Node | None, bound: Bindings) -> Iterator[Bindings]:
        return _binding(bound, self.name, value)


class Number(Pattern):
    """A constant of one element, which doesn't raise the rank of what it is combined with. Its name gives a float."""

    def __init__(self, equal_to: float | None = None, name: str = "") -> None:
        self.equal_to = equal_to
        self.name = name

    def may_match(self, value: Value | None) -> bool:
        return value is not None and value.fact.known_content is not None

    def match(self, value: Value, reader: Node | None, bound: Bindings) -> Iterator[Bindings]:
        constant = value.constant
        if constant is None or constant.size != 1 or constant.dtype.kind not in "fi" or reader is None:
            return
        rank = max((len(other.fact.known_shape or ()) for other in reader.reads() if other is not value), default=0)
        number = float(constant.item())
        if constant.ndim <= rank and self.equal_to in (None, number):
            yield bound | {self.name: number} if self.name else bound


class Op(Pattern):
    """A standard node that gives float32. Inputs beyond those listed are for the rule to look at."""

    def __init__(self, op_type: str, *inputs: Pattern, name: str = "") -> None:
        self.op_type = op_type
        self.inputs = inputs
        self.name = name

    def root_types(self) -> set[str]:
        return {self.op_type}

    def may_match(self, value: Value | None) -> bool:
        node = value and value.producer
        if not node or node.op_type != self.op_type:
            return False
        return self._may_take(node.inputs) or (self.op_type in _COMMUTATIVE and self._may_take(node.inputs[::-1]))

    def _may_take(self, values: Sequence[Value | None]) -> bool:
        for pattern, value in zip(self.inputs, values):  # noqa: SIM110 (a generator takes twice as long)
            if not pattern.may_match(value):
                return False
        return True

    def match(self, value: Value, reader: Node | None, bound: Bindings) -> Iterator[Bindings]:
        node = value.producer
        if node is None or node.op_type != self.op_type or node.domain or len(node.inputs) < len(self.inputs):
            return
        if node.attributes.get("broadcast"):  # the axis-aligned broadcasting of opsets before 7
            return
        for named in _binding(bound | {node: None}, self.name, node):
            yield from self._match_inputs(node, node.inputs, self.inputs, named)
            if node.op_type in _COMMUTATIVE:
                yield from self._match_inputs(node, node.inputs[::-1], self.inputs, named)

    def _match_inputs(
        self, node: Node, values: Sequence[Value | None], patterns: Sequence[Pattern], bound: Bindings
    ) -> Iterator[Bindings]:
        if not patterns:
            yield bound
        elif values[0] is not None:
            for extended in patterns[0].match(values[0], node, bound):
                yield from self._match_inputs(node, values[1:], patterns[1:], extended)


class _Either(Pattern):
    def __init__(self, *choices: Pattern) -> None:
        self.choices = choices

    def root_types(self) -> set[str]:
        return {op_type for choice in self.choices for op_type in choice.root_types()}

    def may_match(self, value: Value | None) -> bool:
        for choice in self.choices:  # noqa: SIM110
            if choice.may_match(value):
                return True
        return False

    def match(self, value: Value, reader: Node | None, bound: Bindings) -> Iterator[Bindings]:
        for choice in self.choices:
            yield from choice.match(value, reader, bound)


class Unsuited(NamedTuple):
    reason: str


class Rewrite(NamedTuple):
    """`replace` gets the pattern's names as keywords, and gives a node without outputs, or `Unsuited`."""

    pattern: Pattern
    replace: Callable[..., Node | Unsuited]


def rewrite(pattern: Pattern) -> Callable[[Callable[..., Node | Unsuited]], Rewrite]:
    return lambda replace: Rewrite(pattern, replace)


def apply_rewrites(graph: Graph, rewrites: Sequence[Rewrite], faults: Faults) -> list[tuple[str, str, str]]:
    """Rewrites float32 results only. Gives each rule that matched, its node, and why it didn't apply, or ""."""
    by_root: dict[str, list[Rewrite]] = {}
    for rule in rewrites:
        for op_type in rule.pattern.root_types():
            by_root.setdefault(op_type, []).append(rule)
    report = []
    order = []
    for node in list(graph.nodes):
        order.append(node)
        result = node.outputs[0] if len(node.outputs) == 1 else None
        if result is not None and result.fact.known_dtype is not None and result.fact.dtype == FLOAT32:
            for rule in by_root.get(node.op_type, ()):
                outcome = _apply(graph, rule, node, result, faults) if rule.pattern.may_match(result) else None
                if outcome is not None:
                    reason = outcome.reason if isinstance(outcome, Unsuited) else ""
                    report.append((rule.replace.__name__.replace("_", " "), str(node), reason))
                if isinstance(outcome, Node):
                    order.append(outcome)
                    break
    graph.nodes = dict.fromkeys(node for node in order if node in graph.nodes)
    return report


def _apply(graph: Graph, rule: Rewrite, root: Node, result: Value, faults: Faults) -> Node | Unsuited | None:
    try:
        found = _replacement(graph, rule, root, result)
    except Exception as error:
        faults.report(f"rewriting {root}", error)
        return Unsuited(f"the rule failed: {type(error).__name__}: {error}")
    if found is None or isinstance(found, Unsuited):
        return found
    replacement, replaced = found
    for node in replaced:
        graph.remove(node)
    return graph.add(replacement)


def _replacement(graph: Graph, rule: Rewrite, root: Node, result: Value) -> tuple[Node, list[Node]] | Unsuited | None:
    """The new node and those that it stands for. The graph is left as it is."""
    outcome: Node | Unsuited | None = None
    for bound in rule.pattern.match(result, None, {}):
        nodes = [key for key in bound if isinstance(key, Node)]
        outcome = rule.replace(**{key: item for key, item in bound.items() if isinstance(key, str)})
        if isinstance(outcome, Unsuited):
            continue
        inner = [value for node in nodes if node is not root for value in node.writes()]
        if any(v in graph.outputs or v in outcome.inputs or any(r not in bound for r in v.readers) for v in inner):
            outcome = Unsuited("a value inside the pattern is needed elsewhere")
            continue
        outcome.name, outcome.outputs = root.name, [result]
        return bind(outcome), nodes
    return outcome if isinstance(outcome, Unsuited) else None
