"""Products whose factors are rounded to bfloat16, if a session asks for that.

Two steps of depth fill a 32-bit word, so `gemm` sees an ordinary product of half the depth.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.addresses import address_of
from pyort.memory.element_types import FLOAT32, Array
from pyort.plan.packing.layouts import Packed, pack_floats


class RoundedPanels(Packed):
    """Panels of weights that were rounded to bfloat16. The depth's innermost run must be even."""

    format = "rounded bfloat16"
    is_exact = False

    @property
    def size_in_bytes(self) -> int:
        return self.depth * self.kernels.whole_vectors(self.columns) * 2

    def fill(self, weight: Array, pool: Any) -> None:
        columns = np.ascontiguousarray(self.layout.matrices_of(weight)[0].T, FLOAT32)
        words = np.empty((self.columns, self.depth // 2), FLOAT32)
        self.kernels.call("narrow", pool, x=address_of(columns), out=address_of(words), count=columns.size)
        pack_floats(self.kernels, pool, words.T[None], self.storage)

    def matrices(self) -> Array:
        words = self._unpanelled(self.storage.view(np.uint32), self.depth // 2)
        return np.stack([words << 16, words & 0xFFFF0000], 2).reshape(1, self.depth, -1).view(FLOAT32)
