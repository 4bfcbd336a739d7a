"""The example of docs/serving.md, under gunicorn, on a loopback port that the test has bound itself."""

import http.client
import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import pyort
from benchmarks.installs import python_packages
from support.native import run_command

pytestmark = pytest.mark.real
EXAMPLES = Path(__file__).parents[2] / "examples"
WORKERS = 2


@pytest.fixture
def server(tmp_path):
    """Gives the port, gunicorn's process and the compiled model."""
    model, compiled = tmp_path / "color.onnx", tmp_path / "compiled.onnx"
    run_command(sys.executable, EXAMPLES / "color/make_model.py", model)
    run_command(sys.executable, "-m", "pyort", "compile", model, "-o", compiled)
    variables = {"MODEL": compiled, "PYTHONPATH": python_packages("gunicorn", with_dependencies=True), "HOME": tmp_path}
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--workers", WORKERS, "--bind", f"fd://{listener.fileno()}", "--pythonpath", EXAMPLES / "serving"]
        command = list(map(str, [sys.executable, "-m", "gunicorn", *options, "app:application"]))
        with subprocess.Popen(command, cwd=tmp_path, env=environment, pass_fds=[listener.fileno()]) as process:
            yield listener.getsockname()[1], process, compiled
            process.terminate()


def post(port, body):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("POST", "/", body)
        response = connection.getresponse()
        return response.status, json.load(response)
    finally:
        connection.close()


def workers_that_map(process, path):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return sum(str(path) in Path(f"/proc/{child}/maps").read_text() for child in children)


def test_workers_answer_from_one_cache(server):
    port, process, compiled = server
    batches = [np.random.default_rng(rows).uniform(0, 255, (rows, 3)).astype(np.float32) for rows in range(1, 9)]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda rgb: post(port, json.dumps({"rgb": rgb.tolist()})), batches))
    session = pyort.InferenceSession(compiled.with_name("color.onnx"))
    for rgb, (status, answer) in zip(batches, answers):
        assert status == 200
        np.testing.assert_allclose(answer["probabilities"], session.run(None, {"rgb": rgb})[0], rtol=1e-5, atol=1e-9)

    for body, words in ("{}", "'rgb' is missing"), ("[", "Expecting"), ('{"rgb": [[1, 2]]}', "invalid dimensions"):
        status, answer = post(port, body)
        assert status == 400
        assert words in answer["error"]

    deadline = time.monotonic() + 30  # One worker may have answered everything while the other was starting.
    while workers_that_map(process, f"{compiled}.pyort") < WORKERS and time.monotonic() < deadline:
        time.sleep(0.05)
    assert workers_that_map(process, f"{compiled}.pyort") == WORKERS
