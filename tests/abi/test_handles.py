import numpy as np
import pytest

from pyort.abi import handles
from pyort.abi.library import ffi
from pyort.base.errors import InvalidArgument
from support.native import affine_model

DATA = np.zeros((2, 4), np.float32)


def test_null_stale_wrong_and_wild_handles(api):
    stale = api.wrap(DATA)
    api.table.ReleaseValue(stale)
    assert api.wrap(DATA) != stale
    for handle, description in {
        0: "NULL",
        stale: "already released",
        api.get("CreateSessionOptions"): "an OrtSessionOptions",
        0x1234: "not a handle from pyort",
    }.items():
        with pytest.raises(
            InvalidArgument, match=f"IsTensor: `value` must be a live OrtValue, but it is {description}"
        ):
            api.get("IsTensor", handle)


def test_handles_inside_arrays(api):
    session, wrong = api.session(affine_model()), api.get("CreateRunOptions")
    with pytest.raises(InvalidArgument, match="`inputs` has an entry that must be a live OrtValue"):
        api.run(session, {"x": wrong}, {"y": 0})
    with pytest.raises(InvalidArgument, match="output 'y' must be a live OrtValue"):
        api.run(session, {"x": api.wrap(DATA)}, {"y": wrong})


def test_bad_releases_are_logged_and_ignored(api, log):
    value, options = api.wrap(DATA), api.get("CreateRunOptions")
    info = api.get("GetTensorMemoryInfo", value)
    api.table.ReleaseValue(0)
    api.table.ReleaseValue(options)
    api.table.ReleaseMemoryInfo(info)
    assert api.get("RunOptionsGetRunLogSeverityLevel", options) == -1
    assert ffi.string(api.get("MemoryInfoGetName", info)) == b"Cpu"
    api.table.ReleaseValue(value)
    api.table.ReleaseValue(value)
    wrong_kind, borrowed, second = log
    assert "an OrtRunOptions" in wrong_kind
    assert "borrowed" in borrowed
    assert "already released" in second


def test_a_borrowed_handle_is_the_same_each_time_and_ends_with_its_owner(api):
    type_info = api.get("GetTypeInfo", api.wrap(DATA))
    shape = api.get("CastTypeInfoToTensorInfo", type_info)
    assert api.get("CastTypeInfoToTensorInfo", type_info) == shape
    api.table.ReleaseTypeInfo(type_info)
    with pytest.raises(InvalidArgument, match="borrowed from something released"):
        api.get("GetDimensionsCount", shape)


def test_releasing_leaves_nothing_behind(api):
    def census():
        return len(handles._loans), [(len(kind.objects), len(kind.borrowed)) for kind in handles.kinds.values()]

    before = census()
    session = api.session(affine_model())
    type_info = api.get("SessionGetInputTypeInfo", session, 0)
    api.table.ReleaseSession(session)
    names = ffi.new("char*[2]")
    api.call("GetSymbolicDimensions", api.get("CastTypeInfoToTensorInfo", type_info), names, 2)
    assert [ffi.string(name) for name in names] == [b"batch", b""]
    api.table.ReleaseTypeInfo(type_info)
    assert census() == before


def test_statuses_are_checked_too(api, log):
    status = api.table.CreateStatus(3, b"gone")
    api.table.ReleaseStatus(status)
    assert api.table.GetErrorCode(status) == InvalidArgument.code
    assert b"not a live OrtStatus" in ffi.string(api.table.GetErrorMessage(status))
    api.table.ReleaseStatus(status)
    assert ["OrtStatus" in message for message in log] == [True]


def test_many_live_statuses(api):
    statuses = [api.table.CreateStatus(number % 15, b"%d" % number) for number in range(3000)]
    for number, status in enumerate(statuses):
        assert api.table.GetErrorCode(status) == number % 15
        assert ffi.string(api.table.GetErrorMessage(status)) == b"%d" % number
        api.table.ReleaseStatus(status)


def test_stale_and_wrong_allocators(api, log):
    info = api.get("CreateCpuMemoryInfo", 0, 0)
    allocator = api.get("CreateAllocator", api.session(affine_model()), info)
    api.table.ReleaseAllocator(allocator)
    with pytest.raises(InvalidArgument, match="already released"):
        api.get("AllocatorAlloc", allocator, 8)
    with pytest.raises(InvalidArgument, match="an OrtMemoryInfo"):
        api.get("AllocatorAlloc", info, 8)
    assert ffi.cast("OrtAllocator*", allocator).Alloc(allocator, 8) == 0
    assert "already released" in log[0]


def test_the_default_allocator_survives_a_release(api, log):
    allocator = api.get("GetAllocatorWithDefaultOptions")
    api.table.ReleaseAllocator(allocator)
    assert "borrowed" in log[0]
    api.call("AllocatorFree", allocator, api.get("AllocatorAlloc", allocator, 8))
