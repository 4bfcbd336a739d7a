"""GatedDeltaNet: linear attention over packed sequences, with its gates' activations built in."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from pyort.base.cancellation import obey_termination
from pyort.base.errors import InvalidArgument, NotImplementedFeature
from pyort.graph.dims import Dim, Shape, maximum, surely
from pyort.memory.element_types import FLOAT32
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand
from pyort.ops.standard.activations import sigmoid, softplus
from pyort.ops.standard.attention_core import require_both_or_neither, require_shape
from pyort.ops.standard.linear_attention import linear_attention
from pyort.ops.standard.lookup import require_choice

NORM_EPSILON = 1e-12


def packed_heads(packed: Operand, state: Operand | None) -> tuple[Dim, Dim, Dim, Dim]:
    """The number and the size of the key heads and of the value heads. Only the state tells the sizes."""
    if state is None or packed.ndim < 2:
        raise InvalidArgument("a packed query needs a rank of 2 or 3, and the input initial_state")
    _, heads, value_size, key_size = state.shape
    rest, both = packed.shape[-1] - heads * value_size, 2 * maximum(key_size, 1)
    if surely(lambda: rest % both != 0 or rest < both):
        raise InvalidArgument(f"a packed query of width {packed.shape[-1]} doesn't fit a state of {list(state.shape)}")
    return rest // both, key_size, heads, value_size


def _unpacked(packed: Array, state: Array | None) -> tuple[Array, Array, Array]:
    key_heads, key_size, heads, value_size = map(int, packed_heads(packed, state))
    query, key, value = np.split(packed, [key_heads * key_size, 2 * key_heads * key_size], -1)
    key_shape = (*packed.shape[:-1], key_heads, key_size)
    return query.reshape(key_shape), key.reshape(key_shape), value.reshape(*packed.shape[:-1], heads, value_size)


def _boundaries(tokens: tuple[int, ...], offsets: Array | None, state: Array | None) -> list[int]:
    """Where each sequence starts among all the tokens, and where the last one ends."""
    total = prod(tokens)
    if offsets is not None:
        if offsets.ndim != 1 or offsets.size < 2 or offsets[0] or offsets[-1] != total or (np.diff(offsets) < 0).any():
            raise InvalidArgument(f"expected cu_seqlens to rise from 0 to {total}, got {offsets.tolist()}")
        return offsets.tolist()
    batch = tokens[0] if len(tokens) == 2 else 0 if state is None else len(state)
    if not batch or total % batch:
        raise InvalidArgument(f"expected cu_seqlens, or an initial_state whose batch divides the {total} tokens")
    return [total // batch * index for index in range(batch + 1)]


def _unit_length(x: Array) -> Array:
    return (x / np.sqrt(np.square(x, dtype=np.float64).sum(-1, keepdims=True) + NORM_EPSILON)).astype(x.dtype)


def _log_decay(decay: Array, a_log: Array | None, dt_bias: Array | None, activation: str, lower_bound: float) -> Array:
    """`decay` is [token, head, 1 or key size]."""
    require_choice("'gate_activation'", activation, ("none", "softplus", "qwen", "sigmoid", "kda"))
    if activation == "none":
        return decay
    if a_log is None or dt_bias is None:
        raise InvalidArgument(f"the gate activation {activation!r} needs a_log and dt_bias")
    require_shape(a_log, decay.shape[1:2], "a_log")
    rate, biased = np.exp(a_log)[:, None], decay + dt_bias.reshape(len(a_log), -1)
    return -rate * softplus(biased) if activation in ("softplus", "qwen") else lower_bound * sigmoid(rate * biased)


def _shapes(
    query: Operand,
    key: Operand | None = None,
    value: Operand | None = None,
    offsets: Operand | None = None,
    decay: Operand | None = None,
    beta: Operand | None = None,
    state: Operand | None = None,
    *_: Operand | None,
    **__: Any,
) -> list[Shape] | None:
    require_both_or_neither(key, value, "key and value")
    require_shape(state, (None,) * 4, "initial_state")
    if value is None:
        _key_heads, key_size, heads, value_size = packed_heads(query, state)
        tokens = query.shape[:-1]
    else:
        tokens, key_size = query.shape[:-2], query.shape[-1] if query.ndim else 0
        require_shape(key, query.shape, "key")
        require_shape(value, (*tokens, None, None), "value")
        heads, value_size = value.shape[-2:]
    if len(tokens) not in (1, 2):
        raise InvalidArgument(f"expected a query of rank 3 or 4, got the shape {list(query.shape)}")
    require_shape(offsets, (None,), "cu_seqlens")
    if offsets is not None:
        batch = offsets.shape[0] - 1
    elif len(tokens) == 2:
        batch = tokens[0]
    elif state is not None:
        batch = state.shape[0]
    else:
        return None
    require_shape(state, (batch, heads, value_size, key_size), "initial_state")
    require_shape(beta, (*tokens, heads), "beta")
    if decay is not None:
        require_shape(decay, (*tokens, heads, key_size)[: max(decay.ndim, len(tokens) + 1)], "decay")
    return [(*tokens, heads, value_size), (batch, heads, value_size, key_size), (batch, 0)]


@op(
    "GatedDeltaNet",
    domain=MICROSOFT,
    shape=_shapes,
    dtype=lambda query, *_, **__: [query.dtype, FLOAT32, FLOAT32],
    widen=True,
)
def gated_delta_net(
    query: Floating,
    key: Floating | None = None,
    value: Floating | None = None,
    offsets: Integer | None = None,
    decay: Floating | None = None,
    beta: Floating | None = None,
    initial_state: Floating | None = None,
    a_log: Floating | None = None,
    dt_bias: Floating | None = None,
    capture_count: Integer | None = None,
    state_update_active: Integer | None = None,
    *,
    beta_activation: str = "none",
    chunk_size: int = 64,
    gate_activation: str = "none",
    gate_lower_bound: float = -5.0,
    qk_l2_norm: int = 0,
    scale: float = 0.0,
    state_update_capacity: int = 0,
    update_rule: str = "gated_delta",
) -> tuple[Array, Array, Array]:
    if state_update_capacity:
        raise NotImplementedFeature("capturing state updates is not supported: state_update_capacity must be 0")
    require_choice("'beta_activation'", beta_activation, ("none", "sigmoid"))
    _shapes(query, key, value, offsets, decay, beta, initial_state)
    if key is None or value is None:
        query, key, value = _unpacked(query, initial_state)
    tokens = query.shape[:-2]
    (key_heads, key_size), (heads, value_size) = query.shape[-2:], value.shape[-2:]
    bounds = _boundaries(tokens, offsets, initial_state)
    state = np.zeros((len(bounds) - 1, heads, value_size, key_size), FLOAT32)
    if qk_l2_norm:
        query, key = _unit_length(query), _unit_length(key)
    if decay is not None:
        decay = decay.reshape(bounds[-1], heads, prod(decay.shape[len(tokens) + 1 :]))
        decay = _log_decay(decay, a_log, dt_bias, gate_activation, gate_lower_bound)
        decay = decay.reshape(*tokens, prod(decay.shape[1:]))
    if beta is not None and beta_activation == "sigmoid":
        beta = sigmoid(beta)

    def of_sequence(x: Array | None, index: int) -> Any:
        if x is None:
            return None
        return x.reshape(1, bounds[-1], prod(x.shape[len(tokens) :]))[:, bounds[index] : bounds[index + 1]]

    options: dict[str, Any] = {"q_num_heads": key_heads, "kv_num_heads": key_heads, "v_num_heads": heads}
    options |= {"update_rule": update_rule, "scale": scale, "output_count": 2}
    outputs = []
    for index in range(len(state)):
        obey_termination()
        past = None if initial_state is None else initial_state[None, index].swapaxes(2, 3)
        q, k, v, gate, rate = (of_sequence(x, index) for x in (query, key, value, decay, beta))
        y, last = linear_attention(q, k, v, past, gate, rate, **options)
        outputs.append(y[0])
        state[index] = last[0].swapaxes(1, 2)
    return np.concatenate(outputs).reshape(value.shape), state, np.empty((len(state), 0), FLOAT32)
