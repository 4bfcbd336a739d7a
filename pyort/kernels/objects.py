"""Loads the functions of `_objects.pyi`, whose module shares a library file with the kernels."""

from __future__ import annotations

from importlib.util import module_from_spec, spec_from_file_location
from typing import TYPE_CHECKING, Any

from pyort.kernels import _native

if TYPE_CHECKING:
    from pyort.kernels import _objects as objects
else:
    _specification: Any = spec_from_file_location("pyort.kernels._objects", _native.__file__)
    objects = module_from_spec(_specification)

__all__ = ["objects"]
