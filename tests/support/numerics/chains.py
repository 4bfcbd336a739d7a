"""What surrounds a producer: chains of elementwise operators, and operators that move elements."""

import math

import numpy as np

from support.numerics.case import Batch, Free
from support.numerics.elementwise import FUNCTIONS, ORACLES, operator_of

_NUMBERS = (0, 1, -1, 2, 3, 0.5, 0.1, 2 / 255, 1000 / 3, -7.3, 100, 1e4, 1e6, 1e-20, 1e20)


def _operand(case, x):
    """A number, a row along one axis, or a residual."""
    fixed = [axis for axis, size in enumerate(x.shape) if not isinstance(size, Free)]
    form = case.pick("number", "number", "row", "row", "residual")
    if form == "residual":
        return case.input(*x.shape)
    if form == "number" or not fixed:
        return case.number(case.pick(*_NUMBERS))
    axis = case.pick(fixed[0], fixed[-1], case.pick(*fixed))
    return case.weight(x.shape[axis], *[1] * (len(x.shape) - 1 - axis), is_fed=case.chance(0.2))


def arithmetic(case, x):
    op_type = case.pick("Add", "Add", "Add", "Mul", "Mul", "Mul", "Sub", "Sub", "Div", "Min", "Max")
    return case.add(op_type, [x, _operand(case, x)][:: case.pick(1, 1, -1)], x.shape)


def scale_and_shift(case, x):
    for op_type in case.pick(("Mul", "Add"), ("Sub", "Mul"), ("Add", "Mul", "Add"), ("Mul", "Mul"), ("Add", "Add")):
        x = case.add(op_type, [x, _operand(case, x)])
    return x


def exact_function(case, x):
    plain = ("Relu", "Relu", "Relu", "Abs", "Neg", "Sqrt", "Reciprocal", "Floor", "Ceil", "Round", "Softsign")
    op_type = case.pick(*plain, "HardSwish", "HardSigmoid", "LeakyRelu", "Clip", "PRelu")
    if op_type == "Clip":
        return case.add("Clip", [x, *map(case.number, case.pick((0, 6), (-1, 1)))])
    attributes = {"HardSigmoid": {"alpha": 0.2, "beta": 0.5}, "LeakyRelu": {"alpha": 0.1}}.get(op_type, {})
    return case.add(op_type, [x, _operand(case, x)] if op_type == "PRelu" else [x], **attributes)


def approximated_function(case, x):
    function = case.pick(*(name for name in FUNCTIONS if name not in ("Expm1", "Log1p")))  # Those need opset 29.
    if function == "Pow":
        exponent = case.pick(2, 3, 0.5, -1, 1.5)
        return case.add("Pow", [x, case.number(exponent)], oracle=(lambda x, _: x * x) if exponent == 2 else None)
    op_type, attributes = operator_of(function)
    return case.add(op_type, [x], oracle=ORACLES[function], label=function, **attributes)


def choice(case, x):
    return case.add("Where", [case.add("Greater", [x, _operand(case, x)]), x, _operand(case, x)])


def batch_normalization(case, x):
    if len(x.shape) < 2 or isinstance(x.shape[1], Free):
        return x
    scale, bias, mean = (case.weight(x.shape[1], is_finite=True) for _ in range(3))
    variance = case.given(np.float32(10 ** case.generator().uniform(-4, 2, x.shape[1])))
    return case.add("BatchNormalization", [x, scale, bias, mean, variance])


def quantized_and_back(case, x):
    case.config["session.disable_double_qdq_remover"] = "1"  # Two pairs in a row would become one with other steps.
    parameters = case.number(case.pick(0.02, 0.5, 1, 1 / 3)), case.given(case.pick(np.uint8(128), np.int8(-3)))
    return case.add("DequantizeLinear", [case.add("QuantizeLinear", [x, *parameters]), *parameters])


def spelled_gelu(case, x):
    op_type, factor = case.pick(("Div", math.sqrt(2)), ("Mul", math.sqrt(0.5)))
    gate = case.add("Add", [case.add("Erf", [case.add(op_type, [x, case.number(factor)])]), case.number(1)])
    first, second, third = case.pick((x, gate, None), (x, None, gate), (gate, None, x))
    half = case.number(0.5)
    return case.add("Mul", [case.add("Mul", [first, second or half]), third or half])


def spelled_swish(case, x):
    slope = case.add("Mul", [x, case.number(1.702)]) if case.chance(0.4) else x
    return case.add("Mul", [x, case.add("Sigmoid", [slope])])


def spelled_hard_swish(case, x):
    if case.chance(0.3):
        return case.add("Mul", [x, case.add("HardSigmoid", [x], alpha=1 / 6, beta=0.5)])
    gate = case.add("Clip", [case.add("Add", [x, case.number(3)]), case.number(0), case.number(6)])
    if case.chance(0.5):
        return case.add("Div", [case.add("Mul", [x, gate]), case.number(6)])
    return case.add("Mul", [x, case.add("Div", [gate, case.number(6)])])


_LINKS = (
    *[arithmetic] * 6,
    *[scale_and_shift, exact_function] * 3,
    *[approximated_function, batch_normalization] * 2,
    *(choice, quantized_and_back, spelled_gelu, spelled_swish, spelled_hard_swish),
)


def chain(case, x):
    for _ in range(case.pick(0, 1, 1, 2, 2, 3, 5)):
        x = case.pick(*_LINKS)(case, x)
    return x


def _resized(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


def transposed(case, x, order):
    return case.add("Transpose", [x], [x.shape[axis] for axis in order], lambda x, perm: x.transpose(perm), perm=order)


def moved(case, x):
    """The planner has the parts of a Concat or a Pad computed straight into their places."""
    axes = [axis for axis, size in enumerate(x.shape) if not isinstance(size, Batch)]
    op_type = case.pick("Concat", "Concat", "Pad", "Transpose")
    if not axes:
        return x
    if op_type == "Transpose":
        return transposed(case, x, case.random.permutation(len(x.shape)).tolist())
    axis = case.pick(axes[0], axes[-1], case.pick(*axes))
    shape = _resized(x.shape, axis, x.shape[axis] + 3)
    if op_type == "Concat":
        parts = [x, case.input(*_resized(x.shape, axis, 3))][:: case.pick(1, -1)]
        return case.add("Concat", parts, shape, lambda *parts, axis: np.concatenate(parts, axis), axis=axis)
    widths = [(2, 1) if own == axis else (0, 0) for own in range(len(shape))]
    return case.add("Pad", [x, case.given(np.int64(widths).T.ravel())], shape, lambda x, _: np.pad(x, widths))


def laid_out(case, *shape):
    """An input, which sometimes reaches its reader through a Transpose, and so in another layout."""
    if len(shape) < 2 or case.chance(0.75):
        return case.input(*shape)
    order = case.pick([0, *range(2, len(shape)), 1], case.random.permutation(len(shape)).tolist())
    return transposed(case, case.input(*(shape[axis] for axis in order)), np.argsort(order).tolist())
