"""The operator benchmark's own logic. No time is checked."""

import numpy as np
import pytest

from benchmarks.__main__ import read_settings
from benchmarks.operators import catalog, report
from benchmarks.operators.cases import floats, node
from benchmarks.outputs import Mismatch
from benchmarks.racing import RaceError


def missing():
    return [name for (_, name), reason in catalog.operators_without_cases().items() if reason is None]


def test_every_operator_has_a_case_unless_onnxruntime_cannot_race_it():
    assert not missing(), "add cases to tools/benchmarks/operators/families"


def test_an_operator_without_a_case_is_noticed(monkeypatch):
    monkeypatch.delitem(catalog.FAMILIES, "elementwise")
    assert {"Relu", "HardSwish", "BiasGelu"} <= set(missing())  # ONNX Runtime runs HardSwish by its function body


def test_the_slowest_come_first_and_the_summary_counts_them(monkeypatch, capsys):
    seconds = iter([4e-6, 1e-6, 1e-3, 4e-3])
    monkeypatch.setattr(report, "_seconds", lambda *_: next(seconds))
    report.operators(read_settings(["operators", "--only", "Softsign", "--rounds", "1"]))
    lines = capsys.readouterr().out.splitlines()
    assert lines[2] == "| Softsign | float32[1,256,768] | 1 ms | 4 ms | **0.25x** |  |"
    assert lines[-1] == "| **all** | 2 | 1.00x | 50.0% | 1 |"


def test_a_case_that_fails_is_named():
    settings = read_settings(["operators"])
    settings.only, settings.operators = ["Add"], [("", node("Add", floats(2), floats(3)))]
    with pytest.raises(RaceError, match=r"Add float32\[2\] float32\[3\]: onnxruntime failed"):
        report.operators(settings)


@pytest.mark.parametrize(
    ("settings", "close", "wrong"),
    [({}, 0, 1), ({"tolerance": 0.01}, 1, 9), ({"random": True}, np.tile([1, -1], 5000), 30)],
)
def test_outputs_are_checked(settings, close, wrong):
    case, expected = node("Relu", **settings), np.full(10_000, 200)
    report.check(case, [expected + close], [expected])
    for actual in (expected + wrong, expected.astype(np.int32), expected[1:]):
        with pytest.raises(Mismatch):
            report.check(case, [actual], [expected])
