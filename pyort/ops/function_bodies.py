"""Operators that pyort doesn't define, but that the installed `onnx` package spells out as a function of others."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from onnx import defs, helper, numpy_helper

from pyort.base.errors import OrtError
from pyort.graph.facts import Fact
from pyort.graph.ir import Graph, Node, Value
from pyort.graph.reader import inline_call
from pyort.graph.types import TensorType
from pyort.memory.element_types import code_of
from pyort.ops.inference import infer


def expand(graph: Graph, node: Node) -> bool:
    """Replaces the node with its operator's body, unbound and unsorted. False if there is none."""
    try:
        schema: Any = defs.get_schema(node.op_type, node.version, node.domain)
        call = _as_proto(node, schema)
        body = _body(schema, call, graph, node)
    except (defs.SchemaError, RuntimeError, TypeError, ValueError):  # or the node doesn't fit the schema
        return False
    if not body:
        return False
    graph.remove(node)
    try:
        inline_call(graph, node, call.SerializeToString(), body)
    except OrtError as error:
        raise error.within(str(node)) from None
    return True


def _as_proto(node: Node, schema: Any) -> onnx.NodeProto:
    inputs = [f"x{index}" if value else "" for index, value in enumerate(node.inputs)]
    outputs = [f"y{index}" if value else "" for index, value in enumerate(node.outputs)]
    attributes = {
        name: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        for name, value in node.attributes.items()
    }
    call = helper.make_node(node.op_type, inputs, outputs, domain=node.domain, **attributes)
    defaults = [item.default_value for name, item in schema.attributes.items() if name not in attributes]
    call.attribute.extend(default for default in defaults if default.type)
    return call


def _body(schema: Any, call: onnx.NodeProto, graph: Graph, node: Node) -> bytes:
    """A body names its own opset, so any of them will do; the oldest is the likeliest to be understood."""
    if schema.function_opset_versions:
        return schema.get_function_with_opset_version(min(schema.function_opset_versions))
    typed = schema.context_dependent_function_opset_versions
    if not typed:
        return b""
    facts = _facts_before(graph, node)
    types = [_type_proto(facts[value] if value else Fact()).SerializeToString() for value in node.inputs]
    return schema.get_context_dependent_function_with_opset_version(min(typed), call.SerializeToString(), types)


def _facts_before(graph: Graph, last: Node) -> dict[Value, Fact]:
    """Some bodies depend on the types of the inputs, and the graph has not been through inference yet."""
    facts: dict[Value, Fact] = {}
    for node in graph.nodes:
        for value in node.reads():
            dtype = value.declared.dtype if isinstance(value.declared, TensorType) else None
            facts.setdefault(value, Fact(dtype) if value.constant is None else value.fact)
        if node is last:
            break
        if node.operator is not None and not node.subgraphs():
            results = infer(node, [facts[value] if value else None for value in node.inputs])
            facts |= {value: fact for value, fact in zip(node.outputs, results, strict=True) if value}
    return facts


def _type_proto(fact: Fact) -> onnx.TypeProto:
    if fact.known_dtype is None:
        return onnx.TypeProto()
    return helper.make_tensor_type_proto(code_of(fact.known_dtype), None)
