import numpy as np
import pytest

from pyort.base.errors import OrtError
from support.microsoft import Draw, agrees, run
from support.models import assert_same, node_model, run_model, run_on_onnxruntime, tensor_info


def padding_mask(draw, batch, length, total, *, with_starts):
    ends = draw.integers(2, total + 1, batch)
    forms = [None, ends, draw.integers(0, 2, batch, total), draw.integers(0, 2, batch, length, total)]
    for raw in forms[2:]:
        raw[..., 0] = 1
    return draw.choice(*forms, *[np.concatenate([ends, draw.integers(0, 1, batch)])] * with_starts)


def attention_options(draw):
    return {
        "unidirectional": draw.choice(0, 1),
        "scale": draw.maybe(0.3),
        "mask_filter_value": draw.maybe(-3.0),
    }


@pytest.mark.parametrize("seed", range(40))
def test_multi_head_attention(seed):
    draw = Draw(seed)
    batch, heads, length, past = draw.choice(1, 3), draw.choice(1, 2), draw.choice(2, 4), draw.choice(0, 3)
    options = attention_options(draw)
    keys = length if past or options["unidirectional"] else draw.choice(length, 5)
    value_size = 8 if past else draw.choice(8, 4)
    agrees(
        "MultiHeadAttention",
        draw.floats(batch, length, heads * 8),
        draw.floats(batch, keys, heads * 8),
        draw.floats(batch, keys, heads * value_size),
        draw.maybe(draw.floats(heads * (16 + value_size))),
        padding_mask(draw, batch, length, past + keys, with_starts=False),
        draw.maybe(draw.floats(draw.choice(1, batch), draw.choice(1, heads), length, past + keys)),
        *[draw.floats(batch, heads, past, 8) for _ in range(2 if past else 0)],
        outputs=3 if past else 1,
        num_heads=heads,
        **options,
    )


def test_the_scores_are_given_before_the_softmax():
    draw = Draw()
    inputs = [*(draw.floats(2, 3, 8) for _ in range(3)), None, np.int32([3, 2]), draw.floats(1, 2, 3, 5)]
    inputs += [draw.floats(2, 2, 2, 4) for _ in range(2)]
    model, feeds = node_model("MultiHeadAttention", inputs, outputs=4, domain="com.microsoft", num_heads=2)
    model.graph.output[3].CopyFrom(tensor_info("y3", np.float32))
    assert_same(run_model(model, feeds), run_on_onnxruntime(model, feeds), 1e-4, 1e-5)


def test_cross_attention_over_a_cache_takes_only_the_bias_of_the_query():
    draw = Draw()
    cache = [draw.floats(2, 2, 5, 4) for _ in range(2)]
    agrees("MultiHeadAttention", draw.floats(2, 3, 8), *cache, draw.floats(24), num_heads=2)


