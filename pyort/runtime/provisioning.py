"""Starts a session's providers, and gathers the allocators that they and the environment bring."""

from __future__ import annotations

import os
from typing import Any

from pyort.base.errors import Fail, InvalidArgument
from pyort.base.logging import Logger
from pyort.graph.ir import Metadata
from pyort.kernels.threads import ThreadPool, ThreadPoolSettings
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


def start_providers(options: SessionOptions, about: Metadata, logger: Logger) -> list[ActiveProvider]:
    """Those that come before the CPU's, which leaves nothing to any that come after it."""
    if options.selection is not None and not options.providers:
        from pyort.providers.selection import select

        options.providers = tuple(select(options.selection, environment.provider_devices(), about))
    listed = [choice.factory for choice in options.providers]
    options.providers = (*(x for x in environment.default_choices() if x.factory not in listed), *options.providers)
    providers = []
    for choice in options.providers:
        name, devices = choice.factory.name, choice.devices
        if name == CPU_PROVIDER:
            break
        provider = guarded(name, "start", choice.factory.create_for_session, devices, options, logger)
        providers.append(ActiveProvider(provider, devices, devices[0].options | options.provider_options(name)))
    return providers


def custom_domains(options: SessionOptions, providers: list[ActiveProvider]) -> list[Any]:
    brought = (guarded(p.name, "list its operators", p.factory.custom_operators) for p in providers)
    return [*options.custom_domains, *(domain for domains in brought for domain in domains)]


def thread_pool_for(options: SessionOptions) -> ThreadPool:
    if not options.use_per_session_threads:
        if environment.pool is None:
            raise Fail("a session without threads of its own needs an environment with global thread pools")
        return environment.pool
    return ThreadPool(
        ThreadPoolSettings(
            options.intra_op_num_threads,
            options.is_on("session.intra_op.allow_spinning", default=True),
            options.is_on("session.set_denormal_as_zero"),
            options.config.get("session.intra_op_thread_affinities", ""),
            options.thread_hooks,
        )
    )


def reading_threads(options: SessionOptions) -> int:
    """How many may read the model's files. A caller who makes or places the threads gets no others."""
    is_placed = options.thread_hooks.create or options.config.get("session.intra_op_thread_affinities")
    if is_placed or not options.use_per_session_threads:
        return 1
    return options.intra_op_num_threads if options.intra_op_num_threads > 0 else len(os.sched_getaffinity(0))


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
