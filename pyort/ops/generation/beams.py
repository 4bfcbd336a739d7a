"""Beam search: each entry of the batch keeps its best few sequences, and extends them by the best tokens."""

from __future__ import annotations

from bisect import insort
from typing import NamedTuple

import numpy as np

from pyort.memory.element_types import FLOAT32, INT32
from pyort.ops.generation.constraints import Constraints
from pyort.ops.generation.decoders import Decoder
from pyort.ops.generation.scores import Scores
from pyort.ops.operands import Array

_NOT_STARTED = -1e9  # All the beams of an entry start alike, so this score keeps all but one out of the first choice.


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


def beam_search(decoder: Decoder, constraints: Constraints, settings: Settings) -> Result:
    """Runs the search to its end."""
    beams, (batch, prompt_length) = settings.beams, decoder.prompt.shape
    logits = constraints.unpadded(decoder.start())
    vocabulary = logits.shape[1]
    scores = Scores(batch, beams, vocabulary, decoder.pool)
    first_log_probabilities = scores.log_probabilities(logits, np.empty(logits.shape, FLOAT32))
    first_scores, rows = first_log_probabilities.copy(), scores.rows
    constraints.apply(first_scores, decoder.prompt, is_first=True)
    rows.reshape(batch, beams, vocabulary)[:] = first_scores[:, None]
    sequences, totals = decoder.prompt.repeat(beams, 0), [0.0, *[_NOT_STARTED] * (beams - 1)] * batch
    entries, own_rows = [_Hypotheses(settings) for _ in range(batch)], [*range(batch * beams)]
    steps = settings.max_length - prompt_length
    kept = np.zeros((steps, batch, beams, vocabulary), FLOAT32) if settings.keeps_scores else None
    for step in range(steps):
        rows += np.array(totals, FLOAT32)[:, None]
        if kept is not None:
            kept[step] = rows.reshape(kept.shape[1:])
        origins, tokens, totals = _choose(scores, sequences, entries, settings, constraints.end)
        moves = np.array(origins)
        sequences = np.concatenate((sequences.take(moves, 0), np.array(tokens, INT32)[:, None]), 1)
        if step + 1 == steps or all(entry.is_done for entry in entries):
            break
        stays = origins == own_rows and (step > 0 or beams == 1)
        logits = decoder.step(sequences, None if stays else moves // beams if step == 0 else moves)
        scores.log_probabilities(constraints.unpadded(logits), rows)
        constraints.apply(rows, sequences, is_first=False)

    results = np.full((batch, settings.returned, settings.max_length), settings.pad, INT32)
    result_scores = np.empty((batch, settings.returned), FLOAT32)
    for index, entry in enumerate(entries):
        for row in () if entry.is_done else range(index * beams, (index + 1) * beams):
            entry.add(sequences[row], totals[row])
        for rank, (score, sequence) in enumerate(entry.best[: settings.returned]):
            results[index, rank, : len(sequence)], result_scores[index, rank] = sequence, score
    return Result(results, result_scores, kept, first_log_probabilities)


def _choose(
    scores: Scores, sequences: Array, entries: list[_Hypotheses], settings: Settings, end: int
) -> tuple[list[int], list[int], list[float]]:
    """Gives each beam the row that it continues, its new token and its score.

    The beams of an entry that is done continue the first row, with padding.
    """
    beams, (rows, vocabulary) = settings.beams, scores.rows.shape
    origins, tokens, totals = [0] * rows, [settings.pad] * rows, [0.0] * rows
    best, places = scores.best()
    for index, entry in enumerate(entries):
        if entry.is_done:
            continue
        first = row = index * beams
        for rank in range(2 * beams):
            (beam, token), score = divmod(places[2 * first + rank], vocabulary), best[2 * first + rank]
            if token != end:
                origins[row], tokens[row], totals[row] = first + beam, token, score
                row += 1
                if row == first + beams:
                    break
            elif rank < beams:
                entry.add(sequences[first + beam], score)
        # ONNX Runtime takes an entry's best score from this range, which in a batch reaches into the entries before.
        # That decides when the entry ends, so the same tokens need the same range.
        entry.settle(max(best[first : first + 2 * beams]), sequences.shape[1])
    return origins, tokens, totals