@pytest.mark.parametrize("beams", [1, 2])
def test_a_cache_of_fixed_size_follows_beams(beams):
    draw = Draw()
    q, k, v = (draw.floats(4, 1, 8) for _ in range(3))
    cache = [draw.floats(4, 2, 6, 4) for _ in range(2)]
    sources = draw.integers(0, beams, 4 // beams, beams, 6)
    y, *present = run(
        "MultiHeadAttention", q, k, v, *[None] * 3, *cache, np.int32([3]), sources, outputs=3, num_heads=2
    )

    inputs = q, k, v, *[None] * 3, *cache, np.int32([3]), sources
    agrees("MultiHeadAttention", *inputs, outputs=3, num_heads=2)
    rows = sources.reshape(4, 6) + np.arange(4)[:, None] // beams * beams
    past = [np.array([[part[rows[b, t], :, t] for t in range(3)] for b in range(4)]).swapaxes(1, 2) for part in cache]
    assert_same(y, run("MultiHeadAttention", q, k, v, *[None] * 3, *past, num_heads=2))
    for part, new in zip(cache, (k, v)):
        part[:, :, 3] = new.reshape(4, 2, 4)
    assert_same(present, cache)


@pytest.mark.parametrize("beams", [1, 2])
@pytest.mark.parametrize("biased", [False, True])
def test_a_step_of_decoding(beams, biased):
    draw = Draw(beams)
    (query, key, value), caches = draw.floats(3, 4, 1, 8), draw.floats(2, 4, 2, 6, 4)
    search = np.int32([3]), np.int32([beams]), draw.integers(0, beams, 4 // beams, beams, 6)
    bias, mask = draw.floats(24) if biased else None, np.tile(np.int32([0, 1, 1, 1]), (4, 1)) if biased else None
    attributes = {"num_heads": 2, "past_present_share_buffer": 1}
    inputs = query, key, value, mask, None, *caches, *search, bias
    agrees("DecoderMaskedMultiHeadAttention", *inputs, outputs=3, **attributes)
    agrees("DecoderMaskedMultiHeadAttention", query, *caches, num_heads=2, scale=0.3)
    packed = run("DecoderMaskedMultiHeadAttention", np.dstack(inputs[:3]), None, None, *inputs[3:], **attributes)
    np.testing.assert_array_equal(packed, run("DecoderMaskedMultiHeadAttention", *inputs, **attributes))


def test_packed_inputs_equal_separate_ones():
    packed = Draw().floats(2, 3, 2, 3, 4)
    q, k, v = (packed[:, :, :, index].reshape(2, 3, 8) for index in range(3))
    expected = run("MultiHeadAttention", q, k, v, num_heads=2)
    assert_same(run("MultiHeadAttention", packed, num_heads=2), expected)
    assert_same(run("MultiHeadAttention", q, packed[:, :, :, 1:], num_heads=2), expected)


@pytest.mark.parametrize("seed", range(40))
def test_attention_with_its_projection(seed):
    draw = Draw(seed)
    batch, heads, length, past = draw.choice(1, 3), draw.choice(1, 2), draw.choice(2, 4), draw.choice(0, 3)
    sizes = None if past else draw.maybe([heads * 4, heads * 4, heads * 6])
    width = sum(sizes or [heads * 12])
    agrees(
        "Attention",
        draw.floats(batch, length, 5),
        draw.floats(5, width),
        draw.floats(width),
        padding_mask(draw, batch, length, past + length, with_starts=True),
        draw.floats(2, batch, heads, past, 4) if past else None,
        None if past else draw.maybe(draw.floats(draw.choice(1, batch), heads, length, length)),
        outputs=1 if sizes else 2,
        num_heads=heads,
        qkv_hidden_sizes=sizes,
        **attention_options(draw),
    )


def test_left_padding():
    draw = Draw()
    agrees("Attention", draw.floats(2, 5, 4), draw.floats(4, 12), draw.floats(12), np.int32([5, 4, 2, 1]), num_heads=2)


@pytest.mark.parametrize("seed", range(24))
def test_rotary_embedding(seed):
    draw = Draw(seed)
    turned = draw.choice(0, 4, 8)
    agrees(
        "RotaryEmbedding",
        draw.choice(draw.floats(2, 3, 16), draw.floats(2, 2, 3, 8)),
        draw.choice(np.int64([2]), draw.integers(0, 9, 2, 3, dtype=np.int64)),
        *[draw.floats(9, (turned or 8) // 2) for _ in range(2)],
        interleaved=draw.choice(0, 1),
        rotary_embedding_dim=turned,
        num_heads=2 if turned else draw.maybe(2),
        is_packed_batching=draw.maybe(1),
        scale=draw.maybe(0.5),
    )


@pytest.mark.parametrize("seed", range(8))
def test_multimodal_rotary_embedding(seed):
    draw = Draw(seed)
    size = draw.choice(16, 20)
    agrees(
        "MRotaryEmbedding",
        draw.choice(draw.floats(2, 3, 2 * size), draw.floats(2, 2, 3, size)),
        draw.integers(0, 9, 3, 2, 3, dtype=np.int64),
        *[draw.floats(9, 8) for _ in range(2)],
        mrope_section=[5, 2, 1],
        num_heads=2,
        mrope_layout=seed % 2,
        rotary_embedding_dim=16 if size > 16 else None,
        interleaved=draw.choice(0, 1),
        scale=draw.maybe(0.5),
    )


def test_errors_say_what_was_expected():
    x, table = Draw().floats(2, 3, 8), Draw().floats(4, 2)
    with pytest.raises(OrtError, match="8, doesn't divide into 3 heads"):
        run("MultiHeadAttention", x, x, x, num_heads=3)
    with pytest.raises(OrtError, match=r"expected a mask of shape \[2\].*got \[2, 7\]"):
        run("MultiHeadAttention", x, x, x, None, np.ones((2, 7), np.int32), num_heads=2)
    with pytest.raises(OrtError, match="expected position_ids from 0 to 3, got values from 2 to 4"):
        run("RotaryEmbedding", x, np.int64([2]), table, table)
