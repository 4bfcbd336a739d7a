"""The half of a session that reads a model, gives it to providers and holds their memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Mapping
from typing import TYPE_CHECKING, Any

from pyort.base.errors import Fail, InvalidArgument, ModelLoadCanceled, NotImplementedFeature, OrtError
from pyort.graph.files import EXTERNAL_FOLDER_KEY, ModelFiles
from pyort.graph.ir import Graph, Model, Node, Port
from pyort.graph.reader import read_model
from pyort.graph.types import TensorType
from pyort.memory.devices import MemoryInfo
from pyort.memory.transfers import Transfers
from pyort.memory.values import Data, Tensor
from pyort.ops.binding import bind_model
from pyort.optimize.simplify import simplify
from pyort.plan.python_step import completed_type
from pyort.plan.run_state import RunState
from pyort.plan.weights import WeightStore
from pyort.providers.active import HOST, Place
from pyort.providers.cpu import CPU_PROVIDER, CpuProvider
from pyort.providers.factories import ProviderDevice, guarded
from pyort.runtime.capture import Captures, graph_id_of
from pyort.runtime.copies import copy_into
from pyort.runtime.environment import environment
from pyort.runtime.options import ENABLE_BASIC, ENABLE_EXTENDED, NATIVE_KERNELS_KEY, SessionOptions
from pyort.runtime.provisioning import SHRINK_KEY, arenas_of, arenas_to_shrink, gather_allocators, start_providers
from pyort.runtime.run_options import RunOptions

if TYPE_CHECKING:
    from pyort.providers.running import ProviderRuns

# Where the session wants an input or makes an output, and who reads or makes it.
Location = tuple[MemoryInfo, ProviderDevice | None]


class LoadedModel:
    """`source` is a path (str) or the model's bytes (any buffer). Neither is needed once the session exists."""

    def __init__(self, source: Any, options: SessionOptions | None = None) -> None:
        self.options = options = options.copy() if options else SessionOptions()
        self.logger = environment.logger.derive(options.log_id, options.log_severity_level, options.log_sink)
        _refuse_unbuilt_features(options)
        self.providers = start_providers(options, self.logger)
        self.allocators = gather_allocators(self.providers, options)
        self.allocator = self.allocators.require(HOST)
        self.transfers = Transfers(environment.transfers)
        for provider in self.providers:  # they stay, even if their factories are unregistered
            if provider.devices[0].transfer:
                self.transfers.register(provider.devices[0].transfer)
        self._regions = [arena.regions for arena in arenas_of(self.allocators)]
        self._provider_runs: ProviderRuns | None = None
        self.provider = CpuProvider(
            self.allocator,
            threads=options.intra_op_num_threads,
            spin=options.is_on("session.intra_op.allow_spinning", default=True),
            fuse=options.graph_optimization_level >= ENABLE_EXTENDED,
            prepack=not options.is_on("session.disable_prepacking"),
            native=options.is_on(NATIVE_KERNELS_KEY, default=True),
        )
        self.captures = Captures(self.allocator, options.provider_options(CPU_PROVIDER))
        files = ModelFiles(source, options.config.get(EXTERNAL_FOLDER_KEY, ""), options.external_files)
        try:
            self._load(files)
        except OrtError as error:
            raise error.within(f"Load model from {files.path} failed") if files.path else error from error.__cause__

    def _load(self, files: ModelFiles) -> None:
        options = self.options
        self._obey_load_cancellation()
        arrays = {name: self._on_host(tensor).data() for name, tensor in options.initializers.items()}
        lent = {id(array): options.initializers[name] for name, array in arrays.items()}
        model = read_model(files, arrays)
        graph = model.graph
        self.metadata = model.metadata
        self.opsets = model.opsets
        self.operator_counts = Counter((n.domain, n.op_type) for g in graph.with_subgraphs() for n in g.nodes)
        self._unread = {value.name for value in graph.inputs if not value.readers}
        bind_model(model, self.logger)
        _override_dimensions(model, options)
        self._obey_load_cancellation()
        simplify(graph, fold=options.graph_optimization_level >= ENABLE_BASIC)
        self.inputs = [Port(v.name, v.declared) for v in graph.inputs if v.name not in model.defaults]
        self.overridable_initializers = [Port(v.name, v.declared) for v in graph.inputs if v.name in model.defaults]
        self.outputs = [
            Port(port.name, completed_type(port.type, value))
            for port, value in zip(graph.output_ports, graph.outputs, strict=True)
        ]
        self._required = [
            v.name for v in graph.inputs if graph.is_needed(v) and _must_be_fed(v.name, v.declared, model)
        ]
        self._obey_load_cancellation()
        self._partition(graph, files, lent)
        allocator = self.allocators.for_weights(HOST)
        weights = WeightStore(allocator, files, options.shared_weights, lent, self._obey_load_cancellation)
        self.program = self.provider.compile(model, weights)
        self._obey_load_cancellation()
        self._feedable = {value.name: (index, value.declared) for index, value in enumerate(graph.inputs)}
        self._defaults = [model.defaults[v.name].constant if v.name in model.defaults else None for v in graph.inputs]
        self._output_indices = {port.name: index for index, port in enumerate(self.outputs)}
        if self._provider_runs:
            self._defaults = self._provider_runs.placed_defaults(self._defaults)

    def _on_host(self, tensor: Tensor) -> Tensor:
        return (
            tensor if tensor.info.device.is_cpu_accessible else copy_into(self.allocator, tensor, self.transfers, None)
        )

    def _partition(self, graph: Graph, files: ModelFiles, lent: Mapping[int, Tensor]) -> None:
        self.input_places, self.output_places = [Place()] * len(graph.inputs), [Place()] * len(graph.outputs)
        left_on_cpu: list[Node] = list(graph.nodes)
        if self.providers:
            from pyort.providers.running import ProviderRuns  # a session of the CPU alone starts without these
            from pyort.providers.splicing import Splicer

            splicer = Splicer(
                self.providers,
                self.allocators,
                self.transfers,
                self.logger,
                prepack=not self.options.is_on("session.disable_prepacking"),
                lent=lent,
                evict=files.evict,
                checkpoint=self._obey_load_cancellation,
            )
            splicer.splice(graph)
            self.input_places, self.output_places, left_on_cpu = splicer.inputs, splicer.outputs, splicer.left_on_cpu
            self.provider.placements.update(splicer.placements)
            self._provider_runs = ProviderRuns(self.providers, self.allocators, self.transfers, splicer.inputs)
        if left_on_cpu and self.options.is_on("session.disable_cpu_ep_fallback"):
            raise Fail(f"no provider claims {left_on_cpu[0]}, and session.disable_cpu_ep_fallback rules the CPU out")

    def _obey_load_cancellation(self) -> None:
        if self.options.load_cancellation.raised:
            raise ModelLoadCanceled("loading was canceled at the caller's request")

    def execute(
        self, inputs: list[Data], run: RunState, options: RunOptions | None, left_on_device: Container[int] = ()
    ) -> list[Data]:
        """Computes every output of the graph from every input, both in the graph's order.

        With other providers than the CPU's, an input may be a `Tensor` on a device. So may an output whose index is in
        `left_on_device`.
        """
        for regions in self._regions:
            if regions.idle:
                regions.count_run()
        if self._provider_runs is None and not self.captures.enabled and (options is None or not options.config):
            return self.program.run(inputs, run)
        config: Mapping[str, str] = options.config if options else {}
        run.workspaces = self.captures.workspaces_for(graph_id_of(config))
        shrinking = arenas_to_shrink(self.allocators, config.get(SHRINK_KEY, ""))
        try:
            if self._provider_runs is None:
                return self.program.run(inputs, run)
            stream = options.stream if options else None
            return self._provider_runs.run(self.program, inputs, run, config, stream, left_on_device)
        finally:
            if shrinking:
                self.captures.empty_pool()
                self.provider.machine.workspaces.drop_idle()
            for arena in shrinking:
                arena.shrink()

    def release_captured_graph(self, graph_id: int) -> None:
        self.captures.release(graph_id)
        for provider in self.providers:
            guarded(provider.name, f"release graph {graph_id}", provider.provider.release_captured_graph, graph_id)

    def set_cpu_options(self, options: SessionOptions) -> None:
        """Takes options that differ only in those of the CPU provider, which need no new load."""
        self.captures = Captures(self.allocator, options.provider_options(CPU_PROVIDER))
        self.options = options

    def provider_names(self) -> list[str]:
        return list(dict.fromkeys([*(choice.factory.name for choice in self.options.providers), CPU_PROVIDER]))

    def input_locations(self) -> list[Location]:
        """An input that no node reads has no provider device."""
        places = [self.input_places[self._feedable[port.name][0]] for port in self.inputs]
        return [self._location(place, port.name not in self._unread) for port, place in zip(self.inputs, places)]

    def output_locations(self) -> list[Location]:
        return [self._location(place, used=True) for place in self.output_places]

    def _location(self, place: Place, used: bool) -> Location:
        devices = place.provider.devices if place.provider else environment.devices_of(CPU_PROVIDER)
        return self.allocators.require(place.device).info, devices[0] if used else None


