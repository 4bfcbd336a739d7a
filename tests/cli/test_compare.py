"""`pyort compare`, and the measure of error that it shares with `--shadow`."""

import json
import math
import re
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

from pyort.abi.library import library_path
from pyort.base.errors import Fail
from pyort.cli.peers.differences import Difference, Sensitivity, difference, sensitivity
from pyort.cli.peers.jobs import Job
from pyort.cli.peers.processes import Worker, find_peer
from support.models import make_model, tensor_info
from support.native import onnxruntime_library

QUICK = ("--seconds", "0.01")


def test_a_model_that_agrees_but_is_not_fast_enough(pyort):
    status, out, _ = pyort("compare", "affine.onnx", "--json", "--min-speedup", "1000", *QUICK)
    report = json.loads(out)
    assert (status, report["verdict"], report["first_divergence"]) == (4, "agree", None)
    assert (report["peer"]["kind"], report["peer"]["version"]) == ("package", "1.32.0")
    assert report["outputs"]["y"]["error"] < 1e-6
    assert report["speedup"] == report["peer"]["median_seconds"] / report["pyort"]["median_seconds"]
    for side in (report["pyort"], report["peer"]):
        assert side["first_result_seconds"] > side["median_seconds"] > 0
        assert 10e6 < side["peak_memory_bytes"] < 500e6


def test_a_fault_is_traced_to_its_node(pyort):
    """Only pyort obeys the entry that rounds a product's factors."""
    nodes = [
        helper.make_node("Neg", ["x"], ["a"]),
        helper.make_node("MatMul", ["a", "w"], ["b"], name="product"),
        helper.make_node("Abs", ["b"], ["y"]),
        helper.make_node("Relu", ["a"], ["z"]),
    ]
    x, y, z = (tensor_info(name, np.float32, [8, 64]) for name in "xyz")
    weights = {"w": np.random.default_rng(0).standard_normal((64, 64), np.float32)}
    onnx.save(make_model(nodes, [x], [y, z], weights), "m.onnx", save_as_external_data=True)
    status, out, _ = pyort("compare", "m.onnx", "--config", "pyort.bfloat16=always", *QUICK)
    assert status == 3
    assert re.search(r"y +float\[8, 64] +\S+e-03 +(0|\S+e-0[78]) +\S+e-0[78] +differ\n +z .* agree\n", out)
    assert "MatMul node 'product', in its output 'b'" in out
    assert "The outputs DIFFER from those of ONNX Runtime 1.32.0" in out


@pytest.mark.slow
def test_a_sensitive_model_is_no_fault(pyort, model):
    path = model(
        "g(float[999] x) => (float[999] y) { a = Tanh(x) k = Constant<value_float=1e6>() b = Mul(a, k) y = Sin(b) }"
    )
    status, out, _ = pyort("compare", path, "--json", *QUICK)
    report = json.loads(out)
    assert (status, report["verdict"], report["first_divergence"]["op_type"]) == (0, "sensitive", "Sin")
    assert min(report["outputs"]["y"][key] for key in ("error", "peer_nudged")) > 1e-3


@pytest.mark.parametrize("library", [onnxruntime_library, pytest.param(library_path, marks=pytest.mark.slow)])
def test_any_library_is_a_peer_for_every_kind_of_value(pyort, model, library):
    path = model("""g(string[2] text, map(string, float) m, seq(float[2]) s, float[0, 2] none)
        => (string[2] same, seq(map(int64, float)) maps, seq(float[2]) again, float[0, 2] empty) {
            same = Identity(text)
            row = ai.onnx.ml.DictVectorizer<string_vocabulary=["text", "b"]>(m)
            maps = ai.onnx.ml.ZipMap<classlabels_int64s=[3, 5]>(row)
            again = Identity(s)
            empty = Neg(none)
        }""")
    status, out, err = pyort("compare", path, "--against", str(library()), "--value", 'text=["", "日本"]', *QUICK)
    assert (status, len(re.findall(r" 0 +agree\n", out))) == (0, 4), err


