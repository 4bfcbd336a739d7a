"""Runs small models under qemu, and notes which part of qemu's log each warm run wrote. `cycles.py` starts this."""

import ctypes
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

MICROSOFT = "com.microsoft"
WITH_FEATURES = ("neon", "dotprod", "i8mm")


class Case(NamedTuple):
    """A model of one node. Its `work` counts multiply-adds, or else elements."""

    name: str
    work: int
    op_type: str
    inputs: list[Any]
    arguments: dict[str, Any]
    instruction_sets: tuple[str, ...] = ("neon",)


def cases() -> Iterator[Case]:
    import numpy as np

    random = np.random.default_rng(0)

    def floats(*shape):
        return random.standard_normal(shape, np.float32)

    def octets(*shape, dtype=np.uint8):
        return random.integers(0, 256, shape, np.uint8).view(dtype)

    weight = {"constant": [1]}
    for rows, depth, columns in ((12, 256, 64), (1, 512, 128)):
        size, work = f"{rows} x {depth} x {columns}", rows * depth * columns
        a, b = floats(rows, depth), floats(depth, columns)
        yield Case(f"float32, {size}", work, "MatMul", [a, b], weight)
        factors = [octets(rows, depth), octets(depth, columns, dtype=np.int8)]
        yield Case(f"int8, {size}", work, "MatMulInteger", factors, weight, WITH_FEATURES)
        blocks = [a, octets(columns, depth // 32, 16), floats(columns * depth // 32)]
        settings = {"K": depth, "N": columns, "block_size": 32, "domain": MICROSOFT, "constant": [1, 2]}
        rounding = settings | {"accuracy_level": 4}
        yield Case(f"int4 and rounded rows, {size}", work, "MatMulNBits", blocks, rounding, WITH_FEATURES[:2])
    # More rows would widen these weights first, and then go on as float32 does.
    yield Case(f"int4 and float32 rows, {size}", work, "MatMulNBits", blocks, settings)
    yield Case(f"float16 weights, {size}", work, "MatMul", [a, b.astype(np.float16).astype(np.float32)], weight)

    grid, window = [np.float32(0.1), np.uint8(128)], {"group": 32, "pads": [1] * 4}
    image = [octets(1, 14, 14, 32), *grid, octets(32, 1, 3, 3, dtype=np.int8), np.float32(0.01), np.int8(0), *grid]
    settings = window | {"channels_last": 1, "domain": MICROSOFT, "constant": range(1, 8)}
    yield Case("int8 depthwise 3 x 3", 9 * 14 * 14 * 32, "QLinearConv", image, settings, WITH_FEATURES[:2])
    image, settings = [floats(1, 32, 14, 14), floats(32, 1, 3, 3)], window | weight
    yield Case("float32 depthwise 3 x 3, transposed in and out", 9 * 14 * 14 * 32, "Conv", image, settings)
    heads = [floats(1, 1, length, 64) for length in (32, 48, 48)]
    yield Case("attention, 32 x 48 x 64", 2 * 32 * 48 * 64, "Attention", heads, {})

    x = floats(8, 512)
    for op_type, inputs, arguments in (
        ("Sigmoid", [x], {}),
        ("Gelu", [x], {}),
        ("Softmax", [x], {}),
        ("LayerNormalization", [x, floats(512), floats(512)], {"constant": [1, 2]}),
        ("DynamicQuantizeLinear", [x], {"outputs": 3}),
        ("QuantizeLinear", [x, *grid], {"constant": [1, 2]}),
        ("DequantizeLinear", [octets(8, 512), *grid], {"constant": [1, 2]}),
        ("Transpose", [x.reshape(64, 64)], {}),
    ):
        yield Case(f"`{op_type}`", x.size, op_type, inputs, arguments)


def record(pattern: str) -> Iterator[dict[str, Any]]:
    from pyort.kernels.binding import ISA_VARIABLE
    from support.models import node_model, open_session, run_all

    log = Path(os.environ["QEMU_LOG_FILENAME"])
    for case in cases():
        for name in case.instruction_sets:
            if not re.search(pattern, f"{case.name} {name}"):
                continue
            os.environ[ISA_VARIABLE] = name
            model, feeds = node_model(case.op_type, case.inputs, opset=23, **case.arguments)
            session = open_session(model, threads=1)
            run_all(session, feeds)
            start = log.stat().st_size
            run_all(session, feeds)
            yield {"name": case.name, "instruction_set": name, "work": case.work, "log": (start, log.stat().st_size)}


def main(library: str, pattern: str | None = None) -> None:
    """Without a pattern, it only tells where the library lies. Loading that first gives it the same place each time."""
    ctypes.CDLL(library)
    maps = [line for line in Path("/proc/self/maps").read_text().splitlines() if line.endswith(library)]
    runs = [] if pattern is None else list(record(pattern))
    json.dump({"base": int(maps[0].partition("-")[0], 16), "runs": runs}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
