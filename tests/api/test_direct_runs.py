"""The native runner gives what the general path gives, and leaves every mistake to it."""

import gc
import pickle
import threading
import weakref
from collections import OrderedDict
from unittest import mock

import numpy as np
import onnx.parser
import pytest

import pyort
from pyort.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from pyort.plan.replay.python_step import PythonStep
from pyort.runtime.execution import Executor

MODEL = """
(float[N,2] x, int64[N] unused, string[K] words, float[2] bias)
=> (float[N,2] y, float[M] flat, float[N,2] same, float[2] constant, string[K] echo, float[L] sorted)
<float[2] bias = {1, 2}, float[2] constant = {3, 4}, int64[1] all = {-1}> {
    y = Add(x, bias)
    flat = Reshape(y, all)
    same = Identity(x)
    echo = Identity(words)
    sorted = Unique(x)
}"""


def session_of(text):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> graph {text}')
    return pyort.InferenceSession(model.SerializeToString())


def feeds_of(rows):
    x = np.arange(2 * rows, dtype=np.float32).reshape(rows, 2)
    return {"x": x, "unused": np.zeros(rows, np.int64), "words": np.array(["a", "b"], object)}


@pytest.fixture(scope="module")
def session():
    return session_of(MODEL)


@pytest.mark.parametrize("rows", [0, 1, 3, 5000, 200_000])
@pytest.mark.parametrize("names", [None, ["flat", "y", "y"], ("constant",), ["y"] * 65])
def test_results_are_those_of_the_general_path_and_the_callers_own(session, rows, names):
    feeds = feeds_of(rows)
    expected = session.run(names, OrderedDict(feeds))
    session.get_allocator().shrink()
    with mock.patch.object(Executor, "execute", side_effect=AssertionError):
        results = session.run(names, feeds)
    for place, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        np.testing.assert_array_equal(result, wanted, strict=True)
        assert result.flags.writeable
        assert not any(np.may_share_memory(result, other) for other in [*results[:place], *feeds.values(), *expected])


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.astype(">f4"),
        lambda x: np.asfortranarray(x),
        lambda x: np.repeat(x, 2, 0)[::2],
        lambda x: np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape),
        lambda x: pickle.loads(pickle.dumps(x)),
        lambda x: np.ma.masked_array(x),
        lambda x: x.tolist(),
    ],
)
def test_any_form_of_a_feed_gives_the_same(session, change):
    feeds = feeds_of(3)
    changed = feeds | {"x": change(feeds["x"]), "words": np.array([b"a", 7], object)}
    y, same, echo = session.run(["y", "same", "echo"], changed)
    assert (y.tolist(), same.tolist()) == ((feeds["x"] + [1, 2]).tolist(), feeds["x"].tolist())
    assert (type(same), echo.tolist()) == (np.ndarray, ["a", "7"])


def test_a_default_is_overridden_for_one_run(session):
    feeds = feeds_of(1)
    assert session.run(["y"], feeds | {"bias": np.zeros(2, np.float32)})[0].tolist() == [[0, 1]]
    assert session.run(["y"], feeds)[0].tolist() == [[1, 3]]


@pytest.mark.parametrize(
    ("names", "change", "error", "words"),
    [
        (None, {"x": np.zeros((1, 2))}, InvalidArgument, "Unexpected input data type"),
        (None, {"x": np.zeros((1, 3), np.float32)}, InvalidArgument, "invalid dimensions"),
        (None, {"x": np.zeros(2, np.float32)}, InvalidArgument, "Invalid rank"),
        (None, {"other": np.zeros(2, np.float32)}, InvalidArgument, "Invalid input name"),
        (None, {"unused": ...}, ValueError, "are missing"),
        (["nothing"], {}, InvalidArgument, "Invalid output name"),
        ("y", {}, TypeError, "list of names"),
    ],
)
def test_a_mistake_is_named_after_a_good_run(session, names, change, error, words):
    session.run(None, feeds_of(1))
    with pytest.raises(error, match=words):
        session.run(names, {name: data for name, data in (feeds_of(1) | change).items() if data is not ...})


