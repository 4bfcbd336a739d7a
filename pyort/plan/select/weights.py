"""Moves a model's constants out of its file and into the allocator's memory, packed where a kernel wants that."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from typing import Any

import numpy as np

from pyort.base.errors import OrtError
from pyort.base.numpy_versions import byte_bounds
from pyort.graph.facts import Fact
from pyort.graph.ir import Model, Node, Value
from pyort.memory.allocators import KERNEL_ALIGNMENT, Allocator
from pyort.memory.element_types import UINT8, Array, DType
from pyort.memory.shared_weights import SharedWeights, process_weights
from pyort.plan.packing.layouts import Layout, Packed
from pyort.plan.target import Target

_COPIED_AT_ONCE = 4 << 20  # After so many bytes, their pages of the original are given back.


class _Extent:
    """The addresses of some originals that overlap, and how many of them are still to be read."""

    def __init__(self, low: int, high: int) -> None:
        self.low = low
        self.high = high
        self.readers = 0


class _Weight:
    """One constant in one layout. `fact` is what its readers see, and is `Packed` if there is a layout."""

    extent: _Extent

    def __init__(self, original: Array, fact: Fact) -> None:
        self.original = original
        self.fact = fact
        self.size = fact.size_in_bytes if isinstance(fact, Packed) else original.size * fact.dtype.itemsize
        self.values: list[Value] = []  # These stand for it in the graph.
        self.choosers: list[Node] = []  # The kernels that were selected for these need its layout.

    def new_value(self, original: Value) -> Value:
        """Gives one reader a value of its own, since others may want the same constant in another layout."""
        value = Value(original.name)
        value.declared, value.fact = original.declared, self.fact
        self.values.append(value)
        return value

    def settle_in(self, storage: Array) -> None:
        """Makes the weight's readers find it in `storage`."""
        if isinstance(self.fact, Packed):
            self.fact.storage = storage
        else:
            self.fact.known_content = storage


