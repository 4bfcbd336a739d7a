"""`OrtInteropApi` imports memory and semaphores of graphics APIs.

A plugin does the work, and owns the handles' structs.
"""

from __future__ import annotations

from typing import NamedTuple

from pyort.abi import foreign, handles
from pyort.abi.foreign import Struct
from pyort.abi.plugin_factory import PluginFactory, ep_device_handle
from pyort.abi.slots import Address, Handle, OrtInteropApi, Owned, Pointer, slot
from pyort.base.addresses import address_of_pointer
from pyort.base.errors import InvalidArgument, NotImplementedFeature
from pyort.memory.streams import SyncStream
from pyort.providers.factories import ProviderDevice


class Importer:
    """A plugin's `OrtExternalResourceImporterImpl`."""

    def __init__(self, address: int, device: ProviderDevice) -> None:
        self.struct = Struct("OrtExternalResourceImporterImpl", address)
        foreign.release_with(self, self.struct, device)

    def needing(self, function: str) -> Struct:
        """Returns the struct, or raises if it lacks this function."""
        if not self.struct.member(function):
            raise NotImplementedFeature(f"the plugin's importer has no {function}")
        return self.struct


class _Imported(NamedTuple):
    kind: str
    importer: Importer


_imported: dict[int, _Imported] = {}  # This holds the live handles by address.


def _import(importer: Importer, kind: str, description: Pointer) -> Address:
    """Has the plugin import a resource of the kind "Memory" or "Semaphore", and records its handle."""
    address = importer.needing(f"Import{kind}").get(f"Import{kind}", description)
    _imported[address] = _Imported(kind, importer)
    return address


def _live(handle: Pointer, kind: str) -> int:
    """Returns the handle's address, or raises unless it is a live one of this kind."""
    address = address_of_pointer(handle)
    if address not in _imported or _imported[address].kind != kind:
        raise InvalidArgument(f"the handle is not a live OrtExternal{kind}Handle")
    return address


def _release(handle: Pointer, kind: str) -> None:
    importer = _imported.pop(_live(handle, kind)).importer
    if handle.Release:
        foreign.call(handle.Release, handle)
    else:
        importer.struct.call_or(None, f"Release{kind}", handle)


@slot(OrtInteropApi)
def CreateExternalResourceImporterForDevice(device: ProviderDevice) -> Owned[Importer | None]:
    if not isinstance(device.factory, PluginFactory):
        return None
    address = device.factory.struct.get("CreateExternalResourceImporterForDevice", ep_device_handle(device))
    return Importer(address, device) if address else None


@slot(OrtInteropApi)
def CanImportMemory(importer: Importer, handle_type: int) -> bool:
    return importer.struct.call_or(False, "CanImportMemory", handle_type)


@slot(OrtInteropApi)
def ImportMemory(importer: Importer, description: Pointer) -> Address:
    return _import(importer, "Memory", description)


@slot(OrtInteropApi)
def ReleaseExternalMemoryHandle(handle: Pointer) -> None:
    _release(handle, "Memory")


@slot(OrtInteropApi)
def CreateTensorFromMemory(importer: Importer, memory: Pointer, description: Pointer) -> Handle:
    return importer.needing("CreateTensorFromMemory").get(
        "CreateTensorFromMemory", _live(memory, "Memory"), description
    )


@slot(OrtInteropApi)
def CanImportSemaphore(importer: Importer, semaphore_type: int) -> bool:
    return importer.struct.call_or(False, "CanImportSemaphore", semaphore_type)


@slot(OrtInteropApi)
def ImportSemaphore(importer: Importer, description: Pointer) -> Address:
    return _import(importer, "Semaphore", description)


@slot(OrtInteropApi)
def ReleaseExternalSemaphoreHandle(handle: Pointer) -> None:
    _release(handle, "Semaphore")


def _on_stream(importer: Importer, function: str, semaphore: Pointer, stream: SyncStream, value: int) -> None:
    """Has the plugin wait for or signal a semaphore on a stream."""
    with handles.Scope() as scope:
        importer.needing(function).do(
            function, _live(semaphore, "Semaphore"), scope.lend("OrtSyncStream", stream), value
        )


@slot(OrtInteropApi)
def WaitSemaphore(importer: Importer, semaphore: Pointer, stream: SyncStream, value: int) -> None:
    _on_stream(importer, "WaitSemaphore", semaphore, stream, value)


@slot(OrtInteropApi)
def SignalSemaphore(importer: Importer, semaphore: Pointer, stream: SyncStream, value: int) -> None:
    _on_stream(importer, "SignalSemaphore", semaphore, stream, value)


def _tell_factory(device: ProviderDevice, function: str, *arguments: Pointer) -> None:
    """Calls a graphics function of the device's factory, or raises if it has none."""
    if not (isinstance(device.factory, PluginFactory) and device.factory.struct.member(function)):
        raise NotImplementedFeature(f"{device.factory.name} does not support graphics interop")
    device.factory.struct.do(function, ep_device_handle(device), *arguments)


@slot(OrtInteropApi)
def InitGraphicsInteropForEpDevice(device: ProviderDevice, config: Pointer) -> None:
    _tell_factory(device, "InitGraphicsInterop", config)


@slot(OrtInteropApi)
def DeinitGraphicsInteropForEpDevice(device: ProviderDevice) -> None:
    _tell_factory(device, "DeinitGraphicsInterop")
