"""The recurrent layers RNN, GRU and LSTM."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pyort.base.cancellation import obey_termination
from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape
from pyort.graph.facts import Fact
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, Rule, common_type, require_rank
from pyort.ops.standard.activations import (
    elu,
    hard_sigmoid,
    leaky_relu,
    relu,
    sigmoid,
    softplus,
    softsign,
    thresholded_relu,
)
from pyort.ops.standard.attention_core import require_shape
from pyort.ops.standard.interpolation import require_one_of
from pyort.ops.standard.products import matmul

# Takes a direction, its activations, the input's share of the gates and the states; gives the new states, hidden first.
Cell = Callable[..., tuple[Array, ...]]

# Each takes values from activation_alpha and activation_beta if it has such a keyword.
_ACTIVATIONS: dict[str, Callable[..., Array]] = {
    "relu": relu,
    "tanh": np.tanh,
    "sigmoid": sigmoid,
    "affine": lambda x, *, alpha=1.0, beta=0.0: alpha * x + beta,
    "leakyrelu": leaky_relu,
    "thresholdedrelu": thresholded_relu,
    "scaledtanh": lambda x, *, alpha=1.0, beta=1.0: alpha * np.tanh(beta * x),
    "hardsigmoid": hard_sigmoid,
    "elu": elu,
    "softsign": softsign,
    "softplus": softplus,
}
_DIRECTIONS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}  # which ones run backwards


class Activation(NamedTuple):
    """A gate's function, with its alpha and its beta if it has them."""

    name: str
    parameters: dict[str, float]

    def __call__(self, x: Array) -> Array:
        return _ACTIVATIONS[self.name](x, **self.parameters)


class Sizes(NamedTuple):
    steps: Dim
    batch: Dim
    directions: int
    hidden: Dim


def recurrent_sizes(
    gates: int,
    x: Operand,
    weight: Operand,
    recurrence: Operand,
    bias: Operand | None = None,
    lengths: Operand | None = None,
    initial_hidden: Operand | None = None,
    initial_cell: Operand | None = None,
    peepholes: Operand | None = None,
    *,
    direction: str,
    hidden_size: int | None,
    layout: int,
    **_: Any,
) -> Sizes:
    """Checks that the operands of a layer with so many gates fit each other."""
    require_one_of(direction, _DIRECTIONS, "direction")
    if layout not in (0, 1):
        raise InvalidArgument(f"expected 0 or 1 as layout, got {layout}")
    require_rank(x, 3, "an input")
    require_rank(recurrence, 3, "the recurrence weight R")
    steps, batch, directions = x.shape[layout], x.shape[1 - layout], len(_DIRECTIONS[direction])
    hidden = recurrence.shape[2] if hidden_size is None else hidden_size
    require_shape(weight, (directions, gates * hidden, x.shape[2]), "the weight W")
    require_shape(recurrence, (directions, gates * hidden, hidden), "the recurrence weight R")
    require_shape(bias, (directions, 2 * gates * hidden), "the bias B")
    require_shape(lengths, (batch,), "sequence_lens")
    require_shape(peepholes, (directions, 3 * hidden), "the peephole weight P")
    for state, name in ((initial_hidden, "initial_h"), (initial_cell, "initial_c")):
        require_shape(state, (batch, directions, hidden) if layout else (directions, batch, hidden), name)
    return Sizes(steps, batch, directions, hidden)


def _shape_rule(gates: int) -> Rule:
    def shapes(*operands: Any, **attributes: Any) -> list[Shape]:
        steps, batch, directions, hidden = recurrent_sizes(gates, *operands, **attributes)
        if attributes["layout"]:
            return [(batch, steps, directions, hidden), *[(batch, directions, hidden)] * 2]
        return [(steps, directions, batch, hidden), *[(directions, batch, hidden)] * 2]

    return shapes


def _layer_type(
    x: Fact,
    weight: Fact,
    recurrence: Fact,
    bias: Fact | None = None,
    lengths: Fact | None = None,
    *others: Fact | None,
    **_: Any,
) -> Any:
    return common_type(x, weight, recurrence, bias, *others)


