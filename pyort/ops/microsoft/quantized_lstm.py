"""The LSTM that dynamic quantization writes."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.cancellation import obey_termination
from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Shape
from pyort.graph.facts import Fact
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Operand, require_rank
from pyort.ops.standard.attention_core import require_shape
from pyort.ops.standard.quantization import dequantize, dynamic_quantize_linear
from pyort.ops.standard.recurrent import lstm, recurrent_sizes


def _lstm_shapes(
    x: Operand, weight: Operand, recurrence: Operand, *others: Any, direction: str, hidden_size: int | None, **_: Any
) -> list[Shape]:
    *optional, weight_scale, weight_zero, recurrence_scale, recurrence_zero = others
    transposed = []
    for matrices, *parameters in ((weight, weight_scale, weight_zero), (recurrence, recurrence_scale, recurrence_zero)):
        require_rank(matrices, 3, "weights")
        directions, depth, columns = matrices.shape
        transposed.append(Fact(shape=(directions, columns, depth)))
        for parameter in parameters:
            require_shape(parameter, (directions, columns)[: max(parameter.ndim, 1)], "a scale or zero point")
    steps, *state = recurrent_sizes(
        4, x, *transposed, *optional, direction=direction, hidden_size=hidden_size, layout=0
    )
    batch, directions, hidden = state
    return [(steps, directions, batch, hidden), *[(directions, batch, hidden)] * 2]


def _real_weight(weight: Array, scale: Array, zero: Array) -> Array:
    return dequantize(weight, scale.reshape(len(weight), 1, -1), zero.reshape(len(weight), 1, -1)).swapaxes(1, 2)


def _rounded(x: Array) -> Array:
    return dequantize(*dynamic_quantize_linear(x))


@op("DynamicQuantizeLSTM", domain=MICROSOFT, shape=_lstm_shapes)
def dynamic_quantize_lstm(
    x: Floating,
    weight: Integer,
    recurrence: Integer,
    bias: Floating | None,
    lengths: Integer | None,
    initial_hidden: Floating | None,
    initial_cell: Floating | None,
    peepholes: Floating | None,
    weight_scale: Floating,
    weight_zero: Integer,
    recurrence_scale: Floating,
    recurrence_zero: Integer,
    *,
    direction: str = "forward",
    hidden_size: int | None = None,
    **cell: Any,
) -> tuple[Array, ...]:
    """The hidden state is quantized anew before every step, so LSTM is given one step at a time."""
    parameters = weight_scale, weight_zero, recurrence_scale, recurrence_zero
    operands = x, weight, recurrence, bias, lengths, initial_hidden, initial_cell, peepholes, *parameters
    shapes = _lstm_shapes(*operands, direction=direction, hidden_size=hidden_size)
    y, hidden, memory = (np.zeros(shape, x.dtype) for shape in shapes)
    steps, directions, batch, _ = shapes[0]
    lengths = np.full(batch, steps) if lengths is None else lengths
    if lengths.min(initial=0) < 0 or lengths.max(initial=0) > steps:
        raise InvalidArgument(f"expected sequence_lens from 0 to {steps}, got {lengths.tolist()}")
    hidden += 0 if initial_hidden is None else initial_hidden
    memory += 0 if initial_cell is None else initial_cell
    weights = _real_weight(weight, *parameters[:2]), _real_weight(recurrence, *parameters[2:])
    x = _rounded(x)
    for side in range(directions):
        for count in range(lengths.max(initial=0)):
            obey_termination()
            rows = np.flatnonzero(count < lengths)
            at = lengths[rows] - 1 - count if side or direction == "reverse" else count
            states = _rounded(hidden[side, rows]), memory[side, rows]
            last_hidden, last_cell = (np.broadcast_to(state, (directions, *state.shape)) for state in states)
            _, *advanced = lstm(
                x[at, rows][None], *weights, bias, None, last_hidden, last_cell, peepholes, direction=direction, **cell
            )
            hidden[side, rows], memory[side, rows] = (state[side] for state in advanced)
            y[at, side, rows] = hidden[side, rows]
    hidden[:, lengths == 0] = memory[:, lengths == 0] = 0
    return y, hidden, memory
