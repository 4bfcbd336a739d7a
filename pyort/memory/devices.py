"""Describes where memory lives. The numbers are those of the C API's enums."""

from __future__ import annotations

from typing import NamedTuple

from pyort.base.errors import InvalidArgument

CPU, GPU, FPGA, NPU = range(4)
DEFAULT_MEMORY, HOST_ACCESSIBLE = 0, 5
MEM_TYPE_CPU_INPUT, MEM_TYPE_CPU_OUTPUT, MEM_TYPE_DEFAULT = -2, -1, 0
DEVICE_ALLOCATOR, ARENA_ALLOCATOR, READ_ONLY_ALLOCATOR = range(3)
NO_VENDOR, AMD, INTEL, NVIDIA, MICROSOFT, HUAWEI, QUALCOMM = 0, 0x1002, 0x8086, 0x10DE, 0x1414, 0x19E5, 0x5143


class Device(NamedTuple):
    """A kind of memory on one device. An `alignment` of 0 asks for none."""

    type: int = CPU
    memory_type: int = DEFAULT_MEMORY
    vendor: int = NO_VENDOR
    id: int = 0
    alignment: int = 0

    @property
    def is_cpu_accessible(self) -> bool:
        return self.type == CPU or self.memory_type == HOST_ACCESSIBLE


class MemoryInfo(NamedTuple):
    """A device, with the name and type of an allocator for it. It is the object behind `OrtMemoryInfo`."""

    name: str = "Cpu"
    device: Device = Device()
    mem_type: int = MEM_TYPE_DEFAULT
    allocator_type: int = DEVICE_ALLOCATOR


HOST = Device()
CPU_MEMORY = MemoryInfo()

_NAMED_DEVICES = {
    "Cpu": Device(),
    "CpuAligned4K": Device(alignment=4096),
    "Cuda": Device(GPU, vendor=NVIDIA),
    "CudaPinned": Device(GPU, HOST_ACCESSIBLE, NVIDIA),
    "Hip": Device(GPU, vendor=AMD),
    "HipPinned": Device(GPU, HOST_ACCESSIBLE, AMD),
    "DML": Device(GPU, vendor=MICROSOFT),
    "OpenVINO_GPU": Device(GPU, vendor=INTEL),
    "OpenVINO_RT_NPU": Device(NPU, vendor=INTEL),
    "QnnHtpShared": Device(CPU, HOST_ACCESSIBLE, QUALCOMM),
    "WebGPU_Buf": Device(GPU),
    "WebGPU_Buffer": Device(GPU),
    "WebNN_Tensor": Device(GPU),
    "WebNN_Ten": Device(GPU),
}


def named_memory_info(name: str, allocator_type: int, device_id: int, mem_type: int) -> MemoryInfo:
    """Makes an info as `CreateMemoryInfo` does, where the name implies the device."""
    device = _NAMED_DEVICES.get(name)
    if device is None:
        raise InvalidArgument(
            f"the memory name {name!r} is unknown; use one of {', '.join(_NAMED_DEVICES)}, or CreateMemoryInfo_V2"
        )
    return MemoryInfo(name, device if name == "Cpu" else device._replace(id=device_id), mem_type, allocator_type)


def device_memory_info(name: str, device: Device, allocator_type: int) -> MemoryInfo:
    """Makes an info as `CreateMemoryInfo_V2` does, which takes any name."""
    mem_type = MEM_TYPE_CPU_OUTPUT if device.memory_type == HOST_ACCESSIBLE else MEM_TYPE_DEFAULT
    return MemoryInfo(name, device, mem_type, allocator_type)


def describe_device(device: Device) -> str:
    traits = [f"{('CPU', 'GPU', 'FPGA', 'NPU')[device.type]} {device.id}"]
    if device.vendor:
        traits.append(f"vendor {device.vendor:#x}")
    if device.memory_type == HOST_ACCESSIBLE:
        traits.append("host-accessible")
    if device.alignment:
        traits.append(f"aligned to {device.alignment}")
    return ", ".join(traits)


def side_of(device: Device) -> Device:
    """Returns the device that stands for all those that share their tensors with this one without a copy."""
    return HOST if device.is_cpu_accessible else device._replace(alignment=0)
