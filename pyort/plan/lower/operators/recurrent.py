"""LSTM, GRU and RNN."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.graph.facts import Fact
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, INT32, Array
from pyort.ops.standard.recurrent import recurrent_sizes
from pyort.plan.ir.terms import Tensor, Term, merged_axes
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.operators.products import packed_now, row_arguments
from pyort.plan.packing.layouts import Layout, Packed, Panels
from pyort.plan.select.registry import Declined, lowering, require_float32, require_type

# The cell, its gates, and the activations that its kernel has.
_CELLS = {
    "RNN": (lib.CELL_RNN, 1, ("tanh",)),
    "GRU": (lib.CELL_GRU, 3, ("sigmoid", "tanh")),
    "LSTM": (lib.CELL_LSTM, 4, ("sigmoid", "tanh", "tanh")),
}


def _by_inputs(weight: Array) -> Array:
    return weight.swapaxes(1, 2)


def _layouts(x: Fact, *weights: Fact | None, **_: Any) -> dict[int, Layout]:
    fitting = (i for i, weight in enumerate(weights[:2], 1) if weight and weight.dtype == FLOAT32 and weight.ndim == 3)
    return dict.fromkeys(fitting, Layout(Panels, _by_inputs))


def _panels(plan: Builder, weight: Term) -> dict[str, Any]:
    if isinstance(weight, Packed):
        return weight.panel_arguments()
    return {"panels": packed_now(plan, plan.tensor(weight).permuted((0, 2, 1)))}


def _half_of_bias(plan: Builder, bias: Term, half: int) -> Tensor:
    if bias.constant is not None:
        return plan.constant(np.split(bias.constant, 2, 1)[half])
    width = bias.shape[1] // 2
    return plan.dense(plan.tensor(bias).sliced(1, half * width, width))


@lowering(*_CELLS, cases="float, with the usual activations, and without clipping or peepholes", packs=_layouts)
def recurrent(
    plan: Builder, x: Term, weight: Term, recurrence: Term, *optional: Term | None, **attributes: Any
) -> list[Any]:
    bias, lengths, *initial, peepholes = (*optional, *[None] * 5)[:5]
    cell, gate_count, usual = _CELLS[plan.node.op_type]
    steps, batch, directions, hidden = recurrent_sizes(gate_count, x, weight, recurrence, *optional, **attributes)
    named = tuple(name.lower() for name in attributes["activations"] or usual * directions)
    if named not in (usual * directions, usual * 2) or attributes["clip"] is not None:
        raise Declined("its kernel has only the usual activations, and doesn't clip")
    if peepholes or attributes.get("input_forget"):
        raise Declined("its kernel has no peepholes, and doesn't couple gates")
    require_float32(x, weight, recurrence, bias, *initial)
    require_type((INT32,), lengths)
    in_time = (1, 0, 2) if attributes["layout"] else (0, 1, 2)
    rows, width = plan.with_dense_axis(x, 2).permuted(in_time), gate_count * hidden
    gates = plan.allocate(FLOAT32, (directions, steps, batch, width))
    halves = [_half_of_bias(plan, bias, half) for half in (0, 1)] if bias else [None, None]
    sizes, strides = merged_axes((steps, batch, directions), (2, 0, 1), (*rows.strides[:2], 0))
    plan.call(
        "gemm",
        a=rows,
        out=gates,
        rows=steps * batch,
        columns=width,
        depth=x.shape[2],
        result_stride=width,
        tap_counts=(1, 1),
        batches=directions,
        batch_invariant=plan.target.batch_invariant,
        batch_rows=steps * batch,
        **row_arguments(sizes, strides),
        **_panels(plan, weight),
    )
    states = [plan.allocate(FLOAT32, (directions, batch, hidden)) for _ in range(1 + (cell == lib.CELL_LSTM))]
    for state, start in zip(states, initial):
        plan.write(plan.tensor(start).permuted(in_time) if start else plan.constant(np.zeros((), FLOAT32)), state)
    y = plan.allocate(FLOAT32, (steps, directions, batch, hidden))
    plan.call(
        "recurrent",
        gates=gates,
        input_bias=halves[0],
        bias=halves[1],
        lengths=lengths and plan.dense(lengths),
        out=y,
        out_hidden=states[0],
        out_memory=states[1] if len(states) > 1 else None,
        scratch=plan.allocate(FLOAT32, (directions, batch, width + 2 * hidden)),
        cell=cell if attributes.get("linear_before_reset", 1) else lib.CELL_GRU_RESETTING_FIRST,
        steps=steps,
        batch=batch,
        hidden=hidden,
        directions=directions,
        batch_invariant=plan.target.batch_invariant,
        is_reversed=attributes["direction"] == "reverse",
        **_panels(plan, recurrence),
    )
    return [y.permuted((2, 0, 1, 3)) if attributes["layout"] else y, *(state.permuted(in_time) for state in states)]
