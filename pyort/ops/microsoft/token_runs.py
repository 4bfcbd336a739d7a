"""Recognizes the patterns of a Tokenizer whose tokens are runs of a class of characters, which a loop in C then finds.

RE2 says which characters the class has. Asking it for each token would cost many times as much.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from pyort.ops.standard.regex import FullMatcher

_GAP, _MEMBER, _SPOILER = range(3)  # `enum role` of object_loops/tokens.c
_WORD = r"[0-9A-Za-z_]"  # what RE2's \b looks for
# Each of these matches one character: a class in brackets, a class with a name, or a character that may be escaped.
_ATOM = r"\[\^?(?:\[:\^?[a-z]+:\]|\\[^Q]|[^\\\[\]])+\]|\\[dDsSwW]|\\[pP](?:[A-Z]|\{\^?\w+\})|\\[nrt!-/:-@\[-`{-~]"
_ATOM += r"|[^\\\[\](){}|^$*+?]"
_RUN = rf"(?P<edge>\\b|)(?P<atom>{_ATOM})(?P<more>(?P=atom)*)"
_RUN += r"(?:(?P<times>[+*])|\{(?P<least>[1-9]\d{0,2}|0),\})(?P=edge)"
_PAST_ASCII = r"[^\x00-\x7f]|\\[pPx0-7]"  # Without these, a class has all the characters past ASCII, or none.


class _Members(dict[int, bool]):
    """Asks about each code point when a text first has it."""

    _MOST_REMEMBERED = 1 << 16

    def __init__(self, matcher: FullMatcher, *, is_negated: bool) -> None:
        self._matcher, self._is_negated = matcher, is_negated

    def __missing__(self, point: int) -> bool:
        is_surrogate = 0xD800 <= point < 0xE000
        verdict = (not is_surrogate and self._matcher.matches([chr(point)]).item()) != self._is_negated
        if len(self) < self._MOST_REMEMBERED:
            self[point] = verdict
        return verdict


class Runs(NamedTuple):
    """The arguments of `split_runs` that say what a token is. Without `ascii_roles`, each character is one."""

    ascii_roles: bytes | None
    is_member: _Members | bool
    shortest: int


CHARACTERS = Runs(None, False, 1)


def _runs_of(atoms: str, shortest: int, *, is_negated: bool) -> Runs:
    matcher = FullMatcher(pattern=atoms)
    members = _Members(matcher, is_negated=is_negated)
    roles = bytes(_GAP if found == is_negated else _MEMBER for found in matcher.matches([*map(chr, range(128))]))
    return Runs(roles, members if re.search(_PAST_ASCII, atoms) else members[128], shortest)


def runs_between(separators: Sequence[str], shortest: int) -> Runs | None:
    """Gives the rule for separators that each match one character, or a run of them."""
    found = [re.fullmatch(rf"({_ATOM})\+?", separator) for separator in separators]
    return _runs_of("|".join(x[1] for x in found if x), shortest, is_negated=True) if all(found) else None


def runs_matching(pattern: str, shortest: int) -> Runs | None:
    r"""Gives the rule for a pattern such as `[a-z]+`, `\S{3,}` or `\b\w\w+\b`."""
    found = re.fullmatch(_RUN, pattern)
    if not found:
        return None
    least = len(found["more"]) // len(found["atom"]) + int(found["least"] or found["times"] == "+")
    runs = _runs_of(found["atom"], max(least, shortest), is_negated=False)
    if not found["edge"]:
        return runs
    # Between two boundaries, a token is a whole word that has only the class's characters.
    roles, words = runs.ascii_roles or b"", [bool(re.match(_WORD, chr(point))) for point in range(128)]
    if runs.is_member is not False or any(role and not is_word for role, is_word in zip(roles, words)):
        return None
    return runs._replace(ascii_roles=bytes(role or _SPOILER * is_word for role, is_word in zip(roles, words)))
