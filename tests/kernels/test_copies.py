from itertools import permutations

import numpy as np
import pytest

from pyort.base.errors import OrtError
from support.engine import assert_native_node, int64, normal
from support.models import run_node

TYPES = [np.bool_, np.float16, np.float32, np.int64]


@pytest.mark.parametrize("dtype", TYPES)
def test_transposes(dtype):
    for order in permutations(range(3)):
        assert_native_node("Transpose", normal(3, 70, 19, scale=9).astype(dtype), perm=order)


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


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_to_space(mode):
    assert_native_node("DepthToSpace", normal(2, 12, 3, 5), blocksize=2, mode=mode)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_gathering(axis, index_type):
    for dtype in TYPES:
        assert_native_node("Gather", normal(5, 6, 19).astype(dtype), index_type([[0, -5], [4, -1]]), axis=axis)


@pytest.mark.parametrize("index", [5, -6, 2**40])
def test_an_index_out_of_bounds_is_an_error_that_names_it(index):
    with pytest.raises(OrtError, match=str(index)):
        run_node("Gather", normal(5, 3), int64(0, index))


def test_inputs_in_any_layout():
    x = normal(8, 12, 10)
    unaligned = np.ndarray(x.shape, x.dtype, np.zeros(x.nbytes + 1, np.uint8), 1)
    unaligned[...] = x
    for view in (x.T, x[::-1, ::2], np.broadcast_to(x[0, 0], x.shape), unaligned):
        np.testing.assert_array_equal(run_node("Neg", view), -view)


def test_resize_takes_its_sizes_in_any_shape():
    assert_native_node("Resize", normal(1, 2, 3, 4), None, None, np.array([[1, 2, 6, 8]]), constant=(3,))
