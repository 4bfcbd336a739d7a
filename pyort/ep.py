"""Execution providers in Python. Subclass `ExecutionProvider`, and `register` the class."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from pyort.api.errors import runtime_errors
from pyort.base.errors import NotImplementedFeature
from pyort.base.logging import Logger
from pyort.graph.drafts import DraftNode as ContextNode
from pyort.graph.ir import Graph, Node, Value
from pyort.memory.allocators import Allocator, CpuAllocator
from pyort.memory.devices import CPU, GPU, HOST_ACCESSIBLE, NPU, READ_ONLY_ALLOCATOR, Device, MemoryInfo
from pyort.memory.streams import StreamSource, SyncStream
from pyort.memory.transfers import DataTransfer
from pyort.memory.values import Tensor
from pyort.providers.factories import Hardware, ProviderDevice, ProviderFactory
from pyort.providers.interface import Claim, Kernel, Partition, Provider
from pyort.providers.partitioning import claims_where
from pyort.providers.steps import KernelContext
from pyort.runtime.environment import environment

__all__ = [
    "CPU",
    "GPU",
    "HOST_ACCESSIBLE",
    "NPU",
    "READ_ONLY_ALLOCATOR",
    "Allocator",
    "Claim",
    "ContextNode",
    "CpuAllocator",
    "DataTransfer",
    "Device",
    "ExecutionProvider",
    "Graph",
    "Kernel",
    "KernelContext",
    "MemoryInfo",
    "Node",
    "Partition",
    "SyncStream",
    "Tensor",
    "Value",
    "register",
    "unregister",
]


class ExecutionProvider(Provider):
    """Each session makes an instance. The class methods serve the whole process."""

    name: ClassVar[str] = ""
    vendor: ClassVar[str] = ""
    hardware_type: ClassVar[int] = CPU
    memory: ClassVar[Sequence[MemoryInfo]] = ()  # its default, host-accessible and read-only memory, as far as it has

    def __init__(self, options: dict[str, str]) -> None:
        self.options = options

    def supports(self, node: Node) -> bool:
        return False

    def claim(self, graph: Graph) -> Iterable[Claim]:
        """By default the nodes that it `supports`, in as few partitions as can be."""
        return claims_where(graph, self.supports)

    def create_stream(self) -> SyncStream | None:
        return self.new_stream()

    @classmethod
    def new_allocator(cls, info: MemoryInfo) -> Allocator | None:
        """For one of `memory`. None gives ordinary host memory."""
        return None

    @classmethod
    def new_transfer(cls) -> DataTransfer | None:
        """Memory that the CPU can't reach needs one."""
        return None

    @classmethod
    def new_stream(cls) -> SyncStream | None:
        return None


class _Factory(ProviderFactory, StreamSource):
    def __init__(self, kind: type[ExecutionProvider], is_default: bool) -> None:
        self._kind, self.name, self.vendor, self.is_default = kind, kind.name, kind.vendor, is_default

    def devices(self) -> list[ProviderDevice]:
        return [ProviderDevice(self, Hardware(self._kind.hardware_type), self._kind.memory)]

    def create_provider(self, devices: Sequence[ProviderDevice], options: dict[str, str], logger: Logger) -> Provider:
        return self._kind(options)

    def create_allocator(self, info: MemoryInfo, options: Mapping[str, str]) -> Allocator:
        return self._kind.new_allocator(info) or super().create_allocator(info, options)

    def create_transfer(self) -> DataTransfer | None:
        return self._kind.new_transfer()

    def create_stream(self, device: Device, options: Mapping[str, str]) -> SyncStream:
        stream = self._kind.new_stream()
        if stream is None:
            raise NotImplementedFeature(f"{self.name} has no streams")
        return stream


@runtime_errors()
def register(provider: type[ExecutionProvider], *, default: bool = False) -> None:
    """Makes it available by its name. With `default`, every session tries it first, whatever the program asks for."""
    if not (isinstance(provider, type) and issubclass(provider, ExecutionProvider)):
        raise TypeError(f"expected a subclass of ExecutionProvider, not {provider!r}")
    environment.register_provider(_Factory(provider, default))


@runtime_errors()
def unregister(name: str) -> None:
    environment.unregister_provider(name)
