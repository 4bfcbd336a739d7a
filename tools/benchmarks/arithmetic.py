"""How much arithmetic a workload needs, and how much the processor can do."""

import re
import subprocess
import tempfile
from functools import cache
from math import prod
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.workloads import BY_NAME

_VECTORS = {"avx512": (64, ["-mavx512f"]), "avx2": (32, ["-mavx2", "-mfma"]), "portable": (16, [])}


def processor() -> str:
    fields = dict(re.findall(r"^(.*?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    return f"{fields.get('model name')} (family {fields.get('cpu family')}, model {fields.get('model')})"


@cache
def peak_flops(instruction_set: str) -> float:
    """Of one core, in float32."""
    size, flags = _VECTORS[instruction_set.removesuffix("vnni")]
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("peak.c"), Path(folder, "peak")
        options = ["-O3", "-ffp-contract=fast", "-Wall", "-Werror", f"-DBYTES={size}", *flags]
        subprocess.run(["cc", *options, source, "-o", program], check=True)
        return float(subprocess.check_output([program])) * 1e9


def _multiply_adds(op_type: str, inputs: list[Any], outputs: list[Any]) -> int:
    if op_type == "MatMul":
        return outputs[0].size * inputs[0].shape[-1]
    if op_type == "Gemm":
        return len(outputs[0]) * inputs[1].size
    if op_type in ("Conv", "ConvTranspose"):
        return (outputs if op_type == "Conv" else inputs)[0].size * prod(inputs[1].shape[1:])
    if op_type in ("LSTM", "GRU"):
        return prod(inputs[0].shape[:2]) * (inputs[1].size + inputs[2].size)
    return 0


@cache
def flops(name: str) -> float:
    """Those of a run's float32 products and convolutions as the model spells them, or 0 if it also has int8 ones."""
    import pyort
    from pyort.ops.registry import Operator

    options = pyort.SessionOptions()
    options.add_session_config_entry("pyort.native_kernels", "0")
    options.graph_optimization_level = pyort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    workload, run, counts = BY_NAME[name], Operator.run, []
    session = pyort.InferenceSession(workload.model(), options)

    def counted(operator: Operator, inputs: list[Any], attributes: dict[str, Any]) -> list[Any]:
        outputs = run(operator, inputs, attributes)
        counts.append((operator.name, _multiply_adds(operator.name, inputs, outputs)))
        return outputs

    distinct = dict(zip(map(str, workload.cases), workload.feeds()))
    with mock.patch.object(Operator, "run", counted):
        for feeds in distinct.values():
            session.run(None, feeds)
    if any(op_type == "MatMulInteger" for op_type, _ in counts):
        return 0
    return 2 * sum(count for _, count in counts) / len(distinct)
