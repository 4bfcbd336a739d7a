"""The oracle of the operators that add: each definition in float64, with the error that rule 1 allows each element.

Nothing here comes from pyort, whose own definitions are under test too.
"""

from functools import partial

import numpy as np

from support.numerics.elementwise import SINGLE, sigmoid, tanh
from support.numerics.estimates import (
    SUM_ERROR,
    Estimate,
    chosen,
    estimate_of,
    finite_size,
    matmul,
    mean,
    sum_of_products,
    through,
    total,
)
from support.ulps import LARGEST, SMALLEST, ULPS, ulp_of


def gemm(a, b, c=0.0, *, transA, transB, alpha=1.0, beta=1.0):
    a, b = a.T if transA else a, b.T if transB else b
    if alpha == beta == 1:
        return matmul(a, b, c)
    return matmul(a, b) * SINGLE(alpha) + Estimate(c) * SINGLE(beta)


def _by_channel(x, rank):
    return np.reshape(x, (-1, *[1] * (rank - 2)))


def _padded(x, pads, fill=0):
    return np.pad(x, [(0, 0), (0, 0), *zip(pads, pads[x.ndim - 2 :])], constant_values=fill)


def _taps(x, kernel, strides, dilations):
    """Each tap of a window, and the view of a padded array that it sees."""
    for tap in np.ndindex(*kernel):
        spans = zip(tap, kernel, x.shape[2:], strides, dilations)
        yield tap, x[:, :, *(slice(at * gap, size - (k - 1 - at) * gap, step) for at, k, size, step, gap in spans)]


