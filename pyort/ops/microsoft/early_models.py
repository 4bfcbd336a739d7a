"""Operators that were made for single models, before transformers: an LSTM with attention, and two kinds of pooling."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from pyort.base.cancellation import obey_termination
from pyort.base.errors import InvalidArgument
from pyort.graph.dims import Dim, Shape
from pyort.graph.facts import Fact
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.operands import Array, Floating, Integer, Numeric
from pyort.ops.registry import op
from pyort.ops.rules import Operand, require_rank, same_shape, type_of_input
from pyort.ops.standard.attention_core import normalize_scores, require_shape
from pyort.ops.standard.pooling import pool_shape, pool_window
from pyort.ops.standard.recurrent import activations_of, lstm_cell, recurrent_sizes
from pyort.ops.standard.rotary import rows_at
from pyort.ops.standard.windows import unfold


@op("SampleOp", domain=MICROSOFT, shape=same_shape)
def sample_op(x: Numeric) -> Array:
    return x


def _masked_pool_shape(x: Operand, mask: Operand, **attributes: Any) -> Shape:
    require_shape(mask, (None, None, *x.shape[2:]), "a mask")
    return pool_shape(x, **attributes)


@op("MaxpoolWithMask", domain=MICROSOFT, shape=_masked_pool_shape, widen=True)
def max_pool_with_mask(
    x: Floating,
    mask: Integer,
    *,
    kernel_shape: tuple[int, ...],
    auto_pad: str = "NOTSET",
    pads: tuple[int, ...] | None = None,
    strides: tuple[int, ...] | None = None,
    storage_order: int = 0,
) -> Array:
    """A zero in the mask ends its row of a window. The first element of an image always counts."""
    geometry: dict[str, Any] = {"kernel_shape": kernel_shape, "auto_pad": auto_pad, "pads": pads, "strides": strides}
    shape, window = _masked_pool_shape(x, mask, **geometry), pool_window(x, **geometry)
    if not x.size or not mask.size:
        return np.zeros(shape, x.dtype)
    area, rank, lowest = prod(x.shape[2:]), len(kernel_shape), np.finfo(x.dtype).min
    # Each plane's mask starts at this element, which is the first one for the usual mask of one plane.
    starts = np.arange(prod(x.shape[:2])) * area % prod(mask.shape[:2])
    is_open = mask.reshape(-1)[starts[:, None] + np.arange(area)] != 0
    is_open[:, 0] |= rank > 1
    counts = np.logical_and.accumulate(unfold(is_open.reshape(x.shape), window, True), 1 + rank)
    return np.fmax.reduce(
        np.where(counts, unfold(x, window, lowest), lowest), tuple(range(2, 2 + rank)), initial=lowest
    )


def _word_shape(words: Operand, weight: Operand, bias: Operand, table: Operand, **sizes: int | None) -> Shape:
    require_rank(words, 2, "a sequence of words")
    require_shape(table, (None, sizes["char_embedding_size"]), "the characters' embeddings")
    require_shape(weight, (sizes["embedding_size"], 1, sizes["conv_window_size"], table.shape[1]), "a weight")
    require_shape(bias, weight.shape[:1], "a bias")
    return words.shape[0], weight.shape[0]


@op("WordConvEmbedding", domain=MICROSOFT, shape=_word_shape, dtype=type_of_input("weight"), widen=True)
def embed_words(
    words: Integer,
    weight: Floating,
    bias: Floating,
    table: Floating,
    *,
    embedding_size: int | None = None,
    conv_window_size: int | None = None,
    char_embedding_size: int | None = None,
) -> Array:
    """Convolves each word's characters, and keeps each filter's best response. A word that starts with 0 gives 0."""
    sizes = {"embedding_size": embedding_size, "conv_window_size": conv_window_size}
    _word_shape(words, weight, bias, table, **sizes, char_embedding_size=char_embedding_size)
    width = weight.shape[2]
    if not 0 < width <= words.shape[1]:
        raise InvalidArgument(f"expected words of at least the window's {width} characters, got {words.shape[1]}")
    lengths = (words > 0).sum(1) * (words[:, 0] > 0)
    is_read = np.arange(words.shape[1]) < np.maximum(lengths, width * (lengths > 0))[:, None]
    windows = np.lib.stride_tricks.sliding_window_view(rows_at(table, words * is_read, "characters"), width, 1)
    responses = np.tensordot(windows, weight[:, 0], ((3, 2), (1, 2))) + bias
    best = responses.max(1, where=is_read[:, width - 1 :, None], initial=-np.inf)
    return np.where(lengths[:, None] > 0, np.tanh(best), 0)


def _attending_shapes(x: Operand, weight: Operand, *others: Any, direction: str, **attributes: Any) -> list[Shape]:
    require_rank(x, 3, "an input")
    require_rank(weight, 3, "the weight W")
    widened = Fact(shape=(*x.shape[:2], weight.shape[2]))  # The cell also reads the attention's result.
    sizes = recurrent_sizes(4, widened, weight, *others[:6], direction=direction, layout=0, **attributes)
    state = sizes.directions, sizes.batch, sizes.hidden
    return [(sizes.steps, *state), state, state]


def attended_width(
    shape: Shape,
    x: Operand,
    weight: Operand,
    query_weight: Operand,
    memory_weight: Operand,
    energy_weight: Operand,
    memory: Operand,
    memory_lengths: Operand | None,
    attention_weight: Operand | None,
) -> Dim:
    """Checks the attention's operands for a result of this shape, and gives how many numbers a step finds."""
    _, sides, batch, size = shape
    require_shape(memory, (batch, None, None), "the memory M")
    require_shape(energy_weight, (sides, None), "V")
    require_shape(query_weight, (sides, size, energy_weight.shape[1]), "QW")
    require_shape(memory_weight, (sides, memory.shape[2], energy_weight.shape[1]), "MW")
    require_shape(attention_weight, (sides, size + memory.shape[2], None), "AW")
    require_shape(memory_lengths, (batch,), "memory_seq_lens")
    depth = (memory if attention_weight is None else attention_weight).shape[2]
    require_shape(weight, (sides, 4 * size, x.shape[2] + depth), "the weight W")
    return depth


