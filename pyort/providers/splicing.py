"""Puts providers' kernels into a graph, with the weights, memory and copies that they need.

What is left is a graph for the CPU's planner. An original value always stands for the data in the CPU's reach; data on
another device gets a twin value, of which the planner knows nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from pyort.base.errors import Fail, InvalidGraph
from pyort.base.logging import Logger
from pyort.graph.ir import Graph, Model, Node, Value
from pyort.memory.allocator_tables import SessionAllocators
from pyort.memory.allocators import Allocator
from pyort.memory.devices import HOST, Device, describe_device, side_of
from pyort.memory.element_types import STRING, Array
from pyort.memory.transfers import Transfers
from pyort.memory.values import Tensor
from pyort.ops.external import may_have_effects
from pyort.providers.active import ActiveProvider, Place, preferred_device
from pyort.providers.factories import guarded
from pyort.providers.interface import Kernel
from pyort.providers.partitioning import Assignment, assign, is_weight
from pyort.providers.steps import KernelStep, Outlet, copy_step, step_node

if TYPE_CHECKING:
    from pyort.graph.drafts import DraftNode


class Splicer:
    """Takes a model and its bodies through `claim`, `compile` and `splice`, in that order.

    `checkpoint` may raise to end the load. `lent` has the caller's tensor for each added initializer, by the id of its
    array.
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
        checkpoint: Callable[[], None],
    ) -> None:
        self.providers = providers
        self.allocators = allocators
        self.transfers = transfers
        self.logger = logger
        self.prepack = prepack
        self.lent = lent
        self.checkpoint = checkpoint
        self.placements: dict[Value, Allocator] = {}  # These are for values that the CPU's kernels make.
        self.owners: list[tuple[str, list[Node]]] = []  # This lists each partition with its provider's name.
        self.left_on_cpu: list[Node] = []
        self.copies = 0
        self.inputs: list[Place] = []
        self.outputs: list[Place] = []
        self._graphs: list[_GraphSplicer] = []
        self._placed: dict[tuple[int, Device], Tensor] = {}
        # By the id of a constant: the constant, and the kernels' inputs that wait for it on each device.
        self._uses: dict[int, tuple[Array, dict[Device, list[_WeightUse]]]] = {}

    def claim(self, model: Model) -> None:
        """Gathers the claims in the main graph, and in the bodies of unclaimed nodes. It changes no graph."""
        graphs, numbers = [model.graph], count()
        for graph in graphs:
            self._graphs.append(part := _GraphSplicer(self, graph, graph is model.graph, numbers))
            graphs += [body for node in graph.nodes if node not in part.claimed for body in node.subgraphs()]

    def nodes_to_compile(self) -> Iterator[tuple[str, Node]]:
        """Yields each node that a provider has no ready kernel for, after that provider's name."""
        for assignment in (each for part in self._graphs for each in part.assignments if each.claim.is_compiled):
            yield from ((assignment.provider.name, node) for node in assignment.partition.nodes)

    def compile(self) -> None:
        """Has each provider compile its partitions of each graph."""
        for part in self._graphs:
            part.kernels = [pair for provider in self.providers for pair in part.compile(provider)]

    def context_nodes(self) -> dict[Node, DraftNode | None]:
        """Returns what stands for each compiled node in a context model.

        The first node of a partition gets the kernel's context node, and the others get None.
        """
        stand_ins: dict[Node, DraftNode | None] = {}
        for assignment, kernel in (pair for part in self._graphs for pair in part.kernels):
            first, *rest = assignment.partition.nodes
            if draft := getattr(kernel, "context_node", None):
                known = {value.name for node in assignment.partition.nodes for value in (*node.reads(), *node.writes())}
                if unknown := {*draft.inputs, *draft.outputs} - {*known, ""}:
                    raise InvalidGraph(f"the context node of {assignment.partition.name} names {sorted(unknown)}")
                stand_ins |= {first: draft} | dict.fromkeys(rest)
        return stand_ins

    def splice(self) -> None:
        """Replaces the claimed nodes with their kernels, and then gives the kernels their weights."""
        while self._graphs:
            self._graphs.pop(0).splice()
        while self._uses:
            self._deliver(*self._uses.popitem()[1])

    def want_weight(self, weight: Array, device: Device, use: _WeightUse) -> None:
        """Notes that a kernel's input needs this weight on this device."""
        self._uses.setdefault(id(weight), (weight, {}))[1].setdefault(device, []).append(use)

    def placed(self, weight: Array, device: Device) -> Tensor:
        """Returns the weight as a tensor on the device. It is copied there at most once."""
        if (id(weight), device) not in self._placed:
            tensor = source = Tensor.from_array(weight)
            if id(weight) in self.lent and self.lent[id(weight)].info.device == device:
                tensor = self.lent[id(weight)]
            elif weight.dtype != STRING:
                tensor = Tensor.allocate(self.allocators.for_weights(device), weight.shape, weight.dtype)
                self.transfers.copy(source, tensor)
            self._placed[id(weight), device] = tensor
        return self._placed[id(weight), device]

    def _deliver(self, weight: Array, uses: dict[Device, list[_WeightUse]]) -> None:
        """Offers a weight to its kernels for prepacking, and makes it a fixed input of those that decline.

        Weights go one at a time, so that no more than one original lives beside what is packed.
        """
        for device, readers in uses.items():
            self.checkpoint()
            tensor = self.placed(weight, device)
            del self._placed[id(weight), device]
            for provider, kernel, fixed, index in readers:
                packs = self.prepack and isinstance(kernel, Kernel)
                target = self.allocators.for_weights(provider.device)
                if not (packs and guarded(provider.name, "prepack", kernel.prepack, index, tensor, target)):
                    fixed[index] = tensor


