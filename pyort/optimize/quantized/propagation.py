"""Moves each DequantizeLinear down and each QuantizeLinear up, past the operators that only move elements.

Those then move 8 bits for each element, products come to lie right between the two, and a pair with equal parameters
cancels. No result changes. Each mover is passed at most once, so the pass takes linear time.
"""

from __future__ import annotations

import math

import numpy as np

from pyort.graph.facts import Fact
from pyort.graph.ir import Graph, Node, Substitution, Value
from pyort.memory.element_types import Array
from pyort.ops.binding import bind
from pyort.ops.standard.quantization import dequantize
from pyort.optimize.quantized.forms import STANDARD, Quantized, form_behind, is_standard, quantized_by, real_constant
from pyort.optimize.quantized.movers import FILL, SELECTING, fills, moved_inputs, with_input
from pyort.optimize.quantized.weights import rearranged_weight
from pyort.optimize.simplify import evaluate, remove_unused


def propagate(graph: Graph) -> None:
    """Rewrites one graph, without those nested in it."""
    _Propagation(graph).run()
    graph.sort()
    remove_unused(graph)


class _Propagation:
    """One pass over a graph, in order. New nodes are appended, so the graph must be sorted afterwards."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._outputs = set(graph.outputs)
        self._substitution = Substitution()

    def run(self) -> None:
        for node in list(self._graph.nodes):
            self._substitution.apply(node)
            if form := quantized_by(node):
                self._lift(node, form)
            elif is_standard(node, "Shape", "Size") and (form := form_behind(node.inputs[0])):
                self._rewire(node, [form.steps], node.outputs)
            elif form := rearranged_weight(node):
                self._graph.remove(node)
                self._graph.add(form.dequantizer(node.writes()[0], node.name))
            elif moved := moved_inputs(node):
                self._sink(node, moved)

    def _rewire(self, node: Node, inputs: list[Value | None], outputs: list[Value | None]) -> None:
        self._graph.remove(node)
        node.inputs, node.outputs = inputs, outputs
        self._graph.add(node)

    def _sink(self, mover: Node, moved: list[Value]) -> None:
        """Lets a mover read steps, if all that it moves is dequantized alike, and dequantizes its results."""
        forms = [form for form in map(form_behind, moved) if form and form.is_plain]
        if len(forms) < len(moved) or not all(form.has_grid_of(forms[0]) for form in forms):
            return
        grid, reals = forms[0], mover.outputs
        inputs: list[Value | None] = [*(form.steps for form in forms), *mover.inputs[len(moved) :]]
        if fills(mover):
            fill = _fill_of(mover)
            if fill is None or dequantize(grid.steps_for(fill), grid.scale, grid.zero) != fill:
                return
            inputs = with_input(inputs, FILL, Value("fill", grid.steps_for(fill)))
        self._rewire(mover, inputs, [real and _steps_like(real, grid) for real in reals])
        for real, steps in zip(reals, mover.outputs):
            if real and steps:
                self._graph.add(grid._replace(steps=steps).dequantizer(real, mover.name))
        if constants := evaluate(mover):
            self._graph.remove(mover)
            for steps, constant in zip(mover.outputs, constants):
                if steps:
                    steps.fact = Fact.of(constant)

    def _lift(self, first: Node, form: Quantized) -> None:
        """Quantizes as early as is useful, and not at all what has just been dequantized from the same steps."""
        graph, pending = self._graph, [(first, form)]
        while pending:
            quantizer, form = pending.pop()
            real = quantizer.reads()[0]
            maker = real.producer if len(real.readers) == 1 and real not in self._outputs else None
            if known := _known_steps(real, form):
                graph.remove(quantizer)
                self._forward(known, form.steps, is_read_later=quantizer is first)
            elif maker and _saturates_like(maker, form):
                graph.remove(maker)
                self._rewire(quantizer, [maker.inputs[0], *quantizer.inputs[1:]], quantizer.outputs)
                pending.append((quantizer, form))
            elif maker and (moved := self._liftable_inputs(maker)):
                graph.remove(quantizer)
                pending += self._quantize_before(maker, moved, form, first.name)

    def _quantize_before(
        self, mover: Node, moved: list[Value], form: Quantized, name: str
    ) -> list[tuple[Node, Quantized]]:
        """Lets a mover give the steps of `form`, and gives the quantizers that this takes."""
        quantizers, steps = [], {}
        for real in dict.fromkeys(moved):
            known = _known_steps(real, form)
            steps[real] = known or _steps_like(real, form)
            if not known:
                part = form._replace(steps=steps[real])
                quantizers.append((self._graph.add(part.quantizer(real, name)), part))
        inputs: list[Value | None] = [*map(steps.get, moved), *mover.inputs[len(moved) :]]
        if fills(mover) and (fill := _fill_of(mover)) is not None:
            inputs = with_input(inputs, FILL, Value("fill", form.steps_for(fill)))
        self._rewire(mover, inputs, [form.steps])
        return quantizers

    def _liftable_inputs(self, node: Node) -> list[Value]:
        """Gives what a mover moves, unless quantizing that would be more work than quantizing its result."""
        moved = moved_inputs(node)
        if not moved or node.op_type in SELECTING or (fills(node) and _fill_of(node) is None):
            return []
        # Quantizing before a pool is free only in the epilogue of what comes before.
        is_costly = node.op_type == "MaxPool" and (len(moved[0].readers) > 1 or not moved[0].producer)
        return [] if is_costly else moved

    def _forward(self, source: Value, result: Value, *, is_read_later: bool) -> None:
        """Lets `source` stand for `result`. Callers and providers know some values by identity, so those stay."""
        if is_read_later and result not in self._outputs and all(reader.operator.pure for reader in result.readers):
            self._substitution.add(result, source)
        else:
            self._graph.add(bind(Node("Identity", [source], [result], **STANDARD)))


def _steps_like(real: Value, form: Quantized) -> Value:
    """Makes a value for the steps of `real`."""
    steps = Value(real.name)
    steps.fact = Fact(form.zero.dtype, real.fact.known_shape)
    return steps


def _known_steps(real: Value, form: Quantized) -> Value | None:
    """Gives the steps of a value in a plain form, if it takes no node to compute them."""
    if real.constant is not None:
        return Value(real.name, form.steps_for(real.constant))
    origin = form_behind(real)
    return origin.steps if origin and origin.is_plain and origin.has_grid_of(form) else None


def _number_in(value: Value | None, default: float) -> Array | None:
    """Gives an optional input's only element, if that is a constant."""
    if value is None:
        return np.array(default, np.float32)
    constant = real_constant(value) if value.fact.known_shape in ((), (1,)) else None
    return None if constant is None else constant.reshape(())


def _fill_of(pad: Node) -> Array | None:
    return _number_in(pad.input("constant_value"), 0)


def _saturates_like(node: Node, form: Quantized) -> bool:
    """Tells whether the node is a Relu or a Clip that cuts off no more than quantizing does."""
    if not is_standard(node, "Relu", "Clip"):
        return False
    given = (*node.inputs[1:], None, None)
    defaults = node.attributes.get("min", 0 if node.op_type == "Relu" else None), node.attributes.get("max")
    limits = np.iinfo(form.zero.dtype)
    for value, default, unbounded, limit in zip(given, defaults, (-math.inf, math.inf), (limits.min, limits.max)):
        bound = _number_in(value, unbounded if default is None else default)
        if bound is None or np.isnan(bound) or form.steps_for(bound) != limit:
            return False
    return True
