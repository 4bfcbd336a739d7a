"""Holds the part of `InferenceSession` that loads a model, and answers for its providers and their memory."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from operator import index
from typing import TYPE_CHECKING, Any

from pyort.api.descriptions import OrtEpAssignedSubgraph
from pyort.api.devices import DeviceName, OrtEpDevice, OrtMemoryInfo, allocator_named, core_info
from pyort.api.errors import runtime_errors, session_error, session_errors
from pyort.api.low_level_names import LowLevelNames
from pyort.api.options import SessionOptions
from pyort.api.providers import ProviderOptions, Providers, option_texts, requested_providers, with_providers
from pyort.api.values import OrtValue, zeroed_tensor
from pyort.base.errors import OrtError
from pyort.providers.cpu import CPU_PROVIDER
from pyort.runtime.session import Session

if TYPE_CHECKING:
    from pyort.api.allocators import OrtAllocator, PrepackedWeightsContainer

_REPLACED_PROVIDERS = "SessionOptions has already been configured with providers, and `providers` takes their place"


class LoadedModel(LowLevelNames):
    """Wraps a session of the core. `InferenceSession` adds the methods that run it."""

    _enable_fallback = True  # Libraries read it, and pyort doesn't.

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[Any],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        *,
        prepacked_weights_container: PrepackedWeightsContainer | None = None,
        **kwargs: Any,
    ) -> None:
        is_path = isinstance(path_or_bytes, (str, os.PathLike))
        if not is_path and not isinstance(path_or_bytes, (bytes, bytearray, memoryview)):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}': give a path or the model's bytes")
        if sess_options is not None and not isinstance(sess_options, SessionOptions):
            raise TypeError(f"sess_options must be a SessionOptions, not {type(sess_options).__name__}")
        may_fall_back = int(kwargs.get("enable_fallback", 1)) == 1
        requested = requested_providers(providers, provider_options, may_fall_back=may_fall_back)
        # Libraries such as optimum read this attribute.
        self._model_path = os.fsdecode(path_or_bytes) if is_path else None
        self._enable_fallback = may_fall_back
        options = sess_options._options if sess_options else None
        if prepacked_weights_container is not None:
            if not hasattr(prepacked_weights_container, "_weights"):
                raise TypeError(
                    f"expected a PrepackedWeightsContainer, not {type(prepacked_weights_container).__name__}"
                )
            options = (options or SessionOptions()._options).copy()
            options.shared_weights = prepacked_weights_container._weights
        try:
            if "read_config_from_model" in kwargs:
                options = (options or SessionOptions()._options).copy()
                options.reads_model_config = int(kwargs["read_config_from_model"]) == 1
            if providers and options and options.providers:
                warnings.warn(_REPLACED_PROVIDERS, stacklevel=2)
            options = with_providers(options, requested) if providers else options
            self._adopt(Session(self._model_path if is_path else path_or_bytes, options))
        except OrtError as error:
            raise session_error(error) from error.__cause__

    def _adopt(self, session: Session) -> None:
        """Makes this object the wrapper of `session`, in place of any earlier one."""
        self._session = session
        self._input_types = dict((*session.inputs, *session.overridable_initializers))

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        """Says where each input is read. A feed that is there already is not copied."""
        return [OrtMemoryInfo._wrap(info) for info, _ in self._session.input_locations()]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        """Says where each output is made."""
        return [OrtMemoryInfo._wrap(info) for info, _ in self._session.output_locations()]

    def get_input_epdevices(self) -> list[OrtEpDevice | None]:
        """Returns the device of each input's first reader, or None for an input that no node reads."""
        return [OrtEpDevice(device) if device else None for _, device in self._session.input_locations()]

    def get_output_epdevices(self) -> list[OrtEpDevice | None]:
        """Returns the device that makes each output."""
        return [OrtEpDevice(device) if device else None for _, device in self._session.output_locations()]

    @runtime_errors()
    def get_allocator(self, memory_info: OrtMemoryInfo | None = None) -> OrtAllocator:
        """Returns the session's allocator for a device, by default for the CPU, as `CreateAllocator` does in C."""
        from pyort.api.allocators import OrtAllocator  # Most programs start without it.

        session = self._session
        return OrtAllocator(
            session.allocators.require(core_info(memory_info).device) if memory_info else session.allocator
        )

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        """Retires the buffers of the graph that runs with this `gpu_graph_id` captured. An unknown id is no error."""
        try:
            self._session.executor.release_captured_graph(index(graph_annotation_id))
        except OrtError as error:
            raise session_error(error) from error.__cause__

    def get_buffer_pool_statistics(self) -> dict[str, int]:
        """Returns the figures of graph capture: Hits, Misses, Generations, PooledBytes, CapturedGraphs and Replays."""
        return self._session.executor.captures.statistics()

    def get_session_options(self) -> SessionOptions:
        """Returns a copy of the options that the model was loaded with."""
        options = SessionOptions()
        options._options = self._session.options.copy()
        return options

    def get_providers(self) -> list[str]:
        return self._session.options.provider_names()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: self._session.options.provider_options(name) for name in self.get_providers()}

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Loads the model again if that changes who runs it. After a failure, the session is as it was."""
        session = self._session
        try:
            requested = requested_providers(providers, provider_options, may_fall_back=False)
            options = with_providers(session.options, requested)
            if options is None or options is session.options:
                return
            if not session.provisions.providers and options.provider_names() == [CPU_PROVIDER]:
                session.set_cpu_options(options)
            else:
                model, again = session.source_again()
                again.providers, again.config = options.providers, again.config | options.config
                again.config.pop("ep.context_enable", None)
                self._adopt(Session(model, again))
        except OrtError as error:
            raise session_error(error) from error.__cause__

    @session_errors()
    def get_provider_graph_assignment_info(self) -> list[OrtEpAssignedSubgraph]:
        """Says which provider runs which nodes. It needs the setting `session.record_ep_graph_assignment_info`."""
        return list(map(OrtEpAssignedSubgraph, self._session.placement.recorded_assignment()))

    @session_errors()
    def set_ep_dynamic_options(self, options: dict[str, str]) -> None:
        if not options:
            raise RuntimeError("No options were provided")
        self._session.provisions.set_dynamic_options(option_texts(options))

    def get_tuning_results(self) -> list[dict[str, Any]]:
        """Returns nothing, since only providers that are built into ONNX Runtime are tuned."""
        return []

    def set_tuning_results(self, results: Sequence[dict[str, Any]], *, error_on_invalid: bool = False) -> None:
        """Warns of each entry, or raises with `error_on_invalid`, since no provider here is tuned."""
        for entry in results:
            message = f"the tuning results of {entry.get('ep')!r} are for no provider of this session"
            if error_on_invalid:
                raise RuntimeError(message)
            self._session.logger.warning(message)

    def disable_fallback(self) -> None:
        """Has no effect: a failed run is never repeated on another provider."""
        self._enable_fallback = False

    def enable_fallback(self) -> None:
        """Has no effect: the CPU is the provider that others would fall back to."""
        self._enable_fallback = True

    def _source_bytes(self) -> bytes | None:
        """Puts the model together again if it was given as bytes, since the session keeps no copy."""
        return None if self._model_path else self._session.origin.read()[0]

    def create_ortvalue_from_shape_and_type(
        self, shape: Sequence[int], element_type: Any, device_type: DeviceName, device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        """Works like `OrtValue.ortvalue_from_shape_and_type`, in memory from this session's allocator."""
        session = self._session
        allocator = allocator_named(session.allocators.ordinary.values(), device_type, device_id, vendor_id)
        return OrtValue(zeroed_tensor(allocator, shape, element_type))

    create_ortvalue_from_shape_and_onnx_type = create_ortvalue_from_shape_and_type
