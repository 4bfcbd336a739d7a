"""Holds the state that all sessions of a process share: providers, allocators, data transfers, log and threads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pyort.base import exec_report
from pyort.base.errors import Fail, InvalidArgument
from pyort.base.logging import Logger, default_logger
from pyort.kernels.threads import ThreadPool
from pyort.memory.allocator_tables import SharedAllocators
from pyort.memory.allocators import Allocator, CpuAllocator
from pyort.memory.arena import pooled_if_asked
from pyort.memory.devices import ARENA_ALLOCATOR, DEFAULT_MEMORY, DEVICE_ALLOCATOR, HOST_ACCESSIBLE, MemoryInfo
from pyort.memory.element_types import encode_text
from pyort.memory.regions import ArenaConfig, arena_config
from pyort.memory.transfers import Transfers
from pyort.providers import vendors
from pyort.providers.cpu import CPU_PROVIDER
from pyort.providers.factories import ProviderDevice, ProviderFactory, guarded
from pyort.providers.registry import CpuFactory, ProviderChoice, Registration
from pyort.runtime.extensions import load_extensions

MAX_OPTION_BYTES = 1024


def check_provider_options(options: Mapping[str, str]) -> None:
    """Raises if a key or a value is empty or too long."""
    for key, value in options.items():
        if not all(0 < len(encode_text(text)) <= MAX_OPTION_BYTES for text in (key, value)):
            raise InvalidArgument(
                f"the key and the value of the provider option {key[:64]!r} must have 1 to {MAX_OPTION_BYTES} bytes"
            )


class Environment:
    """The registry of what sessions may share. It is the object behind `OrtEnv`."""

    def __init__(self, logger: Logger = default_logger) -> None:
        self.logger = logger
        self.config: dict[str, str] = {}
        self.transfers = Transfers()
        self.allocators = SharedAllocators()
        self._registrations = {CPU_PROVIDER: [Registration(CpuFactory())]}  # A library may bring several factories.
        self.thread_pool: ThreadPool | None = None  # Sessions without threads of their own share it.
        exec_report.report(exec_report.USED)

    def _all(self) -> list[Registration]:
        """Returns every registration, the CPU's first, once the extensions have had their chance to add some."""
        load_extensions()
        return [registration for group in list(self._registrations.values()) for registration in group]

    def available_providers(self) -> list[str]:
        """Names the providers that have a device. The CPU comes last, as the others fall back to it."""
        cpu, *others = self._all()
        return list(dict.fromkeys(each.factory.name for each in (*(x for x in others if x.devices), cpu)))

    def provider_devices(self) -> list[ProviderDevice]:
        return [device for registration in self._all() for device in registration.devices]

    def default_choices(self) -> list[ProviderChoice]:
        """Returns the providers that every session tries first, each on its first device."""
        return [ProviderChoice(each.devices[:1]) for each in self._all() if each.factory.is_default]

    def factory_named(self, name: str) -> ProviderFactory:
        return self._named(name).factory

    def devices_of(self, provider_name: str) -> list[ProviderDevice]:
        return self._named(provider_name).devices

    def _named(self, name: str) -> Registration:
        """Finds a provider's registration. The name may leave out "ExecutionProvider"."""
        named = [each for each in self._all() if each.factory.name in (name, f"{name}ExecutionProvider")]
        if named:
            return max(named, key=lambda each: bool(each.devices))
        if vendors.is_known(name):
            raise InvalidArgument(vendors.missing(name))
        known = ", ".join(self.available_providers())
        raise InvalidArgument(f"Unknown provider name {name!r} (the available ones are: {known})")

    def choice_by_name(self, name: str, options: Mapping[str, str]) -> ProviderChoice:
        """Chooses the provider on its first device, or on the one whose place the option `device_id` gives."""
        devices = self.devices_of(name)
        places = {str(place): [device] for place, device in enumerate(devices)}
        return ProviderChoice(places.get(options.get("device_id", ""), devices[:1]))

    def register_provider(self, factory: ProviderFactory) -> None:
        self.register_factories(factory.name, [factory])

    def require_unused(self, name: str) -> None:
        """Raises unless a provider can be registered under this name."""
        if not name or name in self._registrations:
            raise InvalidArgument(f"a provider needs a name of its own, and {name!r} is empty or already registered")

    def register_factories(self, name: str, factories: Sequence[ProviderFactory]) -> None:
        """Registers factories under one name, with their data transfers.

        Each kind of their memory that has no shared allocator yet gets one.
        """
        self.require_unused(name)
        group = [Registration(factory) for factory in factories]
        makers = {
            info: each.factory
            for each in group
            for device in each.devices
            for info in map(device.memory_of_type, _MEMORY_TYPES)
            if info and not self.allocators.offered_for(info)
        }
        for allocator in [factory_allocator(factory, info, {}) for info, factory in makers.items()]:
            self.allocators.register(allocator, offered=True)
        for registration in group:
            if registration.transfer:
                self.transfers.register(registration.transfer)
        self._registrations[name] = group

    def unregister_provider(self, name: str) -> None:
        """Undoes a registration. Sessions and values that use the provider keep what they need."""
        if name == CPU_PROVIDER or name not in self._registrations:
            raise InvalidArgument(f"{name!r} is not a provider that was registered").known_as(Fail)
        for registration in self._registrations.pop(name):
            if registration.transfer:
                self.transfers.unregister(registration.transfer)
            for device in registration.devices:
                for info in device.all_memory():
                    self.allocators.withdraw(info)
            registration.factory.on_unregistered(registration.devices)

    def create_and_register_allocator(
        self, provider_name: str, info: MemoryInfo, config: ArenaConfig | None, options: Mapping[str, str]
    ) -> Allocator:
        """Makes an allocator of CPU or CUDA memory, for sessions that ask for the environment's."""
        check_provider_options(options)
        if provider_name == CPU_PROVIDER:
            if not info.device.is_cpu_accessible:
                raise InvalidArgument(f"{CPU_PROVIDER} needs memory that the CPU can reach, and {info.name} is not")
            return self.allocators.register(pooled_if_asked(CpuAllocator(info), config), offered=False)

        from pyort.memory import cuda  # Few programs need it.

        if provider_name != cuda.CUDA_PROVIDER:
            raise InvalidArgument(
                f"allocators can be created for {CPU_PROVIDER} and {cuda.CUDA_PROVIDER}, not for {provider_name!r}"
            )
        allocator = pooled_if_asked(cuda.CudaAllocator(info), config)
        self.transfers.register(cuda.cuda_transfer)
        return self.allocators.register(allocator, offered=False)

    def register_allocator(self, allocator: Allocator) -> Allocator:
        """Shares a caller's own allocator."""
        if allocator.info.allocator_type == ARENA_ALLOCATOR:
            raise InvalidArgument("register your own allocator as OrtDeviceAllocator, even if it is an arena inside")
        return self.allocators.register(allocator, offered=True)

    def create_shared_allocator(
        self, device: ProviderDevice, memory_type: int, allocator_type: int, options: Mapping[str, str]
    ) -> Allocator:
        """Replaces the shared allocator of a provider's memory. Options named `arena.*` set up an arena."""
        if allocator_type not in (DEVICE_ALLOCATOR, ARENA_ALLOCATOR):
            raise InvalidArgument("a shared allocator is an OrtDeviceAllocator or an OrtArenaAllocator")
        info = _memory_of(device, memory_type)
        if info.allocator_type != allocator_type:  # Otherwise a plugin gets the very handle that it listed.
            info = info._replace(allocator_type=allocator_type)
        allocator = factory_allocator(device.factory, info, options)
        return self.allocators.register(allocator, offered=True)

    def release_shared_allocator(self, device: ProviderDevice, memory_type: int) -> Allocator | None:
        """Withdraws the shared allocator of a provider's memory, and returns it if there was one."""
        return self.allocators.withdraw(_memory_of(device, memory_type))


