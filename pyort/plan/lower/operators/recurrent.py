"""LSTM, GRU and RNN. One product gives the input's share of every step's gates, and one kernel then runs the steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyort.graph.dims import Dim, Shape
from pyort.graph.facts import Fact
from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, INT32, UINT8, Array
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.standard.recurrent import Sizes, activations_of, recurrent_sizes
from pyort.plan.ir.terms import Tensor, Term, merged_axes
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.operators.arithmetic import add, multiply
from pyort.plan.lower.operators.integer_products import by_spans, factor_arguments, for_each_column, slack_after
from pyort.plan.lower.operators.products import as_matrices, call_gemm, packed_now, row_arguments
from pyort.plan.lower.operators.quantization import BYTES, dynamic_quantize
from pyort.plan.packing.integers import IntegerPanels
from pyort.plan.packing.layouts import Layout, Packed, Panels
from pyort.plan.select.products import narrowed_if_exact, product_layout
from pyort.plan.select.registry import Choice, Declined, lowering, require_float32, require_type
from pyort.plan.target import Target

# Each operator has a cell, a number of gates, and its usual activations.
_CELLS = {
    "RNN": (lib.CELL_RNN, 1, ("tanh",)),
    "GRU": (lib.CELL_GRU, 3, ("sigmoid", "tanh")),
    "LSTM": (lib.CELL_LSTM, 4, ("sigmoid", "tanh", "tanh")),
}


def _side_by_side(weight: Array) -> Array:
    """Arranges an input's weight as one matrix, whose columns are the gates of all the directions."""
    return weight.reshape(1, -1, weight.shape[2]).swapaxes(1, 2)


def by_gates(recurrence: Array) -> Array:
    """Arranges a recurrent weight as a square matrix for each direction and gate."""
    return recurrence.reshape(-1, recurrence.shape[2], recurrence.shape[2]).swapaxes(1, 2)


def _select_layouts(target: Target, x: Fact, weight: Fact, recurrence: Fact, *_: Fact | None, **__: Any) -> Choice:
    """Packs whichever of the two weights is a float32 constant."""

    def is_packable(fact: Fact) -> bool:
        return fact.stored is not None and fact.dtype == FLOAT32 and fact.ndim == 3 and fact.size != 0

    layouts = {}
    if is_packable(weight):
        layouts["weight"] = product_layout(target, weight, Layout(Panels, _side_by_side), may_round=False)
    if is_packable(recurrence) and recurrence.shape[1] % recurrence.shape[2] == 0:
        layouts["recurrence"] = narrowed_if_exact(target, recurrence, Layout(Panels, by_gates))
    return Choice(layouts)