class WeightStore:
    """Stores a session's weights.

    Those that it brings share one block, in the order of their use. That block gets huge pages, and prefetching runs on
    into the next layer's weights.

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
        self._weights: dict[tuple[int, DType, Layout | None], _Weight] = {}

    def place(self, model: Model, target: Target) -> None:
        """Stores every constant, in the layouts of the kernels that were selected.

        Afterwards nothing in the model refers to its file, or to the original of a packed weight.
        """
        for graph in model.graph.with_subgraphs():
            for node in graph.nodes:
                packed = self._packed_inputs(node, target) if node.lowering else {}
                node.inputs = [packed.get(index) or self._stored(x) for index, x in enumerate(node.inputs)]
                for subgraph in node.subgraphs():
                    subgraph.captures = {inner: self._stored(x) for inner, x in subgraph.captures.items()}
            graph.outputs = [self._stored(value) for value in graph.outputs]
        model.defaults = {name: self._stored(value) for name, value in model.defaults.items()}
        own, shared = [], []
        for (identity, dtype, layout), weight in self._weights.items():
            flags = weight.original.flags
            is_as_given = not layout and dtype == weight.original.dtype
            if identity in self._lent and is_as_given and flags.c_contiguous and flags.aligned:
                weight.settle_in(_read_only(weight.original.view()))
            elif self._container or identity in self._lent:
                shared.append(weight)
            else:
                own.append(weight)
        exact = (w for w in self._weights.values() if not isinstance(w.fact, Packed) or w.fact.is_exact)
        self._remember([(w.original, w.values[0]) for w in exact if w.fact.dtype == w.original.dtype])
        _find_extents(self._weights.values())
        self._weights.clear()
        self._fill(own, self._allocator, target)
        if shared:
            self._share(shared, self._container or process_weights, target)

    def _packed_inputs(self, node: Node, target: Target) -> dict[int, Value]:
        """Gives, by position, the values for the inputs that the node's kernel wants packed."""
        wanted = {}
        try:
            for name, layout in node.lowering.layouts.items():
                value: Any = node.input(name)
                wanted[node.operator.position_of(name)] = value, layout.kind(value.fact, layout, target.kernels)
        except (OrtError, MemoryError):
            raise
        except Exception as error:
            target.faults.report(f"laying out the weights of {node}", error)
            node.lowering = None
            return {}
        stored = {}
        for position, (value, fact) in wanted.items():
            array = value.fact.stored
            weight = self._weights.setdefault((id(array), fact.dtype, fact.layout), _Weight(array, fact))
            weight.choosers.append(node)
            stored[position] = weight.new_value(value)
        return stored

    def _stored(self, value: Any) -> Any:
        """Gives a constant's value in its own layout, or any other value as it is."""
        array = value and value.fact.stored
        if array is None or array.dtype.hasobject or value.producer:
            return value
        key = id(array), value.fact.dtype, None
        if key not in self._weights:
            self._weights[key] = _Weight(array, Fact(value.fact.dtype, array.shape, array))
        return self._weights[key].new_value(value)

    def _share(self, weights: list[_Weight], container: SharedWeights, target: Target) -> None:
        """Takes the weights from a container that sessions share, after adding those that it lacks."""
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
        """Gives a key that is equal for weights whose stored bytes are equal."""
        import hashlib  # Sessions that share nothing start without it.

        self._checkpoint()
        array, digest = weight.original, hashlib.sha256()
        for piece in _pieces(np.ascontiguousarray(array)):
            digest.update(piece.view(UINT8).data)
        packing = (weight.fact.layout, target.kernels.name) if isinstance(weight.fact, Packed) else None
        return digest.digest(), array.dtype, weight.fact.dtype, array.shape, packing

    def _fill(self, weights: list[_Weight], allocator: Allocator, target: Target) -> list[Array | None]:
        """Moves the weights into one new block. Gives each one's storage, or None if it could not be packed."""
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
        """Copies or packs one weight into `storage`. Gives its storage, or None if packing failed."""
        array = weight.original
        if not isinstance(weight.fact, Packed):
            storage = self._copied(weight, storage.view(weight.fact.dtype).reshape(array.shape))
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
        """Keeps a plain copy of a weight that could not be packed, and withdraws the choices that needed it packed."""
        fact = Fact.of(_read_only(self._allocator.copy_of(weight.original.astype(weight.fact.dtype, copy=False))))
        for value in weight.values:
            value.fact = fact
        for node in weight.choosers:
            node.lowering = None

    def _copied(self, weight: _Weight, copy: Array) -> Array:
        """Fills `copy`. A large original that no other weight reads is given back piece by piece."""
        array = weight.original
        is_plain = array.flags.c_contiguous and array.dtype == copy.dtype
        if array.nbytes < _COPIED_AT_ONCE or not is_plain or weight.extent.readers > 1:
            copy[...] = array
        else:
            for source, target in zip(_pieces(array), _pieces(copy)):
                target[...] = source
                self._discard(*byte_bounds(source))
        return _read_only(copy)


def _find_extents(weights: Iterable[_Weight]) -> None:
    """Gives each weight the extent that it shares with those that overlap it.

    Weights overlap if one is wanted in two layouts, if folding made a view of it, or if a file says that they do.
    """
    extent = _Extent(0, 0)
    for (low, high), weight in sorted(((byte_bounds(w.original), w) for w in weights), key=lambda pair: pair[0]):
        if low >= extent.high:
            extent = _Extent(low, high)
        extent.high = max(extent.high, high)
        extent.readers += 1
        weight.extent = extent


def _pieces(array: Array) -> list[Array]:
    """Cuts a contiguous array into flat views of at most `_COPIED_AT_ONCE` bytes."""
    flat, step = array.reshape(-1), _COPIED_AT_ONCE // array.itemsize
    return [flat[start : start + step] for start in range(0, flat.size, step)]


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def _aligned(size: int) -> int:
    """Rounds a size in bytes up, so that the next weight in a block is aligned for the kernels."""
    return size + -size % KERNEL_ALIGNMENT
