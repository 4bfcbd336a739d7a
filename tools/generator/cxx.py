"""Makes the C++ headers of those in capi/cxx/, where a mark on a line of its own stands for each regular member.

    PYORT_SLOT(Result, Name)               a method that calls the slot Name, ClassName or Class_Name on its handle
    PYORT_SLOT(Result, Name, Slot)         the same, for a slot of another name
    PYORT_SLOT(Result, Name, Slot, Count)  the slot fills an array, and the slot Count says how long that must be
    PYORT_STATIC(Result, Name[, Slot])     a function that passes no handle
    PYORT_CONSTRUCTOR(Slot)                a constructor from a slot that makes the handle
    PYORT_OWNER                            the constructors from nullptr, and from a handle that the object takes over
    PYORT_RELEASES                         an overload of OrtRelease for each kind of handle

A member has the slot's parameters, but for the last ones if the result comes from those. It is declared in place of
its mark, and defined in onnxruntime_cxx_inline.h.
"""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from generator.headers import Abi, Function, Parameter

NOTICE = "// Generated from capi/cxx/ by tools/generator.\n"
_MARK = r"PYORT_(SLOT|STATIC|CONSTRUCTOR|OWNER|RELEASES)(?:\((.*?)\))?;"
_CLASS = r"(template <typename T>\n)?struct (\w+)(?: : ([^\n]*))? \{$"
# A member takes these handles as references to their owners.
_BY_REFERENCE = {"OrtEnv": "Env", "OrtSessionOptions": "SessionOptions", "OrtLoraAdapter": "LoraAdapter"}
# Distributions and conda install ONNX Runtime's headers under these folders, and programs name them so.
_OTHER_FOLDERS = ("onnxruntime", "onnxruntime/core/session", "core/session")
_CPU_FACTORY, _CPU_FACTORY_FOLDERS = "cpu_provider_factory.h", ("onnxruntime/core/providers/cpu", "core/providers/cpu")


@dataclass(frozen=True)
class Class:
    """The class in which a mark stands. Every template is in the namespace `detail`."""

    name: str
    base: str
    is_template: bool

    @property
    def stem(self) -> str:
        """The name of its handle, without "Ort"."""
        return self.name.removeprefix("Const").removesuffix("Impl")


@dataclass(frozen=True)
class Member:
    name: str
    result: str  # A constructor has none.
    parameters: Sequence[Parameter]
    body: list[str]
    is_const: bool = False
    is_static: bool = False

    def signature(self, name: str) -> str:
        parameters = ", ".join(f"{_spelling(parameter)} {parameter.name}" for parameter in self.parameters)
        return f"{name}({parameters}){' const' * self.is_const}"

    def declaration(self, owner: Class | None) -> str:
        prefix = "inline " if owner is None else "static " * self.is_static
        return f"{prefix}{self.result} {self.signature(self.name)};".lstrip()

    def definition(self, owner: Class | None) -> str:
        scope = "" if owner is None else f"detail::{owner.name}<T>::" if owner.is_template else f"{owner.name}::"
        start = "template <typename T>\n" if owner and owner.is_template else "inline "
        signature = self.signature(scope + self.name)
        head = f"auto {signature} -> {self.result}" if self.result else signature
        return f"{start}{head} {{\n" + "".join(f"  {line}\n" for line in self.body) + "}\n"


def _spelling(parameter: Parameter) -> str:
    owner = parameter.type.depth == 1 and _BY_REFERENCE.get(parameter.type.base)
    return f"const {owner}&" if owner else parameter.type.spelling


def _call(slot: Function, *arguments: str) -> str:
    return f"Get{slot.owner.removeprefix('Ort')}().{slot.name}({', '.join(arguments)})"


def _checked(slot: Function, *arguments: str) -> str:
    call = _call(slot, *arguments)
    return f"ThrowOnError({call});" if slot.result.base == "OrtStatus" else f"{call};"


def _pointee(parameter: Parameter) -> str:
    return parameter.type.spelling.removesuffix("*")


def _returned(result: str, value: str) -> str:
    """The statement that returns a value of the C API as a `result`."""
    converted = {
        "std::string": f"detail::Text({value})",
        "AllocatedStringPtr": f"detail::Allocated({value}, allocator)",
    }
    is_class = result[0].isupper() and not result.startswith(("Ort", "ONNX"))
    return f"return {converted.get(result, f'{result}({value})' if is_class else value)};"


