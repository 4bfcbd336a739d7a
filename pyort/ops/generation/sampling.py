"""Searches that keep one sequence for each entry of the batch, and take the best token or draw one."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pyort.memory.element_types import FLOAT32, INT32
from pyort.ops.generation.constraints import Constraints
from pyort.ops.generation.decoders import Decoder
from pyort.ops.operands import Array

_MULTIPLIER, _MODULUS = 16807, 2**31 - 1


def extend_each(
    decoder: Decoder, constraints: Constraints, choose: Callable[[Array], Array], max_length: int, pad: int
) -> tuple[Array, Array]:
    """Gives the sequences, and the scores of the last step. Padding takes the place of the token that ends one."""
    batch, prompt_length = decoder.prompt.shape
    sequences, ended = np.full((batch, max_length), pad, INT32), set[int]()
    sequences[:, :prompt_length] = decoder.prompt
    for length in range(prompt_length, max_length):
        is_first, so_far = length == prompt_length, sequences[:, :length]
        scores = constraints.unpadded(decoder.start() if is_first else decoder.step(so_far, None)).astype(FLOAT32)
        constraints.apply(scores, so_far, is_first=is_first)
        for row, token in enumerate(choose(scores).tolist()):
            if token == constraints.end:
                ended.add(row)
            elif row not in ended:
                sequences[row, length] = token
        if len(ended) == batch:
            break
    return sequences, scores


class Sampler:
    """Draws from the most likely tokens, whose probabilities add up to `top_p`.

    Its numbers come from Park and Miller's minimal standard generator, two to a draw, as in GNU's C++ library. So a
    seed gives the tokens that it gives in ONNX Runtime on Linux.
    """

    def __init__(self, seed: int, top_p: float, least_kept: int, filter_value: float, *, from_the_top: bool) -> None:
        self._state = seed % _MODULUS or 1
        self._top_p, self._least_kept = FLOAT32.type(top_p), max(least_kept, 0)
        self._filter_value, self._from_the_top = filter_value, from_the_top

    def __call__(self, scores: Array) -> Array:
        """Gives a token for each row, and leaves the rows filtered."""
        tokens = []
        for row in scores:
            ascending = np.sort(row)
            kept = self._kept_count(ascending)
            np.copyto(row, self._filter_value, where=row < (ascending[-kept] if kept else np.inf))
            possible = np.flatnonzero(np.isfinite(row) & (row >= row.max() - 750))  # Below that, exp gives 0.
            totals = np.exp(row[possible].astype(np.float64) - row.max()).cumsum()
            uniform = self._uniform()
            tokens.append(possible[np.searchsorted(totals, uniform * totals[-1], "right")] if possible.size else 0)
        return np.array(tokens, INT32)

    def _kept_count(self, ascending: Array) -> int:
        weights = np.exp(ascending - ascending[-1])
        probabilities = weights / weights.sum()
        if self._from_the_top:
            return 1 + int(np.count_nonzero(probabilities[:0:-1].cumsum() <= self._top_p))
        candidates = probabilities[: max(len(ascending) - self._least_kept, 1)]
        return len(ascending) - int(np.count_nonzero(candidates.cumsum() <= FLOAT32.type(1) - self._top_p))

    def _uniform(self) -> float:
        low = self._state * _MULTIPLIER % _MODULUS
        self._state = high = low * _MULTIPLIER % _MODULUS
        return min((low - 1 + (high - 1) * (_MODULUS - 1)) / (_MODULUS - 1) ** 2, 1 - 2**-52)
