"""Reads include/. This is no C parser: it knows the few forms that our headers use, and refuses others."""

import re
from dataclasses import dataclass, field
from pathlib import Path

MARKS = {"OUT", "INOUT", "OPTIONAL", "COUNT", "BYTES", "MAY_GIVE_NULL", "FREES"}
POINTER_TYPEDEFS = {"OrtStatusPtr": "OrtStatus*", "OrtCustomThreadHandle": "const OrtCustomHandleType*"}


@dataclass(frozen=True)
class Type:
    spelling: str
    base: str
    depth: int

    @classmethod
    def parse(cls, spelling: str) -> "Type":
        spelling = POINTER_TYPEDEFS.get(spelling.strip(), spelling.strip())
        return cls(spelling, re.sub(r"\bconst\b|\*", "", spelling).strip(), spelling.count("*"))


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Type
    marks: tuple[str, ...]
    length: str  # the argument of COUNT or BYTES

    @classmethod
    def parse(cls, text: str) -> "Parameter":
        mark = r"PYORT_(\w+)(?:\((.*?)\))?"
        marks = dict(re.findall(mark, text))
        declaration = re.fullmatch(r"(.+[ *])(\w+)", re.sub(mark, "", text).strip())
        if declaration is None or marks.keys() - MARKS:
            raise SyntaxError(f"cannot read the parameter {text!r}")
        return cls(declaration[2], Type.parse(declaration[1]), tuple(marks), "".join(marks.values()))


@dataclass(frozen=True)
class Function:
    owner: str
    name: str
    result: Type
    parameters: tuple[Parameter, ...]
    since: int

    @classmethod
    def parse(cls, owner: str, result: str, name: str, parameters: list[str], since: int = 1) -> "Function":
        parsed = tuple(Parameter.parse(text) for text in parameters if text != "void")
        lengths = {parameter.length.lstrip("*") for parameter in parsed if parameter.length}
        if unknown := lengths - {parameter.name for parameter in parsed}:
            raise SyntaxError(f"{owner}.{name} has no parameter {unknown.pop()}")
        return cls(owner, name, Type.parse(result), parsed, since)

    @property
    def symbol(self) -> str:
        return f"{self.owner}_{self.name}"


@dataclass(frozen=True)
class Field:
    name: str
    type: Type
    since: int


@dataclass
class Abi:
    version: int
    handles: list[str]
    enums: dict[str, dict[str, int]]
    callbacks: list[Function]
    structs: dict[str, list[Field | Function]]
    experimental: list[Function]
    exported: list[Function]
    tables: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.tables = [name for name in self.structs if re.fullmatch(r"Ort\w*Api(Base)?", name)]

    def functions(self, struct: str) -> list[Function]:
        return [member for member in self.structs[struct] if isinstance(member, Function)]

    @property
    def slots(self) -> list[Function]:
        """Every function that the library implements. It makes allocators too, so their members count."""
        members = [function for struct in [*self.tables, "OrtAllocator"] for function in self.functions(struct)]
        return members + self.experimental + self.exported


def read_abi(include: Path) -> Abi:
    text = _source(include / "onnxruntime_c_api.h") + _source(include / "onnxruntime_ep_c_api.h")
    experimental = _invocations("ORT_EXPERIMENTAL_API", _source(include / "onnxruntime_experimental_c_api.inc"))
    exported = _invocations("ORT_API_STATUS", _source(include / "cpu_provider_factory.h"))
    return Abi(
        version=int(re.findall(r"#define ORT_API_VERSION (\d+)", text)[0]),
        handles=[f"Ort{name}" for (name,) in _invocations("ORT_RUNTIME_CLASS", text)],
        enums={
            name: {member: int(value) for member, value in (entry.split(" = ") for entry in _split(body))}
            for name, body in re.findall(r"typedef enum (\w+) \{(.*?)\}", text, re.DOTALL)
        },
        callbacks=[
            Function.parse("", result, name, rest) for result, name, *rest in _invocations("PYORT_CALLBACK", text)
        ],
        structs={
            name: _members(name, body)
            for name, body in re.findall(r"^struct (\w+) \{(.*?)^\};", text, re.DOTALL | re.MULTILINE)
        },
        experimental=[
            Function.parse("Experimental", result, f"{name}_SinceV{since}", rest, int(since))
            for since, result, name, *rest in experimental
        ],
        exported=[Function.parse("Exported", "OrtStatusPtr", name, rest) for name, *rest in exported],
    )


def _source(path: Path) -> str:
    """A header without its comments and its C++, and with the parts that it includes from onnxruntime_c_api/."""
    text = re.sub(r"/\*.*?\*/|#ifdef __cplusplus.*?#endif", "", path.read_text(), flags=re.DOTALL)
    part = r'#include "(onnxruntime_c_api/(?!macros).*)"'
    return re.sub(part, lambda match: _source(path.parent / match[1]), text)


def _split(text: str) -> list[str]:
    return [" ".join(piece.split()) for piece in text.split(",") if piece.strip()]


def _invocations(macro: str, text: str) -> list[list[str]]:
    return [_split(arguments) for arguments in re.findall(rf"^\s*{macro}\(((?:[^()]|\(.*?\))*)\)", text, re.MULTILINE)]


def _members(struct: str, body: str) -> list[Field | Function]:
    members: list[Field | Function] = []
    since = 1
    for statement in re.findall(r"(?:\{.*?\}|[^;])+", body.strip(), re.DOTALL):
        if version := re.match(r"\s*PYORT_SINCE\((\d+)\)", statement):
            since, statement = int(version[1]), statement[version.end() :]
        members.append(_member(struct, " ".join(statement.split()), since))
    return members


def _member(struct: str, statement: str, since: int) -> Field | Function:
    macro, _, arguments = statement.removesuffix(")").partition("(")
    match [macro, *_split(arguments)]:
        case ["ORT_API2_STATUS", name, *parameters]:
            return Function.parse(struct, "OrtStatusPtr", name, parameters, since)
        case ["ORT_API_T" | "PYORT_FUNCTION", result, name, *parameters]:
            return Function.parse(struct, result, name, parameters, since)
        case ["ORT_CLASS_RELEASE", kind]:
            released = f"PYORT_OPTIONAL PYORT_FREES Ort{kind}* input"
            return Function.parse(struct, "void", f"Release{kind}", [released], since)
        case [declaration]:
            spelling, _, name = declaration.rpartition(" ")
            return Field(name, Type.parse(spelling), since)
    raise SyntaxError(f"cannot read the member {statement!r} of {struct}")
