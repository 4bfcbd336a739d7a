"""Builds models in the QDQ format, and compares quantized results."""

from collections import Counter
from itertools import count

import numpy as np
from onnx.helper import make_node

from support.models import make_model, open_reference, open_session, run_all, run_on_onnxruntime

STEP = 0.05  # This is the default scale of an activation.


class Net:
    """Collects nodes. Each method gives the name of its result, and an array stands for a constant."""

    def __init__(self, dtype=np.uint8, domain="", opset=21):
        self.dtype, self.domain, self.opset = dtype, domain, opset
        self.nodes, self.constants, self.feeds = [], {}, {}
        self.random = np.random.default_rng(0)
        self._names = (f"v{number}" for number in count())

    def input(self, *shape):
        return self.fed(self.random.standard_normal(shape).astype(np.float32))

    def fed(self, array):
        name = next(self._names)
        self.feeds[name] = array
        return name

    def _name_of(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        name = next(self._names)
        self.constants[name] = np.asarray(operand)
        return name

    def op(self, op_type, *inputs, outputs=1, **attributes):
        results = [next(self._names) for _ in range(outputs)]
        self.nodes.append(make_node(op_type, [*map(self._name_of, inputs)], results, **attributes))
        return results[0] if outputs == 1 else results

    def grid(self, scale=STEP, zero=3):
        """`zero` counts from the middle of the type's range."""
        return np.float32(scale), self.dtype(zero + 128 * (self.dtype == np.uint8))

    def quantize(self, x, *grid):
        return self.op("QuantizeLinear", x, *self.grid(*grid), domain=self.domain)

    def dequantize(self, x, *grid):
        return self.op("DequantizeLinear", x, *self.grid(*grid), domain=self.domain)

    def pair(self, x, *grid):
        return self.dequantize(self.quantize(x, *grid), *grid)

    def weight(self, *shape, axis=None, dtype=np.int8, bits=8, symmetric=True, block_size=0):
        """Its scale stays in `self.scale`. Steps have at most 7 bits, since ONNX Runtime's sums saturate on AVX2."""
        middle, reach = 2 ** (bits - 1) * np.dtype(dtype).name.startswith("u"), min(2 ** (bits - 1), 64)
        sizes = () if axis is None else (shape[axis],)
        if block_size:
            sizes = tuple(-(-dim // block_size) if index == axis else dim for index, dim in enumerate(shape))
        steps = (middle + self.random.integers(-reach, reach, shape)).astype(dtype)
        zero = np.asarray(middle + self.random.integers(-2, 2, sizes) * (not symmetric)).astype(dtype)
        self.scale = np.asarray(self.random.uniform(0.1, 0.3, sizes) / reach, np.float32)
        attributes = {"axis": axis or 0} | ({"block_size": block_size} if block_size else {})
        return self.op("DequantizeLinear", steps, self.scale, zero, domain=self.domain, **attributes)

    def bias(self, size, scale=None):
        """By default it has the unit of the sum of an activation and the latest weight."""
        scale = np.asarray(np.float32(STEP) * self.scale if scale is None else scale, np.float32)
        steps = (self.random.standard_normal(size) / scale).astype(np.int32)
        return self.op("DequantizeLinear", steps, scale, axis=0, domain=self.domain)

    def model(self, *outputs):
        return make_model(
            self.nodes, self.feeds, list(outputs), self.constants, self.opset, domains={"com.microsoft": 1}
        )


def nodes_of(session):
    return [node for graph in session.program.graph.with_subgraphs() for node in graph.nodes]


def operators_of(session):
    return Counter(node.op_type for node in nodes_of(session))


def assert_within_a_rare_step(actual, expected, step=STEP):
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        errors = abs(got.astype(np.float64) - wanted) / (step if got.dtype.kind == "f" else 1)
        assert errors.max() < 1.01
        assert (errors > 0.01).sum() <= 1 + 0.01 * errors.size


def checked(net, *outputs, peer=True, spelled_out=True):
    """Compares the optimized model with ONNX Runtime and with the nodes as they are written, and gives its session."""
    model = net.model(*outputs)
    session = open_session(model)
    actual = run_all(session, net.feeds)
    if spelled_out:
        assert_within_a_rare_step(actual, run_all(open_reference(model), net.feeds))
    if peer:
        assert_within_a_rare_step(actual, run_on_onnxruntime(model, net.feeds))
    return session
