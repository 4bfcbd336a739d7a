"""A case is a node and a description of its inputs, from which a model and its feeds are drawn at two sizes.

    node("Softmax", floats((1, 128), 1000), axis=-1)

A pair stands for a number that differs between the small and the realistic size. The model leaves such a dimension
free. An input that is described by a `Tensor` is fed, unless it is `.constant`. A plain number, list or array is a
constant, of int64 or float32 unless it has a type. An attribute may be a `Tensor` too, and is then a list.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

SIZES = ("small", "realistic")
Size = int | tuple[int, int]
Draw = Callable[..., Any]
_DOMAINS = {"ms": "com.microsoft", "ml": "ai.onnx.ml"}
_SETTINGS = ("outputs", "opset", "tolerance", "random", "refused", "note")
_PROSE = "the of and to in is that it was for on are as with They At Be this from have or by one had not but what"
_WORDS = _PROSE.split()


def _at(size: int, number: Any) -> Any:
    return number[size] if isinstance(number, tuple) else number


@dataclass(frozen=True)
class Tensor:
    """`draw` takes a generator, the shape, and the `arguments`, each at the size in question."""

    draw: Draw
    shape: tuple[Size, ...]
    dtype: str
    arguments: tuple[Any, ...] = ()
    is_constant: bool = False

    @property
    def constant(self) -> Tensor:
        return replace(self, is_constant=True)

    def of(self, dtype: str) -> Tensor:
        return replace(self, dtype=dtype)

    def shape_at(self, size: int) -> list[int]:
        return [_at(size, length) for length in self.shape]

    def array(self, random: np.random.Generator, size: int) -> np.ndarray:
        shape = self.shape_at(size)
        drawn = self.draw(random, shape, *(_at(size, argument) for argument in self.arguments))
        return np.asarray(drawn).astype(object if self.dtype == "string" else self.dtype).reshape(shape)


def floats(*shape: Size, scale: float = 1) -> Tensor:
    return Tensor(lambda random, shape: random.standard_normal(shape, np.float32) * scale, shape, "float32")


def weights(*shape: Size) -> Tensor:
    return floats(*shape, scale=0.05).constant


def between(low: Any, high: Any, *shape: Size) -> Tensor:
    return Tensor(lambda random, shape, low, high: random.uniform(low, high, shape), shape, "float32", (low, high))


def scales(*shape: Size) -> Tensor:
    return between(0.002, 0.01, *shape).constant


def integers(low: Size, high: Size, *shape: Size) -> Tensor:
    """From `low` up to, but without, `high`."""
    return Tensor(lambda random, shape, low, high: random.integers(low, high, shape), shape, "int64", (low, high))


def distinct(high: Size, *shape: Size) -> Tensor:
    """Integers from 0 up to `high`, of which no two are equal."""
    return Tensor(lambda random, shape, high: random.permutation(high)[: np.prod(shape)], shape, "int64", (high,))


def octets(*shape: Size) -> Tensor:
    return integers(0, 256, *shape).of("uint8")


def byte_weights(*shape: Size) -> Tensor:
    """They have 7 bits, so that ONNX Runtime's sums don't saturate on a processor without VNNI."""
    return integers(-63, 64, *shape).of("int8").constant


def truths(*shape: Size, share: float = 0.5) -> Tensor:
    return Tensor(lambda random, shape: random.random(shape) < share, shape, "bool")


def choices(options: Iterable[Any], *shape: Size) -> Tensor:
    options = np.array(list(options))
    dtype = "string" if options.dtype.kind == "U" else options.dtype.name
    return Tensor(lambda random, shape: random.choice(options, shape), shape, dtype)


def words(*shape: Size) -> Tensor:
    return choices(_WORDS, *shape)


def sentences(*shape: Size, length: int = 12) -> Tensor:
    def draw(random: np.random.Generator, shape: list[int]) -> list[str]:
        return [" ".join(row) for row in random.choice(_WORDS, (np.prod(shape), length))]

    return Tensor(draw, shape, "string")


def fed(small: Any, realistic: Any = None) -> Tensor:
    """An input with the given elements, which may differ between the sizes."""
    arrays = _literal(small), _literal(small if realistic is None else realistic)
    shape = tuple(a if a == b else (a, b) for a, b in zip(arrays[0].shape, arrays[1].shape, strict=True))
    return Tensor(lambda random, shape, array: array, shape, arrays[0].dtype.name, (arrays,))


def by_size(small: Any, realistic: Any) -> Tensor:
    """A constant or an attribute that differs between the sizes."""
    return fed(small, realistic).constant


def _literal(value: Any) -> np.ndarray:
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype == np.float64 and not hasattr(value, "dtype") else array


@dataclass(frozen=True)
class Map:
    """An input that is a map from `keys` to floats."""

    keys: Tensor


@dataclass(frozen=True)
class Case:
    """`tolerance` bounds the norm of the differences from ONNX Runtime's outputs, as a share of the norm of those.

    Without one, floats get the usual one for their type, and integers must be equal. Outputs that are `random` only
    have to have the same mean and deviation. With `text`, the graph has those nodes in place of the operator's one.
    A case that is `refused` is not raced, and shows that ONNX Runtime can't run an operator whose schema it has.
    """

    domain: str
    operator: str
    inputs: Mapping[str, Any]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    outputs: int = 1
    opset: int = 21
    tolerance: float | None = None
    random: bool = False
    refused: bool = False
    text: str = ""
    note: str = ""

    @property
    def name(self) -> str:
        prefix = "".join(f"{short}." for short, domain in _DOMAINS.items() if domain == self.domain)
        return prefix + self.operator

    def title(self, size: int) -> str:
        """The inputs that are fed, with the attributes that are short."""
        tensors = [x for x in self.inputs.values() if isinstance(x, Tensor) and not x.is_constant]
        parts = [f"{x.dtype}[{','.join(map(str, x.shape_at(size)))}]" for x in tensors[:2]]
        for name, value in self.attributes.items():
            if isinstance(value, int | float | str | list) and len(text := str(value).replace(" ", "")) < 20:
                parts.append(f"{name}={text}")
        return " ".join([*parts, self.note]).strip()

    def build(self, size: int) -> tuple[bytes, dict[str, Any]]:
        """The model and its feeds."""
        random = np.random.default_rng(size)
        ports, constants, feeds = [], [], {}
        for name, x in self.inputs.items():
            if isinstance(x, Map):
                keys = x.keys.array(random, size)
                feeds[name] = dict(zip(keys.tolist(), random.random(len(keys)).tolist(), strict=True))
                values = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [])
                ports.append(helper.make_value_info(name, helper.make_map_type_proto(_type_code(keys), values)))
            elif isinstance(x, Tensor) and not x.is_constant:
                feeds[name] = x.array(random, size)
                shape = [f"n{length[0]}_{length[1]}" if isinstance(length, tuple) else length for length in x.shape]
                ports.append(helper.make_tensor_value_info(name, _type_code(feeds[name]), shape))
            elif x is not None:
                array = x.array(random, size) if isinstance(x, Tensor) else _literal(x)
                constants.append(numpy_helper.from_array(array, name))
        results = [f"y{index}" for index in range(self.outputs)]
        nodes = self._nodes(results, random, size)
        graph = helper.make_graph(nodes, "case", ports, [*map(helper.make_empty_tensor_value_info, results)], constants)
        opsets = {"": self.opset} | {node.domain: 1 for node in nodes if node.domain}
        if self.domain == _DOMAINS["ml"]:
            opsets |= {"": 21, self.domain: 3 if self.opset == 21 else self.opset}
        imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
        return helper.make_model(graph, opset_imports=imports, ir_version=11).SerializeToString(), feeds

    def _nodes(self, results: list[str], random: np.random.Generator, size: int) -> list[onnx.NodeProto]:
        if self.text:
            return list(onnx.parser.parse_graph(f"case () => () {{ {self.text} }}").node)
        attributes = {}
        for name, value in self.attributes.items():
            if isinstance(value, np.ndarray):
                value = numpy_helper.from_array(value)
            attributes[name] = value.array(random, size).tolist() if isinstance(value, Tensor) else value
        names = ["" if x is None else name for name, x in self.inputs.items()]
        return [helper.make_node(self.operator, names, results, domain=self.domain, **attributes)]


def _type_code(array: np.ndarray) -> int:
    return helper.np_dtype_to_tensor_dtype(array.dtype)


def _case(name: str, inputs: Mapping[str, Any], settings: dict[str, Any], **fields: Any) -> Case:
    domain, _, operator = name.rpartition(".")
    fields |= {key: settings.pop(key) for key in _SETTINGS if key in settings}
    return Case(_DOMAINS.get(domain, domain), operator, inputs, settings, **fields)


def node(name: str, *inputs: Any, **attributes: Any) -> Case:
    """A name may start with a domain, or with `ms.` or `ml.`. Keywords that are fields of `Case` are no attributes."""
    return _case(name, {f"x{index}": x for index, x in enumerate(inputs)}, attributes)


def each(names: str, *inputs: Any, **attributes: Any) -> list[Case]:
    """The same case for several operators, whose names are separated by spaces."""
    return [node(name, *inputs, **attributes) for name in names.split()]


def graph(name: str, text: str, *inputs: Any, **settings: Any) -> Case:
    """For an operator that needs others around it. The nodes' ONNX text reads x0, x1... and gives y0, y1..."""
    outputs = len(set(re.findall(r"\by\d\b", text)))
    return _case(name, {f"x{index}": x for index, x in enumerate(inputs)}, settings, text=text, outputs=outputs)
