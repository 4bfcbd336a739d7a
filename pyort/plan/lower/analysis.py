"""What the planner needs to know about a graph as a whole, worked out while the model loads."""

from __future__ import annotations

from pyort.graph.ir import Graph, Node, Value
from pyort.plan.select.registry import lowering_of


def reads_only_shapes(node: Node) -> bool:
    return not node.domain and node.op_type in ("Shape", "Size")


def is_branch(node: Node) -> bool:
    return not node.domain and node.op_type == "If"


def deferrable_values(graph: Graph) -> set[Value]:
    """Those that only one kernel will read: one node, or elementwise nodes that all lead into one result."""
    deferrable = set()
    result_of: dict[Node, Node] = {}  # for an elementwise node, the last node of its expression
    outputs = set(graph.outputs)
    for node in reversed(graph.nodes):
        last = node
        if len(node.outputs) == 1 and node.outputs[0] and node.outputs[0] not in outputs:
            readers = [reader for reader in node.outputs[0].readers if not reads_only_shapes(reader)]
            results = {result_of.get(reader) for reader in readers}
            joins = len(results) == 1 and None not in results
            if joins:
                last = result_of[readers[0]]
            if joins or (len(readers) == 1 and not readers[0].subgraphs()):
                deferrable.add(node.outputs[0])
        found = lowering_of(node)
        if found and found.is_elementwise:
            result_of[node] = last
        for subgraph in node.subgraphs():
            deferrable |= deferrable_values(subgraph)
    return deferrable


def shaping_values(graph: Graph) -> set[Value]:
    """Those whose elements decide a shape or a branch. A plan that is given one depends on its elements."""
    shaping: set[Value | None] = set()
    for node in reversed(graph.nodes):
        shaping.update(node.inputs[index] for index in node.operator.shaped_by if index < len(node.inputs))
        if node.operator.content and not reads_only_shapes(node) and not shaping.isdisjoint(node.writes()):
            shaping.update(node.inputs)
        if is_branch(node):
            shaping.update(node.inputs)
            for subgraph in node.subgraphs():
                inside = shaping_values(subgraph)
                shaping.update(outer for inner, outer in subgraph.captures.items() if inner in inside)
    return {value for value in shaping if value}


def updatable_inputs(graph: Graph) -> dict[int, int]:
    """For an output of the graph, the input that it may overwrite, because its own node is all that reads that."""
    inputs, outputs = ({value: index for index, value in enumerate(end)} for end in (graph.inputs, graph.outputs))
    pairs = {}
    for node in graph.nodes:
        found = lowering_of(node)
        for made, read in found.updates.items() if found else ():
            new, old = (*node.outputs[made:], None)[0], (*node.inputs[read:], None)[0]
            is_pair = new in outputs and old in inputs and old not in outputs and node.inputs.count(old) == 1
            if new and old and is_pair and all(x is node or reads_only_shapes(x) for x in old.readers):
                pairs[outputs[new]] = inputs[old]
    return pairs
