"""ConvTranspose of one group, as ordinary convolutions.

Outputs that lie a stride apart see the same taps. Each such phase is a convolution with the kernel reversed, and
phases with equally many taps are the columns of one product. Filling the others up with zeros would spread NaN.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from pyort.graph.dims import Shape
from pyort.graph.facts import Fact
from pyort.graph.ir import Node
from pyort.kernels.binding import Kernels
from pyort.memory.element_types import FLOAT32, Array
from pyort.ops.standard.windows import Window
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import Producer
from pyort.plan.lower.operators.arithmetic import add, number
from pyort.plan.lower.operators.convolution import gemm_arguments, padded_image
from pyort.plan.lower.operators.products import call_gemm
from pyort.plan.packing.layouts import Layout, Packed, Panels, repays_pairing
from pyort.plan.target import Target


class Phases(NamedTuple):
    """Neighbouring phases along one axis, each of which has so many taps."""

    first: int
    number: int
    taps: int


def _blocks_of_phases(kernel: Shape, strides: Sequence[int]) -> list[tuple[Phases, ...]]:
    """Groups the phases into blocks that have equally many taps.

    Along an axis, the first phases have one tap more than the rest, unless the stride divides the kernel.
    """
    by_axis = []
    for size, stride in zip(kernel, strides):
        taps, longer = divmod(size, stride)
        by_axis.append([x for x in (Phases(0, longer, taps + 1), Phases(longer, stride - longer, taps)) if x.number])
    return list(itertools.product(*by_axis))


def _by_phases(weight: Array, strides: tuple[int, ...], block: tuple[Phases, ...]) -> Array:
    """Gives one block's matrix. Its depth goes by tap and channel, and its columns by phase and filter."""
    for axis, (stride, phases) in reversed(list(enumerate(zip(strides, block), 2))):
        starts = stride * np.arange(phases.taps)[::-1, None]
        weight = weight.take(starts + np.arange(phases.first, phases.first + phases.number), axis)
    arranged = weight.transpose(*range(2, weight.ndim, 2), 0, *range(3, weight.ndim, 2), 1)
    return arranged.reshape(1, prod(phases.taps for phases in block) * len(weight), -1)


def _flattened(weight: Array, strides: tuple[int, ...]) -> Array:
    """Arranges the weight as one row. `PhasePanels` reads the strides, and gives each block a layout of its own."""
    return weight.reshape(1, 1, -1)


class PhasePanels(Packed):
    """Panels for each block of phases that has taps, one after another."""

    def __init__(self, weight: Fact, layout: Layout, kernels: Kernels) -> None:
        super().__init__(weight, layout, kernels)
        strides = layout.parameters[0]
        self._parts: dict[tuple[Phases, ...], Panels] = {}
        for block in _blocks_of_phases(weight.shape[2:], strides):
            depth = prod(phases.taps for phases in block) * weight.shape[0]
            columns = prod(phases.number for phases in block) * weight.shape[1]
            is_surveyed = layout.is_surveyed and repays_pairing(1, depth, columns)
            if depth:
                self._parts[block] = Panels(weight, Layout(Panels, _by_phases, (strides, block), is_surveyed), kernels)

    @property
    def size_in_bytes(self) -> int:
        return sum(part.size_in_bytes for part in self._parts.values())

    def parts(self) -> dict[tuple[Phases, ...], Panels]:
        """Gives each block's panels, as views of the storage."""
        start = 0
        for part in self._parts.values():
            part.storage = self.storage[start : start + part.size_in_bytes]
            start += part.size_in_bytes
        return self._parts

    def fill(self, weight: Array, pool: Any) -> None:
        for part in self.parts().values():
            part.fill(weight, pool)

    def matrices(self) -> Array:
        places = np.arange(prod(self.shape)).reshape(self.shape)
        elements = np.empty(places.size, FLOAT32)
        for part in self.parts().values():
            elements[part.layout.matrices_of(places)] = part.matrices()
        return elements.reshape(1, 1, -1)


def phase_layout(target: Target, strides: tuple[int, ...]) -> Layout:
    return Layout(PhasePanels, _flattened, (strides,), is_surveyed=target.pairs_products)


def _product(plan: Builder, image: Tensor, positions: Shape, block: tuple[Phases, ...], weight: Panels) -> Term:
    """Gives [batch, *positions, *phases, filters]. Phases with fewer taps skip the first of the image's pixels."""
    for axis, (count, phases) in enumerate(zip(positions, block), 2):
        size = count + phases.taps - 1
        image = image.sliced(axis, image.shape[axis] - size, size)
    taps = tuple(phases.taps for phases in block)
    arguments = gemm_arguments(image, positions, Window(image.shape[2:], taps, None, None), 1)

    def emit(nodes: Sequence[Node], **result: Any) -> None:
        call_gemm(plan, nodes, weight, **weight.panel_arguments(), columns=weight.columns, **arguments, **result)

    shape = (image.shape[0], *positions, *(phases.number for phases in block), weight.shape[1])
    return Producer(plan, shape, tuple(range(len(shape))), emit, column_axes=len(block) + 1)


def by_phases(plan: Builder, x: Term, weight: PhasePanels, bias: Term | None, window: Window, group: int) -> Term:
    """Writes each block of phases into its places in the result, and then crops the padding off."""
    rank, filters, strides = x.ndim - 2, weight.shape[1], window.strides
    taps = tuple(-(-size // stride) for size, stride in zip(window.kernel, strides))
    positions = tuple(
        size + count - 1 + max(-((end + count * stride - extent) // stride), 0)
        for size, count, stride, extent, end in zip(window.inputs, taps, strides, window.kernel, window.ends)
    )
    ends = tuple(count - size for count, size in zip(positions, window.inputs))
    image, parts = padded_image(plan, x, tuple(count - 1 for count in taps), ends), weight.parts()
    # In memory, each axis of phases follows its axis of positions, so that the two merge into an axis of the result.
    woven = (0, *(axis + 1 + rank * side for axis in range(rank) for side in (0, 1)), 2 * rank + 1)
    y = plan.allocate(FLOAT32, (x.shape[0], *positions, *strides, filters), woven)
    for block in _blocks_of_phases(window.kernel, strides):
        place = y
        for axis, phases in enumerate(block, rank + 1):
            place = place.sliced(axis, phases.first, phases.number)
        sums = _product(plan, image, positions, block, parts[block]) if block in parts else number(plan, 0)
        plan.write(add(plan, sums, bias and plan.dense(plan.tensor(bias).broadcast_to(place.shape[rank + 1 :]))), place)
    sizes = (count * stride for count, stride in zip(positions, strides))
    whole = plan.reshape(y.permuted(woven), (x.shape[0], *sizes, filters)).permuted((0, rank + 1, *range(1, rank + 1)))
    for axis, (begin, count) in enumerate(zip(window.begins, window.outputs), 2):
        whole = whole.sliced(axis, begin, count)
    return whole
