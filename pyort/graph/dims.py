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
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping
from math import prod
from typing import Any, Literal, NamedTuple, TypeAlias


class Undecided(Exception):
    """The answer depends on something that is not known yet."""


class Factor(str):
    """A symbol, or an operation on two dimensions that is no polynomial. It is equal to another of the same name."""

    operation = ""  # a key of OPERATIONS, or "" for a symbol
    operands: tuple[Dim, ...] = ()
    never_negative = True
    typical = 2
    label = ""  # what the model calls the dimension


OPERATIONS: dict[str, Callable[[int, int], int]] = {"div": operator.floordiv, "min": min, "max": max}
_Terms: TypeAlias = "dict[tuple[Factor, ...], int]"  # The factors of a term are sorted, and map to its coefficient.


class Guard(NamedTuple):
    """A condition that a plan rests on: how `dim` compares with 0, or that it "fits" in 64 bits."""

    dim: Expr
    relation: Literal["==", "!=", ">=", "<", "fits"]

    def holds(self, values: Mapping[str, int]) -> bool:
        """Whether it holds for these values of the symbols. It doesn't if they make a divisor 0."""
        try:
            number = evaluate(self.dim, values)
        except ZeroDivisionError:
            return False
        fits = -(2**63) <= number < 2**63
        return {"==": number == 0, "!=": number != 0, ">=": number >= 0, "<": number < 0, "fits": fits}[self.relation]


class Symbols:
    """The symbols of one plan, and the guards that its decisions rest on."""

    def __init__(self) -> None:
        self.guards: dict[Hashable, Guard] = {}  # in the order in which they must be tested

    def symbol(self, name: str, example: int | None, *, never_negative: bool = True) -> Expr:
        factor = Factor(name)
        factor.never_negative = never_negative
        if example is not None and example not in (0, 1):
            factor.typical = example
        return Expr(self, {(factor,): 1}, example)

    def require(self, guard: Guard) -> None:
        self.guards.setdefault((key_of(guard.dim), guard.relation), guard)


class Expr:
    """A polynomial with at least one symbol. `example` is its value in the run being planned, if that is known."""

    __slots__ = ("example", "key", "symbols", "terms")
    __hash__ = None  # type: ignore[assignment]  # `==` makes decisions, so `key_of` gives a key instead.

    def __init__(self, symbols: Symbols, terms: _Terms, example: int | None) -> None:
        self.symbols = symbols
        self.terms = terms
        self.example = example
        self.key: Hashable = None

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
        if type(other) is int:  # Most products are with a number, and planning makes thousands.
            if other in (0, 1):
                return self if other else 0
            scaled = {factors: coefficient * other for factors, coefficient in self.terms.items()}
            return Expr(self.symbols, scaled, None if self.example is None else self.example * other)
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
        """Floor division. It is a polynomial if the division is exact, and otherwise a new factor."""
        if surely(lambda: divisor == 0):
            raise ZeroDivisionError("a dimension is divided by zero")
        (terms, top), (divisor_terms, bottom) = _parts(dividend), _parts(divisor)
        example = None if top is None or bottom is None else top // bottom
        exact = _divide_exactly(terms, divisor_terms)
        if exact is not None:
            return self._result(exact, example)
        never_negative = _sign(dividend) == _sign(divisor) == 1
        return _operation(self.symbols, "div", dividend, divisor, never_negative=never_negative)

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
        return difference._decide(operator.eq, "==", "!=")

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        raise Undecided  # a plan for one value only would be a new plan for every run

    def _decide(self, test: Callable[[int, int], bool], if_true: Any, if_false: Any) -> bool:
        if self.example is None:
            raise Undecided
        outcome = test(self.example, 0)
        self.symbols.require(Guard(self, if_true if outcome else if_false))
        return outcome

    def __repr__(self) -> str:
        return "?" if self.example is None else str(self.example)


Dim: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Any, ...]  # of Dim; left open because the same code also hands shapes to numpy

# Arithmetic that grows past these is left to run time.
MAX_TERMS = 64
_LONGEST_NAME = 1000
_LONGEST_AXIS = 1 << 48


def _parts(dim: Dim) -> tuple[_Terms, int | None]:
    if isinstance(dim, Expr):
        return dim.terms, dim.example
    number = dim.__index__()
    return {(): number}, number


def _divide_exactly(terms: _Terms, divisor_terms: _Terms) -> _Terms | None:
    """The quotient of two polynomials if the divisor is the dividend, or one term that divides each of its terms."""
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
    if not all(factor.never_negative for factors in dim.terms for factor in factors):
        return 0
    coefficients = dim.terms.values()
    return 1 if min(coefficients) > 0 else -1 if max(coefficients) < 0 else 0


def _is_never_negative(dim: Dim) -> bool:
    """Decides by the polynomial's sign if it has one, and otherwise by the example, under a guard."""
    if not isinstance(dim, Expr):
        return dim >= 0
    sign = _sign(dim)
    if sign == 1 or (sign == -1 and () in dim.terms):
        return sign == 1
    return dim._decide(operator.ge, ">=", "<")