def activations_of(
    names: tuple[str, ...] | None,
    defaults: tuple[str, ...],
    directions: int,
    alphas: tuple[float, ...] | None,
    betas: tuple[float, ...] | None,
) -> list[list[Activation]]:
    """The functions of each direction."""
    count = len(defaults)
    names = names or defaults * directions
    if len(names) not in (count * directions, count * 2):  # RNN's default lists two even for one direction
        raise InvalidArgument(f"expected {count * directions} activations, got {list(names)}")
    unused = {"alpha": list(alphas or ()), "beta": list(betas or ())}
    functions = []
    for name in map(str.lower, names):
        require_one_of(name, _ACTIVATIONS, "an activation")
        usual = getattr(_ACTIVATIONS[name], "__kwdefaults__", None) or {}
        functions.append(Activation(name, {key: unused[key].pop(0) if unused[key] else usual[key] for key in usual}))
    return [functions[start : start + count] for start in range(0, count * directions, count)]


def _clipped(x: Array, limit: float | None) -> Array:
    return x if limit is None else x.clip(-limit, limit)


def _unroll(
    cell: Cell,
    activations: list[list[Activation]],
    x: Array,
    weight: Array,
    bias: Array | None,
    lengths: Array | None,
    initial_states: tuple[Array | None, ...],
    sizes: Shape,
    direction: str,
    layout: int,
) -> tuple[Array, ...]:
    """Runs a cell over the sequence in each direction. Gives every hidden state, and then the last of each state."""
    steps, batch, directions, hidden = sizes
    if lengths is not None and ((lengths < 0) | (lengths > steps)).any():
        raise InvalidArgument(f"expected sequence_lens from 0 to {steps}, got {lengths.min()} to {lengths.max()}")
    x = x.swapaxes(0, layout)
    y = np.zeros((steps, directions, batch, hidden), x.dtype)
    last_states = np.zeros((len(initial_states), directions, batch, hidden), x.dtype)
    for last, initial in zip(last_states, initial_states):
        if initial is not None:
            last[...] = initial.swapaxes(0, layout)
    for side, backwards in enumerate(_DIRECTIONS[direction] if y.size else ()):
        gates = matmul(x, weight[side].T)
        if bias is not None:
            gates += bias[side]
        states = tuple(last_states[:, side])
        for step in range(steps)[:: -1 if backwards else 1]:
            obey_termination()
            advanced = cell(side, activations[side], gates[step], *states)
            if lengths is None:
                y[step, side], states = advanced[0], advanced
            else:
                is_running = (step < lengths)[:, None]
                y[step, side] = np.where(is_running, advanced[0], 0)
                states = tuple(np.where(is_running, new, old) for new, old in zip(advanced, states))
        last_states[:, side] = states
    if lengths is not None:
        last_states[:, :, lengths == 0] = 0  # as in ONNX Runtime: the last state of no states is zero
    return (y.transpose(2, 0, 1, 3), *last_states.swapaxes(1, 2)) if layout else (y, *last_states)


def _summed_biases(bias: Array | None) -> Array | None:
    return None if bias is None else np.add(*np.split(bias, 2, axis=1))


@op("RNN", shape=_shape_rule(1), dtype=_layer_type, widen=True)
def rnn(
    x: Floating,
    weight: Floating,
    recurrence: Floating,
    bias: Floating | None = None,
    lengths: Integer | None = None,
    initial_hidden: Floating | None = None,
    *,
    activation_alpha: tuple[float, ...] | None = None,
    activation_beta: tuple[float, ...] | None = None,
    activations: tuple[str, ...] = ("Tanh", "Tanh"),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    output_sequence: int = 0,
) -> tuple[Array, ...]:
    operands = (x, weight, recurrence, bias, lengths, initial_hidden)
    sizes = recurrent_sizes(1, *operands, direction=direction, hidden_size=hidden_size, layout=layout)
    functions = activations_of(activations, ("Tanh",), sizes.directions, activation_alpha, activation_beta)

    def cell(side: int, functions: list[Activation], gates: Array, hidden: Array) -> tuple[Array]:
        return (functions[0](_clipped(gates + hidden @ recurrence[side].T, clip)),)

    return _unroll(
        cell, functions, x, weight, _summed_biases(bias), lengths, (initial_hidden,), sizes, direction, layout
    )


