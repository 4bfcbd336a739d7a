"""Tokenizer, which skl2onnx writes for scikit-learn's text vectorizers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument, InvalidGraph
from pyort.kernels.objects import objects
from pyort.memory.element_types import INT64, STRING, decode_text, encode_text
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.microsoft.token_runs import CHARACTERS, Runs, runs_between, runs_matching
from pyort.ops.operands import Array, Text
from pyort.ops.registry import op
from pyort.ops.standard.regex import compiled

_START_OF_TEXT, _END_OF_TEXT = "\x02", "\x03"


class Tokenization:
    def __init__(
        self, *, mark: int, mincharnum: int, pad_value: str, separators: tuple[str, ...] = (), tokenexp: str = ""
    ) -> None:
        if not separators and not tokenexp:
            raise InvalidGraph("expected the attribute 'separators' or 'tokenexp', got neither")
        by_characters = separators == ("",) or (not separators and tokenexp == ".")
        if mincharnum < 1 or (by_characters and mincharnum > 1):
            raise InvalidGraph(f"expected a 'mincharnum' of 1 or more, and just 1 for characters, got {mincharnum}")
        self.marks, self.shortest, self.padding = bool(mark), mincharnum, pad_value
        self.separators, self.token = separators, tokenexp
        self._fillers: Any = (pad_value, _START_OF_TEXT, _END_OF_TEXT) if mark else (pad_value,)
        self._runs: Runs | None = CHARACTERS
        if not by_characters:
            for pattern in separators or [tokenexp]:
                compiled(pattern)
            self._runs = runs_between(separators, mincharnum) if separators else runs_matching(tokenexp, mincharnum)

    def split(self, x: Array, table: bytes | None = None) -> Array:
        """Gives the tokens along a new last axis, or their codes in a `text_table`."""
        if x.ndim not in (1, 2):
            raise InvalidArgument(f"expected strings of the shape [C] or [N, C], got {list(x.shape)}")
        if not x.size:  # This is the one case without an axis of tokens.
            return np.empty(x.shape, STRING if table is None else INT64)
        if self._runs:
            return objects.split_runs(x, *self._runs, self._fillers, table)
        rows = [self._tokens(text) for text in x.flat]
        if self.marks and any(rows):
            rows = [[_START_OF_TEXT, *row, _END_OF_TEXT] for row in rows]
        tokens = objects.padded_rows(rows, x, self.padding)
        return tokens if table is None else objects.encode_texts(table, -1, tokens)[0]

    def _tokens(self, text: str) -> list[str]:
        if not self.separators:
            return list(_matches(text, compiled(self.token), self.shortest))
        pieces = [text]
        for separator in map(compiled, self.separators):
            pieces = [part for piece in pieces for part in _split(piece, separator) if len(part) >= self.shortest]
        return pieces


def _after_character(data: bytes, position: int) -> int:
    """Gives the end of the character of UTF-8 that starts at a position."""
    position += 1
    while position < len(data) and data[position] & 0xC0 == 0x80:
        position += 1
    return position


def _matches(text: str, token: Any, shortest: int) -> Iterator[str]:
    """After a match that is too short, the search goes on at its second character."""
    data, position = encode_text(text), 0
    while position < len(data) and (match := token.search(data, position)):
        start, position = match.span()
        if len(found := decode_text(data[start:position])) >= shortest:
            yield found
        else:
            position = _after_character(data, start)


def _split(text: str, separator: Any) -> Iterator[str]:
    """A separator that matches nothing at all takes up the next character."""
    data, position = encode_text(text), 0
    while position < len(data) and (match := separator.search(data, position)):
        start, end = match.span()
        yield decode_text(data[position:start])
        position = end if end > start else _after_character(data, start)
    yield decode_text(data[position:])


@op("Tokenizer", domain=MICROSOFT, prepare=Tokenization, on_objects=True)
def tokenize(x: Text, *, tokenization: Tokenization) -> Array:
    return tokenization.split(x)
