"""Loads a model: reads and simplifies it, shares it out among the providers, and compiles what is left for the CPU.

`load_model` returns the parts that a `Session` is made of. `compile_model` stops once the providers have compiled their
nodes and the context model is written.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

from pyort.base.errors import Fail, InvalidArgument, ModelLoadCanceled, OrtError, as_ort_error
from pyort.graph.files import EXTERNAL_FOLDER_KEY, ModelFiles
from pyort.graph.ir import Graph, Model, Port
from pyort.graph.reader import read_model
from pyort.graph.types import TensorType
from pyort.memory.devices import HOST
from pyort.memory.element_types import Array
from pyort.memory.values import Tensor
from pyort.ops.binding import Preparation, bind_model, preparations
from pyort.optimize.defaults import freeze_defaults
from pyort.optimize.simplify import fold_dequantizers, separate_dequantizers, simplify
from pyort.plan.program import Program
from pyort.plan.select.weights import WeightStore
from pyort.providers.cpu import CPU_PROVIDER
from pyort.runtime.assignment import Assigner
from pyort.runtime.capture import Captures
from pyort.runtime.copies import on_host
from pyort.runtime.description import describe_model, survey_graph
from pyort.runtime.environment import environment
from pyort.runtime.execution import Executor
from pyort.runtime.extensions import load_extensions
from pyort.runtime.feeds import FeedArranger, required_inputs
from pyort.runtime.options import ENABLE_BASIC, SessionOptions
from pyort.runtime.origin import Origin
from pyort.runtime.parts import SessionParts
from pyort.runtime.provisioning import Provisions, custom_domains, provision, reading_threads

if TYPE_CHECKING:
    from pyort.runtime.profiling import Profile
    from pyort.runtime.saving import ModelOutput

_Result = TypeVar("_Result")
_NCHWC = "com.microsoft.nchwc"  # Few models have such nodes, so what replaces them is imported late.


class LoadNotes:
    """What a cache needs of a load, and a session doesn't keep."""

    model: Model
    required: list[str]
    statuses: dict[str | None, os.stat_result]  # Each file has the status under which it was read, by location.
    preparations: list[Preparation]


def load_model(source: Any, options: SessionOptions, notes: LoadNotes | None = None) -> SessionParts:
    """Takes what `open_model` takes, and fills the `notes` in."""
    loader = _Loader(source, options)
    parts = loader.perform(lambda: loader.load(notes))
    options.external_files = {}
    if loader.profile:
        parts.executor.continue_profile(loader.profile)
    return parts


def compile_model(source: Any, options: SessionOptions, output: ModelOutput) -> None:
    """Loads only as far as it takes to write the context model to `output`. It changes `options` as a load does."""
    loader = _Loader(source, options)
    loader.perform(lambda: loader.compile(output))


