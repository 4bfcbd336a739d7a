"""What pyort's slots do beyond the conformance cases: ownership, callers' structs, and what Python's types hide."""

import numpy as np
import pytest

from pyort.abi import exchange
from pyort.abi.library import ffi
from pyort.base.addresses import address_of, address_of_pointer
from pyort.base.errors import Fail, InvalidArgument, NoSuchFile
from pyort.base.logging import default_logger
from pyort.memory.allocators import CpuAllocator
from pyort.runtime.environment import environment
from support.native import affine_model, c_strings

FLOAT, INT64, STRING = 1, 7, 8
SEQUENCE, MAP = 2, 3


class CallersAllocator:
    """An `OrtAllocator` of version 1, which fails after `limit` allocations."""

    def __init__(self, api, limit=100):
        self.memory = CpuAllocator()
        info = api.get("CreateCpuMemoryInfo", 0, 0)
        self.struct = ffi.new("OrtAllocator*", {"version": 1})
        self.struct.GetStats = ffi.cast(ffi.typeof(self.struct.GetStats), 1)  # past the end of version 1
        self.functions = {
            "Alloc": lambda _, size: self.memory.allocate(size) if self.memory.statistics()["NumAllocs"] < limit else 0,
            "Free": lambda _, address: self.memory.free(address),
            "Info": lambda _: info,
        }
        for name, function in self.functions.items():
            self.functions[name] = ffi.callback(ffi.typeof(getattr(self.struct, name)), function)
            setattr(self.struct, name, self.functions[name])
        self.address = address_of_pointer(self.struct)

    @property
    def in_use(self):
        return self.memory.statistics()["InUse"]


def test_tensor_from_a_callers_allocator(api):
    allocator = CallersAllocator(api)
    value = api.get("CreateTensorAsOrtValue", allocator.address, [3], 1, INT64)
    assert allocator.in_use == 24
    assert api.pairs(api.get("AllocatorGetStats", allocator.address)) == {}
    api.table.ReleaseValue(value)
    assert allocator.in_use == 0


def test_a_deleter_waits_for_the_last_view(api):
    deleter = CallersAllocator(api)
    data = deleter.memory.allocate(16)
    with pytest.raises(InvalidArgument, match="needs 20 bytes"):
        api.get("CreateTensorWithDataAndDeleterAsOrtValue", deleter.address, data, 16, [5], 1, FLOAT)
    value = api.get("CreateTensorWithDataAndDeleterAsOrtValue", deleter.address, data, 16, [4], 1, FLOAT)
    view = exchange.value_from_handle(value).data()[1:]
    api.table.ReleaseValue(value)
    assert deleter.in_use == 16
    del view
    assert deleter.in_use == 0


@pytest.mark.parametrize("limit", [0, 1, 2])
def test_an_allocator_that_runs_out_leaks_nothing(api, limit):
    model = affine_model()
    for key in "ab":
        model.metadata_props.add(key=key, value="text")
    metadata, allocator = api.get("SessionGetModelMetadata", api.session(model)), CallersAllocator(api, limit)
    with pytest.raises(Fail, match="returned NULL"):
        api.get("ModelMetadataGetCustomMetadataMapKeys", metadata, allocator.address, ffi.new("char***"))
    assert allocator.in_use == 0


def test_a_supplied_output_is_filled_in_place(api):
    x, y = np.arange(8, dtype=np.float32).reshape(2, 4), np.zeros((2, 4), np.float32)
    session, supplied = api.session(affine_model()), api.wrap(y)
    assert api.run(session, {"x": api.wrap(x)}, {"y": supplied}) == [supplied]
    np.testing.assert_array_equal(y, 2 * x + 1)


def test_a_models_bytes_are_not_needed_after_loading(api):
    content, env = bytearray(affine_model().SerializeToString()), api.get("CreateEnv", 2, b"")
    session = api.get("CreateSessionFromArray", env, address_of(content), len(content), 0)
    api.table.ReleaseEnv(env)
    content[:] = bytes(len(content))
    x = np.ones((1, 4), np.float32)
    (y,) = api.run(session, {"x": api.wrap(x)}, {"y": 0})
    np.testing.assert_array_equal(exchange.value_from_handle(y).data(), 3)


def test_terminate(api):
    x = np.zeros((1, 4), np.float32)
    session, options = api.session(affine_model()), api.get("CreateRunOptions")
    api.call("RunOptionsSetTerminate", options)
    with pytest.raises(Fail, match="terminate"):
        api.run(session, {"x": api.wrap(x)}, {"y": 0}, options)
    api.call("RunOptionsUnsetTerminate", options)
    assert api.run(session, {"x": api.wrap(x)}, {"y": 0}, options) != [0]


