"""The operators of `ai.onnx.ml`, by family."""
