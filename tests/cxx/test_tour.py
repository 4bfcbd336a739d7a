"""One program that uses most of the C++ API builds and behaves alike with ONNX Runtime's package and with pyort's."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import pyort
from benchmarks.installs import conda_packages
from pyort.cli import config
from support.native import run_command

pytestmark = pytest.mark.real
TOUR = Path(__file__).with_name("tour")
HEADER = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3, "tour": 1]>'


def write_files(folder):
    for source in TOUR.glob("*.h"):
        for name, text in re.findall(r'^MODEL\((\w+), R"\((.*?)\)"\);', source.read_text(), re.MULTILINE | re.DOTALL):
            model = onnx.parser.parse_model(text if text.startswith("<") else HEADER + text)
            onnx.save(model, folder / f"{name}.onnx")
    adapter = pyort.AdapterFormat()
    adapter.set_parameters({"b": pyort.OrtValue.ortvalue_from_numpy(np.float32([100, 200]))})
    adapter.export_adapter(str(folder / "tour.onnx_adapter"))


def report_of(folder, package):
    """Builds the tour with the CMake package in that folder, and gives what it prints."""
    folder.mkdir()
    write_files(folder)
    env = os.environ | {"PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]}
    run_command("cmake", "-GNinja", f"-Donnxruntime_DIR={package}", TOUR, cwd=folder, env=env)
    run_command("cmake", "--build", ".", cwd=folder, env=env)
    return run_command(folder / "tour", cwd=folder, env={"ORT_DISABLE_TELEMETRY": "1"}).stdout


def test_the_tour_prints_the_same(tmp_path):
    official = conda_packages("onnxruntime-cpp=1.24.2=*_cpu") / "lib/cmake/onnxruntime"
    ours, theirs = report_of(tmp_path / "ours", config.cmake_path()), report_of(tmp_path / "theirs", official)
    assert ours.splitlines() == theirs.splitlines()
    assert "ended early" not in ours
    assert ours.count("\n== ") >= 25
