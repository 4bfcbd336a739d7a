"""The half of `InferenceSession` that loads a model, and answers for its providers and their memory."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from pyort.api.devices import OrtMemoryInfo, named_device
from pyort.api.errors import session_error
from pyort.api.options import SessionOptions
from pyort.api.providers import ProviderOptions, Providers, check_providers
from pyort.api.values import OrtValue, require_cpu, zeroed_tensor
from pyort.base.errors import NotImplementedFeature, OrtError
from pyort.runtime.session import Session


class LoadedModel:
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

    def _adopt(self, session: Session) -> None:
        self._session = session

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
