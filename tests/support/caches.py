"""Compiles small models, opens them with their logs, and damages their caches."""

import io
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from pyort.base.logging import INFO, WARNING
from pyort.kernels.threads import ThreadPool, ThreadPoolSettings
from pyort.memory.allocators import default_allocator
from pyort.plan.ir.verifier import verify
from pyort.plan.target import Target
from pyort.runtime.cache.file import CacheFile, write_cache_file
from pyort.runtime.cache.reading import ambient_objects
from pyort.runtime.cache.records import Records
from pyort.runtime.compiling import write_cache_beside
from pyort.runtime.options import CACHE_KEY, CACHE_SUFFIX, SessionOptions
from pyort.runtime.session import Session
from support.models import run_all

_HEADER = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3, "com.microsoft": 1, "custom": 1]> graph '


def model_of(text, **weights):
    model = onnx.parser.parse_model(_HEADER + text)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items())
    return model


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def layer(seed=0):
    text = "(float[N,24] x) => (float[N,40] y) { p = MatMul(x, w) s = Add(p, b) y = Tanh(s) }"
    return model_of(text, w=normal(24, 40, seed=seed), b=normal(40))


LAYER_FEEDS = {"x": normal(3, 24)}
_BYTES = np.random.default_rng(0).integers(0, 256, (16, 2, 16), np.uint8)
# Between them, these models have every kind of record. Each comes with its feeds.
CASES = {
    "product": (layer(), LAYER_FEEDS),
    "convolutions": (
        model_of(
            """(float[N,16,H,W] x) => (float[N,16,?,?] y) {
                c = Conv<pads = [1, 1, 1, 1]>(x, w) y = ConvTranspose<strides = [2, 2]>(c, w) }""",
            w=normal(16, 16, 3, 3),
        ),
        {"x": normal(2, 16, 9, 14)},
    ),
    "weights that a lowering derives": (
        model_of(
            """(float[N,64] x) => (float[N,16] y) {
                y = com.microsoft.MatMulNBits<K = 64, N = 16, block_size = 32>(x, b, s, z) }""",
            b=_BYTES,
            s=normal(32),
            z=_BYTES[:, 0, 0],
        ),
        {"x": normal(5, 64)},
    ),
    "half precision": (
        model_of("(float16[N,8] x) => (float16[N,4] y) { y = MatMul(x, w) }", w=normal(8, 4).astype("e")),
        {"x": normal(3, 8).astype("e")},
    ),
    "a loop": (
        model_of(
            """(float[N,8] x) => (float[N,8] y, float[?,N,8] all) <int64 n = {3}> {
                y, all = Loop(n, , x) <body = step
                  (int64 i, bool c, float[N,8] s) => (bool d, float[N,8] t, float[N,8] u) {
                    d = Identity(c) t = MatMul(s, w) u = Neg(t) }> }""",
            w=normal(8, 8),
        ),
        {"x": normal(3, 8)},
    ),
    "texts, maps and prepared attributes": (
        model_of(
            """(string[N] x) => (bool[N] m, string[N] n, seq(map(int64, float)) z) {
                m = RegexFullMatch<pattern = "a+b">(x)
                n = StringNormalizer<case_change_action = "UPPER">(x)
                f = ai.onnx.ml.LabelEncoder<keys_strings = ["aab", "c"], values_floats = [1.0, 2.0]>(x)
                column = Unsqueeze(f, axis)
                scores = ai.onnx.ml.LinearRegressor<coefficients = [2.0, 3.0], targets = 2>(column)
                z = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 7]>(scores) }""",
            axis=np.int64([1]),
        ),
        {"x": np.array(["aab", "c", "é"], object)},
    ),
    "a tokenizer whose node is replaced": (
        model_of(
            """(string[N] x) => (int64[N,?] y) {
                t = com.microsoft.Tokenizer<mark = 0, mincharnum = 1, pad_value = "#", tokenexp = "[a-z]+">(x)
                y = ai.onnx.ml.LabelEncoder<keys_strings = ["to", "be"], values_int64s = [1, 2]>(t) }"""
        ),
        {"x": np.array(["to be or not", "be"], object)},
    ),
    "seeded random numbers": (
        model_of("(float[N] x) => (float[N] y) { y = RandomNormalLike<seed = 5.0>(x) }"),
        {"x": normal(6)},
    ),
    "constant outputs": (
        model_of("(float[N] x) => (float[N] y, float[3] c) { y = Abs(x) c = Neg(w) }", w=normal(3)),
        {"x": normal(6)},
    ),
}


def options_with(config=None, **fields):
    options = SessionOptions()
    vars(options).update({"intra_op_num_threads": 1} | fields)
    options.config |= config or {}
    return options


def compiled(model, path, feeds=(), **settings):
    """Saves the model with a cache, and gives the cache's path."""
    onnx.save(model, path)
    write_cache_beside(str(path), options_with(**settings), feeds)
    return Path(f"{path}{CACHE_SUFFIX}")


class Opened(Session):
    """A session that keeps its log."""

    def __init__(self, source, config=None, **fields):
        lines = self._lines = []
        options = options_with(config, log_severity_level=INFO, log_sink=lambda *x: lines.append(x), **fields)
        super().__init__(source if isinstance(source, bytes) else str(source), options)

    @property
    def warnings(self):
        return [line[-1] for line in self._lines if line[0] >= WARNING]

    @property
    def is_cached(self):
        return any("mapped the cache" in line[-1] for line in self._lines)

    @property
    def has_planned(self):
        return self.program._made_planner is not None


def assert_same_bits(session, source, feeds, config=None, **fields):
    """The session gives just what one without any cache gives."""
    plain = Opened(source, (config or {}) | {CACHE_KEY: "0"}, **fields)
    assert not plain.is_cached
    np.testing.assert_equal(run_all(session, feeds), run_all(plain, feeds))


def resealed(content, records=None, texts=None):
    """A cache with another table and the checksums to match, which gets past the checks for damage."""
    old, file = CacheFile(content), io.BytesIO()
    write_cache_file(file, [old.arrays], bytes(old.records if records is None else records), bytes(texts or old.texts))
    return file.getvalue()


def read_everything(content):
    """Reads all the records that a session may ever need, and verifies every plan."""
    records = Records(CacheFile(content))
    target = Target(default_allocator, ThreadPool(ThreadPoolSettings(1)), fuse=True, native=True)
    records.supply(ambient_objects(target))
    for number in range(records.count):
        records[number]
    plans = [x.plan for sites in records.root("stock").plans.values() for stocked in sites.values() for x in stocked]
    for plan in plans:
        verify(plan)
    return records, plans