_MEMORY_TYPES = (DEFAULT_MEMORY, HOST_ACCESSIBLE)


def _memory_of(device: ProviderDevice, memory_type: int) -> MemoryInfo:
    """Returns the device's memory of this type, or raises if it has none."""
    info = device.memory_of_type(memory_type)
    if info is None:
        kind = "host-accessible" if memory_type == HOST_ACCESSIBLE else "default"
        raise InvalidArgument(f"Invalid memory type for OrtEpDevice: {device.factory.name} lists no {kind} memory")
    return info


def factory_allocator(factory: ProviderFactory, info: MemoryInfo, options: Mapping[str, str]) -> Allocator:
    """Asks a factory for an allocator, and puts an arena in front if the allocator's type asks for one."""
    allocator = guarded(factory.name, f"make an allocator for {info.name}", factory.create_allocator, info, options)
    is_pooled = allocator.info.allocator_type == ARENA_ALLOCATOR
    return pooled_if_asked(allocator, _arena_options(options)) if is_pooled else allocator


def _arena_options(options: Mapping[str, str]) -> ArenaConfig:
    """Reads an arena's settings from the options named `arena.*`."""
    settings = {}
    for key, text in options.items():
        if key.startswith("arena."):
            if not (text.isascii() and text.removeprefix("-").isdigit()):
                raise InvalidArgument(f"the option {key!r} must be a whole number, not {text!r}")
            name = key.removeprefix("arena.")
            settings["arena_extend_strategy" if name == "extend_strategy" else name] = int(text)
    return arena_config(settings)


# There is one, as in ONNX Runtime: every `OrtEnv*` and every Python session refers to it.
environment = Environment()
