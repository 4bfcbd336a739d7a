"""The cache folder serves programs that compile nothing, stays within its limit, and never fails a load."""

import errno
import fcntl
import os
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import onnx
import pytest

from pyort.base.errors import InvalidArgument
from pyort.ops import external
from pyort.runtime.cache import writing
from support.caches import LAYER_FEEDS, Opened, assert_same_bits, layer, model_of, normal


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYORT_CACHE_FOLDER", str(tmp_path / "new/caches"))
    return tmp_path / "new/caches"


@pytest.fixture
def path(tmp_path):
    onnx.save(layer(), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def inodes(folder):
    return {file.name: file.stat().st_ino for file in folder.iterdir()}


def large(seed):
    """Its cache takes 0.4 MB."""
    return model_of("(float[1,100] x) => (float[1,1000] y) { y = MatMul(x, w) }", w=normal(100, 1000, seed=seed))


@pytest.mark.parametrize("is_path", [True, False])
def test_the_first_load_writes_a_cache_and_all_map_it(folder, path, is_path):
    source = path if is_path else path.read_bytes()
    first, written = Opened(source), inodes(folder)
    for session in (first, Opened(source)):
        assert_same_bits(session, source, LAYER_FEEDS)
        assert (session.is_cached, session.has_planned, session.warnings) == (True, False, [])
    assert len(written) == 1
    assert inodes(folder) == written
    assert folder.stat().st_mode & 0o077 == 0


def test_a_config_entry_comes_before_the_environment(folder, path, tmp_path):
    assert not Opened(path, {"pyort.cache": "0"}).is_cached
    assert not Opened(path, {"pyort.cache_folder": ""}).is_cached
    assert Opened(path, {"pyort.cache_folder": str(tmp_path / "other")}).is_cached
    assert not folder.exists()


@pytest.mark.parametrize("change", ["model", "cache"])
def test_a_cache_that_no_longer_fits_is_replaced_under_running_sessions(folder, path, change):
    old, content = Opened(path), path.read_bytes()
    (cache,) = folder.iterdir()
    if change == "model":
        onnx.save(layer(seed=1), path)
    else:
        cache.unlink()
        cache.write_bytes(b"rubbish")
    session = Opened(path)
    assert_same_bits(session, path, LAYER_FEEDS)
    assert (session.is_cached, len(session.warnings), list(folder.iterdir())) == (True, 1, [cache])
    assert Opened(path).warnings == []
    assert_same_bits(old, content, LAYER_FEEDS)


def test_loads_that_race_write_once(folder, path, monkeypatch):
    """Threads take the folder's lock just as processes do, each through a descriptor of its own."""
    writes, write = [], writing.write_cache_file
    monkeypatch.setattr(writing, "write_cache_file", lambda *parts: writes.append(write(*parts)))
    with ThreadPoolExecutor(4) as pool:
        sessions = list(pool.map(Opened, [path] * 4))
    assert [(session.is_cached, session.warnings) for session in sessions] == [(True, [])] * 4
    assert len(writes) == len(inodes(folder)) == 1


def test_a_full_disk_leaves_nothing_and_spends_no_random_numbers(folder, monkeypatch):
    def fill_the_disk(file, *_):
        file.write(b"the beginning")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(writing, "write_cache_file", fill_the_disk)
    model = model_of("(float[N] x) => (float[N] y) { y = RandomNormalLike<seed = 5.0>(x) }").SerializeToString()
    session = Opened(model)
    assert_same_bits(session, model, {"x": normal(4)})
    (line,) = session.warnings
    assert "No space left" in line
    assert inodes(folder) == {}


@pytest.mark.parametrize("name", ["model.onnx/caches", "model.onnx", "nul\0"])
def test_a_folder_that_cant_be_written(path, name):
    session = Opened(path, {"pyort.cache_folder": str(path.parent / name)})
    assert_same_bits(session, path, LAYER_FEEDS)
    (line,) = session.warnings
    assert "can't be written" in line


def test_the_limit_removes_only_the_caches_that_were_used_longest_ago(folder, monkeypatch):
    monkeypatch.setenv("PYORT_CACHE_LIMIT_MB", "1")
    folder.mkdir(parents=True)
    others = [folder / name for name in ("notes.pyort", ".pyort-new.part", ".pyort-abandoned.part")]
    for other in others:
        other.write_bytes(bytes(1 << 20))
        os.utime(other, None if "new" in other.name else (0, 0))
    models, caches = [large(seed).SerializeToString() for seed in range(3)], []
    for age, model in enumerate(models[:2]):
        Opened(model)
        caches += set(folder.iterdir()) - {*others, *caches}
        os.utime(caches[-1], (age, age))
    Opened(models[0])
    assert Opened(models[2]).is_cached
    assert [file.exists() for file in caches + others] == [True, False, True, True, False]


def test_a_model_beyond_the_limit_and_a_limit_that_is_no_number(folder, path):
    session = Opened(path, {"pyort.cache_limit_mb": "0"})
    assert (session.is_cached, len(session.warnings), inodes(folder)) == (False, 1, {})
    with pytest.raises(InvalidArgument, match=r"pyort\.cache_limit_mb must be a whole number"):
        Opened(path, {"pyort.cache_limit_mb": "1 GB"})


@pytest.mark.parametrize("bound", ["limit", "disk"])
def test_a_model_whose_external_data_cant_fit_is_not_compiled(folder, path, monkeypatch, bound):
    model = model_of("(float[1,600] x) => (float[1,600] y) { y = MatMul(x, w) }", w=normal(600, 600))
    onnx.save(model, path, save_as_external_data=True)
    if bound == "disk":
        monkeypatch.setattr(os, "statvfs", lambda _: mock.Mock(f_blocks=9000, f_bavail=256, f_frsize=4096))
    monkeypatch.setattr(writing, "stock_plans", None)
    session = Opened(path, {"pyort.cache_limit_mb": "1" if bound == "limit" else "2"})
    assert_same_bits(session, path, {"x": normal(1, 600)})
    (line,) = session.warnings
    assert (bound in line.partition("larger than")[2], inodes(folder)) == (True, {})


def test_a_file_system_without_locks(path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", mock.Mock(side_effect=OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))))
    session = Opened(path)
    assert (session.is_cached, session.warnings) == (True, [])


def test_a_custom_operator_is_never_tried_out(folder, monkeypatch):
    calls = []
    function = external.PythonFunction(lambda x: calls.append(x) or x + 1, None)
    monkeypatch.setitem(external.python_functions, ("custom", "Step"), function)
    session = Opened(model_of("(float[N] x) => (float[N] y) { y = custom.Step(x) }").SerializeToString())
    assert (session.is_cached, session.warnings, calls, inodes(folder)) == (False, [], [], {})
    np.testing.assert_equal(session.run({"x": np.float32([1])}, ["y"]), [[2]])
