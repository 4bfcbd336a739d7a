"""Gives Python the environment's allocators, the settings of their arenas, and the tracing of addresses."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from operator import index
from typing import NamedTuple

from pyort.api.devices import OrtEpDevice, OrtMemoryInfo, core_info
from pyort.api.enums import OrtAllocatorType, OrtDeviceMemoryType
from pyort.api.errors import runtime_errors
from pyort.api.providers import option_texts
from pyort.base.errors import Fail
from pyort.memory import allocators
from pyort.memory.devices import MemoryInfo
from pyort.memory.regions import ArenaConfig, arena_config
from pyort.memory.shared_weights import SharedWeights
from pyort.providers.cpu import CPU_PROVIDER
from pyort.runtime.environment import environment


class OrtArenaCfg:
    """The settings of an arena.

    It takes a dict of them, or the first four in this order. A setting of -1 has its default.
    """

    __slots__ = ArenaConfig._fields

    max_mem: int
    arena_extend_strategy: int
    initial_chunk_size_bytes: int
    max_dead_bytes_per_chunk: int
    initial_growth_chunk_size_bytes: int
    max_power_of_two_extend_bytes: int

    def __init__(self, *settings: int | Mapping[str, int]) -> None:
        match settings:
            case [Mapping() as named]:
                given = dict(named)
            case [_, _, _, _]:
                given = dict(zip(ArenaConfig._fields, settings))
            case _:
                raise TypeError(f"OrtArenaCfg takes a dict, or four numbers: {', '.join(ArenaConfig._fields[:4])}")
        with runtime_errors():
            arena_config({key: index(value) for key, value in given.items()})
        for key in ArenaConfig._fields:
            setattr(self, key, given.get(key, 0 if key == "max_mem" else -1))

    def _config(self) -> ArenaConfig:
        return arena_config({key: index(getattr(self, key)) for key in ArenaConfig._fields})


class OrtAllocator:
    """The object behind C's `OrtAllocator*`. Get one from a session or from the environment, and keep it while its
    blocks are in use."""

    def __init__(self, allocator: allocators.Allocator) -> None:
        self._allocator = allocator

    @property
    def memory_info(self) -> OrtMemoryInfo:
        return OrtMemoryInfo._wrap(self._allocator.info)

    @runtime_errors()
    def alloc(self, size: int, /) -> int:
        """Returns the address of `size` new bytes, or 0 for size 0."""
        return self._allocator.allocate(index(size))

    @runtime_errors()
    def reserve(self, size: int, /) -> int:
        """Works like `alloc`, for a block that an arena should not pool."""
        return self._allocator.reserve(index(size))

    @runtime_errors()
    def free(self, address: int, /) -> None:
        self._allocator.free(index(address))

    @runtime_errors()
    def shrink(self) -> None:
        """Gives the memory that an arena keeps for later back to the system."""
        self._allocator.shrink()

    @runtime_errors()
    def statistics(self) -> dict[str, int]:
        """Returns the figures of `AllocatorGetStats`."""
        return self._allocator.statistics()


class PrepackedWeightsContainer:
    """Sessions that get it as their `prepacked_weights_container` keep one copy of the weights they have in common."""

    def __init__(self) -> None:
        self._weights = SharedWeights()

    def statistics(self) -> dict[str, int]:
        """Returns the statistics of the allocator that holds the weights."""
        return self._weights.allocator.statistics()


class Allocation(NamedTuple):
    """A live block, and where in it an address lies."""

    memory_info: OrtMemoryInfo
    address: int
    size: int
    offset: int


def find_allocation(address: int, /) -> Allocation | None:
    """Traces an address to the block of one of pyort's allocators, or of a registered one, that it lies in."""
    found = allocators.find_allocation(index(address))
    return found and Allocation(OrtMemoryInfo._wrap(found.info), *found[1:])


def create_and_register_allocator(mem_info: OrtMemoryInfo, arena_cfg: OrtArenaCfg | None = None) -> None:
    """Registers a CPU allocator with the environment.

    Sessions use the allocator if their `session.use_env_allocators` is "1".
    """
    create_and_register_allocator_v2(CPU_PROVIDER, mem_info, {}, arena_cfg)


@runtime_errors()
def create_and_register_allocator_v2(
    provider_type: str,
    mem_info: OrtMemoryInfo,
    provider_options: Mapping[str, str] | None = None,
    arena_cfg: OrtArenaCfg | None = None,
) -> None:
    """Works like `create_and_register_allocator`, for the memory of the CPU or of CUDA."""
    if not (arena_cfg is None or isinstance(arena_cfg, OrtArenaCfg)):
        raise TypeError(f"arena_cfg must be an OrtArenaCfg or None, not {type(arena_cfg).__name__}")
    config = arena_cfg._config() if arena_cfg else None
    environment.create_and_register_allocator(
        provider_type, core_info(mem_info), config, option_texts(provider_options)
    )


class _CallersAllocator(allocators.Allocator):
    """An allocator that calls two Python functions."""

    def __init__(self, info: MemoryInfo, alloc: Callable[[int], int | None], free: Callable[[int], object]) -> None:
        super().__init__(info)
        self._alloc = alloc
        self._free = free

    def allocate(self, size: int) -> int:
        address = index(self._alloc(size) or 0) if size else 0
        if size and not address:
            raise Fail(f"out of memory: the caller's allocator gave no address for {size} bytes")
        return address

    def free(self, address: int) -> None:
        if address:
            self._free(address)


@runtime_errors()
def register_allocator(
    mem_info: OrtMemoryInfo, alloc: Callable[[int], int | None], free: Callable[[int], object]
) -> None:
    """Registers your own allocator: `alloc(size)` gives an address, and `free(address)` takes it back."""
    if not (callable(alloc) and callable(free)):
        raise TypeError("alloc and free must be functions")
    environment.register_allocator(_CallersAllocator(core_info(mem_info), alloc, free))


@runtime_errors()
def unregister_allocator(mem_info: OrtMemoryInfo) -> None:
    """Removes the environment's allocator for this memory. Sessions and values that use the allocator keep it."""
    environment.allocators.unregister(core_info(mem_info))


def get_shared_allocator(mem_info: OrtMemoryInfo) -> OrtAllocator | None:
    """Returns a provider's allocator for this memory, or your own, or the default one of the CPU."""
    allocator = environment.allocators.offered_for(core_info(mem_info))
    return OrtAllocator(allocator) if allocator else None


@runtime_errors()
def create_shared_allocator(
    ep_device: OrtEpDevice,
    mem_type: OrtDeviceMemoryType,
    allocator_type: OrtAllocatorType = OrtAllocatorType.ORT_DEVICE_ALLOCATOR,
    options: Mapping[str, str] | None = None,
) -> OrtAllocator:
    """Replaces the shared allocator of a provider's memory."""
    texts = option_texts(options)
    return OrtAllocator(environment.create_shared_allocator(ep_device._device, mem_type, allocator_type, texts))


@runtime_errors()
def release_shared_allocator(ep_device: OrtEpDevice, mem_type: OrtDeviceMemoryType) -> None:
    environment.release_shared_allocator(ep_device._device, mem_type)
