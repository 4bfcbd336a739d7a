"""The functions that `onnxruntime.quantization` calls fill their arrays with the same bytes as the real ones."""

import numpy as np
import pytest
from onnxruntime.capi import _pybind_state as theirs

from pyort.capi import _pybind_state as ours


def weights_of(depth, columns, dtype):
    """With blocks of zeros, of one sign, of ties and of one huge value."""
    weights = np.random.default_rng(0).standard_normal((depth, columns))
    weights[:, 0], weights[:, 1], weights[:, 2] = 0, np.abs(weights[:, 1]), np.round(weights[:, 2] * 4) / 4
    weights[3, 3] = -1000
    return weights.astype(dtype)


def assert_fills_the_same(name, arrays, *settings):
    results = []
    for module in (ours, theirs):
        copies = [array.copy() for array in arrays]
        results.append([getattr(module, name)(*copies, *settings), *copies])
    for mine, expected in zip(*results, strict=True):
        np.testing.assert_array_equal(mine, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("is_symmetric", [False, True])
@pytest.mark.parametrize(("depth", "columns", "block"), [(128, 8, 32), (52, 7, 16), (76, 5, 32), (12, 4, 128)])
class TestBlocks:
    @pytest.mark.parametrize("bits", [2, 4, 8])
    def test_for_matmul_nbits(self, bits, depth, columns, block, is_symmetric, dtype):
        count = -(-depth // block)
        packed = np.zeros((columns, count, block * bits // 8), np.uint8)
        scales, zeros = np.zeros((columns, count), dtype), np.zeros((columns, -(-count * bits // 8)), np.uint8)
        arrays = packed, weights_of(depth, columns, dtype), scales, zeros
        assert_fills_the_same(f"quantize_matmul_{bits}bits", arrays, block, columns, depth, is_symmetric)

    def test_for_dequantize_linear(self, depth, columns, block, is_symmetric, dtype):
        count = -(-depth // block)
        packed = np.zeros(-(-depth * columns // 2), np.uint8)
        scales, zeros = np.zeros((count, columns), dtype), np.zeros(-(-count * columns // 2), np.uint8)
        arrays = packed, weights_of(depth, columns, dtype), scales, zeros
        assert_fills_the_same("quantize_qdq_matmul_4bits", arrays, block, columns, depth, is_symmetric)


def test_two_bits_for_dequantize_linear():
    """The real function writes 4 bits, past the end of its array, so it is no guide."""
    weights = np.float32([[-2, 0], [-1, 6], [1, 2], [0, 4]])
    packed, scales, zeros = np.zeros(2, np.uint8), np.zeros(2, np.float32), np.zeros(1, np.uint8)
    assert ours.quantize_qdq_matmul_2bits(packed, weights, scales, zeros, 4, 2, 4, False) is False
    assert (packed.tolist(), scales.tolist(), zeros.tolist()) == ([0b11010000, 0b10100111], [1, 2], [0b0010])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("quant_type", [0, 1])
@pytest.mark.parametrize(("depth", "columns"), [(64, 8), (33, 5)])
def test_bitsandbytes_codes(depth, columns, quant_type, dtype):
    weights = np.ascontiguousarray(weights_of(depth, columns, dtype).T)
    arrays = np.zeros((weights.size + 1) // 2, np.uint8), weights, np.zeros(-(-weights.size // 16), dtype)
    assert_fills_the_same("quantize_matmul_bnb4", arrays, 16, quant_type, columns, depth)


def test_transposing_fp4():
    codes = np.random.default_rng(0).integers(0, 256, (6, 4), np.uint8)
    assert_fills_the_same("pack_fp4_weights_for_cuda_moe_gemm", [codes], 6, 8)


def test_an_array_that_is_too_small_is_refused():
    weights, scales, zeros = np.ones((32, 4), np.float32), np.zeros(4, np.float32), np.zeros(4, np.uint8)
    with pytest.raises(ValueError, match="at least 64 elements, and has 63"):
        ours.quantize_matmul_4bits(np.zeros(63, np.uint8), weights, scales, zeros, 32, 4, 32, False)
