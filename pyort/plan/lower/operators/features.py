"""Operators that select, join, fill in and scale the numeric features of a classical model."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from pyort.graph.dims import minimum
from pyort.kernels._native import lib
from pyort.memory.element_types import BOOL, FLOAT32, FLOAT64, INT64, Array, DType
from pyort.plan.ir.terms import Tensor, Term
from pyort.plan.lower.builder import Builder
from pyort.plan.lower.expression_code import ELEMENTS
from pyort.plan.lower.fused import apply
from pyort.plan.lower.operators.arithmetic import (
    FLOATS,
    INTEGERS,
    NUMBER_CASES,
    combine,
    converted,
    multiply,
    number,
    truth,
    where,
)
from pyort.plan.lower.operators.categories import NgramRows
from pyort.plan.lower.operators.embeddings import refusing_negatives
from pyort.plan.lower.operators.gathering import taken
from pyort.plan.lower.operators.scores import ML
from pyort.plan.select.registry import ANY_NUMBER, Declined, lowering, require_type


def _per_feature(plan: Builder, values: Array, dtype: DType) -> Tensor:
    """Gives one value for all the features, or one for each."""
    return plan.constant(values.astype(dtype, copy=False).reshape(() if values.size == 1 else -1))


def _compared(plan: Builder, operation: int, x: Term, bound: float) -> Term:
    """Compares a number with `x`, in the type that numpy would take."""
    require_type((*FLOATS, *INTEGERS), x)
    dtype = x.dtype if x.dtype in FLOATS else INT64 if isinstance(bound, int) else FLOAT64
    return apply(plan, operation, number(plan, bound, dtype), x, dtype=BOOL, register_type=dtype)


@lowering("Scaler", domain=ML, cases=NUMBER_CASES, elementwise=True)
def scaler(plan: Builder, x: Term, *, scaling: Any) -> Term:
    dtype = np.result_type(x.dtype, FLOAT32)
    shifted = combine(plan, lib.OP_SUB, converted(plan, x, dtype), _per_feature(plan, scaling.offset, dtype))
    return converted(plan, multiply(plan, shifted, _per_feature(plan, scaling.scale, dtype)), FLOAT32)


@lowering("Binarizer", domain=ML, cases=NUMBER_CASES, elementwise=True)
def binarizer(plan: Builder, x: Term, *, threshold: float) -> Term:
    return converted(plan, _compared(plan, lib.OP_LESS, x, float(threshold)), x.dtype)


@lowering("Imputer", domain=ML, cases=NUMBER_CASES, elementwise=True)
def imputer(plan: Builder, x: Term, *, imputation: Any) -> Term:
    if imputation.replaced == imputation.replaced:
        is_replaced = _compared(plan, lib.OP_EQUAL, x, imputation.replaced)
    else:
        is_replaced = truth(plan, lib.OP_UNEQUAL, x, x)
    return where(plan, is_replaced, _per_feature(plan, imputation.values, x.dtype), x)


@lowering("Normalizer", domain=ML, cases=NUMBER_CASES, approximate=True)
def normalizer(plan: Builder, x: Term, *, norm: str) -> Term:
    kind = getattr(lib, f"NORM_{norm}")
    if isinstance(x, NgramRows) and (sparse := x.normalized(plan, kind)):
        return sparse
    rows = plan.dense(x if x.dtype in FLOATS else converted(plan, x, FLOAT64))
    out, sizes = plan.allocate(FLOAT32, x.shape), {"rows": prod(x.shape[:-1]), "width": x.shape[-1]}
    plan.call("unit_rows", x=rows, out=out, element=ELEMENTS[rows.dtype], norm=kind, **sizes)
    return out


@lowering("ArrayFeatureExtractor", domain=ML, cases=ANY_NUMBER)
def extract_features(plan: Builder, x: Term, indices: Term) -> Tensor:
    """Gives a view if the indices are constants that count up, and otherwise gathers."""
    axis, known = x.ndim - 1, indices.constant
    if known is None:
        flat = plan.reshape(refusing_negatives(plan, indices), (indices.size,))
        return plan.reshape(taken(plan, x, flat, axis), plan.shape)
    if known.min() < 0 or int(known.max()) >= x.shape[axis]:
        raise Declined("an index is out of bounds")
    if (np.diff(known.reshape(-1)) == 1).all():
        return plan.reshape(plan.tensor(x).sliced(axis, int(known.min()), known.size), plan.shape)
    return plan.reshape(taken(plan, x, plan.constant(known.reshape(-1).astype(INT64)), axis), plan.shape)


@lowering("FeatureVectorizer", domain=ML, cases=NUMBER_CASES)
def join_features(plan: Builder, *inputs: Term, inputdimensions: tuple[int, ...]) -> Tensor:
    """Writes each input into its place, cut or padded to its width."""
    out, start = plan.allocate(FLOAT32, plan.shape), 0
    for x, width in zip(inputs, inputdimensions):
        own = prod(x.shape[x.ndim > 1 :])
        kept = minimum(own, width)
        part = plan.reshape(converted(plan, x, FLOAT32), (plan.shape[0], own))
        plan.write(part.sliced(1, 0, kept), out.sliced(1, start, kept))
        plan.write(number(plan, 0), out.sliced(1, start + kept, width - kept))
        start += width
    return out
