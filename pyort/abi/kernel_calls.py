"""Holds what a C kernel is told when it is made and when it is called: `OrtKernelInfo` and `OrtKernelContext`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

from pyort.abi import handles
from pyort.base.errors import Fail, InvalidArgument
from pyort.base.logging import Logger
from pyort.graph.ir import Graph, Node, Port, Value
from pyort.graph.types import TensorType
from pyort.memory import values
from pyort.memory.allocators import Allocator
from pyort.memory.devices import HOST, Device, side_of
from pyort.memory.element_types import STRING, UINT8, DType, packed_size
from pyort.memory.values import Tensor
from pyort.providers.interface import Partition, Resources
from pyort.providers.partitioning import is_weight
from pyort.providers.steps import KernelContext, moved
from pyort.runtime.results import as_value


class Host(NamedTuple):
    """What all the kernels of one provider have in common. `ep` is the address of its `OrtEp`, or 0."""

    resources: Resources
    device: Device
    logger: Logger
    config: Mapping[str, str]
    ep: int = 0

    def allocator(self, on_host: bool) -> Allocator:
        """Returns the session's allocator for the CPU's memory, or for that of the provider's device."""
        return self.resources.allocators.require(HOST if on_host else self.device)


def _port(value: Value | None) -> Port:
    return Port(value.name, value.completed_type(value.declared)) if value else Port("", None)


class KernelInfo:
    """An `OrtKernelInfo`. Kernels keep it, so it refers to nothing in the model."""

    def __init__(self, host: Host, node: Node, since: int, attributes: Mapping[str, Any]) -> None:
        self.host = host
        self.name, self.op_type, self.domain, self.since = node.name, node.op_type, node.domain, since
        self.attributes = {name: value for name, value in attributes.items() if not isinstance(value, Graph)}
        self.inputs = [_port(value) for value in node.inputs]
        self.outputs = [_port(value) for value in node.outputs]
        self.constants: dict[int, Tensor] = {}

    def show_constants(self, node: Node, partition: Partition) -> None:
        """Lets the kernel read the node's weights, in the memory where it will get them."""
        assert partition.placed
        self.constants = {i: partition.placed(x) for i, x in enumerate(node.inputs) if x and is_weight(x)}

    def copy(self) -> KernelInfo:
        return copy.copy(self)


def _dtype_of(value: Value | None) -> DType | None:
    if value and value.fact.known_dtype is not None:
        return value.fact.known_dtype
    return value.declared.dtype if value and isinstance(value.declared, TensorType) else None


def _reinterpreted(tensor: Tensor, shape: tuple[int, ...], dtype: DType) -> Tensor | None:
    """Returns a tensor of another shape and type in the same memory, or None if the sizes differ."""
    values.check_shape(shape)
    if STRING in (dtype, tensor.dtype):
        fits = dtype == tensor.dtype and prod(shape) == prod(tensor.shape)
        return Tensor.from_array(tensor.storage.reshape(shape)) if fits else None
    if packed_size(prod(shape), dtype) != tensor.size_in_bytes:
        return None
    return Tensor.from_buffer(tensor.storage.reshape(-1).view(UINT8), shape, dtype, tensor.info)


class Wiring:
    """Maps a node's inputs and outputs to its partition's, which leave out what is repeated, omitted or unread.

    `reads_host` and `writes_host` say of an index whether the kernel wants CPU memory there. `aliases` has the input
    of each output that the kernel takes to be that input's buffer.
    """

    def __init__(
        self,
        host: Host,
        partition: Partition,
        node: Node | None = None,
        reads_host: Callable[[int], bool] = lambda _: False,
        writes_host: Callable[[int], bool] = lambda _: False,
        aliases: Mapping[int, int] | None = None,
    ) -> None:
        inputs, outputs = (node.inputs, node.outputs) if node else (partition.inputs, partition.outputs)
        self.host = host
        self.sources = [partition.inputs.index(value) if value else None for value in inputs]
        self.homes = [host.allocator(reads_host(index)) for index in range(len(inputs))]
        self.outlets = [partition.outputs.index(value) if value in partition.outputs else None for value in outputs]
        self.spares = [host.allocator(writes_host(i)) if value else None for i, value in enumerate(outputs)]
        self.aliases = aliases or {}
        self.dtypes = [_dtype_of(value) for value in outputs]

    def call_for(self, context: KernelContext) -> KernelCall:
        return KernelCall(self, context)

    def run(self, context: KernelContext, compute: Callable[[int], None]) -> None:
        """Calls `compute` with an `OrtKernelContext` handle that ends when it returns."""
        kind = handles.kinds["OrtKernelContext"]
        handle = kind.own(self.call_for(context))
        kind.borrowed.add(handle)
        try:
            compute(handle)
        finally:
            kind.end(handle)


class KernelCall:
    """An `OrtKernelContext`. Its indices are those of the node."""

    def __init__(self, wiring: Wiring, context: KernelContext) -> None:
        self.wiring = wiring
        self.host = wiring.host
        self.context = context
        self.inputs: dict[int, values.Value | None] = {}
        self.outputs: dict[int, Tensor] = {}

    def input(self, index: int) -> values.Value | None:
        """Returns an input in the memory where the kernel wants it, or None for one that the node leaves out."""
        sources = self.wiring.sources
        if index not in self.inputs:
            source = sources[index] if index < len(sources) else None
            data = None if source is None else self.context.inputs[source]
            self.inputs[index] = None if data is None else self._placed(data, self.wiring.homes[index])
        return self.inputs[index]

    def _placed(self, data: Any, home: Allocator) -> values.Value:
        """Wraps data as a value, and copies a tensor that is not on the device of `home`."""
        # The value is read both on the CPU and on the device.
        if isinstance(data, Tensor) and side_of(data.info.device) != side_of(home.info.device):
            data = moved(data, home, self.host.resources.transfers) if not data.dtype.hasobject else data
        return data if isinstance(data, Tensor) else as_value(data, None, self.host.allocator(on_host=True))

    def supplied_output(self, index: int) -> Tensor | None:
        """Returns the caller's own tensor for an output, if the kernel can write it."""
        outlet = self.wiring.outlets[self._checked(index)]
        return None if outlet is None else self.context.supplied_output(outlet)

    def _checked(self, index: int) -> int:
        if index >= len(self.wiring.outlets):
            raise InvalidArgument(f"the node has {len(self.wiring.outlets)} outputs, so none has the index {index}")
        return index

    def output(self, index: int, shape: Sequence[int]) -> Tensor | None:
        """Returns the tensor that the kernel fills for an output, or None for one that the node leaves out."""
        wiring = self.wiring
        spare = wiring.spares[index] if index < len(wiring.spares) else None
        if spare is None:
            return None
        outlet, dtype = wiring.outlets[index], wiring.dtypes[index]
        if dtype is None:
            raise Fail(f"the element type of output {index} is not known; declare it in the model's value_info")
        if index not in self.outputs:
            aliased = self.input(wiring.aliases[index]) if index in wiring.aliases else None
            wanted = _reinterpreted(aliased, tuple(shape), dtype) if isinstance(aliased, Tensor) else None
            if outlet is None:
                self.outputs[index] = wanted or Tensor.allocate(spare, tuple(shape), dtype)
            elif wanted is None:
                self.outputs[index] = self.context.output(outlet, shape, dtype)
            else:
                self.outputs[index] = self.context.aliased_output(outlet, wanted, self.host.resources.transfers)
        if self.outputs[index].shape != tuple(shape):
            raise InvalidArgument(f"output {index} is already {self.outputs[index]}, and can't become {list(shape)}")
        return self.outputs[index]
