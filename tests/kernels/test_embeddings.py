"""The fused embedding layers, and rotary position embedding."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node, tensor_dtype_to_np_dtype

from pyort.base.errors import OrtError
from support.engine import assert_native, assert_native_node, dynamic_model, normal, whole
from support.models import open_session, run_all

MICROSOFT = {"domain": "com.microsoft"}
SIZES = (2, 5), (3, 12), (1, 1), (0, 4), (4, 7)


def tokens(batch, length, names):
    """The first sequence is wholly masked, and the mask also holds numbers that are neither 0 nor 1."""
    limits = {"words": (0, 29), "segments": (0, 1), "mask": (-1, 2), "positions": (0, 11)}
    feeds = {name: whole(np.int32, batch, length, within=limits[name]) for name in limits if name in names}
    if "mask" in feeds:
        feeds["mask"][:1] = 0
    return feeds


def embedding_model(optional, outputs):
    names = ["words", "segments", "word_table", "position_table", "segment_table", "gamma", "beta", "mask", "positions"]
    names = [name if name in optional or name in ("words", *names[2:4], "gamma", "beta") else "" for name in names]
    tables = {"word_table": normal(30, 21), "position_table": normal(12, 21), "segment_table": normal(2, 21)}
    tables["word_table"][:10], tables["word_table"][11, 3] = 0, 1e15
    weights = tables | {"gamma": normal(21), "beta": normal(21) + 1}
    node = make_node("EmbedLayerNormalization", names, outputs, epsilon=1e-5, **MICROSOFT)
    return dynamic_model([node], tokens(1, 1, names), [*filter(None, outputs)], weights), names


@pytest.mark.parametrize("outputs", [["y", "counts"], ["y", "counts", "sum"], ["y", "", "sum"]])
@pytest.mark.parametrize("optional", [(), ("mask",), ("segments", "segment_table", "mask", "positions")])
def test_embeddings(optional, outputs):
    model, names = embedding_model(optional, outputs)
    assert_native(model, *(tokens(*size, names) for size in SIZES))


def test_one_row_of_positions_serves_the_batch():
    model, names = embedding_model(("positions",), ["y", "counts"])
    assert_native(model, *(tokens(*size, names) | tokens(1, size[1], ["positions"]) for size in SIZES))


@pytest.mark.parametrize(
    ("length", "word", "message"), [(3, -1, "input_ids"), (3, 30, "input_ids"), (13, 0, "position")]
)
def test_an_index_outside_its_table_is_an_error(length, word, message):
    session = open_session(embedding_model((), ["y", "counts"])[0])
    for size in SIZES:
        run_all(session, tokens(*size, ["words"]))
    with pytest.raises(OrtError, match=message):
        run_all(session, {"words": np.full((2, length), word, np.int32)})


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("has_segments", [False, True])
def test_quantized_embeddings(dtype, has_segments):
    shapes = {"word": (30, 21), "position": (12, 21), "segment": (2, 21), "gamma": (21,), "beta": (21,)}
    weights = {}
    for index, (name, shape) in enumerate(shapes.items()):
        if has_segments or name != "segment":
            weights[name] = whole(dtype, *shape)
            weights |= {f"{name}_scale": np.float32(0.01 + 0.002 * index), f"{name}_zero": dtype(20 * index)}
    tables, scales, zeros = (
        [name + suffix if name in weights else "" for name in shapes] for suffix in ("", "_scale", "_zero")
    )
    names = ["words", "segments" if has_segments else "", *tables, "mask", *scales, *zeros]
    node = make_node("QEmbedLayerNormalization", names, ["y", "counts"], **MICROSOFT)
    runs = [tokens(*size, names) for size in SIZES]
    assert_native(dynamic_model([node], runs[0], ["y", "counts"], weights), *runs)


def rotary_input(batch, length, is_by_heads):
    x = normal(batch, 3, length, 12) if is_by_heads else normal(batch, length, 36)
    x.reshape(-1)[::5], x.reshape(-1)[3:4] = 0, 1e30
    return x


@pytest.mark.parametrize("domain", ["", "com.microsoft"])
@pytest.mark.parametrize("is_by_heads", [False, True])
@pytest.mark.parametrize(("interleaved", "width"), [(0, 0), (1, 0), (0, 8), (1, 2)])
def test_rotation_gives_the_bits_of_the_definition(domain, is_by_heads, interleaved, width):
    names = ["x", "positions", "cos", "sin"] if domain else ["x", "cos", "sin", "positions"]
    attributes = {"interleaved": interleaved, "rotary_embedding_dim": width, "num_heads": 3}
    node = make_node("RotaryEmbedding", names, ["y"], domain=domain, **attributes)
    angles = normal(20, 6 if domain or not width else width // 2)
    runs = [
        {"x": rotary_input(batch, length, is_by_heads), "positions": whole(np.int64, rows, length, within=(0, 19))}
        for batch, length in (*SIZES, (2, 0))
        for rows in (batch, 1)
    ]
    model = dynamic_model([node], runs[0], ["y"], {"cos": np.cos(angles), "sin": np.sin(angles)}, opset=23)
    assert_native(model, *runs, rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(), (1,)])
def test_rotation_from_a_first_position(shape):
    node = make_node("RotaryEmbedding", ["x", "first", "cos", "sin"], ["y"], **MICROSOFT)
    runs = [{"x": rotary_input(*size, False), "first": np.full(shape, size[0], np.int64)} for size in SIZES]
    model = dynamic_model([node], runs[0], ["y"], {"cos": np.cos(normal(15, 6)), "sin": np.sin(normal(15, 6))})
    assert_native(model, *runs, rtol=0, atol=0)
    for first in (-1, 11):
        with pytest.raises(OrtError, match="position_ids"):
            run_all(open_session(model), runs[0] | {"first": np.full(shape, first, np.int64)})


@pytest.mark.parametrize("shape", [(2, 5, 6), (1, 5, 6), (2, 1, 6)])
def test_rotation_by_angles_for_each_token(shape):
    angles = np.cos(normal(*shape)), np.sin(normal(*shape))
    assert_native_node("RotaryEmbedding", rotary_input(2, 5, False), *angles, num_heads=3, opset=23, rtol=0, atol=0)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("pairs", [8, 32, 37])
def test_rotation_of_wide_heads(interleaved, pairs):
    angles, positions = normal(90, pairs), whole(np.int64, 2, 70, within=(0, 89))
    inputs = normal(2, 70, 3 * 2 * pairs), positions, np.cos(angles), np.sin(angles)
    assert_native_node("RotaryEmbedding", *inputs, interleaved=interleaved, rtol=0, atol=0, **MICROSOFT)


def assert_gathers_natively(table, scales, zeros, **attributes):
    """Some indices count from the end, and some lie outside."""
    weights = {"table": table, "scales": scales} | ({} if zeros is None else {"zeros": zeros})
    node = make_node("GatherBlockQuantized", ["table", "ids", *list(weights)[1:]], ["y"], **attributes, **MICROSOFT)
    for dtype in (np.int32, np.int64):
        runs = [{"ids": whole(dtype, *size, within=(-len(table) - 2, len(table) + 1))} for size in (*SIZES, (9, 70))]
        assert_native(dynamic_model([node], runs[0], ["y"], weights), *runs, rtol=0, atol=0)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("width", "block_size"), [(96, 32), (40, 16), (300, 128), (256, 256), (20, 0), (12, 4)])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gathering_packed_blocks(bits, width, block_size, has_zeros):
    blocks = -(-width // (block_size or width))
    scales = normal(11, blocks)
    scales[0], scales[1, 0] = 0, 1e30
    zeros = whole(np.uint8, 11, -(-blocks * bits // 8)) if has_zeros else None
    assert_gathers_natively(whole(np.uint8, 11, width * bits // 8), scales, zeros, bits=bits, block_size=block_size)


@pytest.mark.parametrize("element", [TensorProto.INT4, TensorProto.UINT4])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("scale_type", [np.float32, np.float16])
def test_gathering_blocks_of_int4(element, has_zeros, scale_type):
    def nibbles(*shape):
        return (whole(np.int8, *shape, within=(0, 15)) - 8 * (element == TensorProto.INT4)).astype(dtype)

    dtype = tensor_dtype_to_np_dtype(element)
    zeros = nibbles(9, 2, 3) if has_zeros else None
    scales = normal(9, 2, 3).astype(scale_type)
    assert_gathers_natively(nibbles(9, 2, 80), scales, zeros, block_size=32, quantize_axis=2)
