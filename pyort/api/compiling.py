"""`ModelCompiler` compiles a model ahead of time, and the functions here tell whether the result suits a device."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from pyort.api.context_data import OrtEpContextData, context_writer
from pyort.api.devices import OrtEpDevice
from pyort.api.enums import GraphOptimizationLevel, OrtCompileApiFlags, OrtCompiledModelCompatibility
from pyort.api.errors import callback_errors, runtime_errors, session_error, session_errors
from pyort.api.options import SessionOptions
from pyort.api.settings import as_text
from pyort.api.values import OrtValue
from pyort.base.errors import InvalidArgument
from pyort.graph.writer import ExternalPlace, Pieces
from pyort.memory.allocators import default_allocator
from pyort.memory.element_types import Array
from pyort.memory.values import Tensor
from pyort.providers.registry import ProviderChoice
from pyort.runtime.compiling import Compilation, compatibility_info


class OrtExternalInitializerInfo:
    """The place of an initializer's bytes in an external file."""

    def __init__(self, filepath: str, file_offset: int, byte_size: int, /) -> None:
        if file_offset < 0 or byte_size < 0:
            raise RuntimeError(f"the offset {file_offset} and the size {byte_size} can't be negative")
        self._place = ExternalPlace(os.fsdecode(filepath), file_offset, byte_size)

    filepath = property(lambda self: self._place.location)
    file_offset = property(lambda self: self._place.offset)
    byte_size = property(lambda self: self._place.size)


Locator = Callable[[str, OrtValue, OrtExternalInitializerInfo | None], OrtExternalInitializerInfo | None]


class ModelCompiler:
    """Writes a model in which what the providers of `sess_options` compile has become EPContext nodes."""

    def __init__(
        self,
        sess_options: SessionOptions,
        input_model_path_or_bytes: str | os.PathLike[Any] | bytes,
        embed_compiled_data_into_model: bool = False,
        external_initializers_file_path: str | os.PathLike[Any] | None = None,
        external_initializers_size_threshold: int = 1024,
        flags: int = OrtCompileApiFlags.NONE,
        graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_DISABLE_ALL,
        get_initializer_location_func: Locator | None = None,
    ) -> None:
        source = input_model_path_or_bytes
        if not isinstance(source, (str, os.PathLike, bytes)):
            raise TypeError(f"Unable to load from type '{type(source)}': give a path or the model's bytes")
        if not source:
            raise ValueError(f"Input model {'bytes array' if isinstance(source, bytes) else 'path'} is empty")
        if not isinstance(source, bytes) and not os.path.exists(source):
            raise session_error(InvalidArgument(f"Input model path does not exist: {os.fsdecode(source)!r}"))
        if external_initializers_file_path and get_initializer_location_func:
            raise ValueError("Cannot initialize ModelCompiler with both a file for its initializers and a function")
        self._compilation = compilation = Compilation(sess_options._options)
        compilation.source = source if isinstance(source, bytes) else os.fsdecode(source)
        compilation.switch("ep.context_embed_mode", embed_compiled_data_into_model)
        compilation.options.graph_optimization_level = GraphOptimizationLevel(graph_optimization_level)
        compilation.output.data_path = os.fsdecode(external_initializers_file_path or "")
        compilation.output.least_external = external_initializers_size_threshold
        with runtime_errors():
            compilation.set_flags(int(flags))
        if get_initializer_location_func:
            compilation.output.locate = lambda *arguments: _located(get_initializer_location_func, *arguments)

    @session_errors()
    def set_ep_context_binary_information(self, output_directory: str | os.PathLike[Any], model_name: str) -> None:
        """Says where providers put their files when the model itself goes to memory."""
        self._compilation.set_binary_place(os.fsdecode(output_directory), model_name)

    def set_ep_context_data_write_func(self, write_func: Callable[[str, OrtEpContextData], None]) -> None:
        """Has providers give what they compile to this function, in place of writing a file."""
        self._compilation.options.context_writer = context_writer(write_func)

    def clear_ep_context_data_write_func(self) -> None:
        self._compilation.options.context_writer = None

    @session_errors()
    def compile_to_file(self, output_model_path: str | None = None) -> None:
        """Writes the compiled model, by default to the input's path with the ending `_ctx.onnx`."""
        self._compilation.output.sink = None
        if output_model_path is not None:
            self._compilation.set_path(os.fsdecode(output_model_path))
        self._compilation.compile()

    def compile_to_bytes(self) -> bytes:
        parts: list[bytes] = []
        self.compile_to_stream(parts.append)
        return b"".join(parts)

    @session_errors()
    def compile_to_stream(self, write_function: Callable[[bytes], None]) -> None:
        """Passes the bytes of the compiled model to `write_function`."""

        def sink(pieces: Pieces) -> None:
            with callback_errors("the function that writes the model"):
                write_function(b"".join(pieces))

        self._compilation.output.sink = sink
        self._compilation.compile()


def _located(locate: Locator, name: str, array: Array, before: ExternalPlace | None) -> ExternalPlace | None:
    """Asks the caller's function where an initializer goes. None keeps it inside the model."""
    value = OrtValue(Tensor.from_array(array).copy(default_allocator))
    with callback_errors(f"the function that places {name!r}"):
        info = locate(name, value, OrtExternalInitializerInfo(*before) if before else None)
    return info._place if info else None


@runtime_errors()
def get_compatibility_info_from_model(model_path: str, ep_type: str) -> str | None:
    """Returns what a provider stored in a compiled model about the devices that it suits, or None."""
    return compatibility_info(os.fsdecode(model_path), as_text(ep_type))


@runtime_errors()
def get_compatibility_info_from_model_bytes(model_data: bytes, ep_type: str) -> str | None:
    return compatibility_info(model_data, as_text(ep_type))


@runtime_errors()
def get_model_compatibility_for_ep_devices(
    ep_devices: Sequence[OrtEpDevice], info: str
) -> OrtCompiledModelCompatibility:
    """Asks the devices' provider how well they run a model that has this compatibility info."""
    devices, info = [device._device for device in ep_devices], as_text(info)
    return OrtCompiledModelCompatibility(ProviderChoice(devices).factory.compatibility(devices, info))
