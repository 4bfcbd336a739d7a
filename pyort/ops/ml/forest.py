"""Decision trees as flat arrays, which all the tree operators are turned into."""

from __future__ import annotations

import numpy as np

from pyort.base.cancellation import obey_termination
from pyort.base.errors import InvalidArgument, InvalidGraph
from pyort.graph.dims import Shape, surely
from pyort.memory.element_types import INT32, UINT8, Array
from pyort.ops.ml.scores import FLOAT64, as_rows, batches
from pyort.ops.rules import Operand
from pyort.ops.standard.lookup import positions_in_sorted, require_choice

LESS, EQUAL, GREATER, MISSING, MEMBER = 1, 2, 4, 8, 16
AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")  # in the order in which TreeEnsemble numbers them
MAX_TARGETS = 1 << 24
_INDEX_LIMIT = 2**31


class Forest:
    """Branches and leaves are numbered across all trees. A link is a branch's number, or ~ a leaf's (so negative).

    roots         int32 [trees]        a link to the top of each tree
    features      int32 [branches]     the column of the input that a branch tests
    thresholds    float [branches]     float32 or float64; comparing never rounds them, or the input
    conditions    uint8 [branches]     the outcomes that make the test true: any of LESS, EQUAL and GREATER (the feature
                                       against the threshold), MISSING (it is NaN) and MEMBER (it is in `members`)
    children      int32 [branches, 2]  the links to follow if the test is false, and if it is true
    members       complex128 [...]     sorted pairs of a branch (real part) and a value of its set (imaginary part)
    vote_starts   int32 [leaves + 1]   leaf i casts the votes from vote_starts[i] up to vote_starts[i + 1]
    vote_targets  int32 [votes]        the output column that a vote is for
    vote_weights  float64 [votes]

    A row's score for a target is the `aggregate` of the votes of the leaves that it reaches, or 0 if there are none;
    AVERAGE divides their sum by the number of trees. The arrays are contiguous and checked: links and targets are in
    range, features are below `feature_count`, and every walk ends at a leaf.
    """

    def __init__(
        self,
        *,
        roots: Array,
        features: Array,
        thresholds: Array,
        conditions: Array,
        children: Array,
        leaf_count: int,
        vote_leaves: Array,
        vote_targets: Array,
        vote_weights: Array,
        target_count: int,
        aggregate: str,
        members: Array | None = None,
    ) -> None:
        require_choice("aggregate_function", aggregate, AGGREGATES)
        if not 1 <= target_count <= MAX_TARGETS:
            raise InvalidGraph(f"expected 1 to {MAX_TARGETS} targets or classes, got {target_count}")
        require_range("feature ids", features, _INDEX_LIMIT)
        require_range("target or class ids", vote_targets, target_count)
        require_range("the leaves of votes", vote_leaves, leaf_count)
        for links in (roots, children):
            require_range("links to nodes", links[links >= 0], len(features))
            require_range("links to leaves", ~links[links < 0], leaf_count)
        _refuse_cycles(children)
        self.roots = np.ascontiguousarray(roots, INT32)
        self.features = np.ascontiguousarray(features, INT32)
        self.thresholds = np.ascontiguousarray(thresholds, FLOAT64 if thresholds.itemsize > 4 else np.float32)
        self.conditions = np.ascontiguousarray(conditions, UINT8)
        self.children = np.ascontiguousarray(children, INT32)
        self.members = np.empty(0, np.complex128) if members is None else np.sort(members)
        order = np.argsort(vote_leaves, kind="stable")
        votes_per_leaf = np.bincount(vote_leaves, minlength=leaf_count)
        self.vote_starts = np.append(0, np.cumsum(votes_per_leaf)).astype(INT32)
        self.vote_targets = vote_targets[order].astype(INT32)
        self.vote_weights = vote_weights[order].astype(FLOAT64)
        self.target_count = target_count
        self.aggregate = aggregate
        self.feature_count = int(features.max(initial=-1)) + 1
        self._only_less_or_equal = bool((self.conditions == LESS | EQUAL).all())
        self._most_votes = int(votes_per_leaf.max(initial=1))

    def shape_of_scores(self, x: Operand) -> Shape:
        rows, features = as_rows(x)
        if surely(lambda: features < self.feature_count):
            raise InvalidArgument(f"the trees read {self.feature_count} features, and the input has {features}")
        return rows, self.target_count

    def scores(self, x: Array) -> Array:
        """[rows, targets], in float64."""
        self.shape_of_scores(x)
        x = np.atleast_2d(x)
        scores = np.zeros((len(x), self.target_count))
        if self.roots.size:
            for batch in batches(len(x), self.roots.size * max(self._most_votes // 4, 1)):
                scores[batch] = self._count_votes(self._walk(x[batch]))
        return scores

    def _walk(self, x: Array) -> Array:
        """The leaf that each row reaches in each tree. All pairs of a row and a tree go down a level at a time."""
        rows, width = x.shape
        values, children = x.reshape(-1), self.children.reshape(-1)
        reached = np.tile(self.roots.astype(np.intp), rows)
        walkers = np.flatnonzero(reached >= 0)
        branches, row_starts = reached[walkers], walkers // self.roots.size * width
        while walkers.size:
            obey_termination()
            passed = self._test(branches, values.take(row_starts + self.features.take(branches)))
            branches = children.take(2 * branches + passed).astype(np.intp)
            if branches.min() < 0:
                reached[walkers] = branches
                going = np.flatnonzero(branches >= 0)
                walkers, branches, row_starts = walkers.take(going), branches.take(going), row_starts.take(going)
        return ~reached.reshape(rows, -1)

    def _test(self, branches: Array, values: Array) -> Array:
        thresholds = self.thresholds.take(branches)
        if self._only_less_or_equal:
            return values <= thresholds
        outcomes = (values < thresholds).view(UINT8) * LESS
        outcomes |= (values == thresholds).view(UINT8) * EQUAL
        outcomes |= (values > thresholds).view(UINT8) * GREATER
        missing = values != values
        outcomes |= missing.view(UINT8) * MISSING
        conditions = self.conditions.take(branches)
        if self.members.size:
            asked = np.flatnonzero(((conditions & MEMBER) != 0) & ~missing)
            found = positions_in_sorted(self.members, as_pairs(branches[asked], values[asked])) >= 0
            outcomes[asked[found]] |= MEMBER
        return (outcomes & conditions) != 0

    def _count_votes(self, leaves: Array) -> Array:
        rows, trees = leaves.shape
        starts = self.vote_starts.take(leaves).reshape(-1)
        counts = self.vote_starts.take(leaves + 1).reshape(-1) - starts
        ends = np.cumsum(counts)
        votes = np.arange(ends[-1]) + np.repeat(starts - ends + counts, counts)
        row_starts = np.repeat(np.arange(rows) * self.target_count, counts.reshape(rows, trees).sum(1))
        cells, weights = row_starts + self.vote_targets.take(votes), self.vote_weights.take(votes)
        if self.aggregate in ("SUM", "AVERAGE"):
            scores = np.bincount(cells, weights, rows * self.target_count)
        else:
            scores = np.zeros(rows * self.target_count)
            scores[cells] = weights
            (np.minimum if self.aggregate == "MIN" else np.maximum).at(scores, cells, weights)
        return scores.reshape(rows, -1) / (trees if self.aggregate == "AVERAGE" else 1)


def as_pairs(first: Array, second: Array) -> Array:
    """numpy orders complex numbers as pairs, so they can be sorted and searched for."""
    pairs = first.astype(np.complex128)
    pairs.imag = second
    return pairs


def require_range(what: str, indices: Array, limit: int) -> None:
    outside = indices[(indices < 0) | (indices >= limit)]
    if outside.size:
        raise InvalidGraph(f"expected {what} from 0 to {limit - 1}, got {outside[0]}")


def _refuse_cycles(children: Array) -> None:
    """Peels off the branches that nothing links to, until none is left. Trees may share branches."""
    if ((children < 0) | (children > np.arange(len(children))[:, None])).all():  # Converters list parents first.
        return
    parents = np.bincount(children[children >= 0], minlength=len(children))
    level = np.flatnonzero(parents == 0)
    while level.size:
        below = children[level]
        below, links = np.unique(below[below >= 0], return_counts=True)
        parents[below] -= links
        level = below[parents[below] == 0]
    if parents.any():
        raise InvalidGraph("a tree has a cycle: some walks down it would never reach a leaf")
