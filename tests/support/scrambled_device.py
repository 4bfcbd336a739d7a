"""A device whose bytes are stored inverted, so that reading them without its data transfer gives wrong answers."""

from contextlib import contextmanager

import numpy as np

from pyort.memory.allocators import CpuAllocator
from pyort.memory.devices import DEVICE_ALLOCATOR, GPU, named_memory_info
from pyort.memory.streams import StreamSource, SyncStream
from pyort.memory.transfers import DataTransfer
from pyort.memory.values import Tensor
from pyort.providers.factories import Hardware, ProviderDevice, ProviderFactory
from pyort.providers.interface import Claim, Provider
from pyort.runtime.environment import environment


def _octets(tensor):
    return tensor.storage.reshape(-1).view(np.uint8)


class QueuedStream(SyncStream):
    """Does its copies only when it is waited for."""

    handle = 0x5EED

    def __init__(self, options):
        self.options = options
        self.queue = []
        self.copies = 0

    def synchronize(self):
        while self.queue:
            self.queue.pop(0)()
            self.copies += 1


class _Negator(Provider):
    def claim(self, graph):
        return [Claim([node]) for node in graph.nodes if node.op_type == "Neg"]

    def compile(self, partition):
        def negate(context):
            (x,) = context.inputs
            _octets(context.output(0, x.shape, x.dtype))[:] = ~(-(~_octets(x)).view(x.dtype)).view(np.uint8)

        return negate


class ScrambledDevice(ProviderFactory, StreamSource, DataTransfer):
    """Its provider runs Neg. `crossings` counts the copies to and from the host."""

    name = "ScrambledExecutionProvider"

    def __init__(self):
        self.allocator = CpuAllocator(named_memory_info("Hip", DEVICE_ALLOCATOR, 3, 0))
        self.crossings = 0
        self.streams = []

    @contextmanager
    def registered(self):
        environment.register_provider(self)
        try:
            yield self
        finally:
            environment.unregister_provider(self.name)

    def devices(self):
        return [ProviderDevice(self, Hardware(GPU), [self.allocator.info])]

    def create_provider(self, devices, options, logger):
        return _Negator()

    def create_allocator(self, info, options):
        return self.allocator

    def create_transfer(self):
        return self

    def create_stream(self, device, options):
        self.streams.append(QueuedStream(options))
        return self.streams[-1]

    def can_copy(self, source, destination):
        return self.allocator.info.device in (source, destination)

    def copy(self, source, destination, stream=None):
        crosses = source.info.device != destination.info.device
        self.crossings += crosses

        def work():
            _octets(destination)[:] = ~_octets(source) if crosses else _octets(source)

        stream.queue.append(work) if stream else work()

    def tensor(self, array):
        tensor = Tensor.allocate(self.allocator, array.shape, array.dtype)
        self.copy(Tensor.from_array(array), tensor)
        return tensor
