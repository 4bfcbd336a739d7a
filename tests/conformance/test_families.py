"""Every conformance case on pyort, and the ABI's on ONNX Runtime too."""

import functools

import pytest

from pyort.abi.library import library_path
from pyort.base import exec_report
from pyort.cli.config import include_path
from pyort.conformance.suite import PASSED, Suite, declared_cases
from support.native import STRICT, implemented_slots, onnxruntime_library

CASES = declared_cases()


def over(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: f"{case.family}-{case.kind}-{case.name}")


@pytest.fixture(scope="module")
def called_slots(tmp_path_factory):
    """The file in which each process notes the slots that it calls."""
    path = tmp_path_factory.mktemp("slots") / "called"
    path.touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(exec_report.VARIABLE, str(path))
        yield path


@pytest.fixture(scope="module")
def result_of(request, tmp_path_factory, called_slots):
    """Runs a family's selected cases together, when the first of them is asked for."""
    suite = Suite(tmp_path_factory.mktemp("conformance"), include_path(), STRICT)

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
    result = result_of(test_on_peer, case, onnxruntime_library())
    assert result.status == PASSED, str(result)


def test_every_implemented_slot_was_called(request, called_slots):
    if sum(item.function is test_on_pyort for item in request.session.items) < len(CASES):
        pytest.skip("some cases were not selected")
    implemented = implemented_slots()
    assert len(implemented) > 480
    assert implemented - exec_report.read(called_slots) == set()
