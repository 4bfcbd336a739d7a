"""Measures how far two results are apart, and whether the model itself is that sensitive."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pyort.base.errors import OrtError
from pyort.cli.peers.jobs import Job
from pyort.cli.peers.processes import Worker
from pyort.memory.element_types import Array, DType, is_floating
from pyort.memory.values import Data
from pyort.runtime.options import DISABLE_ALL

AGREE, SENSITIVE, DIFFER = VERDICTS = "agree", "sensitive", "differ"  # They go from best to worst.
TOLERANCE = 1e-4
_SENSITIVITY_MARGIN = 4  # A few trials show only part of the peer's own spread.
_NUDGES = 3
_ROUNDINGS = 4  # A type too narrow for the tolerance may be off by so many units in the last place.
_MASK = 1e4  # Models mark masked logits with -1e4 or less.


class Difference(NamedTuple):
    """For floats, `error` is the largest difference as a share of the largest magnitude.

    For other types it is the share of elements that differ. It is infinite if `problem` names a worse mismatch.
    """

    error: float = 0.0
    is_within_tolerance: bool = True
    problem: str = ""

    def __str__(self) -> str:
        return self.problem or (f"{self.error:.1e}" if self.error else "0")


def _mismatch(problem: str) -> Difference:
    return Difference(math.inf, False, problem)


def worst(differences: Iterable[Difference]) -> Difference:
    return max(differences, key=lambda each: (not each.is_within_tolerance, each.error), default=Difference())


def difference(ours: Data, theirs: Data, tolerance: float) -> Difference:
    if type(ours) is not type(theirs):
        return _mismatch("another kind of value")
    if isinstance(ours, np.ndarray):
        return _of_arrays(ours, theirs, tolerance)
    if isinstance(ours, list):
        if len(ours) != len(theirs):
            return _mismatch(f"{len(ours)} items against {len(theirs)}")
        return worst(difference(*pair, tolerance) for pair in zip(ours, theirs))
    if isinstance(ours, dict):
        if ours.keys() != theirs.keys():
            return _mismatch("other keys")
        values = np.array([list(ours.values()), [theirs[key] for key in ours]])
        return _of_arrays(values[0], values[1], tolerance)
    return Difference()


def _of_arrays(ours: Array, theirs: Array, tolerance: float) -> Difference:
    if ours.shape != theirs.shape:
        return _mismatch(f"shape {list(ours.shape)} against {list(theirs.shape)}")
    if ours.dtype != theirs.dtype:
        return _mismatch(f"type {ours.dtype} against {theirs.dtype}")
    is_equal = np.asarray(ours == theirs)
    if is_equal.all():
        return Difference()
    if not is_floating(ours.dtype) and ours.dtype.kind != "c":
        return Difference(1 - float(is_equal.mean()), False)
    limit = tolerance if ours.dtype.itemsize > 2 else max(tolerance, _ROUNDINGS * _epsilon(ours.dtype))
    ours, theirs = (array.astype(complex if array.dtype.kind == "c" else float) for array in (ours, theirs))
    is_finite = np.isfinite(ours) & np.isfinite(theirs)
    if not (is_finite | is_equal | (np.isnan(ours) & np.isnan(theirs))).all():
        return _mismatch("NaN or infinity in other places")
    counts = is_finite & ~(is_equal & (np.abs(theirs) >= _MASK))  # A mask must not hide the errors of the rest.
    ours, theirs = ours[counts], theirs[counts]
    scale = max(np.abs(ours).max(initial=0), np.abs(theirs).max(initial=0))
    error = float(np.abs(ours / scale - theirs / scale).max()) if scale else 0.0
    return Difference(error, error <= limit)


def _epsilon(dtype: DType) -> float:
    import ml_dtypes

    return float(ml_dtypes.finfo(dtype).eps)


def differences(ours: Mapping[str, Data], theirs: Mapping[str, Data], tolerance: float) -> dict[str, Difference]:
    return {name: difference(ours[name], theirs[name], tolerance) for name in theirs}


class Sensitivity(NamedTuple):
    """How far each of the peer's outputs moves. A trial that couldn't be made has no entries."""

    unoptimized: dict[str, Difference]
    nudged: dict[str, Difference]

    def verdict(self, name: str, found: Difference) -> str:
        """Judges the difference between pyort and the peer in one output."""
        if found.is_within_tolerance:
            return AGREE
        own = worst(trial[name] for trial in self if name in trial)
        return SENSITIVE if found.error <= _SENSITIVITY_MARGIN * own.error else DIFFER


def sensitivity(peer: Worker, job: Job, feeds: dict[str, Data], expected: dict[str, Data]) -> Sensitivity:
    """Compares the peer with itself. It must have `job` loaded, and is left with another session."""
    names, random = list(expected), np.random.default_rng(0)
    found = Sensitivity({}, {})
    can_nudge = any(map(_has_floats, feeds.values()))
    with suppress(OrtError):  # A nudge may turn a valid input into an invalid one.
        for _ in range(_NUDGES):
            results, _ = peer.run({name: _nudged(data, random) for name, data in feeds.items()}, names)
            for name, moved in differences(results, expected, 0).items():
                if can_nudge or moved.error:  # A model that draws random numbers moves without a nudge.
                    found.nudged[name] = worst([moved, found.nudged.get(name, moved)])
    with suppress(OrtError):  # Some models load only once they are optimized.
        peer.load(job._replace(optimization_level=DISABLE_ALL))
        found.unoptimized.update(differences(peer.run(feeds, names)[0], expected, 0))
    return found


def _has_floats(data: Data) -> bool:
    if isinstance(data, list):
        return any(map(_has_floats, data))
    return isinstance(data, np.ndarray) and is_floating(data.dtype)


def _nudged(data: Data, random: np.random.Generator) -> Data:
    """Moves each float to one of its neighbours. Whole numbers stay, since they are often masks, sizes or indices."""
    if not _has_floats(data):
        return data
    if isinstance(data, list):
        return [_nudged(item, random) for item in data]
    with np.errstate(all="ignore"):
        moved = np.nextafter(data, np.where(random.random(data.shape) < 0.5, 0, data * 2).astype(data.dtype))
        return np.where(data == np.floor(data), data, moved).astype(data.dtype)
