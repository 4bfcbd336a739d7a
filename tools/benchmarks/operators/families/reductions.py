"""Reductions, Softmax, normalizations and losses."""

from benchmarks.operators.cases import between, each, floats, integers, node, octets, truths, weights

HIDDEN = (1, (2, 256), 768)
X, MAP, TABLE = floats(*HIDDEN), floats(1, 64, (4, 56), (4, 56)), floats((8, 50000), 4)
DOUBLES, HALVES, LONGS = X.of("float64"), X.of("float16"), integers(-1000, 1000, *HIDDEN)
LOGITS, LABELS = floats((2, 128), 1000), integers(0, 1000, (2, 128))
GAIN, CHANNELS, VARIANCES = weights(768), floats(64), between(0.5, 2, 64)

CASES = [
    *(
        node(name, x, axes, note=f"axes={axes}")
        for name in ("ReduceSum", "ReduceMean", "ReduceMax")
        for x, axes in [(X, [-1]), (X, [1]), (MAP, [2, 3]), (MAP, [1]), (TABLE, [1]), (TABLE, [0]), (X, None)]
    ),
    node("ReduceMean", floats((2, 8), 64, (4, 28), (4, 28)), [0, 2, 3], note="axes=[0, 2, 3]"),
    *each("ReduceMin ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSumExp", X, [-1]),
    node("ReduceL2", MAP, [1], note="axes=[1]"),
    node("ReduceLogSum", between(0.1, 2, *HIDDEN), [-1]),
    node("ReduceProd", between(0.9, 1.1, *HIDDEN), [-1]),
    node("ReduceProd", integers(1, 9, (2, 20000), 4), [-1]),
    *(node(name, x, [-1]) for name in ("ReduceSum", "ReduceMax") for x in (DOUBLES, LONGS, LONGS.of("int32"))),
    *(node("ReduceMean", x, [1], note="axes=[1]") for x in (DOUBLES, HALVES)),
    node("ReduceMin", LONGS),
    node("ReduceMax", truths(*HIDDEN, share=0.001), [-1]),
    node("ReduceMax", octets(*HIDDEN), [1], note="axes=[1]"),
    *(node(name, x) for name in ("Softmax", "LogSoftmax") for x in (LOGITS, LOGITS.of("float64"), TABLE)),
    node("Softmax", floats(1, 12, (4, 128), (4, 128))),
    node("Softmax", floats(1, (100, 150000))),
    node("Softmax", floats(1, 21, (4, 128), (4, 128)), axis=1),
    node("Softmax", LOGITS.of("float16")),
    node("Hardmax", LOGITS),
    node("LayerNormalization", X, GAIN, GAIN),
    node("LayerNormalization", X, GAIN, GAIN, outputs=3, note="with statistics"),
    node("LayerNormalization", floats(1, (16, 4096), 32), weights(32), weights(32)),
    *(node("LayerNormalization", X.of(t), GAIN.of(t), GAIN.of(t), tolerance=2e-3) for t in ("float16", "float64")),
    node("RMSNormalization", X, GAIN, opset=23),
    node("SimplifiedLayerNormalization", X, GAIN),
    node("ms.SkipLayerNormalization", X, X, GAIN, GAIN, GAIN),
    node("ms.SkipSimplifiedLayerNormalization", X, X, GAIN),
    node("ms.GatedRMSNorm", X, weights(128), X),
    node("BatchNormalization", MAP, *[CHANNELS.constant] * 3, VARIANCES.constant),
    node("BatchNormalization", floats((1, 2048), 64), *[CHANNELS.constant] * 3, VARIANCES.constant),
    node("BatchNormalization", MAP, *[CHANNELS] * 3, VARIANCES, note="fed parameters"),
    node("BatchNormalization", MAP, *[CHANNELS] * 3, VARIANCES, training_mode=1, outputs=3),
    node("InstanceNormalization", MAP, weights(64), weights(64)),
    node("GroupNormalization", MAP, weights(64), weights(64), num_groups=32),
    node("LpNormalization", X),
    node("LpNormalization", MAP, axis=1, p=1),
    node("MeanVarianceNormalization", MAP),
    node("LRN", MAP, size=5),
    node("SoftmaxCrossEntropyLoss", LOGITS, LABELS),
    node("NegativeLogLikelihoodLoss", LOGITS, LABELS, between(0.5, 2, 1000).constant, ignore_index=0),
]
