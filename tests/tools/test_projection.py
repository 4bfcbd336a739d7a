import pytest

from benchmarks.projection import Call, Job, Trial, span_of
from support.engine import normal
from support.models import node_model


@pytest.mark.parametrize(
    ("threads", "tasks", "span"),
    [(2, [1, 1, 1, 1], 2), (4, [1] * 5, 2), (2, [5, 1, 1, 1], 5), (2, [1, 1, 3, 3], 5), (3, [2, 1, 4], 4)],
)
def test_a_thread_does_its_own_share_and_then_helps(threads, tasks, span):
    assert span_of(Job(threads, tasks)) == span


def test_a_call_pays_for_its_serial_part_and_for_sharing_each_job():
    assert Call("", 17, [Job(4, [2] * 4), Job(2, [3, 3])]).projected(job_cost=0.5) == 3 + (2 + 1) + (3 + 0.5)


@pytest.mark.parametrize(("rows", "least", "most"), [(1, 0, 0), (12, 2, 16), (2000, 64, 64)])
def test_a_recorded_job_takes_only_the_threads_that_its_work_pays_for(rows, least, most):
    model, feeds = node_model("Softmax", [normal(rows, 1024)])
    trial = Trial(model.SerializeToString(), feeds, 64, uses_threads=False)
    trial.run()
    (call,) = trial.calls()
    assert least <= max((job.threads for job in call.jobs), default=0) <= most
    assert 0 <= call.serial_seconds <= call.seconds
