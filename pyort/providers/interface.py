"""What an execution provider is to a session. Plugins in C and providers in Python both stand behind these classes.

A provider comes from a `ProviderFactory`. It claims nodes, and compiles each claim into a kernel. The core owns
everything between kernels: weights, placement and copies.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pyort.graph.ir import Graph, Node, Value
from pyort.memory.allocators import Allocator
from pyort.memory.devices import Device, MemoryInfo
from pyort.memory.values import Tensor

if TYPE_CHECKING:
    from pyort.providers.steps import KernelContext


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
