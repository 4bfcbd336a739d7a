import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import helper

import pyort
from pyort.capi.onnxruntime_pybind11_state import InvalidArgument
from support.models import make_model, tensor_info
from support.native import affine_model

MODEL = affine_model().SerializeToString()
X = np.arange(8, dtype=np.float32).reshape(2, 4)


def raises(ort, name, match=None):
    kind = getattr(ort.capi.onnxruntime_pybind11_state, name) if isinstance(name, str) else name
    return pytest.raises(kind, match=match)


def test_loads_from_a_path_a_string_and_bytes(ort, tmp_path):
    path = tmp_path / "un modèle.onnx"
    path.write_bytes(MODEL)
    for source in (path, str(path), MODEL):
        np.testing.assert_array_equal(ort.InferenceSession(source).run(None, {"x": X})[0], 2 * X + 1)


@pytest.mark.parametrize(
    ("arguments", "kind", "text"),
    [
        (["absent.onnx"], "NoSuchFile", r"3 : NO_SUCHFILE.*absent\.onnx"),
        ([b"junk"], "InvalidProtobuf", "7 : INVALID_PROTOBUF"),
        ([3], TypeError, "Unable to load from type"),
        ([MODEL, 3], (TypeError, AttributeError), None),
    ],
    ids=["absent", "junk", "number", "options"],
)
def test_errors_of_loading(ort, arguments, kind, text):
    with raises(ort, kind, text):
        ort.InferenceSession(*arguments)


@pytest.mark.parametrize(
    ("arguments", "kind", "text"),
    [
        ([None, {}], ValueError, r"Required inputs \(\['x'\]\) are missing"),
        ([["z"], {"x": X}], "InvalidArgument", "Invalid output name: ?z"),
        ([None, {"x": X, "z": X}], "InvalidArgument", "Invalid input name: z"),
        ([None, {"x": X.astype(np.float64)}], "InvalidArgument", r"Actual: \(tensor\(double\)\) , expected: \(tensor"),
        ([None, {"x": X[0]}], "InvalidArgument", "Invalid rank for input: x Got: 1 Expected: 2"),
        ([None, {"x": X[:, :3]}], "InvalidArgument", "index: 1 Got: 3 Expected: 4"),
        ([None, {"x": object()}], RuntimeError, None),
        ([None, {"x": [[1, 2], [3]]}], RuntimeError, None),
        (["y", {"x": X}], TypeError, None),
        ([None, {"x": X}, 3], TypeError, None),
    ],
)
def test_errors_of_running(ort, affine, arguments, kind, text):
    affine.run(None, {"x": X})  # what passed once must not let the next feed through
    with raises(ort, kind, text):
        affine.run(*arguments)
    np.testing.assert_array_equal(affine.run(["y"], {"x": X})[0], 2 * X + 1)


def test_descriptions(ort):
    nodes = [helper.make_node("Add", ["x", "bias"], ["y"])]
    ports = [tensor_info(name, np.int64, shape) for name, shape in (("x", ["n", None, 2]), ("bias", [2]))]
    model = make_model(nodes, ports, [tensor_info("y", np.int64, ["n", "m", 2])], {"bias": np.array([1, 2])})
    model.producer_name, model.model_version, model.doc_string = "maker", 7, "about"
    helper.set_model_props(model, {"key": "value"})
    session = ort.InferenceSession(model.SerializeToString())
    assert [str(port) for port in session.get_inputs()] == [
        "NodeArg(name='x', type='tensor(int64)', shape=['n', None, 2])"
    ]
    assert [(port.name, port.shape) for port in session.get_outputs()] == [("y", ["n", "m", 2])]
    assert [port.name for port in session.get_overridable_initializers()] == ["bias"]
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.version, meta.description, meta.graph_name) == ("maker", 7, "about", "test")
    assert meta.custom_metadata_map == {"key": "value"}
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert (session.end_profiling(), session.get_profiling_start_time_ns()) == ("", 0)
    x = np.zeros((1, 1, 2), np.int64)
    assert session.run(None, {"x": x, "bias": np.array([5, 6])})[0].tolist() == [[[5, 6]]]
    assert session.run(None, {"x": x})[0].tolist() == [[[1, 2]]]


