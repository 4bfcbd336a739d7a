"""Reads the `providers` and `provider_options` arguments."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from pyort.runtime.environment import environment

Providers = Sequence[str | tuple[str, dict[Any, Any]]]
ProviderOptions = Sequence[dict[Any, Any]]


def check_providers(providers: Providers | None, provider_options: ProviderOptions | None) -> None:
    """Warns of each provider that is not available: programs list their wishes, and expect the CPU to stand in."""
    providers = [providers] if isinstance(providers, str) else providers or []
    if not isinstance(providers, Sequence):
        raise ValueError("'providers' should be a sequence.")
    if provider_options is not None and providers:
        if not isinstance(provider_options, Sequence) or len(provider_options) != len(providers):
            raise ValueError("'providers' and 'provider_options' should be the same length if both are given.")
        if not all(isinstance(options, dict) for options in provider_options):
            raise ValueError("'provider_options' values must be dicts.")
    available = environment.available_providers()
    for name in [_name_of(provider) for provider in providers]:
        if name not in available:
            warnings.warn(
                f"Specified provider {name!r} is not in available provider names. "
                f"Available providers: {', '.join(available)}",
                stacklevel=3,
            )


def _name_of(provider: object) -> str:
    match provider:
        case str(name) | (str(name), dict()):
            return name
    raise ValueError(f"'providers' values must be either strings or (string, dict) tuples, and one is {provider!r}")
