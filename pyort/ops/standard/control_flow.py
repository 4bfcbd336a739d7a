"""Operators that run a subgraph: once, or once for each iteration.

Their rules claim only what holds in every run: in both branches, and after any number of iterations, even none.
A loop of no iterations gives empty outputs in the shapes that its body's rules give for the first iteration's inputs.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from pyort.base.errors import Fail, InvalidArgument, InvalidGraph
from pyort.graph.dims import Dim, Shape, Undecided, identical, or_unknown, symbols_in, unknown_dim
from pyort.graph.facts import Fact
from pyort.graph.ir import Graph, Node, Port, Value
from pyort.graph.types import TensorType, ValueType
from pyort.memory.element_types import BOOL, INT64, name_of
from pyort.ops.inference import infer
from pyort.ops.operands import Array, Body, Boolean, Data, Integer
from pyort.ops.registry import op
from pyort.ops.rules import Rule, require_equal, resolve_axis
from pyort.ops.standard.patterns import only_element, zero_of
from pyort.ops.standard.reordering import checked_lengths
from pyort.ops.standard.scattering import require_shape
from pyort.ops.standard.slicing import with_dim


def _rules_from(facts: Rule) -> dict[str, Any]:
    """The type and shape rules, from a function that gives a fact for each output."""
    return {
        "dtype": lambda *inputs, **attributes: [fact.known_dtype for fact in facts(*inputs, **attributes)],
        "shape": lambda *inputs, **attributes: [fact.known_shape for fact in facts(*inputs, **attributes)],
    }


def _either(a: Fact | None, b: Fact) -> Fact:
    """What holds for a value that is one or the other."""
    if a is None:
        return Fact()
    same_type = a.known_dtype is not None and b.known_dtype is not None and a.dtype == b.dtype
    shape = None
    if a.known_shape is not None and b.known_shape is not None and a.ndim == b.ndim:
        shape = tuple(x if identical(x, y) else unknown_dim() for x, y in zip(a.shape, b.shape, strict=True))
    return Fact(a.dtype if same_type else None, shape)


def _branch_facts(condition: Fact, *, then_branch: Graph, else_branch: Graph) -> list[Fact]:
    if len(then_branch.outputs) != len(else_branch.outputs):
        counts = f"{len(then_branch.outputs)} and {len(else_branch.outputs)}"
        raise InvalidGraph(f"expected branches with equally many outputs, got {counts}")
    if condition.constant is not None and condition.size == 1:
        return [value.fact for value in (then_branch if condition.item() else else_branch).outputs]
    return [_either(a.fact, b.fact) for a, b in zip(then_branch.outputs, else_branch.outputs, strict=True)]


@op("If", **_rules_from(_branch_facts))
def choose_branch(condition: Boolean, *, then_branch: Body, else_branch: Body) -> tuple[Data, ...]:
    return tuple((then_branch if only_element(condition, "the condition") else else_branch)())


def _require_arity(inputs: int, outputs: int, expected_inputs: int, least_outputs: int) -> None:
    if inputs != expected_inputs or outputs < least_outputs:
        raise InvalidGraph(
            f"expected a body with {expected_inputs} inputs and at least {least_outputs} outputs, "
            f"got {inputs} and {outputs}"
        )


def _stacked_fact(element: Fact, length: Dim, axis: int) -> Fact:
    if element.known_shape is None:
        return Fact(element.known_dtype)
    dims: list[Dim] = [dim if isinstance(dim, int) else unknown_dim() for dim in element.shape]
    dims.insert(resolve_axis(axis, len(dims) + 1), length)
    return Fact(element.known_dtype, tuple(dims))


def _fact_of(data: Data) -> Fact:
    if not isinstance(data, np.ndarray):
        return Fact()
    return Fact(data.dtype, data.shape, None if data.dtype.hasobject else data)


def _without_content(fact: Fact | None, dropped_axis: int | None = None) -> Fact:
    """What holds for a state in later iterations too, or for each of a scanned input's parts along an axis."""
    if fact is None or fact.known_shape is None or dropped_axis is None:
        return Fact(fact.known_dtype, fact.known_shape) if fact else Fact()
    axis = resolve_axis(dropped_axis, fact.ndim)
    return Fact(fact.known_dtype, fact.shape[:axis] + fact.shape[axis + 1 :])


