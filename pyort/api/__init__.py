"""The Python face: the names of the `onnxruntime` package, over the core. `pyort` exports the public ones."""
