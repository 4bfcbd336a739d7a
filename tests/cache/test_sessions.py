"""A session that starts from a cache gives the same bits as any other, and has every feature."""

import gc
import json
import os
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import pyort
from pyort.base.errors import OrtError
from pyort.base.faults import STRICT_VARIABLE
from pyort.plan.ir.verifier import verify
from pyort.runtime.cache import trials
from support.caches import (
    CASES,
    LAYER_FEEDS,
    Opened,
    assert_same_bits,
    compiled,
    layer,
    model_of,
    normal,
    read_everything,
)
from support.models import run_all
from support.native import run_command


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("name", CASES)
def test_stored_plans_and_new_ones_give_the_usual_bits(path, name):
    model, feeds = CASES[name]
    read_everything(compiled(model, path).read_bytes())
    session = Opened(path)
    assert_same_bits(session, path, feeds)
    assert (session.is_cached, session.has_planned, session.warnings) == (True, False, [])

    unplanned = Opened(path, intra_op_num_threads=3)
    assert_same_bits(unplanned, path, feeds, intra_op_num_threads=3)
    assert (unplanned.is_cached, unplanned.has_planned, unplanned.warnings) == (True, True, [])


def test_a_branch_that_no_trial_took_and_a_refusal(path):
    text = """(bool c, int64[N] i) => (float[N,4] y) {
        y = If(c) <then_branch = a () => (float[N,4] t) { t = Gather(w, i) },
                   else_branch = b () => (float[N,4] e) { g = Gather(w, i) e = MatMul(g, v) }> }"""
    compiled(model_of(text, w=normal(5, 4), v=normal(4, 4)), path)
    session = Opened(path)
    for condition in (True, False):
        assert_same_bits(session, path, {"c": np.array(condition), "i": np.int64([4, 0, 2])})
        assert session.has_planned != condition
    with pytest.raises(OrtError, match=r"Gather.* 7"):
        run_all(Opened(path), {"c": np.array(True), "i": np.int64([7, 0])})


def test_invented_values_dont_make_an_axis_variable(path):
    """A reduction has a kernel only for axes that are known."""
    model = model_of("(float[4,8] x, int64[1] axes) => (float[?,?] y) { y = ReduceSum(x, axes) }")
    compiled(model, path, [{"x": normal(4, 8), "axes": np.int64([0])}])
    for axis in (0, 1):
        session, timings = Opened(path), []
        session.run({"x": normal(4, 8), "axes": np.int64([axis])}, ["y"], timings=timings)
        assert [timing.fallback for timing in timings] == [""]


def test_a_trial_that_never_ends_is_stopped(path, monkeypatch):
    text = """(bool go, float x) => (float y) {
        y = Loop("", go, x) <body = step (int64 i, bool c, float s) => (bool d, float t) {
            d = Identity(c) t = Neg(s) }> }"""
    monkeypatch.setattr(trials, "MOST_INVENTED_SECONDS", 0.05)
    compiled(model_of(text), path)
    assert_same_bits(Opened(path), path, {"go": np.array(False), "x": np.array(2, "f")})


def test_a_plan_that_fails_the_verifier_is_left_out(path, monkeypatch, capfd):
    monkeypatch.delenv(STRICT_VARIABLE, raising=False)
    monkeypatch.setattr(trials, "verify", lambda plan: verify(plan._replace(body=plan.body[:-1])))
    compiled(layer(), path)
    assert capfd.readouterr().err.count("failed in verifying a plan") == 1
    session = Opened(path)
    assert_same_bits(session, path, LAYER_FEEDS)
    assert (session.is_cached, session.has_planned, session.warnings) == (True, True, [])


def test_the_first_runs_may_come_at_once(path):
    model, feeds = CASES["a loop"]
    compiled(model, path)
    session, batches = Opened(path), [{"x": feeds["x"][:rows]} for rows in (1, 2, 3, 0)] * 2
    with ThreadPoolExecutor(len(batches)) as pool:
        results = list(pool.map(lambda batch: run_all(session, batch), batches))
    np.testing.assert_equal(results, [run_all(Opened(path.read_bytes()), batch) for batch in batches])