def _loop_inputs(body: Graph, initial: Sequence[Fact | None]) -> list[Fact]:
    counter_shape, condition_shape = (scalar_shape(value.declared) for value in body.inputs[:2])
    return [Fact(INT64, counter_shape), Fact.of(np.ones(condition_shape, BOOL)), *map(_without_content, initial)]


def _scan_inputs(inputs: Sequence[Fact | None], num_scan_inputs: int, axes: tuple[int, ...] | None) -> list[Fact]:
    dropped = [None] * _state_count(len(inputs), num_scan_inputs) + [*_one_each(axes, num_scan_inputs, "axes")]
    return list(map(_without_content, inputs, dropped))


def _body_inputs(node: Node, body: Graph, inputs: Sequence[Fact | None]) -> list[Fact]:
    if node.operator.define is loop:
        return _loop_inputs(body, inputs[2:])
    if node.operator.define is scan:
        return _scan_inputs(inputs, node.attributes["num_scan_inputs"], node.attributes["scan_input_axes"])
    return [value.fact for value in body.inputs]


def _knowledge(fact: Fact) -> tuple[bool, bool, int]:
    """Orders facts by how much they tell: a provider's node, for one, has no rules, and its outputs keep theirs."""
    numbers = sum(isinstance(dim, int) for dim in fact.known_shape or ())
    return fact.known_dtype is not None, fact.known_shape is not None, numbers


def _specialized(body: Graph, inputs: Sequence[Fact], captured: Sequence[Fact]) -> Graph:
    """A body whose outputs have the facts that follow from these inputs. The original, which runs share, is kept."""
    facts = dict(zip((*body.inputs, *body.captures), (*inputs, *captured), strict=True))

    def fact_of(value: Value) -> Fact:
        return facts.get(value, value.fact)

    for node in body.nodes:
        operands, informed = [fact_of(value) if value else None for value in node.inputs], copy(node)
        with suppress(Exception):  # a node that would fail has no better facts than it had, and it never runs
            informed.attributes = node.attributes | {
                name: _specialized(inner, _body_inputs(node, inner, operands), [*map(fact_of, inner.captures.values())])
                for name, inner in node.attributes.items()
                if isinstance(inner, Graph)
            }
            results = zip(node.outputs, infer(informed, operands), strict=True)
            facts |= {value: fact for value, fact in results if value and _knowledge(fact) >= _knowledge(value.fact)}
    specialized = copy(body)
    specialized.outputs = [Value(value.name) for value in body.outputs]
    for stand_in, value in zip(specialized.outputs, body.outputs, strict=True):
        stand_in.fact = fact_of(value)
    return specialized


def keeps_shape(node: Node, value: Value) -> bool:
    """Tells whether the rules show a value of a Loop's body to have one shape in all iterations."""
    body: Graph = copy(node.attributes["body"])
    body.outputs, captured = [value], [outer.fact for outer in body.captures.values()]
    states = [Fact(state.fact.known_dtype) for state in body.inputs[1:]]
    counter = Fact(INT64, scalar_shape(body.inputs[0].declared))
    shape = _specialized(body, [counter, *states], captured).outputs[0].fact.known_shape
    fixed = {symbol for fact in captured for dim in fact.known_shape or () for symbol in symbols_in(dim)}
    return shape is not None and all(symbol in fixed for dim in shape for symbol in symbols_in(dim))


