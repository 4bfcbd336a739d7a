"""Imports what nearly every session needs, so that a program pays for that as it starts, and not with its first model.

Workers that are forked afterwards share it. Other operators' modules are imported when a model has them.
"""

from __future__ import annotations

from importlib import import_module

from pyort.ops.registry import versions_of
from pyort.plan.select.registry import lowering_named

_MODULES = (
    *("api.session", "runtime.loading", "runtime.cache.reading", "optimize.rewrites"),
    *("plan.select.selection", "plan.planner", "plan.ir.verifier"),
)
_USUAL_OPERATORS = ("Add", "Cast", "Concat", "Gather", "MatMul", "Relu", "Reshape", "Softmax")


def preload() -> None:
    for module in _MODULES:
        import_module(f"pyort.{module}")
    for name in _USUAL_OPERATORS:
        versions_of("", name)
        lowering_named("", name)
