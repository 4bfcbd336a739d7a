"""Lowers a segment: the steps from a site on, for as long as they have kernels and no choice depends on the data."""

from __future__ import annotations

from collections.abc import Callable

from pyort.graph.dims import identical, symbols_in
from pyort.graph.facts import Fact
from pyort.graph.ir import Node, Value
from pyort.memory.values import Data
from pyort.plan.ir import instructions as ir
from pyort.plan.ir.terms import Buffer, Fixed, Incoming, Table, Tensor, Term
from pyort.plan.lower.control import Ending, lower_control
from pyort.plan.lower.entry import Entry
from pyort.plan.lower.joined_calls import with_joined_calls
from pyort.plan.lower.schedule import Kind, Step
from pyort.plan.lower.tracing import Context, Trace, may_be_planned


def is_plannable(context: Context, step: Step) -> bool:
    """Whether it is worth trying to lower the step."""
    return step.kind is not Kind.NODE or (context.target.native and may_be_planned(step.node))


def going_on(context: Context, position: int, barrier: int | None = None) -> ir.Jump | ir.Finish:
    """The instruction that leads to a position, which may be the end."""
    if position == len(context.schedule.steps):
        return ir.Finish()
    return ir.Jump(ir.Site(position, barrier if barrier == position else None))


class Segment:
    """One attempt at a plan. After an exception, `position` is the step that it came from."""

    def __init__(self, context: Context, site: ir.Site, entry: Entry, data_of: Callable[[Value], Data]) -> None:
        self.position = site.position
        self.trace = Trace(context, entry, data_of)
        self._context = context
        self._site = site
        self._entry = entry
        self._passed: list[int] = []  # the positions of the steps that the plan runs
        self._ending: Ending | None = None
        self._holders: dict[Buffer, Value] = {}  # for each buffer that is handed on, the value that has it
        self._allocations: dict[Buffer, ir.Allocate] = {}

    def follow(self, stop: int, checkpoint: Callable[[], None]) -> None:
        """Lowers steps in front of `stop`. `checkpoint` may raise to end the run."""
        steps = self._context.schedule.steps
        while self.position < stop and is_plannable(self._context, step := steps[self.position]):
            checkpoint()
            if step.kind is Kind.NODE:
                self.trace.follow(step.node)
                following: int | Ending = self.position + 1
            else:
                following = lower_control(self.trace, step, self.position)
            if isinstance(following, Ending):
                self._ending = following
                return
            self._passed.append(self.position)
            self.position = following
            if self.trace.counted:
                return

    def plan(self) -> ir.Plan:
        """Hands on what later steps need, releases what they don't, and leads to the next of them."""
        context, builder, ending = self._context, self.trace.plan, self._ending
        schedule = context.schedule
        made = {value: schedule.steps[at].node for at in self._passed for value in schedule.steps[at].writes}
        counted = self.trace.counted
        exports = [value for value in made if schedule.last_use[value] >= self.position or value in counted]
        # A buffer that several values share belongs to an output, so that it can be the caller's own memory.
        assignments = [self._export(value, made[value]) for value in sorted(exports, key=self._is_intermediate)]
        calls = with_joined_calls(self._with_allocations()) if context.target.fuse else self._with_allocations()
        builder.instructions = calls + [x for x in assignments if x is not None]
        if ending:
            ending.hand_over()
        dying = [value for at in self._passed for value in schedule.dying.get(at, ()) if value not in made]
        dying += schedule.dying.get(self.position, ()) if ending else ()
        jumps = ending.jumps() if ending else [going_on(context, self.position, self._site.barrier)]
        body = [*builder.instructions, *map(ir.Release, dying), *jumps]
        guards = list(self._entry.symbols.guards.values())
        return ir.Plan(self._site, self._entry.expectations, guards, body, self._operands())

    def _is_intermediate(self, value: Value) -> bool:
        return value not in self._context.final

    def _export(self, value: Value, maker: Node) -> ir.Instruction | None:
        """Puts a value into its slot. It gives the instruction for that, unless the value gets a buffer of its own."""
        context, trace = self._context, self.trace
        source = trace.source_of(value)
        is_placed = value in context.target.placements
        if source not in trace.terms and (source.constant is None or source in context.schedule.presets):
            context.history.inherit(value, source)
            return ir.Share(value, source)
        trace.plan.node = maker
        term = trace.term_of(source)
        context.history.learn(value, term)
        tensor = self._whole(term, is_own=is_placed)
        buffer = tensor.buffer
        if isinstance(buffer, Fixed):
            return ir.Constant(value, tensor)
        if isinstance(buffer, Incoming) or buffer in self._holders:
            return ir.Alias(value, buffer.value if isinstance(buffer, Incoming) else self._holders[buffer], tensor)
        if isinstance(buffer, Table):
            trace.plan.store(buffer)
        purpose = ir.Purpose.LATER_STEPS if self._is_intermediate(value) else ir.Purpose.OUTPUT
        self._holders[buffer] = value
        self._allocations[buffer] = ir.Allocate(value, tensor, ir.Purpose.OTHER_MEMORY if is_placed else purpose)
        return None

    def _whole(self, term: Term, *, is_own: bool) -> Tensor:
        """The term in row-major order, as the whole of a buffer. `is_own` asks for one that no other value has."""
        builder = self.trace.plan
        tensor = builder.dense(term)
        buffer = tensor.buffer
        if is_own and (isinstance(buffer, (Fixed, Incoming)) or buffer in self._holders):
            is_usable = False
        elif isinstance(buffer, Fixed):
            is_usable = isinstance(tensor.offset, int)
        else:
            is_usable = identical(tensor.offset, 0) and identical(buffer.size, tensor.size * tensor.dtype.itemsize)
        return tensor if is_usable else builder.write(tensor, builder.allocate(tensor.dtype, tensor.shape))

    def _with_allocations(self) -> list[ir.Instruction]:
        """Allocations come first, while the run may still hold the GIL, or else right after the read of their size."""
        instructions = self.trace.plan.instructions
        read = {ir.bare_symbol(x.dim) for x in instructions if type(x) is ir.Read}
        waiting: dict[str | None, list[ir.Instruction]] = {}
        for allocation in self._allocations.values():
            awaited = next((x for dim in allocation.tensor.shape for x in symbols_in(dim) if x in read), None)
            waiting.setdefault(awaited, []).append(allocation)
        ordered = waiting.pop(None, [])
        for instruction in instructions:
            ordered.append(instruction)
            if type(instruction) is ir.Read:
                ordered += waiting.pop(ir.bare_symbol(instruction.dim), ())
        return ordered

    def _operands(self) -> dict[Node, list[Fact]]:
        """Only types and shapes are kept, so that the plan doesn't keep every term alive."""
        firsts = dict.fromkeys(x.nodes[0] for x in self.trace.plan.instructions if type(x) is ir.Call)
        return {node: [Fact(x.dtype, x.shape) for x in self.trace.operands[node] if x] for node in firsts}
