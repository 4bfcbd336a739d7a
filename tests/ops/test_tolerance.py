"""What old exporters write harmlessly loads as in ONNX Runtime, and real mistakes keep their errors."""

import numpy as np
import pytest

from pyort.base.errors import OrtError
from support.text_models import agrees, run

X = np.random.default_rng(0).standard_normal((1, 2, 4, 4), np.float32)
CONSTANTS = """float[4] g = {1, 2, 3, 4}, int64 one = {1}, int64[1] start = {0}, int64[1] end = {1},
    float[1, 4] box = {0, 0, 2, 2}"""


def graph(nodes):
    return f"g (float[1, 2, 4, 4] x) => (float[] y) <{CONSTANTS}> {{ {nodes} }}"


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (14, "y = LayerNormalization<use_beta = 0>(x, g)"),
        (21, 'y = LayerNormalization<epsilon = 0.5, origin = "tf", axes = [3]>(x, g)'),
        (21, "y = LayerNormalization<stash_type = 0>(x, g)"),
        (21, "y = SimplifiedLayerNormalization<extra = 1>(x, g)"),
        (8, "y = Affine<alpha = 2.0, beta = 1.0, extra = 1>(x)"),
        (8, "y = Scale<scale = 2.0, extra = 1>(x)"),
        (8, "y = ScaledTanh<alpha = 2.0, beta = 1.0, extra = 1>(x)"),
        (8, "y = ParametricSoftplus<alpha = 2.0, beta = 1.0, extra = 1>(x)"),
        (8, "y = ImageScaler<scale = 2.0, bias = [1.0, 2.0], extra = 1>(x)"),
        (8, "y = Crop<border = [1, 1, 1, 1], extra = 1>(x)"),
        (9, "y = DynamicSlice<extra = 1>(x, start, end)"),
        (13, "c = Constant<value = float {2}, extra = 1>()  y = Mul(x, c)"),
        (13, "d = MemcpyFromHost(x)  n = Neg(d)  y = MemcpyToHost(n)"),
        (13, "s = SplitToSequence<axis = 1, keepdims = 0>(x, one)  y = SequenceAt(s, one)"),
        (16, 'y = RoiAlign<mode = "AVG">(x, box, start)'),
    ],
)
def test_harmless(opset, nodes):
    agrees(graph(nodes), opset, x=X)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = RMSNormalization<extra = 1>(x, g)", "'extra' is unknown in opset 23"),
        ('y = LayerNormalization<epsilon = "small">(x, g)', "'epsilon' to be float"),
        ("y = Constant<value_float = 1.0, value_int = 2>()", "expected one attribute"),
    ],
)
def test_mistakes(nodes, message):
    with pytest.raises(OrtError, match=message):
        run(graph(nodes), 23, x=X)
