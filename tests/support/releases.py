"""Writes the files that users keep, so that later releases can be tested on those of an earlier one.

To add a release, run this file with that release's pyort, and name a new folder in tests/api/samples. It uses only
the public API.
"""

import inspect
import json
import operator
import pickle
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import pyort

PUBLIC_MODULES = ["pyort", "pyort.ep", "pyort.backend", "pyort.capi.onnxruntime_pybind11_state"]
PUBLIC_MODULES += ["pyort.capi._pybind_state", "pyort.capi.onnxruntime_inference_collection"]
X = np.arange(-8, 8, dtype=np.float32).reshape(2, 8)
WEIGHT = (np.arange(320, dtype=np.float32).reshape(8, 40) % 7) - 3
BIAS = np.arange(40, dtype=np.float32)


def expected(bias=BIAS):
    return np.maximum(X @ WEIGHT * 2 + bias, 0)


def _model(*last):
    """Makes a layer with a constant to fold and a bias to override. `last` may turn "rectified" into the output."""
    nodes = [
        helper.make_node("Add", ["weight", "weight"], ["doubled"]),
        helper.make_node("MatMul", ["x", "doubled"], ["product"]),
        helper.make_node("Add", ["product", "bias"], ["sum"]),
        helper.make_node("Relu", ["sum"], ["rectified" if last else "y"]),
        *last,
    ]
    shapes = {"x": ["batch", 8], "bias": [40], "y": ["batch", 40]}
    x, bias, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shapes[name]) for name in shapes)
    weights = [numpy_helper.from_array(WEIGHT, "weight"), numpy_helper.from_array(BIAS, "bias")]
    opsets = [helper.make_opsetid("", 21), *(helper.make_opsetid(node.domain, 1) for node in last)]
    graph = helper.make_graph(nodes, "layer", [x, bias], [y], weights)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def _write_pickle(folder):
    """Pickles a session that has external data, an added initializer, settings and a Python operator."""
    pyort.custom_op("samples", "Negate", output_types=[np.float32])(operator.neg)
    model = _model(helper.make_node("Negate", ["rectified"], ["y"], domain="samples"))
    onnx.save(model, folder / "source.onnx", save_as_external_data=True, location="source.data")
    options = pyort.SessionOptions()
    options.intra_op_num_threads, options.logid = 3, "kept"
    options.graph_optimization_level = pyort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_free_dimension_override_by_name("batch", 2)
    options.add_initializer("bias", pyort.OrtValue.ortvalue_from_numpy(BIAS + 1))
    providers = [("CPUExecutionProvider", {"enableGraphCapture": "1"})]
    session = pyort.InferenceSession(folder / "source.onnx", options, providers)
    (folder / "session.pickle").write_bytes(pickle.dumps(session))
    for name in ("source.onnx", "source.data"):
        (folder / name).unlink()


def _write_models(folder):
    options = pyort.SessionOptions()
    options.optimized_model_filepath = folder / "optimized.onnx"
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "optimized.data")
    pyort.InferenceSession(_model().SerializeToString(), options)
    compiler = pyort.ModelCompiler(pyort.SessionOptions(), _model().SerializeToString())
    compiler.compile_to_file(str(folder / "compiled.onnx"))


def _write_adapter(folder):
    adapter = pyort.AdapterFormat()
    adapter.set_parameters({"bias": pyort.OrtValue.ortvalue_from_numpy(-BIAS)})
    adapter.export_adapter(folder / "bias.onnx_adapter")


def public_names():
    """Maps each public module, and each class in one, to the public names that it has."""
    names, classes = {}, set()
    for module in map(import_module, PUBLIC_MODULES):
        own = [name for name, item in vars(module).items() if getattr(item, "__module__", "").startswith("pyort")]
        names[module.__name__] = sorted(_public(getattr(module, "__all__", own)))
        for name in names[module.__name__]:
            if inspect.isclass(item := getattr(module, name)) and item not in classes:
                classes.add(item)
                own_bases = [base for base in item.__mro__ if base.__module__.startswith("pyort")]
                members = {*getattr(item, "__members__", ()), *(member for base in own_bases for member in vars(base))}
                names[f"{module.__name__}:{name}"] = sorted(_public(members))
    return names


def _public(names):
    return [name for name in names if not name.startswith("_")]


if __name__ == "__main__":
    destination = Path(sys.argv[1])
    destination.mkdir()
    for write in (_write_pickle, _write_models, _write_adapter):
        write(destination)
    lines = (f"{json.dumps(owner)}: {json.dumps(names)}" for owner, names in public_names().items() if names)
    (destination / "names.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
