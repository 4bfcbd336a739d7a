"""The fast paths of the com.microsoft operators that single families of models use."""

from functools import partial

import numpy as np
import pytest
from onnx import helper

from pyort.base.errors import OrtError
from pyort.ops.standard.gguf_blocks import FORMATS
from support.engine import assert_native, assert_native_node, dynamic_model, int64, normal, whole
from support.microsoft import run

MICROSOFT = "com.microsoft"
native = partial(assert_native_node, domain=MICROSOFT)


def int32(*values):
    return np.array(values, np.int32)


def native_in_turn(op_type, *runs, outputs=1, **attributes):
    """One session takes each list of inputs, whose sizes are free."""
    names = ["" if x is None else f"x{index}" for index, x in enumerate(runs[0])]
    feeds, results = [{name: x for name, x in zip(names, run) if name} for run in runs], ["y0", "y1", "y2", "y3"]
    node = helper.make_node(op_type, names, results[:outputs], domain=MICROSOFT, **attributes)
    assert_native(dynamic_model([node], feeds[0], results[:outputs]), *feeds, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("branches", [0, 3])
def test_mixing_a_block_into_the_streams(branches):
    streams = normal(2, 5, *((57,) if branches else (3, 19)))
    gates = normal(2, 5, 57) if branches else normal(2, 5, 3)
    mixer = None if branches else normal(2, 5, 3, 3)
    native("HyperConnectionPostMix", streams, normal(2, 5, 19), gates, mixer, num_branches=branches)


def test_the_engram_gate():
    def inputs(tokens):
        key, query = normal(2, 2, tokens, 3, 19)
        key[0, 0] = 0
        return key, query, normal(2, tokens, 19), *normal(3, 3, 19)

    native_in_turn("EngramGate", inputs(5), inputs(1), outputs=2)


@pytest.mark.parametrize(("groups", "chosen", "leaders", "top_k"), [(4, 2, 2, 3), (1, 1, 2, 1), (8, 1, 9, 5)])
def test_routing_by_groups_with_ties_and_nan(groups, chosen, leaders, top_k):
    logits = np.round(normal(7, 24)) * 200  # The weights are exactly 0, a half or 1, so ties are the same on any path.
    logits[1], logits[2, 5] = 0, np.nan
    settings = {"n_group": groups, "topk_group": chosen, "group_topk": leaders, "top_k": top_k}
    native("MoEGroupRouter", logits, np.round(normal(24)), outputs=3, **settings)


@pytest.mark.parametrize("constant", [(), (2,)])
def test_the_routers_projection(constant):
    inputs = normal(2, 3, 40), normal(12), normal(12, 40, scale=0.2)
    native("MoEGroupRouter", *inputs, constant=constant, top_k=2, n_group=3)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_hashing_ngrams(dtype):
    small = partial(whole, dtype, within=(0, 4))
    tables, settings = (whole(dtype, 4), whole(dtype, 6, within=(1, 999))), {"n_head_per_ngram": 2, "pad_id": -7}
    settings |= {"max_ngram_size": 4, "reset_on_eos": 1}
    native_in_turn("NGramHashMapping", *((small(3, n), *tables) for n in (2, 300, 1)), outputs=2, **settings)
    others = small(3, 3), whole(dtype, 6), np.array(2, dtype), whole(np.int32, 700, within=(0, 9)) // 9
    inputs = small(700), *tables, int32(0, 1, 400, 700), *others
    native("VarlenNGramHashMapping", *inputs, outputs=3, **settings)
    captured = whole(np.int32, 3, 3, within=(0, 1)), int32(5, 2, -1)
    native("VarlenNGramHashMapping", *inputs, *captured, outputs=4, state_update_capacity=3, **settings)


@pytest.mark.parametrize("bounds", [(0, 2, 2, 4), (1, 2, 3, 4), (0, 1, 2, 99), (0, -5, 2, 4)])
def test_bounds_that_do_not_rise_are_refused(bounds):
    hashing = {"max_ngram_size": 2, "n_head_per_ngram": 1, "pad_id": 0}
    with pytest.raises(OrtError, match="rises from 0 to 4"):
        run("VarlenNGramHashMapping", int64(1, 2, 3, 4), int64(3, 5), int64(7), int32(*bounds), **hashing)
    with pytest.raises(OrtError, match="rises from 0 to 4"):
        run("VarlenCausalConvWithState", normal(4, 5), normal(5, 1, 2), int32(*bounds), None, normal(3, 5, 1))


def test_a_table_of_no_size_is_refused():
    with pytest.raises(OrtError, match="positive vocab_sizes"):
        run(
            "NGramHashMapping", int64(1, 2)[None], int64(3, 5), int64(0), max_ngram_size=2, n_head_per_ngram=1, pad_id=0
        )


def test_packed_causal_convolution():
    def inputs(channels, *bounds):
        sequences = len(bounds) - 1
        weights = normal(channels, 1, 3), int32(*bounds), normal(channels), normal(sequences, channels, 4)
        return normal(bounds[-1], channels), *weights, int32(5, 2, -1)[:sequences]

    runs = inputs(19, 0, 1, 12, 30), inputs(1030, 0, 3, 20), inputs(1, 0, 1)
    native_in_turn(
        "VarlenCausalConvWithState", *runs, outputs=3, dilation=2, activation="silu", state_update_capacity=3
    )
    native("VarlenCausalConvWithState", *runs[0][:3], None, normal(3, 19, 2), outputs=2, constant=[1])


def test_bifurcation():
    source = int64(1, 2, 3, 1, 2, 4, 5, 6)
    currents = [int64(9, 1, 2), int64(2, 3), int64(7), int64(4, 5, 6), int64(3, 1, 2)]
    native_in_turn("BifurcationDetector", *((source, x, int64(0)) for x in currents), outputs=2)
    guesses = [(5, int64(4, 5, 6, 7)), (5, int64(4, 9, 6, 7)), (8, int64(3)), (6, int64(1, 6, 6))]
    runs = ((source, int64(1, 2), int64(start), predicted) for start, predicted in guesses)
    native_in_turn("BifurcationDetector", *runs, outputs=2, min_ngram_size=2)
    with pytest.raises(OrtError, match="pred_tokens"):
        run("BifurcationDetector", source, source, int64(1), int64(1, 2), outputs=2)


def test_gathering_packed_rows():
    names = {2: "q4_0", 6: "q5_0", 8: "q8_0", 13: "q5_k", 14: "q6_k", 16: "iq2_xxs", 17: "iq2_xs", 18: "iq3_xxs"}
    names |= {20: "iq4_nl", 22: "iq2_s", 23: "iq4_xs", 42: "q2_0"}
    blocks = {number: FORMATS[f"gguf:{name}"][:2] for number, name in names.items()}
    for number, (elements, layout) in (blocks | {0: (1, "f4"), 1: (1, "f2"), 30: (1, "u2")}).items():
        width = 512 if elements > 1 else 19
        table, indices = whole(np.uint8, 5, width // elements * np.dtype(layout).itemsize), int32(4, -1, 5, 2, 1, 3)
        native("GatherPacked", table, indices, K=width, packed_type=number, output_dtype=1, rtol=0, atol=0)
    native("GatherPacked", table & 0x3F, np.int64(3), K=width, packed_type=number, output_dtype=10, rtol=0, atol=0)


@pytest.mark.parametrize(("kind", "size"), [(0, 20), (1, 21), (2, 36)])
def test_the_product_with_blocks_of_four_bits(kind, size):
    blocks = whole(np.uint8, 5, 2 if kind == 2 else 3, size)
    blocks[..., :4], blocks[..., 4] = normal(*blocks.shape[:2], 1, scale=0.1).view(np.uint8), blocks[..., 4] & 15
    native(
        "MatMulFpQ4", normal(2, 3, 70), blocks.ravel(), int64(70, 5), constant=[1, 2], blk_quant_type=kind, atol=1e-4
    )


def test_the_sparse_product_reads_no_row_for_a_zero():
    def inputs(rows, depth, columns, share):
        a, b = normal(rows, depth), normal(depth, columns).copy()
        a[np.abs(a) > share] = a[:, 0] = 0
        b[0] = np.nan
        return a, b

    native_in_turn("SparseToDenseMatMul", inputs(9, 600, 70, 2), inputs(40, 33, 3, 0.1), inputs(1, 1, 1, 1), alpha=0.5)
    native("SparseToDenseMatMul", whole(np.int32, 5, 3), whole(np.int32, 4, 5), transA=1, transB=1)


@pytest.mark.parametrize("layouts", [1, 2])
def test_sparse_attention_keeps_the_rest_of_its_caches(layouts):
    rows, columns = (
        int32([0, 1, 3, 5, 8], [0, 1, 3, 6, 9]),
        int32([0, 0, 1, 1, 2, 1, 2, 3, -1], [0, 0, 1, 0, 1, 2, 0, 2, 3]),
    )

    def inputs(length, *totals):
        new = (normal(2, length, heads * 16) for heads in (4, 2, 2))
        lengths = int32(max(totals)), int32(*totals)
        return [*new, *normal(2, 2, 2, 32, 16), rows[:layouts], columns[:layouts], *lengths, *normal(2, 32, 8)]

    settings = {"num_heads": 4, "kv_num_heads": 2, "sparse_block_size": 8, "do_rotary": 1, "outputs": 3}
    native_in_turn("SparseAttention", inputs(20, 20, 13), inputs(1, 25, 9), inputs(3, 32, 17), **settings)
    columns[0, 1] = 4
    with pytest.raises(OrtError, match="block_col_indices below 4"):
        run("SparseAttention", *inputs(1, 25, 9), **settings)


@pytest.mark.parametrize(("sizes", "masks"), [((23,), (2, 1)), ((7, 9), (1, 1)), ((4, 5, 6), (2, 3))])
def test_pooling_with_a_mask(sizes, masks):
    x, mask, rank = normal(2, 3, *sizes), whole(np.int32, *masks, *sizes, within=(0, 3)), len(sizes)
    x.flat[5], x.flat[7], mask.flat[0] = np.nan, -np.inf, 0
    native("MaxpoolWithMask", x, mask, kernel_shape=[3] * rank, strides=[2, 1, 2][:rank], pads=[1] * 2 * rank, atol=0)


def test_words_and_the_sample():
    words = int32([1, 2, 3, 4, 5], [3, 0, 0, 0, 0], [2, 5, 1, 1, 0], [4, 0, 2, 0, 0], [0, 99, 1, 1, 1])
    weights = normal(19, 1, 3, 5, scale=0.3), normal(19), normal(6, 5)
    native_in_turn("WordConvEmbedding", (words, *weights), (words[:1, :3].copy(), *weights))
    native("SampleOp", normal(2, 3))


@pytest.mark.parametrize(("direction", "attended"), [("forward", 0), ("reverse", 7), ("bidirectional", 7)])
def test_the_lstm_with_attention(direction, attended):
    sides, small = 1 + (direction == "bidirectional"), partial(normal, scale=0.3)
    weights = small(sides, 76, 4 + (attended or 11)), small(sides, 76, 19)
    optional = small(sides, 152), int32(5, 2, 0), *normal(2, sides, 3, 19), small(sides, 57)
    attention = small(sides, 19, 9), small(sides, 11, 9), normal(sides, 9), normal(3, 10, 11)
    inputs = [normal(5, 3, 4), *weights, *(optional if attended else [None] * 5), *attention]
    inputs += [int32(0, 10, 3), small(sides, 30, attended)] * bool(attended)
    constant = [1, 2, 8, 13] if sides == 2 else []
    native("AttnLSTM", *inputs, outputs=3, hidden_size=19, direction=direction, constant=constant, atol=1e-4)
    if attended:
        inputs[12] = int32(0, 11, 3)
        with pytest.raises(OrtError, match="memory_seq_lens from 0 to 10"):
            run("AttnLSTM", *inputs, hidden_size=19, direction=direction)
