"""Ordinary mistakes get ONNX Runtime's class of exception, and the words that programs search for."""

import numpy as np
import onnx
import pytest

import pyort
from support.native import affine_model
from support.saved import parsed

MODEL = affine_model().SerializeToString()
X = np.ones((2, 4), np.float32)


def options_of(ort, config=(), **settings):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    for name, value in settings.items():
        setattr(options, name, value)
    for entry in config:
        options.add_session_config_entry(*entry)
    return options


def run_into(ort, buffer):
    session = ort.InferenceSession(MODEL)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(buffer))
    session.run_with_iobinding(binding)


def update(ort, array):
    ort.OrtValue.ortvalue_from_numpy(X.copy()).update_inplace(ort.OrtValue.ortvalue_from_numpy(array))


def load_strictly(ort, output):
    model = parsed(f"(float[2] x) => ({output} y) {{ y = Neg(x) }}").SerializeToString()
    ort.InferenceSession(model, options_of(ort, [("session.strict_shape_type_inference", "1")]))


def feed_mixed_keys(ort):
    text = "(map(int64,float) x) => (float[1,1] y) { y = ai.onnx.ml.DictVectorizer<int64_vocabulary = [0]>(x) }"
    ort.InferenceSession(parsed(text).SerializeToString()).run(None, {"x": {0: 1.0, "a": 2.0}})


def select_nothing(ort):
    options = options_of(ort)
    options.set_provider_selection_policy_delegate(lambda *_: [])
    ort.InferenceSession(MODEL, options)


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda ort: run_into(ort, X[:, :3].copy()), "RuntimeError", "Got invalid dimensions for output: y"),
        (lambda ort: run_into(ort, X[0].copy()), "RuntimeError", "Invalid rank for output: y"),
        (lambda ort: run_into(ort, X.astype(int)), "RuntimeError", "Unexpected output data type"),
        (lambda ort: update(ort, X[0]), "RuntimeError", "must have the same size"),
        (lambda ort: update(ort, X.astype(np.int32)), "RuntimeError", "must have the same data type"),
        (lambda ort: options_of(ort, [("a", "b" * 9000)]), "RuntimeError", "is longer than maximum length"),
        (lambda ort: options_of(ort).set_ep_context_data_read_func(print, 0), "RuntimeError", "greater than zero"),
        (lambda ort: options_of(ort).register_custom_ops_library("./absent.so"), "Fail", "Failed to load library"),
        (lambda ort: options_of(ort).add_provider_for_devices([], {}), "InvalidArgument", "one or more OrtEpDevice"),
        (lambda ort: load_strictly(ort, "float[3]"), "Fail", "ShapeInferenceError"),
        (lambda ort: load_strictly(ort, "double[2]"), "Fail", "Type Error"),
        (feed_mixed_keys, "RuntimeError", "type  <class 'str'>, it cannot be linked to C type int64_t"),
        (select_nothing, "Fail", "did not select anything"),
    ],
)
def test_a_mistake_in_a_call(ort, mistake, kind, words):
    with pytest.raises(getattr(ort.capi.onnxruntime_pybind11_state, kind, RuntimeError), match=words):
        mistake(ort)


def test_wrong_affinities_are_a_runtime_error(ort):
    options = options_of(ort, [("session.intra_op_thread_affinities", "1;1;1")], intra_op_num_threads=2)
    with pytest.raises(RuntimeError, match="affinities"):
        ort.InferenceSession(MODEL, options, enable_fallback=0)


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"location": "../data"}, "External data path escapes model directory"),
        ({"location": "/data"}, "Absolute path not allowed"),
        ({"location": "absent"}, "External data path does not exist"),
        ({"location": "data", "offset": 4}, "out of bounds"),
        ({"location": "data", "length": 4}, "external data size mismatch"),
        ({"location": "*/_ORT_MEM_ADDR_/*"}, "in-memory address marker"),
    ],
)
def test_external_data_that_cannot_be_read(ort, entries, words, tmp_path):
    model = parsed("(float[64] x) => (float[64] y) { y = Add(x, w) }", w=np.zeros(64, np.float32))
    weight = model.graph.initializer[0]
    (tmp_path / "data").write_bytes(weight.raw_data)
    onnx.external_data_helper.set_external_data(weight, **entries)
    weight.ClearField("raw_data")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ort.capi.onnxruntime_pybind11_state.Fail, match=words):
        ort.InferenceSession(tmp_path / "model.onnx", options_of(ort))


@pytest.mark.parametrize("providers", [{"CPUExecutionProvider"}, [["CPUExecutionProvider", 1]]])
def test_a_malformed_list_of_providers_falls_back(providers):
    with pytest.warns(UserWarning, match="Falling back"):
        assert pyort.InferenceSession(MODEL, providers=providers).get_providers() == ["CPUExecutionProvider"]
    with pytest.raises(ValueError, match="'providers'"):
        pyort.InferenceSession(MODEL, providers=providers, enable_fallback=0)


def test_what_libraries_read_of_a_session(ort):
    session = ort.InferenceSession(MODEL)
    assert (session._model_bytes, session._fallback_providers) == (MODEL, ["CPUExecutionProvider"])
    session.disable_fallback()
    assert not session._enable_fallback


def test_a_node_that_is_joined_to_nothing_is_ignored(ort):
    model = affine_model()
    model.graph.node.add(op_type="Neg")
    assert ort.InferenceSession(model.SerializeToString()).run(None, {"x": X})[0].shape == X.shape
