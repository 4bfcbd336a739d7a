"""Fills the package `onnxruntime` that `pyort exec` gives to Python programs (capi/alias) with pyort's own objects."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from types import ModuleType

_ALIAS = "onnxruntime"
_OUR_MODULES = ("capi", "backend")
# These are model converters in plain Python, which pyort has no counterpart of. They run on top of it.
_THEIR_MODULES = ("quantization", "tools", "transformers")


def stand_in(package: ModuleType, original_name: str) -> None:
    """Makes `package` answer with the names of the module `original_name`, and lets its submodules be imported."""
    original = import_module(original_name)

    def __getattr__(name: str) -> object:
        if package.__name__ == _ALIAS and name == "capi":
            return import_module(f"{_ALIAS}.capi")
        if name.startswith("__") and name not in ("__all__", "__version__", "__author__"):
            raise AttributeError(f"module {package.__name__!r} has no attribute {name!r}")
        return getattr(original, name)

    vars(package).update(__getattr__=__getattr__, __dir__=lambda: dir(original))
    if _Submodules not in sys.meta_path:
        sys.meta_path.insert(0, _Submodules)


class _Submodules:
    """A finder and loader. Both names give one module, so that an exception is caught under either."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        top, _, rest = name.partition(".")
        if top != _ALIAS or rest == "capi":
            return None
        if rest in _THEIR_MODULES:
            return PathFinder.find_spec(name, [os.path.join(folder, _ALIAS) for folder in sys.path])
        if rest.partition(".")[0] in _OUR_MODULES and find_spec(f"pyort.{rest}"):
            return ModuleSpec(name, cls)  # type: ignore[arg-type]
        return None

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module("pyort" + module.__name__.removeprefix(_ALIAS))
