"""What a session stores and gives again: pickles, optimized models, profiles and inner values."""

import json
import multiprocessing
import pickle
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.helper import make_node

import pyort
import pyort.backend
from pyort.capi.onnxruntime_pybind11_state import InvalidArgument, NoModel
from support import node_suite
from support.engine import normal
from support.models import assert_same, make_model
from support.random_graphs import RandomGraph

SAMPLES = Path(__file__).with_name("samples")
FEEDS = {"x": normal(2, 40)}
WEIGHT, BIAS = normal(40, 30), normal(30)


def layer():
    nodes = [make_node("MatMul", ["x", "weight"], ["product"]), make_node("Add", ["product", "bias"], ["sum"])]
    return make_model([*nodes, make_node("Relu", ["sum"], ["y"])], FEEDS, ["y"], {"weight": WEIGHT, "bias": BIAS})


def run(session):
    return session.run(None, FEEDS)[0]


def test_a_pickle_holds_the_model_and_options_though_the_files_are_gone(tmp_path):
    onnx.save(layer(), tmp_path / "m.onnx", save_as_external_data=True, location="weights")
    options = pyort.SessionOptions()
    options.intra_op_num_threads, options.optimized_model_filepath = 3, tmp_path / "optimized.onnx"
    options.add_initializer("bias", pyort.OrtValue.ortvalue_from_numpy(BIAS + 1))
    session = pyort.InferenceSession(tmp_path / "m.onnx", options)
    for path in tmp_path.iterdir():
        path.unlink()
    copy = pickle.loads(pickle.dumps(session))
    assert copy.get_session_options().intra_op_num_threads == 3
    assert_same(run(copy), np.maximum(FEEDS["x"] @ WEIGHT + BIAS + 1, 0), atol=1e-5)
    assert list(tmp_path.iterdir()) == []


def test_a_session_travels_to_a_spawned_worker():
    session = pyort.InferenceSession(layer().SerializeToString())
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_same(pool.apply(session.run, (None, FEEDS)), [run(session)])


def test_a_pickle_of_format_1_opens():
    session = pickle.loads((SAMPLES / "format_1.pickle").read_bytes())
    assert session.run(None, {"x": np.float32([[1, 2, 3, 4]])})[0].tolist() == [[4, 6, 8, 10]]


def test_a_file_that_must_be_read_again_and_has_changed_is_named(tmp_path):
    model = layer()
    model.doc_string = "x" * (5 << 20)
    onnx.save(model, tmp_path / "m.onnx")
    session = pyort.InferenceSession(tmp_path / "m.onnx")
    assert_same(run(pickle.loads(pickle.dumps(session))), run(session))
    onnx.save(layer(), tmp_path / "m.onnx")
    with pytest.raises(NoModel, match=r"m\.onnx.*changed"):
        pickle.dumps(session)


def test_inner_values_by_name_leave_other_runs_fused():
    session = pyort.InferenceSession(layer().SerializeToString())
    product = FEEDS["x"] @ WEIGHT
    assert_same(session.run(["sum"], FEEDS), [product + BIAS], atol=1e-5)
    assert_same(session.run(["y", "product"], FEEDS), [run(session), product], atol=1e-5)
    session._session.run(FEEDS, ["y"], None, timings := [])
    assert [timing.op_type for timing in timings] == ["MatMul+Add+Relu"]
    with pytest.raises(InvalidArgument, match="Invalid output name: absent"):
        session.run(["absent"], FEEDS)


def optimized(model, path, **config):
    options = pyort.SessionOptions()
    options.optimized_model_filepath = path
    for key, value in config.items():
        options.add_session_config_entry(f"session.optimized_model_external_initializers_{key}", value)
    return pyort.InferenceSession(model.SerializeToString(), options)


@pytest.mark.parametrize("seed", range(10))
def test_the_optimized_model_is_standard_onnx(tmp_path, seed):
    graph = RandomGraph(seed, 20)
    feeds, path = graph.feeds(batch=2, length=5), tmp_path / "m.onnx"
    session = optimized(graph.model(), path, file_name="weights", min_size_in_bytes=str(100 + 1000 * (seed % 2)))
    onnx.checker.check_model(path)
    assert_same(onnxruntime.InferenceSession(path).run(None, feeds), session.run(None, feeds), 1e-3, 1e-3)


def test_every_kind_of_node_survives_being_written(tmp_path):
    stored = node_suite.load_cases()
    names = (name for name in stored if not node_suite.is_random(name) and not node_suite.failure_reason(name))
    cases = {case.model.graph.node[-1].op_type: case for case in (pickle.loads(stored[name]) for name in names)}
    assert len(cases) > 190
    for case in cases.values():
        original = pyort.backend.prepare(optimized(case.model, tmp_path / "m.onnx"))
        inputs = case.data_sets[0][0]
        assert_same(list(pyort.backend.prepare(tmp_path / "m.onnx").run(inputs)), list(original.run(inputs)))


def test_a_profile_is_valid_json_whatever_the_names_and_is_written_when_the_session_ends(tmp_path):
    model, options = layer(), pyort.SessionOptions()
    model.graph.node[0].name = 'a "name"\n\\'
    options.enable_profiling, options.profile_file_prefix = True, tmp_path / "trace"
    session = pyort.InferenceSession(model.SerializeToString(), options)
    run(session)
    del session
    (path,) = tmp_path.iterdir()
    events = {event["name"]: event for event in json.loads(path.read_text())}
    whole, node = events["model_run"], events['a "name"\n\\_kernel_time']
    assert node["args"]["op_name"] == "MatMul+Add+Relu"
    assert whole["ts"] <= node["ts"] <= whole["ts"] + whole["dur"]
