"""Gives Python devices, memory infos, and the devices of providers with their streams."""

from __future__ import annotations

from collections.abc import Iterable
from operator import index
from typing import Any

from pyort.api.enums import (
    OrtAllocatorType,
    OrtDeviceMemoryType,
    OrtDeviceVendorId,
    OrtHardwareDeviceType,
    OrtMemoryInfoDeviceType,
    OrtMemType,
)
from pyort.api.errors import runtime_errors
from pyort.memory import devices
from pyort.memory.allocators import Allocator, CpuAllocator
from pyort.memory.devices import Device, MemoryInfo
from pyort.providers.factories import HARDWARE_TYPES, Hardware, ProviderDevice
from pyort.runtime.copies import create_stream

_DEVICES = {
    "cpu": Device(),
    "gpu": Device(devices.GPU),
    "npu": Device(devices.NPU),
    "webgpu": Device(devices.GPU),
    "cuda": Device(devices.GPU, vendor=devices.NVIDIA),
    "dml": Device(devices.GPU, vendor=devices.MICROSOFT),
    "cann": Device(devices.NPU, vendor=devices.HUAWEI),
}


def named_device(name: str, device_id: int, vendor_id: int) -> Device:
    """Returns the device for a name such as "cuda". A vendor of -1 is the one that the name implies."""
    device = _DEVICES.get(name)
    if device is None:
        raise ValueError(f"Unsupported device type: {name} (the known ones are {', '.join(_DEVICES)})")
    return device._replace(id=device_id, vendor=device.vendor if vendor_id < 0 else int(vendor_id))


def allocator_named(allocators: Iterable[Allocator], name: DeviceName, device_id: int, vendor_id: int) -> Allocator:
    """Picks the first allocator for a named device's default memory.

    Where neither the name nor the caller gives a vendor, any will do.
    """
    if isinstance(name, OrtDevice):
        device_id, vendor_id = name.device_id(), name.vendor_id() or -1
        name = device_name(name._device)
    wanted = named_device(name, device_id, vendor_id)
    wanted = Device() if wanted.type == devices.CPU else wanted
    for allocator in allocators:
        device = allocator.info.device
        if wanted.type != devices.CPU:
            device = device._replace(alignment=0, vendor=device.vendor if wanted.vendor or vendor_id >= 0 else 0)
        if device == wanted:
            return allocator
    raise RuntimeError(f"there is no allocator for the device {name!r} with id {device_id}; use 'cpu', or register one")


def allocator_for(allocators: Iterable[Allocator], info: MemoryInfo) -> Allocator:
    """Picks an allocator for the info's device, and prefers one of the same name.

    Ordinary CPU memory of any alignment gets a new one if there is none.
    """
    on_device = [allocator for allocator in allocators if allocator.info.device == info.device]
    if on_device:
        return min(on_device, key=lambda allocator: (allocator.info.name != info.name, allocator.info != info))
    if info.device.type == devices.CPU and info.device.memory_type == devices.DEFAULT_MEMORY:
        return CpuAllocator(info)
    raise RuntimeError(f"there is no allocator for {info.name} memory on {devices.describe_device(info.device)}")


def device_name(device: Device) -> str:
    """Returns the name, such as "cpu" or "cuda", by which Python programs know the device."""
    for vendor in (device.vendor, devices.NO_VENDOR):
        for name, known in _DEVICES.items():
            if (known.type, known.vendor) == (device.type, vendor):
                return name
    return OrtMemoryInfoDeviceType(device.type).name.lower()


def get_ort_device_type(device_type: str) -> int:
    return named_device(device_type, 0, -1).type


def get_vendor_id_for_device_type(device_type: str) -> OrtDeviceVendorId | None:
    """Returns the vendor that a name implies. A name for any vendor's device, such as "gpu", implies none."""
    is_general = device_type not in _DEVICES or device_type.upper() in OrtMemoryInfoDeviceType.__members__
    return None if is_general else OrtDeviceVendorId(_DEVICES[device_type].vendor)


def _constant(number: int) -> Any:
    return staticmethod(lambda: number)


class OrtDevice:
    """A place where memory can live.

    Get one from `OrtDevice.make`, or give a type, a memory type, optionally a vendor, and an id.
    """

    cpu, fpga, default_memory = _constant(devices.CPU), _constant(devices.FPGA), _constant(devices.DEFAULT_MEMORY)
    gpu = cuda = webgpu = dml = _constant(devices.GPU)
    npu = cann = _constant(devices.NPU)

    def __init__(self, *device: Any) -> None:
        self._device: Device
        match device:
            case [Device() as known] | [OrtDevice(_device=known)]:
                self._device = known
            case [kind, memory_type, device_id]:
                self._device = Device(index(kind), index(memory_type), devices.NO_VENDOR, index(device_id))
            case [kind, memory_type, vendor, device_id]:
                self._device = Device(index(kind), index(memory_type), index(vendor), index(device_id))
            case _:
                raise ValueError("an OrtDevice is made by OrtDevice.make, or of a type, a memory type and an id")

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> OrtDevice:
        return OrtDevice(named_device(ort_device_name, device_id, vendor_id))

    def _get_c_device(self) -> OrtDevice:
        return self

    def device_id(self) -> int:
        return self._device.id

    def device_type(self) -> int:
        return self._device.type

    def device_vendor_id(self) -> int:
        return self._device.vendor

    def device_mem_type(self) -> int:
        return self._device.memory_type

    vendor_id, mem_type = device_vendor_id, device_mem_type


