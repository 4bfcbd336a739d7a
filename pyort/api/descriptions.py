"""These classes hold what a session says about its model: inputs and outputs, metadata, and who runs which node."""

from __future__ import annotations

from typing import NamedTuple

from pyort.graph.ir import Metadata, Port
from pyort.graph.types import OptionalType, TensorType
from pyort.runtime.assignment import AssignedSubgraph


class NodeArg:
    """An input or output. A dimension of `shape` is a number, a name, or None if the model says nothing."""

    def __init__(self, port: Port) -> None:
        self._port = port

    @property
    def name(self) -> str:
        return self._port.name

    @property
    def type(self) -> str:
        return str(self._port.type or TensorType(None))

    @property
    def shape(self) -> list[int | str | None]:
        """The list is empty for a scalar, for a tensor of unknown rank, and for what is not a tensor."""
        declared = self._port.type
        tensor = declared.element if isinstance(declared, OptionalType) else declared
        return list(tensor.shape or ()) if isinstance(tensor, TensorType) else []

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


class ModelMetadata:
    """What a model says about itself. Get it from `InferenceSession.get_modelmeta`."""

    __slots__ = (
        "custom_metadata_map",
        "description",
        "domain",
        "graph_description",
        "graph_name",
        "producer_name",
        "version",
    )

    def __init__(self, metadata: Metadata) -> None:
        self.producer_name = metadata.producer_name
        self.graph_name = metadata.graph_name
        self.graph_description = metadata.graph_description
        self.domain = metadata.domain
        self.description = metadata.description
        self.version = metadata.version
        self.custom_metadata_map = dict(metadata.custom)


class OrtEpAssignedNode(NamedTuple):
    name: str
    domain: str
    op_type: str


class OrtEpAssignedSubgraph:
    """Nodes that one provider runs as one kernel."""

    def __init__(self, subgraph: AssignedSubgraph) -> None:
        self._subgraph = subgraph

    @property
    def ep_name(self) -> str:
        return self._subgraph.provider_name

    def get_nodes(self) -> list[OrtEpAssignedNode]:
        return [OrtEpAssignedNode(*node) for node in self._subgraph.nodes]
