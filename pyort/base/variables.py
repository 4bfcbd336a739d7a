"""Reads the environment's variables as they are now."""

from __future__ import annotations

import os

from pyort.base.addresses import c_function, ffi

_getenv = c_function("getenv", "char*(*)(char*)")


def current_variable(name: str) -> str:
    """Returns a variable, or "". `os.environ` would miss what a C host has set since Python started."""
    value = _getenv(os.fsencode(name))
    return os.fsdecode(ffi.string(value)) if value else ""
