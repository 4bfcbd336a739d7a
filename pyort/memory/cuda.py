"""Gets pinned and device memory from the CUDA driver, which is loaded when it is first asked for."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from pyort.base.errors import Fail, InvalidArgument
from pyort.base.finalizers import finalizer
from pyort.memory.allocators import Block, CountingAllocator
from pyort.memory.devices import GPU, NVIDIA, Device, MemoryInfo
from pyort.memory.streams import SyncStream
from pyort.memory.transfers import DataTransfer
from pyort.memory.values import Tensor

CUDA_PROVIDER = "CUDAExecutionProvider"
_LIBRARY = "libcuda.so.1"
_OUT_OF_MEMORY, _DEINITIALIZED = 2, 4
_PORTABLE = 1  # This flag pins memory for every device.
_DECLARATIONS = """
    int cuInit(unsigned flags);
    int cuGetErrorString(int error, const char** text);
    int cuDeviceGet(int* device, int ordinal);
    int cuDevicePrimaryCtxRetain(uintptr_t* context, int device);
    int cuCtxPushCurrent_v2(uintptr_t context);
    int cuCtxPopCurrent_v2(uintptr_t* context);
    int cuCtxSynchronize(void);
    int cuMemAlloc_v2(uintptr_t* address, size_t size);
    int cuMemFree_v2(uintptr_t address);
    int cuMemHostAlloc(uintptr_t* address, size_t size, unsigned flags);
    int cuMemFreeHost(uintptr_t address);
    int cuMemcpyHtoD_v2(uintptr_t destination, uintptr_t source, size_t size);
    int cuMemcpyDtoH_v2(uintptr_t destination, uintptr_t source, size_t size);
    int cuMemcpyDtoD_v2(uintptr_t destination, uintptr_t source, size_t size);
"""


class _Driver:
    """The loaded CUDA driver, with the context of each device that has been used."""

    def __init__(self) -> None:
        from cffi import FFI  # This is slow to import.

        self.ffi: Any = FFI()
        self.ffi.cdef(_DECLARATIONS)
        self._contexts: dict[int, int] = {}
        try:
            self._library = self.ffi.dlopen(_LIBRARY)
        except OSError as error:
            raise Fail(
                f"{CUDA_PROVIDER} memory needs NVIDIA's driver, and {_LIBRARY} can't be loaded: {error}"
            ) from None
        self.call("cuInit", 0)

    def call(self, name: str, *arguments: Any, tolerated: int = 0) -> int:
        """Calls a function of the driver and returns its code. It raises for any error but the `tolerated` one."""
        try:
            code = getattr(self._library, name)(*arguments)
        except AttributeError:
            raise Fail(f"the CUDA driver is too old: it has no {name}") from None
        if code and code != tolerated:
            text = self.ffi.new("char**")
            self._library.cuGetErrorString(code, text)
            reason = self.ffi.string(text[0]).decode(errors="replace") if text[0] else "unknown error"
            raise Fail(f"the CUDA driver's {name} failed with error {code}: {reason}")
        return code

    def context(self, device_id: int) -> int:
        """Returns the primary context, which CUDA's runtime and the libraries on it share. It is kept for good."""
        if device_id not in self._contexts:
            device, context = self.ffi.new("int*"), self.ffi.new("uintptr_t*")
            self.call("cuDeviceGet", device, device_id)
            self.call("cuDevicePrimaryCtxRetain", context, device[0])
            self._contexts[device_id] = context[0]
        return self._contexts[device_id]

    @contextmanager
    def on(self, device_id: int, tolerated: int = 0) -> Iterator[None]:
        """Makes the device's context current for a block, and then leaves the thread's own context as it was."""
        self.call("cuCtxPushCurrent_v2", self.context(device_id), tolerated=tolerated)
        try:
            yield
        finally:
            self.call("cuCtxPopCurrent_v2", self.ffi.new("uintptr_t*"), tolerated=tolerated)


_driver = cache(_Driver)


def _is_cuda(device: Device) -> bool:
    return (device.type, device.vendor) == (GPU, NVIDIA)


class CudaAllocator(CountingAllocator):
    """Allocates pinned host memory if the info's memory type is host-accessible, and device memory otherwise."""

    def __init__(self, info: MemoryInfo) -> None:
        if not _is_cuda(info.device):
            raise InvalidArgument(f"{CUDA_PROVIDER} needs the memory of an NVIDIA GPU, and {info.name} is not")
        self._driver = _driver()
        self._driver.context(info.device.id)
        self._pinned = info.device.is_cpu_accessible
        self._alignment = max(info.device.alignment, 1)
        super().__init__(info)

    def obtain(self, block: Block, lasting: bool) -> None:
        driver, start = self._driver, self._driver.ffi.new("uintptr_t*")
        size = block.size + (self._alignment if 256 % self._alignment else 0)  # The driver aligns to 256 bytes.
        call = ("cuMemHostAlloc", start, size, _PORTABLE) if self._pinned else ("cuMemAlloc_v2", start, size)
        with driver.on(self.info.device.id):
            if driver.call(*call, tolerated=_OUT_OF_MEMORY):
                return
            block.owner = finalizer(_free, driver, self.info.device.id, start[0], self._pinned)
        block.address = start[0] + -start[0] % self._alignment


def _free(driver: _Driver, device_id: int, start: int, is_pinned: bool) -> None:
    if not sys.is_finalizing():
        with driver.on(device_id, _DEINITIALIZED):  # The driver is deinitialized if an exit handler releases the block.
            driver.call("cuMemFreeHost" if is_pinned else "cuMemFree_v2", start, tolerated=_DEINITIALIZED)


class _CudaTransfer(DataTransfer):
    def can_copy(self, source: Device, destination: Device) -> bool:
        remote = [device for device in (source, destination) if not device.is_cpu_accessible]
        return bool(remote) and all(map(_is_cuda, remote))

    def copy(self, source: Tensor, destination: Tensor, stream: SyncStream | None = None) -> None:
        """Copies the tensor, and has finished when it returns, with or without a stream."""
        devices = source.info.device, destination.info.device
        sides = ["H" if device.is_cpu_accessible else "D" for device in devices]
        driver = _driver()
        with driver.on(devices[sides.index("D")].id):
            if stream is not None:
                driver.call("cuCtxSynchronize")
            driver.call(f"cuMemcpy{sides[0]}to{sides[1]}_v2", destination.address, source.address, source.size_in_bytes)
            driver.call("cuCtxSynchronize")


cuda_transfer = _CudaTransfer()
