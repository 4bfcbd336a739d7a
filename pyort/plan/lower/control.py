"""Lowers the steps of If, Loop and Scan.

Most of them only say which value stands for which. Those that choose the way on end the plan, with an `Ending`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pyort.graph.dims import Dim, Expr, maximum, minimum
from pyort.graph.ir import Value
from pyort.memory.element_types import BOOL, INT64
from pyort.ops.rules import resolve_axis
from pyort.ops.standard.control_flow import scalar_shape, scan_length
from pyort.plan.ir.instructions import Allocate, Append, Constant, Jump, Purpose, Release, Share, Site
from pyort.plan.ir.terms import Table
from pyort.plan.lower.schedule import Kind, LoopBlock, Step
from pyort.plan.lower.tracing import Trace
from pyort.plan.select.registry import Declined

_FIRST_ITERATION = np.zeros((), INT64)


class Ending(NamedTuple):
    """How a plan that ends at a step of control flow goes on.

    `hand_over` emits what must follow once every value is in its slot. Then the run goes to `site` if `condition` is
    not 0, and to `otherwise` if it is.
    """

    hand_over: Callable[[], None]
    condition: Dim
    site: Site
    otherwise: Site

    def jumps(self) -> list[Jump]:
        if isinstance(self.condition, Expr):
            return [Jump(self.site, self.condition), Jump(self.otherwise)]
        return [Jump(self.site if self.condition else self.otherwise)]


def lower_control(trace: Trace, step: Step, position: int) -> int | Ending:
    """Gives the position at which the plan goes on, or its ending."""
    trace.plan.node, trace.operands[step.node] = step.node, []
    return _LOWERINGS[step.kind](trace, step, position)


def _number(trace: Trace, value: Value, *, is_truth: bool) -> Dim:
    """The only element of a condition or a trip count."""
    tensor = trace.plan.tensor(trace.term_of(value))
    if tensor.size != 1 or tensor.dtype.kind != ("b" if is_truth else "i"):
        raise Declined("its condition or its trip count is not one truth value or one signed integer")
    return trace.plan.read(tensor, never_negative=is_truth)


def _fork(trace: Trace, step: Step, position: int) -> int | Ending:
    """A condition that follows from shapes has been decided under a guard, so the plan runs on through its branch."""
    condition = _number(trace, step.reads[0], is_truth=True)
    if isinstance(condition, Expr):
        return Ending(lambda: None, condition, Site(position + 1), Site(step.block.otherwise))
    return position + 1 if condition else step.block.otherwise


def _merge(trace: Trace, step: Step, position: int) -> int:
    """The node's outputs stand for the branch's, without a copy."""
    for output, source in zip(step.node.outputs, step.reads):
        if output:
            trace.forward(output, source)
    return step.block.join


def _iterates(trace: Trace, step: Step, done: Dim, condition: Value | None) -> Dim:
    """Not 0 if an iteration follows the `done` ones."""
    block: LoopBlock = step.block
    goes_on = _number(trace, condition, is_truth=True) if condition else 1
    if block.sequences:
        limit = scan_length([*map(trace.term_of, block.sequences)], step.node.attributes["scan_input_axes"])
    elif block.trip_count:
        limit = _number(trace, block.trip_count, is_truth=False)
    else:
        return goes_on
    return minimum(maximum(limit - done, 0), goes_on)


def _in_slot(trace: Trace, value: Value) -> Value:
    """Makes sure that a value's slot holds it, which that of a constant doesn't by itself."""
    if value.constant is not None and value not in trace.context.schedule.presets:
        trace.plan.instructions.append(Constant(value, trace.plan.constant(value.constant)))
    return value


def _carry(trace: Trace, block: LoopBlock, sources: Sequence[Value]) -> None:
    """Gives the next iteration its states. One that comes from another state is set aside first, as in a swap."""
    states, emit = set(block.carried), trace.plan.instructions.append
    pairs = [(state, _in_slot(trace, source)) for state, source in zip(block.carried, sources) if state is not source]
    aside = {source: Value(f"{source.name}.before") for _, source in pairs if source in states}
    for source, copy in aside.items():
        emit(Share(copy, source))
    for state, source in pairs:
        trace.context.history.inherit(state, source)
        emit(Share(state, aside.get(source, source)))
    for copy in aside.values():
        emit(Release(copy))


def _enter(trace: Trace, step: Step, position: int) -> Ending:
    """Only the definition knows the shapes of the collected outputs of no iterations."""
    block: LoopBlock = step.block
    plan = trace.plan

    def hand_over() -> None:
        _carry(trace, block, block.initial)
        plan.instructions += [Constant(block.counter, plan.constant(_FIRST_ITERATION)), *map(Release, block.stacks)]

    skip = Site(position, position) if block.stacks else Site(block.otherwise)
    return Ending(hand_over, _iterates(trace, step, 0, block.condition), Site(position + 1), skip)


def _take(trace: Trace, step: Step, position: int) -> int:
    """The iteration's number is a symbol, and each part of a scanned input is a view."""
    block: LoopBlock = step.block
    plan, iteration = trace.plan, trace.counter(block.counter)
    if block.number and block.going:
        trace.terms[block.number] = plan.table(INT64, scalar_shape(block.number.declared), [iteration])
        trace.terms[block.going] = plan.constant(np.ones(scalar_shape(block.going.declared), BOOL))
    for part, sequence, (axis, is_backward) in zip(block.parts, block.sequences, block.input_axes):
        whole = plan.tensor(trace.term_of(sequence))
        axis = resolve_axis(axis, whole.ndim)
        if not iteration < whole.shape[axis]:
            raise AssertionError("an iteration lies beyond the end of a scanned input")
        row = whole.sliced(axis, whole.shape[axis] - 1 - iteration if is_backward else iteration, 1)
        trace.terms[part] = row.permuted([other for other in range(whole.ndim) if other != axis])
    return position + 1


