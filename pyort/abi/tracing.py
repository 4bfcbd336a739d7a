"""Writes a line on stderr for each call of a slot, for `pyort exec --trace`. A slot is wrapped only if that is on."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable
from time import perf_counter
from typing import Any

from pyort.abi import handles
from pyort.abi._declarations import ENUMS, SLOTS
from pyort.abi.library import ffi
from pyort.abi.signatures import Parameter, parameters_of
from pyort.base.addresses import address_of_pointer
from pyort.base.errors import as_status_error
from pyort.base.logging import printable
from pyort.memory.values import Tensor

_MOST_ITEMS, _LONGEST_TEXT = 8, 200
_nesting = threading.local()


def _decoded(parameter: Parameter, value: Any) -> str:
    """Formats one C value: an enumeration by name, a string as text, and a handle with its tensor's type."""
    if parameter.depth == 0 and parameter.base in ENUMS:
        return next((name for name, number in ENUMS[parameter.base].items() if number == value), str(value))
    if not isinstance(value, ffi.CData) and not parameter.depth:
        return str(value)
    address = value if isinstance(value, int) else address_of_pointer(value)
    if not address:
        return "NULL"
    if parameter.depth == 1 and parameter.base in ("char", "ORTCHAR_T") and not parameter.length:
        return repr(ffi.string(ffi.cast("char*", address), _LONGEST_TEXT).decode("utf-8", "replace"))
    target = handles.kinds[parameter.base].objects.get(address) if parameter.is_handle else None
    return f"{address:#x}" + (f"<{str(target).removeprefix('a ')}>" if isinstance(target, Tensor) else "")


def _argument(parameter: Parameter, given: dict[str, Any]) -> str:
    """Formats one argument of a call, with the first items if it is an array."""
    value, count = given[parameter.name], given.get(parameter.length)
    if "COUNT" not in parameter.marks or not isinstance(value, ffi.CData) or not value or not isinstance(count, int):
        return _decoded(parameter, value)
    items = [_decoded(parameter.element, value[index]) for index in range(min(count, _MOST_ITEMS))]
    return f"[{', '.join(items + ['...'] * (count > _MOST_ITEMS))}]"


def traced(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a slot's function so that each call is written.

    A line is written when its call ends, so a plugin's calls stand indented above the one that led to them.
    """
    parameters, (base, depth, _) = parameters_of(name), SLOTS[name]

    def results(given: dict[str, Any], result: Any) -> str:
        parts = (
            []
            if base in ("OrtStatus", "void") and (base, depth) != ("void", 1)
            else [_decoded(Parameter("", base, depth), result)]
        )
        for each in parameters:
            if each.is_result and given[each.name]:
                parts.append(f"{each.name}={_decoded(each.element, given[each.name][0])}")
            elif "INOUT" in each.marks and each.base == "OrtValue" and each.length:
                parts.append(f"{each.name}={_argument(each, given)}")
        return ", ".join(parts) or "OK"

    def call(*arguments: Any) -> Any:
        given = {each.name: value for each, value in zip(parameters, arguments)}
        shown = ", ".join(f"{each.name}={_argument(each, given)}" for each in parameters if each.is_input)
        level, outcome, started = getattr(_nesting, "level", 0), "interrupted", perf_counter()
        _nesting.level = level + 1
        try:
            try:
                result = function(*arguments)
            finally:
                seconds, _nesting.level = perf_counter() - started, level
            outcome = results(given, result)
            return result
        except Exception as error:
            known = as_status_error(error)
            outcome = f"{_decoded(Parameter('', 'OrtErrorCode', 0), known.code)}: {known}"
            raise
        finally:
            line = f"{'  ' * level}{name.partition('.')[2]}({shown}) -> {outcome} [{seconds * 1e6:.0f} us]"
            with contextlib.suppress(OSError):
                os.write(2, f"pyort[{threading.get_native_id()}] {printable(line)}\n".encode())

    return call