@op("GRU", shape=_shape_rule(3), dtype=_layer_type, widen=True)
def gru(
    x: Floating,
    weight: Floating,
    recurrence: Floating,
    bias: Floating | None = None,
    lengths: Integer | None = None,
    initial_hidden: Floating | None = None,
    *,
    activation_alpha: tuple[float, ...] | None = None,
    activation_beta: tuple[float, ...] | None = None,
    activations: tuple[str, ...] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    linear_before_reset: int = 0,
    output_sequence: int = 0,
) -> tuple[Array, ...]:
    operands = (x, weight, recurrence, bias, lengths, initial_hidden)
    sizes = recurrent_sizes(3, *operands, direction=direction, hidden_size=hidden_size, layout=layout)
    functions = activations_of(activations, ("Sigmoid", "Tanh"), sizes.directions, activation_alpha, activation_beta)
    size = int(sizes.hidden)
    both_gates, candidate = slice(0, 2 * size), slice(2 * size, None)
    biases = np.zeros((sizes.directions, 6 * size), x.dtype) if bias is None else bias
    input_bias, hidden_bias = np.split(biases, 2, axis=1)

    def cell(side: int, functions: list[Activation], gates: Array, hidden: Array) -> tuple[Array]:
        def recur(state: Array, part: slice) -> Array:
            return state @ recurrence[side, part].T + hidden_bias[side, part]

        opened = functions[0](_clipped(gates[:, both_gates] + recur(hidden, both_gates), clip))
        update, reset = opened[:, :size], opened[:, size:]
        recalled = reset * recur(hidden, candidate) if linear_before_reset else recur(reset * hidden, candidate)
        proposed = functions[1](_clipped(gates[:, candidate] + recalled, clip))
        return ((1 - update) * proposed + update * hidden,)

    return _unroll(cell, functions, x, weight, input_bias, lengths, (initial_hidden,), sizes, direction, layout)


def lstm_cell(recurrence: Array, peepholes: Array | None, clip: float | None, input_forget: int) -> Cell:
    input_gate, output_gate, forget_gate, candidate = range(4)

    def cell(side: int, functions: list[Activation], gates: Array, hidden: Array, memory: Array) -> tuple[Array, Array]:
        gates = (gates + hidden @ recurrence[side].T).reshape(len(hidden), 4, -1)

        def opening(gate: int, seen: Array) -> Array:
            total = (
                gates[:, gate] if peepholes is None else gates[:, gate] + peepholes[side].reshape(3, -1)[gate] * seen
            )
            return functions[0](_clipped(total, clip))

        admitted = opening(input_gate, memory)
        kept = 1 - admitted if input_forget else opening(forget_gate, memory)
        memory = kept * memory + admitted * functions[1](_clipped(gates[:, candidate], clip))
        return opening(output_gate, memory) * functions[2](memory), memory

    return cell


@op("LSTM", shape=_shape_rule(4), dtype=_layer_type, widen=True)
def lstm(
    x: Floating,
    weight: Floating,
    recurrence: Floating,
    bias: Floating | None = None,
    lengths: Integer | None = None,
    initial_hidden: Floating | None = None,
    initial_cell: Floating | None = None,
    peepholes: Floating | None = None,
    *,
    activation_alpha: tuple[float, ...] | None = None,
    activation_beta: tuple[float, ...] | None = None,
    activations: tuple[str, ...] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: int = 0,
    output_sequence: int = 0,
) -> tuple[Array, ...]:
    states = (initial_hidden, initial_cell)
    operands = (x, weight, recurrence, bias, lengths, *states, peepholes)
    sizes = recurrent_sizes(4, *operands, direction=direction, hidden_size=hidden_size, layout=layout)
    defaults = ("Sigmoid", "Tanh", "Tanh")
    functions = activations_of(activations, defaults, sizes.directions, activation_alpha, activation_beta)
    cell = lstm_cell(recurrence, peepholes, clip, input_forget)
    return _unroll(cell, functions, x, weight, _summed_biases(bias), lengths, states, sizes, direction, layout)
