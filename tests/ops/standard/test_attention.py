import numpy as np
import pytest

from pyort.base.errors import OrtError
from pyort.ops.standard import attention_core
from support.microsoft import Draw
from support.models import assert_agrees_with_onnxruntime, assert_same, run_node


@pytest.mark.parametrize("seed", range(40))
def test_agrees_with_onnxruntime(seed, monkeypatch):
    monkeypatch.setattr(attention_core, "_SCORES_AT_ONCE", 150)
    draw = Draw(seed)
    groups, past, flat = draw.choice(1, 2, 4), draw.choice(0, 2), draw.choice(False, True)
    qkv = [draw.floats(2, heads, 5, size) for heads, size in ((4, 8), (groups, 8), (groups, 6))]
    mask = draw.floats(*draw.choice((), (2, 1), (1, 4)), 5, 5 + past)
    mask[..., 0] = 1
    assert_agrees_with_onnxruntime(
        "Attention",
        *[attention_core.merge_heads(x) if flat else x for x in qkv],
        draw.choice(None, mask, mask > 0),
        *[draw.floats(2, groups, past, size) for size in (8, 6) if past],
        outputs=3 if past else 1,
        opset=23,
        is_causal=draw.choice(0, 1),
        scale=draw.maybe(0.2),
        softcap=draw.maybe(2.0),
        **({"q_num_heads": 4, "kv_num_heads": groups} if flat else {}),
    )


def test_neighbouring_query_heads_share_a_key_head():
    values = np.float64([10, 20]).reshape(1, 2, 1, 1)
    y = run_node("Attention", np.ones((1, 6, 1, 3)), np.ones((1, 2, 1, 3)), values, opset=23)
    assert y.ravel().tolist() == [10, 10, 10, 20, 20, 20]


def test_padding_may_hold_anything():
    q, k, v = Draw().floats(3, 1, 2, 4, 3)
    expected = run_node("Attention", q, k[:, :, :2], v[:, :, :2], opset=24)
    k[:, :, 2:] = v[:, :, 2:] = np.nan
    assert_same(run_node("Attention", q, k, v, None, None, None, np.int64([2]), opset=24), expected)


@pytest.mark.parametrize(("batch", "queries", "keys"), [(0, 2, 2), (1, 0, 2), (1, 2, 0)])
def test_zero_sizes(batch, queries, keys):
    q, k = np.ones((batch, queries, 8), np.float32), np.ones((batch, keys, 4), np.float32)
    y = run_node("Attention", q, k, k, opset=23, q_num_heads=2, kv_num_heads=1, is_causal=1)
    assert_same(y, np.zeros_like(q))


def test_errors_say_what_was_expected():
    q, k = np.ones((1, 3, 2, 4), np.float32), np.ones((1, 2, 2, 4), np.float32)
    with pytest.raises(OrtError, match="multiple of the 2 key heads, got 3"):
        run_node("Attention", q, k, k, opset=23)
    with pytest.raises(OrtError, match=r"attn_mask to broadcast to \[1, 3, 2, 2\], got the shape \[2, 3\]"):
        run_node("Attention", q, q, q, np.ones((2, 3), bool), opset=23)
    with pytest.raises(OrtError, match="expected position_ids from 0 to 4, got values from -1 to 0"):
        run_node("RotaryEmbedding", q, *np.ones((2, 5, 2), np.float32), np.int64([[-1, 0]]), opset=23)
    with pytest.raises(OrtError, match="the update rule 'gated_delta' needs decay"):
        run_node("LinearAttention", q[0], q[0], q[0], opset=27, q_num_heads=1, kv_num_heads=1)
