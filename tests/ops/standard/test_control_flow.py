"""If, Loop and Scan against ONNX Runtime, and against numpy where it has nothing to say."""

import numpy as np
import pytest
from onnx import helper
from onnx.parser import parse_graph

from pyort.base.errors import OrtError
from support.text_models import agrees, parsed, run

X = np.arange(6, dtype=np.float32).reshape(2, 3)
OPSETS = pytest.mark.parametrize("opset", [11, 13, 16, 21])


@OPSETS
@pytest.mark.parametrize("condition", [True, False])
def test_branches_read_outer_values_and_may_differ_in_shape(opset, condition):
    text = """g (bool c, float[2, 3] x) => (y, z) <float[1] weight = {2}> {
        doubled = Mul(x, weight)
        y, z = If(c) <
            then_branch = t () => (a, b) { a = Add(doubled, weight)  b = Identity(x) },
            else_branch = e () => (a, b) <float[1] own = {5}> { a = Transpose(doubled)  b = Identity(own) }>
    }"""
    agrees(text, opset, c=np.array(condition), x=X)


def test_a_branch_that_is_not_taken_may_be_one_that_would_fail():
    text = """g (bool c, float[2, 3] x) => (y) {
        y = If(c) <then_branch = t () => (a) { a = Neg(x) }, else_branch = e () => (a) { a = MatMul(x, x) }>
    }"""
    np.testing.assert_array_equal(run(text, c=np.array(True), x=X)[0], -X)
    with pytest.raises(OrtError, match="MatMul"):
        run(text, c=np.array(False), x=X)


def test_a_condition_must_be_one_value():
    text = """g (bool[N] c) => (y) {
        y = If(c) <then_branch = t () => (a) { a = Not(c) }, else_branch = e () => (a) { a = Not(c) }>
    }"""
    assert run(text, c=np.array([True]))[0].tolist() == [False]
    with pytest.raises(OrtError, match="one element in the condition"):
        run(text, c=np.array([True, True]))


SUMMING_LOOP = """g (int64 n, bool c, float[2, 3] x, int64 last) => (total, totals, counters) {{
    total, totals, counters = Loop({}, x) <
        body = b (int64 i, bool going, float[2, 3] sum) => (bool on, float[2, 3] next, float[2, 3] copy, int64 j) {{
            on = Less(i, last)
            next = Add(sum, x)
            copy = Identity(next)
            j = Identity(i)
        }}>
}}"""


@pytest.mark.parametrize("opset", [9, 11, 16, 21])
@pytest.mark.parametrize("limits", ["n, c", 'n, ""', '"", c'])
@pytest.mark.parametrize(("count", "condition"), [(2, True), (9, True), (0, True), (-1, True), (2, False)])
def test_loop_ends_at_its_count_or_its_condition(opset, limits, count, condition):
    agrees(SUMMING_LOOP.format(limits), opset, n=np.array(count), c=np.array(condition), x=X, last=np.array(3))


def test_loop_in_opset_1():
    text = """g (int64 n, bool c, float[2, 3] x) => (y) {
        y = Loop(n, c, x) <body = b (int64 i, bool on, float[2, 3] a) => (on, next) { next = Add(a, x) }>
    }"""
    np.testing.assert_array_equal(run(text, 1, n=np.array(2), c=np.array(True), x=X)[0], 3 * X)


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_carried_value_may_grow(count):
    text = """g (int64 n, float[2, 3] x) => (y, size) {
        y = Loop(n, "", x) <body = b (int64 i, bool going, float[R, 3] rows) => (bool on, float[S, 3] more) {
            on = Identity(going)
            more = Concat<axis = 0>(rows, x)
        }>
        size = Shape(y)
    }"""
    agrees(text, n=np.array(count), x=X)


def test_carried_values_are_exchanged_at_once():
    text = """g (int64 n, float[2, 3] x) => (y, z) {
        other = Neg(x)
        y, z = Loop(n, "", x, other) <body = b (int64 i, bool on, float[2, 3] p, float[2, 3] q) => (on, q, p) {}>
    }"""
    np.testing.assert_array_equal(run(text, n=np.array(3), x=X), [-X, X])


@pytest.mark.parametrize("count", [0, 1, 4])
def test_nested_bodies_read_from_every_level(count):
    text = """g (int64 n, float[2, 3] x) => (y) <int64 one = {1}> {
        base = Exp(x)
        y = Loop(n, "", x) <body = outer (int64 i, bool going, float[2, 3] a) => (bool on, float[2, 3] b) {
            on = Identity(going)
            b = Loop(i, "", a) <body = inner (int64 j, bool going2, float[2, 3] c) => (bool on2, float[2, 3] d) {
                on2 = Identity(going2)
                late = Greater(j, one)
                d = If(late) <
                    then_branch = t () => (float[2, 3] r) { r = Sub(c, a) },
                    else_branch = e () => (float[2, 3] r) { r = Add(c, base) }>
            }>
        }>
    }"""
    agrees(text, n=np.array(count), x=X)


