"""Three tiny models for tutorials and smoke tests. `tools/example_models` writes them."""

import os

__all__ = ["get_example"]


def get_example(name: str) -> str:
    """Returns the absolute path of `mul_1.onnx`, `sigmoid.onnx` or `logreg_iris.onnx`."""
    folder = os.path.dirname(os.path.abspath(__file__))
    examples = sorted(file for file in os.listdir(folder) if file.endswith(".onnx"))
    if name not in examples:
        raise FileNotFoundError(f"Unable to find example {name!r}; there are {', '.join(examples)}")
    return os.path.join(folder, name)
