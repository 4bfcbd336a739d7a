import ml_dtypes
import numpy as np
import pytest

from pyort.base.errors import InvalidArgument
from pyort.kernels.binding import chosen_kernels
from support.engine import assert_native, normal
from support.models import assert_same, node_model, open_reference, open_session, run_all

pytestmark = pytest.mark.by_feature

ALWAYS = {"pyort.bfloat16": "always"}
CASES = [
    ("MatMul", (2, 19, 1100), (1100, 83), {}),
    ("MatMul", (64,), (64, 32), {}),
    ("Gemm", (70, 9), (40, 70), {"transA": 1, "transB": 1}),
    ("Conv", (2, 34, 9, 8), (40, 34, 1, 1), {}),
    ("Conv", (1, 6, 11, 12), (33, 6, 3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ("Conv", (1, 20, 50), (35, 20, 5), {"dilations": [2], "pads": [4, 4]}),
]


def rounded(x):
    return x.astype(ml_dtypes.bfloat16).astype(np.float32)


def result(op_type, x, weight, config, **attributes):
    model, feeds = node_model(op_type, (x, weight), constant=[1], **attributes)
    return run_all(open_session(model, config=config), feeds)[0]


@pytest.mark.parametrize(("op_type", "x_shape", "weight_shape", "attributes"), CASES)
def test_only_the_factors_are_rounded(op_type, x_shape, weight_shape, attributes):
    x, weight = normal(*x_shape), normal(*weight_shape, scale=0.05)
    model, feeds = node_model(op_type, (rounded(x), rounded(weight)), constant=[1], **attributes)
    assert_native(model, feeds, config=ALWAYS)
    assert_same([result(op_type, x, weight, ALWAYS, **attributes)], run_all(open_reference(model), feeds), atol=1e-5)


def test_nan_and_infinity_stay_in_their_rows():
    x = rounded(normal(4, 64))
    x[1, 3], x.view(np.uint32)[2, 8] = np.inf, 0x7F800001
    assert_native(*node_model("MatMul", (x, rounded(normal(64, 40))), constant=[1]), config=ALWAYS)


def test_it_rounds_only_where_the_processor_gains():
    operands = "MatMul", normal(5, 64), normal(64, 64)
    plain, asked, forced = (result(*operands, {"pyort.bfloat16": value}) for value in ("0", "1", "always"))
    assert 1e-3 < np.abs(plain - forced).max() < 0.2
    np.testing.assert_array_equal(asked, forced if chosen_kernels().has_bfloat16 else plain)
    with pytest.raises(InvalidArgument, match=r"expected 0, 1 or always as pyort\.bfloat16, got 'yes'"):
        result(*operands, {"pyort.bfloat16": "yes"})
