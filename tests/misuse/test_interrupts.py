"""A signal at any bytecode arrives, and leaves the session, its memory and its locks as good as before."""

import gc
import signal
import sys
import threading
from _thread import interrupt_main
from itertools import count

import numpy as np
import pytest
from onnx import helper

import pyort
from pyort.base.errors import Fail
from pyort.base.fork import fork_barrier
from pyort.memory.allocators import CpuAllocator
from pyort.memory.arena import Arena
from pyort.memory.element_types import FLOAT32, UINT8
from pyort.plan.lower import tracing
from pyort.plan.replay.python_step import PythonStep
from pyort.providers.steps import current_run
from pyort.runtime.options import NATIVE_KERNELS_KEY, SessionOptions
from pyort.runtime.run_options import RunOptions
from pyort.runtime.session import Session
from support.models import make_model, node_model, open_session, run_all, tensor_info
from support.providers import REMOTE, NumpyFactory, registered

MB = 1 << 20


@pytest.fixture(autouse=True)
def rules_are_checked():
    """Not here, where the check would be most of what is interrupted."""


def time_out(*_):
    raise TimeoutError


@pytest.fixture(
    params=[(signal.default_int_handler, KeyboardInterrupt), (time_out, TimeoutError)], ids=["ctrl_c", "alarm"]
)
def raised(request):
    """The type of what SIGUSR1's handler raises. Nothing may wait for the cycle collector."""
    handler, kind = request.param
    before = signal.signal(signal.SIGUSR1, handler)
    gc.disable()
    yield kind
    gc.enable()
    signal.signal(signal.SIGUSR1, before)


def interrupted(work, bytecode, raised):
    """Makes the signal pending at that bytecode of `work`. False if it has fewer."""
    left, signalling = bytecode, map(interrupt_main, [signal.SIGUSR1])

    def trace(frame, event, _):
        nonlocal left
        frame.f_trace_opcodes = True
        left -= event == "opcode"
        if left >= 0:
            return trace
        sys.settrace(None)
        _ = [*signalling]  # after a call, Python would run the handler here, and not in the code under test
        return None

    try:
        sys.settrace(trace)
        work()
        sys.settrace(None)
    except raised:
        return True
    finally:
        sys.settrace(None)
    assert left >= 0, f"the signal at bytecode {bytecode} was lost"
    return False


def is_free(lock):
    taken = []
    thread = threading.Thread(target=lambda: taken.append(lock.acquire(timeout=5) and not lock.release()))
    thread.start()
    thread.join()
    return taken == [True]


def assert_sound(arena):
    """Nothing is in use, what it hands out doesn't overlap, and it can give everything back."""
    assert arena.statistics()["InUse"] == 0
    arrays = [arena.empty((size,), UINT8) for size in (100, 70_000, 300, 80_000)]
    for mark, array in enumerate(arrays):
        array.fill(mark)
    assert all((array == mark).all() for mark, array in enumerate(arrays))
    del arrays, array
    arena.shrink()
    assert arena.statistics()["TotalAllocated"] == 0


def test_an_arena_survives(raised):
    def work():
        kept = [arena.empty((size,), UINT8) for size in (70_000, 100, 3 * MB)]
        del kept[0]
        kept.clear()
        arena.shrink()

    for bytecode in count(0, 3):
        backing = CpuAllocator()
        arena = Arena(backing)
        if not interrupted(work, bytecode, raised):
            break
        assert_sound(arena)
        assert backing.statistics()["InUse"] == 0
    assert bytecode > 1000
    assert is_free(fork_barrier)


def test_the_end_of_a_session_and_of_its_results_gives_everything_back(raised):
    model = make_model([helper.make_node("Relu", ["x"], ["y"])], [tensor_info("x", np.float32, ["n"])], ["y"])
    for bytecode in count(0, 7):
        owners = [open_session(model, threads=2)]
        owners += run_all(owners[0], {"x": np.ones(100_000, np.float32)})
        backing = owners[0].allocator.regions._backing
        was_interrupted = interrupted(lambda owners=owners: [owners.pop(0) is None, owners.clear()], bytecode, raised)
        owners.clear()
        assert backing.statistics()["InUse"] == 0
        if not was_interrupted:
            break
    assert bytecode > 200


def mixed_session(*, arena=True):
    """Two plans with a workspace, and a node between them that numpy computes."""
    nodes = [
        helper.make_node("Relu", ["x"], ["a"]),
        helper.make_node("Softmax", ["a"], ["b"]),
        helper.make_node("LogCumSumExp", ["b"], ["c"]),
        helper.make_node("Unique", ["x"], ["u"]),
        helper.make_node("Neg", ["c"], ["y"]),
    ]
    model = make_model(nodes, [tensor_info("x", np.float32, ["n"])], ["y", "u"], opset=29)
    options = SessionOptions()
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, arena
    return Session(model.SerializeToString(), options)


