"""`OrtDevice` and `OrtMemoryInfo`."""

from __future__ import annotations

from pyort.api.enums import OrtAllocatorType, OrtDeviceMemoryType, OrtMemoryInfoDeviceType, OrtMemType
from pyort.api.errors import runtime_errors
from pyort.memory import devices
from pyort.memory.devices import Device, MemoryInfo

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
    """A vendor of -1 is the one that the name implies."""
    device = _DEVICES.get(name)
    if device is None:
        raise ValueError(f"Unsupported device type: {name} (the known ones are {', '.join(_DEVICES)})")
    return device._replace(id=device_id, vendor=device.vendor if vendor_id < 0 else int(vendor_id))


def device_name(device: Device) -> str:
    for vendor in (device.vendor, devices.NO_VENDOR):
        for name, known in _DEVICES.items():
            if (known.type, known.vendor) == (device.type, vendor):
                return name
    return OrtMemoryInfoDeviceType(device.type).name.lower()


class OrtDevice:
    """A place where memory can live. Get one from `OrtDevice.make`."""

    def __init__(self, device: Device) -> None:
        self._device = device

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> OrtDevice:
        return OrtDevice(named_device(ort_device_name, device_id, vendor_id))

    def device_id(self) -> int:
        return self._device.id

    def device_type(self) -> int:
        return self._device.type

    def device_vendor_id(self) -> int:
        return self._device.vendor

    def device_mem_type(self) -> int:
        return self._device.memory_type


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
        device = Device(int(device_type), int(device_mem_type), int(vendor_id), device_id, alignment)
        return OrtMemoryInfo._wrap(devices.device_memory_info(name, device, int(allocator_type)))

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
