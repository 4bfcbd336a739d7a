"""LSTM, GRU and RNN. One product gives the input's share of every step's gates, and one kernel then runs the steps."""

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
from pyort.plan.select.products import narrowed_if_exact
from pyort.plan.select.registry import Choice, Declined, lowering, require_float32, require_type
from pyort.plan.target import Target

# Each operator has a cell, a number of gates, and the activations that the kernel gives that cell.
_CELLS = {
    "RNN": (lib.CELL_RNN, 1, ("tanh",)),
    "GRU": (lib.CELL_GRU, 3, ("sigmoid", "tanh")),
    "LSTM": (lib.CELL_LSTM, 4, ("sigmoid", "tanh", "tanh")),
}


def _by_inputs(weight: Array) -> Array:
    """Arranges a weight as [directions, inputs, gates]."""
    return weight.swapaxes(1, 2)


def _select_layouts(target: Target, x: Fact, weight: Fact, recurrence: Fact, *_: Fact | None, **__: Any) -> Choice:
    """Packs whichever of the two weights is a float32 constant."""
    layouts = {
        name: narrowed_if_exact(target, fact.constant, Layout(Panels, _by_inputs))
        for name, fact in (("weight", weight), ("recurrence", recurrence))
        if fact.constant is not None and fact.dtype == FLOAT32 and fact.ndim == 3
    }
    return Choice(layouts)


def _panels(plan: Builder, weight: Term) -> dict[str, Any]:
    """Gives the arguments for a weight's panels, which each run packs unless the load did."""
    if isinstance(weight, Packed):
        return weight.panel_arguments()
    return {"panels": packed_now(plan, plan.tensor(weight).permuted((0, 2, 1)))}


def _half_of_bias(plan: Builder, bias: Term, half: int) -> Tensor:
    """Gives the input's biases for half 0, and the recurrence's for half 1."""
    if bias.constant is not None:
        return plan.constant(np.split(bias.constant, 2, 1)[half])
    width = bias.shape[1] // 2
    return plan.dense(plan.tensor(bias).sliced(1, half * width, width))


@lowering(*_CELLS, cases="float, with the usual activations, and without clipping or peepholes", select=_select_layouts)
def recurrent(
    plan: Builder,
    x: Term,
    weight: Term,
    recurrence: Term,
    bias: Term | None = None,
    lengths: Term | None = None,
    initial_hidden: Term | None = None,
    initial_cell: Term | None = None,
    peepholes: Term | None = None,
    **attributes: Any,
) -> list[Any]:
    """One product gives the input's share of every step's gates, and one kernel then runs the steps."""
    initial = initial_hidden, initial_cell
    optional = bias, lengths, *initial, peepholes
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
