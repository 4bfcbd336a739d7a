"""These slots copy between tensors, and make the streams that order the copies."""

from __future__ import annotations

from pyort.abi.slots import Address, OrtApi, Owned, slot
from pyort.memory.streams import SyncStream
from pyort.memory.values import Value
from pyort.providers.factories import ProviderDevice
from pyort.runtime.copies import copy_tensors, create_stream
from pyort.runtime.environment import Environment
from pyort.runtime.run_options import RunOptions


@slot(OrtApi)
def CopyTensors(
    env: Environment, sources: tuple[Value, ...], destinations: tuple[Value, ...], stream: SyncStream | None
) -> None:
    copy_tensors(sources, destinations, stream)


@slot(OrtApi)
def CreateSyncStreamForEpDevice(device: ProviderDevice, options: dict[str, str] | None) -> Owned[SyncStream]:
    return create_stream(device, dict(options or {}))


@slot(OrtApi)
def SyncStream_GetHandle(stream: SyncStream) -> Address:
    return stream.handle


@slot(OrtApi)
def RunOptionsSetSyncStream(options: RunOptions, stream: SyncStream | None) -> None:
    options.stream = stream
