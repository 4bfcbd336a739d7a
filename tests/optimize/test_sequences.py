"""Tests that operators on sequences become operators on tensors wherever the sequence need not exist."""

import numpy as np
import pytest

from pyort.base.errors import OrtError
from support.engine import assert_native, normal, profiled
from support.models import open_session, run_model
from support.text_models import agrees, parsed

NUMBERS = "<int64 zero = {0}, int64 one = {1}, int64 three = {3}, int64 last = {-1}, int64[2] sizes = {2, 5}>"
ROWS = [{"x": normal(rows, 7)} for rows in (4, 8, 5)]
APPENDING = """(int64 i, bool c, seq(float[?]) before, float[7] h) => (bool d, seq(float[?]) after, float[7] k) {
    d = Identity(c) row = SequenceAt(rows, i) k = Add(row, h) after = SequenceInsert(before, k) }"""
LOOP = f"""rows = SplitToSequence<keepdims = 0>(x) n = SequenceLength(rows) e = SequenceEmpty() start = Gather(x, zero)
    list, state = Loop<body = body {APPENDING}>(n, , e, start)"""

SQUARING = """e = SequenceEmpty() list = Loop<body = body (int64 i, bool c, seq(float[?]) before) => (bool d, after) {
    d = Identity(c) column = Gather<axis = 1>(x, i) square = Mul(column, column) after = SequenceInsert(before, square)
}>(three, , e)"""
GROWING = SQUARING.replace("column = Gather<axis = 1>(x, i)", "r = Range(zero, i, one) column = Gather<axis = 1>(x, r)")


def model(nodes, outputs="y"):
    return parsed(f"test (float[N, 7] x) => ({outputs}) {NUMBERS} {{ {nodes} }}")


def on_numpy(model, feeds):
    return [timing.op_type for timing in profiled(open_session(model), feeds)[1] if timing.fallback]


@pytest.mark.parametrize(
    "nodes",
    [
        "s = SplitToSequence(x, three) a = SequenceAt(s, one) b = SequenceAt(s, last) y = Concat<axis = 0>(a, b)",
        "s = SplitToSequence<keepdims = 0>(x) y = SequenceAt(s, last)",
        "s = SplitToSequence<axis = -1>(x, sizes) y = SequenceAt(s, one)",
        "s = SplitToSequence(x, three) y = SequenceLength(s)",
        "s = SplitToSequence<axis = 1, keepdims = 0>(x) y = ConcatFromSequence<axis = 0, new_axis = 1>(s)",
        "s = SplitToSequence<axis = 1>(x, three) t = SequenceErase(s, one) y = ConcatFromSequence<axis = 1>(t)",
        "n = Neg(x) s = SequenceConstruct(x, n) t = SequenceInsert(s, n, zero) y = ConcatFromSequence<axis = -1>(t)",
        "e = SequenceEmpty() s = SequenceInsert(e, x) y = ConcatFromSequence<axis = -1, new_axis = 1>(s)",
        "n = Neg(x) s = SequenceConstruct(x, n) z = SequenceErase(s) y = SequenceAt(z, last)",
        f"{LOOP} z = ConcatFromSequence<axis = 1, new_axis = 1>(list) y = MatMul(state, z)",
        f"{SQUARING} y = ConcatFromSequence<axis = -1>(list)",
        "o = Optional(x) has = OptionalHasElement(o) a = OptionalGetElement(o) y = Where(has, a, x)",
    ],
)
def test_no_sequence_is_built(nodes):
    assert_native(model(nodes), *ROWS)


def test_what_follows_a_sequence_is_rewritten_too():
    nodes = "s = SplitToSequence(x, three) a = SequenceAt(s, zero) gate = Sigmoid(a) y = Mul(a, gate)"
    assert assert_native(model(nodes), *ROWS) == ["Swish"]


@pytest.mark.parametrize(
    ("nodes", "outputs", "kept"),
    [
        ("s = SplitToSequence(x, three) y = SequenceAt(s, one)", "y, s", ["SplitToSequence"]),
        (
            "s = SplitToSequence(x, three) y = ConcatFromSequence<axis = 0>(s)",
            "y",
            ["SplitToSequence", "ConcatFromSequence"],
        ),
        ("e = SequenceEmpty() s = SequenceInsert(e, x) y = SequenceInsert(s, x)", "y", ["SequenceConstruct"]),
        (
            f"{GROWING} y = ConcatFromSequence<axis = 1>(list)",
            "y",
            ["SequenceEmpty", *["SequenceInsert"] * 3, "ConcatFromSequence"],
        ),
        (f"{LOOP} y = SequenceAt(list, one)", "y", ["SequenceEmpty", *["SequenceInsert"] * 4, "SequenceAt"]),
    ],
)
def test_a_sequence_that_is_needed_stays(nodes, outputs, kept):
    assert on_numpy(model(nodes, outputs), ROWS[0]) == kept
    agrees(model(nodes, outputs), **ROWS[0])


@pytest.mark.parametrize(
    ("nodes", "rows", "message"),
    [
        ("s = SplitToSequence(x, three) y = SequenceAt(s, one)", 3, "position 1 is outside a sequence of length 1"),
        ("s = SequenceConstruct(x) y = SequenceAt(s, one)", 3, "position 1 is outside a sequence of length 1"),
        ("s = SplitToSequence(x, sizes) y = SequenceAt(s, one)", 6, "add up to 6"),
        ("e = SequenceEmpty() y = ConcatFromSequence<axis = 0>(e)", 1, "at least one tensor"),
        (
            LOOP.replace("(n, ,", "(zero, ,") + " y = ConcatFromSequence<axis = 0, new_axis = 1>(list)",
            1,
            "at least one",
        ),
    ],
)
def test_errors_stay(nodes, rows, message):
    with pytest.raises(OrtError, match=message):
        run_model(model(nodes), {"x": np.zeros((rows, 7), np.float32)})
