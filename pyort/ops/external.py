"""Operators that the caller brings: Python functions, C libraries and the compiled nodes of context models."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyort.base.errors import Fail, InvalidArgument
from pyort.graph.ir import Node
from pyort.graph.types import TensorType
from pyort.memory.element_types import DType, name_of
from pyort.memory.values import Data, as_tensor_data
from pyort.ops.registry import Operator
from pyort.ops.rules import Rule

CONTEXT_OPERATOR = ("com.microsoft", "EPContext")

# Gives a node's operator, or None if the node is not its own.
Resolver = Callable[[Node], Operator | None]


class OpaqueOperator(Operator):
    """Belongs to one node. It is not pure, so it is never folded or merged, and its signature is not checked."""

    input_names = ()

    def __init__(
        self, name: str, step: Callable[..., Sequence[Data]], dtype: Rule | None = None, shape: Rule | None = None
    ) -> None:
        traits: dict[str, Any] = {"content": False, "shaped_by": (), "widen": False, "pure": False}
        super().__init__(name, "", 1, step, shape=shape, dtype=dtype, **traits)

    def run(self, inputs: Sequence[Data], attributes: dict[str, Any]) -> list[Data]:
        return list(self.define(*inputs))


def may_have_effects(node: Node) -> bool:
    """Tells whether a node runs a caller's code, which may log or check something although nobody reads its outputs."""
    inner = (each for body in node.subgraphs() for each in body.nodes)
    return isinstance(node.operator, OpaqueOperator) or any(map(may_have_effects, inner))


def declared_dtypes(node: Node) -> list[DType | None]:
    declared = [value and value.declared for value in node.outputs]
    return [kind.dtype if type(kind) is TensorType else None for kind in declared]


class ProviderOperator(OpaqueOperator):
    """Only a provider can run it. `unclaimed` is the error if none does."""

    def __init__(self, name: str, unclaimed: str, dtype: Rule, shape: Rule | None = None) -> None:
        super().__init__(name, lambda *_: (), dtype, shape)
        self.unclaimed = unclaimed


def context_operator(node: Node) -> Operator | None:
    if (node.domain, node.op_type) != CONTEXT_OPERATOR:
        return None
    dtypes, source = declared_dtypes(node), node.attributes.get("source", "")
    reason = f"it was compiled by the provider {source!r}, and no provider of this session claims it"
    return ProviderOperator(node.op_type, reason, lambda *_, **__: dtypes)


class PythonFunction(NamedTuple):
    function: Callable[..., Any]
    dtypes: list[DType] | None


python_functions: dict[tuple[str, str], PythonFunction] = {}  # by domain and name


def python_operator(node: Node) -> Operator | None:
    found = python_functions.get((node.domain, node.op_type))
    if found is None:
        return None
    attributes, count = node.attributes, len(node.outputs)
    dtypes = [*found.dtypes, *[None] * count][:count] if found.dtypes else declared_dtypes(node)

    def step(*inputs: Data) -> list[Data]:
        results = found.function(*map(_read_only, inputs), **attributes)
        results = results if isinstance(results, tuple) else (results,)
        if len(results) < count:
            raise Fail(f"its function returned {len(results)} results, and the node has {count} outputs")
        return [_checked(index, result, dtype) for index, (result, dtype) in enumerate(zip(results, dtypes))]

    return OpaqueOperator(node.op_type, step, lambda *_, **__: dtypes)


def _read_only(data: Data) -> Data:
    """Other nodes, and the caller, may read the same array."""
    if not isinstance(data, np.ndarray):
        return [_read_only(item) for item in data] if isinstance(data, list) else data
    view = data.view()
    view.flags.writeable = False
    return view


def _checked(index: int, result: Any, dtype: DType | None) -> Data:
    if dtype is None and (result is None or isinstance(result, (list, dict))):
        return result
    if result is None:
        raise Fail(f"its function returned None as output {index}")
    array = as_tensor_data(np.asarray(result))
    if dtype is not None and array.dtype != dtype:
        raise InvalidArgument(
            f"its function returned a tensor({name_of(array.dtype)}) as output {index}, "
            f"which is declared as tensor({name_of(dtype)})"
        )
    return array
