"""These slots make, set and read the options of a session."""

from __future__ import annotations

from pyort.abi.library import ffi
from pyort.abi.logging import ForeignSink
from pyort.abi.slots import Address, Exported, OrtApi, Owned, Pointer, slot
from pyort.abi.slots.buffers import fill_text
from pyort.base.errors import InvalidArgument
from pyort.memory.values import Tensor
from pyort.runtime.options import SessionOptions


@slot(OrtApi)
def CreateSessionOptions() -> Owned[SessionOptions]:
    return SessionOptions()


@slot(OrtApi)
def CloneSessionOptions(options: SessionOptions) -> Owned[SessionOptions]:
    return options.copy()


@slot(OrtApi)
def SetSessionExecutionMode(options: SessionOptions, mode: int) -> None:
    options.execution_mode = mode


@slot(OrtApi)
def GetSessionExecutionMode(options: SessionOptions) -> int:
    return options.execution_mode


@slot(OrtApi)
def SetSessionGraphOptimizationLevel(options: SessionOptions, level: int) -> None:
    options.graph_optimization_level = level


@slot(OrtApi)
def SetIntraOpNumThreads(options: SessionOptions, count: int) -> None:
    options.intra_op_num_threads = max(count, 0)


@slot(OrtApi)
def SetInterOpNumThreads(options: SessionOptions, count: int) -> None:
    options.inter_op_num_threads = max(count, 0)


@slot(OrtApi)
def SetDeterministicCompute(options: SessionOptions, deterministic: bool) -> None:
    options.use_deterministic_compute = deterministic


@slot(OrtApi)
def SetOptimizedModelFilePath(options: SessionOptions, path: str) -> None:
    options.optimized_model_filepath = path


@slot(OrtApi)
def EnableMemPattern(options: SessionOptions) -> None:
    options.enable_mem_pattern = True


@slot(OrtApi)
def DisableMemPattern(options: SessionOptions) -> None:
    options.enable_mem_pattern = False


@slot(OrtApi)
def GetMemPatternEnabled(options: SessionOptions) -> bool:
    return options.enable_mem_pattern


@slot(OrtApi)
def EnableCpuMemArena(options: SessionOptions) -> None:
    options.enable_cpu_mem_arena = True


@slot(OrtApi)
def DisableCpuMemArena(options: SessionOptions) -> None:
    options.enable_cpu_mem_arena = False


@slot(Exported)
def OrtSessionOptionsAppendExecutionProvider_CPU(options: SessionOptions, use_arena: int) -> None:
    options.enable_cpu_mem_arena = bool(use_arena)


@slot(OrtApi)
def SetSessionLogId(options: SessionOptions, log_id: str | None) -> None:
    options.log_id = log_id or ""


@slot(OrtApi)
def SetSessionLogSeverityLevel(options: SessionOptions, severity: int) -> None:
    options.log_severity_level = severity


@slot(OrtApi)
def SetSessionLogVerbosityLevel(options: SessionOptions, verbosity: int) -> None:
    options.log_verbosity_level = verbosity


@slot(OrtApi)
def SetUserLoggingFunction(options: SessionOptions, function: Pointer, parameter: Address) -> None:
    options.log_sink = ForeignSink(function, parameter) if function else None


@slot(OrtApi)
def SessionOptionsSetLoadCancellationFlag(options: SessionOptions, cancel: bool) -> None:
    options.load_cancellation.raised = cancel


@slot(OrtApi)
def AddFreeDimensionOverride(options: SessionOptions, denotation: str, size: int) -> None:
    options.dimensions_by_denotation[denotation] = size


@slot(OrtApi)
def AddFreeDimensionOverrideByName(options: SessionOptions, name: str, size: int) -> None:
    options.dimensions_by_name[name] = size


@slot(OrtApi)
def AddSessionConfigEntry(options: SessionOptions, key: str, value: str) -> None:
    options.add_config_entry(key, value)


@slot(OrtApi)
def HasSessionConfigEntry(options: SessionOptions, key: str) -> bool:
    return key in options.config


@slot(OrtApi)
def GetSessionConfigEntry(options: SessionOptions, key: str, buffer: Pointer, size: Pointer) -> None:
    if key not in options.config:
        raise InvalidArgument(f"the session config entry {key!r} was not found")
    fill_text(buffer, size, options.config[key])


@slot(OrtApi)
def GetSessionOptionsConfigEntries(options: SessionOptions) -> Owned[dict[str, str]]:
    return dict(options.config)


@slot(OrtApi)
def AddInitializer(options: SessionOptions, name: str, tensor: Tensor) -> None:
    options.add_initializer(name, tensor)


@slot(OrtApi)
def AddExternalInitializers(options: SessionOptions, names: tuple[str, ...], tensors: tuple[Tensor, ...]) -> None:
    options.add_external_initializers(names, tensors)


@slot(OrtApi)
def AddExternalInitializersFromFilesInMemory(
    options: SessionOptions, names: tuple[str, ...], buffers: tuple[Pointer, ...], sizes: tuple[int, ...]
) -> None:
    files = dict(options.external_files)
    for name, buffer, size in zip(names, buffers, sizes):
        if name in files:
            raise InvalidArgument(f"a file named {name!r} has already been added")
        if not buffer:
            raise InvalidArgument(f"the buffer for the file {name!r} is NULL")
        files[name] = ffi.buffer(buffer, size)
    options.external_files = files
