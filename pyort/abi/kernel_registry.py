"""Holds a plugin's kernels for single operators, with their definitions and the choice among them."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

from pyort.abi import foreign, handles
from pyort.abi.foreign import Struct
from pyort.abi.kernel_calls import KernelCall, KernelInfo, Wiring
from pyort.abi.library import ffi, raise_for_status
from pyort.base.errors import Fail
from pyort.graph.ir import Node, Value
from pyort.memory.allocators import Allocator, owning_array
from pyort.memory.devices import MEM_TYPE_DEFAULT
from pyort.memory.element_types import BOOL, INT32, INT64, UINT8, Array, DType
from pyort.memory.shared_weights import SharedWeights
from pyort.memory.values import Tensor
from pyort.providers.interface import Kernel
from pyort.providers.steps import KernelContext


@dataclass(eq=False)
class KernelDefinition:
    """An `OrtKernelDef`, and its builder."""

    op_type: str = ""
    domain: str = ""
    provider_name: str = ""
    first: int = 1
    last: int = 2**31 - 1
    input_memory: dict[int, int] = field(default_factory=dict)
    output_memory: dict[int, int] = field(default_factory=dict)
    constraints: dict[str, frozenset[DType]] = field(default_factory=dict)

    def reads_host(self, index: int) -> bool:
        return self.input_memory.get(index, MEM_TYPE_DEFAULT) != MEM_TYPE_DEFAULT

    def writes_host(self, index: int) -> bool:
        return self.output_memory.get(index, MEM_TYPE_DEFAULT) != MEM_TYPE_DEFAULT

    def values_on_host(self, node: Node) -> list[Value]:
        """Lists the node's inputs and outputs that the kernel wants in CPU memory."""
        ends = ((node.inputs, self.reads_host), (node.outputs, self.writes_host))
        return [value for values, is_on_host in ends for i, value in enumerate(values) if value and is_on_host(i)]

    def takes(self, node: Node, since: int, schema: Any) -> bool:
        """Tells whether the kernel suits the node's version and types.

        A kernel with no last version was written for its first, and a later one may mean something else.
        """
        if not (since == self.first or self.first < since <= self.last < 2**31 - 1):
            return False
        ends = [
            [value and value.completed_type(value.declared) for value in end] for end in (node.inputs, node.outputs)
        ]
        dtypes = [[getattr(declared, "dtype", None) for declared in end] for end in ends]
        present = [dtype for dtype, value in zip(dtypes[0] + dtypes[1], node.inputs + node.outputs) if value]
        if any(dtype is None for dtype in present):
            return False
        if schema is None:
            return self._takes_without_schema(present)
        return all(
            end[index] is None or end[index] in allowed
            for name, allowed in self.constraints.items()
            for end, places in zip(dtypes, schema.places_of(name))
            for index in places
            if index < len(end)
        )

    def _takes_without_schema(self, dtypes: list[Any]) -> bool:
        """Guesses whether the types fit, since nothing says which value a constraint is for.

        Lengths and masks often have no constraint.
        """
        if not self.constraints:
            return True
        leading = self.constraints.get("T") or self.constraints.get("T1")
        allowed = frozenset((INT32, INT64, BOOL)).union(*self.constraints.values())
        return allowed.issuperset(dtypes) and (not leading or not leading.isdisjoint(dtypes))


class FlatteningWiring(Wiring):
    """Before opset 13, Softmax and its kin join all axes from `axis` on. Kernels get that wrong, so we do it."""

    axis = 1

    @staticmethod
    def is_needed(info: KernelInfo) -> bool:
        is_softmax = not info.domain and info.op_type in ("Softmax", "LogSoftmax", "Hardmax")
        return is_softmax and info.since < 13 and info.attributes["axis"] >= 0

    def call_for(self, context: KernelContext) -> KernelCall:
        call, x = KernelCall(self, context), context.inputs[0]
        if x is not None and self.axis < len(x.shape) - 1:
            shape = (*x.shape[: self.axis], prod(x.shape[self.axis :]))
            ends = call.input(0), call.output(0, x.shape)
            call.inputs[0], call.outputs[0] = (Tensor(y.storage.reshape(shape), shape, y.dtype, y.info) for y in ends)  # type: ignore[union-attr]
        return call


class RegisteredKernel(NamedTuple):
    """A kernel's definition, with the plugin's function that creates it and that function's state."""

    definition: KernelDefinition
    create: Any
    state: int

    def created(self, info_handle: int) -> int:
        """Has the plugin create the kernel, and returns the address of its `OrtKernelImpl`."""
        made = ffi.new("uintptr_t*")
        raise_for_status(foreign.call(self.create, self.state, info_handle, made))
        if not made[0]:
            raise Fail("the plugin's function that creates the kernel gave NULL")
        return made[0]


