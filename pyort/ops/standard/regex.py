"""Regular expressions, which RE2 matches in linear time. It is imported only when a model has a pattern."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from pyort.base.errors import InvalidGraph
from pyort.memory.element_types import decode_text, encode_text


def _options(*, longest_match: bool) -> Any:
    import re2

    options = re2.Options()
    options.log_errors, options.never_capture, options.longest_match = False, True, longest_match
    return options


def compiled(pattern: str) -> Any:
    """Gives RE2's expression for searching UTF-8. Of the matches that start first, it finds the longest."""
    import re2

    try:
        return re2.compile(encode_text(pattern), _options(longest_match=True))
    except re2.error as error:
        raise InvalidGraph(f"the pattern {pattern!r} is not valid in RE2: {decode_text(error.args[0])}") from None


class FullMatcher:
    """Tells which texts match a pattern as a whole. A set of one pattern does that without working out spans."""

    def __init__(self, *, pattern: str = "") -> None:
        self.__setstate__({"pattern": pattern})

    def __getstate__(self) -> dict[str, str]:
        return {"pattern": self._pattern}

    def __setstate__(self, state: dict[str, str]) -> None:
        import re2

        self._pattern = pattern = state["pattern"]
        checked = compiled(pattern).pattern  # A set doesn't say what is wrong with a pattern.
        self._set = re2.Set.FullMatchSet(_options(longest_match=False))
        try:
            self._set.Add(checked)
            self._set.Compile()
        except re2.error:
            raise InvalidGraph(f"the pattern {pattern!r} is too large for RE2") from None

    def matches(self, texts: Iterable[str]) -> Iterator[bool]:
        return map(bool, map(self._set.Match, map(encode_text, texts)))
