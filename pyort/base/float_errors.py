"""Silences numpy's warnings about overflow and NaN, which are ordinary results in a model."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import copy_context
from typing import Any, TypeVar

import numpy as np

_Result = TypeVar("_Result")


def ignoring_float_errors(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Calls the function with numpy's warnings off.

    It gets a context of its own, since an interrupt at the end of `np.errstate` would leave numpy silenced.
    """
    return copy_context().run(_silenced, function, arguments)


def _silenced(function: Callable[..., _Result], arguments: tuple[Any, ...]) -> _Result:
    with np.errstate(all="ignore"):  # numpy 1 keeps this state in the thread, so the context's end would not undo it.
        return function(*arguments)
