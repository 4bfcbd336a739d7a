"""A device whose bytes are stored inverted, so that reading them without its data transfer gives wrong answers."""

import numpy as np

from pyort.memory.allocators import CpuAllocator
from pyort.memory.devices import DEVICE_ALLOCATOR, named_memory_info
from pyort.memory.streams import SyncStream
from pyort.memory.transfers import DataTransfer
from pyort.memory.values import Tensor


class QueuedStream(SyncStream):
    """Does its copies only when it is waited for."""

    handle = 0x5EED

    def __init__(self):
        self.queue = []

    def synchronize(self):
        while self.queue:
            self.queue.pop(0)()


class ScrambledDevice(DataTransfer):
    def __init__(self):
        self.allocator = CpuAllocator(named_memory_info("Hip", DEVICE_ALLOCATOR, 3, 0))

    def can_copy(self, source, destination):
        return self.allocator.info.device in (source, destination)

    def copy(self, source, destination, stream=None):
        mask = np.uint8(0 if source.info.device == destination.info.device else 0xFF)
        octets = [tensor.storage.reshape(-1).view(np.uint8) for tensor in (source, destination)]
        work = lambda: np.bitwise_xor(octets[0], mask, out=octets[1])  # noqa: E731
        stream.queue.append(work) if stream else work()

    def tensor(self, array):
        tensor = Tensor.allocate(self.allocator, array.shape, array.dtype)
        self.copy(Tensor.from_array(array), tensor)
        return tensor
