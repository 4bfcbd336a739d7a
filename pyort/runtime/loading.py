"""The part of a session that reads a model, gives it to providers and holds their memory."""

from __future__ import annotations

import os
import weakref
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from typing import TYPE_CHECKING, Any

from pyort.base.errors import InvalidArgument, ModelLoadCanceled, OrtError, as_ort_error
from pyort.base.faults import Faults
from pyort.base.finalizers import when_gone
from pyort.base.logging import INFO
from pyort.graph.files import EXTERNAL_FOLDER_KEY, ModelFiles
from pyort.graph.ir import Graph, Model, Port
from pyort.graph.reader import read_model
from pyort.graph.types import SparseTensorType, TensorType
from pyort.memory.devices import MemoryInfo
from pyort.memory.transfers import Transfers
from pyort.ops.binding import bind_model
from pyort.optimize.simplify import fold_dequantizers, separate_dequantizers, simplify
from pyort.plan.select.weights import WeightStore
from pyort.plan.target import Target
from pyort.providers.active import HOST, Place
from pyort.providers.cpu import CPU_PROVIDER, CpuProvider
from pyort.providers.factories import ProviderDevice
from pyort.runtime.assignment import Assigner
from pyort.runtime.capture import Captures
from pyort.runtime.copies import on_host
from pyort.runtime.environment import environment
from pyort.runtime.extensions import load_extensions
from pyort.runtime.options import (
    BFLOAT16_KEY,
    ENABLE_BASIC,
    ENABLE_EXTENDED,
    NATIVE_KERNELS_KEY,
    PAIRED_PRODUCTS_KEY,
    WINOGRAD_KEY,
    SessionOptions,
)
from pyort.runtime.origin import Origin
from pyort.runtime.provisioning import (
    arenas_of,
    custom_domains,
    gather_allocators,
    reading_threads,
    start_providers,
    thread_pool_for,
)

if TYPE_CHECKING:
    from pyort.runtime.profiling import Profile

# Where the session wants an input or makes an output, and who reads or makes it.
Location = tuple[MemoryInfo, ProviderDevice | None]


