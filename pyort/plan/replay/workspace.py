"""The memory in which kernels keep their intermediate results."""

from __future__ import annotations

from time import monotonic

from pyort.base.addresses import ffi
from pyort.memory.allocators import Allocator
from pyort.memory.element_types import UINT8

# A workspace is given up once it has been far too large for this many stretches in a row, and for this long.
_SLACK_FACTOR, _SLACK_BYTES, _SLACK_USES, _SLACK_SECONDS = 4, 4 << 20, 8, 0.25


class Workspace:
    __slots__ = ("memory", "pointer", "size", "slack_below", "slack_since", "slack_uses")

    def __init__(self, allocator: Allocator, size: int) -> None:
        self.memory, address = allocator.empty_with_address((size,), UINT8)
        self.pointer = ffi.cast("void *", address)
        self.size = size
        self.slack_below = size // _SLACK_FACTOR if size > _SLACK_BYTES else 0
        self.slack_uses = 0
        self.slack_since = 0.0

    def has_outlived_its_peak(self) -> bool:
        if not self.slack_uses:
            self.slack_since = monotonic()
        self.slack_uses += 1
        return self.slack_uses > _SLACK_USES and monotonic() - self.slack_since > _SLACK_SECONDS


class Workspaces:
    """Holds as many as have been in use at once. It needs no lock, since a list's `pop` and `append` are atomic."""

    def __init__(self, allocator: Allocator) -> None:
        self._allocator = allocator
        self._idle: list[Workspace] = []
        self.give_back = self._idle.append

    def drop_idle(self) -> None:
        self._idle.clear()

    def take(self, size: int) -> Workspace:
        try:
            workspace = self._idle.pop()
        except IndexError:
            return Workspace(self._allocator, size)
        if workspace.slack_below <= size <= workspace.size:
            workspace.slack_uses = 0
            return workspace
        if size > workspace.size:
            size = max(size, workspace.size * 5 // 4)  # inputs that keep growing don't get new memory each time
        elif not workspace.has_outlived_its_peak():
            return workspace
        else:
            self._idle.clear()
        del workspace
        return Workspace(self._allocator, size)
