import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import helper

import pyort as ort
from pyort.capi.onnxruntime_pybind11_state import ModelLoadCanceled
from pyort.memory.devices import CPU_MEMORY, READ_ONLY_ALLOCATOR
from pyort.memory.shared_weights import process_weights
from support.models import assert_same, make_model
from support.providers import READ_ONLY, REMOTE, NumpyFactory, NumpyKernel, registered

RANDOM = np.random.default_rng(0)
WEIGHT, OTHER_WEIGHT, TABLE = (RANDOM.standard_normal((128, 128), np.float32) for _ in range(3))
ROWS = np.array([3, 1, 4])
SIZE = WEIGHT.nbytes
PACKED = SIZE + 64  # Its last word, padded to a line of the cache, tells whether the weights are finite.


def model(weight=WEIGHT):
    """The table is read as it is, and the weight is packed."""
    nodes = [helper.make_node("Gather", ["table", "rows"], ["x"]), helper.make_node("MatMul", ["x", "weight"], ["y"])]
    return make_model(nodes, {"rows": ROWS}, ["y"], {"table": TABLE, "weight": weight}).SerializeToString()


def check(session, weight=WEIGHT, table=TABLE):
    assert_same(session.run(None, {"rows": ROWS}), [table[ROWS] @ weight], atol=1e-4)


def in_use(holder):
    return (holder.get_allocator() if isinstance(holder, ort.InferenceSession) else holder).statistics()["InUse"]


def configured(**entries):
    options = ort.SessionOptions()
    for key, value in entries.items():
        options.add_session_config_entry(f"session.{key}", value)
    return options


@pytest.fixture(autouse=True)
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("disabled", ["0", "1"])
def test_a_session_holds_each_weight_once_and_outside_its_arena(disabled):
    session = ort.InferenceSession(model(), configured(disable_prepacking=disabled))
    figures = session.get_allocator().statistics()
    assert (figures["MaxInUse"], figures["NumArenaExtensions"]) == (SIZE + (SIZE if int(disabled) else PACKED), 0)
    check(session)


def test_disabling_prepacking_keeps_the_weight_as_it_is():
    container = ort.PrepackedWeightsContainer()
    sessions = [
        ort.InferenceSession(model(), configured(disable_prepacking=disabled), prepacked_weights_container=container)
        for disabled in "01"
    ]
    assert in_use(container) == 2 * SIZE + PACKED
    for session in sessions:
        check(session)


def test_a_container_shares_what_models_have_in_common():
    container = ort.PrepackedWeightsContainer()

    def load(weight):
        return ort.InferenceSession(model(weight), prepacked_weights_container=container)

    with ThreadPoolExecutor(4) as pool:
        same = list(pool.map(load, [WEIGHT] * 4))
    assert (in_use(container), in_use(same[0])) == (SIZE + PACKED, 0)
    other = load(OTHER_WEIGHT)
    assert in_use(container) == SIZE + 2 * PACKED
    check(other, OTHER_WEIGHT)
    del other, same[:3]
    assert in_use(container) == SIZE + PACKED
    check(same[0])
    same.clear()
    assert in_use(container) == 0
    check(load(WEIGHT))


def test_equal_bytes_in_another_shape_or_order_are_another_weight():
    container = ort.PrepackedWeightsContainer()
    sessions = []
    for weight, transposed in [(WEIGHT, 0), (WEIGHT, 1), (WEIGHT.reshape(64, 256), 0)]:
        x = TABLE[:2, : len(weight)].copy()
        nodes = [helper.make_node("Gemm", ["x", "weight"], ["y"], transB=transposed)]
        content = make_model(nodes, {"x": x}, ["y"], {"weight": weight}).SerializeToString()
        sessions.append(ort.InferenceSession(content, prepacked_weights_container=container))
        assert_same(sessions[-1].run(None, {"x": x}), [x @ (weight.T if transposed else weight)], atol=1e-4)


def test_added_initializers_are_shared_and_packed_once():
    options, table, weight = ort.SessionOptions(), -TABLE, OTHER_WEIGHT.copy()
    options.add_initializer("table", ort.OrtValue.ortvalue_from_numpy(table))
    options.add_initializer("weight", ort.OrtValue.ortvalue_from_numpy(weight))
    before = in_use(process_weights.allocator)
    sessions = [ort.InferenceSession(model(), options) for _ in range(3)]
    assert ([in_use(session) for session in sessions], in_use(process_weights.allocator) - before) == ([0] * 3, PACKED)
    check(sessions[2], weight, table)
    weight *= 2
    check(ort.InferenceSession(model(), options), weight, table)
    assert table.flags.writeable
    del sessions
    assert in_use(process_weights.allocator) == before


def test_external_initializers_are_copied():
    options, table = ort.SessionOptions(), -TABLE
    options.add_external_initializers(["table"], [ort.OrtValue.ortvalue_from_numpy(table)])
    session = ort.InferenceSession(model(), options)
    table.fill(0)
    check(session, table=-TABLE)


def test_the_cpus_weights_come_from_a_read_only_allocator_for_its_device():
    read_only = CPU_MEMORY._replace(name="Frozen", allocator_type=READ_ONLY_ALLOCATOR)
    with registered(NumpyFactory("Npu", "", [read_only])) as names:
        session = ort.InferenceSession(model(), providers=names)
    assert (in_use(session), in_use(session._session.allocators.read_only[read_only.device])) == (0, SIZE + PACKED)
    check(session)


@pytest.mark.parametrize("memory", [[REMOTE, READ_ONLY], [REMOTE]])
@pytest.mark.parametrize("disabled", ["0", "1"])
def test_a_providers_weights_and_what_it_packs(memory, disabled):
    with registered(npu := NumpyFactory("Npu", "MatMul", memory, packs=True)) as names:
        session = ort.InferenceSession(model(), configured(disable_prepacking=disabled), names)
    figures = session._session.allocators.for_weights(REMOTE.device).statistics()
    assert (figures["InUse"], figures["NumAllocs"], in_use(session)) == (SIZE, 1 if disabled == "1" else 2, SIZE)
    check(session)
    assert (npu.seen["weight"][1].info, npu.packed) == (memory[-1], [] if disabled == "1" else ["weight"])


def test_an_initializer_on_the_device_is_used_where_it_is():
    with registered(npu := NumpyFactory("Npu", "MatMul", [REMOTE])) as names:
        options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(OTHER_WEIGHT, "npu")
        options.add_initializer("weight", value)
        check(ort.InferenceSession(model(), options, names), OTHER_WEIGHT)
    assert npu.seen["weight"][0] == value.data_ptr()


def test_a_load_can_be_cancelled_while_it_packs(monkeypatch):
    options = ort.SessionOptions()
    monkeypatch.setattr(NumpyKernel, "prepack", lambda *_: options.set_load_cancellation_flag(True))
    with registered(NumpyFactory("Npu", "Gather MatMul", [REMOTE])) as names, pytest.raises(ModelLoadCanceled):
        ort.InferenceSession(model(), options, names)
