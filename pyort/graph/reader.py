"""Reads an .onnx or .ort model into the graph IR. Its functions are inlined, and Constant nodes become constants."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from pyort.base.errors import Fail, InvalidArgument, InvalidGraph, InvalidProtobuf, OrtError
from pyort.graph import tensor_reader
from pyort.graph.facts import Fact
from pyort.graph.files import ModelFiles, other_format
from pyort.graph.functions import Function, Functions, domain_of, opsets_of
from pyort.graph.ir import INTERNAL_DOMAIN, NO_VERSION, Graph, Metadata, Model, Node, Port, Value
from pyort.graph.scopes import Frame, Scope
from pyort.graph.tensor_reader import read_sparse_tensor, read_tensor, read_type
from pyort.graph.types import TensorType
from pyort.graph.wire import Message
from pyort.memory.element_types import FLOAT32, INT64, STRING, Array, name_of

MAX_NODES = 1_000_000  # after inlining
ORT_IDENTIFIER = b"ORTM"  # bytes 4 to 7 of an .ort file
NOT_IMPORTED = -1  # the version of a node whose domain the model doesn't import
_FIRST_IR_WITH_OVERRIDABLE_INITIALIZERS = 4
_MAX_REMEMBERED_BYTES = 48

# AttributeProto's `type` -> the field that holds the value.
ATTRIBUTE_FIELDS = {1: 2, 2: 3, 3: 4, 4: 5, 5: 6, 6: 7, 7: 8, 8: 9, 9: 10, 10: 11, 11: 22, 12: 23, 13: 14, 14: 15}
_CONSTANT_TYPES: dict[str, Any] = {"float": FLOAT32, "int": INT64, "string": STRING}
_UNREAD_CONSTANT = Fact.of(np.empty(0, FLOAT32))


class EmptyList(tuple[Any, ...]):
    """An attribute with no elements to tell its type by."""

    kind: int

    @classmethod
    def of(cls, kind: int) -> EmptyList:
        empty = cls()
        empty.kind = kind
        return empty


def read_model(files: ModelFiles, replacements: Mapping[str, Array] | None = None) -> Model:
    """`replacements` take the place of the main graph's initializers of the same names."""
    model = _outermost_message(files.model)
    opsets = opsets_of(model.messages(8))
    if not opsets:
        if model.integer(1) >= 3:
            raise InvalidGraph("the model imports no opset, so its operators have no meaning; is the file cut short?")
        opsets = {"": 1}
    reader = _Reader(files, Functions(model.messages(25)), model.integer(1))
    message = model.message(7)
    scope = Scope(Frame(Graph(message.text(2))), opsets)
    defaults = reader.fill_graph(message, scope, replacements or {})
    files.check_unchanged()
    metadata = Metadata(
        producer_name=model.text(2),
        producer_version=model.text(3),
        graph_name=message.text(2),
        graph_description=message.text(10),
        domain=model.text(4),
        description=model.text(6),
        version=model.integer(5) if 5 in model else NO_VERSION,
        custom=model.string_map(14),
    )
    read = Model(scope.graph, defaults, opsets, model.integer(1), metadata)
    read.path, read.external, read.sparse = files.path or "", reader.external, reader.sparse
    return read


def read_custom_metadata(files: ModelFiles) -> dict[str, str]:
    return _outermost_message(files.model).string_map(14)


def _outermost_message(data: memoryview) -> Message:
    if data[4:8] == ORT_IDENTIFIER:
        from pyort.graph.ort_format import model_message

        return model_message(data)
    try:
        model = Message(data)
        if not model.blobs(7):
            raise InvalidArgument("No graph was found in the protobuf" + ("" if data else ": the model is empty"))
    except OrtError:
        if description := other_format(data):
            raise InvalidProtobuf(f"Protobuf parsing failed: this is {description}") from None
        raise
    return model


def inline_call(graph: Graph, call: Node, node_proto: bytes, function_proto: bytes) -> None:
    """Adds a function's body to the graph in place of a node that was removed. `node_proto` gives the attributes."""
    scope = Scope(Frame(graph), {call.domain: call.version})
    arguments = {attribute.text(1): (attribute, scope) for attribute in Message(memoryview(node_proto)).messages(5)}
    function = Function(Message(memoryview(function_proto)))
    _Reader(ModelFiles(b""), Functions(), ir_version=0).inline(function, call, arguments, scope)


_Arguments = dict[str, tuple[Message, Scope]]


