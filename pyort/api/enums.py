"""Defines the enumerations of the `onnxruntime` package."""

from __future__ import annotations

from enum import Enum, IntEnum

from pyort.memory import devices
from pyort.runtime import options


class _NamedNumber(IntEnum):
    """An integer enumeration that prints its name, as those of pybind11 do."""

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


class OrtExecutionProviderDevicePolicy(_NamedNumber):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


class OrtCompileApiFlags(_NamedNumber):
    NONE = 0
    ERROR_IF_NO_NODES_COMPILED = 1
    ERROR_IF_OUTPUT_FILE_EXISTS = 2


class OrtCompiledModelCompatibility(_NamedNumber):
    EP_NOT_APPLICABLE = 0
    EP_SUPPORTED_OPTIMAL = 1
    EP_SUPPORTED_PREFER_RECOMPILATION = 2
    EP_UNSUPPORTED = 3


class OrtSparseFormat(_NamedNumber):
    ORT_SPARSE_UNDEFINED = 0
    ORT_SPARSE_COO = 1
    ORT_SPARSE_CSRC = 2
    ORT_SPARSE_BLOCK_SPARSE = 4


class ArenaExtendStrategy(_NamedNumber):
    kNextPowerOfTwo = 0
    kSameAsRequested = 1


class OrtDeviceEpIncompatibilityReason(_NamedNumber):
    NONE = 0
    DRIVER_INCOMPATIBLE = 1
    DEVICE_INCOMPATIBLE = 2
    MISSING_DEPENDENCY = 4
    UNKNOWN = -(1 << 31)


class ModelPackageWriteMode(_NamedNumber):
    PRESERVE = 0
    DENSE = 1
