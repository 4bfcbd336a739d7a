"""Makes the nodes that stand for providers' kernels and for copies. To the CPU's planner they are Python steps.

Between steps, a tensor in the CPU's reach is an array, and any other is a `Tensor`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from pyort.base.errors import Fail, InvalidArgument
from pyort.base.logging import Logger
from pyort.graph.ir import Node, Value
from pyort.memory.allocators import Allocator
from pyort.memory.devices import CPU_MEMORY, HOST_ACCESSIBLE, Device, side_of
from pyort.memory.element_types import STRING, DType, name_of
from pyort.memory.streams import SyncStream
from pyort.memory.transfers import Transfers
from pyort.memory.values import Data, Tensor
from pyort.ops.external import OpaqueOperator
from pyort.plan.replay.run_state import RunState


class CurrentRun(NamedTuple):
    """What the steps need to know of the run that they are part of."""

    state: RunState
    config: Mapping[str, str]  # These are the entries of the run's options.
    # The keys come from `side_of`. At first, the caller's own stream is under None.
    streams: dict[Device | None, SyncStream]
    # For each output, this holds the caller's tensor, or None for any memory on its device.
    targets: Mapping[int, Tensor | None]
    logger: Logger
    observe: Callable[[str, Callable[[], None]], None] | None = None  # It runs a provider's kernel in a profiled run.


current_run: ContextVar[CurrentRun] = ContextVar("current_run")  # Operators are not told of the run.


def step_node(
    op_type: str, name: str, inputs: Sequence[Value], outputs: Sequence[Value], step: Callable[..., Sequence[Data]]
) -> Node:
    """Makes a node that is computed by calling `step` on its inputs."""
    node = Node(op_type, inputs, outputs, name=name)
    node.operator = OpaqueOperator(op_type, step)
    return node


def moved(
    data: Data, allocator: Allocator, transfers: Transfers, streams: Mapping[Device | None, SyncStream] | None = None
) -> Data:
    """Returns a copy of a tensor in `allocator`'s memory. Strings, sequences and maps stay where they are."""
    if isinstance(data, np.ndarray) and data.dtype != STRING:
        data = Tensor.from_array(data)
    if not isinstance(data, Tensor):
        return data
    copy = Tensor.allocate(allocator, data.shape, data.dtype)
    device = (copy if data.info.device.is_cpu_accessible else data).info.device
    stream = streams.get(side_of(device)) if streams else None
    transfers.copy(data, copy, stream)
    if stream is not None:
        stream.synchronize()
    return as_data(copy)


def as_data(tensor: Tensor) -> Data:
    """Returns a tensor in the form that passes between steps."""
    return tensor.data() if tensor.info.device.is_cpu_accessible else tensor


def mark_fresh(data: Data) -> Data:
    """Spares a result the copy that keeps callers away from weights and inputs."""
    if isinstance(data, np.ndarray):
        current_run.get().state.fresh[id(data)] = data
    return data


def copy_step(allocator: Allocator, transfers: Transfers) -> Callable[[Data], tuple[Data]]:
    """Makes a step that copies its one input into the allocator's memory."""
    return lambda data: (moved(data, allocator, transfers, current_run.get().streams),)


class Outlet(NamedTuple):
    """An output of a kernel. `dtype` and `shape` are what the rest of the graph was planned for, where known."""

    name: str
    allocator: Allocator
    dtype: DType | None
    shape: tuple[int | None, ...] | None
    result_index: int | None  # It counts among the model's outputs.

    def check(self, shape: tuple[int, ...], dtype: DType) -> None:
        """Raises unless the rest of the graph can read such a tensor."""
        expected = shape if self.shape is None else self.shape
        fits = len(shape) == len(expected) and all(dim in (None, size) for dim, size in zip(expected, shape))
        if not fits or (self.dtype is not None and self.dtype != dtype):
            raise Fail(
                f"the kernel makes {self.name!r} a tensor({name_of(dtype)}) of shape {list(shape)}, and the graph "
                f"needs a tensor({name_of(dtype if self.dtype is None else self.dtype)}) of shape {list(expected)}"
            )


