"""Works out types and shapes, folds what is constant, and drops what is repeated or unused.

Quantized weights stay so in the graph that is saved and that providers see. The CPU folds what is left to it later.
"""

from __future__ import annotations

from copy import copy
from itertools import count
from typing import Any

import numpy as np

from pyort.base.errors import Fail, InvalidArgument, as_ort_error
from pyort.base.faults import MODEL_ERRORS, Faults
from pyort.base.interrupts import pass_on_interrupt
from pyort.graph.dims import unknown_dim
from pyort.graph.facts import Fact
from pyort.graph.ir import Graph, Node, Value
from pyort.graph.types import SparseTensorType, TensorType
from pyort.memory.element_types import Array
from pyort.ops.binding import check_operand_types
from pyort.ops.inference import infer
from pyort.optimize.half_precision import would_round

# Folding may make the weights larger by this much at a node. Past it, the node is computed in each run.
MAX_FOLDING_GROWTH = 256 << 20
_SMALL_CONSTANT_BYTES = 64
# These decode a compact form of weights, in ONNX's domain or in com.microsoft.
_DEQUANTIZERS = frozenset(("DequantizeLinear", "DequantizePacked", "GatherBlockQuantized", "Unpack"))


def simplify(graph: Graph, faults: Faults, *, fold: bool) -> None:
    """Gives every value its fact. With `fold`, also removes the nodes that need not run."""
    for value in graph.inputs:
        if isinstance(value.declared, TensorType) and not isinstance(value.declared, SparseTensorType):
            # Each run checks the numbers. It doesn't check that equal names are equal sizes, so neither is it assumed.
            declared = value.declared.shape
            shape = None if declared is None else tuple(d if isinstance(d, int) else unknown_dim() for d in declared)
            value.fact = Fact(value.declared.dtype, shape)
    with np.errstate(all="ignore"):
        _simplify(graph, faults, fold, always_runs=True)


def _simplify(graph: Graph, faults: Faults, fold: bool, always_runs: bool) -> None:
    seen: dict[Any, Node] = {}
    for node in list(graph.nodes):
        for subgraph in node.subgraphs():
            _enter(subgraph, node)
            _simplify(subgraph, faults, fold, always_runs=False)
        _infer(node, faults, always_runs)
        if fold and (_dequantizes(node) or not _fold(graph, node)):
            _merge_with_twin(graph, node, seen)
    if fold:
        remove_unused(graph)


def _take_captures(subgraph: Graph, owner: Node) -> None:
    for inner, outer in list(subgraph.captures.items()):
        inner.fact = outer.fact
        if outer.constant is not None:
            del subgraph.captures[inner]
            if outer not in owner.reads():
                outer.readers.pop(owner, None)


def _enter(subgraph: Graph, owner: Node) -> None:
    _take_captures(subgraph, owner)
    for value in subgraph.inputs:  # a loop may change their shapes, whatever is declared
        value.fact = Fact(value.declared.dtype if isinstance(value.declared, TensorType) else None)


def _infer(node: Node, faults: Faults, always_runs: bool) -> None:
    try:
        inputs = [value.fact if value else None for value in node.inputs]
        check_operand_types(node, inputs)
        facts = infer(node, inputs)
    except Exception as cause:
        pass_on_interrupt(cause)
        if not isinstance(cause, MODEL_ERRORS):  # its results stay unknown, as a custom operator's may
            faults.report(f"inferring the types and shapes of {node}", cause)
            return
        if not always_runs:  # a branch that doesn't fit these shapes may never be taken
            return
        error = as_ort_error(cause).within(str(node))
        raise Fail(str(error)) if isinstance(error, InvalidArgument) else error from cause
    for value, fact in zip(node.outputs, facts, strict=True):
        if value is not None:
            value.fact = fact


def _dequantizes(node: Node) -> bool:
    return node.op_type in _DEQUANTIZERS and node.operator.pure


def _passes_through(graph: Graph, node: Node) -> bool:
    if node.domain or node.op_type != "Dropout":
        return not node.domain and node.op_type == "Identity"
    training = node.input("training_mode")
    is_inference = training is None or (training.constant is not None and not training.constant.any())
    return is_inference and node.attributes.get("is_test", 1) and not any(map(graph.is_needed, node.writes()[1:]))


def _fold(graph: Graph, node: Node) -> bool:
    if _passes_through(graph, node) and (x := node.input("x")) and node.outputs and node.outputs[0]:
        graph.remove(node)
        graph.replace(node.outputs[0], x)
        return True
    if any(value.constant is None for value in node.writes()):
        results = _evaluate(node)
        if results is None:
            return False
        for value, result in zip(node.outputs, results, strict=False):
            if value is not None:
                value.fact = Fact.of(result)
    graph.remove(node)
    return True