def test_features_need_only_the_cache(path, tmp_path):
    model = layer()
    onnx.helper.set_model_props(model, {"author": "someone"})
    model.graph.input.extend(onnx.helper.make_tensor_value_info(x.name, 1, x.dims) for x in model.graph.initializer)
    cache, plain = compiled(model, path), pyort.InferenceSession(model.SerializeToString())
    options = pyort.SessionOptions()
    options.intra_op_num_threads, options.enable_profiling = 1, True
    options.profile_file_prefix = str(tmp_path / "profile")
    session = pyort.InferenceSession(path, options)
    assert str(cache) in Path("/proc/self/maps").read_text()
    path.unlink()
    cache.unlink()

    assert session.get_modelmeta().custom_metadata_map == {"author": "someone"}
    for ports in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        assert list(map(str, getattr(session, ports)())) == list(map(str, getattr(plain, ports)()))
    for names, feeds in (None, LAYER_FEEDS), (["p"], LAYER_FEEDS), (None, LAYER_FEEDS | {"w": normal(24, 40, seed=9)}):
        np.testing.assert_equal(session.run(names, feeds), plain.run(names, feeds))
    binding, result = session.io_binding(), np.zeros((3, 40), np.float32)
    binding.bind_cpu_input("x", LAYER_FEEDS["x"])
    binding.bind_ortvalue_output("y", pyort.OrtValue.ortvalue_from_numpy(result))
    session.run_with_iobinding(binding)
    np.testing.assert_equal([result], plain.run(None, LAYER_FEEDS))
    events = json.loads(Path(session.end_profiling()).read_text())
    assert {"session_initialization", "model_run"} <= {event["name"] for event in events}
    assert any("MatMul" in event["args"].get("op_name", "") for event in events)
    np.testing.assert_equal(pickle.loads(pickle.dumps(session)).run(None, LAYER_FEEDS), [result])


def test_a_model_that_is_too_large_to_copy_is_found_where_it_now_lies(tmp_path, monkeypatch):
    monkeypatch.setattr("pyort.runtime.origin.MAX_COPIED_BYTES", 0)
    (tmp_path / "old").mkdir()
    compiled(layer(), tmp_path / "old/model.onnx")
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    shutil.rmtree(tmp_path / "old")
    session = Opened(tmp_path / "new/model.onnx")
    assert session.is_cached
    assert session.source_again()[0] == (tmp_path / "new/model.onnx").read_bytes()


def test_the_mapping_is_read_only_and_ends_with_the_session(path):
    cache = compiled(CASES["a loop"][0], path)
    gc.collect()
    gc.disable()
    try:
        session = Opened(path)
        run_all(session, CASES["a loop"][1])
        (mapping,) = [line for line in Path("/proc/self/maps").read_text().splitlines() if str(cache) in line]
        assert mapping.split()[1] == "r--s"
        del session
        assert str(cache) not in Path("/proc/self/maps").read_text()
    finally:
        gc.enable()


def test_another_process_starts_without_the_planner_and_the_operators(path):
    """It also has other addresses and other hashes of strings."""
    for name, (model, _) in CASES.items():
        compiled(model, path.with_name(name))
    path.with_name("feeds").write_bytes(pickle.dumps({name: feeds for name, (_, feeds) in CASES.items()}))
    program = """if True:
        import pickle, sys
        sys.orig_argv = []  # As in a C program, nothing is imported ahead.
        import pyort.plan.numpy_share
        pyort.plan.numpy_share._LEAST_SECONDS = float("inf")  # The log must not depend on the clock.
        options, results = pyort.SessionOptions(), []
        options.intra_op_num_threads = 1
        for name, feeds in pickle.load(open("feeds", "rb")).items():
            results.append(pyort.InferenceSession(name, options).run(None, feeds))
            slow = ("pyort.plan.lower", "pyort.optimize", "pyort.graph.reader", "onnx")
            slow += ("pyort.ops.standard",) * (name == "product")
            assert not (found := [module for module in sys.modules if module.startswith(slow)]), (name, found)
        print(pickle.dumps(results).hex())"""
    done = run_command(sys.executable, "-c", program, cwd=path.parent, env=os.environ | {"PYTHONHASHSEED": "7"})
    assert done.stderr == ""
    expected = [run_all(Opened(model.SerializeToString()), feeds) for model, feeds in CASES.values()]
    np.testing.assert_equal(pickle.loads(bytes.fromhex(done.stdout)), expected)


def test_the_compiler_of_the_api_writes_a_cache_for_sessions_with_its_options(path):
    options = pyort.SessionOptions()
    options.intra_op_num_threads = 1
    pyort.ModelCompiler(options, layer().SerializeToString()).compile_to_file(str(path))
    session = Opened(path)
    assert_same_bits(session, layer().SerializeToString(), LAYER_FEEDS)
    assert (session.is_cached, session.has_planned) == (True, False)


def test_the_compiler_of_the_api_only_warns_of_a_cache_that_it_cant_write(path, capfd):
    Path(f"{path}.pyort").mkdir()
    pyort.ModelCompiler(pyort.SessionOptions(), layer().SerializeToString()).compile_to_file(str(path))
    assert "is not a regular file" in capfd.readouterr().err
    onnx.checker.check_model(path)
