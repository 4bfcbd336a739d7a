"""`pyort enable`, `pyort disable` and `pyort.install()`. tests/packaging tries them with real installers."""

import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import pyort as package
from pyort.cli import switching
from support.native import run_command

IN_A_WORKER = """
import multiprocessing
def origin():
    import onnxruntime
    return onnxruntime.install.__module__
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(origin(), pool.apply(origin))
"""


@pytest.fixture
def site_packages(folder):
    """That of a new environment, which also sees the packages of this one."""
    venv.create("venv", symlinks=True)
    (own,) = folder.glob("venv/lib/*/site-packages")
    (own / "outer.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
    return own


def python(*arguments):
    return run_command("venv/bin/python", "-I", *arguments).stdout


def test_enabling_reaches_isolated_pythons_and_workers_and_leaves_no_trace(site_packages):
    Path("app.py").write_text(IN_A_WORKER)
    origin = ("-c", "import importlib.util as u; print(u.find_spec('onnxruntime').origin)")
    real = python(*origin)
    assert "in place of ONNX Runtime 1.32.0" in python("-m", "pyort", "enable")
    assert python("app.py") == "pyort.api.alias pyort.api.alias\n"
    assert python("-c", "import sys; print('pyort' in sys.modules)") == "False\n"
    assert "gives ONNX Runtime 1.32.0" in python("-m", "pyort", "disable")
    assert python(*origin) == real
    assert [path.name for path in site_packages.rglob("*.*")] == ["outer.pth"]


def test_the_hook_does_nothing_once_pyort_is_gone(site_packages, pyort, monkeypatch):
    monkeypatch.setattr(switching, "_site_packages", lambda: site_packages)
    assert pyort("enable").status == pyort("enable").status == 0
    assert switching.state().startswith("enabled")
    (site_packages / "outer.pth").unlink()
    (site_packages / "onnxruntime.py").write_text("print('the real one')")
    result = subprocess.run(["venv/bin/python", "-c", "import onnxruntime"], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("the real one\n", "")


def test_a_failure_leaves_nothing(folder, pyort, monkeypatch):
    (folder / "site/_pyort_enabled.py").mkdir(parents=True)
    monkeypatch.setattr(switching, "_site_packages", lambda: folder / "site")
    monkeypatch.setattr(switching, "_installed_version", lambda: None)
    pyort("enable").assert_refused("can't write")
    assert [path.name for path in (folder / "site").iterdir()] == ["_pyort_enabled.py"]
    assert switching.state().startswith("not enabled")


def test_install_serves_one_process_and_its_workers():
    (example,) = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/migration.md").read_text(), re.DOTALL
    )
    Path("work.py").write_text("def origin(): import onnxruntime; return onnxruntime.install.__module__")
    workers = "import multiprocessing as m, work; print(m.get_context('spawn').Pool(1).apply(work.origin))"
    assert run_command(sys.executable, "-c", f"{example}pyort.install(); {workers}").stdout == "pyort.api.alias\n"


def test_install_comes_too_late_after_the_real_import():
    import onnxruntime

    with pytest.raises(RuntimeError, match="imported already"):
        package.install()
    assert sys.modules["onnxruntime"] is onnxruntime


def test_a_build_of_another_name_counts_as_the_real_package(folder, pyort, monkeypatch):
    (info := folder / "site/onnxruntime_gpu-1.24.1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: onnxruntime-gpu\nVersion: 1.24.1\n")
    (info / "RECORD").write_text("onnxruntime/__init__.py,,\n")
    monkeypatch.setattr(switching, "_site_packages", lambda: info.parent)
    monkeypatch.setattr(switching, "_search_path", lambda: [str(info.parent)])
    assert "in place of ONNX Runtime 1.24.1 (onnxruntime-gpu)" in pyort("enable").out
    assert "gives ONNX Runtime 1.24.1 (onnxruntime-gpu)" in pyort("disable").out