class LoadedModel:
    """`source` is a path (str) or the model's bytes (any buffer). Neither is needed once the session exists."""

    origin: Origin

    def __init__(self, source: Any, options: SessionOptions | None = None) -> None:
        load_extensions()
        self.options = options = options.copy() if options else SessionOptions()
        self.logger = environment.logger.derive(options.log_id, options.log_severity_level, options.log_sink)
        self.profile: Profile | None = None
        self._profile_writer: Callable[[], str | None] | None = None
        if options.enable_profiling:
            from pyort.runtime import profiling  # `json` and `threading` are slow to import

            self.profile = profiling.Profile(options.profile_file_prefix, self.logger)
        self.profile_start_ns = self.profile.start_time_ns if self.profile else 0
        folder = options.config.get(EXTERNAL_FOLDER_KEY, "")
        files = ModelFiles(source, folder, options.external_files, reading_threads(options))
        self.path = files.path and os.path.abspath(files.path)
        try:
            with self.profile.span("session_initialization") if self.profile else nullcontext():
                self._load(files)
        except (OrtError, MemoryError) as cause:
            error = as_ort_error(cause)
            shown = (files.path or "").encode(errors="backslashreplace").decode()  # a path need not be valid text
            raise error.within(f"Load model from {shown} failed") if shown else error from cause.__cause__
        options.external_files = {}
        if self.profile and not options.compiled_output:
            self.profile.include(self.providers)
            self._profile_writer = weakref.finalize(self.profile, self.profile.end)  # once, at the latest at exit
            when_gone(self.program, self._profile_writer)

    def _load(self, files: ModelFiles) -> None:
        options = self.options
        self._obey_load_cancellation()
        arrays = {name: on_host(tensor).data() for name, tensor in options.initializers.items()}
        lent = {id(array): options.initializers[name] for name, array in arrays.items()}
        model = read_model(files, arrays)
        self._provision(model)
        self._prepare(model)
        graph = model.graph
        if self.providers:
            separate_dequantizers(graph)
        with ExitStack() as ending:
            assigner = Assigner(self, model, ending)
            assigner.compile(lent, self._obey_load_cancellation)
            if options.compiled_output:
                return
            self._provider_runs = assigner.splice()
            if options.graph_optimization_level >= ENABLE_BASIC:
                fold_dequantizers(graph)
            self.has_provider_kernels = self._provider_runs is not None
            self.input_places, self.output_places, self.assignment = assigner.inputs, assigner.outputs, assigner.record
            weights = WeightStore(
                self.allocators.for_weights(HOST),
                options.shared_weights,
                lent,
                checkpoint=self._obey_load_cancellation,
                remember=lambda stored: setattr(self, "origin", Origin(files, stored)),
                discard=None if self.providers else files.discard,  # a provider may have kept views of the constants
            )
            self.program = self.provider.compile(model, weights)
        self._obey_load_cancellation()
        self._feedable = {value.name: (index, value.declared) for index, value in enumerate(graph.inputs)}
        self._defaults = [model.defaults[v.name].constant if v.name in model.defaults else None for v in graph.inputs]
        self._output_indices = {port.name: index for index, port in enumerate(self.outputs)}
        if self._provider_runs:
            self._defaults = self._provider_runs.placed_defaults(self._defaults)
        self.gives_sparse = gives_sparse = any(isinstance(port.type, SparseTensorType) for port in self.outputs)
        is_logged = self.logger.severity <= INFO
        self._is_plain = not (self._provider_runs or self.captures.enabled or self.profile or gives_sparse or is_logged)
        self.logger.info(f"pyort loaded the graph {self.metadata.graph_name!r}")

    def _provision(self, model: Model) -> None:
        options = self.options
        self.providers = start_providers(options, model.metadata, self.logger)
        self.allocators = gather_allocators(self.providers, options)
        self.allocator = self.allocators.require(HOST)
        self.transfers = Transfers(environment.transfers)
        for provider in self.providers:  # they stay, even if their factories are unregistered
            if provider.devices[0].transfer:
                self.transfers.register(provider.devices[0].transfer)
        self._regions = [arena.regions for arena in arenas_of(self.allocators)]
        self.provider = CpuProvider(
            self.allocator,
            thread_pool_for(options),
            fuse=options.graph_optimization_level >= ENABLE_EXTENDED,
            prepack=not options.is_on("session.disable_prepacking"),
            native=options.is_on(NATIVE_KERNELS_KEY, default=True),
        )
        self.provider.target.faults = Faults(self.logger)
        self._choose_arithmetic(self.provider.target)
        self.captures = Captures(self.allocator, options.provider_options(CPU_PROVIDER))

    def _choose_arithmetic(self, target: Target) -> None:
        options = self.options
        target.winograd &= options.is_on(WINOGRAD_KEY, default=True)
        target.pairs_products = options.is_on(PAIRED_PRODUCTS_KEY, default=target.pairs_products)
        if (
            options.use_deterministic_compute
        ):  # Both shortcuts mix a row with its neighbours, or depend on their number.
            target.batch_invariant, target.winograd, target.pairs_products = True, False, False
        rounding = options.config.get(BFLOAT16_KEY, "0")
        if rounding not in ("0", "1", "always"):
            raise InvalidArgument(f"expected 0, 1 or always as {BFLOAT16_KEY}, got {rounding!r}")
        target.rounds_products = rounding == "always" or (rounding == "1" and target.kernels.has_bfloat16)
        if rounding == "1" and not target.rounds_products:
            self.logger.warning(f"{BFLOAT16_KEY} has no effect, since the kernels in use have no bfloat16 arithmetic")

    def _prepare(self, model: Model) -> None:
        """Leaves a graph of standard operators, with its types and shapes."""
        options, graph = self.options, model.graph
        self.metadata = model.metadata
        self.opsets = model.opsets
        self.operator_counts = Counter((n.domain, n.op_type) for g in graph.with_subgraphs() for n in g.nodes)
        self._unread = {value.name for value in graph.inputs if not value.readers}
        self.inner_names = frozenset(value.name for node in graph.nodes for value in node.writes())
        _add_outputs(graph, options.extra_outputs)
        bind_model(model, self.logger, [domain.resolve for domain in custom_domains(options, self.providers)])
        _override_dimensions(model, options)
        self._obey_load_cancellation()
        simplify(graph, self.provider.target.faults, fold=options.graph_optimization_level >= ENABLE_BASIC)
        if options.graph_optimization_level >= ENABLE_BASIC and options.is_on("session.disable_quant_qdq"):
            fold_dequantizers(graph)
        self.inputs = [Port(v.name, v.declared) for v in graph.inputs if v.name not in model.defaults]
        self.overridable_initializers = [Port(v.name, v.declared) for v in graph.inputs if v.name in model.defaults]
        self.outputs = [
            Port(port.name, value.completed_type(port.type))
            for port, value in zip(graph.output_ports, graph.outputs, strict=True)
        ]
        self._required = [
            v.name for v in graph.inputs if graph.is_needed(v) and _must_be_fed(v.name, v.declared, model)
        ]
        self._obey_load_cancellation()
        if options.optimized_model_filepath:
            from pyort.runtime.saving import save_optimized

            save_optimized(model, options)

    def _obey_load_cancellation(self) -> None:
        if self.options.load_cancellation.raised:
            raise ModelLoadCanceled("loading was canceled at the caller's request")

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


def _add_outputs(graph: Graph, names: tuple[str, ...]) -> None:
    values = {value.name: value for node in graph.nodes for value in node.writes()} if names else {}
    graph.outputs += [values[name] for name in names]
    graph.output_ports += [Port(name, None) for name in names]
