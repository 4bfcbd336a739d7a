"""A cache that doesn't fit costs one line in the log, and the model still gives the right results."""

import os
import random
import shutil

import numpy as np
import onnx
import pytest
from fuzzing.caches import CacheFuzzer

from pyort.kernels.binding import ISA_VARIABLE, supported_instruction_sets
from pyort.memory.values import Tensor
from pyort.ops import external
from pyort.ops.standard import randomness
from pyort.plan.ir.instructions import Call
from pyort.runtime.cache import file as cache_file
from pyort.runtime.cache import reading, records, writing
from pyort.runtime.cache.file import HEADER, CacheFile, Unusable, checksum, checksum_of_file
from pyort.runtime.compiling import write_cache_beside
from pyort.runtime.options import DISABLE_ALL, ENABLE_EXTENDED
from support.caches import (
    LAYER_FEEDS,
    Opened,
    assert_same_bits,
    compiled,
    layer,
    model_of,
    normal,
    options_with,
    resealed,
)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return compiled(layer(), tmp_path_factory.mktemp("compiled") / "model.onnx").parent


@pytest.fixture
def path(original, tmp_path):
    """A copy of a compiled model."""
    return shutil.copytree(original, tmp_path / "copy") / "model.onnx"


@pytest.fixture
def cache(path):
    return path.with_name("model.onnx.pyort")


def assert_ignored(path, reason, config=None, feeds=LAYER_FEEDS, **fields):
    session = Opened(path, config, **fields)
    assert_same_bits(session, path, feeds, config, **fields)
    (line,) = session.warnings
    assert reason in line
    assert not session.is_cached


def test_a_copy_is_used_whatever_does_not_change_plans(path):
    config = {"session.intra_op.allow_spinning": "0", "optimization.anything": "1", "my.own": "entry"}
    session = Opened(path, config, graph_optimization_level=ENABLE_EXTENDED, enable_cpu_mem_arena=False)
    assert_same_bits(session, path, LAYER_FEEDS)
    assert (session.is_cached, session.warnings) == (True, [])


@pytest.mark.parametrize("kept", [0, 7, HEADER.size, 2000, -1])
def test_cut_short(path, cache, kept):
    cache.write_bytes(cache.read_bytes()[:kept])
    assert_ignored(path, "cut short")


@pytest.mark.parametrize(
    ("place", "reason"),
    [
        (0, "no cache of pyort's"),
        (8, "has format 0"),
        (16, "another release"),
        (500, "weights are damaged"),
        (-1, "damaged"),
    ],
)
def test_damaged(path, cache, place, reason):
    content = bytearray(cache.read_bytes())
    content[place] ^= 1
    cache.write_bytes(content)
    assert_ignored(path, reason)


def test_no_byte_can_change_unnoticed(cache):
    content = bytearray(cache.read_bytes())
    for place in [*range(HEADER.size), *range(HEADER.size, len(content), 7)]:
        content[place] ^= 0x10
        with pytest.raises(Unusable):
            CacheFile(content).check_arrays(1)
        content[place] ^= 0x10
    CacheFile(content).check_arrays(1)
    with pytest.raises(Unusable):
        CacheFile(content + b"\0")


@pytest.mark.parametrize("size", [0, 1000, 1024, 9000])
def test_checksums_dont_depend_on_who_takes_them(tmp_path, monkeypatch, size):
    monkeypatch.setattr(cache_file, "_PART", 1024)
    monkeypatch.setattr(cache_file, "_BLOCK", 100)
    content = np.random.default_rng(0).bytes(size)
    with open(tmp_path / "file", "w+b", buffering=0) as file:
        file.write(content)
        by_threads = {checksum_of_file(file.fileno(), size, threads) for threads in (1, 4)}
    assert by_threads == {checksum(memoryview(content), 4)} != {checksum(memoryview(content + b"x"))}
    with open(tmp_path / "cache", "wb") as file:
        cache_file.write_cache_file(file, [content[:700], content[700:]], b"", b"")
    CacheFile((tmp_path / "cache").read_bytes()).check_arrays(4)


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_not_a_file(path, cache, make):
    cache.unlink()
    make(cache)
    assert_ignored(path, "not a regular file")