class _Loader:
    """One load in progress. It holds the model's files, so nothing that it returns may refer to it."""

    def __init__(self, source: Any, options: SessionOptions) -> None:
        load_extensions()
        self._options = options
        self._logger = options.logger_under(environment.logger)
        folder = options.config.get(EXTERNAL_FOLDER_KEY, "")
        self._files = ModelFiles(source, folder, options.external_files, reading_threads(options))
        reads_config, options.reads_model_config = options.wants_model_config(), False  # A second load has the result.
        if reads_config:
            from pyort.runtime.model_config import apply_model_config

            apply_model_config(self._files, options, self._logger)
        self.profile: Profile | None = None
        if options.enable_profiling:
            from pyort.runtime import profiling  # `json` and `threading` are slow to import.

            self.profile = profiling.Profile(options.profile_file_prefix, self._logger)
        self._path = self._files.path and os.path.abspath(self._files.path)
        self._added_arrays: dict[str, Array] = {}  # They live as long as the load, so no other array gets their ids.

    def perform(self, steps: Callable[[], _Result]) -> _Result:
        """Calls `steps` as one span of the profile, and names the model's file in any error."""
        try:
            with self.profile.span("session_initialization") if self.profile else nullcontext():
                return steps()
        except (OrtError, MemoryError) as cause:
            error = as_ort_error(cause)
            shown = (self._files.path or "").encode(errors="backslashreplace").decode()  # A path may be invalid text.
            raise error.within(f"Load model from {shown} failed") if shown else error from cause.__cause__

    def load(self, notes: LoadNotes | None) -> SessionParts:
        """Takes every step from the file to a model that is ready to run."""
        options = self._options
        model, lent = self._read()
        provisions = provision(options, model.metadata, self._logger)
        captures = Captures(provisions.allocator, options.provider_options(CPU_PROVIDER))
        survey = survey_graph(model.graph)
        self._standardize(model, provisions)
        description, required = describe_model(model), required_inputs(model)
        if notes:
            notes.model, notes.required, notes.preparations = model, required, list(preparations(model.graph))
            notes.statuses = {location: file.snapshot.status for location, file in self._files.sources.items()}
        frozen = self._freeze_defaults(model, provisions, lent)
        with ExitStack() as ending:
            placement = self._assign(model, provisions, lent, ending).splice()
            program, origin = self._compile_for_cpu(model, provisions, lent)
        self._obey_cancellation()
        feeds = FeedArranger(model, required, provisions, placement.provider_runs, frozen)
        executor = Executor(program, provisions, placement.provider_runs, captures, description.sparse_outputs())
        self._logger.info(f"pyort loaded the graph {description.metadata.graph_name!r}")
        return SessionParts(self._path, description, survey, origin, provisions, placement, program, feeds, executor)

    def compile(self, output: ModelOutput) -> None:
        """Takes the steps up to the providers' compilation, which writes the context model."""
        model, lent = self._read()
        provisions = provision(self._options, model.metadata, self._logger)
        self._standardize(model, provisions)
        with ExitStack() as ending:
            self._assign(model, provisions, lent, ending, output)

    def _read(self) -> tuple[Model, dict[int, Tensor]]:
        """Returns the model, and the caller's tensor for each initializer that it added, by the id of its array."""
        self._obey_cancellation()
        initializers = self._options.initializers
        self._added_arrays = arrays = {name: on_host(tensor).data() for name, tensor in initializers.items()}
        return read_model(self._files, arrays), {id(array): initializers[name] for name, array in arrays.items()}

    def _standardize(self, model: Model, provisions: Provisions) -> None:
        """Leaves a simplified graph of standard operators, with its types and shapes, and saves it if asked to."""
        options, graph = self._options, model.graph
        folds = options.graph_optimization_level >= ENABLE_BASIC
        _add_outputs(graph, options.extra_outputs)
        if _NCHWC in model.opsets and any(node.domain == _NCHWC for g in graph.with_subgraphs() for node in g.nodes):
            from pyort.optimize.nchwc import unblock

            unblock(graph, options.config, self._logger)
        bind_model(model, self._logger, [domain.resolve for domain in custom_domains(options, provisions.providers)])
        _override_dimensions(model, options)
        self._obey_cancellation()
        simplify(graph, provisions.cpu.target.faults, fold=folds)
        if options.is_on("session.strict_shape_type_inference"):
            _check_declared_outputs(graph)
        if folds and options.is_on("session.disable_quant_qdq"):
            fold_dequantizers(graph)
        self._obey_cancellation()
        if options.optimized_model_filepath:
            from pyort.runtime.saving import save_optimized

            save_optimized(model, options)

    def _freeze_defaults(self, model: Model, provisions: Provisions, lent: dict[int, Tensor]) -> frozenset[str]:
        """Returns the overridable initializers that have become constants. Providers get the graph as written."""
        options = self._options
        if provisions.providers or options.keeps_defaults or options.graph_optimization_level < ENABLE_BASIC:
            return frozenset()
        frozen = freeze_defaults(model, lent)
        if frozen:
            simplify(model.graph, provisions.cpu.target.faults, fold=True)
        return frozen

    def _assign(
        self,
        model: Model,
        provisions: Provisions,
        lent: dict[int, Tensor],
        ending: ExitStack,
        output: ModelOutput | None = None,
    ) -> Assigner:
        """Lets the providers claim and compile nodes. They learn of the load's end when `ending` closes."""
        if provisions.providers:
            separate_dequantizers(model.graph)
        assigner = Assigner(model, provisions, self._options, ending)
        assigner.compile(lent, self._obey_cancellation, output)
        return assigner

    def _compile_for_cpu(self, model: Model, provisions: Provisions, lent: dict[int, Tensor]) -> tuple[Program, Origin]:
        """Compiles the graph that the providers have left, and moves its weights out of the files."""
        options, files, origins = self._options, self._files, []
        if options.graph_optimization_level >= ENABLE_BASIC:
            if not provisions.providers:  # Their nodes have no rules, from which the facts could be worked out again.
                provisions.cpu.rewrite_sequences(model.graph)
            if not options.is_on("session.disable_quant_qdq"):
                merges_pairs = not options.is_on("session.disable_double_qdq_remover")
                provisions.cpu.rewrite_quantized(model.graph, merges_pairs=merges_pairs)
            fold_dequantizers(model.graph)
        weights = WeightStore(
            provisions.allocators.for_weights(HOST),
            options.shared_weights,
            lent,
            checkpoint=self._obey_cancellation,
            remember=lambda stored: origins.append(Origin(files, stored)),
            discard=None if provisions.providers else files.discard,  # A provider may have kept views of the constants.
        )
        program = provisions.cpu.compile(model, weights)
        return program, origins.pop()

    def _obey_cancellation(self) -> None:
        if self._options.load_cancellation.raised:
            raise ModelLoadCanceled("loading was canceled at the caller's request")


