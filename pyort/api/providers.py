"""Reads the `providers` and `provider_options` arguments."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from pyort.providers.cpu import CPU_PROVIDER
from pyort.runtime.environment import environment
from pyort.runtime.options import SessionOptions

Providers = Sequence[str | tuple[str, dict[Any, Any]]]
ProviderOptions = Sequence[dict[Any, Any]]


def option_texts(options: Mapping[Any, Any] | None) -> dict[str, str]:
    """Converts the keys and values of a provider's options to strings."""
    return {str(key): str(value) for key, value in (options or {}).items()}


def requested_providers(
    providers: Providers | None, provider_options: ProviderOptions | None
) -> dict[str, dict[str, str]]:
    """Returns the available providers among those asked for, by priority and with their options.

    It warns of each other one, since programs list their wishes and expect the CPU to stand in.
    """
    providers = [providers] if isinstance(providers, str) else providers or []
    if not isinstance(providers, Sequence):
        raise ValueError("'providers' should be a sequence.")
    entries = [_entry(provider) for provider in providers]
    if provider_options is not None and providers:
        if not isinstance(provider_options, Sequence) or len(provider_options) != len(providers):
            raise ValueError("'providers' and 'provider_options' should be the same length if both are given.")
        if not all(isinstance(options, dict) for options in provider_options):
            raise ValueError("'provider_options' values must be dicts.")
        entries = [(name, own | options) for (name, own), options in zip(entries, provider_options)]
    available = environment.available_providers()
    requested: dict[str, dict[str, str]] = {}
    for name, options in entries:
        if name in available:
            requested.setdefault(name, option_texts(options))
        else:
            warnings.warn(
                f"Specified provider {name!r} is not in available provider names. "
                f"Available providers: {', '.join(available)}",
                stacklevel=3,
            )
    return requested


def with_providers(options: SessionOptions | None, requested: dict[str, dict[str, str]]) -> SessionOptions | None:
    """Returns the options with these providers in place of their own."""
    if not (options and options.providers) and requested in ({}, {CPU_PROVIDER: {}}):
        return options
    options = options.copy() if options else SessionOptions()
    options.providers = ()
    for name, settings in requested.items():
        options.add_provider(environment.choice_by_name(name, settings), settings)
    return options


def _entry(provider: object) -> tuple[str, dict[Any, Any]]:
    """Returns the name and the options of one entry of `providers`."""
    match provider:
        case str(name):
            return name, {}
        case (str(name), dict(options)):
            return name, options
    raise ValueError(f"'providers' values must be either strings or (string, dict) tuples, and one is {provider!r}")
