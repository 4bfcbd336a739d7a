"""A file that is overwritten while it loads gives an error, or a session of one version."""

import os
import sys

import numpy as np
import onnx
import pytest
from onnx import helper

import pyort
from pyort.base.errors import Fail, InvalidArgument
from pyort.runtime import loading
from pyort.runtime.adapters import Adapter
from pyort.runtime.options import SessionOptions
from pyort.runtime.session import Session
from support.models import make_model, run_all
from support.native import run_command

WIDTH = 1100  # two such weights are read by two threads, and in ranges if they are external
FEEDS = {"x": np.eye(1, WIDTH, dtype=np.float32)}


def save(folder, number, *, external):
    """A model that gives twice the number."""
    nodes = [helper.make_node("MatMul", ["x", name], [f"x{name}"]) for name in "ab"]
    nodes.append(helper.make_node("Add", ["xa", "xb"], ["y"]))
    model = make_model(nodes, FEEDS, ["y"], dict.fromkeys("ab", np.full((WIDTH, WIDTH), number, np.float32)))
    folder.mkdir(exist_ok=True)
    onnx.save(model, folder / "model.onnx", save_as_external_data=external, location="data")
    return str(folder / "model.onnx")


def truncate(path, _):
    os.truncate(path, 0)


def overwrite(path, new):
    with open(path, "r+b") as file:
        file.write(new.read_bytes())


def overwrite_and_set_the_time_back(path, new):
    before = path.stat()
    overwrite(path, new)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def rename_over(path, new):
    new.replace(path)


def after_a_read(monkeypatch, action):
    """Does something once, after a read of more than a megabyte."""
    read, actions = os.preadv, [action]

    def reading(*arguments):
        count = read(*arguments)
        if count > 1 << 20 and actions:
            actions.pop()()
        return count

    monkeypatch.setattr(os, "preadv", reading)


def load(path, threads=1):
    options = SessionOptions()
    options.intra_op_num_threads = threads
    return Session(path, options)


@pytest.mark.parametrize("change", [truncate, overwrite, overwrite_and_set_the_time_back])
@pytest.mark.parametrize(("external", "name"), [(False, "model.onnx"), (True, "data"), (True, "model.onnx")])
def test_a_change_during_the_reading_is_an_error(tmp_path, monkeypatch, change, external, name):
    save(tmp_path / "new", 2, external=external)
    path = save(tmp_path, 1, external=external)
    after_a_read(monkeypatch, lambda: change(tmp_path / name, tmp_path / "new" / name))
    with pytest.raises(Fail, match=f"{name}' can't be read: it changed while it was being read"):
        load(path)


def test_data_that_is_renamed_over_is_not_mixed_with_the_old(tmp_path, monkeypatch):
    save(tmp_path / "new", 2, external=True)
    path = save(tmp_path, 1, external=True)
    after_a_read(monkeypatch, lambda: rename_over(tmp_path / "data", tmp_path / "new/data"))
    with pytest.raises(Fail, match="it changed"):
        load(path)


def test_a_model_that_is_renamed_over_gives_the_old_session(tmp_path, monkeypatch):
    save(tmp_path / "new", 2, external=False)
    path = save(tmp_path, 1, external=False)
    after_a_read(monkeypatch, lambda: rename_over(tmp_path / "model.onnx", tmp_path / "new/model.onnx"))
    assert (run_all(load(path), FEEDS)[0] == 2).all()
    assert (run_all(load(path), FEEDS)[0] == 4).all()


@pytest.mark.parametrize("change", [truncate, overwrite])
@pytest.mark.parametrize(("external", "name"), [(False, "model.onnx"), (True, "data")])
def test_a_change_after_the_reading_has_no_effect(tmp_path, monkeypatch, change, external, name):
    save(tmp_path / "new", 2, external=external)
    path, bind = save(tmp_path, 1, external=external), loading.bind_model
    original = (tmp_path / "model.onnx").read_bytes()
    monkeypatch.setattr(loading, "bind_model", lambda *x: change(tmp_path / name, tmp_path / "new" / name) or bind(*x))
    session = load(path, threads=2)
    assert (run_all(session, FEEDS)[0] == 2).all()
    assert session.origin.read()[0] == original


def test_a_load_needs_no_helper_thread(tmp_path, monkeypatch):
    refusals = []

    def refuse(*_):
        refusals.append(1)
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr("pyort.base.snapshots.start_new_thread", refuse)
    assert (run_all(load(save(tmp_path, 1, external=False), threads=2), FEEDS)[0] == 2).all()
    assert refusals


@pytest.mark.parametrize("change", [truncate, overwrite])
def test_an_adapter_that_changes_is_an_error(tmp_path, monkeypatch, change):
    for name, number in [("old", 1), ("new", 2)]:
        writer = pyort.AdapterFormat()
        writer.set_parameters({"a": pyort.OrtValue.ortvalue_from_numpy(np.full(1 << 19, number, np.float32))})
        writer.export_adapter(tmp_path / name)
    after_a_read(monkeypatch, lambda: change(tmp_path / "old", tmp_path / "new"))
    with pytest.raises(InvalidArgument, match="it changed"):
        Adapter().load_file(str(tmp_path / "old"))


def test_a_weight_stays_until_its_last_use(tmp_path):
    """It is copied, packed, and packed again through a view that folding made."""
    weight = np.random.default_rng(0).normal(size=(WIDTH, WIDTH)).astype(np.float32)
    nodes = [
        helper.make_node("Gather", ["w", "row"], ["copied"]),
        helper.make_node("MatMul", ["x", "w"], ["packed"]),
        helper.make_node("Transpose", ["w"], ["t"]),
        helper.make_node("MatMul", ["x", "t"], ["viewed"]),
    ]
    feeds = {"x": np.eye(1, WIDTH, 500, dtype=np.float32), "row": np.array([500])}
    onnx.save(make_model(nodes, feeds, ["copied", "packed", "viewed"], {"w": weight}), tmp_path / "model.onnx")
    results = run_all(load(str(tmp_path / "model.onnx")), feeds)
    np.testing.assert_array_equal(np.concatenate(results), [weight[500], weight[500], weight[:, 500]])


def test_a_large_file_of_another_format_is_not_read(tmp_path, monkeypatch):
    (tmp_path / "model").write_bytes(b"GGUF")
    os.truncate(tmp_path / "model", 64 << 20)
    after_a_read(monkeypatch, lambda: pytest.fail("it was read"))
    with pytest.raises(Exception, match="a GGUF file"):
        load(str(tmp_path / "model"))


def test_weights_are_never_in_memory_twice(tmp_path):
    feeds = {"x": np.ones((1, 1024), np.float32), "row": np.array([0])}
    constants = {f"w{at}": np.full((1024, 1024), 0.1, np.float32) for at in range(12)}
    nodes = [helper.make_node("MatMul", ["x", name], [f"x{name}"]) for name in constants]
    nodes.append(helper.make_node("Gather", ["table", "row"], ["rows"]))
    constants["table"] = np.ones((12 << 10, 1024), np.float32)
    onnx.save(make_model(nodes, feeds, [node.output[0] for node in nodes], constants), tmp_path / "model.onnx")
    script = """if True:
        import sys
        from pyort import InferenceSession
        peak = lambda: next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line) >> 10
        before = peak()
        InferenceSession(sys.argv[1])
        print(peak() - before)
    """
    assert int(run_command(sys.executable, "-c", script, tmp_path / "model.onnx").stdout) < 96 + 30
