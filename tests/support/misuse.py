"""Loaded into a conformance program: before a slot's first call, repeats that call with each argument spoilt in turn.

The other arguments are the case's own, so every check is reached. The case then goes on, which shows that a refused
call changed nothing. What may be spoilt, and how, comes from the headers' marks.
"""

import os
import signal
from pathlib import Path
from unittest import mock

from pyort.abi import bridge, handles
from pyort.abi._declarations import CALLBACKS, ENUMS
from pyort.abi.library import ffi
from pyort.abi.signatures import parameters_of
from pyort.base.errors import OrtError
from pyort.base.logging import default_logger

_EXTREMES = {"int": (-(2**31), -1, 2**31 - 1), "int64_t": (-(2**63), -1, 2**63 - 1), "size_t": (2**63 - 1, 2**64 - 1)}
_EXTREMES |= {"int32_t": _EXTREMES["int"], "uint32_t": (2**32 - 1,), "uint64_t": _EXTREMES["size_t"]}
_PATIENCE_SECONDS = 20


def _bad_handles(kind):
    stale = handles.kinds[kind].own(object())
    handles.kinds[kind].end(stale)
    other = "OrtKeyValuePairs" if kind == "OrtRunOptions" else "OrtRunOptions"
    return {"stale": stale, "of another kind": handles.kinds[other].own(object())}


def _must_fail(parameter, given):
    """Values that no slot may accept for a parameter, by description."""
    value, count = given[parameter.name], given.get(parameter.length, 1)
    is_pointer = parameter.depth or parameter.base in CALLBACKS
    if is_pointer and value and count and not {"OPTIONAL", "FREES"} & set(parameter.marks):
        yield "NULL", 0 if isinstance(value, int) else ffi.NULL
    if parameter.is_handle and parameter.is_input:
        yield from _bad_handles(parameter.base).items()
    if parameter.element.is_handle and "OUT" not in parameter.marks and "COUNT" in parameter.marks and value and count:
        for description, handle in _bad_handles(parameter.base).items():
            yield f"an array with one {description}", ffi.new("uintptr_t[]", [*ffi.unpack(value, count - 1), handle])
    if not parameter.depth and parameter.base in ENUMS:
        yield "outside its enumeration", 0x7FFF_FFF0
    if not parameter.depth and parameter.base in _EXTREMES and ("index" in parameter.name or "idx" in parameter.name):
        for extreme in _EXTREMES[parameter.base]:
            yield str(extreme), extreme


def _outcome(function, arguments):
    with mock.patch.object(default_logger, "error") as log:
        try:
            function(*arguments)
        except OrtError:
            return "refused"
        except Exception as error:
            return f"raised {error!r}"
    return "refused" if log.called else "accepted"


def _outcome_in_a_child(function, arguments):
    """For a value that may be valid, and must not change the case's objects."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        signal.alarm(_PATIENCE_SECONDS)
        os.write(writing, _outcome(function, arguments).replace("accepted", "survived").encode())
        os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        outcome = pipe.read()
    return outcome or f"ended with {os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])}"


def _sweep(name, function, arguments, log):
    parameters = parameters_of(name)
    given = {parameter.name: value for parameter, value in zip(parameters, arguments)}
    for parameter in parameters:
        trials = [(*trial, _outcome) for trial in _must_fail(parameter, given)]
        if not trials and not parameter.depth:
            trials = [(str(value), value, _outcome_in_a_child) for value in _EXTREMES.get(parameter.base, ())]
        for description, value, attempt in trials:
            print(f"{name}: `{parameter.name}` is {description}: ", end="", file=log, flush=True)
            print(attempt(function, (given | {parameter.name: value}).values()), file=log, flush=True)


def install(folder):
    """Each slot's outcomes go to a file of its name in `folder`."""
    implementation = bridge.implementation

    def swept(name):
        function = implementation(name)

        def call(*arguments):
            try:
                log = Path(folder, name).open("x")  # noqa: SIM115
            except FileExistsError:
                return function(*arguments)
            with log:
                _sweep(name, function, arguments, log)
            return function(*arguments)

        return function and call

    bridge.implementation = swept
