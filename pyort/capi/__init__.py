"""The paths under which programs written for `onnxruntime` import its exceptions and classes."""

from importlib import import_module
from types import ModuleType

from pyort.capi import onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]


def __getattr__(name: str) -> ModuleType:
    if name in ("_pybind_state", "onnxruntime_inference_collection"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
