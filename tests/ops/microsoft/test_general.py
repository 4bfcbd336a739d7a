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
        scale=draw.maybe(0.3),
    )


def test_causal_convolution():
    draw = Draw()
    inputs = draw.floats(2, 3, 5), draw.floats(3, 1, 4), draw.floats(3)
    agrees("CausalConvWithState", *inputs, outputs=2, ndim=1, activation="silu")
    agrees("CausalConvWithState", *inputs, draw.floats(2, 3, 6), outputs=2, dilation=2)
    for past in (None, draw.floats(2, 3, 1, 3)):
        agrees("CausalConvWithState", draw.floats(2, 5, 1, 3), *inputs[1:], past, outputs=2, channels_last=1)
    with pytest.raises(OrtError, match="only 0 is supported as state_window, and the node has 2"):
        run("CausalConvWithState", *inputs, state_window=2)


def test_gates():
    draw = Draw()
    x, y = draw.floats(2, 2, 3, 8)
    agrees("LinearAttentionGate", x, *draw.floats(2, 8), y, outputs=2)
    agrees("GatedAdd", x, y, draw.floats(2, 3, 1))
    agrees("ScaledSiLU", x, alpha=0.3)
    agrees("ScaledSiLU", x, np.float32(2))
    for activation in ("silu", "sigmoid"):
        agrees("GatedRMSNorm", x, draw.floats(4), y, activation=activation, epsilon=0.1)


@pytest.mark.parametrize("seed", range(24))
def test_gated_delta_net(seed):
    draw, rule = Draw(seed), ("linear", "gated", "delta", "gated_delta")[seed % 4]
    tokens, heads = draw.choice((6,), (2, 3)), draw.choice(2, 4)
    inputs = [draw.floats(*tokens, *shape) / 2 for shape in ((2, 8), (2, 8), (heads, 4))]
    if draw.choice(True, False):
        inputs = [np.concatenate([x.reshape(*tokens, -1) for x in inputs], -1), None, None]
    gate = draw.choice("none", "softplus", "sigmoid") if "gated" in rule else "none"
    per_head = draw.choice((heads,), (heads, 8))
    agrees(
        "GatedDeltaNet",
        *inputs,
        draw.maybe(np.int32([0, 1, 6])) if len(tokens) == 1 else None,
        -draw.scales(*tokens, *per_head) * 10 if "gated" in rule else None,
        draw.scales(*tokens, heads) * 10 if "delta" in rule else None,
        draw.floats(2, heads, 4, 8),
        *((draw.floats(heads), draw.floats(*per_head)) if gate != "none" else ()),
        outputs=2,
        update_rule=rule,
        gate_activation=gate,
        beta_activation=draw.choice("none", "sigmoid") if "delta" in rule else "none",
        qk_l2_norm=draw.choice(0, 1),
        scale=draw.choice(0.0, 0.2),
        gate_lower_bound=draw.maybe(-2.0),
    )


@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [0, 1])
def test_grid_sample(padding_mode, align_corners):
    inputs = Draw().floats(1, 2, 4, 5), Draw(1).floats(1, 3, 3, 2)
    agrees("GridSample", *inputs, padding_mode=padding_mode, align_corners=align_corners)


def test_unique_pad_and_unfold():
    x = Draw().integers(0, 5, 3, 7, dtype=np.float32)
    agrees("Unique", x[0], outputs=3)
    agrees("Pad", x, np.array([[1, 0, 0, 2]]), np.float32([9]))
    agrees("Pad", x, np.array([1, 0, 0, 2]), mode="reflect")
    agrees("UnfoldTensor", x, size=3, step=2)
    agrees("UnfoldTensor", x, size=2, dim=0)


@pytest.mark.parametrize("positive", [0, 1])
def test_murmur_hash(positive):
    words = np.array([["", "a", "ab", "éa"], ["abcd", "abcde", "z", "a longer text"]], object)
    numbers = [Draw().integers(0, 2**31, 2, 3, dtype=dtype) for dtype in (np.int32, np.uint64, np.float32, np.float64)]
    for x in (words, *numbers):
        agrees("MurmurHash3", x, positive=positive, seed=42)


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("size", [(4, 5), (1, 3), (2, 1)])
def test_crop_and_resize(mode, size):
    draw = Draw()
    boxes = np.vstack([draw.floats(8, 4) / 3 + 0.5, np.float32([[0, 0, 1, 1]])])
    inputs = draw.floats(2, 3, 6, 9), boxes, draw.integers(0, 2, 9), np.int32(size)
    agrees("CropAndResize", *inputs, mode=mode, extrapolation_value=7.0)


def test_conv_transpose_with_dynamic_pads():
    draw = Draw()
    inputs = draw.floats(1, 2, 4, 5), draw.floats(2, 3, 3, 3), np.array([1, 0, 0, 2]), draw.floats(3)
    agrees("ConvTransposeWithDynamicPads", *inputs, strides=[2, 2], output_padding=[1, 0])


@pytest.mark.parametrize("size", [1, 2, 3, 12, 20])
def test_ngram_repeat_block(size):
    agrees("NGramRepeatBlock", Draw().integers(0, 3, 6, 12, dtype=np.int64), Draw().floats(6, 5), ngram_size=size)


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (5, 1), (1, 7, 12), (9, 4)])
def test_dynamic_time_warping(shape):
    agrees("DynamicTimeWarping", Draw().floats(*shape))
    agrees("DynamicTimeWarping", Draw().integers(0, 2, *shape, dtype=np.float32))  # with many ties


@pytest.mark.parametrize("across_channels", [0, 1])
@pytest.mark.parametrize("normalize_variance", [0, 1])
def test_experimental_operators_that_became_standard(across_channels, normalize_variance):
    x, old = Draw().floats(2, 3, 4, 5), {"domain": "", "opset": 8}
    agrees(
        "MeanVarianceNormalization", x, across_channels=across_channels, normalize_variance=normalize_variance, **old
    )
    agrees("ThresholdedRelu", x, alpha=0.3, **old)
    agrees("DynamicSlice", x, np.array([1, -3]), np.array([9, 4]), np.array([1, 3]), **old)