class KernelRegistry:
    """An `OrtKernelRegistry`, which holds kernels by domain and operator type."""

    def __init__(self) -> None:
        self.kernels: dict[tuple[str, str], list[RegisteredKernel]] = {}

    def find(self, node: Node, provider_name: str) -> RegisteredKernel | None:
        """Returns the provider's first kernel that takes the node, or None."""
        from pyort.abi.schemas import schema_of, since_version

        for kernel in self.kernels.get((node.domain, node.op_type), ()):
            definition = kernel.definition
            if definition.provider_name == provider_name and definition.takes(
                node, since_version(node), schema_of(node)
            ):
                return kernel
        return None


# This holds the `OrtKernelImpl`s of `CreateIfKernel` and its like by address, each with the plugin's helper, if any.
control_flow_kernels: dict[int, tuple[Any, Struct | None]] = {}


def release_kernel(address: int) -> None:
    """Releases an `OrtKernelImpl`. For one of our control-flow kernels, it releases the plugin's helper."""
    _, helper = control_flow_kernels.pop(address, (None, Struct("OrtKernelImpl", address)))
    if helper:
        helper.call_or(None, "Release")


class PackedWeights:
    """An `OrtSharedPrePackedWeightCache`, which takes over the buffers that a kernel has packed."""

    def __init__(self, allocator: Allocator) -> None:
        self._allocator = allocator
        self.buffers: list[Array] = []

    def store(self, addresses: Sequence[int], sizes: Sequence[int]) -> None:
        """Takes over the buffers, each of which is freed when its array is gone."""
        free = self._allocator.free
        self.buffers += [owning_array(at, size, (size,), UINT8, free) for at, size in zip(addresses, sizes)]


class RegistryKernel(Kernel):
    """A kernel from a plugin's registry. `owner` is the provider, which outlives it."""

    def __init__(
        self,
        registered: RegisteredKernel,
        info: KernelInfo,
        wiring: Wiring,
        shared: SharedWeights | None,
        owner: object,
    ) -> None:
        self._info, self._wiring, self._shared = info, wiring, shared
        self._packed: list[Any] = []
        self._scope = scope = handles.Scope()
        foreign.on_release(self, _release, made := [], scope, self._packed, owner)
        made.append(registered.created(scope.lend("OrtKernelInfo", info)))
        self._kernel = Struct("OrtKernelImpl", made[0])

    def prepack(self, index: int, weight: Tensor, allocator: Allocator) -> bool:
        places = [place for place, source in enumerate(self._wiring.sources) if source == index]
        return bool(self._kernel.member("PrePackWeight")) and all([self._pack(at, weight, allocator) for at in places])  # noqa: C419

    def _pack(self, place: int, weight: Tensor, allocator: Allocator) -> bool:
        """Offers the weight to the kernel as the node's input `place`, and tells whether the kernel has packed it."""
        cache = PackedWeights(allocator)
        with handles.Scope() as scope:
            offered = (
                scope.lend("OrtSharedPrePackedWeightCache", cache) if allocator.info.device.is_cpu_accessible else 0
            )
            arguments = scope.lend("OrtValue", weight), place, self._scope.lend("OrtAllocator", allocator), offered
            is_packed = self._kernel.get("PrePackWeight", *arguments)
        if cache.buffers and not is_packed:
            raise Fail("the kernel stored packed weights, and then said that it had packed nothing")
        if cache.buffers:
            buffers = [self._deduplicated(buffer) for buffer in cache.buffers]
            self._packed += buffers
            addresses, sizes = foreign.words(x.ctypes.data for x in buffers), foreign.words(x.size for x in buffers)
            self._kernel.do("SetSharedPrePackedWeight", addresses, sizes, len(buffers), place)
        if is_packed:
            self._info.constants.pop(place, None)
        return is_packed

    def _deduplicated(self, buffer: Array) -> Array:
        """Returns an equal buffer that the sessions share already, or else shares and returns this one."""
        if self._shared is None:
            return buffer
        key = (self._info.op_type, self._info.host.device, hashlib.sha256(buffer.data).digest())
        with self._shared.lock:
            found = self._shared.find(key)
            if found is None:
                self._shared.add({key: buffer})
            return buffer if found is None else found

    def __call__(self, context: KernelContext) -> None:
        self._wiring.run(context, lambda handle: self._kernel.do("Compute", handle))


def _release(made: list[int], scope: handles.Scope, *_: object) -> None:
    with scope:
        for address in made:
            release_kernel(address)
