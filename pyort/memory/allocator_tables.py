"""Records which allocator serves which device, in the environment and in a session."""

from __future__ import annotations

from pyort.base.errors import InvalidArgument
from pyort.memory.allocators import Allocator, CountingAllocator, GuestAllocator, Reserving, default_allocator
from pyort.memory.arena import Arena
from pyort.memory.devices import MEM_TYPE_DEFAULT, READ_ONLY_ALLOCATOR, Device, MemoryInfo, describe_device


def adopted(allocator: Allocator) -> Allocator:
    """Returns the allocator in a form whose blocks are aligned and can be traced."""
    return allocator if isinstance(allocator, (CountingAllocator, Arena)) else GuestAllocator(allocator)


class _Shared:
    """A registered allocator.

    `GetSharedAllocator` gives only those that are `offered`, which the ones from `CreateAndRegisterAllocator` are not.
    """

    def __init__(self, allocator: Allocator, offered: bool) -> None:
        self.allocator = allocator
        self.offered = offered


def _identity(info: MemoryInfo) -> tuple[str, Device, int]:
    """Returns the key under which an allocator of this memory is registered."""
    return info.name, info.device, info.mem_type


class SharedAllocators:
    """The environment's allocators, oldest first. Whoever got one keeps it, whatever happens here later."""

    def __init__(self) -> None:
        self._entries: dict[tuple[str, Device, int], _Shared] = {}

    def register(self, allocator: Allocator, *, offered: bool) -> Allocator:
        """Replaces any allocator of the same memory, and returns the new one in its adopted form."""
        entry = _Shared(adopted(allocator), offered)
        self._entries.pop(_identity(allocator.info), None)
        self._entries[_identity(allocator.info)] = entry
        return entry.allocator

    def unregister(self, info: MemoryInfo) -> None:
        if self._entries.pop(_identity(info), None) is None:
            raise InvalidArgument(
                f"no allocator is registered for {info.name} memory on {describe_device(info.device)}"
            )

    def withdraw(self, info: MemoryInfo, allocator: Allocator | None = None) -> Allocator | None:
        """Unregisters and returns the allocator for `info`, if there is one.

        If `allocator` is given, it must be that one.
        """
        entry = self._entries.get(_identity(info))
        if entry and allocator in (None, entry.allocator):
            self._entries.pop(_identity(info), None)
            return entry.allocator
        return None

    def all(self) -> list[Allocator]:
        return [entry.allocator for entry in list(self._entries.values())]

    def offered_for(self, info: MemoryInfo) -> Allocator | None:
        """Finds the allocator that `GetSharedAllocator` gives. The name in `info` plays no part."""
        place = (info.device, info.mem_type)
        for entry in list(self._entries.values()):
            if entry.offered and (entry.allocator.info.device, entry.allocator.info.mem_type) == place:
                return entry.allocator
        return default_allocator if place == (Device(), MEM_TYPE_DEFAULT) else None

    def writable(self) -> list[Allocator]:
        """Lists the allocators for values that belong to no session: the CPU's default, and then the newest first."""
        registered = [allocator for allocator in self.all() if allocator.info.allocator_type != READ_ONLY_ALLOCATOR]
        return [default_allocator, *reversed(registered)]


class SessionAllocators:
    """A session's ordinary and read-only allocators, by device."""

    def __init__(self) -> None:
        self.ordinary: dict[Device, Allocator] = {}
        self.read_only: dict[Device, Allocator] = {}

    def _table(self, info: MemoryInfo) -> dict[Device, Allocator]:
        return self.read_only if info.allocator_type == READ_ONLY_ALLOCATOR else self.ordinary

    def lacks(self, info: MemoryInfo) -> bool:
        """Tells whether no allocator of the info's kind, ordinary or read-only, serves its device yet."""
        return info.device not in self._table(info)

    def add(self, allocator: Allocator, info: MemoryInfo | None = None) -> None:
        """Files the allocator under `info`, or else under its own."""
        info = info or allocator.info
        self._table(info)[info.device] = adopted(allocator)

    def find(self, device: Device) -> Allocator | None:
        return self.ordinary.get(device)

    def require(self, device: Device) -> Allocator:
        """Returns the ordinary allocator for a device, or raises if there is none."""
        allocator = self.ordinary.get(device)
        if allocator is None:
            known = ", ".join(f"{other.info.name} ({describe_device(key)})" for key, other in self.ordinary.items())
            raise InvalidArgument(
                f"No requested allocator available for {describe_device(device)}; this session has: {known}"
            )
        return allocator

    def for_weights(self, device: Device) -> Allocator:
        """Returns the allocator for initializers and for what is packed from them."""
        return Reserving(self.read_only.get(device) or self.require(device))
