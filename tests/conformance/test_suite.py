"""The suite itself: it can fail, and it means the same with ONNX Runtime's own header."""

import re
import shutil
import signal

import pytest

from pyort.abi.library import library_path
from pyort.cli.config import include_path
from pyort.conformance.suite import FAMILIES, FOLDER, PASSED, SKIPPED, Suite, declared_cases
from support.native import STRICT, onnxruntime_library, run_command

NEWER_THAN_24 = ("experimental", "model_packages")
OUTCOMES = """
#include "conformance.h"
static int runs;
ABI(passes) { CHECK(++runs == 1); }
ABI(is_false) { CHECK(1 + 1 == 3); }
ABI(has_an_error) { OK(api->CreateStatus(ORT_FAIL, "why")); }
ABI(has_no_error) { FAILS(ANY_ERROR, NULL); }
ABI(has_another_code) { FAILS(ORT_FAIL, api->CreateStatus(ORT_EP_FAIL, "why")); }
ABI(has_another_message) { FAILS_SAYING(ORT_FAIL, "because", api->CreateStatus(ORT_FAIL, "why")); }
ABI(has_other_elements) { HOLDS(float, FLOATS(SHAPE(2), 1, 2), 1, 3); }
ABI(has_another_shape) { HAS_SHAPE(FLOATS(SHAPE(2, 1), 1, 2), SHAPE(1, 2)); }
ABI(has_another_text) { SAME_TEXT("a", "b"); }
ABI(crashes) { abort(); }
ABI(is_too_new) { needs_version(1000); }
PYORT(passes_too) { CHECK(++runs == 1); }
"""


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    return Suite(tmp_path_factory.mktemp("suite"), include_path(), STRICT)


def test_each_outcome_is_reported_and_no_case_affects_another(suite, tmp_path, monkeypatch):
    monkeypatch.setitem(FAMILIES, "outcomes", tmp_path / "outcomes.c")
    FAMILIES["outcomes"].write_text(OUTCOMES)
    assert suite.cases("outcomes") == [case for case in declared_cases() if case.family == "outcomes"]
    results = suite.run("outcomes", library_path(), [case.name for case in suite.cases("outcomes")])
    others = {"passes": PASSED, "passes_too": PASSED, "crashes": -signal.SIGABRT, "is_too_new": SKIPPED}
    assert {name: result.status for name, result in results.items()} == dict.fromkeys(results, 1) | others
    assert len(results) == 12
    assert results["is_false"].log == "outcomes.c:5: not true: 1 + 1 == 3\n"


@pytest.mark.parametrize("library", [library_path(), onnxruntime_library()], ids=["pyort", "onnxruntime"])
def test_a_case_runs_alone(suite, library):
    name = "a_model_loads_from_a_file"
    assert suite.run("session", library, [name]) == {name: (PASSED, "")}


def test_the_family_in_the_docs(suite, tmp_path, monkeypatch):
    page = (FOLDER.parents[1] / "docs" / "conformance.md").read_text()
    monkeypatch.setitem(FAMILIES, "example", tmp_path / "example.c")
    FAMILIES["example"].write_text(re.search(r"```c\n(.*?)```", page, re.DOTALL)[1])
    results = suite.run("example", library_path(), [case.name for case in suite.cases("example")])
    assert list(results.values()) == [(PASSED, "")] * 2


def test_a_file_that_is_no_runtime_is_named(suite):
    (result,) = suite.run("session", "libm.so.6", ["a_model_loads_from_a_file"]).values()
    assert result.status == 1
    assert "OrtGetApiBase" in result.log


@pytest.fixture(scope="module")
def official_suite(tmp_path_factory):
    """Built with ONNX Runtime 1.24's headers, from conda-forge."""
    if not shutil.which("micromamba"):
        pytest.fail("this test gets ONNX Runtime's headers with micromamba, which is not on the PATH")
    prefix = tmp_path_factory.mktemp("conda") / "onnxruntime"
    package = "onnxruntime-cpp=1.24.2=*_cpu"
    run_command("micromamba", "create", "--yes", "--no-deps", "--prefix", prefix, "--channel", "conda-forge", package)
    header = next(prefix.glob("include/**/onnxruntime_c_api.h"))
    assert "#define ORT_API_VERSION 24" in header.read_text()
    return Suite(tmp_path_factory.mktemp("official"), header.parent, STRICT)


@pytest.mark.real
@pytest.mark.parametrize("family", [family for family in FAMILIES if family not in NEWER_THAN_24])
def test_programs_built_with_the_official_header_run_on_pyort(official_suite, family):
    names = [case.name for case in official_suite.cases(family)]
    results = official_suite.run(family, library_path(), names)
    assert list(results) == names != []
    assert {name: str(result) for name, result in results.items() if result.status != PASSED} == {}
