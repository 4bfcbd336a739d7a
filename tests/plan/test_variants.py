"""A plan serves every shape that its guards admit, and no other."""

import numpy as np
import pytest
from onnx import helper
from onnx.helper import make_node

from pyort.base.errors import OrtError
from pyort.plan.replay.program import Program
from support.engine import assert_native, dynamic_model, int64, normal, profiled
from support.models import make_model, open_session, run_all


@pytest.fixture
def plans(monkeypatch):
    starts, plan = [], Program._plan
    monkeypatch.setattr(Program, "_plan", lambda self, start, *rest: starts.append(start) or plan(self, start, *rest))
    return starts


def test_new_lengths_need_no_new_plan_and_shape_arithmetic_no_call(plans):
    nodes = [
        make_node("Shape", ["x"], ["leading"], end=2),
        make_node("Concat", ["leading", "heads"], ["shape"], axis=0),
        make_node("Reshape", ["x", "shape"], ["split"]),
        make_node("Softmax", ["split"], ["y"]),
    ]
    runs = [{"x": normal(2, length, 24)} for length in range(3, 20)]
    assert assert_native(dynamic_model(nodes, runs[0], ["y"], {"heads": int64(4, -1)}), *runs) == ["Softmax"]
    assert plans == [0]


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
    nodes = [make_node("Exp", ["x"], ["a"]), make_node("Det", ["a"], ["b"]), make_node("Neg", ["b"], ["y"])]
    feeds = {"x": normal(4, 3, 3)}
    (y,), timings = profiled(open_session(dynamic_model(nodes, feeds, ["y"])), feeds)
    assert [(t.op_type, t.fallback) for t in timings] == [("Exp", ""), ("Det", "it has no kernel"), ("Neg", "")]
    np.testing.assert_allclose(y, -np.linalg.det(np.exp(feeds["x"])), rtol=1e-4)


def test_a_packed_weight_serves_a_run_that_numpy_takes():
    feeds = {"x": normal(0, 5)}
    model = dynamic_model([make_node("MatMul", ["x", "weight"], ["y"])], feeds, ["y"], {"weight": normal(5, 3)})
    assert run_all(open_session(model), feeds)[0].shape == (0, 3)
