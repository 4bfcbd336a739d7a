"""Small providers in Python, which compute with the operators' numpy definitions and note what they are given."""

import contextlib

import numpy as np

from pyort.memory.allocators import Allocator, CpuAllocator, find_allocation
from pyort.memory.devices import (
    ARENA_ALLOCATOR,
    DEVICE_ALLOCATOR,
    HOST_ACCESSIBLE,
    NPU,
    READ_ONLY_ALLOCATOR,
    Device,
    MemoryInfo,
    device_memory_info,
    named_memory_info,
)
from pyort.memory.transfers import DataTransfer
from pyort.memory.values import Tensor
from pyort.providers.factories import Hardware, ProviderDevice, ProviderFactory
from pyort.providers.interface import Kernel, Provider
from pyort.providers.partitioning import claims_where
from pyort.runtime.environment import environment

VENDOR = 0xBEEF
ALIGNED = named_memory_info("CpuAligned4K", ARENA_ALLOCATOR, 0, 0)
SHARED = device_memory_info("Shared", Device(NPU, HOST_ACCESSIBLE, VENDOR), DEVICE_ALLOCATOR)
REMOTE = MemoryInfo("Remote", Device(NPU, vendor=VENDOR))
READ_ONLY = REMOTE._replace(name="RemoteWeights", allocator_type=READ_ONLY_ALLOCATOR)


def _octets(tensor):
    return tensor.storage.reshape(-1).view(np.uint8)


def read(tensor):
    """Memory that the CPU may not read holds inverted bytes, so that a missing copy gives wrong numbers."""
    if tensor.info.device.is_cpu_accessible:
        return tensor.data()
    return (~_octets(tensor)).view(tensor.dtype).reshape(tensor.shape)


def write(tensor, array):
    tensor.storage[...] = array
    if not tensor.info.device.is_cpu_accessible:
        np.invert(_octets(tensor), out=_octets(tensor))


class Transfer(DataTransfer):
    def __init__(self, factory):
        self.devices = {info.device for info in factory.memory if not info.device.is_cpu_accessible}
        self.copies = factory.copies

    def can_copy(self, source, destination):
        return {device for device in (source, destination) if not device.is_cpu_accessible} <= self.devices

    def copy(self, source, destination, stream=None):
        self.copies.append("up" if source.info.device.is_cpu_accessible else "down")
        write(destination, read(source).reshape(destination.shape))


class PlainAllocator(Allocator):
    """Keeps no records of its own, like a plugin's."""

    def __init__(self, info):
        super().__init__(info)
        self._heap = CpuAllocator(info)
        self._heap.hide()
        self.allocate, self.free = self._heap.allocate, self._heap.free


class NumpyKernel(Kernel):
    def __init__(self, factory, partition):
        self.factory = factory
        self.partition = partition
        self.packed = {}

    def prepack(self, index, weight, allocator):
        if self.factory.packs:
            self.factory.packed.append(self.partition.inputs[index].name)
            self.packed[index] = Tensor.allocate(allocator, weight.shape, weight.dtype)
            write(self.packed[index], read(weight))
        return self.factory.packs

    def __call__(self, context):
        data = {}
        for index, (value, given) in enumerate(zip(self.partition.inputs, context.inputs)):
            assert (given is None) == (index in self.packed)
            given = given or self.packed[index]
            if isinstance(given, Tensor):
                self.factory.seen[value.name] = (given.address, find_allocation(given.address))
            data[value] = read(given) if isinstance(given, Tensor) else given
        for node in self.partition.nodes:
            data |= zip(node.outputs, node.operator.run([data.get(value) for value in node.inputs], node.attributes))
        for index, value in enumerate(self.partition.outputs):
            if isinstance(data[value], np.ndarray):
                output = context.output(index, data[value].shape, data[value].dtype)
                write(output, data[value])
                self.factory.made[value.name] = output.address
            else:
                context.set_output(index, data[value])


class NumpyProvider(Provider):
    def __init__(self, factory):
        self.factory = factory
        self.input_device = factory.input_device

    def claim(self, graph):
        return self.factory.claim(graph)

    def compile(self, partition):
        self.factory.partitions.append(partition)
        return NumpyKernel(self.factory, partition)

    def on_run_start(self, config):
        self.factory.events.append(("start", dict(config)))

    def on_run_end(self, config):
        self.factory.events.append("end")

    def release_captured_graph(self, graph_id):
        self.factory.events.append(("release", graph_id))


class NumpyFactory(ProviderFactory):
    vendor = "Tests"

    def __init__(self, name, op_types, memory=(), *, input_device=None, packs=False):
        self.name = name
        self.op_types = op_types.split()
        self.memory = memory
        self.input_device = input_device
        self.packs = packs
        self.partitions, self.copies, self.events, self.packed = [], [], [], []
        self.seen, self.made = {}, {}  # by value name, from the latest run

    def devices(self):
        return [ProviderDevice(self, Hardware(NPU, VENDOR, "Tests", 7, {"slot": "1"}), self.memory, {"version": "1"})]

    def claim(self, graph):
        return claims_where(graph, lambda node: node.op_type in self.op_types)

    def create_provider(self, devices, options, logger):
        self.options = options
        return NumpyProvider(self)

    def create_allocator(self, info, options):
        return PlainAllocator(info)

    def create_transfer(self):
        return Transfer(self)


@contextlib.contextmanager
def registered(*factories):
    """Gives their names."""
    with contextlib.ExitStack() as stack:
        for factory in factories:
            environment.register_provider(factory)
            stack.callback(environment.unregister_provider, factory.name)
        yield [factory.name for factory in factories]
