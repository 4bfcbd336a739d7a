"""The passes over a graph take time in proportion to its size, whether it is long or wide."""

import time

import numpy as np
import pytest
from onnx import helper
from onnx.helper import make_node

from pyort.base.faults import Faults
from pyort.base.logging import default_logger
from pyort.graph.files import ModelFiles
from pyort.graph.reader import read_model
from pyort.ops.binding import bind_model
from pyort.optimize.half_precision import compute_in_float32
from pyort.optimize.matcher import apply_rewrites
from pyort.optimize.quantized.passes import rewrite_quantized
from pyort.optimize.rewrites import REWRITES
from pyort.optimize.simplify import fold_constants, simplify
from support.models import make_model, tensor_info
from support.quantized import Net

HALF = [tensor_info("h0", np.float16, [8])]


def chain(count):
    nodes = [make_node(("Sin", "Tanh")[i % 2], [f"h{i}"], [f"h{i + 1}"]) for i in range(count)]
    return make_model(nodes, HALF, [f"h{count}"])


def concat_of_identities(count):
    names = [f"y{i}" for i in range(count)]
    nodes = [make_node("Identity", ["h0"], [name]) for name in names]
    return make_model([*nodes, make_node("Concat", names, ["y"], axis=0)], HALF, ["y"])


def concat_of_casts(count):
    names = [f"y{i}" for i in range(count)]
    nodes = chain(count).graph.node[:] + [make_node("Cast", [f"h{i + 1}"], [y], to=1) for i, y in enumerate(names)]
    return make_model([*nodes, make_node("Concat", names, ["y"], axis=0)], HALF, ["y"])


def concat_of_varying_lengths(count):
    names = [f"x{i}" for i in range(count)]
    inputs = [tensor_info(name, np.float32, [None]) for name in names]
    return make_model([make_node("Concat", names, ["y"], axis=0)], inputs, ["y"])


def many_outputs(count):
    nodes = chain(count).graph.node[:] + [make_node("Identity", [f"h{i}"], [f"y{i}"]) for i in range(count)]
    return make_model(nodes, HALF, [f"y{i}" for i in range(count)])


def decided_branches(count):
    def branch(i):
        result = helper.make_empty_tensor_value_info(f"b{i}")
        return helper.make_graph([make_node("Sin", [f"h{i}"], [f"b{i}"])], "branch", [], [result])

    last = count // 4
    nodes = [make_node("If", ["c"], [f"h{i + 1}"], then_branch=branch(i), else_branch=branch(i)) for i in range(last)]
    return make_model(nodes, HALF, [f"h{last}"], {"c": np.array(True)})


def quantized_layers(count):
    net = Net(np.int8)
    layers = [net.pair(net.input(1, 4))]
    for _ in range(count // 20):
        product = net.op("MatMul", net.op("Flatten", layers[-1]), net.weight(4, 4))
        layers.append(net.pair(net.op("Transpose", net.op("Relu", product), perm=[0, 1]), 0.1, -128))
    return net.model(net.pair(net.op("Concat", *layers, axis=0)))


def seconds_in_passes(source):
    model, faults = read_model(ModelFiles(source)), Faults(default_logger)
    bind_model(model, default_logger)
    start = time.process_time()
    simplify(model.graph, faults, fold=True)
    rewrite_quantized(model.graph, faults, merges_pairs=True, uses_integers=True)
    compute_in_float32(model.graph)
    fold_constants(model.graph)
    apply_rewrites(model.graph, REWRITES, faults)
    return time.process_time() - start


@pytest.mark.slow
@pytest.mark.parametrize(
    "build",
    [chain, concat_of_identities, concat_of_casts, concat_of_varying_lengths, many_outputs, decided_branches]
    + [quantized_layers],
)
def test_ten_times_the_nodes_take_nothing_like_a_hundred_times_as_long(build):
    sources = [build(count).SerializeToString() for count in (500, 5000)]
    small, large = (min(seconds_in_passes(source) for _ in range(2)) for source in sources)
    assert large < 30 * small
