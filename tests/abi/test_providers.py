"""Providers in Python, used by C code in the same process. That code ends the process if a check fails."""

import os
import sys
from pathlib import Path

import onnx.parser
import pytest

from pyort.cli import config
from support.native import PROGRAMS, compile_c, run_command

MODEL = """<ir_version: 10, opset_import: ["": 21]>
g(float[4] x) => (float[4] y) <float[4] k = {10, 20, 30, 40}> { a = Abs(x) y = Add(a, k) }"""
START = """
import ctypes, os, sys
from support.providers import *
c, model = ctypes.CDLL(sys.argv[1]), os.fsencode(sys.argv[2])
def register(name, *arguments, **keywords):
    environment.register_provider(factory := NumpyFactory(name, "Add", *arguments, **keywords))
    return factory
"""


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    folder = tmp_path_factory.mktemp("providers")
    compile_c(PROGRAMS / "providers.c", folder / "client.so", "-shared", "-fPIC", *config.linker_flags())
    (folder / "model.onnx").write_bytes(onnx.parser.parse_model(MODEL).SerializeToString())
    variables = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    return lambda script: run_command(
        sys.executable, "-c", START + script, folder / "client.so", folder / "model.onnx", env=variables
    )


def test_locations_and_shared_allocators(play):
    play('register("Npu", [REMOTE, SHARED]); c.check_locations(b"Npu", model); c.check_shared_allocators(b"Npu")')


def test_weights_come_from_the_read_only_allocator_or_else_the_ordinary_one(play):
    play("""
with_own, without = register("A", [REMOTE, READ_ONLY], packs=True), register("B", [REMOTE], packs=True)
assert c.run_on(b"A", model, None) == 0 and with_own.seen["k"][1].info == READ_ONLY
assert c.run_on(b"B", model, None) == 16 and without.seen["k"][1].info == REMOTE
assert c.run_on(b"B", model, b"session.disable_prepacking") == 16 and without.packed == ["k"]
""")


def test_a_value_is_made_in_the_memory_that_its_reader_prefers(play):
    play("""
aligned, shared = register("A", [ALIGNED]), register("B", [SHARED], input_device=SHARED.device)
c.run_on(b"A", model, None), c.run_on(b"B", model, None)
assert aligned.seen["a"][0] % 4096 == 0 and aligned.seen["a"][1].info == ALIGNED and shared.seen["a"][1].info == SHARED
""")
