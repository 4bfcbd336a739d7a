import numpy as np
import pytest

from pyort.base.errors import OrtError
from support.microsoft import Draw, agrees, run


def test_forerunners_of_standard_operators():
    x = Draw().floats(2, 3, 4, 4)
    agrees("ExpandDims", x, np.int32(-2), constant=(1,))
    agrees("GatherND", x, np.int32([[1, 2], [0, 1]]))
    agrees("GridSample", x, Draw(1).floats(2, 3, 3, 2), mode="bicubic")
    agrees("GridSample", x, Draw(1).floats(2, 3, 3, 2))
    agrees("Trilu", x, np.int64(1), upper=0)
    agrees("Range", np.int32(2), np.int32(7))
    agrees("Range", np.float32(2), np.float32(-1), np.float32(-0.5))


def test_products_and_distances():
    draw = Draw()
    agrees("MatMulInteger16", *draw.integers(-9999, 9999, 2, 4, 4, dtype=np.int16))
    agrees("Inverse", draw.floats(2, 3, 3))
    assert np.isnan(run("Inverse", np.ones((2, 2), np.float32))).all()
    for metric in ("sqeuclidean", "euclidean"):
        agrees("CDist", draw.floats(3, 4), draw.floats(5, 4), metric=metric)


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(("queries", "keys", "states"), [(2, 2, 2), (4, 2, 2), (2, 2, 4), (2, 4, 4)])
def test_linear_attention(rule, queries, keys, states):
    draw = Draw(len(rule))
    agrees(
        "LinearAttention",
        *(draw.floats(2, 3, width) / 2 for width in (queries * 4, keys * 4, states * 5)),
        draw.maybe(draw.floats(2, states, 4, 5)),
        -draw.scales(2, 3, states * draw.choice(1, 4)) * 10 if "gated" in rule else None,
        draw.scales(2, 3, draw.choice(1, states)) * 10 if "delta" in rule else None,
        outputs=2,
        q_num_heads=queries,
        kv_num_heads=states,
        update_rule=rule,
    )


def test_causal_convolution():
    draw = Draw()
    inputs = draw.floats(2, 3, 5), draw.floats(3, 1, 4), draw.floats(3)
    agrees("CausalConvWithState", *inputs, outputs=2, ndim=1, activation="silu")
    agrees("CausalConvWithState", *inputs, draw.floats(2, 3, 6), outputs=2, dilation=2)
    with pytest.raises(OrtError, match="only 0 is supported as state_window, and the node has 2"):
        run("CausalConvWithState", *inputs, state_window=2)


def test_gates():
    draw = Draw()
    x, y = draw.floats(2, 2, 3, 8)
    agrees("LinearAttentionGate", x, *draw.floats(2, 8), y, outputs=2)
    agrees("GatedAdd", x, y, draw.floats(2, 3, 1))
    for activation in ("silu", "sigmoid"):
        agrees("GatedRMSNorm", x, draw.floats(4), y, activation=activation, epsilon=0.1)
