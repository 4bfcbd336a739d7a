"""`InferenceSession`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from numpy import ndarray

from pyort.api.descriptions import ModelMetadata, NodeArg
from pyort.api.devices import OrtMemoryInfo, named_device
from pyort.api.errors import session_error
from pyort.api.feeds import PLAIN_DTYPES, plain_feeds
from pyort.api.options import RunOptions, SessionOptions
from pyort.api.providers import ProviderOptions, Providers, check_providers
from pyort.api.values import OrtValue, core_value, require_cpu, zeroed_tensor
from pyort.base.errors import NotImplementedFeature, OrtError
from pyort.graph.types import OptionalType
from pyort.runtime import options as core
from pyort.runtime.session import Session


class InferenceSession:
    """A loaded model. Any number of threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[Any],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **kwargs: Any,
    ) -> None:
        is_path = isinstance(path_or_bytes, (str, os.PathLike))
        if not is_path and not isinstance(path_or_bytes, (bytes, bytearray, memoryview)):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}': give a path or the model's bytes")
        if sess_options is not None and not isinstance(sess_options, SessionOptions):
            raise TypeError(f"sess_options must be a SessionOptions, not {type(sess_options).__name__}")
        check_providers(providers, provider_options)
        # Libraries such as optimum read this attribute.
        self._model_path = os.fsdecode(path_or_bytes) if is_path else None
        try:
            if int(kwargs.get("read_config_from_model", 0)):
                raise NotImplementedFeature("pyort reads no settings from a model; pass them in sess_options")
            source = self._model_path if is_path else path_or_bytes
            self._adopt(Session(source, sess_options._options if sess_options else None))
        except OrtError as error:
            raise session_error(error) from error.__cause__

    @classmethod
    def _wrap(cls, session: Session) -> InferenceSession:
        wrapper = cls.__new__(cls)
        wrapper._model_path = None
        wrapper._adopt(session)
        return wrapper

    def _adopt(self, session: Session) -> None:
        self._session = session
        self._input_types = dict((*session.inputs, *session.overridable_initializers))
        self._required = frozenset(name for name, kind in session.inputs if not isinstance(kind, OptionalType))
        self._output_names = [port.name for port in session.outputs]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """The named outputs, or all of them: an array for a tensor, a list for a sequence, a dict for a map."""
        if not self._required <= input_feed.keys():
            raise self._missing_inputs(input_feed)
        for data in input_feed.values():
            if type(data) is not ndarray or data.dtype not in PLAIN_DTYPES:
                input_feed = plain_feeds(input_feed, self._input_types)
                break
        try:
            return self._session.run(
                input_feed,
                self._output_names if output_names is None else self._chosen_outputs(output_names),
                None if run_options is None else _core_options(run_options),
            )
        except OrtError as error:
            raise session_error(error) from error.__cause__

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        if not self._required <= input_dict_ort_values.keys():
            raise self._missing_inputs(input_dict_ort_values)
        feeds = {name: core_value(value, f"input {name!r}") for name, value in input_dict_ort_values.items()}
        options = None if run_options is None else _core_options(run_options)
        try:
            results = self._session.run_values(feeds, self._chosen_outputs(output_names), options)
        except OrtError as error:
            raise session_error(error) from error.__cause__
        return [OrtValue(value) for value in results]

    def _chosen_outputs(self, names: Sequence[str] | None) -> Sequence[str]:
        if isinstance(names, str):
            raise TypeError(f"output_names must be a list of names or None; write [{names!r}]")
        return names or self._output_names

    def _missing_inputs(self, feeds: Mapping[str, Any]) -> ValueError:
        missing = [name for name in self._input_types if name in self._required and name not in feeds]
        return ValueError(f"Required inputs ({missing}) are missing from input feed ({list(feeds)}).")

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg(port) for port in self._session.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg(port) for port in self._session.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default value in the model."""
        return [NodeArg(port) for port in self._session.overridable_initializers]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self._session.metadata)

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo._wrap(self._session.allocator.info) for _ in self._session.inputs]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo._wrap(self._session.allocator.info) for _ in self._session.outputs]

    def get_session_options(self) -> SessionOptions:
        """A copy of the options that the model was loaded with."""
        options = SessionOptions()
        options._options = self._session.options.copy()
        return options

    def get_providers(self) -> list[str]:
        return [self._session.provider.name]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self.get_providers()}

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Warns of providers that are not available. Every choice ends on the CPU, so the model stays loaded."""
        check_providers(providers, provider_options)

    def disable_fallback(self) -> None:
        """Has no effect: a failed run is never repeated on another provider."""

    def enable_fallback(self) -> None:
        """Has no effect: the CPU is the provider that others would fall back to."""

    def create_ortvalue_from_shape_and_type(
        self, shape: Sequence[int], element_type: Any, device_type: str, device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        """Like `OrtValue.ortvalue_from_shape_and_type`, in memory from this session's allocator."""
        require_cpu(named_device(device_type, device_id, vendor_id))
        return OrtValue(zeroed_tensor(self._session.allocator, shape, element_type))


def _core_options(run_options: object) -> core.RunOptions:
    if not isinstance(run_options, RunOptions):
        raise TypeError(f"run_options must be a RunOptions, not {type(run_options).__name__}")
    return run_options._options
