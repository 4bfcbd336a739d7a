"""These slots show plugin libraries to their users: registration, hardware, selection, and who runs which node."""

from __future__ import annotations

from collections.abc import Mapping

from pyort.abi import foreign, handles
from pyort.abi.library import ffi, raise_for_status
from pyort.abi.plugin_factory import ep_device_handle, hardware_handle, register_library
from pyort.abi.slots import Address, Borrowed, Handle, OrtApi, Owned, Pointer, slot
from pyort.abi.slots.buffers import fill
from pyort.abi.slots.env import references
from pyort.providers.factories import Hardware, Incompatibility, ProviderDevice
from pyort.providers.hardware import all_hardware
from pyort.providers.registry import ProviderChoice
from pyort.providers.selection import MAX_SELECTED
from pyort.runtime.assignment import AssignedNode, AssignedSubgraph
from pyort.runtime.environment import Environment
from pyort.runtime.options import SessionOptions
from pyort.runtime.session import Session


@slot(OrtApi)
def RegisterExecutionProviderLibrary(env: Environment, name: str, path: str) -> None:
    register_library(name, path)
    references.libraries.add(name)


@slot(OrtApi)
def UnregisterExecutionProviderLibrary(env: Environment, name: str) -> None:
    env.unregister_provider(name)
    references.libraries.discard(name)


@slot(OrtApi)
def GetNumHardwareDevices(env: Environment) -> int:
    return len(all_hardware())


@slot(OrtApi)
def GetHardwareDevices(env: Environment, devices: Pointer, room: int) -> None:
    fill(devices, room, list(map(hardware_handle, all_hardware())))


@slot(OrtApi)
def GetHardwareDeviceEpIncompatibilityDetails(
    env: Environment, name: str, hardware: Hardware
) -> Owned[Incompatibility]:
    return env.factory_named(name).incompatibility(hardware)


@slot(OrtApi)
def DeviceEpIncompatibilityDetails_GetReasonsBitmask(details: Incompatibility) -> int:
    return details.reasons


@slot(OrtApi)
def DeviceEpIncompatibilityDetails_GetNotes(details: Incompatibility) -> Borrowed[str | None]:
    return details.notes or None


@slot(OrtApi)
def DeviceEpIncompatibilityDetails_GetErrorCode(details: Incompatibility) -> int:
    return details.error_code


@slot(OrtApi)
def EpDevice_GetMemoryCapacity(device: ProviderDevice, memory_type: int) -> tuple[int, int]:
    return device.factory.memory_capacity(device, memory_type)


@slot(OrtApi)
def GetModelCompatibilityForEpDevices(devices: tuple[ProviderDevice, ...], info: str) -> int:
    return ProviderChoice(list(devices)).factory.compatibility(devices, info)


@slot(OrtApi)
def SessionOptionsSetEpSelectionPolicy(options: SessionOptions, policy: int) -> None:
    options.selection = policy


@slot(OrtApi)
def SessionOptionsSetEpSelectionPolicyDelegate(options: SessionOptions, function: Pointer, state: Address) -> None:
    def delegate(devices: list[ProviderDevice], described: Mapping[str, str]) -> list[ProviderDevice]:
        offered, chosen = foreign.words(map(ep_device_handle, devices)), foreign.words([0] * MAX_SELECTED)
        count = ffi.new("size_t*")
        with handles.Scope() as scope:
            about = (scope.lend("OrtKeyValuePairs", dict(pairs)) for pairs in (described, {}))
            raise_for_status(foreign.call(function, offered, len(devices), *about, chosen, MAX_SELECTED, count, state))
        resolve = handles.kinds["OrtEpDevice"].resolve
        return [
            resolve(handle, "a device that the delegate chose") for handle in chosen[0 : min(count[0], MAX_SELECTED)]
        ]

    options.selection = delegate


@slot(OrtApi)
def SetEpDynamicOptions(session: Session, keys: tuple[str, ...], values: tuple[str, ...]) -> None:
    session.provisions.set_dynamic_options(dict(zip(keys, values)))


def _lent_array(owner: int, kind: str, items: list[AssignedSubgraph] | list[AssignedNode]) -> tuple[Address, int]:
    """Returns the address and length of an array of handles, all of which end with `owner`."""
    lent = tuple(handles.kinds[kind].lend(owner, item) for item in items)
    return handles.lend_array(owner, "uintptr_t", lent), len(lent)


@slot(OrtApi)
def Session_GetEpGraphAssignmentInfo(handle: Handle) -> tuple[Address, int]:
    session = handles.kinds["OrtSession"].resolve(handle, "Session_GetEpGraphAssignmentInfo: `session`")
    return _lent_array(handle, "OrtEpAssignedSubgraph", session.placement.recorded_assignment())


@slot(OrtApi)
def EpAssignedSubgraph_GetEpName(subgraph: AssignedSubgraph) -> Borrowed[str]:
    return subgraph.provider_name


@slot(OrtApi)
def EpAssignedSubgraph_GetNodes(handle: Handle) -> tuple[Address, int]:
    subgraph = handles.kinds["OrtEpAssignedSubgraph"].resolve(handle, "EpAssignedSubgraph_GetNodes: `ep_subgraph`")
    return _lent_array(handle, "OrtEpAssignedNode", subgraph.nodes)


@slot(OrtApi)
def EpAssignedNode_GetName(node: AssignedNode) -> Borrowed[str]:
    return node.name


@slot(OrtApi)
def EpAssignedNode_GetDomain(node: AssignedNode) -> Borrowed[str]:
    return node.domain


@slot(OrtApi)
def EpAssignedNode_GetOperatorType(node: AssignedNode) -> Borrowed[str]:
    return node.op_type
