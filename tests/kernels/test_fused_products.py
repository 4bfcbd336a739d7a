"""FusedMatMul, FusedGemm and FusedConv get the kernels of the nodes that they were made from."""

from itertools import product

import numpy as np
import pytest
from onnx.helper import make_node

from pyort.base.errors import OrtError
from pyort.ops.microsoft.fused import ACTIVATIONS
from support.engine import assert_native, assert_native_node, dynamic_model, normal
from support.microsoft import run
from support.models import run_model

MICROSOFT = {"domain": "com.microsoft"}


@pytest.mark.parametrize(("trans_a", "trans_b", "batch_a", "batch_b"), list(product((0, 1), repeat=4)))
def test_products_of_permuted_stacks(trans_a, trans_b, batch_a, batch_b):
    def stored(x, is_transposed, has_rows_first):
        x = x.swapaxes(2, 3) if is_transposed else x
        return np.ascontiguousarray(np.moveaxis(x, 2, 0) if has_rows_first else x)

    runs = [
        {"a": stored(normal(n, 3, rows, 9), trans_a, batch_a), "b": stored(normal(n, 3, 9, columns), trans_b, batch_b)}
        for n, rows, columns in ((2, 5, 7), (3, 8, 20), (1, 1, 1), (2, 0, 4))
    ]
    flags = {"transA": trans_a, "transB": trans_b, "transBatchA": batch_a, "transBatchB": batch_b}
    node = make_node("FusedMatMul", ["a", "b"], ["y"], alpha=0.3, **flags, **MICROSOFT)
    assert_native(dynamic_model([node], runs[0], ["y"]), *runs)


@pytest.mark.parametrize("op_type", ["FusedMatMul", "TransposeMatMul"])
@pytest.mark.parametrize("trans_b", [0, 1])
def test_a_constant_factor_is_packed_at_load(op_type, trans_b):
    b = normal(20, 33) if trans_b else normal(33, 20)
    calls = assert_native_node(op_type, normal(2, 5, 33), b, constant=[1], alpha=0.5, transB=trans_b, **MICROSOFT)
    assert len(calls) == 1


def test_a_vector_is_not_transposed():
    assert_native_node("FusedMatMul", normal(5), normal(2, 3, 5), transA=1, transB=1, **MICROSOFT)
    assert_native_node("FusedMatMul", normal(5, 3), normal(5), transA=1, transB=1, constant=[1], **MICROSOFT)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("given", [{}, {"activation_alpha": 0.3, "activation_beta": 0.0, "activation_gamma": 2.0}])
def test_activations_of_a_gemm(activation, given):
    a = normal(6, 9)
    a[1], a[2, 3] = 0, 1e30
    attributes = {"activation": activation, "alpha": 0.5, "transB": 1, **given, **MICROSOFT}
    assert len(assert_native_node("FusedGemm", a, normal(20, 9), normal(20), constant=[1, 2], **attributes)) == 1
    assert_native_node("FusedGemm", a.T.copy(), normal(20, 9), normal(6, 1), transA=1, beta=2.0, **attributes)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("constant", [(), (1, 2)])
def test_activations_of_a_convolution(activation, constant):
    x = normal(2, 4, 7, 6)
    x[0, :, :4], x[1, 2, 3, 3] = 0, 1e30
    operands = x, normal(6, 4, 3, 2), normal(6), normal(2, 6, 4, 3)
    attributes = {"activation": activation, "activation_params": [0.25, 1.5], "strides": [2, 2], "pads": [1, 0, 1, 1]}
    assert_native_node("FusedConv", *operands, constant=constant, **attributes, **MICROSOFT)


@pytest.mark.parametrize(("filters", "group"), [((32, 32, 3, 3), 1), ((32, 1, 3, 3), 32), ((32, 8, 1, 1), 4)])
def test_a_fused_convolution_gives_the_bits_of_its_original(filters, group):
    geometry = {"group": group, "auto_pad": "SAME_UPPER"}
    first = make_node("Conv", ["x", "w"], ["z"], **geometry)
    fused = [first, make_node("FusedConv", ["z", "w", "b", "z"], ["y"], activation="Relu", **geometry, **MICROSOFT)]
    original = [
        first,
        make_node("Conv", ["z", "w", "b"], ["c"], **geometry),
        make_node("Add", ["c", "z"], ["s"]),
        make_node("Relu", ["s"], ["y"]),
    ]
    runs = [{"x": normal(n, 32, height, width)} for n, height, width in ((1, 20, 20), (2, 9, 14), (1, 1, 1))]
    weights = {"w": normal(*filters, scale=0.05), "b": normal(32)}
    models = [dynamic_model(nodes, runs[0], ["y"], weights) for nodes in (fused, original)]
    assert len(assert_native(models[0], *runs)) == len(assert_native(models[1], *runs))
    np.testing.assert_array_equal(*(run_model(model, runs[0])[0] for model in models))


@pytest.mark.parametrize(("activation", "message"), [("Cube", "as activation"), ("Clip", "2 activation_params")])
def test_a_bad_activation_is_an_error(activation, message):
    with pytest.raises(OrtError, match=message):
        run("FusedConv", normal(1, 2, 3), normal(2, 2, 1), constant=[1], activation=activation)
