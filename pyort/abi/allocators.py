"""`OrtAllocator` is the one handle that is a real struct: callers use its functions directly, and pass in their own."""

from __future__ import annotations

import struct
import sys
from collections import deque
from functools import cache, cached_property
from typing import Any

from pyort.abi import handles, library
from pyort.abi.foreign import Struct
from pyort.abi.library import ffi, lib, raise_for_status
from pyort.base.addresses import address_of_pointer, buffer_at
from pyort.base.errors import Fail, InvalidArgument
from pyort.memory.allocators import Allocator
from pyort.memory.devices import MemoryInfo
from pyort.memory.element_types import encode_text

_STRUCT_SIZE = ffi.sizeof("OrtAllocator")
_QUARANTINE = 4096  # This many later releases pass before a struct's address is used again.


class ForeignAllocator(Allocator):
    """A caller's struct, as the core sees it."""

    def __init__(self, address: int) -> None:
        self.address = address
        functions = Struct("OrtAllocator", address)
        self.member, self.call = functions.member, functions.call

    @cached_property
    def info(self) -> MemoryInfo:  # type: ignore[override]  # An allocator of names alone need not have one.
        return handles.kinds["OrtMemoryInfo"].resolve(self.call("Info"), "the result of the allocator's Info")

    def allocate(self, size: int) -> int:
        return self._obtain("Alloc", size)

    def reserve(self, size: int) -> int:
        return self._obtain("Reserve" if self.member("Reserve") else "Alloc", size)

    def _obtain(self, function: str, size: int) -> int:
        """Calls the struct's `Alloc` or `Reserve`, and raises if that gives NULL."""
        address = self.call(function, size) if size else 0
        if size and not address:
            raise Fail(f"out of memory: the caller's allocator returned NULL for {size} bytes")
        return address

    def free(self, address: int) -> None:
        if not sys.is_finalizing():  # By then the caller's struct may be gone.
            self.call("Free", address)

    def shrink(self) -> None:
        if self.member("Shrink"):
            raise_for_status(self.call("Shrink"))

    def statistics(self) -> dict[str, int]:
        """Returns those of the caller's figures that are whole numbers."""
        if not self.member("GetStats"):
            return {}
        handle, kind = ffi.new("uintptr_t*"), handles.kinds["OrtKeyValuePairs"]
        raise_for_status(self.call("GetStats", handle))
        if not handle[0]:
            return {}
        pairs = kind.resolve(handle[0], "the result of the allocator's GetStats")
        kind.release(handle[0])
        return {name: int(text) for name, text in pairs.items() if text.removeprefix("-").isdecimal()}


class AllocatorKind(handles.Kind):
    """The handles of allocators, which are the addresses of structs.

    Our structs are never freed, so a call through a stale one, even after Python has ended, is harmless.
    """

    def __init__(self) -> None:
        super().__init__("OrtAllocator")
        self._ours: set[int] = set()
        self._released: deque[int] = deque()

    def own(self, target: Any) -> int:
        reusable = len(self._released) > _QUARANTINE
        address = self._released.popleft() if reusable else address_of_pointer(lib.malloc(_STRUCT_SIZE))
        if not address:
            raise MemoryError
        buffer_at(address, _STRUCT_SIZE)[:] = buffer_at(library.attached[0].allocator, _STRUCT_SIZE)
        self._ours.add(address)
        self.objects[address] = target
        return address

    def resolve(self, number: int, role: str, expected: type = object) -> Any:
        """Returns our allocator behind a struct, or wraps a struct that is the caller's own."""
        if number in self._ours and number not in self.objects:
            handles.on_stale(number)
            raise InvalidArgument(f"{role} must be a live OrtAllocator, but it is already released")
        if number and number not in self._ours and number not in handles.NUMBERS:
            return ForeignAllocator(number)
        return super().resolve(number, role, expected)

    def end(self, number: int) -> bool:
        ended = super().end(number)
        if ended:
            self._released.append(number)
        return ended


handles.kinds["OrtAllocator"] = AllocatorKind()


@cache
def readable_info(info: MemoryInfo) -> int:
    """Returns a handle that never ends, and is also the address of ONNX Runtime's own C++ object.

    Plugins that are built from its sources copy that object from an allocator's `Info`, without calling a slot.
    """
    name, device = encode_text(info.name), info.device
    layout = struct.Struct("PN16xiibbhIN")  # The fields are a std::string, the two types, and the device.
    address = address_of_pointer(lib.malloc(layout.size + len(name) + 1))
    if not address:
        raise MemoryError
    place = device.type, device.memory_type, (device.id + 2**15) % 2**16 - 2**15, device.vendor, device.alignment
    content = layout.pack(address + layout.size, len(name), info.mem_type, info.allocator_type, *place) + name + b"\0"
    buffer_at(address, len(content))[:] = content
    kind = handles.kinds["OrtMemoryInfo"]
    kind.objects[address] = info
    kind.borrowed.add(address)
    return address


def allocated_bytes(allocator: Allocator, content: bytes) -> int:
    """Returns the address of a copy that the caller frees through `allocator`."""
    if not isinstance(allocator, ForeignAllocator) and not allocator.info.device.is_cpu_accessible:
        raise InvalidArgument(f"the allocator must give CPU memory, but it gives {allocator.info.name} memory")
    address = allocator.allocate(len(content))
    buffer_at(address, len(content))[:] = content
    return address


def allocated_text(allocator: Allocator, text: str) -> int:
    """Returns the address of a C string that the caller frees through `allocator`."""
    return allocated_bytes(allocator, encode_text(text) + b"\0")


def allocated_texts(allocator: Allocator, texts: list[str]) -> int:
    """Returns an array of C strings, or NULL for none. The caller frees each string and the array."""
    addresses: list[int] = []
    try:
        addresses.extend(allocated_text(allocator, text) for text in texts)
        return allocated_bytes(allocator, ffi.buffer(ffi.new("uintptr_t[]", addresses))[:]) if texts else 0
    except BaseException:
        for address in addresses:
            allocator.free(address)
        raise
