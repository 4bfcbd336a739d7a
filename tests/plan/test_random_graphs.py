"""The optimized native plan gives what the numpy definitions give, on any graph and as its shapes change."""

from contextlib import nullcontext

import numpy as np
import pytest

from pyort.base.errors import OrtError
from pyort.kernels.binding import ISA_VARIABLE, supported_instruction_sets
from support.engine import fenced_memory
from support.models import assert_same, open_reference, open_session, run_all
from support.random_graphs import RandomGraph

SIZES = [(2, 5), (3, 3), (1, 20), (0, 4), (2, 1), (2, 0), (3, 7)]


@pytest.mark.parametrize("seed", range(200))
def test_a_random_graph(seed, monkeypatch):
    graph = RandomGraph(seed, size=4 + seed % 25)
    monkeypatch.setenv(ISA_VARIABLE, graph.pick(supported_instruction_sets()))
    model = graph.model()
    reference = open_reference(model)
    # Fences catch a stray access, and the ordinary workspace catches two tensors in one place.
    with fenced_memory() if seed % 2 else nullcontext():
        session = open_session(model, threads=1 + seed % 3)
        for batch, length in graph.random.permutation(SIZES).tolist():
            feeds = graph.feeds(batch=batch, length=length)
            try:
                expected = run_all(reference, feeds)
            except OrtError:  # a convolution of an empty image
                with pytest.raises(OrtError, match="Conv"):
                    run_all(session, feeds)
                continue
            scale = max(np.abs(y).max(initial=1) for y in expected)
            assert_same(run_all(session, feeds), expected, rtol=1e-4, atol=1e-4 * scale)
