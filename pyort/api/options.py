"""`SessionOptions` shows the core's options for loading a model under the names that `onnxruntime` has."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from operator import index
from typing import Any

from pyort.api.devices import OrtEpDevice
from pyort.api.enums import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, OrtExecutionProviderDevicePolicy
from pyort.api.errors import callback_errors, runtime_errors, session_error, session_errors
from pyort.api.providers import option_texts
from pyort.api.settings import Setting, as_switch, as_text, config_entry
from pyort.api.values import OrtValue, core_value
from pyort.base.errors import OrtError, Thrown
from pyort.providers.factories import ProviderDevice
from pyort.providers.registry import ProviderChoice
from pyort.runtime import options as core
from pyort.runtime.environment import environment


class SessionOptions:
    """Settings for loading a model. A session copies them, so later changes don't reach it."""

    __slots__ = ("__weakref__", "_options")  # A misspelt setting is an error.

    graph_optimization_level = Setting(GraphOptimizationLevel)
    execution_mode = Setting(ExecutionMode)
    execution_order = Setting(ExecutionOrder)
    intra_op_num_threads = Setting(index)
    inter_op_num_threads = Setting(index)
    use_per_session_threads = Setting(as_switch)
    use_deterministic_compute = Setting(as_switch)
    enable_cpu_mem_arena = Setting(as_switch)
    enable_mem_pattern = Setting(as_switch)
    enable_mem_reuse = Setting(as_switch)
    enable_profiling = Setting(as_switch)
    profile_file_prefix = Setting(os.fsdecode)
    optimized_model_filepath = Setting(os.fsdecode)
    logid = Setting(as_text, "log_id")
    log_severity_level = Setting(index)
    log_verbosity_level = Setting(index)

    def __init__(self) -> None:
        self._options = core.SessionOptions()

    @runtime_errors()
    def add_session_config_entry(self, key: str, value: str, /) -> None:
        self._options.add_config_entry(as_text(key), as_text(value))

    def get_session_config_entry(self, key: str, /) -> str:
        return config_entry(self._options.config, key, "SessionOptions")

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._options.dimensions_by_name[as_text(name)] = index(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        self._options.dimensions_by_denotation[as_text(denotation)] = index(size)

    @runtime_errors()
    def add_initializer(self, name: str, value: OrtValue, /) -> None:
        """Replaces the model's initializer of this name."""
        self._options.add_initializer(as_text(name), core_value(value, f"the initializer {name!r}"))

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue], /) -> None:
        """Supplies initializers whose data the model keeps in other files. Adds all of them, or none."""
        if len(names) != len(values):
            raise RuntimeError(f"there are {len(names)} names for {len(values)} initializers")
        tensors = [core_value(value, f"the initializer {name!r}") for name, value in zip(names, values)]
        self._options.add_external_initializers([as_text(name) for name in names], tensors)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int], /
    ) -> None:
        """Supplies the content of the model's external data files, by the names that the model gives them."""
        if not len(names) == len(buffers) == len(lengths):
            raise RuntimeError(f"there are {len(names)} names, {len(buffers)} buffers and {len(lengths)} lengths")
        files = {}
        for name, buffer, length in zip(names, buffers, lengths):
            content = memoryview(buffer).cast("B")
            if not 0 <= length <= len(content):
                raise RuntimeError(f"the buffer for {name!r} has {len(content)} bytes, and its length says {length}")
            files[os.fsdecode(name)] = content[:length]
        self._options.external_files.update(files)

    @runtime_errors()
    def add_provider(self, name: str, options: Mapping[str, str], /) -> None:
        settings = option_texts(options)
        self._options.add_provider(environment.choice_by_name(as_text(name), settings), settings)

    def add_provider_for_devices(self, ep_devices: Sequence[OrtEpDevice], options: Mapping[str, str], /) -> None:
        """Lists a provider for these devices, which must all be that provider's."""
        devices = [device._device for device in ep_devices]
        try:
            self._options.add_provider(ProviderChoice(devices), option_texts(options))
        except OrtError as error:  # Programs catch a RuntimeError here, or the class of the code.
            raise session_error(error.known_as(Thrown)) from None

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy, /) -> None:
        """Chooses the providers when the model loads, unless some are listed."""
        self._options.selection = int(OrtExecutionProviderDevicePolicy(policy))

    def set_provider_selection_policy_delegate(self, delegate: Callable[..., Sequence[OrtEpDevice]], /) -> None:
        """Has a function choose the providers when the model loads.

        It gets the devices, the model's metadata, the runtime's, and how many devices it may return.
        """
        from pyort.providers.selection import MAX_SELECTED

        def select(devices: list[ProviderDevice], described: Mapping[str, str]) -> list[ProviderDevice]:
            with callback_errors("EP selection delegate failed"):
                return [each._device for each in delegate(list(map(OrtEpDevice, devices)), described, {}, MAX_SELECTED)]

        self._options.selection = select

    @session_errors()
    def register_custom_ops_library(self, path: str, /) -> None:
        from pyort.abi.custom_ops import register_library

        register_library(self._options, os.fsdecode(path))

    def set_ep_context_data_read_func(self, read_func: Callable[[str, Any], None], max_data_size: int) -> None:
        """Has providers get what they compiled from a function, in place of a file.

        It fills an `OrtEpContextDataBuffer`.
        """
        from pyort.api.context_data import context_reader

        self._options.context_reader = context_reader(read_func, max_data_size)

    def clear_ep_context_data_read_func(self) -> None:
        self._options.context_reader = None

    def has_providers(self) -> bool:
        return bool(self._options.providers) or self._options.selection is not None

    def set_load_cancellation_flag(self, cancel: bool, /) -> None:
        """While set, loading with these options fails with `ModelLoadCanceled`, even if it has already begun."""
        self._options.load_cancellation.raised = cancel
