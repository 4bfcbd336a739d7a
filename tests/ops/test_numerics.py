"""The definitions on data with structure: one NaN or huge value, masks, and the tails of functions."""

import math
from decimal import Decimal, localcontext

import numpy as np
import pytest

from support.microsoft import Draw
from support.models import node_model, open_reference, run_all
from support.ulps import ulps_from

MICROSOFT = {"domain": "com.microsoft"}
ML = {"domain": "ai.onnx.ml", "opset": 1}
SPECIAL = [np.nan, np.inf, -np.inf, 1e30]


def define(op_type, *inputs, **arguments):
    model, feeds = node_model(op_type, inputs, **arguments)
    return run_all(open_reference(model), feeds)[0]


def exact_gelu(x):
    return x * math.erfc(-x / math.sqrt(2)) / 2


def exact_tanh_gelu(x):
    return x / (1 + math.exp(-math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)))


@pytest.mark.parametrize(
    ("op_type", "attributes", "exact", "lowest"),
    [
        ("Sigmoid", {}, lambda x: 1 / (1 + math.exp(-x)), -110),
        ("Gelu", {}, exact_gelu, -12.9),
        ("Gelu", {"approximate": "tanh"}, exact_tanh_gelu, -12),
    ],
)
def test_negative_tails_keep_their_digits(op_type, attributes, exact, lowest):
    x = np.linspace(lowest, 12, 50_001, dtype=np.float32)
    expected = np.array([exact(number) for number in x.tolist()])
    assert ulps_from(define(op_type, x, **attributes), expected).max() <= 4
    np.testing.assert_allclose(define(op_type, x.astype(np.float64), **attributes), expected, 1e-12)
    ends = define(op_type, np.float32([-3e38, 3e38, np.nan]), **attributes)
    np.testing.assert_array_equal(ends, np.float32([0, 1 if op_type == "Sigmoid" else 3e38, np.nan]))


def assert_stays_local(run, x, place, special, readers):
    """Only the outputs at `readers` change, and they all do."""
    clean, x = run(x), x.copy()
    x[place] = special
    expected = np.zeros(clean.shape, bool)
    expected[readers] = True
    np.testing.assert_array_equal(run(x) != clean, expected)


def causal_attention(name, value):
    query, key = Draw(1).floats(2, 1, 6, 8)
    if name == "Attention":
        return define(name, query, key, value, opset=23, is_causal=1, q_num_heads=1, kv_num_heads=1)
    if name == "MultiHeadAttention":
        return define(name, query, key, value, num_heads=1, unidirectional=1, **MICROSOFT)
    lengths = np.int32([5]), np.array(6, np.int32)
    return define(name, query, key, value, None, None, *lengths, outputs=3, num_heads=1, kv_num_heads=1, **MICROSOFT)


@pytest.mark.parametrize("special", SPECIAL)
@pytest.mark.parametrize("name", ["Attention", "MultiHeadAttention", "GroupQueryAttention"])
def test_causal_attention_ignores_a_later_value(name, special):
    assert_stays_local(lambda v: causal_attention(name, v), Draw().floats(1, 6, 8), (0, 4, 2), special, np.s_[0, 4:, 2])


def test_attention_reads_an_infinity_and_not_the_nan_that_is_masked():
    zeros, value = np.zeros((1, 1, 3, 1), np.float32), np.float32([1, -np.inf, np.nan]).reshape(1, 1, 3, 1)
    y = define("Attention", zeros, zeros, value, np.tri(3, dtype=bool), opset=23)
    np.testing.assert_array_equal(y, value)


@pytest.mark.parametrize("special", SPECIAL)
def test_sparse_product_reads_only_the_rows_that_it_names(special):
    sparse = np.float32([[2, 0, 0], [0, -3, 0], [0, 1, 1]])
    assert_stays_local(
        lambda b: define("SparseToDenseMatMul", sparse, b, **MICROSOFT),
        Draw().floats(3, 4),
        (1, 2),
        special,
        np.s_[1:, 2],
    )


