"""Small models whose time is all in control flow and changing shapes, with the inputs that they cycle through."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.models import Feeds, cached, from_text

# Adding the input keeps the state from decaying into denormals, whose cost would hide that of the loop.
_STEP = "p = MatMul(h, w)  q = Add(p, x)  next = Tanh(q)"
_LISTS = range(8)


def _normal(random: np.random.Generator, *shape: int) -> np.ndarray:
    return random.standard_normal(shape, np.float32)


def _weight(*shape: int) -> np.ndarray:
    return _normal(np.random.default_rng(0), *shape) * np.float32(0.1)


@cached
def counted_loop() -> bytes:
    return from_text(
        f"""(int64 n, float[1,64] x) => (float[1,64] y, float[?,1,64] all) {{ y, all = Loop(n, , x) <body =
        step (int64 i, bool go, float[1,64] h) => (bool more, float[1,64] next, float[1,64] row) {{
            more = Identity(go)  {_STEP}  row = Identity(next) }}> }}""",
        w=_weight(64, 64),
    )


@cached
def conditional_loop() -> bytes:
    return from_text(
        f"""(int64 n, float[1,64] x) => (float[1,64] y, int64 steps) {{ y, steps = Loop(, yes, x, zero) <body =
        step (int64 i, bool go, float[1,64] h, int64 count) => (bool more, float[1,64] next, int64 later) {{
            {_STEP}  later = Add(count, one)  more = Less(later, n) }}> }}""",
        w=_weight(64, 64),
        yes=True,
        zero=np.int64(0),
        one=np.int64(1),
    )


@cached
def growing_loop() -> bytes:
    return from_text(
        f"""(int64 n, float[1,64] x) => (float[1,64] y, float[?,64] all) {{ y, all = Loop(n, , x, x) <body =
        step (int64 i, bool go, float[1,64] h, float[?,64] past) => (bool more, float[1,64] next, float[?,64] longer) {{
            more = Identity(go)  {_STEP}  longer = Concat<axis = 0>(past, next) }}> }}""",
        w=_weight(64, 64),
    )


@cached
def nested_loops() -> bytes:
    return from_text(
        f"""(int64 n, float[1,64] x) => (float[1,64] y) {{ y = Loop(n, , x) <body =
        outer (int64 j, bool on, float[1,64] g) => (bool again, float[1,64] sum) {{
            again = Identity(on)
            last = Loop(ten, , g) <body = inner (int64 i, bool go, float[1,64] h) => (bool more, float[1,64] next) {{
                more = Identity(go)  {_STEP} }}>
            sum = Add(last, x) }}> }}""",
        w=_weight(64, 64),
        ten=np.int64(10),
    )


def loop_feeds(random: np.random.Generator, steps: int) -> Feeds:
    return {"n": np.array(steps), "x": _normal(random, 1, 64)}


@cached
def scan() -> bytes:
    return from_text(
        """(float[32] start, float[N,32] x) => (float[32] last, float[N,32] y) {
        last, y = Scan(start, x) <num_scan_inputs = 1, body =
        step (float[32] h, float[32] part) => (float[32] next, float[32] row) {
            kept = Mul(h, decay)  next = Add(kept, part)  row = Sigmoid(next) }> }""",
        decay=np.float32(0.9),
    )


def _scan_feeds(random: np.random.Generator) -> Feeds:
    return {"start": _normal(random, 32), "x": _normal(random, 1000, 32)}


@cached
def branch_on_data() -> bytes:
    return from_text(
        """(float[1,64] x) => (float[1,64] y) { s = ReduceSum<keepdims = 0>(x)  c = Greater(s, zero)
        b = If(c) <then_branch = a () => (float[1,64] t) { t = MatMul(x, w) },
                   else_branch = b () => (float[1,64] e) { e = Neg(x) }>
        y = Relu(b) }""",
        w=_weight(64, 64),
        zero=np.float32(0),
    )


@cached
def counted_rows() -> bytes:
    return from_text(
        """(float[N] score, float[N,64] x) => (float[?,64] y) {
        c = Greater(score, least)  n = NonZero(c)  i = Squeeze(n, first)
        g = Gather(x, i)  p = MatMul(g, w)  y = Relu(p) }""",
        least=np.float32(1.5),
        first=np.int64([0]),
        w=_weight(64, 64),
    )


def _scored_rows(random: np.random.Generator) -> Feeds:
    return {"score": _normal(random, 300), "x": _normal(random, 300, 64)}


@cached
def lists_of_ids() -> bytes:
    inputs = ", ".join(f"int64[L{i}] x{i}" for i in _LISTS)
    sums = " ".join(f"e{i} = Gather(table, x{i})  s{i} = ReduceSum(e{i}, first)" for i in _LISTS)
    joined = f"c = Concat<axis = 1>({', '.join(f's{i}' for i in _LISTS)})"
    text = f"({inputs}) => (float[1,16] y) {{ {sums}  {joined}  y = MatMul(c, w) }}"
    return from_text(text, table=_weight(100, 16), first=np.int64([0]), w=_weight(128, 16))


def _lists_feeds(random: np.random.Generator) -> Feeds:
    return {f"x{i}": random.integers(0, 100, random.integers(0, 5)) for i in _LISTS}


class Case(NamedTuple):
    name: str
    model: Callable[[], Path]
    make_feeds: Callable[..., Feeds]
    cases: list[dict[str, Any]]


CASES = [
    Case("Loop of 500 small steps", counted_loop, loop_feeds, [{"steps": 500}]),
    Case("Loop with a condition", conditional_loop, loop_feeds, [{"steps": 500}]),
    Case("Loop with a growing state", growing_loop, loop_feeds, [{"steps": 200}]),
    Case("nested Loops, 50 by 10", nested_loops, loop_feeds, [{"steps": 50}]),
    Case("Scan of 1,000 rows", scan, _scan_feeds, [{}]),
    Case("If on data", branch_on_data, lambda random: {"x": _normal(random, 1, 64)}, [{}] * 50),
    Case("a count from NonZero", counted_rows, _scored_rows, [{}] * 50),
    Case("eight small dimensions", lists_of_ids, _lists_feeds, [{}] * 150),
]
