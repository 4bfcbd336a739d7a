"""The recurrent layers of hybrid language models, and the gates around them."""

from __future__ import annotations

from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument, NotImplementedFeature
from pyort.graph.dims import Dim, Shape, surely
from pyort.graph.facts import Fact
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, require_rank, resolve_axis, same_shape
from pyort.ops.standard import linear_attention as standard
from pyort.ops.standard.activations import sigmoid, softplus, swish
from pyort.ops.standard.attention_core import head_size, require_shape
from pyort.ops.standard.normalization import EPSILON, rms_normalization
from pyort.ops.standard.patterns import only_element

_MAX_CAPTURED = 8


def _require_default(name: str, value: int, default: int) -> None:
    if value != default:
        raise NotImplementedFeature(f"only {default} is supported as {name}, and the node has {value}")


def _repeats(query: Operand, key: Operand, q_num_heads: int, kv_num_heads: int) -> tuple[Dim, int, Dim]:
    """The size of a head, and how often those of the query and of the key repeat to give one for each state head."""
    require_rank(query, 3, "query")
    require_rank(key, 3, "key")
    size = head_size(query.shape[2], q_num_heads, "query")
    if surely(lambda: size == 0 or key.shape[2] == 0 or key.shape[2] % size != 0):
        raise InvalidArgument(f"expected a key of whole heads of size {size}, got the shape {list(key.shape)}")
    return size, max(kv_num_heads // q_num_heads, 1), kv_num_heads * size // key.shape[2]


def _linear_attention_shapes(
    query: Fact, key: Fact, *others: Fact | None, q_num_heads: int, state_window: int, **attributes: Any
) -> list[Shape]:
    _require_default("state_window", state_window, 0)
    _, *counts = _repeats(query, key, q_num_heads, attributes["kv_num_heads"])
    query, key = (Fact(shape=(*x.shape[:2], x.shape[2] * count)) for x, count in zip((query, key), counts, strict=True))
    operands: list[Any] = [query, key, *others]
    return standard.linear_attention_shapes(*operands, q_num_heads=q_num_heads * int(counts[0]), **attributes)[:2]


@op(
    "LinearAttention",
    domain=MICROSOFT,
    shape=_linear_attention_shapes,
    dtype=standard.linear_attention_types,
    widen=True,
)
def linear_attention(
    query: Floating,
    key: Floating,
    value: Floating,
    past_state: Floating | None = None,
    decay: Floating | None = None,
    beta: Floating | None = None,
    *,
    kv_num_heads: int,
    q_num_heads: int,
    scale: float = 0.0,
    update_rule: str = "gated_delta",
    chunk_size: int = 64,
    state_window: int = 0,
) -> tuple[Array, ...]:
    """Unlike in the standard operator, query and key may each have fewer heads than the state."""
    _require_default("state_window", state_window, 0)
    size, query_repeats, key_repeats = _repeats(query, key, q_num_heads, kv_num_heads)

    def repeated(x: Array, count: Any) -> Array:
        heads = x.reshape(*x.shape[:2], x.shape[2] // size, size)
        return heads.repeat(count, 2).reshape(*x.shape[:2], x.shape[2] * count)

    return standard.linear_attention(
        *(repeated(query, query_repeats), repeated(key, key_repeats), value, past_state, decay, beta),
        q_num_heads=q_num_heads * query_repeats,
        kv_num_heads=kv_num_heads,
        update_rule=update_rule,
        scale=scale,
        output_count=2,
    )


def _channels_first_shape(x: Operand) -> Shape:
    if x.ndim < 3:
        raise InvalidArgument(f"expected a batch, positions and channels, got the shape {list(x.shape)}")
    return x.shape[0], prod(x.shape[2:]), x.shape[1]


def _causal_conv_shapes(
    x: Operand,
    weight: Operand,
    bias: Operand | None = None,
    past_state: Operand | None = None,
    *,
    dilation: int,
    activation: str,
    channels_last: int,
    **layout: int,
) -> list[Shape]:
    for name, value in layout.items():
        _require_default(name, value, {"ndim": 1, "state_channels_last": -1}.get(name, 0))
    if not channels_last:
        return standard.causal_conv_shapes(x, weight, bias, past_state, dilation=dilation, activation=activation)
    by_channel = Fact(shape=_channels_first_shape(x))
    kept = standard.causal_conv_shapes(by_channel, weight, bias, dilation=dilation, activation=activation)[1][2]
    state = (x.shape[0], kept, *x.shape[2:])
    require_shape(past_state, state, "past_state")
    return [x.shape, state]


@op("CausalConvWithState", domain=MICROSOFT, shape=_causal_conv_shapes, widen=True)
def causal_conv_with_state(
    x: Floating,
    weight: Floating,
    bias: Floating | None = None,
    past_state: Floating | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
    channels_last: int = 0,
    **layout: int,
) -> tuple[Array, ...]:
    options: dict[str, Any] = {"dilation": dilation, "activation": activation}
    shapes = _causal_conv_shapes(
        x, weight, bias, past_state, dilation=dilation, activation=activation, channels_last=channels_last, **layout
    )
    if not channels_last:
        return standard.causal_conv_with_state(x, weight, bias, past_state, **options)

    def by_channel(x: Array) -> Array:
        return np.moveaxis(x, 1, -1).reshape(_channels_first_shape(x))

    state = None if past_state is None else by_channel(past_state)
    results = standard.causal_conv_with_state(by_channel(x), weight, bias, state, **options)
    return tuple(y.swapaxes(1, 2).reshape(shape) for y, shape in zip(results, shapes, strict=True))


def sequence_bounds(bounds: Array, total: int) -> list[int]:
    """Checks where sequences start and end that lie end to end."""
    if bounds.ndim != 1 or len(bounds) < 2 or (bounds[0], bounds[-1]) != (0, total) or (np.diff(bounds) < 1).any():
        raise InvalidArgument(f"expected a cumulative_sequence_length that rises from 0 to {total}")
    return bounds.tolist()


def require_capture(asked: Operand | None, sequences: Dim, capacity: int) -> None:
    if not 0 <= capacity <= _MAX_CAPTURED or (asked is None) != (capacity == 0):
        raise InvalidArgument(
            f"expected a state_update_capacity of 1 to {_MAX_CAPTURED} with capture_count, or neither"
        )
    require_shape(asked, (sequences,), "capture_count")


def captured_counts(asked: Array | None, bounds: list[int], capacity: int) -> list[int]:
    """Gives the number of each sequence's first steps that are recorded, so that a caller can go back to one."""
    require_capture(asked, len(bounds) - 1, capacity)
    return np.clip(0 if asked is None else asked, 0, np.minimum(np.diff(bounds), capacity)).tolist()


def _packed_conv_shapes(x: Operand, *others: Any, state_update_capacity: int, **_: Any) -> list[Shape]:
    require_rank(x, 2, "an input")
    state = others[3]
    require_shape(state, (None, x.shape[1], None), "initial_state")
    return [x.shape, state.shape, (state.shape[0], max(state_update_capacity, 0), x.shape[1])]


@op("VarlenCausalConvWithState", domain=MICROSOFT, shape=_packed_conv_shapes, widen=True)
def packed_causal_conv(
    x: Floating,
    weight: Floating,
    bounds: Integer,
    bias: Floating | None,
    state: Floating,
    capture_count: Integer | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
    state_update_capacity: int = 0,
    delta_offset: int = 0,  # These two belong to further inputs, which only GPUs take.
    group_size: int = 1,
) -> tuple[Array, Array, Array]:
    """The sequences lie end to end, between the `bounds`."""
    shapes = _packed_conv_shapes(x, weight, bounds, bias, state, state_update_capacity=state_update_capacity)
    limits = sequence_bounds(bounds, len(x))
    counts = captured_counts(capture_count, limits, state_update_capacity)
    require_shape(state, (len(counts), None, None), "initial_state")
    y, final, updates = (np.zeros(shape, x.dtype) for shape in shapes)
    for row, (start, stop) in enumerate(pairwise(limits)):
        operands = x[None, start:stop].swapaxes(1, 2), weight, bias, state[row, None]
        outputs, final[row, None] = standard.causal_conv_with_state(*operands, dilation=dilation, activation=activation)
        y[start:stop], updates[row, : counts[row]] = outputs[0].T, x[start : start + counts[row]]
    return y, final, updates


@op("ScaledSiLU", domain=MICROSOFT, shape=same_shape, widen=True)
def scaled_silu(x: Floating, scale: Floating | None = None, *, alpha: float = 1.0) -> Array:
    return swish(x * (alpha if scale is None else only_element(scale, "'scale'")))


def _gate_shape(a: Operand, bias: Operand, scale: Operand, b: Operand | None = None) -> Shape:
    require_shape(bias, a.shape[-1:], "dt_bias")
    require_shape(scale, a.shape[-1:], "decay_scale")
    require_shape(b, a.shape, "b")
    return a.shape


@op("LinearAttentionGate", domain=MICROSOFT, shape=_gate_shape, widen=True)
def linear_attention_gate(a: Floating, bias: Floating, scale: Floating, b: Floating | None = None) -> tuple[Array, ...]:
    _gate_shape(a, bias, scale, b)
    decay = scale * softplus(a + bias)
    return (decay,) if b is None else (decay, sigmoid(b))


def _gated_norm_shape(x: Operand, scale: Operand, gate: Operand, *, activation: str, **_: Any) -> Shape:
    if activation not in ("silu", "swish", "sigmoid"):
        raise InvalidArgument(f"expected the activation silu, swish or sigmoid, got {activation!r}")
    require_rank(scale, 1, "a scale")
    require_shape(gate, x.shape, "a gate")
    width = x.shape[resolve_axis(-1, x.ndim)]
    if surely(lambda: scale.size == 0 or width % scale.size != 0):
        raise InvalidArgument(f"expected a scale whose length divides {width}, got {scale.size}")
    return x.shape


@op("GatedRMSNorm", domain=MICROSOFT, shape=_gated_norm_shape, widen=True)
def gated_rms_norm(
    x: Floating, scale: Floating, gate: Floating, *, activation: str = "silu", epsilon: float = EPSILON
) -> Array:
    _gated_norm_shape(x, scale, gate, activation=activation)
    y = rms_normalization(x.reshape(-1, scale.size), scale, epsilon=epsilon).reshape(x.shape)
    return y * (sigmoid(gate) if activation == "sigmoid" else swish(gate))


def _gated_sum_shape(x: Operand, y: Operand, gate: Operand) -> Shape:
    require_shape(y, x.shape, "Y")
    require_shape(gate, (*x.shape[:-1], 1), "a gate")
    return x.shape


@op("GatedAdd", domain=MICROSOFT, shape=_gated_sum_shape)
def gated_add(x: Floating, y: Floating, gate: Floating) -> Array:
    _gated_sum_shape(x, y, gate)
    return x + y * gate
