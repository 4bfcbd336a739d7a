"""The names, signatures and defaults of the public classes, against those of the real package."""

import inspect
import re
import sys
from enum import Enum
from importlib import import_module
from pathlib import Path

import onnxruntime
import pytest

import pyort
from support.adapters import lora_model
from support.native import affine_model, run_command

DOCS = Path(__file__).parents[2] / "docs"
CLASSES = ["InferenceSession", "SessionOptions", "RunOptions", "OrtValue", "IOBinding", "LoraAdapter", "AdapterFormat"]
CLASSES += ["ModelCompiler", "SparseTensor"]


def members(name):
    return [member for member in dir(getattr(onnxruntime, name)) if not member.startswith("_")]


def parameters(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("name", [*CLASSES, "OrtDevice"])
def test_methods_written_in_python_have_the_same_parameters(name):
    theirs, ours = getattr(onnxruntime, name), getattr(pyort, name)
    for member in members(name):
        function = getattr(theirs, member)
        if hasattr(ours, member) and (inspect.isfunction(function) or inspect.ismethod(function)):
            assert parameters(getattr(ours, member)) == parameters(function), member


def test_the_constructor_and_functions_have_the_same_parameters():
    for name in ("InferenceSession", "IOBinding", "AdapterFormat", "ModelCompiler", "copy_tensors"):
        ours = [
            parameter for parameter in parameters(getattr(pyort, name)) if parameter[0] != "prepacked_weights_container"
        ]
        assert ours == parameters(getattr(onnxruntime, name))


def test_every_public_name_and_member_is_there():
    leftovers = {"contextlib", "import_capi_exception", "onnxruntime_validation"}
    names = [name for name in dir(onnxruntime) if not name.startswith("_") and name not in leftovers]
    names = [name for name in names if name == "capi" or not inspect.ismodule(getattr(onnxruntime, name))]
    assert len(names) > 55
    assert [name for name in names if not hasattr(pyort, name)] == []
    for name in (name for name in names if inspect.isclass(getattr(onnxruntime, name))):
        ours = getattr(pyort, name)
        ours = next(iter(ours)) if issubclass(ours, Enum) else ours
        assert [member for member in members(name) if not hasattr(ours, member)] == [], name


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_settings_have_the_same_defaults(name):
    theirs, ours = getattr(onnxruntime, name), getattr(pyort, name)
    settings = [member for member in members(name) if isinstance(getattr(theirs, member), property)]
    assert len(settings) > 3
    for setting in settings:
        assert repr(getattr(ours(), setting)) == repr(getattr(theirs(), setting)), setting


@pytest.mark.parametrize("name", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder", "OrtMemType"])
def test_enumerations(name):
    for member, value in getattr(onnxruntime, name).__members__.items():
        assert int(getattr(getattr(pyort, name), member)) == int(value)


def test_every_exception_class_is_there():
    theirs = vars(import_module("onnxruntime.capi.onnxruntime_pybind11_state"))
    for name in [name for name, kind in theirs.items() if inspect.isclass(kind) and issubclass(kind, Exception)]:
        ours = getattr(pyort.capi.onnxruntime_pybind11_state, name)
        assert ours.__bases__ == theirs[name].__bases__


def test_the_inner_paths_that_libraries_import(ort):
    state = import_module(f"{ort.__name__}.capi._pybind_state")
    collection = import_module(f"{ort.__name__}.capi.onnxruntime_inference_collection")
    assert state.Fail is ort.capi.onnxruntime_pybind11_state.Fail
    assert state.SessionOptions is ort.SessionOptions
    assert collection.OrtValue is ort.OrtValue
    assert issubclass(ort.InferenceSession, collection.Session)


def test_every_public_name_resolves():
    assert [name for name in pyort.__all__ if getattr(pyort, name) is None] == []
    with pytest.raises(AttributeError, match="no attribute 'Tensor'"):
        pyort.Tensor  # noqa: B018


def test_an_ordinary_run_imports_nothing_slow(tmp_path):
    (tmp_path / "m.onnx").write_bytes(affine_model().SerializeToString())
    script = (
        "import sys, pyort; pyort.InferenceSession(sys.argv[1]).run(None, {'x': [[1, 2, 3, 4]]}); print(*sys.modules)"
    )
    loaded = run_command(sys.executable, "-I", "-c", script, tmp_path / "m.onnx").stdout.split()
    slow = {"onnx", "ml_dtypes", "cffi", "flatbuffers", "pyort.abi", "pyort.memory.dlpack", "pyort.runtime.background"}
    assert not (slow | {"re2"}) & set(loaded)


def test_an_ordinary_model_imports_only_its_own_operators(tmp_path):
    (tmp_path / "m.onnx").write_bytes(affine_model().SerializeToString())
    script = """if True:
        import sys, pyort
        before = set(sys.modules)
        pyort.InferenceSession(sys.argv[1]).run(None, {'x': [[1, 2, 3, 4]]})
        print(len(set(sys.modules) - before), 'pyort.ops.standard.recurrent' in sys.modules)"""
    count, has_others = run_command(sys.executable, "-I", "-c", script, tmp_path / "m.onnx").stdout.split()
    assert (int(count) < 4, has_others) == (True, "False")


@pytest.mark.parametrize(
    "page",
    ["python-api.md", "bindings.md", "adapters.md", "memory.md", "graph-capture.md", "extending.md", "packages.md"],
)
def test_the_examples_in_the_docs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.onnx").write_bytes(
        (lora_model() if page == "adapters.md" else affine_model()).SerializeToString()
    )
    examples = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert "assert" in "".join(examples)
    exec("\n".join(examples), {})
