"""Holds small random graphs with structured data to the rules of numerics, on every instruction set.

`tools/fuzz numerics 0 SEED` explains a seed that fails here, and `tools/fuzz numerics SECONDS` tries fresh ones.
"""

import re
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import pyort.kernels
from pyort.kernels.binding import ISA_VARIABLE, Kernels, supported_instruction_sets
from support.models import run_node
from support.numerics.checks import difference_from_estimate, verdict_on
from support.numerics.elementwise import FUNCTIONS, operator_of
from support.numerics.estimates import matmul
from support.numerics.producers import PRODUCERS, SEEDS_IN_A_CYCLE
from support.ulps import ULPS, allowed_ulps, ulps_from

SEEDS = range(SEEDS_IN_A_CYCLE)
cached_verdict_on = cache(verdict_on)


@pytest.mark.parametrize("producer", PRODUCERS, ids=lambda producer: producer.__name__)
def test_graphs_keep_the_rules(producer):
    seeds = SEEDS[PRODUCERS.index(producer) :: len(PRODUCERS)]
    by_kind = {finding.kind: finding for seed in seeds for finding in reversed(cached_verdict_on(seed).findings)}
    if by_kind:
        pytest.fail("\n".join(map(str, by_kind.values())), pytrace=False)


def test_the_seeds_call_every_kernel_on_every_instruction_set():
    headers = "".join(path.read_text() for path in Path(pyort.kernels.__file__).parent.glob("arguments/*.h"))
    declared = re.findall(r"^struct (\w+)_arguments \{", headers, re.MULTILINE)
    called = set().union(*(cached_verdict_on(seed).kernels for seed in SEEDS))
    direct = [name for name in supported_instruction_sets() if not Kernels(name).micro_kernels["int8"].has_schedules]
    assert called == set(product(supported_instruction_sets(), declared)) - set(product(direct, ["integer_winograd"]))


@pytest.mark.parametrize("function", ULPS)
def test_functions_are_within_their_ulps_over_the_whole_range(function, monkeypatch):
    every_size = np.arange(0, 1 << 32, 214_747).astype(np.uint32).view(np.float32)
    x = np.float32([0, -0.0, np.inf, -np.inf])
    x = np.concatenate([x, every_size, *(np.linspace(-end, end, 10_001, dtype=np.float32) for end in (2, 15, 110))])
    operands = [x, np.resize(np.float32([3, 0.5, -1, 1.5, 2, -0.3, 20]), x.shape)] if function == "Pow" else [x]
    op_type, attributes = operator_of(function)
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[function](*(operand.astype(np.float64) for operand in operands))
        for name in supported_instruction_sets():
            monkeypatch.setenv(ISA_VARIABLE, name)
            y = run_node(op_type, *operands, opset=29, **attributes)
            excess = ulps_from(y, exact) - allowed_ulps(function, x)
            worst = excess.argmax()
            assert excess[worst] <= 0, f"on {name}, {x[worst]} gives {y[worst]}, and not {exact[worst]}"


@pytest.mark.parametrize(
    ("row", "right", "wrong"),
    [
        ([0, 0, 0], 0, 1e-45),
        ([3, 1e9, 4], 7, 7.0000005),
        ([0.1, 1e9, 0], 0.1, 0.10000001),
        ([0.25, 1e9, 0.75], 1.00001, 1.00002),
        ([1, np.inf, 1], np.nan, 2),
        ([np.inf, 1, 1], np.inf, np.nan),
        ([1, 1, 1], 2, np.nan),
    ],
)
def test_the_oracle_judges_a_sum_by_its_own_terms(row, right, wrong):
    with np.errstate(all="ignore"):
        expected = matmul(np.float32([row]), np.float32([1, 0, 1]))
        assert not difference_from_estimate(np.float32([right]), expected)
        assert difference_from_estimate(np.float32([wrong]), expected)
