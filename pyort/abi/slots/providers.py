"""These slots list execution providers and their devices, and add them to a session's options."""

from __future__ import annotations

from collections.abc import Mapping

from pyort.abi import handles
from pyort.abi.library import ffi
from pyort.abi.slots import Address, Borrowed, Handle, OrtApi, Pointer, slot
from pyort.base.addresses import address_of_pointer
from pyort.base.errors import InvalidArgument
from pyort.memory.devices import MemoryInfo
from pyort.memory.element_types import encode_text
from pyort.providers.factories import HARDWARE_TYPES, Hardware, ProviderDevice
from pyort.providers.registry import ProviderChoice
from pyort.runtime.environment import Environment, check_provider_options, environment
from pyort.runtime.options import SessionOptions

_lists: dict[int, object] = {}  # This keeps the buffers that C holds, by the address of their array.


@slot(OrtApi)
def GetAvailableProviders() -> tuple[Address, int]:
    names = [ffi.new("char[]", encode_text(name)) for name in environment.available_providers()]
    array = ffi.new("char*[]", names)
    address = address_of_pointer(array)
    _lists[address] = (array, names)
    return address, len(names)


@slot(OrtApi)
def ReleaseAvailableProviders(array: Pointer, length: int) -> None:
    if array and _lists.pop(address_of_pointer(array), None) is None:
        raise InvalidArgument("the list is not from GetAvailableProviders, or was already released")


@slot(OrtApi)
def SessionOptionsAppendExecutionProvider(
    options: SessionOptions, name: str, keys: tuple[str, ...], values: tuple[str, ...]
) -> None:
    devices = environment.choice_by_name(name, dict(zip(keys, values))).devices
    SessionOptionsAppendExecutionProvider_V2(options, environment, tuple(devices), keys, values)


@slot(OrtApi)
def SessionOptionsAppendExecutionProvider_V2(
    options: SessionOptions,
    env: Environment,
    devices: tuple[ProviderDevice, ...],
    keys: tuple[str, ...],
    values: tuple[str, ...],
) -> None:
    settings = dict(zip(keys, values))
    check_provider_options(settings)
    options.add_provider(ProviderChoice(list(devices)), settings)


@slot(OrtApi)
def GetEpDevices(env: Environment) -> tuple[Address, int]:
    """A device has one handle wherever it is met, since callers compare them."""
    devices = tuple(handles.kinds["OrtEpDevice"].lend(handles.PROCESS, device) for device in env.provider_devices())
    return handles.lend_array(handles.PROCESS, "uintptr_t", devices), len(devices)


@slot(OrtApi)
def EpDevice_EpName(device: ProviderDevice) -> Borrowed[str]:
    return device.factory.name


@slot(OrtApi)
def EpDevice_EpVendor(device: ProviderDevice) -> Borrowed[str]:
    return device.factory.vendor


@slot(OrtApi)
def EpDevice_EpMetadata(device: ProviderDevice) -> Borrowed[dict[str, str]]:
    return device.metadata


@slot(OrtApi)
def EpDevice_EpOptions(device: ProviderDevice) -> Borrowed[dict[str, str]]:
    return device.options


@slot(OrtApi)
def EpDevice_MemoryInfo(device: ProviderDevice, memory_type: int) -> Borrowed[MemoryInfo | None]:
    return device.memory_of_type(memory_type)


@slot(OrtApi)
def EpDevice_Device(device: ProviderDevice) -> Handle:
    return Handle(handles.kinds["OrtHardwareDevice"].lend(handles.PROCESS, device.hardware))


@slot(OrtApi)
def HardwareDevice_Type(hardware: Hardware) -> int:
    return HARDWARE_TYPES.index(hardware.type)


@slot(OrtApi)
def HardwareDevice_VendorId(hardware: Hardware) -> int:
    return hardware.vendor_id


@slot(OrtApi)
def HardwareDevice_Vendor(hardware: Hardware) -> Borrowed[str]:
    return hardware.vendor


@slot(OrtApi)
def HardwareDevice_DeviceId(hardware: Hardware) -> int:
    return hardware.device_id


@slot(OrtApi)
def HardwareDevice_Metadata(hardware: Hardware) -> Borrowed[Mapping[str, str]]:
    return hardware.metadata
