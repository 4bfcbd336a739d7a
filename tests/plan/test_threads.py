import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pyort.base.errors import InvalidArgument
from pyort.kernels.binding import ISA_VARIABLE
from pyort.kernels.threads import MAX_THREADS, cpu_quota
from support.engine import normal
from support.models import node_model, open_session, run_all

MODEL, FEEDS = node_model("MatMul", [normal(150, 300), normal(300, 200)], constant=[1])


@pytest.mark.parametrize("threads", [2, 3, 16])
def test_a_product_does_not_depend_on_the_threads(threads):
    alone, shared = (run_all(open_session(MODEL, threads=count), FEEDS) for count in (1, threads))
    np.testing.assert_array_equal(shared, alone)


def test_many_callers_share_a_session_at_changing_shapes():
    model, _ = node_model("MatMul", [normal(1, 300), normal(300, 200)], constant=[1])
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    session = open_session(model, threads=2)

    def check(rows):
        x = normal(rows, 300)
        np.testing.assert_allclose(run_all(session, {"x0": x})[0], x @ normal(300, 200), atol=2e-4)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(check, list(range(1, 80)) * 3))


def test_callers_that_share_the_pool_get_the_bits_of_a_lone_one():
    session = open_session(MODEL, threads=8)
    expected = run_all(session, FEEDS)
    with ThreadPoolExecutor(5) as pool:
        assert all(pool.map(lambda _: np.array_equal(run_all(session, FEEDS), expected), range(40)))


@pytest.mark.parametrize("loads_too", [False, True])
def test_the_threads_do_not_inherit_the_core_of_a_pinned_caller(loads_too):
    allowed, before = os.sched_getaffinity(0), set(os.listdir("/proc/self/task"))
    sessions = [] if loads_too else [open_session(MODEL, threads=2)]

    def pinned():
        os.sched_setaffinity(0, {min(allowed)})
        if loads_too:
            sessions.append(open_session(MODEL, threads=2))
        run_all(sessions[0], FEEDS)
        return set(os.listdir("/proc/self/task")) - before - {str(threading.get_native_id())}

    with ThreadPoolExecutor(1) as caller:
        workers = caller.submit(pinned).result()
    assert [os.sched_getaffinity(int(worker)) for worker in workers] == [allowed]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_starts_its_own_threads():
    session = open_session(MODEL, threads=3)
    expected = run_all(session, FEEDS)
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if np.array_equal(run_all(session, FEEDS), expected) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_too_many_threads_and_an_unknown_instruction_set_are_errors(monkeypatch):
    with pytest.raises(InvalidArgument, match=str(MAX_THREADS)):
        open_session(MODEL, threads=MAX_THREADS + 1)
    monkeypatch.setenv(ISA_VARIABLE, "mmx")
    with pytest.raises(InvalidArgument, match=r"mmx.*portable"):
        open_session(MODEL)


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("3:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 1),
        ("4:cpuacct,cpu:/docker/1f\n0::/", {"cpu/cpu.cfs_quota_us": "4000", "cpu/cpu.cfs_period_us": "1000"}, 4),
        ("2:cpuset:/a\n3:cpu:/a", {"cpu/a/cpu.cfs_quota_us": "1500", "cpu/a/cpu.cfs_period_us": "1000"}, 2),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_the_cpu_quota_of_a_container(tmp_path, membership, files, cores):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(str(tmp_path / "membership"), str(tmp_path)) == cores
