"""`pyort exec --shadow`."""

import os
import pickle
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from pyort.cli.execution import samples
from pyort.runtime import shadowing
from pyort.runtime.session import Session
from support.models import node_model
from support.native import compile_c, onnxruntime_library

SHADOW = [sys.executable, "-m", "pyort", "exec", "--shadow"]
CLIENT = """if True:
    import os, numpy, onnxruntime
    session = onnxruntime.InferenceSession("affine.onnx")
    os.remove("affine.onnx")
    if not os.fork():
        x = numpy.empty((1, 4), "f")
        for step in range(50):
            x[:] = step
            assert (session.run(None, {"x": x})[0] == 2 * step + 1).all()
        os._exit(0)
    print(os.wait()[1], os.listdir(os.path.dirname(os.environ["PYORT_EXEC_REPORT"])).count("shadow"), flush=True)
    os._exit(7)"""


def test_the_runs_of_a_forked_worker_are_checked_and_the_program_notices_nothing():
    result = subprocess.run(
        [*SHADOW, "--shadow-runs=3", "--", sys.executable, "-c", CLIENT], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout, os.listdir()) == (7, "0 1\n", [])
    assert re.fullmatch(
        r"pyort: shadow: .*/affine.onnx\n.* in 3 sampled runs, the outputs of pyort and ONNX Runtime agree\n"
        r".* y: largest error 0 \(agree\)\n.* a run takes .* against .*\n",
        result.stderr,
    )


@pytest.mark.slow
def test_a_service_with_a_wrong_model_and_one_that_the_peer_lacks():
    weight = np.random.default_rng(0).standard_normal((64, 64), np.float32)
    product, _ = node_model("MatMul", [weight, weight])
    product.graph.initializer.append(onnx.numpy_helper.from_array(weight, product.graph.input.pop().name))
    onnx.save(product, "product.onnx")
    onnx.save(node_model("Transpose", [np.zeros(1, np.complex64)])[0], "complex.onnx")
    service = """if True:
        import numpy, onnxruntime, signal
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("pyort.bfloat16", "always")
        session = onnxruntime.InferenceSession(open("product.onnx", "rb").read(), options)
        binding = session.io_binding()
        binding.bind_output("y0")
        for fill in (0, 0.3, 0):
            binding.bind_cpu_input("x0", numpy.full((64, 64), fill, "f"))
            session.run_with_iobinding(binding)
        onnxruntime.InferenceSession("complex.onnx").run(None, {"x0": numpy.zeros(1, "F")})
        print(flush=True)
        signal.pause()"""
    command = [*SHADOW, "--shadow-save", ".", "--", sys.executable, "-c", service]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.terminate()
        report = process.stderr.read()
    assert process.returncode == -signal.SIGTERM
    assert re.search(r"loaded from memory\n.* 3 sampled runs.* DIFFER\n", report)
    assert re.search(r"complex.onnx\n.*not compared: ONNX Runtime can't load", report)
    assert (np.load("1-model.npz")["x0"] == np.float32(0.3)).all()


@pytest.mark.slow
def test_a_c_program_is_shadowed_on_its_own_library():
    page = (Path(__file__).parents[2] / "docs/c-api.md").read_text()
    Path("app.c").write_text(re.search(r"```c\n(.*?)```", page, re.DOTALL)[1])
    compile_c("app.c", "app", onnxruntime_library())
    command = [*SHADOW, "--against", onnxruntime_library(), "--", "./app", "affine.onnx"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "3\n")
    assert "in 1 sampled run, the outputs of pyort and ONNX Runtime agree" in result.stderr


@pytest.fixture
def collector(tmp_path_factory, monkeypatch):
    collector = samples.Collector(str(tmp_path_factory.mktemp("s")), 8)
    monkeypatch.setenv("PYORT_EXEC_SHADOW", collector.setting)
    collector.start()
    return collector


def test_the_sample_is_bounded_and_spread_over_the_programs_life(collector, monkeypatch):
    monkeypatch.setattr(samples, "MAX_SAMPLE_BYTES", 20_000)
    monkeypatch.setattr(shadowing, "MAX_RUN_BYTES", 10_000)
    session = Session("affine.onnx")
    session.run({"x": np.zeros((1000, 4), np.float32)}, ["y"])
    for step in range(2000):
        session.run({"x": np.full((100, 4), step, np.float32)}, ["y"])
    collector.finish()
    (model,) = collector.models.values()
    assert 0 < sum(map(len, model.runs)) <= 20_000
    assert (
        min(pickle.loads(run)["x"].max() for run in model.runs)
        < max(pickle.loads(run)["x"].max() for run in model.runs)
        > 50
    )
    assert len(model.skipped_because) == 1
    assert session.run({"x": np.ones((1, 4), np.float32)}, ["y"])[0].tolist() == [[3] * 4]


def test_a_sender_that_dies_midway_stops_nothing(collector):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(collector.setting.partition(":")[2])
        connection.sendall(pickle.dumps({"key": "k"})[:-3])
    Session("affine.onnx")
    collector.finish()
    assert [model.content for model in collector.models.values()] == [Path("affine.onnx").read_bytes()]


def test_mistakes_are_found_before_the_program_starts(pyort):
    pyort("exec", "--shadow-runs=0", "--", "touch", "ran").assert_refused("--shadow-runs", 2)
    pyort("exec", "--shadow-save=absent", "--", "touch", "ran").assert_refused("'absent'", 2)
    pyort("exec", "--against=absent", "--", "touch", "ran").assert_refused("'absent' is not a file")
    pyort("exec", "--against=affine.onnx", "--", "touch", "ran").assert_refused("is not a library")
    assert os.listdir() == ["affine.onnx"]


def test_a_temporary_folder_with_a_long_path(folder):
    (long := folder / ("x" * 100)).mkdir()
    result = subprocess.run([*SHADOW, "--", "true"], env=os.environ | {"TMPDIR": long}, capture_output=True, text=True)
    assert (result.returncode, "the program loaded no model" in result.stderr) == (0, True)
