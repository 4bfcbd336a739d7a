"""Writes the wrapper between a slot's C signature and its Python function, by the rules in `pyort.abi.slots`.

Each wrapper is compiled from straight-line source, because a loop over converters would cost more than most slots do.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, NoReturn, Union, get_args, get_origin

from pyort.abi import handles
from pyort.abi._declarations import CALLBACKS, ENUMS, SLOTS
from pyort.abi.library import ffi
from pyort.abi.slots import Handle, Pointer
from pyort.base.errors import InvalidArgument

MAX_ARRAY_LENGTH = 1 << 28  # A longer one is a negative number, or garbage.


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


def _refuse(message: str) -> NoReturn:
    raise InvalidArgument(message)


def _without_none(annotation: Any) -> Any:
    """Turns the annotation `X | None` into `X`."""
    if get_origin(annotation) in (Union, UnionType):
        (annotation,) = (member for member in get_args(annotation) if member is not NoneType)
    return annotation


class _Wrapper:
    """Builds the source of one slot's wrapper, in which C's arguments are named `c_<name>`."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name = name
        self.function = function
        self.parameters = parameters_of(name)
        self.results: list[Parameter] = []
        self.lines: list[str] = []
        self.afterwards: list[str] = []  # These lines run once the function has succeeded.
        self.scope: dict[str, Any] = {
            "function": function,
            "refuse": _refuse,
            "string": ffi.string,
            "unpack": ffi.unpack,
            "fsdecode": os.fsdecode,
            "lend_text": handles.lend_text,
            "lend_array": handles.lend_array,
        }

    def build(self) -> Callable[..., Any]:
        """Matches the function's annotations to the C parameters, and compiles the wrapper."""
        annotations = {
            name: eval(text, self.function.__globals__) for name, text in self.function.__annotations__.items()
        }
        returned = annotations.pop("return")
        folded = {parameter.length for parameter in self.parameters if parameter.is_input_array}
        self.results = [parameter for parameter in self.parameters if parameter.is_result]
        self.results = [result for result in self.results if annotations.get(result.name) is not Pointer]
        passed = [each for each in self.parameters if each not in self.results and each.name not in folded]
        if len(passed) != len(annotations):
            raise TypeError(f"{self.name} must take ({', '.join(parameter.name for parameter in passed)})")
        arguments = [self.argument(*pair) for pair in zip(passed, annotations.values())]
        self.call(f"function({', '.join(arguments)})", returned)
        header = f"def wrapper({', '.join(f'c_{parameter.name}' for parameter in self.parameters)}):"
        exec(compile("\n    ".join([header, *self.lines]), f"<{self.name}>", "exec"), self.scope)
        return self.scope["wrapper"]

    def constant(self, value: Any) -> str:
        """Makes a value available to the source, and returns its name there."""
        name = f"constant_{len(self.scope)}"
        self.scope[name] = value
        return name

    def role(self, parameter: Parameter) -> str:
        """Returns the words by which an error names the parameter."""
        return f"{self.name.partition('.')[2]}: `{parameter.name}`"

    def argument(self, parameter: Parameter, annotation: Any) -> str:
        """Adds the checks of one parameter, and gives the expression for its Python value."""
        given, role = f"c_{parameter.name}", self.role(parameter)
        if get_origin(annotation) is Annotated:
            annotation = get_args(annotation)[0]
            self.take_over(parameter)
        annotation = _without_none(annotation)
        if annotation is Handle:
            return given
        if parameter.base == "size_t" and not parameter.depth and self.counts_entries(parameter):
            self.lines.append(f"if {given} >= {MAX_ARRAY_LENGTH}: refuse(f'{role} is {{{given}}}, out of range')")
        if parameter.is_input_array:
            return self.array(parameter, get_args(annotation)[0])
        if parameter.is_input and not parameter.length:
            value = self.convert(parameter, given, annotation, role)
            if value != given:
                return f"({value} if {given} else None)" if "OPTIONAL" in parameter.marks else value
        if parameter.depth or parameter.base in CALLBACKS:
            self.require_pointer(parameter)
        return given

    def counts_entries(self, parameter: Parameter) -> bool:
        """Tells whether the parameter is an index, or the length of an array."""
        return "index" in parameter.name or any(
            "COUNT" in each.marks and each.length == parameter.name for each in self.parameters
        )

    def take_over(self, parameter: Parameter) -> None:
        """Has the slot take the caller's handles once it has succeeded.

        Entries of an array become NULL, since callers' wrappers release whatever is left in it.
        """
        given, kind, first = f"c_{parameter.name}", self.constant(handles.kinds[parameter.base]), self.parameters[0]
        action = f"{kind}.adopt(c_{first.name}, {{}})" if first.is_handle else f"{kind}.end({{}})"
        if parameter.is_input_array:
            self.afterwards.append(
                f"for at in range(c_{parameter.length}): {action.format(f'{given}[at]')}; {given}[at] = 0"
            )
        else:
            self.afterwards.append(action.format(given))

    def require_pointer(self, parameter: Parameter) -> None:
        """Adds a check that the pointer is not NULL, unless it is optional or its length is 0."""
        if "OPTIONAL" not in parameter.marks:
            unless_empty = f" and c_{parameter.length}" if parameter.length.isidentifier() else ""
            self.lines.append(f"if not c_{parameter.name}{unless_empty}: refuse('{self.role(parameter)} is NULL')")

    def array(self, parameter: Parameter, element_annotation: Any) -> str:
        """Adds the checks of an input array, and returns the expression for its tuple."""
        given, length, role = f"c_{parameter.name}", f"c_{parameter.length}", self.role(parameter)
        self.lines.append(
            f"if not 0 <= {length} < {MAX_ARRAY_LENGTH}: refuse(f'{role} cannot have length {{{length}}}')"
        )
        self.require_pointer(parameter._replace(marks=()))
        items = f"unpack({given}, {length})"
        item = self.convert(parameter.element, "item", _without_none(element_annotation), f"{role} has an entry that")
        if _without_none(element_annotation) is not element_annotation:
            item = f"({item} if item else None)"
        return f"(tuple({items if item == 'item' else f'[{item} for item in {items}]'}) if {length} else ())"

    def convert(self, parameter: Parameter, given: str, annotation: Any, role: str) -> str:
        """Returns the expression that checks and converts one C value, or `given` itself if there is nothing to do."""
        if parameter.is_handle:
            kind = handles.kinds[parameter.base]
            expected = self.constant(get_origin(annotation) or annotation)
            quick = f"isinstance(found := {self.constant(kind.objects.get)}({given}), {expected})"
            return f"(found if {quick} else {self.constant(kind.resolve)}({given}, {role!r}, {expected}))"
        if parameter.depth == 1 and parameter.base in ("char", "ORTCHAR_T") and annotation in (str, bytes):
            data = f"string({given} or refuse('{role} is NULL'))"
            if annotation is bytes:
                return data
            return f"{data}.decode('utf-8', 'surrogateescape')" if parameter.base == "char" else f"fsdecode({data})"
        if parameter.depth == 0 and parameter.base in ENUMS:
            members = self.constant(frozenset(ENUMS[parameter.base].values()))
            return (
                f"({given} if {given} in {members} else refuse(f'{role} is {{{given}}}, which is no {parameter.base}'))"
            )
        return given

    def call(self, expression: str, returned: Any) -> None:
        """Adds the call of the function, and the lines that hand its results to C."""
        base, depth, _ = SLOTS[self.name]
        results = self.results
        for parameter in results:
            self.require_pointer(parameter)
            if parameter.depth > 1:  # A caller who ignores the status then holds NULL, and not garbage.
                self.lines.append(f"if c_{parameter.name}: c_{parameter.name}[0] = 0")
        if (base, depth) not in (("OrtStatus", 1), ("void", 0)):
            self.lines += [
                f"result = {expression}",
                f"return {self.result(Parameter('', base, depth), 'result', returned)}",
            ]
            return
        names = [f"result_{index}" for index in range(len(results))]
        self.lines.append(f"{', '.join(names)} = {expression}" if results else expression)
        self.lines += self.afterwards
        annotations = [returned] if len(results) == 1 else get_args(returned)
        for parameter, name, annotation in zip(results, names, annotations, strict=True):
            condition = f"if c_{parameter.name}: " if "OPTIONAL" in parameter.marks else ""
            self.lines.append(f"{condition}c_{parameter.name}[0] = {self.result(parameter.element, name, annotation)}")
        if base == "OrtStatus":
            self.lines.append("return 0")

    def result(self, type: Parameter, value: str, annotation: Any) -> str:
        """Returns the expression for what C gets."""
        if annotation is Handle:
            return value
        if get_origin(annotation) is not Annotated:
            if type.is_handle:
                raise TypeError(f"{self.name} must say whether its {type.base} is Owned or Borrowed")
            return value
        content, ownership = get_args(annotation)
        owner = next((f"c_{parameter.name}" for parameter in self.parameters if parameter.is_handle), handles.PROCESS)
        if ownership == "owned":
            given = f"{self.constant(handles.kinds[type.base].own)}({value})"
        elif type.is_handle:
            given = f"{self.constant(handles.kinds[type.base].lend)}({owner}, {value})"
        elif _without_none(content) is str:
            given = f"lend_text({owner}, {value})"
        else:
            given = f"lend_array({owner}, {type.base!r}, {value})"
        return f"0 if {value} is None else {given}"


def wrap(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a function with the C signature of the slot "Table.Slot". It lets exceptions through."""
    return _Wrapper(name, function).build()
