"""A session is a loaded model. Both faces wrap this one object, and any number of threads may run it at once.

It only joins its parts, each of which has one job and a module of its own. `opening` gets them, and `description`
says what the model takes and gives. In a run, `feeds` checks and orders the inputs, `execution` computes the outputs,
and `results` or `delivery` hands them to the caller. An ordinary run skips those: the native `runner` does it whole.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

from numpy import ndarray

from pyort.base.cancellation import NEVER_RAISED, CancellationFlag
from pyort.base.errors import InvalidArgument
from pyort.base.exec_report import SHADOW
from pyort.graph.ir import Metadata, Port
from pyort.memory.allocators import Allocator
from pyort.memory.devices import CPU
from pyort.memory.values import Data, Tensor, Value
from pyort.plan.replay.run_state import RunState, Timing
from pyort.providers.cpu import CPU_PROVIDER
from pyort.runtime.assignment import Location, location_of
from pyort.runtime.capture import Captures
from pyort.runtime.delivery import Delivery, fills, is_small_buffer
from pyort.runtime.feeds import feedable
from pyort.runtime.opening import open_model
from pyort.runtime.options import SessionOptions
from pyort.runtime.results import as_value, detach
from pyort.runtime.run_options import RunOptions


def _none_requested() -> NoReturn:
    raise InvalidArgument("At least one output should be requested.")


class Session:
    """Loads `source`, a path (str) or the model's bytes (any buffer). Neither is needed once the session exists."""

    def __init__(self, source: Any, options: SessionOptions | None = None) -> None:
        self.options = options.copy() if options else SessionOptions()
        self._parts = parts = open_model(source, self.options)
        self.description = parts.description
        self.origin = parts.origin
        self.provisions = parts.provisions
        self.placement = parts.placement
        self.program = parts.program
        self.feeds = parts.feeds
        self.executor = parts.executor
        self.logger = parts.provisions.logger
        self.provider = parts.provisions.cpu
        self.allocator = parts.provisions.allocator
        self.allocators = parts.provisions.allocators
        if setting := os.environ.get(SHADOW):
            from pyort.runtime.shadowing import Shadow

            self.executor.show_runs_to(Shadow(setting, source, self.options, self.description, self.origin, self.feeds))
        self.runner = parts.executor.make_runner(parts.feeds.direct_inputs(), [port.name for port in self.outputs])
        self._output_indices = {port.name: index for index, port in enumerate(self.outputs)}
        self._probe: Session | None = None  # It has the inner values that runs have asked for as further outputs.
        self._overridable: Session | None = None  # It serves the runs that feed what is frozen here.

    def run(
        self,
        feeds: Mapping[str, Data],
        output_names: Sequence[str],
        options: RunOptions | None = None,
        timings: list[Timing] | None = None,
    ) -> list[Data]:
        """Runs on plain data, or a `Tensor` for device memory. Each node's time is appended to `timings`."""
        if timings is None and (options is None or options.is_direct()):
            direct = self.runner.run(output_names, feeds, options and options.cancellation)
            if direct is not None:
                return direct
        if self.feeds.frozen and (other := self._taking(feeds, options)):
            return other.run(feeds, output_names, options, timings)
        if options is None:
            run = RunState(NEVER_RAISED, timings)
        else:
            run = RunState(options.cancellation, timings)
            if options.adapters:
                feeds = self.feeds.with_adapters(feeds, options.adapters)
        try:
            indices = [self._output_indices[name] for name in output_names] or _none_requested()
        except KeyError:
            return self._exposing(output_names).run(feeds, output_names, options, timings)
        results = self.executor.execute(self.feeds.arrange(feeds, options), run, options)
        return [detach(results[index], self.allocator, run.fresh) for index in indices]

    def run_tensors(
        self, feeds: Iterable[tuple[str, Any]], output_names: Sequence[str], options: RunOptions | None
    ) -> list[Value] | None:
        """Runs on named values if the native runner takes them, and otherwise does nothing and returns None.

        Every small inference from C comes through here, so it spells out what `feedable` and `as_value` would do.
        """
        arrays = {}
        for name, value in feeds:
            if type(value) is not Tensor or value.storage.dtype is not value.dtype or value.info.device.type != CPU:
                return None
            arrays[name] = value.storage
        if options is None:
            results = self.runner.run(output_names, arrays)
        else:
            results = self.runner.run(output_names, arrays, options.cancellation) if options.is_direct() else None
        values: list[Value] = []
        for data in results or ():
            if type(data) is ndarray and data.dtype.isbuiltin == 1:
                values.append(Tensor(data, data.shape, data.dtype, self.allocator.info))
            else:
                port = self.outputs[self._output_indices[output_names[len(values)]]]
                values.append(as_value(data, port.type, self.allocator))
        return values or None

    def run_values(
        self,
        feeds: Mapping[str, Value],
        output_names: Sequence[str],
        options: RunOptions | None = None,
        supplied: Sequence[Value | None] = (),
        homes: Mapping[int, Allocator] | None = None,
    ) -> list[Value]:
        """Runs on values. A value in `supplied` is filled in place, and returned as that output.

        One that the result doesn't fit is an error, unless `homes` has an allocator for a new one in its place.
        """
        if not homes and not supplied:
            if direct := self.run_tensors(feeds.items(), output_names, options):
                return direct
        elif self._is_worth_copying(supplied) and (direct := self.run_tensors(feeds.items(), output_names, options)):
            return self._copy_to(supplied, direct, output_names, homes)
        if self.feeds.frozen and (other := self._taking(feeds, options)):
            return other.run_values(feeds, output_names, options, supplied, homes)
        try:
            indices = [self._output_indices[name] for name in output_names] or _none_requested()
        except KeyError:
            return self._exposing(output_names).run_values(feeds, output_names, options, supplied, homes)
        fed = {name: feedable(value) for name, value in feeds.items()}
        if not homes and not any(supplied):
            results, ports = self.run(fed, output_names, options), self.description.outputs
            return [as_value(data, ports[index].type, self.allocator) for data, index in zip(results, indices)]

        run = RunState(options.cancellation if options else NEVER_RAISED)
        if options and options.adapters:
            fed = self.feeds.with_adapters(fed, options.adapters)
        inputs = self.feeds.arrange(fed, options)
        delivery = Delivery(self._parts, output_names, indices, supplied, homes or {}, inputs)
        run.destinations.update(delivery.destinations())
        results = self.executor.execute(inputs, run, options, delivery.targets())
        return delivery.complete(results, run.fresh, options.stream if options else None)

    def _is_worth_copying(self, supplied: Sequence[Value | None]) -> bool:
        """Tells whether copying into the supplied values is cheaper than arranging for kernels to write them."""
        return bool(supplied) and all(map(is_small_buffer, supplied)) and not self.program.updatable

    def _copy_to(
        self, supplied: Sequence[Any], results: list[Any], names: Sequence[str], homes: Mapping[int, Allocator] | None
    ) -> list[Value]:
        """Copies results into small buffers. If one doesn't fit, `Delivery` decides what happens."""
        if all(map(fills, results, supplied)):
            for result, tensor in zip(results, supplied, strict=True):
                tensor.storage[...] = result.storage
            return list(supplied)
        indices = [self._output_indices[name] for name in names]
        by_index = {index: result.data() for index, result in zip(indices, results)}
        outputs = [by_index.get(index) for index in range(len(self.outputs))]
        return Delivery(self._parts, names, indices, supplied, homes or {}, []).complete(outputs, {}, None)

    def _taking(self, feeds: Iterable[str], options: RunOptions | None) -> Session | None:
        """Returns a second session of the same model, if the run overrides a weight that this one has folded in."""
        adapted = [adapter.parameters for adapter in options.adapters] if options else []
        if all(map(self.feeds.frozen.isdisjoint, [feeds, *adapted])):
            return None
        if self._overridable is None:
            model, settings = self.source_again()
            settings.keeps_defaults, settings.enable_profiling = True, False
            self._overridable = Session(model, settings)
        return self._overridable

    def _exposing(self, names: Sequence[str]) -> Session:
        """Returns a second session of the same model, which has the inner values among `names` as outputs.

        This session has fused those values away. A second load gives them, and leaves this one as fast as it was.
        """
        wanted = dict.fromkeys(name for name in names if name not in self._output_indices)
        for name in wanted:
            if name not in self._parts.survey.inner_names:
                known = ", ".join(self._output_indices)
                raise InvalidArgument(f"Invalid output name: {name} (the model's outputs are: {known})")
        probe = self._probe
        if probe is None or not wanted.keys() <= probe._output_indices.keys():
            model, options = self.source_again()
            options.extra_outputs = tuple(dict.fromkeys(probe.options.extra_outputs if probe else ()) | wanted)
            options.enable_profiling = False
            probe = self._probe = Session(model, options)
        return probe

    def source_again(self) -> tuple[bytes, SessionOptions]:
        """Returns the model and the options that load the same session once more, without writing any model."""
        options = self.options.copy()
        model, options.external_files = self.origin.read()
        options.optimized_model_filepath, options.load_cancellation = "", CancellationFlag()
        options.config.pop("ep.context_enable", None)
        if self._parts.path:  # Providers look for the files of a context model beside it.
            options.config.setdefault("ep.context_file_path", self._parts.path)
        return model, options

    def set_cpu_options(self, options: SessionOptions) -> None:
        """Takes options that differ only in those of the CPU provider, which need no new load."""
        self.executor.replace_captures(Captures(self.allocator, options.provider_options(CPU_PROVIDER)))
        if self.executor.captures.enabled:
            self.runner.disable()
        self.options = options

    def input_locations(self) -> list[Location]:
        """Says where each of `inputs` is read. An input that no node reads has no provider device."""
        places, unread = self.placement.inputs, self._parts.survey.unread_inputs
        return [location_of(places[name], self.allocators, is_used=name not in unread) for name, _ in self.inputs]

    def output_locations(self) -> list[Location]:
        """Says where each of `outputs` is made."""
        return [location_of(place, self.allocators, is_used=True) for place in self.placement.outputs]

    @property
    def inputs(self) -> list[Port]:
        return self.description.inputs

    @property
    def overridable_initializers(self) -> list[Port]:
        return self.description.overridable_initializers

    @property
    def outputs(self) -> list[Port]:
        return self.description.outputs

    @property
    def metadata(self) -> Metadata:
        return self.description.metadata

    @property
    def opsets(self) -> dict[str, int]:
        return self.description.opsets

    @property
    def inner_names(self) -> frozenset[str]:
        """A run may ask for any of these values, as well as for the outputs."""
        return self._parts.survey.inner_names

    @property
    def operator_counts(self) -> Counter[tuple[str, str]]:
        return self._parts.survey.operator_counts
