"""Beam search: each entry of the batch keeps its best few sequences, and extends them by the best tokens."""

from __future__ import annotations

from bisect import insort
from typing import NamedTuple

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.memory.element_types import FLOAT32, INT32
from pyort.ops.generation.constraints import Constraints
from pyort.ops.generation.decoders import Decoder
from pyort.ops.operands import Array

_NOT_STARTED = -1e9  # All the beams of an entry start alike, so this score keeps all but one out of the first choice.
_CHUNK = 512


class Settings(NamedTuple):
    beams: int
    returned: int
    max_length: int
    length_penalty: float
    early_stopping: bool
    pad: int
    keeps_scores: bool


class Result(NamedTuple):
    sequences: Array
    sequence_scores: Array
    token_scores: Array | None  # For each step, entry, beam and token, it has the score of the extended sequence.
    first_log_probabilities: Array


class _Hypotheses:
    """The finished sequences of one entry, best first."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.best: list[tuple[float, Array]] = []
        self.is_done = False

    def _normalized(self, score: float, length: int) -> float:
        return float(FLOAT32.type(score / np.float64(length) ** self._settings.length_penalty))

    def add(self, sequence: Array, score: float) -> None:
        insort(self.best, (self._normalized(score, len(sequence)), sequence.copy()), key=lambda pair: -pair[0])
        del self.best[self._settings.beams :]

    def settle(self, best_score: float, length: int) -> None:
        """Ends the entry's search if it has enough sequences, and no open one promises to be better."""
        if len(self.best) == self._settings.beams:
            self.is_done = self._settings.early_stopping or self.best[-1][0] >= self._normalized(best_score, length)


def _to_log_probabilities(scores: Array) -> None:
    scores -= scores.max(1, keepdims=True)
    scores -= np.log(np.exp(scores).sum(1, keepdims=True))


def _best(scores: Array, count: int) -> Array:
    """Gives the places of the largest scores, best first. Of equal ones, the earlier comes first."""
    places = np.arange(0)
    if scores.size >= count * _CHUNK:  # The maxima of chunks give a bound that few scores reach.
        maxima = scores[: scores.size // _CHUNK * _CHUNK].reshape(-1, _CHUNK).max(1)
        places = np.flatnonzero(scores >= np.partition(maxima, -count)[-count])
    if places.size < count:
        return np.argsort(-scores, kind="stable")[:count]
    return places[np.argsort(-scores[places], kind="stable")[:count]]


def beam_search(decoder: Decoder, constraints: Constraints, settings: Settings) -> Result:
    """Runs the search to its end."""
    beams, (batch, prompt_length) = settings.beams, decoder.prompt.shape
    scores = constraints.scores_of(decoder.start())
    vocabulary = scores.shape[1]
    if vocabulary < 2:
        raise InvalidArgument(f"a beam search needs at least 2 tokens to choose from, and there is {vocabulary}")
    _to_log_probabilities(scores)
    first_log_probabilities = scores.copy()
    constraints.apply(scores, decoder.prompt, is_first=True)
    scores, sequences = scores.repeat(beams, 0), decoder.prompt.repeat(beams, 0)
    totals = np.tile(np.where(np.arange(beams) > 0, _NOT_STARTED, 0).astype(FLOAT32), batch)
    entries, own_rows = [_Hypotheses(settings) for _ in range(batch)], np.arange(batch * beams)
    steps = settings.max_length - prompt_length
    kept = np.zeros((steps, batch, beams, vocabulary), FLOAT32) if settings.keeps_scores else None
    for step in range(steps):
        scores += totals[:, None]
        if kept is not None:
            kept[step] = scores.reshape(kept.shape[1:])
        origins, tokens, totals = _choose(scores.reshape(batch, -1), sequences, entries, settings, constraints.end)
        sequences = np.concatenate([sequences[origins], tokens[:, None]], 1)
        if step + 1 == steps or all(entry.is_done for entry in entries):
            break
        moves = origins // beams if step == 0 else origins
        stays = np.array_equal(moves, own_rows) and (step > 0 or beams == 1)
        scores = constraints.scores_of(decoder.step(sequences, None if stays else moves))
        _to_log_probabilities(scores)
        constraints.apply(scores, sequences, is_first=False)

    results = np.full((batch, settings.returned, settings.max_length), settings.pad, INT32)
    result_scores = np.empty((batch, settings.returned), FLOAT32)
    for index, entry in enumerate(entries):
        for row in () if entry.is_done else range(index * beams, (index + 1) * beams):
            entry.add(sequences[row], totals[row])
        for rank, (score, sequence) in enumerate(entry.best[: settings.returned]):
            results[index, rank, : len(sequence)], result_scores[index, rank] = sequence, score
    return Result(results, result_scores, kept, first_log_probabilities)


def _choose(
    scores: Array, sequences: Array, entries: list[_Hypotheses], settings: Settings, end: int
) -> tuple[Array, Array, Array]:
    """Gives each beam the row that it continues, its new token and its score. `scores` has a row for each entry.

    The beams of an entry that is done continue the first row, with padding.
    """
    beams, rows = settings.beams, len(sequences)
    origins, tokens, totals = np.zeros(rows, int), np.full(rows, settings.pad, INT32), np.zeros(rows, FLOAT32)
    places = np.stack([_best(row, 2 * beams) for row in scores])  # Even if each beam ends, enough others are left.
    best = np.take_along_axis(scores, places, 1)
    for index, entry in enumerate(entries):
        if entry.is_done:
            continue
        first = row = index * beams
        for rank, (place, score) in enumerate(zip(places[index].tolist(), best[index].tolist())):
            beam, token = divmod(place, scores.shape[1] // beams)
            if token != end:
                origins[row], tokens[row], totals[row] = first + beam, token, score
                row += 1
                if row == first + beams:
                    break
            elif rank < beams:
                entry.add(sequences[first + beam], score)
        # ONNX Runtime takes an entry's best score from this range, which in a batch reaches into the entries before.
        # That decides when the entry ends, so the same tokens need the same range.
        entry.settle(best.reshape(-1)[first : first + 2 * beams].max(), sequences.shape[1])
    return origins, tokens, totals