def _empty_stack(element: Value, port: Port, axis: int) -> Array:
    """A size that neither follows from the rules nor is declared is 0."""
    declared = port.type if isinstance(port.type, TensorType) else TensorType(None)
    dtype, shape = element.fact.known_dtype, element.fact.known_shape
    if dtype is None and declared.dtype is None:
        raise Fail("the body never ran, and it doesn't declare the element type of an output that is collected")
    stated = declared.shape
    if shape is None:
        shape = stated
    elif stated is not None and len(stated) == len(shape):
        shape = tuple(dim if isinstance(dim, int) else other for dim, other in zip(shape, stated, strict=True))
    dims = [dim if isinstance(dim, int) else 0 for dim in shape or ()]
    dims.insert(0 if shape is None else resolve_axis(axis, len(dims) + 1), 0)
    return np.empty(dims, declared.dtype if dtype is None else dtype)


def _empty_stacks(body: Body, inputs: Sequence[Fact], axes: Sequence[int]) -> list[Array]:
    """The collected outputs of no iterations, which are the body's last ones, each empty along its axis."""
    if not axes:
        return []
    graph = _specialized(body.graph, inputs, [_fact_of(data) for data in body.captured])
    return list(map(_empty_stack, graph.outputs[-len(axes) :], graph.output_ports[-len(axes) :], axes))


def _stack(elements: Sequence[Data], axis: int = 0) -> Array:
    """One output of every iteration, along a new axis."""
    for iteration, element in enumerate(elements):
        if not isinstance(element, np.ndarray):
            raise Fail(f"expected the body to give tensors to collect, and iteration {iteration} didn't")
        if element.shape != elements[0].shape:
            raise Fail(
                f"an output that is collected must keep its shape, {list(elements[0].shape)}, "
                f"and iteration {iteration} gave {list(element.shape)}"
            )
    return np.stack(elements, resolve_axis(axis, elements[0].ndim + 1))


def _check_types(inputs: Sequence[Data], first: Sequence[Data]) -> None:
    """A body is optimized for its inputs' types, so no iteration may bring others than the first."""
    for index, (data, original) in enumerate(zip(inputs, first, strict=True)):
        if isinstance(original, np.ndarray) and not (isinstance(data, np.ndarray) and data.dtype == original.dtype):
            got = f"a tensor({name_of(data.dtype)})" if isinstance(data, np.ndarray) else "no tensor"
            raise InvalidArgument(
                f"expected a tensor({name_of(original.dtype)}) as the body's input {index}, got {got}"
            )


def _require_declared_types(inputs: Sequence[Fact | None], body: Graph) -> None:
    for index, (fact, value) in enumerate(zip(inputs, body.inputs, strict=True)):
        declared = value.fact.known_dtype
        if fact and fact.known_dtype is not None and declared is not None and fact.dtype != declared:
            types = f"tensor({name_of(declared)}), and the node gives it a tensor({name_of(fact.dtype)})"
            raise InvalidGraph(f"the body declares its input {index} as a {types}")


def _iteration_count(trip_count: Fact | None, *conditions: Fact | None) -> Dim:
    if trip_count is None or not all(x is None or (x.constant is not None and x.constant.all()) for x in conditions):
        raise Undecided
    return max(only_element(trip_count, "the trip count"), 0)


def _loop_facts(trip_count: Fact | None, condition: Fact | None, *initial: Fact | None, body: Graph) -> list[Fact]:
    _require_arity(len(body.inputs), len(body.outputs), 2 + len(initial), 1 + len(initial))
    _require_declared_types([Fact(INT64), Fact(BOOL), *initial], body)
    iterations = or_unknown(lambda: _iteration_count(trip_count, condition, body.outputs[0].fact))
    carried = [_either(first, later.fact) for first, later in zip(initial, body.outputs[1:])]
    return carried + [_stacked_fact(value.fact, iterations, 0) for value in body.outputs[1 + len(initial) :]]


def scalar_shape(declared: ValueType | None) -> Shape:
    """Some exporters declare the iteration number and the condition as vectors of one element."""
    return (1,) if isinstance(declared, TensorType) and declared.shape else ()


