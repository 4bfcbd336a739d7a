"""Loads modules that no import statement names."""

from __future__ import annotations

import os
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from typing import Any


def import_all(package: str) -> None:
    """Imports each public module of a package, from its source or, in a bundle, from its bytecode.

    `pkgutil` would list them too, but is slow to import.
    """
    folder = os.path.join(os.path.dirname(os.path.dirname(__file__)), *package.split(".")[1:])
    for name, suffix in map(os.path.splitext, sorted(os.listdir(folder))):
        if suffix in (".py", ".pyc") and not name.startswith("_"):
            import_module(f"{package}.{name}")


def module_in_library(name: str, owner: Any) -> Any:
    """Loads an extension module whose code lies in the library file of another, the `owner`."""
    specification: Any = spec_from_file_location(name, owner.__file__)
    module = module_from_spec(specification)
    specification.loader.exec_module(module)
    return module
