"""Streams and device memory through the C API. They need a provider, so a C program alone can't test them."""

import numpy as np
import pytest

from pyort.abi import exchange
from pyort.abi.library import ffi
from pyort.base.addresses import address_of
from pyort.base.errors import InvalidArgument
from pyort.memory.values import Tensor
from pyort.runtime.adapter_format import build_image
from support.native import affine_model
from support.scrambled_device import ScrambledDevice

X = np.arange(4, dtype=np.float32).reshape(1, 4)


@pytest.fixture
def device():
    with ScrambledDevice().registered() as device:
        yield device


@pytest.fixture
def env(api):
    env = api.get("CreateEnv", 2, b"test")
    yield env
    api.table.ReleaseEnv(env)


def ep_device(api, env, name):
    array = ffi.new("uintptr_t**")
    count = api.get("GetEpDevices", env, array)
    return next(
        handle for handle in array[0][0:count] if ffi.string(api.table.EpDevice_EpName(handle)).decode() == name
    )


@pytest.fixture
def stream(api, env, device):
    options = ffi.new("uintptr_t*")
    api.table.CreateKeyValuePairs(options)
    api.table.AddKeyValuePair(options[0], b"priority", b"1")
    return api.get("CreateSyncStreamForEpDevice", ep_device(api, env, device.name), options[0])


def test_copies_are_queued_on_the_stream(api, env, device, stream):
    there, back, (queue,) = exchange.handle_of(device.tensor(0 * X)), np.zeros_like(X), device.streams
    assert (api.table.SyncStream_GetHandle(stream), queue.options) == (queue.handle, {"priority": "1"})
    api.call("CopyTensors", env, [api.wrap(X), there], [there, api.wrap(back)], stream, 2)
    assert not back.any()
    queue.synchronize()
    np.testing.assert_array_equal(back, X)


def test_a_run_uses_the_stream_of_its_options_and_waits_for_it(api, device, stream):
    options, y = api.get("CreateRunOptions"), device.tensor(0 * X)
    api.table.RunOptionsSetSyncStream(options, stream)
    api.table.ReleaseSyncStream(stream)
    feeds = {"x": exchange.handle_of(device.tensor(X))}
    api.run(api.session(affine_model()), feeds, {"y": exchange.handle_of(y)}, options)
    assert (device.streams[0].copies, device.streams[0].queue) == (2, [])
    assert y.storage.tobytes() == device.tensor(2 * X + 1).storage.tobytes()


def test_the_cpu_has_no_streams(api, env):
    with pytest.raises(InvalidArgument, match="no streams"):
        api.get("CreateSyncStreamForEpDevice", ep_device(api, env, "CPUExecutionProvider"), 0)


def test_an_adapter_goes_to_the_device_of_its_allocator(api, env, device):
    image = bytes(build_image(0, 0, {"x": Tensor.from_array(X)}))
    allocator = api.get("GetSharedAllocator", env, api.table.EpDevice_MemoryInfo(ep_device(api, env, device.name), 0))
    adapter, options = (
        api.get("CreateLoraAdapterFromArray", address_of(image), len(image), allocator),
        api.get("CreateRunOptions"),
    )
    api.call("RunOptionsAddActiveLoraAdapter", options, adapter)
    api.table.ReleaseLoraAdapter(adapter)
    assert device.allocator.statistics()["InUse"] == X.nbytes
    (y,) = api.run(api.session(affine_model()), {}, {"y": 0}, options)
    np.testing.assert_array_equal(exchange.value_from_handle(y).data(), 2 * X + 1)
    api.table.ReleaseRunOptions(options)
    assert device.allocator.statistics()["InUse"] == 0
