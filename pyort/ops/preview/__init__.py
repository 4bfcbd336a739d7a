"""The operators of the `ai.onnx.preview` domains, by family."""
