"""What every slot has in common."""

from itertools import product
from pathlib import Path

import pytest

from pyort.abi import bridge, glue, handles, slots
from pyort.abi._declarations import NATIVE_SLOTS, SLOTS
from pyort.abi.library import ffi, raise_for_status
from pyort.abi.shortcuts import shortcut
from pyort.abi.signatures import MAX_ARRAY_LENGTH, Signature
from pyort.abi.slots.refusals import is_vendors, refusal
from pyort.base.errors import Fail, InvalidArgument, NoSuchFile, NotImplementedFeature, OrtError, RuntimeException
from pyort.runtime.options import SessionOptions

TABLE_SLOTS = [name for name in SLOTS if name.partition(".")[0].endswith("Api") and name not in NATIVE_SLOTS]
TEXT = ffi.new("char[]", b"text")


def call_with(number, api, name):
    table, _, slot = name.partition(".")
    function = getattr(api.table if table == "OrtApi" else getattr(api.table, f"Get{table[3:]}")(), slot)
    return function(*(ffi.cast(type, number) for type in ffi.typeof(function).args))


def test_every_family_is_listed():
    modules = {path.stem for path in Path(slots.__file__).parent.glob("[!_]*.py")}
    assert set(slots.FAMILIES) == modules - {"buffers", "refusals"}


def test_every_unwritten_slot_names_itself(api, log):
    unwritten = [name for name in TABLE_SLOTS if bridge.implementation(name) is None]
    assert "OrtApi.SessionOptionsAppendExecutionProvider_CUDA" in unwritten
    for name in unwritten:
        result = call_with(1, api, name)
        if SLOTS[name][0] == "OrtStatus":
            with pytest.raises(OrtError) as raised:
                raise_for_status(result)
            assert str(raised.value) == str(refusal(name))
            assert is_vendors(name) or (name in str(raised.value) and raised.type is NotImplementedFeature)
        else:
            assert not result
            assert name in log.pop()


def test_every_written_slot_survives_arguments_of_zero(api, log):
    for name in filter(bridge.implementation, TABLE_SLOTS):
        result = call_with(0, api, name)
        if ".Release" in name and name != "OrtApi.ReleaseSharedAllocator":  # that one takes no handle to end
            assert (result or None, log) == (None, [])
        elif SLOTS[name][0] == "OrtStatus":
            with pytest.raises(InvalidArgument, match="NULL"):
                raise_for_status(result)
        else:
            assert not result
            assert "NULL" in log.pop()


def test_bad_enumerations_lengths_and_strings(api):
    options, info = api.get("CreateSessionOptions"), api.get("CreateTensorTypeAndShapeInfo")
    with pytest.raises(InvalidArgument, match="is 5, which is no GraphOptimizationLevel"):
        api.call("SetSessionGraphOptimizationLevel", options, 5)
    with pytest.raises(InvalidArgument, match="`config_value` is NULL"):
        api.call("AddSessionConfigEntry", options, b"key", ffi.NULL)
    with pytest.raises(InvalidArgument, match="cannot have length 18446744073709551615"):
        api.call("SetDimensions", info, [1], 2**64 - 1)
    with pytest.raises(InvalidArgument, match="`dim_values` is NULL"):
        api.call("SetDimensions", info, ffi.NULL, 1)
    with pytest.raises(InvalidArgument, match="an entry that is NULL"):
        api.call("SetSymbolicDimensions", info, [ffi.NULL], 1)
    api.call("SetDimensions", info, ffi.NULL, 0)


@pytest.mark.parametrize(
    ("raised", "expected", "message"),
    [
        (ZeroDivisionError("oops"), RuntimeException, "ZeroDivisionError: oops"),
        (MemoryError(), Fail, "out of memory"),
        (KeyboardInterrupt(), Fail, "KeyboardInterrupt"),
        (SystemExit(3), Fail, "SystemExit"),
        (NoSuchFile("a\0b\udcff"), NoSuchFile, r"a\\0b\\udcff"),
    ],
)
def test_no_exception_crosses(api, monkeypatch, capfd, raised, expected, message):
    def fail(_):
        raise raised

    options, clone = api.get("CreateSessionOptions"), ffi.new("uintptr_t*", 1)
    monkeypatch.setattr(SessionOptions, "copy", fail)
    with pytest.raises(expected, match=message):
        api.call("CloneSessionOptions", options, clone)
    assert clone[0] == 0
    assert capfd.readouterr() == ("", "")


