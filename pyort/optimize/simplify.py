"""Works out types and shapes, folds what is constant, and drops what is repeated or unused.

Quantized weights stay so in the graph that is saved and that providers see. The CPU folds what is left to it later.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from itertools import count
from typing import Any

import numpy as np

from pyort.base.errors import Fail, InvalidArgument, as_ort_error
from pyort.base.faults import MODEL_ERRORS, Faults
from pyort.base.interrupts import pass_on_interrupt
from pyort.graph.dims import unknown_dim
from pyort.graph.facts import Fact
from pyort.graph.ir import Graph, Node, Substitution, Value
from pyort.graph.types import SparseTensorType, TensorType
from pyort.memory.element_types import Array
from pyort.ops.binding import check_operand_types
from pyort.ops.external import may_have_effects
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
            shape = None if declared is None else tuple(d if isinstance(d, int) else unknown_dim(d) for d in declared)
            value.fact = Fact(value.declared.dtype, shape)
    with np.errstate(all="ignore"):
        _simplify(graph, faults, fold, always_runs=True)


def _simplify(graph: Graph, faults: Faults, fold: bool, always_runs: bool) -> None:
    """Does the work for one graph and those in it. `always_runs` is false for a subgraph."""
    folder = _Folder(graph)
    for node in folder.visit():
        for subgraph in node.subgraphs():
            _enter(subgraph, node)
            _simplify(subgraph, faults, fold, always_runs=False)
        _infer(node, faults, always_runs)
        if fold and (_dequantizes(node) or not folder.fold(node)):
            folder.merge_with_twin(node)
    if fold:
        remove_unused(graph)


def _take_captures(subgraph: Graph, owner: Node) -> None:
    """Gives the stand-ins the facts of their outer values. One for a constant becomes that constant."""
    for inner, outer in subgraph.captures.items():
        inner.fact = outer.fact
    constants = {outer for outer in subgraph.captures.values() if outer.constant is not None}
    subgraph.captures = {inner: outer for inner, outer in subgraph.captures.items() if outer not in constants}
    for outer in constants.difference(owner.reads()):
        outer.readers.pop(owner, None)


def _enter(subgraph: Graph, owner: Node) -> None:
    """Gives facts to the values that a subgraph starts with."""
    _take_captures(subgraph, owner)
    for value in subgraph.inputs:  # A loop may change their shapes, whatever is declared.
        value.fact = Fact(value.declared.dtype if isinstance(value.declared, TensorType) else None)


def _infer(node: Node, faults: Faults, always_runs: bool) -> None:
    """Gives the node's outputs their facts. Inputs that don't fit are an error if the node is sure to run."""
    try:
        inputs = [value.fact if value else None for value in node.inputs]
        check_operand_types(node, inputs)
        facts = infer(node, inputs)
    except Exception as cause:
        pass_on_interrupt(cause)
        if not isinstance(cause, MODEL_ERRORS):  # Its results stay unknown, as a custom operator's may.
            faults.report(f"inferring the types and shapes of {node}", cause)
            return
        if not always_runs:  # A branch that doesn't fit these shapes may never be taken.
            return
        error = as_ort_error(cause).within(str(node))
        raise Fail(str(error)) if isinstance(error, InvalidArgument) else error from cause
    for value, fact in zip(node.outputs, facts, strict=True):
        if value is not None:
            value.fact = fact


def _dequantizes(node: Node) -> bool:
    return node.op_type in _DEQUANTIZERS and node.operator.pure


class _Folder:
    """Removes, in one pass over a graph, the nodes whose results are constants or values that it has already."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._outputs = set(graph.outputs)
        self._substitution = Substitution()
        self._seen: dict[Any, Node] = {}

    def visit(self) -> Iterator[Node]:
        """Yields each node, reading what has replaced its inputs. The graph is whole again only at the end."""
        for node in list(self._graph.nodes):
            self._substitution.apply(node)
            yield node
        self._substitution.apply_to_outputs(self._graph)

    def fold(self, node: Node) -> bool:
        """Removes the node if it passes its input through or gives constants, and tells whether it did."""
        if self._passes_through(node) and (x := node.input("x")) and node.outputs and node.outputs[0]:
            self._substitution.add(node.outputs[0], x)
        elif any(value.constant is None for value in node.writes()):
            results = evaluate(node)
            if results is None:
                return False
            for value, result in zip(node.outputs, results, strict=False):
                if value is not None:
                    value.fact = Fact.of(result)
        self._graph.remove(node)
        return True

    def _passes_through(self, node: Node) -> bool:
        """Tells whether the node is an Identity, a Pad of nothing, or a Dropout that does nothing and gives no mask."""
        if not node.domain and node.op_type == "Pad" and (pads := node.input("pads")):
            return pads.constant is not None and not pads.constant.any()
        if node.domain or node.op_type != "Dropout":
            return not node.domain and node.op_type == "Identity"
        training = node.input("training_mode")
        is_inference = training is None or (training.constant is not None and not training.constant.any())
        gives_mask = any(mask.readers or mask in self._outputs for mask in node.writes()[1:])
        return is_inference and node.attributes.get("is_test", 1) and not gives_mask

    def merge_with_twin(self, node: Node) -> None:
        """Removes the node if an earlier one computes the same.

        Most nodes differ in their inputs, so attributes are compared only when those agree.
        """
        seen, key = self._seen, (node.operator, *map(_identity_of, node.inputs))
        first = seen.setdefault(key, node)
        if first is not node and node.operator.pure:
            seen.setdefault((key, _spelling_of(first)), first)
            twin = seen.setdefault((key, _spelling_of(node)), node)
            if twin is not node:
                self._graph.remove(node)
                for old, new in zip(node.writes(), twin.writes(), strict=True):
                    self._substitution.add(old, new)


