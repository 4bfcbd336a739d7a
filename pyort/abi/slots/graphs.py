"""These slots let plugins read graphs, nodes and their values."""

from __future__ import annotations

from pyort.abi import handles
from pyort.abi.slots import Borrowed, Handle, OrtApi, Owned, Pointer, slot
from pyort.abi.slots.buffers import fill
from pyort.abi.types import TypeInfo
from pyort.abi.views import GraphView, NodeView, ValueDescription, ValueView
from pyort.base.errors import InvalidArgument, NotFound
from pyort.graph.ir import Graph, Metadata
from pyort.graph.writer import ExternalPlace
from pyort.providers.partitioning import is_weight, partition_of

_NONE = Handle(0)


@slot(OrtApi)
def GetValueInfoName(value: ValueDescription) -> Borrowed[str]:
    return value.name


@slot(OrtApi)
def GetValueInfoTypeInfo(value: ValueDescription) -> Borrowed[TypeInfo]:
    return vars(value).setdefault("type_info", TypeInfo(value.type))


@slot(OrtApi)
def ValueInfo_GetValueProducer(value: ValueView) -> tuple[Handle, int]:
    producer = value.value.producer
    if producer not in value.graph.nodes or producer is None:
        return _NONE, 0
    return Handle(value.graph.node(producer).handle), producer.outputs.index(value.value)


@slot(OrtApi)
def ValueInfo_GetValueNumConsumers(value: ValueView) -> int:
    return len(value.uses())


@slot(OrtApi)
def ValueInfo_GetValueConsumers(value: ValueView, nodes: Pointer, indices: Pointer, room: int) -> None:
    uses = value.uses()
    fill(nodes, room, [reader.handle for reader, _ in uses])
    fill(indices, room, [index for _, index in uses])


@slot(OrtApi)
def ValueInfo_GetInitializerValue(value: ValueView) -> Handle:
    root = value.graph.root
    return _NONE if value.content is None else Handle(root.scope.lend("OrtValue", root.tensor_of(value.content)))


@slot(OrtApi)
def ValueInfo_GetExternalInitializerInfo(value: ValueView) -> Owned[ExternalPlace | None]:
    place = value.graph.root.model.external.get(value.name)
    return ExternalPlace(*place) if place and value.content is not None and value.graph.root.model.path else None


@slot(OrtApi)
def ValueInfo_IsRequiredGraphInput(value: ValueView) -> bool:
    return value.value in value.graph.inputs and value.content is None


@slot(OrtApi)
def ValueInfo_IsOptionalGraphInput(value: ValueView) -> bool:
    return value.value in value.graph.inputs and value.content is not None and not value.is_constant


@slot(OrtApi)
def ValueInfo_IsGraphOutput(value: ValueView) -> bool:
    return value.value in value.graph.outputs


@slot(OrtApi)
def ValueInfo_IsConstantInitializer(value: ValueView) -> bool:
    return value.is_constant


@slot(OrtApi)
def ValueInfo_IsFromOuterScope(value: ValueView) -> bool:
    return value.value in value.graph.graph.captures


@slot(OrtApi)
def CreateExternalInitializerInfo(path: str, offset: int, size: int) -> Owned[ExternalPlace]:
    if offset < 0:
        raise InvalidArgument(f"an offset in a file can't be {offset}")
    return ExternalPlace(path, offset, size)


@slot(OrtApi)
def ExternalInitializerInfo_GetFilePath(place: ExternalPlace) -> Borrowed[str]:
    return place.location


@slot(OrtApi)
def ExternalInitializerInfo_GetFileOffset(place: ExternalPlace) -> int:
    return place.offset


@slot(OrtApi)
def ExternalInitializerInfo_GetByteSize(place: ExternalPlace) -> int:
    return place.size


@slot(OrtApi)
def Graph_GetName(graph: GraphView) -> Borrowed[str]:
    return graph.name


@slot(OrtApi)
def Graph_GetModelPath(graph: GraphView) -> Borrowed[str]:
    return graph.root.model.path


@slot(OrtApi)
def Graph_GetModelMetadata(graph: GraphView) -> Owned[Metadata]:
    return graph.root.model.metadata


@slot(OrtApi)
def Graph_GetOnnxIRVersion(graph: GraphView) -> int:
    return graph.root.model.ir_version


def _opsets(graph: GraphView) -> dict[str, int]:
    """Returns the version of each domain that the model imports or that a node uses, sorted by domain."""
    return dict(sorted(({node.domain: node.version for node in graph.nodes} | graph.root.model.opsets).items()))


@slot(OrtApi)
def Graph_GetNumOperatorSets(graph: GraphView) -> int:
    return len(_opsets(graph))


@slot(OrtApi)
def Graph_GetOperatorSets(graph: GraphView, domains: Pointer, versions: Pointer, room: int) -> None:
    opsets = _opsets(graph)
    fill(domains, room, [handles.lend_text(graph.handle, domain) for domain in opsets])
    fill(versions, room, list(opsets.values()))


