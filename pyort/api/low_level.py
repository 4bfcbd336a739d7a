"""The session of `onnxruntime`'s extension module, which is opened in two steps. Its other classes need no twins."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from pyort.api.options import SessionOptions
from pyort.api.providers import ProviderOptions, Providers
from pyort.api.session import InferenceSession


class _AnySession(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, InferenceSession)


class TwoStepSession(InferenceSession, metaclass=_AnySession):
    """Takes `(options, source, is_path, read_config_from_model)`, and loads the model in `initialize_session`.

    Given the arguments of `InferenceSession`, it loads at once.
    """

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        if arguments and isinstance(arguments[0], SessionOptions):
            self._pending = arguments
        else:
            super().__init__(*arguments, **keywords)

    def initialize_session(
        self, providers: Providers, provider_options: ProviderOptions, disabled_optimizers: Collection[str] = (), /
    ) -> None:
        options, source, _, reads_config = self._pending
        super().__init__(source, options, providers, provider_options or None, read_config_from_model=reads_config)
        del self._pending
