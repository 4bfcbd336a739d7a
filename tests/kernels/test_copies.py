from itertools import permutations

import numpy as np
import pytest
from onnx.helper import make_node

from support.engine import assert_native, assert_native_node, dynamic_model, int64, normal
from support.models import make_model, run_node

TYPES = [np.int8, np.float16, np.float32, np.int64]


@pytest.mark.parametrize("dtype", TYPES)
def test_transposes(dtype):
    for order in permutations(range(3)):
        assert_native_node("Transpose", normal(3, 70, 19, scale=9).astype(dtype), perm=order)


@pytest.mark.parametrize("dtype", TYPES)
def test_transposes_of_thin_matrices(dtype):
    shapes = [shape for few in (2, 3, 4, 5, 9) for shape in ((few, 301), (301, few))]
    runs = [{"x": normal(*shape, scale=9).astype(dtype)} for shape in (*shapes, (3, 2), (3, 9001), (300, 150))]
    assert_native(dynamic_model([make_node("Transpose", ["x"], ["y"])], runs[0], ["y"]), *runs)


@pytest.mark.parametrize("dtype", TYPES)
def test_parts_and_repetitions(dtype):
    x = normal(4, 6, 19, scale=9).astype(dtype)
    assert_native_node("Concat", x, x[:, :0].copy(), x[:, :1].copy(), axis=1)
    assert_native_node("Split", x, int64(2, 17), axis=-1, outputs=2, constant=[1])
    assert_native_node("Slice", x, int64(-1, 1), int64(-99, 18), int64(0, 2), int64(-2, 3), constant=[1, 2, 3, 4])
    assert_native_node("Tile", x, int64(2, 1, 3), constant=[1])
    assert_native_node("Expand", x[:, :1].copy(), int64(2, 1, 5, 1), constant=[1])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_padding(mode):
    assert_native_node("Pad", normal(3, 6, 19), int64(1, 0, 5, 2, 3, -4), np.float32(7), mode=mode, constant=[1])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_fed_pads_of_any_width(mode):
    widths = [(1, 2, 2, 1), (0, 3, 1, 0), (9, 1, 0, 30), (-2, 7, 8, -1), (0, 0, 0, 0)]
    runs = [{"x": normal(3, 6), "pads": int64(*pads)} for pads in widths]
    assert_native(make_model([make_node("Pad", ["x", "pads"], ["y"], mode=mode)], runs[0], ["y"]), *runs)


@pytest.mark.parametrize("dtype", TYPES)
def test_lines_of_every_length(dtype):
    nodes = [make_node("Slice", ["x", f"first{n}", f"end{n}", "axis", f"step{n}"], [f"y{n}"]) for n in range(4)]
    nodes += [make_node("Shape", ["x"], ["shape"]), make_node("Expand", ["y3", "shape"], ["y4"])]
    constants = {"axis": int64(1)}
    for n, bounds in enumerate([(1, 2**62, 1), (1, 2**62, 2), (-1, -(2**62), -1), (0, 1, 1)]):
        constants |= {f"{name}{n}": int64(bound) for name, bound in zip(("first", "end", "step"), bounds)}
    runs = [{"x": normal(11, length, scale=9).astype(dtype)} for length in (2, 3, 4, 6, 10, 18, 35, 70, 1100)]
    assert_native(dynamic_model(nodes, runs[0], [f"y{n}" for n in range(5)], constants), *runs)


def test_tiny_inner_axes():
    assert_native_node("Tile", normal(3000, 2), int64(2, 4), constant=[1])
    assert_native_node("Transpose", normal(2, 3, 2, 700, 3, 2), perm=(2, 1, 0, 3, 5, 4))


def test_tiles_along_more_axes_than_a_kernel_walks():
    assert_native_node("Tile", normal(2, 3, 2, 3, 2), int64(2, 3, 2, 2, 3), constant=[1])


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("upper", [0, 1])
def test_triangles(dtype, upper):
    cases = [((2, 5, 7), 0), ((2, 7, 5), -2), ((1, 3, 17000), 16500), ((1, 4, 4), 2**63 - 1), ((1, 4, 4), -(2**63))]
    runs = [{"x": (1 + normal(*shape) ** 2).astype(dtype), "k": np.array(k)} for shape, k in cases]
    assert_native(dynamic_model([make_node("Trilu", ["x", "k"], ["y"], upper=upper)], runs[0], ["y"]), *runs)
    assert_native_node("Trilu", normal(3, 5, 7).astype(dtype), np.array(-1), upper=upper, constant=[1])
    assert_native_node("EyeLike", normal(5, 7).astype(dtype), k=3 * upper - 1)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64, np.float32])
def test_one_hot_ignores_what_is_out_of_range(dtype):
    given = [0, 4, 5, -1, -5, -6, *((np.nan, 2.9, -0.5, 1e30) if dtype is np.float32 else (1, 2, 3, 99))]
    indices = np.array(given).astype(dtype).reshape(2, 5)
    for axis, values in ((0, np.float32([-1, 3])), (1, int64(0, 1)), (-1, np.bool_([0, 1]))):
        assert_native_node("OneHot", indices, np.array(5), values, axis=axis)


def test_other_names_for_views_and_copies():
    x, microsoft = normal(2, 3, 8, 9), {"domain": "com.microsoft"}
    assert_native_node("CenterCropPad", x, int64(5, 12), axes=[2, 3])
    assert_native_node("Crop", x, border=[1, 2, 3, 0], opset=9)
    assert_native_node("DynamicSlice", x, int64(1), int64(-1), int64(2), opset=9)
    assert_native_node("ExpandDims", x, np.int32(-1), **microsoft)
    assert_native_node("UnfoldTensor", x, size=3, dim=2, step=2, **microsoft)
    assert_native_node("Pad", x, int64(0, 0, 1, 2, 0, 0, 2, 1), **microsoft)
    assert_native_node("Trilu", x, **microsoft)
    assert_native_node("GatherND", x, np.int32([[1, -1]]), **microsoft)
    assert_native_node("Range", np.array(3), np.array(99), **microsoft)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_to_space(mode):
    assert_native_node("DepthToSpace", normal(2, 12, 3, 5), blocksize=2, mode=mode)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_gathering(axis, index_type):
    for dtype in TYPES:
        assert_native_node("Gather", normal(5, 6, 19).astype(dtype), index_type([[0, -5], [4, -1]]), axis=axis)


def test_inputs_in_any_layout():
    x = normal(8, 12, 10)
    unaligned = np.ndarray(x.shape, x.dtype, np.zeros(x.nbytes + 1, np.uint8), 1)
    unaligned[...] = x
    for view in (x.T, x[::-1, ::2], np.broadcast_to(x[0, 0], x.shape), unaligned):
        np.testing.assert_array_equal(run_node("Neg", view), -view)


def test_resize_takes_its_sizes_in_any_shape():
    assert_native_node("Resize", normal(1, 2, 3, 4), None, None, np.array([[1, 2, 6, 8]]), constant=(3,))
