"""The inner names, modules and exception classes that tools and libraries rely on."""

import inspect
import json
import os
import pickle
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from onnxruntime.capi import _pybind_state as real_state

import pyort
from pyort.api.alias import alias_path
from support.models import assert_same
from support.native import affine_model, run_command

X = np.ones((2, 4), np.float32)


def inner(ort, path):
    return import_module(f"{ort.__name__}.{path}")


def model_of(text):
    header = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1, "ai.onnx.ml": 3]>'
    return onnx.parser.parse_model(f"{header} g {text}").SerializeToString()


def test_every_name_of_the_extension_module_is_there():
    ours = inner(pyort, "capi.onnxruntime_pybind11_state")
    unused = {"SessionObjectInitializer", "get_session_initializer", "is_webgpu_graph_capture_enabled"}
    unused |= {"webgpu_context_id", "name", "value"}
    for name, theirs in vars(real_state).items():
        if name[0] != "_" and name not in unused and not inspect.ismodule(theirs):
            members = [key for key in vars(theirs) if key[0] != "_"] if inspect.isclass(theirs) else []
            assert [key for key in members if key not in unused and not hasattr(getattr(ours, name), key)] == [], name
            assert getattr(inner(pyort, "capi._pybind_state"), name) is getattr(ours, name)


def test_the_low_level_classes(ort):
    state = inner(ort, "capi._pybind_state")
    session = state.InferenceSession(
        state.get_default_session_options(), affine_model().SerializeToString(), False, False
    )
    session.initialize_session(["CPUExecutionProvider"], [{}], set())
    assert [item.name for item in session.inputs_meta + session.outputs_meta] == ["x", "y"]
    device = state.OrtDevice(state.OrtDevice.cpu(), state.OrtDevice.default_memory(), 0)
    binding = state.SessionIOBinding(session)
    binding.bind_ortvalue_input("x", state.OrtValue.ortvalue_from_numpy(X, device))
    binding.bind_output("y", device)
    session.run_with_iobinding(binding, None)
    exported = binding.get_outputs()[0].to_dlpack()
    assert_same(ort.OrtValue(state.OrtValue.from_dlpack(exported)).numpy(), 3 * X)


def test_the_way_from_a_wrapper_to_its_low_level_object(ort, affine):
    state, binding = inner(ort, "capi._pybind_state"), affine.io_binding()
    assert isinstance(affine._sess, state.InferenceSession)
    assert affine._providers[-1] == "CPUExecutionProvider"
    binding._iobinding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(X)._ortvalue)
    binding._iobinding.bind_output("y", ort.OrtDevice.make("cpu", 0)._get_c_device())
    affine._sess.run_with_iobinding(binding._iobinding, None)
    assert_same(binding.copy_outputs_to_cpu(), [3 * X])
    vector = state.OrtValueVector()
    vector.push_back_batch([X], [X.ctypes.data], [X.dtype], [X.shape], [state.OrtDevice(0, 0, 0)])
    assert vector[0].data_ptr() == X.ctypes.data


def test_normalizing_providers(ort):
    normalize = inner(ort, "capi.onnxruntime_inference_collection").check_and_normalize_provider_args
    assert normalize(["a", ("b", {1: 2})], None, ["a", "b"]) == (["a", "b"], [{}, {"1": "2"}])
    with pytest.warns(UserWarning, match="Duplicate provider 'a'"):
        assert normalize(["a", "a"], [{1: 2}, {}], ["a"]) == (["a"], [{"1": "2"}])
    for providers, options in ((3, None), ([3], None), (["a"], []), ([("a", {})], [{}]), (["a"], [3])):
        with pytest.raises(ValueError, match="provider"):
            normalize(providers, options, ["a"])


def test_setting_an_unknown_provider(affine):
    with (
        pytest.warns(UserWarning, match="not in available"),
        pytest.raises(RuntimeError, match="Unknown Provider Type"),
    ):
        affine.set_providers(["Nope"])


def test_kernel_definitions_and_incompatibilities(ort):
    state = inner(ort, "capi._pybind_state")
    ranges = [kernel.version_range for kernel in state.get_all_opkernel_def() if kernel.op_name == "Softmax"]
    assert (min(ranges)[0], max(ranges)[1]) == (1, 2**31 - 1)
    details = state.get_hardware_device_ep_incompatibility_details(
        "CPUExecutionProvider", state.get_hardware_devices()[0]
    )
    assert details == {"reasons_bitmask": 0, "notes": None, "error_code": 0}


