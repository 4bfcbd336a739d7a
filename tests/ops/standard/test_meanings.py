"""Right values, worked out by hand, where onnx's node tests have none: old opsets and the edges of arithmetic."""

import math

import numpy as np
import pytest

from pyort.base.errors import Fail, InvalidArgument
from support.models import assert_same, node_model, open_reference, open_session, run_all

F, I = np.float32, np.int64  # noqa: E741
NAN, INF = math.nan, math.inf
BIG, LOWEST, HIGHEST = 2**53 + 1, -(2**63), 2**63 - 1
M = F([[1, 2], [3, 4]])
IMAGE = M.reshape(1, 1, 2, 2)
ODD = F([NAN, INF, -INF])


def check(op_type, inputs, attributes, expected, **tolerances):
    """By the definition, by the default plan, and folded into a constant."""
    expected = expected if isinstance(expected, list) else [expected]
    model, feeds = node_model(op_type, inputs, outputs=len(expected), **attributes)
    given = [index for index, x in enumerate(inputs) if x is not None]
    folded, _ = node_model(op_type, inputs, outputs=len(expected), constant=given, **attributes)
    for session, fed in ((open_reference(model), feeds), (open_session(model), feeds), (open_session(folded), {})):
        assert_same(run_all(session, fed), expected, **tolerances)


def table(rows):
    return pytest.mark.parametrize(("op_type", "inputs", "attributes", "expected"), rows, ids=[row[0] for row in rows])


