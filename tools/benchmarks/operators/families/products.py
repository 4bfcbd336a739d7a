"""Matrix products, Einsum and linear algebra."""

import numpy as np

from benchmarks.operators.cases import Tensor, floats, integers, node, octets, scales, weights

ROWS, TOKENS = (1, 128), (4, 128)
X, W, HEADS = floats(ROWS, 512), weights(512, 512), floats(1, 8, TOKENS, 64)
SCORES = floats(1, 8, TOKENS, TOKENS)
# A strong diagonal keeps the matrices far from singular.
REGULAR = Tensor(lambda random, shape: random.uniform(-1, 1, shape) + 4 * np.eye(4), ((1, 2000), 4, 4), "float32")
ROUTED = floats((1, 32), 256), floats((1, 32), 8)
ROUTING = {"k": 2, "activation_type": "silu", "normalize_routing_weights": 1}

CASES = [
    *(node("MatMul", X.of(dtype), W.of(dtype)) for dtype in ("float32", "float16", "float64")),
    node("MatMul", X, floats(512, 512)),
    node("MatMul", SCORES, HEADS),
    node("MatMul", floats((4, 20000), 3, 3), floats((4, 20000), 3, 1)),
    node("MatMul", floats((4, 4000), 128), weights(128), note="with a vector"),
    *(node("MatMul", integers(-9, 9, ROWS, 128).of(t), integers(-9, 9, 128, 128).of(t)) for t in ("int32", "int64")),
    node("Gemm", X, W, weights(512), transB=1),
    node("Gemm", floats(512, ROWS), floats(512, 256), transA=1, alpha=0.5),
    node("ms.FusedGemm", X, W, weights(512), activation="Relu"),
    *(node(f"ms.{name}", HEADS, HEADS, transB=1, alpha=0.125) for name in ("FusedMatMul", "TransposeMatMul")),
    node("ms.MatMulInteger16", integers(-99, 99, ROWS, 128).of("int16"), integers(-99, 99, 128, 128).of("int16")),
    node("Einsum", HEADS, HEADS, equation="bhid,bhjd->bhij"),
    node("Einsum", floats(1, TOKENS, 8, 64), floats(1, TOKENS, 8, 64), equation="bqhd,bkhd->bhqk"),
    node("Einsum", floats(1, ROWS, 512), weights(512, 8, 64), equation="abc,cde->abde"),
    node("Einsum", floats(1, ROWS, 8, 64), weights(8, 64, 512), equation="...hd,hdo->...o"),
    node("Einsum", floats(1, 50, 64), floats(1, 64, (4, 64), (4, 64)), equation="bqc,bchw->bqhw"),
    node("Einsum", floats(8, (2, 14), (2, 14), 64), floats((2, 14), (2, 14), 64), equation="bhwc,hkc->bhwk"),
    node("Einsum", floats((4, 2048)), floats(64), equation="i,j->ij"),
    node("Einsum", X, X, equation="bd,bd->b"),
    node("Einsum", floats(ROWS, 64), weights(16, 64, 64), floats(ROWS, 64), equation="bi,oij,bj->bo"),
    node("Einsum", SCORES, equation="bhii->bh"),
    node("Einsum", HEADS, equation="bhtd->btd"),
    node("Det", REGULAR),
    node("ms.Inverse", REGULAR),
    node("ms.CDist", floats((1, 200), 32), weights(500, 32), metric="euclidean"),
    node("ms.MoE", *ROUTED, weights(8, 512, 256), None, weights(8, 256, 512), **ROUTING),
    node(
        "ms.QMoE",
        *(*ROUTED, octets(8, 512, 128).constant, scales(8, 512), None, octets(8, 256, 256).constant, scales(8, 256)),
        expert_weight_bits=4,
        **ROUTING,
    ),
]
