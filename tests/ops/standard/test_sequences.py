import numpy as np
import pytest

from pyort.base.errors import OrtError
from support.models import assert_agrees_with_onnxruntime, assert_same
from support.text_models import agrees, run

X = np.arange(10, dtype=np.float32).reshape(2, 5)
ITEMS = [X, X[:1], X * 2]


@pytest.mark.parametrize("position", range(-3, 3))
def test_positions_count_from_either_end_and_leave_the_input_alone(position):
    text = """g (seq(float[N, 5]) s, int64 p) => (item, longer, shorter, appended, popped, length) {
        item = SequenceAt(s, p)
        negated = Neg(item)
        longer = SequenceInsert(s, negated, p)
        shorter = SequenceErase(s, p)
        appended = SequenceInsert(s, negated)
        popped = SequenceErase(s)
        length = SequenceLength(s)
    }"""
    agrees(text, s=ITEMS, p=np.array(position))


@pytest.mark.parametrize(
    ("node", "position"), [("SequenceAt(s, p)", 3), ("SequenceErase(s, p)", -4), ("SequenceInsert(s, x, p)", 4)]
)
def test_a_position_outside_the_sequence(node, position):
    with pytest.raises(OrtError, match=f"position {position} is outside a sequence of length 3"):
        run(
            f"g (seq(float[N, 5]) s, int64 p, float[2, 5] x) => (y) {{ y = {node} }}",
            s=ITEMS,
            p=np.array(position),
            x=X,
        )


def test_a_sequence_has_one_type():
    with pytest.raises(OrtError, match="one type, got float and int64"):
        run("g (float[2, 5] x) => (y) { size = Shape(x)  y = SequenceConstruct(x, size) }", x=X)


@pytest.mark.parametrize("split", [None, np.array(2), np.array([1, 0, 4])])
@pytest.mark.parametrize("keepdims", [0, 1])
def test_split_to_sequence(split, keepdims):
    if keepdims or split is None:
        assert_agrees_with_onnxruntime("SplitToSequence", X, split, axis=-1, keepdims=keepdims)
    assert_agrees_with_onnxruntime("SplitToSequence", X.T.astype(str).astype(object), split)


@pytest.mark.parametrize(("axis", "new_axis"), [(0, 0), (-1, 0), (0, 1), (2, 1), (-1, 1)])
def test_concat_from_sequence(axis, new_axis):
    text = f"g (seq(float[2, 5]) s) => (y) {{ y = ConcatFromSequence<axis = {axis}, new_axis = {new_axis}>(s) }}"
    agrees(text, s=[X, -X, X + 1])


@pytest.mark.parametrize("count", [0, 3])
def test_a_loop_builds_a_sequence(count):
    text = """g (int64 n) => (seq(int64) y) {
        empty = SequenceEmpty<dtype = 7>()
        y = Loop(n, "", empty) <body = b (int64 i, bool going, seq(int64) s) => (bool on, seq(int64) t) {
            on = Identity(going)
            t = SequenceInsert(s, i)
        }>
    }"""
    agrees(text, n=np.array(count))


@pytest.mark.parametrize("items", [ITEMS, []])
def test_sequence_map_with_tensors_sequences_and_outer_values(items):
    text = """g (seq(float[N, 5]) s, float[5] row, float[1] outer) => (y, z) {
        y, z = SequenceMap(s, row, s) <body = b (float[N, 5] a, float[5] r, float[N, 5] c) => (sum, product) {
            sum = Sum(a, r, outer)
            product = Mul(a, c)
        }>
    }"""
    results = run(text, s=items, row=X[1], outer=np.ones(1, np.float32))
    assert_same(results, [[item + X[1] + 1 for item in items], [item * item for item in items]])


@pytest.mark.parametrize("opset", [16, 18])
@pytest.mark.parametrize("value", [X, None])
def test_an_optional_input_with_a_fallback(opset, value):
    text = """g (optional(float[2, 5]) o, float[2, 5] fallback) => (has, y) {
        has = OptionalHasElement(o)
        y = If(has) <
            then_branch = t () => (float[2, 5] a) { a = OptionalGetElement(o) },
            else_branch = e () => (float[2, 5] a) { a = Identity(fallback) }>
    }"""
    agrees(text, opset, o=value, fallback=-X)


@pytest.mark.parametrize("condition", [True, False])
def test_an_optional_sequence_as_an_output(condition):
    text = """g (bool c, seq(float[N, 5]) s) => (optional(seq(float[N, 5])) y) {
        y = If(c) <
            then_branch = t () => (optional(seq(float[N, 5])) a) { a = Optional(s) },
            else_branch = e () => (optional(seq(float[N, 5])) a) {
                a = Optional<type: type_proto = seq(float[N, 5])>()
            }>
    }"""
    agrees(text, c=np.array(condition), s=ITEMS)


def test_an_empty_optional_has_nothing_to_get():
    with pytest.raises(OrtError, match="got an empty one"):
        run("g (optional(float[2]) o) => (y) { y = OptionalGetElement(o) }", o=None)
