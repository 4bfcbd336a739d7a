import numpy as np
import pytest
from onnx.helper import make_node

from pyort.base.errors import OrtError
from pyort.memory.values import Tensor
from support.engine import assert_native, assert_native_node, dynamic_model, normal, whole
from support.models import assert_same, node_model, open_reference, open_session, run_all, run_model

MICROSOFT = {"domain": "com.microsoft"}


@pytest.mark.parametrize("op_type", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_a_skip_joins_the_product_before_it(op_type):
    nodes = [
        make_node("MatMul", ["x", "w"], ["p"]),
        make_node(op_type, ["p", "x", "g", "g"], ["y", "", "", "sum"], **MICROSOFT),
    ]
    feeds = {"x": normal(2, 5, 40)}
    calls = assert_native(dynamic_model(nodes, feeds, ["y", "sum"], {"w": normal(40, 40), "g": normal(40)}), feeds)
    assert len(calls) == 2


def attention_feeds(length, capacity, totals, depth, is_packed):
    feeds = {"q": normal(2, length, (8 if is_packed else 4) * depth)}
    if not is_packed:
        feeds |= {"k": normal(2, length, 2 * depth), "v": normal(2, length, 2 * depth) + 1}
    caches = {"past_k": normal(2, 2, capacity, depth), "past_v": normal(2, 2, capacity, depth) - 1}
    return feeds | caches | {"last": np.int32(totals) - 1, "total": np.array(max(totals), np.int32)}


def attention_model(feeds, depth, **attributes):
    names = [name if name in feeds else "" for name in ("q", "k", "v", "past_k", "past_v", "last", "total")]
    outputs, angles = ["y", "present_k", "present_v"], normal(400, depth // 4).astype(feeds["q"].dtype)
    node = make_node(
        "GroupQueryAttention", [*names, "cos", "sin"], outputs, num_heads=4, kv_num_heads=2, **attributes, **MICROSOFT
    )
    return dynamic_model([node], feeds, outputs, {"cos": np.cos(angles), "sin": np.sin(angles)})


@pytest.mark.parametrize(
    ("depth", "is_packed", "attributes"),
    [
        (64, True, {"do_rotary": 1}),
        (24, False, {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.3}),
        (16, True, {"local_window_size": 5}),
        (16, False, {"local_window_size": 150}),
    ],
)
def test_group_query_attention_through_a_generation(depth, is_packed, attributes):
    steps = [(20, 0, [20, 13]), (1, 20, [21, 14]), (1, 300, [290, 3]), (70, 300, [270, 40]), (3, 9, [12, 2])]
    runs = [attention_feeds(*step, depth, is_packed) for step in steps]
    assert_native(attention_model(runs[0], depth, **attributes), *runs)


def test_a_cache_that_is_its_own_past_is_extended_in_place():
    feeds = attention_feeds(1, 30, [21, 14], 16, True)
    model = attention_model(feeds, 16, do_rotary=1)
    y, keys, _ = run_all(open_reference(model), feeds)
    keys[0, :, 21:], keys[1, :, 14:] = feeds["past_k"][0, :, 21:], feeds["past_k"][1, :, 14:]
    session, values = open_session(model), {name: Tensor.from_array(array) for name, array in feeds.items()}
    names, supplied = ["y", "present_k", "present_v"], [None, values["past_k"], values["past_v"]]
    assert_same(session.run_values(values, names, None, supplied)[0].data(), y, atol=1e-5)
    assert_same(feeds["past_k"], keys)
    feeds["last"][0] = 31
    with pytest.raises(OrtError, match="seqlens_k"):
        session.run_values(values, names, None, supplied)


def in_float16(feeds):
    return {name: x.astype(np.float16) if x.dtype == np.float32 else x for name, x in feeds.items()}


@pytest.mark.parametrize("depth", [64, 20])
def test_a_cache_of_float16_is_not_converted_whole(depth):
    steps = [(20, 0, [20, 13]), (1, 300, [290, 3]), (70, 300, [270, 40])]
    runs = [in_float16(attention_feeds(*step, depth, True)) for step in steps]
    calls = assert_native(attention_model(runs[0], depth, do_rotary=1), *runs, rtol=2**-10)
    assert calls.count("Cast") == 2  # Those are the query's and the result's.


def test_a_cache_of_float16_is_extended_in_place():
    feeds = in_float16(attention_feeds(1, 30, [21, 14], 16, True))
    model, before = attention_model(feeds, 16), feeds["past_v"].copy()
    session, values = open_session(model), {name: Tensor.from_array(array) for name, array in feeds.items()}
    session.run_values(values, ["y", "present_k", "present_v"], None, [None, values["past_k"], values["past_v"]])
    before[[0, 1], :, [20, 13]] = feeds["q"][:, 0, -32:].reshape(2, 2, 16)
    np.testing.assert_array_equal(feeds["past_v"], before)


@pytest.mark.parametrize("is_causal", [0, 1])
def test_the_standard_attention_with_fewer_key_heads(is_causal):
    hidden, heads = normal(9, 21) > -0.5, {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": is_causal, "opset": 23}
    hidden[3] = False
    assert_native_node("Attention", normal(2, 9, 40), normal(2, 21, 20), normal(2, 21, 12), hidden, **heads)
    assert_native_node(
        "Attention", normal(2, 4, 9, 10), normal(2, 2, 21, 10), normal(2, 2, 21, 6), is_causal=is_causal, opset=23
    )


@pytest.mark.parametrize(("weight_bytes", "scale_count"), [(60, 4), (64, 3)])
def test_packed_weights_of_the_wrong_size_are_named_even_if_the_input_has_no_shape(weight_bytes, scale_count):
    inputs = [normal(1, 32), whole(np.uint8, weight_bytes), normal(scale_count)]
    model, feeds = node_model("MatMulNBits", inputs, domain="com.microsoft", constant=(1, 2), K=32, N=4, block_size=32)
    model.graph.input[0].type.tensor_type.ClearField("shape")
    with pytest.raises(OrtError, match="MatMulNBits"):
        run_model(model, feeds)


@pytest.mark.parametrize(
    "attributes",
    [
        {"softcap": 2.0, "is_causal": 1},
        {"left_window_size": 3},
        {"right_window_size": 2},
        {"left_window_size": 0, "right_window_size": 140},
        {"left_window_size": 4, "is_causal": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("length", [1, 19])
def test_the_standard_attention_with_caches_windows_and_caps(length, attributes):
    new = normal(3, 4, length, 16), normal(3, 2, length, 16), normal(3, 2, length, 16) + 1
    past, settings = (normal(3, 2, 150, 16), normal(3, 2, 150, 16) - 1), attributes | {"opset": 29}
    assert_native_node("Attention", *new, normal(1, 150 + length), *past, outputs=3, **settings)
    assert_native_node("Attention", *new, normal(length, 140) > -1, *past, **settings)
    assert_native_node("Attention", new[0], *past, None, None, None, np.int64([150, 0, 7]), **settings)


@pytest.mark.parametrize("attributes", [{"softcap": 1.5}, {"smooth_softmax": 1}, {"causal": 0}], ids=str)
@pytest.mark.parametrize("step", [(20, 0, [20, 13]), (1, 300, [290, 3])], ids=["prompt", "token"])
def test_group_query_attention_with_sinks_biases_and_norms(step, attributes):
    inputs = [*attention_feeds(*step, 16, False).values(), None, None, None]
    settings = attributes | MICROSOFT | {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
    assert_native_node("GroupQueryAttention", *inputs, normal(1, 4, 25, 300), **settings)
    sinks, weights = np.float32([0, 30, -np.inf, 2]), (normal(16), normal(16) + 1)
    assert_native_node("GroupQueryAttention", *inputs, None, sinks, None, None, *weights, **settings)


def test_a_decoder_step_with_packed_or_cached_operands():
    settings, cache = MICROSOFT | {"num_heads": 2}, normal(3, 2, 9, 16)
    assert_native_node("DecoderMaskedMultiHeadAttention", normal(3, 1, 32), cache, cache + 1, **settings)
    inputs = normal(3, 1, 96), None, None, None, None, cache, cache + 1, None, None, None, normal(96)
    assert_native_node("DecoderMaskedMultiHeadAttention", *inputs, outputs=3, **settings)


@pytest.mark.parametrize("layout", [0, 1])
def test_three_positions_for_each_token(layout):
    inputs = [normal(2, 5, 48), whole(np.int64, 3, 2, 5, within=(0, 29)), normal(30, 12), normal(30, 12) + 1]
    settings = MICROSOFT | {"mrope_section": [6, 4, 2], "mrope_layout": layout, "num_heads": 2, "scale": 0.5}
    assert_native_node("MRotaryEmbedding", *inputs, **settings)
    inputs[1][2, 1, 0] = -1
    with pytest.raises(OrtError, match="position_ids"):
        run_model(*node_model("MRotaryEmbedding", inputs, **settings))