@op("Loop", **_rules_from(_loop_facts))
def loop(trip_count: Integer | None, condition: Boolean | None, *initial: Data, body: Body) -> tuple[Data, ...]:
    """The body's condition ends the loop even if the node has none, as in ONNX Runtime: `break` is exported so."""
    graph = body.graph
    _require_arity(len(graph.inputs), len(graph.outputs), 2 + len(initial), 1 + len(initial))
    limit = 2**63 - 1 if trip_count is None else only_element(trip_count, "the trip count")
    goes_on = condition is None or only_element(condition, "the condition")
    if not goes_on or limit < 1:
        axes = [0] * (len(graph.outputs) - 1 - len(initial))
        return (*initial, *_empty_stacks(body, _loop_inputs(graph, [_fact_of(data) for data in initial]), axes))
    counter_shape, condition_shape = (scalar_shape(value.declared) for value in graph.inputs[:2])
    going, first = np.ones(condition_shape, BOOL), (None, None, *initial)
    carried, rows, iteration = list(initial), [], 0
    while goes_on and iteration < limit:
        inputs = [np.full(counter_shape, iteration, INT64), going, *carried]
        _check_types(inputs, first)
        verdict, *results = body(*inputs)
        goes_on, carried = only_element(verdict, "the body's condition"), results[: len(initial)]
        if len(results) > len(initial):
            rows.append(results[len(initial) :])
        iteration += 1
    return (*carried, *map(_stack, zip(*rows, strict=True)))


def _state_count(input_count: int, num_scan_inputs: int) -> int:
    if not 1 <= num_scan_inputs <= input_count:
        raise InvalidGraph(f"expected 'num_scan_inputs' from 1 to {input_count}, got {num_scan_inputs}")
    return input_count - num_scan_inputs


def _one_each(values: tuple[int, ...] | None, count: int, name: str) -> tuple[int, ...]:
    if values and len(values) != count:
        raise InvalidGraph(f"expected {count} elements in {name!r}, got {list(values)}")
    if values and name.endswith("directions") and not set(values) <= {0, 1}:
        raise InvalidGraph(f"expected only 0 and 1 in {name!r}, got {list(values)}")
    return values or (0,) * count


class ScanAxis(NamedTuple):
    """The axis along which an input is scanned or an output is collected."""

    axis: int
    is_backward: int


def scan_axes(attributes: dict[str, Any], side: str, count: int) -> list[ScanAxis]:
    """Those of a Scan's inputs or of its outputs, as `side` says."""
    names = f"scan_{side}_axes", f"scan_{side}_directions"
    return list(map(ScanAxis, *(_one_each(attributes[name], count, name) for name in names)))


def scan_length(sequences: Sequence[Any], axes: tuple[int, ...] | None) -> Dim:
    """The number of iterations, on which the scanned inputs must agree."""
    named = _one_each(axes, len(sequences), "scan_input_axes")
    length, *others = (x.shape[resolve_axis(axis, x.ndim)] for x, axis in zip(sequences, named, strict=True))
    for other in others:
        length = require_equal(length, other, "the lengths of the scanned inputs")
    return length


def _scan_facts(*inputs: Fact, body: Graph, num_scan_inputs: int, **attributes: Any) -> list[Fact]:
    states = _state_count(len(inputs), num_scan_inputs)
    _require_arity(len(body.inputs), len(body.outputs), len(inputs), states)
    _require_declared_types(inputs, body)
    length = or_unknown(lambda: scan_length(inputs[states:], attributes["scan_input_axes"]))
    axes = _one_each(attributes["scan_output_axes"], len(body.outputs) - states, "scan_output_axes")
    carried = [_either(first, later.fact) for first, later in zip(inputs[:states], body.outputs)]
    return carried + [_stacked_fact(value.fact, length, axis) for value, axis in zip(body.outputs[states:], axes)]


