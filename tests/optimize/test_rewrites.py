"""Each rewrite gives the graph's own result, and leaves a near miss alone."""

import numpy as np
import pytest
from onnx import TensorProto, parser
from onnx.helper import make_node

from support.engine import assert_native, int64, normal
from support.models import make_model, open_session

CONSTANTS = {str(number): np.float32(number) for number in (0, 1, 2, 3, 5, 6, 0.5, 1.4142135, 1.5, 1e-5)}
CONSTANTS |= {"last": int64(-1), "first": int64(0)}


def model_of(text, outputs=("y",)):
    """Statements such as `y Add a b`, between semicolons."""
    statements = (statement.split() for statement in text.split(";"))
    nodes = [make_node(op_type, inputs, [result]) for result, op_type, *inputs in statements]
    feeds = {"x": normal(7, 7)}
    return make_model(nodes, feeds, list(outputs), CONSTANTS), feeds


def applied(model):
    return {rule for rule, _, reason in open_session(model).provider.fusions if not reason}


NORMALIZED = "s Pow d 2; v ReduceMean s last; e Add v 1e-05; r Sqrt e; y Div d r"
CASES = [
    ("gelu", "a Div x 1.4142135; b Erf a; c Add 1 b; d Mul x c; y Mul d 0.5", "d 0.5", "d 1.5"),
    ("swish", "a Sigmoid x; y Mul a x", "Mul a x", "Mul a a"),
    ("hard swish", "a Add x 3; b Clip a 0 6; c Mul x b; y Div c 6", "0 6", "0 5"),
    ("layer normalization", f"m ReduceMean x last; d Sub x m; {NORMALIZED}", "x last", "x first"),
    ("root mean square normalization", f"d Neg x; {NORMALIZED}", "d 2", "d 6"),
    ("attention", "p MatMul x x; s Div p 2; w Softmax s; y MatMul w x", "w x", "x w"),
]


@pytest.mark.parametrize(("rule", "text", "old", "new"), CASES, ids=[case[0] for case in CASES])
def test_a_rewrite_and_its_near_miss(rule, text, old, new):
    for graph, applies in ((text, True), (text.replace(old, new), False)):
        model, feeds = model_of(graph)
        assert (rule in applied(model)) == applies
        assert_native(model, feeds)


def test_a_rewrite_for_float32_leaves_other_types_alone():
    model, _ = model_of(CASES[1][1])
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.DOUBLE
    assert applied(model) == set()


def test_an_inner_value_that_is_needed_elsewhere_stops_a_rewrite():
    model, feeds = model_of(CASES[0][1], outputs=("y", "b"))
    assert "gelu" not in applied(model)
    assert_native(model, feeds)


@pytest.mark.parametrize(
    ("scoring", "mixing", "applies"),
    [
        ({"alpha": 0.25}, {}, True),
        ({"alpha": 0.25, "transA": 1, "transB": 1}, {"transB": 1}, True),
        ({"transBatchA": 1, "transBatchB": 1, "transB": 1}, {}, True),
        ({}, {"alpha": 2.0}, False),
        ({}, {"transA": 1}, False),
    ],
)
def test_attention_of_fused_products(scoring, mixing, applies):
    nodes = [
        make_node("FusedMatMul", ["queries", "keys"], ["scores"], domain="com.microsoft", **scoring),
        make_node("Softmax", ["scores"], ["weights"]),
        make_node("FusedMatMul", ["weights", "values"], ["y"], domain="com.microsoft", **mixing),
    ]
    feeds = dict(zip(("queries", "keys", "values"), normal(3, 2, 6, 6, 6)))
    if "transBatchA" in scoring:
        feeds |= {name: feeds[name].transpose(2, 0, 1, 3).copy() for name in ("queries", "keys")}
    model = make_model(nodes, feeds, ["y"])
    assert ("attention" in applied(model)) == applies
    assert_native(model, feeds)


@pytest.mark.parametrize(("difference", "applies"), [("Sub(state, point)", True), ("Add(state, point)", False)])
def test_a_scan_of_squared_distances_becomes_cdist(difference, applies):
    model = parser.parse_model(f"""<ir_version: 10, opset_import: ["": 17]>
        g (float[N, 5] x, float[M, 5] points) => (float[M, N] y) {{
            last, y = Scan(x, points) <num_scan_inputs = 1,
              body = b (float[N, 5] state, float[5] point) => (next, row) {{
                next = Identity(state)
                d = {difference}
                row = ReduceSumSquare<axes = [1], keepdims = 0>(d) }}> }}""")
    assert ("distances" in applied(model)) == applies
    assert_native(model, {"x": normal(7, 5), "points": normal(40, 5)})


@pytest.mark.parametrize(
    ("pads", "fill", "attributes", "applies"),
    [
        ([0, 0, 0, 2, 0, 0, 1, 1], 0, {"pads": [1, 0, 0, 1]}, True),
        ([0, 0, 0, 0, 0, 0, 1, 1], 0, {"auto_pad": "VALID"}, True),
        ([0, 0, 0, 0, 0, 0, 1, 1], 0, {"auto_pad": "SAME_UPPER"}, False),
        ([0, 0, 0, 0, 0, 0, 1, 1], 2, {}, False),
        ([0, 0, -1, 0, 0, 0, 1, 1], 0, {}, False),
        ([1, 0, 0, 0, 0, 0, 1, 1], 0, {}, False),
    ],
)
def test_a_convolution_takes_over_padding_with_zeros(pads, fill, attributes, applies):
    nodes = [
        make_node("Pad", ["x", "pads", "fill"], ["wide"]),
        make_node("Conv", ["wide", "w"], ["y"], group=8, strides=[2, 2], **attributes),
    ]
    feeds = {"x": normal(1, 8, 16, 16)}
    model = make_model(nodes, feeds, ["y"], {"pads": int64(*pads), "fill": np.float32(fill), "w": normal(8, 1, 3, 3)})
    assert_native(model, feeds)
    assert ("padded convolution" in applied(model)) == applies


@pytest.mark.parametrize(("zero", "applies"), [(15, True), (16, False)])
def test_a_product_of_four_bits_is_repacked(zero, applies):
    block = np.concatenate([np.float32([0.5]).view(np.uint8), np.uint8([zero, *range(0, 256, 16)])])
    node = make_node("MatMulFpQ4", ["x", "b", "b_shape"], ["y"], domain="com.microsoft")
    feeds = {"x": normal(3, 32)}
    model = make_model([node], feeds, ["y"], {"b": block, "b_shape": int64(32, 1)})
    assert ("product of four bits" in applied(model)) == applies
    weights = (np.float32([*[0] * 16, *range(16)]) - zero) / 2
    np.testing.assert_allclose(open_session(model).run(feeds, ["y"])[0][:, 0], feeds["x"] @ weights, atol=1e-4)
