"""Usage, from tools/: python -m generator OUTPUT_FOLDER"""

import re
import sys
from pathlib import Path

from generator import bindings, cxx, shim
from generator.headers import read_abi

ROOT = Path(__file__).resolve().parents[2]


def native_slots() -> set[str]:
    """The slots that capi/ defines in C, which need no trampoline."""
    sources = "".join(path.read_text() for path in ROOT.glob("capi/*.c"))
    return {f"{table}_{name}" for table, name in re.findall(r"NATIVE_SLOT\((\w+), (\w+)\)", sources)}


def generate(output: Path) -> None:
    abi = read_abi(ROOT / "include")
    native = native_slots()
    output.mkdir(parents=True, exist_ok=True)
    bindings.cffi_source(abi, str(output / "cffi_module.c"))
    for name, text in {
        "tables.h": shim.tables_header(abi),
        "tables.c": shim.tables_source(abi, native),
        "versions.map": shim.version_script(abi),
        "_declarations.py": bindings.declarations(abi, native),
        **{f"include/{name}": text for name, text in cxx.headers(abi, ROOT).items()},
    }.items():
        # An untouched file is not compiled again.
        if not (output / name).exists() or (output / name).read_text() != text:
            (output / name).parent.mkdir(parents=True, exist_ok=True)
            (output / name).write_text(text)


generate(Path(sys.argv[1]))
