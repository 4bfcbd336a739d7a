"""A loaded model. Both faces wrap this one object, and any number of threads may run it at once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from pyort.base.cancellation import CancellationFlag
from pyort.base.errors import InvalidArgument, OrtError
from pyort.memory.element_types import Array
from pyort.memory.values import Data, Tensor, Value
from pyort.plan.run_state import RunState, Timing
from pyort.runtime.feeds import check_feed
from pyort.runtime.loading import LoadedModel
from pyort.runtime.results import as_value, detach
from pyort.runtime.run_options import RunOptions

_NEVER_RAISED = CancellationFlag()


class Session(LoadedModel):
    """Checks feeds, and hands results to the caller."""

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
        results = self.execute(self._arrange(feeds), run, options)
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
        results = self.execute(inputs, run, options)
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
