"""Patterns of several results, of other domains and of other types. The rules here exist only for these tests."""

import numpy as np
import pytest
from onnx import parser

from pyort.graph.ir import Node
from pyort.memory.element_types import INT64
from pyort.ops.external import PythonFunction, python_functions
from pyort.optimize.matcher import Input, Number, Op, Unsuited, rewrite
from support.engine import normal
from support.models import assert_same, open_reference, open_session, run_all

MICROSOFT = "com.microsoft"
X = Input("x")
_SUM = Op("Add", X, Input("skip"), name="total")


@rewrite(Op("LayerNormalization", _SUM, Input("gamma"), name="norm"), _SUM)
def skip_normalization(x, skip, gamma, total, norm):
    """Its second result lies inside the first one's pattern, and the new node has a gap between the two."""
    outputs = [norm.outputs[0], None, None, total.outputs[0]]
    attributes = {"epsilon": norm.attributes["epsilon"]}
    return Node("SkipLayerNormalization", [x, skip, gamma], outputs, attributes, domain=MICROSOFT)


@rewrite(Op("ReduceMax", X, name="largest"), Op("ArgMax", X, name="place"))
def maximum_with_its_place(x, largest, place):
    """Neither result is computed from the other."""
    if largest.attributes["axes"] != (place.attributes["axis"],):
        return Unsuited("their axes differ")
    return Node("TopK", [x], [], {"k": 1, "axis": place.attributes["axis"]}, domain="", version=1)


@rewrite(Op("TopK", X, Number(1), output=1, name="top"))
def place_of_maximum(x, top):
    return Node("ArgMax", [x], [], {"axis": top.attributes["axis"]}, domain="", version=13)


@rewrite(Op("Gelu", Op("Add", X, Input("bias")), domain=MICROSOFT))
def biased_gelu(x, bias):
    return Node("BiasGelu", [x, bias], [], domain=MICROSOFT) if bias.fact.ndim == 1 else Unsuited("it is no vector")


@rewrite(Op("Sub", Op("Add", Input("x", INT64), Number(name="offset")), Number(name="offset")))
def canceled_offset(x, offset):
    return Node("Identity", [x], [], domain="", version=13)


RULES = (skip_normalization, maximum_with_its_place, place_of_maximum, biased_gelu, canceled_offset)
FEEDS = {"x": normal(3, 4), "s": normal(3, 4) ** 2, "g": normal(4), "i": np.arange(4), "j": np.arange(4, dtype="i")}


def rewritten(monkeypatch, nodes, outputs="y", opset=17):
    """Gives the operators that are left and the reasons of declining rules, having compared the results."""
    model = parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "{MICROSOFT}": 1]>'
        "g (float[3,4] x, float[3,4] s, float[4] g, int64[4] i, int32[4] j) => ()"
        f"<int64[1] one = {{1}}, int64 big = {{{2**60}}}, int64 bigger = {{{2**60 + 1}}}, int32 small = {{7}}>"
        f"{{ {nodes} }}"
    )
    for name in outputs:
        model.graph.output.add(name=name)
    monkeypatch.setattr("pyort.optimize.rewrites.REWRITES", RULES)
    session = open_session(model)
    assert_same(run_all(session, FEEDS), run_all(open_reference(model), FEEDS), atol=1e-5)
    reasons = [reason for _, _, reason in session.provider.fusions if reason]
    return " ".join(node.op_type for node in session.program.graph.nodes), reasons


def test_a_result_inside_the_pattern_of_another(monkeypatch):
    nodes = "t = Add(x, s) z = Neg(t) y = LayerNormalization(t, g)"
    assert rewritten(monkeypatch, nodes, "yz") == ("SkipLayerNormalization Neg", [])


def test_a_rewrite_that_would_make_a_cycle_is_declined(monkeypatch):
    nodes = "t = Add(x, s) m = ReduceMean<axes = [0], keepdims = 0>(t) y = LayerNormalization(t, m)"
    left, reasons = rewritten(monkeypatch, nodes)
    assert left == "Add ReduceMean LayerNormalization"
    assert reasons == ["one of its results is read before all of its inputs are computed"]


def test_a_result_cannot_be_an_input_of_its_own_node(monkeypatch):
    assert rewritten(monkeypatch, "t = Add(g, g) y = LayerNormalization(t, t)")[0] == "Add LayerNormalization"


@pytest.mark.parametrize(
    "nodes",
    [
        "m = ReduceMax<axes = [1]>(x) y = Neg(m) p = ArgMax<axis = 1>(x) z = Abs(p)",
        "p = ArgMax<axis = 1>(x) z = Abs(p) m = ReduceMax<axes = [1]>(x) y = Neg(m)",
        "q = ArgMax<axis = 0>(x) p = ArgMax<axis = 1>(x) z = Add(p, q) m = ReduceMax<axes = [1]>(x) y = Neg(m)",
    ],
)
def test_results_side_by_side_in_any_order(monkeypatch, nodes):
    left, _ = rewritten(monkeypatch, nodes, "yz")
    assert "TopK" in left
    assert "ReduceMax" not in left
    assert left.count("ArgMax") == nodes.count("ArgMax") - 1


@pytest.mark.parametrize("other", ["ArgMax<axis = 1>(s)", "ArgMax<axis = 0>(x)", "ArgMin<axis = 1>(x)"])
def test_a_near_miss_beside_the_first_result(monkeypatch, other):
    left, _ = rewritten(monkeypatch, f"y = ReduceMax<axes = [1]>(x) z = {other}", "yz")
    assert left == f"ReduceMax {other[:6]}"


def test_a_later_output_of_a_node(monkeypatch):
    assert rewritten(monkeypatch, "z, y = TopK(x, one)") == ("ArgMax", [])
    assert rewritten(monkeypatch, "y, z = TopK(x, one)")[0] == "TopK"
    assert rewritten(monkeypatch, "z, y = TopK(x, one)", "yz")[0] == "TopK"


def test_another_domain(monkeypatch):
    assert rewritten(monkeypatch, f"t = Add(g, x) y = {MICROSOFT}.Gelu(t)") == ("BiasGelu", [])
    assert rewritten(monkeypatch, "t = Add(g, x) y = Gelu(t)", opset=20) == ("Add Gelu", [])


def test_a_callers_operator_is_not_taken_for_the_standard_one(monkeypatch):
    monkeypatch.setitem(python_functions, (MICROSOFT, "Gelu"), PythonFunction(np.cos, [np.dtype(np.float32)]))
    assert rewritten(monkeypatch, f"t = Add(g, x) y = {MICROSOFT}.Gelu(t)") == ("Add Gelu", [])


def test_another_type(monkeypatch):
    assert rewritten(monkeypatch, "t = Add(i, big) y = Sub(t, big)") == ("Identity", [])
    assert rewritten(monkeypatch, "t = Add(j, small) y = Sub(t, small)") == ("Add Sub", [])
    assert rewritten(monkeypatch, "t = Add(i, big) y = Sub(t, bigger)") == ("Add Sub", [])  # As floats they are equal.


def test_patterns_that_share_no_input_are_refused():
    with pytest.raises(ValueError, match="share an Input"):
        rewrite(Op("Sin", X), Op("Cos", Input("other")))
