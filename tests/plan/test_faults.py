"""A mistake of our own in optimizing or planning costs speed and one warning, and never the results."""

import ast
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

import pyort
from pyort.base.errors import InvalidArgument
from pyort.base.faults import STRICT_VARIABLE, InternalFault
from pyort.memory.shared_weights import SharedWeights
from pyort.optimize import matcher, simplify
from pyort.plan import planner
from pyort.plan.ir.instructions import Call
from pyort.plan.lower.entry import Entry
from pyort.plan.packing import layouts as packing
from pyort.plan.place.regions import placed
from pyort.plan.select import registry as lowering
from pyort.runtime.options import SessionOptions
from pyort.runtime.session import Session
from support.engine import profiled
from support.models import assert_same, make_model, open_reference, run_all, tensor_info

RANDOM = np.random.default_rng(0)
NODES = [
    helper.make_node("MatMul", ["x", "w"], ["a"]),
    helper.make_node("Softmax", ["a"], ["b"], name="first"),
    helper.make_node("Div", ["b", "root"], ["c"]),
    helper.make_node("Erf", ["c"], ["d"]),
    helper.make_node("Add", ["d", "one"], ["e"]),
    helper.make_node("Mul", ["b", "e"], ["f"]),
    helper.make_node("Mul", ["f", "half"], ["g"]),
    helper.make_node("Softmax", ["g"], ["h"], name="second"),
    helper.make_node("MatMul", ["h", "v"], ["y"]),
]
CONSTANTS = {name: RANDOM.normal(size=(16, 16)).astype(np.float32) for name in "wv"} | {
    name: np.array(number, np.float32) for name, number in [("root", 2**0.5), ("one", 1), ("half", 0.5)]
}
MODEL = make_model(NODES, [tensor_info("x", np.float32, ["n", 16])], ["y"], CONSTANTS)
RUNS = [{"x": RANDOM.normal(size=(rows, 16)).astype(np.float32)} for rows in (2, 5, 1, 2)]
EXPECTED = [run_all(open_reference(MODEL), feeds) for feeds in RUNS]


def failing(kind=AssertionError):
    def fail(*_, **__):
        raise kind("a mistake")

    return fail


def replace_lowering(monkeypatch, op_type, **fields):
    lowering.fast_path_of("", op_type)
    monkeypatch.setitem(lowering._lowerings, ("", op_type), lowering._lowerings["", op_type]._replace(**fields))


def logged_session(model=MODEL, container=None):
    options, lines = SessionOptions(), []
    options.log_sink, options.log_severity_level = lambda *line: lines.append(line[-1]), 2
    options.shared_weights = container
    return Session(model.SerializeToString(), options), lines


def left_to_numpy(monkeypatch, container=None):
    """The operators that numpy runs. The fault is an error for tests, and otherwise one warning."""
    with pytest.raises(InternalFault):
        session, _ = logged_session(container=container)
        for feeds in RUNS:
            run_all(session, feeds)
    monkeypatch.delenv(STRICT_VARIABLE)
    session, lines = logged_session(container=container)
    for feeds, expected in zip(RUNS, EXPECTED):
        results, timings = profiled(session, feeds)
        assert_same(results, expected, atol=1e-5)
    assert len(lines) == 1
    assert "pyort failed in" in lines[0]
    assert session.origin.read()[0] == MODEL.SerializeToString()
    return [timing.op_type for timing in timings if timing.fallback]


@pytest.mark.parametrize(
    "kind",
    [AssertionError, KeyError, AttributeError, RecursionError, ValueError, TypeError, IndexError, ZeroDivisionError],
)
def test_a_failing_lowering_leaves_only_its_nodes_to_numpy(monkeypatch, kind):
    replace_lowering(monkeypatch, "Softmax", lower=failing(kind))
    assert left_to_numpy(monkeypatch) == ["Softmax", "Softmax"]


def test_a_lowering_that_gives_the_wrong_shape_is_caught(monkeypatch):
    replace_lowering(monkeypatch, "Softmax", lower=lambda plan, x, **_: plan.allocate(x.dtype, (3,)))
    assert left_to_numpy(monkeypatch) == ["Softmax", "Softmax"]


def test_a_fault_in_assembling_is_traced_to_its_node(monkeypatch):
    def place(plan):
        if any(node.name == "second" for call in plan.body if type(call) is Call for node in call.nodes):
            raise KeyError("a mistake")
        return placed(plan)

    monkeypatch.setattr(planner, "placed", place)
    assert left_to_numpy(monkeypatch) == ["Softmax"]


def test_guards_that_never_hold_do_not_plan_for_ever(monkeypatch):
    size = Entry._size
    monkeypatch.setattr(Entry, "_size", lambda self, value, axis, *rest: size(self, value, axis, *rest) if axis else 7)
    assert len(left_to_numpy(monkeypatch)) == 5


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (matcher, "bind"),
        (packing.Panels, "__init__"),
        (packing.Panels, "fill"),
        (planner, "deferrable_values"),
        (planner, "shaping_values"),
        (planner, "updatable_inputs"),
    ],
)
def test_a_fault_while_loading_keeps_every_kernel(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, failing())
    assert left_to_numpy(monkeypatch) == []


def test_a_fault_in_a_shape_rule_while_loading(monkeypatch):
    monkeypatch.setattr(simplify, "infer", failing(KeyError))
    assert left_to_numpy(monkeypatch) == []


def test_a_fault_in_choosing_layouts(monkeypatch):
    replace_lowering(monkeypatch, "MatMul", select=failing())
    assert left_to_numpy(monkeypatch) == []


def test_a_weight_that_could_not_be_packed_is_not_shared(monkeypatch):
    container = SharedWeights()
    monkeypatch.setattr(packing.Panels, "fill", failing())
    left_to_numpy(monkeypatch, container)
    faulty, _ = logged_session(container=container)
    monkeypatch.undo()
    for session in (logged_session(container=container)[0], faulty):
        assert_same(run_all(session, RUNS[0]), EXPECTED[0], atol=1e-5)


def test_inputs_that_dont_fit_are_no_fault_of_ours(monkeypatch):
    model = make_model(NODES[:1], [tensor_info("x", np.float32)], ["a"], CONSTANTS)
    replace_lowering(monkeypatch, "MatMul", lower=failing(ValueError))
    monkeypatch.setattr("pyort.plan.lower.tracing.infer", failing(ValueError))
    session, lines = logged_session(model)
    with pytest.raises(InvalidArgument, match="MatMul"):
        run_all(session, {"x": np.ones((2, 3), np.float32)})
    assert lines == []


def test_asserts_only_narrow_types():
    """`python -O` drops them. One that compared dimensions would also drop the guard that the comparison records."""

    def narrows(test):
        match test:
            case ast.Name() | ast.Attribute() | ast.Call(func=ast.Name("isinstance")):
                return True
            case ast.Compare(ops=[ast.IsNot()], comparators=[ast.Constant(None)]):
                return narrows(test.left)
        return False

    offenders = [
        f"{path}:{node.lineno}"
        for path in Path(pyort.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Assert) and not narrows(node.test)
    ]
    assert offenders == []
