"""Operators on text. None of them consults the process's locale."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import filterfalse
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape, surely, unknown_dim
from pyort.kernels.objects import objects
from pyort.memory.element_types import BOOL, INT64, STRING
from pyort.ops.operands import Array, Text
from pyort.ops.registry import op
from pyort.ops.rules import Operand, broadcast_inputs, broadcast_shapes, fixed_type, same_shape
from pyort.ops.standard.lookup import require_choice
from pyort.ops.standard.regex import FullMatcher


@op("StringConcat", since=20, shape=broadcast_inputs, on_objects=True)
def join_strings(x: Text, y: Text) -> Array:
    return np.add(x, y, out=np.empty(x.shape if x.shape == y.shape else broadcast_shapes(x.shape, y.shape), STRING))


@op(
    "StringSplit",
    since=20,
    dtype=lambda x, **_: [STRING, INT64],
    shape=lambda x, **_: [(*x.shape, unknown_dim()), x.shape],
    on_objects=True,
)
def split_strings(x: Text, *, delimiter: str = "", maxsplit: int = -1) -> tuple[Array, Array]:
    texts = x.ravel().tolist()
    rows = [text.split(delimiter, maxsplit) if delimiter else text.strip().split(None, maxsplit) for text in texts]
    return objects.padded_rows(rows, x, ""), np.fromiter(map(len, rows), INT64, len(rows)).reshape(x.shape)


@op("RegexFullMatch", since=20, dtype=fixed_type(BOOL), shape=same_shape, prepare=FullMatcher, on_objects=True)
def full_match(x: Text, *, matcher: FullMatcher) -> Array:
    return matcher.matches(x.ravel().tolist()).reshape(x.shape)


class _CaseChange:
    """Each character becomes one, in any context: ß has no capital, and no sigma is final."""

    def __init__(self, change: Callable[[str], str], exceptions: dict[str, str]) -> None:
        self._change, self._exceptions = change, exceptions
        self._is_plain_in_ascii = not any(map(str.isascii, exceptions))

    def _changed(self, text: str) -> str:
        for character, changed in self._exceptions.items():
            text = text.replace(character, changed)
        whole = self._change(text)
        if len(whole) == len(text):
            return whole
        return "".join([own if len(new := self._change(own)) > 1 else new for own in text])

    def apply(self, texts: Sequence[str]) -> list[str]:
        is_plain = self._is_plain_in_ascii and all(map(str.isascii, texts))
        return list(map(self._change if is_plain else self._changed, texts))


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
        lower = _CaseChange(str.lower, {"İ": "i", "Σ": "σ"} | ({"I": "ı"} if has_dotless_i else {}))
        upper = _CaseChange(str.upper, {"i": "İ"} if has_dotless_i else {})
        tables = {"LOWER": lower, "UPPER": upper, "NONE": None}
        require_choice("'case_change_action'", case_change_action, tables)
        self._output_case = tables[case_change_action]
        self._compared_case = None if is_case_sensitive else lower
        self.stopwords = set(stopwords if is_case_sensitive else lower.apply(stopwords))

    def apply(self, texts: list[str]) -> list[str]:
        if self.stopwords:
            compared = self._compared_case.apply(texts) if self._compared_case else texts
            if self._output_case is self._compared_case:
                return list(filterfalse(self.stopwords.__contains__, compared))
            texts = [text for text, key in zip(texts, compared) if key not in self.stopwords]
        return self._output_case.apply(texts) if self._output_case else texts


def _normalized_shape(x: Operand, **_: Any) -> Shape:
    if x.ndim not in (1, 2) or (x.ndim == 2 and surely(lambda: x.shape[0] != 1)):
        raise InvalidArgument(f"expected strings of the shape [C] or [1, C], got {list(x.shape)}")
    return *x.shape[:-1], unknown_dim()


@op("StringNormalizer", since=10, shape=_normalized_shape, prepare=_Normalization, on_objects=True)
def normalize_strings(x: Text, *, normalization: _Normalization) -> Array:
    if x.ndim != 1:
        _normalized_shape(x)
    y = np.array(normalization.apply(x.ravel().tolist()) or [""], STRING)
    return y if x.ndim == 1 else y[None]
