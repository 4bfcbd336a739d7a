"""The oracle of elementwise operators. An array must be matched bit for bit, and an `Estimate` within its error."""

import math

import numpy as np

from support.numerics.estimates import SUM_ERROR, Estimate, through
from support.ulps import LARGEST, SMALLEST, ULPS, allowed_ulps, ulp_of

SINGLE = np.float32


def _by_element(function):
    return lambda x: np.fromiter(map(function, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def _softplus(x):
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


# These take and give float64, in forms that keep their digits in the tails.
FUNCTIONS = {
    **{name: getattr(np, f"arc{name[1:]}") for name in ("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh")},
    **{name: getattr(np, name.lower()) for name in ("Cos", "Cosh", "Expm1", "Log1p", "Sinh", "Tan")},
    "Celu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Erf": _by_element(math.erf),
    "Exp": np.exp,
    "Gelu": lambda x: x * _by_element(math.erfc)(-x * math.sqrt(0.5)) / 2,
    "Gelu (tanh)": lambda x: x * _sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)),
    "Log": np.log,
    "Mish": lambda x: x * np.tanh(_softplus(x)),
    "Pow": lambda x, y: np.power(x, np.array(np.broadcast_to(y, np.shape(x))) if np.size(y) == 1 else y),
    "Selu": lambda x: 1.0507010221481323 * np.where(x < 0, 1.6732631921768188 * np.expm1(x), x),
    "Sigmoid": _sigmoid,
    "Sin": np.sin,
    "Softplus": _softplus,
    "Swish": lambda x: x * _sigmoid(x),
    "Tanh": np.tanh,
}


def operator_of(function):
    """The type and the attributes of the node that computes one of the `FUNCTIONS`."""
    return ("Gelu", {"approximate": "tanh"}) if function == "Gelu (tanh)" else (function, {})


def approximated(function):
    def oracle(*operands, **_):
        exact = FUNCTIONS[function](*(x.astype(np.float64) for x in operands))
        return Estimate(exact, allowed_ulps(function, operands[0]) * ulp_of(exact))

    return oracle


def sigmoid(x):
    return through(_sigmoid, x, ulps=ULPS["Sigmoid"])


def tanh(x):
    return through(np.tanh, x, ulps=ULPS["Tanh"])


def hard_sigmoid(x, alpha=1 / 6, beta=0.5):
    return np.clip(x * SINGLE(alpha) + SINGLE(beta), 0, 1)


def batch_normalization(x, *parameters):
    """Rule 1, for the sum of the scaled input, the scaled mean and the bias."""
    scale, bias, mean, variance = (p.astype(np.float64).reshape(-1, *[1] * (x.ndim - 2)) for p in parameters)
    factor = scale / np.sqrt(variance + SINGLE(1e-5))
    size = np.where(np.isfinite(x), np.abs(x), 0) + np.abs(mean)
    magnitude = size * np.abs(factor) + np.abs(bias)
    result = Estimate((x - mean) * factor + bias, SUM_ERROR * magnitude + 4 * SMALLEST)
    return result.open_where(np.maximum(magnitude, size * np.maximum(1, np.abs(factor / scale))) > LARGEST)


def quantize(x, scale, zero):
    limits = np.iinfo(zero.dtype)
    return Estimate(np.clip(np.rint(x / scale) + zero, limits.min, limits.max)).open_where(np.isnan(x))


# The larger of two zeros may have either sign, so the operators that compare give an `Estimate` without error.
EXACT = {
    "Abs": np.abs,
    "Add": np.add,
    "Ceil": np.ceil,
    "Clip": lambda x, lowest, highest: Estimate(np.clip(x, lowest, highest)),
    "DequantizeLinear": lambda x, scale, zero: (x.astype(SINGLE) - zero) * scale,
    "Div": np.divide,
    "Floor": np.floor,
    "Greater": np.greater,
    "HardSigmoid": lambda x, **attributes: Estimate(hard_sigmoid(x, **attributes)),
    "HardSwish": lambda x: Estimate(x * hard_sigmoid(x)),
    "LeakyRelu": lambda x, alpha: np.where(x < 0, x * SINGLE(alpha), x),
    "Max": lambda a, b: Estimate(np.maximum(a, b)),
    "Min": lambda a, b: Estimate(np.minimum(a, b)),
    "Mul": np.multiply,
    "Neg": np.negative,
    "PRelu": lambda x, slope: np.where(x < 0, x * slope, x),
    "QuantizeLinear": quantize,
    "Reciprocal": np.reciprocal,
    "Relu": lambda x: Estimate(np.maximum(x, 0)),
    "Round": np.rint,
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Where": np.where,
}
ORACLES = EXACT | {name: approximated(name) for name in FUNCTIONS} | {"BatchNormalization": batch_normalization}
