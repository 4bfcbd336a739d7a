"""Defines what an execution provider is to a session. Providers in C and in Python both stand behind these classes.

A provider comes from a `ProviderFactory`. It claims nodes, and compiles each claim into a kernel. The core owns
everything between kernels: weights, placement and copies.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pyort.graph.ir import Graph, Model, Node, Value
from pyort.kernels.threads import ThreadPool
from pyort.memory.allocator_tables import SessionAllocators
from pyort.memory.allocators import Allocator
from pyort.memory.devices import Device, MemoryInfo
from pyort.memory.streams import SyncStream
from pyort.memory.transfers import Transfers
from pyort.memory.values import Tensor

if TYPE_CHECKING:
    from pyort.graph.drafts import DraftNode
    from pyort.providers.steps import KernelContext


class Resources(NamedTuple):
    """What a session has for its providers."""

    allocators: SessionAllocators
    transfers: Transfers
    thread_pool: ThreadPool


class Claim(NamedTuple):
    """Nodes that become one kernel.

    on_host:        the inputs and outputs that the kernel wants in CPU memory, whatever its device.
    keeps_weights:  the kernel copies the constants while it is compiled, and wants none of them as an input.
    is_delegated:   the node is control flow that counts as the provider's, and that the core runs for it.
    is_compiled:    False if the provider has a kernel for the node as it is.
    """

    nodes: Sequence[Node]
    on_host: Collection[Value] = ()
    keeps_weights: bool = False
    is_delegated: bool = False
    is_compiled: bool = True


class Partition(NamedTuple):
    """A claim that stands. Its constants may lie in the mapped model file, so a kernel must not keep them.

    `nodes` are in an executable order. `inputs` are the values that they read and don't make, in order of first use.
    `outputs` are those that they make and something else reads. While the partition is compiled, `placed` gives one
    of its constant inputs in the memory where the kernel will get it.
    """

    name: str
    nodes: list[Node]
    inputs: list[Value]
    outputs: list[Value]
    placed: Callable[[Value], Tensor] | None = None


class Kernel:
    """A compiled partition. A plain function of the context will do where nothing is prepacked or saved."""

    context_node: DraftNode | None = None  # It stands for the partition in a context model.

    def prepack(self, index: int, weight: Tensor, allocator: Allocator) -> bool:
        """Is offered each constant input once, on its device, with the allocator for what it packs.

        After True the input is None in every run, and `weight` is freed unless another kernel needs it.
        """
        return False

    def __call__(self, context: KernelContext) -> None:
        """Computes the partition's outputs. Many threads may call this at once."""
        raise NotImplementedError


class Profiler:
    """Adds a provider's own events to a profile. Times are in microseconds from the profile's start."""

    def start(self, elapsed_ns: int) -> None:
        """Is told that the profile began `elapsed_ns` ago."""

    def before(self, event_id: int) -> None:
        """Is told that one of the provider's kernels is about to run."""

    def after(self, event_id: int, event: dict[str, Any]) -> None:
        """Is told that the kernel has run. `event` is the kernel's, in Chrome's trace format."""

    def end(self) -> list[dict[str, Any]]:
        """Returns the provider's own events, in Chrome's trace format."""
        return []


class Provider:
    """One session's use of a factory.

    device:         where its kernels read and write. None is its first device's default memory, or the CPU.
    input_device:   where it would like the inputs that the CPU can reach. None is `device` if that is such a place.
    is_concurrent:  False makes the session's runs take turns.
    captures:       it records a run's work, and replays that in later runs with the same `gpu_graph_id`.
    captures_beside_cpu:  nodes may then stay on the CPU, as long as nothing is copied to or from them.
    """

    device: Device | None = None
    input_device: Device | None = None
    is_concurrent = True
    captures = False
    captures_beside_cpu = False

    def on_load_start(self, model: Model, resources: Resources) -> None:
        """Comes before the first claim. The provider must not keep the model beyond `on_load_end`."""

    def claim(self, graph: Graph) -> Iterable[Claim]:
        """Is asked for the main graph and for each body of a control-flow node. It must change nothing."""
        return ()

    def compile(self, partition: Partition) -> Callable[[KernelContext], None]:
        """Turns a partition into a kernel, which is a `Kernel` or any function of a `KernelContext`."""
        raise NotImplementedError

    def compile_all(self, graph: Graph, partitions: Sequence[Partition]) -> list[Callable[[KernelContext], None]]:
        """Compiles all the provider's partitions of one graph, and returns their kernels in the same order."""
        return [self.compile(partition) for partition in partitions]

    def compile_copy(self, node: Node) -> Callable[[KernelContext], None] | None:
        """Returns a kernel for a MemcpyFromHost or MemcpyToHost node. None leaves it to the data transfers."""
        return None

    def compatibility_info(self) -> str:
        """Returns a text that is stored in a context model, and shown to the factory when that is loaded."""
        return ""

    def on_load_end(self, succeeded: bool) -> None:
        """Follows each `on_load_start`."""

    def create_allocator(self, info: MemoryInfo) -> Allocator | None:
        """Makes an allocator for this session alone. None leaves it to the factory."""
        return None

    def create_stream(self) -> SyncStream | None:
        """Makes a stream for the kernels and copies of a run that brings none. No two runs use it at once."""
        return None

    def create_profiler(self) -> Profiler | None:
        return None

    def on_run_start(self, config: Mapping[str, str]) -> None:
        """Is told of each run before its first kernel. `config` holds the entries of the run's options."""

    def on_run_end(self, config: Mapping[str, str]) -> None:
        """Follows each `on_run_start` that succeeded, also if the run failed."""

    def set_dynamic_options(self, options: Mapping[str, str]) -> None:
        """Is told of every `SetEpDynamicOptions`."""

    def synchronize(self) -> None:
        """Waits for the device, when a binding's inputs or outputs are synchronized."""

    def is_captured(self, graph_id: int) -> bool:
        """Tells whether the work of runs with this `gpu_graph_id` has been recorded, so that it can be replayed."""
        return False

    def replay(self, graph_id: int) -> None:
        """Repeats the recorded work of a graph, on the same memory."""
        raise NotImplementedError

    def release_captured_graph(self, graph_id: int) -> None:
        """Is told of every `SessionReleaseCapturedGraph`."""
