"""Builds small models, and runs them on pyort's core and on ONNX Runtime."""

import os

import numpy as np
from onnx import helper, numpy_helper

from pyort.runtime.options import DISABLE_ALL, NATIVE_KERNELS_KEY, SessionOptions
from pyort.runtime.session import Session


def tensor_info(name, dtype, shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def make_model(nodes, inputs, outputs, constants=None, opset=21, domains=None):
    """`inputs` is a list of value infos, or a dict of example arrays. An output may be just a name."""
    if isinstance(inputs, dict):
        inputs = [tensor_info(name, array.dtype, array.shape) for name, array in inputs.items()]
    outputs = [helper.make_empty_tensor_value_info(item) if isinstance(item, str) else item for item in outputs]
    initializers = [numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    opsets = {"": opset} | {node.domain: 1 for node in nodes if node.domain} | (domains or {})
    imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=10)


def node_model(op_type, inputs, *, outputs=1, opset=21, domain="", constant=(), **attributes):
    """A model of one node, and its feeds. An input may be None; those whose indices are in `constant` are weights."""
    names = ["" if array is None else f"x{index}" for index, array in enumerate(inputs)]
    arrays = {name: np.asarray(array) for name, array in zip(names, inputs, strict=True) if name}
    constants = {f"x{index}": arrays.pop(f"x{index}") for index in constant}
    results = [f"y{index}" for index in range(outputs)]
    node = helper.make_node(op_type, names, results, name="tested", domain=domain, **attributes)
    if domain == "ai.onnx.ml":
        return make_model([node], arrays, results, constants, domains={domain: min(opset, 5)}), arrays
    return make_model([node], arrays, results, constants, opset), arrays


def open_session(model, *, level=None, threads=0, config=None):
    options = SessionOptions()
    options.intra_op_num_threads = threads
    if level is not None:
        options.graph_optimization_level = level
    for key, value in (config or {}).items():
        options.add_config_entry(key, value)
    return Session(model.SerializeToString(), options)


def open_reference(model):
    """Every node as written, by its numpy definition."""
    return open_session(model, level=DISABLE_ALL, config={NATIVE_KERNELS_KEY: "0"})


def run_all(session, feeds):
    return session.run(feeds, [port.name for port in session.outputs])


def run_model(model, feeds):
    return run_all(open_session(model), feeds)


def run_node(op_type, *inputs, **arguments):
    """The node's output, or the list of them."""
    results = run_model(*node_model(op_type, inputs, **arguments))
    return results[0] if len(results) == 1 else results


def run_on_onnxruntime(model, feeds):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def assert_same(actual, expected, rtol=1e-5, atol=1e-6):
    """Equal structure, types and shapes; floats within the tolerances, and everything else exactly."""
    if isinstance(expected, (list, tuple)):
        assert len(actual) == len(expected)
        for mine, theirs in zip(actual, expected, strict=True):
            assert_same(mine, theirs, rtol, atol)
    elif isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert_same(np.array(list(actual.values())), np.array(list(expected.values())), rtol, atol)
    elif expected is None:
        assert actual is None
    else:
        expected = np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if "float" in expected.dtype.name:
            np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol, atol)
        else:
            np.testing.assert_array_equal(actual, expected)


def assert_agrees_with_onnxruntime(op_type, *inputs, rtol=1e-4, atol=1e-5, **arguments):
    model, feeds = node_model(op_type, inputs, **arguments)
    expected = run_on_onnxruntime(model, feeds)
    assert_same(run_all(open_reference(model), feeds), expected, rtol, atol)
    assert_same(run_model(model, feeds), expected, rtol, atol)
