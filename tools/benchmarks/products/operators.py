"""The kinds of product. Each describes its input and its work, and writes a model of one node with random weights."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from benchmarks.models import from_text

_TYPE_NAMES = {"float32": "float", "float64": "double"}


class Operator(Protocol):
    """A model with the input `x` and the output `y`.

    `arithmetic` names the peak that bounds it. `tolerance` is a share of the largest output. It `saturates` in the
    sense of `zoo.catalog.Model`.
    """

    title: str
    shape: str
    input_type: str
    input_shape: tuple[int, ...]
    multiply_adds: int
    arithmetic: str
    tolerance: float
    saturates: bool

    def model(self, random: np.random.Generator) -> bytes: ...


def random_array(random: np.random.Generator, element_type: str, *shape: int) -> np.ndarray:
    """Integers span their type's range, and floats lie between -1 and 1."""
    if np.dtype(element_type).kind == "f":
        return random.uniform(-1, 1, shape).astype(element_type)
    return random.integers(0, 256, shape, np.uint8).view(element_type)


def _model(operator: Operator, output_type: str, node: str, **weights: Any) -> bytes:
    x, y = (_TYPE_NAMES.get(name, name) for name in (operator.input_type, output_type))
    sizes, unknown = ",".join(map(str, operator.input_shape)), ",".join("?" * len(operator.input_shape))
    return from_text(f"({x}[{sizes}] x) => ({y}[{unknown}] y) {{ y = {node} }}", **weights)


@dataclass
class Matrices:
    """A product of `rows` x `depth` activations and `depth` x `columns` weights."""

    rows: int
    depth: int
    columns: int

    input_type = "float32"
    saturates = False

    @property
    def shape(self) -> str:
        return f"{self.rows}x{self.depth}x{self.columns}"

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.rows, self.depth

    @property
    def multiply_adds(self) -> int:
        return self.rows * self.depth * self.columns

    @property
    def weight_bytes(self) -> int:
        """The weights and their scales, as the model stores them."""
        return self.depth * self.columns


@dataclass
class MatMul(Matrices):
    input_type: str = "float32"

    def __post_init__(self) -> None:
        self.title = f"MatMul {self.input_type}"
        self.arithmetic = "float64" if self.input_type == "float64" else "float32"
        self.tolerance = {"float16": 2e-3, "float32": 1e-4, "float64": 1e-12}[self.input_type]

    @property
    def weight_bytes(self) -> int:
        return self.depth * self.columns * np.dtype(self.input_type).itemsize

    def model(self, random: np.random.Generator) -> bytes:
        weights = random_array(random, self.input_type, self.depth, self.columns)
        return _model(self, self.input_type, "MatMul(x, w)", w=weights)


class MatMulInteger(Matrices):
    title, input_type, arithmetic, tolerance, saturates = "MatMulInteger", "uint8", "int8", 0, True

    def model(self, random: np.random.Generator) -> bytes:
        weights = random_array(random, "int8", self.depth, self.columns)
        node = "MatMulInteger(x, w, x_zero, w_zero)"
        return _model(self, "int32", node, w=weights, x_zero=np.uint8(120), w_zero=np.int8(0))


class DynamicQuantizeMatMul(Matrices):
    # A last bit can move an activation to the next of its 256 steps.
    title, arithmetic, tolerance, saturates = "DynamicQuantizeMatMul", "int8", 1e-3, True

    def model(self, random: np.random.Generator) -> bytes:
        weights = random_array(random, "int8", self.depth, self.columns)
        node = "com.microsoft.DynamicQuantizeMatMul(x, w, scale, zero)"
        return _model(self, "float32", node, w=weights, scale=np.float32(0.01), zero=np.int8(0))


