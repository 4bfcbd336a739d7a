"""Weights in the layouts that kernels read."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from pyort.graph.facts import Fact
from pyort.kernels.binding import Kernels
from pyort.memory.element_types import FLOAT32, INT8, INT32, UINT8, Array
from pyort.plan.terms import Fixed, Tensor, Term


class Layout(NamedTuple):
    """`arrange(weight, *parameters)` moves the elements into matrices [batches, depth, columns], and may add zeros.

    Equal layouts of one weight give equal bytes, so they can share them.
    """

    kind: type[Packed]
    arrange: Callable[..., Array]
    parameters: tuple[Any, ...] = ()

    def matrices_of(self, weight: Array) -> Array:
        return self.arrange(weight, *self.parameters)


class Packed(Term):
    """Stands for a weight whose original is gone. It has the original's type and shape."""

    storage: Array  # `size_in_bytes` of them, which `fill` writes
    is_exact = True  # `unpacked` gives the original's very bits

    def __init__(self, weight: Fact, layout: Layout, kernels: Kernels) -> None:
        super().__init__(weight.dtype, weight.shape)
        self.layout = layout
        self.kernels = kernels
        # A stand-in whose elements take no memory.
        self.batches, self.depth, self.columns = layout.matrices_of(np.zeros(weight.shape, "V0")).shape

    @property
    def size_in_bytes(self) -> int:
        raise NotImplementedError

    def fill(self, weight: Array, team: Any) -> None:
        raise NotImplementedError

    def matrices(self) -> Array:
        raise NotImplementedError

    def tensor(self) -> Tensor:
        return Tensor(Fixed(self.storage), UINT8, self.storage.shape)

    def unpacked(self) -> Array:
        """The original, for the rare run that numpy has to take."""
        count = prod(self.shape)
        places = self.layout.matrices_of(np.arange(1, count + 1).reshape(self.shape))
        elements = np.zeros(count + 1, self.dtype)
        elements[places] = self.matrices()
        return elements[1:].reshape(self.shape)

    def _panels(self, flat: Array, depth: int) -> list[tuple[slice, Array]]:
        """Each panel's columns, and its view as [batches, depth, width]."""
        padded, width = self.kernels.whole_vectors(self.columns), self.kernels.panel_width
        by_batch = flat.reshape(self.batches, padded * depth)
        return [
            (slice(at, at + width), by_batch[:, at * depth : (at + width) * depth].reshape(self.batches, depth, -1))
            for at in range(0, padded, width)
        ]


class Rows(Packed):
    """The matrices as they are."""

    @property
    def size_in_bytes(self) -> int:
        return self.batches * self.depth * self.columns * self.dtype.itemsize

    def fill(self, weight: Array, team: Any) -> None:
        self.matrices()[...] = self.layout.matrices_of(weight)

    def matrices(self) -> Array:
        return self.storage.view(self.dtype).reshape(self.batches, self.depth, self.columns)


class Panels(Packed):
    """For the kernel `gemm`."""

    @property
    def size_in_bytes(self) -> int:
        return self.batches * self.depth * self.kernels.whole_vectors(self.columns) * FLOAT32.itemsize

    def fill(self, weight: Array, team: Any) -> None:
        matrices = self.layout.matrices_of(weight)
        strides = [stride // FLOAT32.itemsize for stride in matrices.strides]
        self.kernels.call(
            "pack",
            team,
            x=matrices.__array_interface__["data"][0],
            out=self.storage.__array_interface__["data"][0],
            **dict(zip(("batches", "depth", "columns"), matrices.shape)),
            **dict(zip(("batch_stride", "depth_stride", "column_stride"), strides)),
        )

    def matrices(self) -> Array:
        panels = [panel for _, panel in self._panels(self.storage.view(FLOAT32), self.depth)]
        return np.concatenate(panels, 2)[..., : self.columns]


class IntegerPanels(Packed):
    """For the kernel `integer_gemm`: each column's sum, and then the panels. uint8 is stored less 128."""

    @property
    def size_in_bytes(self) -> int:
        return (self._steps + 1) * self.kernels.whole_vectors(self.columns) * 4

    @property
    def _steps(self) -> int:
        return -(-self.depth // 4)

    @property
    def panels_offset(self) -> int:
        return self.kernels.whole_vectors(self.columns) * 4

    def _flipped(self, elements: Array) -> Array:
        return elements.view(UINT8) ^ 0x80 if self.dtype == UINT8 else elements

    def fill(self, weight: Array, team: Any) -> None:
        matrix = self._flipped(self.layout.matrices_of(weight)[0]).view(INT8)
        padded = np.zeros((self._steps * 4, self.kernels.whole_vectors(self.columns)), INT8)
        padded[: self.depth, : self.columns] = matrix
        self.storage[: self.panels_offset].view(INT32)[...] = padded.sum(0, INT32)
        words = np.stack([padded[byte::4] for byte in range(4)], 2).view(INT32)[..., 0]
        for columns, panel in self._panels(self.storage[self.panels_offset :].view(INT32), self._steps):
            panel[0] = words[:, columns]

    def matrices(self) -> Array:
        panels = self._panels(self.storage[self.panels_offset :].view(INT32), self._steps)
        words = np.concatenate([panel[0] for _, panel in panels], 1)
        matrix = words.view(INT8).reshape(self._steps, -1, 4).swapaxes(1, 2).reshape(self._steps * 4, -1)
        return self._flipped(matrix)[None, : self.depth, : self.columns]
