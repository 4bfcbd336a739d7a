"""The graph IR, symbolic dimensions, and the reader of ONNX files."""
