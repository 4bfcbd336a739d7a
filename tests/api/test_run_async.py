import queue
import sys
import threading

import numpy as np
import pytest

import pyort
from support.models import assert_same
from support.native import affine_model, run_command

X = np.ones((1, 4), np.float32)
LIMIT = 60


@pytest.fixture
def threaded(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2  # ONNX Runtime borrows one of them
    return ort.InferenceSession(affine_model().SerializeToString(), options)


def collect(outputs, reports, error):
    reports.put((outputs, error, threading.get_ident()))


def test_the_callback_comes_from_another_thread(threaded):
    reports = queue.Queue()
    threaded.run_async(None, {"x": X}, collect, reports)
    outputs, error, thread = reports.get(timeout=LIMIT)
    assert_same(outputs, [3 * X])
    assert error == ""
    assert thread != threading.get_ident()


def test_errors(threaded):
    reports = queue.Queue()
    with pytest.raises(ValueError, match="Required inputs"):
        threaded.run_async(None, {}, collect, reports)
    with pytest.raises(TypeError):
        threaded.run_async(None, {"x": X}, "no function", reports)
    threaded.run_async(["absent"], {"x": X}, collect, reports)
    outputs, error, _ = reports.get(timeout=LIMIT)
    assert outputs == []
    assert "Invalid output name: absent" in error


def test_each_of_many_runs_is_reported_once_though_the_session_is_dropped():
    session, reports, feeds = pyort.InferenceSession(affine_model().SerializeToString()), queue.Queue(), {}
    for number in range(100):
        feeds["x"] = number * X
        session.run_async(None, feeds, lambda outputs, number, _: reports.put((number, outputs[0][0, 0])), number)
    del session
    assert sorted(reports.get(timeout=LIMIT) for _ in range(100)) == [(n, 2 * n + 1) for n in range(100)]


def test_terminate_reaches_a_run_that_is_waiting(session):
    from pyort.runtime.background import MAX_WORKERS

    gate, reports, options = threading.Event(), queue.Queue(), pyort.RunOptions()
    for _ in range(MAX_WORKERS):
        session.run_async(None, {"x": X}, lambda *_: gate.wait(LIMIT), None)
    session.run_async(None, {"x": X}, collect, reports, options)
    options.terminate = True
    gate.set()
    assert "terminate" in reports.get(timeout=LIMIT)[1]


def test_a_callback_may_fail_or_wait_for_another_run(session, monkeypatch):
    raised, inner, outer = queue.Queue(), queue.Queue(), queue.Queue()
    monkeypatch.setattr(sys, "excepthook", lambda kind, *_: raised.put(kind))
    session.run_async(None, {"x": X}, lambda *_: 1 / 0, None)
    assert raised.get(timeout=LIMIT) is ZeroDivisionError

    def go_on(outputs, *_):
        session.run_async(None, {"x": outputs[0]}, collect, inner)
        outer.put(inner.get(timeout=LIMIT)[0])

    session.run_async(None, {"x": X}, go_on, None)
    assert_same(outer.get(timeout=LIMIT), [7 * X])


@pytest.fixture
def play(tmp_path):
    (tmp_path / "m.onnx").write_bytes(affine_model().SerializeToString())
    start = """
import os, sys, threading, time, pyort
session = pyort.InferenceSession(sys.argv[1])
def start(callback): session.run_async(None, {"x": [[1, 1, 1, 1]]}, callback, None)
def say(text): os.write(1, f"{text} ".encode())
"""

    def play(script):
        result = run_command(sys.executable, "-W", "ignore", "-c", start + script, tmp_path / "m.onnx")
        assert result.stderr == ""
        return result.stdout.split()

    return play


def test_exit_waits_for_the_runs_and_ends_a_chain_of_them(play):
    script = """
def again(*_):
    try:
        start(again)
    except RuntimeError as error:
        say("exiting" in str(error))
start(again)
for _ in range(20):
    start(lambda outputs, *_: (time.sleep(0.01), say(outputs[0][0, 0])))
"""
    assert sorted(play(script)) == ["3.0"] * 20 + ["True"]


def test_exit_gives_up_on_a_callback_that_never_returns(play):
    script = """
from pyort.runtime import background
background._PATIENCE_SECONDS = 0.05
start(lambda *_: (say("called"), threading.Event().wait()))
"""
    assert play(script) == ["called"]


def test_a_child_has_its_own_runs_and_none_of_the_parents(play):
    script = """
gate = threading.Event()
for _ in range(50):
    start(lambda *_: (gate.wait(), say("parent")))
if os.fork() == 0:
    gate = threading.Event()
    gate.set()
    start(lambda outputs, *_: say(outputs[0][0, 0]))
else:
    say(os.wait()[1])
    gate.set()
"""
    assert play(script) == ["3.0", "0"] + ["parent"] * 50
