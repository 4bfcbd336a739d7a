import numpy as np
import pytest
from onnx.helper import make_node

from support.engine import assert_native, assert_native_node, dynamic_model, normal
from support.models import make_model, open_session, run_all, run_node

SIZES = [(1, 1, 1), (1, 70, 200), (5, 3, 17), (7, 513, 65), (13, 1100, 48), (200, 33, 130), (2, 64, 1)]


@pytest.mark.parametrize("constant", [(), (1,)])
@pytest.mark.parametrize(("rows", "depth", "columns"), SIZES)
def test_matrices(rows, depth, columns, constant):
    assert_native_node("MatMul", normal(rows, depth), normal(depth, columns), constant=constant, atol=1e-4)


@pytest.mark.parametrize(
    "shapes",
    [((5,), (5,)), ((5,), (3, 5, 7)), ((2, 3, 5), (5,)), ((2, 1, 4, 5), (3, 5, 18)), ((4, 5), (2, 3, 5, 6))],
)
def test_vectors_and_batches(shapes):
    assert_native_node("MatMul", normal(*shapes[0]), normal(*shapes[1]))


@pytest.mark.parametrize("bias", [(), (19,), (7, 1), (7, 19)])
@pytest.mark.parametrize(("transA", "transB"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_gemm(transA, transB, bias):
    a, b = normal(*(7, 21)[:: 1 - 2 * transA]), normal(*(21, 19)[:: 1 - 2 * transB])
    for constant in ((), (1, 2)):
        assert_native_node(
            "Gemm", a, b, normal(*bias), alpha=0.5, beta=2.0, transA=transA, transB=transB, constant=constant
        )


def test_nan_and_infinity_stay_in_their_rows():
    a = normal(8, 40)
    a[2, 39], a[5, 0] = np.nan, np.inf
    assert_native_node("MatMul", a, normal(40, 21), constant=[1])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("depth", "columns"), [(1100, 257), (300, 1000), (70, 1536), (1030, 64)])
def test_one_row_reads_several_panels_at_once(depth, columns, dtype):
    nodes = [make_node("Gemm", ["x", "weight", "bias"], ["sum"]), make_node("Mul", ["sum", "gate"], ["y"])]
    feeds = {"x": normal(1, depth), "gate": normal(1, columns)}
    constants = {"weight": np.float32(normal(depth, columns, scale=0.1).astype(dtype)), "bias": normal(columns)}
    assert assert_native(make_model(nodes, feeds, ["y"], constants), feeds) == ["Gemm+Mul"]


def test_a_long_sum_stays_accurate():
    ones = np.full((1, 1 << 20), 0.1, np.float32)
    np.testing.assert_allclose(run_node("MatMul", ones, ones.T.copy(), constant=[1]), 0.01 * (1 << 20), rtol=1e-4)


@pytest.mark.parametrize("activation", ["Relu", "Gelu", "Tanh"])
def test_bias_residual_and_activation_join_the_product(activation):
    nodes = [
        make_node("MatMul", ["x", "weight"], ["product"]),
        make_node("Add", ["product", "bias"], ["biased"]),
        make_node("Add", ["residual", "biased"], ["sum"]),
        make_node(activation, ["sum"], ["y"]),
    ]
    runs = [{"x": normal(2, rows, 600), "residual": normal(2, rows, 70)} for rows in (9, 1, 40)]
    model = dynamic_model(nodes, runs[0], ["y"], {"weight": normal(600, 70, scale=0.1), "bias": normal(70)})
    assert assert_native(model, *runs) == [f"MatMul+Add+Add+{activation}"]


@pytest.mark.parametrize("constant", [(), (1,)])
@pytest.mark.parametrize(("rows", "depth", "columns"), SIZES)
def test_doubles_keep_their_precision(rows, depth, columns, constant):
    a, b, bias = (normal(*shape) / np.float64(3) for shape in ((rows, depth), (depth, columns), (columns,)))
    assert_native_node("Gemm", a, b, bias, alpha=0.5, constant=constant, rtol=1e-13, atol=1e-12)


@pytest.mark.parametrize("shapes", [((2, 3, 5, 40), (3, 40, 21)), ((5, 40), (3, 40, 70)), ((3, 2, 1, 9), (3, 1, 9, 4))])
def test_a_weight_for_each_head(shapes):
    assert_native_node("MatMul", normal(*shapes[0]), normal(*shapes[1]), constant=[1])


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 700_001, 3), (5, 100_000, 7), (9, 20_000, 40)])
def test_threads_share_a_deep_product_and_change_no_bit(rows, depth, columns):
    nodes = [make_node("Gemm", ["x", "weight", "bias"], ["sum"]), make_node("Tanh", ["sum"], ["y"])]
    feeds, weight = {"x": normal(rows, depth)}, normal(depth, columns, scale=depth**-0.5)
    model = dynamic_model(nodes, feeds, ["y"], {"weight": weight, "bias": normal(columns)})
    assert_native(model, feeds)
    config = {"session.intra_op.allow_spinning": "0"}
    alone, shared = (run_all(open_session(model, threads=count, config=config), feeds)[0] for count in (1, 8))
    np.testing.assert_array_equal(alone, shared)


@pytest.mark.parametrize(("depth", "columns"), [(1, 5), (19, 37), (1100, 3), (40, 700)])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_few_rows_read_a_fed_matrix_as_it_lies(depth, columns, is_transposed):
    nodes = [make_node("Transpose", ["b"], ["matrix"], perm=[0, 2, 1] if is_transposed else [0, 1, 2])]
    nodes += [make_node("MatMul", ["a", "matrix"], ["product"]), make_node("Add", ["product", "c"], ["sum"])]
    nodes.append(make_node("Tanh", ["sum"], ["y"]))
    b = normal(2, *((columns, depth) if is_transposed else (depth, columns)), scale=depth**-0.5)
    runs = [{"a": normal(2, rows, depth), "b": b, "c": normal(2, rows, columns)} for rows in (3, 8, 1, 9)]
    model = dynamic_model(nodes, runs[0], ["y"])
    assert "MatMul (pack)" not in assert_native(model, *runs[:3])
    assert "MatMul (pack)" in assert_native(model, *runs)


def test_a_batch_of_shallow_products_goes_row_by_row():
    nodes = [make_node("MatMul", ["a", "b"], ["product"]), make_node("Mul", ["product", "c"], ["scaled"])]
    nodes.append(make_node("Tanh", ["scaled"], ["y"]))
    feeds = {"a": normal(3, 53, 7), "b": normal(3, 7, 70), "c": normal(3, 53, 70)}
    assert_native(dynamic_model(nodes, feeds, ["y"]), feeds)
