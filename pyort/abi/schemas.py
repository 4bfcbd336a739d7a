"""Tells plugins what they know of an operator besides its node: its version, default attributes and type parameters."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from onnx import defs, helper

from pyort.graph.ir import Node
from pyort.memory.element_types import decode_text
from pyort.ops.binding import signature_of
from pyort.ops.external import OpaqueOperator
from pyort.ops.registry import INPUT_TYPES, OUTPUT_COUNT


class TypeParameter(NamedTuple):
    """A type constraint such as "T", with the indices of the inputs and outputs that have it."""

    name: str
    allowed: tuple[str, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class Schema:
    """What plugins can read of an operator's schema in the onnx package."""

    def __init__(self, schema: Any) -> None:
        self.since: int = schema.since_version
        self.inputs = [(each.name, each.type_str) for each in schema.inputs]
        self.outputs = [(each.name, each.type_str) for each in schema.outputs]
        self.attribute_names = frozenset(schema.attributes)
        stated = (each.default_value for each in schema.attributes.values() if each.default_value.type)
        self.defaults = {default.name: _plain(helper.get_attribute_value(default)) for default in stated}
        self.parameters = {
            each.type_param_str: TypeParameter(
                each.type_param_str, tuple(each.allowed_type_strs), *self.places_of(each.type_param_str)
            )
            for each in schema.type_constraints
        }

    def places_of(self, name: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Returns the indices of the inputs and of the outputs that have this type parameter, or this name."""
        inputs, outputs = ((i for i, names in enumerate(end) if name in names) for end in (self.inputs, self.outputs))
        return tuple(inputs), tuple(outputs)


def _plain(value: Any) -> Any:
    """Converts an attribute's value to the form that nodes hold, with tuples and `str`."""
    if isinstance(value, list):
        return tuple(map(_plain, value))
    return decode_text(value) if isinstance(value, bytes) else value


@cache
def find_schema(op_type: str, opset: int, domain: str) -> Schema | None:
    """Returns the schema, or None if there is none, as for all operators of com.microsoft."""
    try:
        return Schema(defs.get_schema(op_type, opset, "" if domain == "ai.onnx" else domain))
    except (defs.SchemaError, TypeError):
        return None


def schema_of(node: Node) -> Schema | None:
    return find_schema(node.op_type, node.version, node.domain)


def since_version(node: Node) -> int:
    """Returns the opset version in which the node's operator last changed."""
    schema = schema_of(node)
    return schema.since if schema else node.operator.since if node.operator else 1


def attributes_of(node: Node) -> dict[str, Any]:
    """Returns the node's attributes with the defaults, which kernels count on finding."""
    schema = schema_of(node)
    if schema or node.operator is None or isinstance(node.operator, OpaqueOperator):
        return (schema.defaults if schema else {}) | node.written
    signature = signature_of(node.operator)
    defaults = {
        name: float(value) if signature.base_type(name) == "float" else value
        for name, value in signature.defaults.items()
        if value not in (None, ()) and name not in (OUTPUT_COUNT, INPUT_TYPES)
    }
    return defaults | node.written
