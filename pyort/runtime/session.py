"""A loaded model. Both faces wrap this one object, and any number of threads may run it at once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from numpy import ndarray

from pyort.base.cancellation import CancellationFlag
from pyort.base.errors import InvalidArgument, OrtError
from pyort.memory.allocators import Allocator
from pyort.memory.element_types import DType
from pyort.memory.sparse import SparseTensor
from pyort.memory.values import Data, Tensor, Value
from pyort.plan.replay.run_state import RunState, Timing
from pyort.runtime.copies import copy_into
from pyort.runtime.delivery import Delivery
from pyort.runtime.execution import RunningModel
from pyort.runtime.feeds import check_feed, feedable
from pyort.runtime.options import SessionOptions
from pyort.runtime.results import as_value, detach
from pyort.runtime.run_options import RunOptions

_NEVER_RAISED = CancellationFlag()
_UNSEEN = (0, None, None)


def _none_requested() -> NoReturn:
    raise InvalidArgument("At least one output should be requested.")


class Session(RunningModel):
    """Checks feeds, and hands results to the caller."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        # By input: its index, and the type and shape that last passed the check, which need not be checked again.
        self._accepted: dict[str, tuple[int, DType, tuple[int, ...]]] = {}
        self._scalars = {name for name, (_, kind) in self._feedable.items() if getattr(kind, "shape", None) == ()}
        self._probe: Session | None = None  # the same model, with the inner values that were asked for as outputs

    def run(
        self,
        feeds: Mapping[str, Data],
        output_names: Sequence[str],
        options: RunOptions | None = None,
        timings: list[Timing] | None = None,
    ) -> list[Data]:
        """Runs on plain data, or a `Tensor` for device memory. Each node's time is appended to `timings`."""
        if options is None:
            run = RunState(_NEVER_RAISED, timings)
        else:
            run = RunState(options.cancellation, timings)
            if options.adapters:
                feeds = self._with_adapters(feeds, options)
        try:
            indices = [self._output_indices[name] for name in output_names] or _none_requested()
        except KeyError:
            return self._exposing(output_names).run(feeds, output_names, options, timings)
        results = self.execute(self._arrange(feeds, options), run, options)
        return [detach(results[index], self.allocator, run.fresh) for index in indices]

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
        try:
            indices = [self._output_indices[name] for name in output_names] or _none_requested()
        except KeyError:
            return self._exposing(output_names).run_values(feeds, output_names, options, supplied, homes)
        fed = {name: feedable(value) for name, value in feeds.items()}
        if not homes and not any(supplied):
            results = self.run(fed, output_names, options)
            types = [self.outputs[index].type for index in indices]
            return [as_value(data, declared, self.allocator) for data, declared in zip(results, types)]

        run = RunState(options.cancellation if options else _NEVER_RAISED)
        inputs = self._arrange(self._with_adapters(fed, options) if options and options.adapters else fed, options)
        delivery = Delivery(self, output_names, indices, supplied, homes or {}, inputs)
        run.destinations.update(delivery.destinations())
        results = self.execute(inputs, run, options, delivery.targets())
        return delivery.complete(results, run.fresh, options.stream if options else None)

    def _with_adapters(self, feeds: Mapping[str, Data], options: RunOptions) -> dict[str, Data]:
        """A parameter takes the place of a feed of the same name, and of an earlier adapter's parameter."""
        combined = dict(feeds)
        for adapter in options.adapters:
            for name, tensor in adapter.parameters.items():
                if name not in self._feedable:
                    raise InvalidArgument(
                        f"Invalid input name: {name}, which is a parameter of an active adapter (the model must have "
                        "an input of that name; an initializer that is not also an input can't be replaced)"
                    )
                combined[name] = data = feedable(tensor)
                _, dtype, shape = self._accepted.get(name, _UNSEEN)
                if data.dtype is not dtype or data.shape != shape:
                    try:
                        self._accept(name, data)
                    except OrtError as error:
                        raise error.within(f"the parameter {name!r} of an active adapter") from None
        return combined

    def _exposing(self, names: Sequence[str]) -> Session:
        """Inner values are fused away here, so a second load gives them, and leaves this one as fast as it was."""
        wanted = dict.fromkeys(name for name in names if name not in self._output_indices)
        for name in wanted:
            if name not in self.inner_names:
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
        """What loads the same session once more, and writes no model."""
        options = self.options.copy()
        model, options.external_files = self.origin.read()
        options.optimized_model_filepath, options.load_cancellation = "", CancellationFlag()
        options.config.pop("ep.context_enable", None)
        if self.path:  # where providers look for the files of a context model
            options.config.setdefault("ep.context_file_path", self.path)
        return model, options

    def _arrange(self, feeds: Mapping[str, Data], options: RunOptions | None) -> list[Data]:
        inputs = self._defaults.copy()
        accepted = self._accepted
        for name, data in feeds.items():
            index, dtype, shape = accepted.get(name, _UNSEEN)
            if type(data) is not ndarray or data.dtype is not dtype or data.shape != shape:
                if type(data) is ndarray and data.size == 1 and name in self._scalars:
                    data = data.reshape(())  # programs feed [1], since ONNX Runtime doesn't check a scalar's rank
                index = self._accept(name, data)
                if isinstance(data, SparseTensor):
                    data = data.dense()
                elif isinstance(data, Tensor) and not self.providers:  # providers bring feeds to where they read them
                    data = copy_into(self.allocator, data, self.transfers, options.stream if options else None).data()
            inputs[index] = data
        for name in self._required:
            if name not in feeds:
                raise InvalidArgument(f"Missing Input: {name}, a {self._feedable[name][1]} that the model needs")
        return inputs

    def _accept(self, name: str, data: Data) -> int:
        self.require_input(name)
        index, declared = self._feedable[name]
        check_feed(name, declared, data)
        if isinstance(data, (ndarray, Tensor)):
            self._accepted[name] = (index, data.dtype, data.shape)
        return index

    def require_input(self, name: str) -> None:
        if name not in self._feedable:
            known = ", ".join(port.name for port in self.inputs)
            raise InvalidArgument(f"Invalid input name: {name} (the model's inputs are: {known})")
