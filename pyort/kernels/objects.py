"""Loads the functions of `_objects.pyi`, whose module shares a library file with the kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pyort.kernels.frames  # noqa: F401 (Its module imports numpy's functions for the whole library.)
from pyort.base.libraries import module_in_library
from pyort.kernels import _native

if TYPE_CHECKING:
    from pyort.kernels import _objects as objects
else:
    objects = module_in_library("pyort.kernels._objects", _native)

__all__ = ["objects"]
