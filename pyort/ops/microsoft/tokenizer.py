"""Tokenizer, which skl2onnx writes for scikit-learn's text vectorizers."""

from __future__ import annotations

from pyort.base.errors import InvalidArgument, InvalidGraph
from pyort.graph.dims import Shape
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.operands import Array, Text
from pyort.ops.registry import op
from pyort.ops.standard.regex import Regex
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
        self.separators = [Regex(separator) for separator in separators]
        self.token = Regex("" if separators else tokenexp)

    def tokens(self, text: str) -> list[str]:
        if self.by_characters:
            return list(text)
        if not self.separators:
            return self._matches(text)
        pieces = [text]
        for separator in self.separators:
            pieces = [part for piece in pieces for part in _split(piece, separator) if len(part) >= self.shortest]
        return pieces

    def _matches(self, text: str) -> list[str]:
        tokens, position = [], 0
        while span := self.token.search(text, position):
            start, end = span
            if end - start >= self.shortest:
                tokens.append(text[start:end])
                position = end
            else:
                position = start + 1
        return tokens


def _split(text: str, separator: Regex) -> list[str]:
    """A separator that matches nothing at all takes up the next character."""
    parts, position = [], 0
    while span := separator.search(text, position):
        parts.append(text[position : span[0]])
        position = max(span[1], span[0] + 1)
    return [*parts, text[position:]]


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