def test_types_that_the_peers_package_cannot_pass(model):
    path = model("g(bfloat16[4] x) => (float8e4m3fn[4] y) { y = Cast<to=17>(x) }")
    x = np.arange(4).astype(ml_dtypes.bfloat16)
    with Worker(find_peer(None)) as peer:
        peer.load(Job(path, 1, 1, {}))
        y = peer.run({"x": x}, ["y"])[0]["y"]
    assert (y.dtype, y.tolist()) == (ml_dtypes.float8_e4m3fn, [0, 1, 2, 3])


def test_random_numbers_are_no_fault_without_an_input_to_nudge():
    class Peer:
        def load(self, job):
            raise Fail("it loads only once it is optimized")

        def run(self, feeds, names):
            return {"random": np.float32([2]), "fixed": np.float32([1])}, 0

    own = sensitivity(Peer(), Job("", 1, 1, {}), {}, dict.fromkeys(("random", "fixed"), np.float32([1])))
    assert own.nudged == {"random": Difference(0.5, False)}


def test_without_a_peer_the_definitions_stand_in(pyort, monkeypatch):
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if not Path(entry, "onnxruntime").exists()])
    status, out, err = pyort("compare", "affine.onnx", *QUICK)
    assert (status, "ONNX Runtime is not installed" in err) == (0, True)
    assert "The outputs agree with those of numpy definitions" in out


def test_mistakes(pyort):
    pyort("compare", "absent.onnx").assert_refused("doesn't exist")
    pyort("compare", "affine.onnx", "--against", "absent.so").assert_refused("'absent.so' is not a file")
    pyort("compare", "affine.onnx", "--tolerance", "nan").assert_refused("a number above 0", 2)


@pytest.mark.slow
def test_a_peer_that_fails(pyort, model):
    pyort("compare", "affine.onnx", "--against", "affine.onnx").assert_refused("is not a library with ONNX Runtime's")
    path = model("g(complex64[1] x) => (complex64[1] y) { y = Transpose(x) }")
    outcome = pyort("compare", path)
    outcome.assert_refused("ONNX Runtime can't load the model")
    assert "invented" not in outcome.err
    pyort("compare", str(Path("affine.onnx").rename("\udcff.onnx"))).assert_refused("valid UTF-8")


@pytest.mark.parametrize(
    ("ours", "theirs", "error", "agrees"),
    [
        (np.float32([1, 0]), np.float32([1, 1e-6]), 1e-6, True),
        (np.float32([1, -3e38]), np.float32([2, -3e38]), 0.5, False),
        (np.float64([1e308]), np.float64([-1e308]), 2, False),
        (np.float32([np.nan, np.inf, 0]), np.float32([np.nan, np.inf, 0]), 0, True),
        (np.float32([np.nan, 1]), np.float32([1, 1]), math.inf, False),
        (np.float32([np.inf]), np.float32([-np.inf]), math.inf, False),
        (np.float16([1]), np.float16([1 - 2**-10]), 2**-10, True),
        (np.array(1, np.float32), np.array(2, np.float32), 0.5, False),
        (np.int64([2**60, 1]), np.int64([2**60 + 1, 1]), 0.5, False),
        (np.array(["a", "b"], object), np.array(["a", "c"], object), 0.5, False),
        (np.zeros((1, 2)), np.zeros(2), math.inf, False),
        ([{1: 0.5, 2: 1.0}], [{2: 1.0, 1: 0.25}], 0.25, False),
        ([], [np.zeros(1)], math.inf, False),
        (None, None, 0, True),
    ],
)
def test_the_measure_of_error(ours, theirs, error, agrees):
    found = difference(ours, theirs, 1e-4)
    assert (found.error, found.is_within_tolerance) == (pytest.approx(error), agrees)


def test_the_peers_own_spread_excuses_only_errors_of_its_size():
    own = Sensitivity({"y": Difference(1e-3, False)}, {})
    verdicts = [own.verdict("y", Difference(error, False)) for error in (2e-3, 1e-2, math.inf)]
    assert verdicts == ["sensitive", "differ", "differ"]
