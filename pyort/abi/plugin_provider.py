"""Makes a provider of a plugin's `OrtEp`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from pyort.abi import foreign, handles
from pyort.abi.foreign import Struct
from pyort.abi.kernel_calls import Host, KernelInfo, Wiring
from pyort.abi.kernel_registry import (
    FlatteningWiring,
    KernelDefinition,
    KernelRegistry,
    RegisteredKernel,
    RegistryKernel,
    control_flow_kernels,
    release_kernel,
)
from pyort.abi.library import ffi
from pyort.abi.native_factory import NativeFactory
from pyort.abi.plugin_memory import PluginStream, device_handle, plugin_allocator
from pyort.abi.plugin_profiler import PluginProfiler
from pyort.abi.views import GraphView, ModelView, NodeView
from pyort.base.errors import Fail, InvalidArgument, NotImplementedFeature, naming
from pyort.base.logging import Logger
from pyort.graph.drafts import DraftNode
from pyort.graph.ir import Graph, Model, Node
from pyort.memory.allocators import Allocator
from pyort.memory.devices import HOST, MemoryInfo
from pyort.memory.element_types import encode_text
from pyort.memory.streams import SyncStream
from pyort.providers.factories import ProviderDevice
from pyort.providers.interface import Claim, Kernel, Partition, Profiler, Provider, Resources
from pyort.providers.partitioning import current_owners
from pyort.providers.steps import KernelContext
from pyort.runtime.options import SessionOptions
from pyort.runtime.run_options import RunOptions

_ALLOW_CPU_FOR_SHAPES = 1
_SUPPORTS_READ, _SUPPORTS_WRITE = 1, 2  # These are `OrtEpContextDataCallbackSupportFlags`.


class SupportInfo:
    """An `OrtEpGraphSupportInfo`."""

    def __init__(self, find_kernel: Callable[[Node], RegisteredKernel | None]) -> None:
        self.find_kernel = find_kernel
        self.claims: list[Claim] = []


class CompiledKernel(Kernel):
    """A kernel that a plugin has compiled for a partition.

    `batch` owns the `OrtNodeComputeInfo`s of one call to Compile.
    """

    def __init__(self, info: Struct, name: str, wiring: Wiring, batch: object) -> None:
        self._info, self._wiring = info, wiring
        with handles.Scope() as scope:
            self._state = state = info.get("CreateState", scope.lend("OrtNodeComputeContext", name))
        foreign.on_release(self, lambda _: info.call_or(None, "ReleaseState", state), batch)

    def __call__(self, context: KernelContext) -> None:
        self._wiring.run(context, lambda handle: self._info.do("Compute", self._state, handle))


class _Batch:
    """What the kernels of one call to Compile share."""


class PluginProvider(Provider):
    """One session's `OrtEp`. It compiles groups of nodes, and runs single nodes by the kernels in its registry."""

    def __init__(
        self,
        ep: Struct,
        factory: NativeFactory,
        device: ProviderDevice,
        options: SessionOptions,
        logger: Logger,
        scope: handles.Scope,
    ) -> None:
        foreign.on_release(self, _release_ep, factory, ep.address, scope)
        self._ep, self._factory, self._options, self._logger = ep, factory, options, logger
        self._name = foreign.text_of(ep.call_or(None, "GetName")) or factory.name
        handle = ep.get("GetDefaultMemoryDevice")
        self.device = handles.kinds["OrtMemoryDevice"].resolve(handle, "its default device") if handle else None
        self.device = self.device or (device.default_memory.device if device.default_memory else HOST)
        handle = ep.get("GetKernelRegistry")
        self._registry = (
            handles.kinds["OrtKernelRegistry"].resolve(handle, "its kernels") if handle else KernelRegistry()
        )
        self.is_concurrent = ep.get("IsConcurrentRunSupported", default=True)
        self.captures = ep.call_or(False, "IsGraphCaptureEnabled")
        if self.captures and not (ep.member("IsGraphCaptured") and ep.member("ReplayGraph")):
            logger.warning(f"{self._name} enables graph capture and can't replay, so it runs without")
            self.captures = False
        self.captures_beside_cpu = ep.call_or(0, "GetGraphCaptureNodeAssignmentPolicy") == _ALLOW_CPU_FOR_SHAPES

    @property
    def kernel_definitions(self) -> list[KernelDefinition]:
        return [kernel.definition for kernels in self._registry.kernels.values() for kernel in kernels]

    def on_load_start(self, model: Model, resources: Resources) -> None:
        """Takes the model and the resources, for the load only, since the allocators keep this provider alive."""
        self._view = ModelView(model)
        self._host = Host(resources, self.device or HOST, self._logger, self._options.config, self._ep.address)
        self._single: dict[Node, RegisteredKernel] = {}

    def on_load_end(self, succeeded: bool) -> None:
        self._view.close()
        del self._view, self._host, self._single
        if succeeded:
            self._ep.do_if_present("OnSessionInitializationEnd")

    def claim(self, graph: Graph) -> Iterable[Claim]:
        self._view.owners = current_owners.get()
        support = SupportInfo(lambda node: self._registry.find(node, self._name))
        with handles.Scope() as scope:
            self._ep.do("GetCapability", self._view.whole(graph).handle, scope.lend("OrtEpGraphSupportInfo", support))
        return [claim if claim.is_compiled else self._single_claim(claim.nodes[0]) for claim in support.claims]

    def _single_claim(self, node: Node) -> Claim:
        """Claims a node for a kernel of the registry, or raises if none takes it."""
        kernel = self._registry.find(node, self._name)
        if kernel is None:
            raise InvalidArgument(f"it claims {node} as it is, and has no kernel for its version and types")
        self._single[node] = kernel
        is_delegated = bool(node.subgraphs()) and self._delegates(kernel, node)
        return Claim([node], kernel.definition.values_on_host(node), is_delegated=is_delegated, is_compiled=False)

    def _delegates(self, kernel: RegisteredKernel, node: Node) -> bool:
        """Tells whether the node's kernel is one of those that the runtime provides for control flow."""
        with handles.Scope() as scope:
            address = kernel.created(scope.lend("OrtKernelInfo", self._info_of(node)))
            is_ours = address in control_flow_kernels
            release_kernel(address)
        return is_ours

    def _info_of(self, node: Node) -> KernelInfo:
        from pyort.abi.schemas import attributes_of, since_version

        return KernelInfo(self._host, node, since_version(node), attributes_of(node))

    def _single_kernel(self, kernel: RegisteredKernel, partition: Partition) -> Kernel:
        """Creates a kernel of the registry for a partition of one node."""
        (node,), definition = partition.nodes, kernel.definition
        info = self._info_of(node)
        if partition.placed:
            info.show_constants(node, partition)
        kind = FlatteningWiring if FlatteningWiring.is_needed(info) else Wiring
        wiring = kind(self._host, partition, node, definition.reads_host, definition.writes_host)
        if isinstance(wiring, FlatteningWiring):
            wiring.axis = info.attributes["axis"]
        with naming(node):
            return RegistryKernel(kernel, info, wiring, self._options.shared_weights, self)

    def compile_copy(self, node: Node) -> Kernel | None:
        kernel = self._registry.find(node, self._name)
        return kernel and self._single_kernel(kernel, Partition(node.name, [node], node.reads(), node.writes()))

    def compile_all(self, graph: Graph, partitions: Sequence[Partition]) -> list[Any]:
        fused = [partition for partition in partitions if partition.nodes[0] not in self._single]
        compiled = iter(self._compiled(self._view.whole(graph), fused) if fused else ())
        return [
            self._single_kernel(self._single[each.nodes[0]], each) if each.nodes[0] in self._single else next(compiled)
            for each in partitions
        ]

    def _compiled(self, whole: GraphView, partitions: list[Partition]) -> list[Kernel]:
        """Has the plugin compile the partitions in one call, and returns their kernels."""
        self._require_callbacks(partitions)
        count, ep = len(partitions), self._ep
        parts = [whole.part(each.name, each.nodes, each.inputs, each.outputs) for each in partitions]
        fused = (
            Node(each.name, each.inputs, each.outputs, domain="com.microsoft", name=each.name) for each in partitions
        )
        graphs = foreign.words(part.handle for part in parts)
        nodes = foreign.words(NodeView(whole, node, self._name).handle for node in fused)
        infos, made = foreign.words([0] * count), foreign.words([0] * count)
        try:
            ep.do("Compile", graphs, nodes, count, infos, made)
        finally:
            drafts = [handles.kinds["OrtNode"].take(handle) for handle in made]
        batch = _Batch()
        # A plugin may keep pointers to the weights that it did not ask to have dropped.
        kept = (id(value.constant) for partition in partitions for value in partition.inputs)
        weights = [self._view.tensors[key] for key in kept if key in self._view.tensors]
        foreign.on_release(batch, lambda *_: ep.call_or(None, "ReleaseNodeComputeInfos", infos, count), self, weights)
        kernels: list[Kernel] = []
        for partition, info, draft in zip(partitions, infos, drafts):
            wiring = Wiring(self._host, partition)
            kernels.append(CompiledKernel(Struct("OrtNodeComputeInfo", info), partition.name, wiring, batch))
            if self._options.is_on("ep.context_enable"):
                if not isinstance(draft, DraftNode):
                    raise Fail(f"it gave no EPContext node for {partition.name}")
                kernels[-1].context_node = draft
        return kernels

    def _require_callbacks(self, partitions: list[Partition]) -> None:
        """Raises if the plugin would use files where the caller has given functions, which may be there to encrypt."""
        options = self._options
        nodes = (node for partition in partitions for node in partition.nodes if node.op_type == "EPContext")
        reads = options.context_reader and any(node.written.get("embed_mode") == 0 for node in nodes)
        writes = options.context_writer and options.is_on("ep.context_enable")
        writes = writes and not options.is_on("ep.context_embed_mode")
        for is_needed, role, flag in ((reads, "read", _SUPPORTS_READ), (writes, "write", _SUPPORTS_WRITE)):
            callback = f"the registered EPContext data {role} callback"
            if is_needed and not self._ep.member("GetEpContextDataCallbackSupport"):
                self._logger.warning(f"{self._name!r} doesn't say whether it supports {callback}, and may use files")
            elif is_needed and not self._ep.get("GetEpContextDataCallbackSupport") & flag:
                raise NotImplementedFeature(f"{self._name!r} does not support {callback}")

    def compatibility_info(self) -> str:
        graph = self._view.whole(self._view.model.graph)
        return foreign.text_of(self._ep.call_or(None, "GetCompiledModelCompatibilityInfo", graph.handle))

    def create_allocator(self, info: MemoryInfo) -> Allocator | None:
        address = self._ep.get("CreateAllocator", self._factory.info_handle(info))
        return plugin_allocator(address, self._factory.struct, self) if address else None

    def create_stream(self) -> SyncStream | None:
        device = self.device or HOST
        if device == HOST or not self._factory.has_streams:
            return None
        if self._ep.member("CreateSyncStreamForDevice"):
            address = self._ep.get("CreateSyncStreamForDevice", device_handle(device))
        else:
            address = self._factory.struct.get("CreateSyncStreamForDevice", device_handle(device), 0)
        return PluginStream(address, device, self) if address else None

    def create_profiler(self) -> Profiler | None:
        address = self._ep.get("CreateProfiler")
        return PluginProfiler(address, self) if address else None

    def _tell_of_run(self, function: str, config: Mapping[str, str], *arguments: Any) -> None:
        """Calls `OnRunStart` or `OnRunEnd`, if the plugin has it, with run options that hold `config`."""
        if self._ep.member(function):
            options = RunOptions()
            options.config = dict(config)
            with handles.Scope() as scope:
                self._ep.do(function, scope.lend("OrtRunOptions", options), *arguments)

    def on_run_start(self, config: Mapping[str, str]) -> None:
        self._tell_of_run("OnRunStart", config)

    def on_run_end(self, config: Mapping[str, str]) -> None:
        self._tell_of_run("OnRunEnd", config, config.get("disable_synchronize_execution_providers") != "1")

    def set_dynamic_options(self, options: Mapping[str, str]) -> None:
        texts = [[ffi.new("char[]", encode_text(text)) for text in column] for column in (options, options.values())]
        self._ep.do_if_present("SetDynamicOptions", *(ffi.new("char*[]", column) for column in texts), len(options))

    def synchronize(self) -> None:
        self._ep.do_if_present("Sync")

    def is_captured(self, graph_id: int) -> bool:
        return self._ep.call("IsGraphCaptured", graph_id)

    def replay(self, graph_id: int) -> None:
        self._ep.do("ReplayGraph", graph_id)

    def release_captured_graph(self, graph_id: int) -> None:
        if self.captures:
            self._ep.do_if_present("ReleaseCapturedGraph", graph_id)


def _release_ep(factory: NativeFactory, address: int, scope: handles.Scope) -> None:
    with scope:
        factory.struct.call_or(None, "ReleaseEp", address)