def _operation(symbols: Symbols, operation: str, a: Dim, b: Dim, *, never_negative: bool) -> Expr:
    """A new factor, which stands for an operation that doesn't simplify."""
    factor, apply = Factor(f"{operation}({text_of(a)}, {text_of(b)})"), OPERATIONS[operation]
    if len(factor) > _LONGEST_NAME:
        raise Undecided
    factor.operation, factor.operands, factor.never_negative = operation, (a, b), never_negative
    factor.typical = apply(typical_of(a), typical_of(b) or int(operation == "div"))
    left, right = _parts(a)[1], _parts(b)[1]
    return Expr(symbols, {(factor,): 1}, None if left is None or right is None else apply(left, right))


def minimum(a: Dim, b: Dim) -> Dim:
    """Like `min`, but each run works it out, so it records no guard."""
    if sign := _sign(difference := a - b):
        return b if sign > 0 else a
    assert isinstance(difference, Expr)
    return _operation(difference.symbols, "min", a, b, never_negative=_sign(a) == _sign(b) == 1)


def maximum(a: Dim, b: Dim) -> Dim:
    """Like `max`, but each run works it out, so it records no guard."""
    if sign := _sign(difference := a - b):
        return a if sign > 0 else b
    assert isinstance(difference, Expr)
    return _operation(difference.symbols, "max", a, b, never_negative=1 in (_sign(a), _sign(b)))


def key_of(dim: Dim) -> Hashable:
    """Identical dimensions have equal keys."""
    if not isinstance(dim, Expr):
        return dim
    if dim.key is None:
        dim.key = frozenset(dim.terms.items())
    return dim.key


def text_of(dim: Dim) -> str:
    """The dimension as a person would write it. Identical ones have the same text."""
    if not isinstance(dim, Expr):
        return str(int(dim))
    text = ""
    for factors, coefficient in sorted(dim.terms.items(), key=lambda term: (term[1] < 0, not term[0], term[0])):
        text += " + " if coefficient > 0 else " - "
        text += "*".join(factors if abs(coefficient) == 1 and factors else (str(abs(coefficient)), *factors))
    return text.removeprefix(" + ").lstrip()


def symbols_in(dim: Dim) -> Iterator[Factor]:
    """The symbols that the dimension is computed from, perhaps with repeats."""
    for factors in dim.terms if isinstance(dim, Expr) else ():
        for factor in factors:
            if not factor.operation:
                yield factor
            for operand in factor.operands:
                yield from symbols_in(operand)


def evaluate(dim: Dim, values: Mapping[str, int]) -> int:
    """The dimension's value, given those of its symbols."""

    def value_of(factor: Factor) -> int:
        if not factor.operation:
            return values[factor]
        return OPERATIONS[factor.operation](*(evaluate(operand, values) for operand in factor.operands))

    if not isinstance(dim, Expr):
        return dim
    return sum(coefficient * prod(map(value_of, factors)) for factors, coefficient in dim.terms.items())


def typical_of(dim: Dim) -> int:
    """The value in a run like the one being planned, but with no size of 0 or 1: for choices that affect only speed."""
    if not isinstance(dim, Expr):
        return dim
    total = 0
    for factors, value in dim.terms.items():
        for factor in factors:
            value *= factor.typical
        total += value
    return total


def example_of(dim: Dim) -> int:
    """The dimension's value in the run being planned, with no guard."""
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
    return all(not x.operation and x.never_negative for factors in dim.terms for x in factors) and limit > sum(
        abs(coefficient) * _LONGEST_AXIS ** len(factors) for factors, coefficient in dim.terms.items()
    )


def surely(test: Callable[[], bool]) -> bool:
    """The test's outcome, or False if it can't be decided. For checks that would raise an error."""
    try:
        return bool(test())
    except Undecided:
        return False


_unknowns = itertools.count()


def unknown_dim(label: str | None = None) -> Expr:
    """A dimension about which nothing is known, except that it is not negative. Equal labels imply nothing."""
    dim = Symbols().symbol(f"u{next(_unknowns)}", None)
    if label:
        ((factor,),) = dim.terms
        factor.label = label
    return dim


def label_of(dim: Dim) -> str:
    """The label of a dimension that is one symbol, or ""."""
    match list(_parts(dim)[0].items()):
        case [((factor,), 1)]:
            return factor.label
    return ""


def unknown_integer() -> Expr:
    """A result of shape arithmetic about which nothing is known, not even its sign."""
    return Symbols().symbol(f"u{next(_unknowns)}", None, never_negative=False)


def or_unknown(compute: Callable[[], Dim]) -> Dim:
    """One dimension of a shape rule's result; if it can't be decided, the rank and the others are still known."""
    try:
        return compute()
    except Undecided:
        return unknown_dim()