@op("AttnLSTM", domain=MICROSOFT, shape=_attending_shapes, widen=True)
def attending_lstm(
    x: Floating,
    weight: Floating,
    recurrence: Floating,
    bias: Floating | None,
    lengths: Integer | None,
    initial_hidden: Floating | None,
    initial_cell: Floating | None,
    peepholes: Floating | None,
    query_weight: Floating,
    memory_weight: Floating,
    energy_weight: Floating,
    memory: Floating,
    memory_lengths: Integer | None = None,
    attention_weight: Floating | None = None,
    *,
    activation_alpha: tuple[float, ...] | None = None,
    activation_beta: tuple[float, ...] | None = None,
    activations: tuple[str, ...] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
) -> tuple[Array, ...]:
    """An LSTM whose input at each step is followed by what Bahdanau's attention found in the memory a step before."""
    states = initial_hidden, initial_cell
    operands = x, weight, recurrence, bias, lengths, *states, peepholes
    shape = _attending_shapes(*operands, direction=direction, hidden_size=hidden_size)[0]
    steps, sides, batch, size = map(int, shape)
    attention = query_weight, memory_weight, energy_weight, memory, memory_lengths, attention_weight
    depth = int(attended_width(shape, x, weight, *attention))
    is_running, is_remembered = (
        _within(given, most, batch, name)
        for given, most, name in (
            (lengths, steps, "sequence_lens"),
            (memory_lengths, memory.shape[1], "memory_seq_lens"),
        )
    )
    functions = activations_of(activations, ("Sigmoid", "Tanh", "Tanh"), sides, activation_alpha, activation_beta)
    cell = lstm_cell(recurrence, peepholes, clip, input_forget)
    y, last = np.zeros(shape, x.dtype), np.zeros((2, *shape[1:]), x.dtype)
    for side in range(sides if y.size else 0):
        keys, offsets = memory @ memory_weight[side], 0 if bias is None else bias[side].reshape(2, -1).sum(0)
        state = [np.zeros((batch, size), x.dtype) if given is None else given[side] for given in states]
        state.append(np.zeros((batch, depth), x.dtype))
        for step in range(steps)[:: -1 if side or direction == "reverse" else 1]:
            obey_termination()
            gates = np.concatenate([x[step], state[2]], 1) @ weight[side].T + offsets
            hidden, kept = cell(side, functions[side], gates, *state[:2])
            energies = np.tanh(keys + (hidden @ query_weight[side])[:, None]) @ energy_weight[side]
            found = (normalize_scores(np.where(is_remembered, energies, -np.inf))[:, None] @ memory)[:, 0]
            if attention_weight is not None:
                found = np.concatenate([hidden, found], 1) @ attention_weight[side]
            state = [np.where(is_running[:, step, None], *pair) for pair in zip((hidden, kept, found), state)]
            y[step, side] = np.where(is_running[:, step, None], hidden, 0)
        last[:, side] = state[:2]
    return y, *last


def _within(lengths: Array | None, most: int, batch: int, name: str) -> Array:
    """Marks, for each entry of the batch, the steps before its length."""
    if lengths is not None and ((lengths < 0) | (lengths > most)).any():
        raise InvalidArgument(f"expected {name} from 0 to {most}, got {lengths.min()} to {lengths.max()}")
    return np.arange(most) < (np.full(batch, most) if lengths is None else lengths)[:, None]
