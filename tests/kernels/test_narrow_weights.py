import ml_dtypes
import numpy as np
import pytest

from support.convolutions import CONVOLUTIONS
from support.engine import assert_native_node, normal, profiled
from support.models import assert_same, node_model, open_reference, open_session, run_all

HALVES = [np.float16, ml_dtypes.bfloat16]


def held_bytes(model):
    session = open_session(model)
    return session.allocator.statistics()["InUse"]


@pytest.mark.parametrize("rows", [1, 2, 20, 200])
def test_weights_that_are_exact_in_bfloat16_take_half_the_memory(rows):
    weight = (normal(700, 160).view(np.uint32) & 0xFFFF0000).view(np.float32)
    nearly = weight.copy()
    nearly[-1, -1] = 1.001
    sizes = []
    for b in (weight, nearly):
        assert_native_node("Gemm", normal(rows, 700), b.T.copy(), transB=1, constant=[1], atol=1e-4)
        sizes.append(held_bytes(node_model("MatMul", [normal(rows, 700), b], constant=[1])[0]))
    assert sizes[0] < 0.55 * sizes[1]


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("rows", [1, 2, 20, 200])
def test_a_model_of_halves_keeps_its_weights_narrow(rows, dtype):
    a, b = normal(rows, 700).astype(dtype), normal(700, 160, scale=0.05).astype(dtype)
    model, feeds = node_model("MatMul", [a, b], constant=[1])
    results, timings = profiled(open_session(model), feeds)
    assert_same(results, run_all(open_reference(model), feeds), float(ml_dtypes.finfo(dtype).eps), 1e-5)
    assert [timing.fallback for timing in timings if "MatMul" in timing.op_type] == [""]
    assert held_bytes(model) < 1.1 * b.nbytes


@pytest.mark.parametrize(("image", "weight", "attributes"), CONVOLUTIONS)
def test_convolutions_of_halves(image, weight, attributes):
    operands = (x.astype(np.float16) for x in (normal(*image), normal(*weight, scale=0.2), normal(weight[0])))
    assert_native_node("Conv", *operands, constant=[1, 2], rtol=2**-10, **attributes)


@pytest.mark.parametrize("stored", [None, np.float32])
@pytest.mark.parametrize("dtype", HALVES)
def test_packed_weights_give_their_originals_back(dtype, stored):
    weight = normal(300, 256).astype(dtype).astype(stored or dtype)
    model, _ = node_model("MatMul", [weight[:1, :1].repeat(300, 1), weight], constant=[1])
    assert open_session(model).origin.read()[0] == model.SerializeToString()
