import numpy as np
import pytest

from support.engine import assert_native_node, normal, whole
from support.models import assert_same, node_model, open_reference, open_session, run_all

pytestmark = pytest.mark.by_feature

EXPERTS = 5
GATED = {"activation_type": "swiglu", "activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.7}
ACTIVATIONS = [
    *({"activation_type": name} for name in ("relu", "relu2", "gelu", "silu", "identity")),
    {"activation_type": "geglu", "swiglu_fusion": 2},
    GATED | {"swiglu_fusion": 1},
    GATED | {"swiglu_fusion": 2, "swiglu_limit_after_activation": 1},
]


def assert_native_mixture(op_type, *inputs, **settings):
    constant = [index for index in range(2, min(len(inputs), 14)) if inputs[index] is not None]
    assert_native_node(op_type, *inputs, domain="com.microsoft", constant=constant, **settings)


def weights(columns, depth):
    return normal(EXPERTS, columns, depth, scale=depth**-0.5)


def quantized(columns, depth, blocks, bits=4):
    scales = np.abs(normal(EXPERTS, columns, *[blocks] * (blocks > 1), scale=0.02))
    return whole(np.uint8, EXPERTS, columns, depth * bits // 8), scales, normal(EXPERTS, columns)


@pytest.mark.parametrize("tokens", [(1,), (2, 60)])
@pytest.mark.parametrize("settings", ACTIVATIONS)
def test_float_experts(settings, tokens):
    width = 38 * (1 + ("swiglu_fusion" in settings))
    layers = weights(width, 21), normal(EXPERTS, width), weights(21, 38), normal(EXPERTS, 21)
    assert_native_mixture("MoE", normal(*tokens, 21), normal(np.prod(tokens), EXPERTS), *layers, k=2, **settings)


@pytest.mark.parametrize("k", [1, 3, EXPERTS])
def test_tied_logits_a_third_layer_and_the_older_order_of_axes(k):
    up, down = weights(16, 24).reshape(EXPERTS, 24, 16), weights(24, 16).reshape(EXPERTS, 16, 24)
    inputs = normal(9, 24), normal(9, EXPERTS).round(), up, None, down, None, up[::-1].copy()
    assert_native_mixture("MoE", *inputs, k=k, activation_type="silu", normalize_routing_weights=1)


def test_nan_among_the_logits_is_as_in_the_definition():
    logits = normal(4, EXPERTS)
    logits[1, 2] = np.nan
    inputs = normal(4, 8), logits, weights(8, 8), None, weights(8, 8)
    model, feeds = node_model("MoE", inputs, domain="com.microsoft", constant=[2, 4], k=2)
    assert_same(run_all(open_session(model), feeds), run_all(open_reference(model), feeds))


@pytest.mark.parametrize(
    ("block", "has_zeros", "accuracy"), [(0, False, 0), (32, False, 0), (32, True, 0), (32, True, 4)]
)
@pytest.mark.parametrize("has_shares", [False, True])
def test_experts_of_four_bits(block, has_zeros, accuracy, has_shares):
    layers = *quantized(128, 192, 192 // (block or 192)), *quantized(192, 64, 64 // (block or 64)), None, None, None
    zeros = [whole(np.uint8, EXPERTS, *shape) if has_zeros else None for shape in ((128, 3), (192, 1))]
    shares = np.abs(normal(11, EXPERTS))[::-1].copy() if has_shares else None
    settings = GATED | {"swiglu_fusion": 1, "k": 2, "block_size": block, "accuracy_level": accuracy}
    inputs = normal(11, 192), normal(11, EXPERTS), *layers, *zeros, None, shares
    assert_native_mixture("QMoE", *inputs, atol=5e-3 if accuracy else 2e-5, **settings)


@pytest.mark.parametrize("block", [0, 16, 64])
@pytest.mark.parametrize("bits", [2, 8])
def test_experts_of_other_widths(bits, block):
    layers = *quantized(128, 192, 192 // (block or 192), bits), *quantized(192, 64, 64 // (block or 64), bits)
    settings = GATED | {"swiglu_fusion": 1, "k": 2, "block_size": block, "expert_weight_bits": bits}
    x = normal(11, 192, scale=0.5 ** (bits - 2))
    assert_native_mixture("QMoE", x, normal(11, EXPERTS), *layers, atol=2e-4, **settings)
