"""These slots serve the environment's allocators and arenas, shared weights, and the places of inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence

from pyort.abi import handles
from pyort.abi.allocators import ForeignAllocator
from pyort.abi.slots import Address, Handle, OrtApi, Owned, Pointer, slot
from pyort.abi.slots.env import references
from pyort.abi.slots.session import CreateSession, CreateSessionFromArray
from pyort.base.errors import InvalidArgument
from pyort.memory.allocators import Allocator, GuestAllocator, default_allocator
from pyort.memory.devices import MemoryInfo
from pyort.memory.regions import ArenaConfig, arena_config
from pyort.memory.shared_weights import SharedWeights
from pyort.providers.cpu import CPU_PROVIDER
from pyort.providers.factories import ProviderDevice
from pyort.runtime.environment import Environment
from pyort.runtime.options import SessionOptions
from pyort.runtime.session import Session

_UNSET = (1 << 64) - 1  # This is -1 as a size_t.
_allocators = handles.kinds["OrtAllocator"]


def _config(settings: dict[str, int]) -> ArenaConfig:
    return arena_config({key: -1 if value == _UNSET else value for key, value in settings.items()})


@slot(OrtApi)
def CreateArenaCfg(max_mem: int, strategy: int, initial_chunk_size: int, max_dead_bytes: int) -> Owned[ArenaConfig]:
    return _config(dict(zip(ArenaConfig._fields, (max_mem, strategy, initial_chunk_size, max_dead_bytes))))


@slot(OrtApi)
def CreateArenaCfgV2(keys: tuple[str, ...], values: tuple[int, ...]) -> Owned[ArenaConfig]:
    return _config(dict(zip(keys, values)))


@slot(OrtApi)
def CreateAndRegisterAllocator(env: Environment, info: MemoryInfo, config: ArenaConfig | None) -> None:
    CreateAndRegisterAllocatorV2(env, CPU_PROVIDER, info, config, (), ())


@slot(OrtApi)
def CreateAndRegisterAllocatorV2(
    env: Environment,
    provider: str,
    info: MemoryInfo,
    config: ArenaConfig | None,
    keys: tuple[str, ...],
    values: tuple[str, ...],
) -> None:
    references.registered(env.create_and_register_allocator(provider, info, config, dict(zip(keys, values))))


@slot(OrtApi)
def RegisterAllocator(env: Environment, allocator: Allocator) -> None:
    if isinstance(allocator, ForeignAllocator):  # Most are built on malloc, which aligns less than kernels need.
        allocator = GuestAllocator(allocator, pads=True)
    references.registered(env.register_allocator(allocator))


@slot(OrtApi)
def UnregisterAllocator(env: Environment, info: MemoryInfo) -> None:
    env.allocators.unregister(info)


def _lend(env: Handle, allocator: Allocator | None) -> Handle:
    """Returns the handle for a shared allocator.

    A caller gets its own struct back. Ours are lent by the environment.
    """
    if allocator is None:
        return Handle(0)
    if isinstance(allocator, GuestAllocator) and isinstance(allocator.guest, ForeignAllocator):
        return Handle(allocator.guest.address)
    return Handle(_allocators.lend(handles.PROCESS if allocator is default_allocator else env, allocator))


def _environment(handle: Handle, slot_name: str) -> Environment:
    return handles.kinds["OrtEnv"].resolve(handle, f"{slot_name}: `env`")


@slot(OrtApi)
def GetSharedAllocator(env: Handle, info: MemoryInfo) -> Handle:
    return _lend(env, _environment(env, "GetSharedAllocator").allocators.offered_for(info))


@slot(OrtApi)
def CreateSharedAllocator(
    env: Handle, device: ProviderDevice, memory_type: int, allocator_type: int, options: dict[str, str] | None
) -> Handle:
    environment = _environment(env, "CreateSharedAllocator")
    return _lend(env, environment.create_shared_allocator(device, memory_type, allocator_type, options or {}))


@slot(OrtApi)
def ReleaseSharedAllocator(env: Handle, device: ProviderDevice, memory_type: int) -> None:
    released = _environment(env, "ReleaseSharedAllocator").release_shared_allocator(device, memory_type)
    if released is not None:
        _allocators.recall(env, released)


def _session(handle: Handle, slot_name: str) -> Session:
    return handles.kinds["OrtSession"].resolve(handle, f"{slot_name}: `session`")


def _fill(array: Pointer, length: int, kind: str, owner: int, targets: Sequence[object]) -> None:
    """Fills a caller's array with handles that end with `owner`. Spare entries become NULL."""
    if length < len(targets):
        raise InvalidArgument(f"the array needs room for {len(targets)} entries, and has room for {length}")
    lent = [0 if target is None else handles.kinds[kind].lend(owner, target) for target in targets]
    array[0:length] = lent + [0] * (length - len(lent))


@slot(OrtApi)
def SessionGetMemoryInfoForInputs(session: Handle, infos: Pointer, length: int) -> None:
    locations = _session(session, "SessionGetMemoryInfoForInputs").input_locations()
    _fill(infos, length, "OrtMemoryInfo", session, [info for info, _ in locations])


@slot(OrtApi)
def SessionGetMemoryInfoForOutputs(session: Handle, infos: Pointer, length: int) -> None:
    locations = _session(session, "SessionGetMemoryInfoForOutputs").output_locations()
    _fill(infos, length, "OrtMemoryInfo", session, [info for info, _ in locations])


@slot(OrtApi)
def SessionGetEpDeviceForInputs(session: Session, devices: Pointer, length: int) -> None:
    found = [device for _, device in session.input_locations()]
    _fill(devices, length, "OrtEpDevice", handles.PROCESS, found)


@slot(OrtApi)
def SessionGetEpDeviceForOutputs(session: Session, devices: Pointer, length: int) -> None:
    found = [device for _, device in session.output_locations()]
    _fill(devices, length, "OrtEpDevice", handles.PROCESS, found)


@slot(OrtApi)
def CreatePrepackedWeightsContainer() -> Owned[SharedWeights]:
    return SharedWeights()


def _sharing(options: SessionOptions | None, container: SharedWeights) -> SessionOptions:
    """Returns a copy of the options that keeps its weights in the container."""
    options = options.copy() if options else SessionOptions()
    options.shared_weights = container
    return options


@slot(OrtApi)
def CreateSessionWithPrepackedWeightsContainer(
    env: Environment, path: str, options: SessionOptions | None, container: SharedWeights
) -> Owned[Session]:
    return CreateSession(env, path, _sharing(options, container))


@slot(OrtApi)
def CreateSessionFromArrayWithPrepackedWeightsContainer(
    env: Environment, model: Address, size: int, options: SessionOptions | None, container: SharedWeights
) -> Owned[Session]:
    return CreateSessionFromArray(env, model, size, _sharing(options, container))


@slot(OrtApi)
def SessionReleaseCapturedGraph(session: Session, graph_id: int) -> None:
    session.executor.release_captured_graph(graph_id)
