"""How much the machine can do: the processor's peaks of arithmetic, and the memory's read bandwidth."""

import platform
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks.products.catalog import STREAMED_BYTES
from pyort.kernels.binding import chosen_kernels, supported_instruction_sets

_NATIVE = "-mcpu=native" if platform.machine() == "aarch64" else "-march=native"
_LESSER_SETS = {"avx512": ["-mavx512bw", "-mfma"], "avx2": ["-mavx2", "-mfma"], "portable": []}


class Peak(NamedTuple):
    """Operations or bytes a second. The int8 peak also names its `instructions`."""

    rate: float
    instructions: str


def _flags() -> list[str]:
    """Kernels that were forced to a lesser instruction set are held against that set's peak."""
    name = chosen_kernels().name
    return [_NATIVE] if name == supported_instruction_sets()[0] else _LESSER_SETS.get(name, [_NATIVE])


@cache
def measured(kind: str, threads: int) -> Peak:
    """Of all the threads together. `kind` is float32, float64, int8 or memory."""
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("peak.c"), Path(folder, "peak")
        options = ["-O3", "-Wall", "-Werror", "-pthread", f"-DMEMORY_BYTES={STREAMED_BYTES}", *_flags()]
        subprocess.run(["cc", *options, source, "-o", program], check=True)
        rate, _, instructions = subprocess.check_output([program, kind, str(threads)], text=True).partition(" ")
    return Peak(float(rate), instructions.strip())
