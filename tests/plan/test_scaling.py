"""The work up to the first result grows in proportion to the graph. It is counted in lines run, and not timed."""

import sys

import numpy as np
import pytest

from support.models import open_session, run_all
from support.text_models import parsed


@pytest.fixture(autouse=True)
def rules_are_checked():
    """Not here, where the check would be counted too."""


def chain(op_types, element):
    def model_of(count):
        nodes = " ".join(f"h{at + 1} = {op_types[at % len(op_types)]}(h{at})" for at in range(count))
        feeds = {"h0": np.ones((2, 2), {"float": np.float32, "float16": np.float16}[element])}
        return f"g ({element}[N, 2] h0) => (h{count}) {{ {nodes} }}", feeds

    return model_of


def wide_concat(count):
    feeds = {f"x{at}": np.ones((4, 1), np.float32) for at in range(count)}
    inputs = ", ".join(f"float[N, 1] {name}" for name in feeds)
    return f"g ({inputs}) => (y) {{ y = Concat<axis = 1>({', '.join(feeds)}) }}", feeds


def lines_to_first_result(text, feeds):
    model, lines = parsed(text), 0

    def count(*_):
        nonlocal lines
        lines += 1
        return count

    sys.settrace(count)
    try:
        run_all(open_session(model), feeds)
    finally:
        sys.settrace(None)
    return lines


@pytest.mark.parametrize(
    "model_of",
    [chain(["Sin", "Tanh"], "float16"), chain(["Softmax", "Atan"], "float"), chain(["Softmax"], "float"), wide_concat],
    ids=["fused", "with numpy between", "one segment", "wide"],
)
def test_ten_times_the_nodes(model_of):
    lines_to_first_result(*model_of(2))  # This imports what is needed.
    small, large = (lines_to_first_result(*model_of(count)) for count in (50, 500))
    assert large < 11 * small
