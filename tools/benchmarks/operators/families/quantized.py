"""Quantization, and the operators on quantized tensors."""

import ml_dtypes
import numpy as np

from benchmarks.operators.cases import (
    Case,
    byte_weights,
    each,
    floats,
    graph,
    integers,
    node,
    octets,
    scales,
    truths,
    weights,
)

ROWS, SIDE = (1, 128), (4, 56)
X, CODES, MAP = floats((2, 256), 768), octets((2, 256), 768), octets(1, 64, SIDE, SIDE)
A, W = octets(ROWS, 512), byte_weights(512, 512)
SCALE, MIDDLE, ZERO = np.float32(0.02), np.uint8(128), np.int8(0)
UNIT, WEIGHT_UNIT, WIDE_UNIT = (SCALE, MIDDLE), (SCALE, ZERO), (np.float32(1), MIDDLE)
BLOCK_SCALES, BLOCKS = scales((2, 256), 24), {"axis": 1, "block_size": 32}
SAME = {"pads": [1, 1, 1, 1]}


def rounded(name: str, *inputs, **attributes) -> Case:
    """Rare elements of a quantized result may differ by one step."""
    return node(name, *inputs, tolerance=5e-3, **attributes)


def in_blocks(bits: int, level: int) -> Case:
    inputs = floats(ROWS, 512), octets(512, 16, 4 * bits).constant, scales(512 * 16)
    sizes = {"K": 512, "N": 512, "bits": bits, "block_size": 32}
    return node("ms.MatMulNBits", *inputs, **sizes, accuracy_level=level, tolerance=2e-2 if level else None)


def there_and_back(note: str, attributes: str, scale, zero) -> Case:
    """numpy has no type for what lies between the two nodes, so it can't be an output."""
    text = f"q = QuantizeLinear{attributes}(x0, x1, x2) y0 = DequantizeLinear{attributes}(q, x1, x2)"
    return graph("QuantizeLinear", text, X, scale, zero, note=f"to {note} and back", tolerance=5e-3)


CASES = [
    *(rounded(name, X, *UNIT) for name in ("QuantizeLinear", "ms.QuantizeLinear")),
    rounded("QuantizeLinear", X, scales(768), np.zeros(768, np.int8), axis=1),
    rounded("QuantizeLinear", X, np.float32(1e-3), np.uint16(32768), note="to uint16"),
    rounded("QuantizeLinear", X, BLOCK_SCALES, integers(0, 1, (2, 256), 24).of("int8").constant, **BLOCKS),
    rounded("QuantizeLinear", X.of("float16"), np.float16(0.02), MIDDLE),
    there_and_back("int4", "", np.float32(0.3), np.zeros((), ml_dtypes.int4)),
    there_and_back("float8", "", SCALE, np.zeros((), ml_dtypes.float8_e4m3fn)),
    *each("DequantizeLinear ms.DequantizeLinear", CODES, *UNIT),
    node("DequantizeLinear", MAP, scales(64), octets(64).constant, axis=1),
    node("DequantizeLinear", CODES.of("int16"), SCALE, np.int16(3)),
    node("DequantizeLinear", CODES.of("int32"), SCALE),
    node("DequantizeLinear", CODES.of("int8"), BLOCK_SCALES, **BLOCKS),
    rounded("DynamicQuantizeLinear", X, outputs=3),
    node("MatMulInteger", A, W, MIDDLE, ZERO),
    rounded("QLinearMatMul", A, *UNIT, W, *WEIGHT_UNIT, *WIDE_UNIT),
    rounded("ms.QGemm", A, *UNIT, W, *WEIGHT_UNIT, integers(-99, 99, 512).of("int32").constant, *WIDE_UNIT, transB=1),
    node("ms.MatMulIntegerToFloat", A, W, SCALE, scales(512), MIDDLE),
    rounded("ms.DynamicQuantizeMatMul", floats(ROWS, 512), W, *WEIGHT_UNIT, weights(512)),
    *(in_blocks(bits, level) for bits, level in [(4, 0), (4, 4), (8, 4)]),
    node(
        "ms.MatMulBnb4",
        floats(ROWS, 512),
        octets(512 * 256).constant,
        scales(4096),
        K=512,
        N=512,
        block_size=64,
        quant_type=1,
    ),
    node(
        "ms.GatherBlockQuantized",
        octets(4000, 256).constant,
        integers(0, 4000, 1, (4, 512)),
        scales(4000, 16),
        block_size=32,
        bits=4,
    ),
    node("ConvInteger", MAP, byte_weights(64, 64, 3, 3), MIDDLE, **SAME),
    rounded("QLinearConv", MAP, *UNIT, byte_weights(64, 64, 3, 3), *WEIGHT_UNIT, *WIDE_UNIT, **SAME),
    rounded("QLinearConv", MAP, *UNIT, byte_weights(64, 1, 3, 3), *WEIGHT_UNIT, *WIDE_UNIT, group=64, **SAME),
    rounded(
        "ms.QLinearConv",
        octets(1, SIDE, SIDE, 64),
        *UNIT,
        byte_weights(64, 64, 1, 1),
        *WEIGHT_UNIT,
        *WIDE_UNIT,
        channels_last=1,
    ),
    *(rounded(f"ms.QLinear{name}", MAP, *UNIT, MAP, *UNIT, np.float32(0.037), MIDDLE) for name in ("Add", "Mul")),
    *(rounded(f"ms.QLinear{name}", MAP, *UNIT, *UNIT) for name in ("Sigmoid", "LeakyRelu", "GlobalAveragePool")),
    rounded("ms.QLinearAveragePool", MAP, *UNIT, *UNIT, kernel_shape=[3, 3], strides=[2, 2]),
    rounded("ms.QLinearConcat", *UNIT, MAP, *UNIT, MAP, np.float32(0.013), MIDDLE, axis=1),
    rounded("ms.QLinearWhere", truths(1, 64, SIDE, SIDE), MAP, *UNIT, MAP, np.float32(0.013), MIDDLE, *UNIT),
    graph(
        "ms.QLinearSoftmax",
        "y0 = com.microsoft.QLinearSoftmax<opset = 13>(x0, x1, x2, x3, x4)",
        *(octets((2, 1024), 128), np.float32(0.1), MIDDLE, np.float32(1 / 256), np.uint8(0)),
        tolerance=2e-2,
    ),
    node("ms.NhwcMaxPool", octets(1, SIDE, SIDE, 64), kernel_shape=[3, 3], strides=[2, 2]),
]
