"""Grows random graphs that take any batch and length. A dimension is a number, or the name of a free one."""

from math import prod

import numpy as np
from onnx import TensorProto
from onnx.helper import make_node

from support.models import make_model, tensor_info

INPUTS = {"x": ("batch", 6, "length"), "z": ("batch", "length", 6), "w": (2, 4, "length", 5)}
_BOUNDED = ["Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Erf", "Gelu", "HardSwish", "LeakyRelu", "Softplus", "Identity"]


class RandomGraph:
    def __init__(self, seed, size):
        self.random = np.random.default_rng(seed)
        self.shapes = dict(INPUTS)
        self.nodes, self.constants = [], {}
        growers = [getattr(self, name) for name in dir(self) if name.startswith("grow_")]
        while len(self.nodes) < size:
            x = self.pick(list(self.shapes)[-3:] if self.random.random() < 0.7 else list(self.shapes))
            self.pick(growers)(x, self.shapes[x], int(self.random.integers(len(self.shapes[x]))))

    def model(self):
        read = {name for node in self.nodes for name in node.input}
        results = [name for name in self.shapes if name not in INPUTS]
        outputs = [name for name in results if name not in read or self.random.random() < 0.1]
        inputs = [tensor_info(name, np.float32, shape) for name, shape in INPUTS.items()]
        return make_model(self.nodes, inputs, outputs, self.constants)

    def feeds(self, **sizes):
        return {name: self.floats([sizes.get(dim, dim) for dim in shape]) for name, shape in INPUTS.items()}

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def floats(self, shape, scale=1):
        return np.asarray(self.random.standard_normal(shape) * scale, np.float32)

    def add(self, op_type, inputs, shape=None, **attributes):
        """An input that is not a name becomes a constant. A value with no `shape` is not picked later."""
        names = [x if isinstance(x, str) else f"c{len(self.nodes)}_{index}" for index, x in enumerate(inputs)]
        self.constants |= {name: np.asarray(x) for name, x in zip(names, inputs) if not isinstance(x, str)}
        result = f"v{len(self.nodes)}"
        self.nodes.append(make_node(op_type, names, [result], **attributes))
        if shape is not None:
            self.shapes[result] = tuple(shape)
        return result

    def partner(self, shape):
        """A value or a constant that broadcasts to the shape."""
        if self.random.random() < 0.5:
            sizes = [dim if isinstance(dim, int) and self.random.random() < 0.6 else 1 for dim in shape]
            return self.floats(sizes[self.random.integers(len(shape) + 1) :])
        fitting = (name for name, own in self.shapes.items() if len(own) <= len(shape))
        return self.pick([x for x in fitting if all(a in (1, b) for a, b in zip(self.shapes[x][::-1], shape[::-1]))])

    def changed(self, shape, axis, size):
        return (*shape[:axis], size, *shape[axis + 1 :])

    def resized(self, shape, axis, size_of):
        is_fixed = isinstance(shape[axis], int)
        return self.changed(shape, axis, size_of(shape[axis]) if is_fixed else f"d{len(self.nodes)}")

    def grow_function(self, x, shape, axis):
        self.add(self.pick(_BOUNDED), [x], shape)

    def grow_arithmetic(self, x, shape, axis):
        self.add(self.pick(["Add", "Sub", "Mul", "Min", "Max"]), [x, self.partner(shape)][:: self.pick([1, -1])], shape)

    grow_more_arithmetic = grow_yet_more_arithmetic = grow_arithmetic

    def grow_choice(self, x, shape, axis):
        other = self.partner(shape)  # the result is continuous, so rounding can't flip it
        self.add("Where", [self.add("Less", [x, other]), x, other], shape)

    def grow_transpose(self, x, shape, axis):
        order = self.random.permutation(len(shape)).tolist()
        self.add("Transpose", [x], [shape[own] for own in order], perm=order)

    def grow_slice(self, x, shape, axis):
        start, end, step = self.pick([(1, 99, 1), (0, -1, 2), (-1, -99, -1), (0, 1, 1)])
        sliced = self.resized(shape, axis, lambda size: len(range(size)[start:end:step]))
        self.add("Slice", [x, [start], [end], [axis], [step]], sliced)

    def grow_concat(self, x, shape, axis):
        other = self.pick([name for name, own in self.shapes.items() if own == shape])
        self.add("Concat", [x, other], self.resized(shape, axis, lambda size: 2 * size), axis=axis)

    def grow_pad(self, x, shape, axis):
        self.add("Pad", [x, [2, 1], np.float32(0.5), [axis]], self.resized(shape, axis, lambda size: size + 3))

    def grow_gather(self, x, shape, axis):
        if isinstance(shape[axis], int) and shape[axis]:
            self.add("Gather", [x, [0, -1, shape[axis] // 2]], self.changed(shape, axis, 3), axis=axis)

    def grow_reshape(self, x, shape, axis):
        if len(shape) > 2 and all(isinstance(dim, int) for dim in shape[-2:]):
            sizes = self.add("Concat", [self.add("Shape", [x], end=-2), [prod(shape[-2:])]], axis=0)
            self.add("Reshape", [x, sizes], (*shape[:-2], prod(shape[-2:])), allowzero=1)
        elif len(shape) < 4:
            self.add("Unsqueeze", [x, [axis]], (*shape[:axis], 1, *shape[axis:]))

    def grow_positions(self, x, shape, axis):
        length = self.add("Gather", [self.add("Shape", [x]), -1])
        positions = self.add("Cast", [self.add("Range", [0, length, 1])], to=TensorProto.FLOAT)
        self.add("Add", [x, self.add("Sin", [positions])], shape)

    def grow_product(self, x, shape, axis):
        if isinstance(shape[-1], int):
            columns = self.pick([1, 6, 19])
            self.add("MatMul", [x, self.floats((shape[-1], columns), 0.4)], (*shape[:-1], columns))

    def grow_attention(self, x, shape, axis):
        order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        scores = self.add("MatMul", [self.add("Tanh", [x]), self.add("Transpose", [x], perm=order)])
        self.add("MatMul", [self.add("Softmax", [scores], axis=-1), x], shape)

    def grow_convolution(self, x, shape, axis):
        if len(shape) > 2 and isinstance(shape[1], int) and shape[1]:
            group, size, rank = self.pick([1, shape[1]]), self.pick([1, 3]), len(shape) - 2
            filters = group if group > 1 else self.pick([4, 6, 17])
            weight = self.floats((filters, shape[1] // group, *[size] * rank), 0.3)
            attributes = {"group": group, "pads": [size // 2] * 2 * rank}
            self.add("Conv", [x, weight, self.floats([filters])], self.changed(shape, 1, filters), **attributes)

    def grow_softmax(self, x, shape, axis):
        self.add(self.pick(["Softmax", "LogSoftmax"]), [x], shape, axis=axis)

    def grow_normalization(self, x, shape, axis):
        if isinstance(shape[-1], int):
            self.add("LayerNormalization", [x, self.floats(shape[-1:]), self.floats(shape[-1:])], shape, epsilon=0.1)

    def grow_reduction(self, x, shape, axis):
        self.add(self.pick(["ReduceSum", "ReduceL2"]), [x, [axis]], self.changed(shape, axis, 1))
