import numpy as np
import pytest
from onnx.helper import make_node

from support.engine import assert_native, dynamic_model, normal
from support.models import assert_same, open_reference, run_all, run_model

SPELLED_OUT = [
    make_node("Transpose", ["keys"], ["turned"], perm=[0, 1, 3, 2]),
    make_node("MatMul", ["queries", "turned"], ["products"]),
    make_node("Div", ["products", "root"], ["scores"]),
    make_node("Add", ["scores", "mask"], ["masked"]),
    make_node("Softmax", ["masked"], ["weights"], axis=-1),
    make_node("MatMul", ["weights", "values"], ["y"]),
]


def feeds_of(queries, keys, depth, value_depth, mask_rows):
    mask = np.where(normal(2, 1, mask_rows, keys) > 0.5, -np.inf, 0).astype(np.float32)
    mask[..., -1] = 0
    shapes = {"queries": (queries, depth), "keys": (keys, depth), "values": (keys, value_depth)}
    return {name: normal(2, 3, *shape) for name, shape in shapes.items()} | {"mask": mask}


@pytest.mark.parametrize(("depth", "value_depth"), [(32, 32), (7, 5), (80, 70)])
@pytest.mark.parametrize("masks_each_query", [False, True])
def test_attention_at_changing_lengths(depth, value_depth, masks_each_query):
    lengths = [(9, 9), (1, 300), (3, 2), (70, 131), (17, 1)]
    runs = [
        feeds_of(queries, keys, depth, value_depth, queries if masks_each_query else 1) for queries, keys in lengths
    ]
    calls = assert_native(dynamic_model(SPELLED_OUT, runs[0], ["y"], {"root": np.float32(3)}), *runs)
    assert "ScaledAttention" in calls


def test_nan_and_a_row_with_every_key_masked_are_as_in_the_definition():
    feeds = feeds_of(20, 20, 16, 16, 20)
    feeds["mask"][0, 0, 3] = -np.inf
    feeds["queries"][1, 1, 5, 0] = np.nan
    assert_native(dynamic_model(SPELLED_OUT, feeds, ["y"], {"root": np.float32(4)}), feeds)


WITHOUT_NAN = [
    *SPELLED_OUT[:-1],
    make_node("IsNaN", ["weights"], ["is_nan"]),
    make_node("Where", ["is_nan", "zero", "weights"], ["safe"]),
    make_node("MatMul", ["safe", "values"], ["y"]),
]


@pytest.mark.parametrize("batch", [(2, 3), (2, 1, 3)], ids=["fused", "in steps"])
def test_pytorchs_attention_gives_zeros_for_a_query_that_sees_no_key(batch):
    feeds = feeds_of(20, 20, 16, 16, 20)
    feeds["mask"][0, 0, 3] = -np.inf
    feeds = {name: x.reshape(*batch[:-1], *x.shape[1:]) for name, x in feeds.items()}
    turn = make_node("Transpose", ["keys"], ["turned"], perm=[*range(len(batch)), len(batch) + 1, len(batch)])
    model = dynamic_model([turn, *WITHOUT_NAN[1:]], feeds, ["y"], {"root": np.float32(4), "zero": np.float32([0])})
    assert any("ScaledAttention" in call for call in assert_native(model, feeds))
    for spoilt in (np.nan, np.inf):
        feeds["queries"][..., 5, 0] = spoilt
        assert_same(run_model(model, feeds), run_all(open_reference(model), feeds), atol=1e-5)


@pytest.mark.parametrize("spoilt", ["k", "v"])
@pytest.mark.parametrize("is_causal", [0, 1])
def test_nan_at_a_hidden_key_reaches_no_query(spoilt, is_causal):
    feeds = {name: normal(1, 2, 40, 16, scale=scale) for scale, name in enumerate("qkv", 1)}
    feeds |= {} if is_causal else {"mask": np.tri(40, dtype=bool)}
    feeds[spoilt][:, :, 30] = np.nan
    model = dynamic_model([make_node("Attention", list(feeds), ["y"], is_causal=is_causal)], feeds, ["y"], opset=23)
    assert_native(model, feeds)
    assert np.isnan(run_model(model, feeds)[0]).any((0, 1, 3)).tolist() == [False] * 30 + [True] * 10


@pytest.mark.parametrize("depth", [32, 21])
def test_heads_that_lie_side_by_side_and_share_keys(depth):
    node = make_node("Attention", ["q", "k", "v"], ["y"], q_num_heads=4, kv_num_heads=2, is_causal=1)
    runs = [
        {"q": normal(2, rows, 4 * depth), "k": normal(2, rows, 2 * depth), "v": normal(2, rows, 2 * depth)[::-1].copy()}
        for rows in (200, 5, 261)
    ]
    assert_native(dynamic_model([node], runs[0], ["y"], opset=23), *runs)
