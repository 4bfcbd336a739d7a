"""Matches regular expressions without backtracking, so that no text can make a match take exponential time.

A pattern becomes a nondeterministic automaton, and the deterministic one is built from it as texts ask for its states.
"""

from __future__ import annotations

from typing import Any

from pyort.base.errors import InvalidGraph
from pyort.ops.standard.regex_syntax import WORD_CHARACTERS, Tree, parse

MAX_PATTERN_SIZE = 200_000  # nodes of the tree, with its repeats written out
_MAX_CACHE_SIZE = 1_000_000  # steps in all cached states, past which the cache starts anew
_ACCEPT = 0


class _State(dict[str, "tuple[bool, _State | None]"]):
    """The next character -> whether a match ends in front of it, and the state after it unless no match can follow."""

    def __init__(self, regex: Regex, steps: frozenset[int], before: str) -> None:
        self._arguments = regex, steps, before

    def __missing__(self, character: str) -> tuple[bool, _State | None]:
        regex, steps, before = self._arguments
        self[character] = transition = regex.transition(steps, before, character)
        return transition


class Regex:
    def __init__(self, pattern: str) -> None:
        self._steps: list[tuple[str, Any, list[int]]] = [("accept", None, [])]  # kind, test, and the steps that follow
        self._pattern_size = 0
        self._first = frozenset([self._compile(parse(pattern), _ACCEPT)])
        self._forget()

    def _forget(self) -> None:
        self._states: dict[tuple[frozenset[int], str], _State] = {}
        self._starts: dict[str, _State] = {}
        self._cache_size = 0

    def _add(self, kind: str, test: Any, following: list[int]) -> int:
        self._steps.append((kind, test, following))
        return len(self._steps) - 1

    def _compile(self, tree: Tree, then: int) -> int:
        """The step that matches the tree and goes on to `then`."""
        self._pattern_size += 1
        if self._pattern_size > MAX_PATTERN_SIZE:
            raise InvalidGraph(f"the pattern has over {MAX_PATTERN_SIZE} parts once its repeats are written out")
        kind, content, *counts = tree
        if kind == "choice":
            return self._add(kind, None, [self._compile(option, then) for option in content])
        if kind == "sequence":
            for part in reversed(content):
                then = self._compile(part, then)
            return then
        if kind != "repeat":
            return self._add(kind, content, [then])
        (least, most), first = counts, then
        if most is None:
            again = [then]
            first = self._add("choice", None, again)
            again.append(self._compile(content, first))
            if least:
                first, least = again[1], least - 1
        else:
            for _ in range(most - least):
                first = self._add("choice", None, [self._compile(content, first), then])
        for _ in range(least):
            first = self._compile(content, first)
        return first

    def _state(self, steps: frozenset[int], before: str) -> _State:
        # Boundaries tell only these kinds of character apart.
        before = before if before in ("", "\n") else "a" if before in WORD_CHARACTERS else " "
        self._cache_size += len(steps) + 20
        if self._cache_size > _MAX_CACHE_SIZE:
            self._forget()
        return self._states.setdefault((steps, before), _State(self, steps, before))

    def transition(self, steps: frozenset[int], before: str, character: str) -> tuple[bool, _State | None]:
        reached, pending, advanced = set(steps), list(steps), set()
        while pending:
            kind, test, following = self._steps[pending.pop()]
            if kind == "character":
                if character and test(character):
                    advanced.update(following)
            elif kind == "choice" or (kind == "boundary" and test(before, character)):
                pending += [step for step in following if step not in reached]
                reached.update(following)
        return _ACCEPT in reached, self._state(frozenset(advanced), character) if advanced else None

    def longest_match(self, text: str, start: int) -> int:
        """Where the longest match from `start` ends, or -1."""
        before = text[start - 1] if start else ""
        state: Any = self._starts.get(before)
        if state is None:
            state = self._starts[before] = self._state(self._first, before)
        end = -1
        for position in range(start, len(text)):
            accepted, state = state[text[position]]
            if accepted:
                end = position
            if state is None:
                return end
        return len(text) if state[""][0] else end

    def matches(self, text: str) -> bool:
        return self.longest_match(text, 0) == len(text)

    def search(self, text: str, start: int) -> tuple[int, int] | None:
        """The start and end of the leftmost match, and of those the longest."""
        for position in range(start, len(text) + 1):
            end = self.longest_match(text, position)
            if end >= 0:
                return position, end
        return None