@table(
    [
        ("Add", [M, F([10, 20])], {"opset": 6, "broadcast": 1, "axis": 0}, F([[11, 12], [23, 24]])),
        ("Sub", [M, F([10, 20])], {"opset": 6, "broadcast": 1}, F([[-9, -18], [-7, -16]])),
        ("Mul", [M, F(2)], {"opset": 1, "broadcast": 1, "axis": 1, "consumed_inputs": [0, 0]}, 2 * M),
        ("Div", [IMAGE, F([[1, 2]])], {"opset": 6, "broadcast": 1, "axis": 1}, F([[[[1, 2], [1.5, 2]]]])),
        ("Pow", [M, F([2, 1])], {"opset": 1, "broadcast": 1, "axis": 0}, F([[1, 4], [3, 4]])),
        ("Less", [M, F([2, 4])], {"opset": 1, "broadcast": 1, "axis": 0}, np.bool_([[1, 0], [1, 0]])),
        ("Xor", [M > 2, np.bool_([1, 0])], {"opset": 1, "broadcast": 1, "axis": 0}, M > 0),
        ("PRelu", [-IMAGE[0], F([3])], {"opset": 6}, -3 * IMAGE[0]),
        ("PRelu", [-M[None], F([1, 10])], {"opset": 6}, F([[[-1, -2], [-30, -40]]])),  # by channel
        ("PRelu", [-M[None], F([1, 10])], {"opset": 7}, F([[[-1, -20], [-3, -40]]])),
        ("Gemm", [M, M, F([1, 2])], {"opset": 6, "broadcast": 1, "transB": 1}, F([[6, 13], [12, 27]])),
        ("Cast", [M], {"opset": 1, "to": "INT64"}, I(M)),
        ("Clip", [ODD], {"opset": 1, "max": 1.0}, F([NAN, 1, -INF])),
        ("Clip", [ODD], {"opset": 6, "max": 1.0}, F([NAN, 1, np.finfo(F).min])),
        ("Selu", [F([1])], {"opset": 1}, F([1.0507])),
        ("Concat", [M, M], {"opset": 1}, np.hstack([M, M])),
        ("Reshape", [M], {"opset": 1, "shape": [0, 1, -1]}, M[:, None]),
        ("Tile", [M, F(2), F(1)], {"opset": 1}, np.hstack([M, M])),
        ("Split", [M, F([2, 0])], {"opset": 1}, [M, M[:0]]),
        ("Split", [M], {"opset": 2, "axis": 1, "split": [0, 2]}, [M[:, :0], M]),
        ("Slice", [M], {"opset": 1, "starts": [-1], "ends": [9], "axes": [1]}, M[:, 1:]),
        ("Pad", [M[0]], {"opset": 1, "paddings": [1, 0], "value": 7.0}, F([7, 1, 2])),
        ("Pad", [M[0]], {"opset": 2, "pads": [0, 1], "mode": "reflect"}, F([1, 2, 1])),
        ("Squeeze", [IMAGE], {"opset": 1, "axes": [1]}, M[None]),
        ("Unsqueeze", [M], {"opset": 1, "axes": [1, 0]}, IMAGE),
        ("ReduceSum", [M], {"opset": 1, "axes": [0], "keepdims": 0}, F([4, 6])),
        ("TopK", [M], {"opset": 1, "k": 1}, [F([[2], [4]]), I([[1], [1]])]),
        ("Softmax", [0 * M], {"opset": 11, "axis": 0}, 0 * M + 0.25),  # over all the axes from this one on
        ("Softmax", [0 * M], {"opset": 13, "axis": 0}, 0 * M + 0.5),
        ("LogSoftmax", [0 * IMAGE], {"opset": 1}, 0 * IMAGE - math.log(4)),
        ("Hardmax", [M], {"opset": 11, "axis": 0}, F([[0, 0], [0, 1]])),
        ("Upsample", [IMAGE], {"opset": 1, "height_scale": 1.0, "width_scale": 2.0}, IMAGE.repeat(2, 3)),
        (
            "Upsample",
            [IMAGE[:, :, :1]],
            {"opset": 1, "height_scale": 1.0, "width_scale": 2.0, "mode": "bilinear"},
            F([[[[1, 1.5, 2, 2]]]]),
        ),
        ("LpPool", [IMAGE], {"opset": 1, "kernel_shape": [2, 2], "p": 1.0}, F([[[[10]]]])),
        ("GlobalLpPool", [IMAGE], {"opset": 1, "p": 2.0}, F([[[[30**0.5]]]])),
        (
            "BatchNormalization",
            [M, *F([[2, 2], [0, 1], [1, 2], [4, 4]])],
            {"opset": 6, "is_test": 1},
            F([[0, 1], [2, 3]]),
        ),
        ("BatchNormalization", [M[None], M, 0 * M, 0 * M, M * M], {"opset": 7, "spatial": 0, "epsilon": 0.0}, M[None]),
        ("GroupNormalization", [M[:1], F([2]), F([5])], {"opset": 18, "num_groups": 1}, F([[3, 7]])),
        ("RNN", [F([[[1]]]), F([[[2]]]), F([[[3]]])], {"opset": 1, "output_sequence": 1}, F([[[[math.tanh(2)]]]])),
        ("MaxRoiPool", [IMAGE, F([[0, 0, 0, 1, 1]])], {"opset": 1, "pooled_shape": [1, 2]}, F([[[[3, 4]]]])),
        # Experimental operators, which ONNX has since dropped or changed.
        ("Affine", [M], {"opset": 1, "alpha": 2.0, "beta": 1.0}, 2 * M + 1),
        ("Scale", [M], {"opset": 1, "scale": 2.0}, 2 * M),
        ("ScaledTanh", [M], {"opset": 1, "alpha": 2.0, "beta": 0.5}, 2 * np.tanh(M / 2)),
        ("ParametricSoftplus", [M], {"opset": 1, "alpha": 2.0, "beta": 0.5}, 2 * np.log1p(np.exp(M / 2))),
        ("ImageScaler", [IMAGE], {"opset": 1, "scale": 2.0, "bias": [1.0]}, 2 * IMAGE + 1),
        ("Crop", [IMAGE], {"opset": 1, "border": [1, 0, 0, 1]}, F([[[[2]]]])),
        ("ThresholdedRelu", [M], {"opset": 8, "alpha": 2.0}, F([[0, 0], [3, 4]])),
        ("DynamicSlice", [M, I([1]), I([2]), I([1])], {"opset": 9}, M[:, 1:]),
        ("MeanVarianceNormalization", [M.reshape(1, 2, 1, 2)], {"opset": 8}, F([[[[-1, 1]], [[-1, 1]]]])),
        (
            "MeanVarianceNormalization",
            [M.reshape(1, 2, 1, 2)],
            {"opset": 8, "across_channels": 1, "normalize_variance": 0},
            M.reshape(1, 2, 1, 2) - 2.5,
        ),
    ]
)
def test_old_opsets(op_type, inputs, attributes, expected):
    check(op_type, inputs, attributes, expected, rtol=1e-5, atol=1e-4)


def test_old_broadcasting_never_grows_the_first_input():
    with pytest.raises(Fail, match=r"the second input to broadcast to \[2\]"):
        open_session(node_model("Add", [M[0], M], opset=6, broadcast=1)[0])


