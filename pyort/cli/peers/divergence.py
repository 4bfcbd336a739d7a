"""Finds the first node of a model at which two runtimes part, by making inner values outputs."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from typing import NamedTuple

import onnx
from google.protobuf.message import DecodeError

from pyort.base.errors import Fail
from pyort.cli.peers.differences import Difference, differences
from pyort.cli.peers.jobs import Job
from pyort.cli.peers.processes import Worker
from pyort.graph.files import EXTERNAL_FOLDER_KEY
from pyort.memory.values import Data

_NODES_AT_ONCE = 200  # Each group costs a load, and all of its values are in memory together.


class Divergence(NamedTuple):
    node: str
    op_type: str
    value: str
    difference: Difference


def first_divergence(
    ours: Worker, peer: Worker, job: Job, feeds: dict[str, Data], outputs: Collection[str], tolerance: float
) -> Divergence:
    """Looks among the nodes that lead to `outputs`, and raises with the reason if it can't name one."""
    assert isinstance(job.model, str)
    try:
        model = onnx.load(job.model, "protobuf", load_external_data=False)
    except DecodeError:
        raise Fail("only a model in the ONNX format can show its inner values") from None
    config = {EXTERNAL_FOLDER_KEY: os.path.dirname(os.path.realpath(job.model))} | job.config
    nodes, declared = _ancestors(model.graph, outputs), [port.name for port in model.graph.output]
    for start in range(0, len(nodes), _NODES_AT_ONCE):
        makers = {name: node for node in nodes[start : start + _NODES_AT_ONCE] for name in node.output if name}
        del model.graph.output[len(declared) :]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in makers if name not in declared)
        exposing = job._replace(model=model.SerializeToString(), config=config)
        results = []
        for worker in (ours, peer):
            worker.load(exposing)
            results.append(worker.run(feeds, list(makers))[0])
        for name, found in differences(results[0], results[1], tolerance).items():
            if not found.is_within_tolerance:
                return Divergence(makers[name].name, makers[name].op_type, name, found)
    raise Fail("all values agree once they are made outputs, so the difference comes from fusing nodes")


def _ancestors(graph: onnx.GraphProto, outputs: Collection[str]) -> list[onnx.NodeProto]:
    """Lists the nodes that the outputs depend on, in the graph's order."""
    needed, nodes = set(outputs), []
    for node in reversed(graph.node):
        if node.op_type != "Constant" and not needed.isdisjoint(node.output):
            nodes.append(node)
            needed.update(filter(None, _reads(node)))
    return nodes[::-1]


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)
