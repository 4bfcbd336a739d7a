"""Operators that were made for single models, before transformers: an LSTM with attention, and two kinds of pooling."""

from __future__ import annotations

import math
from math import prod
from typing import Any

from pyort.graph.facts import Fact
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, INT32, INT64
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.microsoft.early_models import attended_width
from pyort.ops.standard.pooling import pool_window
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.fused import apply
from pyort.plan.lower.operators.arithmetic import add, combine, converted, multiply, number, truth, where
from pyort.plan.lower.operators.embeddings import rows_at
from pyort.plan.lower.operators.products import as_matrices, multiplied, packed_now, transposed
from pyort.plan.lower.operators.ranges import counted
from pyort.plan.lower.operators.recurrent import by_gates, cell_options, half_of_bias, layer_buffers, panels_of
from pyort.plan.lower.operators.reductions import reduced
from pyort.plan.packing.layouts import Layout, Packed, Panels
from pyort.plan.select.registry import Choice, Declined, lowering, require_float32, require_type
from pyort.plan.target import Target


@lowering("MaxpoolWithMask", domain=MICROSOFT, cases="float, up to three spatial axes")
def max_pool_with_mask(plan: Builder, x: Term, mask: Term, **attributes: Any) -> Tensor:
    require_float32(x)
    require_type((INT32,), mask)
    spare = lib.MASKED_POOL_AXES + 2 - x.ndim
    if spare < 0 or not mask.size > 0:
        raise Declined("it has more than three spatial axes, or an empty mask")
    window, out = pool_window(x, **attributes), plan.allocate(FLOAT32, plan.shape)
    axes = {"inputs": window.inputs, "positions": window.outputs, "kernel": window.kernel, "strides": window.strides}
    plan.call(
        "masked_maxima",
        x=plan.dense(x),
        mask=plan.dense(mask),
        out=out,
        planes=prod(x.shape[:2]),
        mask_planes=prod(mask.shape[:2]),
        always_counts=x.ndim > 3,
        begins=window.begins[::-1],
        **{name: [*sizes[::-1], *[1] * spare] for name, sizes in axes.items()},
    )
    return out


@lowering("WordConvEmbedding", domain=MICROSOFT, approximate=True)
def embed_words(plan: Builder, words: Term, weight: Term, bias: Term, table: Term, **_: Any) -> Term:
    """The windows of characters overlap in memory, and are the rows of one product."""
    require_float32(weight, bias, table)
    require_type((INT32, INT64), words)
    (count, length), (filters, _one, width, channels), dtype = words.shape, weight.shape, words.dtype
    if not 0 < plan.pinned(width) <= length:
        raise Declined("its words are shorter than its window")
    characters, zero = plan.tensor(words), number(plan, 0, dtype)
    is_character = plan.tensor(converted(plan, truth(plan, lib.OP_LESS, zero, characters), dtype))
    is_word = is_character.sliced(1, 0, 1)
    lengths = combine(
        plan, lib.OP_MAX, reduced(plan, is_character, [1], lib.OP_ADD), number(plan, plan.pinned(width), dtype)
    )
    is_read = plan.tensor(truth(plan, lib.OP_LESS, counted(plan, dtype, length), multiply(plan, lengths, is_word)))
    rows = plan.dense(rows_at(plan, table, where(plan, is_read, characters, zero)))
    positions = length - width + 1
    windows = rows.view((count, positions, width * channels), (length * channels, channels, 1))
    responses = multiplied(plan, windows, transposed(plan, plan.reshape(weight, (filters, width * channels))))
    counts = plan.reshape(is_read.sliced(1, width - 1, positions), (count, positions, 1))
    best = reduced(plan, where(plan, counts, responses, number(plan, -math.inf)), [1], lib.OP_MAX)
    y = apply(plan, lib.OP_TANH, add(plan, plan.reshape(best, plan.shape), bias))
    return where(plan, is_read.sliced(1, 0, 1), y, number(plan, 0))


def _select_layouts(target: Target, *inputs: Fact | None, **_: Any) -> Choice:
    """Packs those of the weights that each step reads which are float32 constants."""
    _x, weight, recurrence, *_others, query_weight, _keys, _energies, _memory = inputs[:12]
    weights = {
        "weight": (weight, Layout(Panels, as_matrices, (True,))),
        "recurrence": (recurrence, Layout(Panels, by_gates)),
        "query_weight": (query_weight, Layout(Panels, as_matrices)),
        "attention_weight": ((*inputs[13:], None)[0], Layout(Panels, as_matrices)),
    }
    return Choice(
        {
            name: layout
            for name, (x, layout) in weights.items()
            if x and x.stored is not None and x.dtype == FLOAT32 and x.ndim == 3
        }
    )


def _panels(plan: Builder, matrices: Term) -> Tensor:
    return matrices.tensor() if isinstance(matrices, Packed) else packed_now(plan, plan.tensor(matrices))["panels"]


@lowering("AttnLSTM", domain=MICROSOFT, approximate=True, select=_select_layouts)
def attending_lstm(
    plan: Builder,
    x: Term,
    weight: Term,
    recurrence: Term,
    bias: Term | None,
    lengths: Term | None,
    initial_hidden: Term | None,
    initial_cell: Term | None,
    peepholes: Term | None,
    query_weight: Term,
    memory_weight: Term,
    energy_weight: Term,
    memory: Term,
    memory_lengths: Term | None = None,
    attention_weight: Term | None = None,
    **attributes: Any,
) -> list[Tensor]:
    """One product gives the memory's keys, and one kernel then runs the steps."""
    attention = query_weight, memory_weight, energy_weight, memory
    require_float32(x, weight, recurrence, bias, initial_hidden, initial_cell, peepholes, *attention, attention_weight)
    require_type((INT32,), lengths, memory_lengths)
    steps, directions, batch, hidden = plan.shape
    attended = attended_width(plan.shape, x, weight, *attention, memory_lengths, attention_weight)
    (_, places, memory_width), key_width, features = memory.shape, energy_weight.shape[1], x.shape[2]
    memory = plan.dense(memory)
    keys = multiplied(plan, plan.reshape(memory, (1, batch * places, memory_width)), memory_weight)
    buffers = layer_buffers(plan, (steps, batch, directions, 4 * hidden), hidden, [initial_hidden, initial_cell])
    layer = {
        "cell": lib.CELL_LSTM,
        "bias": bias and plan.dense(add(plan, *(half_of_bias(plan, bias, half) for half in (0, 1)))),
        "lengths": lengths and plan.dense(lengths),
        "is_reversed": attributes["direction"] == "reverse",
        "options": cell_options(plan, "LSTM", plan.pinned(directions), peepholes, attributes),
    }
    room = features + attended + 8 * hidden + key_width + memory_width + places
    plan.call(
        "attending_lstm",
        layer=layer | buffers | panels_of(plan, recurrence, hidden),
        x=plan.dense(x),
        input_panels=_panels(plan, transposed(plan, weight)),
        query_panels=_panels(plan, query_weight),
        attention_panels=attention_weight and _panels(plan, attention_weight),
        keys=plan.dense(keys),
        energy_weights=plan.dense(energy_weight),
        memory=memory,
        memory_lengths=memory_lengths and plan.dense(memory_lengths),
        scratch=plan.allocate(FLOAT32, (directions, batch, room)),
        features=features,
        attended=attended,
        places=places,
        key_width=key_width,
        memory_width=memory_width,
    )
    return [buffers[name] for name in ("out", "out_hidden", "out_memory")]