@table(
    [
        ("Add", [I([BIG, HIGHEST]), I([2, 1])], {}, I([BIG + 2, LOWEST])),
        ("Mul", [I([BIG, 2**62]), I([3, 4])], {}, I([3 * BIG, 0])),
        ("Sub", [np.uint64([0]), np.uint64([1])], {}, np.uint64([2**64 - 1])),
        ("Div", [I([7, -7, 7, -7, 3 * BIG, LOWEST]), I([2, 2, -2, -2, 3, -1])], {}, I([3, -3, -3, 3, BIG, LOWEST])),
        ("Div", [np.int32([-(2**31)]), np.int32([-1])], {}, np.int32([-(2**31)])),
        ("Mod", [I([7, -7, 7, -7, BIG, LOWEST]), I([3, 3, -3, -3, 2, -1])], {}, I([1, 2, -2, -1, 1, 0])),
        ("Mod", [I([7, -7, 7, -7, BIG, LOWEST]), I([3, 3, -3, -3, 2, -1])], {"fmod": 1}, I([1, -1, 1, -1, 1, 0])),
        ("Pow", [I([3, -1, -1, 2, 0]), I([39, -3, BIG, -1, 0])], {}, I([3**39, -1, -1, 0, 1])),
        ("Pow", [I([3]), F([39])], {}, I([3**39])),
        ("Pow", [I([9, 8]), F([0.5, 0.5])], {}, I([3, 2])),
        ("Equal", [I([BIG]), I([BIG - 1])], {}, np.bool_([0])),
        ("Max", [I([BIG]), I([BIG - 1])], {}, I([BIG])),
        ("Clip", [I([0, HIGHEST]), I(BIG), I(BIG + 2)], {}, I([BIG, BIG + 2])),
        ("Abs", [I([-BIG])], {}, I([BIG])),
        ("ArgMax", [I([BIG - 1, BIG])], {}, I([1])),
        ("TopK", [I([BIG - 1, BIG]), I([1])], {}, [I([BIG]), I([1])]),
        ("ReduceSum", [I([BIG, 2])], {}, I([BIG + 2])),
        ("ReduceProd", [I([BIG, 3])], {}, I([3 * BIG])),
        ("ReduceSumSquare", [I([2**31 + 1])], {}, I([(2**31 + 1) ** 2])),
        ("ReduceMean", [I([[HIGHEST, HIGHEST - 2], [-3, -4]]), I([1])], {"keepdims": 0}, I([HIGHEST - 1, -3])),
        ("CumSum", [I([BIG, 1, 1]), I(0)], {}, I([BIG, BIG + 1, BIG + 2])),
        ("MatMul", [I([[BIG, 1]]), I([[3], [2]])], {}, I([[3 * BIG + 2]])),
        ("MatMul", [np.int32([4097]), np.int32([4097])], {}, np.int32(4097**2)),
        ("Gemm", [I([[BIG]]), I([[1]]), I([1])], {"alpha": 3.0, "beta": -2.0}, I([[3 * BIG - 2]])),
        ("Einsum", [I([BIG, 1]), I([3, 2])], {"equation": "i,i"}, I(3 * BIG + 2)),
        ("MatMulInteger", [np.full(9001, 255, "u1"), np.full(9001, -127, "i1")], {}, np.int32(-9001 * 255 * 127)),
        ("Range", [I(BIG), I(BIG + 5), I(2)], {}, I([BIG, BIG + 2, BIG + 4])),
        ("ScatterND", [I([BIG]), I([[0], [0]]), I([1, 1])], {"reduction": "add"}, I([BIG + 2])),
        ("BitShift", [np.uint64([1, 1]), np.uint64([63, 64])], {"direction": "LEFT"}, np.uint64([2**63, 0])),
    ]
)
def test_integers_are_exact(op_type, inputs, attributes, expected):
    check(op_type, inputs, attributes, expected)


@pytest.mark.parametrize("op_type", ["Div", "Mod"])
@pytest.mark.parametrize("dtype", ["i1", "i4", "i8", "u8"])
@pytest.mark.parametrize("constant", [(), (0, 1)])
def test_integer_division_by_zero_is_an_error_of_the_run(op_type, dtype, constant):
    model, feeds = node_model(op_type, [np.array([1, 2], dtype), np.array([1, 0], dtype)], constant=constant)
    session = open_session(model)
    with pytest.raises(InvalidArgument, match=f"{op_type} node 'tested'.*division by zero"):
        run_all(session, feeds)


