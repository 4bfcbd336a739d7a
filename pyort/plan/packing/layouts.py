"""Weights in the layouts that kernels read.

Selection gives a weight its `Layout`, the weight store fills the `Packed` term that the layout names, and a lowering
passes that term's storage to its kernel. A panel is a strip of a matrix's columns, as wide as a micro-kernel's tile,
whose rows follow one another in memory.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from pyort.base.addresses import address_of
from pyort.graph.dims import Shape
from pyort.graph.facts import Fact
from pyort.kernels.binding import Kernels
from pyort.memory.element_types import FLOAT32, INT32, UINT8, Array
from pyort.plan.ir.terms import Fixed, Tensor, Term

_PAIRED_DEPTHS, _LEAST_PAIRED_COLUMNS = range(256, 16385), 128


class Layout(NamedTuple):
    """How a weight is packed. Equal layouts of one weight give equal bytes, so they can share them.

    `arrange(weight, *parameters)` moves the elements into matrices [batches, depth, columns], and may add zeros.
    `kind` stores those matrices.
    """

    kind: type[Packed]
    arrange: Callable[..., Array]
    parameters: tuple[Any, ...] = ()
    is_surveyed: bool = False  # The product is paired, so what the kernel `survey` gives follows the panels.

    def matrices_of(self, weight: Array) -> Array:
        return self.arrange(weight, *self.parameters)

    def shape_of(self, weight_shape: Shape) -> tuple[int, ...]:
        """Gives the batches, depth and columns of the matrices, from a stand-in whose elements take no memory."""
        return self.matrices_of(np.zeros(weight_shape, "V0")).shape


class Packed(Term):
    """Stands for a weight whose original is gone. It has the original's type and shape."""

    storage: Array  # It has `size_in_bytes` bytes, which `fill` writes.
    is_exact = True  # `unpacked` gives the original's very bits.

    def __init__(self, weight: Fact, layout: Layout, kernels: Kernels) -> None:
        super().__init__(weight.dtype, weight.shape)
        self.layout = layout
        self.kernels = kernels
        self.derived: dict[Any, Any] = {}  # Lowerings keep here what they make of it, for all the plans of a session.
        self.batches, self.depth, self.columns = layout.shape_of(weight.shape)

    @property
    def size_in_bytes(self) -> int:
        raise NotImplementedError

    def fill(self, weight: Array, pool: Any) -> None:
        """Packs the original into `storage`, on the threads of the native `pool`."""
        raise NotImplementedError

    def matrices(self) -> Array:
        """Reads the matrices [batches, depth, columns] back from `storage`."""
        raise NotImplementedError

    def tensor(self) -> Tensor:
        """Gives the storage as a tensor of bytes, which a kernel call can take."""
        return Tensor(Fixed(self.storage), UINT8, self.storage.shape)

    def panel_arguments(self) -> dict[str, Any]:
        """Gives the arguments by which a product's kernel finds these panels and their element type."""
        return {"panels": self.tensor(), "is_bfloat16": isinstance(self, Bfloat16Panels)}

    def unpacked(self) -> Array:
        """Rebuilds the original, for the rare run that numpy has to take."""
        count = prod(self.shape)
        places = self.layout.matrices_of(np.arange(1, count + 1).reshape(self.shape))
        elements = np.zeros(count + 1, self.dtype)
        elements[places] = self.matrices()
        return elements[1:].reshape(self.shape)

    def _panels(self, flat: Array, depth: int, batches: int = 0) -> list[tuple[slice, Array]]:
        """Gives each panel's columns, and its view as [batches, depth, width]."""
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

    def fill(self, weight: Array, pool: Any) -> None:
        self.matrices()[...] = self.layout.matrices_of(weight)

    def matrices(self) -> Array:
        return self.storage.view(self.dtype).reshape(self.batches, self.depth, self.columns)