def test_random_numbers_in_a_body_are_drawn_in_every_iteration():
    text = """g (int64 n) => (y) {
        y = Loop(n, "") <body = b (int64 i, bool on) => (on, r) { r = RandomNormal<shape = [1], seed = 1.0>() }>
    }"""
    assert len(np.unique(run(text, n=np.array(5))[0])) == 5


def test_collected_outputs_must_keep_their_shape():
    text = """g (int64 n) => (y) <int64 zero = {0}, int64 one = {1}> {
        y = Loop(n, "") <body = b (int64 i, bool on) => (on, int64[N] r) { r = Range(zero, i, one) }>
    }"""
    with pytest.raises(OrtError, match=r"must keep its shape, \[0\], and iteration 1 gave \[1\]"):
        run(text, n=np.array(2))


def test_a_body_must_fit_its_node():
    text = 'g (int64 n, float[2, 3] x) => (y) { y = Loop(n, "", x) <body = b (int64 i, bool on) => (on, i) {}> }'
    with pytest.raises(OrtError, match="a body with 3 inputs"):
        run(text, n=np.array(2), x=X)


def test_a_carried_value_must_keep_its_type():
    text = """g (int64 n, float[2, 3] x) => (y) {
        y = Loop(n, "", x) <body = b (int64 i, bool on, float[2, 3] a) => (on, next) { next = Cast<to = 7>(a) }>
    }"""
    with pytest.raises(OrtError, match=r"tensor\(float\).*tensor\(int64\)"):
        run(text, n=np.array(2), x=X)


def test_a_body_must_declare_the_types_that_it_gets():
    text = (
        'g (int64 n, float[2, 3] x) => (y) { y = Loop(n, "", x) <body = b (int64 i, bool on, double a) => (on, a) {}> }'
    )
    with pytest.raises(OrtError, match=r"input 2 as a tensor\(double\)"):
        run(text, n=np.array(2), x=X)


SCAN_BODY = """b (float[2] sum, float[2] p, float[2] q) => (float[2] next, float[2] copy, float[2] product) {
    product = Mul(p, q)
    scaled = Mul(sum, factor)
    next = Add(scaled, product)
    copy = Identity(next)
}"""


def scan_model(opset, inputs="s, x, y", **attributes):
    graph = "g (float[] s, float[] x, float[] y, float factor, int64[] lengths) => (last, sums, products) {}"
    model = parsed(graph, opset)
    names, outputs = inputs.replace(" ", "").split(","), ["last", "sums", "products"]
    model.graph.node.append(
        helper.make_node("Scan", names, outputs, body=parse_graph(SCAN_BODY), num_scan_inputs=2, **attributes)
    )
    return model


def scan_feeds(state, first, second, lengths=()):
    random = np.random.default_rng(0)
    feeds = {name: random.standard_normal(shape, np.float32) for name, shape in zip("sxy", (state, first, second))}
    return feeds | {"factor": np.array(0.5, np.float32), "lengths": np.array(lengths, np.int64)}


@pytest.mark.parametrize("opset", [9, 11, 21])
@pytest.mark.parametrize("directions", [[0, 0], [1, 0], [0, 1]])
def test_scan_over_axes_and_directions(opset, directions):
    last_axis = 1 if opset == 9 else -1
    axes = {"scan_input_axes": [0, last_axis], "scan_output_axes": [last_axis, 0]}
    model = scan_model(opset, scan_input_directions=directions, scan_output_directions=directions[::-1], **axes)
    agrees(model, **scan_feeds(2, (4, 2), (2, 4)))


def test_scan_of_nothing():
    feeds = scan_feeds(2, (0, 2), (0, 2))
    last, sums, products = run(scan_model(21, scan_output_axes=[1, 0]), **feeds)
    assert (last.tolist(), sums.shape, products.shape) == (feeds["s"].tolist(), (2, 0), (0, 2))


def test_scanned_inputs_must_be_equally_long():
    with pytest.raises(OrtError, match="must be equal, and are 3 and 4"):
        run(scan_model(21), **scan_feeds(2, (3, 2), (4, 2)))


@pytest.mark.parametrize(("lengths", "directions"), [("", [0, 1]), ("lengths", [0, 0]), ("lengths", [1, 0])])
def test_scan_with_batches_in_opset_8(lengths, directions):
    model = scan_model(8, f"{lengths}, s, x, y", directions=directions)
    agrees(model, **scan_feeds((3, 2), (3, 4, 2), (3, 4, 2), [4, 2, 1]))
