"""Checks what a caller feeds against what the model declares, and puts it in the order of the graph's inputs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from numpy import ndarray

from pyort.base.errors import Fail, InvalidArgument, OrtError
from pyort.graph.ir import Model
from pyort.graph.types import MapType, OptionalType, SequenceType, SparseTensorType, TensorType, ValueType
from pyort.memory.element_types import INT64, STRING, DType, name_of
from pyort.memory.sparse import SparseTensor
from pyort.memory.values import Data, Tensor, Value
from pyort.plan.program import DirectInput
from pyort.runtime.copies import copy_into
from pyort.runtime.provisioning import Provisions
from pyort.runtime.run_options import RunOptions

if TYPE_CHECKING:
    from pyort.providers.running import ProviderRuns
    from pyort.runtime.adapters import Adapter

_UNSEEN = (0, None, None)  # This entry of `FeedArranger._accepted` matches no feed.


class _Input(NamedTuple):
    position: int  # It counts among the graph's inputs, which include the overridable initializers.
    declared: ValueType | None


class FeedArranger:
    """Turns a run's feeds into the list of inputs that the program takes, in time linear in their number.

    It is made once the model's weights have moved to their final place, since it keeps the defaults among them.
    """

    def __init__(
        self,
        model: Model,
        required: list[str],
        provisions: Provisions,
        provider_runs: ProviderRuns | None,
        frozen: frozenset[str],
    ) -> None:
        self.frozen = frozen  # These overridable initializers are constants here, so another session must take them.
        inputs = model.graph.inputs
        self._provisions = provisions
        self._required = required
        self._inputs = {value.name: _Input(position, value.declared) for position, value in enumerate(inputs)}
        self._listed_names = [value.name for value in inputs if value.name not in model.defaults]
        self._scalars = {value.name for value in inputs if getattr(value.declared, "shape", None) == ()}
        defaults = [model.defaults[value.name].constant if value.name in model.defaults else None for value in inputs]
        self._defaults = provider_runs.placed_defaults(defaults) if provider_runs else defaults
        # For each input, this holds its position and the element type and shape that last passed the check.
        # The entries are plain tuples because Python unpacks those fastest, and every run unpacks one for each feed.
        self._accepted: dict[str, tuple[int, DType, tuple[int, ...]]] = {}

    def named(self, inputs: list[Data]) -> dict[str, Data]:
        """Reverses `arrange`: returns the inputs that were fed, by name."""
        places = {name: entry.position for name, entry in self._inputs.items()}
        return {name: inputs[place] for name, place in places.items() if inputs[place] is not self._defaults[place]}

    def arrange(self, feeds: Mapping[str, Data], options: RunOptions | None) -> list[Data]:
        """Returns every input of the graph in order: its feed, or else its default, or else None.

        An array of the type and shape that were last accepted under its name is not checked again.
        """
        inputs = self._defaults.copy()
        accepted = self._accepted
        for name, data in feeds.items():
            position, dtype, shape = accepted.get(name, _UNSEEN)
            if type(data) is not ndarray or data.dtype is not dtype or data.shape != shape:
                if type(data) is ndarray and data.size == 1 and name in self._scalars:
                    data = data.reshape(())  # Programs feed [1], since ONNX Runtime doesn't check a scalar's rank.
                position = self._accept(name, data)
                if isinstance(data, SparseTensor):
                    data = data.dense()
                elif isinstance(data, Tensor):
                    data = self._within_reach(data, options)
            inputs[position] = data
        for name in self._required:
            if name not in feeds:
                message = f"Missing Input: {name}, a {self._inputs[name].declared} that the model needs"
                raise InvalidArgument(message).known_as(Fail)
        return inputs

    def direct_inputs(self) -> list[DirectInput]:
        """Describes, in the graph's order, the arrays and the maps that pass every check of both faces."""
        inputs = [DirectInput(default=default) for default in self._defaults]
        listed = set(self._listed_names)
        for name, (position, declared) in self._inputs.items():
            dtype = shape = key_type = None
            if type(declared) is TensorType:
                dtype = declared.dtype
                if declared.shape is not None:
                    shape = tuple([size if type(size) is int else -1 for size in declared.shape])
            elif isinstance(declared, MapType) and type(declared.value) is TensorType:
                dtype, key_type = declared.value.dtype, str if declared.key == STRING else int
            is_required = name in listed and not isinstance(declared, OptionalType)
            inputs[position] = DirectInput(name, dtype, shape, is_required, self._defaults[position], key_type)
        return inputs

    def with_adapters(self, feeds: Mapping[str, Data], adapters: Iterable[Adapter]) -> dict[str, Data]:
        """Returns the feeds together with the adapters' parameters.

        A parameter takes the place of a feed of the same name, and of an earlier adapter's parameter.
        """
        combined = dict(feeds)
        for adapter in adapters:
            for name, tensor in adapter.parameters.items():
                if name not in self._inputs:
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

    def require_input(self, name: str) -> None:
        """Raises unless the model has an input or an overridable initializer of this name."""
        if name not in self._inputs and name not in self.frozen:
            known = ", ".join(self._listed_names)
            raise InvalidArgument(f"Invalid input name: {name} (the model's inputs are: {known})")

    def _accept(self, name: str, data: Data) -> int:
        """Checks one feed in full, remembers its type and shape, and returns the position of its input."""
        self.require_input(name)
        position, declared = self._inputs[name]
        check_feed(name, declared, data)
        if isinstance(data, (ndarray, Tensor)):
            self._accepted[name] = (position, data.dtype, data.shape)
        return position

    def _within_reach(self, tensor: Tensor, options: RunOptions | None) -> Data:
        """Copies a feed from a device to the CPU, unless there are providers, which bring it to where it is read."""
        provisions = self._provisions
        if provisions.providers:
            return tensor
        return copy_into(provisions.allocator, tensor, provisions.transfers, options.stream if options else None).data()


