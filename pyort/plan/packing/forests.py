"""Lays a `Forest` out for the kernel `forest`, whose header describes the tables.

The kernel knows one test, whether an integer key is above a bound. Each kind of branch becomes a list of rising bounds,
at each of which its outcome flips. Most have one bound, and a set of values becomes a balanced tree of them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, FLOAT64, INT32, INT64, Array
from pyort.ops.ml.forest import EQUAL, GREATER, LESS, MISSING, Forest
from pyort.plan.packing.tables import made_once

_LOWEST_KEY, _HIGHEST_KEY = -(2**31), 2**31 - 1
_VOTE = [("weight", FLOAT64), ("target", INT32), ("is_last", INT32)]
# With AVX2, a step of a walk costs as much as sweeping about this many branches.
_MOST_SWEPT_IN_A_LEVEL, _MOST_SWEPT_LEVELS = 16, 24


class ForestTables(NamedTuple):
    """The kernel's arguments of the same names."""

    nodes: Array
    columns: Array
    thresholds: Array | None
    votes: Array | None
    tree_targets: Array | None


class _FloatKeys:
    """The keys of floats, which are their bits in an order that integers can compare."""

    def bounds(self, features: Array, values: Array, is_inclusive: Array | bool) -> Array:
        """Gives the highest key of the numbers below each value, or up to it where it `is_inclusive`."""
        nearest = values.astype(FLOAT32)
        is_kept = (nearest < values) | ((nearest == values) & is_inclusive)
        # A bound must not part the two zeros, whose keys are -1 and 0.
        bits = np.where(nearest == 0, np.where(is_kept, np.float32(0), np.float32(-0.0)), nearest).view(INT32)
        return (bits ^ (bits >> 31 & _HIGHEST_KEY)) - ~is_kept


class _RankKeys:
    """The keys of doubles, which count the feature's thresholds below them."""

    def __init__(self, features: Array, values: Array) -> None:
        self._values, ranks = np.unique(np.append(values, np.nan), return_inverse=True)
        count = self._values.size  # The last is NaN, with which each feature's list ends.
        ends = np.unique(features).astype(INT64) * count + (count - 1)
        self._pairs = np.unique(np.append(features.astype(INT64) * count + ranks[:-1], ends))
        self.thresholds = self._values[self._pairs % count]

    def starts(self, features: Array) -> Array:
        return np.searchsorted(self._pairs, features.astype(INT64) * self._values.size)

    def bounds(self, features: Array, values: Array, is_inclusive: Array | bool) -> Array:
        pairs = features.astype(INT64) * self._values.size + np.searchsorted(self._values, values)
        return (2 * (np.searchsorted(self._pairs, pairs) - self.starts(features)) + is_inclusive).astype(INT32)


class _Branches(NamedTuple):
    """Tests of one bound. A link is as in `Forest`, and the `children` are those for a low key and for a high one."""

    roots: Array
    features: Array
    is_missing_high: Array
    bounds: Array
    children: Array


def _as_bounds(forest: Forest, keys: _FloatKeys | _RankKeys) -> _Branches:
    """Turns every test into bounds."""
    conditions = np.where(np.isnan(forest.thresholds), forest.conditions & MISSING, forest.conditions)
    below, at, above, missing = ((conditions & outcome) != 0 for outcome in (LESS, EQUAL, GREATER, MISSING))
    children = np.where(below[:, None], forest.children[:, ::-1], forest.children)
    bounds = keys.bounds(forest.features, forest.thresholds, at == below)
    plain = _Branches(forest.roots, forest.features, missing != below, bounds, children)
    sets = np.flatnonzero(below == above)
    if not sets.size:
        return plain
    singles, members = sets[at[sets] != below[sets]], np.unique(forest.members)
    owners = np.append(singles, members.real.astype(INT64))
    values = np.append(forest.thresholds[singles], members.imag)
    edges = [keys.bounds(forest.features[owners], values, is_inclusive) for is_inclusive in (False, True)]
    # A last bound parts NaN from the numbers, and a set with no values needs one that no key is above.
    closed = sets[plain.is_missing_high[sets] | ~np.isin(sets, owners)]
    last = np.where(plain.is_missing_high[closed], _HIGHEST_KEY - 1, _HIGHEST_KEY)
    owners, bounds = np.concatenate([owners, owners, closed]), np.concatenate([*edges, last], dtype=INT32)
    order = np.lexsort((bounds, owners))
    return _with_searches(plain, owners[order], bounds[order])


