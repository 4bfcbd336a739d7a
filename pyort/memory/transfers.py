"""Copies between tensors, wherever they live."""

from __future__ import annotations

from math import prod

from pyort.base.errors import InvalidArgument, NotImplementedFeature
from pyort.memory.devices import Device
from pyort.memory.element_types import STRING, name_of
from pyort.memory.streams import SyncStream
from pyort.memory.values import Tensor


class DataTransfer:
    """Moves bytes to, from or within a device that the CPU can't reach."""

    def can_copy(self, source: Device, destination: Device) -> bool:
        raise NotImplementedError

    def copy(self, source: Tensor, destination: Tensor, stream: SyncStream | None = None) -> None:
        """Copies the bytes of one tensor into another.

        The tensors have the same type and the same number of elements, which is not 0.
        """
        raise NotImplementedError


class Transfers:
    """Picks the first data transfer that accepts two devices. Those of `parent` come after this one's own."""

    def __init__(self, parent: Transfers | None = None) -> None:
        self._parent = parent
        self._registered: tuple[DataTransfer, ...] = ()

    def register(self, transfer: DataTransfer) -> None:
        if transfer not in self._registered:
            self._registered += (transfer,)

    def unregister(self, transfer: DataTransfer) -> None:
        self._registered = tuple(other for other in self._registered if other is not transfer)

    def find(self, source: Device, destination: Device) -> DataTransfer | None:
        for transfer in self._registered:
            if transfer.can_copy(source, destination):
                return transfer
        return self._parent.find(source, destination) if self._parent else None

    def copy(self, source: Tensor, destination: Tensor, stream: SyncStream | None = None) -> None:
        """Copies a tensor into another of the same type.

        The shapes may differ, as long as they have as many elements.
        """
        if source.dtype != destination.dtype or prod(source.shape) != prod(destination.shape):
            raise InvalidArgument(
                f"can't copy a tensor({name_of(source.dtype)}) of shape {list(source.shape)} "
                f"to a tensor({name_of(destination.dtype)}) of shape {list(destination.shape)}: "
                f"they must have the same {'size' if source.dtype == destination.dtype else 'data type'}"
            )
        if not destination.storage.flags.writeable:
            raise InvalidArgument("the destination of the copy is read-only")
        devices = source.info.device, destination.info.device
        on_host = all(device.is_cpu_accessible for device in devices)
        # A stream orders the copy after the device's earlier work, which only its own transfer can do.
        transfer = None if source.dtype == STRING or (on_host and stream is None) else self.find(*devices)
        if transfer is not None:
            if source.size_in_bytes:
                transfer.copy(source, destination, stream)
        elif on_host:
            destination.storage[...] = source.storage.reshape(destination.storage.shape)
        else:
            raise NotImplementedFeature(
                f"no data transfer is registered that copies a tensor({name_of(source.dtype)}) "
                f"from {source.info.name} memory to {destination.info.name} memory"
            )
