"""Describes a provider at work in one session, and the places where its values live."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from pyort.memory.devices import CPU, HOST, HOST_ACCESSIBLE, Device
from pyort.providers.factories import ProviderDevice, guarded

if TYPE_CHECKING:
    from pyort.providers.interface import Provider


class ActiveProvider:
    """A provider with its devices and options. It settles the devices that the provider leaves open."""

    def __init__(self, provider: Provider, devices: list[ProviderDevice], options: dict[str, str]) -> None:
        self.provider = provider
        self.factory = devices[0].factory
        self.name = self.factory.name
        self.devices = devices
        self.options = options
        memory = devices[0].default_memory
        self.device: Device = provider.device or (memory.device if memory else HOST)
        # Where its kernels read and write what the CPU can reach.
        self.host_output_device = self.device if self.device.is_cpu_accessible else HOST
        self.host_input_device: Device = provider.input_device or self.host_output_device

    def call(self, doing: str, method: str, *arguments: Any) -> Any:
        """Calls a method of the provider. An error says that the provider failed to do `doing`."""
        return guarded(self.name, doing, getattr(self.provider, method), *arguments)


class Place:
    """Where a value is read or made. `provider` is None for the CPU's."""

    def __init__(self, device: Device = HOST, provider: ActiveProvider | None = None) -> None:
        self.device = device
        self.provider = provider


def preferred_device(start: Device, suggestions: Iterable[Device]) -> Device:
    """Chooses the memory in which a value in the CPU's reach is made.

    A wider alignment wins, and host-accessible memory beats that.
    """
    if start.type != CPU:
        return start
    best = start
    for device in suggestions:
        if device.memory_type == HOST_ACCESSIBLE:
            return device
        if device.type == CPU and device.alignment > best.alignment and best.memory_type != HOST_ACCESSIBLE:
            best = device
    return best