def _with_searches(plain: _Branches, owners: Array, bounds: Array) -> _Branches:
    """Replaces each of the sorted `owners` by a binary search among its bounds, of which each becomes a new branch."""
    count = len(plain.features)
    sets, lows, lengths = np.unique(owners, return_index=True, return_counts=True)
    starts, highs = np.repeat(lows, lengths), lows + lengths
    renamed = np.arange(count)
    renamed[sets] = count + (lows + highs) // 2
    roots, old = (np.where(x < 0, x, renamed[np.maximum(x, 0)]) for x in (plain.roots, plain.children))
    new = np.empty((bounds.size, 2), INT64)
    while lows.size:
        middles = (lows + highs) // 2
        lows, highs = np.stack([lows, middles + 1], 1), np.stack([middles, highs], 1)
        outcomes = old[owners[middles, None], (lows - starts[middles, None]) % 2]
        new[middles] = np.where(lows < highs, count + (lows + highs) // 2, outcomes)
        lows, highs = lows[lows < highs], highs[lows < highs]
    features, is_missing_high = (np.append(x, x[owners]) for x in (plain.features, plain.is_missing_high))
    return _Branches(roots, features, is_missing_high, np.append(plain.bounds, bounds), np.vstack([old, new]))


def _tree_targets(forest: Forest) -> Array | None:
    """Gives each tree's target, if votes are summed and each of its leaves casts one float for it, as in boosting."""
    is_single = forest.aggregate in ("SUM", "AVERAGE") and (np.diff(forest.vote_starts) == 1).all()
    if not is_single or (forest.vote_weights.astype(FLOAT32) != forest.vote_weights).any():
        return None
    if forest.target_count == 1:
        return np.zeros(forest.roots.size, INT32)
    # Each branch takes the target of its first leaf. Jumps that double in length find that in a few rounds.
    firsts = forest.children[:, 0].copy()
    while (open_ones := np.flatnonzero(firsts >= 0)).size:
        firsts[open_ones] = firsts[firsts[open_ones]]
    targets = np.append(forest.vote_targets[~firsts], forest.vote_targets[::-1])  # A negative link counts from the end.
    return targets[forest.roots] if (targets[forest.children[:, 0]] == targets[forest.children[:, 1]]).all() else None


def _votes(forest: Forest) -> tuple[Array, Array]:
    """Gives the votes, and the number of each leaf's first."""
    starts: Array = forest.vote_starts
    targets, weights = forest.vote_targets, forest.vote_weights
    # A fully grown tree's leaves are pure. Dropping the zeros of others would make the loop's length hard to predict.
    if forest.aggregate in ("SUM", "AVERAGE") and np.count_nonzero(weights) < 1.25 * len(starts):
        kept = np.flatnonzero(weights)
        starts, targets, weights = np.searchsorted(kept, starts), targets[kept], weights[kept]
    counts = np.diff(starts)
    ends, silent = np.cumsum(np.maximum(counts, 1)), starts[:-1][counts == 0]
    votes = np.zeros(weights.size + silent.size, _VOTE)
    votes["weight"], votes["target"] = np.insert(weights, silent, 0), np.insert(targets, silent, forest.target_count)
    votes["is_last"][ends - 1] = 1
    return votes.view(INT64), (ends - np.maximum(counts, 1)).astype(INT32)


def _node_table(branches: _Branches, columns: Array, leaves: Array) -> Array:
    """Each root and each child is a copy of what it links to, so trees may share branches."""
    trees, count = branches.roots.size, len(branches.features)
    links = np.concatenate([branches.roots.repeat(2).reshape(-1, 2), branches.children], dtype=INT32)
    nodes = np.empty((len(links), lib.NODE_PAIR_WORDS), INT32)
    nodes[:, lib.NODE_THRESHOLD :][:, :2] = np.append(branches.bounds, leaves[::-1])[links]
    nodes[:, lib.NODE_COLUMN :][:, :2] = np.append(columns, np.int32(0))[np.where(links < 0, count, links)]
    own = np.arange(0, nodes.size, lib.NODE_PAIR_WORDS, dtype=INT32)[:, None] + np.array([0, 1], INT32)
    nodes[:, lib.NODE_NEXT :][:, :2] = np.where(links < 0, own, (links + trees) * lib.NODE_PAIR_WORDS)
    return nodes.reshape(-1)


@made_once
def forest_tables(forest: Forest, takes_doubles: bool) -> ForestTables:
    keys: _FloatKeys | _RankKeys = _FloatKeys()
    if takes_doubles:
        features = np.append(forest.features, forest.features[forest.members.real.astype(INT64)])
        keys = _RankKeys(features, np.append(forest.thresholds, forest.members.imag))
    branches = _as_bounds(forest, keys)
    kinds = 2 * branches.features + branches.is_missing_high
    is_used = np.bincount(kinds) > 0
    features, is_missing_high = np.divmod(np.flatnonzero(is_used), 2)
    columns = np.zeros((features.size, 4), INT32)
    columns[:, 0], columns[:, 1] = features, np.where(is_missing_high, _HIGHEST_KEY, _LOWEST_KEY)
    if isinstance(keys, _RankKeys):
        columns[:, 2] = keys.starts(features)
        columns[:, 3] = keys.starts(features + 1) - columns[:, 2] - 1
    tree_targets = _tree_targets(forest)
    votes, leaves = _votes(forest) if tree_targets is None else (None, forest.vote_weights.astype(FLOAT32).view(INT32))
    nodes = _node_table(branches, np.cumsum(is_used, dtype=INT32)[kinds], leaves)
    return ForestTables(nodes, columns, getattr(keys, "thresholds", None), votes, tree_targets)


@made_once
def forest_tops(forest: Forest, takes_doubles: bool) -> tuple[Array, Array]:
    """Gives the kernel's `tops` and `top_nodes`: each tree's levels, down to the first that has too many branches."""
    nodes, count = forest_tables(forest, takes_doubles).nodes, forest.roots.size
    trees, level = np.arange(count), np.arange(count, dtype=INT32) * lib.NODE_PAIR_WORDS
    is_whole = np.ones(count, bool)
    owners: list[Array] = []
    swept: list[Array] = []
    while level.size:
        is_branch = nodes[level + lib.NODE_COLUMN] != 0
        trees, level = trees[is_branch], level[is_branch]
        is_whole &= np.bincount(trees, minlength=count) <= _MOST_SWEPT_IN_A_LEVEL * (len(swept) < _MOST_SWEPT_LEVELS)
        trees, level = trees[is_whole[trees]], level[is_whole[trees]]
        owners.append(trees)
        swept.append(level)
        trees, level = trees.repeat(2), (nodes[level + lib.NODE_NEXT, None] + np.array([0, 1], INT32)).reshape(-1)
    trees = np.concatenate(owners)
    sizes = np.bincount(trees, minlength=count)
    tops = np.stack([np.cumsum(sizes) - sizes, np.cumsum(sizes), is_whole], 1).astype(INT32)
    return tops, np.concatenate(swept)[np.argsort(trees, kind="stable")]
