"""A provider at work in one session."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from pyort.base.logging import Logger
from pyort.memory.devices import CPU, HOST_ACCESSIBLE, Device
from pyort.providers.factories import guarded
from pyort.providers.registry import ProviderChoice

if TYPE_CHECKING:
    from pyort.providers.interface import Provider

HOST = Device()


class ActiveProvider:
    """Settles what the provider leaves open."""

    def __init__(self, choice: ProviderChoice, options: dict[str, str], logger: Logger) -> None:
        self.factory = choice.factory
        self.name = choice.factory.name
        self.devices = choice.devices
        self.options = choice.devices[0].options | options
        create = choice.factory.create_provider
        self.provider: Provider = guarded(self.name, "start", create, self.devices, dict(self.options), logger)
        memory = self.devices[0].default_memory
        self.device: Device = self.provider.device or (memory.device if memory else HOST)
        # Where its kernels read and write what the CPU can reach.
        self.host_output_device = self.device if self.device.is_cpu_accessible else HOST
        self.host_input_device: Device = self.provider.input_device or self.host_output_device


class Place:
    """Where a value is read or made. `provider` is None for the CPU's."""

    def __init__(self, device: Device = HOST, provider: ActiveProvider | None = None) -> None:
        self.device = device
        self.provider = provider


def side_of(device: Device) -> Device:
    """Devices of one side share their tensors without a copy."""
    return HOST if device.is_cpu_accessible else device._replace(alignment=0)


def preferred_device(start: Device, suggestions: Iterable[Device]) -> Device:
    """Where a value in the CPU's reach is made. A wider alignment wins, and host-accessible memory beats that."""
    if start.type != CPU:
        return start
    best = start
    for device in suggestions:
        if device.memory_type == HOST_ACCESSIBLE:
            return device
        if device.type == CPU and device.alignment > best.alignment and best.memory_type != HOST_ACCESSIBLE:
            best = device
    return best