def _override_dimensions(model: Model, options: SessionOptions) -> None:
    """Gives the inputs' free dimensions the sizes that the options set, by name or by denotation."""
    by_denotation = {denotation.lower(): size for denotation, size in options.dimensions_by_denotation.items()}
    for value in model.graph.inputs:
        declared = value.declared
        if isinstance(declared, TensorType) and declared.shape and declared.dimension_denotations:
            dims = list(declared.shape)
            for axis, (dim, denotation) in enumerate(zip(dims, declared.dimension_denotations, strict=True)):
                size = options.dimensions_by_name.get(dim) if isinstance(dim, str) else None
                size = by_denotation.get(denotation.lower()) if size is None and denotation else size
                if size is not None and size < 0:  # The dimension stays free, and loses its name.
                    dims[axis] = dim if isinstance(dim, int) else None
                    continue
                if size is not None and isinstance(dim, int) and dim != size:
                    raise InvalidArgument(f"can't override axis {axis} of input {value.name!r}, {dim}, with {size}")
                dims[axis] = dim if size is None else size
            declared.shape = tuple(dims)


def _check_declared_outputs(graph: Graph) -> None:
    """Raises if an output's declared element type, rank or size contradicts what its nodes give."""
    for (name, declared), value in zip(graph.output_ports, graph.outputs, strict=True):
        inferred = value.completed_type(None)
        if type(declared) is not TensorType or not isinstance(inferred, TensorType):
            continue
        if declared.dtype is not None and declared.dtype != inferred.dtype:
            raise Fail(f"Type Error: output {name!r} is declared as {declared}, and its node gives {inferred}")
        if declared.shape is not None and inferred.shape is not None:
            sizes = [pair for pair in zip(declared.shape, inferred.shape) if all(type(size) is int for size in pair)]
            if len(declared.shape) != len(inferred.shape) or any(stated != found for stated, found in sizes):
                raise Fail(
                    f"[ShapeInferenceError] output {name!r} is declared with the shape {list(declared.shape)}, "
                    f"and its node gives {list(inferred.shape)}"
                )


def _add_outputs(graph: Graph, names: tuple[str, ...]) -> None:
    """Makes the inner values of these names further outputs of the graph."""
    values = {value.name: value for node in graph.nodes for value in node.writes()} if names else {}
    graph.outputs += [values[name] for name in names]
    graph.output_ports += [Port(name, None) for name in names]
