import os
from collections import defaultdict

import pytest
from hypothesis import HealthCheck, settings

from pyort.base.faults import STRICT_VARIABLE
from pyort.kernels.binding import Kernels, supported_instruction_sets
from pyort.ops.registry import Operator
from support.rule_check import check_rules

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ[STRICT_VARIABLE] = "1"  # a fallback after a fault of ours would hide it; subprocesses inherit this

_QUICK_CASES = 2  # A test runs so many on the lesser instruction sets, and its others there count as slow.

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--sample", type=int, metavar="N", help="run at most N cases of a test on each instruction set")


def pytest_collection_modifyitems(config, items):
    _drop_repeated_builds(items)
    if most := config.getoption("--sample"):
        left_out = _beyond_sample(items, most)
        items[:] = [item for item in items if item not in left_out]
    else:
        for item in _beyond_sample(items, _QUICK_CASES):
            if item.callspec.params["instruction_set"] != supported_instruction_sets()[0]:
                item.add_marker("slow")


def _drop_repeated_builds(items):
    """Instruction sets of one build differ only in a few micro-kernels, so the lesser ones run only their tests."""
    best = {Kernels(name).lanes: name for name in reversed(supported_instruction_sets())}.values()
    items[:] = [
        item
        for item in items
        if "instruction_set" not in item.fixturenames
        or item.callspec.params["instruction_set"] in best
        or item.get_closest_marker("by_feature")
    ]


def _beyond_sample(items, most):
    """Spreads a few cases over each test's list for each instruction set, and gives the others."""
    groups = defaultdict(list)
    for item in items:
        if "instruction_set" in item.fixturenames:
            groups[item.function, item.callspec.params["instruction_set"]].append(item)
    kept = {group[(2 * turn + 1) * len(group) // (2 * most)] for group in groups.values() for turn in range(most)}
    return {item for group in groups.values() for item in group} - kept


@pytest.fixture
def portable_kernels_only(monkeypatch):
    """Shortens a build from source. The wheel has all the kernels."""
    monkeypatch.setenv("SKBUILD_CMAKE_DEFINE", "PYORT_X86_BUILDS=", prepend=";")


@pytest.fixture(autouse=True)
def logs_do_not_depend_on_the_clock(monkeypatch):
    monkeypatch.setattr("pyort.plan.numpy_share._LEAST_SECONDS", float("inf"))


@pytest.fixture(autouse=True)
def rules_are_checked(monkeypatch):
    run = Operator.run

    def checked_run(operator, inputs, attributes):
        outputs = run(operator, inputs, attributes)
        check_rules(operator, inputs, attributes, outputs)
        return outputs

    monkeypatch.setattr(Operator, "run", checked_run)
