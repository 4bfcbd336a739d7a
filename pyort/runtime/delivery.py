"""Puts a run's results where the caller wants them: into values that it supplies, or into a device's memory."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter

import numpy as np

from pyort.base.addresses import address_of
from pyort.base.errors import InvalidArgument, OrtError
from pyort.graph import ir
from pyort.memory import values
from pyort.memory.allocators import Allocator
from pyort.memory.element_types import STRING, Array
from pyort.memory.sparse import SparseTensor
from pyort.memory.streams import SyncStream
from pyort.memory.values import Data, Tensor, Value
from pyort.runtime.copies import copy_into, copy_now
from pyort.runtime.parts import SessionParts
from pyort.runtime.results import as_value, detach

_LARGEST_COPIED = 16 << 10  # Copying so many bytes takes a fraction of the time that a `Delivery` does.


class Delivery:
    """Delivers the results of one run.

    A place is a position among the requested outputs, and an index is one among the graph's. By place, `supplied` has
    the values to fill, and `homes` has the allocators for new ones.
    """

    def __init__(
        self,
        parts: SessionParts,
        names: Sequence[str],
        indices: Sequence[int],
        supplied: Sequence[Value | None],
        homes: Mapping[int, Allocator],
        inputs: Sequence[Data],
    ) -> None:
        self._parts = parts
        self._names = names
        self._indices = indices
        self._homes = homes
        self._targets = {place: value for place, value in enumerate(supplied) if value is not None}
        self._tensors = {place: value for place, value in self._targets.items() if isinstance(value, Tensor)}
        # A language model's cache is both an input and the output that extends it.
        pairs = ((parts.program.updatable.get(indices[place]), tensor) for place, tensor in self._tensors.items())
        updated = {index for index, tensor in pairs if index is not None and inputs[index] is tensor.storage}
        others = (data for index, data in enumerate(inputs) if index not in updated)
        self._shared = _sharing_memory(self._tensors, others) if self._tensors else set()
        self._writable = {
            place: tensor.storage
            for place, tensor in self._tensors.items()
            if place not in self._shared and _is_writable_array(tensor)
        }

    def destinations(self) -> dict[ir.Value, Array]:
        """Returns the buffers that the CPU's kernels may write while the run goes on, by graph value."""
        outputs = self._parts.program.graph.outputs
        return {outputs[self._indices[place]]: array for place, array in self._writable.items()}

    def targets(self) -> dict[int, Tensor | None]:
        """Returns the tensors that providers may write, by index. Other results that belong on a device get None."""
        if self._parts.placement.provider_runs is None:
            return {}
        wanted: list[tuple[int, Tensor | Allocator]] = [*self._tensors.items(), *self._homes.items()]
        on_devices = [self._indices[place] for place, there in wanted if not there.info.device.is_cpu_accessible]
        return dict.fromkeys(on_devices) | {
            self._indices[place]: tensor
            for place, tensor in self._tensors.items()
            if place not in self._shared and tensor.storage.flags.writeable
        }

    def complete(self, results: list[Data], fresh: dict[int, Array], stream: SyncStream | None) -> list[Value]:
        """Returns the requested outputs. It copies nothing into a supplied value until all are known to fit."""
        outputs = [results[index] for index in self._indices]
        written = {place for place, array in self._writable.items() if outputs[place] is array}
        for place, target in [pair for pair in self._targets.items() if pair[0] not in written]:
            try:
                _check_target(target, outputs[place])
            except OrtError as error:
                if place not in self._homes:
                    raise _misfit(error, self._names[place], target, outputs[place]) from None
                del self._targets[place]
        # A result may be a view of an input that is about to be overwritten, so the new values are made first.
        made = {
            place: self._new_value(place, data, fresh, stream)
            for place, data in enumerate(outputs)
            if self._shared or not isinstance(self._targets.get(place), Tensor)
        }
        for place, target in self._targets.items():
            if place not in written:
                self._fill(target, made.get(place, outputs[place]), stream)
        return [self._targets.get(place) or made[place] for place in range(len(outputs))]

    def _new_value(self, place: int, data: Data, fresh: dict[int, Array], stream: SyncStream | None) -> Value:
        """Makes a value of one result, in the memory of its home or else of the session."""
        allocator, transfers = self._parts.provisions.allocator, self._parts.provisions.transfers
        home = self._homes.get(place, allocator)
        if isinstance(data, Tensor):  # It is on a device, where it may be a weight or an input.
            return copy_into(home, data, transfers, stream)
        if home is not allocator and isinstance(data, np.ndarray) and data.dtype != STRING:
            return copy_into(home, Tensor.from_array(data), transfers, stream)
        declared = self._parts.description.outputs[self._indices[place]].type
        return as_value(detach(data, allocator, fresh), declared, allocator)

    def _fill(self, target: Value, result: Value | Array, stream: SyncStream | None) -> None:
        """Makes a supplied value hold the result, unless a kernel has written it there already."""
        if not isinstance(target, Tensor):
            vars(target).update(vars(result))  # What was taken from the sequence or map earlier stays as it was.
        elif result is target:
            pass
        elif isinstance(result, Tensor):
            copy_now(result, target, self._parts.provisions.transfers, stream)
        elif isinstance(result, np.ndarray) and target.info.device.is_cpu_accessible:
            target.assign(result)
        else:
            copy_now(Tensor.from_array(np.asarray(result)), target, self._parts.provisions.transfers, stream)


