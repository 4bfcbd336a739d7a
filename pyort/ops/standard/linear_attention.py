"""The layers of hybrid language models, which carry a state of fixed size in place of a growing cache."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.cancellation import obey_termination
from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape, surely
from pyort.graph.facts import Fact
from pyort.memory.element_types import DType
from pyort.ops.operands import Array, Floating
from pyort.ops.registry import op
from pyort.ops.rules import Operand, require_rank
from pyort.ops.standard.activations import swish
from pyort.ops.standard.attention_core import grouped_product, head_size, require_shape

# Update rule -> whether it takes decay, and whether it takes beta.
UPDATE_RULES = {"linear": (False, False), "gated": (True, False), "delta": (False, True), "gated_delta": (True, True)}


def linear_attention_shapes(
    query: Operand,
    key: Operand,
    value: Operand,
    past_state: Operand | None = None,
    decay: Operand | None = None,
    beta: Operand | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    update_rule: str,
    v_num_heads: int = 0,
    **_: Any,
) -> list[Shape]:
    if update_rule not in UPDATE_RULES:
        raise InvalidArgument(f"expected update_rule to be one of {', '.join(UPDATE_RULES)}, got {update_rule!r}")
    for name, given, needed in zip(("decay", "beta"), (decay, beta), UPDATE_RULES[update_rule], strict=True):
        if needed != (given is not None):
            raise InvalidArgument(f"the update rule {update_rule!r} {'needs' if needed else 'takes no'} {name}")
    require_rank(query, 3, "query")
    batch, length, width = query.shape
    key_size = head_size(width, q_num_heads, "query")
    require_shape(key, (batch, length, kv_num_heads * key_size), "key")
    require_shape(value, (batch, length, None), "value")
    heads = v_num_heads or kv_num_heads
    value_size = head_size(value.shape[2], heads, "value")
    if (
        kv_num_heads <= 0
        or q_num_heads % kv_num_heads
        or heads % kv_num_heads
        or (v_num_heads and q_num_heads != kv_num_heads)
    ):
        raise InvalidArgument(
            f"expected either query heads or value heads in a multiple of the {kv_num_heads} key heads, "
            f"got {q_num_heads} and {heads}"
        )
    for name, gate, other_width in (("decay", decay, heads * key_size), ("beta", beta, 1)):
        if gate is not None:
            require_shape(gate, (batch, length, None), name)
            given_width = gate.shape[2]
            if surely(lambda: given_width not in (heads, other_width)):
                raise InvalidArgument(f"expected {name} of width {heads} or {other_width}, got {given_width}")
    state = (heads, key_size, value_size)
    require_shape(past_state, (batch, *state), "past_state")
    return [(batch, length, max(q_num_heads, heads) * value_size), (batch, *state), (batch, length, *state)]


def linear_attention_types(
    query: Fact, key: Fact, value: Fact, past_state: Fact | None = None, *_: Fact | None, **__: Any
) -> list[DType]:
    state = (past_state or query).dtype
    return [query.dtype, state, state]


@op("LinearAttention", since=27, shape=linear_attention_shapes, dtype=linear_attention_types, widen=True)
def linear_attention(
    query: Floating,
    key: Floating,
    value: Floating,
    past_state: Floating | None = None,
    decay: Floating | None = None,
    beta: Floating | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int = 0,
    update_rule: str = "gated_delta",
    scale: float = 0.0,
    chunk_size: int = 64,
    output_count: int,
) -> tuple[Array, ...]:
    counts = {"q_num_heads": q_num_heads, "kv_num_heads": kv_num_heads, "v_num_heads": v_num_heads}
    shapes = linear_attention_shapes(query, key, value, past_state, decay, beta, update_rule=update_rule, **counts)
    batch, length, heads, key_size, value_size = shapes[2]
    readers = max(q_num_heads, heads)
    query = query.reshape(batch, length, q_num_heads, 1, key_size).repeat(readers // q_num_heads, 2)
    key = key.reshape(batch, length, kv_num_heads, 1, key_size).repeat(heads // kv_num_heads, 2)
    value = value.reshape(batch, length, heads, 1, value_size)
    retained = None if decay is None else np.exp(decay).reshape(batch, length, heads, decay.shape[2] // heads, 1)

    state = np.zeros(shapes[1], query.dtype) if past_state is None else past_state.copy()
    y = np.empty((batch, length, readers, 1, value_size), query.dtype)
    states = np.empty(shapes[2], state.dtype) if output_count > 2 else None
    for step in range(length if y.size else 0):
        obey_termination()
        if retained is not None:
            state *= retained[:, step]
        update = value[:, step]
        if beta is not None:
            update = (update - key[:, step] @ state) * beta[:, step, :, None, None]
        state += key[:, step].swapaxes(2, 3) * update
        y[:, step] = grouped_product(query[:, step], state)
        if states is not None:
            states[:, step] = state
    y *= scale or max(key_size, 1) ** -0.5
    return (y.reshape(shapes[0]), state) if states is None else (y.reshape(shapes[0]), state, states)


def causal_conv_shapes(
    x: Operand,
    weight: Operand,
    bias: Operand | None = None,
    past_state: Operand | None = None,
    *,
    dilation: int,
    activation: str,
) -> list[Shape]:
    if activation not in ("none", "silu", "swish"):
        raise InvalidArgument(f"expected the activation none, silu or swish, got {activation!r}")
    require_rank(x, 3, "an input")
    batch, channels, _ = x.shape
    require_shape(weight, (channels, 1, None), "a weight")
    require_shape(bias, (channels,), "a bias")
    taps = weight.shape[2]
    if dilation < 1 or surely(lambda: taps < 1):
        raise InvalidArgument(f"expected a kernel size and a dilation of at least 1, got {taps} and {dilation}")
    state = (batch, channels, (taps - 1) * dilation)
    require_shape(past_state, state, "past_state")
    return [x.shape, state]


@op("CausalConvWithState", since=27, shape=causal_conv_shapes, widen=True)
def causal_conv_with_state(
    x: Floating,
    weight: Floating,
    bias: Floating | None = None,
    past_state: Floating | None = None,
    *,
    dilation: int = 1,
    activation: str = "none",
) -> tuple[Array, Array]:
    _, state_shape = causal_conv_shapes(x, weight, bias, past_state, dilation=dilation, activation=activation)
    samples = np.concatenate([np.zeros(state_shape, x.dtype) if past_state is None else past_state, x], 2)
    length = x.shape[2]
    y = np.zeros(x.shape, np.float64)
    for tap in range(weight.shape[2]):
        y += weight[:, :, tap] * samples[:, :, tap * dilation : tap * dilation + length]
    if bias is not None:
        y += bias[:, None]
    return (y if activation == "none" else swish(y)).astype(x.dtype), samples[:, :, length:]
