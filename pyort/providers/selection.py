"""Chooses providers by a policy, or by the caller's own function."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from pyort.base.errors import Fail
from pyort.graph.ir import Metadata
from pyort.memory.devices import CPU, GPU, NPU
from pyort.providers.cpu import CPU_PROVIDER
from pyort.providers.factories import ProviderDevice
from pyort.providers.registry import ProviderChoice

MAX_SELECTED = 8
# By `OrtExecutionProviderDevicePolicy`: the type of the device that comes before the CPU's.
_PREFERRED = (None, None, NPU, GPU, GPU, NPU, NPU)

Delegate = Callable[[list[ProviderDevice], Mapping[str, str]], Sequence[ProviderDevice]]


def _rank(device: ProviderDevice) -> tuple[object, ...]:
    """Sorts devices from best to worst: by type, then plugins, discrete cards and the maker's own provider first."""
    hardware, factory = device.hardware, device.factory
    is_discrete, is_makers_own = hardware.metadata.get("Discrete") == "1", factory.vendor == hardware.vendor
    kind = (NPU, GPU, CPU).index(hardware.type)
    return kind, factory.name == CPU_PROVIDER, not is_discrete, not is_makers_own, factory.name


def select(policy: int | Delegate, devices: list[ProviderDevice], about: Metadata) -> list[ProviderChoice]:
    """Chooses among the devices, and groups the chosen ones by provider. A delegate is shown the model's metadata."""
    devices = sorted(devices, key=_rank)
    if isinstance(policy, int):
        chosen = [device for device in devices if device.hardware.type == _PREFERRED[policy]][:1]
        chosen += [device for device in devices if device.hardware.type == CPU]
    else:
        fields = ("producer_name", "producer_version", "graph_name", "graph_description", "domain", "description")
        described = {name: getattr(about, name) for name in fields} | {"doc_string": about.description}
        described |= dict.fromkeys(("model_version", "version"), str(about.version))
        chosen = list(policy(devices, described | about.custom))
        if not chosen:
            raise Fail(f"EP selection delegate did not select anything; it must choose 1 to {MAX_SELECTED} devices")
        if len(chosen) > MAX_SELECTED or not all(device in devices for device in chosen):
            problem = "selected too many EP devices" if len(chosen) > MAX_SELECTED else "made no valid selection"
            raise Fail(
                f"EP selection delegate failed: {problem} ({len(chosen)}); "
                f"it must choose 1 to {MAX_SELECTED} of its devices"
            )
    factories = dict.fromkeys(device.factory for device in chosen)
    return [ProviderChoice([device for device in chosen if device.factory is factory]) for factory in factories]
