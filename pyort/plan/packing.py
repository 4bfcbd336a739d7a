"""Weights in the layouts that kernels read."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from pyort.graph.facts import Fact
from pyort.kernels.binding import Kernels
from pyort.memory.element_types import FLOAT32, INT8, INT32, UINT8, Array
from pyort.plan.machine import Machine
from pyort.plan.terms import Fixed, Tensor, Term

_LEAST_HALVED = 1 << 16  # elements; smaller weights stay in the cache, where widening them would only cost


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

    @classmethod
    def suited(cls, layout: Layout, weight: Array, machine: Machine) -> Layout:
        """The layout, or another that is better for these elements and settings."""
        return layout

    @property
    def size_in_bytes(self) -> int:
        raise NotImplementedError

    def fill(self, weight: Array, team: Any) -> None:
        raise NotImplementedError

    def matrices(self) -> Array:
        raise NotImplementedError

    def tensor(self) -> Tensor:
        return Tensor(Fixed(self.storage), UINT8, self.storage.shape)

    def panel_arguments(self) -> dict[str, Any]:
        return {"panels": self.tensor(), "halves": isinstance(self, HalfPanels)}

    def unpacked(self) -> Array:
        """The original, for the rare run that numpy has to take."""
        count = prod(self.shape)
        places = self.layout.matrices_of(np.arange(1, count + 1).reshape(self.shape))
        elements = np.zeros(count + 1, self.dtype)
        elements[places] = self.matrices()
        return elements[1:].reshape(self.shape)

    def _panels(self, flat: Array, depth: int, batches: int = 0) -> list[tuple[slice, Array]]:
        """Each panel's columns, and its view as [batches, depth, width]."""
        padded, width = self.kernels.whole_vectors(self.columns), self.kernels.panel_width
        by_batch = flat.reshape(batches or self.batches, padded * depth)
        return [
            (slice(at, at + width), by_batch[:, at * depth : (at + width) * depth].reshape(len(by_batch), depth, -1))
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


def pack_floats(kernels: Kernels, team: Any, matrices: Array, out: Array, *, halves: bool = False) -> None:
    strides = [stride // FLOAT32.itemsize for stride in matrices.strides]
    kernels.call(
        "pack",
        team,
        x=matrices.__array_interface__["data"][0],
        out=out.__array_interface__["data"][0],
        halves=int(halves),
        **dict(zip(("batches", "depth", "columns"), matrices.shape)),
        **dict(zip(("batch_stride", "depth_stride", "column_stride"), strides)),
    )


class WholePanels(Packed):
    """Panels of float32, whatever the elements are."""

    @property
    def size_in_bytes(self) -> int:
        return self.batches * self.depth * self.kernels.whole_vectors(self.columns) * FLOAT32.itemsize

    def fill(self, weight: Array, team: Any) -> None:
        pack_floats(
            self.kernels, team, self.layout.matrices_of(weight), self.storage, halves=isinstance(self, HalfPanels)
        )

    def matrices(self) -> Array:
        panels = [panel for _, panel in self._panels(self._floats(), self.depth)]
        return np.concatenate(panels, 2)[..., : self.columns]

    def _floats(self) -> Array:
        return self.storage.view(FLOAT32)


class Panels(WholePanels):
    """For the kernel `gemm`."""

    @classmethod
    def suited(cls, layout: Layout, weight: Array, machine: Machine) -> Layout:
        """A model that was trained in bfloat16 loses nothing in half the bytes, and decoding is bound by those."""
        if weight.size < _LEAST_HALVED or weight.flat[:16].view(np.uint16)[::2].any():
            return layout
        columns = layout.matrices_of(np.zeros(weight.shape, "V0")).shape[2]
        is_exact = not np.bitwise_or.reduce(weight.view(np.uint32), None) & 0xFFFF
        return layout._replace(kind=HalfPanels) if is_exact and columns % (2 * machine.kernels.lanes) == 0 else layout


class HalfPanels(WholePanels):
    """For the kernel `gemm`, in bfloat16."""

    @property
    def size_in_bytes(self) -> int:
        return super().size_in_bytes // 2

    def _floats(self) -> Array:
        words = self.storage.view(np.uint32).reshape(-1, self.kernels.lanes)
        return np.stack([words << 16, words & 0xFFFF0000], 1).reshape(-1).view(FLOAT32)


class NibblePanels(Packed):
    """For the kernel `nibble_gemm`. Its depth counts bytes, each with two weights, the first in the low half."""

    @property
    def size_in_bytes(self) -> int:
        return self.depth * self.kernels.whole_vectors(self.columns)

    def fill(self, weight: Array, team: Any) -> None:
        runs = (
            np.ascontiguousarray(self.layout.matrices_of(weight)[0].T).view(np.uint16).reshape(self.columns, -1, 2, 4)
        )
        words = _spread_nibbles(runs[:, :, 0]) | _spread_nibbles(runs[:, :, 1]) << 4
        pack_floats(self.kernels, team, words.view(FLOAT32).reshape(self.columns, -1).T[None], self.storage)

    def matrices(self) -> Array:
        panels = self._panels(self.storage.view(np.uint32), self.depth // 4)
        words = np.ascontiguousarray(np.concatenate([panel[0] for _, panel in panels], 1).T[: self.columns])
        octets = words.view(UINT8).reshape(self.columns, -1, 16)
        codes = np.concatenate([octets & 15, octets >> 4], 2)
        return (codes[..., 0::2] | codes[..., 1::2] << 4).reshape(self.columns, -1).T[None]


def _spread_nibbles(fours: Array) -> Array:
    """Gives each of the four nibbles a byte."""
    words: Array = fours.astype(np.uint32)
    words = (words | words << 8) & 0x00FF00FF
    return (words | words << 4) & 0x0F0F0F0F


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
        octets = padded.view(UINT8)
        pairs = octets[1::2].astype(np.uint16) << 8 | octets[0::2]
        words = (pairs[1::2].astype(np.uint32) << 16 | pairs[0::2]).view(INT32)
        for columns, panel in self._panels(self.storage[self.panels_offset :].view(INT32), self._steps):
            panel[0] = words[:, columns]

    def matrices(self) -> Array:
        panels = self._panels(self.storage[self.panels_offset :].view(INT32), self._steps)
        words = np.concatenate([panel[0] for _, panel in panels], 1)
        matrix = words.view(INT8).reshape(self._steps, -1, 4).swapaxes(1, 2).reshape(self._steps * 4, -1)
        return self._flipped(matrix)[None, : self.depth, : self.columns]
