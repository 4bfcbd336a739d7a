"""Wrappers without loops, for the commonest shapes of slot and for the two large slots that every inference calls.

The loops of the general wrapper cost about as much as a whole call of a small slot. A shortcut tests at once that its
first handle, its pointers and its lengths are ordinary, and leaves any other call to the general wrapper. So which
mistake is named first, and in what words, is decided only there and in the converters.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pyort.abi import handles
from pyort.abi.signatures import MAX_ARRAY_LENGTH, PointerCheck, Signature, Wrapper


def shortcut(signature: Signature, general: Wrapper) -> Wrapper | None:
    """Makes a quicker wrapper that does the same as `general`, if there is one for this slot."""
    if signature.name == "OrtApi.Run":
        return _run(signature, general)
    if signature.name == "OrtApi.CreateTensorWithDataAsOrtValue":
        return _create_tensor(signature, general)
    if signature.taken:
        return None
    match _shape(signature):
        case ["handle", "out"]:
            return _get(signature, general)
        case ["handle", "index" | "value" | "handle" as second, "out"]:
            return _get_with(signature, general, is_index=second == "index")
        case ["handle", "pointer", "index"] if not signature.returns_result:
            return _fill(signature, general)
        case ["handle"]:
            return _call(signature, general)
        case ["handle", "value" | "handle"]:
            return _call_with_one(signature, general)
        case ["handle", "value" | "handle", "value" | "handle"] if not signature.returns_result:
            return _call_with_two(signature, general)
    return None


def _shape(signature: Signature) -> list[str]:
    """Gives a word for each C parameter. A "value" needs at most a converter, and an "index" may also be a length."""
    words = dict.fromkeys(range(len(signature.parameters)), "value")
    words |= dict.fromkeys(signature.classes, "handle")
    words |= {check.place: "pointer" if isinstance(check, PointerCheck) else "index" for check in signature.checks}
    words |= {each.place: "array" for each in signature.conversions if each.length_place is not None}
    words |= {output.place: "out" for output in signature.outputs}
    return list(words.values())


def _first_handle(signature: Signature) -> tuple[Callable[[int], Any], type]:
    """Returns the function that looks the first argument up, and the class that it must find."""
    return handles.kinds[signature.parameters[0].base].objects.get, signature.classes[0]


def _converters(signature: Signature) -> dict[int, Callable[..., Any]]:
    return {conversion.place: conversion.convert for conversion in signature.conversions}


def _get(signature: Signature, general: Wrapper) -> Wrapper:
    """Serves the likes of `GetTensorMutableData(value, &out)`."""
    function, success, (find, expected) = signature.function, signature.success, _first_handle(signature)
    is_cleared, export = signature.outputs[0].is_cleared, signature.outputs[0].export

    def wrapper(handle: int, out: Any) -> int | None:
        target = find(handle)
        if not (out and isinstance(target, expected)):
            return general(handle, out)
        if is_cleared:
            out[0] = 0
        out[0] = export(handle, function(target)) if export else function(target)
        return success

    return wrapper


def _get_with(signature: Signature, general: Wrapper, is_index: bool) -> Wrapper:
    """Serves the likes of `KernelContext_GetInput(context, index, &out)`."""
    function, success, (find, expected) = signature.function, signature.success, _first_handle(signature)
    is_cleared, export = signature.outputs[0].is_cleared, signature.outputs[0].export
    convert = _converters(signature).get(1)

    def wrapper(handle: int, value: Any, out: Any) -> int | None:
        target = find(handle)
        if not (out and isinstance(target, expected)) or (is_index and value >= MAX_ARRAY_LENGTH):
            return general(handle, value, out)
        if is_cleared:
            out[0] = 0
        result = function(target, convert(value) if convert else value)
        out[0] = export(handle, result) if export else result
        return success

    return wrapper


def _fill(signature: Signature, general: Wrapper) -> Wrapper:
    """Serves the likes of `GetDimensions(info, buffer, length)`."""
    function, success, (find, expected) = signature.function, signature.success, _first_handle(signature)

    def wrapper(handle: int, buffer: Any, length: int) -> int | None:
        target = find(handle)
        if not (buffer and length < MAX_ARRAY_LENGTH and isinstance(target, expected)):
            return general(handle, buffer, length)
        function(target, buffer, length)
        return success

    return wrapper


def _call(signature: Signature, general: Wrapper) -> Wrapper:
    """Serves the likes of `RunOptionsSetTerminate(options)` and `Info(allocator)`."""
    function, success, (find, expected) = signature.function, signature.success, _first_handle(signature)
    returns_result, export = signature.returns_result, signature.export

    def wrapper(handle: int) -> Any:
        target = find(handle)
        if not isinstance(target, expected):
            return general(handle)
        result = function(target)
        if not returns_result:
            return success
        return export(handle, result) if export else result

    return wrapper


def _call_with_one(signature: Signature, general: Wrapper) -> Wrapper:
    """Serves the likes of `RunOptionsSetRunTag(options, tag)` and `Alloc(allocator, size)`."""
    function, success, (find, expected) = signature.function, signature.success, _first_handle(signature)
    returns_result, export = signature.returns_result, signature.export
    convert = _converters(signature).get(1)

    def wrapper(handle: int, value: Any) -> Any:
        target = find(handle)
        if not isinstance(target, expected):
            return general(handle, value)
        result = function(target, convert(value) if convert else value)
        if not returns_result:
            return success
        return export(handle, result) if export else result

    return wrapper


def _call_with_two(signature: Signature, general: Wrapper) -> Wrapper:
    """Serves the likes of `BindInput(binding, name, value)` and `RunWithBinding(session, options, binding)`."""
    function, success, (find, expected) = signature.function, signature.success, _first_handle(signature)
    to_first, to_second = map(_converters(signature).get, (1, 2))

    def wrapper(handle: int, first: Any, second: Any) -> int | None:
        target = find(handle)
        if not isinstance(target, expected):
            return general(handle, first, second)
        function(target, to_first(first) if to_first else first, to_second(second) if to_second else second)
        return success

    return wrapper


def _create_tensor(signature: Signature, general: Wrapper) -> Wrapper:
    """Serves `CreateTensorWithDataAsOrtValue`."""
    function, (find, expected) = signature.function, _first_handle(signature)
    _, to_shape, to_element_type = _converters(signature).values()
    own = handles.kinds["OrtValue"].own

    def wrapper(handle: int, data: int, size: int, shape: Any, rank: int, element_type: int, out: Any) -> int:
        info = find(handle)
        if not (data and (shape or not rank) and rank < MAX_ARRAY_LENGTH and out and isinstance(info, expected)):
            return general(handle, data, size, shape, rank, element_type, out)
        out[0] = 0
        out[0] = own(function(info, data, size, to_shape(shape, rank), to_element_type(element_type)))
        return 0

    return wrapper


def _run(signature: Signature, general: Wrapper) -> Wrapper:
    """Serves `Run`."""
    function, (find, expected) = signature.function, _first_handle(signature)
    _, to_options, to_input_names, to_inputs, to_output_names = _converters(signature).values()

    def wrapper(
        handle: int,
        options: int,
        input_names: Any,
        inputs: Any,
        input_count: int,
        output_names: Any,
        output_count: int,
        outputs: Any,
    ) -> int:
        session = find(handle)
        has_arrays = input_names and inputs and output_names and outputs
        are_in_range = input_count < MAX_ARRAY_LENGTH and output_count < MAX_ARRAY_LENGTH
        if not (has_arrays and are_in_range and isinstance(session, expected)):
            return general(handle, options, input_names, inputs, input_count, output_names, output_count, outputs)
        function(
            session,
            to_options(options) if options else None,
            to_input_names(input_names, input_count),
            to_inputs(inputs, input_count),
            to_output_names(output_names, output_count),
            outputs,
        )
        return 0

    return wrapper
