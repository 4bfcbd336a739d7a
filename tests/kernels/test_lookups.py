"""Tests the operators that read or write at indices."""

from itertools import product

import numpy as np
import pytest
from onnx.helper import make_node

import pyort
from pyort.base.errors import OrtError
from pyort.plan.ir.instructions import Call
from support.engine import assert_native, assert_native_node, dynamic_model, int64, normal, whole
from support.models import make_model, node_model, open_session, run_all, run_node

SIZES = [np.bool_, np.int16, np.float32, np.float64]
EXACT = {"rtol": 0, "atol": 0}


def numbers(dtype, *shape):
    return normal(*shape) > 0 if dtype is np.bool_ else whole(np.int8, *shape, within=(-3, 3)).astype(dtype)


def places(length, *shape, dtype=np.int64):
    return whole(dtype, *shape, within=(-length, length - 1))


def assert_native_for_all(op_type, cases, *, opset=21, tolerances=EXACT, **attributes):
    """One model whose sizes are all free takes each list of inputs in turn."""
    runs = [{f"x{index}": x for index, x in enumerate(inputs)} for inputs in cases]
    node = make_node(op_type, list(runs[0]), ["y"], **attributes)
    assert_native(dynamic_model([node], runs[0], ["y"], opset=opset), *runs, **tolerances)


@pytest.mark.parametrize("dtype", SIZES)
def test_slices_of_every_width(dtype):
    widths = [2, 1, 3, 5, 9, 17, 33, 70, 300, 20000]
    assert_native_for_all("Gather", [(numbers(dtype, 4, width), places(4, 21, dtype=np.int32)) for width in widths])


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_gathering_along_each_axis(axis):
    shapes = [((9, 9, 9), (700, 2)), ((600, 9, 10), (1, 3)), ((9, 9, 9), (0, 2))]
    assert_native_for_all("Gather", [(normal(*x), places(9, *indices)) for x, indices in shapes], axis=axis)
    shapes = [((9, 9, 1100), (5, 9, 1100)), ((700, 9, 9), (700, 9, 2)), ((9, 9, 9), (0, 9, 9))]
    cases = [(normal(*x), places(9, *indices)) for x, indices in shapes]
    assert_native_for_all("GatherElements", cases + [(x, indices % 9) for x, indices in cases], axis=axis)


@pytest.mark.parametrize(("batch_dims", "depth"), [(0, 0), (0, 1), (0, 4), (1, 2), (2, 1)])
def test_tuples(batch_dims, depth):
    x, indices = normal(5, 6, 7, 8), places(5, 5, 6, 30 if depth else 1, depth)
    assert_native_node("GatherND", x, indices, batch_dims=batch_dims, **EXACT)
    if not batch_dims:
        for reduction in ("none", "max"):
            updates = normal(*indices.shape[:-1], *x.shape[depth:])
            assert_native_node("ScatterND", x, indices, updates, reduction=reduction, **EXACT)


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "min", "max", "mean"])
def test_every_reduction_of_every_type_with_duplicate_indices(reduction):
    nodes, feeds = [], {"rows": places(9, 14, 1), "elements": places(9, 14, 37, dtype=np.int32)}
    types = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.float32]
    for number, dtype in enumerate(types + [np.bool_, np.int64, np.uint64, np.float64] * (reduction != "mean")):
        feeds |= {f"x{number}": numbers(dtype, 9, 37), f"u{number}": numbers(dtype, 14, 37)}
        for op_type, indices in (("ScatterND", "rows"), ("ScatterElements", "elements")):
            inputs = [f"x{number}", indices, f"u{number}"]
            nodes.append(make_node(op_type, inputs, [f"y{len(nodes)}"], reduction=reduction))
    assert_native(make_model(nodes, feeds, [node.output[0] for node in nodes]), feeds, **EXACT)


@pytest.mark.parametrize("reduction", ["min", "max"])
def test_a_nan_wins_from_either_side(reduction):
    x, updates = normal(5, 19), normal(12, 19)
    x[1, ::2] = updates[3, ::3] = np.nan
    assert_native_node("ScatterND", x, places(5, 12, 1), updates, reduction=reduction, **EXACT)


