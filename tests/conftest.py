import os

import pytest
from hypothesis import HealthCheck, settings

from pyort.base.faults import STRICT_VARIABLE
from pyort.ops.registry import Operator
from support.rule_check import check_rules

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ[STRICT_VARIABLE] = "1"  # a fallback after a fault of ours would hide it; subprocesses inherit this

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def rules_are_checked(monkeypatch):
    run = Operator.run

    def checked_run(operator, inputs, attributes):
        outputs = run(operator, inputs, attributes)
        check_rules(operator, inputs, attributes, outputs)
        return outputs

    monkeypatch.setattr(Operator, "run", checked_run)
