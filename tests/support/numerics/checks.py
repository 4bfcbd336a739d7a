"""Holds one case to the rules of numerics, and says what it found.

The graph runs once with every inner value as an output, and each step is judged on the inputs that it really got
(rules 1 to 3). The graph as written, which fuses those steps, must then give the same bits (rule 3), however and
whenever it is called (rule 5).
"""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple
from unittest import mock

import numpy as np
from onnx import printer

from pyort.base.faults import InternalFault
from pyort.kernels._native import ffi, lib
from pyort.kernels.binding import ISA_VARIABLE, Kernels, supported_instruction_sets
from support.models import open_session
from support.numerics.estimates import Estimate
from support.numerics.producers import DETERMINISTIC_KEY, case_of, input_kinds_of
from support.ulps import distance, ulps_from

THREADS = 3


class Finding(NamedTuple):
    """Findings of one `kind` are likely to have one cause."""

    kind: str
    seed: int
    instruction_set: str
    detail: str

    def __str__(self):
        return f"{self.kind}: seed {self.seed} on {self.instruction_set}: {self.detail}"


class Verdict(NamedTuple):
    findings: list[Finding]
    kernels: set[tuple[str, str]]  # Each is an instruction set, and a kernel that was called on it.


def _worst(is_wrong, badness):
    index = np.unravel_index(np.argmax(np.where(is_wrong, badness, -1)), is_wrong.shape)
    return index, f"{np.count_nonzero(is_wrong)} of {is_wrong.size}, such as {list(map(int, index))}"


def difference_in_bits(actual, expected):
    """None, or a kind of difference and an account of it. All NaNs count as one."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return "type or shape", f"{actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if actual.tobytes() == expected.tobytes():
        return None
    for kind, is_wrong in (
        ("bits", (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))),
        ("sign of zero", (actual == expected) & (np.signbit(actual) != np.signbit(expected))),
    ):
        if is_wrong.any():
            index, place = _worst(is_wrong, ulps_from(actual, expected))
            return kind, f"{place}: {actual[index]:.9g}, not {expected[index]:.9g}"
    return None


def difference_from_estimate(actual, expected):
    """None, or a kind of difference and an account of it."""
    if actual.shape != expected.shape:
        return "type or shape", f"{list(actual.shape)}, not {list(expected.shape)}"
    if (np.abs(actual - expected.value) <= expected.error).all():
        return None
    gap = distance(actual, expected.value)
    is_wrong = gap > expected.error
    is_finite = np.isfinite(actual) & np.isfinite(expected.value)
    for kind, is_of_kind in (
        ("beyond its bound", is_finite & (expected.error >= 2.0**-140)),
        ("not exact", is_finite & (expected.error == 0)),
        ("NaN or infinity misplaced", ~is_finite),
        ("beyond its bound near underflow", True),
    ):
        if (is_found := is_wrong & is_of_kind).any():
            index, place = _worst(is_found, np.where(expected.error > 0, gap / expected.error, gap))
            return kind, f"{place}: {actual[index]:.9g}, not {expected.value[index]:.9g} ± {expected.error[index]:.2g}"
    return None


def _while_the_pool_is_held(session, function):
    """Calls the function from another thread, while this one is inside a job of the session's thread pool."""
    calls = []

    @ffi.callback("void(void *, int64_t, int)")
    def task(_context, number, _thread):
        if number == 0:
            with ThreadPoolExecutor(1) as other:
                calls.append(other.submit(function))

    lib.share_tasks(session.provider.target.pool.pointer, 2, int(ffi.cast("uintptr_t", task)), ffi.NULL)
    return calls[0].result()


