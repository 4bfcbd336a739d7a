"""Gives every buffer of a plan its place, and writes the plan's calls in the form that `replay` takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyort.base.addresses import address_of
from pyort.graph.dims import Dim, example_of, source_of
from pyort.kernels._native import ffi
from pyort.memory.allocators import KERNEL_ALIGNMENT
from pyort.memory.element_types import Array
from pyort.plan.ir.terms import Buffer, Fixed, Incoming, Scratch, Table, Tensor
from pyort.plan.lower.builder import Builder

NO_BASE, WORKSPACE = 0, 1


class Assembly:
    """A run's bases are NULL, the workspace, the `results`, and then the arrays that `read_inputs` lists.

    Its sizes are the values of `sources`, and then one for each of the `anchored` addresses.
    """

    def __init__(self, plan: Builder, results: Sequence[Buffer]) -> None:
        self.sources: dict[str, int] = {}
        self.read_inputs: list[int] = []
        self.constants: list[Array] = []  # which the calls point into
        self._tables: dict[Table, list[int]] = {}
        self._bases = {buffer: WORKSPACE + 1 + index for index, buffer in enumerate(results)}
        self._region_of, regions = _share_regions(plan, set(results))
        self._regions = [sorted({self.index_of(buffer.size) for buffer in region}) for region in regions]
        self._anchored: dict[tuple[int | Table, int], int] = {}
        words: list[int] = []
        for call in plan.calls:
            patches: list[int] = []
            arguments = [self._word(word, at, patches) for at, word in enumerate(call.words)]
            words += [plan.kernels.address_of(call.kernel), len(arguments), len(patches) // 3, *arguments, *patches]
        self.calls = ffi.new("int64_t[]", [*words, 0])
        del self._bases, self._region_of

    def index_of(self, dim: Dim) -> int:
        return self.sources.setdefault(source_of(dim), len(self.sources))

    def _word(self, word: Any, at: int, patches: list[int]) -> int:
        if isinstance(word, int):
            return int(word)
        if not isinstance(word, Tensor):
            patches += [at, NO_BASE, self.index_of(word)]
            return 0
        buffer, offset = word.buffer, word.offset * word.dtype.itemsize
        if isinstance(buffer, Fixed):
            self.constants.append(buffer.array)
            return self._word(address_of(buffer.array) + offset, at, patches)
        if isinstance(buffer, Incoming) and buffer not in self._bases:
            self._bases[buffer] = WORKSPACE + 1 + len(self._bases)
            self.read_inputs.append(buffer.index)
        if buffer in self._bases:
            patches += [at, self._bases[buffer], self.index_of(offset)]
            return 0
        if isinstance(buffer, Table):
            self._tables[buffer] = [self.index_of(dim) for dim in buffer.dims]
        anchor = buffer if isinstance(buffer, Table) else self._region_of[buffer]
        place = self._anchored.setdefault((anchor, self.index_of(offset)), len(self._anchored))
        patches += [at, NO_BASE if isinstance(buffer, Table) else WORKSPACE, -1 - place]
        return 0

    def lay_out(self, values: list[int]) -> tuple[Any, int, list[Any]]:
        """From the values of `sources`: the sizes, the workspace's size, and what must outlive the sizes."""
        tables = {table: table.make(*[values[index] for index in dims]) for table, dims in self._tables.items()}
        *offsets, end = _offsets_of([max([values[index] for index in sizes]) for sizes in self._regions])
        starts: dict[int | Table, int] = {table: address_of(array) for table, array in tables.items()}
        starts.update(enumerate(offsets))
        # Their number isn't known until every source is, so the anchored addresses count down from the first size.
        anchored = [starts[anchor] + values[offset] for anchor, offset in reversed(self._anchored)]
        numbers = ffi.new("int64_t[]", [*anchored, *values])
        return numbers + len(anchored), end, [numbers, *tables.values()]


def _offsets_of(sizes: list[int]) -> list[int]:
    """Where each region of the workspace starts, and then where the last one ends."""
    offsets = [0]
    for size in sizes:
        offsets.append(offsets[-1] + size + -size % KERNEL_ALIGNMENT)
    return offsets


def _share_regions(plan: Builder, elsewhere: set[Buffer]) -> tuple[dict[Buffer, int], list[list[Scratch]]]:
    """Buffers that are never alive at once share a region of the workspace, chosen by their sizes in this run."""
    used = [
        dict.fromkeys(
            word.buffer
            for word in call.words
            if isinstance(word, Tensor) and isinstance(word.buffer, Scratch) and word.buffer not in elsewhere
        )
        for call in plan.calls
    ]
    last_use = {buffer: time for time, buffers in enumerate(used) for buffer in buffers}
    region_of: dict[Buffer, int] = {}
    regions: list[list[Scratch]] = []
    capacities: list[int] = []
    free: list[int] = []  # the latest first, since that is still in the cache
    for time, buffers in enumerate(used):
        for buffer in buffers:
            if buffer not in region_of:
                size = example_of(buffer.size)
                fitting = [region for region in free if capacities[region] >= size]
                if not free:
                    free.append(len(regions))
                    regions.append([])
                    capacities.append(size)
                region = min(fitting, key=capacities.__getitem__) if fitting else max(free, key=capacities.__getitem__)
                free.remove(region)
                region_of[buffer] = region
                regions[region].append(buffer)
                capacities[region] = max(capacities[region], size)
        free[:0] = [region_of[buffer] for buffer in buffers if last_use[buffer] == time]
    return region_of, regions