@slot(OrtApi)
def Graph_GetNumInputs(graph: GraphView) -> int:
    return len(graph.inputs)


@slot(OrtApi)
def Graph_GetInputs(graph: GraphView, values: Pointer, room: int) -> None:
    fill(values, room, graph.value_handles(graph.inputs))


@slot(OrtApi)
def Graph_GetNumOutputs(graph: GraphView) -> int:
    return len(graph.outputs)


@slot(OrtApi)
def Graph_GetOutputs(graph: GraphView, values: Pointer, room: int) -> None:
    fill(values, room, graph.value_handles(graph.outputs))


@slot(OrtApi)
def Graph_GetNumInitializers(graph: GraphView) -> int:
    return len(graph.initializers)


@slot(OrtApi)
def Graph_GetInitializers(graph: GraphView, values: Pointer, room: int) -> None:
    fill(values, room, graph.value_handles(graph.initializers))


@slot(OrtApi)
def Graph_GetNumNodes(graph: GraphView) -> int:
    return len(graph.nodes)


@slot(OrtApi)
def Graph_GetNodes(graph: GraphView, nodes: Pointer, room: int) -> None:
    fill(nodes, room, [graph.node(node).handle for node in graph.nodes])


@slot(OrtApi)
def Graph_GetParentNode(graph: GraphView) -> Handle:
    return Handle(graph.parent.handle) if graph.parent else _NONE


@slot(OrtApi)
def Graph_GetGraphView(graph: GraphView, views: tuple[NodeView, ...]) -> Owned[GraphView]:
    chosen = {view.node for view in views}
    if not chosen or not chosen <= graph.nodes.keys():
        raise InvalidArgument("a view takes one or more nodes, all of its source graph")
    part = partition_of(graph.name, [node for node in graph.nodes if node in chosen], set(graph.outputs), False)
    return graph.part(graph.name, part.nodes, [value for value in part.inputs if not is_weight(value)], part.outputs)


@slot(OrtApi)
def Node_GetId(view: NodeView) -> int:
    ids = view.graph.root.ids
    return ids.setdefault(view.node, len(ids))


@slot(OrtApi)
def Node_GetName(view: NodeView) -> Borrowed[str]:
    return view.node.name


@slot(OrtApi)
def Node_GetOperatorType(view: NodeView) -> Borrowed[str]:
    return view.node.op_type


@slot(OrtApi)
def Node_GetDomain(view: NodeView) -> Borrowed[str]:
    return view.node.domain


@slot(OrtApi)
def Node_GetSinceVersion(view: NodeView) -> int:
    from pyort.abi.schemas import since_version

    return since_version(view.node)


@slot(OrtApi)
def Node_GetEpName(view: NodeView) -> Borrowed[str]:
    return view.provider_name or view.graph.root.owners.get(view.node, "")


@slot(OrtApi)
def Node_GetGraph(view: NodeView) -> Handle:
    return Handle(view.graph.handle)


@slot(OrtApi)
def Node_GetNumInputs(view: NodeView) -> int:
    return len(view.node.inputs)


@slot(OrtApi)
def Node_GetInputs(view: NodeView, values: Pointer, room: int) -> None:
    fill(values, room, view.graph.value_handles(view.node.inputs))


@slot(OrtApi)
def Node_GetNumOutputs(view: NodeView) -> int:
    return len(view.node.outputs)


@slot(OrtApi)
def Node_GetOutputs(view: NodeView, values: Pointer, room: int) -> None:
    fill(values, room, view.graph.value_handles(view.node.outputs))


@slot(OrtApi)
def Node_GetNumImplicitInputs(view: NodeView) -> int:
    return len(view.captured)


@slot(OrtApi)
def Node_GetImplicitInputs(view: NodeView, values: Pointer, room: int) -> None:
    fill(values, room, view.graph.value_handles(view.captured))


@slot(OrtApi)
def Node_GetNumAttributes(view: NodeView) -> int:
    return len(view.attributes)


@slot(OrtApi)
def Node_GetAttributes(view: NodeView, attributes: Pointer, room: int) -> None:
    fill(attributes, room, list(view.attributes.values()))


@slot(OrtApi)
def Node_GetAttributeByName(view: NodeView, name: str) -> Handle:
    """Gives NULL for an attribute that the operator has and the node leaves out."""
    from pyort.abi.schemas import schema_of

    schema = schema_of(view.node)
    if name not in view.attributes and schema and name not in schema.attribute_names:
        raise NotFound(f"{view.node.op_type} has no attribute {name!r}")
    return Handle(view.attributes.get(name, 0))


@slot(OrtApi)
def Node_GetNumSubgraphs(view: NodeView) -> int:
    return len(view.node.subgraphs())


@slot(OrtApi)
def Node_GetSubgraphs(view: NodeView, graphs: Pointer, room: int, names: Pointer) -> None:
    bodies = {name: body for name, body in view.node.written.items() if isinstance(body, Graph)}
    fill(graphs, room, [view.graph.root.whole(body).handle for body in bodies.values()])
    if names:
        fill(names, room, [handles.lend_text(view.handle, name) for name in bodies])
