"""The factories that a process knows, and the devices that they offer."""

from __future__ import annotations

from functools import cached_property

from pyort.base import ORT_VERSION
from pyort.base.errors import InvalidArgument
from pyort.memory.devices import CPU, INTEL, NO_VENDOR
from pyort.memory.transfers import DataTransfer
from pyort.providers.cpu import CPU_PROVIDER
from pyort.providers.factories import Hardware, ProviderDevice, ProviderFactory, guarded

_AMD_PROCESSORS = 0x1022  # its graphics cards have another vendor id
_CPU_VENDORS = {"GenuineIntel": (INTEL, "Intel"), "AuthenticAMD": (_AMD_PROCESSORS, "AMD")}


def this_cpu() -> Hardware:
    try:
        with open("/proc/cpuinfo") as lines:
            vendor = next((line.partition(":")[2].strip() for line in lines if line.startswith("vendor_id")), "")
    except OSError:
        vendor = ""
    return Hardware(CPU, *_CPU_VENDORS.get(vendor, (NO_VENDOR, vendor)))


class CpuFactory(ProviderFactory):
    """Stands for the CPU provider in lists. That provider takes what nobody claims, so the session makes it itself."""

    name = CPU_PROVIDER
    vendor = "pyort"

    def devices(self) -> list[ProviderDevice]:
        return [ProviderDevice(self, this_cpu(), metadata={"version": ORT_VERSION})]


class Registration:
    def __init__(self, factory: ProviderFactory) -> None:
        self.factory = factory
        self.transfer: DataTransfer | None = guarded(factory.name, "make its data transfer", factory.create_transfer)

    @cached_property
    def devices(self) -> list[ProviderDevice]:
        """Lazy for the sake of the CPU's, which few programs ask for."""
        devices: list[ProviderDevice] = list(guarded(self.factory.name, "list its devices", self.factory.devices))
        for device in devices:
            device.transfer = self.transfer
        return devices


class ProviderChoice:
    """An entry of a session's list of providers."""

    def __init__(self, devices: list[ProviderDevice]) -> None:
        if not devices:
            raise InvalidArgument("a provider needs at least one device")
        names = sorted({device.factory.name for device in devices})
        if len(names) > 1:
            raise InvalidArgument(f"the devices must be of one provider, and they are of {' and '.join(names)}")
        self.devices = devices
        self.factory = devices[0].factory
