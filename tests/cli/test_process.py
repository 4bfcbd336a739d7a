"""The command as a process: its streams, pipes and signals."""

import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.native import run_command

PYORT = [sys.executable, "-m", "pyort"]
BUFFERED = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
RUN = "run affine.onnx --value x=1"
Y = "y: float[1, 4]\n  [[3. 3. 3. 3.]]\n"


def shell(line, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": BUFFERED} | options
    result = subprocess.run(["sh", "-c", line.replace("pyort", shlex.join(PYORT))], text=True, **options)
    return result.returncode, result.stdout, result.stderr


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize(("command", "status"), [(RUN, 141), ("config", 141), ("--help", 0)])
def test_a_reader_that_has_gone(closed_pipe, command, status):
    assert shell(f"pyort {command}", stdout=closed_pipe) == (status, None, "")


def test_notes_that_nobody_reads(closed_pipe):
    for status, output, _ in (shell("pyort run affine.onnx", stderr=closed_pipe), shell("pyort run affine.onnx 2>&-")):
        assert status == 0
        assert output.startswith("y: float[1, 4]\n")


def test_a_closed_or_full_output():
    assert shell(f"pyort {RUN} -o y.npy >&-") == (0, "", "")
    assert np.load("y.npy").tolist() == [[3, 3, 3, 3]]
    assert shell("pyort config >/dev/full") == (1, "", "pyort: error: [Errno 28] No space left on device\n")


def test_an_input_from_a_pipe():
    np.savez("x.npz", x=np.ones((1, 4)))
    assert shell("cat x.npz | pyort run affine.onnx -i /dev/stdin") == (0, Y, "")


def test_text_that_the_locale_cannot_show(model):
    path = model("g(string[1] x) => (string[1] y) { y = Identity(x) }")
    status, output, _ = shell(rf"""PYTHONIOENCODING=ascii pyort run {path} --value 'x="\u65e5"'""")
    assert (status, output) == (0, "y: string[1]\n  ['\\u65e5']\n")


def test_ctrl_c_ends_a_command_quietly():
    process = subprocess.Popen(
        [*PYORT, "bench", "affine.onnx", "--seconds", "600"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits SIG_IGN
    )
    assert "invented" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == -signal.SIGINT


def test_config_does_not_import_the_engine():
    imports = run_command(sys.executable, "-X", "importtime", *PYORT[1:], "config", "--libs").stderr
    assert "pyort.cli" in imports
    assert "numpy" not in imports


def test_the_examples_in_the_docs():
    root = Path(__file__).parents[2]
    run_command(sys.executable, root / "examples/color/make_model.py", "color.onnx")
    (block,) = re.findall(r"```console\n(.*?)```", (root / "docs/command-line.md").read_text(), re.DOTALL)
    examples = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE)
    assert len(examples) == 2
    for command, expected in examples:
        assert shell(command, stderr=subprocess.STDOUT)[:2] == (0, expected)
