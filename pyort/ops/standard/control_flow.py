"""Operators that run a subgraph: once, or once for each iteration.

Their rules claim only what holds in every run: in both branches, and after any number of iterations, even none.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyort.base.errors import Fail, InvalidArgument, InvalidGraph
from pyort.graph.dims import Dim, Shape, identical, or_unknown, unknown_dim
from pyort.graph.facts import Fact
from pyort.graph.ir import Graph
from pyort.graph.types import TensorType, ValueType
from pyort.memory.element_types import BOOL, INT64, name_of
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


def _stacked_fact(body: Graph, index: int, length: Dim, axis: int) -> Fact:
    """Without iterations the result is made from the declared type, so that type has to agree."""
    element, declared = body.outputs[index].fact, body.output_ports[index].type or TensorType(None)
    if not isinstance(declared, TensorType):
        return Fact()
    dtype, shape = element.known_dtype, element.known_shape
    if dtype is not None and declared.dtype is not None and dtype != declared.dtype:
        dtype = None
    if shape is None or (declared.shape is not None and len(declared.shape) != len(shape)):
        return Fact(dtype)
    dims: list[Dim] = [dim if isinstance(dim, int) else unknown_dim() for dim in shape]
    dims.insert(resolve_axis(axis, len(dims) + 1), length)
    return Fact(dtype, tuple(dims))


def _stack(elements: Sequence[Data], declared: ValueType | None, axis: int = 0) -> Array:
    """One output of every iteration, along a new axis."""
    if not elements:
        if not isinstance(declared, TensorType) or declared.dtype is None:
            raise Fail("the body never ran, and it doesn't declare the element type of an output that is collected")
        dims = [dim if isinstance(dim, int) else 0 for dim in declared.shape or ()]
        dims.insert(0 if declared.shape is None else resolve_axis(axis, len(dims) + 1), 0)
        return np.empty(dims, declared.dtype)
    for iteration, element in enumerate(elements):
        if not isinstance(element, np.ndarray):
            raise Fail(f"expected the body to give tensors to collect, and iteration {iteration} didn't")
        if element.shape != elements[0].shape:
            raise Fail(
                f"an output that is collected must keep its shape, {list(elements[0].shape)}, "
                f"and iteration {iteration} gave {list(element.shape)}"
            )
    return np.stack(elements, resolve_axis(axis, elements[0].ndim + 1))


def _input_types(body: Body, first: Sequence[Data]) -> Sequence[ValueType | None]:
    """As declared, where the provider that runs the body tells them, or else as the first iteration has them."""
    declared = getattr(body, "input_types", None)
    return declared or [TensorType(data.dtype) if isinstance(data, np.ndarray) else None for data in first]


def _check_types(inputs: Sequence[Data], declared: Sequence[ValueType | None]) -> None:
    """A body is optimized for its inputs' types, so no iteration may bring others."""
    for index, (data, expected) in enumerate(zip(inputs, declared, strict=True)):
        if type(expected) is TensorType and expected.dtype is not None:
            if not isinstance(data, np.ndarray):
                raise InvalidArgument(f"expected a {expected} as the body's input {index}, got no tensor")
            if data.dtype != expected.dtype:
                actual = f"tensor({name_of(data.dtype)})"
                raise InvalidArgument(f"expected a {expected} as the body's input {index}, got a {actual}")


def _require_declared_types(inputs: Sequence[Fact | None], body: Graph) -> None:
    for index, (fact, value) in enumerate(zip(inputs, body.inputs, strict=True)):
        declared = value.fact.known_dtype
        if fact and fact.known_dtype is not None and declared is not None and fact.dtype != declared:
            types = f"tensor({name_of(declared)}), and the node gives it a tensor({name_of(fact.dtype)})"
            raise InvalidGraph(f"the body declares its input {index} as a {types}")


def _loop_facts(trip_count: Fact | None, condition: Fact | None, *initial: Fact | None, body: Graph) -> list[Fact]:
    _require_arity(len(body.inputs), len(body.outputs), 2 + len(initial), 1 + len(initial))
    _require_declared_types([Fact(INT64), Fact(BOOL), *initial], body)
    iterations = unknown_dim()
    carried = [_either(first, later.fact) for first, later in zip(initial, body.outputs[1:])]
    return carried + [_stacked_fact(body, index, iterations, 0) for index in range(1 + len(initial), len(body.outputs))]


def _scalar_shape(declared: ValueType | None) -> Shape:
    """Some exporters declare the iteration number and the condition as vectors of one element."""
    return (1,) if isinstance(declared, TensorType) and declared.shape else ()


