"""Runs a model on the WebGPU plugin and on the CPU: webgpu_plugin.py MODEL FEEDS.npz [capture GENERATIONS]"""

import json
import sys
from collections import Counter

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_webgpu as plugin

path, feeds = sys.argv[1], dict(np.load(sys.argv[2]))
ort.register_execution_provider_library("webgpu", plugin.get_library_path())
device = next(device for device in ort.get_ep_devices() if device.ep_name == plugin.get_ep_name())
on_cpu = ort.InferenceSession(path, providers=["CPUExecutionProvider"])


def error_of(actual, inputs):
    expected = on_cpu.run(None, inputs)[0]
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def open_session(settings):
    options = ort.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options.add_provider_for_devices([device], settings)
    return ort.InferenceSession(path, options, enable_fallback=False)


def captured_errors(session):
    """Each cycle captures, replays on new data and releases."""
    ((name, array),), output = feeds.items(), session.get_outputs()[0]
    shapes = (array.shape, on_cpu.run(None, feeds)[0].shape)
    x, y = (session.create_ortvalue_from_shape_and_type(shape, np.float32, "webgpu") for shape in shapes)
    binding, options, errors = session.io_binding(), ort.RunOptions(), []
    binding.bind_ortvalue_input(name, x)
    binding.bind_ortvalue_output(output.name, y)
    for graph_id in (1, 2, 1):
        options.add_run_config_entry("gpu_graph_id", str(graph_id))
        for step in range(3):
            data, result = array * (1 + graph_id + step), np.empty(shapes[1], np.float32)
            ort.copy_tensors([ort.OrtValue.ortvalue_from_numpy(data)], [x])
            session.run_with_iobinding(binding, options)
            ort.copy_tensors([y], [ort.OrtValue.ortvalue_from_numpy(result)])
            errors.append(error_of(result, {name: data}))
        later = session.create_ortvalue_from_shape_and_type(shapes[1], np.float32, "webgpu")
        ort.copy_tensors([ort.OrtValue.ortvalue_from_numpy(np.full(shapes[1], 7, np.float32))], [later])
        binding.bind_ortvalue_output(output.name, later)
        session.run_with_iobinding(binding, options)
        ort.copy_tensors([later], [ort.OrtValue.ortvalue_from_numpy(result)])
        assert (result == 7).all(), "a replay wrote an output that was bound after the capture"
        binding.bind_ortvalue_output(output.name, y)
        session.release_captured_graph(graph_id)
    return errors


try:
    session = open_session(
        {"enableGraphCapture": "1", "sessionBufferPoolGenerations": sys.argv[4]} if sys.argv[3:] else {}
    )
except Exception as error:
    print(json.dumps({"refused": str(error)}))
else:
    errors = (
        captured_errors(session) if sys.argv[3:] else [error_of(session.run(None, feeds)[0], feeds) for _ in range(2)]
    )
    nodes = Counter(part.ep_name for part in session.get_provider_graph_assignment_info() for _ in part.get_nodes())
    print(json.dumps({"error": max(errors), "nodes": nodes}))