@table(
    [
        ("Relu", [ODD], {}, F([NAN, INF, 0])),
        ("LeakyRelu", [ODD], {}, ODD),
        ("Elu", [ODD], {}, F([NAN, INF, -1])),
        ("Sigmoid", [F([*ODD, 200, -200])], {}, F([NAN, 1, 0, 1, 0])),
        ("HardSigmoid", [ODD], {}, F([NAN, 1, 0])),
        ("Tanh", [F([*ODD, 200])], {}, F([NAN, 1, -1, 1])),
        ("Erf", [ODD], {}, F([NAN, 1, -1])),
        ("Gelu", [F([NAN, INF, 1e30, -1e30])], {}, F([NAN, INF, 1e30, 0])),
        ("Gelu", [F([NAN, INF, 1e30, -1e30])], {"approximate": "tanh"}, F([NAN, INF, 1e30, 0])),
        ("Softplus", [F([*ODD, 200])], {}, F([NAN, INF, 0, 200])),
        ("Exp", [F([*ODD, 89])], {}, F([NAN, INF, 0, INF])),
        ("Log", [F([0, -1, INF])], {}, F([-INF, NAN, INF])),
        ("Sqrt", [ODD], {}, F([NAN, INF, NAN])),
        ("Sign", [ODD], {}, F([NAN, 1, -1])),
        ("Round", [F([0.5, 1.5, -2.5, *ODD])], {}, F([0, 2, -2, *ODD])),
        ("Div", [F([1, -1, 0]), F(0)], {}, F([INF, -INF, NAN])),
        ("Pow", [F([-8, 0, NAN, -2]), F([0.5, -1, 0, 3])], {}, F([NAN, INF, 1, -8])),
        ("Mod", [F([5, 5, INF]), F([INF, 0, 1])], {"fmod": 1}, F([5, NAN, NAN])),
        ("Max", [F([NAN, 1]), F([1, NAN])], {}, F([NAN, NAN])),
        ("Min", [F([NAN, 1]), F([1, NAN])], {}, F([NAN, NAN])),
        ("Clip", [ODD, F(0), F(6)], {}, F([NAN, 6, 0])),
        ("Clip", [F([0, 9]), F(3), F(2)], {}, F([2, 2])),
        ("Equal", [ODD, ODD], {}, np.bool_([0, 1, 1])),
        ("GreaterOrEqual", [ODD, ODD], {}, np.bool_([0, 1, 1])),
        ("Where", [np.bool_([0, 0, 0]), ODD, F(1)], {}, F([1, 1, 1])),
        ("NonZero", [F([NAN, -0.0])], {}, I([[0]])),
        ("ReduceMax", [F([[1, NAN, 2], [-INF] * 3]), I([1])], {"keepdims": 0}, F([NAN, -INF])),
        ("ReduceSum", [F([[INF, -INF], [INF, 1]]), I([1])], {"keepdims": 0}, F([NAN, INF])),
        ("ReduceL2", [F([3e30, 4e30])], {}, F([5e30])),
        ("ReduceLogSumExp", [F([[-INF, -INF], [INF, 1], [1e4, 0]]), I([1])], {"keepdims": 0}, F([-INF, INF, 1e4])),
        ("Softmax", [F([[-INF, 0], [-INF, -INF], [NAN, 0], [1e30, 0]])], {}, F([[0, 1], [NAN] * 2, [NAN] * 2, [1, 0]])),
        ("LogSoftmax", [F([[-INF, 0], [1e4, 0]])], {}, F([[-INF, 0], [0, -1e4]])),
        ("MatMul", [F([[0, 1], [1, 1]]), F([[INF], [1]])], {}, F([[NAN], [INF]])),
        ("Gemm", [M, M, F([NAN])], {"beta": 0.0}, M @ M),
        ("Trilu", [F([[1, 1], [NAN, 1]])], {}, F([[1, 1], [0, 1]])),
        ("MaxPool", [F([[[1, NAN, -INF, -INF]]])], {"kernel_shape": [2], "strides": [2]}, F([[[NAN, -INF]]])),
        ("Conv", [F([[[NAN, 1, 1, 1]]]), F([[[1, 1]]])], {}, F([[[NAN, 2, 2]]])),
        ("LayerNormalization", [F([[NAN, 1], [5, 5]]), F([1, 1])], {}, F([[NAN, NAN], [0, 0]])),
        ("LpNormalization", [F([[0, 0], [3, 4]])], {}, F([[0, 0], [0.6, 0.8]])),
        ("TopK", [F([1, NAN, INF]), I([2])], {}, [F([NAN, INF]), I([1, 2])]),
    ]
)
def test_nan_and_infinity(op_type, inputs, attributes, expected):
    check(op_type, inputs, attributes, expected)


