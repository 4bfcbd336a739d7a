"""A plugin calls these slots to register kernels for single operators."""

from __future__ import annotations

import copy

from pyort.abi import handles
from pyort.abi._declarations import API_VERSION
from pyort.abi.foreign import Struct
from pyort.abi.kernel_calls import KernelInfo
from pyort.abi.kernel_registry import (
    KernelDefinition,
    KernelRegistry,
    PackedWeights,
    RegisteredKernel,
    control_flow_kernels,
    release_kernel,
)
from pyort.abi.library import ffi
from pyort.abi.plugin_provider import SupportInfo
from pyort.abi.slots import Address, Borrowed, Handle, OrtEpApi, Owned, Pointer, slot
from pyort.abi.types import element_dtype
from pyort.abi.views import NodeView
from pyort.base.addresses import address_of_pointer
from pyort.base.errors import InvalidArgument
from pyort.graph.functions import domain_of
from pyort.memory.devices import MEM_TYPE_DEFAULT
from pyort.memory.element_types import DType


@slot(OrtEpApi)
def CreateKernelRegistry() -> Owned[KernelRegistry]:
    return KernelRegistry()


@slot(OrtEpApi)
def KernelRegistry_AddKernel(
    registry: KernelRegistry, definition: KernelDefinition, create: Pointer, state: Address
) -> None:
    key = (domain_of(definition.domain), definition.op_type)
    registry.kernels.setdefault(key, []).append(RegisteredKernel(definition, create, state))


@slot(OrtEpApi)
def EpGraphSupportInfo_LookUpKernel(support: SupportInfo, view: NodeView) -> Borrowed[KernelDefinition | None]:
    kernel = support.find_kernel(view.node)
    return kernel and kernel.definition


@slot(OrtEpApi)
def GetTensorDataType(element_type: int) -> Handle:
    return Handle(handles.kinds["OrtDataType"].lend(handles.PROCESS, element_dtype(element_type)))


@slot(OrtEpApi)
def CreateKernelDefBuilder() -> Owned[KernelDefinition]:
    return KernelDefinition()


@slot(OrtEpApi)
def KernelDefBuilder_SetOperatorType(builder: KernelDefinition, op_type: str) -> None:
    builder.op_type = op_type


@slot(OrtEpApi)
def KernelDefBuilder_SetDomain(builder: KernelDefinition, domain: str) -> None:
    builder.domain = domain


@slot(OrtEpApi)
def KernelDefBuilder_SetSinceVersion(builder: KernelDefinition, first: int, last: int) -> None:
    if not 0 <= first <= last:
        raise InvalidArgument(f"the versions of a kernel can't go from {first} to {last}")
    builder.first, builder.last = first, last


@slot(OrtEpApi)
def KernelDefBuilder_SetExecutionProvider(builder: KernelDefinition, name: str) -> None:
    builder.provider_name = name


@slot(OrtEpApi)
def KernelDefBuilder_SetInputMemType(builder: KernelDefinition, index: int, mem_type: int) -> None:
    builder.input_memory[index] = mem_type


@slot(OrtEpApi)
def KernelDefBuilder_SetOutputMemType(builder: KernelDefinition, index: int, mem_type: int) -> None:
    builder.output_memory[index] = mem_type


@slot(OrtEpApi)
def KernelDefBuilder_AddTypeConstraint(builder: KernelDefinition, name: str, dtypes: tuple[DType, ...]) -> None:
    builder.constraints[name] = frozenset(dtypes)


@slot(OrtEpApi)
def KernelDefBuilder_AddInputOutputAliases(
    builder: KernelDefinition, inputs: tuple[int, ...], outputs: tuple[int, ...]
) -> None:
    """It allows an output to be its input's memory. In pyort each has its own, so the kernel copies."""


@slot(OrtEpApi)
def KernelDefBuilder_AddInputOutputMutableAliases(
    builder: KernelDefinition, inputs: tuple[int, ...], outputs: tuple[int, ...]
) -> None:
    """It has no effect, for the same reason as `KernelDefBuilder_AddInputOutputAliases`."""


@slot(OrtEpApi)
def KernelDefBuilder_Build(builder: KernelDefinition) -> Owned[KernelDefinition]:
    return copy.deepcopy(builder)


@slot(OrtEpApi)
def KernelDef_GetOperatorType(definition: KernelDefinition) -> Borrowed[str]:
    return definition.op_type


@slot(OrtEpApi)
def KernelDef_GetDomain(definition: KernelDefinition) -> Borrowed[str]:
    return definition.domain


@slot(OrtEpApi)
def KernelDef_GetSinceVersion(definition: KernelDefinition) -> tuple[int, int]:
    return definition.first, definition.last


@slot(OrtEpApi)
def KernelDef_GetExecutionProvider(definition: KernelDefinition) -> Borrowed[str]:
    return definition.provider_name


@slot(OrtEpApi)
def KernelDef_GetInputMemType(definition: KernelDefinition, index: int) -> int:
    return definition.input_memory.get(index, MEM_TYPE_DEFAULT)


@slot(OrtEpApi)
def KernelDef_GetOutputMemType(definition: KernelDefinition, index: int) -> int:
    return definition.output_memory.get(index, MEM_TYPE_DEFAULT)


@slot(OrtEpApi)
def SharedPrePackedWeightCache_StoreWeightData(
    cache: PackedWeights, buffers: tuple[Address, ...], sizes: tuple[int, ...]
) -> None:
    if not buffers or not all(buffers):
        raise InvalidArgument("there must be at least one buffer of packed weights, and none may be NULL")
    cache.store(buffers, sizes)


def _control_flow_kernel(info: KernelInfo, op_type: str, helper: Struct | None) -> Address:
    """Returns a mere token, since the core runs control flow itself, and has the bodies partitioned like any graph."""
    if (info.domain, info.op_type) != ("", op_type):
        raise InvalidArgument(f"this makes a kernel for {op_type}, and the node is a {info.op_type}")
    token = ffi.new("OrtKernelImpl*", {"ort_version_supported": API_VERSION})
    control_flow_kernels[address_of_pointer(token)] = token, helper
    return address_of_pointer(token)


@slot(OrtEpApi)
def CreateIfKernel(info: KernelInfo) -> Address:
    return _control_flow_kernel(info, "If", None)


@slot(OrtEpApi)
def CreateLoopKernel(info: KernelInfo, helper: Pointer) -> Address:
    return _control_flow_kernel(info, "Loop", Struct("OrtLoopKernelHelper", helper))


@slot(OrtEpApi)
def CreateScanKernel(info: KernelInfo, helper: Pointer) -> Address:
    return _control_flow_kernel(info, "Scan", Struct("OrtScanKernelHelper", helper))


@slot(OrtEpApi)
def ReleaseKernelImpl(kernel: Pointer) -> None:
    release_kernel(address_of_pointer(kernel))
