import re
import sys
from pathlib import Path

import pytest

from benchmarks.installs import python_packages, run_client
from support.native import affine_model

pytestmark = pytest.mark.real


def test_the_docs_example_runs_on_a_cluster_of_two_processes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "distributing.md").read_text()
    (example,) = [code for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "dask" in code]
    Path("model.onnx").write_bytes(affine_model().SerializeToString())
    Path("example.py").write_text(example)
    dask = python_packages("dask[distributed]", with_dependencies=True)
    assert run_client("onnxruntime", [sys.executable, "example.py"], dask).stdout == "(8000, 4) 2.0\n"
