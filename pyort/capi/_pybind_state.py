"""Another path to `onnxruntime_pybind11_state`."""

from pyort.capi.onnxruntime_pybind11_state import *  # noqa: F403
