"""Panels of weights that are quantized in blocks, and of the blocks' scales and zero points. Each panel is whole."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.memory.element_types import FLOAT32, UINT8, Array
from pyort.plan.packing.layouts import Packed, pack_floats


def by_columns(weight: Array, matrices: int, columns: int, repeats: int = 1) -> Array:
    """Arranges a weight that lies column after column. Each element may be repeated along the depth."""
    spread = weight.reshape(-1).repeat(repeats) if repeats > 1 else weight
    return spread.reshape(matrices, columns, -1).swapaxes(1, 2)


class ScalePanels(Packed):
    """A float32 for each block of each column."""

    format = "blocks"

    @property
    def size_in_bytes(self) -> int:
        return self.batches * self.depth * self.micro_kernel.padded(self.columns) * self.dtype.itemsize

    def fill(self, weight: Array, pool: Any) -> None:
        self._fill_words(self.layout.matrices_of(weight).astype(FLOAT32, copy=False), pool)

    def matrices(self) -> Array:
        return self._unpanelled(self.storage.view(FLOAT32), self.depth)

    def _fill_words(self, words: Array, pool: Any) -> None:
        """Packs [batches, depth, columns] of any 32 bits."""
        if missing := self.micro_kernel.padded(self.columns) - self.columns:
            words = np.pad(words.view(np.uint32), [(0, 0), (0, 0), (0, missing)])
        pack_floats(self.kernels, pool, words.view(FLOAT32), self.storage)


class CodePanels(ScalePanels):
    """The weights' codes. The depth counts bytes, of which each column keeps four together."""

    def fill(self, weight: Array, pool: Any) -> None:
        columns = np.ascontiguousarray(self.layout.matrices_of(weight).swapaxes(1, 2))
        self._fill_words(columns.view(FLOAT32).swapaxes(1, 2), pool)

    def matrices(self) -> Array:
        words = self._unpanelled(self.storage.view(np.uint32), self.depth // 4)
        return words.swapaxes(1, 2).copy().view(UINT8).swapaxes(1, 2)