def required_inputs(model: Model) -> list[str]:
    """Returns the names that every run must feed: the inputs that are used, have no default and are not optional."""
    outputs = set(model.graph.outputs)
    used = (value for value in model.graph.inputs if value.readers or value in outputs)
    return [
        each.name for each in used if each.name not in model.defaults and not isinstance(each.declared, OptionalType)
    ]


def feedable(value: Value) -> Data:
    """Returns the value's plain data, or the tensor itself if the CPU can't read it."""
    return value if isinstance(value, Tensor) and not value.info.device.is_cpu_accessible else value.data()


def _type_name(data: Data) -> str:
    """Names the type of a feed as error messages show it."""
    if isinstance(data, (ndarray, Tensor)):
        return f"tensor({name_of(data.dtype)})"
    if isinstance(data, SparseTensor):
        return f"sparse_tensor({name_of(data.dtype)})"
    return "a sequence" if isinstance(data, list) else "a map" if isinstance(data, dict) else "no value"


def _wrong_type(name: str, declared: object, actual: str) -> InvalidArgument:
    """Makes the error for a feed of the wrong type, in the words of ONNX Runtime."""
    return InvalidArgument(
        f"Unexpected input data type. Actual: ({actual}) , expected: ({declared}) for input {name!r}"
    )


def check_feed(name: str, declared: ValueType | None, data: Data) -> None:
    """Raises unless the data has the declared type and shape. An input that declares nothing takes anything."""
    if isinstance(declared, TensorType):
        _check_tensor_type(name, declared, data)
        if declared.shape is not None:
            _check_shape(name, declared.shape, data.shape)
    elif isinstance(declared, OptionalType):
        if data is not None:
            check_feed(name, declared.element, data)
    elif isinstance(declared, SequenceType):
        if not isinstance(data, list):
            raise _wrong_type(name, declared, _type_name(data))
        for item in data:  # Exporters declare one element's shape for sequences whose shapes differ.
            if isinstance(declared.element, TensorType):
                _check_tensor_type(name, declared.element, item)
            else:
                check_feed(name, declared.element, item)
    elif isinstance(declared, MapType):
        if not isinstance(data, dict):
            raise _wrong_type(name, declared, _type_name(data))
        for key in data:
            if isinstance(key, str) != (declared.key == STRING):
                actual = MapType(STRING if isinstance(key, str) else INT64, declared.value)
                raise _wrong_type(name, f"({declared})", f"({actual})")


def _check_tensor_type(name: str, declared: TensorType, data: Data) -> None:
    kinds = SparseTensor if isinstance(declared, SparseTensorType) else (ndarray, Tensor)
    if not isinstance(data, kinds) or (declared.dtype is not None and data.dtype != declared.dtype):
        raise _wrong_type(name, declared, _type_name(data))


def _check_shape(name: str, declared: tuple[int | str | None, ...], actual: tuple[int, ...]) -> None:
    """Checks the rank, and each dimension that is declared as a number."""
    if len(actual) != len(declared):
        raise InvalidArgument(
            f"Invalid rank for input: {name} Got: {len(actual)} Expected: {len(declared)} "
            f"(the shape is {list(actual)}, and the model declares {list(declared)})"
        )
    for axis, expected in enumerate(declared):
        if expected != actual[axis] and type(expected) is int:
            raise InvalidArgument(
                f"Got invalid dimensions for input: {name} for the following indices "
                f"index: {axis} Got: {actual[axis]} Expected: {expected} "
                f"(the shape is {list(actual)}, and the model declares {list(declared)})"
            )
