"""Operators that draw random numbers. ONNX fixes their distributions, and leaves the generator open."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument, InvalidGraph
from pyort.graph.dims import Shape
from pyort.memory.element_types import BOOL, INT32, INT64, DType, dtype_of, is_floating, name_of
from pyort.ops.operands import Array, Boolean, Floating
from pyort.ops.registry import op
from pyort.ops.rules import Operand, require_rank, same_shape
from pyort.ops.standard.patterns import only_element

_default_seeds: Iterator[int] | None = None


def set_default_seed(seed: int) -> None:
    """For the nodes without a seed of their own that are loaded from now on."""
    global _default_seeds
    _default_seeds = count(seed)


def has_default_seed() -> bool:
    return _default_seeds is not None


class Source:
    """A node's random numbers. With a seed, every session goes through the same series, run after run."""

    def __init__(self, *, seed: float | None = None) -> None:
        self._seeded = None
        seed = next(_default_seeds) if seed is None and _default_seeds else seed
        if seed is not None:
            # The Mersenne Twister is the one generator whose series numpy promises never to change.
            whole = float(seed).is_integer()
            self._seeded = np.random.RandomState(int(seed) % 2**32 if whole else np.float32(seed).view(np.uint32))

    @property
    def is_seeded(self) -> bool:
        return self._seeded is not None

    def generator(self) -> Any:
        """Without a seed there is no state, so forked processes don't repeat one another."""
        return self._seeded or np.random.default_rng()


class _Distribution(Source):
    def __init__(self, seed: float | None, dtype: int | None, shape: tuple[int, ...] = ()) -> None:
        super().__init__(seed=seed)
        if any(dim < 0 for dim in shape):
            raise InvalidGraph(f"expected no negative size in 'shape', got {list(shape)}")
        self.dtype = dtype_of(dtype) if dtype else None
        self.shape = shape


def _drawn_type(*like: Operand, source: _Distribution) -> DType:
    return like[0].dtype if source.dtype is None else source.dtype


def _floating_type(*like: Operand, source: _Distribution) -> DType:
    dtype = _drawn_type(*like, source=source)
    if not is_floating(dtype):
        raise InvalidGraph(f"expected to draw floating-point numbers, got the type {name_of(dtype)}")
    return dtype


class Normal(_Distribution):
    def __init__(
        self,
        *,
        shape: tuple[int, ...],
        dtype: int = 1,
        mean: float = 0.0,
        scale: float = 1.0,
        seed: float | None = None,
    ) -> None:
        super().__init__(seed, dtype, shape)
        self.mean, self.scale = mean, scale

    def draw(self, shape: Shape, dtype: DType) -> Array:
        return np.asarray(self.generator().standard_normal(shape) * self.scale + self.mean).astype(dtype)


class Uniform(_Distribution):
    def __init__(
        self, *, shape: tuple[int, ...], dtype: int = 1, high: float = 1.0, low: float = 0.0, seed: float | None = None
    ) -> None:
        super().__init__(seed, dtype, shape)
        self.low, self.high = low, high

    def draw(self, shape: Shape, dtype: DType) -> Array:
        y = np.asarray(self.generator().random(shape) * (self.high - self.low) + self.low).astype(dtype)
        low, high = np.array(self.low).astype(dtype), np.array(self.high).astype(dtype)
        # Rounding can reach `high`, which callers count on never getting: floor(y * n) is used as an index.
        return np.where(y == high, np.nextafter(high, low), y)


def _normal_like(*, dtype: int = 0, mean: float = 0.0, scale: float = 1.0, seed: float | None = None) -> Normal:
    return Normal(shape=(), dtype=dtype, mean=mean, scale=scale, seed=seed)


def _uniform_like(*, dtype: int = 0, high: float = 1.0, low: float = 0.0, seed: float | None = None) -> Uniform:
    return Uniform(shape=(), dtype=dtype, high=high, low=low, seed=seed)


@op("RandomNormal", shape=lambda source: source.shape, dtype=_floating_type, pure=False, prepare=Normal)
@op("RandomUniform", shape=lambda source: source.shape, dtype=_floating_type, pure=False, prepare=Uniform)
def random_numbers(*, source: Normal | Uniform) -> Array:
    return source.draw(source.shape, _floating_type(source=source))


