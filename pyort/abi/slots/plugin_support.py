"""A plugin calls these slots to describe its devices, claim nodes, find its settings and report its time."""

from __future__ import annotations

from pyort.abi import handles
from pyort.abi.library import ffi
from pyort.abi.plugin_factory import factories_by_address
from pyort.abi.plugin_memory import PluginStream, device_handle
from pyort.abi.plugin_profiler import CATEGORIES, Event
from pyort.abi.plugin_provider import SupportInfo
from pyort.abi.slots import Address, Borrowed, Handle, OrtEpApi, Owned, Pointer, slot
from pyort.abi.views import NodeView
from pyort.base.addresses import address_of_pointer
from pyort.base.errors import InvalidArgument
from pyort.memory.devices import Device, MemoryInfo
from pyort.memory.values import Tensor
from pyort.providers.factories import HARDWARE_TYPES, Hardware, Incompatibility, ProviderDevice
from pyort.providers.interface import Claim
from pyort.runtime.environment import environment
from pyort.runtime.options import SessionOptions

Pairs = dict[str, str]


@slot(OrtEpApi)
def CreateEpDevice(
    factory: Pointer, hardware: Hardware, metadata: Pairs | None, options: Pairs | None
) -> Owned[ProviderDevice]:
    known = factories_by_address.get(address_of_pointer(factory))
    if known is None:
        raise InvalidArgument("CreateEpDevice: `ep_factory` is not a factory of a registered library")
    return ProviderDevice(known, hardware, (), metadata, options)


@slot(OrtEpApi)
def EpDevice_AddAllocatorInfo(device: ProviderDevice, info: MemoryInfo) -> None:
    device.add_memory(info)


@slot(OrtEpApi)
def CreateHardwareDevice(kind: int, vendor_id: int, device_id: int, vendor: str, metadata: Pairs | None) -> Handle:
    table = handles.kinds["OrtHardwareDevice"]
    handle = table.own(Hardware(HARDWARE_TYPES[kind], vendor_id, vendor, device_id, metadata))
    table.adopt(handles.PROCESS, handle)  # The plugin is then shown its own handle again.
    return Handle(handle)


@slot(OrtEpApi)
def DeviceEpIncompatibilityDetails_SetDetails(
    details: Incompatibility, reasons: int, code: int, notes: str | None
) -> None:
    details.reasons, details.error_code, details.notes = reasons, code, notes or ""


@slot(OrtEpApi)
def GetEnvConfigEntries() -> Owned[Pairs]:
    return dict(environment.config)


@slot(OrtEpApi)
def EpGraphSupportInfo_AddNodesToFuse(support: SupportInfo, views: tuple[NodeView, ...], options: Pointer) -> None:
    if not views:
        raise InvalidArgument("there must be at least one node to fuse")
    drops_weights = bool(options and options.drop_constant_initializers)
    support.claims.append(Claim([view.node for view in views], keeps_weights=drops_weights))


@slot(OrtEpApi)
def EpGraphSupportInfo_AddSingleNode(support: SupportInfo, view: NodeView) -> None:
    support.claims.append(Claim([view.node], is_compiled=False))


@slot(OrtEpApi)
def NodeComputeContext_NodeName(name: Handle) -> Borrowed[str]:
    return handles.kinds["OrtNodeComputeContext"].resolve(name, "NodeComputeContext_NodeName: `context`")


@slot(OrtEpApi)
def MemoryInfo_GetMemoryDevice(info: MemoryInfo) -> Handle:
    return Handle(device_handle(info.device))


@slot(OrtEpApi)
def Value_GetMemoryDevice(tensor: Tensor) -> Handle:
    return Handle(device_handle(tensor.info.device))


@slot(OrtEpApi)
def MemoryDevice_AreEqual(a: Device, b: Device) -> bool:
    return a == b


@slot(OrtEpApi)
def MemoryDevice_GetDeviceType(device: Device) -> int:
    return device.type


@slot(OrtEpApi)
def MemoryDevice_GetMemoryType(device: Device) -> int:
    return device.memory_type


@slot(OrtEpApi)
def MemoryDevice_GetVendorId(device: Device) -> int:
    return device.vendor


@slot(OrtEpApi)
def MemoryDevice_GetDeviceId(device: Device) -> int:
    return device.id % 2**32


@slot(OrtEpApi)
def SyncStream_GetImpl(stream: PluginStream) -> Address:
    return stream.struct.address


@slot(OrtEpApi)
def SyncStream_GetSyncId(stream: PluginStream) -> int:
    return stream.sync_id


@slot(OrtEpApi)
def GetSyncIdForLastWaitOnSyncStream(producer: PluginStream, consumer: PluginStream) -> int:
    """0 means that there was none: between streams, it is always the host that waits."""
    return 0


@slot(OrtEpApi)
def SessionOptionsGetWeightlessSourceModelBuffer(options: SessionOptions) -> tuple[Address, int]:
    return options.weightless_source


@slot(OrtEpApi)
def SessionOptionsGetEpContextConfig(options: SessionOptions) -> Owned[SessionOptions]:
    config = SessionOptions()
    config.context_reader, config.context_writer = options.context_reader, options.context_writer
    return config


@slot(OrtEpApi)
def EpContextConfigGetEpContextDataReadFunc(config: SessionOptions) -> tuple[Pointer, Address]:
    return config.context_reader or (ffi.NULL, 0)


@slot(OrtEpApi)
def EpContextConfigGetEpContextDataWriteFunc(config: SessionOptions) -> tuple[Pointer, Address]:
    return config.context_writer or (ffi.NULL, 0)


@slot(OrtEpApi)
def CreateProfilingEvent(
    category: int,
    process: int,
    thread: int,
    name: str,
    start: int,
    duration: int,
    keys: tuple[str, ...],
    values: tuple[str, ...],
) -> Owned[Event]:
    where = {"cat": CATEGORIES[category], "pid": process, "tid": thread}
    return where | {"name": name, "ph": "X", "ts": start, "dur": duration, "args": dict(zip(keys, values))}


@slot(OrtEpApi)
def ProfilingEvent_GetCategory(event: Event) -> int:
    return CATEGORIES.index(event["cat"])


@slot(OrtEpApi)
def ProfilingEvent_GetName(event: Event) -> Borrowed[str]:
    return event["name"]


@slot(OrtEpApi)
def ProfilingEvent_GetTimestampUs(event: Event) -> int:
    return event["ts"]


@slot(OrtEpApi)
def ProfilingEvent_GetDurationUs(event: Event) -> int:
    return event["dur"]


@slot(OrtEpApi)
def ProfilingEvent_GetArgValue(event: Event, key: str) -> Borrowed[str | None]:
    return event["args"].get(key)


@slot(OrtEpApi)
def ProfilingEventsContainer_AddEvents(container: list[Event], events: tuple[Event, ...]) -> None:
    container += events
