"""Finds each node's operator, and checks the node against the operator's signature."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from pyort.base.errors import Fail, InvalidGraph, NotImplementedFeature, OrtError, as_ort_error
from pyort.base.logging import Logger
from pyort.graph.facts import Fact
from pyort.graph.ir import Graph, Model, Node
from pyort.graph.reader import NOT_IMPORTED
from pyort.graph.scopes import MAX_NESTING
from pyort.memory.element_types import DType, name_of
from pyort.ops.external import OpaqueOperator, Resolver, context_operator, python_operator
from pyort.ops.habits import IGNORING_UNKNOWN_ATTRIBUTES, mend
from pyort.ops.operands import OPERAND_KINDS
from pyort.ops.registry import DOMAINS, INPUT_TYPES, OUTPUT_COUNT, Operator, find_operator, versions_of

NEWEST_IR_VERSION = 14
UNSUPPORTED = {
    ("ai.onnx.preview.training", "Gradient"): "pyort doesn't differentiate graphs; export the backward pass as nodes",
}
_HAS_VARARGS, _HAS_VARKEYWORDS = 0x04, 0x08
_MEANINGLESS_ATTRIBUTE = "consumed_inputs"  # an optimization hint of opset 1
_ATTRIBUTE_TYPES: dict[str, Any] = {"int": int, "float": (float, int), "str": str, "Body": Graph, "Array": np.ndarray}


def _keywords_of(function: Any) -> tuple[str, ...]:
    code = function.__code__
    return code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]


class Signature:
    """Read from the definition's code object, since importing `inspect` would slow every start."""

    def __init__(self, operator: Operator) -> None:
        define: Any = operator.define
        code = define.__code__
        keywords_end = code.co_argcount + code.co_kwonlyargcount
        self.inputs = operator.input_names
        self.required_inputs = code.co_argcount - len(define.__defaults__ or ())
        self.variadic: str | None = code.co_varnames[keywords_end] if code.co_flags & _HAS_VARARGS else None
        self.keywords = _keywords_of(define)
        prepare: Any = operator.prepare
        taker = getattr(prepare, "__init__") if isinstance(prepare, type) else prepare or define  # noqa: B009
        self.attributes = _keywords_of(taker)
        self.takes_any_attribute = bool(taker.__code__.co_flags & _HAS_VARKEYWORDS)
        self.defaults: dict[str, Any] = taker.__kwdefaults__ or {}
        annotations = define.__annotations__ | taker.__annotations__
        self.annotations: dict[str, str] = {name: str(text) for name, text in annotations.items()}

    def input_name(self, index: int) -> str:
        return self.inputs[index] if index < len(self.inputs) else self.variadic or ""

    def base_type(self, name: str) -> str:
        return self.annotations.get(name, "").removesuffix(" | None")


@cache
def signature_of(operator: Operator) -> Signature:
    return Signature(operator)


def bind_model(model: Model, logger: Logger, custom: Sequence[Resolver] = ()) -> None:
    """A model from the future runs, with a warning, as long as nothing in it is unknown."""
    newer = [
        f"opset {version} of {domain or 'ai.onnx'} (the newest supported is {DOMAINS[domain][0]})"
        for domain, version in model.opsets.items()
        if domain in DOMAINS and version > DOMAINS[domain][0]
    ]
    if model.ir_version > NEWEST_IR_VERSION:
        newer.append(f"IR version {model.ir_version} (the newest supported is {NEWEST_IR_VERSION})")
    notice = f"the model uses {' and '.join(newer)}"
    try:
        for graph in model.graph.with_subgraphs():
            _bind_external(graph, [*custom, python_operator, context_operator])
            _bind_graph(graph)
    except OrtError as error:
        raise type(error)(f"{error}; {notice}").known_as(error.peer) if newer else error from None
    if newer:
        logger.warning(f"{notice}; its operators run with the newest meaning that pyort knows")


def _bind_external(graph: Graph, resolvers: Sequence[Resolver]) -> None:
    for node in graph.nodes:
        if node.version == NOT_IMPORTED:  # as in ONNX Runtime: tools that edit graphs often forget the import
            node.version = DOMAINS[node.domain][0] if node.domain in DOMAINS else 1
        try:
            for resolve in resolvers:
                node.operator = node.operator or resolve(node)
        except OrtError as error:
            raise error.within(str(node)) from None


def _bind_graph(graph: Graph) -> None:
    for _ in range(MAX_NESTING):  # a function body may use other operators that have only a body
        missing = [node for node in graph.nodes if node.operator is None and not _try_to_bind(node)]
        if not missing:
            return
        for node in missing:
            if node.domain in DOMAINS and not versions_of(node.domain, node.op_type):
                from pyort.ops.function_bodies import expand  # imports onnx, which is slow

                if expand(graph, node):
                    continue
            raise _missing_operator(node)
        graph.sort()
    raise InvalidGraph(f"{missing[0]}: function bodies are nested more than {MAX_NESTING} deep")


def _try_to_bind(node: Node) -> bool:
    mend(node)
    operator = find_operator(node.domain, node.op_type, node.version)
    return operator is not None and bool(bind(node, operator))


def bind(node: Node, operator: Operator | None = None) -> Node:
    """Sets the node's operator, which is looked up unless given, and fills in the attributes that it leaves out."""
    operator = operator or find_operator(node.domain, node.op_type, node.version)
    if operator is None:
        raise _missing_operator(node)
    signature = signature_of(operator)
    try:
        _check_inputs(node, signature)
        node.attributes = _complete_attributes(node, signature)
        if operator.prepare:
            node.attributes = {signature.keywords[0]: _prepared(operator.prepare, node.attributes)}
    except OrtError as error:
        raise error.within(str(node)) from None
    node.operator = operator
    return node


