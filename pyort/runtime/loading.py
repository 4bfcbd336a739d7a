"""The half of a session that reads a model, gives it to providers and holds their memory."""

from __future__ import annotations

from collections import Counter
from typing import Any

from pyort.base.errors import InvalidArgument, ModelLoadCanceled, NotImplementedFeature, OrtError
from pyort.graph.files import EXTERNAL_FOLDER_KEY, ModelFiles
from pyort.graph.ir import Model, Port
from pyort.graph.reader import read_model
from pyort.graph.types import TensorType
from pyort.memory.allocators import Allocator, CpuAllocator
from pyort.memory.values import Data
from pyort.ops.binding import bind_model
from pyort.optimize.simplify import simplify
from pyort.plan.python_step import completed_type
from pyort.plan.run_state import RunState
from pyort.providers.cpu import CpuProvider
from pyort.runtime.environment import environment
from pyort.runtime.options import ENABLE_BASIC, ENABLE_EXTENDED, NATIVE_KERNELS_KEY, SessionOptions
from pyort.runtime.run_options import RunOptions


class LoadedModel:
    """`source` is a path (str) or the model's bytes (any buffer). Neither is needed once the session exists."""

    def __init__(self, source: Any, options: SessionOptions | None = None) -> None:
        self.options = options = options.copy() if options else SessionOptions()
        self.logger = environment.logger.derive(options.log_id, options.log_severity_level, options.log_sink)
        self.allocator: Allocator = CpuAllocator()
        self.provider = CpuProvider(
            self.allocator,
            threads=options.intra_op_num_threads,
            spin=options.is_on("session.intra_op.allow_spinning", default=True),
            fuse=options.graph_optimization_level >= ENABLE_EXTENDED,
            prepack=not options.is_on("session.disable_prepacking"),
            native=options.is_on(NATIVE_KERNELS_KEY, default=True),
        )
        _refuse_unbuilt_features(options)
        files = ModelFiles(source, options.config.get(EXTERNAL_FOLDER_KEY, ""), options.external_files)
        try:
            self._load(files)
        except OrtError as error:
            raise error.within(f"Load model from {files.path} failed") if files.path else error from error.__cause__

    def _load(self, files: ModelFiles) -> None:
        options = self.options
        self._obey_load_cancellation()
        model = read_model(files, {name: tensor.data() for name, tensor in options.initializers.items()})
        graph = model.graph
        self.metadata = model.metadata
        self.opsets = model.opsets
        self.operator_counts = Counter((n.domain, n.op_type) for g in graph.with_subgraphs() for n in g.nodes)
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
        self.program = self.provider.compile(model, files)
        self._obey_load_cancellation()
        self._feedable = {value.name: (index, value.declared) for index, value in enumerate(graph.inputs)}
        self._defaults = [model.defaults[v.name].constant if v.name in model.defaults else None for v in graph.inputs]
        self._output_indices = {port.name: index for index, port in enumerate(self.outputs)}

    def _obey_load_cancellation(self) -> None:
        if self.options.load_cancellation.raised:
            raise ModelLoadCanceled("loading was canceled at the caller's request")

    def execute(self, inputs: list[Data], run: RunState, options: RunOptions | None) -> list[Data]:
        """Computes every output of the graph from every input, both in the graph's order."""
        return self.program.run(inputs, run)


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
