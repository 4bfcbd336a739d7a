"""The `@op` decorator, and the table that it fills."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, TypeVar

import numpy as np

from pyort.base.libraries import import_all
from pyort.base.numpy_versions import IS_NUMPY_1
from pyort.graph.facts import Fact
from pyort.graph.ir import INTERNAL_DOMAIN
from pyort.memory.element_types import FLOAT32, STRING, is_floating
from pyort.memory.values import Data
from pyort.ops.index import MODULES
from pyort.ops.rules import OnInputs, Rule, first_type

# The newest opset whose meaning pyort knows, and the package that defines the operators.
DOMAINS = {
    "": (29, "standard"),
    "ai.onnx.ml": (5, "ml"),
    "ai.onnx.preview": (1, "preview"),
    "ai.onnx.preview.training": (1, "preview"),
    "com.microsoft": (1, "microsoft"),
    INTERNAL_DOMAIN: (1, "fused"),
}
OUTPUT_COUNT = "output_count"  # a definition that has this keyword is told how many outputs its node lists
INPUT_TYPES = "input_types"  # and with this one, the types that the model declares for its inputs, or None for each

_Definition = TypeVar("_Definition", bound=Callable[..., Any])


class Operator:
    """One meaning of an operator, which holds from the opset `since` until the next one that is registered.

    `op` describes the arguments. The attribute `shaped_by` holds the positions of the inputs that its argument names.
    """

    def __init__(
        self,
        name: str,
        domain: str,
        since: int,
        define: Callable[..., Any],
        *,
        shape: Rule | OnInputs | None,
        dtype: Rule | OnInputs | None,
        content: Rule | bool,
        shaped_by: tuple[str, ...],
        widen: bool,
        pure: bool,
        prepare: Callable[..., Any] | None = None,
        on_objects: bool = False,
    ) -> None:
        self.name = name
        self.domain = domain
        self.since = since
        self.define = define
        self.shape = self._on_all_inputs(shape)
        self.dtype = self._on_all_inputs(dtype)
        self.content = content
        self.shaped_by = tuple(map(self.position_of, shaped_by))
        self.widen = widen
        self.pure = pure
        self.prepare = prepare
        self.on_objects = on_objects

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        """The definition's positional parameters, without a variadic one."""
        code = self.define.__code__
        return code.co_varnames[: code.co_argcount]

    @cached_property
    def _compute(self) -> Callable[..., Any]:
        """The definition, under the rules of promotion that it was written for. A user's has the installed ones."""
        if IS_NUMPY_1 and not self.on_objects and self in _operators.get((self.domain, self.name), ()):
            from pyort.ops.promotion import with_new_promotion

            return with_new_promotion(self.define, self.dtype)
        return self.define

    def position_of(self, input_name: str) -> int:
        """Gives the place of the named input among a node's inputs."""
        if input_name not in self.input_names:
            raise ValueError(f"expected one of {self.input_names} as an input of {self.name}, got {input_name!r}")
        return self.input_names.index(input_name)

    def _on_all_inputs(self, rule: Rule | OnInputs | None) -> Rule | None:
        """Gives a rule that takes all of a node's inputs, in order, as the definition does."""
        if not isinstance(rule, OnInputs):
            return rule
        positions = [*map(self.position_of, rule.names)]
        return lambda *inputs, **attributes: rule.rule(
            *[inputs[position] if position < len(inputs) else None for position in positions], **attributes
        )

    def run(self, inputs: Sequence[Data], attributes: dict[str, Any]) -> list[Data]:
        """Computes a node's outputs by the numpy definition."""
        if self.widen and any(_is_narrow_float(item) for item in inputs):
            return self._run_widened(inputs, attributes)
        return _as_outputs(self._compute(*inputs, **attributes))

    def _run_widened(self, inputs: Sequence[Data], attributes: dict[str, Any]) -> list[Data]:
        wide = [item.astype(FLOAT32) if _is_narrow_float(item) else item for item in inputs]
        outputs = _as_outputs(self._compute(*wide, **attributes))
        assert self.dtype is not None
        dtypes = self.dtype(*[None if item is None else Fact.of(item) for item in inputs], **attributes)
        if not isinstance(dtypes, list):
            dtypes = [dtypes] * len(outputs)
        return [None if y is None else y.astype(dtype, copy=False) for y, dtype in zip(outputs, dtypes, strict=False)]


