"""Attention in its forms, with the embeddings and rotations before it, and recurrent layers."""

import numpy as np

from benchmarks.operators.cases import (
    between,
    byte_weights,
    fed,
    floats,
    integers,
    node,
    octets,
    scales,
    truths,
    weights,
)

TOKENS, PAST, STEPS = (4, 128), (8, 512), (2, 64)
X, HEADS, TOKEN = floats(1, TOKENS, 512), floats(1, 8, TOKENS, 64), floats(1, 1, 512)
CACHE, SHARED_CACHE = floats(1, 8, PAST, 64), floats(1, 2, PAST, 64)
ANGLES, POSITIONS = between(-1, 1, 512, 32).constant, integers(0, 512, 1, TOKENS)
IDS, SEGMENTS, MASK = (integers(low, high, 1, TOKENS).of("int32") for low, high in [(0, 2000), (0, 2), (1, 2)])
SCALE, MIDDLE, ZERO = np.float32(0.02), np.uint8(128), np.int8(0)
SEQUENCE = floats(STEPS, 1, 128)
NEW, SMALL = (1, 64), floats(1, (1, 64), 512, scale=0.1)
GATES = between(-1, 0, 1, NEW, 8), between(0, 1, 1, NEW, 8)


def recurrent(name: str, gates: int, x=SEQUENCE, sides: int = 1, **attributes):
    parameters = weights(sides, gates * 128, 128), weights(sides, gates * 128, 128), weights(sides, gates * 256)
    return node(name, x, *parameters, hidden_size=128, outputs=2, **attributes)


def grouped(tokens, past, last, total):
    new = floats(1, tokens, 128)
    inputs = floats(1, tokens, 512), new, new, past, past, fed(*np.int32(last)[:, None]), fed(*np.int32(total))
    return node("ms.GroupQueryAttention", *inputs, ANGLES, ANGLES, num_heads=8, kv_num_heads=2, do_rotary=1, outputs=3)


CASES = [
    node("Attention", HEADS, HEADS, HEADS, is_causal=1, opset=23),
    node("Attention", X, X, X, truths(1, 1, TOKENS, TOKENS, share=0.95), q_num_heads=8, kv_num_heads=8, opset=23),
    node("Attention", floats(1, 8, 1, 64), *[floats(1, 2, 1, 64)] * 2, None, *[SHARED_CACHE] * 2, outputs=3, opset=23),
    node("Attention", HEADS, HEADS, HEADS, softcap=30.0, opset=23),
    node("ms.Attention", X, weights(512, 1536), weights(1536), MASK, num_heads=8),
    node(
        "ms.QAttention",
        *(octets(1, TOKENS, 512), byte_weights(512, 1536), weights(1536), SCALE, np.float32(1e-3), MASK, MIDDLE, ZERO),
        num_heads=8,
    ),
    node("ms.MultiHeadAttention", X, X, X, weights(1536), MASK, num_heads=8),
    node("ms.MultiHeadAttention", TOKEN, TOKEN, TOKEN, None, None, None, CACHE, CACHE, num_heads=8, outputs=3),
    node("ms.DecoderMaskedMultiHeadAttention", TOKEN, CACHE, CACHE, num_heads=8),
    grouped(TOKENS, floats(1, 2, 0, 64), [3, 127], [4, 128]),
    grouped(1, floats(1, 2, (8, 500), 64), [8, 500], [9, 501]),
    node("ai.onnx.preview.FlexAttention", HEADS, HEADS, HEADS, opset=26, refused=True),
    *(
        node(name, *[SMALL] * 3, floats(1, 8, 64, 64), *GATES, q_num_heads=8, kv_num_heads=8, outputs=2, opset=opset)
        for name, opset in [("LinearAttention", 27), ("ms.LinearAttention", 21)]
    ),
    node("ms.GatedDeltaNet", *[floats(1, NEW, 8, 64)] * 3, None, *GATES, floats(1, 8, 64, 64), qk_l2_norm=1, outputs=2),
    node("RotaryEmbedding", HEADS, ANGLES, ANGLES, POSITIONS, opset=23),
    node("ms.RotaryEmbedding", X, POSITIONS, ANGLES, ANGLES, interleaved=1),
    node(
        "ms.MRotaryEmbedding", X, integers(0, 512, 3, 1, TOKENS), ANGLES, ANGLES, mrope_section=[8, 12, 12], num_heads=8
    ),
    node(
        "ms.EmbedLayerNormalization",
        *(IDS, SEGMENTS, weights(2000, 384), weights(512, 384), weights(2, 384), weights(384), weights(384), MASK),
        outputs=2,
    ),
    node(
        "ms.QEmbedLayerNormalization",
        *(IDS, SEGMENTS, *(octets(*shape).constant for shape in [(2000, 384), (512, 384), (2, 384), (384,), (384,)])),
        *(MASK, *[SCALE] * 5, *[MIDDLE] * 5),
        outputs=2,
    ),
    recurrent("LSTM", 4),
    recurrent("LSTM", 4, floats(STEPS, 8, 128), 2, direction="bidirectional"),
    recurrent("LSTM", 4, clip=3.0),
    recurrent("GRU", 3, linear_before_reset=1),
    recurrent("GRU", 3, floats(STEPS, 8, 128)),
    recurrent("RNN", 1),
    node(
        "ms.DynamicQuantizeLSTM",
        *(SEQUENCE, *[byte_weights(1, 128, 512)] * 2, weights(1, 1024), *[None] * 4, *[scales(1), np.int8([0])] * 2),
        hidden_size=128,
        tolerance=5e-2,
    ),
]
