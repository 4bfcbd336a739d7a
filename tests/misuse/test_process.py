"""Long runs can be stopped, and pyort leaves its process alone."""

import os
import signal
import sys
import threading
import time

import numpy as np
import pytest
from onnx import helper

import pyort
from pyort.capi.onnxruntime_pybind11_state import Fail
from support.models import make_model, tensor_info
from support.native import affine_model, run_command

SMALL, LARGE = ({"x": np.eye(size, dtype=np.float32)} for size in (4, 2048))


@pytest.fixture(scope="module")
def chain():
    """One plan that takes minutes on LARGE: a test that failed to stop it would be ended by the alarm."""
    nodes = [helper.make_node("MatMul", [f"v{at}" if at else "x", "x"], [f"v{at + 1}"]) for at in range(2000)]
    model = make_model(nodes, [tensor_info("x", np.float32, ["n", "n"])], ["v2000"])
    return pyort.InferenceSession(model.SerializeToString())


@pytest.fixture(autouse=True)
def alarm():
    signal.alarm(60)
    yield
    signal.alarm(0)


def test_terminate_stops_a_long_run(chain):
    options = pyort.RunOptions()
    chain.run(None, {"x": np.eye(64, dtype=np.float32)})
    threading.Timer(1, setattr, [options, "terminate", True]).start()
    with pytest.raises(Fail, match="terminate"):
        chain.run(None, LARGE, options)
    np.testing.assert_array_equal(chain.run(None, SMALL)[0], SMALL["x"])


def test_ctrl_c_interrupts_a_long_run(chain):
    threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        chain.run(None, LARGE)
    signal.signal(signal.SIGINT, before)
    np.testing.assert_array_equal(chain.run(None, SMALL)[0], SMALL["x"])


def test_a_run_that_pauses_for_signals_goes_on_where_it_was():
    nodes = [helper.make_node("MatMul", [f"v{at}" if at else "x", "x"], [f"v{at + 1}"]) for at in range(12)]
    shift = np.roll(LARGE["x"], 1, axis=1)
    session = pyort.InferenceSession(make_model(nodes, {"x": shift}, ["v12"]).SerializeToString())
    np.testing.assert_array_equal(session.run(None, {"x": shift})[0], np.roll(LARGE["x"], 13, axis=1))


def test_idle_threads_sleep_and_are_not_pinned(chain):
    chain.run(None, {"x": np.eye(128, dtype=np.float32)})
    time.sleep(0.5)
    tasks = [f"/proc/self/task/{task}" for task in os.listdir("/proc/self/task")]
    statuses = [dict(line.split(":\t", 1) for line in read(f"{task}/status").splitlines()) for task in tasks]
    own = [status for status in statuses if status["Name"] == "pyort"]
    assert own or len(os.sched_getaffinity(0)) == 1
    assert all(status["State"].startswith("S") for status in own)
    assert len({status["Cpus_allowed"] for status in statuses}) == 1


def read(path):
    with open(path) as file:
        return file.read()


def test_no_connection_and_no_file(tmp_path):
    (tmp_path / "model.onnx").write_bytes(affine_model().SerializeToString())
    script = """if True:
        import os, sys
        def note(event, arguments):
            if event.startswith(("socket.", "subprocess.", "os.mkdir")) or event == "open" and arguments[2] & 3:
                print(event, arguments)
        sys.addaudithook(note)
        import numpy, pyort
        pyort.InferenceSession("model.onnx").run(None, {"x": numpy.ones((1, 4), "f")})
        open(os.devnull, "w")
    """
    (line,) = run_command(sys.executable, "-B", "-c", script, cwd=tmp_path).stdout.splitlines()
    assert os.devnull in line
