"""Products whose rows are mostly zeros."""

import numpy as np
import pytest
from onnx.helper import make_node

from support.engine import assert_native, dynamic_model, normal
from support.models import node_model, open_session, run_all

NARROWINGS = {
    "float32": lambda x: x,
    "float16": lambda x: x.astype(np.float16).astype(np.float32),
    "bfloat16": lambda x: (x.view(np.uint32) & 0xFFFF0000).view(np.float32),
}


def sparse(*shape):
    """About one number in fifteen is not zero."""
    x = normal(*shape)
    return np.where(np.abs(x) > 1.83, x, 0)


def product(a, b):
    model, feeds = node_model("MatMul", (a, b), constant=[1])
    return run_all(open_session(model, threads=2, config={"pyort.paired_products": "0"}), feeds)[0]


def skips_zeros(a, b):
    """The dense product adds in another order. One infinite weight, whose column is not compared, forces it."""
    spoiled = b.copy()
    spoiled[0, 0] = np.inf
    return not np.array_equal(product(a, b)[:, 1:], product(a, spoiled)[:, 1:], equal_nan=True)


@pytest.mark.parametrize("narrowing", NARROWINGS)
@pytest.mark.parametrize(("rows", "depth", "columns"), [(17, 333, 224), (263, 70, 1001), (530, 531, 127)])
def test_bias_residual_and_activation(rows, depth, columns, narrowing):
    nodes = [
        make_node("Gemm", ["x", "weight", "bias"], ["product"]),
        make_node("Add", ["residual", "product"], ["sum"]),
        make_node("Gelu", ["sum"], ["y"]),
    ]
    runs = [{"x": x, "residual": normal(len(x), columns)} for x in (sparse(rows, depth), normal(9, depth))]
    constants = {"weight": NARROWINGS[narrowing](normal(depth, columns, scale=0.1)), "bias": normal(columns)}
    assert assert_native(dynamic_model(nodes, runs[0], ["y"], constants), *runs) == ["Gemm+Add+Gelu"]
    assert skips_zeros(runs[0]["x"], constants["weight"])


@pytest.mark.parametrize(
    ("image", "weight", "attributes"),
    [
        ((2, 25, 20, 21), (120, 25, 3, 3), {"strides": (2, 2), "pads": (1, 1, 1, 1)}),
        ((1, 87, 50), (250, 87, 3), {"dilations": (2,)}),
        ((1, 256, 9, 9), (128, 256, 1, 1), {"strides": (2, 1)}),
    ],
)
def test_convolutions(image, weight, attributes):
    assert_native(*node_model("Conv", (sparse(*image), normal(*weight, scale=0.1)), constant=[1], **attributes))


@pytest.mark.parametrize("narrowing", NARROWINGS)
@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 1100, 256), (2, 531, 4000)])
def test_few_rows(rows, depth, columns, narrowing):
    a, b = sparse(rows, depth), NARROWINGS[narrowing](normal(depth, columns))
    a[:, 100:400] = 0
    assert_native(*node_model("MatMul", (a, b), constant=[1]))
    assert skips_zeros(a, b)


def test_dense_rows_keep_the_dense_product():
    assert not skips_zeros(np.maximum(normal(40, 200) + 1, 0), normal(200, 128))


@pytest.mark.parametrize("narrowing", NARROWINGS)
@pytest.mark.parametrize("special", [np.inf, np.nan])
@pytest.mark.parametrize(("operand", "place"), [(0, (7, 299)), (1, (100, 3)), (1, (298, 255))])
def test_what_is_not_finite_reaches_the_outputs_that_read_it(operand, place, special, narrowing):
    a, b = operands = sparse(40, 300), NARROWINGS[narrowing](normal(300, 256))
    operands[operand][place] = special
    with np.errstate(invalid="ignore"):
        expected = (a[..., None].astype(float) * b).sum(1)
    np.testing.assert_allclose(product(a, b), expected, 1e-5, 1e-5)


def test_the_longest_sums_stay_accurate():
    a, b = np.float32(sparse(8, 2**15) != 0), np.full((2**15, 128), 0.1, np.float32)
    np.testing.assert_allclose(product(a, b), a.astype(float) @ b, 2**-16)


@pytest.mark.parametrize("rows", [2, 40])
def test_a_huge_number_reaches_only_its_own_row(rows):
    a, b = sparse(rows, 512), normal(512, 512)
    spoiled = a.copy()
    spoiled[0, np.flatnonzero(a[0])[0]] = 1e36
    assert skips_zeros(spoiled, b)
    np.testing.assert_array_equal(product(spoiled, b)[1:], product(a, b)[1:])
    np.testing.assert_allclose(product(spoiled, b)[0], spoiled[0].astype(np.float64) @ b, rtol=1e-6)
