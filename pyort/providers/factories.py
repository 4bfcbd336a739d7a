"""A factory is what is registered with the environment. It offers devices, and makes a provider for each session."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pyort.base.errors import NotImplementedFeature, as_ort_error
from pyort.base.logging import Logger
from pyort.memory.allocators import Allocator, CpuAllocator
from pyort.memory.devices import CPU, GPU, HOST_ACCESSIBLE, NO_VENDOR, NPU, READ_ONLY_ALLOCATOR, MemoryInfo
from pyort.memory.transfers import DataTransfer

if TYPE_CHECKING:
    from pyort.providers.interface import Provider

HARDWARE_TYPES = (CPU, GPU, NPU)  # They are in the order of `OrtHardwareDeviceType`.
# These are the values of `OrtCompiledModelCompatibility`.
NOT_APPLICABLE, OPTIMAL, PREFER_RECOMPILATION, UNSUPPORTED = range(4)


class Hardware:
    """An `OrtHardwareDevice`. Its type is that of a `Device`."""

    def __init__(
        self,
        type: int = CPU,
        vendor_id: int = NO_VENDOR,
        vendor: str = "",
        device_id: int = 0,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        self.type = type
        self.vendor_id = vendor_id
        self.vendor = vendor
        self.device_id = device_id
        self.metadata = dict(metadata or {})


class Incompatibility:
    """Why a factory offers no device for some hardware. `reasons` has bits of `OrtDeviceEpIncompatibilityReason`."""

    reasons, error_code, notes = 0, 0, ""


class ProviderDevice:
    """An `OrtEpDevice`: hardware that a factory can use, and the memory that it has there."""

    def __init__(
        self,
        factory: ProviderFactory,
        hardware: Hardware,
        memory: Iterable[MemoryInfo] = (),
        metadata: Mapping[str, str] | None = None,
        options: Mapping[str, str] | None = None,
    ) -> None:
        self.factory = factory
        self.hardware = hardware
        self.metadata = dict(metadata or {})
        self.options = dict(options or {})  # These are the defaults of the provider's options.
        self.transfer: DataTransfer | None = None  # It is the factory's, once that is registered.
        self.default_memory: MemoryInfo | None = None
        self.host_memory: MemoryInfo | None = None
        self.read_only_memory: MemoryInfo | None = None
        for info in memory:
            self.add_memory(info)

    def add_memory(self, info: MemoryInfo) -> None:
        """Files the info as default, host-accessible or read-only memory. The last one of each kind wins."""
        if info.allocator_type == READ_ONLY_ALLOCATOR:
            self.read_only_memory = info
        elif info.device.memory_type == HOST_ACCESSIBLE:
            self.host_memory = info
        else:
            self.default_memory = info

    def memory_of_type(self, memory_type: int) -> MemoryInfo | None:
        return self.host_memory if memory_type == HOST_ACCESSIBLE else self.default_memory

    def all_memory(self) -> list[MemoryInfo]:
        return [info for info in (self.default_memory, self.host_memory, self.read_only_memory) if info]


class ProviderFactory:
    """The base class of factories. Only `name` and `create_provider` have to be given."""

    name = ""
    vendor = ""
    is_default = False  # Every session tries a default factory first.

    def devices(self) -> Sequence[ProviderDevice]:
        """Lists the devices that the factory can use. It is asked once, at registration."""
        return [ProviderDevice(self, Hardware())]

    def create_provider(self, devices: Sequence[ProviderDevice], options: dict[str, str], logger: Logger) -> Provider:
        """Makes one session's provider, for some of the factory's devices."""
        raise NotImplementedError

    def create_for_session(self, devices: Sequence[ProviderDevice], session_options: Any, logger: Logger) -> Provider:
        """Calls `create_provider`. A factory overrides this to read more than its own options."""
        return self.create_provider(devices, devices[0].options | session_options.provider_options(self.name), logger)

    def create_allocator(self, info: MemoryInfo, options: Mapping[str, str]) -> Allocator:
        """Makes an allocator for a device's memory. For an info of arena type, pyort adds its arena."""
        if not info.device.is_cpu_accessible:
            raise NotImplementedFeature(f"{self.name} has no allocator for its {info.name} memory")
        return CpuAllocator(info)

    def create_transfer(self) -> DataTransfer | None:
        """Makes the data transfer that memory out of the CPU's reach needs. It is asked once."""
        return None

    def compatibility(self, devices: Sequence[ProviderDevice], info: str) -> int:
        """Says how well the devices run a context model that has this `compatibility_info`."""
        return NOT_APPLICABLE

    def incompatibility(self, hardware: Hardware) -> Incompatibility:
        """Says why the factory offers no device for this hardware."""
        return Incompatibility()

    def memory_capacity(self, device: ProviderDevice, memory_type: int) -> tuple[int, int]:
        """Returns the total and the available bytes."""
        raise NotImplementedFeature(f"{self.name} doesn't report the size of its memory")

    def custom_operators(self) -> Sequence[Any]:
        """Returns the domains of custom operators that the factory adds to its sessions."""
        return ()

    def on_unregistered(self, devices: Sequence[ProviderDevice]) -> None:
        """Is told when the registration ends. Sessions and values may go on using the factory."""


def guarded(name: str, doing: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a provider's code. Whatever it raises becomes an error that names the provider."""
    try:
        return function(*arguments)
    except Exception as error:
        raise as_ort_error(error).within(f"{name} failed to {doing}") from error