def conv(x, weight, bias=0.0, *, pads, strides, dilations, group):
    def combine(image, filters):
        seen = np.stack([view for _, view in _taps(image, filters.shape[2:], strides, dilations)], 2)
        sums = filters.reshape(group, len(filters) // group, -1) @ seen.reshape(len(x), group, filters[0].size, -1)
        return sums.reshape(len(x), len(filters), *seen.shape[3:])

    y = sum_of_products(combine, _padded(x, pads), weight, _by_channel(bias, x.ndim))
    if np.isfinite(weight).all():
        return y
    # The standard doesn't say whether padding is multiplied or skipped.
    return y.open_where(combine(_padded(np.zeros_like(x), pads, 1), 1.0 * ~np.isfinite(weight)) > 0)


def conv_transpose(x, weight, bias=0.0, *, pads, strides, output_padding):
    def combine(image, filters):
        kernel = filters.shape[2:]
        sizes = [(size - 1) * step + k for size, step, k in zip(x.shape[2:], strides, kernel)]
        y = np.zeros((len(x), filters.shape[1], *sizes))
        for tap, view in _taps(y, kernel, strides, [1] * len(kernel)):
            view += (filters[:, :, *tap].T @ image.reshape(*x.shape[:2], -1)).reshape(view.shape)
        y = _padded(y, [0] * len(kernel) + output_padding)
        return y[:, :, *(slice(begin, size - end) for begin, end, size in zip(pads, pads[len(kernel) :], y.shape[2:]))]

    return sum_of_products(combine, x, weight, _by_channel(bias, x.ndim))


def _windows(x, fill, kernel_shape, pads, strides):
    return np.stack([view for _, view in _taps(_padded(x, pads, fill), kernel_shape, strides, [1] * len(strides))])


def max_pool(x, **window):
    return Estimate(_windows(x, -np.inf, **window).max(0))


def average_pool(x, *, count_include_pad, **window):
    return total(_windows(x, 0, **window), (0,))[0] / _windows(np.ones_like(x), count_include_pad, **window).sum(0)


REDUCTIONS = {
    "ReduceSum": total,
    "ReduceMean": mean,
    "ReduceL1": lambda x, axes: total(np.abs(x), axes),
    "ReduceSumSquare": lambda x, axes: total(x, axes, x),
    "ReduceL2": lambda x, axes: through(lambda s: np.sqrt(np.maximum(s, 0)), _squares_with_underflow(x, axes)),
    "ReduceMax": lambda x, axes: Estimate(x.max(axes, keepdims=True)),
    "ReduceMin": lambda x, axes: Estimate(x.min(axes, keepdims=True)),
}


def _squares_with_underflow(x, axes):
    """A lone square need not be rounded before its root is taken."""
    squares = total(x, axes, x)
    return Estimate(squares.value, np.maximum(squares.error, ulp_of(squares.value) * x.any(axes, keepdims=True)))


def softmax(x, axis=-1):
    x = estimate_of(x)
    shifted = x.value - x.value.max(axis, keepdims=True)
    slack = np.where(np.isfinite(shifted), x.error + ulp_of(shifted), 0)
    value, low, high = (np.exp(shifted + side * slack) for side in (0, -1, 1))
    value, low, high = (a / b.sum(axis, keepdims=True) for a, b in ((value, value), (low, high), (high, low)))
    high = np.where(np.isneginf(shifted), 0, np.fmin(high, 1))
    error = np.fmax(high - value, value - np.fmax(low, 0)) + SUM_ERROR * high + (ULPS["Exp"] + 1) * ulp_of(high)
    error = np.where(np.isneginf(shifted) | np.isnan(value), 0, error)
    return Estimate(value, error).open_where(np.isinf(x.error).any(axis, keepdims=True))


def log_softmax(x, *, axis):
    shifted = x.astype(np.float64) - x.max(axis, keepdims=True)
    value = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
    return Estimate(value, SUM_ERROR + 2 * ulp_of(value))


def standardized(x, axes, *, epsilon, centers):
    x = estimate_of(x)
    x = x - mean(x, axes) if centers else x
    return x * through(lambda square: (np.maximum(square, 0) + SINGLE(epsilon)) ** -0.5, mean(x, axes, x), ulps=4)


def layer_normalization(x, scale, bias=0.0, *, axis, epsilon, centers=True):
    return standardized(x, tuple(range(axis, x.ndim)), epsilon=epsilon, centers=centers) * scale + bias


def skip_normalization(x, skip, scale, *, epsilon, centers):
    return standardized(x + skip, (-1,), epsilon=epsilon, centers=centers) * scale


def group_normalization(x, scale, bias, *, epsilon, num_groups=None):
    y = standardized(x.reshape(len(x), num_groups or x.shape[1], -1), (2,), epsilon=epsilon, centers=True)
    return y.moved(lambda array: array.reshape(x.shape)) * _by_channel(scale, x.ndim) + _by_channel(bias, x.ndim)


def attention(queries, keys, values, mask=0.0, *, scale, sees=True, zeroes_masked_rows=False):
    """The operands are [batch, heads, rows, depth]. `sees` says which keys a query reads at all."""
    queries, keys = estimate_of(queries), estimate_of(keys)
    repeated = partial(np.repeat, repeats=queries.shape[1] // keys.shape[1], axis=1)
    keys, values = keys.moved(lambda x: repeated(x).swapaxes(2, 3)), repeated(values)
    # The scale may be applied to a factor first, so no score is exact.
    scores = matmul(queries * scale, keys)
    rounding = SUM_ERROR * finite_size(queries.value * scale) @ finite_size(keys.value) + SMALLEST
    scores = Estimate(scores.value, np.maximum(scores.error, rounding)).open_where(
        rounding > SUM_ERROR * scale * LARGEST
    )
    scores = scores + mask
    # A key that isn't seen may be skipped, or may get a weight of zero. Those differ if it is not finite.
    is_spoilt = (~np.isfinite(scores.value) & ~np.isneginf(scores.value) | np.isinf(scores.error)) & ~np.asarray(sees)
    scores = chosen(sees, scores, -np.inf)
    weights = softmax(scores)
    if zeroes_masked_rows:
        is_masked = (np.isneginf(scores.value) & np.isfinite(scores.error)).all(-1, keepdims=True)
        weights = chosen(is_masked, 0, weights)
    is_open = (
        np.broadcast_to(~np.asarray(sees), scores.shape).astype(SINGLE) @ (~np.isfinite(values)).astype(SINGLE) > 0
    )
    # The weighted values may be summed before they are divided.
    is_open |= finite_size(values).sum(2, np.float64, keepdims=True) > LARGEST
    return matmul(weights, values).open_where(is_open | is_spoilt.any(-1, keepdims=True))


def standard_attention(queries, keys, values, mask=None, *, is_causal, scale):
    mask = 0.0 if mask is None else np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
    sees = ~np.isneginf(mask) & (np.tri(queries.shape[2], keys.shape[2], dtype=bool) if is_causal else True)
    return attention(queries, keys, values, mask, scale=SINGLE(scale), sees=sees, zeroes_masked_rows=True)


def _rotated(x, cos, sin):
    half = x.shape[-1] // 2
    turned = np.concatenate([-x[..., half:], x[..., :half]], -1)
    return total(np.stack([x, turned]), (0,), np.stack([np.tile(cos, 2), np.tile(sin, 2)])[:, None, None])[0]


def group_query_attention(queries, keys, values, past_keys, past_values, _, __, cos=None, sin=None, **attributes):
    """Every sequence fills its cache."""
    batch, _, past, depth = past_keys.shape
    length, window = queries.shape[1], attributes["local_window_size"]
    queries, keys, values = (x.reshape(batch, length, -1, depth).swapaxes(1, 2) for x in (queries, keys, values))
    if attributes["do_rotary"]:
        queries, keys = (_rotated(x, cos[past : past + length], sin[past : past + length]) for x in (queries, keys))
    keys = estimate_of(keys)
    keys = Estimate(np.concatenate([past_keys, keys.value], 2), np.pad(keys.error, [(0, 0), (0, 0), (past, 0), (0, 0)]))
    values, sees = np.concatenate([past_values, values], 2), np.tri(length, past + length, past, bool)
    if window > 0:
        sees &= ~np.tri(length, past + length, past - window, bool)
    y = attention(queries, keys, values, scale=SINGLE(attributes["scale"]), sees=sees, zeroes_masked_rows=True)
    return y.moved(lambda x: x.swapaxes(1, 2).reshape(batch, length, -1)), keys, values


def _rnn_step(gates, state, recur, **_):
    return [tanh(gates[0] + recur(state[0], 0))]


def _gru_step(gates, state, recur, linear_before_reset):
    (hidden,) = state
    update, reset = (sigmoid(gates[index] + recur(hidden, index)) for index in (0, 1))
    new = tanh(gates[2] + (reset * recur(hidden, 2) if linear_before_reset else recur(reset * hidden, 2)))
    return [(Estimate(1) - update) * new + update * hidden]


def _lstm_step(gates, state, recur, **_):
    entry, output, forget, new = (gate + recur(state[0], index) for index, gate in enumerate(gates))
    memory = sigmoid(forget) * state[1] + sigmoid(entry) * tanh(new)
    return [sigmoid(output) * tanh(memory), memory]


CELLS = {"RNN": (_rnn_step, 1), "GRU": (_gru_step, 3), "LSTM": (_lstm_step, 4)}


def recurrent(cell, x, weight, recurrence, bias, initial, *, direction, hidden_size, linear_before_reset=None):
    step, count = CELLS[cell]
    value, error = np.zeros((2, len(x), len(weight), x.shape[1], hidden_size))
    for way in range(len(weight)):
        weights, recurrences = np.split(weight[way], count), np.split(recurrence[way], count)
        biases = np.split(bias[way], 2 * count)

        def affine(rows, matrix, bias):
            # A gate is one sum of both products and both biases, in any order, so neither half is exact.
            half = matmul(rows, matrix.T, bias)
            return Estimate(half.value, np.maximum(half.error, SUM_ERROR * finite_size(half.value)))

        def recur(hidden, index):
            return affine(hidden, recurrences[index], biases[count + index])

        state = [Estimate(initial[way]), Estimate(np.zeros_like(initial[way]))][: 1 + (cell == "LSTM")]
        for time in range(len(x))[:: -1 if way or direction == "reverse" else 1]:
            gates = [affine(x[time], *pair) for pair in zip(weights, biases)]
            state = step(gates, state, recur, linear_before_reset=linear_before_reset)
            value[time, way], error[time, way] = state[0].value, state[0].error
    return Estimate(value, error)


def delta_rule(query, key, value, state, rate, *, scale, **_):
    """Linear attention of one head."""
    state, rows = Estimate(state[:, 0]), []
    for step in range(query.shape[1]):
        q, k, v, beta = (x[:, step, None] for x in (query, key, value, rate))
        state = state + matmul(k.swapaxes(1, 2), (Estimate(v) - matmul(k, state)) * beta)
        rows.append(matmul(q, state) * SINGLE(scale))
    return Estimate(*(np.concatenate([getattr(row, part) for row in rows], 1) for part in ("value", "error")))


def _nibbles(packed):
    return np.stack([packed & 15, packed >> 4], -1).reshape(*packed.shape[:-1], -1).astype(SINGLE)


def dequantized(codes, scales, zeros):
    """Gives [..., columns, depth] in float32, from scales [..., columns, blocks]."""
    points = SINGLE(8) if zeros is None else _nibbles(zeros)[..., : scales.shape[-1], None]
    weights = (_nibbles(codes).reshape(*scales.shape, -1) - points) * scales[..., None]
    return weights.reshape(*scales.shape[:-1], -1)


def matmul_nbits(a, codes, scales, zeros=None, *, block_size, accuracy_level, **_):
    if accuracy_level == 4:  # The model asks for each block of its input to be rounded to 8 bits.
        largest = np.abs(a).reshape(*a.shape[:-1], -1, block_size).max(-1).repeat(block_size, -1).astype(np.float64)
        a = Estimate(a, np.where(largest < 2.0**-100, largest, largest / 254 * (1 + 2.0**-12)))
    return matmul(a, dequantized(codes, scales, zeros).T)


def matmul_integer(a, b, a_zero, b_zero):
    return ((a.astype(np.float64) - a_zero) @ (b.astype(np.float64) - b_zero)).astype(np.int32)


def conv_integer(x, weight, x_zero, weight_zero, **attributes):
    centered = x.astype(np.float64) - x_zero, weight.astype(np.float64) - weight_zero
    return conv(*centered, **attributes).value.astype(np.int32)


def quantized_matmul(a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero):
    steps = matmul_integer(a, b, a_zero, b_zero) * (np.float64(a_scale) * b_scale / y_scale)
    limits = np.iinfo(y_zero.dtype)
    return Estimate(np.clip(steps + y_zero, limits.min, limits.max), 0.5 + 4 * ulp_of(np.minimum(np.abs(steps), 256)))


def real(steps, scale, zero):
    return (steps.astype(SINGLE) - SINGLE(zero)) * scale


def quantized(function, *inputs, **_):
    """Each operand is followed by its scale and its zero point, and those of the result come last."""
    *operands, scale, zero = inputs
    y, limits = function(*map(real, operands[::3], operands[1::3], operands[2::3])), np.iinfo(zero.dtype)
    return np.clip(np.rint(y / scale) + SINGLE(zero), limits.min, limits.max).astype(zero.dtype)


def gather_blocks(codes, indices, scales, zeros=None, **_):
    return dequantized(codes, scales, zeros)[indices]


def rotary_embedding(x, cos, sin, *, interleaved):
    """Each product is rounded by itself."""
    cos, sin = cos[:, None], sin[:, None]
    a, b = (x[..., ::2], x[..., 1::2]) if interleaved else np.split(x, 2, -1)
    return np.stack([a * cos - b * sin, a * sin + b * cos], -1 if interleaved else -2).reshape(x.shape)


def dynamic_quantize(x):
    lowest, highest = x.min(initial=0), x.max(initial=0)
    scale = SINGLE(1) if lowest == highest else (highest - lowest) / SINGLE(255)
    zero = np.clip(np.rint(-lowest / scale), 0, 255)
    steps = np.clip(np.rint(x / scale) + zero, 0, 255)
    return tuple(Estimate(y).open_where(not 0 < scale < np.inf) for y in (steps, scale, zero))


_ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": lambda x: through(lambda x: np.maximum(x, 0), x),
    "silu": lambda x: x * sigmoid(x),
}


def mixture(x, logits, up, up_bias, down, down_bias, *, k, activation_type, normalize_routing_weights=1, **_):
    hidden = _ACTIVATIONS[activation_type](matmul(x, up.swapaxes(1, 2), up_bias[:, None]))
    results = matmul(hidden, down.swapaxes(1, 2), down_bias[:, None])
    index = np.arange(len(x))[:, None], np.argsort(-logits, 1, kind="stable")[:, :k]
    shares = softmax(logits)[index]
    shares = shares / total(shares, (1,)) if normalize_routing_weights else shares
    return total(results[index[::-1]], (1,), shares[..., None])[:, 0]


def quantized_mixture(x, logits, up, up_scales, up_bias, down, down_scales, down_bias, *zeros, **attributes):
    up_zeros, down_zeros = zeros or (None, None)
    up, down = dequantized(up, up_scales, up_zeros), dequantized(down, down_scales, down_zeros)
    return mixture(x, logits, up, up_bias, down, down_bias, **attributes)


def resize(x, scales, *, mode, coordinate_transformation_mode, nearest_mode):
    value, magnitude, is_open = x.astype(np.float64), finite_size(x).astype(np.float64), np.zeros(x.shape, bool)
    offset = 0.5 * (coordinate_transformation_mode == "half_pixel")
    for axis, scale in enumerate(scales.tolist()):
        places = np.clip((np.arange(int(x.shape[axis] * scale)) + offset) / scale - offset, 0, x.shape[axis] - 1)
        if mode == "nearest":
            roundings = {
                "floor": places,
                "round_prefer_ceil": places + 0.5,
                "round_prefer_floor": np.ceil(places - 0.5),
            }
            value = value.take(roundings[nearest_mode].astype(int), axis)
        elif scale != 1:
            low, high = np.floor(places).astype(int), np.ceil(places).astype(int)
            share = np.where(low == high, 0.5, places - low).reshape(-1, *[1] * (x.ndim - 1 - axis))
            # A neighbour whose weight is zero may be skipped or multiplied.
            is_wild = is_open | ~np.isfinite(value)
            near = [is_wild.take(low + step, axis, mode="clip") for step in (-1, 0, 1)]
            is_open = np.where(
                (low == high).reshape(share.shape), np.any(near, 0), is_open.take(low, axis) | is_open.take(high, axis)
            )
            value, magnitude = (
                a.take(low, axis) * (1 - share) + a.take(high, axis) * share for a in (value, magnitude)
            )
    if mode == "nearest":
        return value.astype(SINGLE)
    return Estimate(value, SUM_ERROR * magnitude + 4 * SMALLEST * (magnitude > 0)).open_where(is_open)


def forest(x, features, thresholds, leaves):
    """Full trees, in which node n leads to 2n + 1 if its feature is at most its threshold, and otherwise to 2n + 2."""
    trees, branches = features.shape
    rows, each, node = np.arange(len(x))[:, None], np.arange(trees), np.zeros((len(x), trees), int)
    while node.flat[0] < branches:
        node = 2 * node + 2 - (x[rows, features[each, node]] <= thresholds[each, node])
    return total(leaves[each, node - branches], (1,))[:, 0]
