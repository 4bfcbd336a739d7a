"""`pyort bundle`. tests/packaging also runs bundles whose environment is gone."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from pyort.abi.library import installed_path
from pyort.cli.bundle import command
from pyort.cli.bundle.contents import Contents, Part
from support.native import run_command

ROOT = Path(__file__).parents[2]
# The operators import these packages only when a model needs them.
EVERYTHING = """
import importlib, io, pathlib, pyort, numpy, onnx.defs, ml_dtypes, re2, PIL.Image
import pyort.runtime.session
timings, session = [], pyort.runtime.session.Session("affine.onnx")
session.run({"x": numpy.ones((1, 4), "f")}, ["y"], timings=timings)
assert timings and not any(timing.fallback for timing in timings)
root = pathlib.Path(pyort.__file__).parent
for path in sorted(root.rglob("*.pyc"), reverse=True):  # Other domains' operators build on the standard ones.
    if path.name != "__main__.pyc":
        importlib.import_module(".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__"))
for format in ("PNG", "JPEG", "JPEG2000", "TIFF", "WEBP", "BMP", "PPM"):
    PIL.Image.new("RGB", (8, 8)).save(file := io.BytesIO(), format)
    assert numpy.asarray(PIL.Image.open(file)).shape == (8, 8, 3)
assert re2.fullmatch("a+", "aa") and onnx.defs.get_schema("Gelu").has_context_dependent_function
assert numpy.fft.fft(numpy.linalg.inv(numpy.random.default_rng(0).random((2, 2)))).shape == (2, 2)
assert "pyort" in pyort.get_build_info()
open("maps", "w").write(open("/proc/self/maps").read())
"""


@pytest.mark.slow
def test_a_bundle_is_complete_and_names_its_parts(pyort, terminal, folder):
    Path("first").mkdir()
    with terminal() as screen:
        assert pyort("bundle", "first").status == 0
    assert b"pyort: copying" in screen
    bundle = Path("first").rename(folder / "a b, é")
    files = [path for path in bundle.rglob("*") if not path.is_dir()]
    assert sum(path.stat().st_size for path in files) <= 110e6
    assert not any(map(Path.is_symlink, files))
    Path("app.c").write_text(re.search(r"```c\n(.*?)```", (ROOT / "docs/c-api.md").read_text(), re.DOTALL)[1])
    run_command("cc", "app.c", "-I", bundle / "include", "-L", bundle / "lib", "-lonnxruntime", "-o", "app")
    Path("everything.py").write_text(EVERYTHING)
    variables = {"LD_LIBRARY_PATH": str(bundle / "lib"), "PYORT_WITH": "everything.py"}
    assert run_command("./app", "affine.onnx", env=variables).stdout == "3\n"
    outside = {
        path for path in re.findall(r" (/.*\.so.*)", Path("maps").read_text()) if not path.startswith(str(bundle))
    }
    assert [
        path for path in outside if not re.search(r"/(ld-|lib(c|m|dl|rt|util|pthread|gcc_s|stdc\+\+)\.)", path)
    ] == []
    notice = (bundle / "NOTICE").read_text()
    for name in ("Python", "numpy", "onnx", "protobuf", "cffi", "flatbuffers", "google-re2", "xxhash", "pillow"):
        assert re.search(rf"^{name} \S+\n    Licence: (?!not stated)", notice, re.MULTILINE), name
    assert all((bundle / text).is_file() for text in re.findall(r"^    (python/.*)", notice, re.MULTILINE))

    shutil.rmtree(bundle / "python/libraries")
    result = subprocess.run(["./app", "affine.onnx"], env=variables, capture_output=True, text=True)
    assert (result.returncode, "Copy the whole bundle again" in result.stderr) == (1, True)


def test_a_place_that_is_taken_or_missing(pyort):
    pyort("bundle", ".").assert_refused("not an empty folder")
    pyort("bundle", "affine.onnx").assert_refused("not an empty folder")
    pyort("bundle", "absent/bundle").assert_refused("its folder doesn't exist")
    assert onnx.load("affine.onnx").graph.node


def test_a_bundle_that_does_not_start_is_not_left_behind(pyort, monkeypatch):
    files = {"lib/libonnxruntime.so": Path(installed_path("lib", "libonnxruntime.so"))}
    files["python/libraries/libpython.so"] = Path(installed_path("lib", "libpyort_redirect.so"))
    monkeypatch.setattr(command, "choose_contents", lambda: Contents([Part("pyort", "", files, [])], ["libpython.so"]))
    pyort("bundle", "bundle").assert_refused(f"a bundle of {sys.executable} doesn't start")
    assert os.listdir() == ["affine.onnx"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_nothing(pyort, monkeypatch, number):
    monkeypatch.setattr(command, "choose_contents", lambda: None)
    monkeypatch.setattr(command, "_write", lambda *_: signal.raise_signal(number))
    before = signal.signal(number, signal.SIG_DFL)  # A background job ignores some.
    try:
        assert pyort("bundle", "bundle") == (128 + number, "", "")
        assert signal.getsignal(number) == signal.SIG_DFL
    finally:
        signal.signal(number, before)
    assert os.listdir() == ["affine.onnx"]
