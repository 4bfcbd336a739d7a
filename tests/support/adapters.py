"""A model that takes LoRA adapters."""

import numpy as np
from onnx import helper

from support.models import make_model, tensor_info


def base_weight(width):
    return (np.arange(width * width).reshape(width, width) % 5 - 2).astype(np.float32)


def lora_model(width=4):
    """y = x @ base_weight + (x @ lora_a) @ lora_b. The rank is 0 until an adapter is active, as exporters write it."""
    nodes = [
        helper.make_node("MatMul", ["x", "weight"], ["base"]),
        helper.make_node("MatMul", ["x", "lora_a"], ["low"]),
        helper.make_node("MatMul", ["low", "lora_b"], ["change"]),
        helper.make_node("Add", ["base", "change"], ["y"]),
    ]
    shapes = {"x": ["batch", width], "lora_a": [width, "rank"], "lora_b": ["rank", width]}
    constants = {
        "weight": base_weight(width),
        "lora_a": np.zeros((width, 0), np.float32),
        "lora_b": np.zeros((0, width), np.float32),
    }
    inputs = [tensor_info(name, np.float32, shape) for name, shape in shapes.items()]
    return make_model(nodes, inputs, [tensor_info("y", np.float32, shapes["x"])], constants)
