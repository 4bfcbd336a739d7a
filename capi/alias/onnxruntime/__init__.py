"""pyort under ONNX Runtime's name. `pyort exec`, `pyort enable` and `pyort.install()` lead imports here."""

import sys

try:
    from pyort.api.alias import stand_in
except ImportError as error:
    raise ImportError(
        f"`import onnxruntime` leads to pyort here, but {sys.executable} cannot import it ({error}). "
        "Install pyort in that Python's environment"
    ) from error

stand_in(sys.modules[__name__], "pyort")
