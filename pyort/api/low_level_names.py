"""The attributes by which libraries reach inside a session of `onnxruntime`. Here they only rename public methods."""

from __future__ import annotations

from typing import Any, Self

from pyort.providers.cpu import CPU_PROVIDER


class _AnsweredBy:
    """An attribute that calls a method. A subclass may still assign to it, which a property would forbid."""

    def __init__(self, method: str) -> None:
        self._method = method

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else getattr(instance, self._method)()


class LowLevelNames:
    """`onnxruntime` wraps the objects of its extension module in Python ones. In pyort, each object is both."""

    inputs_meta = _inputs_meta = _AnsweredBy("get_inputs")
    outputs_meta = _outputs_meta = _AnsweredBy("get_outputs")
    overridable_initializers = _overridable_initializers = _AnsweredBy("get_overridable_initializers")
    model_meta = _model_meta = _AnsweredBy("get_modelmeta")
    session_options = _sess_options = _AnsweredBy("get_session_options")
    input_meminfos = _input_meminfos = _AnsweredBy("get_input_memory_infos")
    output_meminfos = _output_meminfos = _AnsweredBy("get_output_memory_infos")
    input_epdevices = _input_epdevices = _AnsweredBy("get_input_epdevices")
    _providers = _AnsweredBy("get_providers")
    _provider_options = _AnsweredBy("get_provider_options")
    _profiling_start_time_ns = _AnsweredBy("get_profiling_start_time_ns")
    _model_bytes = _AnsweredBy("_source_bytes")
    _fallback_providers = _AnsweredBy("_last_resort")
    _sess = _AnsweredBy("_itself")

    def _last_resort(self) -> list[str]:
        return [CPU_PROVIDER]

    def _itself(self) -> Self:
        return self
