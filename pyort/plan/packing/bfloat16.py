"""Products whose factors are rounded to bfloat16, if a session asks for that.

Two steps of depth fill a 32-bit word, so `gemm` sees an ordinary product of half the depth.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.addresses import address_of
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, Array
from pyort.plan.packing.layouts import Packed, pack_floats


class RoundedPanels(Packed):
    """Panels of weights that were rounded to bfloat16. The depth's innermost run must be even."""

    is_exact = False

    @property
    def size_in_bytes(self) -> int:
        return self.depth * self.kernels.whole_vectors(self.columns) * 2

    def fill(self, weight: Array, pool: Any) -> None:
        columns = np.ascontiguousarray(self.layout.matrices_of(weight)[0].T)
        words = np.empty((self.columns, self.depth // 2), FLOAT32)
        self.kernels.call("narrow", pool, x=address_of(columns), out=address_of(words), count=columns.size)
        pack_floats(self.kernels, pool, words.T[None], self.storage)

    def matrices(self) -> Array:
        panels = self._panels(self.storage.view(np.uint32), self.depth // 2)
        words = np.concatenate([panel for _, panel in panels], 2)[..., : self.columns]
        return np.stack([words << 16, words & 0xFFFF0000], 2).reshape(1, self.depth, -1).view(FLOAT32)

    def panel_arguments(self) -> dict[str, Any]:
        arithmetic = lib.ARITHMETIC_BFLOAT16 if self.kernels.has_bfloat16 else lib.ARITHMETIC_EMULATED_BFLOAT16
        return {"panels": self.tensor(), "arithmetic": arithmetic}
