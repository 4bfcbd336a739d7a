"""Writes the kernels' cffi module, and the lists of kernels and micro-kernels: `python -m generator.kernels OUT`."""

import contextlib
import io
import re
import sys
from pathlib import Path

import cffi

KERNELS = Path(__file__).resolve().parents[2] / "pyort" / "kernels"
HEADERS = ("arguments.h", "dispatch.h", "replay/opcodes.h")


def write(folder: Path) -> None:
    declarations = "".join((KERNELS / name).read_text() for name in HEADERS)
    names = re.findall(r"^struct (\w+)_arguments \{", declarations, re.MULTILINE)
    entries = " ".join(f"X({name}, set)" for name in names)
    # The float32 micro-kernel has the number 0.
    micro = sorted((path.stem for path in KERNELS.glob("matrix/micro/*.c")), key=lambda name: (name != "float32", name))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "kernel_list.h").write_text(
        f"#define EACH_KERNEL(X, set) {entries}\n"
        f"#define EACH_MICRO_KERNEL(X) {' '.join(f'X({name})' for name in micro)}\n"
        f"enum {{ KERNEL_COUNT = {len(names)}, MICRO_KERNEL_COUNT = {len(micro)} }};\n"
    )
    module = cffi.FFI()
    module.cdef(declarations)
    includes = ["<stdbool.h>", "<stdint.h>", *(f'"{name}"' for name in HEADERS)]
    module.set_source("pyort.kernels._native", "".join(f"#include {name}\n" for name in includes))
    with contextlib.redirect_stdout(io.StringIO()):
        module.emit_c_code(str(folder / "kernels_module.c"))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
