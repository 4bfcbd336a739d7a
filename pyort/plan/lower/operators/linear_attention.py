"""The layers of hybrid language models that carry a state: linear attention, and the causal convolution before it."""

from __future__ import annotations

from math import prod
from typing import Any

from pyort.graph.dims import Dim, Shape
from pyort.graph.facts import Fact
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, INT32
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.microsoft.delta_net import NORM_EPSILON, packed_heads
from pyort.ops.microsoft.hybrid import require_capture
from pyort.ops.standard.attention_core import require_shape
from pyort.ops.standard.linear_attention import UPDATE_RULES, causal_conv_shapes
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import apply
from pyort.plan.lower.operators.activations import swish
from pyort.plan.lower.operators.arithmetic import add, affine, multiply, number
from pyort.plan.lower.operators.attention import HEADS_INSIDE, by_heads, heads_argument
from pyort.plan.lower.operators.statistics import standardized
from pyort.plan.select.registry import Declined, lowering, require_float32, require_type


def _scanned(
    plan: Builder,
    operands: list[Tensor],
    log_decays: Term | None,
    rates: Term | None,
    past: Term,
    sequences: Dim,
    scale: float,
    starts: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Gives the result as [batch, token, head, depth], and the last states.

    The queries, keys, values and both gates are [batch, head, token, depth]. The states start as `past`, broadcast.
    """
    queries, keys, values = operands
    (batch, heads, tokens, value_depth), key_depth = values.shape, keys.shape[3]
    readers = queries.shape[1] // heads if queries.shape[1] > heads else 1
    states = plan.allocate(FLOAT32, (sequences, heads, key_depth, value_depth))
    plan.write(past, states)
    gates = {"decays": log_decays and apply(plan, lib.OP_EXP, log_decays), "rates": rates}
    spread = {
        name: plan.tensor(gate).broadcast_to((batch, heads, tokens, key_depth)) for name, gate in gates.items() if gate
    }
    out = plan.allocate(FLOAT32, (batch, tokens, heads * readers, value_depth))
    plan.call(
        "linear_attention",
        **{name: heads_argument(x) for name, x in (*zip(("queries", "keys", "values"), operands), *spread.items())},
        starts=starts,
        out=out,
        out_states=states,
        sequences=sequences,
        tokens=tokens,
        heads=heads,
        readers=readers,
        key_depth=key_depth,
        value_depth=value_depth,
        query_repeats=heads * readers // queries.shape[1],
        key_repeats=heads // keys.shape[1],
        decay_stride=spread["decays"].strides[3] if log_decays else 0,
        scale=scale or plan.pinned(key_depth) ** -0.5,
    )
    return out, states


@lowering("LinearAttention", cases="float, without the state of every token", approximate=True)
@lowering("LinearAttention", domain=MICROSOFT, approximate=True)
def linear_attention(
    plan: Builder,
    query: Term,
    key: Term,
    value: Term,
    past_state: Term | None = None,
    decay: Term | None = None,
    beta: Term | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    scale: float,
    v_num_heads: int = 0,
    **_: Any,
) -> list[Tensor]:
    require_float32(query, key, value, past_state, decay, beta)
    heads, key_depth = v_num_heads or kv_num_heads, query.shape[2] // q_num_heads
    counts = q_num_heads, plan.pinned(key.shape[2] // key_depth), heads
    operands = [by_heads(plan, x, count) for x, count in zip((query, key, value), counts)]
    decays = decay and by_heads(plan, decay, heads)
    rates = beta and by_heads(plan, beta, plan.pinned(beta.shape[2]))
    y, states = _scanned(plan, operands, decays, rates, past_state or number(plan, 0), query.shape[0], scale)
    return [plan.reshape(y, plan.shape), states]


def _log_decay(plan: Builder, decay: Tensor, a_log: Term | None, dt_bias: Term | None, **attributes: Any) -> Term:
    """Applies GatedDeltaNet's activation to a gate of [batch, head, token, 1 or depth]."""
    activation, heads = attributes["gate_activation"], decay.shape[1]
    if activation == "none":
        return decay
    is_known = activation in ("softplus", "qwen", "sigmoid", "kda")
    if not (
        is_known and a_log and dt_bias and a_log.shape == (heads,) and dt_bias.size in (heads, heads * decay.shape[3])
    ):
        raise Declined("its kernel doesn't take this activation of the gate, or these parameters")
    rate = apply(plan, lib.OP_EXP, plan.reshape(a_log, (heads, 1, 1)))
    biased = add(plan, decay, plan.reshape(dt_bias, (heads, 1, dt_bias.size // heads)))
    if activation in ("softplus", "qwen"):
        return multiply(plan, affine(plan, rate, -1), apply(plan, lib.OP_SOFTPLUS, biased))
    return affine(plan, apply(plan, lib.OP_SIGMOID, multiply(plan, rate, biased)), attributes["gate_lower_bound"])


def _unit_length(plan: Builder, x: Tensor) -> Tensor:
    depth = plan.pinned(x.shape[3])
    return plan.with_dense_axis(
        affine(plan, standardized(plan, x, [3], NORM_EPSILON / depth, centers=False), depth**-0.5), 3
    )


@lowering("GatedDeltaNet", domain=MICROSOFT, approximate=True, takes_empty=True)
def gated_delta_net(
    plan: Builder,
    query: Term,
    key: Term | None = None,
    value: Term | None = None,
    offsets: Term | None = None,
    decay: Term | None = None,
    beta: Term | None = None,
    initial_state: Term | None = None,
    a_log: Term | None = None,
    dt_bias: Term | None = None,
    *_: Term | None,
    **attributes: Any,
) -> list[Tensor]:
    """Its states are transposed, and its sequences may be packed into one row."""
    require_float32(query, key, value, decay, beta, initial_state, a_log, dt_bias)
    require_type((INT32,), offsets)
    is_usual = not attributes["state_update_capacity"] and attributes["beta_activation"] in ("none", "sigmoid")
    if not is_usual or UPDATE_RULES.get(attributes["update_rule"]) != (bool(decay), bool(beta)):
        raise Declined("its kernel doesn't take these attributes, or gates that the update rule lacks")
    *tokens, heads, _value_depth = plan.shape
    sequences = offsets.shape[0] - 1 if offsets else (initial_state or query).shape[0]
    if not all(dim > 0 for dim in (*query.shape, *plan.shape, sequences)):
        raise Declined("a tensor is empty")
    rows: Shape = (1, prod(tokens)) if offsets else (sequences, prod(tokens) // sequences)
    if prod(rows) != prod(tokens):
        raise Declined("its sequences don't have equal lengths")

    def of_heads(x: Term, count: Dim) -> Tensor:
        shape = (*rows, count, prod(x.shape[len(tokens) :]) // count)
        return plan.with_dense_axis(plan.reshape(x, shape), 3).permuted(HEADS_INSIDE)

    if key and value:
        key_heads = query.shape[-2]
    else:
        key_heads, key_depth, _heads, value_depth = packed_heads(query, initial_state)
        packed, width = plan.tensor(query), key_heads * key_depth
        parts = (0, width), (width, width), (2 * width, heads * value_depth)
        query, key, value = (packed.sliced(packed.ndim - 1, *part) for part in parts)
    if heads % key_heads != 0:
        raise Declined("its value heads are no multiple of its key heads")
    operands = [of_heads(x, key_heads) for x in (query, key)]
    operands = [*(_unit_length(plan, x) if attributes["qk_l2_norm"] else x for x in operands), of_heads(value, heads)]
    decays = decay and _log_decay(plan, of_heads(decay, heads), a_log, dt_bias, **attributes)
    rates: Term | None = beta and of_heads(beta, heads)
    if rates and attributes["beta_activation"] == "sigmoid":
        rates = apply(plan, lib.OP_SIGMOID, rates)
    past = plan.tensor(initial_state).permuted((0, 1, 3, 2)) if initial_state else number(plan, 0)
    y, states = _scanned(
        plan, operands, decays, rates, past, sequences, attributes["scale"], plan.dense(offsets) if offsets else None
    )
    return [plan.reshape(y, plan.shape), states.permuted((0, 1, 3, 2)), plan.allocate(FLOAT32, (sequences, 0))]


def _by_tap(plan: Builder, weight: Term) -> Tensor:
    """Gives a causal convolution's weight as [taps, 1, channels]."""
    if weight.constant is None:
        return plan.dense(plan.tensor(weight).permuted((2, 1, 0)))
    return plan.constant(weight.constant.T)


_MOST_TAPS = 16  # A longer sum needs more than one level to stay accurate.


@lowering("CausalConvWithState", cases=f"float, up to {_MOST_TAPS} taps", approximate=True)
@lowering("CausalConvWithState", domain=MICROSOFT, cases=f"float, up to {_MOST_TAPS} taps", approximate=True)
def causal_convolution(
    plan: Builder,
    x: Term,
    weight: Term,
    bias: Term | None = None,
    past_state: Term | None = None,
    *,
    dilation: int,
    activation: str,
    channels_last: int = 0,
    **_: Any,
) -> list[Term]:
    """Joins the state and the input, and sums shifted views of that in a fused expression."""
    require_float32(x, weight, bias, past_state)
    channels, taps = weight.shape[0], plan.pinned(weight.shape[2])
    if taps > _MOST_TAPS:
        raise Declined(f"it has more than {_MOST_TAPS} taps")
    axis, kept = 2 - bool(channels_last), (taps - 1) * dilation
    length, by_channel = x.shape[axis], x.shape[2:] if channels_last else (channels, 1)
    samples = plan.allocate(FLOAT32, (*x.shape[:axis], kept + length, *x.shape[axis + 1 :]), x.order)
    plan.write(past_state or number(plan, 0), samples.sliced(axis, 0, kept))
    plan.write(x, samples.sliced(axis, kept, length))
    by_tap = _by_tap(plan, weight)
    y: Term | None = None
    for tap in range(taps):
        factors = plan.reshape(by_tap.sliced(0, tap, 1), by_channel)
        y = add(plan, multiply(plan, samples.sliced(axis, tap * dilation, length), factors), y)
    assert y
    y = add(plan, y, bias and plan.reshape(bias, by_channel))
    return [y if activation == "none" else swish(plan, y, alpha=1.0), samples.sliced(axis, length, kept)]


@lowering("VarlenCausalConvWithState", domain=MICROSOFT, approximate=True)
def packed_causal_convolution(
    plan: Builder,
    x: Term,
    weight: Term,
    bounds: Term,
    bias: Term | None,
    state: Term,
    capture_count: Term | None = None,
    *,
    dilation: int,
    activation: str,
    state_update_capacity: int,
    **_: Any,
) -> list[Term | None]:
    """The kernel takes the states with their channels innermost, as the tokens have them."""
    require_float32(x, weight, bias, state)
    require_type((INT32,), bounds, capture_count)
    (tokens, channels), sequences, order = x.shape, state.shape[0], (0, 2, 1)
    stacked = Fact(FLOAT32, (sequences, channels, tokens))
    causal_conv_shapes(stacked, weight, bias, state, dilation=dilation, activation=activation)
    require_shape(bounds, (sequences + 1,), "cumulative_sequence_length")
    require_capture(capture_count, sequences, state_update_capacity)
    if not (tokens > 0 and state.size > 0):
        raise Declined("a tensor is empty")
    y, present = plan.allocate(FLOAT32, x.shape), plan.allocate(FLOAT32, state.shape, order)
    updates = capture_count and plan.allocate(FLOAT32, (sequences, state_update_capacity, channels))
    plan.call(
        "convolve_sequences",
        x=plan.dense(x),
        weights=_by_tap(plan, weight),
        bias=bias and plan.dense(bias),
        past=plan.dense(state, order),
        bounds=plan.dense(bounds),
        capture_counts=capture_count and plan.dense(capture_count),
        out=y,
        out_present=present,
        out_updates=updates,
        tokens=tokens,
        sequences=sequences,
        channels=channels,
        taps=weight.shape[2],
        dilation=dilation,
        capacity=state_update_capacity,
    )
    return [y if activation == "none" else swish(plan, y, alpha=1.0), present, updates]
