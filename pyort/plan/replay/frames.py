"""The frames of a session. Each holds the slots, the registers and the memory of one run at a time."""

from __future__ import annotations

from pyort.kernels.frames import Frame, IdleFrames
from pyort.memory.allocators import Allocator
from pyort.memory.element_types import UINT8, Array


class Frames:
    """Holds as many as have been in use at once. Any number of threads may use it."""

    keeps_oversized = False  # Otherwise a frame is dropped once its memory has long been far more than runs need.

    def __init__(self, allocator: Allocator) -> None:
        self.idle = IdleFrames()
        self._allocator = allocator

    def new(self) -> Frame:
        return Frame(self._allocator.result)

    def drop_idle(self) -> None:
        self.idle.clear()

    def grow_workspace(self, frame: Frame, size: int) -> None:
        """It grows by at least a quarter, so that inputs which keep growing don't get new memory each time."""
        size = max(size, frame.workspace_size * 5 // 4)
        frame.set_workspace(None)
        frame.set_workspace(self.memory(size))

    def memory(self, size: int) -> Array:
        """At least so many bytes, for a frame's workspace or its heap."""
        return self._allocator.empty((size,), UINT8)
