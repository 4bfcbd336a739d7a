import numpy as np
import pytest

from support.engine import assert_native_node, normal, whole
from support.models import node_model, open_session

pytestmark = pytest.mark.by_feature

MICROSOFT = {"domain": "com.microsoft"}
SIZES = [(1, 64, 70, 32), (11, 384, 130, 128), (4, 32, 1, 32), (2, 600, 20, 16), (1, 1000, 17, 512), (30, 100, 40, 64)]


@pytest.mark.parametrize("accuracy", [0, 4])
@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("rows", "depth", "columns", "block"), SIZES)
def test_every_width_and_block_size(rows, depth, columns, block, bits, accuracy):
    blocks, a = -(-depth // block), normal(2, rows, depth)
    weights = whole(np.uint8, columns, blocks, block * bits // 8), normal(columns * blocks, scale=0.5**bits)
    settings = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": accuracy, **MICROSOFT}
    a[0, 0, :block], a[1, 0, :32] = 0, 1
    assert_native_node("MatMulNBits", a, *weights, constant=[1, 2], atol=1e-4, **settings)
    a[1, 0, 0] = np.nan
    for zeros in (whole(np.uint8, columns * -(-blocks * bits // 8)), normal(columns, blocks) + 2 ** (bits - 1)):
        operands = a, *weights, zeros, None, normal(columns)
        assert_native_node("MatMulNBits", *operands, constant=[1, 2, 3], atol=1e-4, **settings)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_one_row_reads_several_panels_at_once(bits, has_zeros):
    weights = whole(np.uint8, 1000, 4, 4 * bits), normal(4000, scale=0.5**bits)
    zeros = whole(np.uint8, 500 * bits) if has_zeros else None
    settings = {"K": 128, "N": 1000, "bits": bits, "block_size": 32, "accuracy_level": 4, **MICROSOFT}
    assert_native_node("MatMulNBits", normal(1, 128), *weights, zeros, constant=range(1, 3 + has_zeros), **settings)


@pytest.mark.parametrize("code", [0, 255])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_the_largest_codes_do_not_saturate(bits, code):
    inputs = (
        np.float32([[1], [-1]]).repeat(256, 1),
        np.full((20, 1, 32 * bits), code, np.uint8),
        np.ones(20, np.float32),
    )
    settings = {"K": 256, "N": 20, "bits": bits, "block_size": 256, "accuracy_level": 4, **MICROSOFT}
    assert_native_node("MatMulNBits", *inputs, constant=[1, 2], **settings)


@pytest.mark.parametrize("quant_type", [0, 1])
@pytest.mark.parametrize(("rows", "depth", "columns", "block"), [(1, 128, 70, 64), (9, 48, 20, 64), (3, 640, 33, 16)])
def test_code_books(rows, depth, columns, block, quant_type):
    inputs = normal(rows, depth), whole(np.uint8, columns * depth // 2), np.abs(normal(columns * depth // block))
    settings = {"K": depth, "N": columns, "block_size": block, "quant_type": quant_type, **MICROSOFT}
    assert_native_node("MatMulBnb4", *inputs, constant=[1, 2], atol=1e-4, **settings)


def test_packed_weights_give_their_originals_back():
    for op_type, weights, attributes in (
        ("MatMulNBits", [whole(np.uint8, 70, 3, 16), normal(210)], {"block_size": 32}),
        ("MatMulNBits", [whole(np.uint8, 70, 6, 4), normal(70, 6)], {"block_size": 16, "bits": 2}),
        ("MatMulBnb4", [whole(np.uint8, 70 * 48), normal(105)], {"block_size": 64, "quant_type": 1}),
    ):
        model, _ = node_model(
            op_type, [normal(1, 96), *weights], constant=[1, 2], K=96, N=70, **attributes, **MICROSOFT
        )
        assert open_session(model).origin.read()[0] == model.SerializeToString()
