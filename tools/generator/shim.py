"""The generated half of libonnxruntime.so: its tables, a trampoline for each slot, and its symbol versions."""

from generator.headers import Abi, Function

NOTICE = "/* Generated from include/ by tools/generator. */\n"
HIGHEST_PATCH = 15  # ONNX Runtime has not come near it


def _prototype(function: Function) -> str:
    parameters = ", ".join(f"{parameter.type.spelling} {parameter.name}" for parameter in function.parameters)
    return f"{function.result.spelling} {function.symbol}({parameters or 'void'})"


def _only_cleans_up(function: Function) -> bool:
    return function.name.startswith(("Release", "Unregister")) or function.name.endswith("Free")


def _trampoline(function: Function) -> str:
    lines = [
        f"if ({parameter.name} == NULL) return;" for parameter in function.parameters if "FREES" in parameter.marks
    ]
    if function.result.base == "OrtStatus":
        unavailable = f"return pyort_unavailable_status({'true' if _only_cleans_up(function) else 'false'});"
    else:
        freed = "".join(f"pyort_note_late_release({p.name}); " for p in function.parameters if "FREES" in p.marks)
        unavailable = (
            f"{{ {freed}pyort_report_unavailable(); return{'' if function.result.spelling == 'void' else ' 0'}; }}"
        )
    arguments = ", ".join(parameter.name for parameter in function.parameters)
    returning = "" if function.result.spelling == "void" else "return "
    lines += [
        f"PYORT_ENTER(call, {function.symbol});",
        f"if (call.callback == NULL) {unavailable}",
        f"{returning}PYORT_CALLBACK_OF(call, {function.symbol})({arguments});",
    ]
    return _prototype(function) + " {\n" + "".join(f"    {line}\n" for line in lines) + "}\n"


def _export(function: Function) -> str:
    return f'PYORT_EXPORT __typeof__({function.symbol}) {function.name} __attribute__((alias("{function.symbol}")));'


def _table(abi: Abi, struct: str) -> str:
    members = [f"    .{function.name} = {function.symbol},\n" for function in abi.functions(struct)]
    version = "" if struct in abi.tables else "    .version = ORT_API_VERSION,\n"
    return f"const {struct} pyort_{struct} = {{\n{version}{''.join(members)}}};\n"


def tables_header(abi: Abi) -> str:
    return "\n".join(
        [
            NOTICE + '#pragma once\n#include "onnxruntime_c_api.h"\n',
            "typedef enum {",
            *(f"    SLOT_{function.symbol}," for function in abi.slots),
            "    SLOT_COUNT\n} Slot;\n",
            "typedef struct { const char* name; OrtExperimentalFnPtr function; } ExperimentalFunction;\n",
            "extern const char* const pyort_slot_names[SLOT_COUNT];",
            "extern const ExperimentalFunction pyort_experimental_functions[]; /* ends with a NULL name */",
            *(f"extern const {struct} pyort_{struct};" for struct in [*abi.tables, "OrtAllocator"]),
            *(f"{_prototype(function)};" for function in abi.slots),
            "",
        ]
    )


def tables_source(abi: Abi, native: set[str]) -> str:
    return "\n".join(
        [
            NOTICE + '#include "calls.h"\n',
            *(_trampoline(function) for function in abi.slots if function.symbol not in native),
            *(_table(abi, struct) for struct in [*abi.tables, "OrtAllocator"]),
            "const char* const pyort_slot_names[SLOT_COUNT] = {",
            *(f'    "{function.owner}.{function.name}",' for function in abi.slots),
            "};\n\nconst ExperimentalFunction pyort_experimental_functions[] = {",
            *(f'    {{"{function.name}", (OrtExperimentalFnPtr){function.symbol}}},' for function in abi.experimental),
            "    {NULL, NULL},\n};\n",
            *map(_export, abi.exported),
            "",
        ]
    )


def version_script(abi: Abi) -> str:
    """A linked program asks for the version of the release it was built with, and does not start unless that exists.

    The nodes are empty: a symbol left in the base version satisfies them all.
    """
    releases = (f"1.{minor}.{patch}" for minor in range(abi.version + 1) for patch in range(HIGHEST_PATCH + 1))
    return "".join(f"VERS_{release} {{}};\n" for release in releases)