def _evaluate(node: Node) -> list[Array] | None:
    if not node.operator.pure or node.subgraphs() or any(value.constant is None for value in node.reads()):
        return None
    if would_round(node):  # the CPU provider folds it once it computes in float32
        return None
    budget = MAX_FOLDING_GROWTH + sum(value.fact.content.nbytes for value in node.reads())
    for value in node.writes():
        shape = value.fact.known_shape
        if shape is not None and all(isinstance(dim, int) for dim in shape) and value.fact.size > budget:
            return None
    try:
        results = node.operator.run([value and value.constant for value in node.inputs], node.attributes)
    except Exception as error:
        pass_on_interrupt(error)
        return None  # the run that reaches the node reports it
    wanted = [result for value, result in zip(node.outputs, results, strict=False) if value is not None]
    if len(wanted) != len(node.writes()) or not all(isinstance(result, np.ndarray) for result in wanted):
        return None
    return results if sum(result.nbytes for result in wanted) <= budget else None


def _identity_of(value: Value | None) -> Any:
    constant = value.constant if value else None
    if constant is not None and constant.nbytes <= _SMALL_CONSTANT_BYTES and not constant.dtype.hasobject:
        return constant.dtype, constant.shape, constant.tobytes()
    return value


def _spelling_of(node: Node) -> Any:
    """Equal for nodes that have equal attributes and outputs. One with a large attribute equals no other."""
    plain = (int, float, str, type(None))
    for value in node.attributes.values():
        if not isinstance(value, plain) and not (
            isinstance(value, tuple) and len(value) <= 64 and all(isinstance(item, plain) for item in value)
        ):
            return node
    return repr(sorted(node.attributes.items())), tuple(value is None for value in node.outputs)


def _merge_with_twin(graph: Graph, node: Node, seen: dict[Any, Node]) -> None:
    """Most nodes differ in their inputs, so attributes are compared only when those agree."""
    key = (node.operator, *map(_identity_of, node.inputs))
    first = seen.setdefault(key, node)
    if first is not node and node.operator.pure:
        seen.setdefault((key, _spelling_of(first)), first)
        twin = seen.setdefault((key, _spelling_of(node)), node)
        if twin is not node:
            graph.remove(node)
            for old, new in zip(node.writes(), twin.writes(), strict=True):
                graph.replace(old, new)


def separate_dequantizers(graph: Graph) -> None:
    """Gives each reader a DequantizeLinear of its own, so that a provider can take the two as one integer operator."""
    graphs = list(graph.with_subgraphs())
    nodes = [node for each in graphs for node in each.nodes]
    names = {node.name for node in nodes} | {value.name for node in nodes for value in (*node.reads(), *node.writes())}

    def unused(name: str) -> str:
        name = next(candidate for number in count(1) if (candidate := f"{name}_{number}") not in names)
        names.add(name)
        return name

    for each in graphs:
        for node in [node for node in each.nodes if node.op_type == "DequantizeLinear" and node.operator.pure]:
            for value in node.writes():
                for reader, position in _surplus_uses(each, value):
                    twin, result = copy(node), Value(unused(value.name))
                    twin.name, twin.inputs, twin.outputs = node.name and unused(node.name), [*node.inputs], [result]
                    each.add(twin)
                    result.fact, result.readers, reader.inputs[position] = value.fact, {reader: None}, result
                    if value not in reader.reads():
                        del value.readers[reader]
        each.sort()


def _surplus_uses(graph: Graph, value: Value) -> list[tuple[Node, int]]:
    """The nodes' inputs that read a value, less one unless it is also an output or is read by a body."""
    uses = [(reader, position) for reader in value.readers for position, x in enumerate(reader.inputs) if x is value]
    is_captured = any(value in body.captures.values() for reader in value.readers for body in reader.subgraphs())
    return uses if is_captured or value in graph.outputs else uses[1:]


def fold_dequantizers(graph: Graph) -> None:
    """Folds the dequantizers of constants and what follows from them, once no provider can claim those any more."""
    with np.errstate(all="ignore"):
        _fold_dequantizers(graph, set())


def _fold_dequantizers(graph: Graph, folded: set[Value]) -> None:
    seen: dict[Any, Node] = {}
    for node in list(graph.nodes):
        for subgraph in node.subgraphs():
            entering = {inner for inner, outer in subgraph.captures.items() if outer in folded}
            _take_captures(subgraph, node)
            _fold_dequantizers(subgraph, entering)
        if _dequantizes(node):
            _merge_with_twin(graph, node, seen)
        is_due = _dequantizes(node) or (node.operator.pure and not folded.isdisjoint(node.inputs))
        if is_due and node in graph.nodes and _fold(graph, node):
            folded.update(node.writes())


def fold_constants(graph: Graph) -> None:
    """Folds again, in a graph whose values have their facts."""
    with np.errstate(all="ignore"):
        for node in list(graph.nodes):
            if node.operator.pure and all(value.constant is not None for value in node.reads()):
                _fold(graph, node)
    remove_unused(graph)


def remove_unused(graph: Graph) -> None:
    outputs = set(graph.outputs)
    for node in reversed(list(graph.nodes)):
        if not any(value.readers or value in outputs for value in node.writes()):
            graph.remove(node)
