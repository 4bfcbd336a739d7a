"""The conformance suite's plugin, through the Python API."""

import gc
import pickle

import numpy as np
import onnx
import pytest

import pyort
from pyort import backend
from pyort.capi.onnxruntime_pybind11_state import EPFail, Fail, InvalidArgument
from pyort.providers.hardware import accelerators

X = {"x": np.float32([1, -1, 2])}


def model_of(body, outputs="float[3] y"):
    header = '<ir_version: 10, opset_import: ["": 21]>'
    return onnx.parser.parse_model(f"{header} g(float[3] x) => ({outputs}) <float[3] w = {{1, 2, 3}}> {{ {body} }}")


SPLIT = model_of("a = Mul(x, w) unread = Neg(a) b = Add(a, x) c = Abs(b) y = Neg(c)").SerializeToString()


@pytest.fixture(autouse=True)
def registered(plugin_path):
    pyort.register_execution_provider_library("tests", plugin_path)
    yield
    pyort.unregister_execution_provider_library("tests")
    gc.collect()


def options_for(name, **settings):
    options = pyort.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options.add_provider_for_devices([device for device in pyort.get_ep_devices() if device.ep_name == name], settings)
    return options


def assert_split(session):
    assert session.run(None, X)[0].tolist() == [-2, -3, -8]


def operators_by_provider(session):
    parts = session.get_provider_graph_assignment_info()
    return sorted((part.ep_name, [node.op_type for node in part.get_nodes()]) for part in parts)


def test_a_provider_is_chosen_by_device_name_policy_or_delegate():
    by_device = pyort.InferenceSession(SPLIT, options_for("TestFusing"))
    cpu, fused = ("CPUExecutionProvider", ["Abs"]), [("TestFusing", ["Mul", "Add"]), ("TestFusing", ["Neg"])]
    assert operators_by_provider(by_device) == [cpu, *fused]
    by_policy, by_delegate = pyort.SessionOptions(), pyort.SessionOptions()
    by_policy.set_provider_selection_policy(pyort.OrtExecutionProviderDevicePolicy.MAX_EFFICIENCY)
    by_delegate.set_provider_selection_policy_delegate(lambda devices, *_: devices[:1])
    for options, providers in ((None, ["TestKernels"]), (by_policy, None), (by_delegate, None)):
        session = pyort.InferenceSession(SPLIT, options, providers)
        assert session.get_providers()[0] == "TestKernels"
        assert_split(session)
    by_delegate.set_provider_selection_policy_delegate(lambda *_: 1 / 0)
    with pytest.raises(Exception, match=r"delegate.*ZeroDivisionError"):
        pyort.InferenceSession(SPLIT, by_delegate)


def test_an_unavailable_provider_warns_and_the_cpu_stands_in():
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        assert_split(pyort.InferenceSession(SPLIT, providers=["CUDAExecutionProvider"]))


def test_streams_memory_and_dynamic_options(noted):
    device = next(device for device in pyort.get_ep_devices() if device.ep_name == "TestKernels")
    info, stream = device.memory_info(pyort.OrtDeviceMemoryType.DEFAULT), device.create_sync_stream()
    value = pyort.OrtValue.ortvalue_from_shape_and_type([3], np.float32, memory_info=info)
    pyort.copy_tensors([pyort.OrtValue.ortvalue_from_numpy(X["x"])], [value], stream)
    assert noted("copy on a stream") == 1
    session = pyort.InferenceSession(SPLIT, options_for("TestKernels"))
    assert session.run(None, {"x": value})[0].tolist() == [-2, -3, -8]
    session.set_ep_dynamic_options({"speed": "high"})
    assert noted("speed=high") == 1


def test_a_session_with_a_plugin_pickles_and_gives_inner_values():
    session = pickle.loads(pickle.dumps(pyort.InferenceSession(SPLIT, options_for("TestKernels"))))
    assert session.get_providers()[0] == "TestKernels"
    assert session.run(["b"], X)[0].tolist() == [2, -3, 8]


