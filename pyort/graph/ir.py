"""The graph that pyort optimizes and plans."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from pyort.base.errors import Fail, InvalidGraph
from pyort.graph.dims import label_of
from pyort.graph.facts import Fact
from pyort.graph.types import TensorType, ValueType
from pyort.memory.element_types import Array

INTERNAL_DOMAIN = "pyort"  # Rewrites make these operators, and a model can't use them.
NO_VERSION = 2**63 - 1  # A model that states no version has this one, as in ONNX Runtime.


class Value:
    """An edge. `declared` is what the model says, which may be wrong; `fact` is what pyort has worked out."""

    __slots__ = ("declared", "fact", "name", "producer", "readers")

    def __init__(self, name: str = "", constant: Array | None = None) -> None:
        self.name = name
        self.declared: ValueType | None = None
        self.fact = Fact() if constant is None else Fact.of(constant)
        self.producer: Node | None = None
        self.readers: dict[Node, None] = {}

    @property
    def constant(self) -> Array | None:
        return None if self.fact.known_content is None else self.fact.constant

    def completed_type(self, declared: ValueType | None) -> ValueType | None:
        """Gives the declared type, with what it leaves open filled in from inference."""
        dtype, inferred = self.fact.known_dtype, self.fact.known_shape
        if dtype is None or not (declared is None or type(declared) is TensorType):
            return declared
        stated = declared or TensorType(dtype)
        shape = stated.shape
        if inferred is not None and (shape is None or len(shape) == len(inferred)):
            names = shape or (None,) * len(inferred)
            shape = tuple(
                dim if isinstance(dim, int) else name or label_of(dim) or None
                for dim, name in zip(inferred, names, strict=True)
            )
        completed = TensorType(stated.dtype if stated.dtype is not None else dtype, shape, stated.dimension_denotations)
        completed.denotation = stated.denotation
        return completed

    def __repr__(self) -> str:
        return f"Value({self.name!r})"


class Node:
    """One use of an operator.

    An omitted optional input or output is None. `version` is the opset of the node's domain.
    Binding completes and prepares `attributes`. While the model loads, `written` keeps them as the model has them.
    """

    __slots__ = (
        "attributes", "domain", "inputs", "lowering", "name", "op_type", "operator", "outputs", "version", "written"
    )  # fmt: skip

    def __init__(
        self,
        op_type: str,
        inputs: Sequence[Value | None],
        outputs: Sequence[Value | None],
        attributes: dict[str, Any] | None = None,
        *,
        domain: str = INTERNAL_DOMAIN,
        version: int = 1,
        name: str = "",
    ) -> None:
        self.op_type = op_type
        self.domain = domain
        self.version = version
        self.name = name
        self.inputs = list(inputs)
        self.outputs = list(outputs)
        self.attributes = self.written = attributes or {}
        self.operator: Any = None  # Binding sets it.
        self.lowering: Any = None  # Selection sets it, if it chooses a kernel with packed weights.

    def input(self, name: str) -> Value | None:
        """Gives the input that the operator's definition calls `name`.

        It is None if the node omits the input, or if the operator doesn't have it in the node's opset.
        """
        for own_name, value in zip(self.operator.input_names, self.inputs):
            if own_name == name:
                return value
        return None

    def subgraphs(self) -> list[Graph]:
        """Gives the attributes that are graphs, such as the body of a Loop."""
        attributes = self.attributes.values()
        return [x for x in attributes if type(x) is Graph] if attributes and Graph in map(type, attributes) else []

    def reads(self) -> list[Value]:
        """Gives the inputs, and the values that the node's subgraphs take from outside."""
        values = [*filter(None, self.inputs)]
        for attribute in self.attributes.values():
            if type(attribute) is Graph:
                values += attribute.captures.values()
        return values

    def writes(self) -> list[Value]:
        """Gives the outputs that are not omitted."""
        return [*filter(None, self.outputs)]

    def __str__(self) -> str:
        if self.name:
            return f"{self.op_type} node {self.name!r}"
        return f"the {self.op_type} node that makes {', '.join(repr(value.name) for value in self.writes())}"


class Port(NamedTuple):
    """An input or output as its users see it. Rewrites swap the values behind it, and leave this alone."""

    name: str
    type: ValueType | None


