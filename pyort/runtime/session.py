"""A loaded model. Both faces wrap this one object, and any number of threads may run it at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pyort.base.cancellation import CancellationFlag
from pyort.base.errors import InvalidArgument, ModelLoadCanceled, NotImplementedFeature, OrtError
from pyort.graph.files import EXTERNAL_FOLDER_KEY, ModelFiles
from pyort.graph.ir import Model, Port
from pyort.graph.reader import read_model
from pyort.graph.types import TensorType
from pyort.memory.allocators import Allocator, CpuAllocator
from pyort.memory.element_types import Array
from pyort.memory.values import Data, Tensor, Value
from pyort.ops.binding import bind_model
from pyort.optimize.simplify import simplify
from pyort.plan.python_step import completed_type
from pyort.plan.run_state import RunState, Timing
from pyort.providers.cpu import CpuProvider
from pyort.runtime.environment import environment
from pyort.runtime.feeds import check_feed
from pyort.runtime.options import ENABLE_BASIC, ENABLE_EXTENDED, NATIVE_KERNELS_KEY, RunOptions, SessionOptions
from pyort.runtime.results import as_value, detach

_NEVER_RAISED = CancellationFlag()


class Session:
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

    def run(
        self,
        feeds: Mapping[str, Data],
        output_names: Sequence[str],
        options: RunOptions | None = None,
        timings: list[Timing] | None = None,
    ) -> list[Data]:
        """Runs on plain data. If `timings` is given, each node's time is appended to it."""
        run = RunState(options.cancellation if options else _NEVER_RAISED, timings)
        indices = self._find_outputs(output_names)
        results = self.program.run(self._arrange(feeds), run)
        return [detach(results[index], self.allocator, run.fresh) for index in indices]

    def run_values(
        self,
        feeds: Mapping[str, Value],
        output_names: Sequence[str],
        options: RunOptions | None = None,
        supplied: Sequence[Value | None] = (),
    ) -> list[Value]:
        """Runs on values. A tensor in `supplied` is filled in place, and returned as that output."""
        run = RunState(options.cancellation if options else _NEVER_RAISED)
        indices = self._find_outputs(output_names)
        inputs = self._arrange({name: value.data() for name, value in feeds.items()})
        targets = {place: value for place, value in enumerate(supplied) if value is not None}
        for place, target in targets.items():
            if not isinstance(target, Tensor):
                raise InvalidArgument(f"output {output_names[place]!r}: only a tensor can be filled in place")
        tensors = {place: target for place, target in targets.items() if isinstance(target, Tensor)}
        shared = _sharing_memory(tensors, inputs) if tensors else set()
        for place, tensor in tensors.items():
            if place not in shared and tensor.info.device.is_cpu_accessible and tensor.storage.flags.writeable:
                run.destinations[self.program.graph.outputs[indices[place]]] = tensor.storage
        results = self.program.run(inputs, run)
        # A result may be a view of an input that is about to be overwritten.
        outputs = [
            results[index] if place in tensors and not shared else detach(results[index], self.allocator, run.fresh)
            for place, index in enumerate(indices)
        ]
        for place, tensor in tensors.items():
            try:
                if not isinstance(outputs[place], np.ndarray):
                    raise InvalidArgument("a tensor was supplied, and the result is not a tensor")
                tensor.assign(outputs[place])
            except OrtError as error:
                raise error.within(f"output {output_names[place]!r}") from None
        return [
            tensors.get(place) or as_value(data, self.outputs[index].type, self.allocator)
            for place, (index, data) in enumerate(zip(indices, outputs, strict=True))
        ]

    def _find_outputs(self, names: Sequence[str]) -> list[int]:
        if not names:
            raise InvalidArgument("At least one output should be requested.")
        try:
            return [self._output_indices[name] for name in names]
        except KeyError as error:
            known = ", ".join(self._output_indices)
            raise InvalidArgument(f"Invalid output name: {error.args[0]} (the model's outputs are: {known})") from None

    def _arrange(self, feeds: Mapping[str, Data]) -> list[Data]:
        inputs = self._defaults.copy()
        for name, data in feeds.items():
            if name not in self._feedable:
                known = ", ".join(port.name for port in self.inputs)
                raise InvalidArgument(f"Invalid input name: {name} (the model's inputs are: {known})")
            index, declared = self._feedable[name]
            check_feed(name, declared, data)
            inputs[index] = data
        for name in self._required:
            if name not in feeds:
                raise InvalidArgument(f"Missing Input: {name}, a {self._feedable[name][1]} that the model needs")
        return inputs


def _must_be_fed(name: str, declared: object, model: Model) -> bool:
    return name not in model.defaults and not str(declared).startswith("optional(")


def _sharing_memory(tensors: dict[int, Tensor], inputs: list[Data]) -> set[int]:
    """The supplied outputs that overlap an input or each other. Kernels must not write those while the run goes on."""
    arrays: list[tuple[int | None, Array]] = [(place, tensor.storage) for place, tensor in tensors.items()]
    for data in inputs:
        arrays += [
            (None, item) for item in (data if isinstance(data, list) else [data]) if isinstance(item, np.ndarray)
        ]
    spans = sorted(((*np.lib.array_utils.byte_bounds(a), place) for place, a in arrays if a.size), key=lambda s: s[0])
    shared: set[int | None] = set()
    reach, reacher = 0, None
    for start, end, place in spans:
        if start < reach:
            shared |= {place, reacher}
        if end > reach:
            reach, reacher = end, place
    return {place for place in shared if place is not None}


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
