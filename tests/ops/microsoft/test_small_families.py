"""The operators that single families of models use, against ONNX Runtime over their attributes and optional inputs."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import helper

from pyort.base.errors import OrtError
from pyort.ops.standard.gguf_blocks import FORMATS
from support.microsoft import Draw, agrees, run
from support.models import assert_same, make_model, node_model, run_model, run_on_onnxruntime

SEEDS = pytest.mark.parametrize("seed", range(6))


@SEEDS
def test_hyper_connections(seed):
    draw = Draw(seed)
    leading, branches = draw.choice((), (2,), (2, 3)), draw.choice(0, 4)
    streams = draw.floats(*leading, *((20,) if branches else (4, 5)))
    gates = draw.floats(*leading, *draw.choice((4,), (4, 1), (4, 5)))
    scale = draw.maybe(draw.floats(*draw.choice((5,), (20,), (4, 5))))
    agrees("BranchwiseRMSNorm", streams, scale, num_branches=branches, epsilon=0.1)
    flat = draw.floats(*leading, 20) if branches else gates
    agrees("HyperConnectionPreMix", streams, draw.choice(gates, flat), num_branches=branches, reduction_scale=0.5)
    mixer = draw.maybe(draw.floats(*leading, 4, 4))
    agrees("HyperConnectionPostMix", streams, draw.floats(*leading, 5), gates, mixer, num_branches=branches)


@SEEDS
def test_routing_by_groups(seed):
    draw = Draw(seed)
    logits, groups = np.round(draw.floats(2, 3, 12) * draw.choice(1, 2)), draw.choice(1, 3, 4)
    settings = {"n_group": groups, "topk_group": draw.choice(1, groups), "group_topk": draw.choice(1, 2, 9)}
    agrees("MoEGroupRouter", logits, draw.floats(12) * draw.choice(0, 1), top_k=draw.choice(1, 3), **settings)


@pytest.mark.parametrize("projects", [False, True])
def test_the_routers_full_scores(projects):
    draw = Draw()
    feeds = {"x": draw.floats(3, 256 if projects else 6), "bias": draw.floats(6)}
    feeds |= {"weight": draw.floats(6, 256) / 16} if projects else {}
    node = helper.make_node("MoEGroupRouter", list(feeds), ["", "scores", "weights"], domain="com.microsoft", top_k=2)
    model = make_model([node], feeds, ["scores", "weights"])
    assert_same(run_model(model, feeds), run_on_onnxruntime(model, feeds))


@pytest.mark.parametrize("outputs", [1, 2])
def test_the_engram_gate(outputs):
    draw = Draw()
    key, query, scales = draw.floats(2, 3, 4, 5), draw.floats(2, 3, 4, 5), draw.floats(3, 4, 5)
    key[0, 0] = 0
    agrees("EngramGate", key, query, draw.floats(2, 3, 5), *scales[: outputs + 1], outputs=outputs)


def hashing(draw, batch):
    """The type, the multipliers and sizes, the history with the offsets and the end token, and the attributes."""
    dtype, size = draw.choice(np.int32, np.int64), draw.choice(2, 4)
    limits = np.iinfo(dtype)
    tables = draw.integers(limits.min, limits.max, 5, dtype=dtype), draw.integers(1, 99, 2 * size - 2, dtype=dtype)
    others = (
        draw.integers(0, 5, batch, size - 1, dtype=dtype),
        draw.integers(0, 99, 2 * size - 2, dtype=dtype),
        dtype(2),
    )
    attributes = {"max_ngram_size": size, "n_head_per_ngram": 2, "pad_id": 7, "reset_on_eos": draw.choice(0, 1)}
    return dtype, tables, [*map(draw.maybe, others)], attributes


@SEEDS
def test_hashing_ngrams(seed):
    draw = Draw(seed)
    (dtype, tables, others, attributes), length = hashing(draw, 2), draw.choice(1, 9)
    ids, segments = draw.integers(0, 5, 2, length, dtype=dtype), draw.maybe(draw.integers(0, 5, 2, length) // 4)
    agrees("NGramHashMapping", ids, *tables, *others, segments, outputs=2, **attributes)


@SEEDS
def test_hashing_packed_ngrams(seed):
    draw = Draw(seed)
    dtype, tables, others, attributes = hashing(draw, 3)
    segments, capacity = draw.integers(0, 5, 12) // 4, draw.choice(0, 3)
    earlier = draw.maybe(draw.integers(0, 2, 3, attributes["max_ngram_size"] - 1))
    inputs = [draw.integers(0, 5, 12, dtype=dtype), *tables, np.int32([0, 1, 8, 12]), *others, segments, earlier]
    inputs += [np.int32([5, 2, -1])] * bool(capacity)
    outputs = 4 if capacity else 3
    agrees("VarlenNGramHashMapping", *inputs, outputs=outputs, state_update_capacity=capacity, **attributes)


@SEEDS
def test_packed_causal_convolution(seed):
    draw = Draw(seed)
    taps, dilation, capacity = draw.choice(1, 2, 4), draw.choice(1, 2), draw.choice(0, 3)
    inputs = [draw.floats(12, 5), draw.floats(5, 1, taps), np.int32([0, 1, 8, 12]), draw.maybe(draw.floats(5))]
    inputs += [draw.floats(3, 5, (taps - 1) * dilation), *[np.int32([5, 2, -1])] * bool(capacity)]
    settings = {"dilation": dilation, "activation": draw.choice("none", "silu"), "state_update_capacity": capacity}
    agrees("VarlenCausalConvWithState", *inputs, outputs=3 if capacity else 2, **settings)


@SEEDS
def test_the_lstm_with_attention(seed):
    draw = Draw(seed)
    direction, attended = draw.choice("forward", "reverse", "bidirectional"), draw.choice(None, 7)
    sides = 2 if direction == "bidirectional" else 1
    weights = draw.floats(sides, 12, 4 + (attended or 6)) / 2, draw.floats(sides, 12, 3) / 2
    optional = draw.floats(sides, 24), np.int32([5, 2]), *draw.floats(2, sides, 2, 3), draw.floats(sides, 9)
    attention = draw.floats(sides, 3, 8), draw.floats(sides, 6, 8), draw.floats(sides, 8), draw.floats(2, 4, 6)
    inputs = draw.floats(5, 2, 4), *weights, *map(draw.maybe, optional), *attention, draw.maybe(np.int32([1, 3]))
    layer = attended and draw.floats(sides, 9, attended) / 2
    settings = {"direction": direction, "input_forget": draw.choice(0, 1), "clip": draw.choice(9.0, 0.8)}
    agrees("AttnLSTM", *inputs, layer, outputs=3, hidden_size=3, atol=1e-4, **settings)


@SEEDS
def test_pooling_with_a_mask(seed):
    draw = Draw(seed)
    rank = draw.choice(1, 2, 3)
    x, mask = draw.floats(2, 3, *[5] * rank), draw.integers(0, 4, *draw.choice((1, 1), (2, 1), (2, 3)), *[5] * rank)
    window = {"kernel_shape": [3] * rank, "strides": [draw.choice(1, 2)] * rank, "pads": [draw.choice(0, 1)] * 2 * rank}
    agrees("MaxpoolWithMask", x, mask, **window)


def test_words_and_the_sample():
    draw = Draw()
    words = np.int32([[1, 2, 3, 4, 5], [3, 0, 0, 0, 0], [2, 5, 1, 1, 0], [4, 0, 2, 0, 0]])
    inputs = draw.floats(4, 1, 3, 2), draw.floats(4), draw.floats(6, 2)
    agrees("WordConvEmbedding", words, *inputs, embedding_size=4, conv_window_size=3)
    assert not run("WordConvEmbedding", np.int32([[0, 1, 2]]), *inputs).any()
    with pytest.raises(OrtError, match="characters"):
        run("WordConvEmbedding", words + 1, *inputs)
    agrees("SampleOp", draw.floats(2, 3))


@SEEDS
def test_bifurcation(seed):
    draw = Draw(seed)
    source, start = draw.integers(0, draw.choice(3, 9), 12, dtype=np.int64), draw.choice(0, 4, 12)
    predicted = np.append(source[start:], 1) + (draw.integers(0, 5, 13 - start) == 0)
    sizes = {"min_ngram_size": draw.choice(1, 2), "max_ngram_size": draw.choice(2, 5)}
    agrees("BifurcationDetector", source, source[2:5], np.array([start]), draw.maybe(predicted), outputs=2, **sizes)


@pytest.mark.parametrize(
    ("number", "name"),
    [
        *(
            {2: "q4_0", 6: "q5_0", 8: "q8_0", 13: "q5_k", 14: "q6_k", 16: "iq2_xxs", 17: "iq2_xs", 18: "iq3_xxs"}
            | {20: "iq4_nl", 22: "iq2_s", 23: "iq4_xs", 42: "q2_0", 0: 4, 1: 2, 30: 2}
        ).items()
    ],
    ids=str,
)
def test_gathering_packed_rows(number, name):
    elements, layout = (1, f"u{name}") if isinstance(name, int) else FORMATS[f"gguf:{name}"][:2]
    table = Draw().octets(5, 256 // elements * np.dtype(layout).itemsize) & 0xBF  # No exponent is all ones.
    indices = np.array([[4, -1], [5, 2]])
    agrees("GatherPacked", table, indices, K=256, packed_type=number, output_dtype=1)
    assert run("GatherPacked", table, indices, K=256, packed_type=number).dtype == ml_dtypes.bfloat16


@pytest.mark.parametrize("kind", [0, 1])
def test_the_product_with_blocks_of_four_bits(kind):
    draw = Draw()
    a, codes, scales, zeros = draw.floats(3, 40), draw.octets(4, 2, 32) % 16, draw.scales(4, 2, 1), draw.octets(4, 2, 1)
    zeros = zeros % 16 if kind else np.full_like(zeros, 8)
    b = np.concatenate([scales.view(np.uint8), zeros[..., :kind], codes[..., :16] | codes[..., 16:] << 4], 2).ravel()
    expected = a @ ((np.float32(codes) - zeros) * scales).reshape(4, 64)[:, :40].T
    model, feeds = node_model("MatMulFpQ4", [a, b, np.array([40, 4])], domain="com.microsoft", blk_quant_type=kind)
    assert_same(run_model(model, feeds), [expected], atol=1e-5)
    try:
        assert_same(run_on_onnxruntime(model, feeds), [expected], atol=1e-5)
    except onnxruntime.capi.onnxruntime_pybind11_state.Fail as error:
        assert "not yet supported on this hardware" in str(error)  # It needs AVX-512.


@SEEDS
def test_sparse_attention(seed):
    draw = Draw(seed)
    length, totals = draw.choice((40, [40, 40]), (1, [50, 50]), (3, [33, 33]))
    new = [draw.floats(2, length, heads * 16) for heads in (4, 2, 2)]
    new = draw.choice(new, [np.concatenate(new, 2), None, None])
    rows, columns = np.int32([[0, 1, 3, 5, 8], [0, 1, 3, 6, 9]]), np.int32([[0, 0, 1, 1, 2, 1, 2, 3, -1]] * 2)
    columns[1] = 0, 0, 1, 0, 1, 2, 0, 2, 3
    inputs = [*new, *draw.floats(2, 2, 2, 64, 16), rows, columns, np.int32([max(totals)]), np.int32(totals)]
    rotates = draw.choice(0, 1)
    settings = {"do_rotary": rotates, "rotary_interleaved": draw.choice(0, 1), "scale": draw.choice(0.0, 0.1)}
    settings |= {"num_heads": 4, "kv_num_heads": 2, "sparse_block_size": 16}
    inputs += [*draw.floats(2, 64, 8)] * rotates
    model, feeds = node_model("SparseAttention", inputs, domain="com.microsoft", outputs=3, **settings)
    actual = run_model(model, feeds)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    binding = session.io_binding()  # ONNX Runtime insists that the caches are updated in place.
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(array.copy()) for name, array in feeds.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y0")
    binding.bind_ortvalue_output("y1", values["x3"])
    binding.bind_ortvalue_output("y2", values["x4"])
    session.run_with_iobinding(binding)
    assert_same(actual, binding.copy_outputs_to_cpu(), 1e-4, 1e-4)
