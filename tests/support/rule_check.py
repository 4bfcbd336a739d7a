"""Holds an operator's type and shape rules to what its definition really returns.

Kernels trust the rules for the sizes of their buffers, so every definition that runs in a test is checked: with plain
numbers, with symbols as the planner has them, and with unknown sizes as they are while loading.
"""

from types import SimpleNamespace

import numpy as np

from pyort.graph.dims import Expr, Symbols, example_of, unknown_dim
from pyort.graph.facts import Fact
from pyort.ops.inference import infer


class WrongRule(BaseException):
    """Not an Exception, so that the engine can't turn it into an ordinary error."""


def _facts(operator, inputs, dimension, keep_content):
    facts = []
    for index, data in enumerate(inputs):
        if not isinstance(data, np.ndarray):
            facts.append(None if data is None else Fact())
        elif index in operator.shaped_by:
            facts.append(Fact(data.dtype, data.shape, data if keep_content else None))
        else:
            facts.append(Fact(data.dtype, tuple(dimension(f"s{index}_{a}", n) for a, n in enumerate(data.shape))))
    return facts


def check_rules(operator, inputs, attributes, outputs):
    if any(callable(value) for value in attributes.values()):  # the rules of control flow read graphs
        return
    node = SimpleNamespace(operator=operator, attributes=attributes, outputs=outputs)
    modes = {
        "numbers": (lambda _, size: size, True),
        "symbols": (Symbols().symbol, True),
        "unknown sizes": (lambda *_: unknown_dim(), True),
        "unknown contents": (lambda _, size: size, False),
    }
    for mode, (dimension, keep_content) in modes.items():
        place = f"the rules of {operator.name} (opset {operator.since}), on {mode},"
        try:
            facts = infer(node, _facts(operator, inputs, dimension, keep_content))
        except Exception as error:
            raise WrongRule(f"{place} refuse inputs that the definition takes: {error!r}") from error
        for fact, output in zip(facts, outputs, strict=True):
            if output is not None and not _fits(fact, output):
                got = f"{output.dtype}{output.shape}" if isinstance(output, np.ndarray) else type(output).__name__
                raise WrongRule(f"{place} say {fact.known_dtype}{fact.known_shape}, and the definition gives {got}")


def _fits(fact, output):
    if not isinstance(output, np.ndarray):
        return isinstance(output, (list, dict)) and fact.known_dtype is None and fact.known_shape is None
    if fact.known_dtype is not None and fact.known_dtype != output.dtype:
        return False
    if fact.known_shape is None:
        return True
    return fact.ndim == output.ndim and all(
        (isinstance(dim, Expr) and dim.example is None) or example_of(dim) == size
        for dim, size in zip(fact.shape, output.shape, strict=True)
    )
