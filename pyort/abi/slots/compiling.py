"""These slots serve context models: `OrtCompileApi`, and what a session needs to load one."""

from __future__ import annotations

import copy
from collections.abc import Callable

from pyort.abi import foreign, handles
from pyort.abi.allocators import allocated_bytes, allocated_text
from pyort.abi.library import ffi, raise_for_status
from pyort.abi.slots import Address, OrtApi, OrtCompileApi, Owned, Pointer, slot
from pyort.abi.slots.session import model_bytes
from pyort.base.addresses import address_of
from pyort.base.errors import InvalidArgument
from pyort.graph.drafts import DraftModel
from pyort.graph.writer import ExternalPlace, Pieces
from pyort.memory.allocators import Allocator, default_allocator
from pyort.memory.element_types import Array
from pyort.memory.values import Tensor
from pyort.runtime.compiling import Compilation, compatibility_info
from pyort.runtime.editing import loadable
from pyort.runtime.environment import Environment
from pyort.runtime.options import SessionOptions


def _not_empty(what: str, given: object) -> None:
    if not given:
        raise InvalidArgument(f"{what} can't be empty")


def _into_buffer(allocator: Allocator, address: Pointer, size: Pointer) -> Callable[[Pieces], None]:
    """Makes a sink that copies a model into the allocator's memory, and stores its address and size."""

    def sink(pieces: Pieces) -> None:
        content = b"".join(pieces)
        address[0], size[0] = allocated_bytes(allocator, content) if content else 0, len(content)

    return sink


@slot(OrtCompileApi)
def CreateModelCompilationOptionsFromSessionOptions(env: Environment, options: SessionOptions) -> Owned[Compilation]:
    return Compilation(options)


@slot(OrtCompileApi)
def ModelCompilationOptions_SetInputModelPath(compilation: Compilation, path: str) -> None:
    _not_empty("the input model's path", path)
    compilation.source = path


@slot(OrtCompileApi)
def ModelCompilationOptions_SetInputModelFromBuffer(compilation: Compilation, model: Address, size: int) -> None:
    _not_empty("the input model", size)
    compilation.source = model_bytes(model, size)


@slot(OrtCompileApi)
def ModelCompilationOptions_SetInputModel(compilation: Compilation, model: DraftModel) -> None:
    compilation.source = model


@slot(OrtCompileApi)
def ModelCompilationOptions_SetOutputModelPath(compilation: Compilation, path: str) -> None:
    _not_empty("the output model's path", path)
    compilation.set_path(path)


@slot(OrtCompileApi)
def ModelCompilationOptions_SetOutputModelBuffer(
    compilation: Compilation,
    allocator: Allocator,
    output_model_buffer_ptr: Pointer,
    output_model_buffer_size_ptr: Pointer,
) -> None:
    compilation.output.sink = _into_buffer(allocator, output_model_buffer_ptr, output_model_buffer_size_ptr)


@slot(OrtCompileApi)
def ModelCompilationOptions_SetOutputModelWriteFunc(compilation: Compilation, write: Pointer, state: Address) -> None:
    def sink(pieces: Pieces) -> None:
        content = b"".join(pieces)
        raise_for_status(foreign.call(write, state, address_of(content), len(content)))

    compilation.output.sink = sink


@slot(OrtCompileApi)
def ModelCompilationOptions_SetOutputModelExternalInitializersFile(
    compilation: Compilation, path: str, least: int
) -> None:
    _not_empty("the path of the initializers' file", path)
    output = compilation.output
    output.data_path, output.least_external, output.data_sink, output.locate = path, least, None, None


@slot(OrtCompileApi)
def ModelCompilationOptions_SetOutputModelExternalInitializersBuffer(
    compilation: Compilation,
    name: str,
    least: int,
    allocator: Allocator,
    output_buffer_ptr: Pointer,
    output_buffer_size_ptr: Pointer,
) -> None:
    ModelCompilationOptions_SetOutputModelExternalInitializersFile(compilation, name, least)
    compilation.output.data_sink = _into_buffer(allocator, output_buffer_ptr, output_buffer_size_ptr)