def test_the_examples_give_what_the_real_ones_do():
    import onnxruntime.datasets

    for name in ("mul_1.onnx", "sigmoid.onnx", "logreg_iris.onnx"):
        ours, theirs = (ort.InferenceSession(inner(ort, "datasets").get_example(name)) for ort in (pyort, onnxruntime))
        assert str(ours.get_inputs()[0]) == str(theirs.get_inputs()[0])
        (port,) = theirs.get_inputs()
        feed = {port.name: np.random.default_rng(0).random(port.shape, np.float32)}
        assert_same(ours.run(None, feed), theirs.run(None, feed))
    with pytest.raises(FileNotFoundError, match="Unable to find example"):
        inner(pyort, "datasets").get_example("../__init__.py")


def test_the_backend_under_its_other_name(ort):
    backend = inner(ort, "backend.backend").OnnxRuntimeBackend
    model = model_of("(float[2,4] x) => (float[2,4] y) { y = Neg(x) }")
    prepared = backend.prepare(model, intra_op_num_threads=1, unknown=1)
    assert backend.prepare(prepared) is prepared
    assert isinstance(prepared, inner(ort, "backend.backend_rep").OnnxRuntimeBackendRep)
    assert type(prepared.run(X)) is list
    assert_same(backend.run_model(model, [X]), [-X])
    assert backend.is_opset_supported(affine_model()) == (True, "")
    for keyword in ("optimized_model_filepath", "enable_profiling", "terminate"):
        with pytest.raises(RuntimeError, match="not permitted via the backend API"):
            backend.run_model(model, [X], **{keyword: 1})


def ints(*numbers):
    return np.array(numbers, np.int64)


@pytest.mark.parametrize(
    ("graph", "feed", "kind", "words"),
    [
        ("(float[?,?] x, int64[?] s) => (float[?] y) { y = Reshape(x, s) }", {"s": ints(5)}, "Fail", "Non-zero status"),
        (
            "(float[?,?] x, int64[?] s) => (float[?,?] y) { y = Gather(x, s) }",
            {"s": ints(5)},
            "InvalidArgument",
            "out of",
        ),
        ("(float[?,?] x) => (float[?,?] y) { y = MatMul(x, x) }", {}, "Fail", "while running"),
        (
            "(double[2,4] x) => (double[2,4] y) { y = Neg(x) }",
            {},
            "InvalidArgument",
            "Unexpected input data type. Actual: (tensor(float)) , expected: (tensor(double))",
        ),
        (
            "(float[2,3] x) => (float[2,3] y) { y = Neg(x) }",
            {},
            "InvalidArgument",
            "input: x for the following indices",
        ),
        ("(float[2,4] x) => (float[2,4] y) { y = Nope(x) }", {}, "InvalidGraph", "No Op registered for Nope"),
        (
            "(float[2,4] x) => (float[2,4] y) { y = com.microsoft.Nope(x) }",
            {},
            "Fail",
            "is not a registered function/op",
        ),
        ("(float[2,4] x) => (float[2,4] y) { y = Neg(q) }", {}, "InvalidArgument", "'q' is not a graph input"),
        ("(float[2,4] x) => (float[2,4] y) { y = Neg(x) y = Neg(x) }", {}, "Fail", "Duplicate definition of name"),
        ("(float[2,4] x) => (float[2,4] y) { a = Add(x, y) y = Neg(a) }", {}, "Fail", "the graph is not acyclic"),
        ("(float[2,4] x, int64[1] s) => (float[2,4] y) { y = Add(x, s) }", {}, "Fail", "Type Error"),
    ],
)
def test_each_kind_of_error_has_the_same_class_and_key_words(ort, graph, feed, kind, words):
    with pytest.raises(getattr(ort.capi.onnxruntime_pybind11_state, kind)) as caught:
        ort.InferenceSession(model_of(graph)).run(None, {"x": X} | feed)
    assert type(caught.value).__name__ == kind
    assert words in str(caught.value)


def test_an_error_keeps_the_class_of_its_own_code_too_even_through_a_pickle():
    state = pyort.capi.onnxruntime_pybind11_state
    with pytest.raises(state.InvalidArgument) as caught:
        pyort.InferenceSession(model_of("(float[?,?] x) => (float[?,?] y) { y = MatMul(x, x) }")).run(None, {"x": X})
    again = pickle.loads(pickle.dumps(caught.value))
    assert (type(again), str(again)) == (type(caught.value), str(caught.value))
    assert isinstance(again, state.Fail)