@dataclass
class _Blocks(Matrices):
    """Each `block` of weights along the depth has a float32 scale."""

    bits: int
    block: int

    @property
    def weight_bytes(self) -> int:
        return self.depth * self.columns // self.block * (self.block * self.bits // 8 + 4)

    def _weights(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        blocks = self.depth // self.block
        codes = random_array(random, "uint8", self.columns, blocks, self.block * self.bits // 8)
        return codes, 0.01 + 0.005 * random_array(random, "float32", self.columns * blocks)


@dataclass
class MatMulNBits(_Blocks):
    """At `accuracy_level` 4, a runtime may round the activations to 8 bits."""

    accuracy_level: int = 0

    def __post_init__(self) -> None:
        rounds = self.accuracy_level == 4
        self.title = f"MatMulNBits {self.bits} bits, block {self.block}" + ", level 4" * rounds
        self.arithmetic, self.tolerance = ("int8", 2e-2) if rounds else ("float32", 1e-4)

    def model(self, random: np.random.Generator) -> bytes:
        codes, scales = self._weights(random)
        sizes = f"K = {self.depth}, N = {self.columns}, bits = {self.bits}, block_size = {self.block}"
        node = f"com.microsoft.MatMulNBits<{sizes}, accuracy_level = {self.accuracy_level}>(x, w, scales)"
        return _model(self, "float32", node, w=codes, scales=scales)


@dataclass
class MatMulBnb4(_Blocks):
    bits: int = 4
    block: int = 64

    title, arithmetic, tolerance = "MatMulBnb4 NF4", "float32", 1e-4

    def model(self, random: np.random.Generator) -> bytes:
        codes, scales = self._weights(random)
        sizes = f"K = {self.depth}, N = {self.columns}, block_size = {self.block}"
        node = f"com.microsoft.MatMulBnb4<{sizes}, quant_type = 1>(x, w, scales)"
        return _model(self, "float32", node, w=codes.ravel(), scales=scales)


@dataclass
class _Convolution:
    """It keeps the size of one square image of `side` pixels."""

    channels: int
    filters: int
    side: int
    kernel: int
    groups: int = 1

    input_type, arithmetic = "uint8", "int8"

    @property
    def shape(self) -> str:
        return f"{self.channels} to {self.filters} at {self.side}x{self.side}"

    @property
    def input_shape(self) -> tuple[int, ...]:
        return 1, self.channels, self.side, self.side

    @property
    def multiply_adds(self) -> int:
        return self.side**2 * self.filters * self._depth

    @property
    def _depth(self) -> int:
        return self.channels // self.groups * self.kernel**2

    @property
    def _attributes(self) -> str:
        return f"group = {self.groups}, pads = {[self.kernel // 2] * 4}"

    def _weights(self, random: np.random.Generator, element_type: str) -> np.ndarray:
        return random_array(random, element_type, self.filters, self.channels // self.groups, self.kernel, self.kernel)


class QLinearConv(_Convolution):
    tolerance, saturates = 1.5 / 255, True  # An output may round to the next step.

    @property
    def title(self) -> str:
        return f"QLinearConv {self.kernel}x{self.kernel}" + ", depthwise" * (self.groups == self.channels)

    def model(self, random: np.random.Generator) -> bytes:
        node = f"QLinearConv<{self._attributes}>(x, scale, zero, w, scale, w_zero, y_scale, zero)"
        # A uniform byte deviates by 74. Outputs that deviate by 40 steps fill their range, and few of them are clipped.
        scale = np.float32(0.02)
        y_scale = np.float32((74 * scale) ** 2 * np.sqrt(self._depth) / 40)
        weights = self._weights(random, "int8")
        return _model(
            self, "uint8", node, w=weights, scale=scale, y_scale=y_scale, zero=np.uint8(120), w_zero=np.int8(0)
        )


class ConvInteger(_Convolution):
    tolerance, saturates = 0, False

    @property
    def title(self) -> str:
        return f"ConvInteger {self.kernel}x{self.kernel}"

    def model(self, random: np.random.Generator) -> bytes:
        node = f"ConvInteger<{self._attributes}>(x, w, zero, zero)"
        return _model(self, "int32", node, w=self._weights(random, "uint8"), zero=np.uint8(120))
