import ctypes
import gc

import numpy as np
import pytest

import pyort as ort
from pyort.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from pyort.memory.allocator_tables import SharedAllocators
from pyort.memory.regions import IDLE_RUNS
from pyort.memory.values import Tensor
from pyort.runtime.environment import environment
from support.native import affine_model
from support.providers import REMOTE, SHARED, NumpyFactory, registered

ARENA, DEVICE = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, ort.OrtAllocatorType.ORT_DEVICE_ALLOCATOR
MODEL = affine_model().SerializeToString()
MB = 1 << 20


@pytest.fixture(autouse=True)
def no_shared_allocators(monkeypatch):
    monkeypatch.setattr(environment, "allocators", SharedAllocators())


def info(name="Cpu", kind=DEVICE):
    return ort.OrtMemoryInfo(name, kind, 0, ort.OrtMemType.CPU_OUTPUT if "Pinned" in name else ort.OrtMemType.DEFAULT)


def sharing_session(**settings):
    options = ort.SessionOptions()
    options.add_session_config_entry("session.use_env_allocators", "1")
    for name, value in settings.items():
        setattr(options, name, value)
    return ort.InferenceSession(MODEL, options)


def run(session, rows=1, **config):
    options = ort.RunOptions()
    for key, value in config.items():
        options.add_run_config_entry(key, value)
    (y,) = session.run(None, {"x": np.ones((rows, 4), np.float32)}, options)
    assert (y == 3).all()
    return y


def test_every_part_of_a_device_is_kept_and_compared():
    parts = ["Mine", ort.OrtMemoryInfoDeviceType.NPU, 0x1234, 2, ort.OrtDeviceMemoryType.HOST_ACCESSIBLE, 4096, ARENA]
    made = ort.OrtMemoryInfo.create_v2(*parts)
    names = ["name", "device_type", "device_vendor_id", "device_id", "device_mem_type", "alignment", "allocator_type"]
    assert [getattr(made, name) for name in names] == parts
    assert made.mem_type == ort.OrtMemType.CPU
    assert made == ort.OrtMemoryInfo.create_v2(*parts)
    for place, other in enumerate(["Yours", 1, 1, 1, 0, 64, DEVICE]):
        assert made != ort.OrtMemoryInfo.create_v2(*parts[:place], other, *parts[place + 1 :])
    with pytest.raises(TypeError, match="unsigned"):
        ort.OrtMemoryInfo.create_v2(*parts[:5], -1, ARENA)


def test_legacy_names_imply_their_devices():
    pinned = info("CudaPinned")
    assert (pinned.device_mem_type, pinned.device_vendor_id) == (ort.OrtDeviceMemoryType.HOST_ACCESSIBLE, 0x10DE)
    assert info("CpuAligned4K").alignment == 4096
    device = ort.OrtDevice.make("cuda", 1)
    assert (device.device_id(), device.device_vendor_id(), device.device_mem_type()) == (1, 0x10DE, 0)
    with pytest.raises(RuntimeError, match="unknown"):
        info("Tape")


def test_an_address_with_the_top_bit_set_is_unsigned():
    address = (1 << 63) + 4096
    ort.register_allocator(info("Cuda"), lambda size: address, lambda _: None)
    tensor = Tensor.allocate(environment.allocators.all()[0], (2,), np.dtype(np.float32))
    assert ort.OrtValue(tensor).data_ptr() == address


@pytest.mark.parametrize("kind", [DEVICE, ARENA])
def test_cpu_and_pinned_allocators_stay_distinct(kind):
    infos = [info("Cpu", kind), info("CudaPinned", kind)]
    for each in infos:
        ort.create_and_register_allocator_v2("CPUExecutionProvider", each, {}, None)
    session = sharing_session()
    cpu, pinned = allocators = [session.get_allocator(each) for each in infos]
    assert [allocator.memory_info for allocator in allocators] == infos
    before = cpu.statistics()
    value = ort.OrtValue.ortvalue_from_shape_and_type([64], np.float32, memory_info=infos[1])
    assert (pinned.statistics()["InUse"], cpu.statistics()) == (256, before)
    assert pinned.statistics()["NumArenaExtensions"] == (kind == ARENA)
    assert ort.find_allocation(value.data_ptr() + 5) == (infos[1], value.data_ptr(), 256, 5)


def test_only_sessions_that_ask_share_the_environments_arena():
    ort.create_and_register_allocator(info(kind=ARENA), ort.OrtArenaCfg(8 * MB, 1, -1, -1))
    first, second = sharing_session(), sharing_session(enable_cpu_mem_arena=False)
    before = ort.get_allocator_statistics(second)
    y = run(first, 1000)
    assert ort.get_allocator_statistics(second)["RequestedInUse"] >= before["RequestedInUse"] + y.nbytes
    assert (before["Limit"], ort.get_allocator_statistics(ort.InferenceSession(MODEL))["Limit"]) == (8 * MB, -1)
    with pytest.raises(Fail, match="max_mem"):
        run(first, MB)
    ort.unregister_allocator(info())
    run(first)
    assert ort.get_allocator_statistics(sharing_session())["Limit"] == -1