def test_a_function_must_fit_its_declaration():
    def Unknown(): ...

    def too_few() -> "int": ...

    def no_ownership() -> "object": ...

    with pytest.raises(NameError, match=r"declare no OrtApi\.Unknown"):
        slots.slot(slots.OrtApi)(Unknown)
    with pytest.raises(TypeError, match=r"must take \(session\)"):
        glue.wrap("OrtApi.SessionGetInputCount", too_few)
    with pytest.raises(TypeError, match="Owned or Borrowed"):
        glue.wrap("OrtApi.CreateRunOptions", no_ownership)


def test_the_first_mistake_is_named_and_a_refused_call_clears_its_result(api):
    """Pointers and lengths come first, then out-parameters, and then handles, strings and enumerations."""
    info, data = api.get("CreateCpuMemoryInfo", 0, 0), ffi.new("float[1]")
    address, out = int(ffi.cast("uintptr_t", data)), ffi.new("uintptr_t*", 1)
    arguments = [0, 0, 4, ffi.NULL, MAX_ARRAY_LENGTH, 999, ffi.NULL]
    for message, place, correction in [
        ("`p_data` is NULL", 1, address),
        ("`shape` cannot have length", 4, 1),
        ("`shape` is NULL", 3, [1]),
        ("`out` is NULL", 6, out),
        ("`info` must be a live OrtMemoryInfo", 0, info),
        ("`type` is 999", 5, 1),
    ]:
        out[0] = 1
        with pytest.raises(InvalidArgument, match=message):
            api.call("CreateTensorWithDataAsOrtValue", *arguments)
        assert out[0] == (arguments[6] is not out)
        arguments[place] = correction


def trial_arguments(signature, place, live):
    """Lists good and bad values for a C parameter. `live` has a handle for each kind."""
    parameter = signature.parameters[place]
    if parameter.is_handle:
        return [live[parameter.base], 0]
    if not parameter.depth:
        return [1, 0, MAX_ARRAY_LENGTH]
    if (parameter.base, parameter.depth) == ("void", 1):
        return [1, 0]
    if parameter.base in ("char", "ORTCHAR_T") and parameter.is_input:
        return [TEXT if parameter.depth == 1 else ffi.new("char*[]", [TEXT]), ffi.NULL]
    return [ffi.new("uintptr_t[]", [live.get(parameter.base, 1) if parameter.is_input else 1]), ffi.NULL]


def outcome_of(wrapper, arguments, signature, calls):
    """Returns all that a call does: what the function gets, what C gets, and the error."""
    outs = [arguments[output.place] for output in signature.outputs if arguments[output.place]]
    for out in outs:
        out[0] = 1
    calls.clear()
    try:
        returned = wrapper(*arguments)
    except InvalidArgument as error:
        returned = str(error)
    return returned, list(calls), [out[0] for out in outs]


def test_a_shortcut_does_what_the_general_wrapper_does(monkeypatch):
    calls, compared = [], set()
    written = list(filter(slots.find, SLOTS))  # The families must be imported while the real kinds are in place.
    monkeypatch.setattr(handles, "kinds", {name: handles.Kind(name) for name in handles.kinds})
    monkeypatch.setattr(handles, "lend_text", lambda owner, _: owner + 1)
    monkeypatch.setattr(handles, "lend_array", lambda owner, *_: owner + 2)
    live = {name: kind.own(name) for name, kind in handles.kinds.items()}
    for kind in handles.kinds.values():
        kind.own, kind.lend = lambda _: 3, lambda owner, _: owner + 4
    monkeypatch.setattr("pyort.abi.signatures._class_of", lambda _: str)  # Each live handle holds a string.
    for name in written:
        signature = Signature(name, slots.find(name))
        signature.function = lambda *arguments: calls.append(arguments) or 5
        general = glue.general_wrapper(signature)
        if quick := shortcut(signature, general):
            compared.add(name)
            choices = (trial_arguments(signature, place, live) for place in signature.places.values())
            for arguments in product(*choices):
                ours, expected = (outcome_of(each, arguments, signature, calls) for each in (quick, general))
                assert ours == expected, (name, arguments)
    assert {"OrtApi.Run", "OrtApi.CreateTensorWithDataAsOrtValue", "OrtApi.GetDimensions"} < compared


def test_one_table_for_all_versions(api, capfd):
    assert {api.base.GetApi(version) for version in range(1, 33)} == {api.table}
    assert not api.base.GetApi(0)
    assert not api.base.GetApi(33)
    assert "version 33" in capfd.readouterr().err