class _WeightUse(NamedTuple):
    """An input of a kernel that waits for a weight, which goes to `fixed[position]`."""

    provider: ActiveProvider
    kernel: Kernel
    fixed: list[Tensor | None]
    position: int


class _GraphSplicer:
    """The part of a `Splicer`'s work that concerns one graph. Making it gathers the claims."""

    def __init__(self, splicer: Splicer, graph: Graph, is_main: bool, numbers: Iterator[int]) -> None:
        self.splicer = splicer
        self.graph = graph
        self.is_main = is_main
        assignments = assign(graph, splicer.providers, splicer.logger, numbers)
        splicer.owners += [(assignment.provider.name, assignment.partition.nodes) for assignment in assignments]
        self.assignments = [assignment for assignment in assignments if not assignment.claim.is_delegated]
        self.claimed = {node for assignment in self.assignments for node in assignment.partition.nodes}
        owned = {node for assignment in assignments for node in assignment.partition.nodes}
        splicer.left_on_cpu += [node for node in graph.nodes if node not in owned]
        self.kernels: list[tuple[Assignment, Any]] = []
        self.results = {value: index for index, value in enumerate(graph.outputs)} if is_main else {}
        self.made: dict[Value, Place] = {}
        self.read: dict[Value, list[Place]] = {}
        self.twins: dict[tuple[Value, Device], Value] = {}

    def compile(self, provider: ActiveProvider) -> list[tuple[Assignment, Any]]:
        """Has a provider compile its partitions, except those that have neither results nor effects."""
        own = [each for each in self.assignments if each.provider is provider]
        own = [each for each in own if each.partition.outputs or any(map(may_have_effects, each.partition.nodes))]
        if not own:
            return []
        self.splicer.checkpoint()
        partitions = [each.partition._replace(placed=partial(self._placed, each)) for each in own]
        doing = f"compile {own[0].partition.name if len(own) == 1 else 'its partitions'}"
        return list(zip(own, provider.call(doing, "compile_all", self.graph, partitions), strict=True))

    def _placed(self, assignment: Assignment, value: Value) -> Tensor:
        """Returns a constant input of a partition in the memory where its kernel will get it."""
        return self.splicer.placed(value.fact.content, self._weight_device(assignment, value))

    def _weight_device(self, assignment: Assignment, value: Value) -> Device:
        """Returns the device on which a partition's weight is stored."""
        device = self._reading_device(assignment, value)
        return assignment.provider.host_output_device if device.is_cpu_accessible else device

    def splice(self) -> None:
        """Replaces each partition with one node, and adds the copies between devices."""
        graph = self.graph
        self._survey()
        if self.is_main:
            self.splicer.inputs = [self._input_place(value) for value in graph.inputs]
            self.splicer.outputs = [self._output_place(value) for value in graph.outputs]
        nodes = [self._step(assignment, kernel) for assignment, kernel in self.kernels]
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
                self.made |= dict.fromkeys(node.writes(), Place())
                for value in filter(None, node.inputs):  # What its bodies capture is copied if need be.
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
        """Tells whether the partition reads or makes this value in the CPU's reach."""
        dtype = value.fact.known_dtype
        is_text = dtype is not None and dtype == STRING
        return assignment.provider.device.is_cpu_accessible or value in assignment.on_host or is_text

    def _reading_device(self, assignment: Assignment, value: Value) -> Device:
        """Returns the device on which the partition reads this value."""
        provider = assignment.provider
        return provider.host_input_device if self._stays_on_host(assignment, value) else provider.device

    def _host_device(self, value: Value, start: Device = HOST) -> Device:
        """Chooses the memory in the CPU's reach that suits the value's readers."""
        return preferred_device(start, [p.provider.host_input_device for p in self.read.get(value, ()) if p.provider])

    def _allocator(self, device: Device) -> Allocator:
        """Returns the session's allocator for a device, or raises if it has none."""
        allocator = self.splicer.allocators.find(device)
        if allocator is None:
            raise Fail(f"a provider asks for memory on {describe_device(device)}, and none has an allocator for it")
        return allocator

    def _input_place(self, value: Value) -> Place:
        """Places an input on a device if all its readers are there, and otherwise in the CPU's reach."""
        readers = self.read.get(value)
        if not readers:
            return Place()
        sides = {side_of(place.device) for place in readers}
        if len(sides) == 1 and HOST not in sides:
            return readers[0]
        return Place(self._host_device(value), readers[0].provider)

    def _output_place(self, value: Value) -> Place:
        """Places an output where it is made, or where it is fed if it is also an input."""
        return self.made.get(value) or (self._input_place(value) if value in self.graph.inputs else Place())

    def _on(self, value: Value, device: Device) -> Value:
        """Returns what stands for the value on a device: the value itself in the CPU's reach, or else a twin."""
        side = side_of(device)
        if side != HOST and (value, side) not in self.twins:
            self.twins[value, side] = Value(value.name)
        return self.twins.get((value, side), value)

    def _step(self, assignment: Assignment, kernel: Any) -> Node:
        """Makes the node that calls a partition's kernel. Its weights are no inputs, and are delivered later."""
        provider, partition = assignment.provider, assignment.partition
        fixed: list[Tensor | None] = [None] * len(partition.inputs)
        inputs, inlets = [], []
        for index, value in enumerate(partition.inputs):
            device = self._reading_device(assignment, value)
            if is_weight(value):
                home = self._weight_device(assignment, value)
                self.splicer.want_weight(value.fact.content, home, _WeightUse(provider, kernel, fixed, index))
            else:
                inputs.append(self._on(value, device))
                inlets.append((index, self._allocator(device)))
        outputs = [self._on(value, self.made[value].device) for value in partition.outputs]
        outlets = [self._outlet(value) for value in partition.outputs]
        step = KernelStep(kernel, fixed, inlets, outlets, self._allocator(provider.device), provider.name)
        if assignment.claim.is_compiled:
            return step_node(provider.name, partition.name, inputs, outputs, step)
        return step_node(partition.nodes[0].op_type, partition.nodes[0].name, inputs, outputs, step)

    def _outlet(self, value: Value) -> Outlet:
        """Describes a kernel's output: its memory, and what is known of its type and shape."""
        dims = value.fact.known_shape
        shape = None if dims is None else tuple(dim if isinstance(dim, int) else None for dim in dims)
        allocator = self._allocator(self.made[value].device)
        return Outlet(value.name, allocator, value.fact.known_dtype, shape, self.results.get(value))

    def _connect(self) -> None:
        """Gives a producer to each value and twin that is read and has none."""
        graph = self.graph
        homes = {value: place.device for value, place in self.made.items()}
        if self.is_main:  # The session brings feeds to their devices, and results from theirs.
            homes |= {value: place.device for value, place in zip(graph.inputs, self.splicer.inputs)}
            for index, value in enumerate(graph.inputs):
                graph.inputs[index] = self._on(value, homes[value])
                graph.inputs[index].declared = value.declared
            graph.outputs = [self._on(value, homes.get(value, HOST)) for value in graph.outputs]
        for (value, side), twin in self.twins.items():
            if side != side_of(homes.get(value, HOST)):
                reader = next(place for place in self.read[value] if side_of(place.device) == side)
                self._copy("MemcpyFromHost", value, twin, reader.provider, HOST, reader.device)
        outputs = set(graph.outputs)
        for value, home in homes.items():
            if not home.is_cpu_accessible and (value.readers or value in outputs):
                maker = self.made[value].provider if value in self.made else None
                self._copy("MemcpyToHost", self._on(value, home), value, maker, home, self._host_device(value))

    def _copy(
        self, op_type: str, source: Value, copy: Value, provider: ActiveProvider | None, start: Device, end: Device
    ) -> None:
        """Adds a node that copies from the device `start` to `end`, by the provider's own kernel if it has one."""
        value, name = source if start.is_cpu_accessible else copy, f"{op_type}_{source.name}"
        step: Any = copy_step(self._allocator(end), self.splicer.transfers)
        node = Node(op_type, [value], [value], domain="", name=name)
        if provider and (kernel := provider.call(f"compile {name}", "compile_copy", node)):
            ends = [(0, self._allocator(start))], [Outlet(value.name, self._allocator(end), None, None, None)]
            step = KernelStep(kernel, [None], *ends, self._allocator(provider.device), provider.name)
        self.graph.add(step_node(op_type, name, [source], [copy], step))
        self.splicer.copies += 1
