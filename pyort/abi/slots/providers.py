"""Execution providers."""

from __future__ import annotations

from pyort.abi.library import ffi
from pyort.abi.slots import Address, OrtApi, Pointer, slot
from pyort.base.addresses import address_of_pointer
from pyort.base.errors import InvalidArgument
from pyort.memory.element_types import encode_text
from pyort.runtime.environment import environment

_lists: dict[int, object] = {}  # the buffers that C holds, by the address of their array


@slot(OrtApi)
def GetAvailableProviders() -> tuple[Address, int]:
    names = [ffi.new("char[]", encode_text(name)) for name in environment.available_providers()]
    array = ffi.new("char*[]", names)
    address = address_of_pointer(array)
    _lists[address] = (array, names)
    return address, len(names)


@slot(OrtApi)
def ReleaseAvailableProviders(array: Pointer, length: int) -> None:
    if array and _lists.pop(address_of_pointer(array), None) is None:
        raise InvalidArgument("the list is not from GetAvailableProviders, or was already released")
