"""Builds and runs C programs that use the library, and calls the library from Python as C would."""

import importlib.util
import subprocess
from pathlib import Path

import numpy as np
from onnx import helper

from pyort.abi import bridge, exchange
from pyort.abi._declarations import API_VERSION, NATIVE_SLOTS, SLOTS
from pyort.abi.library import ffi, raise_for_status
from pyort.abi.slots.refusals import is_vendors
from pyort.base.addresses import address_of
from pyort.base.faults import STRICT_VARIABLE
from pyort.cli import config
from support.models import make_model, tensor_info

PROGRAMS = Path(__file__).parents[1] / "abi" / "programs"
STRICT = ["-Wall", "-Wextra", "-Werror"]


def onnxruntime_library():
    """The real one, in the `onnxruntime` wheel."""
    (path,) = (Path(importlib.util.find_spec("onnxruntime").origin).parent / "capi").glob("libonnxruntime.so*")
    return path


def implemented_slots():
    """Those written in Python."""
    in_use = (name for name in SLOTS if name not in NATIVE_SLOTS)
    return {name for name in in_use if not is_vendors(name) and bridge.implementation(name)}


def run_command(*command, **options):
    """The output of a command that must succeed."""
    if options.get("env") is not None:
        options["env"] = {STRICT_VARIABLE: "1", **options["env"]}
    result = subprocess.run(
        [str(part) for part in command], capture_output=True, errors="replace", timeout=900, **options
    )
    assert result.returncode == 0, f"exit status {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result


def compile_c(source, output, *flags, compiler="cc"):
    run_command(compiler, *STRICT, "-pthread", *config.compiler_flags(), source, "-o", output, *flags, "-lm")
    return output


def affine_model():
    """y = 2x + 1, which the programs in tests/abi/programs expect."""
    nodes = [helper.make_node("MatMul", ["x", "weight"], ["t"]), helper.make_node("Add", ["t", "bias"], ["y"])]
    x, y = (tensor_info(name, np.float32, ["batch", 4]) for name in "xy")
    return make_model(nodes, [x], [y], {"weight": 2 * np.eye(4, dtype=np.float32), "bias": np.ones(4, np.float32)})


class Api:
    """Calls slots that return a status, and raises that. Handles and `void*` are ints."""

    def __init__(self):
        self.base = ffi.cast("OrtApiBase*", exchange.api_base_address())
        self.table = self.base.GetApi(API_VERSION)
        self.models = []

    def call(self, name, *arguments):
        raise_for_status(getattr(self.table, name)(*arguments))

    def get(self, name, *arguments):
        """Supplies the last parameter, and gives what was written to it."""
        out = ffi.new(ffi.typeof(getattr(self.table, name)).args[-1])
        self.call(name, *arguments, out)
        return out[0]

    def session(self, model, options=0):
        content, env = model.SerializeToString(), self.get("CreateEnv", 2, b"test")
        self.models.append(content)  # one test checks that this is needless; the others should not depend on it
        try:
            return self.get("CreateSessionFromArray", env, address_of(content), len(content), options)
        finally:
            self.table.ReleaseEnv(env)

    def wrap(self, array, element_type=1):
        info = self.get("CreateCpuMemoryInfo", 0, 0)
        shape = list(array.shape)
        value = self.get(
            "CreateTensorWithDataAsOrtValue", info, address_of(array), array.nbytes, shape, len(shape), element_type
        )
        self.table.ReleaseMemoryInfo(info)
        return value

    def run(self, session, feeds, outputs, options=0):
        """`outputs` maps names to supplied values, or to 0."""
        results = ffi.new("uintptr_t[]", list(outputs.values()))
        inputs = (c_strings(feeds), list(feeds.values()), len(feeds))
        self.call("Run", session, options, *inputs, c_strings(outputs), len(outputs), results)
        return list(results)

    def pairs(self, handle):
        keys, values, count = ffi.new("char***"), ffi.new("char***"), ffi.new("size_t*")
        self.table.GetKeyValuePairs(handle, keys, values, count)
        return {ffi.string(keys[0][i]).decode(): ffi.string(values[0][i]).decode() for i in range(count[0])}


def c_strings(texts):
    return [ffi.new("char[]", text.encode()) for text in texts]
