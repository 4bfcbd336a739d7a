"""`OrtModelEditorApi` builds a model in memory, or adds to one. What is handed over ends with what it was added to."""

from __future__ import annotations

from pyort.abi.slots import Address, OrtModelEditorApi, Owned, Taken, slot
from pyort.abi.slots.session import model_bytes
from pyort.abi.types import UNDEFINED_ELEMENT, ShapeInfo, TypeInfo, element_dtype
from pyort.abi.views import Attribute, ValueDescription
from pyort.base.errors import Fail, InvalidArgument
from pyort.graph.drafts import DraftGraph, DraftModel, DraftNode
from pyort.graph.functions import domain_of
from pyort.graph.ir import Port
from pyort.graph.types import MapType, OptionalType, SequenceType, SparseTensorType, TensorType
from pyort.memory.shared_weights import SharedWeights
from pyort.memory.values import Tensor
from pyort.runtime.editing import EditedSession, loadable
from pyort.runtime.environment import Environment
from pyort.runtime.options import SessionOptions
from pyort.runtime.session import Session


def _tensor_type(kind: type[TensorType], info: ShapeInfo) -> TypeInfo:
    """Makes the type info of a dense or sparse tensor from a shape info."""
    names = [*info.names, *[""] * len(info.dims)]
    shape = tuple(dim if dim >= 0 else name or None for dim, name in zip(info.dims, names))
    dtype = None if info.element_type == UNDEFINED_ELEMENT else element_dtype(info.element_type)
    return TypeInfo(kind(dtype, shape if info.has_shape else None))


@slot(OrtModelEditorApi)
def CreateTensorTypeInfo(info: ShapeInfo) -> Owned[TypeInfo]:
    return _tensor_type(TensorType, info)


@slot(OrtModelEditorApi)
def CreateSparseTensorTypeInfo(info: ShapeInfo) -> Owned[TypeInfo]:
    return _tensor_type(SparseTensorType, info)


@slot(OrtModelEditorApi)
def CreateMapTypeInfo(key_type: int, value: TypeInfo) -> Owned[TypeInfo]:
    return TypeInfo(MapType(element_dtype(key_type), value.declared))


@slot(OrtModelEditorApi)
def CreateSequenceTypeInfo(element: TypeInfo) -> Owned[TypeInfo]:
    return TypeInfo(SequenceType(element.declared))


@slot(OrtModelEditorApi)
def CreateOptionalTypeInfo(element: TypeInfo) -> Owned[TypeInfo]:
    return TypeInfo(OptionalType(element.declared))


@slot(OrtModelEditorApi)
def CreateValueInfo(name: str, info: TypeInfo) -> Owned[ValueDescription]:
    if not name:
        raise InvalidArgument("a value's name can't be empty")
    return ValueDescription(name, info.declared)


@slot(OrtModelEditorApi)
def CreateNode(
    op_type: str,
    domain: str,
    name: str,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    attributes: Taken[tuple[Attribute, ...]],
) -> Owned[DraftNode]:
    return DraftNode(op_type, domain_of(domain), name, list(inputs), list(outputs), dict(attributes))


@slot(OrtModelEditorApi)
def CreateGraph() -> Owned[DraftGraph]:
    return DraftGraph()


@slot(OrtModelEditorApi)
def SetGraphInputs(graph: DraftGraph, inputs: Taken[tuple[ValueDescription, ...]]) -> None:
    graph.inputs = [Port(value.name, value.type) for value in inputs]


@slot(OrtModelEditorApi)
def SetGraphOutputs(graph: DraftGraph, outputs: Taken[tuple[ValueDescription, ...]]) -> None:
    graph.outputs = [Port(value.name, value.type) for value in outputs]


@slot(OrtModelEditorApi)
def AddInitializerToGraph(graph: DraftGraph, name: str, tensor: Taken[Tensor], is_external: bool) -> None:
    """External data is read when a session is created. Other data is copied now."""
    if name in graph.initializers:
        raise InvalidArgument(f"an initializer named {name!r} has already been added to the graph")
    graph.initializers[name] = tensor.data() if is_external else tensor.data().copy()


@slot(OrtModelEditorApi)
def AddNodeToGraph(graph: DraftGraph, node: Taken[DraftNode]) -> None:
    if node in graph.nodes:
        raise InvalidArgument("the node has already been added to the graph")
    graph.nodes.append(node)


@slot(OrtModelEditorApi)
def CreateModel(domains: tuple[str, ...], versions: tuple[int, ...]) -> Owned[DraftModel]:
    return DraftModel(dict(zip(map(domain_of, domains), versions)))


@slot(OrtModelEditorApi)
def AddGraphToModel(model: DraftModel, graph: Taken[DraftGraph]) -> None:
    if model.graph is not None:
        raise InvalidArgument("the model already has a graph")
    model.graph = graph


@slot(OrtModelEditorApi)
def CreateSessionFromModel(env: Environment, model: DraftModel, options: SessionOptions) -> Owned[Session]:
    return Session(*loadable(model, options))


@slot(OrtModelEditorApi)
def CreateModelEditorSession(env: Environment, path: str, options: SessionOptions) -> Owned[Session]:
    return EditedSession(path, options)


@slot(OrtModelEditorApi)
def CreateModelEditorSessionFromArray(
    env: Environment, model: Address, size: int, options: SessionOptions
) -> Owned[Session]:
    return EditedSession(model_bytes(model, size), options)


@slot(OrtModelEditorApi)
def SessionGetOpsetForDomain(session: Session, domain: str) -> int:
    if domain_of(domain) not in session.opsets:
        raise Fail(f"the model doesn't import the domain {domain!r}")
    return session.opsets[domain_of(domain)]


@slot(OrtModelEditorApi)
def ApplyModelToModelEditorSession(session: EditedSession, model: DraftModel) -> None:
    session.apply(model)


@slot(OrtModelEditorApi)
def FinalizeModelEditorSession(
    session: EditedSession, options: SessionOptions, container: SharedWeights | None
) -> None:
    options = options.copy()
    options.shared_weights = container or options.shared_weights
    session.finalize(options)
