import numpy as np
import pytest

from pyort.base.errors import OrtError
from support.microsoft import Draw, agrees, run
from support.models import assert_same

EXPERTS, HIDDEN, INNER = 4, 64, 32


def options(draw):
    activation = draw.choice("relu", "gelu", "silu", "identity", "swiglu", "swiglu")
    chosen = {"k": draw.choice(1, 2, 4), "normalize_routing_weights": draw.choice(0, 1), "activation_type": activation}
    chosen["use_sparse_mixer"] = draw.maybe(1) if chosen["k"] == 2 else None
    if activation == "swiglu":
        chosen |= {"swiglu_fusion": 1, "swiglu_limit": draw.maybe(0.7)}
        chosen |= {"activation_alpha": draw.maybe(1.702), "activation_beta": draw.maybe(1.0)}
    return chosen, INNER * (2 if activation == "swiglu" else 1)


def tokens(draw):
    return draw.choice(draw.floats(6, HIDDEN), draw.floats(2, 3, HIDDEN)), draw.floats(6, EXPERTS)


@pytest.mark.parametrize("seed", range(24))
def test_moe(seed):
    draw = Draw(seed)
    attributes, width = options(draw)
    up = draw.floats(EXPERTS, width, HIDDEN) / 8, draw.maybe(draw.floats(EXPERTS, width))
    down = draw.floats(EXPERTS, HIDDEN, INNER) / 8, draw.maybe(draw.floats(EXPERTS, HIDDEN))
    agrees("MoE", *tokens(draw), *up, *down, **attributes)


@pytest.mark.parametrize("seed", range(48))
def test_qmoe(seed):
    draw = Draw(seed)
    attributes, width = options(draw)
    bits, block_size, with_zeros = draw.choice(4, 8), draw.choice(None, 16, 32), draw.choice(False, True)
    layers, zeros = [], []
    for columns, depth in ((width, HIDDEN), (HIDDEN, INNER)):
        blocks = (columns, depth // block_size) if block_size else (columns,)
        layers += [draw.octets(EXPERTS, columns, depth * bits // 8), draw.scales(EXPERTS, *blocks) * (16 / 2**bits)]
        layers.append(draw.maybe(draw.floats(EXPERTS, columns)))
        zeros.append(draw.octets(EXPERTS, *blocks[:-1], -(-blocks[-1] * bits // 8)) if with_zeros else None)
    inputs = [*tokens(draw), *layers, None, None, None, *zeros, None, draw.choice(None, None, draw.scales(6, EXPERTS))]
    constant = [index for index in range(2, 13) if inputs[index] is not None]
    # ONNX Runtime always rounds the activations of 8-bit blocks to 8 bits, where we do so only on request.
    attributes["accuracy_level"] = 4 if bits == 8 else draw.choice(0, 4)
    agrees("QMoE", *inputs, constant=constant, expert_weight_bits=bits, block_size=block_size, atol=1e-4, **attributes)


def test_qmoe_of_two_bits():
    draw = Draw()
    up = draw.octets(EXPERTS, INNER, HIDDEN // 4), draw.scales(EXPERTS, INNER) * 4, None
    down = draw.octets(EXPERTS, HIDDEN, INNER // 4), draw.scales(EXPERTS, HIDDEN) * 4
    agrees("QMoE", *tokens(draw), *up, *down, k=2, atol=1e-4, expert_weight_bits=2)


def test_every_layout_of_a_gated_layer_gives_the_same():
    draw = Draw()
    x, down = tokens(draw), draw.floats(EXPERTS, HIDDEN, INNER)
    gate, linear = draw.floats(2, EXPERTS, INNER, HIDDEN) / 8
    interleaved = np.stack([gate, linear], 2).reshape(EXPERTS, 2 * INNER, HIDDEN)
    swiglu = {"k": 2, "activation_type": "swiglu"}
    expected = run("MoE", *x, interleaved, None, down, swiglu_fusion=1, **swiglu)
    for actual in (
        run("MoE", *x, np.concatenate([gate, linear], 1), None, down, swiglu_fusion=2, **swiglu),
        run("MoE", *x, gate, None, down, None, linear, **swiglu),
        run("MoE", *x, gate, None, down, None, linear, k=2, activation_type="silu"),
    ):
        assert_same(actual, expected, 1e-4, 1e-5)


def test_no_tokens_and_too_many_experts():
    weights = np.ones((2, 3, 4), np.float32), None, np.ones((2, 4, 3), np.float32)
    empty = np.ones((0, 4), np.float32), np.ones((0, 2), np.float32)
    assert run("MoE", *empty, *weights).shape == (0, 4)
    with pytest.raises(OrtError, match="expected k from 1 to the 2 experts, got 3"):
        run("MoE", *empty, *weights, k=3)
