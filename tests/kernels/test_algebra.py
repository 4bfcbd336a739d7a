"""Einsum, products of wide integers, determinants and inverses."""

import numpy as np
import pytest
from onnx.helper import make_node

from support.engine import assert_native, assert_native_node, dynamic_model, normal, whole

SIZES = dict(zip("abcdhijko", (2, 3, 4, 5, 2, 7, 9, 1, 19)))
EQUATIONS = [
    *("ij->ji", "ii->i", "bii", "bij->j", "i,j->ji", "i,i", "bd,bd->b", "bhd,bd->bh", "ij,j", "j,ij", "ij,ij->ij"),
    *("bhid,bhjd->bhij", "bihd,bjhd->bhji", "abc,cdo->abdo", "bhd,odh->ob", "bhic,hjc->bhij", "aii,ij->j", "ik,kj"),
    *("bi,oij,bj->bo", "ab,bc,cd,da", "ab,cd->ad"),
]


@pytest.mark.parametrize("equation", EQUATIONS)
def test_einsum(equation):
    shapes = [[SIZES[label] for label in term] for term in equation.partition("->")[0].split(",")]
    operands = [normal(*shape) for shape in shapes]
    for constant in [[], [0], [1]][: 3 if len(shapes) == 2 else 1]:
        assert_native_node("Einsum", *operands, equation=equation, constant=constant, atol=1e-4)
    assert_native_node("Einsum", *(whole(np.int64, *shape) for shape in shapes), equation=equation)


def test_einsum_broadcasts_and_serves_many_sizes():
    node = make_node("Einsum", ["x", "z"], ["y"], equation="...ij,...jk->...ik")
    shapes = [
        [(2, 3, 4, 5), (3, 5, 6)],
        [(2, 1, 4, 5), (3, 5, 6)],
        [(4, 3, 2, 1), (1, 7, 2)],
        [(0, 3, 4, 5), (3, 5, 6)],
    ]
    runs = [{"x": normal(*x), "z": normal(*z)} for x, z in shapes]
    assert_native(dynamic_model([node], runs[0], ["y"]), *runs)


def test_an_einsum_with_a_weight_is_one_call_with_its_epilogue():
    nodes = [make_node("Einsum", ["w", "x"], ["p"], equation="od,btd->bto"), make_node("Relu", ["p"], ["y"])]
    feeds = {"x": normal(2, 5, 40)}
    assert len(assert_native(dynamic_model(nodes, feeds, ["y"], {"w": normal(30, 40)}), feeds)) == 1


@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
def test_products_of_integers_wrap_around(dtype):
    for a, b in [((5, 140), (140, 37)), ((2, 1, 3, 4), (3, 4, 2)), ((4,), (2, 4, 3)), ((2, 3, 4), (4,))]:
        assert_native_node("MatMul", whole(dtype, *a), whole(dtype, *b))
    assert_native_node("Gemm", whole(dtype, 4, 6), whole(dtype, 3, 4), whole(dtype, 3), transA=1, transB=1, alpha=3.0)
    assert_native_node("MatMulInteger16", whole(np.int16, 5, 9), whole(np.uint16, 9, 3), domain="com.microsoft")


@pytest.mark.parametrize("shape", [(1, 1), (200, 3, 3), (2, 2, 17, 17)])
def test_determinants_and_inverses(shape):
    x = normal(*shape)
    x.reshape(-1, *shape[-2:])[1:2, -1] = 0
    for operand in (x, x.astype(np.float64)):
        assert_native_node("Det", operand)
        assert_native_node("Inverse", operand, domain="com.microsoft")
    assert_native_node("Det", np.diag([1e150, 1e150, 1e150, 1e-150, 1e-150]))
