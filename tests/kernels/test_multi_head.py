"""Attention, QAttention and MultiHeadAttention of com.microsoft."""

import numpy as np
import pytest
from onnx.helper import make_node

from pyort.base.errors import OrtError
from support.engine import assert_native, counted_plans, dynamic_model, normal, profiled, whole
from support.models import assert_same, node_model, open_reference, open_session, run_all

MICROSOFT = {"domain": "com.microsoft"}
LOWEST = float(np.finfo(np.float32).min)
SIZES = (2, 5), (3, 37), (1, 1), (0, 3), (4, 2)
MASKS = ["ends", "bounds", "sums", "keys", "shared", "sequences", "queries", "square"]


def mask_of(form, batch, length, total):
    """In every form but the shared one, the first sequence is wholly masked."""
    ends = whole(np.int32, batch, within=(1, total + 1))
    ends[:1] = 0
    if form in ("ends", "bounds", "sums"):
        more = {"ends": ends[:0], "bounds": ends // 2, "sums": whole(np.int32, 2 * batch + 2)}[form]
        return np.concatenate([ends, more])
    shapes = {"keys": (batch, total), "shared": (1, total), "sequences": (batch, 1), "queries": (batch, length, total)}
    mask = whole(np.int32, *shapes.get(form, (batch, 1, 64, 64)), within=(-1, 2))
    mask[: form != "shared"] = 0
    return mask


def eighths(*shape):
    """Their products and sums are exact, so a penalty of -10000 rounds a score the same way on every path."""
    return whole(np.int32, *shape, within=(-4, 4)).astype(np.float32) / 8


def attention_model(op_type, names, runs, weights=None, outputs=("y",), **attributes):
    """Leaves out each input that is neither fed nor a weight."""
    names = [name if name in runs[0] or name in (weights or ()) else "" for name in names.split()]
    node = make_node(op_type, names, outputs, num_heads=2, **attributes, **MICROSOFT)
    return dynamic_model([node], runs[0], outputs, weights)


def projecting_model(runs, weights, **arguments):
    return attention_model("Attention", "x w b mask past attention_bias", runs, weights, **arguments)


def multi_head_model(runs, weights=None, **arguments):
    return attention_model(
        "MultiHeadAttention", "q k v b mask attention_bias past_k past_v", runs, weights, **arguments
    )


@pytest.mark.parametrize("form", MASKS)
@pytest.mark.parametrize(("penalty", "unidirectional"), [(-10000.0, 0), (LOWEST, 0), (LOWEST, 1), (-np.inf, 1)])
def test_every_form_of_mask(form, penalty, unidirectional):
    runs = [{"x": eighths(batch, n, 10), "mask": mask_of(form, batch, n, n)} for batch, n in SIZES]
    weights = {"w": eighths(10, 96), "b": eighths(96)}
    assert_native(projecting_model(runs, weights, mask_filter_value=penalty, unidirectional=unidirectional), *runs)


@pytest.mark.parametrize("widths", [(12, 12, 12), (8, 8, 34), (32, 32, 2)])
@pytest.mark.parametrize("is_constant", [False, True])
def test_widths_and_a_bias_of_the_scores(widths, is_constant):
    weights = {"w": normal(9, sum(widths), scale=0.3)}
    runs = [
        {"x": normal(batch, n, 9), "mask": mask_of("keys", batch, n, n), "attention_bias": normal(rows, 2, n, n)}
        | ({} if is_constant else weights)
        for batch, n in SIZES
        for rows in (batch, 1)
    ]
    attributes = {"qkv_hidden_sizes": widths, "scale": 0.2, "mask_filter_value": LOWEST}
    assert_native(projecting_model(runs, weights if is_constant else {}, **attributes), *runs)


def test_plain_attention_is_two_calls_in_one_plan():
    runs = [{"x": normal(batch, n, 9)} for batch, n in ((2, 5), (3, 6), (0, 2), (4, 40))]
    model = projecting_model(runs, {"w": normal(9, 96, scale=0.3), "b": normal(96)}, unidirectional=1)
    assert len(assert_native(model, *runs)) == 2
    with counted_plans() as sites:
        session = open_session(model)
        for feeds in runs:
            run_all(session, feeds)
    assert len(sites) == 1


@pytest.mark.parametrize("form", [None, "ends", "keys", "square"])
def test_a_cache_grows_from_nothing(form):
    runs = [
        {"x": normal(2, n, 9), "past": normal(2, 2, 2, past, 6)}
        | ({"mask": mask_of(form, 2, n, past + n)} if form else {})
        for past, n in ((0, 5), (5, 1), (6, 1), (7, 20), (0, 1))
    ]
    weights, attributes = {"w": normal(9, 36, scale=0.3)}, {"unidirectional": 1, "mask_filter_value": LOWEST}
    for outputs in (["y"], ["y", "present"]):
        assert_native(projecting_model(runs, weights, outputs=outputs, **attributes), *runs)
    first = [{name: x for name, x in runs[0].items() if name != "past"}]
    assert_native(projecting_model(first, weights, outputs=["y", "present"], **attributes), *first)


@pytest.mark.parametrize(("x_type", "weight_type"), [(np.uint8, np.int8), (np.uint8, np.uint8), (np.int8, np.int8)])
@pytest.mark.parametrize("columns", [(), (36,)])
@pytest.mark.parametrize("has_options", [False, True])
def test_quantized_attention(x_type, weight_type, columns, has_options):
    weights = {"w": whole(weight_type, 10, 36), "b": normal(36), "w_scale": np.abs(normal(*columns)) / 2000 + 0.001}
    runs = [{"x": whole(x_type, batch, n, 10), "x_scale": np.array(0.005, np.float32)} for batch, n in SIZES]
    if has_options:
        weights["w_zero"] = np.asarray(whole(weight_type, *columns))
        for feeds, (batch, n) in zip(runs, SIZES):
            feeds |= {"mask": mask_of("ends", batch, n, n + 3), "past": normal(2, batch, 2, 3, 6)}
            feeds["x_zero"] = np.array(100, x_type)
    names, attributes = "x w b x_scale w_scale mask x_zero w_zero past", {"unidirectional": int(has_options)}
    model = attention_model(
        "QAttention", names, runs, weights, ["y", "present"], mask_filter_value=LOWEST, **attributes
    )
    assert_native(model, *runs)


def multi_head_feeds(layout, batch, length, total):
    if layout == "packed":
        return {"q": normal(batch, length, 2, 3, 6)}
    others = {
        "rows": {"k": normal(batch, total, 12) + 1, "v": normal(batch, total, 12) - 1},
        "heads": {"k": normal(batch, 2, total, 6), "v": normal(batch, 2, total, 6) - 1},
        "pairs": {"k": normal(batch, total, 2, 2, 6)},
    }
    return {"q": normal(batch, length, 12)} | others[layout]


@pytest.mark.parametrize("layout", ["rows", "heads", "pairs", "packed"])
@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("has_options", [False, True])
def test_every_layout_of_multi_head_attention(layout, unidirectional, has_options):
    runs = []
    for batch, length, new, past in (
        (2, 5, 7, 0),
        (3, 20, 4, 3),
        (2, 1, 6, 2),
        (1, 1, 1, 9),
        (0, 2, 2, 1),
        (2, 4, 4, 0),
    ):
        new = min(new, length) if unidirectional and length > 1 else new  # Only the definition takes more.
        runs.append(multi_head_feeds(layout, batch, length, new))
        total = past + (length if layout == "packed" else new)
        if has_options:
            runs[-1] |= {"past_k": normal(batch, 2, past, 6), "past_v": normal(batch, 2, past, 6) + 2}
            runs[-1] |= {"mask": mask_of("keys", batch, length, total), "attention_bias": normal(1, 2, length, total)}
    attributes = {"unidirectional": unidirectional, "mask_filter_value": LOWEST}
    weights = {"b": normal(36)} if has_options else {}
    assert_native(multi_head_model(runs, weights, outputs=["y", "keys", "values"], **attributes), *runs)


def test_the_products_before_it_add_the_bias():
    nodes = [make_node("MatMul", ["x", f"w{name}"], [name]) for name in "qkv"]
    nodes.append(make_node("MultiHeadAttention", [*"qkvb"], ["y"], num_heads=2, **MICROSOFT))
    weights = {"wq": normal(9, 12) / 3, "wk": normal(9, 12) / -4, "wv": normal(9, 32), "b": normal(56)}
    runs = [{"x": normal(batch, n, 9)} for batch, n in SIZES]
    assert len(assert_native(dynamic_model(nodes, runs[0], ["y"], weights), *runs)) == 4


def test_a_product_that_serves_as_query_key_and_value_runs_once():
    attention = make_node("MultiHeadAttention", [*"pppb"], ["y"], num_heads=2, **MICROSOFT)
    nodes, feeds = [make_node("MatMul", ["x", "w"], ["p"]), attention], {"x": normal(2, 5, 9)}
    calls = assert_native(dynamic_model(nodes, feeds, ["y"], {"w": normal(9, 12) / 3, "b": normal(36)}), feeds)
    assert sum("MatMul" in call for call in calls) == 1


@pytest.mark.parametrize("special", [1e30, np.inf, np.nan])
def test_a_special_value_reaches_only_the_queries_that_read_it(special):
    feeds = multi_head_feeds("rows", 2, 9, 9)
    feeds["q"][1], feeds["v"][0, 6, 2] = 0, special
    assert_native(multi_head_model([feeds], unidirectional=1), feeds)


def test_what_the_kernel_lacks_is_left_to_numpy():
    x, cache = normal(2, 1, 12), normal(2, 2, 8, 6)
    for inputs, outputs, reason in (
        ([x, x, x, None, None, None, cache, cache, np.int32([3])], 3, "fixed size"),
        ([x, x, x], 4, "doesn't give the output"),
        ([x, x[:, :0], x[:, :0]], 1, "empty"),
    ):
        model, feeds = node_model("MultiHeadAttention", inputs, outputs=outputs, num_heads=2, **MICROSOFT)
        actual, (timing,) = profiled(open_session(model), feeds)
        assert reason in timing.fallback
        assert_same(actual, run_all(open_reference(model), feeds))


@pytest.mark.parametrize(("shape", "wrong"), [((2,), (3,)), ((2, 5), (2, 4)), ((2, 5, 5), (2, 4, 5))])
def test_a_mask_that_does_not_fit_is_an_error(shape, wrong):
    feeds = multi_head_feeds("rows", 2, 5, 5) | {"mask": np.ones(shape, np.int32)}
    session = open_session(multi_head_model([feeds]))
    run_all(session, feeds)
    with pytest.raises(OrtError, match="expected a mask"):
        run_all(session, feeds | {"mask": np.ones(wrong, np.int32)})
