"""These slots make, read and compare memory infos."""

from __future__ import annotations

from pyort.abi.slots import Borrowed, OrtApi, Owned, slot
from pyort.memory.devices import Device, MemoryInfo, device_memory_info, named_memory_info


@slot(OrtApi)
def CreateMemoryInfo(name: str, allocator_type: int, device_id: int, mem_type: int) -> Owned[MemoryInfo]:
    return named_memory_info(name, allocator_type, device_id, mem_type)


@slot(OrtApi)
def CreateCpuMemoryInfo(allocator_type: int, mem_type: int) -> Owned[MemoryInfo]:
    return named_memory_info("Cpu", allocator_type, 0, mem_type)


@slot(OrtApi)
def CreateMemoryInfo_V2(
    name: str, device_type: int, vendor: int, device_id: int, memory_type: int, alignment: int, allocator_type: int
) -> Owned[MemoryInfo]:
    return device_memory_info(name, Device(device_type, memory_type, vendor, device_id, alignment), allocator_type)


@slot(OrtApi)
def CompareMemoryInfo(first: MemoryInfo, second: MemoryInfo) -> int:
    return 0 if first == second else -1


@slot(OrtApi)
def MemoryInfoGetName(info: MemoryInfo) -> Borrowed[str]:
    return info.name


@slot(OrtApi)
def MemoryInfoGetId(info: MemoryInfo) -> int:
    return info.device.id


@slot(OrtApi)
def MemoryInfoGetMemType(info: MemoryInfo) -> int:
    return info.mem_type


@slot(OrtApi)
def MemoryInfoGetType(info: MemoryInfo) -> int:
    return info.allocator_type


@slot(OrtApi)
def MemoryInfoGetDeviceType(info: MemoryInfo) -> int:
    return info.device.type


@slot(OrtApi)
def MemoryInfoGetDeviceMemType(info: MemoryInfo) -> int:
    return info.device.memory_type


@slot(OrtApi)
def MemoryInfoGetVendorId(info: MemoryInfo) -> int:
    return info.device.vendor
