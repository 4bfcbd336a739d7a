"""Regular expressions, which RE2 matches in linear time. It is imported only when a model has a pattern."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from pyort.base.errors import InvalidGraph, NotImplementedFeature
from pyort.memory.element_types import Array, decode_text, encode_text

_LINES, _LEAST_BATCHED_TEXTS = 16, 64  # A call of RE2 costs as much as matching ten short texts.


def _re2() -> Any:
    try:
        import re2
    except ImportError:
        raise NotImplementedFeature(
            "a regular expression needs the package google-re2, which has no wheel for a free-threaded Python"
        ) from None
    return re2


def _options(*, longest_match: bool) -> Any:
    re2 = _re2()
    options = re2.Options()
    options.log_errors, options.never_capture, options.longest_match = False, True, longest_match
    return options


@lru_cache(256)
def compiled(pattern: str) -> Any:
    """Gives RE2's expression for searching UTF-8. Of the matches that start first, it finds the longest."""
    re2 = _re2()
    try:
        return re2.compile(encode_text(pattern), _options(longest_match=True))
    except re2.error as error:
        raise InvalidGraph(f"the pattern {pattern!r} is not valid in RE2: {decode_text(error.args[0])}") from None


@lru_cache(256)
def _set_of(pattern: str) -> Any:
    """A set of one pattern tells whether a text matches without working out spans, which is about twice as fast."""
    re2 = _re2()
    checked = compiled(pattern).pattern  # A set doesn't say what is wrong with a pattern.
    patterns = re2.Set.FullMatchSet(_options(longest_match=False))
    try:
        patterns.Add(checked)
        patterns.Compile()
    except re2.error:
        raise InvalidGraph(f"the pattern {pattern!r} is too large for RE2") from None
    return patterns


@lru_cache(256)
def _set_for_lines(pattern: str) -> Any:
    """Gives a set whose nth member matches if the pattern matches the nth line, so one call asks about several texts.

    It is None if the pattern could tell a line from a whole text, or if the set is too large.
    """
    if re.search(r"\\[AzCQ]|\(\?\w*-", pattern):
        return None
    re2, options = _re2(), _options(longest_match=False)
    options.never_nl = True  # Only \C then matches the end of a line.
    patterns = re2.Set.MatchSet(options)
    try:
        for line in range(_LINES):
            patterns.Add(encode_text(rf"(?m)(?:.*$\C){{{line}}}(?:{pattern})$"))
        patterns.Compile()
    except re2.error:
        return None
    return patterns


class FullMatcher:
    """Tells which texts match a pattern as a whole. It holds no object of RE2's, so a compiled model can store it."""

    def __init__(self, *, pattern: str = "") -> None:
        _set_of(pattern)
        self._pattern = pattern

    def matches(self, texts: Sequence[str]) -> Array:
        patterns = len(texts) >= _LEAST_BATCHED_TEXTS and _is_one_line("".join(texts)) and _set_for_lines(self._pattern)
        if not patterns:
            return np.fromiter(map(bool, map(_set_of(self._pattern).Match, map(encode_text, texts))), bool, len(texts))
        found: list[int] = []
        for first in range(0, len(texts), _LINES):
            found += map(first.__add__, patterns.Match("\n".join(texts[first : first + _LINES])) or ())
        verdicts = np.zeros(len(texts), bool)
        verdicts[found] = True
        return verdicts


def _is_one_line(text: str) -> bool:
    """Tells whether `.*` matches all of it, which a byte that is not UTF-8 prevents too."""
    return "\n" not in text and (text.isascii() or not re.search("[\ud800-\udfff]", text))