def test_outputs_come_in_the_order_asked_for(ort):
    nodes = [helper.make_node("Neg", ["x"], ["a"]), helper.make_node("Shape", ["x"], ["b"])]
    session = ort.InferenceSession(make_model(nodes, {"x": X}, ["a", "b"]).SerializeToString())
    assert [output.ndim for output in session.run(("b", "a"), {"x": X})] == [1, 2]
    assert [output.ndim for output in session.run([], {"x": X})] == [2, 1]


def test_outputs_are_the_callers_own():
    nodes = [helper.make_node("Identity", ["x"], ["same"]), helper.make_node("Identity", ["weight"], ["stored"])]
    model = make_model(nodes, {"x": X}, ["same", "stored"], {"weight": X})
    session, x = pyort.InferenceSession(model.SerializeToString()), X.copy()
    for _ in range(2):
        for output in session.run(["same", "stored", "same"], {"x": x}):
            np.testing.assert_array_equal(output, X)
            output[...] = -1


def test_a_session_dies_with_its_last_reference_and_its_outputs_live_on():
    session = pyort.InferenceSession(MODEL)
    (y,) = session.run(None, {"x": X})
    core = weakref.ref(session._session)
    gc.disable()
    try:
        del session
        assert core() is None
    finally:
        gc.enable()
    np.testing.assert_array_equal(y, 2 * X + 1)


def test_terminate(ort, affine):
    options = ort.RunOptions()
    options.terminate = True
    with raises(ort, "Fail", "terminate flag"):
        affine.run(None, {"x": X}, options)
    options.terminate = False
    np.testing.assert_array_equal(affine.run(None, {"x": X}, options)[0], 2 * X + 1)


@pytest.mark.parametrize(("kind", "noun"), [("SessionOptions", "session"), ("RunOptions", "run")])
def test_options(ort, kind, noun):
    options = getattr(ort, kind)()
    add, get = (getattr(options, f"{verb}_{noun}_config_entry") for verb in ("add", "get"))
    options.logid, options.log_severity_level = "name", 3
    add("key", "value")
    assert (options.logid, options.log_severity_level, get("key")) == ("name", 3, "value")
    for error, mistake in [
        (RuntimeError, lambda: get("absent")),
        (RuntimeError, lambda: add("", "value")),
        (TypeError, lambda: add("key", 1)),
        (TypeError, lambda: setattr(options, "log_severity_level", 1.5)),
        (AttributeError, lambda: setattr(options, "log_id", "misspelt")),
    ]:
        with pytest.raises(error):
            mistake()


def test_a_free_dimension_can_be_fixed(ort):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 1)
    session = ort.InferenceSession(MODEL, options)
    assert session.get_inputs()[0].shape == [1, 4]
    with raises(ort, "InvalidArgument", "Got: 2 Expected: 1"):
        session.run(None, {"x": X})


def test_an_unknown_provider_is_a_warning(ort):
    with pytest.warns(UserWarning, match="'AbsentExecutionProvider' is not in available provider names"):
        session = ort.InferenceSession(MODEL, providers=["AbsentExecutionProvider", "CPUExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_run_with_ort_values(ort, affine):
    (y,) = affine.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(X)})
    (z,) = affine.run(None, {"x": y})
    np.testing.assert_array_equal(z, 4 * X + 3)
    with raises(ort, "InvalidArgument", "Invalid rank"):
        affine.run_with_ort_values(["y"], {"x": ort.OrtValue.ortvalue_from_numpy(X[0])})


def test_threads_share_a_session_with_shapes_of_their_own(session):
    def work(seed):
        random = np.random.default_rng(seed)
        for _ in range(100):
            x = random.integers(-9, 9, (random.integers(0, 6), 4)).astype(np.float32)
            np.testing.assert_array_equal(session.run(None, {"x": x})[0], 2 * x + 1)
            with pytest.raises(InvalidArgument):
                session.run(None, {"x": x[:, :3]})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))


def test_an_output_of_undeclared_shape_has_the_names_of_the_dimensions_that_reach_it():
    text = '<ir_version: 10, opset_import: ["": 21]> g(float[n, m, 3] x) => (float[] y) { y = Transpose(x) }'
    session = pyort.InferenceSession(onnx.parser.parse_model(text).SerializeToString())
    assert session.get_outputs()[0].shape == [3, "m", "n"]