@op("Loop", **_rules_from(_loop_facts))
def loop(trip_count: Integer | None, condition: Boolean | None, *initial: Data, body: Body) -> tuple[Data, ...]:
    """The body's condition ends the loop even if the node has none, as in ONNX Runtime: `break` is exported so."""
    input_types, output_types = _input_types(body, (None, None, *initial)), body.output_types
    _require_arity(len(input_types), len(output_types), 2 + len(initial), 1 + len(initial))
    limit = 2**63 - 1 if trip_count is None else only_element(trip_count, "the trip count")
    goes_on = condition is None or only_element(condition, "the condition")
    counter_shape, going = _scalar_shape(input_types[0]), np.ones(_scalar_shape(input_types[1]), BOOL)
    carried, rows, iteration = list(initial), [], 0
    while goes_on and iteration < limit:
        inputs = [np.full(counter_shape, iteration, INT64), going, *carried]
        _check_types(inputs, input_types)
        verdict, *results = body(*inputs)
        goes_on, carried = only_element(verdict, "the body's condition"), results[: len(initial)]
        if len(results) > len(initial):
            rows.append(results[len(initial) :])
        iteration += 1
    collected_types = output_types[1 + len(initial) :]
    return (*carried, *(_stack([row[i] for row in rows], declared) for i, declared in enumerate(collected_types)))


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


def _scan_length(sequences: Sequence[Any], axes: tuple[int, ...] | None) -> Dim:
    named = _one_each(axes, len(sequences), "scan_input_axes")
    length, *others = (x.shape[resolve_axis(axis, x.ndim)] for x, axis in zip(sequences, named, strict=True))
    for other in others:
        length = require_equal(length, other, "the lengths of the scanned inputs")
    return length


def _scan_facts(*inputs: Fact, body: Graph, num_scan_inputs: int, **attributes: Any) -> list[Fact]:
    states = _state_count(len(inputs), num_scan_inputs)
    _require_arity(len(body.inputs), len(body.outputs), len(inputs), states)
    _require_declared_types(inputs, body)
    length = or_unknown(lambda: _scan_length(inputs[states:], attributes["scan_input_axes"]))
    axes = _one_each(attributes["scan_output_axes"], len(body.outputs) - states, "scan_output_axes")
    carried = [_either(first, later.fact) for first, later in zip(inputs[:states], body.outputs)]
    return carried + [_stacked_fact(body, index, length, axis) for index, axis in enumerate(axes, states)]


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
    input_types, output_types = _input_types(body, inputs), body.output_types
    _require_arity(len(input_types), len(output_types), len(inputs), states)
    length = _scan_length(inputs[states:], scan_input_axes)
    sequences = [
        np.moveaxis(x, axis, 0)[:: -1 if backward else 1]
        for x, axis, backward in zip(
            inputs[states:],
            _one_each(scan_input_axes, num_scan_inputs, "scan_input_axes"),
            _one_each(scan_input_directions, num_scan_inputs, "scan_input_directions"),
        )
    ]
    axes = _one_each(scan_output_axes, len(output_types) - states, "scan_output_axes")
    directions = _one_each(scan_output_directions, len(axes), "scan_output_directions")
    carried, rows = list(inputs[:states]), []
    for iteration in range(length):
        arguments = carried + [sequence[iteration, ...] for sequence in sequences]
        _check_types(arguments, input_types)
        results = body(*arguments)
        carried = results[:states]
        rows.append(results[states:])
    collected = [
        _stack([row[index] for row in rows][:: -1 if backward else 1], declared, axis)
        for index, (declared, axis, backward) in enumerate(zip(output_types[states:], axes, directions, strict=True))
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
    batch, longest = int(_scan_length(inputs, None)), int(_scan_length(inputs[states:], (1,) * num_scan_inputs))
    lengths = np.full(batch, longest) if sequence_lens is None else checked_lengths(sequence_lens, longest)
    require_shape(lengths, (batch,), "sequence lengths")
    if not batch:
        empties = [_stack([], declared) for declared in body.output_types[states:]]
        return (*inputs[:states], *(y.reshape(0, longest, *y.shape[1:]) for y in empties))
    rows = []
    for item, length in enumerate(lengths.tolist()):
        parts = [x[item, ...] for x in inputs[:states]] + [x[item, :length] for x in inputs[states:]]
        rows.append(scan(*parts, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions))
    columns = list(zip(*rows, strict=True))
    return (*(_stack(c, None) for c in columns[:states]), *(_padded_stack(c, longest) for c in columns[states:]))
