"""C programs that test any library with ONNX Runtime's ABI, and what builds and runs them."""
