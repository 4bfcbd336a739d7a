"""These slots read the schemas of ONNX's operators."""

from __future__ import annotations

from pyort.abi.schemas import Schema, TypeParameter, find_schema
from pyort.abi.slots import Borrowed, OrtEpApi, Owned, slot
from pyort.base.errors import InvalidArgument


def _at(entries: list[tuple[str, str]], index: int) -> tuple[str, str]:
    if index >= len(entries):
        raise InvalidArgument(f"index {index} is out of range: the schema has {len(entries)} of these")
    return entries[index]


@slot(OrtEpApi)
def GetOpSchema(name: str, opset: int, domain: str) -> Owned[Schema | None]:
    return find_schema(name, opset, domain)


@slot(OrtEpApi)
def OpSchema_GetSinceVersion(schema: Schema) -> int:
    return schema.since


@slot(OrtEpApi)
def OpSchema_GetNumInputs(schema: Schema) -> int:
    return len(schema.inputs)


@slot(OrtEpApi)
def OpSchema_GetInputName(schema: Schema, index: int) -> Borrowed[str]:
    return _at(schema.inputs, index)[0]


@slot(OrtEpApi)
def OpSchema_GetInputTypeConstraint(schema: Schema, index: int) -> Borrowed[TypeParameter | None]:
    return schema.parameters.get(_at(schema.inputs, index)[1])


@slot(OrtEpApi)
def OpSchema_GetNumOutputs(schema: Schema) -> int:
    return len(schema.outputs)


@slot(OrtEpApi)
def OpSchema_GetOutputName(schema: Schema, index: int) -> Borrowed[str]:
    return _at(schema.outputs, index)[0]


@slot(OrtEpApi)
def OpSchema_GetOutputTypeConstraint(schema: Schema, index: int) -> Borrowed[TypeParameter | None]:
    return schema.parameters.get(_at(schema.outputs, index)[1])


@slot(OrtEpApi)
def OpSchema_GetTypeConstraintCount(schema: Schema) -> int:
    return len(schema.parameters)


@slot(OrtEpApi)
def OpSchema_GetTypeConstraint(schema: Schema, index: int) -> Borrowed[TypeParameter]:
    return schema.parameters[_at([(name, "") for name in schema.parameters], index)[0]]


@slot(OrtEpApi)
def OpSchemaTypeConstraint_GetTypeParamName(parameter: TypeParameter) -> Borrowed[str]:
    return parameter.name


@slot(OrtEpApi)
def OpSchemaTypeConstraint_GetAllowedTypes(parameter: TypeParameter) -> tuple[Borrowed[tuple[str, ...]], int]:
    return parameter.allowed, len(parameter.allowed)


@slot(OrtEpApi)
def OpSchemaTypeConstraint_GetInputIndices(parameter: TypeParameter) -> tuple[Borrowed[tuple[int, ...]], int]:
    return parameter.inputs, len(parameter.inputs)


@slot(OrtEpApi)
def OpSchemaTypeConstraint_GetOutputIndices(parameter: TypeParameter) -> tuple[Borrowed[tuple[int, ...]], int]:
    return parameter.outputs, len(parameter.outputs)
