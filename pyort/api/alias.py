"""Makes the package `onnxruntime` answer with pyort's own objects, under `pyort exec`, `enable` and `install()`.

Its model converters are plain Python, and pyort has no counterpart of them. Where the real package is installed, they
are imported from there, and run on top of pyort.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, spec_from_file_location
from types import ModuleType

_ALIAS = "onnxruntime"
_OUR_PACKAGES = ("capi", "backend", "datasets")
_THEIR_MODULES = ("quantization", "tools", "transformers", "capi.convert_npz_to_onnx_adapter")
# Libraries import these parts of the converters just to run a model, so pyort has its own.
_SUBSTITUTES = {"transformers.io_binding_helper": "pyort.api.type_helper"}


def alias_path() -> str:
    """Returns the folder that holds the package `onnxruntime` of capi/alias."""
    from pyort.abi.library import installed_path

    return installed_path("lib", "alias")


def package_spec() -> ModuleSpec | None:
    """Finds that package for the hook of `pyort enable`, whose copies in users' environments rely on this name."""
    return spec_from_file_location(_ALIAS, os.path.join(alias_path(), _ALIAS, "__init__.py"))


def install() -> None:
    """Makes `import onnxruntime` give pyort in this process, and in its `multiprocessing` workers.

    It raises a RuntimeError if the real package is imported already, since objects of the two don't mix.
    """
    imported = sys.modules.get(_ALIAS)
    if imported and getattr(imported, "install", None) is not install:
        raise RuntimeError(
            "the real onnxruntime is imported already; call pyort.install() before anything imports it "
            "(in a notebook, restart the kernel first)"
        )
    if sys.path[:1] != [alias_path()]:
        sys.path.insert(0, alias_path())
    import_module(_ALIAS)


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


class _Loader:
    """Fills a module by a function."""

    def __init__(self, fill: Callable[[ModuleType], None]) -> None:
        self.exec_module = fill

    def create_module(self, spec: ModuleSpec) -> None:
        return None


def _spec(name: str, fill: Callable[[ModuleType], None], *, is_package: bool = False) -> ModuleSpec:
    return ModuleSpec(name, _Loader(fill), is_package=is_package)  # type: ignore[arg-type]


def _same_as(name: str, original_name: str) -> ModuleSpec:
    """Both names give one module, so that an exception is caught under either."""
    return _spec(name, lambda _: sys.modules.update({name: import_module(original_name)}))


def _installed(name: str) -> ModuleSpec | None:
    """Finds a module in the real package, wherever that is on the path."""
    return PathFinder.find_spec(name, [os.path.join(folder, *name.split(".")[:-1]) for folder in sys.path])


def _refuse(module: ModuleType) -> None:
    raise ModuleNotFoundError(
        f"{module.__name__} is one of ONNX Runtime's own tools, which pyort doesn't include. "
        f"Install them with `{sys.executable} -m pip install onnxruntime --force-reinstall --no-deps`, "
        "and they will run on top of pyort",
        name=module.__name__,
    )


class _Submodules:
    """The finder of everything under `onnxruntime`."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        top, _, rest = name.partition(".")
        first = rest.partition(".")[0]
        if top != _ALIAS or rest == "capi":
            return None
        if rest == "backend":  # Its functions are those of `OnnxRuntimeBackend`.
            return _spec(name, lambda module: stand_in(module, "pyort.backend.backend"), is_package=True)
        if rest in _THEIR_MODULES:
            has_substitutes = any(other.startswith(f"{rest}.") for other in _SUBSTITUTES)
            return _installed(name) or _spec(name, (lambda _: None) if has_substitutes else _refuse, is_package=True)
        if first in _THEIR_MODULES and not path:
            return _same_as(name, _SUBSTITUTES[rest]) if rest in _SUBSTITUTES else _spec(name, _refuse)
        if first in _OUR_PACKAGES and find_spec(f"pyort.{rest}"):
            return _same_as(name, f"pyort.{rest}")
        return None
