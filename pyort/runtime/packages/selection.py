"""Chooses the variant of a component that suits a provider, and loads it."""

from __future__ import annotations

from typing import Any, NamedTuple

from pyort.base.errors import Fail, InvalidArgument, NotFound, naming
from pyort.graph.files import EXTERNAL_FOLDER_KEY
from pyort.graph.ir import NO_VERSION, Metadata
from pyort.providers.cpu import CPU_PROVIDER
from pyort.providers.factories import HARDWARE_TYPES
from pyort.providers.registry import ProviderChoice
from pyort.providers.selection import select
from pyort.runtime.environment import environment
from pyort.runtime.options import SessionOptions
from pyort.runtime.packages.manifest import Package
from pyort.runtime.session import Session

_PATH_KEYS = (EXTERNAL_FOLDER_KEY, "ep.context_file_path")
# A package may come from anywhere, so it can't make a session write files.
_FORBIDDEN_KEYS = (
    *("session.enable_profiling", "session.optimized_model_filepath", "session.debug_layout_transformation"),
    "session.collect_node_memory_stats_to_file",
)
_PREFERENCES = (0, 2, 1)  # These are by `OrtCompiledModelCompatibility`, whose last value is a refusal.
_DEVICE_NAMES = ("cpu", "gpu", "npu")


class Variant(NamedTuple):
    """What it takes to load one variant, with its paths resolved."""

    name: str
    folder: str
    provider: str | None
    device: str | None
    compatibility: str
    model_file: str | None
    config: dict[str, str]
    provider_options: dict[str, str]


class Intent(NamedTuple):
    """The provider that variants are chosen for, with its options. It is the object behind `OrtModelPackageOptions`."""

    choice: ProviderChoice
    options: dict[str, str]

    @classmethod
    def of(cls, options: SessionOptions) -> Intent:
        """Takes the options' first provider."""
        choices = options.providers
        if not choices and options.selection is not None:
            unknown = Metadata("", "", "", "", "", "", NO_VERSION, {})
            choices = tuple(select(options.selection, environment.provider_devices(), unknown))
        choice = choices[0] if choices else environment.choice_by_name(CPU_PROVIDER, {})
        return cls(choice, options.provider_options(choice.factory.name))

    def preference(self, variant: Variant) -> int | None:
        """Says how well the provider runs the variant, or gives None if it doesn't."""
        factory, devices = self.choice.factory, self.choice.devices
        kinds = [_DEVICE_NAMES[HARDWARE_TYPES.index(device.hardware.type)] for device in devices]
        if variant.provider != factory.name or (variant.device and variant.device.lower() not in kinds):
            return None
        answer = factory.compatibility(devices, variant.compatibility) if variant.compatibility else 0
        return _PREFERENCES[answer] if 0 <= answer < len(_PREFERENCES) else None


class Selection(NamedTuple):
    """The object behind `OrtModelPackageComponentContext`."""

    variant: Variant
    intent: Intent

    def create_session(self, given: SessionOptions | None) -> Session:
        """The caller's options take the place of the variant's, except for the paths that they leave out."""
        variant, options = self.variant, given.copy() if given else SessionOptions()
        if variant.model_file is None:
            raise Fail(f'the variant {variant.name!r} has no executor_info["ort"]["model_file"]')
        for key, value in variant.config.items():
            if not given or (key in _PATH_KEYS and key not in options.config):
                options.add_config_entry(key, value)
        if not options.providers:
            own = options.provider_options(self.intent.choice.factory.name) if given else variant.provider_options
            options.add_provider(self.intent.choice, self.intent.options | own)
        return Session(variant.model_file, options)


class PackageContext:
    """A package that is open for loading. It is the object behind `OrtModelPackageContext`."""

    def __init__(self, root: str) -> None:
        self.package = package = Package()
        with naming(f"Failed to open model package at {root!r}"):
            package.load(root)
            self._variants = {
                component: [self._read_variant(component, name) for name in package.variants(component)]
                for component in package.components
            }

    def _read_variant(self, component: str, name: str) -> Variant:
        package = self.package
        body, info = package.variant(component, name), package.executor_info(component, name, "ort") or {}
        folder = package.variant_folder(component, name) or ""
        if not isinstance(info, dict) or not isinstance(info.get("model_file", ""), str):
            raise InvalidArgument(f'variant {name!r}: executor_info["ort"] must be an object, and model_file a string')
        config = _texts(info, "session_options")
        for key in config:
            if key in _FORBIDDEN_KEYS:
                raise InvalidArgument(f"variant {name!r}: {key!r} cannot be set in model package session options")
            if key in _PATH_KEYS and config[key]:
                config[key] = package.resolve(config[key], folder)
        model = package.resolve(info["model_file"], folder) if "model_file" in info else None
        target = body.get("ep"), body.get("device"), body.get("compatibility_string", "")
        return Variant(name, folder, *target, model, config, _texts(info, "provider_options"))

    def select(self, component: str, intent: Intent) -> Selection:
        """Of the variants that suit equally well, the first counts."""
        self.package.component(component)
        rated = [(intent.preference(variant), variant) for variant in self._variants[component]]
        best = max((pair for pair in rated if pair[0] is not None), key=lambda pair: pair[0] or 0, default=None)
        if best is None:
            offered = ", ".join(f"{variant.name} ({variant.provider})" for _, variant in rated)
            raise NotFound(f"No suitable model variant found for {intent.choice.factory.name} among: {offered}")
        return Selection(best[1], intent)


def _texts(info: dict[str, Any], key: str) -> dict[str, str]:
    entries = info.get(key, {})
    if not isinstance(entries, dict) or not all(isinstance(value, str) for value in entries.values()):
        raise InvalidArgument(f"{key!r} must be an object, and its entries must be strings")
    return dict(entries)
