"""The enumerations of the `onnxruntime` package."""

from __future__ import annotations

from enum import Enum, IntEnum

from pyort.memory import devices
from pyort.runtime import options


class _NamedNumber(IntEnum):
    __str__ = Enum.__str__


class GraphOptimizationLevel(_NamedNumber):
    ORT_DISABLE_ALL = options.DISABLE_ALL
    ORT_ENABLE_BASIC = options.ENABLE_BASIC
    ORT_ENABLE_EXTENDED = options.ENABLE_EXTENDED
    ORT_ENABLE_LAYOUT = options.ENABLE_LAYOUT
    ORT_ENABLE_ALL = options.ENABLE_ALL


class ExecutionMode(_NamedNumber):
    ORT_SEQUENTIAL = options.SEQUENTIAL
    ORT_PARALLEL = options.PARALLEL


class ExecutionOrder(_NamedNumber):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtAllocatorType(_NamedNumber):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = devices.DEVICE_ALLOCATOR
    ORT_ARENA_ALLOCATOR = devices.ARENA_ALLOCATOR
    ORT_READ_ONLY_ALLOCATOR = devices.READ_ONLY_ALLOCATOR


class OrtMemType(_NamedNumber):
    CPU_INPUT = devices.MEM_TYPE_CPU_INPUT
    CPU_OUTPUT = devices.MEM_TYPE_CPU_OUTPUT
    CPU = devices.MEM_TYPE_CPU_OUTPUT
    DEFAULT = devices.MEM_TYPE_DEFAULT


class OrtMemoryInfoDeviceType(_NamedNumber):
    CPU = devices.CPU
    GPU = devices.GPU
    FPGA = devices.FPGA
    NPU = devices.NPU


class OrtHardwareDeviceType(_NamedNumber):
    CPU = 0
    GPU = 1
    NPU = 2


class OrtDeviceMemoryType(_NamedNumber):
    DEFAULT = devices.DEFAULT_MEMORY
    HOST_ACCESSIBLE = devices.HOST_ACCESSIBLE


class OrtDeviceVendorId(IntEnum):
    NONE = devices.NO_VENDOR
    AMD = devices.AMD
    NVIDIA = devices.NVIDIA
    ARM = 0x13B5
    MICROSOFT = devices.MICROSOFT
    HUAWEI = devices.HUAWEI
    QUALCOMM = devices.QUALCOMM
    INTEL = devices.INTEL
