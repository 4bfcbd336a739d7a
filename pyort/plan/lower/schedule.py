"""A graph as one flat list of steps, with the bodies of If, Loop and Scan laid out in line.

An If becomes FORK, its first branch, MERGE, its second branch, MERGE and JOIN. A Loop or a Scan becomes ENTER, TAKE,
its body, REPEAT, LEAVE and JOIN. Plans then jump between positions in this list, so control flow needs no Python.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from pyort.base.errors import OrtError
from pyort.graph.ir import Graph, Node, Value
from pyort.graph.types import TensorType
from pyort.kernels._native import lib
from pyort.memory.element_types import Array
from pyort.ops.standard import control_flow
from pyort.ops.standard.control_flow import ScanAxis
from pyort.plan.ir.terms import is_plain


class Kind(Enum):
    """What a step does."""

    NODE = auto()  # It computes a node that has no body in the schedule.
    FORK = auto()  # It chooses a branch.
    MERGE = auto()  # It makes a branch's results those of the node.
    ENTER = auto()  # It sets a loop's state up, and skips a loop of no iterations.
    TAKE = auto()  # It gives one iteration its number and its parts of the scanned inputs.
    REPEAT = auto()  # It keeps an iteration's results, and decides whether another follows.
    LEAVE = auto()  # It makes the last state and the collected outputs those of the node.
    JOIN = auto()  # It does nothing. The node's inputs live until here, so that the definition can still take over.


class Block:
    """The steps of one node with a body. Its fields are positions."""

    start = 0
    otherwise = 0  # where an If's second branch starts, or where a loop is left
    join = 0


class LoopBlock(Block):
    """The values of a Loop or a Scan. A Loop has no `sequences`, and a Scan has nothing that is None by default."""

    trip_count: Value | None = None
    condition: Value | None = None  # before the first iteration
    verdict: Value | None = None  # the condition that an iteration gives
    number: Value | None = None  # the body's input for the iteration's number
    going: Value | None = None  # the body's input for the condition

    def __init__(self, node: Node, states: int, inputs: Sequence[Value], carried: Sequence[Value]) -> None:
        self.initial, self.sequences = inputs[:states], inputs[states:]
        self.carried, self.parts = carried[:states], carried[states:]  # the body's inputs
        self.later: Sequence[Value] = []  # the states that the body gives
        self.rows: Sequence[Value] = []  # what the body gives to be collected
        self.stacks: Sequence[Value] = []
        self.counter = Value(f"{node.name or node.op_type}.iteration")
        self.input_axes: Sequence[ScanAxis] = []
        self.output_axes: Sequence[ScanAxis] = []


class Step(NamedTuple):
    """`reads` are what must be alive here. They are never the stand-ins through which bodies see outer values."""

    kind: Kind
    node: Node
    reads: Sequence[Value]
    writes: Sequence[Value]
    block: Any = None


class Schedule:
    """Without `inlines`, every node is one step, and its definition runs its bodies."""

    def __init__(self, graph: Graph, *, inlines: bool) -> None:
        self.steps: list[Step] = []
        self.inputs = [*graph.inputs, *graph.captures]
        self.outputs = graph.outputs
        # These constants are put into their slots when a run starts, since no instruction can do it.
        self.presets = dict.fromkeys(value for value in graph.outputs if value.constant is not None)
        self._inlines = inlines
        self.outer: dict[Value, Value] = {}
        self._add_nodes(graph)
        self.last_use = {value: at for at, step in enumerate(self.steps) for value in (*step.writes, *step.reads)}
        self.last_use.update(dict.fromkeys((*self.inputs, *self.presets, *self.outputs), len(self.steps)))
        self.dying: dict[int, list[Value]] = {}  # by position: what steps have made, and no later one reads
        for value in dict.fromkeys(value for step in self.steps for value in step.writes):
            self.dying.setdefault(self.last_use[value], []).append(value)

    def resolved(self, value: Value) -> Value:
        """The outer value that a body's stand-in is for. Any other value is itself."""
        return self.outer.get(value, value)

    def _all_resolved(self, values: Iterable[Any]) -> list[Value]:
        return [self.outer.get(value, value) for value in values]

    def _add(self, kind: Kind, node: Node, reads: Iterable[Any], writes: Iterable[Any], block: Block) -> int:
        """Gives the new step's position. None among the values stands for an omitted one."""
        self.steps.append(Step(kind, node, [*filter(None, reads)], [*filter(None, writes)], block))
        return len(self.steps) - 1

    def _add_nodes(self, graph: Graph) -> None:
        """Adds a step for each node, or a block of steps for one whose bodies can be laid out in line."""
        for node in graph.nodes:
            define = node.operator.define if self._inlines and node.subgraphs() else None
            if define is control_flow.choose_branch and _has_sound_branches(node):
                self._add_branches(node)
            elif define in (control_flow.loop, control_flow.scan) and (block := self._loop_block(node)):
                self._add_loop(node, block)
            else:
                reads = self._all_resolved(node.reads()) if self.outer else node.reads()
                self.steps.append(Step(Kind.NODE, node, reads, node.writes()))

    def _add_body(self, body: Graph) -> list[Value]:
        """Gives the body's outputs."""
        self.outer.update(zip(body.captures, self._all_resolved(body.captures.values())))
        self._add_nodes(body)
        return self._handed_on(body.outputs)

    def _handed_on(self, values: Iterable[Any]) -> list[Value]:
        """Values that instructions will move from slot to slot, whatever they hold."""
        sources = self._all_resolved(values)
        for source in sources:
            if source.constant is not None and not fits_in_slot(source.constant):
                self.presets[source] = None
        return sources

    def _add_branches(self, node: Node) -> None:
        """Adds the steps of an If."""
        block, reads = Block(), self._all_resolved(node.reads())
        block.start = self._add(Kind.FORK, node, reads[:1], (), block)
        for name in ("then_branch", "else_branch"):
            block.otherwise = len(self.steps)
            self._add(Kind.MERGE, node, self._add_body(node.attributes[name]), node.outputs, block)
        block.join = self._add(Kind.JOIN, node, (*reads, *node.outputs), (), block)

    def _loop_block(self, node: Node) -> LoopBlock | None:
        """None if the node is malformed or a state may change its type, which only the definition checks."""
        body, is_loop = node.attributes["body"], node.operator.define is control_flow.loop
        inputs, skipped = self._all_resolved(node.inputs), 2 * is_loop
        states = len(inputs) - (skipped if is_loop else node.attributes["num_scan_inputs"])
        results = body.outputs[is_loop:]
        if len(body.inputs) != len(inputs) or not 0 <= states <= len(results) or len(node.outputs) > len(results):
            return None
        if len(body.outputs) < is_loop or not all(inputs[skipped:]):
            return None
        block = LoopBlock(node, states, inputs[skipped:], body.inputs[skipped:])
        if not all(map(_keeps_type, block.initial, block.carried, results)):
            return None
        if not all(map(_may_be_plain, (*block.sequences, *results[states:]))):
            return None
        if is_loop:
            (block.trip_count, block.condition), (block.number, block.going) = inputs[:2], body.inputs[:2]
            block.output_axes = [ScanAxis(0, False)] * (len(results) - states)
            return block
        try:
            block.input_axes = control_flow.scan_axes(node.attributes, "input", len(block.sequences))
            block.output_axes = control_flow.scan_axes(node.attributes, "output", len(results) - states)
        except OrtError:
            return None
        return block if block.sequences else None

    def _add_loop(self, node: Node, block: LoopBlock) -> None:
        """Adds the steps of a Loop or a Scan, and completes its block."""
        reads, state = self._all_resolved(node.reads()), (*block.carried, block.counter)
        block.stacks = [Value(f"{row.name}.stack") for row in node.attributes["body"].outputs[::-1]]
        block.stacks = block.stacks[: len(block.output_axes)][::-1]
        block.initial = self._handed_on(block.initial)
        block.start = self._add(Kind.ENTER, node, reads, (*state, *block.stacks), block)
        self._add(Kind.TAKE, node, (), (block.number, block.going, *block.parts), block)
        outputs = self._add_body(node.attributes["body"])
        block.verdict, results = (outputs[0], outputs[1:]) if block.going else (None, outputs)
        block.later, block.rows = results[: len(block.carried)], results[len(block.carried) :]
        self._add(Kind.REPEAT, node, outputs, (), block)
        block.otherwise = self._add(Kind.LEAVE, node, (), node.outputs, block)
        block.join = self._add(Kind.JOIN, node, (*reads, *state, *block.stacks, *node.outputs), (), block)


def fits_in_slot(array: Array) -> bool:
    """Whether the interpreter knows the array as a tensor, and not only as some object of Python's."""
    return is_plain(array.dtype) and array.ndim <= lib.MAX_RANK


def _has_sound_branches(node: Node) -> bool:
    branches = node.subgraphs()
    return bool(node.inputs and node.inputs[0]) and all(
        not branch.inputs and len(branch.outputs) >= len(node.outputs) for branch in branches
    )


def _keeps_type(initial: Value, carried: Value, later: Value) -> bool:
    """Whether a state has one known element type in all iterations, or none is known, as for a sequence."""
    return len({value.fact.known_dtype for value in (initial, carried, later)}) == 1


def _may_be_plain(value: Value) -> bool:
    dtype = value.fact.known_dtype
    return is_plain(dtype) if dtype is not None else value.declared is None or isinstance(value.declared, TensorType)
