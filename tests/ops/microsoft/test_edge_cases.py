"""Corners in which an operator of com.microsoft departs from the standard operator that it resembles."""

import numpy as np
import pytest

from support.microsoft import Draw, agrees


@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize(("size", "pad", "stride"), [(6, 1, 2), (5, 0, 3), (4, 0, 2), (7, 2, 4)])
def test_a_quantized_average_counts_the_taps_past_the_padding(size, pad, stride, channels_last):
    x, parameters = Draw().octets(2, size, size, size) // 9 * 9, (np.float32(0.125), np.uint8(0))
    window = {"kernel_shape": [3, 3], "strides": [stride] * 2, "pads": [pad] * 4, "channels_last": channels_last}
    agrees(
        "QLinearAveragePool",
        x,
        *parameters,
        *parameters,
        constant=range(1, 5),
        ceil_mode=1,
        count_include_pad=1,
        **window,
    )


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [[[3, 0, 4]], [1]])
def test_a_partial_rotation_with_a_cache_for_whole_heads(positions, interleaved):
    draw = Draw()
    settings = {"num_heads": 2, "rotary_embedding_dim": 4, "interleaved": interleaved}
    agrees("RotaryEmbedding", draw.floats(1, 3, 16), np.array(positions), *draw.floats(2, 5, 4), **settings)


@pytest.mark.parametrize("past", [0, 3])
@pytest.mark.parametrize(("queries", "keys"), [(2, 5), (3, 4), (5, 2), (1, 4)])
def test_causal_attention_with_more_or_fewer_keys_than_queries(queries, keys, past):
    draw = Draw()
    inputs = [draw.floats(2, queries, 8), *draw.floats(2, 2, keys, 8), None, None, None]
    inputs += [*draw.floats(2, 2, 2, past, 4)] * bool(past)
    agrees("MultiHeadAttention", *inputs, num_heads=2, unidirectional=1, outputs=3 if past else 1)


@pytest.mark.parametrize("window", [-2, 0, 1])
def test_grouped_attention_with_the_smallest_windows(window):
    draw = Draw()
    inputs = draw.floats(1, 3, 16), *draw.floats(2, 1, 3, 8), None, None, np.int32([2]), np.int32(3)
    agrees("GroupQueryAttention", *inputs, num_heads=2, kv_num_heads=1, local_window_size=window, outputs=3)


def test_a_table_of_segments_without_their_ids():
    draw = Draw()
    agrees(
        "EmbedLayerNormalization", draw.integers(0, 5, 2, 3), None, *draw.floats(3, 5, 4), *draw.floats(2, 4), outputs=2
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_quantized_gemm_with_a_scale_and_no_zero_point_gives_floats(dtype):
    draw, parameters = Draw(), (np.float32(0.1), dtype(3))
    a, b = draw.integers(0, 60, 2, 3, dtype=dtype), draw.integers(0, 60, 3, 2, dtype=dtype)
    agrees("QGemm", a, *parameters, b, *parameters, None, np.float32(0.5), constant=(1, 2, 3, 4, 5, 7))
