"""Symbolic dimensions, which shape rules and lowerings use like ordinary integers.

A dimension is an `int` or an `Expr`, a polynomial over symbols. Comparing two has one of three outcomes:

- It follows from the polynomials, and costs nothing.
- While planning, every symbol has an example value from the run that asked for the plan. The example decides, and the
  decision is recorded as a guard: the plan then serves every run for which its guards hold.
- While loading there are no examples, so the comparison raises `Undecided`.

The arithmetic is exact. Where it stands for a tensor's elements, `pyort.ops.inference` checks that they fit its type.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, TypeAlias


class Undecided(Exception):
    """The answer depends on something that is not known yet."""


# A term's factors are symbols, and quotients that don't simplify, each given as the Python that computes it.
_Terms: TypeAlias = "dict[tuple[str, ...], int]"  # sorted factors -> coefficient
_MAYBE_NEGATIVE = "+"  # starts such a factor; to Python it is a harmless unary plus


class Symbols:
    """The symbols of one plan, and the guards that its decisions rest on."""

    def __init__(self) -> None:
        self.guards: dict[str, None] = {}  # Python conditions, in the order in which they must be tested

    def symbol(self, name: str, example: int | None, *, never_negative: bool = True) -> Expr:
        return Expr(self, {(name if never_negative else _MAYBE_NEGATIVE + name,): 1}, example)


class Expr:
    __slots__ = ("example", "symbols", "terms")
    __hash__ = None  # type: ignore[assignment]  # `==` makes decisions; `source_of` gives a key

    def __init__(self, symbols: Symbols, terms: _Terms, example: int | None) -> None:
        self.symbols = symbols
        self.terms = terms
        self.example = example

    def _result(self, terms: _Terms, example: int | None) -> Dim:
        terms = {factors: coefficient for factors, coefficient in terms.items() if coefficient}
        if len(terms) == (() in terms):
            return terms.get((), 0)
        return Expr(self.symbols, terms, example)

    def __add__(self, other: Dim) -> Dim:
        if type(other) is int and not other:
            return self
        their_terms, theirs = _parts(other)
        terms = dict(self.terms)
        for factors, coefficient in their_terms.items():
            terms[factors] = terms.get(factors, 0) + coefficient
        return self._result(terms, None if self.example is None or theirs is None else self.example + theirs)

    def __mul__(self, other: Dim) -> Dim:
        their_terms, theirs = _parts(other)
        terms: _Terms = {}
        for left, a in self.terms.items():
            for right, b in their_terms.items():
                factors = tuple(sorted(left + right)) if right else left
                terms[factors] = terms.get(factors, 0) + a * b
        if len(terms) > MAX_TERMS or any(len(factors) > MAX_TERMS for factors in terms):
            raise Undecided
        return self._result(terms, None if self.example is None or theirs is None else self.example * theirs)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return self._quotient(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return self._quotient(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - other // self * self

    def __abs__(self) -> Dim:
        return self if self >= 0 else -self

    def _quotient(self, dividend: Dim, divisor: Dim) -> Dim:
        if surely(lambda: divisor == 0):
            raise ZeroDivisionError("a dimension is divided by zero")
        (terms, top), (divisor_terms, bottom) = _parts(dividend), _parts(divisor)
        example = None if top is None or bottom is None else top // bottom
        exact = _divide_exactly(terms, divisor_terms)
        if exact is not None:
            return self._result(exact, example)
        source = f"(({source_of(dividend)}) // ({source_of(divisor)}))"
        if len(source) > MAX_SOURCE_LENGTH:
            raise Undecided
        return self.symbols.symbol(source, example, never_negative=_sign(dividend) == _sign(divisor) == 1)

    def __ge__(self, other: Dim) -> bool:
        return _is_never_negative(self - other)

    def __le__(self, other: Dim) -> bool:
        return _is_never_negative(other - self)

    def __gt__(self, other: Dim) -> bool:
        return _is_never_negative(self - other - 1)

    def __lt__(self, other: Dim) -> bool:
        return _is_never_negative(other - self - 1)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Expr):
            if other.terms == self.terms:
                return True
        elif not hasattr(other, "__index__"):
            return NotImplemented
        difference = self - other  # type: ignore[operator]
        if isinstance(difference, int):
            return difference == 0
        if difference.terms.get(()) and _sign(difference):
            return False
        return difference._decide(lambda value: value == 0, "==", "!=")

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        raise Undecided  # a plan for one value only would be a new plan for every run

    def _decide(self, test: Callable[[int], bool], if_true: str, if_false: str) -> bool:
        if self.example is None:
            raise Undecided
        outcome = test(self.example)
        self.symbols.guards[f"{source_of(self)} {if_true if outcome else if_false} 0"] = None
        return outcome

    def __repr__(self) -> str:
        return "?" if self.example is None else str(self.example)


Dim: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Any, ...]  # of Dim; left open because the same code also hands shapes to numpy

# Arithmetic that grows past these is left to run time.
MAX_TERMS = 64
MAX_SOURCE_LENGTH = 400
_LONGEST_AXIS = 1 << 48


def _parts(dim: Dim) -> tuple[_Terms, int | None]:
    if isinstance(dim, Expr):
        return dim.terms, dim.example
    number = dim.__index__()
    return {(): number}, number


def _divide_exactly(terms: _Terms, divisor_terms: _Terms) -> _Terms | None:
    if terms == divisor_terms:
        return {(): 1}
    if len(divisor_terms) != 1:
        return None
    ((divisor_factors, divisor),) = divisor_terms.items()
    quotient = {}
    for factors, coefficient in terms.items():
        left = list(factors)
        for factor in divisor_factors:
            if factor not in left:
                return None
            left.remove(factor)
        if coefficient % divisor:
            return None
        quotient[tuple(left)] = coefficient // divisor
    return quotient


def _sign(dim: Dim) -> int:
    """1 if the dimension is never negative, -1 if it is never positive, and 0 if it may be either."""
    if not isinstance(dim, Expr):
        return 1 if dim >= 0 else -1
    if any(factor[0] == _MAYBE_NEGATIVE for factors in dim.terms for factor in factors):
        return 0
    coefficients = dim.terms.values()
    return 1 if min(coefficients) > 0 else -1 if max(coefficients) < 0 else 0


def _is_never_negative(dim: Dim) -> bool:
    if not isinstance(dim, Expr):
        return dim >= 0
    sign = _sign(dim)
    if sign == 1 or (sign == -1 and () in dim.terms):
        return sign == 1
    return dim._decide(lambda value: value >= 0, ">=", "<")


def source_of(dim: Dim) -> str:
    """Python that computes the dimension from its symbols. Equal polynomials give equal text."""
    if not isinstance(dim, Expr):
        return str(int(dim))
    return " + ".join(
        "*".join(factors if coefficient == 1 and factors else (str(coefficient), *factors))
        for factors, coefficient in sorted(dim.terms.items())
    )


def example_of(dim: Dim) -> int:
    """The dimension's value in the run being planned, with no guard: for choices that affect only speed."""
    if not isinstance(dim, Expr):
        return dim
    if dim.example is None:
        raise Undecided
    return dim.example