@pytest.mark.parametrize(
    ("is_warm", "arena", "stride"),
    [(True, True, 11), (True, False, 11), pytest.param(False, True, 499, marks=pytest.mark.slow)],
)
def test_a_session_survives(raised, is_warm, arena, stride):
    feeds, settings = {"x": np.linspace(-1, 1, 20_000, dtype=np.float32)}, np.geterr()
    session = mixed_session(arena=arena)
    expected = [y.copy() for y in run_all(session, feeds)]
    for bytecode in count(0, stride):
        session = session if is_warm else mixed_session()
        if not interrupted(lambda session=session: run_all(session, feeds), bytecode, raised):
            break
        assert np.geterr() == settings
        assert is_warm or is_free(session.program._lock)
        np.testing.assert_array_equal(run_all(session, feeds)[0], expected[0])
        session.program.frames.drop_idle()
        assert session.allocator.statistics()["RequestedInUse"] == 0
    assert bytecode > 50 * stride


def test_a_session_with_a_provider_survives(raised):
    feeds = {"x": np.linspace(-1, 1, 20_000, dtype=np.float32)}
    nodes = [helper.make_node("Relu", ["x"], ["a"]), helper.make_node("Neg", ["a"], ["y"])]
    with registered(NumpyFactory("Remote", "Relu", [REMOTE])) as names:
        session = pyort.InferenceSession(make_model(nodes, feeds, ["y"]).SerializeToString(), providers=names)
        session.run(None, feeds)
        for bytecode in count(0, 13):
            if not interrupted(lambda: session.run(None, feeds), bytecode, raised):
                break
            assert current_run.get(None) is None
        np.testing.assert_array_equal(session.run(None, feeds)[0], -np.maximum(feeds["x"], 0))
        session._session.program.frames.drop_idle()
        gc.collect()  # an ExitStack whose callback raises ties the traceback into a cycle
        assert session.get_allocator().statistics()["InUse"] == 0
    assert bytecode > 1000


def test_the_end_of_a_borrowed_tensor_loses_no_signal(raised):
    array = np.ones(3, np.float32)
    references = sys.getrefcount(array)
    for bytecode in count():
        values = [pyort.OrtValue.from_dlpack(array.__dlpack__())]
        if not interrupted(lambda values=values: values.clear(), bytecode, raised):
            break
    assert bytecode > 10
    assert sys.getrefcount(array) == references


def test_a_handler_that_replaces_itself_is_still_told_from_a_fault(monkeypatch):
    def once(number, frame):
        signal.signal(number, before)
        raise ValueError("the time is up")

    before = signal.signal(signal.SIGUSR1, once)
    monkeypatch.setattr(tracing, "infer", lambda *_: signal.raise_signal(signal.SIGUSR1))
    with pytest.raises(ValueError, match="the time is up"):
        run_all(mixed_session(), {"x": np.ones(3, np.float32)})


@pytest.mark.parametrize(("widths", "most_allocations"), [([4], 200), (range(300, 2000, 37), 600)])
def test_results_that_are_collected_share_blocks_and_never_overlap(widths, most_allocations):
    arena = Arena(CpuAllocator())
    kept = [arena.result((1, widths[at % len(widths)]), FLOAT32) for at in range(5000)]
    for mark, array in enumerate(kept):
        array.fill(mark)
    assert all((array == mark).all() and array.ctypes.data % 64 == 0 for mark, array in enumerate(kept))
    assert arena.statistics()["NumAllocs"] < most_allocations
    del kept, array
    assert_sound(arena)


def calls_until_terminated(monkeypatch, owner, name, session, feeds):
    """How often a function is called in a run whose flag is raised by the first call."""
    options, calls, function = RunOptions(), [], getattr(owner, name)

    def raising_the_flag(*arguments, **keywords):
        options.cancellation.raised = True
        calls.append(name)
        return function(*arguments, **keywords)

    monkeypatch.setattr(owner, name, raising_the_flag)
    with pytest.raises(Fail, match="terminate flag"):
        session.run(feeds, [session.outputs[0].name], options)
    monkeypatch.undo()
    run_all(session, feeds)
    return len(calls)


@pytest.mark.parametrize(("owner", "name", "native"), [(tracing, "infer", "1"), (PythonStep, "run", "0")])
def test_terminate_stops_planning_and_numpy_at_the_next_node(monkeypatch, owner, name, native):
    nodes = [helper.make_node("Softmax", [f"v{at}"], [f"v{at + 1}"]) for at in range(20)]
    feeds = {"v0": np.ones(3, np.float32)}
    session = open_session(make_model(nodes, feeds, ["v20"]), config={NATIVE_KERNELS_KEY: native})
    assert calls_until_terminated(monkeypatch, owner, name, session, feeds) == 1


def test_terminate_stops_a_definition_between_its_steps(monkeypatch):
    model, feeds = node_model("LSTM", [np.ones((50, 1, 2)), np.ones((1, 8, 2)), np.ones((1, 8, 2))], hidden_size=2)
    session = open_session(model, config={NATIVE_KERNELS_KEY: "0"})
    assert calls_until_terminated(monkeypatch, PythonStep, "_compute", session, feeds) == 1
