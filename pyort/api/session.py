"""`InferenceSession` runs a model on arrays, on values or on a binding, and can be pickled."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numpy import ndarray

from pyort.api.descriptions import ModelMetadata, NodeArg
from pyort.api.errors import runtime_errors, session_error, session_errors
from pyort.api.feeds import PLAIN_DTYPES, plain_feeds
from pyort.api.loading import LoadedModel
from pyort.api.run_options import RunOptions
from pyort.api.sparse import SparseTensor
from pyort.api.values import OrtValue, core_value
from pyort.base.errors import OrtError
from pyort.base.finalizers import finalizer
from pyort.graph.types import OptionalType
from pyort.kernels.frames import Anchor
from pyort.memory import sparse
from pyort.memory.devices import HOST
from pyort.runtime import run_options as core
from pyort.runtime.session import Session

if TYPE_CHECKING:
    from pyort.api.bindings import IOBinding
    from pyort.api.devices import OrtDevice


class InferenceSession(LoadedModel):
    """A loaded model. Any number of threads may run it at once."""

    @classmethod
    def _wrap(cls, session: Session) -> InferenceSession:
        """Makes a wrapper for a session that is loaded already."""
        wrapper = cls.__new__(cls)
        wrapper._model_path = None
        wrapper._adopt(session)
        return wrapper

    def _adopt(self, session: Session) -> None:
        super()._adopt(session)
        self._required = frozenset(name for name, kind in session.inputs if not isinstance(kind, OptionalType))
        self._output_names = [port.name for port in session.outputs]
        self._runner = Anchor(session.runner)
        self._releasing = finalizer(self._runner.hold, None, is_repeatable=True)
        self._gives_sparse = bool(session.description.sparse_outputs())

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """Returns the named outputs, or all of them: an array for a tensor, a list for a sequence, a dict for a map."""
        try:
            if run_options is None and (results := self._runner.run(self, output_names, input_feed)) is not None:
                return results
            if not self._required <= input_feed.keys():
                self._require_inputs(input_feed, run_options)
            for data in input_feed.values():
                if type(data) is not ndarray or data.dtype not in PLAIN_DTYPES:
                    input_feed = plain_feeds(input_feed, self._input_types)
                    break
            results = self._session.run(
                input_feed,
                self._output_names if output_names is None else self._chosen_outputs(output_names),
                None if run_options is None else _core_options(run_options),
            )
        except OrtError as error:
            raise session_error(error) from error.__cause__
        if self._gives_sparse:
            return [SparseTensor(data) if isinstance(data, sparse.SparseTensor) else data for data in results]
        return results

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """Works like `run`, but takes and returns `OrtValue`s."""
        if not self._required <= input_dict_ort_values.keys():
            self._require_inputs(input_dict_ort_values, run_options)
        feeds = {name: core_value(value, f"input {name!r}") for name, value in input_dict_ort_values.items()}
        options = None if run_options is None else _core_options(run_options)
        try:
            results = self._session.run_values(feeds, self._chosen_outputs(output_names), options)
        except OrtError as error:
            raise session_error(error) from error.__cause__
        return [OrtValue(value) for value in results]

    def run_with_ortvaluevector(
        self,
        run_options: RunOptions | None,
        feed_names: Sequence[str],
        feeds: Sequence[OrtValue],
        fetch_names: Sequence[str],
        fetches: list[OrtValue],
        fetch_devices: Sequence[OrtDevice],
    ) -> None:
        """Fills the values in `fetches`, or if there are none, appends results on `fetch_devices`."""
        binding = self.io_binding()
        for name, value in zip(feed_names, feeds, strict=True):
            binding.bind_ortvalue_input(name, value)
        for place, name in enumerate(fetch_names):
            if fetches:
                binding.bind_ortvalue_output(name, fetches[place])
            else:
                binding._binding.bind_output_to_device(name, fetch_devices[place]._device if fetch_devices else HOST)
        self.run_with_iobinding(binding, run_options)
        fetches[:] = binding.get_outputs()

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread calls `callback(outputs, user_data, "")`, or with `[]` and an error's text.

        The arrays that are fed are not copied, so leave them unchanged until then.
        """
        from pyort.runtime import background  # `threading` is slow to import.

        if not callable(callback):
            raise TypeError(f"callback must be callable, and is a {type(callback).__name__}")
        self._require_inputs(input_feed, run_options)
        session, names = self._session, list(self._chosen_outputs(output_names))
        feeds = plain_feeds(input_feed, self._input_types)
        options = None if run_options is None else _core_options(run_options).copy()
        with runtime_errors():
            background.submit(
                lambda: session.run(feeds, names, options),
                lambda outputs, error: callback(outputs or [], user_data, "" if error is None else str(error)),
            )

    def io_binding(self) -> IOBinding:
        from pyort.api.bindings import IOBinding

        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        """Runs on the bound inputs, and leaves the results in the binding."""
        binding = getattr(iobinding, "_binding", None)
        if binding is None:
            raise TypeError(f"iobinding must be an IOBinding, not {type(iobinding).__name__}")
        if binding.session is not self._session:
            raise ValueError("IOBinding must be used with the session that created it")
        try:
            binding.run(self._session, None if run_options is None else _core_options(run_options))
        except OrtError as error:
            raise RuntimeError(f"Error in execution: {error}") from error.__cause__

    def _chosen_outputs(self, names: Sequence[str] | None) -> Sequence[str]:
        """Returns the names that were asked for, or those of all outputs if there are none."""
        if isinstance(names, str):
            raise TypeError(f"output_names must be a list of names or None; write [{names!r}]")
        return names or self._output_names

    def _require_inputs(self, feeds: Mapping[str, Any], run_options: RunOptions | None) -> None:
        """Raises a ValueError if a required input is neither fed nor a parameter of an active adapter."""
        adapters = () if run_options is None else _core_options(run_options).adapters
        unfed = self._required.difference(feeds.keys(), *(adapter.parameters for adapter in adapters))
        if unfed:
            missing = [name for name in self._input_types if name in unfed]
            raise ValueError(f"Required inputs ({missing}) are missing from input feed ({list(feeds)}).")

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg(port) for port in self._session.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg(port) for port in self._session.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Lists the inputs that have a default value in the model."""
        return [NodeArg(port) for port in self._session.overridable_initializers]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self._session.metadata)

    @session_errors()
    def end_profiling(self) -> str:
        """Writes the profile and returns its file's name, or "" if the session is not being profiled."""
        return self._session.executor.end_profiling()

    def get_profiling_start_time_ns(self) -> int:
        return self._session.executor.profile_start_ns

    def __reduce__(self) -> tuple[Any, ...]:
        from pyort.api.session_state import state_of  # Few programs pickle a session.

        # A subclass gets its own attributes back.
        standard = vars(self._wrap(self._session))
        own = {name: value for name, value in vars(self).items() if name not in standard}
        subclass = () if type(self) is InferenceSession else (type(self),)
        return restore, (state_of(self._session), *subclass), own


def restore(state: dict[str, Any], kind: type[InferenceSession] = InferenceSession) -> InferenceSession:
    """Loads a pickled session again."""
    from pyort.api.session_state import session_from

    return kind._wrap(session_from(state))


restore.__module__ = "pyort.api.pickles"  # New pickles must name the function by the same path as stored ones do.


def _core_options(run_options: object) -> core.RunOptions:
    """Unwraps a `RunOptions`, and raises a TypeError for anything else."""
    if not isinstance(run_options, RunOptions):
        raise TypeError(f"run_options must be a RunOptions, not {type(run_options).__name__}")
    return run_options._options
