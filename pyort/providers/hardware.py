"""Finds the machine's processors, which plugins choose their devices from."""

from __future__ import annotations

import os
import re
from functools import cache

from pyort.base.files import text_or_nothing
from pyort.memory.devices import AMD, CPU, GPU, INTEL, NO_VENDOR, NPU, NVIDIA, QUALCOMM
from pyort.providers.factories import Hardware

_AMD_PROCESSORS = 0x1022  # AMD's graphics cards have another vendor id.
_CPU_VENDORS = {"GenuineIntel": (INTEL, "Intel"), "AuthenticAMD": (_AMD_PROCESSORS, "AMD")}
_VENDOR_NAMES = {INTEL: "Intel", AMD: "AMD", _AMD_PROCESSORS: "AMD", NVIDIA: "NVIDIA", QUALCOMM: "Qualcomm"}
_PCI_CLASSES = {"0x03": GPU, "0x12": NPU}  # These classes are display controllers and processing accelerators.


@cache
def this_cpu() -> Hardware:
    """Describes the processor that this process runs on."""
    found = re.search(r"^vendor_id\s*: (.*)", text_or_nothing("/proc/cpuinfo"), re.MULTILINE)
    vendor = found[1].strip() if found else ""
    return Hardware(CPU, *_CPU_VENDORS.get(vendor, (NO_VENDOR, vendor)))


def accelerators(bus: str = "/sys/bus/pci/devices") -> list[Hardware]:
    """Lists the graphics cards and processing accelerators on the PCI bus."""
    found = []
    for address in sorted(os.listdir(bus)) if os.access(bus, os.R_OK) else ():
        kind, vendor, device = (text_or_nothing(f"{bus}/{address}/{name}") for name in ("class", "vendor", "device"))
        if kind[:4] in _PCI_CLASSES and vendor and device:
            number = int(vendor, 16)
            metadata = {"pci_bus_id": address} | ({"Discrete": "1"} if number == NVIDIA else {})
            found.append(
                Hardware(_PCI_CLASSES[kind[:4]], number, _VENDOR_NAMES.get(number, ""), int(device, 16), metadata)
            )
    return found


@cache
def all_hardware() -> list[Hardware]:
    return [this_cpu(), *accelerators()]
