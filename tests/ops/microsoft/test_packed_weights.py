import ml_dtypes
import numpy as np
import pytest

from pyort.base.errors import OrtError
from pyort.ops.microsoft import packed_weights
from support.microsoft import Draw, agrees, run
from support.models import assert_same


def nbits_operands(draw, depth, columns, bits, block_size):
    blocks = -(-depth // block_size)
    weights = [draw.octets(columns, blocks, block_size * bits // 8), draw.scales(columns, blocks) * (16 / 2**bits)]
    return (
        weights,
        draw.octets(columns, -(-blocks * bits // 8)),
        {"K": depth, "N": columns, "bits": bits, "block_size": block_size},
    )


@pytest.mark.parametrize("seed", range(60))
def test_matmul_nbits(seed, monkeypatch):
    monkeypatch.setattr(packed_weights, "_WEIGHTS_AT_ONCE", 512)
    draw = Draw(seed)
    depth, columns, bits = draw.choice(32, 96, 100, 256), draw.choice(1, 9, 16), draw.choice(2, 4, 4, 8)
    weights, zeros, layout = nbits_operands(draw, depth, columns, bits, draw.choice(16, 32, 128))
    float_zeros = [weights[1] * 100] * (bits == 4)
    inputs = [draw.floats(*draw.choice((1,), (2, 3), ()), depth), *weights, draw.choice(None, zeros, *float_zeros)]
    constant = [index for index in (1, 2, 3) if inputs[index] is not None]
    bias, level = draw.maybe(draw.floats(columns)), draw.choice(0, 1, *[4, 4] * (bits > 2))
    agrees("MatMulNBits", *inputs, None, bias, constant=constant, accuracy_level=level, atol=1e-4, **layout)


def test_matmul_nbits_with_groups_and_flat_scales():
    draw = Draw()
    (codes, scales), zeros, layout = nbits_operands(draw, 64, 5, 4, 16)
    a = draw.floats(3, 64)
    agrees("MatMulNBits", a, codes, scales.ravel(), None, draw.integers(0, 4, 64), **layout)
    # ONNX Runtime ignores zero points beside g_idx, so it is no help here.
    backwards = np.arange(64, dtype=np.int32)[::-1] // 16
    grouped = run(
        "MatMulNBits", a.reshape(3, 4, 16)[:, ::-1].reshape(3, 64), codes[:, ::-1], scales, zeros, backwards, **layout
    )
    assert_same(grouped, run("MatMulNBits", a, codes, scales, zeros, **layout), 1e-4, 1e-5)


def test_matmul_nbits_in_half_precision():
    draw = Draw()
    (codes, scales), _, layout = nbits_operands(draw, 64, 5, 4, 32)
    agrees("MatMulNBits", draw.floats(3, 64, dtype="f2"), codes, scales.astype("f2"), rtol=2e-3, atol=2e-3, **layout)


def test_matmul_nbits_with_no_rows_or_no_weights():
    draw = Draw()
    (codes, scales), _, layout = nbits_operands(draw, 32, 5, 4, 16)
    assert run("MatMulNBits", draw.floats(2, 0, 32), codes, scales, accuracy_level=4, **layout).shape == (2, 0, 5)
    agrees("MatMulNBits", draw.floats(2, 32), codes[:0], scales[:0], None, None, draw.floats(5), **layout)


def test_matmul_nbits_refuses_weights_of_the_wrong_size():
    (codes, scales), _, layout = nbits_operands(Draw(), 32, 5, 4, 16)
    with pytest.raises(OrtError, match=r"expected 80 elements in B, got the shape \[4, 2, 8\]"):
        run("MatMulNBits", Draw().floats(1, 32), codes[:4], scales, **layout)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_matmul_bnb4(quant_type):
    draw = Draw()
    weights, layout = (
        [draw.octets(74), draw.scales(10) * 30],
        {"K": 21, "N": 7, "block_size": 16, "quant_type": quant_type},
    )
    agrees("MatMulBnb4", draw.floats(2, 21), *weights, **layout)
    matrix = run("MatMulBnb4", np.eye(21, dtype=np.float32), *weights, **layout)
    assert_same(run("MatMulBnb4", np.eye(7, dtype=np.float32), *weights, transB=0, **layout), matrix.T)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("with_zeros", [False, True])
def test_gather_from_bytes(bits, with_zeros):
    draw = Draw()
    zeros = draw.octets(7, -(-3 * bits // 8)) if with_zeros else None
    inputs = draw.octets(7, 48 * bits // 8), np.int64([[6, -7], [2, 7]]), draw.scales(7, 3), zeros
    agrees("GatherBlockQuantized", *inputs, bits=bits, block_size=16)


@pytest.mark.parametrize("seed", range(16))
def test_gather_from_nibbles(seed):
    draw = Draw(seed)
    dtype, low = draw.choice((ml_dtypes.int4, -8), (ml_dtypes.uint4, 0))
    shape, axes = [18, 3, 34], {"gather_axis": draw.choice(0, 1, -1), "quantize_axis": draw.choice(0, -1)}
    data = draw.integers(low, low + 16, *shape, dtype=dtype)
    shape[axes["quantize_axis"]] = -(-shape[axes["quantize_axis"]] // 16)
    inputs = [data, np.int32([2, -1, 0]), draw.scales(*shape).astype(draw.choice("f4", "f2"))]
    inputs += [draw.integers(low, low + 16, *shape, dtype=dtype)] * draw.choice(0, 1)
    agrees("GatherBlockQuantized", *inputs, constant=(0, *range(2, len(inputs))), block_size=16, rtol=1e-3, **axes)


def test_gather_from_float8_with_one_scale():
    data = Draw().floats(5, 6, dtype=ml_dtypes.float8_e4m3fn)
    y = run("GatherBlockQuantized", data, np.int64([4, 1]), np.float32([[0.5]]), block_size=0)
    assert_same(y, data[[4, 1]].astype(np.float32) / 2)
