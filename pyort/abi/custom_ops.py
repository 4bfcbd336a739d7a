"""A caller's `OrtCustomOp`s give nodes their types while a model loads, and then run as a provider's kernels."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pyort.abi import foreign, handles, library
from pyort.abi.foreign import Struct
from pyort.abi.kernel_calls import Host, KernelInfo, Wiring
from pyort.abi.library import ffi, raise_for_status
from pyort.abi.types import SYMBOLIC, UNDEFINED_ELEMENT, ShapeInfo, element_dtype, element_number
from pyort.abi.views import Attribute
from pyort.base.errors import Fail, InvalidGraph, OrtError, naming
from pyort.base.logging import Logger
from pyort.graph.dims import Shape, label_of, unknown_dim
from pyort.graph.facts import Fact
from pyort.graph.ir import Graph, Model, Node
from pyort.memory.devices import HOST, MEM_TYPE_CPU_INPUT
from pyort.memory.element_types import DType, name_of
from pyort.ops.external import ProviderOperator, declared_dtypes
from pyort.providers.cpu import CPU_PROVIDER
from pyort.providers.interface import Claim, Kernel, Partition, Provider, Resources
from pyort.providers.partitioning import current_owners
from pyort.providers.steps import KernelContext
from pyort.runtime.options import SessionOptions

REQUIRED, OPTIONAL, VARIADIC = range(3)


class Parameters:
    """The inputs or the outputs of a custom operator. A type of None stands for any type."""

    def __init__(self, op: Struct, end: str) -> None:
        self.role, self._op_name = end.lower(), foreign.text_of(op.call("GetName"))
        indices = range(op.call(f"Get{end}TypeCount"))
        numbers = [op.call(f"Get{end}Type", index) for index in indices]
        self.dtypes = [None if number == UNDEFINED_ELEMENT else element_dtype(number) for number in numbers]
        self.kinds = [op.call_or(REQUIRED, f"Get{end}Characteristic", index) for index in indices]
        if VARIADIC in self.kinds[:-1]:
            raise Fail(f"Only the last {self.role} to a custom op may be marked variadic.")  # Programs look for this.
        self.is_variadic = VARIADIC in self.kinds
        self.least_variadic = op.call_or(1, f"GetVariadic{end}MinArity") if self.is_variadic else 0
        self.is_homogeneous = self.is_variadic and bool(op.call_or(1, f"GetVariadic{end}Homogeneity"))

    def dtype_at(self, index: int) -> DType | None:
        """Returns the element type that is required at an index, or None if any will do."""
        is_mixed = self.is_variadic and not self.is_homogeneous and index >= len(self.dtypes) - 1
        return None if is_mixed else self.dtypes[min(index, len(self.dtypes) - 1)]

    def misfit(self, given: Sequence[Any]) -> str:
        """Says why a node's values, None where omitted, don't fit these parameters, or returns "" if they do."""
        fixed = len(self.kinds) - self.is_variadic
        required = max((index + 1 for index, kind in enumerate(self.kinds) if kind == REQUIRED), default=0)
        least, most = (fixed + self.least_variadic, 2**31 - 1) if self.is_variadic else (required, fixed)
        if not least <= len(given) <= most:
            return f"it has {self.role} size {len(given)} not in range [min={least}, max={most}]"
        missing = (i for i, kind in enumerate(self.kinds) if kind == REQUIRED and not [*given, *[None] * fixed][i])
        return next((f"{self.role} {index} is required, and is missing" for index in missing), "")

    def type_misfit(self, facts: Sequence[Fact | None]) -> str:
        """Says why the values' element types don't fit these parameters, or returns "" if they do."""
        known = [(index, fact.dtype) for index, fact in enumerate(facts) if fact and fact.known_dtype is not None]
        repeated = [dtype for index, dtype in known if self.is_homogeneous and index >= len(self.kinds) - 1]
        if len(set(repeated)) > 1:
            parameter, names = f"{self.role.title()}{len(self.kinds) - 1}", ", ".join(map(name_of, repeated))
            owner = f"Type parameter ({parameter}) of Optype ({self._op_name})"
            return f"Type Error: {owner} bound to different types: {names}"
        for index, dtype in known:
            if (wanted := self.dtype_at(index)) is not None and wanted != dtype:
                expected = f"expected tensor({name_of(wanted)}) as {self.role} {index}"
                return f"Type Error: {expected}, got tensor({name_of(dtype)})"
        return ""


class CustomOp:
    """What one `OrtCustomOp` struct declares."""

    def __init__(self, struct: Struct) -> None:
        self.struct = struct
        self.inputs, self.outputs = Parameters(struct, "Input"), Parameters(struct, "Output")
        self.provider_name = foreign.text_of(struct.call_or(None, "GetExecutionProviderType")) or CPU_PROVIDER
        self.versions = range(struct.call_or(1, "GetStartVersion"), struct.call_or(2**31, "GetEndVersion") + 1)

    def reads_host(self, index: int) -> bool:
        """Tells whether the kernel wants this input in CPU memory."""
        return (
            index < len(self.inputs.kinds) and self.struct.call_or(0, "GetInputMemoryType", index) == MEM_TYPE_CPU_INPUT
        )

    def aliases(self) -> dict[int, int]:
        """Returns the input whose buffer each output is, for the outputs that the operator declares as aliases."""
        if not self.struct.member("GetAliasMap"):
            return {}
        inputs, outputs = ffi.new("int**"), ffi.new("int**")
        count = foreign.call(self.struct.member("GetAliasMap"), inputs, outputs)
        aliases = {outputs[0][pair]: inputs[0][pair] for pair in range(count) if inputs[0][pair] >= 0}
        if count and self.struct.member("ReleaseAliasMap"):
            foreign.call(self.struct.member("ReleaseAliasMap"), inputs[0], outputs[0])
        return aliases


class CustomDomain:
    """An `OrtCustomOpDomain`. Its structs are read when a model first uses them."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.structs: list[Struct] = []
        self.library = ""

    def resolve(self, node: Node) -> CustomOperator | None:
        """Returns the node's operator if this domain has it, and raises if the node fits none of its structs."""
        if node.domain != ("" if self.name == "ai.onnx" else self.name):
            return None
        named = [CustomOp(op) for op in self.structs if foreign.text_of(op.call("GetName")) == node.op_type]
        # As with ONNX's own operators, the latest one that has begun serves until another takes its place.
        latest = max((op.versions.start for op in named if op.versions.start <= node.version), default=None)
        ops = [op for op in named if op.versions.start == latest or node.version in op.versions]
        ops.sort(key=lambda op: -op.versions.start)
        if len({(*op.inputs.kinds, None, *op.outputs.kinds) for op in ops if op.versions.start == latest}) > 1:
            raise Fail(
                "custom operators of one name and version may differ in their types, but not in their parameters"
            )
        misfits = [op.inputs.misfit(node.inputs) or op.outputs.misfit(node.outputs) for op in ops]
        if ops and all(misfits):
            raise InvalidGraph(misfits[0])
        return CustomOperator(node, [op for op, misfit in zip(ops, misfits) if not misfit]) if ops else None


