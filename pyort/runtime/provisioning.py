"""Sets up what a session runs on: its providers, its thread pool, and the allocators for each device."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from pyort.base.errors import Fail, InvalidArgument, Thrown
from pyort.base.faults import Faults
from pyort.base.logging import Logger
from pyort.graph.ir import Metadata
from pyort.kernels.threads import ThreadPool, ThreadPoolSettings
from pyort.memory.allocator_tables import SessionAllocators
from pyort.memory.allocators import Allocator, CpuAllocator
from pyort.memory.arena import Arena, pooled_if_asked
from pyort.memory.devices import ARENA_ALLOCATOR, CPU, CPU_MEMORY, DEVICE_ALLOCATOR, GPU, HOST, Device, MemoryInfo
from pyort.memory.transfers import Transfers
from pyort.plan.target import Target
from pyort.providers.active import ActiveProvider
from pyort.providers.cpu import CPU_PROVIDER, CpuProvider
from pyort.providers.factories import guarded
from pyort.runtime.environment import environment, factory_allocator
from pyort.runtime.options import (
    BFLOAT16_KEY,
    ENABLE_EXTENDED,
    NATIVE_KERNELS_KEY,
    PAIRED_PRODUCTS_KEY,
    WINOGRAD_KEY,
    SessionOptions,
)

SHRINK_KEY = "memory.enable_memory_arena_shrinkage"
_SHRINKABLE_TYPES = {"cpu": CPU, "gpu": GPU}


class Provisions(NamedTuple):
    """What a session runs on. It depends on the options, and not on the model's graph."""

    logger: Logger
    providers: list[ActiveProvider]  # They come before the CPU's, in the order of their priority.
    cpu: CpuProvider
    allocator: Allocator  # This is the one in `allocators` for the CPU's ordinary memory.
    allocators: SessionAllocators
    transfers: Transfers

    def set_dynamic_options(self, options: Mapping[str, str]) -> None:
        """Tells every provider of options that change while the session lives."""
        for active in self.providers:
            active.call("take its options", "set_dynamic_options", options)

    def synchronize(self) -> None:
        """Waits until the device of every provider has finished its work."""
        for active in self.providers:
            active.call("wait for its device", "synchronize")


def provision(options: SessionOptions, about: Metadata, logger: Logger) -> Provisions:
    """Starts the providers that the options ask for, and gathers their memory. A selection policy may read `about`."""
    providers = start_providers(options, about, logger)
    allocators = gather_allocators(providers, options)
    allocator = allocators.require(HOST)
    transfers = Transfers(environment.transfers)
    for provider in providers:  # The session keeps these transfers, even if their factories are unregistered.
        if provider.devices[0].transfer:
            transfers.register(provider.devices[0].transfer)
    cpu = CpuProvider(
        allocator,
        thread_pool_for(options),
        fuse=options.graph_optimization_level >= ENABLE_EXTENDED,
        prepack=not options.is_on("session.disable_prepacking"),
        native=options.is_on(NATIVE_KERNELS_KEY, default=True),
    )
    cpu.target.faults = Faults(logger)
    _choose_arithmetic(cpu.target, options, logger)
    return Provisions(logger, providers, cpu, allocator, allocators, transfers)


def _choose_arithmetic(target: Target, options: SessionOptions, logger: Logger) -> None:
    """Tells the target which of the faster ways to multiply the options allow."""
    target.winograd &= options.is_on(WINOGRAD_KEY, default=True)
    target.pairs_products = options.is_on(PAIRED_PRODUCTS_KEY, default=target.pairs_products)
    if options.use_deterministic_compute:
        # Both shortcuts mix a row with its neighbours, or depend on their number.
        target.batch_invariant, target.winograd, target.pairs_products = True, False, False
    rounding = options.config.get(BFLOAT16_KEY, "0")
    if rounding not in ("0", "1", "always"):
        raise InvalidArgument(f"expected 0, 1 or always as {BFLOAT16_KEY}, got {rounding!r}")
    target.rounds_products = rounding == "always" or (rounding == "1" and target.kernels.has_bfloat16)
    if rounding == "1" and not target.rounds_products:
        logger.warning(f"{BFLOAT16_KEY} has no effect, since the kernels in use have no bfloat16 arithmetic")


