"""What an execution provider is to the core. Plugins in C and providers in Python both stand behind these classes.

A factory is registered once, offers devices, and makes a provider for each session. The provider claims nodes, and
compiles each claim into a kernel. The core owns everything between kernels: weights, placement and copies.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pyort.base.errors import NotImplementedFeature, as_ort_error
from pyort.base.logging import Logger
from pyort.graph.ir import Graph, Node, Value
from pyort.memory.allocators import Allocator, CpuAllocator
from pyort.memory.devices import CPU, GPU, HOST_ACCESSIBLE, NO_VENDOR, NPU, READ_ONLY_ALLOCATOR, Device, MemoryInfo
from pyort.memory.transfers import DataTransfer
from pyort.memory.values import Tensor

if TYPE_CHECKING:
    from pyort.providers.steps import KernelContext

HARDWARE_TYPES = (CPU, GPU, NPU)  # in the order of `OrtHardwareDeviceType`


class Hardware(NamedTuple):
    """An `OrtHardwareDevice`. Its type is that of a `Device`."""

    type: int = CPU
    vendor_id: int = NO_VENDOR
    vendor: str = ""
    device_id: int = 0
    metadata: Mapping[str, str] = {}


class ProviderDevice:
    """An `OrtEpDevice`: hardware that a factory can use, and the memory that it has there."""

    def __init__(
        self,
        factory: ProviderFactory,
        hardware: Hardware,
        memory: Iterable[MemoryInfo] = (),
        metadata: Mapping[str, str] | None = None,
        options: Mapping[str, str] | None = None,
    ) -> None:
        self.factory = factory
        self.hardware = hardware
        self.metadata = dict(metadata or {})
        self.options = dict(options or {})  # the defaults of the provider's options
        self.transfer: DataTransfer | None = None  # the factory's, once that is registered
        self.default_memory: MemoryInfo | None = None
        self.host_memory: MemoryInfo | None = None
        self.read_only_memory: MemoryInfo | None = None
        for info in memory:
            self.add_memory(info)

    def add_memory(self, info: MemoryInfo) -> None:
        """There are three places, and the last info for a place wins."""
        if info.allocator_type == READ_ONLY_ALLOCATOR:
            self.read_only_memory = info
        elif info.device.memory_type == HOST_ACCESSIBLE:
            self.host_memory = info
        else:
            self.default_memory = info

    def memory_of_type(self, memory_type: int) -> MemoryInfo | None:
        return self.host_memory if memory_type == HOST_ACCESSIBLE else self.default_memory

    def all_memory(self) -> list[MemoryInfo]:
        return [info for info in (self.default_memory, self.host_memory, self.read_only_memory) if info]


class ProviderFactory:
    name = ""
    vendor = ""

    def devices(self) -> Sequence[ProviderDevice]:
        """Asked once, at registration."""
        return [ProviderDevice(self, Hardware())]

    def create_provider(self, devices: Sequence[ProviderDevice], options: dict[str, str], logger: Logger) -> Provider:
        raise NotImplementedError

    def create_allocator(self, info: MemoryInfo, options: Mapping[str, str]) -> Allocator:
        """`info` is one of a device's. An info of arena type gets pyort's arena in front of the result."""
        if not info.device.is_cpu_accessible:
            raise NotImplementedFeature(f"{self.name} has no allocator for its {info.name} memory")
        return CpuAllocator(info)

    def create_transfer(self) -> DataTransfer | None:
        """Asked once, at registration. Memory that the CPU can't reach needs one."""
        return None


class Claim(NamedTuple):
    """Nodes that become one kernel.

    on_host:        the inputs and outputs that the kernel wants in CPU memory, whatever its device.
    keeps_weights:  the kernel copies the constants while it is compiled, and wants none of them as an input.
    """

    nodes: Sequence[Node]
    on_host: Collection[Value] = ()
    keeps_weights: bool = False


class Partition(NamedTuple):
    """A claim that stands. Its constants may lie in the mapped model file, so a kernel must not keep them.

    `nodes` are in an executable order. `inputs` are the values that they read and don't make, in order of first use.
    `outputs` are those that they make and something else reads.
    """

    name: str
    nodes: list[Node]
    inputs: list[Value]
    outputs: list[Value]


class Kernel:
    """A compiled partition. A plain function of the context will do where nothing is prepacked."""

    def prepack(self, index: int, weight: Tensor, allocator: Allocator) -> bool:
        """Is offered each constant input once, on its device, with the allocator for what it packs.

        After True the input is None in every run, and `weight` is freed unless another kernel needs it.
        """
        return False

    def __call__(self, context: KernelContext) -> None:
        """Many threads may call this at once."""
        raise NotImplementedError


class Provider:
    """One session's use of a factory.

    device:        where its kernels read and write. None is its first device's default memory, or the CPU.
    input_device:  where it would like the inputs that the CPU can reach. None is `device` if that is such a place.
    """

    device: Device | None = None
    input_device: Device | None = None

    def claim(self, graph: Graph) -> Iterable[Claim]:
        """Is asked for the main graph and for each body of a control-flow node. It must change nothing."""
        return ()

    def compile(self, partition: Partition) -> Callable[[KernelContext], None]:
        raise NotImplementedError

    def create_allocator(self, info: MemoryInfo) -> Allocator | None:
        """None leaves it to the factory."""
        return None

    def on_run_start(self, config: Mapping[str, str]) -> None:
        """`config` holds the entries of the run's options."""

    def on_run_end(self, config: Mapping[str, str]) -> None:
        """Follows each `on_run_start` that succeeded, also if the run failed."""

    def release_captured_graph(self, graph_id: int) -> None:
        """Is told of every `SessionReleaseCapturedGraph`."""


def guarded(name: str, doing: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a provider's code. Whatever it raises becomes an error that names the provider."""
    try:
        return function(*arguments)
    except Exception as error:
        raise as_ort_error(error).within(f"{name} failed to {doing}") from error
