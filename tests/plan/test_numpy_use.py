import os
from unittest import mock

import numpy as np
from onnx.helper import make_node
from threadpoolctl import threadpool_info, threadpool_limits

from pyort.plan import numpy_share
from support.engine import normal
from support.models import make_model, open_session, run_all

FEEDS = {"x": normal(40, 40).astype(np.float64)}
INVERSE = make_model([make_node("Inverse", ["x"], ["y"], domain="com.microsoft")], FEEDS, ["y"])


def without_kernel():
    return mock.patch("pyort.plan.planner.is_plannable", return_value=False)


def test_one_warning_names_the_operators_that_numpy_runs(capfd, monkeypatch):
    monkeypatch.setattr(numpy_share, "_LEAST_SECONDS", 0)
    session = open_session(INVERSE)
    with without_kernel():
        for _ in range(3):
            run_all(session, FEEDS)
    (line,) = capfd.readouterr().err.splitlines()
    assert "run on numpy: Inverse 100%, because it has no kernel" in line


def test_a_small_share_is_not_worth_a_warning(monkeypatch):
    monkeypatch.setattr(numpy_share, "_LEAST_SECONDS", 0)
    share, logger = numpy_share.NumpyShare(), mock.Mock()
    share.note("Det", "it has no kernel", 0.19)
    share.total_seconds = 1
    share.warn_if_large(logger)
    logger.warning.assert_not_called()
    share.note("Det", "it has no kernel", 0.02)
    share.warn_if_large(logger)
    assert logger.warning.call_args.args[0].startswith("21% ")


def test_numpy_takes_no_more_threads_than_the_session(monkeypatch):
    def blas_threads():
        return {x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas" and "numpy" in x["filepath"]}

    seen, invert = [], np.linalg.inv
    monkeypatch.setattr(np.linalg, "inv", lambda x: seen.append(blas_threads()) or invert(x))
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    with threadpool_limits(2, "blas"), without_kernel():
        run_all(open_session(INVERSE, threads=1), FEEDS)
        assert (seen, blas_threads()) == ([{1}], {2})
