"""The commands of docs/migration.md, as they stand there. tests/packaging does those that install packages."""

import os
import re
import shutil
import sys
from pathlib import Path

import onnx
import pytest

from benchmarks.installs import conda_packages, npm_package
from support.native import affine_model, run_command

pytestmark = pytest.mark.real
DOCS = Path(__file__).parents[2] / "docs"
APPS = {
    "app.py": """import numpy, onnxruntime
print(onnxruntime.InferenceSession("model.onnx").run(None, {"x": numpy.ones((1, 4), "f")})[0][0, 0])""",
    "app.js": """const ort = require("onnxruntime-node");
ort.InferenceSession.create("model.onnx")
    .then(session => session.run({x: new ort.Tensor(new Float32Array([1, 1, 1, 1]), [1, 4])}))
    .then(({y}) => console.log(y.data[0], require("fs").readFileSync("/proc/self/maps").includes("pyort/kernels")));""",
}


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Runs the shell blocks of a section, and gives what they print."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    onnx.save(affine_model(), "model.onnx")
    first_program = re.search(r"```c\n(.*?)```", (DOCS / "c-api.md").read_text(), re.DOTALL)[1]
    for name, text in (APPS | {"app.c": first_program}).items():
        Path(name).write_text(text)

    def follow(title):
        section = (DOCS / "migration.md").read_text().partition(f"\n## {title}\n")[2].partition("\n## ")[0]
        return run_command(
            "sh", "-ec", "exec 2>&1\n" + "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
        ).stdout

    return follow


def test_checking_first(follow):
    assert re.search(r"The outputs agree.*\n3.0\n.*\n.*pyort and ONNX Runtime agree", follow("Check first"))


def test_c(follow):
    assert re.fullmatch(r"3\nruntime: \d+ MB.*\n3\n", follow("C and C++"))


def test_node(follow, monkeypatch):
    if not shutil.which("npm"):
        monkeypatch.setenv("PATH", str(conda_packages("nodejs") / "bin"), prepend=os.pathsep)
    shutil.copytree(
        npm_package("onnxruntime-node@1.31.1"), "node_modules", ignore=shutil.ignore_patterns("win32", "darwin")
    )
    assert run_command("node", "app.js").stdout == "3 false\n"
    assert follow("Node") == "3 true\n"