def pack_floats(kernels: Kernels, pool: Any, matrices: Array, out: Array, **form: bool) -> None:
    """Packs [batches, depth, columns] into panels in `out`. `form` may set the kernel's `is_bfloat16` or `is_int4`."""
    strides = [stride // FLOAT32.itemsize for stride in matrices.strides]
    kernels.call(
        "pack",
        pool,
        x=matrices.__array_interface__["data"][0],
        out=out.__array_interface__["data"][0],
        **form,
        **dict(zip(("batches", "depth", "columns"), matrices.shape)),
        **dict(zip(("batch_stride", "depth_stride", "column_stride"), strides)),
    )


class Panels(Packed):
    """Panels of float32, for the kernel `gemm`."""

    item_size = FLOAT32.itemsize

    @property
    def survey_offset(self) -> int:
        """The size of the panels in bytes, which is where the survey starts."""
        return self.batches * self.depth * self.kernels.whole_vectors(self.columns) * self.item_size

    @property
    def size_in_bytes(self) -> int:
        survey_floats = 2 * (self.columns + -self.columns % self.kernels.panel_width) + self.kernels.lanes
        return self.survey_offset + survey_floats * FLOAT32.itemsize * self.layout.is_surveyed

    def fill(self, weight: Array, pool: Any) -> None:
        is_bfloat16, panels = isinstance(self, Bfloat16Panels), address_of(self.storage)
        pack_floats(self.kernels, pool, self.layout.matrices_of(weight), self.storage, is_bfloat16=is_bfloat16)
        if self.layout.is_surveyed:
            sizes = {"depth": self.depth, "columns": self.columns, "is_bfloat16": int(is_bfloat16)}
            self.kernels.call("survey", pool, panels=panels, out=panels + self.survey_offset, **sizes)

    def matrices(self) -> Array:
        panels = [panel for _, panel in self._panels(self._floats(), self.depth)]
        return np.concatenate(panels, 2)[..., : self.columns]

    def _floats(self) -> Array:
        """Gives the panels' elements as flat float32."""
        return self.storage[: self.survey_offset].view(FLOAT32)


def repays_pairing(batches: int, depth: int, columns: int) -> bool:
    """Tells whether matrices of this shape are large enough for Winograd's inner product, the kernel `paired_gemm`."""
    return batches == 1 and depth in _PAIRED_DEPTHS and columns >= _LEAST_PAIRED_COLUMNS


class Bfloat16Panels(Panels):
    """Panels of weights that bfloat16 holds exactly. The kernel `gemm` widens them, and computes in float32."""

    item_size = 2

    def _floats(self) -> Array:
        words = self.storage[: self.survey_offset].view(np.uint32).reshape(-1, self.kernels.lanes)
        return np.stack([words << 16, words & 0xFFFF0000], 1).reshape(-1).view(FLOAT32)


class Int4Panels(Packed):
    """Panels for the kernel `int4_gemm`. Their depth counts bytes, each with two weights, the first in the low half."""

    @property
    def size_in_bytes(self) -> int:
        return self.depth * self.kernels.whole_vectors(self.columns)

    def fill(self, weight: Array, pool: Any) -> None:
        words = np.ascontiguousarray(self.layout.matrices_of(weight)[0].T).view(FLOAT32)
        pack_floats(self.kernels, pool, words.T[None], self.storage, is_int4=True)

    def matrices(self) -> Array:
        panels = self._panels(self.storage.view(np.uint32), self.depth // 4)
        words = np.ascontiguousarray(np.concatenate([panel[0] for _, panel in panels], 1).T[: self.columns])
        octets = words.view(UINT8).reshape(self.columns, -1, 16)
        codes = np.concatenate([octets & 15, octets >> 4], 2)
        return (codes[..., 0::2] | codes[..., 1::2] << 4).reshape(self.columns, -1).T[None]


class IntegerPanels(Packed):
    """Each column's sum, the panels and their schedules, for the kernel `integer_gemm`. uint8 is stored less 128."""

    @property
    def _words(self) -> int:
        """The depth in words of four bytes."""
        return -(-self.depth // 4)

    @property
    def panels_offset(self) -> int:
        return self.kernels.whole_vectors(self.columns) * 4

    @property
    def schedules_offset(self) -> int:
        return (self._words + 1) * self.panels_offset

    @property
    def size_in_bytes(self) -> int:
        return self.schedules_offset + -(-self.columns // self.kernels.panel_width) * (3 + self._words) * 4

    @property
    def _flips(self) -> int:
        """The bits that are inverted in each byte, to make it signed."""
        return 0x80 * (self.dtype == UINT8)

    def fill(self, weight: Array, pool: Any) -> None:
        matrix, start = np.ascontiguousarray(self.layout.matrices_of(weight)), address_of(self.storage)
        self.kernels.call(
            "integer_pack",
            pool,
            x=address_of(matrix),
            out=start + self.panels_offset,
            out_sums=start,
            out_schedules=start + self.schedules_offset,
            depth=self.depth,
            columns=self.columns,
            flips=self._flips,
        )

    def matrices(self) -> Array:
        panels = self._panels(self.storage[self.panels_offset : self.schedules_offset].view(INT32), self._words)
        words = np.concatenate([panel[0] for _, panel in panels], 1)
        matrix = words.view(UINT8).reshape(self._words, -1, 4).swapaxes(1, 2).reshape(self._words * 4, -1)
        return (matrix ^ self._flips).view(self.dtype)[None, : self.depth, : self.columns]
