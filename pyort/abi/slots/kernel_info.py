"""A kernel reads these slots while it is made, and writes to its logger through them."""

from __future__ import annotations

import os
from typing import Any

from pyort.abi.allocators import allocated_texts
from pyort.abi.kernel_calls import KernelInfo
from pyort.abi.slots import Address, Borrowed, OrtApi, OrtEpApi, Owned, Pointer, slot
from pyort.abi.slots.attributes import kind_name
from pyort.abi.slots.buffers import fill_sized, fill_text
from pyort.abi.types import TypeInfo
from pyort.base.errors import Fail, InvalidArgument
from pyort.base.logging import Logger
from pyort.graph import writer
from pyort.graph.ir import Port
from pyort.memory.allocators import Allocator
from pyort.memory.devices import MEM_TYPE_DEFAULT
from pyort.memory.values import Tensor


def _attribute(info: KernelInfo, name: str, kind: int) -> Any:
    """Returns an attribute of this kind, or raises.

    Kernels take the error for a missing one as their cue to use a default.
    """
    if name not in info.attributes:
        raise Fail(f"No attribute with name {name!r} is defined.")
    actual = writer.attribute_kind(info.attributes[name])
    if actual != kind:
        raise Fail(f"the attribute {name!r} has the type {kind_name(actual)}, not {kind_name(kind)}")
    return info.attributes[name]


@slot(OrtApi)
def KernelInfoGetAttribute_float(info: KernelInfo, name: str) -> float:
    return _attribute(info, name, writer.FLOAT)


@slot(OrtApi)
def KernelInfoGetAttribute_int64(info: KernelInfo, name: str) -> int:
    return _attribute(info, name, writer.INT)


@slot(OrtApi)
def KernelInfoGetAttribute_string(info: KernelInfo, name: str, buffer: Pointer, size: Pointer) -> None:
    fill_text(buffer, size, _attribute(info, name, writer.TEXT))


@slot(OrtApi)
def KernelInfoGetAttribute_tensor(info: KernelInfo, name: str, allocator: Allocator) -> Owned[Tensor]:
    source = Tensor.from_array(_attribute(info, name, writer.TENSOR))
    copy = Tensor.allocate(allocator, source.shape, source.dtype)
    info.host.resources.transfers.copy(source, copy)
    return copy


@slot(OrtApi)
def KernelInfoGetAttributeArray_float(info: KernelInfo, name: str, buffer: Pointer, size: Pointer) -> None:
    fill_sized(buffer, size, _attribute(info, name, writer.FLOATS))


@slot(OrtApi)
def KernelInfoGetAttributeArray_int64(info: KernelInfo, name: str, buffer: Pointer, size: Pointer) -> None:
    fill_sized(buffer, size, _attribute(info, name, writer.INTS))


@slot(OrtApi)
def KernelInfoGetAttributeArray_string(info: KernelInfo, name: str, allocator: Allocator, out: Pointer) -> int:
    texts = list(_attribute(info, name, writer.TEXTS))
    if out:
        out[0] = allocated_texts(allocator, texts)
    return len(texts)


def _port(ports: list[Port], index: int) -> Port:
    if index >= len(ports):
        raise InvalidArgument(f"index {index} is out of bounds: the node has {len(ports)} of these")
    return ports[index]


def _type_info(ports: list[Port], index: int) -> TypeInfo:
    name, declared = _port(ports, index)
    if declared is None:
        raise Fail(f"the type of {name!r} is not known" if name else f"the node leaves out its value {index}")
    return TypeInfo(declared)


@slot(OrtApi)
def KernelInfo_GetInputCount(info: KernelInfo) -> int:
    return len(info.inputs)


@slot(OrtApi)
def KernelInfo_GetOutputCount(info: KernelInfo) -> int:
    return len(info.outputs)


@slot(OrtApi)
def KernelInfo_GetInputName(info: KernelInfo, index: int, buffer: Pointer, size: Pointer) -> None:
    fill_text(buffer, size, _port(info.inputs, index).name)


@slot(OrtApi)
def KernelInfo_GetOutputName(info: KernelInfo, index: int, buffer: Pointer, size: Pointer) -> None:
    fill_text(buffer, size, _port(info.outputs, index).name)


@slot(OrtApi)
def KernelInfo_GetInputTypeInfo(info: KernelInfo, index: int) -> Owned[TypeInfo]:
    return _type_info(info.inputs, index)


@slot(OrtApi)
def KernelInfo_GetOutputTypeInfo(info: KernelInfo, index: int) -> Owned[TypeInfo]:
    return _type_info(info.outputs, index)


@slot(OrtApi)
def KernelInfoGetConstantInput_tensor(info: KernelInfo, index: int) -> tuple[bool, Borrowed[Tensor | None]]:
    return index in info.constants, info.constants.get(index)


@slot(OrtApi)
def KernelInfo_GetNodeName(info: KernelInfo, buffer: Pointer, size: Pointer) -> None:
    fill_text(buffer, size, info.name)


@slot(OrtApi)
def KernelInfo_GetOperatorDomain(info: KernelInfo, buffer: Pointer, size: Pointer) -> None:
    fill_text(buffer, size, info.domain)


@slot(OrtApi)
def KernelInfo_GetOperatorType(info: KernelInfo, buffer: Pointer, size: Pointer) -> None:
    fill_text(buffer, size, info.op_type)


@slot(OrtApi)
def KernelInfo_GetOperatorSinceVersion(info: KernelInfo) -> int:
    return info.since


@slot(OrtApi)
def KernelInfo_GetConfigEntries(info: KernelInfo) -> Owned[dict[str, str]]:
    return dict(info.host.config)


@slot(OrtApi)
def KernelInfoGetAllocator(info: KernelInfo, mem_type: int) -> Owned[Allocator]:
    return info.host.allocator(on_host=mem_type != MEM_TYPE_DEFAULT)


@slot(OrtApi)
def CopyKernelInfo(info: KernelInfo) -> Owned[KernelInfo]:
    return info.copy()


@slot(OrtEpApi)
def KernelInfo_GetEp(info: KernelInfo) -> Address:
    if not info.host.ep:
        raise Fail("the kernel does not belong to a plugin")
    return info.host.ep


@slot(OrtApi)
def KernelInfo_GetLogger(info: KernelInfo) -> Borrowed[Logger]:
    return info.host.logger


@slot(OrtApi)
def Logger_LogMessage(logger: Logger, severity: int, message: str, path: str, line: int, function: str) -> None:
    logger.log(severity, message, f"{os.path.basename(path)}:{line} {function}")


@slot(OrtApi)
def Logger_GetLoggingSeverityLevel(logger: Logger) -> int:
    return logger.severity
