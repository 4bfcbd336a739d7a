"""Writes a small model that names a color: `python make_model.py color.onnx`.

Input `rgb` is float32 [batch, 3], from 0 to 255. Output `probabilities` has a column for each of the names in the
metadata entry `colors`. The nearer a named color is, the more likely it is.
"""

import sys

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save

COLORS = {
    "black": (0, 0, 0),
    "white": (255, 255, 255),
    "red": (255, 0, 0),
    "orange": (255, 165, 0),
    "yellow": (255, 255, 0),
    "green": (0, 160, 0),
    "blue": (0, 0, 255),
    "purple": (128, 0, 128),
}
SPREAD = 80.0**2

# The softmax of -|rgb - center|² ignores the term |rgb|², and what is left is linear.
centers = np.array(list(COLORS.values()), np.float32)
weights = {"weight": 2 * centers.T / SPREAD, "bias": -np.square(centers).sum(axis=1) / SPREAD}
graph = helper.make_graph(
    [
        helper.make_node("MatMul", ["rgb", "weight"], ["product"]),
        helper.make_node("Add", ["product", "bias"], ["scores"]),
        helper.make_node("Softmax", ["scores"], ["probabilities"]),
    ],
    "color",
    [helper.make_tensor_value_info("rgb", TensorProto.FLOAT, ["batch", 3])],
    [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["batch", len(COLORS)])],
    [numpy_helper.from_array(array, name) for name, array in weights.items()],
)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
helper.set_model_props(model, {"colors": ",".join(COLORS)})
save(model, sys.argv[1])
