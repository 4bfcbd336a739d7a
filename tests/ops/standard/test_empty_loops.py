"""A loop of no iterations gives what one of some iterations would, with none of the rows."""

import numpy as np
import pytest

from support.models import open_session, run_all
from support.text_models import agrees, parsed, run

X = np.arange(6, dtype=np.float32).reshape(2, 3)

LOOP = """g (int64 n, bool c, float[] x, int64[] s) => (last, y) <int64 four = {{4}}, float[3, 5] w = {{{weights}}}> {{
    last, y = Loop(n, c, x) <body = b (int64 i, bool on, float[] a) => (on, next, row) {{ next = Neg(a)  {row} }}>
}}"""
ROWS = [
    "row = Abs(a)",
    "row = Identity(x)",
    "row = Identity(i)",
    "row = Cast<to = 6>(next)",
    "row = Shape(a)",
    "row = MatMul(a, w)",
    "row = Reshape(a, s)",
    "t = Transpose(a)  h = Shape(t)  row = ConstantOfShape(h)",
    "row = If(on) <then_branch = t () => (p) { p = Neg(a) }, else_branch = e () => (q) { q = Abs(x) }>",
    'row = Loop(i, "", a) <body = n (int64 j, bool go, float[] p) => (go, q) { q = Add(p, x) }>',
    'row = Loop(four, "") <body = n (int64 j, bool go) => (go, q) { q = Add(a, x) }>',
    "row = Scan(a) <num_scan_inputs = 1, scan_input_axes = [1], body = n (p) => (q) { q = Concat<axis = 0>(p, p) }>",
]


@pytest.mark.parametrize("row", ROWS)
@pytest.mark.parametrize(("count", "condition"), [(0, True), (-1, True), (2, False)])
def test_a_loop_keeps_the_shapes_and_types_of_its_rows(row, count, condition):
    text, feeds = LOOP.format(row=row, weights=", ".join("1" * 15)), {"x": X, "s": np.array([3, 1, 2])}
    _, some = run(text, n=np.array(2), c=np.array(True), **feeds)
    last, none = run(text, n=np.array(count), c=np.array(condition), **feeds)
    assert (none.dtype, none.shape) == (some.dtype, (0, *some.shape[1:]))
    np.testing.assert_array_equal(last, X)


def test_the_width_is_that_of_each_run():
    text = """g (int64 n, float[N] x) => (float[?, ?] y) {
        last, y = Loop(n, "", x) <body = b (int64 i, bool on, float[K] a) => (on, a, float[K] row) { row = Abs(a) }>
    }"""
    session = open_session(parsed(text))
    for width in (3, 7, 0, 1):
        assert run_all(session, {"n": np.array(0), "x": np.ones(width, np.float32)})[0].shape == (0, width)


@pytest.mark.parametrize(
    ("row", "declared", "shape"),
    [
        ("NonZero(a)", "int64[]", (0, 2, 0)),
        ("NonZero(a)", "int64[2, 5]", (0, 2, 5)),
        ("MatMul(a, a)", "float[4]", (0, 4)),
        ("MatMul(a, a)", "float[]", (0,)),
    ],
)
def test_what_the_rules_leave_open_is_as_declared(row, declared, shape):
    text = f"""g (int64 n, float[2, 3] x) => (y) {{
        last, y = Loop(n, "", x) <body = b (int64 i, bool on, float[] a) => (on, a, {declared} row) {{ row = {row} }}>
    }}"""
    assert run(text, n=np.array(0), x=X)[0].shape == shape


@pytest.mark.parametrize("backward", [0, 1])
@pytest.mark.parametrize(("axis", "shape"), [(0, (0, 4, 3)), (1, (4, 0, 3)), (-1, (4, 3, 0))])
def test_a_scan_keeps_the_shapes_of_its_rows(axis, shape, backward):
    text = f"""g (float[] s, float[] x) => (last, y) {{
        last, y = Scan(s, x) <
            num_scan_inputs = 1, scan_input_axes = [-2], scan_output_axes = [{axis}],
            scan_input_directions = [{backward}], scan_output_directions = [{backward}],
            body = b (a, e) => (next, row) {{ next = Add(a, e)  row = Concat<axis = 0>(a, e) }}>
    }}"""
    last, y = run(text, s=X, x=np.ones((2, 0, 3), np.float32))
    assert (last.tolist(), y.dtype, y.shape) == (X.tolist(), np.float32, shape)


@pytest.mark.parametrize(("batch", "length"), [(0, 4), (2, 0), (0, 0)])
def test_a_scan_of_batches_keeps_the_shapes_of_its_rows(batch, length):
    text = """g (float[] s, float[] x) => (last, y) {
        last, y = Scan("", s, x) <num_scan_inputs = 1, body = b (a, e) => (a, row) { row = Concat<axis = 0>(a, e) }>
    }"""
    last, y = run(text, 8, s=np.ones((batch, 2), np.float32), x=np.ones((batch, length, 3), np.float32))
    assert (last.shape, y.shape) == ((batch, 2), (batch, length, 5))


def test_a_map_of_no_tensors_gives_empty_sequences():
    text = "g (seq(float[]) s) => (y, z) { y, z = SequenceMap(s) <body = b (float[] a) => (a, r) { r = Neg(a) }> }"
    assert run(text, s=[]) == [[], []]


@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize("condition", ["bool", "bool[1]"])
@pytest.mark.parametrize("counter", ["int64", "int64[1]"])
def test_the_counter_and_the_condition_have_the_declared_ranks(counter, condition, count):
    text = f"""g (int64[1] n) => (y, z) {{
        y, z = Loop(n, "") <body = b ({counter} i, {condition} on) => ({condition} more, {counter} j, {condition} c) {{
            more = Identity(on)  j = Identity(i)  c = Not(on)
        }}>
    }}"""
    agrees(text, n=np.array([count]))
