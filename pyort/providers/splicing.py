"""Puts providers' kernels into a graph, with the weights, memory and copies that they need.

What is left is a graph for the CPU's planner. An original value always stands for the data in the CPU's reach; data on
another device gets a twin value, of which the planner knows nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from pyort.base.errors import Fail
from pyort.base.logging import Logger
from pyort.graph.ir import Graph, Node, Value
from pyort.memory.allocator_tables import SessionAllocators
from pyort.memory.allocators import Allocator
from pyort.memory.devices import Device, describe_device
from pyort.memory.element_types import STRING, Array
from pyort.memory.transfers import Transfers
from pyort.memory.values import Tensor
from pyort.providers.active import HOST, ActiveProvider, Place, preferred_device, side_of
from pyort.providers.factories import guarded
from pyort.providers.interface import Kernel
from pyort.providers.partitioning import Assignment, assign, is_weight
from pyort.providers.steps import KernelStep, Outlet, copy_step, step_node


class Splicer:
    """`evict` is told of each constant that has been copied, and `checkpoint` may raise to end the load.

    `lent` has the caller's tensor for each added initializer, by the id of its array.
    """

    def __init__(
        self,
        providers: Sequence[ActiveProvider],
        allocators: SessionAllocators,
        transfers: Transfers,
        logger: Logger,
        *,
        prepack: bool,
        lent: Mapping[int, Tensor],
        evict: Callable[[Array], None],
        checkpoint: Callable[[], None],
    ) -> None:
        self.providers = providers
        self.allocators = allocators
        self.transfers = transfers
        self.logger = logger
        self.prepack = prepack
        self.lent = lent
        self.evict = evict
        self.checkpoint = checkpoint
        self.placements: dict[Value, Allocator] = {}  # for values that the CPU's kernels make
        self.left_on_cpu: list[Node] = []
        self.inputs: list[Place] = []
        self.outputs: list[Place] = []
        self._numbers = count()
        # By the id of a constant: the constant, and the kernels' inputs that wait for it on each device.
        self._uses: dict[int, tuple[Array, dict[Device, list[_WeightUse]]]] = {}

    def splice(self, main: Graph) -> None:
        for graph in main.with_subgraphs():  # lazily, so that the bodies of a claimed node are never reached
            _GraphSplicer(self, graph, graph is main, self._numbers).run()
        while self._uses:
            self._deliver(*self._uses.popitem()[1])

    def want_weight(self, weight: Array, device: Device, use: _WeightUse) -> None:
        self._uses.setdefault(id(weight), (weight, {}))[1].setdefault(device, []).append(use)

    def _deliver(self, weight: Array, uses: dict[Device, list[_WeightUse]]) -> None:
        """One weight at a time, so that no more than one original lives beside what is packed."""
        for device, readers in uses.items():
            self.checkpoint()
            allocator = self.allocators.for_weights(device)
            tensor = source = Tensor.from_array(weight)
            if id(weight) in self.lent and self.lent[id(weight)].info.device == device:
                tensor = self.lent[id(weight)]
            elif weight.dtype != STRING:
                tensor = Tensor.allocate(allocator, weight.shape, weight.dtype)
                self.transfers.copy(source, tensor)
            for provider, kernel, fixed, index in readers:
                packs = self.prepack and isinstance(kernel, Kernel)
                target = self.allocators.for_weights(provider.device)
                if not (packs and guarded(provider.name, "prepack", kernel.prepack, index, tensor, target)):
                    fixed[index] = tensor
        self.evict(weight)


class _WeightUse(NamedTuple):
    provider: ActiveProvider
    kernel: Kernel
    fixed: list[Tensor | None]
    position: int


class _GraphSplicer:
    def __init__(self, splicer: Splicer, graph: Graph, is_main: bool, numbers: Iterator[int]) -> None:
        self.splicer = splicer
        self.graph = graph
        self.is_main = is_main
        self.assignments = assign(graph, splicer.providers, splicer.logger, numbers)
        self.results = set(graph.outputs) if is_main else set()
        self.made: dict[Value, Place] = {}
        self.read: dict[Value, list[Place]] = {}
        self.twins: dict[tuple[Value, Device], Value] = {}

    def run(self) -> None:
        graph = self.graph
        self._survey()
        if self.is_main:
            self.splicer.inputs = [self._input_place(value) for value in graph.inputs]
            self.splicer.outputs = [self._output_place(value) for value in graph.outputs]
        # Providers compile from the whole graph, so nothing is removed before the last is done.
        nodes = [self._compile(assignment) for assignment in self.assignments if assignment.partition.outputs]
        for assignment in self.assignments:
            for node in assignment.partition.nodes:
                graph.remove(node)
        for node in nodes:
            graph.add(node)
        self._connect()
        graph.sort()

    def _survey(self) -> None:
        """Notes where each value is made and where it is read."""
        owners = {node: assignment for assignment in self.assignments for node in assignment.partition.nodes}
        seen: set[str] = set()
        for node in self.graph.nodes:
            assignment = owners.get(node)
            if assignment is None:
                self.splicer.left_on_cpu.append(node)
                self.made |= dict.fromkeys(node.writes(), Place())
                for value in filter(None, node.inputs):  # what its bodies capture is copied if need be
                    self.read.setdefault(value, []).append(Place())
            elif assignment.partition.name not in seen:
                seen.add(assignment.partition.name)
                provider = assignment.provider
                for value in assignment.partition.inputs:
                    self.read.setdefault(value, []).append(Place(self._reading_device(assignment, value), provider))
                for value in assignment.partition.outputs:
                    on_host = self._stays_on_host(assignment, value)
                    self.made[value] = Place(provider.host_output_device if on_host else provider.device, provider)
        for value, place in self.made.items():
            if place.device.is_cpu_accessible:
                device = self._host_device(value, place.device)
                self.made[value] = Place(device, place.provider)
                if place.provider is None and device != HOST:
                    self.splicer.placements[value] = self._allocator(device)

    @staticmethod
    def _stays_on_host(assignment: Assignment, value: Value) -> bool:
        dtype = value.fact.known_dtype
        is_text = dtype is not None and dtype == STRING
        return assignment.provider.device.is_cpu_accessible or value in assignment.on_host or is_text

    def _reading_device(self, assignment: Assignment, value: Value) -> Device:
        provider = assignment.provider
        return provider.host_input_device if self._stays_on_host(assignment, value) else provider.device

    def _host_device(self, value: Value, start: Device = HOST) -> Device:
        """The memory in the CPU's reach that suits the value's readers."""
        return preferred_device(start, [p.provider.host_input_device for p in self.read.get(value, ()) if p.provider])

    def _allocator(self, device: Device) -> Allocator:
        allocator = self.splicer.allocators.find(device)
        if allocator is None:
            raise Fail(f"a provider asks for memory on {describe_device(device)}, and none has an allocator for it")
        return allocator

    def _input_place(self, value: Value) -> Place:
        readers = self.read.get(value)
        if not readers:
            return Place()
        sides = {side_of(place.device) for place in readers}
        if len(sides) == 1 and HOST not in sides:
            return readers[0]
        return Place(self._host_device(value), readers[0].provider)

    def _output_place(self, value: Value) -> Place:
        return self.made.get(value) or (self._input_place(value) if value in self.graph.inputs else Place())

    def _on(self, value: Value, device: Device) -> Value:
        side = side_of(device)
        if side != HOST and (value, side) not in self.twins:
            self.twins[value, side] = Value(value.name)
        return self.twins.get((value, side), value)

    def _compile(self, assignment: Assignment) -> Node:
        provider, partition = assignment.provider, assignment.partition
        self.splicer.checkpoint()
        kernel = guarded(provider.name, f"compile {partition.name}", provider.provider.compile, partition)
        fixed: list[Tensor | None] = [None] * len(partition.inputs)
        inputs, inlets = [], []
        for index, value in enumerate(partition.inputs):
            device = self._reading_device(assignment, value)
            if is_weight(value):
                home = provider.host_output_device if device.is_cpu_accessible else device
                self.splicer.want_weight(value.fact.content, home, _WeightUse(provider, kernel, fixed, index))
            else:
                inputs.append(self._on(value, device))
                inlets.append((index, self._allocator(device)))
        outputs = [self._on(value, self.made[value].device) for value in partition.outputs]
        outlets = [self._outlet(value) for value in partition.outputs]
        step = KernelStep(kernel, fixed, inlets, outlets, self._allocator(provider.device))
        return step_node(provider.name, partition.name, inputs, outputs, step)

    def _outlet(self, value: Value) -> Outlet:
        dims = value.fact.known_shape
        shape = None if dims is None else tuple(dim if isinstance(dim, int) else None for dim in dims)
        allocator = self._allocator(self.made[value].device)
        return Outlet(value.name, allocator, value.fact.known_dtype, shape, value in self.results)

    def _connect(self) -> None:
        """Gives a producer to each value and twin that is read and has none."""
        graph = self.graph
        homes = {value: place.device for value, place in self.made.items()}
        if self.is_main:  # the session brings feeds to their devices, and results from theirs
            homes |= {value: place.device for value, place in zip(graph.inputs, self.splicer.inputs)}
            for index, value in enumerate(graph.inputs):
                graph.inputs[index] = self._on(value, homes[value])
                graph.inputs[index].declared = value.declared
            graph.outputs = [self._on(value, homes.get(value, HOST)) for value in graph.outputs]
        for (value, side), twin in self.twins.items():
            if side != side_of(homes.get(value, HOST)):
                reader = next(place for place in self.read[value] if side_of(place.device) == side)
                self._copy("MemcpyFromHost", value, twin, reader.device)
        outputs = set(graph.outputs)
        for value, home in homes.items():
            if not home.is_cpu_accessible and (value.readers or value in outputs):
                self._copy("MemcpyToHost", self._on(value, home), value, self._host_device(value))

    def _copy(self, op_type: str, source: Value, destination: Value, device: Device) -> None:
        step = copy_step(self._allocator(device), self.splicer.transfers)
        self.graph.add(step_node(op_type, f"{op_type}_{source.name}", [source], [destination], step))
