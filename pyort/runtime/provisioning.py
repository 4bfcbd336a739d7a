"""Starts a session's providers, and gathers the allocators that they and the environment bring."""

from __future__ import annotations

from pyort.base.errors import InvalidArgument
from pyort.base.logging import Logger
from pyort.memory.allocator_tables import SessionAllocators
from pyort.memory.allocators import Allocator, CpuAllocator
from pyort.memory.arena import Arena, pooled_if_asked
from pyort.memory.devices import ARENA_ALLOCATOR, CPU, CPU_MEMORY, DEVICE_ALLOCATOR, GPU, Device, MemoryInfo
from pyort.providers.active import ActiveProvider
from pyort.providers.cpu import CPU_PROVIDER
from pyort.providers.factories import guarded
from pyort.runtime.environment import environment, factory_allocator
from pyort.runtime.options import SessionOptions

SHRINK_KEY = "memory.enable_memory_arena_shrinkage"
_SHRINKABLE_TYPES = {"cpu": CPU, "gpu": GPU}


def start_providers(options: SessionOptions, logger: Logger) -> list[ActiveProvider]:
    """Those that come before the CPU's, which leaves nothing to any that come after it."""
    providers = []
    for choice in options.providers:
        if choice.factory.name == CPU_PROVIDER:
            break
        providers.append(ActiveProvider(choice, options.provider_options(choice.factory.name), logger))
    return providers


def gather_allocators(providers: list[ActiveProvider], options: SessionOptions) -> SessionAllocators:
    """The earliest provider wins each device, and the environment, if it is asked, wins over all."""
    allocators = SessionAllocators()
    if options.is_on("session.use_env_allocators"):
        for allocator in environment.allocators.all():
            allocators.add(allocator)
    for provider in providers:
        for info in (info for device in provider.devices for info in device.all_memory()):
            if allocators.lacks(info):
                allocators.add(_provider_allocator(provider, info), info)
    cpu = CPU_MEMORY._replace(allocator_type=ARENA_ALLOCATOR if options.enable_cpu_mem_arena else DEVICE_ALLOCATOR)
    if allocators.lacks(cpu):
        allocators.add(pooled_if_asked(CpuAllocator(cpu)))
    for provider in providers:  # a provider may wish for an alignment without bringing an allocator for it
        for device in (provider.device, provider.host_input_device):
            if device._replace(alignment=0) == Device() and not allocators.find(device):
                allocators.add(CpuAllocator(MemoryInfo(_aligned_name(device.alignment), device)))
    return allocators


def _aligned_name(alignment: int) -> str:
    return "CpuAligned4K" if alignment == 4096 else f"CpuAligned{alignment}"


def _provider_allocator(provider: ActiveProvider, info: MemoryInfo) -> Allocator:
    own = guarded(provider.name, f"make an allocator for {info.name}", provider.provider.create_allocator, info)
    return pooled_if_asked(own) if own else factory_allocator(provider.factory, info, provider.options)


def arenas_of(allocators: SessionAllocators) -> list[Arena]:
    return [allocator for allocator in allocators.ordinary.values() if isinstance(allocator, Arena)]


def arenas_to_shrink(allocators: SessionAllocators, devices: str) -> list[Arena]:
    """`devices` is a list such as "cpu:0;gpu:1". The id may be left out if it is 0."""
    chosen = []
    for entry in filter(None, devices.split(";")):
        kind, _, number = entry.partition(":")
        if kind not in _SHRINKABLE_TYPES or (number and not (number.isascii() and number.isdigit())):
            raise InvalidArgument(f"{SHRINK_KEY} lists devices as in 'cpu:0;gpu:0', and one entry is {entry!r}")
        wanted = (_SHRINKABLE_TYPES[kind], int(number or 0))
        found = [a for a in arenas_of(allocators) if (a.info.device.type, a.info.device.id) == wanted]
        if not found:
            raise InvalidArgument(f"{SHRINK_KEY} lists {entry!r}, and this session has no arena on that device")
        chosen += found
    return chosen
