"""Moves a model's constants out of its file and into the allocator's memory, packed where a kernel wants that."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from pyort.base.errors import OrtError
from pyort.graph.dims import Undecided
from pyort.graph.facts import Fact
from pyort.graph.ir import Model, Node, Value
from pyort.memory.allocators import KERNEL_ALIGNMENT, Allocator
from pyort.memory.element_types import UINT8, Array
from pyort.memory.shared_weights import SharedWeights, process_weights
from pyort.plan.packing.layouts import Layout, Packed
from pyort.plan.select.registry import lowering_of
from pyort.plan.target import Target

_COPIED_AT_ONCE = 4 << 20  # bytes; the original's pages are given back in between


class _Extent:
    """The addresses of some originals that overlap, and how many of them are still to be read."""

    def __init__(self, low: int, high: int) -> None:
        self.low = low
        self.high = high
        self.readers = 0


class _Weight:
    extent: _Extent

    def __init__(self, original: Array, fact: Fact) -> None:
        self.original = original
        self.fact = fact
        self.size = fact.size_in_bytes if isinstance(fact, Packed) else original.nbytes
        self.values: list[Value] = []  # those that stand for it in the graph

    def settle_in(self, storage: Array) -> None:
        if isinstance(self.fact, Packed):
            self.fact.storage = storage
        else:
            self.fact.known_content = storage


class WeightStore:
    """The weights that a session brings share one block, in the order of their use: that gets huge pages, and
    prefetching runs on into the next layer's.

    lent:       the ids of the caller's own arrays, which are read in place.
    checkpoint: may raise to end the load.
    remember:   is given the originals, while they are all intact, with the values that will be able to give them back.
    discard:    is told of addresses that no weight will read again, so that a weight is never in memory twice.
    """

    def __init__(
        self,
        allocator: Allocator,
        container: SharedWeights | None,
        lent: Container[int],
        *,
        checkpoint: Callable[[], None],
        remember: Callable[[list[tuple[Array, Value]]], None],
        discard: Callable[[int, int], None] | None,
    ) -> None:
        self._allocator = allocator
        self._container = container
        self._lent = lent
        self._checkpoint = checkpoint
        self._remember = remember
        self._discard = discard or (lambda low, high: None)
        self._weights: dict[tuple[int, Layout | None], _Weight] = {}

    def place(self, model: Model, target: Target, *, prepack: bool) -> None:
        """Afterwards nothing in the model refers to its file, or to the original of a packed weight."""
        for graph in model.graph.with_subgraphs():
            for node in graph.nodes:
                layouts = _layouts_for(node, target) if prepack else {}
                node.inputs = [self._stored(x, target, layouts.get(index)) for index, x in enumerate(node.inputs)]
                for subgraph in node.subgraphs():
                    subgraph.captures = {inner: self._stored(x, target) for inner, x in subgraph.captures.items()}
            graph.outputs = [self._stored(value, target) for value in graph.outputs]
        model.defaults = {name: self._stored(value, target) for name, value in model.defaults.items()}
        own, shared = [], []
        for (identity, layout), weight in self._weights.items():
            flags = weight.original.flags
            if identity in self._lent and not layout and flags.c_contiguous and flags.aligned:
                weight.settle_in(_read_only(weight.original.view()))
            elif self._container or identity in self._lent:
                shared.append(weight)
            else:
                own.append(weight)
        exact = (w for w in self._weights.values() if not isinstance(w.fact, Packed) or w.fact.is_exact)
        self._remember([(weight.original, weight.values[0]) for weight in exact])
        _find_extents(self._weights.values())
        self._weights.clear()
        self._fill(own, self._allocator, target)
        if shared:
            self._share(shared, self._container or process_weights, target)

    def _stored(self, value: Any, target: Target, layout: Layout | None = None) -> Any:
        """A value of its own, since other readers may want the same constant in another layout."""
        array = value and value.constant
        if array is None or array.dtype.hasobject or value.producer:
            return value
        try:
            layout = layout.kind.suited(layout, array, target) if layout and array.size else None
            weight = self._weights.get((id(array), layout))
            if weight is None:
                fact = layout.kind(value.fact, layout, target.kernels) if layout else Fact.of(array)
                weight = self._weights[id(array), layout] = _Weight(array, fact)
        except Exception as error:
            if layout is None or isinstance(error, (OrtError, MemoryError)):
                raise
            target.faults.report(f"choosing a layout for the weight {value.name!r}", error)
            return self._stored(value, target)
        stored = Value(value.name)
        stored.declared, stored.fact = value.declared, weight.fact
        weight.values.append(stored)
        return stored

    def _share(self, weights: list[_Weight], container: SharedWeights, target: Target) -> None:
        keys = [self._key_of(weight, target) for weight in weights]
        with container.lock:
            storages = {key: container.find(key) for key in keys}
            missing = {key: weight for key, weight in zip(keys, weights) if storages[key] is None}
            filled = dict(zip(missing, self._fill(list(missing.values()), container.allocator, target)))
            container.add({key: storage for key, storage in filled.items() if storage is not None})
        for key, weight in zip(keys, weights):
            storage = filled.get(key, storages[key])
            if storage is not None:
                weight.settle_in(storage)
            elif weight is not missing[key]:
                self._leave_unpacked(weight)

    def _key_of(self, weight: _Weight, target: Target) -> tuple[Any, ...]:
        import hashlib  # sessions that share nothing start without it

        self._checkpoint()
        array, digest = weight.original, hashlib.sha256()
        for piece in _pieces(np.ascontiguousarray(array)):
            digest.update(piece.view(UINT8).data)
        packing = (weight.fact.layout, target.kernels.name) if isinstance(weight.fact, Packed) else None
        return digest.digest(), array.dtype, array.shape, packing

    def _fill(self, weights: list[_Weight], allocator: Allocator, target: Target) -> list[Array | None]:
        """Gives each weight's storage, or None for one that could not be packed."""
        block = allocator.empty((sum(_aligned(weight.size) for weight in weights),), UINT8)
        storages, offset = [], 0
        for weight in weights:
            self._checkpoint()
            storages.append(self._moved(weight, block[offset : offset + weight.size], target))
            offset += _aligned(weight.size)
            extent = weight.extent
            extent.readers -= 1
            if not extent.readers:
                self._discard(extent.low, extent.high)
        return storages

    def _moved(self, weight: _Weight, storage: Array, target: Target) -> Array | None:
        array = weight.original
        if not isinstance(weight.fact, Packed):
            storage = self._copied(weight, storage.view(array.dtype).reshape(array.shape))
            weight.settle_in(storage)
            return storage
        weight.settle_in(storage)
        try:
            weight.fact.fill(array, target.pool.pointer)
        except (OrtError, MemoryError):
            raise
        except Exception as error:
            target.faults.report(f"packing the weight {weight.values[0].name!r}", error)
            self._leave_unpacked(weight)
            return None
        return storage

    def _leave_unpacked(self, weight: _Weight) -> None:
        fact = Fact.of(_read_only(self._allocator.copy_of(weight.original)))
        for value in weight.values:
            value.fact = fact

    def _copied(self, weight: _Weight, copy: Array) -> Array:
        array = weight.original
        if array.nbytes < _COPIED_AT_ONCE or not array.flags.c_contiguous or weight.extent.readers > 1:
            copy[...] = array
        else:
            for source, target in zip(_pieces(array), _pieces(copy)):
                target[...] = source
                self._discard(*byte_bounds(source))
        return _read_only(copy)


