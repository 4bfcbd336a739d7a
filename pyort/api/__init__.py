"""This package is the Python face.

It builds the names of the `onnxruntime` package on the core, and `pyort` exports them.
"""