class ShapeInference(NamedTuple):
    """An `OrtShapeInferContext`."""

    inputs: list[ShapeInfo]  # One that the node leaves out has neither a type nor a shape.
    attributes: dict[str, Attribute]
    outputs: list[ShapeInfo | None]


class CustomOperator(ProviderOperator):
    """The operator of a custom node. Several structs may have one name, each for other types or another provider."""

    def __init__(self, node: Node, ops: list[CustomOp]) -> None:
        reason = f"its custom operator is for {ops[0].provider_name}, which this session doesn't have"
        super().__init__(node.op_type, reason, self._dtypes, self._shapes)
        self.host = CustomOpProvider
        self._ops = ops
        self._declared = declared_dtypes(node)

    def fitting(self, facts: Sequence[Fact | None]) -> list[CustomOp]:
        """Returns the structs that take inputs of these types, or raises if there is none."""
        ops = [op for op in self._ops if not op.inputs.type_misfit(facts)]
        if not ops:
            raise InvalidGraph(self._ops[0].inputs.type_misfit(facts))
        return ops

    def _dtypes(self, /, *facts: Fact | None, **attributes: Any) -> list[DType | None]:
        """Infers the outputs' element types. A kernel writes what its operator states or infers, so those come first.

        Any other output has the type that the model declares, or else that of the first input of any type.
        """
        op = self.fitting(facts)[0]
        inferred, has_given_up = self._infer(op, facts, attributes)
        open_inputs = (fact.known_dtype for at, fact in enumerate(facts) if fact and op.inputs.dtype_at(at) is None)
        followed = None if has_given_up else next(open_inputs, None)
        dtypes = []
        for index, (info, declared) in enumerate(zip(inferred, self._declared)):
            said = element_dtype(info.element_type) if info and info.element_type != UNDEFINED_ELEMENT else None
            claims = [dtype for dtype in (op.outputs.dtype_at(index), said, declared) if dtype is not None]
            if said is not None and len(set(claims)) > 1:
                names = " and ".join(f"tensor({name_of(dtype)})" for dtype in dict.fromkeys(claims))
                raise Fail(f"the operator, its inference and the model must agree on output {index}, and say {names}")
            dtypes.append(claims[0] if claims else followed)
        return dtypes

    def _shapes(self, /, *facts: Fact | None, **attributes: Any) -> list[Shape | None] | None:
        """Infers the outputs' shapes. An input of unknown rank looks like a scalar, so it makes the answer void."""
        if any(fact and fact.known_shape is None for fact in facts):
            return None
        inferred, _ = self._infer(self.fitting(facts)[0], facts, attributes)
        return [_shape_of(info) if info else None for info in inferred]

    def _infer(
        self, op: CustomOp, facts: Sequence[Fact | None], attributes: dict[str, Any]
    ) -> tuple[list[ShapeInfo | None], bool]:
        """Returns what the struct's own inference says of each output, and whether it ended with an error."""
        outputs: list[ShapeInfo | None] = [None] * len(self._declared)
        if op.struct.member("InferOutputShapeFn"):
            described = {name: Attribute(name, value) for name, value in attributes.items()}
            inference = ShapeInference([_shape_info(fact or Fact()) for fact in facts], described, outputs)
            with handles.Scope() as scope:
                status = op.struct.call("InferOutputShapeFn", scope.lend("OrtShapeInferContext", inference))
            try:
                raise_for_status(status)
            except OrtError:  # The kernel still says what it makes, as it runs.
                return outputs, True
        return outputs, False


