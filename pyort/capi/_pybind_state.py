"""Another path to the exceptions and to the package's public names."""

from pyort import *  # noqa: F403
from pyort.capi.onnxruntime_pybind11_state import *  # noqa: F403