class Graph:
    """A main graph, or the body of a node such as If or Loop.

    A subgraph reads an outer value through a stand-in of its own, and `captures` maps stand-ins to outer values.
    """

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.description = ""
        self.inputs: list[Value] = []
        self.outputs: list[Value] = []
        self.output_ports: list[Port] = []
        self.captures: dict[Value, Value] = {}
        self.nodes: dict[Node, None] = {}  # This is an ordered set, and `sort` makes the order an executable one.

    def add(self, node: Node) -> Node:
        """Appends the node, and records it as the reader and the producer of its values."""
        self.nodes[node] = None
        for value in node.reads():
            value.readers[node] = None
        for value in node.writes():
            value.producer = node
        return node

    def remove(self, node: Node) -> None:
        """Takes the node out. The readers of its outputs stay, so the caller must give those another producer."""
        del self.nodes[node]
        for value in node.reads():
            value.readers.pop(node, None)
        for value in node.writes():
            if value.producer is node:
                value.producer = None

    def replace(self, old: Value, new: Value) -> None:
        """Makes everything that reads `old` read `new`. A pass that replaces many values uses a `Substitution`."""
        substitution = Substitution()
        substitution.add(old, new)
        for node in list(old.readers):
            substitution.apply(node)
        substitution.apply_to_outputs(self)

    def is_needed(self, value: Value) -> bool:
        """Tells whether a node reads the value, or the graph gives it as an output."""
        return bool(value.readers) or value in self.outputs

    def sort(self) -> None:
        """Puts producers before their readers, and otherwise keeps the order."""
        ordered: dict[Node, None] = {}
        for root in self.nodes:
            reads = root.reads()
            if all(value.producer is None or value.producer in ordered for value in reads):
                ordered[root] = None
            path = {} if root in ordered else {root: iter(reads)}
            while path:
                node = next(reversed(path))
                producer = next((v.producer for v in path[node] if v.producer and v.producer not in ordered), None)
                if producer is None:
                    ordered[node] = None
                    del path[node]
                elif producer in path:
                    raise InvalidGraph(f"the graph is not acyclic: it has a cycle through {producer}").known_as(Fail)
                else:
                    path[producer] = iter(producer.reads())
        self.nodes = ordered

    def with_subgraphs(self) -> Iterator[Graph]:
        """Yields this graph and all that are nested in it, outer ones first."""
        yield self
        for node in list(self.nodes):
            for subgraph in node.subgraphs():
                yield from subgraph.with_subgraphs()

    def unlink(self) -> None:
        """Drops the links from values to nodes. Without those cycles, weights are freed as soon as they are unused."""
        for graph in self.with_subgraphs():
            for node in graph.nodes:
                node.written = {}
                for value in (*node.reads(), *node.writes()):
                    value.readers = {}
                    value.producer = None


class Substitution:
    """Values that others have taken the place of, during one pass over a graph.

    The pass applies it to each node as it gets there, and to the graph's outputs at the end. Redirecting the readers
    of each value at once would cost the square of the inputs of a wide node, such as a Concat of thousands.
    """

    def __init__(self) -> None:
        self._successors: dict[Value, Value] = {}

    def add(self, old: Value, new: Value) -> None:
        """Records that `new` takes the place of `old`. Something else may take the place of `new` in turn."""
        if old is not new:
            self._successors[old] = new

    def _final(self, value: Any) -> Any:
        while value in self._successors:
            value = self._successors[value]
        return value

    def apply(self, node: Node) -> None:
        """Makes the node, and its subgraphs' captures, read the new values."""
        successors = self._successors
        if not successors or successors.keys().isdisjoint(reads := node.reads()):
            return
        for value in reads:
            if value in successors:
                value.readers.pop(node, None)
                self._final(value).readers[node] = None
        node.inputs = [*map(self._final, node.inputs)]
        for subgraph in node.subgraphs():
            subgraph.captures = {inner: self._final(outer) for inner, outer in subgraph.captures.items()}

    def apply_to_outputs(self, graph: Graph) -> None:
        graph.outputs = [*map(self._final, graph.outputs)]


class Metadata(NamedTuple):
    """What a model file says about itself."""

    producer_name: str
    producer_version: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom: dict[str, str]


class Model:
    """A main graph, with what its file says about it.

    `defaults` holds the initializers that a caller may override; they are inputs of the graph.
    """

    path = ""
    sparse: Collection[str] = ()  # The file stores the initializers of these names as sparse tensors.
    external: dict[str, tuple[str, int, int]]  # Each external initializer has its file, offset and size here.

    def __init__(
        self, graph: Graph, defaults: dict[str, Value], opsets: dict[str, int], ir_version: int, metadata: Metadata
    ) -> None:
        self.graph = graph
        self.defaults = defaults
        self.opsets = opsets
        self.ir_version = ir_version
        self.metadata = metadata
        self.external = {}
