"""Reads an ONNX model into the graph IR. Model-local functions are inlined, and Constant nodes become constants."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument, InvalidGraph, InvalidProtobuf, OrtError
from pyort.graph import tensor_reader
from pyort.graph.facts import Fact
from pyort.graph.files import ModelFiles
from pyort.graph.ir import INTERNAL_DOMAIN, Graph, Metadata, Model, Node, Port, Value
from pyort.graph.tensor_reader import read_sparse_tensor, read_tensor, read_type
from pyort.graph.types import TensorType
from pyort.graph.wire import Message
from pyort.memory.element_types import FLOAT32, INT64, STRING, Array, name_of

MAX_NESTING = 64  # subgraphs and function calls together
MAX_NODES = 1_000_000  # after inlining
_FIRST_IR_WITH_OVERRIDABLE_INITIALIZERS = 4

# AttributeProto's `type` -> the field that holds the value.
_ATTRIBUTE_FIELDS = {1: 2, 2: 3, 3: 4, 4: 5, 5: 6, 6: 7, 7: 8, 8: 9, 9: 10, 10: 11, 11: 22, 12: 23, 13: 14, 14: 15}
_CONSTANT_TYPES: dict[str, Any] = {"float": FLOAT32, "int": INT64, "string": STRING}


def read_model(files: ModelFiles, replacements: Mapping[str, Array] | None = None) -> Model:
    """`replacements` take the place of the main graph's initializers of the same names."""
    if files.model[4:8] == b"ORTM":
        raise InvalidProtobuf(
            "this is a .ort file, ONNX Runtime's own format for its minimal builds; "
            "pyort needs the .onnx model that it was converted from"
        )
    model = Message(files.model)
    if 7 not in model:
        raise InvalidArgument("No graph was found in the protobuf" + ("" if files.model else ": the model is empty"))
    opsets = _opsets(model, 8)
    if not opsets:
        if model.integer(1) >= 3:
            raise InvalidGraph("the model imports no opset, so its operators have no meaning")
        opsets = {"": 1}
    reader = _Reader(model, files)
    message = model.message(7)
    scope = _Scope(Graph(message.text(2)), None, opsets, {}, 0)
    defaults = reader.fill_graph(message, scope, replacements or {})
    metadata = Metadata(
        producer_name=model.text(2),
        producer_version=model.text(3),
        graph_name=message.text(2),
        graph_description=message.text(10),
        domain=model.text(4),
        description=model.text(6),
        version=model.integer(5) if 5 in model else 2**63 - 1,  # ONNX Runtime's "no version"
        custom=model.string_map(14),
    )
    return Model(scope.graph, defaults, opsets, model.integer(1), metadata)


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(message: Message, field: int) -> dict[str, int]:
    return {_domain(entry.text(1)): entry.integer(2) for entry in message.messages(field)}


class _Scope:
    """The names of one graph, or of one call of a function. `arguments` are the attributes of that call."""

    def __init__(
        self, graph: Graph, outer: _Scope | None, opsets: dict[str, int], arguments: dict[str, _Argument], depth: int
    ) -> None:
        if depth > MAX_NESTING:
            raise InvalidGraph(f"subgraphs and function calls are nested more than {MAX_NESTING} deep")
        self.graph = graph
        self.outer = outer
        self.opsets = opsets
        self.arguments = arguments
        self.depth = depth
        self.prefix: str = outer.prefix if outer else ""  # keeps the names of inlined values and nodes apart
        self.values: dict[str, Value | None] = {"": None}

    def define(self, name: str) -> Value | None:
        if name:
            if name in self.values:
                raise InvalidGraph(f"the value {name!r} is defined twice")
            self.values[name] = Value(self.prefix + name)
        return self.values[name]

    def find(self, name: str) -> Value | None:
        if name not in self.values:
            if self.outer is None:
                raise InvalidGraph(f"{name!r} is not a graph input, an initializer or the output of a node")
            outer = self.outer.find(name)
            stand_in = self.values[name] = outer and Value(outer.name)
            if outer and stand_in:
                stand_in.declared = outer.declared
                self.graph.captures[stand_in] = outer
        return self.values[name]


_Argument = tuple[Message, _Scope]  # an attribute, and the scope that it was written in


