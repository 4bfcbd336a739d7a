"""Every slot with one bad argument among good ones. `support.misuse` says how."""

import site
import sys
from pathlib import Path

import pytest

from pyort.abi.library import library_path
from pyort.cli.config import include_path
from pyort.conformance.suite import FAMILIES, PASSED, Suite
from support.native import implemented_slots, run_command


def python_that_sweeps(folder, outcomes):
    run_command(sys.executable, "-m", "venv", "--without-pip", folder)
    (packages,) = folder.glob("lib/*/site-packages")
    steps = [f"site.addsitedir({path!r})" for path in [*site.getsitepackages(), str(Path(__file__).parents[1])]]
    steps += ["import support.misuse", f"support.misuse.install({str(outcomes)!r})"]
    (packages / "sweep.pth").write_text("; ".join(["import site", *steps]))
    return folder / "bin/python"


@pytest.mark.slow
def test_one_bad_argument_is_refused_and_changes_nothing(tmp_path, monkeypatch):
    outcomes = tmp_path / "outcomes"
    outcomes.mkdir()
    monkeypatch.setenv("PYORT_PYTHON", str(python_that_sweeps(tmp_path / "python", outcomes)))
    suite, faults = Suite(tmp_path, include_path()), []
    for family in FAMILIES:
        results = suite.run(family, library_path(), [case.name for case in suite.cases(family)])
        faults += [f"{family} {name}: {result}" for name, result in results.items() if result.status != PASSED]
    trials = [line for path in sorted(outcomes.iterdir()) for line in path.read_text().splitlines()]
    faults += [line for line in trials if not line.endswith((": refused", ": survived"))]
    assert not faults, "\n".join(faults)
    implemented = implemented_slots()
    assert {path.name for path in outcomes.iterdir()} == implemented
    assert len(trials) > 4 * len(implemented)
