"""ONNX Runtime's Python API on pyort's engine: `import pyort as ort`.

C programs and the `pyort` command import this package too, and need little of it, so names are loaded on first use.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from pyort.base import ORT_VERSION

# Programs compare this with ONNX Runtime's releases. `importlib.metadata.version("pyort")` is pyort's own.
__version__ = ORT_VERSION

__all__ = [
    "AdapterFormat",
    "Allocation",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "LoraAdapter",
    "ModelCompiler",
    "ModelMetadata",
    "ModelPackage",
    "ModelPackageComponentContext",
    "ModelPackageContext",
    "ModelPackageOptions",
    "ModelPackageWriteMode",
    "NodeArg",
    "OrtAllocator",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtCompileApiFlags",
    "OrtCompiledModelCompatibility",
    "OrtDevice",
    "OrtDeviceMemoryType",
    "OrtDeviceVendorId",
    "OrtEpAssignedNode",
    "OrtEpAssignedSubgraph",
    "OrtEpContextData",
    "OrtEpContextDataBuffer",
    "OrtEpDevice",
    "OrtExecutionProviderDevicePolicy",
    "OrtExternalInitializerInfo",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtMemoryInfoDeviceType",
    "OrtSparseFormat",
    "OrtSyncStream",
    "OrtValue",
    "OrtValueVector",
    "PrepackedWeightsContainer",
    "RunOptions",
    "SessionIOBinding",
    "SessionOptions",
    "SparseTensor",
    "capi",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "create_shared_allocator",
    "cuda_version",
    "custom_op",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "find_allocation",
    "get_all_providers",
    "get_allocator_statistics",
    "get_available_providers",
    "get_build_info",
    "get_c_api_base",
    "get_compatibility_info_from_model",
    "get_compatibility_info_from_model_bytes",
    "get_device",
    "get_ep_devices",
    "get_hardware_devices",
    "get_library_path",
    "get_model_compatibility_for_ep_devices",
    "get_shared_allocator",
    "get_version_string",
    "has_collective_ops",
    "install",
    "package_name",
    "preload_dlls",
    "print_debug_info",
    "register_allocator",
    "register_execution_provider_library",
    "release_c_handle",
    "release_shared_allocator",
    "session_from_c_handle",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "to_c_handle",
    "unregister_allocator",
    "unregister_execution_provider_library",
    "value_from_c_handle",
    "version",
]

if TYPE_CHECKING:
    from pyort import capi
    from pyort.api.adapters import AdapterFormat, LoraAdapter
    from pyort.api.alias import install
    from pyort.api.allocators import (
        Allocation,
        OrtAllocator,
        OrtArenaCfg,
        PrepackedWeightsContainer,
        create_and_register_allocator,
        create_and_register_allocator_v2,
        create_shared_allocator,
        find_allocation,
        get_shared_allocator,
        register_allocator,
        release_shared_allocator,
        unregister_allocator,
    )
    from pyort.api.bindings import IOBinding, SessionIOBinding, copy_tensors
    from pyort.api.compiling import (
        ModelCompiler,
        OrtExternalInitializerInfo,
        get_compatibility_info_from_model,
        get_compatibility_info_from_model_bytes,
        get_model_compatibility_for_ep_devices,
    )
    from pyort.api.context_data import OrtEpContextData, OrtEpContextDataBuffer
    from pyort.api.descriptions import ModelMetadata, NodeArg, OrtEpAssignedNode, OrtEpAssignedSubgraph
    from pyort.api.devices import OrtDevice, OrtEpDevice, OrtHardwareDevice, OrtMemoryInfo, OrtSyncStream
    from pyort.api.enums import (
        ExecutionMode,
        ExecutionOrder,
        GraphOptimizationLevel,
        ModelPackageWriteMode,
        OrtAllocatorType,
        OrtCompileApiFlags,
        OrtCompiledModelCompatibility,
        OrtDeviceMemoryType,
        OrtDeviceVendorId,
        OrtExecutionProviderDevicePolicy,
        OrtHardwareDeviceType,
        OrtMemoryInfoDeviceType,
        OrtMemType,
        OrtSparseFormat,
    )
    from pyort.api.environment import (
        cuda_version,
        disable_telemetry_events,
        enable_telemetry_events,
        get_all_providers,
        get_available_providers,
        get_build_info,
        get_device,
        get_ep_devices,
        get_hardware_devices,
        get_version_string,
        has_collective_ops,
        package_name,
        preload_dlls,
        print_debug_info,
        register_execution_provider_library,
        set_default_logger_callback,
        set_default_logger_severity,
        set_default_logger_verbosity,
        set_global_thread_pool_sizes,
        set_seed,
        unregister_execution_provider_library,
        version,
    )
    from pyort.api.operators import custom_op
    from pyort.api.options import SessionOptions
    from pyort.api.packages import ModelPackage, ModelPackageComponentContext, ModelPackageContext, ModelPackageOptions
    from pyort.api.run_options import RunOptions
    from pyort.api.session import InferenceSession
    from pyort.api.sharing import (
        get_allocator_statistics,
        get_c_api_base,
        get_library_path,
        release_c_handle,
        session_from_c_handle,
        to_c_handle,
        value_from_c_handle,
    )
    from pyort.api.sparse import SparseTensor
    from pyort.api.values import OrtValue
    from pyort.api.vectors import OrtValueVector
else:
    _API_MODULES = (
        "session",
        "options",
        "run_options",
        "values",
        "descriptions",
        "devices",
        "enums",
        "environment",
        "allocators",
        "sharing",
        "bindings",
        "adapters",
        "sparse",
        "operators",
        "vectors",
        "context_data",
        "compiling",
        "packages",
    )

    def __getattr__(name):
        if name == "capi":
            return import_module("pyort.capi")
        if name == "install":  # It needs none of the engine.
            return import_module("pyort.api.alias").install
        if name in __all__:
            for module in _API_MODULES:
                members = vars(import_module(f"pyort.api.{module}"))
                if name in members:
                    return globals().setdefault(name, members[name])
        raise AttributeError(f"module 'pyort' has no attribute {name!r}")

    def __dir__():
        return [*__all__, *(name for name in globals() if name.startswith("__"))]

    # An embedded interpreter has no command line, and `python -m` has "-m" there while it looks for its module.
    if sys.orig_argv and sys.argv[:1] != ["-m"] and not "".join(sys.argv[:1]).endswith("/pyort"):
        import_module("pyort.api.preloading").preload()