def identical(a: Dim, b: Dim) -> bool:
    """Equal whatever the symbols' values. Records no guard."""
    return a.terms == b.terms if isinstance(a, Expr) and isinstance(b, Expr) else type(a) is type(b) and a == b


def is_always_below(dim: Expr, limit: int) -> bool:
    """Whether a polynomial of sizes stays below the limit in magnitude, for all sizes that a memory could hold."""
    return all(factor.isidentifier() for factors in dim.terms for factor in factors) and limit > sum(
        abs(coefficient) * _LONGEST_AXIS ** len(factors) for factors, coefficient in dim.terms.items()
    )


def surely(test: Callable[[], bool]) -> bool:
    """The test's outcome, or False if it can't be decided. For checks that would raise an error."""
    try:
        return bool(test())
    except Undecided:
        return False


_unknowns = itertools.count()


def unknown_dim() -> Expr:
    """A dimension about which nothing is known, except that it is not negative."""
    return Symbols().symbol(f"u{next(_unknowns)}", None)


def unknown_integer() -> Expr:
    """A result of shape arithmetic about which nothing is known, not even its sign."""
    return Symbols().symbol(f"u{next(_unknowns)}", None, never_negative=False)


def or_unknown(compute: Callable[[], Dim]) -> Dim:
    """One dimension of a shape rule's result; if it can't be decided, the rank and the others are still known."""
    try:
        return compute()
    except Undecided:
        return unknown_dim()
