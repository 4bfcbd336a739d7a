"""Arithmetic on sizes wraps around as its type does, whether it is folded, planned or computed."""

import numpy as np
import pytest

from support.engine import counted_plans
from support.models import assert_same, open_reference, open_session, run_all
from support.text_models import parsed

# The input has no elements, so its length can be anything.
LENGTHS = [2, 3, 1, 0, *range(4, 40), 2**31 - 1, 2**31, 2**32 + 5, 2**40 + 1, 2]
PROGRAMS = [
    "p = Mul(n, big)  y = Div(p, small)",
    "p = Mul(n, big)  y = Mod(p, small)",
    "p = Mul(n, big)  y = Mod<fmod = 1>(p, small)",
    "p = Mul(n, big)  y = Div(p, big)",
    "p = Mul(n, small)  q = Mul(p, big)  y = Mod(q, big)",
    "p = Add(n, high)  y = Less(p, zero)",
    "p = Sub(low, n)  y = Max(p, zero)",
    "p = Sub(low, n)  q = Neg(p)  r = Abs(q)  y = Div(r, small)",
    "p = Mul(n, quarter)  y = Cast<to = 9>(p)",
    "p = Mul(n, quarter)  y = Equal(p, zero)",
    "p = Mul(n, big)  q = Cast<to = 6>(p)  y = Cast<to = 7>(q)",
    "p = Concat<axis = 0>(n, big, n)  q = ReduceProd(p)  y = Div(q, small)",
    "p = Concat<axis = 0>(n, big)  q = Mul(p, small)  y = Div(q, small)",
    "y = GreaterOrEqual(n, zero)",
    "p = Mul(n, big)  q = Mod(p, five)  r = Cast<to = 7>(q)  y = ConstantOfShape(r)",
]


def model_of(program, bits):
    limit = 2 ** (bits - 1)
    numbers = {"big": limit // 7 + 12345, "small": -1000, "five": 5, "zero": 0}
    numbers |= {"high": limit - 20, "low": 20 - limit, "quarter": limit // 2}
    constants = ", ".join(f"int{bits}[1] {name} = {{{number}}}" for name, number in numbers.items())
    cast = f"s = Shape<start = 1>(x)  n = Cast<to = {6 if bits == 32 else 7}>(s)"
    return parsed(f"g (float[0, N] x) => (y) <{constants}> {{ {cast}  {program} }}")


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_later_length_may_overflow_without_a_plan_of_its_own(program, bits):
    model = model_of(program, bits)
    runs = [{"x": np.empty((0, length), np.float32)} for length in LENGTHS]
    reference, session = open_reference(model), open_session(model)
    expected = [run_all(reference, feeds) for feeds in runs]
    with counted_plans() as plans:
        assert_same([run_all(session, feeds) for feeds in runs], expected)
    assert len(plans) < len(LENGTHS) // 2


@pytest.mark.parametrize("length", ["5", "N"])
def test_a_hash_of_a_length(length):
    text = f"""g (float[{length}] x) => (y) <int32[1] k = {{1103515245}}, int32[1] m = {{65536}}> {{
        s = Shape(x)  c = Cast<to = 6>(s)  p = Mul(c, k)  y = Div(p, m)
    }}"""
    assert run_all(open_session(parsed(text)), {"x": np.ones(5, np.float32)})[0].tolist() == [18655]


def test_a_sum_of_lengths_is_still_known_not_to_be_negative_at_load():
    text = """g (float[N] x, float[M] z) => (y) <int64[1] open = {-1}> {
        n = Shape(x)  m = Shape(z)  total = Add(n, m)  y = Equal(total, open)
    }"""
    assert not open_session(parsed(text)).program.graph.nodes
