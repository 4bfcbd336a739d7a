"""If, Loop and Scan run in the interpreter: with the definitions' results, in a few plans, and without Python."""

import gc
import sys
import threading

import numpy as np
import pytest

from pyort.base.errors import OrtError
from pyort.memory.values import Tensor
from pyort.plan.program import Program
from pyort.runtime.run_options import RunOptions
from support.engine import assert_native, counted_plans, normal
from support.models import assert_same, open_reference, open_session, run_all
from support.text_models import parsed

HEAD = "step (int64 i, bool go, "
MODELS = {
    "collected": f"""y, z = Loop(n, , x) <body = {HEAD} float[] h) => (bool more, float[] next, float[] row) {{
        more = Identity(go)  next = Tanh(h)  row = Identity(next) }}>""",
    "by the iteration's number": f"""y, z = Loop(n, , x) <body =
        {HEAD} float[] h) => (bool go, float[] next, int64 i) {{ f = Cast<to = 1>(i)  next = Add(h, f) }}>""",
    "until the data says so": f"""yes = Greater(n, zero)  y, z = Loop(, yes, x, zero) <body =
        {HEAD} float[] h, int64 k) => (bool more, float[] next, int64 later) {{
        next = Sin(h)  later = Add(k, one)  more = Less(later, n) }}>""",
    "growing": f"""y, z = Loop(n, , x, x) <body =
        {HEAD} float[] h, float[] all) => (bool go, float[] next, float[] longer) {{
        next = Cos(h)  longer = Concat<axis = 0>(all, next) }}>""",
    "swapped": f"""w = Neg(x)  y, z = Loop(n, , x, w) <body =
        {HEAD} float[] a, float[] b) => (bool go, float[] b, float[] a) {{ unused = Abs(a) }}>""",
    "from outside": f"""w = Neg(x)  y, z = Loop(n, , x) <body = {HEAD} float[] h) => (bool go, float[] w, float[] h) {{
        unused = Abs(h) }}>""",
    "nested": f"""y, z = Loop(n, , x) <body = {HEAD} float[] h) => (bool go, float[] next, float[] last) {{
        last = Loop(i, , h) <body = inner (int64 j, bool on, float[] g) => (bool on, float[] sum) {{
            t = Sin(g)  sum = Add(t, x) }}>
        next = Tanh(last) }}>""",
    "with a branch": f"""y, z = Loop(n, , x) <body = {HEAD} float[] h) => (bool go, float[] next, float s) {{
        s = ReduceSum<keepdims = 0>(h)  c = Greater(s, half)
        next = If(c) <then_branch = a () => (float[] t) {{ t = Sub(h, half) }},
                      else_branch = b () => (float[] e) {{ e = Add(h, half) }}> }}>""",
    "a branch on data": """s = ReduceSum<keepdims = 0>(x)  c = Greater(s, half)  w = Exp(x)
        b, z = If(c) <then_branch = a () => (float[] t, float[] u) { t = Identity(w)  u = Identity(half) },
                      else_branch = b () => (float[] e, float[] f) { e = Neg(x)  f = Transpose(w) }>
        y = Relu(b)""",
    "scanned": """y, z = Scan(half, x) <num_scan_inputs = 1, body =
        step (float[] h, float[] part) => (float[] next, float[] row) {
        s = ReduceSum<keepdims = 0>(part)  next = Add(h, s)  row = Mul(part, next) }>""",
    "scanned backwards along columns": """y, z = Scan(half, x, x) <num_scan_inputs = 2, scan_input_axes = [1, -1],
        scan_input_directions = [1, 0], scan_output_axes = [-1], scan_output_directions = [1], body =
        step (float[] h, float[] a, float[] b) => (float[] next, float[] row) {
        row = Sub(a, b)  s = ReduceMax<keepdims = 0>(row)  next = Max(h, s) }>""",
}
RUNS = [
    {"n": np.array(n), "x": normal(rows, 5) + shift}
    for n, rows, shift in [(3, 2, 1), (7, 2, -1), (1, 4, 1), (40, 3, -1), (5, 1, 1), (2, 1, -1), (6, 9, 0)]
]


def model_of(nodes):
    constants = "<int64 zero = {0}, int64 one = {1}, float half = {0.5}>"
    return parsed(f"g (int64 n, float[N, 5] x) => (y, z) {constants} {{ {nodes} }}")