def _shape_info(fact: Fact) -> ShapeInfo:
    shape = fact.known_shape
    dims = shape and tuple(dim if isinstance(dim, int) else SYMBOLIC for dim in shape)
    return ShapeInfo(element_number(fact.known_dtype), dims, tuple(map(label_of, shape or ())))


def _shape_of(info: ShapeInfo) -> Shape | None:
    """Reads an inferred shape. A dimension that has a name is free, whatever its number."""
    names = [*info.names, *[""] * len(info.dims)]
    dims = (dim if dim > 0 and not name else unknown_dim(name) for dim, name in zip(info.dims, names))
    return tuple(dims) if info.has_shape else None


class CustomKernel(Kernel):
    """The kernel that an `OrtCustomOp` has created for one node."""

    def __init__(self, op: Struct, info: KernelInfo, wiring: Wiring) -> None:
        self._op, self._wiring = op, wiring
        scope, api = handles.Scope(), library.api_address()
        states: list[int] = []
        foreign.on_release(self, _destroy, op.member("KernelDestroy"), states, scope)  # The struct may end first.
        handle = scope.lend("OrtKernelInfo", info)
        is_old = op.member("CreateKernel") and not op.member("CreateKernelV2")
        op.required("CreateKernel" if is_old else "CreateKernelV2")
        self._state = op.call("CreateKernel", api, handle) if is_old else op.get("CreateKernelV2", api, handle)
        states.append(self._state)

    def __call__(self, context: KernelContext) -> None:
        compute = self._op.member("KernelComputeV2") or self._op.required("KernelCompute")
        self._wiring.run(context, lambda handle: raise_for_status(foreign.call(compute, self._state, handle) or 0))


def _destroy(destroy: Any, states: list[int], scope: handles.Scope) -> None:
    """Destroys a custom kernel, if its creation succeeded, and ends what was lent to it."""
    with scope:
        for state in states if destroy else ():
            foreign.call(destroy, state)


class CustomOpProvider(Provider):
    """Takes the custom nodes whose operators name one provider."""

    def __init__(self, name: str, options: SessionOptions, logger: Logger) -> None:
        self._name, self._config, self._logger = name, dict(options.config), logger

    def on_load_start(self, model: Model, resources: Resources) -> None:
        self._host = Host(resources, self.device or HOST, self._logger, self._config)

    def _op_for(self, node: Node) -> CustomOp | None:
        """Returns the struct with which this provider runs the node, or None."""
        if not isinstance(node.operator, CustomOperator):
            return None
        ops = node.operator.fitting([value.fact if value else None for value in node.inputs])
        return next((op for op in ops if op.provider_name == self._name), None)

    def claim(self, graph: Graph) -> Iterable[Claim]:
        for node in graph.nodes:
            if node not in current_owners.get() and (op := self._op_for(node)):
                on_host = [value for index, value in enumerate(node.inputs) if value and op.reads_host(index)]
                yield Claim([node], on_host, is_compiled=False)

    def compile(self, partition: Partition) -> Kernel:
        (node,) = partition.nodes
        op = self._op_for(node)
        assert op
        info = KernelInfo(self._host, node, op.versions.start, node.written)
        info.show_constants(node, partition)
        with naming(node):
            return CustomKernel(
                op.struct, info, Wiring(self._host, partition, node, op.reads_host, aliases=op.aliases())
            )


def register_library(options: SessionOptions, path: str) -> Any:
    """Loads a library of custom operators, adds its domains to the options, and returns the library."""
    loaded = foreign.load_library(path)
    before = len(options.custom_domains)
    register_by_function(options, foreign.exported(loaded, "RegisterCustomOps", "RegisterCustomOpsFn"))
    for domain in options.custom_domains[before:]:
        domain.library = foreign.path_of(loaded)
    return loaded


def register_by_function(options: SessionOptions, function: Any) -> None:
    """Calls a `RegisterCustomOps` function on the options. If it fails, the options have none of its operators."""
    before = options.custom_domains
    try:
        with handles.Scope() as scope:
            base = library.api_base_address()
            raise_for_status(foreign.call(function, scope.lend("OrtSessionOptions", options), base))
    except BaseException:
        options.custom_domains = before
        raise