@pytest.mark.parametrize("special", SPECIAL)
@pytest.mark.parametrize(
    ("op_type", "weight", "attributes", "readers"),
    [
        ("AveragePool", None, {"kernel_shape": [3], "pads": [1, 1]}, np.s_[0, 2, 3:6]),
        ("LpPool", None, {"kernel_shape": [3], "pads": [1, 1]}, np.s_[0, 2, 3:6]),
        ("LRN", None, {"size": 3}, np.s_[0, 1:4, 4]),
        ("Conv", (2, 5, 3), {"dilations": [2], "pads": [2, 2]}, np.s_[0, :, 2:7:2]),
        ("ConvTranspose", (5, 2, 3), {"strides": [4]}, np.s_[0, :, 16:19]),
    ],
)
def test_windows_keep_a_value_to_themselves(op_type, weight, attributes, readers, special):
    weights = [Draw(1).floats(*weight)] if weight else []
    assert_stays_local(
        lambda x: define(op_type, x, *weights, **attributes), Draw().floats(1, 5, 9), (0, 2, 4), special, readers
    )


def test_crop_and_resize_weighs_its_pixels():
    def crop(row, width):
        box, size = np.float32([[0, 0, 1, 1]]), np.int32([1, width])
        return define("CropAndResize", np.float32(row).reshape(1, 1, 1, -1), box, np.int32([0]), size, **MICROSOFT)

    assert crop([1, np.inf, 3], 5).ravel().tolist() == [1, np.inf, np.inf, np.inf, 3]
    assert (crop([1, 1, 1], 23) == 1).all()
    np.testing.assert_allclose(crop([1.1e9, 1], 4097).ravel(), np.linspace(1.1e9, 1, 4097), 2**-16)


def test_squares_beyond_float32_give_finite_results():
    huge = np.float32([[3e25, 4e25]])
    distance = define("CDist", huge, 0 * huge, metric="euclidean", **MICROSOFT)
    np.testing.assert_allclose(distance, [[5e25]], 1e-6)
    response = define("LRN", huge.reshape(1, 2, 1), size=3, alpha=3.0, beta=0.5)
    np.testing.assert_allclose(response.ravel(), [0.6, 0.8], 1e-6)
    head, value = huge.reshape(1, 1, 1, 2), np.ones((1, 1, 1, 2), np.float32)
    options = {"qk_l2_norm": 1, "update_rule": "linear", "scale": 1.0}
    np.testing.assert_allclose(define("GatedDeltaNet", head, head, value, **options, **MICROSOFT), value, 1e-6)


def test_distances_to_support_vectors_survive_an_outlier():
    vectors = np.float32([[0, 1], [1, 0], [0, 2], [1.7e9, 1], [1.7e9, 2]])
    x = vectors + np.float32([0, 0.25])
    kernel = {"kernel_type": "RBF", "kernel_params": [0.5, 0.0, 0.0], "support_vectors": vectors.ravel().tolist()}
    y = define("SVMRegressor", x, n_supports=5, coefficients=[1.0] * 5, rho=[0.0], **kernel, **ML)
    expected = np.exp(-0.5 * np.square(np.float64(x)[:, None] - vectors).sum(2)).sum(1, keepdims=True)
    np.testing.assert_allclose(y, expected, 1e-6)


def exact_probit(score):
    """Winitzki's formula as he gives it, with digits to spare for its cancellations."""
    with localcontext(prec=100):
        centered, a = 2 * Decimal(score) - 1, Decimal("0.147")
        logarithm = (1 - centered**2).ln()
        middle = 2 / (Decimal(math.pi) * a) + logarithm / 2
        return math.copysign((2 * ((middle**2 - logarithm / a).sqrt() - middle)).sqrt(), centered)


def test_probit_in_the_tail_and_around_one_half():
    scores = np.float32([0, 1e-30, 0.01, 0.3, 0.5 + 2**-24, 1 - 2**-24, 1])
    y = define("LinearRegressor", scores[:, None], coefficients=[1.0], post_transform="PROBIT", **ML)
    np.testing.assert_allclose(y.ravel(), [-np.inf, *map(exact_probit, scores[1:-1].tolist()), np.inf], 1e-6)
