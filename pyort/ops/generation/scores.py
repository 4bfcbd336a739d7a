"""The work of a beam search that reads every token's score, which the kernels for Softmax and TopK do."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.kernels._native import lib
from pyort.kernels.binding import RepeatedCall, chosen_kernels
from pyort.memory.element_types import FLOAT32, INT32, INT64
from pyort.ops.operands import Array

_FLOAT32_INFINITY = 0x7F800000
_MOST_SCORES = 2**30  # The kernel counts places in 32 bits.


class Scores:
    """A row of scores for each beam of each entry. Every step reuses the `rows`."""

    def __init__(self, batch: int, beams: int, vocabulary: int, pool: Any) -> None:
        kernels, length, count = chosen_kernels(), beams * vocabulary, 2 * beams
        if vocabulary < 2 or length > _MOST_SCORES:
            raise InvalidArgument(
                f"a beam search needs at least 2 tokens to choose from and at most {_MOST_SCORES // beams}, "
                f"and there are {vocabulary}"
            )
        self.rows = np.empty((batch * beams, vocabulary), FLOAT32)
        self._best, self._places = np.empty(batch * count, FLOAT32), np.empty(batch * count, INT64)
        self._softmax = RepeatedCall(kernels, "softmax", pool, length=vocabulary, inner=1, gives_logarithm=True)
        self._top_k = RepeatedCall(kernels, "top_k", pool, rows=batch, length=length, count=count, tasks=1)
        ranking = self._top_k.arguments.ranking
        ranking.item_size, ranking.infinity, ranking.descends = FLOAT32.itemsize, _FLOAT32_INFINITY, True
        scratch = np.empty(2 * length + 16 * count + 6 * lib.KEY_SLACK, INT32)
        self._top_k.point_at(x=self.rows, out=self._best, out_indices=self._places, scratch=scratch)

    def log_probabilities(self, logits: Array, out: Array) -> Array:
        """Fills `out`, which is the `rows` or has fewer of them."""
        if logits.shape != out.shape:
            raise InvalidArgument(f"expected {out.shape[1]} logits at every step, got {logits.shape[1]}")
        self._softmax.arguments.outer = len(out)
        self._softmax.point_at(x=np.ascontiguousarray(logits, FLOAT32), out=out)
        self._softmax.run()
        return out

    def best(self) -> tuple[list[float], list[int]]:
        """Gives, entry after entry, twice as many scores as there are beams, and their places in the entry's rows.

        The best comes first, and of equal ones the earlier. Even if each beam ends, enough others are left.
        """
        self._top_k.run()
        return self._best.tolist(), self._places.tolist()
