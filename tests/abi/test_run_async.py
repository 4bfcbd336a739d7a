"""`RunAsync` where the host is Python. tests/conformance has the cases for a C host."""

import sys
from pathlib import Path

from support.native import run_command

SCRIPT = """
import os, time, numpy as np
from pyort.abi.library import ffi
from support.native import Api, affine_model, c_strings

@ffi.callback("RunAsyncCallbackFn")
def report(user_data, outputs, count, status):
    time.sleep(0.05)
    os.write(1, f"{user_data} {count} {status}".encode())

api, x, outputs = Api(), np.ones((1, 4), np.float32), ffi.new("uintptr_t[1]")
inputs = c_strings("x"), [api.wrap(x)], 1
api.call("RunAsync", api.session(affine_model()), 0, *inputs, c_strings("y"), 1, outputs, report, 7)
"""


def test_a_run_is_reported_before_python_ends():
    result = run_command(sys.executable, "-c", SCRIPT, cwd=Path(__file__).parents[1])
    assert (result.stdout, result.stderr) == ("7 1 0", "")
