import numpy as np
import pytest
from onnx.helper import make_node

from support.engine import assert_native, dynamic_model, normal
from support.models import node_model, open_session, run_all

PAIRED = {"pyort.paired_products": "1"}


def product(a, b, paired=True):
    model, feeds = node_model("MatMul", (a, b), constant=[1])
    return run_all(open_session(model, threads=2, config={"pyort.paired_products": str(int(paired))}), feeds)[0]


def is_paired(a, b):
    return not np.array_equal(product(a, b), product(a, b, paired=False), equal_nan=True)


def error(a, b):
    """The largest, as a share of the root of the summed squares of a result's terms."""
    wide_a, wide_b = a.astype(float), b.astype(float)
    return (np.abs(product(a, b) - wide_a @ wide_b) / np.sqrt(wide_a**2 @ wide_b**2)).max()


def as_bfloat16(x):
    return (x.view(np.uint32) & 0xFFFF0000).view(np.float32)


@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(20, 256, 128), (23, 261, 130), (130, 1100, 144), (601, 300, 128)]
)
def test_bias_residual_and_activation(rows, depth, columns):
    nodes = [
        make_node("Gemm", ["x", "weight", "bias"], ["product"]),
        make_node("Add", ["residual", "product"], ["sum"]),
        make_node("Gelu", ["sum"], ["y"]),
    ]
    runs = [{"x": normal(count, depth), "residual": normal(count, columns)} for count in (rows, 3, rows + 2)]
    constants = {"weight": normal(depth, columns, scale=depth**-0.5), "bias": normal(columns)}
    assert assert_native(dynamic_model(nodes, runs[0], ["y"], constants), *runs, config=PAIRED) == ["Gemm+Add+Gelu"]
    assert is_paired(runs[0]["x"], constants["weight"])


@pytest.mark.parametrize(
    ("image", "weight", "attributes"),
    [
        ((2, 6, 20, 21), (128, 6, 7, 7), {"strides": (2, 2), "pads": (3, 3, 3, 3)}),
        ((1, 87, 50), (134, 87, 3), {"dilations": (2,)}),
        ((1, 256, 9, 9), (128, 256, 1, 1), {"strides": (2, 1)}),
    ],
)
def test_convolutions(image, weight, attributes):
    model, feeds = node_model("Conv", (normal(*image), normal(*weight, scale=0.1)), constant=[1], **attributes)
    assert_native(model, feeds, config=PAIRED)


SCALES = np.float32(10.0 ** np.linspace(-9, 9, 128))
CASES = {
    "plain": lambda a, b: (a, b),
    "positive": lambda a, b: ((a + 0.7).clip(0), np.abs(b)),  # With more zeros, leaving them out would win.
    "rows of all sizes": lambda a, b: (a * SCALES[:, None], b),
    "columns of all sizes": lambda a, b: (a, b * SCALES * 1e-4),
    "an outlier": lambda a, b: (a * np.float32([40] + [1] * 511), b),
    "weights in halves": lambda a, b: (a, as_bfloat16(b)),
}


@pytest.mark.parametrize("case", CASES)
def test_the_error_is_that_of_float32(case):
    a, b = CASES[case](normal(128, 512), normal(512, 128))
    assert is_paired(a, b)
    assert error(a, b) < 1e-5


def test_features_of_unlike_sizes_with_weights_to_match():
    sizes = np.float32(10.0 ** np.linspace(-4, 4, 512))
    assert error(normal(40, 512) * sizes, normal(512, 128) / sizes[:, None]) < 1e-5


def test_a_column_that_ignores_a_huge_feature():
    a, b = normal(40, 256), normal(256, 128)
    a[:, 5] *= 1e7
    b[5, 70] = 0
    assert error(a, b) < 1e-3
    np.testing.assert_array_equal(product(a, b)[:, 70], product(a, b, paired=False)[:, 70])


@pytest.mark.parametrize("extreme", [np.nan, np.inf, 1e30])
def test_extremes_give_what_the_direct_product_gives(extreme):
    a, b = normal(24, 256), normal(256, 128)
    spoilt_a, spoilt_b = a.copy(), b.copy()
    spoilt_a[3, 9] = spoilt_b[9, ::4] = extreme
    np.testing.assert_array_equal(product(spoilt_a, b)[3], product(spoilt_a, b, paired=False)[3])
    assert np.isfinite(np.delete(product(spoilt_a, b), 3, 0)).all()
    assert not is_paired(a, spoilt_b)
    assert not is_paired(a * np.float32(1e-30), b)


@pytest.mark.parametrize("features", [1, 4, 25])
def test_one_row_with_huge_features_that_a_column_ignores(features):
    a, b = normal(256, 256), normal(256, 256, scale=0.06)
    a[5, :features], b[:features, 7] = 1.7e9, 0
    assert is_paired(a, b)
    assert error(a, b) < 1e-5


@pytest.mark.parametrize("every", [1, 40])
def test_a_one_hot_row_selects_exactly(every):
    a, b = normal(256, 256), normal(256, 128)
    a[::every] = np.eye(256)[::every]
    np.testing.assert_array_equal(product(a, b)[::every], b[::every])


def test_one_column_of_whole_numbers_stays_exact():
    a, b = normal(24, 256, scale=50).round(), normal(256, 128, scale=50)
    b[:, 3] = b[:, 3].round()
    np.testing.assert_array_equal(product(a, b)[:, 3], a.astype(int) @ b[:, 3].astype(int))


def test_rows_and_columns_of_zeros_give_zeros():
    a, b = normal(24, 256), normal(256, 128)
    a[7] = b[:, 9] = 0
    assert is_paired(a, b)
    y = product(a, b)
    assert not y[7].view(np.uint32).any()
    assert not y[:, 9].view(np.uint32).any()


def test_whole_and_sparse_weights_stay_exact():
    a = normal(24, 256)
    assert not is_paired(a, normal(256, 128, scale=50).round())
    np.testing.assert_array_equal(product(a, np.eye(256, dtype=np.float32) / 2), a / 2)


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("rows", [1, 2, 3, 4, 169])
@pytest.mark.parametrize(("depth", "columns"), [(512, 1000), (200, 72), (300, 193)])
def test_equal_columns_give_equal_bits(depth, columns, rows, paired):
    """ONNX's own test models have such weights, and a Softmax of huge scores behind them."""
    y = product(np.abs(normal(rows, depth)), np.full((depth, columns), 0.02, np.float32), paired)
    assert (y == y[:, :1]).all()
