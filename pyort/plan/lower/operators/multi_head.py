"""The attention operators that ONNX Runtime's transformer optimizer writes, on the kernel of `attention.py`.

They differ in where the queries, keys and values come from: `Attention` and `QAttention` project one input by one
weight, and `MultiHeadAttention` is given the three. All take empty inputs, since a cache starts out empty.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pyort.graph.dims import Dim
from pyort.graph.facts import Fact
from pyort.memory.element_types import FLOAT32
from pyort.ops.microsoft import MICROSOFT
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.operators.arithmetic import add
from pyort.plan.lower.operators.attention import HEADS_INSIDE, appended, attended, by_heads, require_elements
from pyort.plan.lower.operators.integer_products import matmul_integer_to_float, select_integers
from pyort.plan.lower.operators.padding_masks import penalties
from pyort.plan.lower.operators.products import multiplied, select_product
from pyort.plan.packing.integers import IntegerPanels
from pyort.plan.select.registry import Choice, Declined, lowering, require_float32
from pyort.plan.target import Target


def _member(stack: Tensor, axis: int, index: int) -> Tensor:
    """Views one index of an axis, without that axis."""
    return stack.sliced(axis, index, 1).permuted([own for own in range(stack.ndim) if own != axis])


def _attended_with_padding(
    plan: Builder,
    queries: Term,
    keys: Term,
    values: Term,
    mask: Term | None,
    attention_bias: Term | None,
    past: Dim,
    *,
    unidirectional: int,
    scale: float,
    mask_filter_value: float,
    **_: Any,
) -> Tensor:
    """Attends over operands of [batch, heads, rows, depth], and joins the heads. The first `past` keys are cached."""
    require_float32(attention_bias)
    batches, _heads, query_count, depth = queries.shape
    key_count = keys.shape[2]
    if mask:
        sizes = {"batches": batches, "query_count": query_count, "key_count": key_count, "past": past}
        attention_bias = add(plan, penalties(plan, mask, mask_filter_value, **sizes), attention_bias)
    # A lone query sees every key. If each query brings one key, causality says the same, and one plan serves all.
    offset = past if unidirectional and (past + query_count == key_count or query_count > 1) else None
    if offset is not None and past + query_count < key_count:
        raise Declined("it is causal, with more new keys than queries")
    scale = scale or plan.pinned(depth) ** -0.5
    y = attended(plan, queries, keys, values, attention_bias, scale, causal_offset=offset, zeroes_masked_rows=True)
    return plan.reshape(y.permuted(HEADS_INSIDE), plan.shape)


def _attended_projection(
    plan: Builder,
    projected: Term,
    mask: Term | None,
    past: Term | None,
    attention_bias: Term | None = None,
    *,
    num_heads: int,
    output_count: int,
    past_present_share_buffer: int,
    **attributes: Any,
) -> list[Term | None]:
    """Attends over queries, keys and values that lie side by side. Gives the result, and the cache if there is one."""
    if past_present_share_buffer:
        raise Declined("its kernel takes no cache of a fixed size")
    require_float32(past)
    value_width = plan.shape[2]
    key_width = (projected.shape[2] - value_width) // 2
    if not (key_width > 0 and value_width > 0):
        raise Declined("a tensor is empty")
    rows = plan.with_dense_axis(projected, -1)
    parts = (0, key_width), (key_width, key_width), (2 * key_width, value_width)
    queries, keys, values = (by_heads(plan, rows.sliced(2, *part), num_heads) for part in parts)
    present = None
    if past or output_count > 1:
        if key_width != value_width:
            raise Declined("its keys and values can't share a cache")
        length = keys.shape[2] + (past.shape[3] if past else 0)
        present = plan.allocate(FLOAT32, (2, *keys.shape[:2], length, keys.shape[3]))
        keys, values = (
            appended(plan, past and _member(plan.tensor(past), 0, index), new, _member(present, 0, index))
            for index, new in enumerate((keys, values))
        )
    past_count = past.shape[3] if past else 0
    y = _attended_with_padding(plan, queries, keys, values, mask, attention_bias, past_count, **attributes)
    return [y, present]


def _for_projection(select: Callable[[Target, Fact, Fact], Choice | None]) -> Callable[..., Choice | None]:
    """Gives a `select` that packs the input `weights` as the given one packs the second factor of a product."""

    def select_projection(target: Target, x: Fact, weights: Fact, *_: Fact | None, **__: Any) -> Choice | None:
        choice = select(target, x, weights)
        return choice and Choice({"weights": choice.layouts["b"]})

    return select_projection


@lowering(
    "Attention",
    domain=MICROSOFT,
    cases="float, with any mask; no cache of a fixed size",
    approximate=True,
    takes_empty=True,
    select=_for_projection(select_product),
)
def projected_attention(
    plan: Builder,
    x: Term,
    weights: Term,
    bias: Term | None = None,
    mask: Term | None = None,
    past: Term | None = None,
    attention_bias: Term | None = None,
    past_length: Term | None = None,
    **attributes: Any,
) -> list[Term | None]:
    """Projects by one product, whose epilogue adds the bias."""
    require_elements(x, weights)
    require_float32(bias)
    projected = add(plan, multiplied(plan, x, weights), bias)
    return _attended_projection(plan, projected, mask, past, attention_bias, **attributes)


@lowering(
    "QAttention",
    domain=MICROSOFT,
    cases="8 bits, with constant weights and any mask",
    approximate=True,
    takes_empty=True,
    select=_for_projection(select_integers),
    requires="prepacked weights of 8 bits",
)
def quantized_attention(
    plan: Builder,
    x: Term,
    weights: IntegerPanels,
    bias: Term,
    x_scale: Term,
    weight_scale: Term,
    mask: Term | None = None,
    x_zero: Term | None = None,
    weight_zero: Term | None = None,
    past: Term | None = None,
    **attributes: Any,
) -> list[Term | None]:
    """Projects by one integer product, whose epilogue scales it and adds the bias."""
    require_elements(x, weights)
    require_float32(bias)
    if any(each and each.shape not in ((), (1,), weights.shape[1:]) for each in (weight_scale, weight_zero)):
        raise Declined("its kernel takes one scale and zero point for the weights, or one for each column")
    projected = matmul_integer_to_float(plan, x, weights, x_scale, weight_scale, x_zero, weight_zero, bias)
    return _attended_projection(plan, projected, mask, past, **attributes)


def _unpacked(plan: Builder, packed: Term) -> list[Term]:
    """Splits [batch, rows, heads, 2 or 3, depth] into views of [batch, heads, rows, depth]."""
    stack = plan.tensor(packed)
    return [_member(stack, 3, index).permuted(HEADS_INSIDE) for index in range(plan.pinned(packed.shape[3]))]


def _with_bias(plan: Builder, x: Term, bias: Term | None, first: Dim) -> Term:
    """Adds the part of the bias that starts at `first`. Unless `x` comes by heads, its producer can do that."""
    if not bias:
        return x
    if x.ndim == 3:
        return add(plan, x, plan.tensor(bias).sliced(0, first, x.shape[2]))
    _, heads, _, depth = x.shape
    return add(plan, x, plan.reshape(plan.tensor(bias).sliced(0, first, heads * depth), (heads, 1, depth)))


@lowering(
    "MultiHeadAttention",
    domain=MICROSOFT,
    cases="float, with any mask; no cache of a fixed size, beams or scores",
    approximate=True,
    takes_empty=True,
)
def multi_head_attention(
    plan: Builder,
    query: Term,
    key: Term | None = None,
    value: Term | None = None,
    bias: Term | None = None,
    mask: Term | None = None,
    attention_bias: Term | None = None,
    past_key: Term | None = None,
    past_value: Term | None = None,
    past_length: Term | None = None,
    indirection: Term | None = None,
    *,
    num_heads: int,
    **attributes: Any,
) -> list[Term]:
    """Gives the result, and all the keys and values by heads."""
    if past_length or indirection:
        raise Declined("its kernel takes no cache of a fixed size, and no beams")
    if query.ndim == 4:
        raise Declined("its kernel takes no queries that come by heads")
    require_float32(query, key, value, bias, past_key, past_value)
    require_elements(query, key, value)
    # Keys that come by heads are a cache, and have had their bias.
    key_bias = None if key and key.ndim == 4 else bias
    if not key:
        query, key, value = _unpacked(plan, query)
    elif not value:
        key, value = _unpacked(plan, key)
    if query in (key, value) or key is value:  # Each bias would otherwise make the shared producer run again.
        query, key, value = map(plan.tensor, (query, key, value))
    queries = by_heads(plan, _with_bias(plan, query, bias, 0), num_heads)
    width = num_heads * queries.shape[3]
    keys = by_heads(plan, _with_bias(plan, key, key_bias, width), num_heads)
    values = by_heads(plan, _with_bias(plan, value, key_bias, 2 * width), num_heads)
    past_count = past_key.shape[2] if past_key else 0
    if past_key:
        keys, values = appended(plan, past_key, keys), appended(plan, past_value, values)
    y = _attended_with_padding(plan, queries, keys, values, mask, attention_bias, past_count, **attributes)
    return [y, keys, values]


@lowering(
    "DecoderMaskedMultiHeadAttention",
    domain=MICROSOFT,
    cases="float, with any mask; no cache of a fixed size, beams or scores",
    approximate=True,
    takes_empty=True,
)
def decoder_attention(
    plan: Builder,
    query: Term,
    key: Term | None = None,
    value: Term | None = None,
    mask: Term | None = None,
    attention_bias: Term | None = None,
    past_key: Term | None = None,
    past_value: Term | None = None,
    past_length: Term | None = None,
    beam_width: Term | None = None,
    indirection: Term | None = None,
    bias: Term | None = None,
    **attributes: Any,
) -> list[Term]:
    if not key:
        width = query.shape[2] // 3
        query, key, value = (plan.tensor(query).sliced(2, part * width, width) for part in range(3))
    cache = past_key, past_value, past_length, past_key and indirection
    attributes["unidirectional"] = 0
    return multi_head_attention(plan, query, key, value, bias, mask, attention_bias, *cache, **attributes)
