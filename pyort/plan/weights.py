"""Moves a model's constants out of its file and into the allocator's memory, packed where a kernel wants that."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyort.graph.dims import Undecided
from pyort.graph.facts import Fact
from pyort.graph.files import ModelFiles
from pyort.graph.ir import Model, Node, Value
from pyort.memory.allocators import KERNEL_ALIGNMENT, Allocator
from pyort.memory.element_types import UINT8, Array
from pyort.memory.shared_weights import SharedWeights, process_weights
from pyort.plan.lowering import lowering_of
from pyort.plan.machine import Machine
from pyort.plan.packing import HalfPanels, Layout, Packed

_COPIED_AT_ONCE = 4 << 20  # bytes; the file's pages are dropped in between


class _Weight(NamedTuple):
    original: Array
    fact: Fact

    @property
    def size(self) -> int:
        return self.fact.size_in_bytes if isinstance(self.fact, Packed) else self.original.nbytes

    def settle_in(self, storage: Array) -> None:
        if isinstance(self.fact, Packed):
            self.fact.storage = storage
        else:
            self.fact.known_content = storage


class WeightStore:
    """The weights that a session brings share one block, in the order of their use: that gets huge pages, and
    prefetching runs on into the next layer's.

    `lent` has the ids of the caller's own arrays, which are read in place. `checkpoint` may raise to end the load.
    """

    def __init__(
        self,
        allocator: Allocator,
        files: ModelFiles,
        container: SharedWeights | None,
        lent: Container[int],
        checkpoint: Callable[[], None],
    ) -> None:
        self._allocator = allocator
        self._files = files
        self._container = container
        self._lent = lent
        self._checkpoint = checkpoint
        self._weights: dict[tuple[int, Layout | None], _Weight] = {}
        self.recoverable: Sequence[tuple[Array, Fact]] = ()  # originals, and the facts that can give them back

    def place(self, model: Model, machine: Machine, *, prepack: bool) -> None:
        """Afterwards nothing in the model refers to its file, or to the original of a packed weight."""
        for graph in model.graph.with_subgraphs():
            for node in graph.nodes:
                layouts = _layouts_for(node) if prepack else {}
                node.inputs = [self._stored(x, machine, layouts.get(index)) for index, x in enumerate(node.inputs)]
                for subgraph in node.subgraphs():
                    subgraph.captures = {inner: self._stored(x, machine) for inner, x in subgraph.captures.items()}
            graph.outputs = [self._stored(value, machine) for value in graph.outputs]
        model.defaults = {name: self._stored(value, machine) for name, value in model.defaults.items()}
        own, shared = [], []
        for (identity, layout), weight in self._weights.items():
            flags = weight.original.flags
            if identity in self._lent and not layout and flags.c_contiguous and flags.aligned:
                weight.settle_in(_read_only(weight.original.view()))
            elif self._container or identity in self._lent:
                shared.append(weight)
            else:
                own.append(weight)
        self.recoverable = [w for w in self._weights.values() if not isinstance(w.fact, Packed) or w.fact.is_exact]
        self._weights.clear()
        self._fill(own, self._allocator, machine)
        if shared:
            self._share(shared, self._container or process_weights, machine)

    def _stored(self, value: Any, machine: Machine, layout: Layout | None = None) -> Any:
        """A value of its own, since other readers may want the same constant in another layout."""
        array = value and value.constant
        if array is None or array.dtype.hasobject or value.producer:
            return value
        layout = layout.kind.suited(layout, array, machine) if layout and array.size else None
        if layout and layout.kind is HalfPanels:  # finding that out has read all of it
            self._files.evict(array)
        key = (id(array), layout)
        if key not in self._weights:
            fact = layout.kind(value.fact, layout, machine.kernels) if layout else Fact.of(array)
            self._weights[key] = _Weight(array, fact)
        stored = Value(value.name)
        stored.declared, stored.fact = value.declared, self._weights[key].fact
        return stored

    def _share(self, weights: list[_Weight], container: SharedWeights, machine: Machine) -> None:
        keys = [self._key_of(weight, machine) for weight in weights]
        with container.lock:
            storages = {key: container.arrays.get(key) for key in keys}
            missing = {key: weight for key, weight in zip(keys, weights) if storages[key] is None}
            filled = dict(zip(missing, self._fill(list(missing.values()), container.allocator, machine)))
            container.arrays.update(filled)
        for key, weight in zip(keys, weights):
            storage = filled.get(key, storages[key])
            assert storage is not None
            weight.settle_in(storage)

    def _key_of(self, weight: _Weight, machine: Machine) -> tuple[Any, ...]:
        import hashlib  # sessions that share nothing start without it

        self._checkpoint()
        array, digest = weight.original, hashlib.sha256()
        for piece in _pieces(np.ascontiguousarray(array)):
            digest.update(piece.view(UINT8).data)
            self._files.evict(piece)
        packing = (weight.fact.layout, machine.kernels.name) if isinstance(weight.fact, Packed) else None
        return digest.digest(), array.dtype, array.shape, packing

    def _fill(self, weights: list[_Weight], allocator: Allocator, machine: Machine) -> list[Array]:
        block = allocator.empty((sum(_aligned(weight.size) for weight in weights),), UINT8)
        storages, offset = [], 0
        for weight in weights:
            self._checkpoint()
            array, storage = weight.original, block[offset : offset + weight.size]
            offset += _aligned(weight.size)
            if isinstance(weight.fact, Packed):
                weight.settle_in(storage)
                weight.fact.fill(array, machine.team.pointer)
                self._files.evict(array)
            else:
                storage = self._copied(array, storage.view(array.dtype).reshape(array.shape))
                weight.settle_in(storage)
            storages.append(storage)
        return storages

    def _copied(self, array: Array, copy: Array) -> Array:
        if array.nbytes < _COPIED_AT_ONCE or not array.flags.c_contiguous:
            copy[...] = array
        else:
            for source, target in zip(_pieces(array), _pieces(copy)):
                target[...] = source
                self._files.evict(source)
        return _read_only(copy)


def _pieces(array: Array) -> list[Array]:
    flat, step = array.reshape(-1), _COPIED_AT_ONCE // array.itemsize
    return [flat[start : start + step] for start in range(0, flat.size, step)]


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def _aligned(size: int) -> int:
    return size + -size % KERNEL_ALIGNMENT


def _layouts_for(node: Node) -> dict[int, Layout]:
    found = lowering_of(node)
    # A node in a branch may not have passed its operator's rules, and then its outputs have no type.
    if not found or not found.packs or any(value.fact.known_dtype is None for value in node.writes()):
        return {}
    try:
        return found.packs(*(value and value.fact for value in node.inputs), **node.attributes)
    except Undecided:
        return {}