def test_an_arena_config_has_attributes_and_refuses_nonsense():
    config = ort.OrtArenaCfg({"arena_extend_strategy": 1})
    assert (config.max_mem, config.arena_extend_strategy, config.initial_chunk_size_bytes) == (0, 1, -1)
    config.max_mem = MB
    ort.create_and_register_allocator(info(kind=ARENA), config)
    assert sharing_session().get_allocator().statistics()["Limit"] == MB
    with pytest.raises(RuntimeError, match="colour"):
        ort.OrtArenaCfg({"colour": 1})
    with pytest.raises(TypeError):
        ort.OrtArenaCfg(1, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("CPUExecutionProvider", info("Cuda"), {}), "CPU can reach"),
        (("CUDAExecutionProvider", info("Cpu"), {}), "NVIDIA"),
        (("DmlExecutionProvider", info("DML"), {}), "DmlExecutionProvider"),
        (("CPUExecutionProvider", info(), {"key": ""}), "1 to 1024"),
        (("CPUExecutionProvider", info(), {"k" * 1025: "v"}), "1 to 1024"),
    ],
)
def test_what_cannot_be_registered(arguments, message):
    with pytest.raises(RuntimeError, match=message):
        ort.create_and_register_allocator_v2(*arguments, None)
    assert environment.allocators.all() == []


@pytest.mark.parametrize("misalignment", [0, 8])
def test_a_callers_allocator_serves_sessions_and_gets_everything_back(misalignment):
    blocks = {}

    def alloc(size):
        buffer = ctypes.create_string_buffer(size + 128)
        address = ctypes.addressof(buffer) + -ctypes.addressof(buffer) % 64 + misalignment
        blocks[address] = buffer
        return address

    with pytest.raises(RuntimeError, match="OrtDeviceAllocator"):
        ort.register_allocator(info(kind=ARENA), alloc, blocks.pop)
    ort.register_allocator(info(), alloc, blocks.pop)
    gc.disable()
    try:
        y = run(sharing_session())
        assert (len(blocks), y.ctypes.data % 64) == (1, 0)
        assert ort.get_shared_allocator(info()).statistics()["InUse"] == y.nbytes
        del y
        assert not blocks
    finally:
        gc.enable()


def test_an_allocator_without_memory_fails_the_run_cleanly():
    blocks, room = {}, [True]

    def alloc(size):
        buffer = ctypes.create_string_buffer(size)
        blocks[ctypes.addressof(buffer)] = buffer
        return ctypes.addressof(buffer) if room else None

    ort.register_allocator(info(), alloc, blocks.pop)
    session = sharing_session()
    room.clear()
    with pytest.raises(Fail, match="out of memory"):
        run(session)
    room.append(True)
    run(session)


def test_a_run_shrinks_the_arena_on_request():
    session = ort.InferenceSession(MODEL)
    run(session, MB // 4)
    assert ort.get_allocator_statistics(session)["TotalAllocated"] >= 4 * MB
    run(session, **{"memory.enable_memory_arena_shrinkage": "cpu:0"})
    assert ort.get_allocator_statistics(session)["TotalAllocated"] < 3 * MB
    for devices in ("gpu:0", "cpu:1", "tape", "cpu:x"):
        with pytest.raises(InvalidArgument, match=devices):
            run(session, **{"memory.enable_memory_arena_shrinkage": devices})


@pytest.mark.parametrize("huge_comes_first", [True, False])
def test_one_huge_input_is_not_held(huge_comes_first):
    session = ort.InferenceSession(MODEL)
    kept = None if huge_comes_first else run(session)
    run(session, MB)
    for _ in range(4 * IDLE_RUNS):
        kept = run(session)
    assert ort.get_allocator_statistics(session)["TotalAllocated"] < 2 * MB + kept.nbytes


def test_warm_runs_take_nothing_from_the_system():
    session = ort.InferenceSession(MODEL)
    for rows in (1, 1, MB // 4, MB // 4):
        run(session, rows)
    before = ort.get_allocator_statistics(session)
    for rows in (1, MB // 4) * 10:
        run(session, rows)
    after = ort.get_allocator_statistics(session)
    assert [after[key] - before[key] for key in ("NumArenaExtensions", "NumReserves")] == [0, 0]


def test_a_providers_shared_allocators():
    default, host = ort.OrtDeviceMemoryType.DEFAULT, ort.OrtDeviceMemoryType.HOST_ACCESSIBLE
    with registered(NumpyFactory("Npu", "", [REMOTE, SHARED])):
        cpu, device = ort.get_ep_devices()
        assert (cpu.ep_name, cpu.memory_info(default), device.device.type) == ("CPUExecutionProvider", None, 2)
        assert ort.get_shared_allocator(device.memory_info(host)).memory_info.name == "Shared"
        x = np.arange(4, dtype=np.float32)
        np.testing.assert_array_equal(ort.OrtValue.ortvalue_from_numpy(x, "npu").numpy(), x)
        assert not ort.OrtValue.ortvalue_from_shape_and_type([4], np.int8, "npu").numpy().any()

        arena = ort.create_shared_allocator(device, default, ARENA, {"arena.max_mem": str(MB)})
        block = ort.get_shared_allocator(device.memory_info(default)).alloc(10)
        assert (arena.statistics()["InUse"], arena.statistics()["Limit"]) == (256, MB)
        arena.free(block)
        ort.release_shared_allocator(device, default)
        assert ort.get_shared_allocator(device.memory_info(default)) is None
        with pytest.raises(RuntimeError, match="Invalid memory type"):
            ort.create_shared_allocator(cpu, default)
    assert ort.get_shared_allocator(device.memory_info(host)) is None
