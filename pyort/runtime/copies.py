"""Moves tensors between the host and devices."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod

from pyort.base.errors import InvalidArgument, NotImplementedFeature
from pyort.memory.allocators import Allocator, default_allocator
from pyort.memory.streams import StreamSource, SyncStream
from pyort.memory.transfers import Transfers
from pyort.memory.values import Tensor, Value
from pyort.providers.factories import ProviderDevice, guarded
from pyort.runtime.environment import environment


def create_stream(device: ProviderDevice, options: Mapping[str, str]) -> SyncStream:
    """Asks the device's factory for a new queue of work on the device's default memory."""
    factory, memory = device.factory, device.default_memory
    if memory is None:
        raise InvalidArgument(f"{factory.name} has no device memory, so it has no streams")
    if not isinstance(factory, StreamSource):
        raise NotImplementedFeature(f"{factory.name} has no streams")
    return guarded(factory.name, "make a stream", factory.create_stream, memory.device, options)


def copy_tensors(sources: Sequence[Value], destinations: Sequence[Value], stream: SyncStream | None = None) -> None:
    """Copies pair by pair, once every pair is known to fit. With a stream, a device's copies may still be queued."""
    if not sources or len(sources) != len(destinations):
        raise InvalidArgument(
            f"a copy takes one or more sources and as many destinations, and got {len(sources)} and {len(destinations)}"
        )
    pairs = [_checked_pair(place, *pair) for place, pair in enumerate(zip(sources, destinations))]
    for source, destination in pairs:
        environment.transfers.copy(source, destination, stream)


def _checked_pair(place: int, source: Value, destination: Value) -> tuple[Tensor, Tensor]:
    """Returns the two values as tensors, or raises if the first can't be copied to the second."""
    if not isinstance(source, Tensor) or not isinstance(destination, Tensor):
        raise InvalidArgument(f"pair {place}: only tensors can be copied")
    if source.dtype != destination.dtype or prod(source.shape) != prod(destination.shape):
        raise InvalidArgument(f"pair {place}: can't copy {source} to {destination}")
    if not destination.storage.flags.writeable:
        raise InvalidArgument(f"pair {place}: the destination is read-only")
    return source, destination


def copy_now(source: Tensor, destination: Tensor, transfers: Transfers, stream: SyncStream | None = None) -> None:
    """Copies after the stream's earlier work, and waits for the copy."""
    transfers.copy(source, destination, stream)
    if stream is not None:
        stream.synchronize()


def copy_into(allocator: Allocator, tensor: Tensor, transfers: Transfers, stream: SyncStream | None = None) -> Tensor:
    """Returns a finished copy of the tensor in new memory from the allocator."""
    copy = Tensor.allocate(allocator, tensor.shape, tensor.dtype)
    copy_now(tensor, copy, transfers, stream)
    return copy


def on_host(tensor: Tensor) -> Tensor:
    """Returns the tensor itself if the CPU can read it, or else a copy."""
    if tensor.info.device.is_cpu_accessible:
        return tensor
    return copy_into(default_allocator, tensor, environment.transfers)
