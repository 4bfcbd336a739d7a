"""A node's kernel is selected once, at load, and its weights are packed as that choice says."""

import numpy as np
import pytest
from onnx.helper import make_node

from pyort.ops.registry import versions_of
from pyort.plan.packing import blocks, layouts
from pyort.plan.select import registry
from pyort.plan.select.registry import lowering_of
from support.engine import assert_native, normal, profiled, whole
from support.models import assert_same, make_model, node_model, open_reference, open_session, run_all


def packed_kinds(session):
    """For each node, the class of each packed input by its name, which must be what its lowering was promised."""
    kinds = []
    for node in session.program.graph.nodes:
        facts = {name: value.fact for name, value in zip(node.operator.input_names, node.inputs) if value}
        packed = {name: fact.layout for name, fact in facts.items() if isinstance(fact, layouts.Packed)}
        assert packed == lowering_of(node).layouts
        kinds.append({name: layout.kind.__name__ for name, layout in packed.items()})
    return kinds


@pytest.mark.parametrize(
    ("weight_shape", "attributes", "config", "kind"),
    [
        ((32, 32, 3, 3), {}, {}, "WinogradPanels"),
        ((32, 32, 3, 3), {}, {"pyort.winograd": "0"}, "Panels"),
        ((32, 32, 3, 3), {"strides": (2, 2)}, {}, "Panels"),
        ((32, 32, 1, 5), {}, {}, "Panels"),
        ((32, 32, 1, 1), {}, {"pyort.bfloat16": "always"}, "RoundedPanels"),
        ((32, 1, 3, 3), {"group": 32}, {}, "Rows"),
    ],
)
def test_a_convolution_is_packed_for_its_algorithm(weight_shape, attributes, config, kind):
    model, _ = node_model("Conv", [normal(1, 32, 28, 28), normal(*weight_shape)], constant=[1], **attributes)
    assert packed_kinds(open_session(model, config=config)) == [{"weight": kind}]


def test_the_choice_is_not_made_again_for_a_new_plan(monkeypatch):
    model, feeds = node_model("MatMul", [normal(4, 8), normal(8, 8)], constant=[1])
    registry.fast_path_of("", "MatMul")
    found, calls = registry._lowerings["", "MatMul"], []
    counting = found._replace(select=lambda *facts: calls.append(None) or found.select(*facts))
    monkeypatch.setitem(registry._lowerings, ("", "MatMul"), counting)
    run_all(open_session(model), feeds)
    assert len(calls) == 1


def test_one_constant_serves_two_choices():
    nodes = [make_node("MatMul", ["x", "w"], ["a"]), make_node("Gemm", ["a", "w"], ["y"], transB=1)]
    feeds = {"x": normal(3, 8)}
    model = make_model(nodes, feeds, ["y"], {"w": normal(8, 5)})
    assert packed_kinds(open_session(model)) == [{"b": "Panels"}] * 2
    assert_native(model, feeds)


@pytest.mark.parametrize("lack", ["a constant", "prepacking", "a packed weight"])
def test_a_kernel_that_requires_its_choice_declines_without_it(monkeypatch, lack):
    operands = [normal(3, 32), whole(np.uint8, 5, 1, 16), normal(5)]
    sizes = {"K": 32, "N": 5, "block_size": 32, "domain": "com.microsoft"}
    model, feeds = node_model("MatMulNBits", operands, constant=[2] if lack == "a constant" else [1, 2], **sizes)
    if lack == "a packed weight":
        monkeypatch.delenv("PYORT_STRICT")
        monkeypatch.setattr(blocks.CodePanels, "fill", lambda *_: 1 / 0)
    session = open_session(model, config={"session.disable_prepacking": str(int(lack == "prepacking"))})
    assert [node.lowering.layouts for node in session.program.graph.nodes if node.lowering] in ([], [{}])
    results, timings = profiled(session, feeds)
    assert_same(results, run_all(open_reference(model), feeds))
    assert "prepacked" in timings[0].fallback


def test_a_lowering_updates_the_input_that_the_definition_names_alike():
    registry.fast_path_of("", "Add")
    for (domain, op_type), found in registry._lowerings.items():
        for position in found.updates.values():
            for operator in versions_of(domain, op_type):
                assert operator.input_names[position] == found.lower.__code__.co_varnames[1 + position]