def _wrapper(result: str, slot: Function, handle: list[str], count: Function | None) -> tuple[int, list[str]]:
    """Returns how many of the slot's last parameters give the result, and the statements of a member that calls it."""

    def given(left_out: int) -> list[str]:
        return handle + [parameter.name for parameter in slot.parameters[len(handle) : len(slot.parameters) - left_out]]

    if result == "void" or result.endswith("&"):
        return 0, [_checked(slot, *given(0)), *["return *this;"] * (result != "void")]
    if result == "Status" or slot.result.spelling not in ("void", "OrtStatus*"):
        return 0, [_returned(result, _call(slot, *given(0)))]
    last = slot.parameters[-1]
    if "INOUT" in last.marks:  # The caller gives a buffer, and first asks for its size.
        item = _pointee(slot.parameters[-2])
        fill = f"[&]({item}* buffer, size_t* room) {{ return {_call(slot, *given(2), 'buffer', 'room')}; }}"
        return 2, [f"return detail::{'SizedText' if result == 'std::string' else f'Sized<{item}>'}({fill});"]
    if not result.startswith("std::vector"):
        return 1, [f"{_pointee(last)} result{{}};", _checked(slot, *given(1), "&result"), _returned(result, "result")]
    item = _pointee(slot.parameters[-2])
    if count is None:  # The slot lends an array.
        lend = [f"{item} items = nullptr;", _checked(slot, *given(2), "&items", "&length")]
        return 2, ["size_t length = 0;", *lend, f"return {result}(items, items + length);"]
    return 2, [
        "size_t length = 0;",
        _checked(count, *handle, "&length"),
        f"std::vector<{item}> items(length);",
        f"if (length) {_checked(slot, *given(2), 'items.data()', 'length')}",
        "return items;" if result == f"std::vector<{item}>" else f"return {result}(items.begin(), items.end());",
    ]


class _Expander:
    """Expands the marks of one header after another, and gathers the definitions."""

    def __init__(self, abi: Abi) -> None:
        self._slots = [slot for table in abi.tables for slot in abi.functions(table)]
        self.definitions: list[str] = []

    def expanded(self, text: str) -> str:
        owner: Class | None = None

        def replace(match: re.Match[str]) -> str:
            nonlocal owner
            template, name, base, end, indent, mark, arguments = match.groups()
            if not mark:
                owner = None if end else Class(name, base, bool(template))
                return match[0]
            lines = self._lines(mark, [part.strip() for part in (arguments or "").split(",")], owner)
            layout = {"initial_indent": indent, "subsequent_indent": f"{indent}    ", "break_on_hyphens": False}
            return "\n".join(textwrap.fill(line, 120, **layout) for line in lines)

        return re.sub(rf"^(?:{_CLASS}|(\}};)|( *){_MARK})", replace, text, flags=re.MULTILINE | re.DOTALL)

    def _lines(self, mark: str, arguments: list[str], owner: Class | None) -> Iterator[str]:
        if mark == "RELEASES":
            for slot in self._slots:
                if slot.name.startswith("Release") and [p.name for p in slot.parameters if "FREES" in p.marks] == [
                    "input"
                ]:
                    kind = slot.parameters[0].type.spelling
                    yield f"inline void OrtRelease({kind} handle) {{ {_call(slot, 'handle')}; }}"
        elif mark == "OWNER":
            assert owner
            yield f"explicit {owner.name}(std::nullptr_t) {{}}"
            yield f"explicit {owner.name}(Ort{owner.stem}* handle) : {owner.base}(handle) {{}}"
        else:
            member = self._member(mark, arguments, owner)
            self.definitions.append(member.definition(owner))
            yield member.declaration(owner)

    def _member(self, mark: str, arguments: list[str], owner: Class | None) -> Member:
        if mark == "CONSTRUCTOR":
            assert owner
            slot = self._slot(arguments[0])
            parameters = slot.parameters[:-1]
            return Member(owner.name, "", parameters, [_checked(slot, *(p.name for p in parameters), "&p_")])
        result, name, *slots = arguments
        method_of = owner if mark == "SLOT" else None
        slot, *count = (self._slot(each, method_of) for each in slots or [name])
        handle = ["this->p_"] if method_of else []
        left_out, body = _wrapper(result, slot, handle, count[0] if count else None)
        parameters = slot.parameters[len(handle) : len(slot.parameters) - left_out]
        is_const = bool(handle) and slot.parameters[0].type.spelling.startswith("const") and not result.endswith("&")
        return Member(name, result, parameters, body, is_const, is_static=not handle)

    def _slot(self, name: str, method_of: Class | None = None) -> Function:
        """Finds a slot by its name, which for a method may leave out that of the class. The main table comes first."""
        stem = method_of.stem if method_of else ""
        for slot in self._slots:
            takes_handle = not stem or [parameter.type.base for parameter in slot.parameters[:1]] == [f"Ort{stem}"]
            if takes_handle and slot.name in (name, stem + name, f"{stem}_{name}"):
                return slot
        raise SyntaxError(f"no slot is named {name}" + (f" and takes an Ort{stem}" if stem else ""))


def headers(abi: Abi, root: Path) -> dict[str, str]:
    """The text of each header that is not in include/, by its path in the installed folder of headers."""
    sources, expander = root / "capi" / "cxx", _Expander(abi)
    made = {
        str(path.relative_to(sources)): expander.expanded(path.read_text()) for path in sorted(sources.rglob("*.h"))
    }
    definitions = "\n".join(expander.definitions)
    made["onnxruntime_cxx_inline.h"] = (
        f'{NOTICE}#pragma once\n\n#include "onnxruntime_cxx_api.h"\n\nnamespace Ort {{\n\n{definitions}\n}}\n'
    )
    public = [name for name in made if "/" not in name] + [path.name for path in root.glob("include/*.h")]
    for name in public:
        for folder in _OTHER_FOLDERS + _CPU_FACTORY_FOLDERS * (name == _CPU_FACTORY):
            made[f"{folder}/{name}"] = f'#include "{"../" * len(Path(folder).parts)}{name}"\n'
    return made