class Preparation(NamedTuple):
    """What an operator's `prepare` has made of a node's attributes."""

    result: Any
    operator: Operator
    attributes: dict[str, Any]


def preparations(graph: Graph) -> Iterator[Preparation]:
    """Those of a bound graph and of the graphs in it, while they still have their attributes as written."""
    for node in (node for each in graph.with_subgraphs() for node in each.nodes if node.operator.prepare):
        as_written, (result,) = copy.copy(node), node.attributes.values()
        as_written.attributes = node.written
        yield Preparation(result, node.operator, _complete_attributes(as_written, signature_of(node.operator)))


def _prepared(prepare: Callable[..., Any], attributes: dict[str, Any]) -> Any:
    try:
        with np.errstate(all="ignore"):
            return prepare(**attributes)
    except (TypeError, ValueError, IndexError, OverflowError) as error:  # such as strings in a list of numbers
        raise InvalidGraph(f"its attributes are malformed: {error}") from error
    except MemoryError as error:
        raise as_ort_error(error) from error


def _missing_operator(node: Node) -> OrtError:
    if (node.domain, node.op_type) in UNSUPPORTED:
        return NotImplementedFeature(f"{node}: {UNSUPPORTED[node.domain, node.op_type]}")
    domain = node.domain or "ai.onnx"
    versions = versions_of(node.domain, node.op_type)
    if versions:
        return InvalidGraph(
            f"{node}: {domain} has this operator from opset {versions[0].since}, and the model uses {node.version}"
        )
    message = (
        f"{node}: the operator {node.op_type!r} of {domain} (opset {node.version}) is not a registered function/op"
    )
    if node.domain not in DOMAINS:
        return Fail(message)
    if node.domain.startswith("com.microsoft"):
        return NotImplementedFeature(message).known_as(Fail)
    return InvalidGraph(f"{message} (No Op registered for {node.op_type})")


def _check_inputs(node: Node, signature: Signature) -> None:
    while len(node.inputs) > signature.required_inputs and node.inputs[-1] is None:
        node.inputs.pop()
    count, least, most = len(node.inputs), signature.required_inputs, len(signature.inputs)
    if count < least or (count > most and not signature.variadic):
        expected = f"at least {least}" if signature.variadic else str(least) if least == most else f"{least} to {most}"
        raise InvalidGraph(f"expected {expected} inputs, got {count}")
    for index, value in enumerate(node.inputs):
        name = signature.input_name(index)
        if value is None and not signature.annotations.get(name, "").endswith(("None", "Data")):
            raise InvalidGraph(f"input {index} ({name}) is required, and is missing")


def _complete_attributes(node: Node, signature: Signature) -> dict[str, Any]:
    attributes = signature.defaults | node.attributes
    attributes.pop(_MEANINGLESS_ATTRIBUTE, None)
    if OUTPUT_COUNT in signature.attributes:
        attributes[OUTPUT_COUNT] = len(node.outputs)
    if INPUT_TYPES in signature.attributes:
        attributes[INPUT_TYPES] = tuple(value and value.declared for value in node.inputs)
    for name in signature.attributes:
        if name not in attributes:
            raise InvalidGraph(f"the required attribute {name!r} is missing")
    for name, value in list(attributes.items()):
        if name in signature.attributes:
            if value is not None:
                _check_attribute(name, value, signature.base_type(name))
        elif name.startswith("__") or node.op_type in IGNORING_UNKNOWN_ATTRIBUTES:  # "__" is left to tools
            del attributes[name]
        elif not signature.takes_any_attribute:
            known = ", ".join(key for key in signature.attributes if key not in (OUTPUT_COUNT, INPUT_TYPES)) or "none"
            raise InvalidGraph(f"the attribute {name!r} is unknown in opset {node.version}, which has: {known}")
    return attributes


def _check_attribute(name: str, value: Any, wanted: str) -> None:
    got = type(value).__name__
    if not wanted.startswith("tuple["):
        fits = isinstance(value, _ATTRIBUTE_TYPES.get(wanted, object))
    elif isinstance(value, tuple) and value:  # a file's lists hold one type
        fits = isinstance(value[0], _ATTRIBUTE_TYPES.get(wanted[len("tuple[") :].partition(",")[0], object))
        got = f"a list of {type(value[0]).__name__}"
    else:
        fits = isinstance(value, tuple)
    if not fits:
        raise InvalidGraph(f"expected the attribute {name!r} to be {wanted}, got {got}")


def check_operand_types(node: Node, facts: Sequence[Fact | None]) -> None:
    if isinstance(node.operator, OpaqueOperator):
        return
    signature = signature_of(node.operator)
    for index, (value, fact) in enumerate(zip(node.inputs, facts)):
        if value and fact and fact.known_dtype is not None and (wanted := _unmet_kind(signature, index, fact.dtype)):
            raise InvalidGraph(f"expected {wanted} as input {value.name!r}, got tensor({name_of(fact.dtype)})")


@lru_cache(4096)
def _unmet_kind(signature: Signature, index: int, dtype: DType) -> str:
    kind = OPERAND_KINDS.get(signature.base_type(signature.input_name(index)))
    return kind[0] if kind and not kind[1](dtype) else ""