def _find_extents(weights: Iterable[_Weight]) -> None:
    """Weights overlap if one is wanted in two layouts, if folding made a view of it, or if a file says that they do."""
    extent = _Extent(0, 0)
    for (low, high), weight in sorted(((byte_bounds(w.original), w) for w in weights), key=lambda pair: pair[0]):
        if low >= extent.high:
            extent = _Extent(low, high)
        extent.high = max(extent.high, high)
        extent.readers += 1
        weight.extent = extent


def _pieces(array: Array) -> list[Array]:
    flat, step = array.reshape(-1), _COPIED_AT_ONCE // array.itemsize
    return [flat[start : start + step] for start in range(0, flat.size, step)]


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def _aligned(size: int) -> int:
    return size + -size % KERNEL_ALIGNMENT


def _layouts_for(node: Node, target: Target) -> dict[int, Layout]:
    found = lowering_of(node)
    # A node in a branch may not have passed its operator's rules, and then its outputs have no type.
    if not found or not found.packs or any(value.fact.known_dtype is None for value in node.writes()):
        return {}
    try:
        return found.packs(*(value and value.fact for value in node.inputs), **node.attributes)
    except Undecided:
        return {}
    except (OrtError, MemoryError):
        raise
    except Exception as error:
        target.faults.report(f"choosing layouts for {node}", error)
        return {}
