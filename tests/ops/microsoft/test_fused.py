import numpy as np
import pytest

from pyort.base.errors import OrtError
from support.microsoft import Draw, agrees, run
from support.models import assert_agrees_with_onnxruntime


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-5), ("f2", 8e-3)])
def test_gelus(dtype, tolerance):
    x, bias = Draw().floats(2, 3, 8, dtype=dtype), Draw(1).floats(8, dtype=dtype)
    agrees("Gelu", x, atol=tolerance)
    agrees("BiasGelu", x, bias, atol=tolerance)
    agrees("FastGelu", x, atol=tolerance)
    agrees("FastGelu", x, bias, atol=tolerance)
    agrees("QuickGelu", x, atol=tolerance)
    agrees("QuickGelu", x, alpha=0.7, atol=tolerance)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        (None, None),
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("LeakyRelu", [0.2]),
        ("Clip", [-1.0, 2.0]),
        ("HardSigmoid", [0.1, 0.4]),
    ],
)
def test_fused_conv(activation, parameters):
    draw = Draw()
    inputs = draw.floats(2, 4, 7, 6), draw.floats(6, 2, 3, 2), draw.floats(6)
    attributes = {"activation": activation, "activation_params": parameters, "group": 2}
    agrees("FusedConv", *inputs, pads=[1, 0, 0, 1], dilations=[2, 1], **attributes)
    agrees("FusedConv", *inputs, draw.floats(2, 6, 4, 3), strides=[2, 2], auto_pad="SAME_UPPER", **attributes)


@pytest.mark.parametrize(
    "activation",
    [
        "Relu",
        "Tanh",
        "Sigmoid",
        "Softplus",
        "Softsign",
        "LeakyRelu:alpha",
        "Elu:alpha",
        "ThresholdedRelu:alpha",
        "Selu:alpha:gamma",
        "HardSigmoid:alpha:beta",
        "ScaledTanh:alpha:beta",
        "ParametricSoftplus:alpha:beta",
    ],
)
def test_fused_gemm(activation):
    draw = Draw(len(activation))
    name, *parameters = activation.split(":")
    attributes = {f"activation_{key}": value for key, value in zip(parameters, (0.3, 0.6))}
    attributes |= {"transA": draw.choice(0, 1), "transB": draw.choice(0, 1), "alpha": 0.5, "beta": 2.0}
    agrees("FusedGemm", draw.floats(4, 4), draw.floats(4, 4), draw.maybe(draw.floats(4)), activation=name, **attributes)


@pytest.mark.parametrize("flags", range(16))
def test_fused_matmul(flags):
    attributes = {name: flags >> bit & 1 for bit, name in enumerate(("transA", "transB", "transBatchA", "transBatchB"))}
    factors = []
    for name, matrix in (("A", (4, 5)), ("B", (5, 6))):
        rows, columns = matrix[:: -1 if attributes[f"trans{name}"] else 1]
        shape = (rows, 2, 3, columns) if attributes[f"transBatch{name}"] else (2, 3, rows, columns)
        factors.append(Draw(rows).floats(*shape))
    agrees("FusedMatMul", *factors, alpha=0.3, **attributes)


def test_transposing_a_vector_changes_nothing():
    agrees("FusedMatMul", Draw().floats(5), Draw().floats(2, 3, 5), transA=1, transB=1)
    agrees("TransposeMatMul", Draw().floats(5, 3), Draw().floats(2, 5), transA=1, transB=1, alpha=0.5)
    # ONNX Runtime 1.32 reads the matrix without transposing it when the other factor is a vector.
    a, b = Draw().floats(5, 3), Draw().floats(5)
    np.testing.assert_allclose(run("TransposeMatMul", a, b, transA=1, transB=1), a.T @ b, rtol=1e-5)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("name", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_skip_normalization(name, seed):
    draw = Draw(seed)
    skip = draw.floats(*draw.choice((2, 3, 8), (1, 3, 8), (3, 8)))
    optional = [draw.maybe(draw.floats(8)) for _ in range(1 if "Simplified" in name else 2)]
    inputs = draw.floats(2, 3, 8), skip, draw.floats(8), *optional
    agrees(name, *inputs, outputs=draw.choice(1, 4), epsilon=draw.maybe(0.1))


def embedding_inputs(draw, table):
    segments = draw.choice(False, True)
    ids = [draw.integers(0, 9, 2, 5), draw.integers(0, 2, 2, 5) if segments else None]
    tables = [table(9, 8), table(7, 8), table(2, 8) if segments else None, table(8), table(8)]
    return [*ids, *tables, draw.maybe(np.int32([[1, 1, 1, 0, 0], [1] * 5]))]


@pytest.mark.parametrize("seed", range(10))
def test_embed_layer_normalization(seed):
    draw = Draw(seed)
    positions = draw.maybe(draw.integers(0, 7, draw.choice(1, 2), 5))
    inputs = embedding_inputs(draw, draw.floats)
    agrees("EmbedLayerNormalization", *inputs, positions, outputs=draw.choice(2, 3), epsilon=draw.maybe(0.1))


@pytest.mark.parametrize("seed", range(6))
def test_quantized_embed_layer_normalization(seed):
    draw = Draw(seed)
    inputs = embedding_inputs(draw, draw.octets)
    parameters = [None if table is None else make() for make in (draw.scales, draw.octets) for table in inputs[2:7]]
    agrees("QEmbedLayerNormalization", *inputs, *parameters, outputs=2)


def test_a_word_outside_the_vocabulary():
    inputs = embedding_inputs(Draw(), Draw().floats)
    inputs[0][1, 2] = 9
    with pytest.raises(OrtError, match="expected input_ids from 0 to 8"):
        run("EmbedLayerNormalization", *inputs)


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("Affine", {"alpha": 2.0, "beta": 0.5}),
        ("Scale", {"scale": 2.0}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.5}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 0.5}),
        ("ImageScaler", {"scale": 2.0, "bias": [1.0, 2.0, 3.0]}),
        ("Crop", {"border": [1, 2, 0, 1]}),
        ("Crop", {"border": [1, 2, 0, 1], "scale": [2, 3]}),
    ],
)
def test_retired_operators(name, attributes):
    assert_agrees_with_onnxruntime(name, Draw().floats(2, 3, 6, 5), opset=8, **attributes)
