"""The headers compile for every caller, and all that is generated from them agrees with the compiler."""

import sys
from pathlib import Path

import pytest

from pyort.abi import _declarations
from pyort.abi.library import ffi
from pyort.base import ORT_VERSION, errors
from pyort.cli import config
from support.native import PROGRAMS, STRICT, compile_c, run_command

ROOT = Path(__file__).parents[2]
HEADERS = sorted(path.name for path in (ROOT / "include").glob("*.h"))
TABLE_LENGTHS = {
    "OrtApiBase": 2,
    "OrtApi": 429,
    "OrtModelEditorApi": 20,
    "OrtCompileApi": 20,
    "OrtEpApi": 78,
    "OrtInteropApi": 13,
    "OrtModelPackageApi": 16,
}


@pytest.mark.parametrize("standard", ["c99", "c17", "c++11", "c++20"])
def test_each_header_compiles_alone(tmp_path, standard):
    sources = []
    for header in HEADERS:
        if "++" in standard or "cxx" not in header:
            sources.append(tmp_path / f"{header}.{'cc' if '++' in standard else 'c'}")
            sources[-1].write_text(f"#include <{header}>\n")
    run_command("cc", f"-std={standard}", "-pedantic", *STRICT, "-fsyntax-only", f"-I{ROOT / 'include'}", *sources)


@pytest.mark.parametrize(("compiler", "standard"), [("cc", "c99"), ("c++", "c++17")])
def test_callers_macros_and_experimental_functions(tmp_path, compiler, standard):
    flags = [f"-std={standard}", "-pedantic", *config.linker_flags()]
    program = compile_c(PROGRAMS / "experimental.c", tmp_path / "program", *flags, compiler=compiler)
    assert run_command(program).stdout == "12345\n"


def test_cffi_and_the_compiler_agree_on_every_layout_and_number(tmp_path):
    facts = []
    for struct in [*TABLE_LENGTHS, *_declarations.MEMBERS_SINCE]:
        facts.append(f"sizeof({struct}) == {ffi.sizeof(struct)}")
        for name, field in ffi.typeof(struct).fields:
            facts.append(f"offsetof({struct}, {name}) == {field.offset}")
            facts.append(f"sizeof((({struct}*)0)->{name}) == {ffi.sizeof(field.type)}")
    for name, members in _declarations.ENUMS.items():
        facts += [f"sizeof({name}) == sizeof(int)", *(f"{member} == {value}" for member, value in members.items())]
    source = tmp_path / "facts.c"
    source.write_text("#include <onnxruntime_c_api.h>\n" + "".join(f'_Static_assert({fact}, "");\n' for fact in facts))
    run_command("cc", "-fsyntax-only", f"-I{ROOT / 'include'}", source)


def test_table_lengths():
    assert {table: ffi.sizeof(table) // ffi.sizeof("void*") for table in TABLE_LENGTHS} == TABLE_LENGTHS


def test_the_installed_build_is_of_these_headers(tmp_path):
    run_command(sys.executable, "-B", "-m", "generator", tmp_path, cwd=ROOT / "tools")
    assert (tmp_path / "_declarations.py").read_text() == Path(_declarations.__file__).read_text(), "run tools/build"


def test_the_core_uses_the_headers_numbers(api):
    assert ffi.string(api.base.GetVersionString()).decode() == ORT_VERSION
    codes = {kind.code for kind in errors.OrtError.__subclasses__()}
    assert codes == set(_declarations.ENUMS["OrtErrorCode"].values()) - {0}


def test_one_line_adds_an_experimental_function(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    from generator import headers, shim

    run_command("cp", "-r", ROOT / "include", tmp_path)
    with (tmp_path / "include/onnxruntime_experimental_c_api.inc").open("a") as lines:
        lines.write("ORT_EXPERIMENTAL_API(32, OrtStatusPtr, OrtApi_Sum, PYORT_COUNT(n) const int* terms, size_t n)\n")
    abi = headers.read_abi(tmp_path / "include")
    assert [parameter.length for parameter in abi.experimental[-1].parameters] == ["n", ""]
    assert '{"OrtApi_Sum_SinceV32",' in shim.tables_source(abi, set())
