"""Tree ensembles. One kernel walks all the trees, and aggregates the leaves' votes."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.kernels._native import lib
from pyort.memory.element_types import FLOAT32, FLOAT64, UINT8, DType
from pyort.plan.ir.terms import Tensor, Term, is_one
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.expression_code import ELEMENTS
from pyort.plan.lower.operators.arithmetic import FLOATS, NUMBER_CASES
from pyort.plan.lower.operators.scores import ML, as_rows, classified, transformed
from pyort.plan.select.registry import Declined, lowering, require_type

_MOST_NODES = 1 << 26  # The kernel's tables hold 32-bit numbers.
_MOST_BLOCK_BYTES = 1 << 20  # A block's keys and sums stay in the second-level cache.
_CACHED_FOREST_BYTES = 1 << 20  # A larger forest comes from memory for each block, so its blocks have more rows.
_BLOCK_ROWS, _MOST_BLOCK_ROWS = 64, 256


def _block_rows(forest_bytes: int, row_bytes: int) -> int:
    wanted = _BLOCK_ROWS if forest_bytes <= _CACHED_FOREST_BYTES else _MOST_BLOCK_ROWS
    return min(wanted, _MOST_BLOCK_BYTES // row_bytes // lib.FOREST_ROW_STEP * lib.FOREST_ROW_STEP) or 1


def _scores(plan: Builder, x: Term, model: Any, dtype: DType) -> Tensor:
    """Integers are compared as doubles, as in the definition."""
    from pyort.plan.packing.forests import forest_tables, forest_tops  # It imports the operators of ai.onnx.ml.

    forest, takes_doubles = model.forest, x.dtype.kind != "f" or x.dtype == FLOAT64
    if max(len(forest.features) + forest.members.size, forest.vote_targets.size, forest.feature_count) > _MOST_NODES:
        raise Declined(f"it has more than {_MOST_NODES} branches, votes or features")
    if not forest.roots.size or (forest.aggregate in ("MIN", "MAX") and np.isnan(forest.vote_weights).any()):
        raise Declined("it has no trees, or seeks the least or the greatest of weights that are NaN")
    tables, x = forest_tables(forest, takes_doubles), as_rows(plan, x, FLOAT64 if takes_doubles else FLOAT32)
    (rows, features), targets = x.shape, forest.target_count
    row_bytes = 8 * (targets + 1) + 4 * (len(tables.columns) + 2)
    block_rows = 1 if is_one(rows) else _block_rows(tables.nodes.nbytes, row_bytes)
    arrays = tables._asdict() | {"base": model.base}
    if block_rows > 1:
        arrays["tops"], arrays["top_nodes"] = forest_tops(forest, takes_doubles)
    scratch_bytes = block_rows * row_bytes + -(block_rows * row_bytes) % lib.ALIGNMENT
    out = plan.allocate(dtype, (rows, targets))
    plan.call(
        "forest",
        x=plan.dense(x),
        **{name: plan.constant(array) for name, array in arrays.items() if array is not None},
        out=out,
        scratch=plan.allocate(UINT8, (1 if is_one(rows) else plan.threads, scratch_bytes)),
        rows=rows,
        features=features,
        column_count=len(tables.columns),
        trees=forest.roots.size,
        targets=targets,
        aggregate=getattr(lib, f"AGGREGATE_{forest.aggregate.replace('AVERAGE', 'SUM')}"),
        element=ELEMENTS[dtype],
        block_rows=block_rows,
        scratch_bytes=scratch_bytes,
        divisor=forest.roots.size if forest.aggregate == "AVERAGE" else 1,
    )
    return out


@lowering("TreeEnsembleRegressor", "TreeEnsemble", domain=ML, cases=NUMBER_CASES, approximate=True)
def tree_regressor(plan: Builder, x: Term, *, model: Any) -> Term:
    require_type(FLOATS, plan.results[0])
    return transformed(plan, _scores(plan, x, model, plan.results[0].dtype), model.post_transform)


@lowering("TreeEnsembleClassifier", domain=ML, cases=NUMBER_CASES, approximate=True)
def tree_classifier(plan: Builder, x: Term, *, model: Any) -> list[Term]:
    lone: dict[str, Any] = {"complement": model.is_probability, "threshold": 0.5 * model.is_probability}
    best, scores = classified(plan, _scores(plan, x, model, FLOAT32), model.labels, **lone)
    return [best, transformed(plan, scores, model.post_transform)]
