"""Reads the `providers` and `provider_options` arguments."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from pyort.providers import vendors
from pyort.providers.cpu import CPU_PROVIDER
from pyort.runtime.environment import environment
from pyort.runtime.options import SessionOptions

Providers = Sequence[str | tuple[str, dict[Any, Any]]]
ProviderOptions = Sequence[dict[Any, Any]]


def option_texts(options: Mapping[Any, Any] | None) -> dict[str, str]:
    """Converts the keys and values of a provider's options to strings."""
    return {str(key): str(value) for key, value in (options or {}).items()}


def check_and_normalize_provider_args(
    providers: Providers | None, provider_options: ProviderOptions | None, available_provider_names: Sequence[str]
) -> tuple[list[str], list[dict[str, str]]]:
    """Returns the names of the providers, and the options of each as strings. It warns of unavailable ones."""
    if providers is None:
        return [], []
    if not isinstance(providers, Sequence):
        raise ValueError("'providers' should be a sequence.")
    if provider_options is not None:
        if not all(isinstance(provider, str) for provider in providers):
            raise ValueError("Only string values for 'providers' are supported if 'provider_options' is given.")
        providers = _with_options(providers, provider_options)
    normalized: dict[str, dict[str, str]] = {}
    for name, options in map(_entry, providers):
        if name not in available_provider_names:
            warnings.warn(
                f"Specified provider {name!r} is not in available provider names. "
                f"Available providers: {', '.join(available_provider_names)}",
                stacklevel=5,
            )
        if name in normalized:
            warnings.warn(f"Duplicate provider {name!r} encountered, ignoring.", stacklevel=5)
        normalized.setdefault(name, option_texts(options))
    return list(normalized), list(normalized.values())


def _with_options(providers: Providers, provider_options: ProviderOptions) -> list[tuple[str, dict[Any, Any]]]:
    if not isinstance(provider_options, Sequence):
        raise ValueError("'provider_options' should be a sequence.")
    if len(provider_options) != len(providers):
        raise ValueError("'providers' and 'provider_options' should be the same length if both are given.")
    if not all(isinstance(options, dict) for options in provider_options):
        raise ValueError("'provider_options' values must be dicts.")
    return [(name, own | options) for (name, own), options in zip(map(_entry, providers), provider_options)]


def requested_providers(
    providers: Providers | None, provider_options: ProviderOptions | None, *, may_fall_back: bool = True
) -> dict[str, dict[str, str]]:
    """Returns the available providers among those asked for, by priority and with their options.

    Programs list their wishes and expect the CPU to stand in. Without `may_fall_back`, a malformed list is an error,
    and so is a name that no build of ONNX Runtime knows.
    """
    try:
        return _available_among(providers, provider_options, may_fall_back)
    except ValueError as error:
        if not may_fall_back:
            raise
        warnings.warn(f"{error} Falling back to {CPU_PROVIDER}.", stacklevel=3)
        return {CPU_PROVIDER: {}}


def _available_among(
    providers: Providers | None, provider_options: ProviderOptions | None, may_fall_back: bool
) -> dict[str, dict[str, str]]:
    providers = [providers] if isinstance(providers, str) else providers or []
    if provider_options is not None and providers and isinstance(providers, Sequence):
        providers = _with_options(providers, provider_options)
    available = environment.available_providers()
    requested = dict(zip(*check_and_normalize_provider_args(providers, None, available)))
    for name in () if may_fall_back else requested:
        if name not in available and not vendors.is_known(name):
            raise RuntimeError(f"Unknown Provider Type: {name} (the available ones are: {', '.join(available)})")
    return {name: options for name, options in requested.items() if name in available}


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
    raise ValueError(f"'providers' values must be either strings or (string, dict) tuples. One is {provider!r}.")