@pytest.mark.parametrize("embeds", [False, True])
def test_a_compiled_model_has_no_unused_output_and_loads(tmp_path, noted, embeds):
    (tmp_path / "m.onnx").write_bytes(SPLIT)
    pyort.ModelCompiler(options_for("TestFusing"), tmp_path / "m.onnx", embeds).compile_to_file()
    compiled = onnx.load(tmp_path / "m_ctx.onnx")
    nodes = [(node.op_type, list(node.output)) for node in compiled.graph.node]
    assert nodes == [("EPContext", ["b"]), ("Abs", ["c"]), ("EPContext", ["y"])]
    assert_split(pyort.InferenceSession(tmp_path / "m_ctx.onnx", options_for("TestFusing")))
    assert noted("loaded a context") == 2
    assert pyort.get_compatibility_info_from_model(tmp_path / "m_ctx.onnx", "TestFusing") == "format 1"
    compiled.metadata_props[0].value = "format 0"
    with pytest.raises(Fail, match="not supported by TestFusing"):
        pyort.InferenceSession(compiled.SerializeToString(), options_for("TestFusing"))


def test_a_failed_compilation_leaves_no_file(tmp_path):
    with pytest.raises(EPFail, match="told to fail"):
        pyort.ModelCompiler(options_for("TestFusing", fail="Compile"), SPLIT, True).compile_to_file(tmp_path / "a.onnx")
    with pytest.raises(Fail, match="absent"):
        pyort.ModelCompiler(options_for("TestFusing"), SPLIT, True, "absent/w", 0).compile_to_file(tmp_path / "a.onnx")
    with pytest.raises(InvalidArgument, match="folder"):
        pyort.ModelCompiler(options_for("TestFusing"), SPLIT, True, "../w", 0).compile_to_file(tmp_path / "a.onnx")
    assert list(tmp_path.iterdir()) == []


def test_python_functions_keep_what_was_compiled_and_place_initializers():
    kept, located = {}, []
    locate = lambda name, value, before: located.append((name, value.numpy().tolist(), before))  # noqa: E731
    compiler = pyort.ModelCompiler(options_for("TestFusing"), SPLIT, get_initializer_location_func=locate)
    compiler.set_ep_context_data_write_func(lambda name, data: kept.update({name: data.read()}))
    model, options = compiler.compile_to_bytes(), options_for("TestFusing")
    assert located == [("w", [1, 2, 3], None)]

    def read(name, buffer):
        buffer.allocate(len(kept[name]))
        buffer.write(kept[name])

    options.set_ep_context_data_read_func(read, 100)
    assert_split(pyort.InferenceSession(model, options))
    options.set_ep_context_data_read_func(read, 1)
    with pytest.raises(InvalidArgument, match="at most 1 bytes"):
        pyort.InferenceSession(model, options)

    options = options_for("TestFusing", no_callbacks="1")
    options.set_ep_context_data_read_func(read, 100)
    with pytest.raises(Exception, match="does not support the registered EPContext data read callback"):
        pyort.InferenceSession(model, options)
    compiler = pyort.ModelCompiler(options, SPLIT)
    compiler.set_ep_context_data_write_func(print)
    with pytest.raises(Exception, match="does not support the registered EPContext data write callback"):
        compiler.compile_to_bytes()


def test_the_backend_says_which_nodes_a_provider_took():
    on_plugin = backend.for_provider("TestKernels")
    for op_type, expected in (("Neg", [-1, 1, -2]), ("Abs", [1, 1, 2])):
        assert on_plugin.run_model(model_of(f"y = {op_type}(x)"), X)[0].tolist() == expected
    assert on_plugin.taken == {"TestKernels": {"Neg": 1}, "CPUExecutionProvider": {"Abs": 1}}


def test_graphics_cards_and_accelerators_are_found(tmp_path):
    cards = {"a": ("0x030200", "0x10de"), "b": ("0x020000", "0x8086"), "c": ("0x120000", "0x8086")}
    for address, (kind, vendor) in cards.items():
        (tmp_path / address).mkdir()
        for name, text in (("class", kind), ("vendor", vendor), ("device", "0x2a")):
            (tmp_path / address / name).write_text(text + "\n")
    assert [(x.type, x.vendor, x.device_id) for x in accelerators(str(tmp_path))] == [
        (1, "NVIDIA", 42),
        (3, "Intel", 42),
    ]
