import numpy as np
import pytest

from support.engine import assert_native, assert_native_node, normal
from support.models import node_model, open_session, run_all, run_node
from support.ulps import ulps_from

LAYERS = [("RNN", 1, {}), ("GRU", 3, {}), ("GRU", 3, {"linear_before_reset": 1}), ("LSTM", 4, {})]


@pytest.mark.parametrize(
    ("direction", "layout"), [("forward", 0), ("reverse", 1), ("bidirectional", 0), ("bidirectional", 1)]
)
@pytest.mark.parametrize(("op_type", "gates", "attributes"), LAYERS)
def test_layers(op_type, gates, attributes, direction, layout):
    sides, states, hidden = 1 + (direction == "bidirectional"), 1 + (op_type == "LSTM"), 21
    x, state = (normal(*(3, size)[:: 2 * layout - 1], width) for size, width in ((5, 7), (sides, hidden)))
    weights = normal(sides, gates * hidden, 7, scale=0.3), normal(sides, gates * hidden, hidden, scale=0.3)
    settings = attributes | {"hidden_size": hidden, "direction": direction, "layout": layout, "outputs": 1 + states}
    assert_native_node(op_type, x, *weights, constant=[1, 2], **settings)
    optional = normal(sides, 2 * gates * hidden), np.int32([5, 0, 2]), *[state] * states
    assert_native_node(op_type, x, *weights, *optional, constant=[1, 2, 3] * layout, **settings)


@pytest.mark.parametrize("steps", [4, 5])
@pytest.mark.parametrize(("op_type", "gates", "attributes"), LAYERS)
def test_wide_layers_are_shared_among_threads(op_type, gates, attributes, steps):
    hidden, states = 192, 1 + (op_type == "LSTM")
    weights = normal(2, gates * hidden, 7, scale=0.3), normal(2, gates * hidden, hidden, scale=0.07)
    optional = normal(2, 2 * gates * hidden), np.int32([steps, 0, 2, 1, 3]), *[normal(2, 5, hidden)] * states
    settings = attributes | {"hidden_size": hidden, "direction": "bidirectional", "outputs": 1 + states}
    assert_native_node(op_type, normal(steps, 5, 7), *weights, *optional, constant=[1, 2, 3], **settings)


@pytest.mark.parametrize(("batch", "hidden"), [(1, 70), (1, 260), (2, 150), (13, 150), (110, 20)])
@pytest.mark.parametrize(("op_type", "gates", "attributes"), LAYERS)
def test_bits_do_not_depend_on_how_threads_share_a_layer(op_type, gates, attributes, batch, hidden):
    inputs = normal(3, batch, 7), normal(2, gates * hidden, 7, scale=0.3), normal(2, gates * hidden, hidden, scale=0.07)
    settings = attributes | {"hidden_size": hidden, "direction": "bidirectional"}
    model, feeds = node_model(op_type, inputs, constant=[1, 2], **settings)
    assert_native(model, feeds)
    config = {"session.intra_op.allow_spinning": "0"}
    alone, *shared = (run_all(open_session(model, threads=count, config=config), feeds)[0] for count in (1, 2, 7))
    assert all(np.array_equal(alone, y) for y in shared)


@pytest.mark.parametrize(
    ("op_type", "gates", "attributes"),
    [
        ("LSTM", 4, {"clip": 0.5}),
        ("LSTM", 4, {"input_forget": 1}),
        ("LSTM", 4, {"activations": ["HardSigmoid", "Softsign", "Elu", "Sigmoid", "Relu", "ScaledTanh"]}),
        ("GRU", 3, {"activations": ["HardSigmoid", "LeakyRelu", "Softplus", "Tanh"], "activation_alpha": [0.3, 0.1]}),
        ("GRU", 3, {"linear_before_reset": 1, "clip": 0.7}),
        ("RNN", 1, {"activations": ["Affine", "ThresholdedRelu"], "activation_beta": [0.2], "clip": 2.0}),
    ],
)
def test_other_activations_clipping_and_peepholes(op_type, gates, attributes):
    weights = normal(2, gates * 21, 7, scale=0.3), normal(2, gates * 21, 21, scale=0.2), normal(2, 2 * gates * 21)
    peepholes = (None, None, None, normal(2, 63)) * (op_type == "LSTM")
    settings = attributes | {"hidden_size": 21, "direction": "bidirectional"}
    assert_native_node(op_type, normal(4, 3, 7), *weights, *peepholes, constant=[1, 2], **settings)


def test_a_cell_s_tanh_is_within_four_ulps():
    sizes = np.concatenate([np.geomspace(1e-38, 1e38, 4000), np.linspace(0, 11, 60000)]).astype(np.float32)
    x, one, zero = np.concatenate([sizes, -sizes]), np.ones((1, 1, 1), np.float32), np.zeros((1, 1, 1), np.float32)
    y = run_node("RNN", x.reshape(1, -1, 1), one, zero, hidden_size=1, constant=[1, 2]).ravel()
    assert ulps_from(y, np.tanh(x.astype(np.float64))).max() <= 4
    assert np.abs(y).max() == 1