def test_a_callback_that_raises_fails_the_call(ort):
    compiler = ort.ModelCompiler(ort.SessionOptions(), affine_model().SerializeToString())
    with pytest.raises(ort.capi.onnxruntime_pybind11_state.Fail, match="division by zero"):
        compiler.compile_to_stream(lambda _: 1 / 0)


def test_raw_bytes_are_strings(ort):
    session = ort.InferenceSession(model_of("(string[2] x) => (string[2] y) { y = Identity(x) }"))
    assert session.run(None, {"x": np.array([b"must", b"have"], np.void)})[0].tolist() == ["must", "have"]


def configured(settings):
    model = affine_model()
    model.metadata_props.add(key="ort_config", value=settings)
    return model.SerializeToString()


def test_settings_in_a_models_metadata(ort, monkeypatch):
    settings = {"inter_op_num_threads": 5, "intra_op_num_threads": 2, "execution_mode": 1, "other": 1}
    model = configured(json.dumps({"session_options": settings}))
    assert ort.InferenceSession(model).get_session_options().inter_op_num_threads == 0
    assert pyort.InferenceSession(model, read_config_from_model=1).get_session_options().inter_op_num_threads == 5
    monkeypatch.setenv("ORT_LOAD_CONFIG_FROM_MODEL", "1")
    options = ort.InferenceSession(model).get_session_options()
    assert (options.intra_op_num_threads, options.execution_mode) == (2, ort.ExecutionMode.ORT_PARALLEL)


def test_a_variable_that_a_c_host_sets_after_python_has_started_counts():
    model = configured(json.dumps({"session_options": {"inter_op_num_threads": 5}}))
    os.putenv("ORT_LOAD_CONFIG_FROM_MODEL", "1")  # This bypasses os.environ, as C's setenv does.
    try:
        assert pyort.InferenceSession(model).get_session_options().inter_op_num_threads == 5
    finally:
        os.unsetenv("ORT_LOAD_CONFIG_FROM_MODEL")


@pytest.mark.parametrize("text", ["{", "[]", '{"session_options": {"execution_mode": 7}}', "[" * 100_000])
def test_malformed_settings_in_a_model(text):
    with pytest.raises(pyort.capi.onnxruntime_pybind11_state.Fail, match="ort_config"):
        pyort.InferenceSession(configured(text), read_config_from_model=1)


def test_a_dimension_that_is_overridden_with_minus_one_stays_free(ort):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("batch", -1)
    session = ort.InferenceSession(affine_model().SerializeToString(), options)
    assert_same(session.run(None, {"x": X}), [3 * X])


def under_the_alias(script, *arguments):
    return run_command(sys.executable, "-c", script, *arguments, env={"PYTHONPATH": alias_path()}).stdout


def test_the_installed_quantizer_runs_on_pyort(tmp_path):
    onnx.save(affine_model(), tmp_path / "float.onnx")
    script = """if True:
        import sys, numpy, onnxruntime.backend, onnxruntime.backend.backend_rep, onnxruntime.datasets
        from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
        quantizer = MatMulBnb4Quantizer(__import__("onnx").load(sys.argv[1]), 1, 16)
        quantizer.process()
        model = quantizer.model.model
        print(onnxruntime.backend.run(model, numpy.ones((1, 4), "f")), model.graph.node[0].op_type)
        assert "onnxruntime_pybind11" not in open("/proc/self/maps").read()"""
    assert under_the_alias(script, tmp_path / "float.onnx") == "[array([[3., 3., 3., 3.]], dtype=float32)] MatMulBnb4\n"


def test_a_tool_that_is_not_installed_says_what_to_install():
    script = """if True:
        import importlib, sys, numpy, onnxruntime
        import pyort.api.type_helper
        sys.path.remove(sys.argv[1])
        from onnxruntime.transformers.io_binding_helper import TypeHelper
        print(TypeHelper.ort_type_to_numpy_type("tensor(float16)") is numpy.float16)
        for name in ("quantization", "quantization.calibrate", "transformers.optimizer", "tools"):
            try:
                importlib.import_module(f"onnxruntime.{name}")
            except ModuleNotFoundError as error:
                print("pip install onnxruntime" in str(error))"""
    assert under_the_alias(script, Path(real_state.__file__).parents[2]).split() == ["True"] * 5
