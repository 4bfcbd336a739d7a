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

from pyort.graph.dims import Shape
from pyort.graph.facts import Fact
from pyort.kernels._native import lib
from pyort.kernels.binding import Kernels, MicroKernel
from pyort.memory.element_types import FLOAT32, FLOAT64, INT32, UINT8, Array
from pyort.plan.ir.terms import Fixed, Tensor, Term

_ARRANGED_AT_ONCE = 1 << 18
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
    runs: int = 1  # The depth is so many runs, each of which a micro-kernel may need padded.
    has_columns_first: bool = False  # There is one matrix, and any slice of the weight's first axis gives its columns.

    def matrices_of(self, weight: Array) -> Array:
        return self.arrange(weight, *self.parameters)

    def shape_of(self, weight_shape: Shape) -> tuple[int, ...]:
        """Gives the batches, depth and columns of the matrices, from a stand-in whose elements take no memory."""
        return self.matrices_of(np.zeros(weight_shape, "V0")).shape


class Packed(Term):
    """Stands for a weight whose original is gone. It has the original's type and shape."""

    storage: Array  # It has `size_in_bytes` bytes, which `fill` writes.
    format: str  # It names the micro-kernels that read these panels.
    is_exact = True  # `unpacked` gives the original's very bits.

    def __init__(self, weight: Fact, layout: Layout, kernels: Kernels) -> None:
        super().__init__(weight.dtype, weight.shape)
        self.layout = layout
        self.kernels = kernels
        self.derived: dict[Any, Any] = {}  # Lowerings keep here what they make of it, for all the plans of a session.
        self.batches, self.depth, self.columns = layout.shape_of(weight.shape)

    @property
    def micro_kernel(self) -> MicroKernel:
        return self.kernels.micro_kernels[self.format]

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
        """Gives the arguments by which a product's kernel finds these panels and their micro-kernel."""
        return {"panels": self.tensor(), "micro_kernel": self.micro_kernel.number}

    def as_factor(self) -> Fact:
        """Gives the shape that a product's second factor has once it is arranged, which may transpose it."""
        return Fact(None, (*self.shape[:-2], self.depth, self.columns))

    def unpacked(self) -> Array:
        """Rebuilds the original, for the rare run that numpy has to take."""
        count = prod(self.shape)
        places = self.layout.matrices_of(np.arange(1, count + 1).reshape(self.shape))
        elements = np.zeros(count + 1, self.dtype)
        elements[places] = self.matrices()
        return elements[1:].reshape(self.shape)

    def _unpanelled(self, flat: Array, steps: int) -> Array:
        """Gives [batches, steps, columns] from the items of the panels."""
        padded, width = self.micro_kernel.padded(self.columns), self.micro_kernel.panel_width
        by_batch = flat.reshape(self.batches, padded * steps)
        panels = (by_batch[:, at * steps : (at + width) * steps] for at in range(0, padded, width))
        return np.concatenate([panel.reshape(self.batches, steps, -1) for panel in panels], 2)[..., : self.columns]


class Rows(Packed):
    """The matrices as they are."""

    @property
    def size_in_bytes(self) -> int:
        return self.batches * self.depth * self.columns * self.dtype.itemsize

    def fill(self, weight: Array, pool: Any) -> None:
        self.matrices()[...] = self.layout.matrices_of(weight)

    def matrices(self) -> Array:
        return self.storage.view(self.dtype).reshape(self.batches, self.depth, self.columns)


def pointer_to(array: Array) -> int:
    """Gives the address of the first element, whatever the strides."""
    return array.__array_interface__["data"][0]


def pack_floats(
    kernels: Kernels, pool: Any, matrices: Array, out: Array, element: int = lib.ELEMENT_FLOAT32, out_finite: int = 0
) -> None:
    """Packs floats [batches, depth, columns] into panels of this `element` in `out`. `out_finite` is an address."""
    strides = [stride // matrices.itemsize for stride in matrices.strides]
    kernels.call(
        "pack",
        pool,
        x=pointer_to(matrices),
        out=pointer_to(out),
        out_finite=out_finite,
        x_element=getattr(lib, f"ELEMENT_{matrices.dtype.name.upper()}"),
        element=element,
        **dict(zip(("batches", "depth", "columns"), matrices.shape)),
        **dict(zip(("batch_stride", "depth_stride", "column_stride"), strides)),
    )


class Panels(Packed):
    """Panels of float32. The storage ends with a word that tells whether all the weights are finite."""

    format, element, item_size = "float32", lib.ELEMENT_FLOAT32, 4

    @property
    def survey_offset(self) -> int:
        """The size of the panels in bytes, which is where the survey starts."""
        return self.batches * self.depth * self.micro_kernel.padded(self.columns) * self.item_size

    @property
    def size_in_bytes(self) -> int:
        survey_floats = 2 * (self.columns + -self.columns % self.kernels.panel_width) + self.kernels.lanes
        return self.survey_offset + survey_floats * FLOAT32.itemsize * self.layout.is_surveyed + INT32.itemsize

    @property
    def is_known_finite(self) -> bool:
        return self.dtype != FLOAT64 and bool(self._finite_word()[0])

    def _finite_word(self) -> Array:
        return self.storage[-INT32.itemsize :].view(INT32)

    def fill(self, weight: Array, pool: Any) -> None:
        step, width = max(len(weight), 1), self.micro_kernel.panel_width
        if self.layout.has_columns_first:  # Arranging copies the weight, and a slice's copy stays in the cache.
            step = (_ARRANGED_AT_ONCE // (width * self.depth + 1) + 1) * width
        finite = self._finite_word()
        finite[0] = True
        for first in range(0, len(weight), step):
            matrices = self.layout.matrices_of(weight[first : first + step])
            rest = self.storage[first * self.depth * self.item_size :]
            pack_floats(self.kernels, pool, matrices, rest, self.element, pointer_to(finite))
        if self.layout.is_surveyed:
            sizes, panels = {"depth": self.depth, "columns": self.columns}, pointer_to(self.storage)
            out = panels + self.survey_offset
            self.kernels.call("survey", pool, panels=panels, out=out, element=self.element, **sizes)

    def matrices(self) -> Array:
        return self._unpanelled(self._floats(), self.depth)

    def _floats(self) -> Array:
        """Gives the panels' elements, flat and in the weight's own type."""
        return self.storage[: self.survey_offset].view(self.format).astype(self.dtype, copy=False)


def repays_pairing(batches: int, depth: int, columns: int) -> bool:
    """Tells whether matrices of this shape are large enough for Winograd's inner product, the paired product."""
    return batches == 1 and depth in _PAIRED_DEPTHS and columns >= _LEAST_PAIRED_COLUMNS


class Float64Panels(Panels):
    """Panels of float64."""

    format, element, item_size = "float64", lib.ELEMENT_FLOAT64, 8


class Float16Panels(Panels):
    """Panels of weights that float16 holds exactly. The micro-kernel widens them, and computes in float32."""

    format, element, item_size = "float16", lib.ELEMENT_FLOAT16, 2


class Bfloat16Panels(Panels):
    """Panels of weights that bfloat16 holds exactly. The micro-kernel widens them, and computes in float32."""

    format, element, item_size = "bfloat16", lib.ELEMENT_BFLOAT16, 2

    def _floats(self) -> Array:
        words = self.storage[: self.survey_offset].view(np.uint32).reshape(-1, self.kernels.lanes)
        return np.stack([words << 16, words & 0xFFFF0000], 1).reshape(-1).view(FLOAT32)
