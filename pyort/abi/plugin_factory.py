"""Loads a plugin library and wraps its `OrtEpFactory`s.

A factory is released when nothing that came from it is left.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

from pyort.abi import foreign, handles, library
from pyort.abi.foreign import Struct
from pyort.abi.library import ffi, raise_for_status
from pyort.abi.native_factory import NativeFactory
from pyort.abi.plugin_memory import PluginStream, PluginTransfer, device_handle, plugin_allocator
from pyort.abi.plugin_provider import PluginProvider
from pyort.base.errors import Fail, NotImplementedFeature
from pyort.base.logging import Logger
from pyort.memory.allocators import Allocator
from pyort.memory.devices import Device, MemoryInfo
from pyort.memory.streams import StreamSource, SyncStream
from pyort.memory.transfers import DataTransfer
from pyort.providers.factories import Hardware, Incompatibility, ProviderDevice, ProviderFactory
from pyort.providers.hardware import all_hardware
from pyort.providers.interface import Provider
from pyort.runtime.environment import environment

MAX_FACTORIES, MAX_DEVICES = 8, 16
VIRTUAL_SUFFIX, VIRTUAL_KEY = ".virtual", "allow_virtual_devices"

factories_by_address: WeakValueDictionary[int, PluginFactory] = WeakValueDictionary()


def hardware_handle(hardware: Hardware) -> int:
    return handles.kinds["OrtHardwareDevice"].lend(handles.PROCESS, hardware)


def ep_device_handle(device: ProviderDevice) -> int:
    return handles.kinds["OrtEpDevice"].lend(handles.PROCESS, device)


class PluginFactory(ProviderFactory, StreamSource):
    """A plugin's `OrtEpFactory`, as a factory of the core."""

    def __init__(self, address: int, release: Any, path: str) -> None:
        self._native = NativeFactory(address, release)
        self._path = path
        self.struct, self.name = self._native.struct, self._native.name
        self.vendor = foreign.text_of(self.struct.call("GetVendor"))
        factories_by_address[address] = self

    def devices(self) -> list[ProviderDevice]:
        hardware, kind = all_hardware(), handles.kinds["OrtEpDevice"]
        found, known = foreign.words([0] * MAX_DEVICES), foreign.words(map(hardware_handle, hardware))
        count = self.struct.get("GetSupportedDevices", known, len(hardware), found, MAX_DEVICES)
        devices = []
        for handle in filter(None, found[0 : min(count, MAX_DEVICES)]):
            devices.append(device := kind.resolve(handle, "a device from GetSupportedDevices"))
            kind.adopt(handles.PROCESS, handle)
            device.metadata["library_path"] = self._path
            if version := foreign.text_of(self.struct.call_or(None, "GetVersion")):
                device.metadata["version"] = version
        return devices

    def on_unregistered(self, devices: Sequence[ProviderDevice]) -> None:
        for device in devices:
            handles.kinds["OrtEpDevice"].recall(handles.PROCESS, device)

    def create_for_session(self, devices: Sequence[ProviderDevice], session_options: Any, logger: Logger) -> Provider:
        options = session_options.copy()
        options.add_provider_defaults(self.name, devices[0].options)
        options.providers, options.initializers, options.external_files = (), {}, {}
        scope = handles.Scope()
        hardware = foreign.words(hardware_handle(device.hardware) for device in devices)
        metadata = foreign.words(scope.lend("OrtKeyValuePairs", device.metadata) for device in devices)
        lent = scope.lend("OrtSessionOptions", options), scope.lend("OrtLogger", logger)
        try:
            ep = Struct("OrtEp", self.struct.get("CreateEp", hardware, metadata, len(devices), *lent))
        except BaseException:
            scope.close()
            raise
        return PluginProvider(ep, self._native, devices[0], options, logger, scope)

    def create_allocator(self, info: MemoryInfo, options: Mapping[str, str]) -> Allocator:
        with handles.Scope() as scope:
            settings = scope.lend("OrtKeyValuePairs", dict(options)) if options else 0
            address = self.struct.get("CreateAllocator", self._native.info_handle(info), settings)
        return plugin_allocator(address, self.struct, self) if address else super().create_allocator(info, options)

    def create_transfer(self) -> DataTransfer | None:
        address = self.struct.get("CreateDataTransfer")
        return PluginTransfer(address, self) if address else None

    def create_stream(self, device: Device, options: Mapping[str, str]) -> SyncStream:
        with handles.Scope() as scope:
            settings = scope.lend("OrtKeyValuePairs", dict(options)) if options else 0
            arguments = device_handle(device), settings
            address = self._native.has_streams and self.struct.get("CreateSyncStreamForDevice", *arguments)
        if not address:
            raise NotImplementedFeature(f"{self.name} has no streams on this device")
        return PluginStream(address, device, self)

    def compatibility(self, devices: Sequence[ProviderDevice], info: str) -> int:
        hardware = foreign.words(hardware_handle(device.hardware) for device in devices)
        return self.struct.get("ValidateCompiledModelCompatibilityInfo", hardware, len(devices), info)

    def incompatibility(self, hardware: Hardware) -> Incompatibility:
        details = Incompatibility()
        with handles.Scope() as scope:
            handle = scope.lend("OrtDeviceEpIncompatibilityDetails", details)
            self.struct.do_if_present("GetHardwareDeviceIncompatibilityDetails", hardware_handle(hardware), handle)
        return details

    def memory_capacity(self, device: ProviderDevice, memory_type: int) -> tuple[int, int]:
        if not self.struct.member("GetDeviceMemoryCapacity"):
            return super().memory_capacity(device, memory_type)
        sizes = ffi.new("uint64_t[2]")
        self.struct.do("GetDeviceMemoryCapacity", ep_device_handle(device), memory_type, sizes, sizes + 1)
        return sizes[0], sizes[1]

    def custom_operators(self) -> list[Any]:
        domains = foreign.words([0] * self.struct.get("GetNumCustomOpDomains"))
        if len(domains):
            self.struct.do("GetCustomOpDomains", domains, len(domains))
        return [handles.kinds["OrtCustomOpDomain"].resolve(handle, "a plugin's domain") for handle in domains]


def register_library(name: str, path: str) -> None:
    """Loads a plugin library, and registers all its factories under `name`."""
    environment.require_unused(name)
    base = library.api_base_address()
    loaded = foreign.load_library(path)
    create = foreign.exported(loaded, "CreateEpFactories", "CreateEpApiFactoriesFn")
    release = foreign.exported(loaded, "ReleaseEpFactory", "ReleaseEpApiFactoryFn")
    config = environment.config
    environment.config = config | ({VIRTUAL_KEY: "1"} if name.endswith(VIRTUAL_SUFFIX) else {})
    try:
        found, count = foreign.words([0] * MAX_FACTORIES), ffi.new("size_t*")
        logger = handles.kinds["OrtLogger"].lend(handles.PROCESS, environment.logger)
        raise_for_status(foreign.call(create, name, base, logger, found, MAX_FACTORIES, count))
        if count[0] > MAX_FACTORIES:
            raise Fail(f"the library {path!r} reports {count[0]} factories, and there is room for {MAX_FACTORIES}")
        full_path = foreign.path_of(loaded)
        environment.register_factories(name, [PluginFactory(at, release, full_path) for at in found[0 : count[0]]])
    finally:
        environment.config = config