def evaluate(node: Node) -> list[Array] | None:
    """Computes a node of constants by its definition. Gives None if it must be left to each run."""
    if not node.operator.pure or node.subgraphs() or any(value.constant is None for value in node.reads()):
        return None
    if would_round(node):  # The CPU provider folds it once it computes in float32.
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
        return None  # The run that reaches the node reports the error.
    wanted = [result for value, result in zip(node.outputs, results, strict=False) if value is not None]
    if len(wanted) != len(node.writes()) or not all(isinstance(result, np.ndarray) for result in wanted):
        return None
    return results if sum(result.nbytes for result in wanted) <= budget else None


def _identity_of(value: Value | None) -> Any:
    """Gives a key that is equal for the same value, and for small constants with the same elements."""
    constant = value.constant if value else None
    if constant is not None and constant.nbytes <= _SMALL_CONSTANT_BYTES and not constant.dtype.hasobject:
        return constant.dtype, constant.shape, constant.tobytes()
    return value


def _spelling_of(node: Node) -> Any:
    """Gives a key that is equal for nodes with equal attributes and outputs. A large attribute equals no other."""
    plain = (int, float, str, type(None))
    for value in node.attributes.values():
        if not isinstance(value, plain) and not (
            isinstance(value, tuple) and len(value) <= 64 and all(isinstance(item, plain) for item in value)
        ):
            return node
    return repr(sorted(node.attributes.items())), tuple(value is None for value in node.outputs)


def separate_dequantizers(graph: Graph) -> None:
    """Gives each reader a DequantizeLinear of its own, so that a provider can take the two as one integer operator."""
    graphs = list(graph.with_subgraphs())
    nodes = [node for each in graphs for node in each.nodes]
    names = {node.name for node in nodes} | {value.name for node in nodes for value in (*node.reads(), *node.writes())}

    numbers: dict[str, Iterator[int]] = defaultdict(lambda: count(1))

    def unused(name: str) -> str:
        name = next(candidate for number in numbers[name] if (candidate := f"{name}_{number}") not in names)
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
    """Gives the nodes' inputs that read a value, less one unless it is also an output or is read by a body."""
    uses = [(reader, position) for reader in value.readers for position, x in enumerate(reader.inputs) if x is value]
    is_captured = any(value in body.captures.values() for reader in value.readers for body in reader.subgraphs())
    return uses if is_captured or value in graph.outputs else uses[1:]


def fold_dequantizers(graph: Graph) -> None:
    """Folds the dequantizers of constants and what follows from them, once no provider can claim those any more."""
    with np.errstate(all="ignore"):
        _fold_dequantizers(graph, set())


def _fold_dequantizers(graph: Graph, folded: set[Value]) -> None:
    """Does the work for one graph and those in it. `folded` holds the constants that came from dequantizers."""
    folder = _Folder(graph)
    for node in folder.visit():
        for subgraph in node.subgraphs():
            entering = {inner for inner, outer in subgraph.captures.items() if outer in folded}
            _take_captures(subgraph, node)
            _fold_dequantizers(subgraph, entering)
        if _dequantizes(node):
            folder.merge_with_twin(node)
        is_due = _dequantizes(node) or (node.operator.pure and not folded.isdisjoint(node.inputs))
        if is_due and node in graph.nodes and folder.fold(node):
            folded.update(node.writes())


def fold_constants(graph: Graph) -> None:
    """Folds again, in a graph whose values have their facts."""
    folder = _Folder(graph)
    with np.errstate(all="ignore"):
        for node in folder.visit():
            if node.operator.pure and all(value.constant is not None for value in node.reads()):
                folder.fold(node)
    remove_unused(graph)


def remove_unused(graph: Graph) -> None:
    """Removes the nodes that no output of the graph depends on, unless they may be there for an effect."""
    outputs = set(graph.outputs)
    for node in reversed(list(graph.nodes)):
        if not any(value.readers or value in outputs for value in node.writes()) and not may_have_effects(node):
            graph.remove(node)
