"""A graph under construction, with its data and the oracle of each step."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from onnx.helper import make_node

from support.models import make_model, tensor_info
from support.numerics import data
from support.numerics.elementwise import ORACLES


class Free(int):
    """A size that the model doesn't declare. So is any size that is computed from it."""

    def __add__(self, other):
        return Free(int(self) + int(other))

    def __sub__(self, other):
        return Free(int(self) - int(other))

    def __mul__(self, other):
        return Free(int(self) * int(other))

    def __floordiv__(self, other):
        return Free(int(self) // int(other))


class Batch(Free):
    """The size of the axis along which rows are independent."""


class Value(NamedTuple):
    name: str
    shape: tuple[int, ...]


class Step(NamedTuple):
    """One node, or a pattern that a rewrite restores. The oracle takes the inputs' arrays and gives the outputs'."""

    label: str
    inputs: list[str]
    outputs: list[str]
    oracle: Callable


_WHOLE, _POSITIVE = (data.whole, data.counts, data.mask, data.ones), (data.one_sign, data.rectified, data.counts)


class Case:
    """The seed settles the model. Each `variant` has other free sizes.

    Inputs are mostly of `input_kind`. Without one they resemble the weights: whole, of one sign, or normal.
    """

    def __init__(self, seed, variant=0, input_kind=None, has_plain_weights=False):
        self.variant, self.input_kind, self.random = variant, input_kind, np.random.default_rng(seed)
        self.nodes, self.steps, self.outputs = [], [], []
        self.feeds, self.constants, self.shapes, self.kinds = {}, {}, {}, {}
        self.config, self.path, self.rows_are_independent = {}, "", True
        self.turn = 0  # Its producer has had so many seeds before this one.
        self._has_plain_weights, self._is_static = has_plain_weights, self.chance(0.15)
        self._bases = () if has_plain_weights else self.pick((), (), _WHOLE, _POSITIVE)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, probability):
        return self.random.random() < probability

    def generator(self):
        """For draws whose number depends on a free size, which must not disturb the later choices."""
        return np.random.default_rng(self.random.integers(1 << 62))

    def size(self, *choices, kind=Free):
        index = self.random.integers(len(choices))
        return choices[index] if self._is_static else kind(choices[(index + self.variant) % len(choices)])

    def batch(self, *choices):
        return self.size(*choices, kind=Batch)

    def given(self, array, shape=None, *, is_fed=False, kinds=""):
        """A constant, or an input of a `shape` that may have free sizes."""
        name = f"x{len(self.feeds)}" if is_fed else f"c{len(self.constants)}"
        (self.feeds if is_fed else self.constants)[name] = array = np.asarray(array)
        self.shapes[name], self.kinds[name] = array.shape if shape is None else tuple(shape), kinds
        return Value(name, self.shapes[name])

    def number(self, value):
        return self.given(np.float32(value))

    def _floats(self, random, kinds, shape, *, scale=1.0, is_fed=False, is_finite=False, last=()):
        kinds = [kind for kind in (*kinds, *last) if not (is_finite and kind is data.not_finite)]
        array = data.array_of(kinds, shape, random, scale)
        array = np.nan_to_num(array) if is_finite else array
        return self.given(array, shape, is_fed=is_fed, kinds=", ".join(kind.__name__ for kind in kinds) or "normal")

    def input(self, *shape, **options):
        number = data.KINDS.index(self.input_kind) + 1 if self.input_kind else 0
        random = np.random.default_rng([self.random.integers(1 << 62), number])
        if not self.input_kind:
            kinds = [random.choice(self._bases)] if self._bases else []
        elif self.feeds and random.random() < 0.4:
            kinds = []
        else:
            others = random.choice(data.KINDS, random.choice([0, 0, 0, 1, 2]))
            kinds = sorted([self.input_kind, *others], key=data.KINDS.index)
        return self._floats(random, kinds, shape, is_fed=True, **options)

    def weight(self, *shape, **options):
        random = self.generator()
        if self._bases:
            kinds = [random.choice(self._bases), *random.choice(data.CHANGES, random.choice([0, 0, 0, 1]))]
        else:
            count = 0 if self._has_plain_weights else random.choice([0, 1, 1, 1, 2, 3])
            kinds = sorted(random.choice(data.KINDS, count), key=data.KINDS.index)
        return self._floats(random, kinds, shape, **options)

    def array(self, value):
        return (self.feeds | self.constants)[value.name]

    def sometimes_ignore_a_feature(self, x, axis, weight, depth_axis):
        """Gives one feature a weight of exactly zero in some columns. It is huge where the inputs have a huge value."""
        random, weights = self.generator(), np.moveaxis(self.array(weight), depth_axis, 0)
        if not self.chance(0.5) or x.name not in self.feeds:
            return
        feature, columns = random.integers(len(weights)), weights.shape[1]
        weights[feature, random.choice(columns, random.choice([1, -(-columns // 2)]))] = 0
        self.kinds[weight.name] += f", zeros for feature {feature}"
        if self.input_kind in (data.huge_value, data.huge_slice):
            inputs, size = np.moveaxis(self.array(x), axis, 0)[feature], random.choice([128, 2**14, 2**30])
            inputs[... if self.input_kind is data.huge_slice else tuple(random.integers(inputs.shape))] = size
            self.kinds[x.name] += f", {size} in feature {feature}"

    def node(self, op_type, inputs, outputs=1, domain="", **attributes):
        """Adds a node that no oracle judges by itself, and gives its outputs' names."""
        names = [f"v{len(self.nodes)}" + f"_{index}" * bool(index) for index in range(outputs)]
        reads = [x.name if isinstance(x, Value) else x or "" for x in inputs]
        self.nodes.append(make_node(op_type, reads, names, domain=domain, **attributes))
        return names[0] if outputs == 1 else names

    def judged(self, label, inputs, outputs, shapes, oracle):
        self.steps.append(Step(label, [x.name for x in inputs if x], outputs, oracle))
        self.shapes |= dict(zip(outputs, map(tuple, shapes)))
        return [Value(name, self.shapes[name]) for name in outputs]

    def add_several(self, op_type, inputs, shapes, oracle, *, domain="", label=None, **attributes):
        self.node(op_type, inputs, len(shapes), domain, **attributes)
        outputs = list(self.nodes[-1].output)
        return self.judged(label or op_type, inputs, outputs, shapes, lambda *arrays: oracle(*arrays, **attributes))

    def add(self, op_type, inputs, shape=None, oracle=None, **options):
        """By default the node is elementwise, and its result has the shape of its first input."""
        shape = inputs[0].shape if shape is None else shape
        return self.add_several(op_type, inputs, [shape], oracle or ORACLES[op_type], **options)[0]

    def model(self, outputs):
        declared = {
            name: [None if isinstance(size, Free) else size for size in self.shapes[name]] for name in self.feeds
        }
        inputs = [tensor_info(name, array.dtype, declared[name]) for name, array in self.feeds.items()]
        domains = {node.domain: 3 for node in self.nodes if node.domain == "ai.onnx.ml"}
        return make_model(self.nodes, inputs, outputs, self.constants, opset=24, domains=domains)

    def row_axis(self, name):
        return next((axis for axis, size in enumerate(self.shapes[name]) if isinstance(size, Batch)), None)
