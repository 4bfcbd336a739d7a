"""Turns the int8 activations inside a graph into uint8, which the integer kernels take without a further pass.

Adding 128 to the steps and to their zero point changes no real number. Values that an operator needs in one type form a
group, and a group is shifted only if each node that touches it has a constant zero point for it or only moves it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pyort.graph.facts import Fact
from pyort.graph.ir import Graph, Node, Value
from pyort.memory.element_types import INT8, UINT8, Array
from pyort.ops.external import OpaqueOperator
from pyort.optimize.quantized.forms import is_standard
from pyort.optimize.quantized.movers import FILL, fills, moved_inputs, with_input

_LARGEST_CONSTANT = 1 << 20  # A larger constant, such as a table of embeddings, is not worth a shifted copy.


class _Group(NamedTuple):
    """The positions of a node's steps that share a type, and of their zero points."""

    inputs: tuple[int, ...]
    zeros: tuple[int, ...]
    has_results: bool = False


def _factors(*positions: tuple[int, int]) -> list[_Group]:
    return [_Group((steps,), (zero,)) for steps, zero in positions]


_UNARY = ("Sigmoid", "LeakyRelu", "Softmax", "ReduceMean", "AveragePool", "GlobalAveragePool")
_GROUPS = {
    "QuantizeLinear": [_Group((), (2,), True)],
    "DequantizeLinear": _factors((0, 2)),
    "QLinearConv": [*_factors((0, 2), (3, 5)), _Group((), (7,), True)],
    "QLinearMatMul": [*_factors((0, 2), (3, 5)), _Group((), (7,), True)],
    "QGemm": [*_factors((0, 2), (3, 5)), _Group((), (8,), True)],
    "ConvInteger": _factors((0, 2), (1, 3)),
    "MatMulInteger": _factors((0, 2), (1, 3)),
    "MatMulIntegerToFloat": _factors((0, 4), (1, 5)),
    "QLinearAdd": [_Group((0, 3), (2, 5, 7), True)],
    "QLinearMul": [_Group((0, 3), (2, 5, 7), True)],
    "QLinearWhere": [_Group((1, 4), (3, 6, 8), True)],
    "NhwcMaxPool": [_Group((0,), (), True)],
    **{f"QLinear{name}": [_Group((0,), (2, 4), True)] for name in _UNARY},
}


def _groups_of(node: Node) -> list[_Group]:
    if isinstance(node.operator, OpaqueOperator):
        return []
    if moved := moved_inputs(node):
        return [_Group(tuple(range(len(moved))), (FILL,) if fills(node) else (), True)]
    if node.op_type == "QLinearConcat":
        count = len(node.inputs)
        return [_Group(tuple(range(2, count, 3)), tuple(range(1, count, 3)), True)]
    return [_Group((0,), ())] if is_standard(node, "Shape", "Size") else _GROUPS.get(node.op_type, [])


def _is_signed_activation(value: Value | None) -> bool:
    return value is not None and value.fact.known_dtype == INT8 and value.constant is None


def _at(node: Node, position: int) -> Value | None:
    return node.inputs[position] if position < len(node.inputs) else None


def _members(node: Node, group: _Group) -> list[Value]:
    values = [_at(node, position) for position in group.inputs] + (node.outputs if group.has_results else [])
    return [value for value in values if value and _is_signed_activation(value)]


def _can_shift(node: Node, group: _Group) -> bool:
    """Tells whether all else that the node has in the group's type is a small constant, or is left out."""
    if group.has_results and not all(map(_is_signed_activation, node.writes())):
        return False
    steps = [value for position in group.inputs if not _is_signed_activation(value := _at(node, position))]
    others = [x.constant for x in (*steps, *(_at(node, position) for position in group.zeros)) if x]
    return all(x is not None and x.dtype == INT8 and 0 < x.size <= _LARGEST_CONSTANT for x in others)


def make_activations_unsigned(graph: Graph) -> None:
    """Rewrites one graph. Its inputs and outputs, and what it shares with other graphs, keep their types."""
    links: dict[Value, list[list[Value]]] = {}
    fixed = [*graph.inputs, *graph.outputs, *graph.captures]
    candidates = []
    for node in graph.nodes:
        if not any(map(_is_signed_activation, (*node.reads(), *node.outputs))):
            continue
        groups = [group for group in _groups_of(node) if _can_shift(node, group)]
        covered = {position for group in groups for position in group.inputs}
        fixed += [value for position, value in enumerate(node.inputs) if value and position not in covered]
        fixed += [value for subgraph in node.subgraphs() for value in subgraph.captures.values()]
        fixed += [] if any(group.has_results for group in groups) else node.writes()
        for group in groups:
            if members := _members(node, group):
                candidates.append((node, group, members))
                for member in members:
                    links.setdefault(member, []).append(members)
    signed = _reached(fixed, links)
    for node, group, members in candidates:
        if members[0] not in signed:
            _shift_constants(graph, node, group)
    for value in links.keys() - signed:
        value.declared, value.fact = None, Fact(UINT8, value.fact.known_shape)


def _reached(starts: list[Value], links: dict[Value, list[list[Value]]]) -> set[Value]:
    """Gives the values, and all that must have the same type as one of them."""
    reached, pending, seen = set(starts), list(starts), set()
    while pending:
        for members in links.get(pending.pop(), ()):
            if id(members) not in seen:
                seen.add(id(members))
                pending += [member for member in members if member not in reached]
                reached.update(members)
    return reached


def _shifted(steps: Array) -> Array:
    return np.asarray(steps.view(UINT8) ^ UINT8.type(0x80))


def _shift_constants(graph: Graph, node: Node, group: _Group) -> None:
    """Shifts a group's zero points and constant steps. The node keeps its place in the graph's order."""
    for read in node.reads():
        read.readers.pop(node, None)
    for position in (*group.inputs, *group.zeros):
        value = _at(node, position)
        if not _is_signed_activation(value):
            constant = value.fact.content if value else np.zeros((), INT8)
            node.inputs = with_input(node.inputs, position, Value(value.name if value else "zero", _shifted(constant)))
    if node.op_type == "QuantizeLinear":
        node.attributes = node.attributes | {"output_dtype": 0}
    graph.add(node)