DeviceName = str | OrtDevice  # The functions of `onnxruntime`'s extension module take the object.


class OrtMemoryInfo:
    """A device, with the name and type of an allocator for it."""

    def __init__(self, name: str, allocator_type: OrtAllocatorType, device_id: int, mem_type: OrtMemType, /) -> None:
        with runtime_errors():
            self._info = devices.named_memory_info(name, int(allocator_type), device_id, int(mem_type))

    @classmethod
    def _wrap(cls, info: MemoryInfo) -> OrtMemoryInfo:
        wrapper = cls.__new__(cls)
        wrapper._info = info
        return wrapper

    @staticmethod
    def create_v2(
        name: str,
        device_type: OrtMemoryInfoDeviceType,
        vendor_id: int,
        device_id: int,
        device_mem_type: OrtDeviceMemoryType,
        alignment: int,
        allocator_type: OrtAllocatorType,
        /,
    ) -> OrtMemoryInfo:
        """Describes any device, under any name."""
        if index(alignment) < 0 or not 0 <= index(vendor_id) < 1 << 32:
            raise TypeError(f"the alignment {alignment} and the vendor {vendor_id} must be unsigned numbers")
        kind, memory_type = OrtMemoryInfoDeviceType(device_type), OrtDeviceMemoryType(device_mem_type)
        device = Device(int(kind), int(memory_type), int(vendor_id), index(device_id), index(alignment))
        return OrtMemoryInfo._wrap(devices.device_memory_info(name, device, int(OrtAllocatorType(allocator_type))))

    @property
    def name(self) -> str:
        return self._info.name

    @property
    def allocator_type(self) -> OrtAllocatorType:
        return OrtAllocatorType(self._info.allocator_type)

    @property
    def mem_type(self) -> OrtMemType:
        return OrtMemType(self._info.mem_type)

    @property
    def device_id(self) -> int:
        return self._info.device.id

    @property
    def device_mem_type(self) -> OrtDeviceMemoryType:
        return OrtDeviceMemoryType(self._info.device.memory_type)

    @property
    def device_vendor_id(self) -> int:
        return self._info.device.vendor

    @property
    def device_type(self) -> OrtMemoryInfoDeviceType:
        return OrtMemoryInfoDeviceType(self._info.device.type)

    @property
    def alignment(self) -> int:
        """The alignment is in bytes, and is 0 if the device asks for none."""
        return self._info.device.alignment

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OrtMemoryInfo) and self._info == other._info

    def __hash__(self) -> int:
        return hash(self._info)

    def __repr__(self) -> str:
        return f"<OrtMemoryInfo {self.name!r} on {devices.describe_device(self._info.device)}>"


def core_info(info: object) -> MemoryInfo:
    """Unwraps an `OrtMemoryInfo`, and raises a TypeError for anything else."""
    if not isinstance(info, OrtMemoryInfo):
        raise TypeError(f"expected an OrtMemoryInfo, not {type(info).__name__}")
    return info._info


class OrtHardwareDevice:
    """A processor that a provider can use."""

    __slots__ = ("_hardware", "device_id", "metadata", "type", "vendor", "vendor_id")

    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware
        self.type = OrtHardwareDeviceType(HARDWARE_TYPES.index(hardware.type))
        self.vendor_id = hardware.vendor_id
        self.vendor = hardware.vendor
        self.device_id = hardware.device_id
        self.metadata = dict(hardware.metadata)


class OrtEpDevice:
    """A provider on a piece of hardware. Get one from `get_ep_devices`."""

    __slots__ = ("_device", "device", "ep_metadata", "ep_name", "ep_options", "ep_vendor")

    def __init__(self, device: ProviderDevice) -> None:
        self._device = device
        self.ep_name = device.factory.name
        self.ep_vendor = device.factory.vendor
        self.ep_metadata = dict(device.metadata)
        self.ep_options = dict(device.options)
        self.device = OrtHardwareDevice(device.hardware)

    def memory_info(self, memory_type: OrtDeviceMemoryType, /) -> OrtMemoryInfo | None:
        """Describes the provider's own memory of this type, or returns None if it has none."""
        info = self._device.memory_of_type(memory_type)
        return OrtMemoryInfo._wrap(info) if info else None

    def create_sync_stream(self) -> OrtSyncStream:
        return OrtSyncStream(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OrtEpDevice) and self._device is other._device

    def __hash__(self) -> int:
        return id(self._device)


class OrtSyncStream:
    """A new queue of work on a provider's device."""

    def __init__(self, ep_device: OrtEpDevice, /) -> None:
        if not isinstance(ep_device, OrtEpDevice):
            raise TypeError(f"expected an OrtEpDevice, not {type(ep_device).__name__}")
        with runtime_errors():
            self._stream = create_stream(ep_device._device, {})

    def get_handle(self) -> int:
        return self._stream.handle
