import numpy as np
import pytest

from pyort.base.errors import InvalidArgument
from support.engine import assert_native_node, int64, normal, whole
from support.models import run_node

REDUCTIONS = ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2", "ReduceSumSquare"]
REDUCTIONS += ["ReduceProd", "ReduceLogSum", "ReduceLogSumExp"]


def with_special_numbers(*shape):
    x = normal(*shape)
    x.flat[[0, x.size // 2, -1]] = np.nan, np.inf, -np.inf
    return x


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize(
    "shape", [(5, 1), (301, 3), (9, 16), (5, 37), (3, 5000), (2, 33_000), (4, 9, 21), (2, 70, 131), (4, 9, 2)]
)
def test_softmax(op_type, shape, axis=1):
    assert_native_node(op_type, normal(*shape, scale=2).round().astype(np.float64), axis=axis, rtol=1e-13, atol=0)
    assert_native_node(op_type, normal(*shape, scale=2).round(), axis=axis, atol=0)
    assert_native_node(op_type, normal(*shape, scale=20), axis=axis)
    assert_native_node(op_type, with_special_numbers(*shape), axis=axis)


@pytest.mark.parametrize("width", [1, 15, 384, 5001])
def test_normalizations(width):
    for x in (normal(7, width), normal(7, width) + 1000, normal(7, width, scale=1e25), with_special_numbers(7, width)):
        assert_native_node("LayerNormalization", x, normal(width), normal(width) + 1, atol=2e-4)
        assert_native_node("RMSNormalization", x, normal(width), opset=23, atol=2e-4)


def test_normalizations_by_channel():
    x, scale, bias = normal(2, 6, 5, 7), normal(6), normal(6) + 1
    assert_native_node("InstanceNormalization", x, scale, bias)
    assert_native_node("GroupNormalization", x, scale, bias, num_groups=3)
    assert_native_node(
        "BatchNormalization", x + 500, scale, bias, bias + 500, scale**2, constant=[1, 2, 3, 4], atol=1e-4
    )


@pytest.mark.parametrize("op_type", REDUCTIONS)
@pytest.mark.parametrize("axes", [[0], [1], [2], [0, 2], [0, 1, 2]])
def test_reductions(op_type, axes):
    for x in (normal(3, 70, 67), with_special_numbers(3, 5, 11), with_special_numbers(3, 70, 19).astype(np.float64)):
        x = np.abs(x) if op_type == "ReduceLogSum" else x
        assert_native_node(op_type, x, int64(*axes), constant=[1], keepdims=len(axes) % 2, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64, np.int8, np.uint8, np.bool_])
def test_reductions_of_integers_are_exact(dtype):
    x = whole(np.uint8, 3, 5, 131) < 2 if dtype is np.bool_ else whole(dtype, 3, 5, 131) | 1
    others = ("ReduceSum", "ReduceMean", "ReduceProd", "ReduceL1", "ReduceSumSquare") if x.itemsize > 1 else ()
    for op_type in ("ReduceMax", "ReduceMin", *others):
        for operand, axes in [(x, [1]), (x, [0, 2]), (x[:, :0], [1])]:
            assert_native_node(op_type, operand, int64(*axes), constant=[1])
    if others:
        assert_native_node("ReduceL2", x % 100, int64(2), constant=[1])


@pytest.mark.parametrize("op_type", ["ReduceMean", "ReduceMin", "ReduceL2"])
def test_rows_that_are_short_or_long_or_beyond_the_range_of_their_squares(op_type):
    for shape in [(301, 3), (2, 40_000)]:
        for scale in (1, 1e-30, 1e30):
            assert_native_node(op_type, normal(*shape, scale=scale), int64(1), constant=[1], atol=1e-6 * scale)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_normalizations_that_give_or_are_fed_statistics(dtype):
    x, scale, bias = (normal(*shape).astype(dtype) + 2 for shape in [(3, 6, 5, 6), (6,), (1, 6)])
    assert_native_node("LayerNormalization", x, scale, bias, axis=2, outputs=3)
    assert_native_node("SimplifiedLayerNormalization", x, scale, outputs=2)
    parameters = scale, bias[0], scale - 1, scale**2
    assert_native_node("BatchNormalization", x, *parameters)
    assert_native_node("BatchNormalization", x, *parameters, training_mode=1, outputs=3)
    assert_native_node("BatchNormalization", x, *parameters, opset=9, outputs=5)
    assert_native_node("GroupNormalization", x, scale[:2], scale[2:4], num_groups=2, opset=18)
    assert_native_node("MeanVarianceNormalization", x)
    for p in (1, 2):
        assert_native_node("LpNormalization", x * (x[:, :1] > 2), axis=1, p=p)


def test_skip_normalization_gives_statistics():
    inputs = normal(2, 3, 40), normal(2, 3, 40, scale=2), normal(40)
    assert_native_node("SkipLayerNormalization", *inputs, domain="com.microsoft", outputs=4)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_losses(reduction):
    scores, labels = normal(4, 5, 9), whole(np.int32, 4, 9, within=(-1, 4))
    assert_native_node(
        "NegativeLogLikelihoodLoss", scores, labels, normal(5) ** 2, ignore_index=-1, reduction=reduction
    )
    assert_native_node("SoftmaxCrossEntropyLoss", scores[..., 0], int64(0, 4, 2, 2), reduction=reduction, outputs=2)
    with pytest.raises(InvalidArgument, match="expected labels from 0 to 4, got -1"):
        run_node("SoftmaxCrossEntropyLoss", scores, labels, reduction=reduction)


@pytest.mark.parametrize("shape", [(3_000_000, 1), (200_000, 17)])
def test_long_sums_stay_accurate(shape):
    total = run_node("ReduceSum", np.full(shape, 0.1, np.float32), int64(0), constant=[1])
    np.testing.assert_allclose(total, 0.1 * shape[0], rtol=2e-6)


@pytest.mark.parametrize("size", [1, 4, 5, 7])
def test_local_response_normalization(size):
    x = normal(2, 19, 5, 3, scale=10)
    x[0, 3, 1, 1], x[1, 9, 0, 0] = np.nan, np.inf
    assert_native_node("LRN", x, size=size, alpha=0.01, bias=2.0)


@pytest.mark.parametrize("shape", [(1, 3137, 77), (5, 513, 16), (2, 1100, 512)])
def test_long_sums_of_few_columns(shape):
    huge = normal(*shape)
    huge[0, :4, 1], huge[0, -4:, 1] = 2.0**127, -(2.0**127)
    for x in (normal(*shape), with_special_numbers(*shape)):
        assert_native_node("ReduceMean", x, int64(1), constant=[1], opset=18)
    counts = whole(np.int16, *shape, within=(-999, 999))
    summed = run_node("ReduceSum", counts.astype(np.float32), int64(1), constant=[1])
    np.testing.assert_array_equal(summed, counts.sum(1, keepdims=True))
    assert np.isfinite(run_node("ReduceSum", huge, int64(1), constant=[1])).all()
