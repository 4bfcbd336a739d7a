"""Valid files that ask for the impossible."""

import sys

import numpy as np
import pytest

from pyort.base.errors import InvalidArgument
from support.models import node_model, run_node
from support.native import run_command


def test_a_softmax_in_integers():
    x = np.ones((1, 2, 2, 8), np.float16)
    with pytest.raises(InvalidArgument, match="softmax_precision"):
        run_node("Attention", x, x, x, opset=24, softmax_precision=7)


def test_a_range_past_the_memory_cap(tmp_path):
    model, _ = node_model("Range", [np.int32(0), np.int32(1), np.int32(1)], constant=(0, 2))
    (tmp_path / "range.onnx").write_bytes(model.SerializeToString())
    script = """if True:
        import resource, numpy, pyort
        session = pyort.InferenceSession("range.onnx")
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
        for limit in 2**31 - 1, 3:
            try:
                print(session.run(None, {"x1": numpy.array(limit, "i")}))
            except pyort.capi.onnxruntime_pybind11_state.Fail as error:
                print(error)
    """
    refused, answered = run_command(sys.executable, "-c", script, cwd=tmp_path).stdout.splitlines()
    assert "out of memory" in refused
    assert "[0, 1, 2]" in answered
