"""Gathering, scattering, padding, selection and scans."""

import numpy as np

from benchmarks.operators.cases import between, by_size, distinct, fed, floats, integers, node, octets, truths, weights

NODES, EDGES, SIDE = (16, 5000), (8, 4000), (8, 512)
X, MAP, SQUARE = floats(1, (2, 256), 768), floats(1, 64, (4, 56), (4, 56)), floats(SIDE, SIDE)
ROWS, UPDATES, LOGITS = floats(NODES, 64), floats(EDGES, 64), floats((1, 4), (1000, 50000))
PLACES, SEGMENTS = integers(0, SIDE, SIDE, SIDE), floats(1, 21, (4, 128), (4, 128))
BORDER = [0, 0, 1, 1, 0, 0, 1, 1]

CASES = [
    node("Gather", weights(8000, 384), integers(0, 8000, 1, (4, 512))),
    node("Gather", ROWS, integers(0, NODES, EDGES)),
    node("Gather", X, integers(0, 768, 300), axis=2),
    node("Gather", floats((8, 20000), 4), 2, axis=1),
    node("Gather", integers(0, 99, NODES), integers(0, NODES, (8, 100000))),
    node("GatherElements", SQUARE, PLACES, axis=1),
    node("GatherElements", ROWS, integers(0, NODES, EDGES, 64), axis=0),
    node("GatherND", ROWS, integers(0, NODES, EDGES, 1)),
    node("GatherND", SQUARE, integers(0, SIDE, (8, 50000), 2)),
    node("GatherND", floats(4, NODES, 16), integers(0, NODES, 4, EDGES, 1), batch_dims=1),
    node("ms.GatherND", ROWS, integers(0, NODES, EDGES, 1).of("int32")),
    node("ScatterND", ROWS, distinct(NODES, EDGES, 1), UPDATES),
    node("ScatterND", ROWS, distinct(NODES, EDGES, 1), UPDATES, reduction="add"),
    node("ScatterND", floats((16, 100000)), distinct((16, 100000), (8, 30000), 1), floats((8, 30000))),
    node("ScatterElements", SQUARE, integers(0, SIDE, SIDE, 1), floats(SIDE, 1), axis=1),
    node("ScatterElements", ROWS, integers(0, NODES, EDGES, 64), UPDATES, reduction="add"),
    node("ScatterElements", SQUARE, PLACES, SQUARE, axis=1, reduction="max"),
    node("Scatter", SQUARE, integers(0, SIDE, SIDE, 1), floats(SIDE, 1), axis=1, opset=10),
    node("TensorScatter", floats(1, 8, (8, 512), 64), floats(1, 8, 1, 64), fed([3]), opset=24),
    node("Tile", floats(1, (2, 256), 64), [4, 1, 3]),
    node("Tile", integers(0, 99, (8, 4000), 1), fed([1, 64])),
    *(node("Pad", MAP, BORDER, mode=mode) for mode in ("constant", "reflect", "edge", "wrap")),
    node("Pad", floats(1, 1, (800, 160000)), [0, 0, 200, 0, 0, 200], mode="reflect"),
    node("Pad", octets(1, (16, 480), (16, 640), 3), fed([0, 8, 8, 0, 0, 8, 8, 0]), note="fed pads"),
    node("ms.Pad", MAP, BORDER),
    node("OneHot", integers(0, 100, (4, 2000)), 100, [0.0, 1.0]),
    node("Compress", ROWS, truths(NODES), axis=0),
    node("Compress", floats((16, 200000)), truths((16, 200000))),
    node("Trilu", SQUARE, upper=0),
    node("Trilu", truths(SIDE, SIDE), 1),
    node("ms.Trilu", SQUARE),
    node("ReverseSequence", floats((4, 128), 8, 256), integers(1, (4, 128), 8)),
    node("NonZero", truths((16, 200000), share=0.1)),
    node("NonZero", integers(0, 2, SIDE, SIDE).of("float32")),
    node("TopK", LOGITS, [50], outputs=2),
    node("TopK", floats((2, 2048), 64), [4], outputs=2),
    node("TopK", floats((100, 20000)), fed([50], [1000]), outputs=2),
    node("TopK", floats((8, 3000)), by_size([8], [3000]), largest=0, outputs=2, note="a whole sort"),
    node("TopK", integers(0, 10**9, (16, 256), 256), [8], axis=0, outputs=2),
    node("ArgMax", LOGITS, axis=-1),
    node("ArgMax", SEGMENTS, axis=1),
    node("ArgMax", floats((8, 20000), 10), axis=1, keepdims=0),
    node("ArgMax", integers(0, 50000, (1, 64), 77).of("int32"), axis=1),
    node("ArgMin", SQUARE, axis=1),
    node("CumSum", X, 2),
    node("CumSum", floats(1, (16, 30000), 9), 1),
    node("CumSum", integers(0, 2, (1, 32), (16, 512)), 1),
    node("CumSum", X.of("float64"), 1, exclusive=1, reverse=1),
    node("CumProd", between(0.9, 1.1, SIDE, SIDE), np.int64(1), opset=26),
    node("Unique", integers(0, 1000, (16, 20000)), outputs=4),
    node("Unique", integers(0, 1000, (16, 20000)).of("float32"), sorted=0),
    node("Unique", integers(0, 10, (16, 2000), 3), axis=0),
    node("ms.Unique", integers(0, 1000, (16, 20000)).of("float32"), outputs=3),
    node("ms.NGramRepeatBlock", integers(0, 9, 4, (8, 200)), floats(4, (100, 50000)), ngram_size=3),
]
