"""Replaces strings by integer codes wherever a graph only moves them, compares them or looks them up.

Kernels can't touch Python's strings. With codes, one step in Python encodes all of a graph's inputs, the nodes after it
run as one native plan, and the labels that it chooses are decoded at the end.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from pyort.graph.facts import Fact
from pyort.graph.ir import Graph, Node, Value
from pyort.memory.element_types import INT64, STRING, Array, code_of
from pyort.ops.binding import bind
from pyort.ops.external import OpaqueOperator
from pyort.ops.fused.coded_strings import FIRST_UNKNOWN_INPUT, Dictionary
from pyort.optimize.simplify import remove_unused

# Every element of their results is an element of an input.
_MOVERS = frozenset(
    ("ArrayFeatureExtractor", "Compress", "Concat", "Expand", "Flatten", "Gather", "GatherElements", "GatherND")
    + ("Identity", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze", "Where")
)


def _is_text(value: Value | None) -> bool:
    return value is not None and value.fact.known_dtype is STRING


def code_strings(graph: Graph) -> None:
    """Rewrites one graph, without those in it."""
    _Coder(graph).rewrite()
    _gather_python_steps(graph)


class _Coder:
    """Adds a node that gives codes beside each that gives strings, and at the end drops whichever is not needed."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._dictionary = Dictionary()
        self._words: dict[str, int] = defaultdict(count().__next__)
        self._codes: dict[Value, Value] = {}
        self._decodable: set[Value] = set()  # All their strings are words of the dictionary.

    def rewrite(self) -> None:
        for node in list(self._graph.nodes):
            is_plain = not isinstance(node.operator, OpaqueOperator) and not node.subgraphs()
            is_typed = all(value.fact.known_dtype is not None for value in (*node.reads(), *node.writes()))
            if is_plain and is_typed and any(map(_is_text, (*node.inputs, *node.outputs))):
                self._visit(node)
        self._graph.sort()
        remove_unused(self._graph)
        self._encode_inputs_together()
        self._dictionary.words = np.fromiter(self._words, STRING, len(self._words))

    def _encoded(self, array: Array) -> Array:
        """Gives the codes of strings that the model holds, and adds those that are new. Numbers stay as they are."""
        if array.dtype != STRING:
            return array
        return np.fromiter(map(self._words.__getitem__, array.ravel().tolist()), INT64, array.size).reshape(array.shape)

    def _new_codes(self, texts: Value) -> Value:
        codes = self._codes[texts] = Value(f"{texts.name}.codes")
        codes.fact = Fact(INT64, texts.fact.known_shape)
        return codes

    def _add(self, op_type: str, inputs: Sequence[Any], outputs: Sequence[Any], name: str = "", **others: Any) -> Node:
        attributes = {"dictionary": self._dictionary, **others}
        return self._graph.add(bind(Node(op_type, inputs, outputs, attributes, name=name)))

    def _coded(self, value: Any) -> Any:
        """Gives the value that has the codes of a value of strings, and any other value itself."""
        if _is_text(value) and value not in self._codes:
            if value.constant is None:
                self._add("EncodeStrings", [value], [self._new_codes(value)], first_unknown=-1)
            else:
                self._codes[value] = Value(f"{value.name}.codes", self._encoded(value.constant))
        return self._codes.get(value, value)

    def _is_decodable(self, value: Value | None) -> bool:
        return value is not None and (value in self._decodable or value.constant is not None)

    def _visit(self, node: Node) -> None:
        """A prepared attribute that holds strings has the method `coded`, which gives its like for codes."""
        texts = [value for value in node.inputs if _is_text(value)]
        name, prepared = next(iter(node.attributes.items()), ("", None))
        if node.op_type in _MOVERS:
            self._add_twin(node, node.attributes, replaces=all(map(self._is_decodable, texts)))
        elif node.op_type == "Cast" and texts and _is_text(node.outputs[0]):
            self._add_twin(node, node.attributes | {"to": code_of(INT64)}, replaces=self._is_decodable(texts[0]))
        elif node.op_type in ("Shape", "Size") or (node.op_type == "Equal" and any(map(self._is_decodable, texts))):
            self._add_twin(node, node.attributes, replaces=True)
        elif node.op_type == "Tokenizer" and texts and node.outputs[0]:
            self._add("TokenCodes", node.inputs, [self._new_codes(node.outputs[0])], node.name, **node.attributes)
        elif (
            prepared is not None
            and hasattr(prepared, "coded")
            and (coded := prepared.coded(node.inputs[0], self._encoded))
        ):
            if node.op_type == "OneHotEncoder":
                self._graph.remove(node)
                self._add("OneHotCodes", [*map(self._coded, node.inputs)], node.outputs, node.name, categories=coded)
            else:
                self._add_twin(node, {name: coded}, replaces=True)

    def _add_twin(self, node: Node, attributes: dict[str, Any], *, replaces: bool) -> None:
        """Adds the node's like for codes. If it `replaces` the node, its strings are decoded from those."""
        inputs = [*map(self._coded, node.inputs)]
        outputs = [self._new_codes(value) if value and _is_text(value) else value for value in node.outputs]
        twin = Node(node.op_type, inputs, outputs, attributes, domain=node.domain, version=node.version, name=node.name)
        twin.operator = node.operator
        if replaces:
            self._graph.remove(node)
            for texts in filter(_is_text, node.writes()):
                self._add("DecodeStrings", [self._codes[texts]], [texts])
                self._decodable.add(texts)
        self._graph.add(twin)

    def _encode_inputs_together(self) -> None:
        nodes = list(self._graph.nodes)
        encoders = [x for x in nodes if x.op_type == "EncodeStrings" and not x.reads()[0].producer]
        texts, codes = [x.inputs[0] for x in encoders], [x.outputs[0] for x in encoders]
        for encoder in encoders:
            self._graph.remove(encoder)
        if encoders:
            self._add("EncodeStrings", texts, codes, first_unknown=FIRST_UNKNOWN_INPUT)
        for node in nodes:
            if node.op_type == "OneHotCodes" and not node.attributes["categories"].allows_unknown:
                node.inputs += texts
                self._graph.add(node)
        self._graph.sort()


def _gather_python_steps(graph: Graph) -> None:
    """Moves the nodes on strings and maps to the start or the end where they can, so they cut no plan in two."""
    early: dict[Node, None] = {}
    late: dict[Node, None] = {}
    steps = [x for x in graph.nodes if x.operator.pure and (x.operator.on_objects or all(map(_is_text, x.writes())))]
    for node in steps:
        if all(value.producer is None or value.producer in early for value in node.reads()):
            early[node] = None
    for node in reversed(steps):
        if node not in early and all(reader in late for value in node.writes() for reader in value.readers):
            late[node] = None
    graph.nodes = early | {x: None for x in graph.nodes if x not in late} | dict.fromkeys(reversed(late))