@op("RandomNormalLike", shape=same_shape, dtype=_floating_type, pure=False, prepare=_normal_like)
@op("RandomUniformLike", shape=same_shape, dtype=_floating_type, pure=False, prepare=_uniform_like)
def random_numbers_like(x: Array, *, source: Normal | Uniform) -> Array:
    return source.draw(x.shape, _floating_type(x, source=source))


def _coin(*, dtype: int = 0, seed: float | None = None) -> _Distribution:
    return _Distribution(seed, dtype)


@op("Bernoulli", since=15, shape=same_shape, dtype=_drawn_type, pure=False, prepare=_coin)
def bernoulli(probabilities: Floating, *, source: _Distribution) -> Array:
    hits = source.generator().random(probabilities.shape) < probabilities.astype(np.float64)
    return hits.astype(_drawn_type(probabilities, source=source))


def _urn(*, dtype: int = 6, sample_size: int = 1, seed: float | None = None) -> _Distribution:
    if dtype_of(dtype) not in (INT32, INT64) or sample_size < 0:
        got = f"{sample_size} of {name_of(dtype_of(dtype))}"
        raise InvalidGraph(f"expected 0 or more samples of int32 or int64, got {got}")
    return _Distribution(seed, dtype, (sample_size,))


def _samples_shape(logits: Operand, *, source: _Distribution) -> Shape:
    require_rank(logits, 2, "logits")
    return logits.shape[0], *source.shape


@op("Multinomial", since=7, shape=_samples_shape, dtype=_drawn_type, pure=False, prepare=_urn)
def multinomial(logits: Floating, *, source: _Distribution) -> Array:
    samples = np.empty(_samples_shape(logits, source=source), source.dtype)
    generator = source.generator()
    for index, row in enumerate(logits.astype(np.float64)):
        largest = row.max(initial=-np.inf)
        if not largest > -np.inf:
            raise InvalidArgument(f"row {index} of the logits has a NaN, or no class that can be drawn")
        bounds = np.where(row == largest, 1, np.exp(row - largest)).cumsum()
        samples[index] = np.searchsorted(bounds / bounds[-1], generator.random(source.shape), side="right")
    return samples


def _dropped(x: Array, ratio: float, source: Source) -> tuple[Array, Array]:
    if not 0 <= ratio < 1:
        raise InvalidArgument(f"expected a ratio of at least 0 and less than 1, got {ratio}")
    kept = np.asarray(source.generator().random(x.shape) >= ratio)
    return (x.astype(np.float64) * kept / (1 - ratio)).astype(x.dtype), kept


def _with_mask_type(x: Operand, *_: Any, **__: Any) -> list[DType]:
    return [x.dtype, BOOL]


@op("Dropout", since=12, shape=same_shape, dtype=_with_mask_type, pure=False, prepare=Source)
def dropout(
    x: Floating, ratio: Floating | None = None, training_mode: Boolean | None = None, *, source: Source
) -> tuple[Array, Array]:
    if training_mode is None or not only_element(training_mode, "'training_mode'"):
        return x, np.broadcast_to(True, x.shape)
    return _dropped(x, 0.5 if ratio is None else only_element(ratio, "'ratio'"), source)


@op("Dropout", since=10, shape=same_shape, dtype=_with_mask_type)
def dropout_in_inference(x: Floating, *, ratio: float = 0.5) -> tuple[Array, Array]:
    """Opsets 7 to 11 have no way to ask for training."""
    return x, np.broadcast_to(True, x.shape)


@op("Dropout", since=7, shape=same_shape)
def dropout_with_floating_mask(x: Floating, *, ratio: float = 0.5) -> tuple[Array, Array]:
    return x, np.broadcast_to(np.ones((), x.dtype), x.shape)


@op("Dropout", shape=same_shape, pure=False)
def dropout_unless_testing(x: Floating, *, is_test: int = 0, ratio: float = 0.5) -> tuple[Array, Array]:
    if is_test:
        return dropout_with_floating_mask(x)
    y, kept = _dropped(x, ratio, Source())
    return y, kept.astype(x.dtype)
