import numpy as np
import pytest

from pyort.base.errors import OrtError
from support.microsoft import Draw, agrees, run
from support.models import assert_same, node_model, run_model, run_on_onnxruntime

HEADS, KEY_HEADS, SIZE = 4, 2, 16
COUNTS = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS}


def step(draw, totals, length, capacity, *, packed=False, dtype=np.float32):
    """The first seven inputs, for sequences that will have `totals` tokens."""
    batch = len(totals)
    qkv = [draw.floats(batch, length, heads * SIZE, dtype=dtype) for heads in (HEADS, KEY_HEADS, KEY_HEADS)]
    past = [None if capacity is None else draw.floats(batch, KEY_HEADS, capacity, SIZE, dtype=dtype) for _ in range(2)]
    qkv = [np.concatenate(qkv, 2), None, None] if packed else qkv
    return [*qkv, *past, np.int32(totals) - 1, np.int32(max(totals))]


def angles(draw, pairs=SIZE // 2):
    turns = draw.floats(32, pairs)
    return np.cos(turns), np.sin(turns)


def agrees_where_specified(inputs, valid_rows, kept_rows, **attributes):
    model, feeds = node_model("GroupQueryAttention", inputs, outputs=3, domain="com.microsoft", **COUNTS, **attributes)
    results = [run_model(model, feeds), run_on_onnxruntime(model, feeds)]
    for y, *caches in results:
        for sequence, (valid, kept) in enumerate(zip(valid_rows, kept_rows)):
            y[sequence, valid:] = 0
            for cache in caches:
                cache[sequence, :, kept:] = 0
    assert_same(*results, 1e-4, 1e-5)


@pytest.mark.parametrize("seed", range(80))
def test_agrees_with_onnxruntime(seed):
    draw = Draw(seed)
    totals, length, capacity = draw.choice(
        ([5, 5], 5, None),  # a prompt
        ([5, 5], 5, 0),
        ([5], 5, 12),
        ([7], 3, 4),  # the rest of a prompt
        ([7], 3, 12),
        ([7, 7], 1, 6),  # a token
        ([7, 3, 5], 1, 6),
        ([7, 3, 1], 1, 12),
    )
    batch, total, rotary = len(totals), max(totals), draw.choice(0, 1)
    positions = draw.integers(0, 20, batch, length, dtype=np.int64)
    kept_scores = draw.choice(0, 0, 1, 2) if min(totals) == total else 0
    agrees(
        "GroupQueryAttention",
        *step(draw, totals, length, capacity, packed=draw.choice(False, True)),
        *(angles(draw) if rotary else (None, None)),
        draw.maybe(positions) if rotary else None,
        draw.maybe(draw.floats(draw.choice(1, batch), draw.choice(1, HEADS), length, total)),
        draw.choice(None, None, draw.floats(HEADS)),
        outputs=4 if kept_scores else 3,
        **COUNTS,
        do_rotary=rotary,
        rotary_interleaved=draw.choice(0, 1),
        local_window_size=draw.choice(-1, 1, 3),
        softcap=draw.maybe(1.5),
        scale=draw.maybe(0.4),
        smooth_softmax=draw.choice(None, 0, 1),
        qk_output=kept_scores,
    )


def test_prompts_of_unequal_lengths():
    draw = Draw()
    agrees_where_specified([*step(draw, [5, 2, 4], 5, 8), *angles(draw)], [5, 2, 4], [5, 2, 4], do_rotary=1)


def test_padded_chunks():
    draw = Draw()
    inputs = [*step(draw, [7, 2, 4], 3, 12), *angles(draw), *[None] * 7, np.int32([3, 2, 0])]
    inputs[6] = np.int32(12)
    agrees_where_specified(inputs, [3, 2, 0], [7, 2, 4], do_rotary=1)


@pytest.mark.parametrize(
    ("total", "length", "kept"), [(4, 1, 4), (6, 1, 3), (8, 1, 5), (9, 1, 3), (13, 4, 4), (7, 7, 4)]
)
def test_a_cache_of_the_size_of_the_window(total, length, kept):
    draw = Draw()
    inputs = [*step(draw, [total], length, 5), *angles(draw), None, draw.floats(1, 1, length, total)]
    agrees_where_specified(inputs, [length], [kept], do_rotary=1, local_window_size=3, sliding_window_cache=1)


def test_without_the_causal_mask():
    agrees("GroupQueryAttention", *step(Draw(), [4, 4], 4, 0), outputs=3, causal=0, **COUNTS)


def test_part_of_each_head_is_rotated():
    draw = Draw()
    qkv = [draw.floats(1, 3, 32) for _ in range(3)]
    inputs = [*qkv, None, None, np.int32([2]), np.int32(3), *angles(draw, 8)]
    agrees("GroupQueryAttention", *inputs, outputs=3, num_heads=1, kv_num_heads=1, do_rotary=1)


def test_a_layer_that_reads_the_cache_of_another():
    draw = Draw()
    inputs = step(draw, [6], 2, 6)
    inputs[1:3] = [inputs[1][:, :0]] * 2
    agrees("GroupQueryAttention", *inputs, *angles(draw), outputs=3, do_rotary=1, **COUNTS)


def test_half_precision():
    agrees("GroupQueryAttention", *step(Draw(), [6], 1, 8, dtype=np.float16), outputs=3, atol=4e-3, **COUNTS)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("kind", ["PER_TENSOR", "PER_CHANNEL"])
def test_a_quantized_cache(bits, kind):
    draw = Draw()
    inputs = step(draw, [6, 4], 1, 8)
    inputs[3:5] = [draw.octets(2, KEY_HEADS, 8, SIZE * bits // 8, dtype="u1" if bits == 4 else "i1") for _ in range(2)]
    scales = [draw.scales(*[1] if kind == "PER_TENSOR" else (1, KEY_HEADS, 1, SIZE)) * (64 / bits**2) for _ in range(2)]
    quantization = {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
    agrees_where_specified([*inputs, *[None] * 5, *scales], [1, 1], [6, 4], **quantization)


def test_stale_entries_play_no_part():
    inputs = step(Draw(), [6, 3], 1, 9)
    expected = run("GroupQueryAttention", *inputs, outputs=3, **COUNTS)
    for cache in inputs[3:5]:
        cache[0, :, 5:] = cache[1, :, 2:] = np.nan
    assert_same(run("GroupQueryAttention", *inputs, outputs=3, **COUNTS), expected, 0, 0)


def test_heads_are_normalized_before_they_are_rotated():
    draw = Draw()
    inputs, weights = [*step(draw, [3], 3, 0), *angles(draw)], [draw.floats(SIZE), draw.floats(SIZE)]
    fused = run("GroupQueryAttention", *inputs, *[None] * 5, *weights, outputs=3, do_rotary=1, **COUNTS)
    for index, weight in enumerate(weights):
        heads = inputs[index].reshape(-1, SIZE)
        inputs[index] = (heads / np.sqrt(np.mean(heads**2, 1, keepdims=True) + 1e-6) * weight).reshape(1, 3, -1)
    assert_same(fused, run("GroupQueryAttention", *inputs, outputs=3, do_rotary=1, **COUNTS), 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("index", "value", "message"),
    [
        (5, np.int32([9]), "expected seqlens_k from 0 to 5, got .9."),
        (5, np.int32([-1]), "expected seqlens_k from 0 to 5"),
        (5, np.int32([5, 5]), r"expected seqlens_k of shape \[1\]"),
        (4, None, "past_key and past_value together"),
        (1, np.zeros((1, 1, 7), np.float32), r"expected key of shape \[1, any, 32\], got \[1, 1, 7\]"),
    ],
)
def test_inputs_that_do_not_fit(index, value, message):
    inputs = step(Draw(), [6], 1, 8)
    inputs[index] = value
    with pytest.raises(OrtError, match=message):
        run("GroupQueryAttention", *inputs, outputs=3, **COUNTS)


def test_a_past_that_is_too_short():
    with pytest.raises(OrtError, match=r"asks for 5 past .* room for 3"):
        run("GroupQueryAttention", *step(Draw(), [6], 1, 3), outputs=3, **COUNTS)
