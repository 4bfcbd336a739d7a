"""A plan serves every shape that its guards admit, and no other."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import helper
from onnx.helper import make_node

from pyort.base.errors import OrtError
from pyort.plan.replay import sites
from support.engine import assert_native, counted_plans, dynamic_model, int64, normal, profiled
from support.models import assert_same, make_model, open_reference, open_session, run_all
from support.text_models import parsed


@pytest.fixture
def plans():
    with counted_plans() as sites:
        yield sites


def test_new_lengths_need_no_new_plan_and_shape_arithmetic_no_call(plans):
    nodes = [
        make_node("Shape", ["x"], ["leading"], end=2),
        make_node("Concat", ["leading", "heads"], ["shape"], axis=0),
        make_node("Reshape", ["x", "shape"], ["split"]),
        make_node("Softmax", ["split"], ["y"]),
    ]
    runs = [{"x": normal(2, length, 24)} for length in range(3, 20)]
    assert assert_native(dynamic_model(nodes, runs[0], ["y"], {"heads": int64(4, -1)}), *runs) == ["Softmax"]
    assert len(plans) == 1 + len(nodes)  # The reference has a plan for each node.


def test_sizes_that_were_equal_or_did_not_broadcast_at_first():
    shapes = [((4, 4), (4, 4)), ((3, 5), (3, 5)), ((3, 5), (1, 5)), ((3, 1), (1, 7)), ((4, 4), (4, 4))]
    runs = [{"a": normal(*a), "b": normal(*b) + 1} for a, b in shapes]
    model = dynamic_model([make_node("Sub", ["a", "b"], ["y"], name="difference")], runs[0], ["y"])
    assert_native(model, *runs)
    session = open_session(model)
    run_all(session, runs[1])
    with pytest.raises(OrtError, match=r"difference.*\[3, 5\].*\[2, 5\]"):
        run_all(session, {"a": normal(3, 5), "b": normal(2, 5)})


def test_an_input_that_decides_a_shape():
    runs = [{"x": normal(12), "shape": int64(*shape)} for shape in ((3, 4), (4, 3), (2, -1), (1, 12), (3, 4))]
    nodes = [make_node("Reshape", ["x", "shape"], ["matrix"]), make_node("Softmax", ["matrix"], ["y"])]
    assert_native(make_model(nodes, runs[0], ["y"]), *runs)


def test_a_branch_on_a_shape_is_planned_through():
    def branch(op_type):
        result = helper.make_empty_tensor_value_info(op_type)
        return helper.make_graph([make_node(op_type, ["x"], [op_type])], op_type, [], [result])

    nodes = [
        make_node("Size", ["x"], ["size"]),
        make_node("Less", ["size", "limit"], ["is_short"]),
        make_node("If", ["is_short"], ["y"], then_branch=branch("Neg"), else_branch=branch("Exp")),
    ]
    runs = [{"x": normal(length)} for length in (3, 9, 4, 5)]
    assert assert_native(dynamic_model(nodes, runs[0], ["y"], {"limit": np.int64(5)}), *runs) == ["Exp"]


def test_a_node_without_a_kernel_splits_the_plan_and_says_why():
    nodes = [
        make_node("Exp", ["x"], ["a"]),
        make_node("LogCumSumExp", ["a"], ["b"], axis=1),
        make_node("Neg", ["b"], ["y"]),
    ]
    feeds = {"x": normal(4, 3)}
    (y,), timings = profiled(open_session(dynamic_model(nodes, feeds, ["y"], opset=29)), feeds)
    assert [(t.op_type, t.fallback) for t in timings] == [
        ("Exp", ""),
        ("LogCumSumExp", "it has no kernel"),
        ("Neg", ""),
    ]
    np.testing.assert_allclose(y, -np.logaddexp.accumulate(np.exp(feeds["x"]), 1), rtol=1e-4)


def test_a_packed_weight_serves_a_run_that_numpy_takes():
    feeds = {"x": normal(*[2] * 7, 5)}
    model = dynamic_model([make_node("MatMul", ["x", "weight"], ["y"])], feeds, ["y"], {"weight": normal(5, 3)})
    (y,), timings = profiled(open_session(model), feeds)
    assert [timing.fallback for timing in timings] == ["its result has more than 6 axes"]
    assert_same([y], [feeds["x"] @ normal(5, 3)])


def plan_count(model, runs):
    """Every run must be right, and be left to the kernels."""
    assert_native(model, *runs, atol=1e-4)
    session = open_session(model)
    with counted_plans() as made:
        for feeds in runs:
            run_all(session, feeds)
    return len(made)


def test_sizes_of_0_and_1_and_equal_ones_need_only_a_few_plans():
    random, names = np.random.default_rng(0), [f"x{index}" for index in range(8)]
    nodes = [make_node("Gather", ["table", name], [f"{name}_rows"]) for name in names]
    nodes += [make_node("ReduceSum", [f"{name}_rows", "first"], [f"{name}_sum"]) for name in names]
    nodes.append(make_node("Concat", [f"{name}_sum" for name in names], ["y"], axis=1))
    runs = [{name: random.integers(0, 9, random.integers(0, 4)) for name in names} for _ in range(150)]
    assert plan_count(dynamic_model(nodes, runs[0], ["y"], {"table": normal(9, 5), "first": int64(0)}), runs) <= 8


@pytest.mark.parametrize("lengths", [(5, 30, 700, 159, 160), (700, 5, 30)])
def test_one_plan_chooses_a_convolution_for_each_length(lengths):
    runs = [{"x": normal(2, 64, length)} for length in lengths]
    node = make_node("Conv", ["x", "weight"], ["y"], pads=[1, 1])
    model = make_model(
        [node], [helper.make_tensor_value_info("x", 1, [2, 64, "n"])], ["y"], {"weight": normal(64, 64, 3, scale=0.1)}
    )
    assert plan_count(model, runs) == 1


@pytest.mark.parametrize("dtype", [np.bool_, np.float32, np.int64])
def test_a_count_from_the_data_needs_no_new_plan(dtype):
    random = np.random.default_rng(0)
    runs = [{"x": (random.random((4, 6)) < share).astype(dtype)} for share in (0.5, 0.2, 0, 1, 0.7, 0.9)]
    nodes = [make_node("NonZero", ["x"], ["places"]), make_node("Add", ["places", "places"], ["y"])]
    assert plan_count(dynamic_model(nodes, runs[0], ["y", "places"]), runs) == 3  # One is for a count of 1.


def test_a_refusal_leaves_only_its_own_node_to_numpy():
    model = parsed("g (int64[N] x, int64[N] z) => (y) { a = Abs(x)  b = Div(a, z)  y = Neg(b) }")
    feeds, session = {"x": int64(-6, 8), "z": int64(2, 0)}, open_session(model)
    timings = []
    with pytest.raises(OrtError, match="Div"):
        session.run(feeds, ["y"], None, timings)
    assert [(timing.op_type, timing.fallback) for timing in timings] == [("Abs", "")]
    assert run_all(session, feeds | {"z": int64(2, 4)})[0].tolist() == [-3, -2]


@pytest.mark.parametrize(("limit", "value", "kept"), [("MAX_VARIANTS", 6, 6), ("MAX_BYTES", 1, sites.LEAST_VARIANTS)])
def test_a_site_drops_its_oldest_plans_while_other_threads_run_them(monkeypatch, limit, value, kept):
    monkeypatch.setattr(sites, limit, value)
    model = parsed("g (float[] x) => (y) { a = Tanh(x)  y = Softmax(a) }")
    session, reference = open_session(model), open_reference(model)

    def check(rank):
        feeds = {"x": normal(*[1] * rank, 300)}
        assert_same(run_all(session, feeds), run_all(reference, feeds), atol=1e-5)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, list(range(11)) * 10))
    assert sum(plan.site.position == 0 for plan in session.program.plans()) == kept


def test_a_length_that_is_fed_is_a_symbol_at_once_and_an_axis_is_not():
    model = parsed(
        "g (float[4, 9] x, int64[1] end, int64[1] axes) => (y) <int64[1] zero = {0}, int64[1] one = {1}> {"
        "part = Slice(x, zero, end, one)  y = ReduceSum(part, axes) }"
    )
    runs = [{"x": normal(4, 9), "end": int64(end), "axes": int64(1)} for end in (3, 5, 8, 2)]
    assert plan_count(model, runs) == 2
