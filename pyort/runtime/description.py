"""Describes a model to the users of its session, in records that outlive the graph that they were taken from."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from pyort.graph.ir import Graph, Metadata, Model, Port
from pyort.graph.types import SparseTensorType


class ModelDescription(NamedTuple):
    """What a model takes and gives, and what it says about itself."""

    metadata: Metadata
    opsets: dict[str, int]
    inputs: list[Port]
    overridable_initializers: list[Port]  # These are the inputs that have a default value in the model.
    outputs: list[Port]

    def sparse_outputs(self) -> list[int]:
        """Returns the indices of the outputs that the model declares as sparse tensors."""
        return [index for index, port in enumerate(self.outputs) if isinstance(port.type, SparseTensorType)]


class GraphSurvey(NamedTuple):
    """What the graph held as its author wrote it, before anything was folded or fused."""

    operator_counts: Counter[tuple[str, str]]  # The keys are pairs of a domain and an operator type.
    inner_names: frozenset[str]  # A run may ask for any of these values as an output.
    unread_inputs: frozenset[str]


def survey_graph(graph: Graph) -> GraphSurvey:
    """Surveys a graph that has just been read. Only the operator counts include its subgraphs."""
    return GraphSurvey(
        Counter((node.domain, node.op_type) for each in graph.with_subgraphs() for node in each.nodes),
        frozenset(value.name for node in graph.nodes for value in node.writes()),
        frozenset(value.name for value in graph.inputs if not value.readers),
    )


def describe_model(model: Model) -> ModelDescription:
    """Describes a model after inference, which completes the types that its outputs declare."""
    graph = model.graph
    inputs = [Port(value.name, value.declared) for value in graph.inputs]
    return ModelDescription(
        model.metadata,
        model.opsets,
        inputs=[port for port in inputs if port.name not in model.defaults],
        overridable_initializers=[port for port in inputs if port.name in model.defaults],
        outputs=[
            Port(port.name, value.completed_type(port.type))
            for port, value in zip(graph.output_ports, graph.outputs, strict=True)
        ],
    )