def _repeat(trace: Trace, step: Step, position: int) -> Ending:
    """Collects the rows, carries the states over, counts the iteration, and jumps back or on."""
    block: LoopBlock = step.block
    plan, done = trace.plan, trace.counter(block.counter) + 1

    def hand_over() -> None:
        for stack, row in zip(block.stacks, block.rows):
            plan.instructions.append(Append(stack, _in_slot(trace, row), Site(block.start, block.start)))
        _carry(trace, block, block.later)
        counter = plan.table(INT64, (), [done])
        assert isinstance(counter.buffer, Table)
        plan.instructions.append(Allocate(block.counter, counter, Purpose.LATER_STEPS))
        plan.store(counter.buffer)

    condition = _iterates(trace, step, done, block.verdict)
    return Ending(hand_over, condition, Site(block.start + 1), Site(block.otherwise))


def _leave(trace: Trace, step: Step, position: int) -> int:
    """A stack is a result as it is, unless a Scan wants it reversed or along another axis."""
    block: LoopBlock = step.block
    outputs = step.node.outputs
    for output, state in zip(outputs, block.carried):
        if output:
            trace.forward(output, state)
    for output, stack, (axis, is_backward) in zip(outputs[len(block.carried) :], block.stacks, block.output_axes):
        if output and not axis and not is_backward:
            trace.forward(output, stack)
        elif output:
            rows = trace.plan.tensor(trace.term_of(stack))
            if is_backward:
                rows = rows.sliced(0, rows.shape[0] - 1, rows.shape[0], -1)
            axes = list(range(1, rows.ndim))
            axes.insert(resolve_axis(axis, rows.ndim), 0)
            trace.terms[output] = rows.permuted(axes)
    return position + 1


_LOWERINGS: dict[Kind, Callable[[Trace, Step, int], int | Ending]] = {
    Kind.FORK: _fork,
    Kind.MERGE: _merge,
    Kind.ENTER: _enter,
    Kind.TAKE: _take,
    Kind.REPEAT: _repeat,
    Kind.LEAVE: _leave,
    Kind.JOIN: lambda trace, step, position: position + 1,
}
