"""Makes the wrapper between a slot's C signature and its Python function.

The general wrapper works through the lists of a `Signature` on each call: it checks pointers and lengths, clears the
out-parameters, converts the arguments, calls the function and hands its results to C. The commonest slots have one of
`pyort.abi.shortcuts` in front of it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

from pyort.abi import converters, handles
from pyort.abi.converters import Exporter
from pyort.abi.shortcuts import shortcut
from pyort.abi.signatures import MAX_ARRAY_LENGTH, Arguments, PointerCheck, RangeCheck, Signature, Wrapper


def wrap(name: str, function: Callable[..., Any]) -> Wrapper:
    """Returns a function with the C signature of the slot "Table.Slot". It lets exceptions through."""
    signature = Signature(name, function)
    general = general_wrapper(signature)
    return shortcut(signature, general) or general


def general_wrapper(signature: Signature) -> Wrapper:
    """Makes the wrapper that serves any slot and any arguments."""
    function, checks, taken, success = signature.function, signature.checks, signature.taken, signature.success
    pointer_places = [check.place for check in checks if isinstance(check, PointerCheck)]
    range_places = {check.place for check in checks if isinstance(check, RangeCheck)}
    # The interpreter unpacks plain tuples much faster than named ones.
    conversions: list[tuple[Any, ...]] = [tuple(conversion) for conversion in signature.conversions]
    outputs: list[tuple[Any, ...]] = [tuple(output) for output in signature.outputs]
    pick_passed, deliver = _picker(signature.passed_places), _deliverer(signature)

    def check_all(given: Arguments) -> None:
        for check in checks:
            check.apply(given)

    def wrapper(*given: Any) -> Any:
        # The checks run only if one of them might fail. They then run in order, so that the first mistake is named.
        for place in pointer_places:
            if not given[place]:
                check_all(given)
        for place in range_places:
            if not 0 <= given[place] < MAX_ARRAY_LENGTH:
                check_all(given)
        for place, role, is_required, is_cleared, _ in outputs:
            if not given[place]:
                if is_required:
                    converters.refuse_null(role)
            elif is_cleared:
                given[place][0] = 0
        values = [*given]
        for place, convert, length_place in conversions:
            if length_place is None:
                values[place] = convert(given[place])
            else:
                values[place] = convert(given[place], given[length_place])
        result = function(*pick_passed(values))
        if taken:
            signature.take_over(given)
        return deliver(result, given) if deliver else success

    return wrapper


def _picker(places: list[int]) -> Callable[[list[Any]], Any]:
    """Makes a function that gives a sequence of the items at these places, also if they are fewer than two."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


def _deliverer(signature: Signature) -> Callable[[Any, Arguments], Any] | None:
    """Makes the function that hands the results to C and gives the slot's return value, if there are results."""
    outputs, owner_place, success = signature.outputs, signature.owner_place, signature.success

    def exported(export: Exporter | None, result: Any, given: Arguments) -> Any:
        if export is None:
            return result
        return export(handles.PROCESS if owner_place is None else given[owner_place], result)

    def write_all(results: Any, given: Arguments) -> int | None:
        for output, result in zip(outputs, results, strict=True):
            if given[output.place]:
                given[output.place][0] = exported(output.export, result, given)
        return success

    if signature.returns_result:
        return partial(exported, signature.export)
    if len(outputs) != 1:
        return write_all if outputs else None
    place, export = outputs[0].place, outputs[0].export

    def write_one(result: Any, given: Arguments) -> int | None:
        if given[place]:
            given[place][0] = exported(export, result, given)
        return success

    return write_one
