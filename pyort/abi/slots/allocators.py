"""These slots use allocators, through the table and through the functions of their own struct."""

from __future__ import annotations

from pyort.abi import handles
from pyort.abi.allocators import ForeignAllocator, readable_info
from pyort.abi.library import ffi, raise_for_status
from pyort.abi.slots import Address, Borrowed, Handle, OrtAllocator, OrtApi, Owned, slot
from pyort.memory.allocators import Allocator, default_allocator
from pyort.memory.devices import MemoryInfo
from pyort.memory.streams import SyncStream
from pyort.runtime.session import Session


@slot(OrtApi)
def GetAllocatorWithDefaultOptions() -> Borrowed[Allocator]:
    return default_allocator


@slot(OrtApi)
def CreateAllocator(session: Session, info: MemoryInfo) -> Owned[Allocator]:
    return session.allocators.require(info.device)  # The name in `info` plays no part.


@slot(OrtApi)
def AllocatorAlloc(allocator: Allocator, size: int) -> Address:
    return allocator.allocate(size)


@slot(OrtApi)
def AllocatorFree(allocator: Allocator, address: Address) -> None:
    allocator.free(address)


@slot(OrtApi)
def AllocatorGetInfo(handle: Handle) -> Handle:
    allocator = handles.kinds["OrtAllocator"].resolve(handle, "AllocatorGetInfo: the allocator")
    if isinstance(allocator, ForeignAllocator):
        return allocator.call("Info")
    return Handle(handles.kinds["OrtMemoryInfo"].lend(handle, allocator.info))


@slot(OrtApi)
def AllocatorGetStats(allocator: Allocator) -> Handle:
    if isinstance(allocator, ForeignAllocator) and allocator.member("GetStats"):
        pairs = ffi.new("uintptr_t*")
        raise_for_status(allocator.call("GetStats", pairs))
        return pairs[0]
    return Handle(handles.kinds["OrtKeyValuePairs"].own(GetStats(allocator)))


@slot(OrtAllocator)
def Alloc(allocator: Allocator, size: int) -> Address:
    return allocator.allocate(size)


@slot(OrtAllocator)
def Reserve(allocator: Allocator, size: int) -> Address:
    return allocator.reserve(size)


@slot(OrtAllocator)
def AllocOnStream(allocator: Allocator, size: int, stream: SyncStream | None) -> Address:
    """The memory is ready at once, whatever the stream."""
    return allocator.allocate(size)


@slot(OrtAllocator)
def Free(allocator: Allocator, address: Address) -> None:
    allocator.free(address)


@slot(OrtAllocator)
def Info(allocator: Allocator) -> Handle:
    return Handle(readable_info(allocator.info))


@slot(OrtAllocator)
def GetStats(allocator: Allocator) -> Owned[dict[str, str]]:
    return {name: str(figure) for name, figure in allocator.statistics().items()}


@slot(OrtAllocator)
def Shrink(allocator: Allocator) -> None:
    allocator.shrink()