def start_providers(options: SessionOptions, about: Metadata, logger: Logger) -> list[ActiveProvider]:
    """Starts the providers that come before the CPU's, which leaves nothing to any that come after it.

    The default providers, and those that a selection policy chooses, are added to `options.providers`.
    """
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
    """Returns the domains of custom operators: first the caller's, then those that the providers bring."""
    brought = (guarded(p.name, "list its operators", p.factory.custom_operators) for p in providers)
    return [*options.custom_domains, *(domain for domains in brought for domain in domains)]


def thread_pool_for(options: SessionOptions) -> ThreadPool:
    """Makes the session's own thread pool, or returns the environment's if the options ask for that."""
    if not options.use_per_session_threads:
        if environment.thread_pool is None:
            raise Fail(
                "a session without threads of its own needs an environment with global thread pools, "
                "from CreateEnvWithGlobalThreadPools or set_global_thread_pool_sizes"
            ).known_as(Thrown)
        return environment.thread_pool
    settings = ThreadPoolSettings(
        options.intra_op_num_threads,
        options.is_on("session.intra_op.allow_spinning", default=True),
        options.is_on("session.set_denormal_as_zero"),
        options.config.get("session.intra_op_thread_affinities", ""),
        options.thread_hooks,
    )
    try:
        return ThreadPool(settings)
    except InvalidArgument as error:
        raise error.known_as(Thrown) from None


def reading_threads(options: SessionOptions) -> int:
    """Says how many threads may read the model's files. A caller who makes or places threads gets no others."""
    is_placed = options.thread_hooks.create or options.config.get("session.intra_op_thread_affinities")
    if is_placed or not options.use_per_session_threads:
        return 1
    return options.intra_op_num_threads if options.intra_op_num_threads > 0 else len(os.sched_getaffinity(0))


def gather_allocators(providers: list[ActiveProvider], options: SessionOptions) -> SessionAllocators:
    """Chooses an allocator for each device.

    The earliest provider wins a device, and the environment, if it is asked, wins over all.
    """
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
    for provider in providers:  # A provider may wish for an alignment without bringing an allocator for it.
        for device in (provider.device, provider.host_input_device):
            if device._replace(alignment=0) == Device() and not allocators.find(device):
                allocators.add(CpuAllocator(MemoryInfo(_aligned_name(device.alignment), device)))
    return allocators


def _aligned_name(alignment: int) -> str:
    """Names CPU memory of this alignment, as ONNX Runtime does where it has a name for it."""
    return "CpuAligned4K" if alignment == 4096 else f"CpuAligned{alignment}"


def _provider_allocator(provider: ActiveProvider, info: MemoryInfo) -> Allocator:
    """Returns the provider's own allocator for this memory, or else one from its factory."""
    own = guarded(provider.name, f"make an allocator for {info.name}", provider.provider.create_allocator, info)
    return pooled_if_asked(own) if own else factory_allocator(provider.factory, info, provider.options)


def arenas_of(allocators: SessionAllocators) -> list[Arena]:
    return [allocator for allocator in allocators.ordinary.values() if isinstance(allocator, Arena)]


def arenas_to_shrink(allocators: SessionAllocators, devices: str) -> list[Arena]:
    """Finds the arenas of `devices`, a list such as "cpu:0;gpu:1". The id may be left out if it is 0."""
    chosen = []
    for entry in filter(None, devices.split(";")):
        kind, _, number = entry.partition(":")
        if kind not in _SHRINKABLE_TYPES or (number and not (number.isascii() and number.isdigit())):
            raise InvalidArgument(f"{SHRINK_KEY} lists devices as in 'cpu:0;gpu:0', and one entry is {entry!r}")
        wanted = (_SHRINKABLE_TYPES[kind], int(number or 0))
        found = [a for a in arenas_of(allocators) if (a.info.device.type, a.info.device.id) == wanted]
        if not found:
            raise InvalidArgument(f"Did not find an arena based allocator for {entry!r}, which {SHRINK_KEY} lists")
        chosen += found
    return chosen
