"""Convolutions of one to three spatial axes, and their transposes."""

from benchmarks.operators.cases import floats, node, weights

SIDE = (4, 56)
MAP, SOUND, VIDEO = floats(1, 64, SIDE, SIDE), floats(1, 64, (16, 2000)), floats(1, 16, (2, 8), (4, 28), (4, 28))
SAME, DOUBLING = {"pads": [1, 1, 1, 1]}, {"strides": [2, 2], "pads": [1, 1, 1, 1]}

CASES = [
    node("Conv", MAP, weights(64, 64, 3, 3), weights(64), **SAME),
    node("Conv", MAP, weights(128, 64, 1, 1), note="1x1"),
    node("Conv", MAP, weights(64, 64, 3, 3), strides=[2, 2], **SAME),
    node("Conv", MAP, weights(64, 64, 3, 3), dilations=[2, 2], pads=[2, 2, 2, 2]),
    node("Conv", MAP, weights(64, 1, 3, 3), group=64, **SAME),
    node("Conv", MAP, weights(64, 1, 7, 7), group=64, pads=[3, 3, 3, 3]),
    node("Conv", MAP, weights(64, 8, 3, 3), group=8, **SAME),
    node("Conv", MAP, floats(64, 64, 3, 3), **SAME),
    node("Conv", MAP.of("float16"), weights(64, 64, 3, 3).of("float16"), **SAME),
    node("Conv", floats(1, 3, (16, 224), (16, 224)), weights(32, 3, 7, 7), strides=[2, 2], pads=[3, 3, 3, 3]),
    node("Conv", floats(1, 1, (16, 480), (16, 640)), weights(1, 1, 5, 5)),
    node("Conv", SOUND, weights(64, 64, 7), dilations=[3], pads=[9, 9]),
    node("Conv", SOUND, weights(64, 1, 31), group=64, pads=[15, 15]),
    node("Conv", VIDEO, weights(16, 16, 3, 3, 3), pads=[1] * 6),
    node("Conv", VIDEO, weights(16, 1, 3, 3, 3), group=16, pads=[1] * 6),
    node("ms.FusedConv", MAP, weights(64, 64, 3, 3), weights(64), activation="Relu", **SAME),
    node("ConvTranspose", MAP, weights(64, 32, 2, 2), weights(32), strides=[2, 2]),
    node("ConvTranspose", MAP, weights(64, 32, 4, 4), **DOUBLING),
    node("ConvTranspose", MAP, weights(64, 1, 4, 4), group=64, **DOUBLING),
    node("ConvTranspose", SOUND, weights(64, 32, 16), strides=[8], pads=[4, 4]),
    node("ConvTranspose", VIDEO, weights(16, 16, 2, 2, 2), strides=[2, 2, 2]),
    node("ms.ConvTransposeWithDynamicPads", MAP, weights(64, 32, 4, 4), [1, 1, 1, 1], strides=[2, 2]),
    *(
        node(name, floats(1, 1024, (1, 128)), weights(1024, 1, 4), weights(1024), floats(1, 1024, 3), **settings)
        for name, opset in [("CausalConvWithState", 27), ("ms.CausalConvWithState", 21)]
        for settings in [{"activation": "silu", "outputs": 2, "opset": opset}]
    ),
]