def _is_narrow_float(item: Data) -> bool:
    return isinstance(item, np.ndarray) and item.itemsize < 4 and is_floating(item.dtype)


def _as_outputs(result: Any) -> list[Data]:
    # numpy turns a result of rank 0 into a scalar.
    return [
        np.array(item, STRING) if isinstance(item, str) else np.asarray(item) if isinstance(item, np.generic) else item
        for item in (result if isinstance(result, tuple) else (result,))
    ]


_operators: dict[tuple[str, str], list[Operator]] = {}
_loaded: set[tuple[str, str]] = set()


def op(
    name: str,
    *,
    since: int = 1,
    domain: str = "",
    shape: Rule | OnInputs | None = None,
    dtype: Rule | OnInputs | None = first_type,
    content: Rule | bool = False,
    shaped_by: tuple[str, ...] = (),
    widen: bool = False,
    pure: bool = True,
    prepare: Callable[..., Any] | None = None,
    on_objects: bool = False,
) -> Callable[[_Definition], _Definition]:
    """Registers a definition. Inputs are positional, attributes are keywords, and several outputs are a tuple.

    The definition's parameters give the inputs their names, which `OnInputs`, rewrites and lowerings use too.

    A definition never changes its inputs, and may return views of them. A rule gets the same arguments, with a `Fact`
    for each array; it returns one answer for all outputs, or a list with one per output. None stands for "not known".

    shape:     the rule for output shapes. Without one, they are known only once the node has run.
    dtype:     the rule for element types. Outputs that are not tensors have none.
    content:   how shape arithmetic passes through: True if the definition also works on object arrays of dimensions,
               or else a rule that gives such an array.
    shaped_by: the names of the inputs whose elements, and not only whose shapes, the shape rule reads.
    widen:     floats narrower than 32 bits are computed in float32, and rounded once to the types that `dtype` gives.
    pure:      False if equal inputs may give different outputs, which rules out folding.
    prepare:   a function or class that takes the attributes in the definition's stead, once, when a node is bound.
               Its result is the only keyword of the definition and the rules: for tables, and for a node's state.
    on_objects: it works on strings or maps, which no kernel may touch, so the definition is its fast path too. It then
               does no arithmetic in numpy, and gives arrays or lists that nothing else refers to.
    """

    def register(define: _Definition) -> _Definition:
        versions = _operators.setdefault((domain, name), [])
        if any(version.since == since for version in versions):
            raise ValueError(f"{name} since opset {since} is defined twice")
        traits: dict[str, Any] = {"content": content, "shaped_by": shaped_by, "widen": widen, "pure": pure}
        traits["on_objects"] = on_objects
        versions.append(Operator(name, domain, since, define, shape=shape, dtype=dtype, prepare=prepare, **traits))
        versions.sort(key=lambda version: version.since)
        return define

    return register


def modules_in(index: dict[str, dict[str, str]], domain: str, name: str) -> list[str]:
    """Gives the modules that an index lists for an operator."""
    return [module for module, names in index.get(domain, {}).items() if f" {name} " in f" {names} "]


@cache
def _load_package(package: str) -> None:
    import_all(f"pyort.ops.{package}")


def versions_of(domain: str, name: str) -> list[Operator]:
    """Gives every meaning that the operator has had, oldest first. One that the index lacks is sought everywhere."""
    if domain in DOMAINS and (domain, name) not in _loaded:
        package = DOMAINS[domain][1]
        if modules := modules_in(MODULES, domain, name):
            for module in modules:
                importlib.import_module(f"pyort.ops.{package}.{module}")
            _loaded.add((domain, name))
        else:
            _load_package(package)
    return _operators.get((domain, name), [])


def find_operator(domain: str, name: str, opset: int) -> Operator | None:
    """Gives the meaning that the operator has in an opset, or None if it has none there."""
    return next((version for version in reversed(versions_of(domain, name)) if version.since <= opset), None)


def operator_if_imported(domain: str, name: str, since: int) -> Operator:
    """Gives one meaning of an operator. It imports the domain's modules only if none that has been imported has it."""
    imported = (version for version in _operators.get((domain, name), ()) if version.since == since)
    return next(imported, None) or {version.since: version for version in versions_of(domain, name)}[since]


def all_operators() -> list[Operator]:
    for _, package in DOMAINS.values():
        _load_package(package)
    return [version for key in sorted(_operators) for version in _operators[key]]
