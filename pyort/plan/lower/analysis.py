"""What the planner needs to know about a graph as a whole, worked out while the model loads."""

from __future__ import annotations

from pyort.graph.ir import Graph, Node, Value
from pyort.plan.lower.schedule import Kind, Schedule, Step
from pyort.plan.select.registry import lowering_of


def reads_only_shapes(node: Node) -> bool:
    return not node.domain and node.op_type in ("Shape", "Size")


def deferrable_values(schedule: Schedule) -> set[Value]:
    """Those that only one kernel will read: one node, or elementwise nodes that all lead into one result."""
    deferrable = set()
    readers: dict[Value, dict[int, None]] = {}  # by position
    result_of: dict[int, int] = {}  # for an elementwise node, the last node of its fused expression
    outputs, steps = set(schedule.outputs), schedule.steps
    for position in reversed(range(len(steps))):
        kind, node, reads, writes, _ = steps[position]
        last = position
        if kind is Kind.NODE and len(node.outputs) == 1 and writes and writes[0] not in outputs:
            own = list(readers.get(writes[0], ()))
            results = {result_of.get(reader) for reader in own}
            joins = len(results) == 1 and None not in results
            if joins:
                last = result_of[own[0]]
            if joins or (len(own) == 1 and not steps[own[0]].node.subgraphs()):
                deferrable.add(writes[0])
        if (found := lowering_of(node)) and found.is_elementwise:
            result_of[position] = last
        for value in () if reads_only_shapes(node) else reads:
            readers.setdefault(value, {})[position] = None
    return deferrable


def shaping_values(schedule: Schedule) -> set[Value]:
    """Those whose elements decide a shape. A plan that is given one depends on its elements."""
    shaping: set[Value] = set()
    for step in reversed(schedule.steps):
        shaping.update(schedule.resolved(value) for value in _shaping_reads(step, shaping) if value)
    return shaping


def _shaping_reads(step: Step, shaping: set[Value]) -> list[Value | None]:
    """The values whose elements the step needs, given the `shaping` ones that later steps need."""
    node = step.node
    if step.kind is Kind.MERGE:
        return [source for output, source in zip(node.outputs, step.reads) if output in shaping]
    if step.kind is not Kind.NODE:
        return []
    if node.operator.content and not reads_only_shapes(node) and not shaping.isdisjoint(step.writes):
        return node.inputs
    return [node.inputs[index] for index in node.operator.shaped_by if index < len(node.inputs)]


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