def _must_be_fed(name: str, declared: object, model: Model) -> bool:
    return name not in model.defaults and not str(declared).startswith("optional(")


def _override_dimensions(model: Model, options: SessionOptions) -> None:
    by_denotation = {denotation.lower(): size for denotation, size in options.dimensions_by_denotation.items()}
    for value in model.graph.inputs:
        declared = value.declared
        if isinstance(declared, TensorType) and declared.shape and declared.dimension_denotations:
            dims = list(declared.shape)
            for axis, (dim, denotation) in enumerate(zip(dims, declared.dimension_denotations, strict=True)):
                size = options.dimensions_by_name.get(dim) if isinstance(dim, str) else None
                size = by_denotation.get(denotation.lower()) if size is None and denotation else size
                if size is not None and (size < 0 or (isinstance(dim, int) and dim != size)):
                    raise InvalidArgument(f"can't override axis {axis} of input {value.name!r}, {dim}, with {size}")
                dims[axis] = dim if size is None else size
            declared.shape = tuple(dims)


def _refuse_unbuilt_features(options: SessionOptions) -> None:
    if options.optimized_model_filepath:
        raise NotImplementedFeature("pyort can't save the optimized model; leave optimized_model_filepath empty")
    if options.enable_profiling:
        raise NotImplementedFeature("pyort writes no profile files; `pyort bench MODEL` shows the time by operator")
