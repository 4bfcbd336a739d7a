"""The verifier accepts what the planner makes, which every other test shows, and refuses a plan that is damaged."""

from itertools import chain

import pytest

from pyort.graph.dims import Symbols
from pyort.plan.ir.instructions import Allocate, Call, Release
from pyort.plan.ir.terms import Tensor
from pyort.plan.ir.verifier import MalformedPlan, verify
from support.engine import normal
from support.models import open_session, run_all
from support.text_models import parsed


@pytest.fixture
def plan():
    session = open_session(parsed("g (float[N, 8] x) => (y) { a = Softmax(x)  b = Softmax(a)  y = Softmax(b) }"))
    run_all(session, {"x": normal(3, 8)})
    (plan,) = session.program.plans()
    assert [type(instruction) for instruction in plan.body[:4]] == [Allocate, Call, Call, Call]
    verify(plan)
    return plan


def without(plan, index):
    return plan._replace(body=[x for at, x in enumerate(plan.body) if at != index])


def with_word(plan, index, at, change):
    """A softmax takes `x` as its word 0, `out` as word 1 and `rows` as word 2."""
    body, call = list(plan.body), plan.body[index]
    body[index] = call._replace(words=call.words | {at: change(call.words[at])})
    return plan._replace(body=body)


def rows_of(plan):
    return plan.entry[0].tensor.shape[0]


DAMAGES = {
    r"instruction 1 \(softmax\) reads bytes that nothing has written": lambda plan: without(plan, 1),
    "the step that takes 'y' reads bytes that nothing": lambda plan: without(plan, 3),
    "uses a buffer that has no memory": lambda plan: without(plan, 0),
    "doesn't end with a jump": lambda plan: plan._replace(body=plan.body[:-1]),
    "reaches the bytes 4 to 100 of a buffer of 96": lambda plan: with_word(
        plan, 1, 1, lambda out: out.view(out.shape, out.strides, 1)
    ),
    # These two are right for the run that the plan was made for.
    "reaches the bytes 0 to 96 of a buffer of 0, where n0 = 0": lambda plan: with_word(
        plan, 1, 1, lambda out: out.view((3, 8), out.strides)
    )._replace(guards=[guard._replace(dim=4 - rows_of(plan), relation=">=") for guard in plan.guards]),
    "nothing has written, where n0 = 6": lambda plan: with_word(plan, 1, 1, lambda out: out.view((3, 8), out.strides)),
    "writes to an input": lambda plan: with_word(plan, 1, 1, lambda _: plan.entry[0].tensor),
    "m is used before its symbols are defined": lambda plan: with_word(plan, 1, 2, lambda _: Symbols().symbol("m", 3)),
    "two buffers of region 0 are both alive": lambda plan: plan._replace(regions=[[*chain(*plan.regions)]]),
    "reads a value that has been released": lambda plan: plan._replace(body=[Release(plan.entry[0].value), *plan.body]),
    "has a tensor with a negative size": lambda plan: with_word(
        plan, 1, 0, lambda x: Tensor(x.buffer, x.dtype, (rows_of(plan) - 4, 8))
    ),
}


@pytest.mark.parametrize("message", DAMAGES)
def test_a_damaged_plan_is_refused(plan, message):
    with pytest.raises(MalformedPlan, match=message):
        verify(DAMAGES[message](plan))


def test_the_tests_verify_every_plan(monkeypatch):
    verified = []
    monkeypatch.setattr("pyort.plan.ir.verifier.verify", verified.append)
    session = open_session(parsed("g (float[2, 2] x) => (y) { a = Exp(x)  y = Cast<to = 8>(a) }"))
    run_all(session, {"x": normal(2, 2)})
    assert [id(plan) for plan in verified] == [id(plan) for plan in session.program.plans()]
    assert len(verified) == 2