@pytest.mark.parametrize("reduction", ["none", "add"])
def test_updates_keep_their_order_however_threads_divide_them(reduction):
    rows = [((50, 40), (1500, 1)), ((2, 4000), (15, 1)), ((50, 40), (0, 1))]
    cases = [(numbers(np.float32, *x), places(x[0], *at), numbers(np.float32, at[0], x[1])) for x, at in rows]
    assert_native_for_all("ScatterND", cases, reduction=reduction)
    shapes = [(70, 600), (4000, 5), (20000, 1)]
    cases = [(numbers(np.float32, 9, x[1]), places(9, *x), numbers(np.float32, *x)) for x in shapes]
    assert_native_for_all("ScatterElements", cases, reduction=reduction)
    cases = [[x.T.copy() for x in inputs] for inputs in cases]
    assert_native_for_all("ScatterElements", cases, reduction=reduction, axis=1)


@pytest.mark.parametrize("order", [(1, 0, 2), (2, 1, 0)])
def test_operands_in_other_layouts(order):
    feeds = {"x": normal(6, 6, 6), "i": places(6, 6, 6, 6), "u": normal(6, 6, 6, scale=2), "t": places(6, 2, 600, 3)}
    feeds["v"] = normal(600, 3)
    nodes = [make_node("Transpose", [name], [name.upper()], perm=order) for name in "xiu"]
    nodes += [make_node("Transpose", ["t"], ["T"], perm=(2, 1, 0)), make_node("Transpose", ["v"], ["V"])]
    nodes += [make_node("Unsqueeze", ["V", "last"], ["column"]), make_node("Expand", ["column", "row"], ["W"])]
    uses = [("GatherElements", pair) for pair in product("xX", "iI")] + [("Gather", "XI"), ("GatherND", "XT")]
    uses += [("ScatterElements", three) for three in product("xX", "iI", "uU")] + [("ScatterND", "XTW")]
    nodes += [make_node(op_type, list(inputs), [f"y{number}"]) for number, (op_type, inputs) in enumerate(uses)]
    outputs = [f"y{number}" for number in range(len(uses))]
    assert_native(make_model(nodes, feeds, outputs, {"last": int64(2), "row": int64(6)}), feeds, **EXACT)


def test_expanded_indices_are_never_stored():
    nodes = [
        make_node("Shape", ["u"], ["shape"]),
        make_node("Expand", ["i", "shape"], ["spread"]),
        make_node("ScatterElements", ["x", "spread", "u"], ["sums"], reduction="add"),
        make_node("GatherElements", ["sums", "spread"], ["y"]),
    ]
    feeds = {"x": numbers(np.float32, 9, 20), "i": places(9, 50, 1), "u": numbers(np.float32, 50, 20)}
    calls = assert_native(dynamic_model(nodes, feeds, ["y"]), feeds, **EXACT)
    assert calls == ["ScatterElements (copy)", "ScatterElements", "GatherElements"]


@pytest.mark.parametrize(
    ("outputs", "last_updates", "copies"), [(["c"], "u", 1), (["a", "c"], "u", 2), (["c"], "b", 2)]
)
def test_a_chain_of_scatters_copies_only_what_is_read_again(outputs, last_updates, copies):
    steps = [("x", "u", "a"), ("a", "u", "b"), ("b", last_updates, "c")]
    nodes = [make_node("ScatterND", [old, "i", updates], [new], reduction="add") for old, updates, new in steps]
    feeds = {"x": numbers(np.float32, 6, 5), "i": places(6, 6, 1), "u": normal(6, 5).round()}
    assert assert_native(make_model(nodes, feeds, outputs), feeds, **EXACT).count("ScatterND (copy)") == copies


def test_embeddings_are_gathered_into_their_places():
    nodes = [make_node("Gather", ["table", name], [name.upper()]) for name in "ab"]
    nodes.append(make_node("Concat", ["A", "B"], ["y"], axis=1))
    feeds = {"a": places(30, 7), "b": places(20, 7)}
    assert assert_native(dynamic_model(nodes, feeds, ["y"], {"table": normal(30, 16)}), feeds) == ["Gather"] * 2


