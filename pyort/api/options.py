"""`SessionOptions` and `RunOptions`."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from operator import index
from typing import Any, Generic, TypeVar

from pyort.api.enums import ExecutionMode, ExecutionOrder, GraphOptimizationLevel
from pyort.api.errors import runtime_errors
from pyort.api.values import OrtValue, core_value
from pyort.runtime import options as core

_T = TypeVar("_T")


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected a str, not {type(value).__name__}")
    return value


def _switch(value: object) -> bool:
    if isinstance(value, (str, bytes)):  # "0" and "false" are true
        raise TypeError(f"expected a bool, not {type(value).__name__}")
    return bool(value)


class _Setting(Generic[_T]):
    """An attribute that lives in the core's options, under the same name unless `field` gives another."""

    def __init__(self, convert: Callable[[Any], _T], field: str = "") -> None:
        self._convert = convert
        self._field = field

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name
        self._field = self._field or name

    def __get__(self, options: Any, owner: type | None = None) -> _T:
        if options is None:
            return self  # type: ignore[return-value]
        return self._convert(getattr(options._options, self._field))

    def __set__(self, options: Any, value: _T) -> None:
        try:
            setattr(options._options, self._field, self._convert(value))
        except (TypeError, ValueError) as error:
            raise TypeError(f"can't set {self._name} to {value!r}: {error}") from None


def _config_entry(config: dict[str, str], key: str, owner: str) -> str:
    if key not in config:
        raise RuntimeError(f"{owner} does not have configuration with key: {key}")
    return config[key]


class SessionOptions:
    """Settings for loading a model. A session copies them, so later changes don't reach it."""

    __slots__ = ("__weakref__", "_options")  # a misspelt setting is an error

    graph_optimization_level = _Setting(GraphOptimizationLevel)
    execution_mode = _Setting(ExecutionMode)
    execution_order = _Setting(ExecutionOrder)
    intra_op_num_threads = _Setting(index)
    inter_op_num_threads = _Setting(index)
    use_per_session_threads = _Setting(_switch)
    use_deterministic_compute = _Setting(_switch)
    enable_cpu_mem_arena = _Setting(_switch)
    enable_mem_pattern = _Setting(_switch)
    enable_mem_reuse = _Setting(_switch)
    enable_profiling = _Setting(_switch)
    profile_file_prefix = _Setting(os.fsdecode)
    optimized_model_filepath = _Setting(os.fsdecode)
    logid = _Setting(_text, "log_id")
    log_severity_level = _Setting(index)
    log_verbosity_level = _Setting(index)

    def __init__(self) -> None:
        self._options = core.SessionOptions()

    @runtime_errors()
    def add_session_config_entry(self, key: str, value: str, /) -> None:
        self._options.add_config_entry(_text(key), _text(value))

    def get_session_config_entry(self, key: str, /) -> str:
        return _config_entry(self._options.config, key, "SessionOptions")

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._options.dimensions_by_name[_text(name)] = index(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        self._options.dimensions_by_denotation[_text(denotation)] = index(size)

    @runtime_errors()
    def add_initializer(self, name: str, value: OrtValue, /) -> None:
        """Replaces the model's initializer of this name."""
        self._options.add_initializer(_text(name), core_value(value, f"the initializer {name!r}"))

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue], /) -> None:
        """Supplies initializers whose data the model keeps in other files. Adds all of them, or none."""
        if len(names) != len(values):
            raise RuntimeError(f"there are {len(names)} names for {len(values)} initializers")
        extended = SessionOptions()
        extended._options = self._options.copy()
        for name, value in zip(names, values):
            extended.add_initializer(name, value)
        self._options = extended._options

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

    def set_load_cancellation_flag(self, cancel: bool, /) -> None:
        """While set, loading with these options fails with `ModelLoadCanceled`, even if it has already begun."""
        self._options.load_cancellation.raised = cancel


class RunOptions:
    """Settings for runs. One object can serve many runs at once."""

    __slots__ = ("__weakref__", "_options")

    logid = _Setting(_text, "tag")
    log_severity_level = _Setting(index)
    log_verbosity_level = _Setting(index)
    only_execute_path_to_fetches = _Setting(_switch)

    def __init__(self) -> None:
        self._options = core.RunOptions()

    @property
    def terminate(self) -> bool:
        """While true, every run with these options fails, even one that has already begun."""
        return self._options.cancellation.raised

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._options.cancellation.raised = _switch(value)

    @runtime_errors()
    def add_run_config_entry(self, key: str, value: str, /) -> None:
        self._options.add_config_entry(_text(key), _text(value))

    def get_run_config_entry(self, key: str, /) -> str:
        return _config_entry(self._options.config, key, "RunOptions")
