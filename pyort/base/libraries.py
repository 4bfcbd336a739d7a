"""Loads an extension module whose code lies in the library file of another."""

from __future__ import annotations

from importlib.util import module_from_spec, spec_from_file_location
from typing import Any


def module_in_library(name: str, owner: Any) -> Any:
    """`owner` is the module that the file is named after."""
    specification: Any = spec_from_file_location(name, owner.__file__)
    module = module_from_spec(specification)
    specification.loader.exec_module(module)
    return module
