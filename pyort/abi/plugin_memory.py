"""Shows a plugin's allocators, data transfer and streams to the core. Each keeps its `owner` alive."""

from __future__ import annotations

from pyort.abi import foreign, handles
from pyort.abi.allocators import ForeignAllocator
from pyort.abi.foreign import Struct
from pyort.base.errors import InvalidArgument
from pyort.memory.devices import ARENA_ALLOCATOR, Device
from pyort.memory.streams import SyncStream
from pyort.memory.transfers import DataTransfer
from pyort.memory.values import Tensor

_devices: dict[Device, Device] = {}


def device_handle(device: Device) -> int:
    """Returns an `OrtMemoryDevice`, which is the same for equal devices and never ends."""
    return handles.kinds["OrtMemoryDevice"].lend(handles.PROCESS, _devices.setdefault(device, device))


def plugin_allocator(address: int, factory: Struct, *owners: object) -> ForeignAllocator:
    """Wraps an allocator that a plugin has made, and gives it back to the factory when the wrapper is gone."""
    allocator = ForeignAllocator(address)
    foreign.on_release(allocator, lambda *_: factory.call_or(None, "ReleaseAllocator", address), *owners)
    if allocator.info.allocator_type == ARENA_ALLOCATOR:
        raise InvalidArgument("a plugin's allocator must be an OrtDeviceAllocator, even if it is an arena inside")
    return allocator


class PluginStream(SyncStream):
    def __init__(self, address: int, device: Device, owner: object) -> None:
        self.struct = Struct("OrtSyncStreamImpl", address)
        self.device = device
        self.sync_id = 0  # This counts the notifications that were activated.
        foreign.release_with(self, self.struct, owner)
        self.handle = self.struct.call_or(0, "GetHandle")

    def synchronize(self) -> None:
        """Waits on the host for a notification, if the plugin makes those, and then flushes the stream."""
        address = self.struct.get("CreateNotification")
        if address:
            notification = Struct("OrtSyncNotificationImpl", address)
            try:
                notification.do("Activate")
                self.sync_id += 1
                notification.do("WaitOnHost")
            finally:
                notification.call_or(None, "Release")
        self.struct.do_if_present("Flush")

    def on_run_end(self) -> None:
        self.struct.do_if_present("Flush")
        self.struct.do_if_present("OnSessionRunEnd")


class PluginTransfer(DataTransfer):
    def __init__(self, address: int, owner: object) -> None:
        self._struct = Struct("OrtDataTransferImpl", address)
        foreign.release_with(self, self._struct, owner)

    def can_copy(self, source: Device, destination: Device) -> bool:
        return self._struct.call("CanCopy", device_handle(source), device_handle(destination))

    def copy(self, source: Tensor, destination: Tensor, stream: SyncStream | None = None) -> None:
        with handles.Scope() as scope:
            ends = (foreign.words([scope.lend("OrtValue", tensor)]) for tensor in (source, destination))
            streams = foreign.words([scope.lend("OrtSyncStream", stream)]) if isinstance(stream, PluginStream) else 0
            self._struct.do("CopyTensors", *ends, streams, 1)