@slot(OrtCompileApi)
def ModelCompilationOptions_SetOutputModelExternalInitializersAlignment(
    compilation: Compilation, alignment: int, least: int
) -> None:
    if alignment & (alignment - 1) or alignment > 1 << 30:
        raise InvalidArgument(f"an alignment is 0 or a power of two up to 2^30, not {alignment}")
    compilation.output.alignment, compilation.output.least_aligned = alignment, least


@slot(OrtCompileApi)
def ModelCompilationOptions_SetOutputModelGetInitializerLocationFunc(
    compilation: Compilation, function: Pointer, state: Address
) -> None:
    def locate(name: str, array: Array, before: ExternalPlace | None) -> ExternalPlace | None:
        made = ffi.new("uintptr_t*")
        with handles.Scope() as scope:
            value = scope.lend("OrtValue", Tensor.from_array(array).copy(default_allocator))
            old = scope.lend("OrtExternalInitializerInfo", before) if before else 0
            raise_for_status(foreign.call(function, state, name, value, old, made))
            return handles.kinds["OrtExternalInitializerInfo"].take(made[0])

    compilation.output.locate = locate


@slot(OrtCompileApi)
def ModelCompilationOptions_SetEpContextEmbedMode(compilation: Compilation, embeds: bool) -> None:
    compilation.switch("ep.context_embed_mode", embeds)


@slot(OrtCompileApi)
def ModelCompilationOptions_SetEpContextBinaryInformation(compilation: Compilation, folder: str, name: str) -> None:
    compilation.set_binary_place(folder, name)


@slot(OrtCompileApi)
def ModelCompilationOptions_SetEpContextDataWriteFunc(compilation: Compilation, write: Pointer, state: Address) -> None:
    compilation.options.context_writer = (write, state) if write else None


@slot(OrtCompileApi)
def ModelCompilationOptions_SetFlags(compilation: Compilation, flags: int) -> None:
    compilation.set_flags(flags)


@slot(OrtCompileApi)
def ModelCompilationOptions_SetGraphOptimizationLevel(compilation: Compilation, level: int) -> None:
    compilation.options.graph_optimization_level = level


@slot(OrtCompileApi)
def ModelCompilationOptions_SetWeightlessEnabled(compilation: Compilation, is_weightless: bool) -> None:
    compilation.switch("ep.enable_weightless", is_weightless)


@slot(OrtCompileApi)
def ModelCompilationOptions_SetWeightlessMode(compilation: Compilation, mode: int) -> None:
    compilation.options.config["ep.enable_weightless_mode"] = str(mode)


@slot(OrtCompileApi)
def CompileModel(env: Environment, compilation: Compilation) -> None:
    if isinstance(compilation.source, DraftModel):
        compilation = copy.copy(compilation)
        compilation.source, compilation.options = loadable(compilation.source, compilation.options)
    compilation.compile()


@slot(OrtApi)
def SessionOptionsSetEpContextDataReadFunc(options: SessionOptions, read: Pointer, state: Address) -> None:
    options.context_reader = (read, state) if read else None


@slot(OrtApi)
def SessionOptionsSetWeightlessSourceModelBuffer(options: SessionOptions, model: Address, size: int) -> None:
    _not_empty("the source model", size)
    options.weightless_source = model, size


@slot(OrtApi)
def GetCompatibilityInfoFromModel(path: str, provider_name: str, allocator: Allocator) -> Address:
    _not_empty("the provider's name", provider_name)
    info = compatibility_info(path, provider_name)
    return 0 if info is None else allocated_text(allocator, info)


@slot(OrtApi)
def GetCompatibilityInfoFromModelBytes(model: Address, size: int, provider_name: str, allocator: Allocator) -> Address:
    return GetCompatibilityInfoFromModel(model_bytes(model, size), provider_name, allocator)