NOTHING = np.zeros((2, 0), F)


@table(
    [
        ("MatMul", [NOTHING, NOTHING.T], {}, 0 * M),
        ("Gemm", [NOTHING, NOTHING, M], {"transB": 1}, M),
        ("Einsum", [NOTHING, NOTHING], {"equation": "ik,jk"}, 0 * M),
        ("MatMulInteger", [NOTHING.astype("u1"), NOTHING.T.astype("u1")], {}, np.zeros((2, 2), "i4")),
        ("Conv", [np.zeros((1, 0, 2), F), NOTHING[..., None], F([5, 6])], {}, F([[[5, 5], [6, 6]]])),
        ("ReduceSum", [NOTHING, I([1])], {}, F([[0], [0]])),
        ("ReduceProd", [NOTHING, I([1])], {}, F([[1], [1]])),
        ("ReduceMin", [NOTHING, I([1])], {}, F([[INF], [INF]])),
        ("ReduceMax", [I(NOTHING), I([1])], {}, I([[LOWEST], [LOWEST]])),
        ("ReduceLogSumExp", [NOTHING], {}, F([[-INF]])),
        ("Pad", [NOTHING, I([0, 1, 0, 0]), F(7)], {}, F([[7], [7]])),
        ("Gather", [M, I([])], {"axis": 1}, NOTHING),
        ("ScatterND", [M, I(NOTHING.T), F([])], {}, M),
        ("Reshape", [NOTHING, I([-1, 2])], {}, NOTHING.T),
        ("Expand", [M[:, :1], I([0])], {}, NOTHING),
        ("Range", [I(3), I(3), I(1)], {}, I([])),
        ("Concat", [NOTHING, M], {"axis": 1}, M),
        # Exporters rely on these, which ONNX Runtime allows: a cache that is still empty, and PyTorch's scalars.
        ("Concat", [NOTHING[:1], M, NOTHING[:1]], {"axis": 1}, M),
        ("ReduceSum", [F(3), I([0])], {}, F(3)),
        ("ReduceMean", [F(3)], {"opset": 13, "axes": [-1]}, F(3)),
    ]
)
def test_nothing_to_compute_on(op_type, inputs, attributes, expected):
    check(op_type, inputs, attributes, expected)


LONG = 2**20
TENTHS = np.full((LONG, 2), 0.1, F)  # added one by one in float32, they come out 1% too large
TOTAL = F([LONG * 0.1] * 2)


@table(
    [
        ("ReduceSum", [TENTHS, I([0])], {"keepdims": 0}, TOTAL),
        ("ReduceSum", [TENTHS.reshape(2, -1), I([1])], {"keepdims": 0}, TOTAL),
        ("ReduceMean", [TENTHS, I([0])], {}, TENTHS[:1]),
        ("ReduceMean", [np.full(70_000, 100, "f2")], {}, np.float16([100])),
        ("CumSum", [TENTHS[:, 0], I(0)], {}, F(np.arange(1, LONG + 1) * 0.1)),
        ("Einsum", [TENTHS], {"equation": "ij->j"}, TOTAL),
        ("MatMul", [np.ones(LONG, F), TENTHS], {}, TOTAL),
        ("GlobalAveragePool", [TENTHS.reshape(1, 2, -1)], {}, TENTHS[:1, :, None]),
        ("Softmax", [np.tile(F([0, -1]), LONG // 8)], {}, F(np.tile([math.e, 1], LONG // 8) * 8 / LONG / (math.e + 1))),
        ("LayerNormalization", [np.tile(F([4095, 4097]), 2**16), F([1])], {"epsilon": 0.0}, np.tile(F([-1, 1]), 2**16)),
    ]
)
def test_long_sums_stay_accurate(op_type, inputs, attributes, expected):
    check(op_type, inputs, attributes, expected, rtol=1e-4, atol=0)