class _Reader:
    def __init__(self, files: ModelFiles, functions: Functions, ir_version: int) -> None:
        self.files = files
        self.functions = functions
        self.ir_version = ir_version
        self.node_count = 0
        self._remembered: dict[bytes, tuple[str, Any]] = {}
        self.external: dict[str, tuple[str, int, int]] = {}
        self.sparse: set[str] = set()

    def fill_graph(self, message: Message, scope: Scope, replacements: Mapping[str, Array]) -> dict[str, Value]:
        """Returns the initializers that a caller may override."""
        graph = scope.graph
        graph.description = message.text(10)
        initializers, unreadable = self._initializers(message, replacements)
        overridable = scope.outer is None and self.ir_version >= _FIRST_IR_WITH_OVERRIDABLE_INITIALIZERS
        defaults = {}
        for info in message.messages(11):
            name = info.text(1)
            if name in unreadable and overridable:
                raise unreadable[name]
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
                raise error.within("a graph output").known_as(Fail) from None
            if output is None:
                raise InvalidGraph("a graph output has no name")
            graph.outputs.append(output)
            graph.output_ports.append(Port(info.text(1), read_type(info.message(2))))
            output.declared = output.declared or graph.output_ports[-1].type
        for name, damage in unreadable.items():
            if (unread := scope.values[name]) and graph.is_needed(unread):
                raise damage
        if any(node.domain not in ("", "ai.onnx.ml") for node in graph.nodes):  # their types may not follow from rules
            for info in message.messages(13):
                value = scope.values.get(info.text(1))
                if value and value.producer and value.producer.domain and not value.declared:
                    value.declared = read_type(info.message(2))
        graph.sort()
        return defaults

    def _initializers(
        self, graph: Message, replacements: Mapping[str, Array]
    ) -> tuple[dict[str, Array], dict[str, OrtError]]:
        """Also gives the errors of those that can't be read, which matter only if something reads them."""
        arrays, unreadable = {}, {}
        for tensor in graph.messages(5):
            name = tensor.text(tensor_reader.NAME)
            if name not in replacements:
                try:
                    arrays[name] = read_tensor(tensor, self.files)
                except OrtError as error:
                    arrays[name], unreadable[name] = np.empty(0, FLOAT32), error.with_traceback(None)
                    continue
                if place := tensor_reader.external_place(tensor):
                    self.external[name] = place
                continue
            given = arrays[name] = replacements[name]
            expected = tensor_reader.declared_type(tensor)
            if (given.dtype, given.shape) != (expected.dtype, expected.shape):
                raise InvalidArgument(
                    f"the initializer {name!r} is a {expected} of shape {list(expected.shape or ())}, and its "
                    f"replacement is a tensor({name_of(given.dtype)}) of shape {list(given.shape)}"
                ).known_as(Fail)
        for sparse in graph.messages(15):
            self.sparse.add(name := sparse.message(1).text(tensor_reader.NAME))
            arrays[name] = read_sparse_tensor(sparse, self.files)
        arrays.pop("", None)
        return arrays, unreadable

    def _add_nodes(self, messages: list[Message], scope: Scope) -> None:
        self.node_count += len(messages)
        if self.node_count > MAX_NODES:
            raise InvalidGraph(f"the model has more than {MAX_NODES} nodes")
        # All outputs come first, because a file need not list its nodes in order.
        outputs = [_define_outputs(message, scope) for message in messages]
        for message, results in zip(messages, outputs, strict=True):
            if not results and 1 not in message:  # Graph editors leave such nodes behind, joined to nothing.
                continue
            node = Node(message.text(4), (), results, domain=domain_of(message.text(7)), name=message.text(3))
            node.name = node.name and scope.prefix + node.name
            try:
                self._add_node(message, node, scope)
            except OrtError as error:
                raise error.within(str(node)) if scope.depth < 3 else error from None

    def _add_node(self, message: Message, node: Node, scope: Scope) -> None:
        node.inputs = [scope.find(name, "Node input ") for name in message.texts(1)]
        function = self.functions.called_by(message)
        if function is not None:
            given = ((attribute.text(1), _resolved(attribute, scope)) for attribute in message.messages(5))
            self.inline(function, node, {name: argument for name, argument in given if argument}, scope)
            return
        if node.domain == INTERNAL_DOMAIN:
            raise InvalidGraph(f"the domain {node.domain!r} is reserved")
        node.version = scope.opsets.get(node.domain, NOT_IMPORTED)
        is_constant = node.op_type == "Constant" and not node.domain
        for blob in message.parts(5):
            if named := self._named_attribute(blob, scope):
                node.attributes[named[0]] = named[1] if is_constant else _detached(named[1])
        if is_constant:
            _make_constant(node)
        else:
            scope.graph.add(node)

    def _named_attribute(self, blob: memoryview | Message, scope: Scope) -> tuple[str, Any] | None:
        """Short ones, such as pads and strides, are repeated all over a model and are read once."""
        key = bytes(blob) if type(blob) is memoryview and len(blob) <= _MAX_REMEMBERED_BYTES else None
        if key in self._remembered:
            return self._remembered[key]
        attribute = blob if isinstance(blob, Message) else Message(blob)
        argument = _resolved(attribute, scope)
        if argument is None:
            return None
        named = attribute.text(1), self._attribute(*argument, scope)
        if key is not None and argument[0] is attribute and _is_plain(named[1]):
            self._remembered[key] = named
        return named

    def inline(self, function: Function, call: Node, arguments: _Arguments, caller: Scope) -> None:
        if self.node_count + self.functions.expanded_size(function) > MAX_NODES:
            raise InvalidGraph(f"the model has more than {MAX_NODES} nodes once its functions are inlined")
        if len(call.inputs) > len(function.inputs) or len(call.outputs) > len(function.outputs):
            raise InvalidGraph(
                f"the function has {len(function.inputs)} inputs and {len(function.outputs)} outputs, "
                f"and is called with {len(call.inputs)} and {len(call.outputs)}"
            )
        scope = Scope(caller.frame, caller.opsets | function.opsets, caller.depth + 1)
        scope.prefix = f"{call.name or f'{call.op_type}_{self.node_count}'}/"
        scope.arguments = {name: (default, scope) for name, default in function.defaults.items()} | arguments
        scope.values |= dict.fromkeys(function.inputs) | dict(zip(function.inputs, call.inputs, strict=False))
        self._add_nodes(function.nodes, scope)
        for name, output in zip(function.outputs, call.outputs, strict=False):
            if output is not None:
                source = scope.find(name)
                if source is None:
                    raise InvalidGraph(f"the function's output {name!r} is an input that this call leaves out")
                caller.graph.add(Node("Identity", [source], [output], domain="", version=scope.opsets.get("", 1)))

    def _attribute(self, attribute: Message, origin: Scope, scope: Scope) -> Any:
        kind = attribute.integer(20) or next((k for k, field in ATTRIBUTE_FIELDS.items() if field in attribute), 0)
        if kind not in ATTRIBUTE_FIELDS:
            raise InvalidGraph(f"the attribute {attribute.text(1)!r} has the unknown type {kind}")
        value = self._content(attribute, kind, origin, scope)
        if value is None:
            raise InvalidGraph(f"the attribute {attribute.text(1)!r} is a type, and an empty one")
        return EmptyList.of(kind) if isinstance(value, tuple) and not value else value

    def _content(self, attribute: Message, kind: int, origin: Scope, scope: Scope) -> Any:
        field = ATTRIBUTE_FIELDS[kind]
        match kind:
            case 1:
                return (0.0, *attribute.float_list(field))[-1]
            case 2:
                return attribute.integer(field)
            case 3:
                return attribute.text(field)
            case 4:
                return read_tensor(attribute.message(field), self.files)
            case 5:
                return self._subgraph(attribute.message(field), origin, scope)
            case 6:
                return attribute.float_list(field)
            case 7:
                return attribute.integer_list(field)
            case 8:
                return tuple(attribute.texts(field))
            case 9:
                return tuple(read_tensor(tensor, self.files) for tensor in attribute.messages(field))
            case 11:
                return read_sparse_tensor(attribute.message(field), self.files)
            case 12:
                return tuple(read_sparse_tensor(tensor, self.files) for tensor in attribute.messages(field))
            case 13:
                return read_type(attribute.message(field))
            case 14:
                return tuple(read_type(message) for message in attribute.messages(field))
        raise InvalidGraph(f"the attribute {attribute.text(1)!r} is a list of graphs, which no operator takes")

    def _subgraph(self, message: Message, origin: Scope, scope: Scope) -> Graph:
        inner = Scope(Frame(Graph(message.text(2)), scope.frame), origin.opsets, scope.depth + 1, origin)
        self.fill_graph(message, inner, {})
        return inner.graph