def is_small_buffer(value: Value | None) -> bool:
    return type(value) is Tensor and value.storage.nbytes <= _LARGEST_COPIED and _is_writable_array(value)


def fills(result: Value, tensor: Tensor) -> bool:
    return type(result) is Tensor and result.shape == tensor.shape and result.dtype == tensor.dtype


def _is_writable_array(tensor: Tensor) -> bool:
    storage = tensor.storage
    return tensor.info.device.is_cpu_accessible and storage.flags.writeable and storage.dtype == tensor.dtype


def _check_target(target: Value, result: Data) -> None:
    """Raises unless the result fits the supplied value."""
    if isinstance(target, Tensor):
        target.check_assignment(result)
    elif not isinstance(
        result, {values.Sequence: list, values.Map: dict, SparseTensor: SparseTensor}.get(type(target), type(None))
    ):
        raise InvalidArgument(f"the supplied value is a {type(target).__name__}, and the result is of another kind")


def _misfit(error: OrtError, name: str, target: Value, result: Data) -> OrtError:
    """Names the output that doesn't fit the supplied value, also in the words that programs search for."""
    error = error.within(f"output {name!r}")
    if isinstance(target, Tensor) and isinstance(result, (np.ndarray, Tensor)):
        if target.dtype != result.dtype:
            return error.within("Unexpected output data type")
        if target.shape != result.shape:
            problem = "Got invalid dimensions" if len(target.shape) == len(result.shape) else "Invalid rank"
            return error.within(f"{problem} for output: {name}")
    return error


def _extent(tensor: Tensor) -> Array:
    """Returns the memory that a tensor is known to occupy.

    A device's address may be only a handle, whose neighbours have nothing to do with it.
    """
    return tensor.storage if tensor.info.device.is_cpu_accessible else tensor.storage.reshape(-1)[:1]


def _sharing_memory(outputs: Mapping[int, Tensor], fed: Iterable[Data]) -> set[int]:
    """Returns the places of the outputs that overlap an input or each other.

    Every array comes from a `Tensor`, so it is contiguous.
    """
    arrays: list[tuple[int | None, Array]] = [(place, _extent(tensor)) for place, tensor in outputs.items()]
    for data in fed:
        if isinstance(data, list):
            arrays += [(None, item) for item in data if isinstance(item, np.ndarray)]
        elif isinstance(data, (np.ndarray, Tensor)):
            arrays.append((None, _extent(data) if isinstance(data, Tensor) else data))
    spans = [(address_of(array), array.nbytes, place) for place, array in arrays if array.size]
    shared: set[int | None] = set()
    reach, reacher = 0, None
    for start, size, place in sorted(spans, key=itemgetter(0)):
        if start < reach:
            shared |= {place, reacher}
        if start + size > reach:
            reach, reacher = start + size, place
    return {place for place in shared if place is not None}