class _Trial:
    """One model, with several kinds of input. Its methods yield each fault's kind and an account of it."""

    def __init__(self, seed):
        self.cases = [case_of(seed, input_kind=kind) for kind in input_kinds_of(seed)]
        self.case, self.other_feeds = self.cases[0], case_of(seed, variant=1).feeds
        self._expectations, self._sessions = {}, {}

    def faults(self):
        self._sessions = {}
        for case in self.cases:
            name = case.input_kind.__name__ if case.input_kind else "plain"
            yield from ((kind, f"{name} inputs: {detail}") for kind, detail in self._faults_with(case.feeds))

    def _session(self, outputs, threads=THREADS):
        key = threads, *outputs
        if key not in self._sessions:
            self._sessions[key] = open_session(self.case.model(outputs), threads=threads, config=self.case.config)
        return self._sessions[key]

    def _run(self, feeds, outputs=None, threads=THREADS):
        outputs = outputs or self.case.outputs
        return dict(zip(outputs, self._session(outputs, threads).run(feeds, outputs)))

    def _faults_with(self, feeds):
        case = self.case
        values = self._run(feeds, [name for step in case.steps for name in step.outputs])
        yield from self._steps_against_the_oracle(values | feeds | case.constants)
        first = self._run(feeds)
        for kind, detail in _differences("fusing", first, values):
            yield f"{kind} ({self._first_to_differ_when_fused(feeds, values)})", detail
        self._run(self.other_feeds)
        yield from _differences(f"{case.path}: repeating a run", self._run(feeds), first)
        crowded = _while_the_pool_is_held(self._session(case.outputs), lambda: self._run(feeds))
        yield from _differences(f"{case.path}: a held thread pool", crowded, first)
        if DETERMINISTIC_KEY in case.config:
            yield from _differences(f"{case.path}: the thread count", self._run(feeds, threads=1), first)
            yield from self._rows_on_their_own(feeds, first)

    def _steps_against_the_oracle(self, values):
        for number, step in enumerate(self.case.steps):
            inputs = [values[name] for name in step.inputs]
            key = number, *(x.tobytes() for x in inputs)  # The instruction sets mostly agree, and so share the work.
            if key not in self._expectations:
                self._expectations[key] = step.oracle(*inputs)
            expected = self._expectations[key]
            for name, wanted in zip(step.outputs, expected if isinstance(expected, tuple) else [expected], strict=True):
                compare = difference_from_estimate if isinstance(wanted, Estimate) else difference_in_bits
                if found := compare(values[name], wanted):
                    path = f" in {self.case.path}" * (step.label in ("MatMul", "Gemm", "Conv"))
                    yield f"{step.label}{path}: {found[0]}", f"{name}: {found[1]}"

    def _first_to_differ_when_fused(self, feeds, values):
        """Names the last two steps of the shortest part of the graph that shows a difference."""
        steps = self.case.steps
        for before, step in pairwise(steps):
            if any(_differences("", self._run(feeds, step.outputs), values)):
                return f"{before.label}, {step.label}"
        return steps[0].label

    def _rows_on_their_own(self, feeds, whole):
        case, last = self.case, self.case.outputs[-1]
        axes = {name: case.row_axis(name) for name in (*feeds, *whole)}
        if not case.rows_are_independent or axes[last] is None:
            return
        count = case.shapes[last][axes[last]]
        for rows in ([count - 1], [count // 2, *range(count - 1, -1, -2), 0]):
            part, expected = (
                {name: x if axes[name] is None else x.take(rows, axes[name]) for name, x in arrays.items()}
                for arrays in (feeds, whole)
            )
            yield from _differences(f"{case.path}: another batch", self._run(part), expected)


def _differences(cause, actual, expected):
    for name, array in actual.items():
        if found := difference_in_bits(array, expected[name]):
            yield f"{cause} changes the {found[0]}", f"{name}: {found[1]}"


def verdict_on(seed):
    """Tries the seed's case on every instruction set that this processor has."""
    trial, verdict, address_of = _Trial(seed), Verdict([], set()), Kernels.address_of

    def noted_address_of(kernels, name):
        verdict.kernels.add((kernels.name, name))
        return address_of(kernels, name)

    for name in supported_instruction_sets():
        faults = []
        with (
            mock.patch.dict(os.environ, {ISA_VARIABLE: name}),
            mock.patch.object(Kernels, "address_of", noted_address_of),
            np.errstate(all="ignore"),
        ):
            try:
                faults.extend(trial.faults())
            except (Exception, InternalFault) as error:
                faults.append((f"{type(error).__name__}: {re.sub(r'[0-9]+', 'N', str(error)):.80}", f"{error}"))
        verdict.findings.extend(Finding(kind, seed, name, detail) for kind, detail in faults)
    return verdict


def account_of(seed):
    """The seed's graph and data, for a person to read."""
    case = case_of(seed)

    def described(case, arrays):
        for name, array in arrays.items():
            content = array.tolist() if array.size <= 4 else f"from {array.min():.3g} to {array.max():.3g}"
            yield f"  {name}: {array.dtype}{list(array.shape)} {content} {case.kinds[name]}".rstrip()

    lines = [f"seed {seed}: {case.path}, with the settings {case.config}"]
    lines += [f"  {printer.to_text(node).strip():.200}" for node in case.nodes]
    lines += ["constants:", *described(case, case.constants)]
    for kind in input_kinds_of(seed):
        case = case_of(seed, input_kind=kind)
        lines += [f"{kind.__name__ if kind else 'plain'} inputs:", *described(case, case.feeds)]
    return "\n".join(lines)