def _define_outputs(node: Message, scope: Scope) -> list[Value | None]:
    """A Constant node may have the name of an initializer or of another such node. The later one then counts."""
    names = node.texts(2)
    if len(names) != 1 or node.text(4) != "Constant" or domain_of(node.text(7)):
        return [scope.define(name) for name in names]
    value = scope.values.get(names[0])
    if value is None or value.constant is None or scope.prefix:
        value = scope.define(names[0])
    if value:
        value.fact = _UNREAD_CONSTANT
    return [value]


def _resolved(attribute: Message, scope: Scope) -> tuple[Message, Scope] | None:
    """In a function's body it may refer to one of the caller's, which may be left out."""
    reference = attribute.text(21)
    return scope.arguments.get(reference) if reference else (attribute, scope)


def _is_plain(value: Any) -> bool:
    return type(value[0] if type(value) is tuple else value) in (int, float, str)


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
    if len(node.attributes) > 1:  # as in ONNX Runtime, what tools add after the value is ignored
        first, *others = node.attributes
        if not any("value" in name for name in others):
            node.attributes = {first: node.attributes[first]}
    if len(node.attributes) != 1 or len(node.outputs) != 1:
        raise InvalidGraph(f"expected one attribute and one output, got {len(node.attributes)} and {len(node.outputs)}")
    ((name, content),) = node.attributes.items()
    if not isinstance(content, np.ndarray):
        if name == "value":  # The model editor can't make a tensor attribute, so its callers give plain elements.
            name = {float: "float", int: "int", str: "string"}.get(
                type(content[0] if content and isinstance(content, tuple) else content), name
            )
        try:
            content = np.array(content, _CONSTANT_TYPES[name.removeprefix("value_").removesuffix("s")])
        except (KeyError, TypeError, ValueError):
            raise InvalidGraph(f"the attribute {name!r} does not hold a constant") from None
        content.flags.writeable = False
    for output in node.writes():
        output.fact = Fact.of(content)
