"""Regular expressions, which RE2 matches in linear time. It is imported only when a model has a pattern."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any

from pyort.base.errors import InvalidGraph, NotImplementedFeature
from pyort.memory.element_types import decode_text, encode_text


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


class FullMatcher:
    """Tells which texts match a pattern as a whole. It holds no object of RE2's, so a compiled model can store it."""

    def __init__(self, *, pattern: str = "") -> None:
        _set_of(pattern)
        self._pattern = pattern

    def matches(self, texts: Collection[str]) -> Iterator[bool]:
        encode: Any = str.encode if all(map(str.isascii, texts)) else encode_text
        return map(bool, map(_set_of(self._pattern).Match, map(encode, texts)))
