"""Matches a slot's C parameters to its Python function's annotations, by the rules in `pyort.abi.slots`.

The outcome is a `Signature`: lists of the checks, conversions and outputs that `pyort.abi.glue` makes a wrapper of.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, TypeAlias, Union, get_args, get_origin

from pyort.abi import converters, handles
from pyort.abi._declarations import CALLBACKS, ENUMS, SLOTS
from pyort.abi.converters import ArrayConverter, Converter, Exporter
from pyort.abi.slots import Handle, Pointer
from pyort.base.errors import InvalidArgument

MAX_ARRAY_LENGTH = 1 << 28  # A longer one is a negative number, or garbage.

Wrapper: TypeAlias = Callable[..., Any]  # It has the C signature of a slot.
Arguments: TypeAlias = tuple[Any, ...]  # These are the arguments of one call, as C gave them.


class Parameter(NamedTuple):
    """One parameter of a slot, as the header declares it."""

    name: str
    base: str  # This is the C type without `const` and stars.
    depth: int  # This is the number of stars.
    marks: tuple[str, ...] = ()  # These are the header's PYORT_* marks.
    length: str = ""  # This is the argument of COUNT or BYTES.

    @property
    def is_result(self) -> bool:
        """Tells whether this is an out-parameter, other than a buffer that the caller supplies."""
        return "OUT" in self.marks and (not self.length or (self.length[0] == "*" and self.depth > 1))

    @property
    def is_input(self) -> bool:
        return "OUT" not in self.marks and "INOUT" not in self.marks

    @property
    def is_input_array(self) -> bool:
        return self.is_input and "COUNT" in self.marks

    @property
    def element(self) -> Parameter:
        """Describes what this parameter points to."""
        return Parameter(self.name, self.base, self.depth - 1)

    @property
    def is_handle(self) -> bool:
        return self.depth == 1 and self.base in handles.kinds


def parameters_of(name: str) -> list[Parameter]:
    return [Parameter(*fields) for fields in SLOTS[name][2]]


class PointerCheck(NamedTuple):
    """A pointer that must not be NULL. Here and below, a place is an index into C's arguments."""

    place: int
    role: str
    length_place: int | None  # The pointer may be NULL if this argument is 0.

    def apply(self, given: Arguments) -> None:
        if not given[self.place] and (self.length_place is None or given[self.length_place]):
            converters.refuse_null(self.role)


class RangeCheck(NamedTuple):
    """An index or a length, which must be below `MAX_ARRAY_LENGTH`."""

    place: int
    message: str  # It has `{}` for the number.

    def apply(self, given: Arguments) -> None:
        if not 0 <= given[self.place] < MAX_ARRAY_LENGTH:
            raise InvalidArgument(self.message.format(given[self.place]))


class Conversion(NamedTuple):
    """An argument that the function gets in another form than C gave it."""

    place: int
    convert: Callable[..., Any]
    length_place: int | None = None  # An array's converter also takes this argument.


class Output(NamedTuple):
    """An out-parameter that gets a result of the function."""

    place: int
    role: str
    is_required: bool
    is_cleared: bool  # A caller who ignores the status then holds NULL, and not garbage.
    export: Exporter | None  # A number needs none.


def _without_none(annotation: Any) -> Any:
    """Turns the annotation `X | None` into `X`."""
    if get_origin(annotation) in (Union, UnionType):
        (annotation,) = (member for member in get_args(annotation) if member is not NoneType)
    return annotation


def _class_of(annotation: Any) -> type:
    """Turns the annotation `list[X]` into `list`."""
    return get_origin(annotation) or annotation


def _converter(parameter: Parameter, annotation: Any, role: str) -> Converter | None:
    """Picks the converter of one C value, or None if the function takes it as it is."""
    if parameter.is_handle:
        return converters.handle(handles.kinds[parameter.base], _class_of(annotation), role)
    if parameter.depth == 1 and parameter.base in ("char", "ORTCHAR_T") and annotation in (str, bytes):
        if annotation is bytes:
            return converters.byte_string(role)
        return converters.text(role) if parameter.base == "char" else converters.path(role)
    if parameter.depth == 0 and parameter.base in ENUMS:
        return converters.enumeration(parameter.base, role)
    return None


def _array_converter(element: Parameter, annotation: Any, role: str) -> ArrayConverter:
    """Picks the converter of an input array. The arguments describe one entry."""
    if (content := _without_none(annotation)) is not annotation:
        return converters.array(converters.optional(_converter(element, content, role) or (lambda entry: entry)))
    if element.is_handle:
        return converters.handle_array(handles.kinds[element.base], _class_of(annotation), role)
    if (element.base, element.depth, annotation) == ("char", 1, str):
        return converters.text_array(role)
    return converters.array(_converter(element, annotation, role))


