"""Parses regular expressions in the syntax of RE2, which is what ONNX prescribes. Python's own differs in meaning.

The tree's nodes are ("character", test), ("boundary", test), ("sequence", parts), ("choice", parts) and
("repeat", part, least, most). A boundary's test gets the characters on either side, with "" for an end of the text.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

from pyort.base.errors import InvalidGraph, NotImplementedFeature

Tree: TypeAlias = tuple[Any, ...]
_Test: TypeAlias = Callable[[str], bool]

MAX_NESTING = 100
MAX_REPEAT = 1000
WORD_CHARACTERS = frozenset("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz")

# Each pair of characters is a range.
_PERL_CLASSES = {"d": "09", "s": "\t\n\f\r  ", "w": "09AZ__az"}
_POSIX_CLASSES = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\0\x7f",
    "blank": "\t\t  ",
    "cntrl": "\0\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZ__az",
    "xdigit": "09AFaf",
}
_CATEGORIES = "[CLMNPSZ]|C[cfos]|L[lmotu]|M[cen]|N[dlo]|P[cdefios]|S[ckmo]|Z[lps]"
_CONTROLS = {"a": "\a", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_REPEAT = r"([*+?])\??|\{(0|[1-9][0-9]{0,8})(,(0|[1-9][0-9]{0,8})?)?\}\??"
_BOUNDARIES: dict[str, Callable[[str, str], bool]] = {
    "A": lambda before, after: not before,
    "z": lambda before, after: not after,
    "^": lambda before, after: before in ("", "\n"),
    "$": lambda before, after: after in ("", "\n"),
    "b": lambda before, after: (before in WORD_CHARACTERS) != (after in WORD_CHARACTERS),
    "B": lambda before, after: (before in WORD_CHARACTERS) == (after in WORD_CHARACTERS),
}


def _in_ranges(ends: str) -> _Test:
    ranges = list(zip(ends[::2], ends[1::2]))
    return lambda character: any(low <= character <= high for low, high in ranges)


def _cases_of(character: str) -> list[str]:
    cases = (character, character.lower(), character.upper(), character.upper().lower(), character.casefold().upper())
    return [case for case in cases if len(case) == 1 and case.casefold() == character.casefold()]


class _Parser:
    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.position = 0
        self.flags: set[str] = set()

    def refuse(self, reason: str) -> NoReturn:
        raise InvalidGraph(f"the pattern {self.pattern!r} is not valid RE2: {reason} at offset {self.position}")

    def take(self, syntax: str) -> re.Match[str] | None:
        match = re.compile(syntax, re.DOTALL).match(self.pattern, self.position)
        if match:
            self.position = match.end()
        return match

    def choice(self, depth: int) -> Tree:
        if depth > MAX_NESTING:
            self.refuse(f"more than {MAX_NESTING} nested groups")
        options = [self.sequence(depth)]
        while self.take(r"\|"):
            options.append(self.sequence(depth))
        return "choice", options

    def sequence(self, depth: int) -> Tree:
        parts: list[Tree] = []
        just_repeated = False
        while not self.take(r"(?=[|)]|\Z)"):
            repeat = self.take(_REPEAT)
            if not repeat:
                parts += self.atoms(depth)
            elif just_repeated or not parts:
                self.refuse("nothing to repeat")
            else:  # whether it is greedy can't change the longest match
                parts[-1] = ("repeat", parts[-1], *self.counts(*repeat.groups()))
            just_repeated = bool(repeat)
        return "sequence", parts

    def counts(self, sign: str, low: str, comma: str, high: str) -> tuple[int, int | None]:
        if sign:
            return _REPEATS[sign]
        if not int(low) <= int(high or low) <= MAX_REPEAT:
            self.refuse(f"counts that fall, or pass {MAX_REPEAT},")
        return int(low), None if comma and not high else int(high or low)

    def atoms(self, depth: int) -> list[Tree]:
        if match := self.take(r"\(\?(?=[-imsU])([imsU]*)(?:-([imsU]+))?([:)])"):
            flags = (self.flags | set(match[1])) - set(match[2] or "")
            if match[3] == ":":
                return [self.group(depth, flags)]
            self.flags = flags
            return []
        if self.take(r"\((?:\?:|\?P?<\w+>|(?!\?))"):
            return [self.group(depth, self.flags)]
        if self.take(r"\("):
            self.refuse("an unknown kind of group (there is no look-ahead or look-behind)")
        if match := self.take(r"\\Q(.*?)(?:\\E|\Z)"):
            return [("character", self.completed(_in_ranges(character * 2))) for character in match[1]]
        if match := self.take(r"\\([AzbB])|([$^])"):
            name = match[1] or (match[2] if "m" in self.flags else "A" if match[2] == "^" else "z")
            return [("boundary", _BOUNDARIES[name])]
        if self.take(r"\."):
            return [("character", bool if "s" in self.flags else "\n".__ne__)]
        if match := self.take(r"\[(\^?)"):
            return [("character", self.bracketed(bool(match[1])))]
        return [("character", self.named_class() or self.completed(_in_ranges(self.character() * 2)))]

    def group(self, depth: int, flags: set[str]) -> Tree:
        outer, self.flags = self.flags, flags
        tree = self.choice(depth + 1)
        if not self.take(r"\)"):
            self.refuse("a missing )")
        self.flags = outer
        return tree

    def completed(self, test: _Test, negated: bool = False) -> _Test:
        if "i" in self.flags:
            return lambda character: any(map(test, _cases_of(character))) != negated
        return lambda character: test(character) != negated

    def bracketed(self, negated: bool) -> _Test:
        tests: list[_Test] = []
        while not (tests and self.take(r"\]")):
            if match := self.take(r"\[:(\^?)([a-z]*):\]"):
                if match[2] not in _POSIX_CLASSES:
                    self.refuse(f"the unknown class {match[2]!r}")
                tests.append(self.completed(_in_ranges(_POSIX_CLASSES[match[2]]), bool(match[1])))
            elif test := self.named_class():
                tests.append(test)
            else:
                low = self.character()
                high = self.character() if self.take(r"-(?!\])") else low
                if high < low:
                    self.refuse("a range that falls")
                tests.append(self.completed(_in_ranges(low + high)))
        return lambda character: any(test(character) for test in tests) != negated

    def named_class(self) -> _Test | None:
        if match := self.take(r"\\([dswDSW])"):
            return self.completed(_in_ranges(_PERL_CLASSES[match[1].lower()]), match[1].isupper())
        match = self.take(r"\\([pP])(?:\{(\^?)(\w+)\}|(\w))")
        if not match:
            return None
        name, negated = match[3] or match[4], (match[1] == "P") != bool(match[2])
        if name == "Any":
            return self.completed(bool, negated)
        if not re.fullmatch(_CATEGORIES, name):
            raise NotImplementedFeature(
                f"the pattern {self.pattern!r} uses the class {name!r}; pyort knows Unicode's general categories, "
                "such as L and Nd, but no scripts: write the script as ranges"
            )
        return self.completed(lambda c: (kind := unicodedata.category(c)) != "Cn" and kind.startswith(name), negated)

    def character(self) -> str:
        if match := self.take(r"([^\\])|\\([\0-/:-@\[-`{-\x7f])"):
            return match[1] or match[2]
        if match := self.take(r"\\([afnrtv])"):
            return _CONTROLS[match[1]]
        if match := self.take(r"\\(0[0-7]{0,2}|[1-7][0-7]{1,2})"):
            return chr(int(match[1], 8))
        if match := self.take(r"\\x(?:([0-9A-Fa-f]{2})|\{0*(10[0-9A-Fa-f]{4}|[0-9A-Fa-f]{1,5})\})"):
            return chr(int(match[1] or match[2], 16))
        return self.refuse("a missing ]" if self.position == len(self.pattern) else "an unknown escape")


def parse(pattern: str) -> Tree:
    parser = _Parser(pattern)
    tree = parser.choice(0)
    if parser.position < len(pattern):
        parser.refuse("a ) that closes nothing")
    return tree