@pytest.fixture
def events(monkeypatch):
    """The first event of each run that has returned to Python before its end."""
    seen, serve = [], Program._serve
    monkeypatch.setattr(Program, "_serve", lambda self, event, *rest: seen.append(event) or serve(self, event, *rest))
    return seen


def test_a_run_into_the_callers_buffers_is_one_native_call(events):
    session, x = open_session(model_of("y = Relu(x) z = Mul(y, half)")), normal(6, 5)
    feeds = {"n": Tensor.from_array(np.array(1)), "x": Tensor.from_array(x)}
    for _ in range(2):
        events.clear()
        y, z = np.zeros((2, 6, 5), np.float32)
        session.run_values(feeds, ["y", "z"], None, [Tensor.from_array(y), Tensor.from_array(z)])
    assert not events
    np.testing.assert_array_equal([y, 2 * z], [x.clip(0)] * 2)


@pytest.mark.parametrize("name", MODELS)
def test_a_warm_run_is_one_native_call(name, events):
    model = model_of(MODELS[name])
    assert_native(model, *RUNS, atol=1e-4)
    session, reference = open_session(model), open_reference(model)
    for feeds in RUNS * 2:
        run_all(session, feeds)
    feeds = {"n": np.array(11), "x": normal(6, 5)}
    events.clear()
    results = [run_all(session, feeds) for feeds in (*RUNS, feeds)]
    assert events == []
    assert_same(results[-1], run_all(reference, feeds), atol=1e-4)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("count", [0, -2])
def test_no_iterations(name, count):
    model = model_of(MODELS[name])
    session, reference = open_session(model), open_reference(model)
    for feeds in (RUNS[0], {"n": np.array(count), "x": normal(2, 5)}, RUNS[1]):
        assert_same(run_all(session, feeds), run_all(reference, feeds), atol=1e-4)


def test_a_node_in_python_and_a_sequence_pass_through_a_native_loop():
    model = model_of(f"""empty = SequenceEmpty()  y, all = Loop(n, , x, empty) <body =
        {HEAD} float[] h, seq(float[]) past) => (bool go, float[] next, seq(float[]) longer) {{
        next = Tanh(h)  longer = SequenceInsert(past, next) }}>  z = ConcatFromSequence<axis = 0>(all)""")
    session, reference = open_session(model), open_reference(model)
    for feeds in RUNS:
        assert_same(run_all(session, feeds), run_all(reference, feeds), atol=1e-5)


def test_a_collected_output_that_changes_its_shape_is_the_definitions_error():
    model = model_of(f"""y, z = Loop(n, , x) <body = {HEAD} float[] h) => (bool go, float[] next, float[] h) {{
        next = Concat<axis = 0>(h, x) }}>""")
    session = open_session(model)
    with pytest.raises(OrtError, match=r"Loop.*must keep its shape.*iteration 1"):
        run_all(session, RUNS[0])
    assert run_all(session, RUNS[2])[1].shape == (1, 4, 5)


def test_a_long_loop_makes_no_more_plans_than_a_short_one():
    def plans_for(count):
        with counted_plans() as plans:
            run_all(open_session(model_of(MODELS["growing"])), {"n": np.array(count), "x": normal(2, 5)})
        return len(plans)

    assert plans_for(2000) == plans_for(5)


@pytest.mark.parametrize("body", ["next = Tanh(h)", "next = Identity(h)"])
def test_an_endless_loop_lets_other_threads_run_and_obeys_them(body):
    model = model_of(f"z = Neg(n)  y = Loop(n, , x) <body = {HEAD} float[] h) => (bool go, float[] next) {{ {body} }}>")
    session, options = open_session(model), RunOptions()
    run_all(session, RUNS[0])
    threading.Timer(0.05, setattr, [options.cancellation, "raised", True]).start()
    with pytest.raises(OrtError, match="terminate"):
        session.run(RUNS[0] | {"n": np.array(2**62)}, ["y"], options)


def test_a_run_keeps_no_reference_to_its_inputs():
    session, x = open_session(model_of(MODELS["swapped"])), normal(3, 5)
    before = sys.getrefcount(x)
    run_all(session, {"n": np.array(4), "x": x})
    gc.collect()
    assert sys.getrefcount(x) == before
