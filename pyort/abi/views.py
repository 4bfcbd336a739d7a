"""Shows a model's graphs to plugins, as `OrtGraph`, `OrtNode`, `OrtValueInfo` and `OrtOpAttr`.

Plugins compare these handles, so within a view each node and value has one. They all end with the load.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from pyort.abi import handles
from pyort.graph.ir import Graph, Model, Node, Value
from pyort.graph.types import ValueType
from pyort.memory.allocators import default_allocator
from pyort.memory.element_types import Array
from pyort.memory.values import Tensor
from pyort.providers.partitioning import is_weight


class Attribute(NamedTuple):
    """An `OrtOpAttr`."""

    name: str
    value: Any


class ValueDescription:
    """An `OrtValueInfo`, which is all that the model editor's are."""

    def __init__(self, name: str, type: ValueType | None) -> None:
        self.name = name
        self.type = type


class ModelView:
    """Owns all the views of one model that one plugin gets, and their handles."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.scope = handles.Scope()
        self.owners: Mapping[Node, str] = {}
        # By the id of a constant, this holds the aligned copy that a plugin was shown.
        self.tensors: dict[int, Tensor] = {}
        graphs = list(model.graph.with_subgraphs())
        self.ids = {node: place for graph in graphs for place, node in enumerate(graph.nodes)}
        self._holders = {body: (graph, node) for graph in graphs for node in graph.nodes for body in node.subgraphs()}
        self._wholes: dict[Graph, GraphView] = {}

    def whole(self, graph: Graph) -> GraphView:
        """Returns the view of all the nodes of a graph or subgraph."""
        if graph not in self._wholes:
            holder = self._holders.get(graph)
            parent = self.whole(holder[0]).node(holder[1]) if holder else None
            self._wholes[graph] = GraphView(self, graph, graph.name, graph.nodes, graph.inputs, graph.outputs, parent)
        return self._wholes[graph]

    def tensor_of(self, array: Array) -> Tensor:
        """Returns an aligned copy of a constant, which is the same each time."""
        if id(array) not in self.tensors:
            self.tensors[id(array)] = Tensor.from_array(array).copy(default_allocator)
        return self.tensors[id(array)]

    def close(self) -> None:
        """Lets go of the model now, though the views refer to each other."""
        for view in self.scope.close():
            if isinstance(view, (GraphView, NodeView, ValueView)):
                vars(view).clear()
        vars(self).clear()


class GraphView:
    """A graph, or some of its nodes."""

    def __init__(
        self,
        root: ModelView,
        graph: Graph,
        name: str,
        nodes: Iterable[Node],
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        parent: NodeView | None,
    ) -> None:
        self.root = root
        self.graph = graph
        self.name = name
        self.nodes = dict.fromkeys(nodes)
        self.inputs = list(inputs)
        self.outputs = list(outputs)
        self.parent = parent
        self._views: dict[Any, Any] = {}

    @cached_property
    def handle(self) -> int:
        return self.root.scope.lend("OrtGraph", self)

    def part(self, name: str, nodes: Iterable[Node], inputs: Sequence[Value], outputs: Sequence[Value]) -> GraphView:
        """Makes a view of some of this graph's nodes."""
        return GraphView(self.root, self.graph, name, nodes, inputs, outputs, self.parent)

    def node(self, node: Node) -> NodeView:
        return self._views.get(node) or self._views.setdefault(node, NodeView(self, node))

    def value(self, value: Value) -> ValueView:
        return self._views.get(value) or self._views.setdefault(value, ValueView(self, value))

    def value_handles(self, values: Iterable[Value | None]) -> list[int]:
        """Returns a handle for each value, and NULL for one that is left out."""
        return [self.value(value).handle if value else 0 for value in values]

    @cached_property
    def initializers(self) -> list[Value]:
        """These are the values with a known content that the nodes read or that the view gives as outputs."""
        read = dict.fromkeys([*(value for node in self.nodes for value in node.reads()), *self.outputs])
        return [value for value in read if self.value(value).content is not None]


class NodeView:
    """An `OrtNode` of a graph's view."""

    def __init__(self, graph: GraphView, node: Node, provider_name: str | None = None) -> None:
        self.graph = graph
        self.node = node
        self.provider_name = provider_name
        self.handle = graph.root.scope.lend("OrtNode", self)

    @cached_property
    def attributes(self) -> dict[str, int]:
        """This maps the name of each attribute, the defaults included, to its handle."""
        from pyort.abi.schemas import attributes_of

        lend = self.graph.root.scope.lend
        return {name: lend("OrtOpAttr", Attribute(name, value)) for name, value in attributes_of(self.node).items()}

    @property
    def captured(self) -> list[Value]:
        """These are the values of outer graphs that the node's subgraphs read."""
        return list(dict.fromkeys(outer for body in self.node.subgraphs() for outer in body.captures.values()))


class ValueView(ValueDescription):
    """An `OrtValueInfo` of a graph's view. `content` is the data of a weight or of an input's default."""

    def __init__(self, graph: GraphView, value: Value) -> None:
        super().__init__(value.name, value.completed_type(value.declared))
        self.graph = graph
        self.value = value
        self.handle = graph.root.scope.lend("OrtValueInfo", self)
        self.is_constant = is_weight(value)
        model = graph.root.model
        default = model.defaults.get(value.name) if value in model.graph.inputs else None
        self.content = value.constant if self.is_constant else default.constant if default else None

    def uses(self) -> list[tuple[NodeView, int]]:
        """Lists each reader, with the index of its input, or -1 if one of its bodies reads the value."""
        uses = []
        for reader in (self.graph.node(node) for node in self.value.readers if node in self.graph.nodes):
            uses += [(reader, -1)] * (self.value in reader.captured)
            uses += [(reader, index) for index, value in enumerate(reader.node.inputs) if value is self.value]
        return uses
