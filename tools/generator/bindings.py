"""Python's view of the ABI: cffi declarations, and the signatures that the argument glue reads.

In the declarations, handles and `void*` are `uintptr_t` and enumerations are `int`. The machine passes them alike, and
Python gets plain numbers, which are much cheaper than cffi objects.
"""

from pathlib import Path

from generator.headers import Abi, Field, Function, Parameter, Type


def _lowered(abi: Abi, type: Type) -> str:
    if type.depth and type.base in [*abi.handles, "OrtAllocator", "void"]:
        return "uintptr_t" + "*" * (type.depth - 1)
    return {"ORTCHAR_T": "char", **dict.fromkeys(abi.enums, "int")}.get(type.base, type.base) + "*" * type.depth


def _pointer_to(abi: Abi, function: Function) -> str:
    parameters = ", ".join(_lowered(abi, parameter.type) for parameter in function.parameters)
    return f"{_lowered(abi, function.result)} (*{function.name})({parameters or 'void'})"


def _struct(abi: Abi, name: str) -> str:
    members = [
        f"{_lowered(abi, member.type)} {member.name}" if isinstance(member, Field) else _pointer_to(abi, member)
        for member in abi.structs[name]
    ]
    return f"struct {name} {{\n" + "".join(f"    {member};\n" for member in members) + "};"


def _extern_python(abi: Abi, function: Function) -> str:
    """Every pointer that a slot gives out is a number too."""

    def lowered(parameter: Parameter) -> str:
        return "uintptr_t*" if "OUT" in parameter.marks and parameter.type.depth > 1 else _lowered(abi, parameter.type)

    result = "uintptr_t" if function.result.depth else _lowered(abi, function.result)
    return f'extern "Python" {result} {function.symbol}({", ".join(map(lowered, function.parameters)) or "void"});'


def cffi_source(abi: Abi, path: str) -> None:
    """Writes the C source of the module pyort.abi._cffi."""
    import cffi

    types = "\n".join(
        [
            *(f"typedef struct {name} {name};" for name in abi.structs),
            *(f"typedef {_pointer_to(abi, callback)};" for callback in abi.callbacks),
            *(_struct(abi, name) for name in abi.structs),
        ]
    )
    for helper in ("catching.h", "string_arrays.h"):
        types += (Path(__file__).resolve().parents[2] / "capi" / helper).read_text()
    builder = cffi.FFI()
    builder.cdef(types)
    builder.cdef('void* malloc(size_t); extern "Python" void greet_thread(void);')
    builder.cdef("\n".join(_extern_python(abi, function) for function in abi.slots))
    builder.set_source("pyort.abi._cffi", f"#include <stdbool.h>\n#include <stdlib.h>\n{types}", compiler_verbose=0)
    builder.emit_c_code(path)


def declarations(abi: Abi, native: set[str]) -> str:
    """The module pyort.abi._declarations, which pyort/abi/_declarations.pyi describes."""

    def signature(function: Function) -> tuple:
        parameters = tuple((p.name, p.type.base, p.type.depth, p.marks, p.length) for p in function.parameters)
        return function.result.base, function.result.depth, parameters

    slots = {f"{function.owner}.{function.name}": function for function in abi.slots}
    since = {name: {member.name: member.since for member in members} for name, members in abi.structs.items()}
    return "\n".join(
        [
            '"""Generated from include/ by tools/generator."""\n',
            f"API_VERSION = {abi.version}",
            f"HANDLE_KINDS = {(*abi.handles, 'OrtAllocator')}",
            f"CALLBACKS = {tuple(callback.name for callback in abi.callbacks)}",
            f"NATIVE_SLOTS = {tuple(name for name, function in slots.items() if function.symbol in native)}",
            f"ENUMS = {abi.enums}",
            f"MEMBERS_SINCE = { {name: members for name, members in since.items() if name not in abi.tables} }",
            "SLOTS = {",
            *(f"    {name!r}: {signature(function)}," for name, function in slots.items()),
            "}\n",
        ]
    )
