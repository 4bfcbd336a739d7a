"""One step of a training optimizer. The inputs are all the weights, then their gradients, then each kind of state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyort.base.errors import InvalidGraph
from pyort.ops.operands import Array, Floating, Integer
from pyort.ops.registry import op
from pyort.ops.standard.lookup import require_choice
from pyort.ops.standard.patterns import only_element

_TRAINING: dict[str, Any] = {"domain": "ai.onnx.preview.training", "dtype": None}


def _for_each_weight(
    update: Callable[..., tuple[Array, ...]], tensors: Sequence[Array], kinds: int
) -> tuple[Array, ...]:
    count, left = divmod(len(tensors), kinds)
    if left or not count:
        raise InvalidGraph(f"expected {kinds} tensors for each weight, got {len(tensors)} in all")
    results = [update(*tensors[index::count]) for index in range(count)]
    return tuple(result for kind in zip(*results, strict=True) for result in kind)


def _scalars(rate: Array, count: Array) -> tuple[float, int]:
    return only_element(rate, "the learning rate"), only_element(count, "the update count")


@op("Adagrad", **_TRAINING)
def adagrad(
    rate: Floating,
    count: Integer,
    *tensors: Floating,
    decay_factor: float = 0.0,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
) -> tuple[Array, ...]:
    initial_rate, steps = _scalars(rate, count)
    decayed_rate = float(np.divide(initial_rate, 1 + steps * decay_factor))

    def update(x: Array, gradient: Array, squares: Array) -> tuple[Array, ...]:
        gradient = gradient + norm_coefficient * x
        squares = squares + gradient * gradient
        return x - decayed_rate * gradient / (np.sqrt(squares) + epsilon), squares

    return _for_each_weight(update, tensors, 3)


@op("Momentum", **_TRAINING)
def momentum(
    rate: Floating, count: Integer, *tensors: Floating, alpha: float, beta: float, mode: str, norm_coefficient: float
) -> tuple[Array, ...]:
    require_choice("'mode'", mode, ("standard", "nesterov"))
    step_size, steps = _scalars(rate, count)

    def update(x: Array, gradient: Array, velocity: Array) -> tuple[Array, ...]:
        gradient = gradient + norm_coefficient * x
        velocity = alpha * velocity + (beta if steps > 0 else 1) * gradient
        return x - step_size * (gradient + alpha * velocity if mode == "nesterov" else velocity), velocity

    return _for_each_weight(update, tensors, 3)


@op("Adam", **_TRAINING)
def adam(
    rate: Floating,
    count: Integer,
    *tensors: Floating,
    alpha: float = 0.9,
    beta: float = 0.999,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
    norm_coefficient_post: float = 0.0,
) -> tuple[Array, ...]:
    step_size, steps = _scalars(rate, count)
    if steps > 0:  # the averages start at zero, and so are too small at first
        step_size *= float(np.sqrt(1 - np.power(beta, steps)) / (1 - np.power(alpha, steps)))

    def update(x: Array, gradient: Array, mean: Array, mean_square: Array) -> tuple[Array, ...]:
        gradient = gradient + norm_coefficient * x
        mean = alpha * mean + (1 - alpha) * gradient
        mean_square = beta * mean_square + (1 - beta) * gradient * gradient
        moved = x - step_size * mean / (np.sqrt(mean_square) + epsilon)
        return (1 - norm_coefficient_post) * moved, mean, mean_square

    return _for_each_weight(update, tensors, 4)
