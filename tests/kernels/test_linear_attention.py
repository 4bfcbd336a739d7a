import numpy as np
import pytest

from pyort.base.errors import OrtError
from support.engine import assert_native_node, normal
from support.models import run_node

MICROSOFT = {"domain": "com.microsoft"}


@pytest.mark.parametrize(
    ("rule", "decay_width", "beta_width"), [("linear", 0, 0), ("gated", 20, 0), ("delta", 0, 1), ("gated_delta", 2, 2)]
)
@pytest.mark.parametrize(("domain", "query_heads", "key_heads"), [("", 4, 2), ("com.microsoft", 1, 1)])
def test_update_rules_with_shared_heads(domain, query_heads, key_heads, rule, decay_width, beta_width):
    operands = normal(2, 7, query_heads * 10), normal(2, 7, key_heads * 10, scale=0.3), normal(2, 7, 2 * 70)
    decay = -np.abs(normal(2, 7, decay_width)) if decay_width else None
    beta = np.abs(normal(2, 7, beta_width, scale=0.3)) if beta_width else None
    settings = {"domain": domain, "opset": 27, "q_num_heads": query_heads, "kv_num_heads": 2, "update_rule": rule}
    for state in (None, normal(2, 2, 10, 70)):
        assert_native_node("LinearAttention", *operands, state, decay, beta, outputs=2, **settings)


@pytest.mark.parametrize("activation", ["none", "qwen", "kda"])
def test_delta_nets_in_batches_and_packed(activation):
    settings = MICROSOFT | {"qk_l2_norm": 1, "beta_activation": "sigmoid", "gate_activation": activation, "outputs": 3}
    state, parameters = normal(3, 4, 9, 8), (normal(4), normal(4) + 1)
    operands = normal(3, 5, 2, 8), normal(3, 5, 2, 8) + 1, normal(3, 5, 4, 9)
    gates = -np.abs(normal(3, 5, 4, 8)), normal(3, 5, 4)
    assert_native_node("GatedDeltaNet", *operands, None, *gates, None, *parameters, **settings)
    packed, gates = (normal(15, 2 * 16 + 36), None, None), (-np.abs(normal(15, 4)), normal(15, 4))
    for offsets in (None, np.int32([0, 4, 4, 15])):
        assert_native_node("GatedDeltaNet", *packed, offsets, *gates, state, *parameters, **settings)
    with pytest.raises(OrtError, match="cu_seqlens"):
        run_node("GatedDeltaNet", *packed, np.int32([0, 99, 4, 15]), *gates, state, *parameters, **settings)


@pytest.mark.parametrize("length", [1, 13])
def test_causal_convolutions(length):
    weights = normal(21, 1, 4), normal(21)
    settings = {"outputs": 2, "dilation": 2, "activation": "silu"}
    assert_native_node("CausalConvWithState", normal(2, 21, length), *weights, normal(2, 21, 6), opset=27, **settings)
    settings = MICROSOFT | {"outputs": 2, "channels_last": 1, "constant": [1]}
    assert_native_node("CausalConvWithState", normal(2, length, 3, 7), weights[0], **settings)
