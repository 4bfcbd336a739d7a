"""Operators that select, join, fill in and scale numeric features."""

from __future__ import annotations

import numpy as np

from pyort.base.errors import InvalidArgument, InvalidGraph
from pyort.graph.dims import Shape, surely
from pyort.memory.element_types import FLOAT32, INT64
from pyort.memory.values import check_shape
from pyort.ops.ml.scores import FLOAT64, ML, as_rows
from pyort.ops.operands import Array, Integer, Numeric
from pyort.ops.registry import op
from pyort.ops.rules import Operand, fixed_type, require_equal, same_shape
from pyort.ops.standard.lookup import column, require_choice, the_one_of


def _extracted_shape(x: Operand, indices: Operand) -> Shape:
    if x.ndim == 0:
        raise InvalidArgument("expected an input with at least one dimension, got a scalar")
    return (*(x.shape[:-1] or (1,)), indices.size)


@op("ArrayFeatureExtractor", domain=ML, shape=_extracted_shape)
def array_feature_extractor(x: Array, indices: Integer) -> Array:
    _extracted_shape(x, indices)
    outside = indices[(indices < 0) | (indices >= x.shape[-1])]
    if outside.size:
        raise InvalidArgument(f"expected indices from 0 to {x.shape[-1] - 1}, got {outside[0]}")
    return np.atleast_2d(x).take(indices.reshape(-1), -1)


@op("Binarizer", domain=ML, shape=same_shape)
def binarizer(x: Numeric, *, threshold: float = 0.0) -> Array:
    return (x > threshold).astype(x.dtype)


def _joined_shape(*inputs: Operand, inputdimensions: tuple[int, ...]) -> Shape:
    if not inputs or len(inputs) != len(inputdimensions) or min(inputdimensions) < 0:
        raise InvalidArgument(f"expected a width for each of the {len(inputs)} inputs, got {list(inputdimensions)}")
    rows = [x.shape[0] if x.ndim > 1 else 1 for x in inputs]
    for count in rows:
        require_equal(count, rows[0], "the inputs' numbers of rows")
    return rows[0], sum(inputdimensions)


@op("FeatureVectorizer", domain=ML, dtype=fixed_type(FLOAT32), shape=_joined_shape)
def feature_vectorizer(*inputs: Numeric, inputdimensions: tuple[int, ...] = ()) -> Array:
    """Each input is cut or padded to its width."""
    shape: tuple = _joined_shape(*inputs, inputdimensions=inputdimensions)
    check_shape(shape)
    y, start = np.zeros(shape, FLOAT32), 0
    for x, width in zip(inputs, inputdimensions):
        kept = x.reshape(len(y), x.size // max(len(y), 1))[:, :width]
        y[:, start : start + kept.shape[1]] = kept
        start += width
    return y


def _per_feature(x: Operand, name: str, values: Array) -> Array:
    """One value for all features, or one for each, ready to broadcast."""
    if values.size == 1:
        return values.reshape(())
    features = x.shape[-1] if x.ndim else 1
    if surely(lambda: features != values.size):
        raise InvalidArgument(f"expected 1 or {features} values in {name}, one per feature, got {values.size}")
    return values


class Imputation:
    def __init__(
        self,
        *,
        imputed_value_floats: tuple[float, ...] | None = None,
        imputed_value_int64s: tuple[int, ...] | None = None,
        replaced_value_float: float = 0.0,
        replaced_value_int64: int = 0,
    ) -> None:
        self.values = the_one_of(
            imputed_value_floats=(imputed_value_floats, FLOAT32), imputed_value_int64s=(imputed_value_int64s, INT64)
        )
        self.replaced = replaced_value_float if self.values.dtype == FLOAT32 else replaced_value_int64


def _imputed_shape(x: Operand, *, imputation: Imputation) -> Shape:
    _per_feature(x, "the imputed values", imputation.values)
    return x.shape


@op("Imputer", domain=ML, prepare=Imputation, shape=_imputed_shape)
def imputer(x: Numeric, *, imputation: Imputation) -> Array:
    values, replaced = _per_feature(x, "the imputed values", imputation.values), imputation.replaced
    return np.where(x != x if replaced != replaced else x == replaced, values.astype(x.dtype), x)


def _normalized_shape(x: Operand, *, norm: str) -> Shape:
    require_choice("norm", norm, ("MAX", "L1", "L2"))
    as_rows(x)
    return x.shape


@op("Normalizer", domain=ML, dtype=fixed_type(FLOAT32), shape=_normalized_shape)
def normalizer(x: Numeric, *, norm: str = "MAX") -> Array:
    _normalized_shape(x, norm=norm)
    x = x.astype(FLOAT64)
    if norm == "MAX":
        divisors = x.max(-1, keepdims=True, initial=-np.inf)
    else:
        divisors = np.linalg.norm(x, 1 if norm == "L1" else 2, axis=-1, keepdims=True)
    return (x / np.where(divisors == 0, 1, divisors)).astype(FLOAT32)


class Scaling:
    def __init__(self, *, offset: tuple[float, ...] = (), scale: tuple[float, ...] = ()) -> None:
        if min(len(offset), len(scale)) > 1 and len(offset) != len(scale):
            raise InvalidGraph(f"expected as many offsets as scales, got {len(offset)} and {len(scale)}")
        self.offset, self.scale = np.broadcast_arrays(column(offset or (0,), FLOAT32), column(scale or (1,), FLOAT32))


def _scaled_shape(x: Operand, *, scaling: Scaling) -> Shape:
    _per_feature(x, "scale", scaling.scale)
    return x.shape


@op("Scaler", domain=ML, prepare=Scaling, dtype=fixed_type(FLOAT32), shape=_scaled_shape)
def scaler(x: Numeric, *, scaling: Scaling) -> Array:
    offset, scale = _per_feature(x, "offset", scaling.offset), _per_feature(x, "scale", scaling.scale)
    return ((x - offset) * scale).astype(FLOAT32, copy=False)
