"""Moves a model's constants out of its file and into the allocator's memory, packed where a kernel wants that."""

from __future__ import annotations

from typing import Any

from pyort.graph.dims import Undecided
from pyort.graph.facts import Fact
from pyort.graph.files import ModelFiles
from pyort.graph.ir import Model, Node, Value
from pyort.memory.allocators import KERNEL_ALIGNMENT, Allocator
from pyort.memory.element_types import UINT8, Array
from pyort.plan.lowering import lowering_of
from pyort.plan.machine import Machine
from pyort.plan.packing import Layout, Packed

_COPIED_AT_ONCE = 4 << 20  # bytes; the file's pages are dropped in between


class WeightStore:
    """All weights share one block, in the order of their use: that gets huge pages, and prefetching runs on into
    the next layer's."""

    def __init__(self, allocator: Allocator, files: ModelFiles) -> None:
        self._allocator = allocator
        self._files = files
        self._facts: dict[tuple[int, Layout | None], tuple[Array, Fact]] = {}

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
        self._fill(machine)

    def _stored(self, value: Any, machine: Machine, layout: Layout | None = None) -> Any:
        """A value of its own, since other readers may want the same constant in another layout."""
        array = value and value.constant
        if array is None or array.dtype.hasobject or value.producer:
            return value
        layout = layout if array.size else None
        key = (id(array), layout)
        if key not in self._facts:
            self._facts[key] = array, layout.kind(value.fact, layout, machine.kernels) if layout else Fact.of(array)
        stored = Value(value.name)
        stored.declared, stored.fact = value.declared, self._facts[key][1]
        return stored

    def _fill(self, machine: Machine) -> None:
        sizes = [fact.size_in_bytes if isinstance(fact, Packed) else x.nbytes for x, fact in self._facts.values()]
        block = self._allocator.empty((sum(map(_aligned, sizes)),), UINT8)
        offset = 0
        for (array, fact), size in zip(self._facts.values(), sizes):
            storage = block[offset : offset + size]
            offset += _aligned(size)
            if isinstance(fact, Packed):
                fact.storage = storage
                fact.fill(array, machine.team.pointer)
                self._files.evict(array)
            else:
                fact.known_content = self._copied(array, storage.view(array.dtype).reshape(array.shape))
        self._facts.clear()

    def _copied(self, array: Array, copy: Array) -> Array:
        if array.nbytes < _COPIED_AT_ONCE or not array.flags.c_contiguous:
            copy[...] = array
        else:
            source, target, step = array.reshape(-1), copy.reshape(-1), _COPIED_AT_ONCE // array.itemsize
            for start in range(0, source.size, step):
                target[start : start + step] = source[start : start + step]
                self._files.evict(source[start : start + step])
        copy.flags.writeable = False
        return copy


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
