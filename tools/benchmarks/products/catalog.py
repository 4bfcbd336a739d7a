"""The products that are timed, what bounds each of them, and their place in the cache."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.installs import cached_folder
from benchmarks.models import Feeds
from benchmarks.products.operators import (
    ConvInteger,
    DynamicQuantizeMatMul,
    MatMul,
    MatMulBnb4,
    MatMulInteger,
    MatMulNBits,
    Matrices,
    Operator,
    QLinearConv,
    random_array,
)

# Raise this when an operator writes another model, so that no cache serves the old one.
_REVISION = 1
# The weights of a product of one row, and the buffer that measures the memory's bandwidth, have this size.
STREAMED_BYTES = 128 * 2**20


class Product(NamedTuple):
    """`limit` is the kind of peak that bounds it, if any does. `work` is a run's operations or bytes."""

    group: str
    operator: Operator
    limit: str = ""
    work: int = 0

    @property
    def name(self) -> str:
        return f"{self.operator.title}, {self.operator.shape}"

    def path(self) -> Path:
        def write(folder: Path) -> None:
            (folder / "model.onnx").write_bytes(self.operator.model(np.random.default_rng(1)))

        name = re.sub(r"\W+", "-", self.name)
        return cached_folder(f"products-{_REVISION}/{name}", write) / "model.onnx"

    def feeds(self, random: np.random.Generator) -> Feeds:
        return {"x": random_array(random, self.operator.input_type, *self.operator.input_shape)}


def _matrix_products(*sizes: int) -> list[Matrices]:
    """Every format of weights, at these rows, depth and columns."""
    return [
        *(MatMul(*sizes, element_type) for element_type in ("float32", "float16", "float64")),
        MatMulInteger(*sizes),
        DynamicQuantizeMatMul(*sizes),
        *(MatMulNBits(*sizes, bits, 32, level) for bits in (2, 4, 8) for level in (0, 4)),
        MatMulBnb4(*sizes),
    ]


def _computed(group: str, operator: Operator) -> Product:
    return Product(group, operator, operator.arithmetic, 2 * operator.multiply_adds)


def _streamed(operator: Matrices) -> Product:
    """It gets as many columns as make its weights about `STREAMED_BYTES`."""
    operator.columns *= STREAMED_BYTES // operator.weight_bytes
    return Product("one row", operator, "memory", operator.weight_bytes)


PRODUCTS = [
    *(_computed("many rows", operator) for operator in _matrix_products(256, 1024, 1024)),
    _computed("many rows", MatMul(64, 768, 768, "float16")),
    _computed("many rows", MatMulNBits(32, 1024, 2048, 4, 16, 4)),
    _computed("convolution", QLinearConv(256, 256, 28, 1)),
    _computed("convolution", QLinearConv(128, 128, 28, 3)),
    _computed("convolution", QLinearConv(144, 144, 56, 3, groups=144)),
    _computed("convolution", ConvInteger(64, 64, 56, 3)),
    *map(_streamed, _matrix_products(1, 4096, 64)),
    # Its weights stay in the caches, so neither the memory nor the arithmetic bounds it.
    Product("one row", MatMulNBits(1, 1024, 2048, 8, 128, 4)),
]
