"""Every case in families/ on pyort, and the ABI's on ONNX Runtime too. harness/conformance.h says how to write one.

PYORT_CONFORMANCE_LIBRARY names another library to stand in ONNX Runtime's place.
"""

import functools
import os

import pytest

from pyort.abi.library import library_path
from pyort.cli.config import include_path
from support.conformance import PASSED, SKIPPED, Suite, declared_cases, onnxruntime_library

CASES = declared_cases()


def over(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: f"{case.family}-{case.kind}-{case.name}")


@pytest.fixture(scope="module")
def result_of(request, tmp_path_factory):
    """Runs a family's selected cases together, when the first of them is asked for."""
    suite = Suite(tmp_path_factory.mktemp("conformance"), include_path())

    @functools.cache
    def results(test, family, library):
        cases = [item.callspec.params["case"] for item in request.session.items if item.function is test]
        return suite.run(family, library, [case.name for case in cases if case.family == family])

    return lambda test, case, library: results(test, case.family, library)[case.name]


@over(CASES)
def test_on_pyort(result_of, case):
    result = result_of(test_on_pyort, case, library_path())
    assert result.status == PASSED, str(result)


@over([case for case in CASES if case.kind == "abi"])
def test_on_peer(result_of, case):
    other = os.environ.get("PYORT_CONFORMANCE_LIBRARY")
    result = result_of(test_on_peer, case, os.path.abspath(other) if other else onnxruntime_library())
    if other and result.status == SKIPPED:
        pytest.skip("the library's API version is too old")
    assert result.status == PASSED, str(result)
