"""Symbolic dimensions against plain integers."""

import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyort.graph import dims
from pyort.graph.dims import (
    MAX_TERMS,
    Symbols,
    Undecided,
    example_of,
    identical,
    maximum,
    minimum,
    or_unknown,
    surely,
    unknown_dim,
)

ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, min, max, minimum, maximum]
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
formulas = st.recursive(
    st.sampled_from("abn") | st.integers(-4, 8),
    lambda inner: (
        st.tuples(st.sampled_from(ARITHMETIC), inner, inner) | st.tuples(st.sampled_from([abs, operator.neg]), inner)
    ),
    max_leaves=7,
)
sizes = st.fixed_dictionaries({"a": st.integers(0, 6), "b": st.integers(0, 6), "n": st.integers(-4, 4)})


def evaluate(formula, values):
    if isinstance(formula, tuple):
        return formula[0](*(evaluate(operand, values) for operand in formula[1:]))
    return values.get(formula, formula)


def outcome(formula, values):
    try:
        return evaluate(formula, values)
    except ZeroDivisionError:
        return None


def as_symbols(symbols, values):
    return {name: symbols.symbol(name, size, never_negative=name != "n") for name, size in values.items()}


@settings(max_examples=300)
@given(formulas | st.tuples(st.sampled_from(COMPARISONS), formulas, formulas), sizes, st.lists(sizes, max_size=6))
def test_a_result_is_right_wherever_its_guards_hold(formula, example, others):
    symbols = Symbols()
    result = outcome(formula, as_symbols(symbols, example))
    assert (None if result is None else example_of(result)) == outcome(formula, example)
    for values in (example, *others):
        holds = all(guard.holds(values) for guard in symbols.guards.values())
        assert holds or values is not example
        if holds:
            assert (None if result is None else dims.evaluate(result, values)) == outcome(formula, values)


@settings(max_examples=200)
@given(st.tuples(st.sampled_from(COMPARISONS), formulas, formulas), st.lists(sizes, min_size=1, max_size=6))
def test_what_is_decided_without_examples_holds_for_all_sizes(formula, cases):
    symbols = Symbols()
    try:
        result = evaluate(formula, as_symbols(symbols, dict.fromkeys("abn")))
    except (Undecided, ZeroDivisionError):
        result = None
    assert not symbols.guards
    assert result is None or all(outcome(formula, values) in (result, None) for values in cases)


def test_what_follows_from_the_polynomials_needs_no_guard():
    symbols = Symbols()
    a, b = symbols.symbol("a", 3), symbols.symbol("b", 5)
    assert (a + b) * (a - b) == a * a - b * b
    assert identical(a * 384 // 12, 32 * a)
    assert identical(a - a, 0)
    assert a + 1 > 0
    assert a * b + 1 != 0
    assert not symbols.guards
    assert a < b
    assert len(symbols.guards) == 1


def test_a_symbol_never_becomes_a_number():
    with pytest.raises(Undecided):
        range(Symbols().symbol("a", 3))


def test_unknown_dimensions():
    size = unknown_dim()
    assert not identical(size, unknown_dim())
    assert surely(lambda: size >= 0)
    assert not surely(lambda: size > 0)
    assert not surely(lambda: size == 0)
    assert or_unknown(lambda: max(size, 1)).example is None


@pytest.mark.parametrize("grow", [lambda x: x * x, lambda x: x * (unknown_dim() + 1), lambda x: (x + 1) // 3])
def test_growth_is_limited(grow):
    size = unknown_dim()
    with pytest.raises(Undecided):
        for _ in range(2 * MAX_TERMS):
            size = grow(size)
