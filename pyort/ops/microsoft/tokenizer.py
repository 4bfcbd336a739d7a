"""Tokenizer, which skl2onnx writes for scikit-learn's text vectorizers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pyort.base.errors import InvalidArgument, InvalidGraph
from pyort.graph.dims import Shape
from pyort.memory.element_types import decode_text, encode_text
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.operands import Array, Text
from pyort.ops.registry import op
from pyort.ops.standard.regex import compiled
from pyort.ops.standard.strings import padded_rows

_START_OF_TEXT, _END_OF_TEXT = "\x02", "\x03"


class Tokenization:
    def __init__(
        self, *, mark: int, mincharnum: int, pad_value: str, separators: tuple[str, ...] = (), tokenexp: str = ""
    ) -> None:
        if not separators and not tokenexp:
            raise InvalidGraph("expected the attribute 'separators' or 'tokenexp', got neither")
        self.by_characters = separators == ("",) or (not separators and tokenexp == ".")
        if mincharnum < 1 or (self.by_characters and mincharnum > 1):
            raise InvalidGraph(f"expected a 'mincharnum' of 1 or more, and just 1 for characters, got {mincharnum}")
        self.marks, self.shortest, self.padding = bool(mark), mincharnum, pad_value
        self.separators = [compiled(separator) for separator in separators]
        self.token = compiled("" if separators else tokenexp)

    def tokens(self, text: str) -> list[str]:
        if self.by_characters:
            return list(text)
        if not self.separators:
            return list(_matches(text, self.token, self.shortest))
        pieces = [text]
        for separator in self.separators:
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


def _require_rows(shape: Shape) -> None:
    if len(shape) not in (1, 2):
        raise InvalidArgument(f"expected strings of the shape [C] or [N, C], got {list(shape)}")


@op("Tokenizer", domain=MICROSOFT, prepare=Tokenization)
def tokenize(x: Text, *, tokenization: Tokenization) -> Array:
    _require_rows(x.shape)
    if not x.size:  # the one case without an axis of tokens
        return x
    rows = [tokenization.tokens(text) for text in x.flat]
    if tokenization.marks and any(rows):
        rows = [[_START_OF_TEXT, *row, _END_OF_TEXT] for row in rows]
    return padded_rows(rows, x.shape, tokenization.padding)
