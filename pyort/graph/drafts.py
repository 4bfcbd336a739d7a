"""A model as a file holds it, with values joined by name: what the model editor builds and the writer takes."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pyort.graph.ir import NO_VERSION, Graph, Metadata, Model, Node, Port, Value
from pyort.graph.types import ValueType
from pyort.memory.element_types import Array


@dataclass(eq=False)
class DraftNode:
    """An omitted input or output is "". A graph attribute is a `DraftGraph`."""

    op_type: str
    domain: str
    name: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class DraftGraph:
    name: str = "graph"
    nodes: list[DraftNode] = field(default_factory=list)
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    initializers: dict[str, Array] = field(default_factory=dict)
    annotations: list[Port] = field(default_factory=list)  # the types that can't be inferred
    description: str = ""
    sparse: Collection[str] = ()  # the names of the initializers to write as sparse tensors
    types: dict[str, ValueType | None] = field(default_factory=dict)  # Inference found these for inputs and results.

    def all_nodes(self) -> Iterator[DraftNode]:
        for node in self.nodes:
            yield node
            for attribute in node.attributes.values():
                if isinstance(attribute, DraftGraph):
                    yield from attribute.all_nodes()

    def read_names(self) -> set[str]:
        """Also those that its bodies read."""
        names = {port.name for port in self.outputs}
        for node in self.nodes:
            names |= names_read_by(node)
        return names

    def sort(self) -> None:
        graph, values = Graph(), {name: Value(name) for node in self.nodes for name in node.outputs if name}
        drafts = {}
        for draft in self.nodes:
            inputs, outputs = (
                [values.get(name) for name in names] for names in (sorted(names_read_by(draft)), draft.outputs)
            )
            drafts[graph.add(Node(draft.op_type, inputs, outputs, name=draft.name))] = draft
        graph.sort()
        self.nodes = [drafts[node] for node in graph.nodes]


def names_read_by(node: DraftNode) -> set[str]:
    """Gives the node's inputs, and what its bodies take from outside."""
    bodies = [body for body in node.attributes.values() if isinstance(body, DraftGraph)]
    inner = (body.read_names().difference(*(own.outputs for own in body.nodes)) for body in bodies)
    return set(node.inputs).union(*inner)


@dataclass(eq=False)
class DraftModel:
    opsets: dict[str, int]
    graph: DraftGraph | None = None
    ir_version: int = 10
    metadata: Metadata = Metadata("", "", "", "", "", "", NO_VERSION, {})  # noqa: RUF009


def draft_of(model: Model, stand_ins: Mapping[Node, DraftNode | None] | None = None) -> DraftModel:
    """`stand_ins` take the place of nodes, and name their values as the graph does. None leaves a node out."""
    drafter = _Drafter(model, stand_ins or {})
    graph = drafter.graph(model.graph, set())
    graph.initializers, graph.sparse = drafter.weights, model.sparse
    _sink_weights(graph)
    return DraftModel(drafter.opsets, graph, max(model.ir_version, 4), model.metadata)


def _sink_weights(graph: DraftGraph) -> None:
    """Moves each weight that only one body reads into it: ONNX Runtime looks for a DequantizeLinear's only there."""
    bodies = [body for node in graph.nodes for body in node.attributes.values() if isinstance(body, DraftGraph)]
    reads = {body: body.read_names() for body in bodies}
    own = {port.name for port in (*graph.inputs, *graph.outputs)}.union(*(node.inputs for node in graph.nodes))
    for name in [name for name in graph.initializers if name not in own]:
        readers = [body for body in bodies if name in reads[body]]
        if len(readers) == 1:
            readers[0].initializers[name] = graph.initializers.pop(name)
    for body in bodies:
        body.sparse = graph.sparse
        _sink_weights(body)


class _Drafter:
    """All weights go into the main graph, so that one which several bodies read is stored once."""

    def __init__(self, model: Model, stand_ins: Mapping[Node, DraftNode | None]) -> None:
        self.opsets = dict(model.opsets)
        self.weights = {name: value.fact.content for name, value in model.defaults.items()}
        self._stand_ins = stand_ins
        self._names: dict[Value, str] = {}
        self._weight_names: dict[int, str] = {}
        graphs = list(model.graph.with_subgraphs())
        self._computed = {v.name for g in graphs for node in g.nodes for v in node.writes()}
        self._computed |= {port.name for g in graphs for port in (*g.inputs, *g.output_ports)}  # type: ignore[attr-defined]

    def _unused_name(self, name: str) -> str:
        while name in self._computed or name in self.weights:
            name += "_"
        return name

    def _name_of(self, value: Value | None) -> str:
        if value is None or value in self._names:
            return self._names[value] if value else ""
        array = value.fact.content
        if id(array) not in self._weight_names:
            name = self._weight_names[id(array)] = self._unused_name(value.name or "constant")
            self.weights[name] = array
        return self._weight_names[id(array)]

    def graph(self, graph: Graph, outer_names: set[str]) -> DraftGraph:
        taken = set(outer_names)
        own = [*graph.inputs, *(value for node in graph.nodes for value in node.writes())]
        for value in own:
            name = self._names[value] = self._unused_name(value.name) if value.name in taken else value.name
            taken.add(name)
            self._computed.add(name)
        self._names |= {inner: self._name_of(outer) for inner, outer in graph.captures.items()}
        draft = DraftGraph(graph.name or "graph", description=graph.description)
        draft.inputs = [Port(self._names[value], value.declared) for value in graph.inputs]
        draft.types = {self._names[value]: value.completed_type(value.declared) for value in own}
        by_name = {value.name: value for node in graph.nodes for value in (*node.reads(), *node.writes())}
        for node in graph.nodes:
            made = self._node(node, taken) if node not in self._stand_ins else self._renamed(node, by_name)
            if made:
                draft.nodes.append(made)
                self.opsets.setdefault(made.domain, 1 if node in self._stand_ins else node.version)
            if made and made.domain:
                stand_in = self._stand_ins.get(node)
                results = [by_name[name] for name in stand_in.outputs if name in by_name] if stand_in else node.writes()
                draft.annotations += [Port(self._names[v], v.completed_type(v.declared)) for v in results]
        for port, value in zip(graph.output_ports, graph.outputs, strict=True):
            name = self._name_of(value)
            if value not in own or (name != port.name and not outer_names):  # folding has merged two values
                source, name = name, self._unused_name(port.name) if port.name in taken else port.name
                draft.nodes.append(DraftNode("Identity", "", "", [source], [name]))
                self.opsets.setdefault("", 21)
                taken.add(name)
            draft.outputs.append(Port(name, value.completed_type(port.type)))
        outputs = {port.name for port in draft.outputs}
        draft.annotations = [port for port in draft.annotations if port.type and port.name not in outputs]
        draft.sort()
        return draft

    def _node(self, node: Node, taken: set[str]) -> DraftNode:
        attributes = {
            name: self.graph(value, taken or {""}) if isinstance(value, Graph) else value
            for name, value in node.written.items()
        }
        inputs, outputs = (list(map(self._name_of, values)) for values in (node.inputs, node.outputs))
        return DraftNode(node.op_type, node.domain, node.name, inputs, outputs, attributes)

    def _renamed(self, node: Node, by_name: Mapping[str, Value]) -> DraftNode | None:
        draft = self._stand_ins[node]
        if draft is None:
            return None
        inputs, outputs = (
            [self._name_of(by_name.get(name)) for name in ends] for ends in (draft.inputs, draft.outputs)
        )
        return DraftNode(draft.op_type, draft.domain, draft.name, inputs, outputs, draft.attributes)
