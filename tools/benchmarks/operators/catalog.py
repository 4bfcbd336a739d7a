"""Collects the families' cases, and holds them against the registry, so that no operator is left out."""

import importlib
import pkgutil

import onnx

from benchmarks.operators import families
from benchmarks.operators.cases import Case
from benchmarks.worker import inference_session
from pyort.graph.ir import INTERNAL_DOMAIN
from pyort.ops.registry import all_operators

_LISTED: dict[str, list[Case]] = {
    module.name: importlib.import_module(f"{families.__name__}.{module.name}").CASES
    for module in pkgutil.iter_modules(families.__path__)
}
FAMILIES = {family: [case for case in cases if not case.refused] for family, cases in _LISTED.items()}
_UNRACEABLE = {
    "MatMulFpQ4": "ONNX Runtime runs it only with AVX-512",
    "SparseAttention": "ONNX Runtime needs its caches bound in place, which `run` doesn't do",
}


def _is_refused(case: Case) -> bool:
    import onnxruntime

    try:
        inference_session(onnxruntime, case.build(0)[0], 1, {})
    except Exception as error:
        return "NOT_IMPLEMENTED" in str(error) or "not a registered" in str(error)
    return False


def operators_without_cases() -> dict[tuple[str, str], str | None]:
    """For each, by domain and name: why ONNX Runtime can't race it, or None if it can and a case is missing."""
    from onnxruntime.capi import _pybind_state as peer

    raced = {(case.domain, case.operator) for cases in FAMILIES.values() for case in cases}
    left = {(operator.domain, operator.name) for operator in all_operators() if operator.domain != INTERNAL_DOMAIN}
    kernels = {(kernel.domain, kernel.op_name): kernel for kernel in peer.get_all_opkernel_def()}
    known = {(schema.domain, schema.name) for schema in peer.get_all_operator_schema()}
    known -= {(x.domain, x.operator) for cases in _LISTED.values() for x in cases if x.refused and _is_refused(x)}

    def reason(domain: str, name: str) -> str | None:
        if name in _UNRACEABLE:
            return _UNRACEABLE[name]
        if kernel := kernels.get((domain, name)):
            is_sparse = any(types[0].startswith("sparse") for types in kernel.type_constraints.values())
            return "its input is sparse, which `run` doesn't take" if is_sparse else None
        if (domain, name) in known and onnx.defs.has(name, domain):
            schema = onnx.defs.get_schema(name, domain)
            if schema.has_function or schema.has_context_dependent_function:
                return None
        return "ONNX Runtime doesn't run it"

    return {key: reason(*key) for key in sorted(left - raced)}
