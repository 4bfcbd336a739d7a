"""Lets a Python function be a custom operator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from pyort.api.values import element_dtype
from pyort.graph.functions import domain_of
from pyort.graph.ir import INTERNAL_DOMAIN
from pyort.ops.external import PythonFunction, python_functions

_Function = TypeVar("_Function", bound=Callable[..., Any])


def custom_op(
    domain: str, name: str | None = None, *, output_types: Sequence[Any] | None = None
) -> Callable[[_Function], _Function]:
    """Makes a function the operator `name`, by default its own name, for every session loaded from now on.

    It takes a node's inputs as read-only arrays and its attributes as keywords, and returns an array or a tuple.
    """
    if not isinstance(domain, str) or domain == INTERNAL_DOMAIN:
        raise TypeError(f'write @custom_op("your.domain"), with a domain other than {INTERNAL_DOMAIN!r}')
    dtypes = None if output_types is None else [element_dtype(element_type) for element_type in output_types]

    def register(function: _Function) -> _Function:
        python_functions[domain_of(domain), name or function.__name__] = PythonFunction(function, dtypes)
        return function

    return register
