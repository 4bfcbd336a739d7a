"""The operators of `ai.onnx`, by family."""