@pytest.mark.parametrize("index", [5, -6, 2**40, -(2**63)])
def test_an_index_out_of_bounds_is_an_error_that_names_it(index):
    x, column, grid = normal(5, 3), int64(0, index).reshape(2, 1), int64(0, 0, 0, 0, index, 0).reshape(2, 3)
    cases = [("Gather", column), ("GatherND", column), ("GatherElements", grid)]
    for op_type, *inputs in [*cases, ("ScatterND", column, x[:2]), ("ScatterElements", grid, x[:2])]:
        with pytest.raises(OrtError, match=str(index)):
            run_node(op_type, x, *inputs)


@pytest.mark.parametrize(("op_type", "empty"), [("ScatterND", (0, 3)), ("Gather", (2, 0)), ("GatherND", (2, 0))])
def test_indices_are_checked_when_the_result_has_become_empty(op_type, empty):
    feeds = {"x": normal(5, 3), "i": int64(4).reshape(1, 1)} | ({"u": normal(1, 3)} if op_type == "ScatterND" else {})
    session = open_session(dynamic_model([make_node(op_type, list(feeds), ["y"])], feeds, ["y"]))
    run_all(session, feeds)
    with pytest.raises(OrtError, match="out of bounds"):
        run_all(session, feeds | {"x": normal(*empty)})


@pytest.mark.parametrize("time_axis", [0, 1])
def test_reversed_sequences(time_axis):
    axes = {"time_axis": time_axis, "batch_axis": 1 - time_axis}
    assert_native_for_all("ReverseSequence", [(normal(4, 4, n), int64(0, 4, 1, 3)) for n in (9, 1)], **axes)
    for length in (-1, 5):
        with pytest.raises(OrtError, match="sequence lengths"):
            run_node("ReverseSequence", normal(4, 4), int64(0, length, 1, 3), **axes)


@pytest.mark.parametrize(("mode", "starts"), [("linear", (0, 6)), ("circular", (-2, 17)), ("linear", None)])
def test_updating_a_cache(mode, starts):
    given = [int64(*starts)] if starts else []
    cases = [(normal(2, 3, 9, 8).astype(np.float16), normal(2, 3, n, 8).astype(np.float16), *given) for n in (3, 1)]
    assert_native_for_all("TensorScatter", cases, mode=mode, opset=24)


def test_a_bound_cache_is_updated_in_place_and_only_by_valid_positions():
    cache, update, starts = normal(2, 9, 8), normal(2, 3, 8), int64(1, 4)
    model, feeds = node_model("TensorScatter", [cache, update, starts], opset=24)
    expected = run_all(open_session(model), feeds)[0]
    session, value = pyort.InferenceSession(model.SerializeToString()), pyort.OrtValue.ortvalue_from_numpy(cache)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x0", value)
    binding.bind_ortvalue_output("y0", value)
    binding.bind_cpu_input("x1", update)
    binding.bind_cpu_input("x2", starts)
    session.run_with_iobinding(binding)
    for wrong in (-1, 7):
        binding.bind_cpu_input("x2", int64(5, wrong))
        with pytest.raises(Exception, match="write indices"):
            session.run_with_iobinding(binding)
    np.testing.assert_array_equal(value.numpy(), expected)
    (plan, *_) = session._session.program.plans()
    assert "scatter" in [step.kernel for step in plan.body if type(step) is Call]


@pytest.mark.parametrize("size", [1, 2, 3])
def test_blocking_repeated_ngrams(size):
    scores = normal(3, 6)
    scores[:, 1] = np.nan
    cases = [(whole(np.int64, 3, length, within=(0, 3)), scores) for length in (30, 2, 3, 0)]
    assert_native_for_all("NGramRepeatBlock", cases, domain="com.microsoft", ngram_size=size)
    with pytest.raises(OrtError, match="expected tokens"):
        run_node("NGramRepeatBlock", np.full((3, 5), -1), scores, domain="com.microsoft", ngram_size=size)
