"""Operators on text. None of them consults the process's locale."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape, surely, unknown_dim
from pyort.memory.element_types import BOOL, INT64, STRING
from pyort.ops.operands import Array, Text
from pyort.ops.registry import op
from pyort.ops.rules import Operand, broadcast_inputs, broadcast_shapes, fixed_type, same_shape
from pyort.ops.standard.lookup import require_choice
from pyort.ops.standard.regex import FullMatcher


def padded_rows(rows: Sequence[list[str]], shape: Shape, padding: str) -> Array:
    """One list for each element of `shape`, along a new last axis."""
    width = max(map(len, rows), default=0)
    return np.array([row + [padding] * (width - len(row)) for row in rows], STRING).reshape(*shape, width)


@op("StringConcat", since=20, shape=broadcast_inputs)
def join_strings(x: Text, y: Text) -> Array:
    return np.add(x, y, out=np.empty(broadcast_shapes(x.shape, y.shape), STRING))


@op(
    "StringSplit",
    since=20,
    dtype=lambda x, **_: [STRING, INT64],
    shape=lambda x, **_: [(*x.shape, unknown_dim()), x.shape],
)
def split_strings(x: Text, *, delimiter: str = "", maxsplit: int = -1) -> tuple[Array, Array]:
    rows = [text.split(delimiter, maxsplit) if delimiter else text.strip().split(None, maxsplit) for text in x.flat]
    return padded_rows(rows, x.shape, ""), np.array([len(row) for row in rows], INT64).reshape(x.shape)


@op("RegexFullMatch", since=20, dtype=fixed_type(BOOL), shape=same_shape, prepare=FullMatcher)
def full_match(x: Text, *, matcher: FullMatcher) -> Array:
    """Asking RE2 costs far more than a look-up, so it is asked once about each different text."""
    texts = x.ravel().tolist()
    distinct = dict.fromkeys(texts)
    verdicts = dict(zip(distinct, matcher.matches(distinct)))
    return np.fromiter(map(verdicts.__getitem__, texts), BOOL, x.size).reshape(x.shape)


class _CaseTable(dict[int, str]):
    """For `str.translate`. Each character becomes one, in any context: ß has no capital, and no sigma is final."""

    def __init__(self, change: Callable[[str], str], exceptions: dict[str, str]) -> None:
        super().__init__({ord(character): changed for character, changed in exceptions.items()})
        self._change = change

    def __missing__(self, code: int) -> str:
        changed = self._change(chr(code))
        self[code] = result = changed if len(changed) == 1 else chr(code)
        return result


class _Normalization:
    def __init__(
        self,
        *,
        case_change_action: str = "NONE",
        is_case_sensitive: int = 0,
        locale: str = "",
        stopwords: tuple[str, ...] = (),
    ) -> None:
        has_dotless_i = locale.lower().replace("-", "_").split("_")[0] in ("az", "tr")
        lower = _CaseTable(str.lower, {"İ": "i", "I": "ı" if has_dotless_i else "i"})
        upper = _CaseTable(str.upper, {"i": "İ" if has_dotless_i else "I"})
        tables = {"LOWER": lower, "UPPER": upper, "NONE": None}
        require_choice("'case_change_action'", case_change_action, tables)
        self._output_case = tables[case_change_action]
        self._compared_case = None if is_case_sensitive else lower
        self.stopwords = {self._in_case(word, self._compared_case) for word in stopwords}

    @staticmethod
    def _in_case(text: str, table: _CaseTable | None) -> str:
        return text if table is None else str.translate(text, table)

    def apply(self, texts: list[str]) -> list[str]:
        if self.stopwords:
            texts = [text for text in texts if self._in_case(text, self._compared_case) not in self.stopwords]
        return [self._in_case(text, self._output_case) for text in texts]


def _normalized_shape(x: Operand, **_: Any) -> Shape:
    if x.ndim not in (1, 2) or (x.ndim == 2 and surely(lambda: x.shape[0] != 1)):
        raise InvalidArgument(f"expected strings of the shape [C] or [1, C], got {list(x.shape)}")
    return *x.shape[:-1], unknown_dim()


@op("StringNormalizer", since=10, shape=_normalized_shape, prepare=_Normalization)
def normalize_strings(x: Text, *, normalization: _Normalization) -> Array:
    leading = _normalized_shape(x)[:-1]
    return np.array(normalization.apply(x.reshape(-1).tolist()) or [""], STRING).reshape(*leading, -1)
