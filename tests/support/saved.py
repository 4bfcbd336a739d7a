"""Models as ONNX Runtime saves them."""

import onnx
import onnx.parser
import onnxruntime
from onnx import numpy_helper


def parsed(text, opset=17, **weights):
    header = f'<ir_version: 8, opset_import: ["": {opset}, "com.microsoft": 1, "ai.onnx.ml": 3]>'
    model = onnx.parser.parse_model(f"{header} graph {text}")
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def saved_by_onnxruntime(model, path):
    """At its highest level, and in the format that the path's ending names."""
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level, options.intra_op_num_threads = str(path), 3, 1
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return path
