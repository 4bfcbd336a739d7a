"""Model-local functions, and operators that are known only by their function bodies."""

import numpy as np
import pytest
from onnx import defs, helper, parser

from pyort.base.errors import InvalidGraph
from pyort.graph.scopes import MAX_NESTING
from pyort.ops import registry
from support.models import assert_same, node_model, open_session, run_model, run_on_onnxruntime

X = np.array([-2, 1, 3], np.float32)
IMPORTS = 'opset_import: ["" : 21, "my" : 1]'


def model_of(body, *functions):
    text = f"<ir_version: 10, {IMPORTS}> main (float[3] x) => (float[3] y) {{ {body} }}"
    for function in functions:
        overload, _, function = function.rpartition("|")
        text += f'\n<domain: "my", overload: "{overload}", {IMPORTS}> {function}'
    return parser.parse_model(text)


LEAK = "Leak <slope> (x) => (y) { y = LeakyRelu <alpha: float = @slope> (x) }"
HALF_LEAK = "Leak <slope: float = 0.5> (x) => (y) { y = LeakyRelu <alpha: float = @slope> (x) }"
OUTER = "Outer <factor> (x) => (y) { y = my.Leak <slope: float = @factor> (x) }"
CHOOSE = """Choose <k> (x) => (y) {
    yes = Constant <value = bool {1}> ()
    y = If (yes) <then_branch = a () => (float[3] r) { c = Constant <value_float: float = @k> () r = Mul (x, c) },
                  else_branch = b () => (float[3] r) { r = Neg (x) }> }"""
CASES = {
    "an attribute": ("y = my.Leak <slope = 3.0> (x)", [LEAK], [-6, 1, 3]),
    "the operator's default": ("y = my.Leak (x)", [LEAK], [-0.02, 1, 3]),
    "the function's default": ("y = my.Leak (x)", [HALF_LEAK], [-1, 1, 3]),
    "a default overridden": ("y = my.Leak <slope = 3.0> (x)", [HALF_LEAK], [-6, 1, 3]),
    "an attribute passed on": ("y = my.Outer <factor = 2.0> (x)", [OUTER, HALF_LEAK], [-4, 1, 3]),
    "an absent attribute passed on": ("y = my.Outer (x)", [OUTER, HALF_LEAK], [-1, 1, 3]),
    "two calls": ("t = my.Leak <slope = 3.0> (x) y = my.Leak <slope = 2.0> (t)", [LEAK], [-12, 1, 3]),
    "a reference in a subgraph": ("y = my.Choose <k = 2.0> (x)", [CHOOSE], [-4, 2, 6]),
    "names swapped": ("t = Abs (x) y = my.F (t, x)", ["F (x, t) => (r) { y = Sub (x, t) r = Neg (y) }"], [-4, 0, 0]),
    "an input left out": (
        'top = Constant <value_float = 2.0> () y = my.F (x, "", top)',
        ["F (x, low, high) => (y) { y = Clip (x, low, high) }"],
        [-2, 1, 2],
    ),
    "an output left out": ("y = my.F (x)", ["F (x) => (a, b) { a = Neg (x) b = Abs (x) }"], [2, -1, -3]),
    "overloads": (
        "t = my.F:second (x) y = my.F (t)",
        ["F (x) => (y) { y = Neg (x) }", "second|F (x) => (y) { y = Relu (x) }"],
        [0, -1, -3],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_calls(case):
    body, functions, expected = CASES[case]
    assert_same(run_model(model_of(body, *functions), {"x": X}), [np.float32(expected)])


def test_a_graph_passed_to_a_function_reads_the_callers_values():
    model = model_of(
        "t = Abs (x) y = my.F <work = g () => (float[3] r) { r = Add (t, x) }> (t)",
        """F <work> (x) => (y) {
            t = Neg (x)
            yes = Constant <value = bool {1}> ()
            y = If (yes) <
                then_branch = a () => (float[3] r) {
                    s = If (yes) <then_branch: graph = @work, else_branch: graph = @work>
                    r = Mul (s, t) },
                else_branch: graph = @work> }""",
    )
    assert_same(run_model(model, {"x": X}), [(abs(X) + X) * -abs(X)])


def test_a_function_has_its_own_opset():
    model = model_of("y = my.F (x)", "F (x) => (y) { y = Clip <max = 2.0> (x) }")
    model.functions[0].opset_import[0].version = 6
    assert_same(run_model(model, {"x": X}), [np.minimum(X, 2)])


def chain(depth, body):
    functions = [f"F{n} (x) => (y) {{ {body.replace('NEXT', f'my.F{n + 1}')} }}" for n in range(1, depth)]
    return model_of("y = my.F1 (x)", *functions, f"F{depth} (x) => (y) {{ y = Neg (x) }}")


def test_calls_nest_up_to_the_limit():
    assert_same(run_model(chain(MAX_NESTING, "y = NEXT (x)"), {"x": X}), [-X])


BOTH_BRANCHES = (
    "y = If (x) <then_branch = a () => (r) { r = NEXT (x) }, else_branch = b () => (r) { r = NEXT (x) }>"  # doubles
)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (chain(MAX_NESTING + 1, "y = NEXT (x)"), "nested more than 64 deep"),
        (chain(40, "t = NEXT (x) y = NEXT (t)"), "more than 1000000 nodes once its functions are inlined"),
        (chain(25, BOTH_BRANCHES), "more than 1000000 nodes once its functions are inlined"),
        (chain(2, "y = my.F1 (x)"), "'F1' calls itself"),
        (model_of("y = my.Leak (x, x)", LEAK), "has 1 inputs and 1 outputs, and is called with 2 and 1"),
        (model_of("y = my.Leak:other (x)", LEAK), "'Leak' has no overload 'other'"),
        (model_of("t = Abs (x) y = my.F (x)", "F (x) => (y) { y = Neg (t) }"), "F node .* 't' is not"),
        (model_of("y = my.F (x)", "F (x, b) => (b) { y = Neg (x) }"), "output 'b' is an input that this call leaves"),
        (model_of("[call] y = my.F (x)", "F (x) => (y) { [inner] y = Wobble (x) }"), "Wobble node 'call/inner'"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_refusals(model, message):
    with pytest.raises(InvalidGraph, match=message):
        open_session(model)


@pytest.mark.parametrize(
    ("names", "arity", "attributes"),
    [
        (["Selu"], 1, {"alpha": 2.0}),  # the body refers to attributes, one of which has its default
        (["HardSwish", "HardSigmoid"], 1, {}),  # the first one's body uses the second
        (["Gelu"], 1, {"approximate": "tanh"}),  # the body depends on the attributes
        (["LayerNormalization"], 3, {}),  # and on the inputs' types
    ],
)
def test_an_operator_without_a_definition_runs_by_its_body(monkeypatch, names, arity, attributes):
    model, feeds = node_model(names[0], [X * (index + 1) for index in range(arity)], **attributes)
    model.graph.node[0].input[0] = "negated"
    model.graph.node.insert(0, helper.make_node("Neg", ["x0"], ["negated"]))
    for name in names:
        assert registry.versions_of("", name)
        monkeypatch.delitem(registry._operators, ("", name))
    assert_same(run_model(model, feeds), run_on_onnxruntime(model, feeds))


def test_an_operator_with_neither_is_named(monkeypatch):
    assert registry.versions_of("", "Sin") and not defs.get_schema("Sin").has_function
    monkeypatch.delitem(registry._operators, ("", "Sin"))
    with pytest.raises(InvalidGraph, match=r"Sin node 'tested'.*not a registered function/op"):
        open_session(node_model("Sin", [X])[0])