def test_external_initializers_are_copied(api):
    options, bias, x = api.get("CreateSessionOptions"), np.full(4, 7, np.float32), np.zeros((1, 4), np.float32)
    api.call("AddExternalInitializers", options, c_strings(["bias"]), [api.wrap(bias)], 1)
    session = api.session(affine_model(), options)
    bias[:] = -1
    (y,) = api.run(session, {"x": api.wrap(x)}, {"y": 0})
    np.testing.assert_array_equal(exchange.value_from_handle(y).data(), 7)


def test_a_path_that_is_not_utf8(api, tmp_path):
    path, env = bytes(tmp_path) + b"/\xff.onnx", api.get("CreateEnv", 2, b"")
    with pytest.raises(NoSuchFile, match=r"udcff\.onnx"):
        api.get("CreateSession", env, path, 0)
    with open(path, "wb") as file:
        file.write(affine_model().SerializeToString())
    assert api.get("SessionGetInputCount", api.get("CreateSession", env, path, 0)) == 1
    api.table.ReleaseEnv(env)


def test_the_first_environment_sets_the_logging_until_the_last_is_released(api, log, capfd):
    lines = []
    function = ffi.callback(
        "OrtLoggingFunction",
        lambda parameter, severity, _, log_id, __, text: lines.append(
            (parameter, severity, ffi.string(log_id), ffi.string(text))
        ),
    )
    first = api.get("CreateEnvWithCustomLogger", function, 42, 1, b"first")
    assert api.get("CreateEnv", 4, b"second") == first
    session = exchange.session_from_handle(api.session(affine_model()))
    api.table.ReleaseEnv(first)
    lines.clear()
    environment.logger.info("heard")
    api.table.ReleaseEnv(first)
    session.logger.warning("the session outlives the function")
    assert lines == [(42, 1, b"first", b"heard")]
    assert "outlives" in capfd.readouterr().err
    assert (default_logger.severity, default_logger.log_id, log) == (2, "Default", [])
    api.table.ReleaseEnv(first)
    assert "already released" in log[0]


@pytest.mark.parametrize(("number", "name", "size"), [(24, "uint2", 2), (25, "int2", 2), (26, "float8_e8m0fnu", 5)])
def test_element_types_that_files_number_differently(api, number, name, size):
    value = api.get("CreateTensorAsOrtValue", api.get("GetAllocatorWithDefaultOptions"), [5], 1, number)
    assert exchange.value_from_handle(value).dtype.name == name
    assert api.get("GetTensorElementType", api.get("GetTensorTypeAndShape", value)) == number
    assert api.get("GetTensorSizeInBytes", value) == size


def test_strings_written_through_buffers(api):
    value = api.get("CreateTensorAsOrtValue", api.get("GetAllocatorWithDefaultOptions"), [3], 1, STRING)
    api.call("FillStringTensor", value, c_strings(["", "", "shortened"]), 3)
    sizes = enumerate([3, 1, 5])
    buffers = [api.get("GetResizedStringTensorElementBuffer", value, index, size) for index, size in sizes]
    ffi.memmove(buffers[0], b"a\0\xff", 3)
    ffi.memmove(buffers[1], b"b", 1)
    api.call("FillStringTensorElement", value, "é".encode(), 1)
    content, offsets = bytearray(api.get("GetStringTensorDataLength", value)), ffi.new("size_t[3]")
    api.call("GetStringTensorContent", value, address_of(content), len(content), offsets, 3)
    assert (content, list(offsets)) == (b"a\0\xff\xc3\xa9short", [0, 3, 5])


def test_a_map_in_a_sequence_is_a_sorted_copy(api):
    keys, values = np.array([5, 3, 5]), np.array([1, 2, 3], np.float32)
    mapping = api.get("CreateValue", [api.wrap(keys, INT64), api.wrap(values)], 2, MAP)
    values[:] = 0
    allocator = api.get("GetAllocatorWithDefaultOptions")
    inner = api.get("GetValue", api.get("CreateValue", [mapping], 1, SEQUENCE), 0, allocator)
    parts = [exchange.value_from_handle(api.get("GetValue", inner, index, allocator)).data() for index in (0, 1)]
    assert [part.tolist() for part in parts] == [[3, 5], [2, 1]]
    with pytest.raises(InvalidArgument, match="must hold a Tensor, but it holds a Map"):
        api.get("GetTensorData", inner)