class _Reader:
    def __init__(self, model: Message, files: ModelFiles) -> None:
        self.files = files
        self.ir_version = model.integer(1)
        self.functions = {(_domain(f.text(10)), f.text(1), f.text(13)): f for f in model.messages(25)}
        self.expanded_sizes: dict[int, int] = {}
        self.node_count = 0

    def fill_graph(self, message: Message, scope: _Scope, replacements: Mapping[str, Array]) -> dict[str, Value]:
        """Returns the initializers that a caller may override."""
        graph = scope.graph
        graph.description = message.text(10)
        initializers = self._initializers(message, replacements)
        overridable = scope.outer is None and self.ir_version >= _FIRST_IR_WITH_OVERRIDABLE_INITIALIZERS
        defaults = {}
        for info in message.messages(11):
            name = info.text(1)
            if name in initializers and not overridable:
                continue
            value = scope.define(name)
            if value is None:
                raise InvalidGraph("a graph input has no name")
            value.declared = read_type(info.message(2))
            graph.inputs.append(value)
            if name in initializers:
                default = initializers.pop(name)
                defaults[name] = Value(name, default)
                value.declared = value.declared or TensorType(default.dtype, default.shape)
        for name, array in initializers.items():
            scope.values[name] = Value(scope.prefix + name, array)
        self._add_nodes(message.messages(1), scope)
        for info in message.messages(12):
            try:
                output = scope.find(info.text(1))
            except InvalidGraph as error:
                raise error.within("a graph output") from None
            if output is None:
                raise InvalidGraph("a graph output has no name")
            graph.outputs.append(output)
            graph.output_ports.append(Port(info.text(1), read_type(info.message(2))))
            output.declared = output.declared or graph.output_ports[-1].type
        graph.sort()
        return defaults

    def _initializers(self, graph: Message, replacements: Mapping[str, Array]) -> dict[str, Array]:
        arrays = {}
        for tensor in graph.messages(5):
            name = tensor.text(tensor_reader.NAME)
            if name not in replacements:
                arrays[name] = read_tensor(tensor, self.files)
                continue
            given = arrays[name] = replacements[name]
            expected = tensor_reader.declared_type(tensor)
            if (given.dtype, given.shape) != (expected.dtype, expected.shape):
                raise InvalidArgument(
                    f"the initializer {name!r} is a {expected} of shape {list(expected.shape or ())}, and its "
                    f"replacement is a tensor({name_of(given.dtype)}) of shape {list(given.shape)}"
                )
        for sparse in graph.messages(15):
            arrays[sparse.message(1).text(tensor_reader.NAME)] = read_sparse_tensor(sparse, self.files)
        arrays.pop("", None)
        return arrays

    def _add_nodes(self, messages: list[Message], scope: _Scope) -> None:
        self.node_count += len(messages)
        if self.node_count > MAX_NODES:
            raise InvalidGraph(f"the model has more than {MAX_NODES} nodes")
        # All outputs come first, because a file need not list its nodes in order.
        outputs = [[scope.define(name) for name in message.texts(2)] for message in messages]
        for message, results in zip(messages, outputs, strict=True):
            node = Node(message.text(4), (), results, domain=_domain(message.text(7)), name=message.text(3))
            node.name = node.name and scope.prefix + node.name
            try:
                self._add_node(message, node, scope)
            except OrtError as error:
                raise error.within(str(node)) if scope.depth < 3 else error from None

    def _add_node(self, message: Message, node: Node, scope: _Scope) -> None:
        node.inputs = [scope.find(name) for name in message.texts(1)]
        arguments = {}
        for attribute in message.messages(5):
            argument = scope.arguments.get(attribute.text(21)) if attribute.text(21) else (attribute, scope)
            if argument:
                arguments[attribute.text(1)] = argument
        function = self._function_called_by(message)
        if function is not None:
            self._inline(function, node, arguments, scope)
            return
        if node.domain not in scope.opsets or node.domain == INTERNAL_DOMAIN:
            raise InvalidGraph(f"the model imports no opset for the domain {node.domain!r}")
        node.version = scope.opsets[node.domain]
        is_constant = node.op_type == "Constant" and not node.domain
        for name, (attribute, origin) in arguments.items():
            value = self._attribute(attribute, origin, scope)
            node.attributes[name] = value if is_constant else _detached(value)
        if is_constant:
            _make_constant(node)
        else:
            scope.graph.add(node)

    def _function_called_by(self, node: Message) -> Message | None:
        return self.functions.get((_domain(node.text(7)), node.text(4), node.text(8))) if self.functions else None

    def _expanded_size(self, function: Message, depth: int) -> int:
        """Counted ahead of inlining, so that a small file of functions that multiply is refused at once."""
        if depth > MAX_NESTING:
            raise InvalidGraph(f"the function {function.text(1)!r} calls itself, or nests over {MAX_NESTING} deep")
        if id(function) not in self.expanded_sizes:
            callees = [self._function_called_by(node) for node in function.messages(7)]
            sizes = [1 if callee is None else 1 + self._expanded_size(callee, depth + 1) for callee in callees]
            self.expanded_sizes[id(function)] = sum(sizes)
        return self.expanded_sizes[id(function)]

    def _inline(self, function: Message, call: Node, arguments: dict[str, _Argument], caller: _Scope) -> None:
        if self.node_count + self._expanded_size(function, 0) > MAX_NODES:
            raise InvalidGraph(f"the model has more than {MAX_NODES} nodes once its functions are inlined")
        parameters, results = function.texts(4), function.texts(5)
        if len(call.inputs) > len(parameters) or len(call.outputs) > len(results):
            raise InvalidGraph(
                f"the function has {len(parameters)} inputs and {len(results)} outputs, "
                f"and is called with {len(call.inputs)} and {len(call.outputs)}"
            )
        scope = _Scope(caller.graph, None, caller.opsets | _opsets(function, 9), {}, caller.depth + 1)
        scope.prefix = f"{call.name or f'{call.op_type}_{self.node_count}'}/"
        unbound = _Scope(caller.graph, None, scope.opsets, {}, scope.depth)
        scope.arguments = {default.text(1): (default, unbound) for default in function.messages(11)} | arguments
        scope.values |= dict.fromkeys(parameters) | dict(zip(parameters, call.inputs, strict=False))
        self._add_nodes(function.messages(7), scope)
        for name, output in zip(results, call.outputs, strict=False):
            if output is not None:
                caller.graph.add(Node("Identity", [scope.find(name)], [output], domain=""))

    def _attribute(self, attribute: Message, origin: _Scope, scope: _Scope) -> Any:
        kind = attribute.integer(20) or next((k for k, field in _ATTRIBUTE_FIELDS.items() if field in attribute), 0)
        if kind not in _ATTRIBUTE_FIELDS:
            raise InvalidGraph(f"the attribute {attribute.text(1)!r} has the unknown type {kind}")
        field = _ATTRIBUTE_FIELDS[kind]
        readers: dict[int, Callable[[], Any]] = {
            1: lambda: [0.0, *attribute.floats(field)][-1],
            2: lambda: attribute.integer(field),
            3: lambda: attribute.text(field),
            4: lambda: read_tensor(attribute.message(field), self.files),
            5: lambda: self._subgraph(attribute.message(field), origin, scope),
            6: lambda: tuple(attribute.floats(field)),
            7: lambda: tuple(attribute.integers(field)),
            8: lambda: tuple(attribute.texts(field)),
            9: lambda: tuple(read_tensor(tensor, self.files) for tensor in attribute.messages(field)),
            11: lambda: read_sparse_tensor(attribute.message(field), self.files),
            12: lambda: tuple(read_sparse_tensor(tensor, self.files) for tensor in attribute.messages(field)),
            13: lambda: read_type(attribute.message(field)),
            14: lambda: tuple(read_type(message) for message in attribute.messages(field)),
        }
        if kind not in readers:
            raise InvalidGraph(f"the attribute {attribute.text(1)!r} is a list of graphs, which no operator takes")
        return readers[kind]()

    def _subgraph(self, message: Message, origin: _Scope, scope: _Scope) -> Graph:
        inner = _Scope(Graph(message.text(2)), scope, origin.opsets, origin.arguments, scope.depth + 1)
        self.fill_graph(message, inner, {})
        return inner.graph


def _detached(attribute: Any) -> Any:
    """Attributes outlive the load, so they can't be views of the file."""
    if isinstance(attribute, np.ndarray):
        copy = attribute.copy()
        copy.flags.writeable = False
        return copy
    if isinstance(attribute, tuple) and attribute and isinstance(attribute[0], np.ndarray):
        return tuple(_detached(tensor) for tensor in attribute)
    return attribute


def _make_constant(node: Node) -> None:
    if len(node.attributes) != 1 or len(node.outputs) != 1:
        raise InvalidGraph(f"expected one attribute and one output, got {len(node.attributes)} and {len(node.outputs)}")
    ((name, content),) = node.attributes.items()
    if not isinstance(content, np.ndarray):
        try:
            content = np.array(content, _CONSTANT_TYPES[name.removeprefix("value_").removesuffix("s")])
        except (KeyError, TypeError, ValueError):
            raise InvalidGraph(f"the attribute {name!r} does not hold a constant") from None
        content.flags.writeable = False
    for output in node.writes():
        output.fact = Fact.of(content)
