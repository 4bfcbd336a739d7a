"""How much arithmetic a workload needs."""

from functools import cache
from math import prod
from typing import Any
from unittest import mock

from benchmarks.workloads import BY_NAME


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