@op("Scan", since=9, **_rules_from(_scan_facts))
def scan(
    *inputs: Array,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: tuple[int, ...] | None = None,
    scan_input_directions: tuple[int, ...] | None = None,
    scan_output_axes: tuple[int, ...] | None = None,
    scan_output_directions: tuple[int, ...] | None = None,
) -> tuple[Array, ...]:
    states = _state_count(len(inputs), num_scan_inputs)
    _require_arity(len(body.graph.inputs), len(body.graph.outputs), len(inputs), states)
    length = scan_length(inputs[states:], scan_input_axes)
    sequences = [
        np.moveaxis(x, axis, 0)[:: -1 if backward else 1]
        for x, axis, backward in zip(
            inputs[states:],
            _one_each(scan_input_axes, num_scan_inputs, "scan_input_axes"),
            _one_each(scan_input_directions, num_scan_inputs, "scan_input_directions"),
        )
    ]
    axes = _one_each(scan_output_axes, len(body.graph.outputs) - states, "scan_output_axes")
    directions = _one_each(scan_output_directions, len(axes), "scan_output_directions")
    carried, rows = list(inputs[:states]), []
    if length == 0:
        facts = _scan_inputs([_fact_of(x) for x in inputs], num_scan_inputs, scan_input_axes)
        return (*carried, *_empty_stacks(body, facts, axes))
    for iteration in range(length):
        arguments = carried + [sequence[iteration, ...] for sequence in sequences]
        _check_types(arguments, inputs)
        results = body(*arguments)
        carried = results[:states]
        rows.append(results[states:])
    collected = [
        _stack(column[:: -1 if backward else 1], axis)
        for column, axis, backward in zip(zip(*rows, strict=True), axes, directions, strict=True)
    ]
    return (*carried, *collected)


def _batched_scan_types(lengths: Fact | None, *inputs: Fact, body: Graph, num_scan_inputs: int, **_: Any) -> Any:
    axes = {"scan_input_axes": (1,) * min(num_scan_inputs, len(inputs)), "scan_output_axes": None}
    facts = _scan_facts(*inputs, body=body, num_scan_inputs=num_scan_inputs, **axes)
    return [fact.known_dtype for fact in facts]


def _padded_stack(sequences: Sequence[Array], longest: int) -> Array:
    fullest = max(sequences, key=len)  # an empty one may not know its elements' shape
    y = np.full((len(sequences), *with_dim(fullest.shape, 0, longest)), zero_of(fullest.dtype), fullest.dtype)
    for index, sequence in enumerate(sequences):
        if len(sequence):
            require_shape(sequence, with_dim(fullest.shape, 0, len(sequence)), "outputs")
            y[index, : len(sequence)] = sequence
    return y


@op("Scan", since=8, dtype=_batched_scan_types)
def scan_batches(
    sequence_lens: Integer | None,
    *inputs: Array,
    body: Body,
    num_scan_inputs: int,
    directions: tuple[int, ...] | None = None,
) -> tuple[Array, ...]:
    """Every input has a batch axis in front, and each of its items is scanned on its own."""
    states = _state_count(len(inputs), num_scan_inputs)
    batch, longest = int(scan_length(inputs, None)), int(scan_length(inputs[states:], (1,) * num_scan_inputs))
    lengths = np.full(batch, longest) if sequence_lens is None else checked_lengths(sequence_lens, longest)
    require_shape(lengths, (batch,), "sequence lengths")
    if not batch:
        facts = _scan_inputs([_without_content(_fact_of(x), 0) for x in inputs], num_scan_inputs, None)
        empties = _empty_stacks(body, facts, [0] * (len(body.graph.outputs) - states))
        return (*inputs[:states], *(y.reshape(0, longest, *y.shape[1:]) for y in empties))
    rows = []
    for item, length in enumerate(lengths.tolist()):
        parts = [x[item, ...] for x in inputs[:states]] + [x[item, :length] for x in inputs[states:]]
        rows.append(scan(*parts, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions))
    columns = list(zip(*rows, strict=True))
    return (*map(_stack, columns[:states]), *(_padded_stack(c, longest) for c in columns[states:]))
