"""Writes the kernels' cffi module, and the lists of kernels and micro-kernels: `python -m generator.kernels OUT`."""

import contextlib
import graphlib
import io
import re
import sys
from pathlib import Path

import cffi

KERNELS = Path(__file__).resolve().parents[2] / "pyort" / "kernels"


def in_dependency_order(headers: list[Path]) -> list[Path]:
    """Gives headers of one folder so that each follows those that it includes."""
    included = {
        header: [header.with_name(name) for name in re.findall(r'^#include "(.*)"', header.read_text(), re.MULTILINE)]
        for header in sorted(headers)
    }
    return list(graphlib.TopologicalSorter(included).static_order())


def write(folder: Path) -> None:
    families = in_dependency_order(list(KERNELS.glob("arguments/*.h")))
    headers = [*families, KERNELS / "dispatch.h", KERNELS / "pool/recording.h", KERNELS / "replay/opcodes.h"]
    includes = [f'#include "{header.relative_to(KERNELS)}"\n' for header in headers]
    declarations = re.sub(r"^#.*", "", "".join(header.read_text() for header in headers), flags=re.MULTILINE)
    names = re.findall(r"^struct (\w+)_arguments \{", declarations, re.MULTILINE)
    entries = " ".join(f"X({name}, set)" for name in names)
    # The float32 micro-kernel has the number 0.
    micro = sorted((path.stem for path in KERNELS.glob("matrix/micro/*.c")), key=lambda name: (name != "float32", name))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "kernel_list.h").write_text(
        "".join(includes[: len(families)])
        + f'#include "micro_kernel_list.h"\n#define EACH_KERNEL(X, set) {entries}\n'
        + f"enum {{ KERNEL_COUNT = {len(names)} }};\n"
    )
    (folder / "micro_kernel_list.h").write_text(
        f"#define EACH_MICRO_KERNEL(X) {' '.join(f'X({name})' for name in micro)}\n"
        f"enum {{ MICRO_KERNEL_COUNT = {len(micro)} }};\n"
    )
    module = cffi.FFI()
    digest = "const char *build_digest(void);\n"  # `generator.digest` defines it.
    module.cdef(declarations + digest)
    module.set_source("pyort.kernels._native", "".join(["#include <stdbool.h>\n", *includes, digest]))
    with contextlib.redirect_stdout(io.StringIO()):
        module.emit_c_code(str(folder / "kernels_module.c"))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
