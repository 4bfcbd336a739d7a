"""The inner paths under which programs written for `onnxruntime` import its exceptions and classes."""

from importlib import import_module
from typing import Any

__all__ = ["onnxruntime_pybind11_state"]

_MODULES = (*__all__, "_pybind_state", "onnxruntime_inference_collection", "build_and_package_info")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
