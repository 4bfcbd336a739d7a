"""Makes a graph of float16 or bfloat16 compute in float32, without rounding between its nodes.

The CPU provider runs this pass on what the other providers have left, so those, and saved models, see the model's own
types. A half-precision value has a narrow form, which is the model's own, and a wide form in float32. Each node reads
the form that it needs, and a Cast makes the other one only if something asks for it.

As on ONNX Runtime's CPU, a value is rounded where it leaves a graph or enters a subgraph, where an operator's meaning
depends on its type, and where the model casts it to half precision and back with no arithmetic in between.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyort.base.errors import OrtError
from pyort.graph.facts import Fact, NarrowWeight
from pyort.graph.ir import Graph, Node, Substitution, Value
from pyort.memory.element_types import FLOAT32, STRING, Array, DType, code_of, is_floating
from pyort.ops.binding import bind
from pyort.ops.inference import infer

# The results of these operators are copies of their inputs' elements, so they work equally on either form.
_MOVING = frozenset(
    ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "ExpandDims", "Transpose", "Expand", "Tile", "Concat")
    + ("Slice", "Split", "Compress", "Gather", "GatherElements", "GatherND", "DepthToSpace", "SpaceToDepth")
    + ("Trilu", "ReverseSequence", "CenterCropPad", "TensorScatter", "Scatter", "ScatterElements", "ScatterND")
    + ("SplitPart", "JoinRows")
)
# These read the bits, the range or the precision of the type that the model gives them.
_TYPE_DEPENDENT = frozenset(
    ("BitCast", "IsInf", "QuantizeLinear", "DequantizeLinear", "DequantizePacked", "Pack", "Unpack", "MurmurHash3")
)
# A larger constant that is only gathered stays narrow, and each run widens the rows that it takes.
_SMALL_TABLE_BYTES = 1 << 20
# A product's weight of more bytes is left for the matrix engine, which reads half precision.
_SMALL_WEIGHT_BYTES = 1 << 14
_PRODUCTS = frozenset(
    ("MatMul", "Gemm", "Conv", "ConvTranspose", "RNN", "GRU", "LSTM")
    + ("FusedMatMul", "FusedGemm", "FusedConv", "Attention", "MoE", "MatMulNBits", "QMoE")
)
# A step uses little of these caches and changes less, so they stay narrow, and the operator widens what it needs.
_CACHES = {("com.microsoft", "GroupQueryAttention"): ("past_key", "past_value")}
_OPSET = 21


def compute_in_float32(graph: Graph) -> list[Graph]:
    """Rewrites the graph and those nested in it, and gives the ones that hold half-precision values."""
    constants: dict[int, tuple[Array, Array]] = {}
    changed = []
    for each in graph.with_subgraphs():
        if any(_is_half(value) for node in each.nodes for value in (*node.reads(), *node.outputs)):
            _inline_decided_branches(each)
            _Widening(each, constants).run()
            changed.append(each)
    return changed


def would_round(node: Node) -> bool:
    """Tells whether running the node as it is written would round a result that this pass keeps in float32."""
    if not any(map(_is_half, node.outputs)) or not any(map(_is_half, node.inputs)):
        return False
    return not (_is_cast(node) or _only_moves(node) or _needs_own_types(node))


def _is_half(value: Value | None) -> bool:
    dtype = None if value is None else value.fact.known_dtype
    return dtype is not None and dtype.itemsize == 2 and is_floating(dtype)


def _in_half_precision(values: Sequence[Value | None]) -> list[Value]:
    """Gives those of the values that are half precision."""
    return [value for value in values if value and _is_half(value)]


def _is_cast(node: Node) -> bool:
    """Tells whether the node converts between numbers of known types."""
    return node.op_type in ("Cast", "CastLike") and not _needs_own_types(node)


def _only_moves(node: Node) -> bool:
    """Tells whether the node's results are copies of its inputs' elements."""
    if _is_cast(node):
        return node.reads()[0].fact.dtype == node.writes()[0].fact.dtype
    is_copy = node.op_type in _MOVING and node.attributes.get("reduction", "none") == "none"
    return is_copy and not _needs_own_types(node)


def _needs_own_types(node: Node) -> bool:
    """Tells whether the node must get the types that the model gives it.

    The operators of callers and providers are not pure, and a value of no known type may be half precision too.
    """
    if node.op_type in _TYPE_DEPENDENT or node.subgraphs() or not node.writes():
        return True
    if not node.operator.pure and (node.domain, node.op_type) != ("", "Dropout"):
        return True
    if any(value.fact.known_dtype is None for value in (*node.reads(), *node.writes())):
        return True
    return node.writes()[0].fact.dtype == STRING


def _inline_decided_branches(graph: Graph) -> None:
    """Replaces each If whose condition is constant with its branch. ONNX Runtime rounds nothing at such an If."""
    substitution = Substitution()
    pending, order = list(reversed(graph.nodes)), []
    while pending:
        node = pending.pop()
        substitution.apply(node)
        branch = _decided_branch(node)
        if branch is None:
            order.append(node)
            continue
        graph.remove(node)
        for inner, outer in branch.captures.items():
            substitution.add(inner, outer)
        pending += reversed([*map(graph.add, branch.nodes)])
        for value, result in zip(node.outputs, branch.outputs):
            if value is not None:
                substitution.add(value, result)
    substitution.apply_to_outputs(graph)
    graph.nodes = dict.fromkeys(order)


def _decided_branch(node: Node) -> Graph | None:
    """Gives the branch that an If always takes, if half-precision values enter or leave it."""
    condition = node.input("condition") if node.op_type == "If" and not node.domain else None
    if condition is None or condition.constant is None or condition.constant.size != 1:
        return None
    branch: Graph = node.attributes["then_branch" if condition.constant.item() else "else_branch"]
    is_sound = not branch.inputs and len(branch.outputs) >= len(node.outputs)
    return branch if is_sound and _in_half_precision([*node.reads(), *node.outputs]) else None


def _cast_back(graph: Graph) -> set[Value]:
    """Gives the half-precision values that reach a Cast to another type, with no arithmetic before or after them."""
    if not any(map(_is_cast, graph.nodes)):
        return set()
    computed: dict[Value, DType] = {}  # Each result of arithmetic has the half-precision type that it was written in.
    for node in graph.nodes:
        if _is_cast(node):
            # Converters wrap a node that stays in float32 in casts, and a result passes through those unrounded.
            origin, result = computed.get(node.reads()[0]), node.writes()[0]
            if origin is not None and result.fact.dtype in (FLOAT32, origin):
                computed[result] = origin
        elif not _needs_own_types(node) and not (_only_moves(node) and computed.keys().isdisjoint(node.inputs)):
            computed.update({value: value.fact.dtype for value in _in_half_precision(node.outputs)})
    found: set[Value] = set()
    for node in reversed(graph.nodes):
        if _only_moves(node):
            if not found.isdisjoint(node.outputs):
                found.update(_in_half_precision(node.inputs))
        elif _is_cast(node):
            found.update(value for value in _in_half_precision([node.input("x")]) if value not in computed)
    return found


def _cast_node(source: Value, result: Value, name: str = "", **modes: int | str) -> Node:
    """Makes a bound Cast from `source` to `result`. `modes` are its attributes for saturating and rounding."""
    attributes = {"to": code_of(result.fact.dtype), **modes}
    name = name or f"Cast_{source.name}"
    return bind(Node("Cast", [source], [result], attributes, domain="", version=_OPSET, name=name))


def _wide_twin(value: Value) -> Value:
    """Makes a float32 value with the same name and shape."""
    twin = Value(value.name)
    twin.fact = Fact(FLOAT32, value.fact.known_shape)
    return twin


class _Widening:
    """Takes each node out of one graph and puts it back, in order, after the casts that it needs.

    `constants` has the narrow and the wide array of each constant by the id of the first, since graphs share weights.
    """

    def __init__(self, graph: Graph, constants: dict[int, tuple[Array, Array]]) -> None:
        self._graph = graph
        self._constants = constants
        self._cast_back = _cast_back(graph)
        self._outputs = set(graph.outputs)
        self._substitution = Substitution()
        self._wide_forms: dict[Value, Value] = {}
        # If a node no longer makes a value in its narrow form, this gives what that form is cast from.
        self._sources: dict[Value, Value] = {}

    def run(self) -> None:
        """Rewrites the graph."""
        graph = self._graph
        for node in list(graph.nodes):
            self._substitution.apply(node)
            graph.remove(node)
            self._place(node)
        for value in graph.outputs:
            self._narrow(value)
        # With the inputs' casts first and the outputs' last, the planner finds the kernels between them unbroken.
        entries = (self._wide_forms[x].producer for x in (*graph.inputs, *graph.captures) if x in self._wide_forms)
        graph.nodes = dict.fromkeys(filter(None, entries)) | graph.nodes

    def _place(self, node: Node) -> None:
        """Puts a node back, on the form of its inputs that it should read."""
        if not any(map(_is_half, (*node.inputs, *node.outputs))) or _needs_own_types(node):
            self._keep(node)
        elif _is_cast(node):
            self._place_cast(node)
        elif node.op_type in ("Shape", "Size"):
            (x,) = node.reads()
            node.inputs = [self._wide(x) if x in self._sources else x]
            self._graph.add(node)
        elif (_only_moves(node) and self._moves_narrow(node)) or not self._widen(node):
            self._keep(node)

    def _keep(self, node: Node) -> None:
        """Puts a node back as the model has it, on narrow inputs."""
        for value in node.reads():
            self._narrow(value)
        self._graph.add(node)

    def _moves_narrow(self, node: Node) -> bool:
        """Tells whether a node that only moves elements should move the narrow ones: widening them first would cost."""
        moved = _in_half_precision(node.inputs)
        if any(value in self._sources for value in moved):
            return False
        return any(value.constant is None or value.constant.nbytes > _SMALL_TABLE_BYTES for value in moved)

    def _place_cast(self, node: Node) -> None:
        """Puts a Cast back, or drops it where its readers can take the wide form of its input."""
        source, result = node.reads()[0], node.writes()[0]
        if _is_half(result) and (result not in self._cast_back or _only_moves(node)):
            self._sources[result] = source
            return
        source = self._wide(source) if _is_half(source) else source
        # Callers and providers know the graph's outputs, and the inputs of their own nodes, by identity.
        is_plain = result not in self._outputs and all(reader.operator.pure for reader in result.readers)
        if source.fact.dtype == result.fact.dtype and is_plain:
            self._substitution.add(result, source)
        else:
            modes = {name: mode for name, mode in node.attributes.items() if name != "to"}
            self._graph.add(_cast_node(source, result, node.name, **modes))

    def _widen(self, node: Node) -> bool:
        """Puts a node back in float32. Gives False, and changes nothing, if its rules then give other types."""
        attributes = node.attributes
        if node.op_type == "ConstantOfShape":
            node.attributes = attributes | {"value": attributes["value"].astype(FLOAT32)}
        dtypes = _types_in_float32(node)
        if dtypes is None:
            node.attributes = attributes
            return False
        widened = _widened_positions(node)
        for position, value in enumerate(node.inputs):
            if value and position in widened:
                node.inputs[position] = self._wide_input(node, value)
            elif value:
                self._narrow(value)
        for index, (value, dtype) in enumerate(zip(node.outputs, dtypes, strict=True)):
            if value is not None and dtype != value.fact.dtype:
                node.outputs[index] = self._sources[value] = self._wide_forms[value] = _wide_twin(value)
        self._graph.add(node)
        return True

    def _wide_input(self, node: Node, value: Value) -> Value:
        """Gives the wide form that a node reads. That of a product's large weight is only a promise to widen it."""
        constant, is_product = value.constant, node.op_type in _PRODUCTS and node.reads()[0].constant is None
        if constant is None or constant.nbytes <= _SMALL_WEIGHT_BYTES or not is_product:
            return self._wide(value)
        weight = Value(value.name)
        weight.fact = NarrowWeight(constant)
        return weight

    def _wide(self, value: Value) -> Value:
        """Gives a value's wide form, which is made when it is first asked for."""
        if value not in self._wide_forms:
            source, constant = self._sources.get(value, value), value.constant
            if source is not value and _is_half(source):
                wide = self._wide(source)
            elif source.fact.dtype == FLOAT32:
                wide = source
            elif constant is not None:
                if id(constant) not in self._constants:
                    self._constants[id(constant)] = constant, constant.astype(FLOAT32)
                wide = Value(value.name, self._constants[id(constant)][1])
            else:
                wide = _wide_twin(value)
                self._graph.add(_cast_node(source, wide))
            self._wide_forms[value] = wide
        return self._wide_forms[value]

    def _narrow(self, value: Value) -> None:
        """Sees to it that a node makes the model's own value."""
        if value in self._sources and value.producer is None:
            source = self._sources[value]
            self._narrow(source)
            self._graph.add(_cast_node(source, value))


def _widened_positions(node: Node) -> set[int]:
    """Gives the positions of the inputs that a node reads in their wide form."""
    caches = map(node.operator.position_of, _CACHES.get((node.domain, node.op_type), ()))
    return {position for position, value in enumerate(node.inputs) if _is_half(value)} - set(caches)


def _types_in_float32(node: Node) -> list[DType | None] | None:
    """Gives the types of a node's outputs once its inputs are widened, if each is the old one or its wide form."""
    widened = _widened_positions(node)
    inputs = [x.fact if x else None for x in node.inputs]
    inputs = [Fact(FLOAT32, x.known_shape) if x and at in widened else x for at, x in enumerate(inputs)]
    try:
        dtypes = [fact.known_dtype for fact in infer(node, inputs)]
    except OrtError:
        return None
    for value, dtype in zip(node.outputs, dtypes, strict=True):
        if value and (dtype is None or not (dtype == value.fact.dtype or (dtype == FLOAT32 and _is_half(value)))):
            return None
    return dtypes
