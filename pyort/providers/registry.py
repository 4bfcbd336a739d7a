"""Holds the records by which the environment knows a factory, and by which a session's options choose one."""

from __future__ import annotations

from functools import cached_property

from pyort.base import ORT_VERSION
from pyort.base.errors import InvalidArgument
from pyort.memory.transfers import DataTransfer
from pyort.providers.cpu import CPU_PROVIDER
from pyort.providers.factories import ProviderDevice, ProviderFactory, guarded
from pyort.providers.hardware import this_cpu


class CpuFactory(ProviderFactory):
    """Stands for the CPU provider in lists. That provider takes what nobody claims, so the session makes it itself."""

    name = CPU_PROVIDER
    vendor = "pyort"

    def devices(self) -> list[ProviderDevice]:
        return [ProviderDevice(self, this_cpu(), metadata={"version": ORT_VERSION})]


class Registration:
    """A registered factory, with its data transfer and its devices."""

    def __init__(self, factory: ProviderFactory) -> None:
        self.factory = factory
        self.transfer: DataTransfer | None = guarded(factory.name, "make its data transfer", factory.create_transfer)

    @cached_property
    def devices(self) -> list[ProviderDevice]:
        """Asks the factory for its devices on first use, since few programs ever need the CPU's."""
        devices: list[ProviderDevice] = list(guarded(self.factory.name, "list its devices", self.factory.devices))
        for device in devices:
            device.transfer = self.transfer
        return devices


class ProviderChoice:
    """An entry of a session's list of providers."""

    def __init__(self, devices: list[ProviderDevice]) -> None:
        if not devices:
            raise InvalidArgument("a provider needs one or more OrtEpDevice instances, and got none")
        names = sorted({device.factory.name for device in devices})
        if len(names) > 1:
            raise InvalidArgument(f"the devices must be of one provider, and they are of {' and '.join(names)}")
        self.devices = devices
        self.factory = devices[0].factory