def test_a_brief_run_obeys_terminate():
    session, options = session_of("(float[N] x) => (float[N] y) { y = Relu(x) }"), pyort.RunOptions()
    for _ in range(100):
        session.run(None, {"x": np.ones(2, np.float32)}, options)
    options.terminate = True
    with pytest.raises(Fail, match="terminate"):
        session.run(None, {"x": np.ones(2, np.float32)}, options)


def test_a_run_that_the_data_makes_long_lets_go_of_the_gil_after_brief_ones():
    session = session_of("""(int64 count, float[2] x) => (float[2] y) {
        y = Loop(count, "", x) <body = step (int64 i, bool on, float[2] a) => (bool go, float[2] b) {
            go = Identity(on)
            b = Neg(a)
        }>
    }""")
    options, x = pyort.RunOptions(), np.ones(2, np.float32)
    for _ in range(100):
        session.run(None, {"count": np.array(2), "x": x}, options)
    threading.Timer(0.01, setattr, [options, "terminate", True]).start()
    with pytest.raises(Fail, match="terminate"):
        session.run(None, {"count": np.array(1 << 60), "x": x}, options)


def test_a_cycle_through_the_program_is_collected():
    session = session_of(MODEL)
    session._session.program.owner = session
    reference = weakref.ref(session)
    del session
    gc.collect()
    assert reference() is None


def ml_session_of(text):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]> graph {text}')
    return pyort.InferenceSession(model.SerializeToString())


@pytest.mark.parametrize(
    "change", [np.copy, np.asfortranarray, lambda x: x.astype(str), lambda x: pickle.loads(pickle.dumps(x))]
)
def test_steps_on_strings_and_maps_need_no_python_once_they_have_run(change):
    session = ml_session_of("""(string[N,2] x) => (string[M] names, seq(map(int64, float)) maps) <int64[1] all = {-1}> {
        names = Reshape(x, all)
        scores = ai.onnx.ml.LabelEncoder<keys_strings = ["a", "é"], values_floats = [1.0, 2.0]>(x)
        maps = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 3]>(scores) }""")
    x = np.array([["a", "é"], ["b", "a"]], object)
    first = session.run(None, {"x": x})
    with mock.patch.object(PythonStep, "run", side_effect=AssertionError):
        names, maps = session.run(None, {"x": change(x)})
    assert (names.tolist(), maps) == (first[0].tolist(), first[1]) == (list("aéba"), [{3: 2, 7: 1}, {3: 1, 7: 0}])
    assert not np.may_share_memory(names, x) and maps[0] is not first[1][0]


def test_a_direct_step_names_its_node_in_an_error():
    session = ml_session_of("""(float[N,M] x) => (seq(map(int64, float)) y) {
        y = ai.onnx.ml.ZipMap<classlabels_int64s = [1]>(x) }""")
    assert session.run(None, {"x": np.ones((1, 1), np.float32)}) == [[{1: 1}]]
    with pytest.raises((Fail, InvalidArgument), match=r"ZipMap.*numbers of features"):
        session.run(None, {"x": np.ones((1, 2), np.float32)})


@pytest.mark.parametrize("feed", [{1: 0.1, 2: np.nan, 3: 1e300}, {1: 0.1, 2: 3}, {np.int64(1): 0.1}, {}])
def test_a_map_is_rounded_to_its_type_on_either_path(feed):
    session = ml_session_of("""(map(int64, float) x) => (string[1,N] y) {
        y = ai.onnx.ml.CastMap<cast_to = "TO_STRING">(x) }""")
    before = repr(feed)
    with np.errstate(over="ignore"):
        expected = [[f"{np.float32(value):f}" for value in feed.values()]]
        assert [session.run(None, {"x": x})[0].tolist() for x in (OrderedDict(feed), feed)] == [expected] * 2
    assert repr(feed) == before
