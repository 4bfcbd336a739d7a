"""Changes the scores of the next token: penalties, bans, the temperature, and Whisper's rules for timestamps."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.memory.element_types import FLOAT32
from pyort.ops.operands import Array
from pyort.ops.standard.attention_core import require_shape

BANNED = np.finfo(FLOAT32).min
_LATEST_FIRST_TIMESTAMP = 50  # A timestamp counts in steps of 20 ms.


class TimestampTokens(NamedTuple):
    """Whisper's special tokens. All tokens from `first` on are timestamps."""

    first: int
    never: tuple[int, ...]
    only_in_prompt: tuple[int, ...]


class Constraints(NamedTuple):
    """The settings that apply at each step."""

    end: int  # This token ends a sequence.
    vocabulary: int  # Logits past this many are padding. A negative number means that there is none.
    min_length: int
    repetition_penalty: float
    no_repeat_ngram_size: int
    allowed: Array | None  # It has a flag for each token.
    allowed_first: Array | None  # It has a row of flags for each entry of the batch, for the first step.
    temperature: float = 1.0
    timestamps: TimestampTokens | None = None

    def unpadded(self, logits: Array) -> Array:
        if self.vocabulary > logits.shape[1] or not self.vocabulary:
            raise InvalidArgument(f"vocab_size is {self.vocabulary}, and the decoder gives {logits.shape[1]} logits")
        return logits if self.vocabulary < 0 else logits[:, : self.vocabulary]

    def apply(self, scores: Array, sequences: Array, *, is_first: bool) -> None:
        """Changes `scores` in place. At the first step there is one row for each entry of the batch."""
        rows, vocabulary = scores.shape
        if is_first:
            self._check(scores, sequences)
        if self.repetition_penalty != 1:
            seen = np.arange(rows)[:, None], sequences
            penalty = FLOAT32.type(self.repetition_penalty)
            scores[seen] = np.where(scores[seen] < 0, scores[seen] * penalty, scores[seen] / penalty)
        if 0 < self.no_repeat_ngram_size <= sequences.shape[1]:
            scores[repeating_tokens(sequences, self.no_repeat_ngram_size)] = BANNED
        if self.allowed is not None:
            np.copyto(scores, BANNED, where=self.allowed == 0)
        if is_first and self.allowed_first is not None:
            np.copyto(scores, BANNED, where=self.allowed_first == 0)
        if sequences.shape[1] < self.min_length and 0 <= self.end < vocabulary:
            scores[:, self.end] = BANNED
        if self.temperature > 0 and self.temperature != 1:
            scores /= FLOAT32.type(self.temperature)
        for row, sequence in zip(scores, sequences) if self.timestamps else ():
            self._follow_timestamps(row, sequence)

    def _check(self, scores: Array, prompt: Array) -> None:
        vocabulary = scores.shape[1]
        require_shape(self.allowed, (vocabulary,), "vocab_mask")
        require_shape(self.allowed_first, scores.shape, "prefix_vocab_mask")
        reads_prompt = self.repetition_penalty != 1 or self.no_repeat_ngram_size > 0
        if reads_prompt and ((prompt < 0) | (prompt >= vocabulary)).any():
            raise InvalidArgument(f"expected tokens from 0 to {vocabulary - 1}, got {prompt.min()} to {prompt.max()}")
        if self.timestamps and not 0 < self.timestamps.first < vocabulary:
            raise InvalidArgument(f"expected a beginning_timestamp_token_id from 1 to {vocabulary - 1}")

    def _follow_timestamps(self, scores: Array, sequence: Array) -> None:
        """Timestamps never fall, and all but the first come in pairs: one ends a segment, and one starts the next."""
        assert self.timestamps
        first, never, only_in_prompt = self.timestamps
        places = np.flatnonzero(sequence >= first)
        has_begun = places.size > 0 and places[0] < len(sequence) - 1
        scores[[token for token in never + only_in_prompt * bool(has_begun) if 0 <= token < len(scores)]] = BANNED
        closes_segment = has_begun and sequence[-1] >= first > sequence[-2]
        if closes_segment:
            scores[: max(self.end, 0)] = BANNED
        elif sequence[-1] >= first:
            scores[first:] = BANNED
        if places.size:
            scores[first : int(sequence[places[-1]]) + (not closes_segment)] = BANNED
        if not has_begun:
            scores[first + _LATEST_FIRST_TIMESTAMP + 1 :] = BANNED
        timestamps = scores[first:]
        peak = timestamps.max()
        if peak > BANNED and peak + np.log(np.exp(timestamps - peak).sum()) > scores[:first].max():
            scores[:first] = BANNED  # Together, the timestamps are more likely than any text.


def repeating_tokens(sequences: Array, size: int) -> tuple[Array, Array]:
    """Gives the rows and the tokens that would complete an n-gram which their sequence has already."""
    length = sequences.shape[1]
    count = length - size + 1
    repeats = np.ones((len(sequences), count), bool)
    for place in range(size - 1):
        repeats &= sequences[:, place : place + count] == sequences[:, count + place, None]
    rows, places = repeats.nonzero()
    return rows, sequences[rows, places + size - 1]