class KernelContext:
    """One call of a kernel.

    `inputs` follow the partition's: a `Tensor` in the memory that the provider asked for, None for a weight that was
    prepacked, and plain data for a sequence or a map. A kernel must not change them, or keep them.
    """

    def __init__(self, inputs: list[Any], outlets: Sequence[Outlet], scratch: Allocator) -> None:
        self.inputs = inputs
        self.allocator = scratch  # It gives memory of the provider's device.
        run = current_run.get()
        self.run_config, self.logger, self._targets = run.config, run.logger, run.targets
        self.stream = run.streams.get(side_of(scratch.info.device))
        self.results: dict[int, Any] = {}
        self._outlets = outlets

    def output(self, index: int, shape: Sequence[int], dtype: Any) -> Tensor:
        """Returns a tensor for the kernel to fill: the caller's own, or a new one that suits its readers."""
        outlet, shape, dtype = self._outlet(index), tuple(map(int, shape)), np.dtype(dtype)
        outlet.check(shape, dtype)
        tensor = self.supplied_output(index)
        if tensor and (tensor.shape, tensor.dtype) == (shape, dtype):
            pass
        elif dtype == STRING:
            tensor = Tensor.from_array(np.full(shape, "", STRING))
        else:
            tensor = Tensor.allocate(outlet.allocator, shape, dtype)
        self.results[index] = tensor
        return tensor

    def aliased_output(self, index: int, source: Tensor, transfers: Transfers) -> Tensor:
        """Makes an output of a tensor that lies in an input's memory. This method is internal.

        An output of the model, or one of memory that can't be written, gets a copy instead.
        """
        outlet = self._outlet(index)
        is_in_place = side_of(source.info.device) == side_of(outlet.allocator.info.device)
        if outlet.result_index is None and is_in_place and source.storage.flags.writeable:
            outlet.check(source.shape, source.dtype)
            self.results[index] = source
        else:
            transfers.copy(source, self.output(index, source.shape, source.dtype))
        return self.results[index]

    def supplied_output(self, index: int) -> Tensor | None:
        """Returns the caller's own tensor for an output, if the kernel can write it."""
        outlet = self._outlet(index)
        target = None if outlet.result_index is None else self._targets.get(outlet.result_index)
        wanted = outlet.allocator.info.device
        if target is None or side_of(target.info.device) != side_of(wanted) or target.dtype == STRING:
            return None
        is_suited = wanted.memory_type != HOST_ACCESSIBLE and not target.address % (wanted.alignment or 1)
        return target if is_suited or target.info.device == wanted else None

    def set_output(self, index: int, data: list[Data] | dict[Any, Any] | None) -> None:
        """Sets an output that is a sequence, a map or an empty optional, all of which live on the CPU."""
        self._outlet(index)
        if not (data is None or isinstance(data, (list, dict))):
            raise InvalidArgument("set_output takes a list, a dict or None; get a tensor from `output`")
        self.results[index] = data

    def _outlet(self, index: int) -> Outlet:
        if not 0 <= index < len(self._outlets):
            raise InvalidArgument(f"the partition has {len(self._outlets)} outputs, so none has the index {index}")
        return self._outlets[index]


class KernelStep:
    """Calls a provider's kernel as a step of the CPU's program.

    `fixed` holds every input of the kernel that is not one of the node: weights, and None where `inlets` point. Each
    inlet gives the kernel's index and the memory for one of the node's inputs.
    """

    def __init__(
        self,
        kernel: Callable[[KernelContext], None],
        fixed: list[Tensor | None],
        inlets: list[tuple[int, Allocator]],
        outlets: list[Outlet],
        scratch: Allocator,
        provider_name: str,
    ) -> None:
        self.provider_name = provider_name
        self._kernel = kernel
        self._fixed = fixed
        self._inlets = inlets
        self._outlets = outlets
        self._scratch = scratch

    def __call__(self, *fed: Data) -> tuple[Data, ...]:
        inputs: list[Any] = self._fixed.copy()
        for (index, allocator), data in zip(self._inlets, fed, strict=True):
            inputs[index] = _suited(data, allocator) if isinstance(data, np.ndarray) else data
        context = KernelContext(inputs, self._outlets, self._scratch)
        observe = current_run.get().observe
        observe(self.provider_name, lambda: self._kernel(context)) if observe else self._kernel(context)
        results = []
        for index, outlet in enumerate(self._outlets):
            if index not in context.results:
                raise Fail(f"the kernel gave no value for its output {outlet.name!r}")
            result = context.results[index]
            data = as_data(result) if isinstance(result, Tensor) else result
            results.append(data if outlet.result_index is None else mark_fresh(data))
        return tuple(results)


def _suited(array: np.ndarray[Any, Any], allocator: Allocator) -> Tensor:
    """Wraps an array as a tensor in the kind of memory that `allocator` gives.

    Placement usually has it there already, and otherwise it is copied.
    """
    info = allocator.info
    if array.dtype == STRING:
        return Tensor.from_array(array, CPU_MEMORY)
    tensor = Tensor.from_array(array, info)
    if array.size and (
        tensor.address % (info.device.alignment or 1)
        or (info.device.memory_type == HOST_ACCESSIBLE and not allocator.locate(tensor.address))
    ):
        return tensor.copy(allocator)
    return tensor
