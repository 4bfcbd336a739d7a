"""Producers for the operators that read or write at indices, rank elements, or keep a running total."""

import numpy as np

from support.numerics.case import Free
from support.numerics.chains import laid_out
from support.numerics.estimates import sum_of_products


def _scattered(x, indices, updates, *, reduction):
    """Rule 1 holds for the sum of each row and its updates."""

    def sums(terms, weights):
        y = np.zeros(x.shape)
        np.add.at(y, indices[:, 0], terms * weights)
        return y

    return sum_of_products(sums, updates, 1.0, x)


def _running_sums(x, axis):
    return sum_of_products(lambda terms, weights: np.cumsum(terms * weights, axis), x, 1.0)


def message_passing(case):
    """Gathers the rows of a graph's nodes, adds them up by edge, and keeps running sums of a triangle of the result."""
    case.rows_are_independent = False
    count, edges, width = case.size(5, 40), case.size(3, 300, 700), case.pick(1, 3, 16, 70)
    x, random = laid_out(case, count, width), case.generator()
    sources = case.given(random.integers(-count, count, edges), [edges], is_fed=True)
    targets = case.given(random.integers(-count, count, (edges, 1)), [edges, 1], is_fed=True)
    messages = case.add("Gather", [x, sources], (edges, width), lambda x, indices: x[indices])
    y = case.add("ScatterND", [case.input(count, width), targets, messages], oracle=_scattered, reduction="add")
    y = case.add("Trilu", [y], oracle=lambda x, upper: np.triu(x) if upper else np.tril(x), upper=case.pick(0, 1))
    return case.add("CumSum", [y, case.given(np.int64(case.pick(0, 1)))], oracle=_running_sums)


def _top(x, k, *, largest):
    """A NaN is the largest, and the first of equals wins."""
    sign = -1 if largest else 1
    places = np.lexsort((sign * np.where(np.isnan(x), 0, x), sign * np.isnan(x)))[:, : k.item()]
    return np.take_along_axis(x, places, 1), places


def ranking(case):
    """Takes the best of each row, and also lists the distinct places of the maxima and a range up to the first."""
    case.rows_are_independent = False
    x, k = laid_out(case, case.size(1, 3, 20), case.size(9, 70, 600)), case.pick(2, 5, 9)
    best = case.add("ArgMax", [x], x.shape[:1], lambda x, axis, keepdims: x.argmax(axis), axis=1, keepdims=0)
    distinct = case.add("Unique", [best], [Free(0)], np.unique)
    limit = case.node("Cast", [case.node("Gather", [best, case.given(np.int64(0))])], to=1)
    below = case.node("Range", [case.number(0), limit, case.number(0.5)])
    case.judged("Range", [best], [below], [[Free(0)]], lambda best: np.arange(0, best[0], 0.5, np.float32))
    case.outputs += [distinct.name, below]
    inputs, shapes = [x, case.given(np.int64([k]))], [(x.shape[0], k)] * 2
    return case.add_several("TopK", inputs, shapes, _top, largest=case.pick(0, 1))[0]
