"""These slots register the domains and libraries of custom operators, and help to infer their shapes."""

from __future__ import annotations

import copy

from pyort.abi import custom_ops, foreign
from pyort.abi._declarations import API_VERSION
from pyort.abi.custom_ops import CustomDomain, ShapeInference
from pyort.abi.foreign import Struct
from pyort.abi.slots import Address, Borrowed, OrtApi, Owned, Pointer, slot
from pyort.abi.types import ShapeInfo
from pyort.abi.views import Attribute
from pyort.base.errors import Fail, InvalidArgument
from pyort.runtime.options import SessionOptions


@slot(OrtApi)
def CreateCustomOpDomain(name: str) -> Owned[CustomDomain]:
    return CustomDomain(name)


@slot(OrtApi)
def CustomOpDomain_Add(domain: CustomDomain, op: Pointer) -> None:
    struct = Struct("OrtCustomOp", op)
    if struct.version > API_VERSION:
        raise InvalidArgument(f"Unsupported version {struct.version} in a custom operator: the newest is {API_VERSION}")
    domain.structs.append(struct)


@slot(OrtApi)
def AddCustomOpDomain(options: SessionOptions, domain: CustomDomain) -> None:
    options.custom_domains += (domain,)


@slot(OrtApi)
def RegisterCustomOpsLibrary(options: SessionOptions, path: str) -> Address:
    """The caller gets a reference of its own to close."""
    custom_ops.register_library(options, path)
    return foreign.load_library(path)._handle


@slot(OrtApi)
def RegisterCustomOpsLibrary_V2(options: SessionOptions, path: str) -> None:
    custom_ops.register_library(options, path)


@slot(OrtApi)
def RegisterCustomOpsUsingFunction(options: SessionOptions, name: str) -> None:
    custom_ops.register_by_function(options, foreign.exported(foreign.load_library(""), name, "RegisterCustomOpsFn"))


@slot(OrtApi)
def EnableOrtCustomOps(options: SessionOptions) -> None:
    raise Fail(
        "EnableOrtCustomOps: Custom operators in onnxruntime-extensions are not enabled in this build; "
        "pass that package's library to RegisterCustomOpsLibrary_V2"
    )


@slot(OrtApi)
def ShapeInferContext_GetInputCount(inference: ShapeInference) -> int:
    return len(inference.inputs)


@slot(OrtApi)
def ShapeInferContext_GetInputTypeShape(inference: ShapeInference, index: int) -> Borrowed[ShapeInfo]:
    if index >= len(inference.inputs):
        raise InvalidArgument(f"the node has no input {index}")
    return inference.inputs[index]


@slot(OrtApi)
def ShapeInferContext_GetAttribute(inference: ShapeInference, name: str) -> Borrowed[Attribute]:
    if name not in inference.attributes:
        raise InvalidArgument(f"the node has no attribute {name!r}")
    return inference.attributes[name]


@slot(OrtApi)
def ShapeInferContext_SetOutputTypeShape(inference: ShapeInference, index: int, info: ShapeInfo) -> None:
    if index >= len(inference.outputs):
        raise InvalidArgument(f"the node has no output {index}")
    inference.outputs[index] = copy.copy(info)