class Signature:
    """Matches a function's annotations to its slot's C parameters, and lists what a call must do with each."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name = name
        self.function = function
        self.parameters = parameters = parameters_of(name)
        self.places = {parameter.name: place for place, parameter in enumerate(parameters)}
        self.checks: list[PointerCheck | RangeCheck] = []
        self.conversions: list[Conversion] = []
        self.taken: list[Parameter] = []  # The caller hands these handles over.
        self.classes: dict[int, type] = {}  # For the place of each resolved handle, this is what it must hold.
        # What the slot lends ends with the handle at this place.
        self.owner_place = next((place for place, each in enumerate(parameters) if each.is_handle), None)

        annotations = inspect.get_annotations(function, eval_str=True)
        returned = annotations.pop("return")
        folded = {parameter.length for parameter in parameters if parameter.is_input_array}
        results = [each for each in parameters if each.is_result and annotations.get(each.name) is not Pointer]
        passed = [each for each in parameters if each not in results and each.name not in folded]
        if len(passed) != len(annotations):
            raise TypeError(f"{name} must take ({', '.join(parameter.name for parameter in passed)})")
        self.passed_places = [self.places[parameter.name] for parameter in passed]
        for parameter, annotation in zip(passed, annotations.values()):
            self._add_argument(parameter, annotation)

        base, depth, _ = SLOTS[name]
        self.returns_result = (base, depth) not in (("OrtStatus", 1), ("void", 0))
        self.export = self._exporter(Parameter("", base, depth), returned) if self.returns_result else None
        self.success = 0 if base == "OrtStatus" else None  # A slot that doesn't return its result returns this.
        contents = () if self.returns_result else [returned] if len(results) == 1 else get_args(returned)
        self.outputs = [self._output(*pair) for pair in zip(results, contents, strict=True)]

    def _role(self, parameter: Parameter) -> str:
        """Returns the words by which an error names the parameter."""
        return f"{self.name.partition('.')[2]}: `{parameter.name}`"

    def _add_argument(self, parameter: Parameter, annotation: Any) -> None:
        """Adds the checks and the conversion of a parameter that the function takes."""
        place, role = self.places[parameter.name], self._role(parameter)
        is_optional = "OPTIONAL" in parameter.marks
        if get_origin(annotation) is Annotated:
            annotation = get_args(annotation)[0]
            self.taken.append(parameter)
        annotation = _without_none(annotation)
        if annotation is Handle:
            return
        if parameter.base == "size_t" and not parameter.depth and self._counts_entries(parameter):
            self.checks.append(RangeCheck(place, f"{role} is {{}}, out of range"))
        if parameter.is_input_array:
            length_place = self.places[parameter.length]
            self.checks.append(RangeCheck(length_place, f"{role} cannot have length {{}}"))
            self.checks.append(PointerCheck(place, role, length_place))
            to_tuple = _array_converter(parameter.element, get_args(annotation)[0], f"{role} has an entry that")
            self.conversions.append(Conversion(place, to_tuple, length_place))
        elif parameter.is_input and not parameter.length and (convert := _converter(parameter, annotation, role)):
            self.conversions.append(Conversion(place, converters.optional(convert) if is_optional else convert))
            if parameter.is_handle:
                self.classes[place] = _class_of(annotation)
        elif (parameter.depth or parameter.base in CALLBACKS) and not is_optional:
            self.checks.append(PointerCheck(place, role, self.places.get(parameter.length)))

    def _counts_entries(self, parameter: Parameter) -> bool:
        """Tells whether the parameter is an index, or the length of an array."""
        return "index" in parameter.name or any(
            "COUNT" in each.marks and each.length == parameter.name for each in self.parameters
        )

    def _output(self, parameter: Parameter, annotation: Any) -> Output:
        return Output(
            self.places[parameter.name],
            self._role(parameter),
            is_required="OPTIONAL" not in parameter.marks,
            is_cleared=parameter.depth > 1,
            export=self._exporter(parameter.element, annotation),
        )

    def _exporter(self, type: Parameter, annotation: Any) -> Exporter | None:
        """Picks the function that makes a C value of a result, or None if C takes the result as it is."""
        if get_origin(annotation) is not Annotated:
            if type.is_handle and annotation is not Handle:
                raise TypeError(f"{self.name} must say whether its {type.base} is Owned or Borrowed")
            return None
        content, ownership = get_args(annotation)
        if ownership == "owned":
            return converters.owned_handle(handles.kinds[type.base])
        if type.is_handle:
            return converters.borrowed(handles.kinds[type.base].lend)
        if _without_none(content) is str:
            return converters.borrowed(handles.lend_text)
        return converters.borrowed_array(type.base)

    def take_over(self, given: Arguments) -> None:
        """Takes the handles that the caller has handed over, once the function has succeeded.

        Entries of an array become NULL, since callers' wrappers release whatever is left in it.
        """
        for parameter in self.taken:
            kind, argument = handles.kinds[parameter.base], given[self.places[parameter.name]]
            take = partial(kind.adopt, given[0]) if self.parameters[0].is_handle else kind.end
            if parameter.is_input_array:
                for at in range(given[self.places[parameter.length]]):
                    take(argument[at])
                    argument[at] = 0
            else:
                take(argument)
