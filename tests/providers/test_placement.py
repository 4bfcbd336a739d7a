import numpy as np
import pytest
from onnx import helper

import pyort as ort
from pyort.memory.devices import Device, MemoryInfo
from pyort.memory.values import Tensor
from support.models import assert_same, make_model
from support.providers import ALIGNED, SHARED, NumpyFactory, registered

X = np.linspace(-1, 1, 64, dtype=np.float32).reshape(4, 16)
CONSTANTS = {"w": np.eye(16, dtype=np.float32)[::-1].copy(), "b": X[0], "flat": np.array([64])}
ALIGNED_256 = MemoryInfo("Cpu256", Device(alignment=256))
PRODUCERS = {
    "one kernel": ["Relu x a"],
    "a fusion": ["MatMul x,w t", "Add t,b u", "Relu u a"],
    "a view": ["Relu x t", "Reshape t,flat a"],
    "a pattern": ["Sigmoid x t", "Mul x,t a"],
}


def aligned(op_types, info=ALIGNED):
    return NumpyFactory(info.name, op_types, [info])


def shared(op_types):
    return NumpyFactory("Shared", op_types, [SHARED], input_device=SHARED.device)


@pytest.fixture
def run(monkeypatch):
    """Runs steps of the form "Op inputs output", and gives the number of tensors that were copied for a kernel."""
    copies, copy = [], Tensor.copy
    monkeypatch.setattr(Tensor, "copy", lambda *arguments: copies.append(1) or copy(*arguments))

    def run(steps, outputs, *factories, x=X):
        nodes = [helper.make_node(op, inputs.split(","), [output]) for op, inputs, output in map(str.split, steps)]
        content = make_model(nodes, {"x": X}, outputs, CONSTANTS).SerializeToString()
        with registered(*factories) as names:
            session = ort.InferenceSession(content, providers=names)
        assert_same(session.run(None, {"x": x}), ort.InferenceSession(content).run(None, {"x": X}), atol=1e-5)
        return len(copies)

    return run


@pytest.mark.parametrize("producer", PRODUCERS)
@pytest.mark.parametrize(("reader", "info"), [(aligned, ALIGNED), (shared, SHARED)])
def test_the_cpus_kernels_write_where_the_reader_prefers(run, producer, reader, info):
    factory = reader("Neg")
    assert run([*PRODUCERS[producer], "Neg a y"], ["y"], factory) == 0
    address, allocation = factory.seen["a"]
    assert (allocation.info, allocation.offset, address % (info.device.alignment or 1)) == (info, 0, 0)


def test_a_provider_writes_where_the_next_prefers(run):
    plain, reader = NumpyFactory("Plain", "Abs"), aligned("Neg")
    assert run(["Abs x a", "Neg a y"], ["y"], plain, reader) == 0
    assert plain.made["a"] == reader.seen["a"][0] and reader.seen["a"][1].info == ALIGNED


@pytest.mark.parametrize("order", [1, -1])
def test_the_widest_alignment_wins_and_host_accessible_memory_beats_it(run, order):
    steps = ["Relu x a", *["Neg a y", "Abs a z"][::order]]
    narrow, wide = aligned("Neg", ALIGNED_256), aligned("Abs")
    assert run(steps, ["y", "z"], narrow, wide) == 0
    assert narrow.seen["a"][1].info == wide.seen["a"][1].info == ALIGNED
    host = shared("Neg")
    run(steps, ["y", "z"], host, wide)
    assert host.seen["a"][1].info == SHARED and wide.seen["a"][0] % 4096 == 0


def test_a_feed_is_copied_only_if_it_is_elsewhere(run):
    info = ort.OrtMemoryInfo("CpuAligned4K", ort.OrtAllocatorType.ORT_DEVICE_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    room = ort.OrtValue.ortvalue_from_shape_and_type([5, 16], np.float32, memory_info=info).numpy()
    for start, copies in ((0, 0), (1, 1)):
        room[start : start + 4] = X
        factory = aligned("Neg")
        assert run(["Neg x y"], ["y"], factory, x=room[start : start + 4]) == copies
        assert factory.seen["x"][0] % 4096 == 0


def test_an_alignment_needs_no_allocator_of_the_providers_own(run):
    factory = NumpyFactory("Wishful", "Neg", input_device=Device(alignment=8192))
    assert run(["Relu x a", "Neg a y"], ["y"], factory) == 0
    assert factory.seen["a"][0] % 8192 == 0


def test_what_stays_on_the_cpu_keeps_its_fast_path():
    nodes = [helper.make_node("MatMul", ["x", "w"], ["a"]), helper.make_node("Neg", ["a"], ["t"])]
    nodes.append(helper.make_node("Softmax", ["t"], ["y"]))
    with registered(shared("Neg")) as names:
        session = ort.InferenceSession(make_model(nodes, {"x": X}, ["y"], CONSTANTS).SerializeToString(), None, names)
    session._session.run({"x": X}, ["y"], timings=(timings := []))
    assert [timing.op_type for timing in timings if timing.fallback] == ["Shared"]
