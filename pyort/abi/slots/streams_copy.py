"""Copies between tensors, and the streams that order them."""

from __future__ import annotations

from pyort.abi.slots import Address, OrtApi, slot
from pyort.memory.streams import SyncStream
from pyort.memory.values import Value
from pyort.runtime.copies import copy_tensors
from pyort.runtime.environment import Environment
from pyort.runtime.run_options import RunOptions


@slot(OrtApi)
def CopyTensors(
    env: Environment, sources: tuple[Value, ...], destinations: tuple[Value, ...], stream: SyncStream | None
) -> None:
    copy_tensors(sources, destinations, stream)


@slot(OrtApi)
def SyncStream_GetHandle(stream: SyncStream) -> Address:
    return stream.handle


@slot(OrtApi)
def RunOptionsSetSyncStream(options: RunOptions, stream: SyncStream | None) -> None:
    options.stream = stream
