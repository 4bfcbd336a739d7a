"""Lists the operators that a provider has, for tools that document or check them."""

from __future__ import annotations

from typing import Any, NamedTuple

from pyort.api.errors import runtime_errors
from pyort.graph.ir import INTERNAL_DOMAIN
from pyort.memory.element_types import DType, name_of
from pyort.ops.registry import all_operators, versions_of
from pyort.providers.cpu import CPU_PROVIDER
from pyort.providers.factories import guarded
from pyort.runtime.environment import environment
from pyort.runtime.options import SessionOptions

_ENDLESS = 2**31 - 1


class KernelDef(NamedTuple):
    """One meaning of an operator. pyort's own have no constraints: they take every type that the schema allows."""

    op_name: str
    domain: str
    provider: str
    version_range: tuple[int, int]
    type_constraints: dict[str, list[str]]


def get_all_opkernel_def() -> list[KernelDef]:
    """Lists the operators of the CPU provider."""
    definitions = []
    for operator in all_operators():
        later = [other.since for other in versions_of(operator.domain, operator.name) if other.since > operator.since]
        if operator.domain != INTERNAL_DOMAIN:
            versions = operator.since, later[0] - 1 if later else _ENDLESS
            definitions.append(KernelDef(operator.name, operator.domain, CPU_PROVIDER, versions, {}))
    return definitions


@runtime_errors()
def get_registered_ep_kernel_defs(ep_name: str) -> list[KernelDef]:
    """Lists the kernels that a provider registers. One that only compiles groups of nodes has none."""
    if ep_name == CPU_PROVIDER:
        return get_all_opkernel_def()
    options = SessionOptions()
    choice = environment.choice_by_name(ep_name, {})
    provider = guarded(ep_name, "start", choice.factory.create_for_session, choice.devices, options, environment.logger)
    return [
        KernelDef(each.op_type, each.domain, each.provider_name, (each.first, each.last), _spelled(each.constraints))
        for each in getattr(provider, "kernel_definitions", ())
    ]


def _spelled(constraints: dict[str, frozenset[DType]]) -> dict[str, list[str]]:
    return {name: sorted(f"tensor({name_of(dtype)})" for dtype in dtypes) for name, dtypes in constraints.items()}


def get_all_operator_schema() -> list[Any]:
    """Lists every version of the schemas that the installed `onnx` package has."""
    import onnx.defs  # It is slow to import.

    return list(onnx.defs.get_all_schemas_with_history())