def panels_of(plan: Builder, weight: Term, columns: Dim) -> dict[str, Any]:
    """Gives the arguments for a weight as matrices of so many columns, which each run packs unless the load did."""
    if isinstance(weight, Packed):
        return weight.panel_arguments()
    matrices = plan.reshape(weight, (weight.shape[0] * weight.shape[1] // columns, columns, weight.shape[2]))
    return packed_now(plan, matrices.permuted((0, 2, 1)))


def half_of_bias(plan: Builder, bias: Term, half: int) -> Tensor:
    """Gives the input's biases for half 0, and the recurrence's for half 1."""
    if bias.constant is not None:
        return plan.constant(np.split(bias.constant, 2, 1)[half])
    width = bias.shape[1] // 2
    return plan.dense(plan.tensor(bias).sliced(1, half * width, width))


def _checked_sizes(op_type: str, operands: Sequence[Any], attributes: dict[str, Any]) -> Sizes:
    x, _, _, bias, lengths, *others = operands
    require_float32(x, bias, *others)
    require_type((INT32,), lengths)
    return recurrent_sizes(_CELLS[op_type][1], *operands, **attributes)


def cell_options(
    plan: Builder, op_type: str, directions: int, peepholes: Term | None, attributes: dict[str, Any]
) -> dict[str, Any] | None:
    """Gives the kernel's `cell_options`, or None for the usual cell."""
    usual, clip, couples_gates = _CELLS[op_type][2], attributes.get("clip"), bool(attributes.get("input_forget"))
    parameters = attributes.get("activation_alpha"), attributes.get("activation_beta")
    activations = activations_of(attributes.get("activations"), usual, directions, *parameters)
    is_usual = all(tuple(each.name for each in side) == usual for side in activations)
    if is_usual and clip is None and not peepholes and not couples_gates:
        return None
    return {
        "is_given": True,
        "couples_gates": couples_gates,
        "activations": [
            [{"function": getattr(lib, f"GATE_{each.name.upper()}"), **each.parameters} for each in side]
            for side in activations
        ],
        "peepholes": peepholes and plan.dense(peepholes),
        "clip": np.inf if clip is None else clip,
    }


def layer_buffers(plan: Builder, gates_shape: Shape, hidden: Dim, initial: Sequence[Term | None]) -> dict[str, Any]:
    """Gives the kernel's sizes and all that it writes. The states start as `initial`, or as zeros."""
    steps, batch, directions, width = gates_shape
    states = [plan.allocate(FLOAT32, (directions, batch, hidden)) for _ in initial]
    for state, start in zip(states, initial):
        plan.write(start or plan.constant(np.zeros((), FLOAT32)), state)
    return {
        "out": plan.allocate(FLOAT32, (steps, directions, batch, hidden)),
        **dict(zip(("out_hidden", "out_memory"), states)),
        "scratch": plan.allocate(FLOAT32, (directions, batch, width + 3 * hidden + lib.RECURRENT_GAP)),
        "steps": steps,
        "batch": batch,
        "hidden": hidden,
        "directions": directions,
        "batch_invariant": plan.target.batch_invariant,
    }


def _run_steps(
    plan: Builder, gates: Tensor, hidden: Dim, initial: Sequence[Term | None], **arguments: Any
) -> list[Tensor]:
    """Calls the kernel. It gives the output and then the states, of which `initial` has the first values."""
    buffers = layer_buffers(plan, gates.shape, hidden, initial)
    plan.call("recurrent", gates=gates, **buffers, **arguments)
    return [buffers[name] for name in ("out", "out_hidden", "out_memory") if name in buffers]


@lowering(*_CELLS, select=_select_layouts)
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
    operands = x, weight, recurrence, bias, lengths, initial_hidden, initial_cell, peepholes
    cell, gate_count, _ = _CELLS[plan.node.op_type]
    steps, batch, directions, hidden = _checked_sizes(plan.node.op_type, operands, attributes)
    require_float32(weight, recurrence)
    in_time = (1, 0, 2) if attributes["layout"] else (0, 1, 2)
    rows, columns = plan.with_dense_axis(x, 2).permuted(in_time), directions * gate_count * hidden
    gates = plan.allocate(FLOAT32, (steps, batch, directions, gate_count * hidden))
    call_gemm(
        plan,
        [plan.node],
        weight,
        a=rows,
        out=gates,
        rows=steps * batch,
        columns=columns,
        depth=x.shape[2],
        result_stride=columns,
        tap_counts=(1, 1),
        batches=1,
        epilogue=bias and {"stages": [{"bias": half_of_bias(plan, bias, 0)}], "stage_count": 1},
        **row_arguments(*merged_axes((steps, batch), (0, 1), rows.strides[:2])),
        **panels_of(plan, weight, columns),
    )
    initial = (initial_hidden, initial_cell)[: 1 + (cell == lib.CELL_LSTM)]
    y, *states = _run_steps(
        plan,
        gates,
        hidden,
        [start and plan.tensor(start).permuted(in_time) for start in initial],
        bias=bias and half_of_bias(plan, bias, 1),
        lengths=lengths and plan.dense(lengths),
        cell=cell if attributes.get("linear_before_reset", 1) else lib.CELL_GRU_RESETTING_FIRST,
        is_reversed=attributes["direction"] == "reverse",
        options=cell_options(plan, plan.node.op_type, directions, peepholes, attributes),
        **panels_of(plan, recurrence, hidden),
    )
    return [y.permuted((2, 0, 1, 3)) if attributes["layout"] else y, *(state.permuted(in_time) for state in states)]


def _integers_by_gates(recurrence: Array) -> Array:
    """Arranges a quantized recurrent weight, which comes transposed, as `by_gates` does."""
    return by_gates(recurrence.swapaxes(1, 2))


def _select_integers(target: Target, x: Fact, weight: Fact, recurrence: Fact, *_: Any, **__: Any) -> Choice | None:
    if weight.dtype not in BYTES or recurrence.dtype not in BYTES or not weight.ndim == recurrence.ndim == 3:
        return None
    if recurrence.size == 0 or recurrence.shape[2] != 4 * recurrence.shape[1]:
        return None
    return Choice(
        {"weight": Layout(IntegerPanels, as_matrices), "recurrence": Layout(IntegerPanels, _integers_by_gates)}
    )


def _for_each_gate(plan: Builder, parameter: Term, weight: IntegerPanels) -> Array:
    """Gives a weight's scales or zero points as [directions, gates * hidden]."""
    if parameter.constant is None:
        raise Declined("its kernel takes constant scales and zero points")
    directions, _, columns = map(int, weight.shape)
    return np.broadcast_to(parameter.constant.reshape(directions, -1), (directions, columns))


def _integer_panels(
    plan: Builder, weight: IntegerPanels, zeros: Term, a_zero: Tensor | None, rows: Dim
) -> dict[str, Any]:
    """Gives the arguments for a weight of 8 bits, with the zero points of each direction after those of the last."""
    flat = _for_each_gate(plan, zeros, weight).reshape(-1)
    weight_zeros = for_each_column(plan, plan.constant(flat), flat.size, -weight.parts.flips)
    directions = int(weight.shape[0])
    arguments = factor_arguments(plan, weight.parts, weight.tensor(), a_zero, weight_zeros, None, directions * rows)
    return by_spans(plan, weight, arguments, least_scratches=directions)


@lowering(
    "DynamicQuantizeLSTM",
    domain=MICROSOFT,
    cases="constant weights",
    select=_select_integers,
    requires="prepacked weights",
)
def dynamic_quantize_lstm(
    plan: Builder,
    x: Term,
    weight: IntegerPanels,
    recurrence: IntegerPanels,
    bias: Term | None,
    lengths: Term | None,
    initial_hidden: Term | None,
    initial_cell: Term | None,
    peepholes: Term | None,
    weight_scale: Term,
    weight_zero: Term,
    recurrence_scale: Term,
    recurrence_zero: Term,
    **attributes: Any,
) -> list[Tensor]:
    """The directions' gates lie side by side, so that one product has each one's zero points and scales."""
    turned = [Fact(FLOAT32, (each.shape[0], each.shape[2], each.shape[1])) for each in (weight, recurrence)]
    operands = x, *turned, bias, lengths, initial_hidden, initial_cell, peepholes
    steps, batch, directions, hidden = _checked_sizes("LSTM", operands, attributes | {"layout": 0})
    require_float32(weight_scale, recurrence_scale)
    quantized, scale, zero = dynamic_quantize(plan, plan.dense(x))
    slack, width = slack_after(weight.parts), weight.columns
    rows = plan.write(quantized, plan.allocate(UINT8, x.shape, slack=slack)) if slack else quantized
    scales = multiply(plan, plan.constant(_for_each_gate(plan, weight_scale, weight)), scale)
    halves = [half_of_bias(plan, bias, half) for half in (0, 1)] if bias else None
    stage = {"scale": plan.dense(scales), "bias": halves and plan.dense(add(plan, *halves))}
    gates = plan.allocate(FLOAT32, (steps, batch, directions, width))
    plan.call(
        "gemm",
        a=rows,
        out=gates,
        rows=steps * batch,
        columns=width,
        depth=weight.depth,
        result_stride=directions * width,
        tap_counts=(1, 1),
        batches=directions,
        batch_columns=width,
        epilogue={"stages": [stage], "stage_count": 1},
        **row_arguments([steps * batch], [weight.depth]),
        **_integer_panels(plan, weight, weight_zero, zero, steps * batch),
    )
    return _run_steps(
        plan,
        gates,
        hidden,
        [initial_hidden, initial_cell],
        scales=plan.constant(_for_each_gate(plan, recurrence_scale, recurrence)),
        lengths=lengths and plan.dense(lengths),
        cell=lib.CELL_LSTM,
        options=cell_options(plan, "LSTM", directions, peepholes, attributes),
        is_reversed=attributes["direction"] == "reverse",
        **_integer_panels(plan, recurrence, recurrence_zero, None, batch),
    )