def test_a_strangers_cache(path, monkeypatch):
    fstat = os.fstat
    with monkeypatch.context() as patch:
        patch.setattr(os, "fstat", lambda x: os.stat_result([*fstat(x)[:4], 54321, *fstat(x)[5:]]))
        with pytest.raises(Unusable, match="belongs neither"):
            reading._opened(f"{path}.pyort", writing.Source(str(path), options_with()))


def test_other_weights_with_the_old_size_and_time(tmp_path):
    compiled(layer(), path := tmp_path / "model.onnx")
    before = path.stat()
    onnx.save(layer(seed=1), path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (path.stat().st_size, path.stat().st_ino) == (before.st_size, before.st_ino)
    assert_ignored(path, "another model, or other weights")


def test_other_external_data(tmp_path):
    path, data = tmp_path / "model.onnx", tmp_path / "weights"
    onnx.save(layer(), path, save_as_external_data=True, location=data.name)
    write_cache_beside(str(path), options_with())
    assert Opened(path).is_cached
    data.write_bytes(normal(data.stat().st_size // 4, seed=3).tobytes())
    assert_ignored(path, "other weights in 'weights'")


@pytest.mark.parametrize(
    ("config", "fields", "reason"),
    [
        ({"pyort.winograd": "0"}, {}, "other options: pyort.winograd"),
        ({"session.disable_prepacking": "1"}, {}, "other options: session.disable_prepacking"),
        ({}, {"graph_optimization_level": DISABLE_ALL}, "other options: graph_optimization_level"),
        ({}, {"use_deterministic_compute": True}, "other options: use_deterministic_compute"),
        ({}, {"dimensions_by_name": {"N": 3}}, "other options: free dimensions"),
        ({}, {"initializers": {"b": Tensor.from_array(normal(40, seed=5))}}, "given weights in memory"),
    ],
)
def test_other_options(path, config, fields, reason):
    assert_ignored(path, reason, config, **fields)


@pytest.mark.skipif(len(supported_instruction_sets()) < 2, reason="this processor has one instruction set")
def test_another_processor(path, monkeypatch):
    monkeypatch.setenv(ISA_VARIABLE, supported_instruction_sets()[-1])
    assert_ignored(path, "another processor")


def test_an_operator_that_this_process_has_replaced(path, monkeypatch):
    monkeypatch.setitem(external.python_functions, ("", "Tanh"), external.PythonFunction(np.abs, None))
    assert_ignored(path, "Tanh may be a custom operator")


def test_a_seed_of_the_process(tmp_path, monkeypatch):
    compiled(model_of("(float[N] x) => (float[N] y) { y = RandomNormalLike(x) }"), path := tmp_path / "model.onnx")
    monkeypatch.setattr(randomness, "_default_seeds", iter([4, 4]))
    assert_ignored(path, "has set a seed", feeds={"x": normal(5)})


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda words, at: setattr(words[at], "offset", 1 << 20), "reaches the bytes"),
        (lambda words, at: words.update({at: 0x1000}), "a number as the pointer"),
        (lambda words, at: words.update({-1: words[at]}), "an argument that gemm lacks"),
    ],
)
def test_a_plan_is_verified_before_it_runs(path, spoil, reason):
    writer = writing.CacheWriter(str(path), writing.Source(str(path), options_with()), options_with())
    writer.add_plans([1])
    for stocked in next(iter(writer.parts.program.stock.plans[1].values())):
        call = next(step for step in stocked.plan.body if type(step) is Call)
        spoil(call.words, next(at for at, word in call.words.items() if word is call.operands()[0]))
    writer.write(f"{path}.pyort")
    session = Opened(path)
    assert_same_bits(session, path, LAYER_FEEDS)
    (line,) = session.warnings
    assert reason in line


def test_a_few_of_the_fuzzers_inputs():
    fuzzer, chooser = CacheFuzzer(), random.Random(0)
    for _ in range(100):
        fuzzer(chooser.choice)


def test_a_table_that_is_malformed_despite_its_checksum(path, cache):
    cache.write_bytes(resealed(cache.read_bytes(), records=np.int64([1, 3, 5, records.TUPLE, 0])))
    assert_ignored(path, "malformed")


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("os", "system"),
        ("pyort.cli.execution.supervision", "run_child"),
        ("pyort.graph.files", "os"),
        ("pyort.graph.files", "os.system"),
    ],
)
def test_a_table_names_only_what_the_engine_defines(module, name):
    with pytest.raises((ValueError, AttributeError)):
        records.named(module, name)
